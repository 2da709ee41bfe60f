/* SPDX-License-Identifier: GPL-2.0-only */
/* A flow's messages. Unless a function says otherwise, it needs the flow's lock. */
#ifndef _RDSX_FLOW_QUEUE_H
#define _RDSX_FLOW_QUEUE_H

#include "flow/flow.h"

/* Bounds what cancelled messages hold when a peer takes frames and acknowledges none. */
#define RDSX_UNACKED_MAX	SZ_32M

#define RDSX_ALL_PORTS		(-1)

typedef bool (*rdsx_visit_fn)(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg);

void rdsx_queue_init(struct rdsx_flow *flow);
void rdsx_queue_shrink(struct rdsx_flow *flow);
void rdsx_queue_add(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
void rdsx_queue_add_batch(struct rdsx_flow *flow, struct list_head *messages);
bool rdsx_queue_move_slot(struct rdsx_flow *from, struct rdsx_flow *to, u8 slot);
bool rdsx_queue_visit(struct rdsx_flow *flow, int port, rdsx_visit_fn visit, void *arg);

/* On the way to the link. */
struct rdsx_tx_msg *__rdsx_queue_head(struct rdsx_flow *flow);
void rdsx_queue_hold(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
bool rdsx_queue_step_aside(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
void rdsx_queue_advance(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
bool rdsx_queue_begin(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
struct rdsx_tx_msg *rdsx_queue_begin_run(struct rdsx_flow *flow, u32 room, u32 *len);
void rdsx_queue_add_begun(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
void rdsx_queue_unnumber(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
void rdsx_queue_unpark(struct rdsx_flow *flow);
void rdsx_queue_defer_all(struct rdsx_flow *flow);
void rdsx_queue_drop_behind(struct rdsx_flow *flow, const struct rdsx_tx_msg *failed);

/* These collect messages that are over in @done, for rdsx_queue_finish(). */
void rdsx_queue_remove(struct rdsx_flow *flow, enum rdsx_stage stage, struct rdsx_tx_msg *message,
		       int status, struct list_head *done);
void rdsx_queue_release_acked(struct rdsx_flow *flow, struct list_head *done);
void rdsx_queue_rewind(struct rdsx_flow *flow, struct list_head *done);
void rdsx_queue_drop_cancelled(struct rdsx_flow *flow, struct list_head *done);
void rdsx_queue_drop_resend(struct rdsx_flow *flow, struct rdsx_tx_msg *message, int status,
			    struct list_head *done);
void rdsx_queue_drop_waiting(struct rdsx_flow *flow, struct rdsx_tx_msg *message, int status,
			     struct list_head *done);
u32 rdsx_queue_drop_resends(struct rdsx_flow *flow, u64 up_to, int status, struct list_head *done);
void rdsx_queue_lose_begun(struct rdsx_flow *flow, struct list_head *done);
void rdsx_queue_lose_rdma(struct rdsx_flow *flow, struct list_head *done);

/* These take the lock. */
void rdsx_queue_finish(struct rdsx_flow *flow, struct list_head *done);
void rdsx_queue_sift(struct rdsx_flow *flow, int port,
		     bool (*give_up)(struct rdsx_tx_msg *message, void *arg), void *arg);
void rdsx_queue_drop_pongs(struct rdsx_flow *flow);

/* Whether an adapter, or the peer's CPU, is at work on the RDMA of @message. */
static inline bool rdsx_tx_msg_busy(const struct rdsx_tx_msg *message)
{
	return message->req && rdsx_tx_req_busy(message->req);
}

/* Without the lock, the answer is only a hint. */
static inline bool rdsx_queue_empty(const struct rdsx_flow *flow)
{
	const struct list_head *stages = flow->tx.messages;

	return !READ_ONCE(flow->tx.backlog) && list_empty(&stages[RDSX_UNACKED]) &&
	       list_empty(&stages[RDSX_RESEND]) && list_empty(&stages[RDSX_PARKED]);
}

static inline struct list_head *rdsx_stage(struct rdsx_flow *flow, enum rdsx_stage stage)
{
	lockdep_assert_held(&flow->lock);
	return &flow->tx.messages[stage];
}

static inline struct rdsx_tx_msg *rdsx_stage_first(struct rdsx_flow *flow, enum rdsx_stage stage)
{
	return list_first_entry_or_null(rdsx_stage(flow, stage), struct rdsx_tx_msg, node);
}

/* The message whose turn it is, if any. */
static inline struct rdsx_tx_msg *rdsx_queue_head(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message = rdsx_stage_first(flow, RDSX_RESEND);

	if (unlikely(message || flow->tx.unacked >= RDSX_UNACKED_MAX))
		return message;
	if (unlikely(!list_empty(rdsx_stage(flow, RDSX_HELD)) || !list_empty(&flow->tx.turns) ||
		     flow->congested_words))
		return __rdsx_queue_head(flow);
	return rdsx_stage_first(flow, RDSX_QUEUED);
}

/*
 * Whether @message, which has a tx_req, ends with its RDMA. A cancelled one does, since datagrams
 * before it may have been dropped. Only iWARP needs that of a silent one, for its ack.
 */
static inline bool rdsx_tx_msg_skips_datagram(const struct rdsx_flow *flow,
					      const struct rdsx_tx_msg *message)
{
	return message->cancelled || ((message->envelope.options & RDSX_ENVELOPE_SILENT) &&
				      !rdsx_link_has(flow->link, RDSX_LINK_EARLY_COMPLETION));
}

/* The next message whose datagram may go now, if any. */
static inline struct rdsx_tx_msg *rdsx_queue_peek(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message = rdsx_queue_head(flow);

	/* A READ can finish at any time, so rdsx_rdma_run() may not have seen this one ready. */
	if (message && message->req &&
	    (!rdsx_tx_req_ready(message->req) || rdsx_tx_msg_skips_datagram(flow, message)))
		return NULL;
	return message;
}

/* Gives the buckets that have stepped aside the next turns. */
static inline void rdsx_queue_unblock(struct rdsx_flow *flow)
{
	list_splice_init(&flow->tx.blocked, &flow->tx.turns);
}

/* The same, and lets any operation try to begin again. */
static inline void rdsx_queue_end_waits(struct rdsx_flow *flow)
{
	flow->tx.draining = false;
	rdsx_queue_unblock(flow);
}

#endif
