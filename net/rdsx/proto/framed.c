// SPDX-License-Identifier: GPL-2.0-only
/*
 * RDMA operations that travel in frames, and that the CPU of the region's owner carries out.
 *
 * Requests are answered in order. A WRITE or an atomic is done by the poller as it comes. The bytes
 * of a READ are taken as its response is sent, so a peer's requests hold no memory but a small
 * record each.
 */
#include <linux/ratelimit.h>

#include "flow/rdma.h"
#include "flow/rx.h"
#include "proto/framed.h"

/* More in a second end the link, so that a peer cannot try keys at speed. */
#define RDSX_REFUSALS_MAX	(2 * RDSX_TUNED_REQUESTS_MAX)

static_assert(RDSX_READ == (int)RDSX_REQUEST_READ);
static_assert(RDSX_WRITE == (int)RDSX_REQUEST_WRITE);
static_assert(RDSX_FETCH_ADD == (int)RDSX_REQUEST_FETCH_ADD);
static_assert(RDSX_COMPARE_SWAP == (int)RDSX_REQUEST_COMPARE_SWAP);
static_assert(RDSX_TUNED_REQUEST_BYTES == RDSX_PIN_MAX_BYTES);

/**
 * struct rdsx_answer - a request that is not wholly answered
 * @remote: where a READ begins; or the old value of an atomic
 * @key: of a READ
 * @len: how many bytes the response has
 * @tag: of a READ
 * @kind: an enum rdsx_request_kind
 * @status: an enum rdsx_response_status
 */
struct rdsx_answer {
	u64 remote;
	u32 key;
	u32 len;
	u8 tag;
	u8 kind;
	u8 status;
};

/**
 * struct rdsx_answers - the responder's state
 * @queue: &rdsx_framed.nr_answers of them from @first on. The flow's lock guards the first three
 * @first: the oldest
 * @sent: how many of its bytes have gone
 * @refusals: paces those, under the lock too
 * @written: the bytes that have come of a WRITE that is not whole. The poller owns it, and the rest
 * @write_status: of that WRITE so far
 */
struct rdsx_answers {
	struct rdsx_answer queue[RDSX_TUNED_REQUESTS_MAX];
	u32 first;
	u32 sent;
	struct ratelimit_state refusals;
	u32 written;
	u8 write_status;
};

/* Lets datagrams, of which some are due if @type is not 0, take turns with these frames. */
u8 rdsx_framed_next_type(const struct rdsx_flow *flow, u8 type)
{
	const struct rdsx_framed *framed = &flow->session.framed;
	u8 request = framed->sending ? RDSX_TUNED_REQUEST : 0;
	u8 response = framed->nr_answers ? RDSX_TUNED_RESPONSE : 0;

	if (framed->turn == RDSX_TUNED_DATA)
		return request ?: response ?: type;
	return framed->turn == RDSX_TUNED_REQUEST ? response ?: type ?: request :
						    type ?: request ?: response;
}

static u32 rdsx_framed_room(const struct rdsx_flow *flow, const struct rdsx_frame *frame)
{
	return min(rdsx_frame_room(frame), flow->session.max_frame - frame->len);
}

static void rdsx_framed_fill_request(struct rdsx_flow *flow, struct rdsx_frame *frame)
{
	struct rdsx_transfer *transfer = flow->session.framed.sending;
	const struct rdsx_tx_req *req = flow->tx.issuing;
	const struct rdsx_pin *pin = transfer->pin;
	const struct rdsx_wire_request request = {
		.kind = transfer->kind,
		.if_use_once = transfer->if_use_once,
		.can_post = rdsx_transfer_is_atomic(transfer) &&
			    rdsx_flow_can_post_atomic(flow, transfer),
		.tag = transfer->tag,
		.key = transfer->key,
		.remote = transfer->remote,
		.len = pin->len,
		.offset = transfer->posted,
		.operands = { transfer->compare_add, transfer->compare_add_mask, transfer->swap,
			      transfer->swap_mask },
	};

	rdsx_request_encode(rdsx_frame_put(frame, rdsx_wire_request_len(&request)), &request);
	if (transfer->kind == RDSX_WRITE) {
		u32 len = min(pin->len - transfer->posted, rdsx_framed_room(flow, frame));

		sg_pcopy_to_buffer(transfer->pin->sg, pin->nr_sg, rdsx_frame_put(frame, len), len,
				   transfer->posted);
		rdsx_count_add(copy_in_kernel, len);
		transfer->posted += len;
		if (transfer->posted < pin->len)
			return;
	}
	/* From now on it counts the bytes of the response. */
	transfer->posted = 0;
	transfer->state = RDSX_TRANSFER_POSTED;
	flow->session.framed.sending = NULL;
	if (transfer == &req->ops[req->nr_ops - 1].transfer)
		rdsx_rdma_issued(flow);
}

static struct rdsx_requester rdsx_framed_requester(const struct rdsx_flow *flow)
{
	return (struct rdsx_requester){
		flow->laddr->net->rdma.net, &flow->name->local, flow->link->mr_queue
	};
}

static u8 rdsx_response_status(int err)
{
	switch (err) {
	case 0:
		return RDSX_RESPONSE_OK;
	case -EPERM:
		return RDSX_RESPONSE_NOT_USE_ONCE;
	case -EBUSY:
		return RDSX_RESPONSE_USE_ADAPTER;
	default:
		return RDSX_RESPONSE_REFUSED;
	}
}

/* Adds the next bytes of the READ @answer, or none if its region has gone. */
static void rdsx_framed_fill_read(struct rdsx_flow *flow, struct rdsx_frame *frame,
				  struct rdsx_answer *answer)
{
	const struct rdsx_requester requester = rdsx_framed_requester(flow);
	const struct rdsx_transfer read = {
		.kind = RDSX_READ, .key = answer->key, .tag = answer->tag, .remote = answer->remote,
	};
	struct rdsx_answers *answers = flow->session.framed.answers;
	u32 len = min(answer->len - answers->sent, rdsx_framed_room(flow, frame));

	answer->status = rdsx_response_status(rdsx_region_serve(&requester, &read, answer->len,
								answers->sent,
								rdsx_frame_room_bytes(frame), len));
	if (answer->status)
		return;
	rdsx_frame_put(frame, len);
	rdsx_count_add(copy_in_kernel, len);
	answers->sent += len;
}

static void rdsx_framed_fill_response(struct rdsx_flow *flow, struct rdsx_frame *frame)
{
	struct rdsx_framed *framed = &flow->session.framed;
	struct rdsx_answers *answers = framed->answers;
	struct rdsx_answer *answer = &answers->queue[answers->first];
	u8 *head = rdsx_frame_put(frame, RDSX_TUNED_RESPONSE_LEN);

	if (answer->kind == RDSX_REQUEST_READ)
		rdsx_framed_fill_read(flow, frame, answer);
	else if (answer->kind != RDSX_REQUEST_WRITE && !answer->status)
		put_unaligned_be64(answer->remote, rdsx_frame_put(frame, sizeof(u64)));
	rdsx_response_encode(head, answer->status);
	if (answer->status == RDSX_RESPONSE_REFUSED) {
		rdsx_net_count(flow, rdma_refused);
		if (!__ratelimit(&answers->refusals))
			rdsx_link_fail(flow->link, RDSX_FAIL_QP_ERROR);
	}

	if (answer->kind == RDSX_REQUEST_READ && !answer->status && answers->sent < answer->len)
		return;
	answers->first = (answers->first + 1) % RDSX_TUNED_REQUESTS_MAX;
	answers->sent = 0;
	framed->nr_answers--;
}

/* Adds the body of the frame that rdsx_framed_next_type() has named. Under the flow's lock. */
void rdsx_framed_fill(struct rdsx_flow *flow, struct rdsx_frame *frame, u8 type)
{
	flow->session.framed.turn = type;
	if (type == RDSX_TUNED_REQUEST)
		rdsx_framed_fill_request(flow, frame);
	else
		rdsx_framed_fill_response(flow, frame);
}

/* Carries out an atomic, or the part of a WRITE that has the @len @bytes. Returns its status. */
static u8 rdsx_framed_serve(struct rdsx_flow *flow, const struct rdsx_wire_request *request,
			    void *bytes, u32 len)
{
	const struct rdsx_requester requester = rdsx_framed_requester(flow);
	const struct rdsx_transfer transfer = {
		.kind = request->kind,
		.key = request->key,
		.tag = request->tag,
		.remote = request->remote,
		.if_use_once = request->if_use_once,
		.can_post = request->can_post,
		.compare_add = request->operands[0],
		.compare_add_mask = request->operands[1],
		.swap = request->operands[2],
		.swap_mask = request->operands[3],
	};

	return rdsx_response_status(rdsx_region_serve(&requester, &transfer, request->len,
						      request->offset, bytes, len));
}

static struct rdsx_answers *rdsx_answers_create(void)
{
	struct rdsx_answers *answers = kzalloc(sizeof(*answers), GFP_ATOMIC | __GFP_NOWARN);

	if (answers) {
		ratelimit_state_init(&answers->refusals, HZ, RDSX_REFUSALS_MAX);
		ratelimit_set_flags(&answers->refusals, RATELIMIT_MSG_ON_RELEASE);
	}
	return answers;
}

/* The responder's state, if the peer may make another request. Takes the flow's lock. */
static struct rdsx_answers *rdsx_framed_answers(struct rdsx_flow *flow, bool *full)
{
	struct rdsx_framed *framed = &flow->session.framed;

	spin_lock(&flow->lock);
	if (!framed->answers)
		framed->answers = rdsx_answers_create();
	*full = framed->nr_answers == RDSX_TUNED_REQUESTS_MAX;
	spin_unlock(&flow->lock);
	return framed->answers;
}

static enum rdsx_wire_fault rdsx_framed_take_request(struct rdsx_flow *flow, const u8 *body,
						     u32 len)
{
	struct rdsx_framed *framed = &flow->session.framed;
	struct rdsx_wire_request request;
	struct rdsx_answers *answers;
	enum rdsx_wire_fault fault;
	struct rdsx_answer answer;
	bool full;

	fault = rdsx_request_decode(&request, body, len);
	if (fault)
		return fault;
	answers = rdsx_framed_answers(flow, &full);
	if (!answers) {
		rdsx_rx_break(flow, RDSX_FAIL_NO_RESOURCES);
		return RDSX_WIRE_OK;
	}
	if (full || request.offset != answers->written)
		return RDSX_WIRE_BAD_FRAME;

	answer = (struct rdsx_answer){
		request.remote, request.key, request.len, request.tag, request.kind
	};
	if (request.kind == RDSX_REQUEST_WRITE) {
		len -= RDSX_TUNED_REQUEST_LEN;
		answer.status = answers->write_status ?:
				rdsx_framed_serve(flow, &request,
						  (void *)body + RDSX_TUNED_REQUEST_LEN, len);
		rdsx_count_add(copy_in_kernel, len);
		answers->written = (answers->written + len) % request.len;
		answers->write_status = answers->written ? answer.status : 0;
		if (answers->written)
			return RDSX_WIRE_OK;
	} else if (request.kind != RDSX_REQUEST_READ) {
		answer.status = rdsx_framed_serve(flow, &request, &answer.remote, sizeof(u64));
	}

	spin_lock(&flow->lock);
	answers->queue[(answers->first + framed->nr_answers++) % RDSX_TUNED_REQUESTS_MAX] = answer;
	spin_unlock(&flow->lock);
	rdsx_net_count(flow, rdma_served);
	return RDSX_WIRE_OK;
}

/* The oldest of our requests that has been sent whole and not answered, or NULL. Takes the lock. */
static struct rdsx_transfer *rdsx_framed_oldest(struct rdsx_flow *flow)
{
	struct rdsx_transfer *oldest = NULL;
	struct rdsx_tx_req *req;
	struct rdsx_op *op;

	spin_lock(&flow->lock);
	list_for_each_entry(req, &flow->tx.reqs, node) {
		for (op = req->ops; op < req->ops + req->nr_ops && !oldest; op++) {
			if (op->transfer.framed && op->transfer.state == RDSX_TRANSFER_POSTED)
				oldest = &op->transfer;
		}
		if (oldest)
			break;
	}
	spin_unlock(&flow->lock);
	return oldest;
}

static void rdsx_framed_complete(struct rdsx_flow *flow, struct rdsx_transfer *transfer, u8 status)
{
	struct rdsx_framed *framed = &flow->session.framed;

	spin_lock(&flow->lock);
	framed->out--;
	transfer->state = status ? RDSX_TRANSFER_FAILED : RDSX_TRANSFER_DONE;
	/* The first try of a repeated WRITE may have landed. */
	transfer->status = transfer->if_use_once ? RDS_RDMA_DROPPED : RDS_RDMA_REMOTE_ERROR;
	if (status == RDSX_RESPONSE_USE_ADAPTER) {
		transfer->status = RDS_RDMA_OTHER_ERROR;
		if (rdsx_flow_can_post_atomic(flow, transfer)) {
			transfer->framed = false;
			transfer->state = RDSX_TRANSFER_NEW;
			framed->bounced = true;
		}
	}
	spin_unlock(&flow->lock);
}

/* A transfer is busy until it is answered, so its pages stay while they are written here. */
static enum rdsx_wire_fault rdsx_framed_take_response(struct rdsx_flow *flow, const u8 *body,
						      u32 len)
{
	struct rdsx_transfer *transfer = rdsx_framed_oldest(flow);
	enum rdsx_wire_fault fault;
	u32 wanted;
	u8 status;
	u64 old;

	fault = rdsx_response_decode(&status, body, len);
	if (fault || !transfer)
		return fault ?: RDSX_WIRE_BAD_FRAME;
	body += RDSX_TUNED_RESPONSE_LEN;
	len -= RDSX_TUNED_RESPONSE_LEN;

	wanted = status || transfer->kind == RDSX_WRITE ? 0 : transfer->pin->len - transfer->posted;
	if ((transfer->kind == RDSX_READ && wanted ? !len || len > wanted : len != wanted) ||
	    (status == RDSX_RESPONSE_USE_ADAPTER && !rdsx_transfer_is_atomic(transfer)))
		return RDSX_WIRE_BAD_FRAME;
	if (len && rdsx_transfer_is_atomic(transfer)) {
		old = get_unaligned_be64(body);
		body = (const u8 *)&old;
	}
	if (len)
		sg_pcopy_from_buffer(transfer->pin->sg, transfer->pin->nr_sg, body, len,
				     transfer->posted);
	rdsx_count_add(copy_in_kernel, len);
	transfer->posted += len;
	if (len == wanted)
		rdsx_framed_complete(flow, transfer, status);
	return RDSX_WIRE_OK;
}

/* Takes a frame of @type, whose body has @len bytes. For the poller; takes the flow's lock. */
enum rdsx_wire_fault rdsx_framed_take(struct rdsx_flow *flow, u8 type, const u8 *body, u32 len)
{
	if (!(flow->session.features & RDSX_FEATURE_FRAMED))
		return RDSX_WIRE_BAD_FRAME;
	return type == RDSX_TUNED_REQUEST ? rdsx_framed_take_request(flow, body, len) :
					    rdsx_framed_take_response(flow, body, len);
}

/* For a session whose link has been closed: leaves its requests in doubt. Under the flow's lock. */
void rdsx_framed_end(struct rdsx_flow *flow)
{
	struct rdsx_tx_req *req;
	struct rdsx_op *op;

	kfree(flow->session.framed.answers);
	list_for_each_entry(req, &flow->tx.reqs, node) {
		for (op = req->ops; op < req->ops + req->nr_ops; op++) {
			struct rdsx_transfer *transfer = &op->transfer;

			if (!transfer->framed)
				continue;
			if (transfer->state == RDSX_TRANSFER_POSTING && !transfer->posted)
				transfer->state = RDSX_TRANSFER_NEW;
			else if (transfer->state == RDSX_TRANSFER_POSTING ||
				 transfer->state == RDSX_TRANSFER_POSTED)
				transfer->state = RDSX_TRANSFER_LOST;
		}
	}
}
