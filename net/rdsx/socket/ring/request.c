// SPDX-License-Identifier: GPL-2.0-only
/* A request's beginning and end: checking its entry, and holding and returning its buffers. */
#include <linux/nospec.h>
#include <linux/vmalloc.h>

#include "socket/region.h"
#include "socket/ring/ring.h"

static int rdsx_sqe_check_shape(const struct rdsx_ring *ring, const struct rdsx_sqe *sqe)
{
	bool note = sqe->note_buffer | sqe->note_offset | sqe->note_len;
	bool indexed = !(sqe->flags & RDSX_SQE_ADDRESS);
	u8 flags = sqe->flags & ~RDSX_SQE_ADDRESS;
	bool rdma = true;

	if ((indexed && (sqe->reserved0 || sqe->reserved1)) ||
	    (note && !(flags & (RDSX_SQE_NOTE | RDSX_SQE_HEADER))))
		return -EINVAL;

	switch (sqe->opcode) {
	case RDSX_OP_EVENT:
		if (!rdsx_ring_takes_events(ring))
			return -EOPNOTSUPP;
		fallthrough;
	case RDSX_OP_RECV:
		return sqe->flags || sqe->destination || sqe->cookie || sqe->remote_offset ?
		       -EINVAL : 0;
	case RDSX_OP_SEND:
		rdma = flags & RDSX_SQE_COOKIE;
		if ((flags & ~(RDSX_SQE_COOKIE | RDSX_SQE_ACKED | RDSX_SQE_HEADER)) ||
		    (indexed && sqe->remote_offset) || (sqe->cookie && !rdma))
			return -EINVAL;
		if ((u64)sqe->len + sqe->note_len >
		    min_t(u32, RDSX_MAX_DATAGRAM, rdsx_send_limit(ring->rs)))
			return -EMSGSIZE;
		break;
	case RDSX_OP_READ:
		flags &= ~RDSX_SQE_UNFENCED;
		fallthrough;
	case RDSX_OP_WRITE:
		if ((flags & ~RDSX_SQE_NOTE) || !sqe->len)
			return -EINVAL;
		if (sqe->len > RDSX_RING_MAX_RDMA_BYTES)
			return -EMSGSIZE;
		break;
	case RDSX_OP_OFFER:
		if ((flags & ~RDSX_SQE_NOTE) || !sqe->len || (indexed && sqe->remote_offset) ||
		    !rdsx_map_options_valid(sqe->access, sqe->mr_flags))
			return -EINVAL;
		break;
	default:
		return -EOPNOTSUPP;
	}

	if (sqe->note_len > RDSX_RING_COPY_BYTES)
		return -EMSGSIZE;
	if (rdma && ring->rs->transport != RDS_TRANS_IB)
		return -EOPNOTSUPP;
	if (!indexed)
		return 0;
	if (sqe->destination >= ring->params.destinations ||
	    !ring->destinations[array_index_nospec(sqe->destination,
						   ring->params.destinations)].conn)
		return -EDESTADDRREQ;
	return 0;
}

/* Holds the buffer that has those bytes, in @held. No bytes need no buffer. */
static __always_inline int rdsx_ring_hold_buffer(struct rdsx_ring *ring, u32 index, u32 *offset,
						 u32 len, struct rdsx_user_buffer **held)
{
	struct rdsx_user_buffer *buffer;

	if (!len)
		return 0;
	if (unlikely(index >= ring->params.buffers))
		return -ENOENT;
	buffer = ring->buffers[array_index_nospec(index, ring->params.buffers)];
	if (unlikely(!buffer))
		return -ENOENT;
	if (unlikely(len > buffer->len || *offset > buffer->len - len))
		return -EFAULT;
	*offset = array_index_nospec(*offset, buffer->len - len + 1);
	buffer->users++;
	*held = buffer;
	return 0;
}

/*
 * For a request that is in no list, and has a fresh copy of an entry: checks that, and holds its
 * buffers. Returns true if it is to be passed to rdsx_ring_send(). Under the socket's mutex.
 */
bool rdsx_request_start(struct rdsx_ring *ring, struct rdsx_request *request)
{
	struct rdsx_sqe *sqe = &request->sqe;
	int err;

	request->cqe = (struct rdsx_cqe){
		.token = sqe->token,
		.opcode = sqe->opcode,
		.buffer = sqe->buffer,
		.offset = sqe->offset,
	};
	err = rdsx_sqe_check_shape(ring, sqe) ?:
	      rdsx_ring_hold_buffer(ring, sqe->buffer, &sqe->offset, sqe->len, &request->buffer) ?:
	      rdsx_ring_hold_buffer(ring, sqe->note_buffer, &sqe->note_offset, sqe->note_len,
				    &request->note);
	if (unlikely(err)) {
		rdsx_request_complete(ring, request, err);
	} else if (sqe->opcode == RDSX_OP_RECV) {
		list_add_tail(&request->node, &ring->receives);
		ring->nr_receives++;
	} else if (unlikely(sqe->opcode == RDSX_OP_EVENT)) {
		list_add_tail(&request->node, &ring->events);
	} else {
		return true;
	}
	return false;
}

/* Unmaps, unpins and frees @buffer. Under the socket's mutex, or as the ring is freed. Sleeps. */
void rdsx_user_buffer_destroy(struct rdsx_user_buffer *buffer)
{
	list_del(&buffer->node);
	vunmap(buffer->bytes - offset_in_page(buffer->bytes));
	rdsx_umem_destroy(buffer->umem);
	kfree(buffer);
}

static void rdsx_ring_put_buffer(struct rdsx_user_buffer **held)
{
	struct rdsx_user_buffer *buffer = *held;

	*held = NULL;
	if (buffer && unlikely(!--buffer->users))
		rdsx_user_buffer_destroy(buffer);
}

static noinline void rdsx_request_put_rdma(struct rdsx_ring *ring, struct rdsx_request *request)
{
	if (request->slice) {
		rdsx_request_note_unfenced(request);
		/* It keeps at most what a full send buffer can hold. */
		rdsx_obj_cache_put(&ring->objs, request->slice, rdsx_request_slice_size(request),
				   (size_t)rdsx_send_limit(ring->rs) * RDSX_CHARGE_RATIO);
		request->slice = NULL;
	}
	rdsx_ring_put_buffer(&request->note);
}

/*
 * Queues the completion of @request, and puts its buffers. It must be in no list, and no flow may
 * have its memory. Under the socket's mutex; may sleep.
 */
void rdsx_request_complete(struct rdsx_ring *ring, struct rdsx_request *request, int result)
{
	if (unlikely(result < 0))
		rdsx_net_count(rdsx_sock_net(ring->rs), ring_entries_failed);
	request->cqe.result = result;
	list_add_tail(&request->node, &ring->done);
	if (request->slice || request->note)
		rdsx_request_put_rdma(ring, request);
	rdsx_ring_put_buffer(&request->buffer);
}

static int rdsx_request_result(const struct rdsx_request *request)
{
	switch (request->notifier.status) {
	case RDS_RDMA_SUCCESS:
		return rdsx_request_len(request);
	case RDS_RDMA_REMOTE_ERROR:
		return -EREMOTEIO;
	case RDS_RDMA_CANCELED:
		return -ECANCELED;
	case RDS_RDMA_DROPPED:
		return -ECONNRESET;
	default:
		return -EIO;
	}
}

/* Completes the requests whose notifiers have come back from flows. Under the socket's mutex. */
void rdsx_requests_collect(struct rdsx_ring *ring)
{
	struct rdsx_inbox *inbox = &ring->rs->inbox;
	struct rdsx_request *request, *next;
	LIST_HEAD(notifiers);

	if (!rdsx_sock_has_notifiers(ring->rs, RDSX_NOTIFIER_RING))
		return;
	spin_lock_bh(&inbox->lock);
	list_splice_init(&inbox->notifiers[RDSX_NOTIFIER_RING], &notifiers);
	spin_unlock_bh(&inbox->lock);

	list_for_each_entry_safe(request, next, &notifiers, notifier.node) {
		refcount_dec(&ring->users);
		rdsx_request_complete(ring, request, rdsx_request_result(request));
	}
}
