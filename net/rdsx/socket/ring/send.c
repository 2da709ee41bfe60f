// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turning a ring's sends, offers, READs and WRITEs into messages.
 *
 * They are admitted as sendmsg's are. One that would have to wait is held by its
 * destination, with all that follow it there, and holds up nothing else.
 */
#include <linux/nospec.h>
#include <linux/sched/signal.h>

#include "socket/admit.h"
#include "socket/local.h"
#include "socket/region.h"
#include "socket/ring/ring.h"
#include "socket/route.h"

/* A conn gets a batch once it would fill a few frames. */
#define RDSX_BATCH_BYTES	SZ_64K

static bool rdsx_request_is_rdma(const struct rdsx_request *request)
{
	return request->sqe.opcode == RDSX_OP_READ || request->sqe.opcode == RDSX_OP_WRITE;
}

static bool rdsx_request_is_long_send(const struct rdsx_request *request)
{
	return request->sqe.opcode == RDSX_OP_SEND && request->sqe.len > RDSX_COPY_MAX;
}

/* How many bytes at the end of its datagram are sent from where they lie. */
static u32 rdsx_request_zcopy_len(const struct rdsx_request *request)
{
	u32 len = request->sqe.len, copied;

	if (!rdsx_request_is_long_send(request))
		return 0;
	if (!request->note)
		return len;
	/* Behind a header they must start a page: see rdsx_tx_msg_around_umem(). */
	copied = offset_in_page(-(unsigned long)rdsx_request_bytes(request));
	return len > copied + RDSX_COPY_MAX ? len - copied : 0;
}

/* Makes @iter, with @parts, read its datagram: any note or header, and then the bytes of a send. */
static void rdsx_request_iter(const struct rdsx_request *request, struct kvec parts[2],
			      struct iov_iter *iter)
{
	const struct rdsx_sqe *sqe = &request->sqe;

	parts[0] = (struct kvec){};
	parts[1] = (struct kvec){};
	if (request->note)
		parts[0] = (struct kvec){ rdsx_request_note_bytes(request), sqe->note_len };
	if (request->buffer && sqe->opcode == RDSX_OP_SEND)
		parts[1] = (struct kvec){ rdsx_request_bytes(request), sqe->len };
	iov_iter_kvec(iter, WRITE, parts, 2, parts[0].iov_len + parts[1].iov_len);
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

static int rdsx_request_prepare_offer(struct rdsx_ring *ring, struct rdsx_request *request,
				      struct rdsx_conn *conn, struct rdsx_envelope *envelope)
{
	/* A registration sleeps. */
	rdsx_ring_flush(ring);
	return rdsx_offer_register(ring, request, conn, envelope);
}

/* Gives @req the request's notifier, which holds the ring until it is collected. */
static void rdsx_request_fill_req(struct rdsx_ring *ring, struct rdsx_request *request,
				  struct rdsx_tx_req *req)
{
	const struct rdsx_sqe *sqe = &request->sqe;

	request->notifier = (struct rdsx_notifier){
		.sender = ring->rs,
		.free = rdsx_ring_abandon,
		.token = sqe->token,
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
		.transfer.fenced = !(sqe->flags & RDSX_SQE_UNFENCED),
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
	struct rdsx_mr_pool *pool = NULL;
	struct rdsx_tx_req req;
	struct iov_iter from;
	struct kvec parts[2];
	int err;

	/* No buffer limit bounds how much this copies in one call. */
	cond_resched();
	if (rdsx_request_is_rdma(request))
		pool = rdsx_sock_pool(ring->rs);
	if (IS_ERR(pool))
		return PTR_ERR(pool);

	rdsx_request_iter(request, parts, &from);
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

/* rdsx_request_message() for a datagram that has a note or a header. */
static noinline struct rdsx_tx_msg *rdsx_request_gather(struct rdsx_flow *flow,
							const struct rdsx_request *request,
							u32 len, u32 zcopy_len)
{
	const struct rdsx_sqe *sqe = &request->sqe;
	struct rdsx_tx_msg *message;
	struct iov_iter from;
	struct kvec parts[2];

	rdsx_request_iter(request, parts, &from);
	if (zcopy_len)
		message = rdsx_tx_msg_around_umem(&flow->pool, &from, len, len - zcopy_len,
						  request->buffer->umem,
						  sqe->offset + sqe->len - zcopy_len, zcopy_len);
	else
		message = rdsx_tx_msg_from_iter(&flow->pool, &from, len);
	return IS_ERR(message) ? NULL : message;
}

/* A message with the @len bytes of its datagram, or NULL if out of memory. */
static struct rdsx_tx_msg *rdsx_request_message(struct rdsx_flow *flow,
						const struct rdsx_request *request, u32 len,
						u32 zcopy_len)
{
	struct rdsx_tx_msg *message;
	u32 room;

	if (request->note)
		return rdsx_request_gather(flow, request, len, zcopy_len);

	room = zcopy_len ? rdsx_umem_max_spans(len) * sizeof(message->spans[0]) : len;
	message = rdsx_tx_msg_alloc(&flow->pool, room, GFP_KERNEL_ACCOUNT);
	if (unlikely(!message))
		return NULL;

	message->charge = rdsx_charge(len, message->footprint);
	if (zcopy_len)
		rdsx_tx_msg_add_zcopy(message, request->buffer->umem, request->sqe.offset, len);
	else if (len)
		memcpy(message->bytes, rdsx_request_bytes(request), len);
	return message;
}

static int rdsx_request_queue(struct rdsx_ring *ring, struct rdsx_request *request,
			      struct rdsx_conn *conn, const struct rdsx_envelope *envelope)
{
	struct rdsx_flow *flow = rdsx_sock_flow(ring->rs, conn);
	u32 zcopy_len = rdsx_request_zcopy_len(request);
	struct rdsx_tx_msg *message;

	message = rdsx_request_message(flow, request, envelope->len, zcopy_len);
	if (unlikely(!message))
		return -ENOMEM;
	message->envelope = *envelope;
	if (rdsx_request_is_rdma(request) || rdsx_request_is_long_send(request) ||
	    (request->sqe.flags & RDSX_SQE_ACKED)) {
		struct rdsx_tx_req *req = rdsx_tx_req_alloc(&flow->pool);

		if (!req) {
			rdsx_tx_msg_strip(NULL, message);
			kvfree(message);
			return -ENOMEM;
		}
		rdsx_request_fill_req(ring, request, req);
		if (request->slice)
			message->footprint += rdsx_request_slice_size(request);
		rdsx_tx_msg_add_req(message, req);
		rdsx_tx_req_count(flow, req);
		rdsx_flow_map(flow, message);
	} else {
		if (unlikely(message->nr_spans))
			rdsx_flow_map(flow, message);
		rdsx_request_complete(ring, request, rdsx_request_len(request));
	}

	rdsx_send_accept(ring->rs, message, zcopy_len);
	if (conn != ring->batch_conn || ring->batch_bytes >= RDSX_BATCH_BYTES)
		rdsx_ring_flush(ring);
	ring->batch_conn = conn;
	ring->batch_bytes += message->charge;
	list_add_tail(&message->node, &ring->batch);
	return 0;
}

/* Completes a @request that could not be issued, and returns true; but not after a signal. */
static bool rdsx_request_fail(struct rdsx_ring *ring, struct rdsx_request *request, int err)
{
	if (request->sqe.opcode == RDSX_OP_OFFER) {
		rdsx_offer_undo(ring, request);
		if (err == -ERESTARTSYS) {
			WRITE_ONCE(ring->awaits_room, true);
			return false;
		}
	}
	rdsx_request_complete(ring, request, err);
	return true;
}

/* Returns false if a signal came first. Then @request is as it was, and must be held. */
static bool rdsx_request_issue(struct rdsx_ring *ring, struct rdsx_request *request,
			       const struct rdsx_destination *destination)
{
	struct rdsx_envelope envelope = {
		.len = request->sqe.len + request->sqe.note_len,
		.from_port = ring->rs->sender.port,
		.to_port = destination->port,
	};
	struct rdsx_conn *conn = destination->conn;
	int err = 0;

	if (rdsx_request_is_rdma(request))
		err = rdsx_request_prepare_rdma(ring, request, &envelope);
	else if (request->sqe.opcode == RDSX_OP_OFFER)
		err = rdsx_request_prepare_offer(ring, request, conn, &envelope);
	else if (request->sqe.flags & RDSX_SQE_COOKIE)
		err = rdsx_request_pass_cookie(ring, request, conn, &envelope);

	if (!err && conn->loopback)
		err = rdsx_request_send_local(ring, request, conn, &envelope);
	else if (!err)
		err = rdsx_request_queue(ring, request, conn, &envelope);

	if (unlikely(err))
		return rdsx_request_fail(ring, request, err);
	ring->rs->serial++;
	rdsx_net_count(rdsx_sock_net(ring->rs), send_queued);
	return true;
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

/* Makes ring->addressed the destination of an entry that has an address, and takes that out. */
static noinline int rdsx_ring_resolve(struct rdsx_ring *ring, struct rdsx_sqe *sqe)
{
	struct sockaddr_in6 name = {
		.sin6_family = AF_INET6,
		.sin6_port = sqe->port,
		.sin6_scope_id = sqe->scope,
	};
	const struct msghdr msg = { .msg_name = &name, .msg_namelen = sizeof(name) };
	struct rdsx_sock *rs = ring->rs;
	struct rdsx_addr to;
	int err;

	memcpy(&name.sin6_addr, sqe->addr, sizeof(name.sin6_addr));
	sqe->remote_offset = 0;
	err = rdsx_send_destination(rs, &msg, &to, &ring->addressed.port);
	if (!err && !rdsx_send_is_routed(rs, &to)) {
		/* The socket may be all that holds the conn of the batch. */
		rdsx_ring_flush(ring);
		err = rdsx_send_reroute(rs, &to);
	}
	ring->addressed.conn = rs->conn;
	return err;
}

/*
 * Issues a checked @request that is in no list, or holds it if its destination must wait. Under
 * the socket's mutex; sleeps. Call rdsx_ring_flush() before dropping the mutex.
 */
void rdsx_ring_send(struct rdsx_ring *ring, struct rdsx_request *request)
{
	struct rdsx_destination *to = &ring->addressed;
	struct rdsx_sqe *sqe = &request->sqe;

	if (sqe->flags & RDSX_SQE_ADDRESS) {
		int err = rdsx_ring_resolve(ring, sqe);

		if (unlikely(err)) {
			rdsx_request_complete(ring, request, err);
			return;
		}
	} else {
		to = &ring->destinations[array_index_nospec(sqe->destination,
							    ring->params.destinations)];
	}

	if ((!list_empty(&ring->holding) && rdsx_ring_find_holder(ring, to->conn, to->port)) ||
	    !rdsx_destination_open(ring, to) || !rdsx_request_issue(ring, request, to))
		rdsx_ring_hold(ring, request, to);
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
			if (!rdsx_request_issue(ring, request, destination)) {
				list_add(&request->node, &destination->held);
				break;
			}
		}
		if (list_empty(&destination->held)) {
			if (destination->temporary)
				rdsx_ring_flush(ring);
			rdsx_ring_remove_holder(ring, destination);
		} else if (ring->awaits_room) {
			list_move_tail(&destination->node, &ring->holding);
		}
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
bool rdsx_ring_is_ahead(struct rdsx_ring *ring, struct rdsx_conn *conn, u16 port)
{
	if (list_empty(&ring->holding))
		return false;
	rdsx_ring_resume(ring);
	rdsx_ring_flush(ring);
	if (rdsx_ring_readable(ring))
		ring->rs->sk.sk_data_ready(&ring->rs->sk);
	return rdsx_ring_find_holder(ring, conn, port);
}
