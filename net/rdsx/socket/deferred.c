// SPDX-License-Identifier: GPL-2.0-only
/*
 * Messages that wait for a peer that is down, or for a congested port. They leave the send buffer
 * for a budget of their own, so that they hold back no other destination. A peer that is down
 * counts as congested once the socket has a send buffer's worth waiting for it.
 */
#include <linux/wait_bit.h>

#include "socket/charge.h"
#include "socket/congestion.h"
#include "socket/deferred.h"
#include "socket/memlock.h"

/* In send buffers. Half is kept for messages that were accepted before they had to wait. */
#define RDSX_DEFERRED_BUDGET	64

/* What a socket has deferred on one conn, which its messages keep alive. It holds the socket. */
struct rdsx_deferral {
	struct rb_node node;
	const struct rdsx_conn_name *name;
	u64 charge;
};

/* Initialises the deferred accounts of a new, zeroed socket. */
void rdsx_deferred_init(struct rdsx_deferred *deferred)
{
	spin_lock_init(&deferred->lock);
	deferred->conns = RB_ROOT;
}

static u64 rdsx_deferred_budget(const struct rdsx_sock *rs)
{
	return (u64)RDSX_DEFERRED_BUDGET * rdsx_send_limit(rs);
}

/* A conn's name is a part of it, so its address tells conns apart. */
static int rdsx_deferral_compare(const void *name, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct rdsx_deferral, node)->name;

	return (name > other) - (name < other);
}

static bool rdsx_deferral_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_deferral_compare(rb_entry(a, struct rdsx_deferral, node)->name, b) < 0;
}

static struct rdsx_deferral *rdsx_deferral_find(struct rdsx_deferred *deferred,
						const struct rdsx_conn_name *name)
{
	return rb_entry_safe(rb_find(name, &deferred->conns, rdsx_deferral_compare),
			     struct rdsx_deferral, node);
}

static struct rdsx_deferral *rdsx_deferral_create(struct rdsx_sock *rs,
						  const struct rdsx_conn_name *name)
{
	struct rdsx_deferral *deferral = kzalloc(sizeof(*deferral), GFP_ATOMIC | __GFP_NOWARN);

	if (deferral) {
		deferral->name = name;
		rb_add(&deferral->node, &rs->deferred.conns, rdsx_deferral_less);
		sock_hold(&rs->sk);
	}
	return deferral;
}

/* &rdsx_net_upcalls.defer. Without room or memory, @message stays in the send buffer. */
void rdsx_send_defer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message)
{
	struct rdsx_sock *rs = message->sender;
	struct rdsx_deferred *deferred = &rs->deferred;
	struct rdsx_deferral *deferral = NULL;

	spin_lock_bh(&deferred->lock);
	if (deferred->charge < rdsx_deferred_budget(rs))
		deferral = rdsx_deferral_find(deferred, name) ?: rdsx_deferral_create(rs, name);
	if (deferral) {
		deferral->charge += message->charge;
		deferred->charge += message->charge;
		message->deferred = true;
	}
	spin_unlock_bh(&deferred->lock);

	if (message->req)
		rdsx_memlock_expect_nothing(message->req);
	if (deferral)
		rdsx_send_uncharge(rs, message->charge);
}

/* &rdsx_net_upcalls.undefer. May drop the last reference to the message's socket. */
void rdsx_send_undefer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message)
{
	struct rdsx_sock *rs = message->sender;
	struct rdsx_deferred *deferred = &rs->deferred;
	struct rdsx_deferral *deferral;
	bool last;

	/* Once our charge is lifted, another CPU may drop the last reference. */
	sock_hold(&rs->sk);
	spin_lock_bh(&deferred->lock);
	deferral = rdsx_deferral_find(deferred, name);
	deferral->charge -= message->charge;
	deferred->charge -= message->charge;
	message->deferred = false;
	last = !deferral->charge;
	if (last)
		rb_erase(&deferral->node, &deferred->conns);
	spin_unlock_bh(&deferred->lock);

	rdsx_port_wait_wake_all(rs);
	if (last) {
		kfree(deferral);
		wake_up_var(rs);
		__sock_put(&rs->sk);
	}
	sock_put(&rs->sk);
}

/* The charge of all of a socket's deferred messages. Takes the lock of @deferred. */
u64 rdsx_deferred_charge(struct rdsx_deferred *deferred)
{
	u64 charge;

	spin_lock_bh(&deferred->lock);
	charge = deferred->charge;
	spin_unlock_bh(&deferred->lock);
	return charge;
}

/* Whether @rs may queue no more for the peer of @conn, which is down. Does not sleep. */
bool rdsx_deferred_full(struct rdsx_sock *rs, const struct rdsx_conn *conn)
{
	struct rdsx_deferred *deferred = &rs->deferred;
	const struct rdsx_deferral *deferral;
	bool full;

	spin_lock_bh(&deferred->lock);
	deferral = rdsx_deferral_find(deferred, &conn->name);
	full = (deferral && deferral->charge >= rdsx_send_limit(rs)) ||
	       deferred->charge >= rdsx_deferred_budget(rs) / 2;
	spin_unlock_bh(&deferred->lock);
	return full;
}
