// SPDX-License-Identifier: GPL-2.0-only
/* What a flow does for its dialer when the peer can be reached by several routes. */
#include "flow/rails.h"
#include "flow/tx.h"

/* Sends the peer a copy of @ours, or without memory fails the link. Sleeps. */
void rdsx_flow_tell_addresses(struct rdsx_flow *flow, const struct rdsx_addresses *ours)
{
	struct rdsx_addresses *copy = kmemdup(ours, sizeof(*ours), GFP_KERNEL);

	if (!copy) {
		rdsx_link_fail(flow->link, RDSX_FAIL_NO_RESOURCES);
		return;
	}
	spin_lock_bh(&flow->lock);
	swap(copy, flow->session.our_addresses);
	rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);
	kfree(copy);
}

/* The addresses that the peer has told since the last call, for the caller to free; or NULL. */
struct rdsx_addresses *rdsx_flow_heard_addresses(struct rdsx_flow *flow)
{
	struct rdsx_addresses *theirs = NULL;

	spin_lock_bh(&flow->lock);
	swap(theirs, flow->session.their_addresses);
	spin_unlock_bh(&flow->lock);
	return theirs;
}

/* Has the link end once neither side has RDMA in flight. False if that is under way already. */
bool rdsx_flow_move(struct rdsx_flow *flow)
{
	bool first;

	spin_lock_bh(&flow->lock);
	first = !flow->session.move;
	if (first) {
		WRITE_ONCE(flow->session.move, RDSX_CLOSE_ASK_DUE);
		rdsx_tx_run(flow);
	}
	spin_unlock_bh(&flow->lock);
	return first;
}

/* The peer has given a sign of life, for which we had waited. Needs the lock. */
void rdsx_flow_end_silence(struct rdsx_flow *flow)
{
	struct rdsx_heartbeat *hb = &flow->session.hb;

	if (hb->owed_ms >= hb->watch_ms)
		rdsx_flow_kick(flow);
	hb->lag_ms = max(hb->lag_ms, hb->owed_ms);
	hb->answered_at = jiffies;
	hb->owed_ms = 0;
}

/*
 * From now on the work item is run when the peer has owed an answer for @limit_ms, and when that
 * comes after all. Returns what has been seen since the last call.
 */
struct rdsx_silence rdsx_flow_watch_silence(struct rdsx_flow *flow, u32 limit_ms)
{
	struct rdsx_heartbeat *hb = &flow->session.hb;
	struct rdsx_silence seen = {};
	bool first;

	spin_lock_bh(&flow->lock);
	first = !hb->watch_ms;
	seen.silent = !first && hb->owed_ms >= hb->watch_ms;
	seen.answered_at = hb->answered_at;
	swap(seen.alarm, hb->alarm);
	swap(seen.lag_ms, hb->lag_ms);
	if (!hb->owed_ms || first || limit_ms > hb->watch_ms)
		hb->watch_ms = limit_ms;
	if (first)
		rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);
	return seen;
}
