// SPDX-License-Identifier: GPL-2.0-only
/*
 * What close waits for. Copied datagrams drain without their socket. But once close has returned
 * no adapter may touch the program's memory, so RDMA and zero-copy sends must be over by then,
 * and the socket's keys dead. Every wait here is bounded.
 */
#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "socket/ring/ring.h"

/* How soon a wait notices a signal, or a peer that has gone. */
#define RDSX_CLOSE_TICK	(HZ / 10)

static bool rdsx_sock_has_messages(struct rdsx_sock *rs)
{
	return atomic_read(&rs->send_charge) || !list_empty(&rs->deferred.conns);
}

static bool rdsx_sock_has_memory_back(struct rdsx_sock *rs)
{
	return !atomic_read(&rs->cancelling);
}

/* A process that is killed waits only for as long as a healthy link needs. */
static unsigned long rdsx_close_patience(void)
{
	u32 ms = rdsx_setting(close_linger_ms);

	/* The low bits of an exit code are the signal. */
	if (fatal_signal_pending(current) ||
	    ((current->flags & PF_EXITING) && (current->exit_code & 0x7f)))
		ms = min(ms, rdsx_setting(handshake_timeout_ms));
	return msecs_to_jiffies(ms);
}

/* SO_LINGER. As with TCP, any signal ends it, and a process that exits does not linger. */
static void rdsx_close_linger(struct rdsx_sock *rs)
{
	unsigned long start = jiffies;

	rdsx_laddr_survey(rs->laddr, rs, &rs->cancelling);
	while (rdsx_sock_has_messages(rs) && jiffies - start < rs->sk.sk_lingertime &&
	       !(current->flags & PF_EXITING) && !task_sigpending(current))
		wait_var_event_timeout(rs, !rdsx_sock_has_messages(rs), RDSX_CLOSE_TICK);
}

/* Waits for the messages to live peers that could not go on as orphans. */
static void rdsx_close_drain(struct rdsx_sock *rs)
{
	unsigned long start = jiffies;

	for (;;) {
		struct rdsx_leftovers left = rdsx_laddr_survey(rs->laddr, rs, &rs->cancelling);
		bool fits = !left.footprint ||
			    rdsx_node_make_room(rs->laddr->node, rs->user, left.footprint);

		if ((fits && !left.pins_memory) || jiffies - start >= rdsx_close_patience())
			return;
		wait_var_event_timeout(rs, left.pins_memory ? rdsx_sock_has_memory_back(rs) :
							  !rdsx_sock_has_messages(rs),
				       RDSX_CLOSE_TICK);
	}
}

/* An operation that has been posted ends only by completing, or with its QP. */
static void rdsx_close_await_posted(struct rdsx_sock *rs)
{
	long patience = rdsx_setting_jiffies(connect_timeout_ms);

	if (wait_var_event_timeout(rs, rdsx_sock_has_memory_back(rs), patience))
		return;
	rdsx_laddr_recall(rs->laddr, rs);
	wait_var_event_timeout(rs, rdsx_sock_has_memory_back(rs), patience);
}

static void rdsx_close_sends(struct rdsx_sock *rs)
{
	struct rdsx_cancel all = { .sender = rs, .awaited = &rs->cancelling };

	if (!rdsx_sock_has_messages(rs) && !atomic_read(&rs->nr_notifiers) && !rs->ring)
		return;

	if (sock_flag(&rs->sk, SOCK_LINGER) && !rs->sk.sk_lingertime)
		rdsx_send_uncharge(rs, rdsx_laddr_cancel(rs->laddr, &all));
	else if (sock_flag(&rs->sk, SOCK_LINGER))
		rdsx_close_linger(rs);
	rdsx_close_drain(rs);
	rdsx_send_uncharge(rs, rdsx_laddr_orphan(rs->laddr, rs, rs->user));
	rdsx_close_await_posted(rs);
}

/* Tells the peer of @conn about those of @keys that it may have. Returns whether it has any. */
static bool rdsx_close_revoke_at(struct rdsx_sock *rs, struct list_head *keys,
				 struct rdsx_conn *conn)
{
	const struct rdsx_region_key *key;
	struct rdsx_tx_msg *message;
	bool told = false;

	list_for_each_entry(key, keys, node) {
		if (key->peer != conn->id && key->peer != RDSX_NO_PEER &&
		    key->peer != RDSX_SEVERAL_PEERS)
			continue;
		message = rdsx_conn_revocation(conn, key->key);
		if (!message)
			break;
		rdsx_send_charge(rs, message);
		rdsx_conn_send(conn, message, false);
		told = true;
	}
	return told;
}

/*
 * A peer that used one of @keys after its invalidation would break a QP that other sockets share.
 * So it is told first, and given time to finish what it has posted. Returns whether any was told.
 */
static bool rdsx_close_revoke(struct rdsx_sock *rs, struct list_head *keys)
{
	bool told = false, heard_soon = false;
	unsigned long id;
	void *entry;

	xa_for_each(&rs->key_holders, id, entry) {
		struct rdsx_conn *conn = rdsx_conn_find_id(rs->laddr->node, id);

		if (!conn)
			continue;
		if (rdsx_close_revoke_at(rs, keys, conn)) {
			told = true;
			heard_soon |= READ_ONCE(conn->state) == RDSX_CONN_UP;
		}
		rdsx_conn_put(conn);
		cond_resched();
	}
	if (heard_soon)
		wait_var_event_timeout(rs, !rdsx_sock_has_messages(rs),
				       rdsx_setting_jiffies(handshake_timeout_ms));
	if (rdsx_sock_has_messages(rs))
		rdsx_send_uncharge(rs, rdsx_laddr_orphan(rs->laddr, rs, rs->user));
	return told;
}

/* For release, once a bound socket is marked dead and its inbox is closed. Sleeps. */
void rdsx_close_traffic(struct rdsx_sock *rs)
{
	struct rdsx_mr_pool *pool = rcu_dereference_protected(rs->pool, true);
	bool revoked = false;
	LIST_HEAD(keys);

	rdsx_send_drop_conn(rs);
	rdsx_close_sends(rs);
	if (pool) {
		rdsx_regions_list(pool, rs, &keys);
		revoked = rdsx_close_revoke(rs, &keys);
		rdsx_region_keys_free(&keys);
	}
	rdsx_sock_regions_close(rs, revoked, rdsx_close_patience());
}
