/* SPDX-License-Identifier: GPL-2.0-only */
/* A datagram on its way out. */
#ifndef _RDSX_TX_MSG_H
#define _RDSX_TX_MSG_H

#include <linux/uio.h>

#include "flow/tx_req.h"
#include "proto/wire.h"
#include "link/link.h"

/**
 * struct rdsx_tx_msg - an outgoing datagram, from sendmsg until it is acknowledged or dropped
 * @node: in one of its flow's lists
 * @envelope: its number is 0 until it, or its RDMA, is begun
 * @sender: the socket that @charge is booked to; NULL for a pong, and once the
 *	socket has cancelled it or closed
 * @req: its RDMA and notifiers, or NULL
 * @last_frame: the last frame that gathered from @spans
 * @serial: which of its socket's sends it is
 * @expires: once it has no sender, when it is given up, in jiffies
 * @user: whose share an orphan counts against
 * @charge: what it counts against the send limit
 * @footprint: the memory that it holds
 * @nr_spans: 0 if the payload is in @bytes
 * @first_zcopy: the first span that lies in a umem
 * @nr_zcopy: how many spans lie in a umem. They may be gone once its notifiers are queued
 * @obj_size: its own size
 * @slot: picks its flow; 0 if it has never had a socket
 * @sparse: its socket had next to nothing else to send
 * @after_read: its socket has read a datagram since its last send
 * @held: it is in the stage RDSX_HELD
 * @ack_now: its socket is waiting for room
 * @transmitted: a link has had its datagram, or part of it
 * @lost: the peer restarted, and may or may not have had it
 * @cancelled: not to be sent again
 * @deferred: @charge has been moved out of its socket's send buffer
 * @closing: its socket is waiting in close
 * @orphan: its socket has closed, and the rdsx_net is charged for it
 * @bytes: a payload of up to RDSX_COPY_MAX
 * @spans: a longer payload. The message owns their buffers, except the zero-copy ones
 *
 * Once it is queued, its flow's lock guards it and the flow frees it.
 */
struct rdsx_tx_msg {
	struct list_head node;
	struct rdsx_envelope envelope;
	void *sender;
	struct rdsx_tx_req *req;
	unsigned long last_frame;
	union {
		u32 serial;
		unsigned long expires;
	};
	struct rdsx_user *user;
	u32 charge;
	u32 footprint;
	u16 nr_spans;
	u16 first_zcopy;
	u16 nr_zcopy;
	u16 obj_size;
	u8 slot;
	bool sparse;
	bool after_read;
	bool held;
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

/* Has @envelope say that an operation on @cookie came before it, and sets its options for that. */
static inline void rdsx_envelope_name_region(struct rdsx_envelope *envelope, u64 cookie)
{
	envelope->rdma_key = lower_32_bits(cookie);
	envelope->tag = rdsx_cookie_tag(cookie);
	envelope->options = RDSX_ENVELOPE_RDMA_KEY | (envelope->tag ? RDSX_ENVELOPE_TAG : 0);
}

/* Returns an empty message with @room bytes for its payload or its spans, or NULL. */
static inline struct rdsx_tx_msg *rdsx_tx_msg_alloc(struct rdsx_send_pool *pool, u32 room,
						    gfp_t gfp)
{
	u32 size = rdsx_obj_size(sizeof(struct rdsx_tx_msg) + room);
	struct rdsx_tx_msg *message = rdsx_send_pool_alloc(pool, size, gfp);

	if (likely(message))
		*message = (struct rdsx_tx_msg){ .footprint = size, .obj_size = size };
	return message;
}

struct rdsx_tx_msg *rdsx_tx_msg_from_iter(struct rdsx_send_pool *pool, struct iov_iter *from,
					  u32 len);
struct rdsx_tx_msg *rdsx_tx_msg_around_umem(struct rdsx_send_pool *pool, struct iov_iter *from,
					    u32 len, u32 at, struct rdsx_umem *umem, u32 offset,
					    u32 lent);
void rdsx_tx_msg_add_zcopy(struct rdsx_tx_msg *message, struct rdsx_umem *umem, u32 offset,
			   u32 len);
void rdsx_tx_msg_add_req(struct rdsx_tx_msg *message, struct rdsx_tx_req *req);
void rdsx_tx_msg_map(struct rdsx_tx_msg *message, struct rdsx_device *device);
void rdsx_tx_msg_strip(struct rdsx_send_pool *pool, struct rdsx_tx_msg *message);
void rdsx_tx_msgs_recycle(struct rdsx_send_pool *pool, struct list_head *messages);

#endif
