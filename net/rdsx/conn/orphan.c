// SPDX-License-Identifier: GPL-2.0-only
/*
 * Messages without a socket. A cancelled one goes as soon as the adapter is done with it. One
 * whose socket has closed is an orphan: it is still sent, at the cost of its user, until it
 * expires. Whenever an orphan is dropped, so are all later ones of its socket to its port.
 *
 * The functions that sockets call take the node's mutex and the conns' locks.
 */
#include <linux/bitmap.h>

#include "conn/conn.h"
#include "conn/orphan.h"

/* Ports that differ by a multiple of this lose their later messages together. */
#define RDSX_CUT_PORTS	1024

/**
 * struct rdsx_cancel_ctx - a socket's messages being taken from it, one conn at a time
 * @which: the messages
 * @conn: the present conn
 * @user: who pays for orphans
 * @expires: the same for all, so that none outlives an earlier one
 * @charge: what they counted against the send limit
 * @found: @conn had some
 * @cut: the ports of @conn's peer to which one has been dropped
 */
struct rdsx_cancel_ctx {
	struct rdsx_cancel which;
	struct rdsx_conn *conn;
	struct rdsx_user *user;
	unsigned long expires;
	u32 charge;
	bool found;
	DECLARE_BITMAP(cut, RDSX_CUT_PORTS);
};

/* Whether the peer has been out of reach for longer than one attempt may take. */
static bool rdsx_conn_gone(const struct rdsx_conn *conn)
{
	enum rdsx_conn_state state = READ_ONCE(conn->state);

	smp_rmb(); /* pairs with rdsx_conn_enter() */
	return state != RDSX_CONN_UP && state != RDSX_CONN_IDLE &&
	       time_after(jiffies, READ_ONCE(conn->down_since) +
				   rdsx_setting_jiffies(connect_timeout_ms));
}

static void rdsx_conn_detach(struct rdsx_conn *conn, struct rdsx_cancel_ctx *ctx,
			     bool (*give_up)(struct rdsx_tx_msg *message, void *ctx))
{
	ctx->conn = conn;
	ctx->found = false;
	bitmap_zero(ctx->cut, RDSX_CUT_PORTS);
	rdsx_queue_sift(conn, give_up, ctx);
	/* The work may have been asleep until an attempt that is now needless. */
	if (ctx->found && !READ_ONCE(conn->tx.session.link))
		rdsx_conn_kick(conn);
	cond_resched();
}

static bool rdsx_tx_msg_detach(struct rdsx_tx_msg *message, struct rdsx_cancel_ctx *ctx)
{
	struct rdsx_conn *conn = ctx->conn;

	if (message->sender != ctx->which.sender ||
	    (ctx->which.peer && message->envelope.to_port != ctx->which.port))
		return false;

	if (message->deferred)
		conn->laddr->node->upcalls->undefer(&conn->name, message);
	else
		ctx->charge += message->charge;
	message->sender = NULL;
	message->expires = ctx->expires;
	ctx->found = true;
	return true;
}

static bool rdsx_tx_msg_cancel(struct rdsx_tx_msg *message, void *arg)
{
	struct rdsx_cancel_ctx *ctx = arg;

	if (!rdsx_tx_msg_detach(message, ctx))
		return false;
	if (message->req)
		atomic_add(rdsx_tx_req_await(message->req), ctx->which.awaited);
	rdsx_count(send_cancelled);
	return true;
}

/* Takes messages back from all of @laddr's conns. Returns the charge for their socket to lift. */
u32 rdsx_laddr_cancel(struct rdsx_laddr *laddr, const struct rdsx_cancel *which)
{
	struct rdsx_cancel_ctx ctx = {
		.which = *which,
		.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
	};
	struct rdsx_conn *conn;

	mutex_lock(&laddr->node->mutex);
	list_for_each_entry(conn, &laddr->conns, laddr_entry) {
		if (!which->peer || ipv6_addr_equal(which->peer, &conn->name.peer))
			rdsx_conn_detach(conn, &ctx, rdsx_tx_msg_cancel);
	}
	mutex_unlock(&laddr->node->mutex);
	return ctx.charge;
}

/* The last notifier that gives memory of the program back; NULL if @message uses none any more. */
static struct rdsx_notifier *rdsx_tx_msg_last_user_notifier(const struct rdsx_tx_msg *message)
{
	const struct rdsx_tx_req *req = message->req;

	if (!req)
		return NULL;
	if (message->nr_zcopy)
		return req->returned ?: req->sent;
	return req->nr_ops ? req->ops[req->nr_ops - 1].notifier : NULL;
}

struct rdsx_survey {
	void *sender;
	atomic_t *awaited;
	struct rdsx_leftovers left;
};

static bool rdsx_tx_msg_survey(struct rdsx_tx_msg *message, void *arg)
{
	struct rdsx_notifier *notifier = rdsx_tx_msg_last_user_notifier(message);
	struct rdsx_survey *survey = arg;

	if (message->sender == survey->sender) {
		message->closing = true;
		survey->left.footprint += message->footprint;
		survey->left.pins_memory |= !!notifier;
	}
	/* A message that was cancelled earlier has no sender, but its notifier has. */
	if (notifier && notifier->sender == survey->sender && !notifier->awaited) {
		notifier->awaited = true;
		atomic_inc(survey->awaited);
	}
	return false;
}

/* Calls @visit for each message of @conn, cancelled ones too, until it returns true. */
static bool rdsx_conn_visit(struct rdsx_conn *conn,
			    bool (*visit)(struct rdsx_tx_msg *message, void *arg), void *arg)
{
	struct rdsx_tx_msg *message;
	int stage;

	for (stage = 0; stage < RDSX_NR_STAGES; stage++) {
		list_for_each_entry(message, rdsx_stage(conn, stage), node) {
			if (visit(message, arg))
				return true;
		}
	}
	return false;
}

/*
 * Marks the messages of @sender as closing. Also counts in @awaited, on any conn, the notifiers
 * that will give its memory back. It may be called again.
 */
struct rdsx_leftovers rdsx_laddr_survey(struct rdsx_laddr *laddr, void *sender, atomic_t *awaited)
{
	struct rdsx_survey survey = { sender, awaited };
	struct rdsx_conn *conn;

	mutex_lock(&laddr->node->mutex);
	list_for_each_entry(conn, &laddr->conns, laddr_entry) {
		struct rdsx_leftovers before = survey.left;

		spin_lock_bh(&conn->lock);
		rdsx_conn_visit(conn, rdsx_tx_msg_survey, &survey);
		spin_unlock_bh(&conn->lock);
		if (rdsx_conn_gone(conn))
			survey.left = before;
		cond_resched();
	}
	mutex_unlock(&laddr->node->mutex);
	return survey.left;
}

/* With no @user, anybody's. */
static bool rdsx_orphan_evict(struct rdsx_tx_msg *message, void *user)
{
	if (!message->orphan || (user && message->user != user))
		return false;
	rdsx_count(send_failed_after_close);
	return true;
}

/*
 * Returns whether @user could leave @bytes more in orphans. To make that so, it drops orphans
 * whose peers are gone: the user's own to get within its share, and any to get within the limit.
 */
bool rdsx_node_make_room(struct rdsx_node *node, struct rdsx_user *user, size_t bytes)
{
	u32 limit = rdsx_setting(close_linger_bytes);
	struct rdsx_conn *conn;
	bool in_share, in_limit;

	mutex_lock(&node->mutex);
	conn = list_first_entry(&node->conn_list, struct rdsx_conn, node_entry);
	for (;; conn = list_next_entry(conn, node_entry)) {
		in_share = rdsx_user_has_room(user, RDSX_SHARE_LINGER_BYTES, bytes, limit);
		in_limit = atomic_long_read(&node->orphan_bytes) + bytes <= limit;
		if ((in_share && in_limit) ||
		    list_entry_is_head(conn, &node->conn_list, node_entry))
			break;
		if (READ_ONCE(conn->tx.has_orphans) && rdsx_conn_gone(conn))
			rdsx_queue_sift(conn, rdsx_orphan_evict, in_share ? NULL : user);
		cond_resched();
	}
	mutex_unlock(&node->mutex);
	return in_share && in_limit;
}

static bool rdsx_tx_msg_charge_user(struct rdsx_tx_msg *message, struct rdsx_cancel_ctx *ctx)
{
	struct rdsx_node *node = ctx->conn->laddr->node;
	u32 limit = rdsx_setting(close_linger_bytes);

	if (atomic_long_add_return(message->footprint, &node->orphan_bytes) > limit ||
	    !rdsx_user_charge(ctx->user, RDSX_SHARE_LINGER_BYTES, message->footprint, limit)) {
		atomic_long_sub(message->footprint, &node->orphan_bytes);
		return false;
	}
	message->orphan = true;
	message->user = ctx->user;
	return true;
}

/* The queue is sifted in the order of sending, for any one socket and port. */
static bool rdsx_tx_msg_orphan(struct rdsx_tx_msg *message, void *arg)
{
	u32 port = message->envelope.to_port % RDSX_CUT_PORTS;
	struct rdsx_cancel_ctx *ctx = arg;

	if (!rdsx_tx_msg_detach(message, ctx))
		return false;
	if (!test_bit(port, ctx->cut) && !rdsx_tx_msg_last_user_notifier(message) &&
	    rdsx_tx_msg_charge_user(message, ctx))
		return false;
	__set_bit(port, ctx->cut);
	rdsx_count(send_failed_after_close);
	return true;
}

/*
 * Lets the messages of a closing socket drain without it, but for those that use the program's
 * memory or find no room. Returns the charge for it to lift.
 */
u32 rdsx_laddr_orphan(struct rdsx_laddr *laddr, void *sender, struct rdsx_user *user)
{
	struct rdsx_cancel_ctx ctx = {
		.which.sender = sender,
		.user = user,
		.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
	};
	struct rdsx_conn *conn;

	mutex_lock(&laddr->node->mutex);
	list_for_each_entry(conn, &laddr->conns, laddr_entry) {
		if (!rdsx_conn_gone(conn))
			rdsx_conn_detach(conn, &ctx, rdsx_tx_msg_orphan);
	}
	/* Peers that are gone get what room is left. */
	list_for_each_entry(conn, &laddr->conns, laddr_entry)
		rdsx_conn_detach(conn, &ctx, rdsx_tx_msg_orphan);
	mutex_unlock(&laddr->node->mutex);
	return ctx.charge;
}

static bool rdsx_tx_msg_pins_memory_of(struct rdsx_tx_msg *message, void *sender)
{
	const struct rdsx_notifier *notifier = rdsx_tx_msg_last_user_notifier(message);

	return notifier && notifier->sender == sender;
}

/* Ends the links whose adapters can still reach the memory of @sender, which has been orphaned. */
void rdsx_laddr_recall(struct rdsx_laddr *laddr, void *sender)
{
	struct rdsx_conn *conn;

	mutex_lock(&laddr->node->mutex);
	list_for_each_entry(conn, &laddr->conns, laddr_entry) {
		spin_lock_bh(&conn->lock);
		if (conn->tx.session.link &&
		    rdsx_conn_visit(conn, rdsx_tx_msg_pins_memory_of, sender))
			rdsx_link_fail(conn->tx.session.link, RDSX_FAIL_CLOSED);
		spin_unlock_bh(&conn->lock);
		cond_resched();
	}
	mutex_unlock(&laddr->node->mutex);
}

static bool rdsx_tx_msg_any(struct rdsx_tx_msg *message, void *unused)
{
	if (message->orphan)
		rdsx_count(send_failed_after_close);
	return true;
}

static bool rdsx_orphan_expired(struct rdsx_tx_msg *message, void *now)
{
	return message->orphan && time_after_eq(*(unsigned long *)now, message->expires) &&
	       rdsx_tx_msg_any(message, NULL);
}

/* For the conn's work: gives up the orphans that have drained for long enough, or @all messages. */
void rdsx_conn_expire_orphans(struct rdsx_conn *conn, bool all)
{
	unsigned long now = jiffies;

	if (all || READ_ONCE(conn->tx.has_orphans))
		rdsx_queue_sift(conn, all ? rdsx_tx_msg_any : rdsx_orphan_expired, &now);
}
