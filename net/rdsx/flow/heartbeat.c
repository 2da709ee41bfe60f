// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether the peer of a link is still there.
 *
 * A peer that dies says nothing, and a QP fails only when it is used. So a peer that has been
 * silent for a beat is asked for an answer, whenever its protocol says that it would give one.
 */
#include "flow/heartbeat.h"
#include "flow/rdma.h"
#include "flow/tx.h"

/* The period of rdsx_flow_beat() when heartbeats are off. */
#define RDSX_NUDGE_MS		1000

/*
 * Frames queue behind RDMA, whose progress its target cannot see. While that may be why a peer
 * is silent, it gets this many time-outs. An in-tree peer gives no warning, so it always does.
 */
#define RDSX_BULK_TIMEOUTS	10

/* The time between two calls of rdsx_flow_beat(). Any context. */
u32 rdsx_beat_ms(void)
{
	return rdsx_setting(heartbeat_interval_ms) ?: RDSX_NUDGE_MS;
}

/* The RDMA of another flow can fill the path too. Its flags are read without its lock. */
static u32 rdsx_flow_silence_allowed(const struct rdsx_flow *flow)
{
	bool bulk = flow->proto->in_tree;
	struct rdsx_flow *each;

	rdsx_for_each_flow(each, index, flow->set) {
		bulk |= data_race(each->session.live && /* a hint */
				  (each->session.hb.bulk || each->rx.peer_bulk));
	}
	return rdsx_setting(heartbeat_timeout_ms) * (bulk ? RDSX_BULK_TIMEOUTS : 1);
}

/* After a whole beat without a large RDMA operation, has a frame clear the bulk flag. */
static void rdsx_flow_end_bulk(struct rdsx_flow *flow)
{
	struct rdsx_heartbeat *hb = &flow->session.hb;

	if ((hb->bulk || flow->tx.bulk_slot) && !hb->bulk_begun && !rdsx_rdma_bulk(flow)) {
		flow->tx.bulk_slot = 0;
		flow->session.ack_due |= hb->bulk;
		hb->bulk = false;
	}
	hb->bulk_begun = false;
}

/*
 * For the work item, while the flow is up: asks a silent peer for an answer, and fails the link of
 * one that has given none. Time counts in beats, so our own stalls kill no peer. Takes the lock.
 */
void rdsx_flow_beat(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_heartbeat *hb = &session->hb;
	u32 beat = rdsx_beat_ms();
	bool asks, dead;

	spin_lock_bh(&flow->lock);
	asks = !hb->heard && rdsx_setting(heartbeat_interval_ms) && flow->proto->can_probe(flow);
	dead = asks && hb->silent_ms && hb->silent_ms + beat >= rdsx_flow_silence_allowed(flow);
	hb->silent_ms = asks ? hb->silent_ms + beat : 0;
	hb->answer_wanted = asks;
	session->ack_due |= asks || (!hb->heard && rdsx_flow_needs_link(flow));
	rdsx_flow_end_bulk(flow);
	rdsx_tx_restore_window(flow);
	hb->heard = false;
	hb->timing_due = !hb->timed_at;
	if (asks && hb->timing_due)
		rdsx_tx_time_answer(flow, 0);
	if (flow->proto->beat(flow, beat) || session->ack_due)
		rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);

	if (dead) {
		rdsx_net_count(flow, conn_peer_silent);
		rdsx_link_fail(flow->link, RDSX_FAIL_SILENT);
	} else if (asks) {
		rdsx_net_count(flow, conn_heartbeats);
	}
}

/* For the work item of a flow that is up: sends a frame, so a dead QP fails. Takes the lock. */
void rdsx_flow_nudge(struct rdsx_flow *flow)
{
	spin_lock_bh(&flow->lock);
	flow->session.ack_due = true;
	rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);
}

/*
 * For the work item, while the flow is up: asks the peer for an answer at once. Returns false,
 * and does nothing, if it was challenged before and no frame has come since. Takes the lock.
 */
bool rdsx_flow_challenge(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;
	bool first;

	spin_lock_bh(&flow->lock);
	first = !session->hb.challenged;
	if (first) {
		session->hb.challenged = true;
		session->hb.answer_wanted = true;
		session->ack_due = true;
		rdsx_tx_run(flow);
	}
	spin_unlock_bh(&flow->lock);
	return first;
}

/*
 * For the work item, when the flow is up and has long been idle: offers the peer to close the link.
 * A peer that knows of no such thing is only probed, in case it has gone. Takes the lock.
 */
void rdsx_flow_idle(struct rdsx_flow *flow)
{
	spin_lock_bh(&flow->lock);
	if (flow->proto->ask_to_close && flow->proto->ask_to_close(flow))
		rdsx_tx_run(flow);
	else
		flow->session.hb.overdue = true;
	spin_unlock_bh(&flow->lock);
}
