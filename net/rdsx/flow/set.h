/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The flows to one peer, and what they share.
 *
 * A socket's port gives it a slot in an indirection table, which names its flow. A slot moves to
 * another flow only while none of its messages has been begun, so each socket's order holds.
 */
#ifndef _RDSX_FLOW_SET_H
#define _RDSX_FLOW_SET_H

#include "flow/keys.h"
#include "rdsx.h"

/* Slot 0 is for the messages that a flow makes itself, which stay with it. */
#define RDSX_SLOTS	65

struct rdsx_flow;

/**
 * struct rdsx_peer_identity - who the peer was when a link last came up
 * @life: changes when it restarts: its boot id, else its incarnation, or 0 if it is in-tree
 * @known: a link has come up
 * @flows: how many flows it wants at most; 0 if it knows of only one
 */
struct rdsx_peer_identity {
	u64 life;
	bool known;
	u8 flows;
};

/**
 * struct rdsx_flow_set - see above
 * @id: the number of its conn
 * @flows: by index. The first always exists, and others stay once they have been made
 * @table: the index of each slot's flow. An entry changes under the locks of both flows
 * @spread: how many flows the slots were last spread over
 * @congested: a bit for each flow that has heard of congested ports
 * @watchers: the sockets that have asked to watch this peer
 * @ignorers: those that watch all peers of their address but this one
 * @keys: what the peer has said about its rkeys
 * @lock: serialises changes to @peer
 * @peer: who is at the other end
 */
struct rdsx_flow_set {
	u32 id;
	struct rdsx_flow *flows[RDSX_FLOWS_MAX];
	u8 table[RDSX_SLOTS];
	u8 spread;
	unsigned long congested;
	atomic_t watchers;
	atomic_t ignorers;
	struct rdsx_peer_keys keys;
	spinlock_t lock; /* bottom halves off; outside the flows' */
	struct rdsx_peer_identity peer;
};

static inline u8 rdsx_port_slot(u16 port)
{
	return 1 + port % (RDSX_SLOTS - 1);
}

/* The flow of @slot. Unless the caller keeps slots from moving, that is only a hint. */
static inline struct rdsx_flow *rdsx_set_flow(const struct rdsx_flow_set *set, u8 slot)
{
	/* Pairs with rdsx_set_move(). */
	return set->flows[smp_load_acquire(&set->table[slot])];
}

/* The first flow whose index is *@index or more, which it sets; or NULL. Needs no lock. */
static inline struct rdsx_flow *rdsx_set_next(const struct rdsx_flow_set *set, u32 *index)
{
	struct rdsx_flow *flow = NULL;

	/* Pairs with rdsx_conn_add_flow(). */
	while (*index < RDSX_FLOWS_MAX && !(flow = smp_load_acquire(&set->flows[*index])))
		++*index;
	return flow;
}

#define rdsx_for_each_flow(flow, index, set) \
	for (u32 index = 0; ((flow) = rdsx_set_next(set, &(index))); (index)++)

/* How many flows both ends want. */
static inline u8 rdsx_set_agreed(const struct rdsx_flow_set *set)
{
	return clamp_t(u32, READ_ONCE(set->peer.flows), 1, rdsx_setting(flows));
}

void rdsx_set_init(struct rdsx_flow_set *set);
bool rdsx_set_meet(struct rdsx_flow *flow, u64 life, u8 flows);
bool rdsx_set_move(struct rdsx_flow_set *set, u8 slot, struct rdsx_flow *to,
		   bool may_have_messages);
bool rdsx_set_uses_revoked_key(struct rdsx_flow *told);

#endif
