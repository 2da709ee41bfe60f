// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making a conn's flows, and spreading its sockets over them.
 *
 * A slot that gets its first socket goes to the flow that has the fewest slots in use. So a conn
 * with one socket has one flow, and a flow is made only when there is a socket for it. Until a
 * HELLO has said that the peer knows of flows, there is only the first.
 */
#include <linux/random.h>

#include "conn/spread.h"

/* Initialises the zeroed @dialer and its flow, all but the work item's function. Does not sleep. */
void rdsx_dialer_init(struct rdsx_dialer *dialer, struct rdsx_conn *conn, u8 index)
{
	struct rdsx_flow *flow = &dialer->flow;

	dialer->conn = conn;
	dialer->fenced = conn->fenced;
	dialer->ticket.work = &dialer->work;
	dialer->next_kind = RDSX_ATTEMPT_FIRST;
	dialer->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	dialer->down_since = jiffies;
	dialer->state_since = jiffies;

	flow->name = &conn->name;
	flow->index = index;
	flow->laddr = conn->laddr;
	flow->counters = conn->laddr->net->counters;
	flow->set = &conn->flows;
	flow->work = &dialer->work;
	flow->identity.incarnation = get_random_u64() | 1;
	rdsx_flow_init(flow);
}

/**
 * rdsx_conn_add_flow - find a flow of a conn, or make it
 * @conn: the conn
 * @index: which flow
 * @most: the limit on the namespace's further flows
 *
 * Context: under the conn's mutex, or before it is published. Sleeps.
 * Return: its dialer; or NULL without memory, or at that limit.
 */
struct rdsx_dialer *rdsx_conn_add_flow(struct rdsx_conn *conn, u8 index, u32 most)
{
	struct rdsx_net *net = conn->laddr->net;
	struct rdsx_dialer *dialer;

	if (conn->flows.flows[index])
		return rdsx_dialer_of(conn->flows.flows[index]);
	if (atomic_read(&net->further_flows) >= most)
		return NULL;
	dialer = kzalloc(sizeof(*dialer), GFP_KERNEL_ACCOUNT);
	if (!dialer)
		return NULL;

	atomic_inc(&net->further_flows);
	INIT_DELAYED_WORK(&dialer->work, conn->first.work.work.func);
	rdsx_dialer_init(dialer, conn, index);
	/* Pairs with rdsx_set_next(). */
	smp_store_release(&conn->flows.flows[index], &dialer->flow);
	return dialer;
}

/*
 * Frees all that the flows of @conn own, and all of them but the first. They have no link and no
 * message, and nothing but their own work items can run them. Sleeps.
 */
void rdsx_conn_free_flows(struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;

	/* One work item may start another's. */
	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (index)
			cancel_delayed_work_sync(flow->work);
	}
	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (index)
			cancel_delayed_work_sync(flow->work);
		rdsx_flow_destroy(flow);
		if (index) {
			kfree_rcu(rdsx_dialer_of(flow), rcu);
			atomic_dec(&conn->laddr->net->further_flows);
		}
	}
	rdsx_keys_forget(&conn->flows.keys);
}

/*
 * Moves @slot to a flow that has the fewest other slots in use, unless it has to stay. Of several
 * such flows it takes @wanted, else the first.
 */
static void rdsx_conn_place(struct rdsx_conn *conn, u8 slot, u8 wanted, bool may_have_messages)
{
	struct rdsx_flow_set *set = &conn->flows;
	u8 load[RDSX_FLOWS_MAX] = {}, best = 0, i;
	struct rdsx_dialer *to;

	for (i = 1; i < RDSX_SLOTS; i++)
		load[set->table[i]] += i != slot && conn->sockets[i];
	for (i = 1; i < set->spread; i++) {
		if (load[i] < load[best] || (load[i] == load[best] && i == wanted))
			best = i;
	}
	if (best == set->table[slot])
		return;

	to = rdsx_conn_add_flow(conn, best, rdsx_setting(max_connections));
	if (!to && set->table[slot] >= set->spread)
		to = &conn->first;
	if (to)
		rdsx_set_move(set, slot, &to->flow, may_have_messages);
}

/* For a work item, once the peer has said how many flows it wants. Takes the conn's mutex. */
void rdsx_conn_spread(struct rdsx_conn *conn)
{
	struct rdsx_flow_set *set = &conn->flows;
	u8 slot;

	mutex_lock(&conn->mutex);
	WRITE_ONCE(set->spread, rdsx_set_agreed(set));
	/* From the last, so that the first is the one that stays. */
	for (slot = RDSX_SLOTS - 1; slot; slot--) {
		if (conn->sockets[slot] || set->table[slot] >= set->spread)
			rdsx_conn_place(conn, slot, set->table[slot], true);
	}
	mutex_unlock(&conn->mutex);
}

/*
 * For the work item of the flow @index, which gets no link: moves its slots to a flow that is up,
 * unless they have to stay. The next HELLO has them spread again. Takes the conn's mutex.
 */
void rdsx_conn_evacuate(struct rdsx_conn *conn, u8 index)
{
	struct rdsx_flow_set *set = &conn->flows;
	u16 others;
	u8 slot;

	mutex_lock(&conn->mutex);
	others = conn->flows_up & ~BIT(index);
	if (others)
		WRITE_ONCE(set->spread, 1);
	for (slot = 1; others && slot < RDSX_SLOTS; slot++) {
		bool used = conn->sockets[slot] || READ_ONCE(set->flows[index]->tx.has_orphans);

		if (set->table[slot] == index)
			rdsx_set_move(set, slot, set->flows[__ffs(others)], used);
	}
	mutex_unlock(&conn->mutex);
}

/**
 * rdsx_conn_attach - count a socket that is about to send on a conn for the first time
 * @conn: the conn
 * @slot: the socket's
 * @wanted: the flow that it last heard from. Acks ride on datagrams if both ends use the same
 *
 * Context: process; takes the conn's mutex. Undo it with rdsx_conn_detach().
 */
void rdsx_conn_attach(struct rdsx_conn *conn, u8 slot, u8 wanted)
{
	mutex_lock(&conn->mutex);
	if (!conn->sockets[slot]++ && conn->flows.spread > 1)
		rdsx_conn_place(conn, slot, wanted,
				READ_ONCE(rdsx_conn_flow(conn, slot)->tx.has_orphans));
	mutex_unlock(&conn->mutex);
}

/* Undoes rdsx_conn_attach(), for a socket whose messages have gone or are orphans. Sleeps. */
void rdsx_conn_detach(struct rdsx_conn *conn, u8 slot)
{
	mutex_lock(&conn->mutex);
	conn->sockets[slot] -= !!conn->sockets[slot];
	mutex_unlock(&conn->mutex);
}
