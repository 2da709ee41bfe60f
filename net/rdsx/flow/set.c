// SPDX-License-Identifier: GPL-2.0-only
/* What concerns all flows to a peer: its restarts, its revoked keys, and moving a slot. */
#include "flow/queue.h"
#include "flow/rdma.h"
#include "flow/tx.h"

/* Initialises a zeroed @set, whose owner then adds the first flow. Any context. */
void rdsx_set_init(struct rdsx_flow_set *set)
{
	spin_lock_init(&set->lock);
	set->spread = 1;
}

/* What it had begun is given up when it meets the new peer, as an adapter may still have that. */
static void rdsx_flow_hear_of_restart(struct rdsx_flow *flow)
{
	LIST_HEAD(done);

	spin_lock(&flow->lock);
	if (flow->session.live && flow->session.open)
		rdsx_link_fail(flow->link, RDSX_FAIL_DISCONNECTED);
	rdsx_queue_lose_rdma(flow, &done);
	spin_unlock(&flow->lock);
	rdsx_queue_finish(flow, &done);
	rdsx_flow_kick(flow);
}

/**
 * rdsx_set_meet - learn who is at the other end of a new link
 * @flow: which has that link, and is not yet open
 * @life: as in &struct rdsx_peer_identity
 * @flows: likewise
 * @features: those of its HELLO, or 0
 *
 * A restart is reported once, by the first flow to see it. The peer's rkeys are new, so the RDMA
 * that any flow has queued fails before a datagram can bring a new cookie.
 *
 * Context: the poller, or the work item before that starts. Takes the set's and flows' locks.
 * Return: whether the peer has restarted.
 */
bool rdsx_set_meet(struct rdsx_flow *flow, u64 life, u8 flows, u32 features)
{
	struct rdsx_flow_set *set = flow->set;
	bool restarted;

	if (flow->link->mr_queue)
		rdsx_mr_queue_allow_atomics(flow->link->mr_queue,
					    !(features & RDSX_FEATURE_FRAMED));
	spin_lock_bh(&set->lock);
	WRITE_ONCE(set->peer.frames_rdma, features & RDSX_FEATURE_FRAMED);
	restarted = set->peer.known && set->peer.life != life;
	WRITE_ONCE(set->peer.life, life);
	WRITE_ONCE(set->peer.known, true);
	WRITE_ONCE(set->peer.flows, flows);
	if (restarted) {
		rdsx_keys_forget(&set->keys);
		rdsx_flow_tell(flow, RDSX_PEER_RESTARTED);
		rdsx_for_each_flow(flow, index, set)
			rdsx_flow_hear_of_restart(flow);
	}
	spin_unlock_bh(&set->lock);
	return restarted;
}

/**
 * rdsx_set_move - give a slot another flow, and move its messages there
 * @set: whose slot it is
 * @slot: the slot
 * @to: a flow of @set, other than the slot's
 * @may_have_messages: false if the caller knows that the slot has none, or only cancelled ones
 *
 * Context: process. The caller serialises all moves of @set. Takes the locks of both flows.
 * Return: false, with nothing changed, if one of its messages has been begun.
 */
bool rdsx_set_move(struct rdsx_flow_set *set, u8 slot, struct rdsx_flow *to, bool may_have_messages)
{
	struct rdsx_flow *from = rdsx_set_flow(set, slot);
	bool idle, moved;

	spin_lock_bh(&(from->index < to->index ? from : to)->lock);
	spin_lock_nested(&(from->index < to->index ? to : from)->lock, SINGLE_DEPTH_NESTING);
	idle = rdsx_queue_empty(to);
	moved = !may_have_messages || rdsx_queue_move_slot(from, to, slot);
	if (moved)
		smp_store_release(&set->table[slot], to->index); /* pairs with rdsx_set_flow() */
	spin_unlock(&from->lock);

	if (moved && may_have_messages && !rdsx_queue_empty(to)) {
		if (idle || READ_ONCE(to->tx.has_orphans))
			rdsx_flow_kick(to);
		rdsx_tx_run(to);
	}
	spin_unlock_bh(&to->lock);
	return moved;
}

/*
 * Whether any flow has posted an operation on a revoked key. For the poller of @told, which has had
 * a revocation; takes the flows' locks.
 *
 * On iWARP the ack of @told follows its own WRITEs, but could overtake those of other flows. They
 * end by acks, which the peer may be withholding likewise: so they count only while an owner waits.
 */
bool rdsx_set_uses_revoked_key(struct rdsx_flow *told)
{
	unsigned long until = told->rx.revoked_at + rdsx_setting_jiffies(handshake_timeout_ms);
	bool unacked = rdsx_link_has(told->link, RDSX_LINK_EARLY_COMPLETION) &&
		       time_before(jiffies, until);
	struct rdsx_flow *flow;
	bool uses = false;

	rdsx_for_each_flow(flow, index, told->set) {
		spin_lock(&flow->lock);
		uses |= rdsx_rdma_use_revoked_key(flow, unacked && flow != told);
		spin_unlock(&flow->lock);
	}
	return uses;
}
