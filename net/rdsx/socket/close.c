// SPDX-License-Identifier: GPL-2.0-only
/*
 * What close waits for. Copied datagrams drain without their socket. But once close has returned
 * no adapter may touch the program's memory, so RDMA and zero-copy sends must be over by then,
 * and the socket's keys dead. Every wait here is bounded.
 */
#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "socket/charge.h"
#include "socket/close.h"
#include "socket/region.h"
#include "socket/route.h"

/* How soon a wait notices a signal, or a peer that has gone. */
#define RDSX_CLOSE_TICK	(HZ / 10)

static bool rdsx_sock_has_messages(struct rdsx_sock *rs)
{
	return atomic_read(&rs->send_charge) || !RB_EMPTY_ROOT(&rs->deferred.conns);
}

static bool rdsx_sock_has_memory_back(struct rdsx_sock *rs)
{
	return !atomic_read(&rs->sender.awaited);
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

	rdsx_sender_survey(&rs->sender);
	while (rdsx_sock_has_messages(rs) && jiffies - start < rs->sk.sk_lingertime &&
	       !(current->flags & PF_EXITING) && !task_sigpending(current))
		wait_var_event_timeout(rs, !rdsx_sock_has_messages(rs), RDSX_CLOSE_TICK);
}

/* Waits for the messages to live peers that could not go on as orphans. */
static void rdsx_close_drain(struct rdsx_sock *rs)
{
	unsigned long start = jiffies;

	for (;;) {
		struct rdsx_leftovers left = rdsx_sender_survey(&rs->sender);
		bool fits = !left.footprint ||
			    rdsx_net_make_room(rs->laddr->net, rs->sender.user, left.footprint);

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
	rdsx_sender_recall(&rs->sender);
	wait_var_event_timeout(rs, rdsx_sock_has_memory_back(rs), patience);
}

static void rdsx_close_sends(struct rdsx_sock *rs)
{
	struct rdsx_cancel all = {};

	if (!rdsx_sock_has_messages(rs) && !atomic_read(&rs->nr_notifiers) && !rs->ring)
		return;

	if (sock_flag(&rs->sk, SOCK_LINGER) && !rs->sk.sk_lingertime)
		rdsx_send_uncharge(rs, rdsx_sender_cancel(&rs->sender, &all));
	else if (sock_flag(&rs->sk, SOCK_LINGER))
		rdsx_close_linger(rs);
	rdsx_close_drain(rs);
	rdsx_send_uncharge(rs, rdsx_sender_orphan(&rs->sender));
	rdsx_close_await_posted(rs);
}

/* Tells the peer of @conn about those of @keys that it may have. Returns whether it has any. */
static bool rdsx_close_revoke_at(struct rdsx_sock *rs, struct list_head *keys,
				 struct rdsx_conn *conn)
{
	const struct rdsx_region_key *key;
	struct rdsx_tx_msg *message;
	bool told = false;

	if (rdsx_sender_add_conn(&rs->sender, conn, 0))
		return false;
	list_for_each_entry(key, keys, node) {
		if (key->peer != conn->peer_id && key->peer != RDSX_NO_PEER &&
		    key->peer != RDSX_SEVERAL_PEERS)
			continue;
		message = rdsx_flow_revocation(rdsx_sock_flow(rs, conn), key->cookie);
		if (!message)
			break;
		rdsx_send_charge(rs, message);
		rdsx_flow_send(rdsx_sock_flow(rs, conn), message, false);
		told = true;
	}
	return told;
}

/* A key that no cmsg has carried may have gone in a payload, to any peer that @rs has sent to. */
static void rdsx_close_guess_holders(struct rdsx_sock *rs, struct list_head *keys)
{
	const struct rdsx_region_key *key;
	struct rdsx_conn *conn = NULL;
	bool unsent = false;

	list_for_each_entry(key, keys, node)
		unsent |= key->peer == RDSX_NO_PEER;
	if (!unsent)
		return;
	while ((conn = rdsx_sender_next_conn(&rs->sender, conn)))
		rdsx_sock_note_key_holder(rs, conn);
}

/*
 * A peer that used one of @keys after its invalidation would break a QP that other sockets share.
 * So it is told first, and given time to finish what it has posted. Returns whether any was told.
 */
static bool rdsx_close_revoke(struct rdsx_sock *rs, struct list_head *keys)
{
	bool told = false, heard_soon = false;
	unsigned long id = 0;

	rdsx_close_guess_holders(rs, keys);
	while (rdsx_id_set_next(&rs->regions.key_holders, &id)) {
		struct rdsx_conn *conn = NULL;

		/* The peer can use a key at any TOS. */
		while ((conn = rdsx_peer_next_conn(rs->sender.net, id, conn))) {
			if (rdsx_close_revoke_at(rs, keys, conn)) {
				told = true;
				heard_soon |= rdsx_conn_is_up(conn);
			}
		}
		cond_resched();
	}
	if (heard_soon)
		wait_var_event_timeout(rs, !rdsx_sock_has_messages(rs),
				       rdsx_setting_jiffies(handshake_timeout_ms));
	if (rdsx_sock_has_messages(rs))
		rdsx_send_uncharge(rs, rdsx_sender_orphan(&rs->sender));
	return told;
}

/*
 * Drains or orphans the sends of @rs, revokes its rkeys and frees its regions. For release, once a
 * bound socket is marked dead and its inbox is closed. Sleeps.
 */
void rdsx_close_traffic(struct rdsx_sock *rs)
{
	bool revoked;
	LIST_HEAD(keys);

	rdsx_send_drop_conn(rs);
	rdsx_close_sends(rs);
	rdsx_regions_list(&rs->regions.owner, &keys);
	revoked = !list_empty(&keys) && rdsx_close_revoke(rs, &keys);
	rdsx_region_keys_free(&keys);
	rdsx_sock_regions_close(rs, revoked, rdsx_close_patience());
}
