/* SPDX-License-Identifier: GPL-2.0-only */
/* A datagram on its way out. */
#ifndef _RDSX_MESSAGE_H
#define _RDSX_MESSAGE_H

#include <linux/uio.h>

#include "conn/errand.h"
#include "conn/wire.h"
#include "link/link.h"

/**
 * struct rdsx_message - see above
 * @node: in one of its conn's lists
 * @envelope: its number is 0 until it, or its RDMA, is begun
 * @sender: the socket that @charge is booked to; NULL for a pong, and once the
 *	socket has cancelled it or closed
 * @errand: its RDMA and notices, or NULL
 * @last_frame: the last frame that gathered from @spans
 * @serial: which of its socket's sends it is
 * @expires: once it has no sender, when it is given up, in jiffies
 * @user: whose share an orphan counts against
 * @charge: what it counts against the send limit
 * @footprint: the memory that it holds
 * @nr_spans: 0 if the payload is in @bytes
 * @first_borrowed: the first span that lies in a loan
 * @nr_borrowed: how many do. They may be gone once its notices have been given
 * @stock_size: its own size
 * @ack_now: its socket is waiting for room
 * @transmitted: a link has had its datagram, or part of it
 * @lost: the peer restarted, and may or may not have had it
 * @cancelled: not to be sent again
 * @deferred: @charge has been moved out of its socket's send buffer
 * @closing: its socket is waiting in close
 * @orphan: its socket has closed, and the node is charged for it
 * @bytes: a payload of up to RDSX_COPY_MAX
 * @spans: a longer one. The message owns the buffers that it has not borrowed
 *
 * Once it is queued, its conn's lock guards it and the conn frees it.
 */
struct rdsx_message {
	struct list_head node;
	struct rdsx_envelope envelope;
	void *sender;
	struct rdsx_errand *errand;
	unsigned long last_frame;
	union {
		u32 serial;
		unsigned long expires;
	};
	struct rdsx_user *user;
	u32 charge;
	u32 footprint;
	u16 nr_spans;
	u16 first_borrowed;
	u16 nr_borrowed;
	u16 stock_size;
	bool ack_now;
	bool transmitted;
	bool lost;
	bool cancelled;
	bool deferred;
	bool closing;
	bool orphan;
	union {
		DECLARE_FLEX_ARRAY(u8, bytes);
		DECLARE_FLEX_ARRAY(struct rdsx_send_span, spans);
	};
};

#define RDSX_ERRAND_SIZE	rdsx_stock_size(sizeof(struct rdsx_errand))

/* A used object of a stock's @size, or a new one, or NULL. kvfree() can take either. */
static inline void *rdsx_send_pool_alloc(struct rdsx_send_pool *pool, u32 size, gfp_t gfp)
{
	void *used;

	spin_lock_bh(&pool->cache.lock);
	used = rdsx_stock_take(&pool->stock, size);
	spin_unlock_bh(&pool->cache.lock);
	return used ?: rdsx_stock_alloc(size, gfp);
}

/* Returns an empty message with @room bytes for its payload or its spans, or NULL. */
static inline struct rdsx_message *rdsx_message_alloc(struct rdsx_send_pool *pool, u32 room,
						      gfp_t gfp)
{
	u32 size = rdsx_stock_size(sizeof(struct rdsx_message) + room);
	struct rdsx_message *message = rdsx_send_pool_alloc(pool, size, gfp);

	if (likely(message))
		*message = (struct rdsx_message){ .footprint = size, .stock_size = size };
	return message;
}

struct rdsx_message *rdsx_message_from_iter(struct rdsx_send_pool *pool, struct iov_iter *from,
					    u32 len);
struct rdsx_message *rdsx_message_around_loan(struct rdsx_send_pool *pool, struct iov_iter *from,
					      u32 len, struct rdsx_loan *loan, u32 at);
void rdsx_message_borrow(struct rdsx_message *message, struct rdsx_loan *loan, u32 offset, u32 len);
void rdsx_message_add_errand(struct rdsx_message *message, struct rdsx_errand *errand);
void rdsx_message_strip(struct rdsx_send_pool *pool, struct rdsx_message *message);
void rdsx_messages_restock(struct rdsx_send_pool *pool, struct list_head *messages);

#endif
