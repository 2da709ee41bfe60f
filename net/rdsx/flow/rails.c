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

/*
 * From now on the work item is run whenever the peer has owed an answer for rail_timeout_ms. Sets
 * @silent if it does so now. Returns whether that is news since the last call.
 */
bool rdsx_flow_watch_silence(struct rdsx_flow *flow, bool *silent)
{
	struct rdsx_heartbeat *hb = &flow->session.hb;
	bool news = false;

	spin_lock_bh(&flow->lock);
	*silent = hb->owed_ms >= rdsx_setting(rail_timeout_ms);
	swap(news, hb->alarm);
	if (!hb->watched) {
		hb->watched = true;
		rdsx_tx_run(flow);
	}
	spin_unlock_bh(&flow->lock);
	return news;
}
