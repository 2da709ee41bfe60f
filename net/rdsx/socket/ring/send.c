// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turning a ring's sends, READs and WRITEs into messages.
 *
 * They are admitted as sendmsg's are. One that would have to wait is held by its
 * destination, with all that follow it there, and holds up nothing else.
 */
#include <linux/sched/signal.h>

#include "socket/admit.h"
#include "socket/local.h"
#include "socket/region.h"
#include "socket/ring/ring.h"

/* A conn gets a batch once it would fill a few frames. */
#define RDSX_BATCH_BYTES	SZ_64K

static bool rdsx_request_is_rdma(const struct rdsx_request *request)
{
	return request->sqe.opcode != RDSX_OP_SEND;
}

static bool rdsx_request_is_zerocopy(const struct rdsx_request *request)
{
	return !rdsx_request_is_rdma(request) && request->sqe.len > RDSX_COPY_MAX;
}

/* The payload of its datagram; NULL if that is empty. */
static u8 *rdsx_request_payload(const struct rdsx_request *request)
{
	if (rdsx_request_is_rdma(request))
		return request->note ? request->note->bytes + request->sqe.note_offset : NULL;
	return request->buffer ? rdsx_request_bytes(request) : NULL;
}

static int rdsx_request_pass_cookie(struct rdsx_ring *ring, const struct rdsx_request *request,
				    struct rdsx_conn *conn, struct rdsx_envelope *envelope)
{
	struct rdsx_mr_pool *pool = rdsx_sock_pool(ring->rs);
	int err;

	if (IS_ERR(pool))
		return PTR_ERR(pool);
	err = rdsx_sock_pass_cookie(ring->rs, pool, conn, request->sqe.cookie, envelope);
	rdsx_mr_pool_put(pool);
	return err;
}

static int rdsx_request_prepare_rdma(struct rdsx_ring *ring, struct rdsx_request *request,
				     struct rdsx_envelope *envelope)
{
	const struct rdsx_sqe *sqe = &request->sqe;

	BUILD_BUG_ON(rdsx_umem_slice_size(RDSX_RING_MAX_RDMA_BYTES) > RDSX_OBJ_MAX_SIZE);
	request->slice = rdsx_obj_cache_get(&ring->objs, rdsx_request_slice_size(request),
					    GFP_KERNEL_ACCOUNT);
	if (!request->slice)
		return -ENOMEM;
	rdsx_umem_slice(request->buffer->umem, sqe->offset, sqe->len, request->slice);

	envelope->len = sqe->note_len;
	envelope->rdma_key = lower_32_bits(sqe->cookie);
	envelope->options = sqe->flags & RDSX_SQE_NOTE ? RDSX_ENVELOPE_RDMA_KEY :
							 RDSX_ENVELOPE_SILENT;
	return 0;
}

/* Gives @req the request's notifier, which holds the ring until it is collected. */
static void rdsx_request_fill_req(struct rdsx_ring *ring, struct rdsx_request *request,
				  struct rdsx_tx_req *req)
{
	const struct rdsx_sqe *sqe = &request->sqe;

	request->notifier = (struct rdsx_notifier){
		.sender = ring->rs,
		.free = rdsx_ring_abandon,
		.kind = RDSX_NOTIFIER_RING,
		.on_success = true,
		.on_error = true,
	};
	refcount_inc(&ring->users);

	if (!rdsx_request_is_rdma(request)) {
		req->sent = &request->notifier;
		return;
	}
	req->issued = false;
	req->ops[req->nr_ops++] = (struct rdsx_op){
		.transfer.kind = sqe->opcode == RDSX_OP_WRITE ? RDSX_WRITE : RDSX_READ,
		.transfer.key = lower_32_bits(sqe->cookie),
		.transfer.remote = upper_32_bits(sqe->cookie) + sqe->remote_offset,
		.transfer.pin = request->slice,
		.notifier = &request->notifier,
	};
}

/* Sends on a loopback conn. Returns 0 if the request's notifier has been delivered. */
static int rdsx_request_send_local(struct rdsx_ring *ring, struct rdsx_request *request,
				   struct rdsx_conn *conn, const struct rdsx_envelope *envelope)
{
	struct kvec payload = { rdsx_request_payload(request), envelope->len };
	struct rdsx_mr_pool *pool = NULL;
	struct rdsx_tx_req req;
	struct iov_iter from;
	int err;

	/* No buffer limit bounds how much this copies in one call. */
	cond_resched();
	if (rdsx_request_is_rdma(request))
		pool = rdsx_sock_pool(ring->rs);
	if (IS_ERR(pool))
		return PTR_ERR(pool);

	iov_iter_kvec(&from, WRITE, &payload, 1, payload.iov_len);
	rdsx_tx_req_init(&req);
	rdsx_request_fill_req(ring, request, &req);
	err = rdsx_send_local(conn, envelope, &from, &req, pool);
	if (err)
		refcount_dec(&ring->users);
	if (pool) {
		rdsx_mr_pool_put(pool);
		rdsx_requests_collect(ring); /* so that slices do not pile up */
	}
	return err;
}

static struct rdsx_tx_msg *rdsx_request_message(struct rdsx_flow *flow,
						const struct rdsx_request *request,
						const struct rdsx_envelope *envelope)
{
	bool zerocopy = rdsx_request_is_zerocopy(request);
	struct rdsx_tx_msg *message;
	u32 len = envelope->len, room;

	room = zerocopy ? rdsx_umem_max_spans(len) * sizeof(message->spans[0]) : len;
	message = rdsx_tx_msg_alloc(&flow->pool, room, GFP_KERNEL_ACCOUNT);
	if (unlikely(!message))
		return NULL;

	message->envelope = *envelope;
	message->charge = rdsx_charge(len, message->footprint);
	if (zerocopy)
		rdsx_tx_msg_add_zcopy(message, request->buffer->umem, request->sqe.offset, len);
	else if (len)
		memcpy(message->bytes, rdsx_request_payload(request), len);
	return message;
}

static int rdsx_request_queue(struct rdsx_ring *ring, struct rdsx_request *request,
			      struct rdsx_conn *conn, const struct rdsx_envelope *envelope)
{
	struct rdsx_flow *flow = rdsx_sock_flow(ring->rs, conn);
	struct rdsx_tx_msg *message = rdsx_request_message(flow, request, envelope);

	if (unlikely(!message))
		return -ENOMEM;
	if (rdsx_request_is_rdma(request) || rdsx_request_is_zerocopy(request) ||
	    (request->sqe.flags & RDSX_SQE_ACKED)) {
		struct rdsx_tx_req *req = rdsx_tx_req_alloc(&flow->pool);

		if (!req) {
			kvfree(message);
			return -ENOMEM;
		}
		rdsx_request_fill_req(ring, request, req);
		if (request->slice)
			message->footprint += rdsx_request_slice_size(request);
		rdsx_tx_msg_add_req(message, req);
		rdsx_flow_map(flow, message);
	} else {
		rdsx_request_complete(ring, request, envelope->len);
	}

	rdsx_send_accept(ring->rs, message, message->nr_zcopy ? envelope->len : 0);
	if (conn != ring->batch_conn || ring->batch_bytes >= RDSX_BATCH_BYTES)
		rdsx_ring_flush(ring);
	ring->batch_conn = conn;
	ring->batch_bytes += message->charge;
	list_add_tail(&message->node, &ring->batch);
	return 0;
}

static void rdsx_request_issue(struct rdsx_ring *ring, struct rdsx_request *request,
			       const struct rdsx_destination *destination)
{
	struct rdsx_envelope envelope = {
		.len = request->sqe.len,
		.from_port = ring->rs->sender.port,
		.to_port = destination->port,
	};
	struct rdsx_conn *conn = destination->conn;
	int err = 0;

	if (rdsx_request_is_rdma(request))
		err = rdsx_request_prepare_rdma(ring, request, &envelope);
	else if (request->sqe.flags & RDSX_SQE_COOKIE)
		err = rdsx_request_pass_cookie(ring, request, conn, &envelope);

	if (!err && conn->loopback)
		err = rdsx_request_send_local(ring, request, conn, &envelope);
	else if (!err)
		err = rdsx_request_queue(ring, request, conn, &envelope);

	if (unlikely(err)) {
		rdsx_request_complete(ring, request, err);
		return;
	}
	ring->rs->serial++;
	rdsx_count(send_queued);
}

/* Whether a send to @to is admitted now. If not, the socket is woken when it may be. */
static __always_inline bool rdsx_destination_open(struct rdsx_ring *ring,
						  const struct rdsx_destination *to)
{
	int err = rdsx_send_admit(ring->rs, to->conn, to->port, true);

	if (unlikely(err == -ENOBUFS))
		return false;
	/* A task that is being killed leaves the rest to whoever shares the ring. */
	if (likely(!err && !fatal_signal_pending(current)))
		return true;
	WRITE_ONCE(ring->awaits_room, true);
	return false;
}

/*
 * Issues a checked @request that is in no list, or holds it if its destination must wait. Under
 * the socket's mutex; sleeps. Call rdsx_ring_flush() before dropping the mutex.
 */
void rdsx_ring_send(struct rdsx_ring *ring, struct rdsx_request *request)
{
	struct rdsx_destination *destination = &ring->destinations[request->sqe.destination];

	if (likely(list_empty(&destination->held))) {
		if (likely(rdsx_destination_open(ring, destination))) {
			rdsx_request_issue(ring, request, destination);
			return;
		}
		list_add_tail(&destination->node, &ring->holding);
	}
	list_add_tail(&request->node, &destination->held);
	rdsx_count(ring_entries_held);
}

/*
 * Issues the held requests that can go; a destination that fills the send buffer moves to the
 * back. Under the socket's mutex; sleeps. Call rdsx_ring_flush() before dropping the mutex.
 */
void rdsx_ring_resume(struct rdsx_ring *ring)
{
	struct rdsx_destination *destination, *next;
	struct rdsx_request *request;

	WRITE_ONCE(ring->wakes, READ_ONCE(ring->rs->wait.wakes));
	WRITE_ONCE(ring->awaits_room, false);
	list_for_each_entry_safe(destination, next, &ring->holding, node) {
		while (!list_empty(&destination->held) &&
		       rdsx_destination_open(ring, destination)) {
			request = list_first_entry(&destination->held, struct rdsx_request, node);
			list_del(&request->node);
			rdsx_request_issue(ring, request, destination);
		}
		if (list_empty(&destination->held))
			list_del_init(&destination->node);
		else if (ring->awaits_room)
			list_move_tail(&destination->node, &ring->holding);
		if (ring->awaits_room)
			break;
	}
}

/*
 * Hands the batched messages over to their flow. Under the socket's mutex; takes the flow's lock.
 */
void rdsx_ring_flush(struct rdsx_ring *ring)
{
	if (!list_empty(&ring->batch))
		rdsx_flow_send_batch(rdsx_sock_flow(ring->rs, ring->batch_conn), &ring->batch);
	ring->batch_bytes = 0;
}

/* For sendmsg, under the mutex: lets held requests go, and tells if some for @port are left. */
bool rdsx_ring_is_ahead(struct rdsx_ring *ring, const struct rdsx_conn *conn, u16 port)
{
	const struct rdsx_destination *destination;

	if (list_empty(&ring->holding))
		return false;
	rdsx_ring_resume(ring);
	rdsx_ring_flush(ring);
	if (rdsx_ring_readable(ring))
		ring->rs->sk.sk_data_ready(&ring->rs->sk);

	list_for_each_entry(destination, &ring->holding, node) {
		if (destination->conn == conn && destination->port == port)
			return true;
	}
	return false;
}
