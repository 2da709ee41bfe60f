// SPDX-License-Identifier: GPL-2.0-only
/* The life of a flow, and the beginning and end of each of its sessions. */
#include "flow/congestion.h"
#include "flow/doubt.h"
#include "flow/queue.h"
#include "flow/rx.h"
#include "flow/tx.h"

/* Under traffic, buffers are given back only at every this many trims. */
#define RDSX_BUSY_TRIMS	16

static void rdsx_flow_link_changed(struct rdsx_link *link)
{
	rdsx_flow_kick(link->owner);
}

const struct rdsx_link_upcalls rdsx_flow_upcalls = {
	.changed	= rdsx_flow_link_changed,
	.received	= rdsx_rx_frame,
	.polled		= rdsx_rx_polled,
};

/* The flow's trim callback. It may use the link: rdsx_flow_stop_session() waits for it. */
static bool rdsx_flow_trim(struct rdsx_trim *trim, bool pressure)
{
	struct rdsx_flow *flow = container_of(trim, struct rdsx_flow, trim);
	u64 traffic = rdsx_flow_traffic(flow);
	bool idle = traffic == flow->trim_traffic;

	flow->trim_traffic = traffic;
	if (idle || pressure || !(++flow->busy_trims % RDSX_BUSY_TRIMS)) {
		rdsx_rx_trim(flow);
		rdsx_send_pool_trim(&flow->pool);
		flow->link->ops->trim(flow->link);
	}
	return true;
}

/* Initialises a zeroed flow. Its conn fills in the fields up to @proto. Does not sleep. */
void rdsx_flow_init(struct rdsx_flow *flow)
{
	spin_lock_init(&flow->lock);
	rdsx_send_pool_init(&flow->pool);
	rdsx_queue_init(flow);
	rdsx_tx_init(flow);
	INIT_LIST_HEAD(&flow->rx.batch);
	flow->rx.source.flow = flow->index;
	rdsx_trim_init(&flow->trim, rdsx_flow_trim);
}

/*
 * For the work item, when the flow has no link and wants none: frees all but its numbers, and with
 * @keep_map the peer's congestion map. Takes the flow's lock.
 */
void rdsx_flow_shrink(struct rdsx_flow *flow, bool keep_map)
{
	struct rdsx_port_map *map = NULL;

	rdsx_send_pool_empty(&flow->pool);
	spin_lock_bh(&flow->lock);
	rdsx_queue_shrink(flow);
	if (!flow->congested_words && !keep_map)
		map = xchg(&flow->peer_map, NULL);
	spin_unlock_bh(&flow->lock);
	if (map)
		kvfree_rcu_mightsleep(map);
}

/* Frees all that a flow owns. It has no link and no message, and no sender can reach it. Sleeps. */
void rdsx_flow_destroy(struct rdsx_flow *flow)
{
	timer_delete_sync(&flow->timer);
	hrtimer_cancel(&flow->cork.timer);
	rdsx_flow_shrink(flow, false);
	kvfree(flow->peer_map);
}

/**
 * rdsx_flow_meet - learn whose sequence state is at the other end of a new link, and open it
 * @flow: the flow, whose set has met the peer
 * @incarnation: names the peer's sequence state
 * @done: gets the messages that are given up
 *
 * If the peer has a new sequence state, what it may have delivered before must not be sent again,
 * and its old numbers mean nothing.
 *
 * Context: under the flow's lock, from the poller or before that starts.
 */
void rdsx_flow_meet(struct rdsx_flow *flow, u64 incarnation, struct list_head *done)
{
	struct rdsx_identity *identity = &flow->identity;
	bool forgot = identity->peer_known && identity->peer_incarnation != incarnation;

	lockdep_assert_held(&flow->lock);
	if (forgot) {
		rdsx_queue_lose_begun(flow, done);
		flow->rx.seen = (struct rdsx_rx_mark){};
		flow->rx.kept = flow->rx.seen;
	}
	identity->epoch += forgot || !identity->peer_known;
	identity->peer_known = true;
	identity->peer_incarnation = incarnation;
	WRITE_ONCE(flow->session.paused,
		   rdsx_set_agreed(flow->set) != READ_ONCE(flow->set->spread));
	WRITE_ONCE(flow->session.open, true);
	flow->session.map_due = true;
}

/* For the work item: the sockets have been spread, so a paused session goes on. Takes the lock. */
void rdsx_flow_resume(struct rdsx_flow *flow)
{
	spin_lock_bh(&flow->lock);
	WRITE_ONCE(flow->session.paused, false);
	rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);
}

/*
 * For the work item of a flow without a link, whose peer has restarted and now knows only of the
 * first: fails what was begun, so that the other messages can move there. Takes the lock.
 */
void rdsx_flow_abandon(struct rdsx_flow *flow)
{
	LIST_HEAD(done);

	spin_lock_bh(&flow->lock);
	rdsx_queue_lose_begun(flow, &done);
	spin_unlock_bh(&flow->lock);
	rdsx_queue_finish(flow, &done);
	rdsx_flow_give_up(flow);
}

/*
 * For the work item: begins to speak @proto on the flow's link, which is established, and starts
 * its poller. Returns 0 or -ENOMEM.
 */
int rdsx_flow_begin_session(struct rdsx_flow *flow, const struct rdsx_proto *proto, bool outgoing)
{
	struct rdsx_session *session = &flow->session;
	LIST_HEAD(done);

	if (rdsx_laddr_add_flow(flow))
		return -ENOMEM;
	if (proto->in_tree)
		rdsx_set_meet(flow, 0, 0);

	spin_lock_bh(&flow->lock);
	WRITE_ONCE(flow->proto, proto);
	rdsx_rx_begin_session(flow);
	session->outgoing = outgoing;
	session->max_frame = RDSX_BUF_SIZE;
	session->hb.heard = true;
	flow->link->counters = flow->counters;
	flow->link->window = rdsx_setting(max_window_bytes);
	proto->start(flow, &done);
	WRITE_ONCE(flow->device, flow->link->device);
	smp_store_release(&session->live, true); /* pairs with rdsx_flow_busy_poll() */
	spin_unlock_bh(&flow->lock);
	rdsx_queue_finish(flow, &done);

	flow->link->ops->start(flow->link);
	rdsx_trim_enlist(&flow->trim);
	return 0;
}

/*
 * Stops senders from posting on the link, so that only the poller still uses it. For the conn's
 * work item, before it closes the link. Sleeps.
 */
void rdsx_flow_stop_session(struct rdsx_flow *flow)
{
	if (!flow->session.live)
		return;
	spin_lock_bh(&flow->lock);
	WRITE_ONCE(flow->session.live, false);
	WRITE_ONCE(flow->device, NULL);
	spin_unlock_bh(&flow->lock);
	rdsx_laddr_remove_flow(flow);
	rdsx_trim_cancel(&flow->trim);
}

/*
 * Requeues what the closed link may not have delivered; @epilogue is what its close returned.
 * Returns whether any message finished during the session. For the conn's work item; takes the
 * flow's lock.
 */
bool rdsx_flow_end_session(struct rdsx_flow *flow, u32 epilogue)
{
	LIST_HEAD(done);
	bool progressed;

	rdsx_rx_end_session(flow, epilogue);

	spin_lock_bh(&flow->lock);
	if (flow->proto && flow->proto->end)
		flow->proto->end(flow);
	rdsx_queue_rewind(flow, &done);
	rdsx_rdma_link_down(flow, &done);
	rdsx_queue_drop_cancelled(flow, &done);
	progressed = flow->tx.progressed;
	flow->tx.progressed = false;
	flow->session = (struct rdsx_session){};
	spin_unlock_bh(&flow->lock);
	rdsx_queue_finish(flow, &done);
	return progressed;
}

/* Whether @flow has messages, or the peer has congested ports. Under the flow's lock. */
bool rdsx_flow_needs_link(struct rdsx_flow *flow)
{
	lockdep_assert_held(&flow->lock);
	return !rdsx_queue_empty(flow) || flow->congested_words;
}

/*
 * The peer has stayed unreachable: fails the RDMA that is in doubt, clears the peer's congestion
 * map, and drops pongs, which no socket could cancel. For the conn's work item; takes the lock.
 */
void rdsx_flow_give_up(struct rdsx_flow *flow)
{
	LIST_HEAD(done);
	bool pongs;

	spin_lock_bh(&flow->lock);
	rdsx_rdma_give_up(flow, &done);
	pongs = flow->tx.pongs;
	spin_unlock_bh(&flow->lock);
	rdsx_queue_finish(flow, &done);

	if (pongs)
		rdsx_queue_drop_pongs(flow);
	if (READ_ONCE(flow->congested_words))
		rdsx_peer_map_clear(flow);
}

/*
 * Marks the peer as @down or up. While it is down, messages do not count against their send
 * buffers. For the conn's work item; takes the flow's lock.
 */
void rdsx_flow_set_peer_down(struct rdsx_flow *flow, bool down)
{
	struct rdsx_net *net = flow->laddr->net;

	spin_lock_bh(&flow->lock);
	WRITE_ONCE(flow->tx.peer_down, down);
	if (down)
		rdsx_queue_defer_all(flow);
	spin_unlock_bh(&flow->lock);
	if (!down)
		net->upcalls->ports_cleared(net, U64_MAX);
}

/* Ends the link, if there is a session. Takes the lock. */
void rdsx_flow_break_link(struct rdsx_flow *flow, enum rdsx_failure why)
{
	spin_lock_bh(&flow->lock);
	if (flow->session.live)
		rdsx_link_fail(flow->link, why);
	spin_unlock_bh(&flow->lock);
}
