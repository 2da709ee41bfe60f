// SPDX-License-Identifier: GPL-2.0-only
/*
 * Giving up a flow's messages: those that have failed, been cancelled, or been lost with the peer.
 * The rules for @done lists are those of queue.c.
 */
#include "flow/queue.h"

struct rdsx_cut {
	struct rdsx_flow *flow;
	const struct rdsx_tx_msg *failed;
};

/* Whether @message is from the socket of the failed one, to the same port. */
static bool rdsx_cut_concerns(const struct rdsx_cut *cut, const struct rdsx_tx_msg *message)
{
	return message->sender == cut->failed->sender &&
	       message->envelope.to_port == cut->failed->envelope.to_port;
}

/* Cancels @message if it follows the failed one. */
static bool rdsx_queue_cut_behind(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg)
{
	const struct rdsx_cut *cut = arg;

	if (stage != RDSX_UNACKED && rdsx_cut_concerns(cut, message) && !message->cancelled &&
	    (message->envelope.seq ?: U64_MAX) > cut->failed->envelope.seq) {
		message->cancelled = true;
		rdsx_net_count(cut->flow, send_failed_after_close);
	}
	return false;
}

static bool rdsx_queue_drop_one_behind(struct rdsx_tx_msg *message, enum rdsx_stage stage,
				       void *arg)
{
	const struct rdsx_cut *cut = arg;
	struct rdsx_flow *flow = cut->flow;

	/* Held messages are earlier ones. */
	if (stage != RDSX_UNACKED && stage != RDSX_HELD && rdsx_cut_concerns(cut, message)) {
		rdsx_queue_remove(flow, stage, message, RDS_RDMA_CANCELED, &flow->tx.dropped);
		rdsx_net_count(flow, send_failed_after_close);
	}
	return false;
}

/*
 * For a closing socket's message that has @failed at the head of the queue and is now UNACKED:
 * moves the socket's later ones to that port to &rdsx_tx.dropped. Under the flow's lock, and the
 * caller asks for a poll.
 */
void rdsx_queue_drop_behind(struct rdsx_flow *flow, const struct rdsx_tx_msg *failed)
{
	rdsx_queue_visit(flow, failed->envelope.from_port, rdsx_queue_drop_one_behind,
			 &(struct rdsx_cut){ flow, failed });
}

/*
 * Gives up a message that is waiting to be sent again. A socket that is closing cannot hear of a
 * failure, so its later messages must not arrive: follow with rdsx_queue_drop_cancelled().
 */
void rdsx_queue_drop_resend(struct rdsx_flow *flow, struct rdsx_tx_msg *message, int status,
			    struct list_head *done)
{
	if (status == RDS_RDMA_REMOTE_ERROR)
		rdsx_stats_add_bad_key(&flow->stats, message->envelope.from_port);
	if (status != RDS_RDMA_SUCCESS && message->closing && message->sender)
		rdsx_queue_visit(flow, message->envelope.from_port, rdsx_queue_cut_behind,
				 &(struct rdsx_cut){ flow, message });
	rdsx_queue_remove(flow, RDSX_RESEND, message, status, done);
}

/* Gives up a message that waits for its RDMA, and is not busy, while the link goes on. */
void rdsx_queue_drop_waiting(struct rdsx_flow *flow, struct rdsx_tx_msg *message, int status,
			     struct list_head *done)
{
	rdsx_queue_remove(flow, message->envelope.seq ? RDSX_RESEND : RDSX_HELD, message, status,
			  done);
}

/*
 * Moves RESEND messages numbered up to @up_to to @done, with @status. Returns how many. Under the
 * flow's lock.
 */
u32 rdsx_queue_drop_resends(struct rdsx_flow *flow, u64 up_to, int status, struct list_head *done)
{
	struct rdsx_tx_msg *message;
	u32 count = 0;

	while ((message = rdsx_stage_first(flow, RDSX_RESEND)) && message->envelope.seq <= up_to) {
		rdsx_queue_drop_resend(flow, message, status, done);
		count++;
	}
	return count;
}

/* A walk that drops messages. */
struct rdsx_sweep {
	struct rdsx_flow *flow;
	struct list_head *done;
	bool queued_rdma;
	bool (*give_up)(struct rdsx_tx_msg *message, void *arg);
	void *arg;
	bool look_again;
};

static bool rdsx_queue_lose_one(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg)
{
	struct rdsx_sweep *sweep = arg;

	if (sweep->queued_rdma ? stage >= RDSX_PARKED && message->req && message->req->nr_ops :
				 stage == RDSX_RESEND) {
		message->lost = true;
		rdsx_queue_remove(sweep->flow, stage, message, RDS_RDMA_DROPPED, sweep->done);
		rdsx_net_count(sweep->flow, send_failed_peer_restart);
	}
	return false;
}

/* The peer has lost its record of what it received: fails what an earlier link had begun. */
void rdsx_queue_lose_begun(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_sweep sweep = { .flow = flow, .done = done };
	struct rdsx_tx_msg *message, *next;

	list_for_each_entry_safe_reverse(message, next, rdsx_stage(flow, RDSX_RESEND), node) {
		if (!message->transmitted && !message->cancelled &&
		    !(message->req && message->req->nr_ops))
			rdsx_queue_unnumber(flow, message);
	}
	rdsx_queue_unpark(flow);
	list_for_each_entry_safe(message, next, rdsx_stage(flow, RDSX_RESEND), node)
		rdsx_queue_lose_one(message, RDSX_RESEND, &sweep);
}

/* The peer has restarted, so its rkeys are new: fails the RDMA that has not begun. */
void rdsx_queue_lose_rdma(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_sweep sweep = { .flow = flow, .done = done, .queued_rdma = true };

	rdsx_queue_visit(flow, RDSX_ALL_PORTS, rdsx_queue_lose_one, &sweep);
}

static bool rdsx_queue_drop_if_cancelled(struct rdsx_tx_msg *message, enum rdsx_stage stage,
					 void *arg)
{
	struct rdsx_sweep *sweep = arg;

	if (message->cancelled && stage != RDSX_UNACKED)
		rdsx_queue_remove(sweep->flow, stage, message, RDS_RDMA_CANCELED, sweep->done);
	return false;
}

/* Moves cancelled messages to @done, except UNACKED ones. Under the flow's lock. */
void rdsx_queue_drop_cancelled(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_sweep sweep = { .flow = flow, .done = done };

	rdsx_queue_visit(flow, RDSX_ALL_PORTS, rdsx_queue_drop_if_cancelled, &sweep);
}

/*
 * A cancelled zero-copy send keeps its pages pinned until the peer acknowledges it. If that has
 * not happened a second after it expired, this ends the link to get them back. Returns whether
 * @message is such a send.
 */
static bool rdsx_queue_reclaim_umem(struct rdsx_flow *flow, const struct rdsx_tx_msg *message)
{
	if (message->sender || !message->nr_zcopy)
		return false;
	if (flow->session.live && time_after(jiffies, message->expires + HZ))
		rdsx_link_fail(flow->link, RDSX_FAIL_CLOSED);
	return true;
}

static bool rdsx_queue_sift_one(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg)
{
	struct rdsx_sweep *sweep = arg;

	if (!message->cancelled && !sweep->give_up(message, sweep->arg)) {
		sweep->look_again |= message->orphan;
	} else if (stage == RDSX_UNACKED || rdsx_tx_msg_busy(message)) {
		message->cancelled = true;
		sweep->look_again |= rdsx_queue_reclaim_umem(sweep->flow, message);
	} else if (!message->cancelled || stage != RDSX_RESEND) {
		rdsx_queue_remove(sweep->flow, stage, message, RDS_RDMA_CANCELED, sweep->done);
	}
	return false;
}

/**
 * rdsx_queue_sift - drop some of a flow's messages
 * @flow: the flow
 * @port: which to look at, as for rdsx_queue_visit()
 * @give_up: whether to drop one. If the adapter has it, it is only marked as cancelled
 * @arg: for @give_up
 *
 * Context: takes the flow's lock, and holds it over @give_up.
 */
void rdsx_queue_sift(struct rdsx_flow *flow, int port,
		     bool (*give_up)(struct rdsx_tx_msg *message, void *arg), void *arg)
{
	LIST_HEAD(done);
	struct rdsx_sweep sweep = { .flow = flow, .done = &done, .give_up = give_up, .arg = arg };

	spin_lock_bh(&flow->lock);
	sweep.look_again = port != RDSX_ALL_PORTS && flow->tx.has_orphans;
	rdsx_queue_visit(flow, port, rdsx_queue_sift_one, &sweep);
	WRITE_ONCE(flow->tx.has_orphans, sweep.look_again);
	/* Others may have been waiting behind what has gone. */
	if (!list_empty(&done) && flow->session.live)
		flow->link->ops->poll_soon(flow->link);
	spin_unlock_bh(&flow->lock);
	rdsx_queue_finish(flow, &done);
}

static bool rdsx_tx_msg_is_pong(struct rdsx_tx_msg *message, void *unused)
{
	return !message->slot;
}

/* Drops the pongs that are waiting to go. Takes the lock. */
void rdsx_queue_drop_pongs(struct rdsx_flow *flow)
{
	rdsx_queue_sift(flow, 0, rdsx_tx_msg_is_pong, NULL);
}
