// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "flow/tx_msg.h"

static struct rdsx_send_buf *rdsx_tx_msg_get_buf(struct rdsx_send_pool *pool, u32 len)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT;
	struct rdsx_send_buf *send = NULL;

	if (len > PAGE_SIZE)
		send = rdsx_send_buf_get(pool, min_t(u32, len, RDSX_BUF_SIZE), RDSX_OWNER_MESSAGE,
					 gfp);
	return send ?: rdsx_send_buf_get(pool, PAGE_SIZE, RDSX_OWNER_MESSAGE, gfp);
}

/* For a message that could not be filled. */
static void rdsx_tx_msg_free(struct rdsx_tx_msg *message)
{
	rdsx_tx_msg_strip(NULL, message);
	kvfree(message);
}

static int rdsx_tx_msg_fill_bytes(struct rdsx_tx_msg *message, struct iov_iter *from, u32 len)
{
	size_t copied;

	/* The check of hardened usercopy, without its search for the size of the object. */
	if (WARN_ON_ONCE(struct_size(message, bytes, len) > message->obj_size))
		return -EFAULT;
	copied = _copy_from_iter(message->bytes, len, from);
	if (likely(copied == len))
		return 0;
	iov_iter_revert(from, copied);
	return -EFAULT;
}

static int rdsx_tx_msg_fill_spans(struct rdsx_send_pool *pool, struct rdsx_tx_msg *message,
				  struct iov_iter *from, u32 left)
{
	while (left) {
		struct rdsx_send_buf *send = rdsx_tx_msg_get_buf(pool, left);
		u32 len;

		if (!send)
			return -ENOMEM;

		len = min(left, send->buf.size);
		message->spans[message->nr_spans++] = (struct rdsx_send_span){ send, 0, len };
		message->footprint += send->buf.size;
		if (!copy_from_iter_full(rdsx_buf_data(&send->buf), len, from))
			return -EFAULT;
		left -= len;
	}
	return 0;
}

/*
 * Copies @len bytes, at most RDSX_MAX_DATAGRAM, into a new tx_msg that the caller owns. Sleeps.
 * Returns -ENOMEM or -EFAULT as a pointer.
 */
struct rdsx_tx_msg *rdsx_tx_msg_from_iter(struct rdsx_send_pool *pool, struct iov_iter *from,
					  u32 len)
{
	u32 spans = DIV_ROUND_UP(len, PAGE_SIZE) * sizeof(struct rdsx_send_span);
	struct rdsx_tx_msg *message;
	int err;

	message = rdsx_tx_msg_alloc(pool, len <= RDSX_COPY_MAX ? len : spans, GFP_KERNEL_ACCOUNT);
	if (!message)
		return ERR_PTR(-ENOMEM);

	if (len <= RDSX_COPY_MAX)
		err = rdsx_tx_msg_fill_bytes(message, from, len);
	else
		err = rdsx_tx_msg_fill_spans(pool, message, from, len);
	if (unlikely(err)) {
		rdsx_tx_msg_free(message);
		return ERR_PTR(err);
	}

	message->envelope.len = len;
	message->charge = rdsx_charge(len, message->footprint);
	return message;
}

/*
 * Appends zero-copy spans for @len bytes of @umem, which must stay pinned while they are in use.
 * At most once for a message, before it is queued. Does not sleep.
 */
void rdsx_tx_msg_add_zcopy(struct rdsx_tx_msg *message, struct rdsx_umem *umem, u32 offset, u32 len)
{
	message->first_zcopy = message->nr_spans;
	message->nr_zcopy = rdsx_umem_spans(umem, offset, len,
					    message->spans + message->nr_spans);
	message->nr_spans += message->nr_zcopy;
	message->footprint += len;
}

/*
 * rdsx_tx_msg_from_iter(), but @lent bytes from @at on are those at @offset in @umem, and are not
 * copied. Where other bytes meet them they must end on a page boundary: a frame can be filled from
 * two spans only if none in the middle is under a page. Sleeps.
 */
struct rdsx_tx_msg *rdsx_tx_msg_around_umem(struct rdsx_send_pool *pool, struct iov_iter *from,
					    u32 len, u32 at, struct rdsx_umem *umem, u32 offset,
					    u32 lent)
{
	size_t room = rdsx_umem_max_spans(len) * sizeof(struct rdsx_send_span);
	struct rdsx_tx_msg *message = rdsx_tx_msg_alloc(pool, room, GFP_KERNEL_ACCOUNT);
	int err;

	if (!message)
		return ERR_PTR(-ENOMEM);
	message->envelope.len = len;
	err = rdsx_tx_msg_fill_spans(pool, message, from, at % PAGE_SIZE) ?:
	      rdsx_tx_msg_fill_spans(pool, message, from, at - at % PAGE_SIZE);
	if (!err) {
		rdsx_tx_msg_add_zcopy(message, umem, offset, lent);
		iov_iter_advance(from, lent);
		err = rdsx_tx_msg_fill_spans(pool, message, from, len - at - lent);
	}
	if (err)
		rdsx_tx_msg_free(message);
	return err ? ERR_PTR(err) : message;
}

/* Gives @req to a @message that is not yet charged or queued. Does not sleep. */
void rdsx_tx_msg_add_req(struct rdsx_tx_msg *message, struct rdsx_tx_req *req)
{
	req->message = message;
	message->req = req;
	message->ack_now = req->sent || req->returned;
	message->footprint += sizeof(*req);
	message->charge = rdsx_charge(message->envelope.len, message->footprint);
}

/*
 * DMA-maps the memory of a @message that is not yet queued, so that this need not be done under the
 * flow's lock. What fails is tried again there. The context is that of rdsx_dma_add().
 */
void rdsx_tx_msg_map(struct rdsx_tx_msg *message, struct rdsx_device *device)
{
	struct rdsx_tx_req *req = message->req;
	u32 i;

	for (i = 0; req && i < req->nr_ops; i++)
		rdsx_pin_map(req->ops[i].transfer.pin, device);
	if (req && req->umem)
		rdsx_umem_map(req->umem, device);
	for (i = 0; i < message->nr_spans; i++)
		rdsx_buf_map(&message->spans[i].from->buf, device);
}

/*
 * Returns the send buffers of @message to @pool, or with NULL frees them. Zero-copy spans are left
 * alone. The adapter must be done with the message. Does not sleep.
 */
void rdsx_tx_msg_strip(struct rdsx_send_pool *pool, struct rdsx_tx_msg *message)
{
	u32 i;

	for (i = 0; i < message->nr_spans; i++) {
		/* Below first_zcopy the unsigned difference wraps, so those spans pass too. */
		if (i - message->first_zcopy >= message->nr_zcopy)
			rdsx_send_buf_put(pool, message->spans[i].from, RDSX_OWNER_MESSAGE);
	}
}

/* Frees stripped @messages and their tx_reqs into the object cache of @pool. Takes its lock. */
void rdsx_tx_msgs_recycle(struct rdsx_send_pool *pool, struct list_head *messages)
{
	struct rdsx_tx_msg *message, *next;

	spin_lock_bh(&pool->cache.lock);
	list_for_each_entry_safe(message, next, messages, node) {
		if (message->req)
			rdsx_obj_cache_put(&pool->objs, message->req, RDSX_TX_REQ_SIZE,
					   RDSX_POOL_MAX_BYTES);
		rdsx_obj_cache_put(&pool->objs, message, message->obj_size, RDSX_POOL_MAX_BYTES);
	}
	spin_unlock_bh(&pool->cache.lock);
}
