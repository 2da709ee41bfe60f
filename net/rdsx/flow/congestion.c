// SPDX-License-Identifier: GPL-2.0-only
/*
 * Congestion maps: our own, one for each local address, and each peer's.
 *
 * A map is read when its frame is built, not when it changes, so changes merge
 * and the last update sent is always current.
 */
#include <linux/rcupdate_wait.h>
#include <trace/events/rdsx.h>

#include "flow/congestion.h"
#include "flow/queue.h"
#include "flow/tx.h"

/* With more flows than this, a work item sends the map updates, not the reader or poller. */
#define RDSX_ANNOUNCE_INLINE	8

/*
 * Sets or clears @port in the congestion map of @laddr. Under the socket's inbox lock; call
 * rdsx_laddr_announce() once that is dropped.
 */
void rdsx_laddr_mark_port(struct rdsx_laddr *laddr, u16 port, bool congested)
{
	u64 *word = &laddr->map->words[port / 64];
	u64 bit = BIT_ULL(port % 64);

	spin_lock(&laddr->map_lock);
	WRITE_ONCE(*word, congested ? *word | bit : *word & ~bit);
	assign_bit(port / 64, laddr->map_words, *word);
	spin_unlock(&laddr->map_lock);
	trace_rdsx_port_congestion(&laddr->addr, port, congested);
}

static unsigned long rdsx_flow_id(const struct rdsx_flow *flow)
{
	return flow->set->id * RDSX_FLOWS_MAX + flow->index;
}

/*
 * Subscribes @flow to changes of its laddr's congestion map. For the conn's work item; sleeps.
 * Returns 0 or -ENOMEM.
 */
int rdsx_laddr_add_flow(struct rdsx_flow *flow)
{
	int err = xa_insert(&flow->laddr->flows, rdsx_flow_id(flow), flow, GFP_KERNEL);

	if (err)
		return err;
	atomic_inc(&flow->laddr->nr_flows);
	smp_mb__after_atomic(); /* pairs with rdsx_laddr_walk_flows() */
	return 0;
}

/* Undoes rdsx_laddr_add_flow(). For the conn's work item; does not sleep. */
void rdsx_laddr_remove_flow(struct rdsx_flow *flow)
{
	xa_erase(&flow->laddr->flows, rdsx_flow_id(flow));
	atomic_dec(&flow->laddr->nr_flows);
}

/* Calls @action, under its lock, for each flow of @laddr that has a session. */
static void rdsx_laddr_walk_flows(struct rdsx_laddr *laddr, bool may_sleep,
				  void (*action)(struct rdsx_flow *flow))
{
	struct rdsx_flow *flow;
	unsigned long id;

	/* A flow that we miss here will see the change. Pairs with rdsx_laddr_add_flow(). */
	smp_mb();
	rcu_read_lock();
	xa_for_each(&laddr->flows, id, flow) {
		spin_lock_bh(&flow->lock);
		if (flow->session.live)
			action(flow);
		spin_unlock_bh(&flow->lock);
		if (may_sleep)
			cond_resched_rcu();
	}
	rcu_read_unlock();
}

static void rdsx_flow_send_map(struct rdsx_flow *flow)
{
	flow->session.map_due = true;
	rdsx_net_count(flow, cong_update_queued);
	rdsx_tx_run(flow);
}

/* The work item of &rdsx_laddr.announce. */
void rdsx_laddr_announce_work(struct work_struct *work)
{
	rdsx_laddr_walk_flows(container_of(work, struct rdsx_laddr, announce), true,
			      rdsx_flow_send_map);
}

/* Tells every peer, and the senders on this host, that @port has changed. With no lock held. */
void rdsx_laddr_announce(struct rdsx_laddr *laddr, u16 port, bool congested)
{
	if (atomic_read(&laddr->nr_flows) > RDSX_ANNOUNCE_INLINE)
		queue_work(rdsx_wq, &laddr->announce);
	else
		rdsx_laddr_walk_flows(laddr, false, rdsx_flow_send_map);
	if (!congested)
		laddr->net->upcalls->ports_cleared(laddr->net, BIT_ULL(port % 64));
}

static void rdsx_flow_poll_soon(struct rdsx_flow *flow)
{
	flow->link->ops->poll_soon(flow->link);
}

/*
 * A socket that gave RDSX_TAKEN_FULL has room again. A poller reads the count before it delivers,
 * so it cannot miss this however the two interleave. With no lock held; does not sleep.
 */
void rdsx_laddr_resume(struct rdsx_laddr *laddr)
{
	atomic_inc(&laddr->resumes);
	rdsx_laddr_walk_flows(laddr, false, rdsx_flow_poll_soon);
}

/*
 * One @word of the peer's congestion map. Each flow hears the news at its own time, and a port
 * counts as congested until all have heard that it is not. Needs no lock.
 */
u64 rdsx_set_congested_ports(const struct rdsx_flow_set *set, u16 word)
{
	struct rdsx_flow *flow;
	u64 ports = 0;

	rcu_read_lock();
	rdsx_for_each_flow(flow, index, set) {
		const struct rdsx_port_map *map = READ_ONCE(flow->peer_map);

		if (map)
			ports |= READ_ONCE(map->words[word]);
	}
	rcu_read_unlock();
	return ports;
}

static void rdsx_peer_map_alloc(struct rdsx_flow *flow, gfp_t gfp)
{
	size_t size = sizeof(*flow->peer_map);
	void *map = gfpflags_allow_blocking(gfp) ? kvzalloc(size, gfp) : kzalloc(size, gfp);

	smp_store_release(&flow->peer_map, map); /* for rdsx_set_congested_ports() */
}

/*
 * Allocates the peer's congestion map, after a link has failed for lack of memory. Normally the
 * poller does so atomically, at the first congested port. For the conn's work item; sleeps.
 */
void rdsx_peer_map_provide(struct rdsx_flow *flow)
{
	if (!flow->peer_map)
		rdsx_peer_map_alloc(flow, GFP_KERNEL);
}

/*
 * Takes the words @first to @end - 1 of the peer's map from @word, in rising order. For the poller,
 * or between sessions the work item; takes the lock. Returns 0 or -ENOMEM.
 */
int rdsx_peer_map_replace(struct rdsx_flow *flow, u16 first, u16 end,
			  u64 (*word)(void *source, u16 index), void *source)
{
	bool unparks = false;
	u64 cleared = 0;
	u16 index;

	spin_lock_bh(&flow->lock);
	for (index = first; index < end; index++) {
		u64 old = flow->peer_map ? flow->peer_map->words[index] : 0;
		u64 new = word(source, index);

		if (old == new)
			continue;
		if (!flow->peer_map)
			rdsx_peer_map_alloc(flow, GFP_ATOMIC | __GFP_NOWARN);
		if (!flow->peer_map)
			break;
		WRITE_ONCE(flow->congested_words, flow->congested_words + !old - !new);
		/* Of two flows that clear a port at once, one sees that both have. */
		smp_store_mb(flow->peer_map->words[index], new);
		if (old & ~new) {
			unparks = true;
			cleared |= old & ~rdsx_set_congested_ports(flow->set, index);
		}
	}
	if (test_bit(flow->index, &flow->set->congested) != !!flow->congested_words)
		change_bit(flow->index, &flow->set->congested);
	if (unparks)
		rdsx_queue_unpark(flow);
	spin_unlock_bh(&flow->lock);

	if (cleared)
		flow->laddr->net->upcalls->ports_cleared(flow->laddr->net, cleared);
	return index < end ? -ENOMEM : 0;
}

static u64 rdsx_zero_word(void *source, u16 index)
{
	return 0;
}

/*
 * Marks all ports of the peer as uncongested. For the conn's work item, between sessions; takes
 * the flow's lock.
 */
void rdsx_peer_map_clear(struct rdsx_flow *flow)
{
	rdsx_peer_map_replace(flow, 0, RDSX_MAP_WORDS, rdsx_zero_word, NULL);
}
