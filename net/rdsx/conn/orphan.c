// SPDX-License-Identifier: GPL-2.0-only
/*
 * Messages without a socket. A cancelled one goes as soon as the adapter is done with it. One
 * whose socket has closed is an orphan: it is still sent, at the cost of its user, until it
 * expires. Whenever an orphan is dropped, so are all later ones of its socket to its port.
 *
 * The functions that sockets call may sleep. They take the locks of the socket's conns and flows
 * in turn.
 */
#include <linux/bitmap.h>

#include "conn/orphan.h"
#include "flow/queue.h"

/* Ports that differ by a multiple of this lose their later messages together. */
#define RDSX_CUT_PORTS	1024

/**
 * struct rdsx_cancel_ctx - a socket's messages being taken from it, one conn at a time
 * @sender: the socket
 * @which: the messages, if it is cancelling only some
 * @conn: the present conn
 * @expires: the same for all, so that no orphan outlives an earlier one
 * @charge: what they counted against the send limit
 * @found: @conn had some
 * @cut: the ports of @conn's peer to which one has been dropped
 */
struct rdsx_cancel_ctx {
	struct rdsx_sender *sender;
	struct rdsx_cancel which;
	struct rdsx_conn *conn;
	unsigned long expires;
	u32 charge;
	bool found;
	DECLARE_BITMAP(cut, RDSX_CUT_PORTS);
};

/* Whether the peer has been out of reach of @flow for longer than one attempt may take. */
static bool rdsx_flow_gone(struct rdsx_flow *flow)
{
	const struct rdsx_dialer *dialer = rdsx_dialer_of(flow);
	enum rdsx_conn_state state = READ_ONCE(dialer->state);

	smp_rmb(); /* pairs with rdsx_dialer_enter() */
	return state != RDSX_CONN_UP && state != RDSX_CONN_IDLE &&
	       time_after(jiffies, READ_ONCE(dialer->down_since) +
				   rdsx_setting_jiffies(connect_timeout_ms));
}

/* The slow path of rdsx_sender_add_conn(). */
int __rdsx_sender_add_conn(struct rdsx_sender *sender, struct rdsx_conn *conn, u8 heard_on)
{
	int err = rdsx_id_set_add(&sender->conns, conn->id, rdsx_conn_id_in_use, sender->net);

	if (!err)
		rdsx_conn_attach(conn, sender->slot, heard_on);
	return err;
}

/*
 * Walks the conns that @sender has sent on. Pass NULL to get the first, and then the last result,
 * whose reference is dropped. Returns a conn, referenced, or NULL. Sleeps.
 */
struct rdsx_conn *rdsx_sender_next_conn(struct rdsx_sender *sender, struct rdsx_conn *last)
{
	unsigned long id = last ? last->id : 0;
	struct rdsx_conn *conn = NULL;

	if (last)
		rdsx_conn_put(last);
	cond_resched();
	while (!conn && rdsx_id_set_next(&sender->conns, &id))
		conn = rdsx_conn_find_id(sender->net, id);
	return conn;
}

/* For a @sender that sends no more, and has no messages left: frees its set of conns. Sleeps. */
void rdsx_sender_leave_conns(struct rdsx_sender *sender)
{
	struct rdsx_conn *conn = NULL;

	while ((conn = rdsx_sender_next_conn(sender, conn)))
		rdsx_conn_detach(conn, sender->slot);
	rdsx_id_set_destroy(&sender->conns);
}

static void rdsx_conn_sift(struct rdsx_conn *conn, struct rdsx_cancel_ctx *ctx,
			   bool (*give_up)(struct rdsx_tx_msg *message, void *ctx))
{
	struct rdsx_flow *flow;

	ctx->conn = conn;
	ctx->found = false;
	bitmap_zero(ctx->cut, RDSX_CUT_PORTS);
	mutex_lock(&conn->mutex);
	flow = rdsx_conn_flow(conn, ctx->sender->slot);
	rdsx_queue_sift(flow, ctx->sender->port, give_up, ctx);
	mutex_unlock(&conn->mutex);
	/* The work may have been asleep until an attempt that is now needless. */
	if (ctx->found && !READ_ONCE(flow->session.live))
		rdsx_flow_kick(flow);
}

static bool rdsx_tx_msg_detach(struct rdsx_tx_msg *message, struct rdsx_cancel_ctx *ctx)
{
	struct rdsx_conn *conn = ctx->conn;

	if (message->sender != ctx->sender->sock ||
	    (ctx->which.peer && message->envelope.to_port != ctx->which.port))
		return false;

	if (message->deferred)
		conn->laddr->net->upcalls->undefer(&conn->name, message);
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
		atomic_add(rdsx_tx_req_await(message->req), &ctx->sender->awaited);
	rdsx_net_count(ctx->sender->net, send_cancelled);
	return true;
}

/* Takes back the messages of @sender that @which names. Returns the charge for it to lift. */
u32 rdsx_sender_cancel(struct rdsx_sender *sender, const struct rdsx_cancel *which)
{
	struct rdsx_cancel_ctx ctx = {
		.sender = sender,
		.which = *which,
		.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
	};
	struct rdsx_conn *conn = NULL;

	/* Only a link-local peer can be on several of a socket's conns. */
	if (which->peer && !rdsx_ip_is_link_local(which->peer)) {
		conn = rdsx_conn_find(sender->net, &which->name);
		if (conn) {
			rdsx_conn_sift(conn, &ctx, rdsx_tx_msg_cancel);
			rdsx_conn_put(conn);
		}
		return ctx.charge;
	}
	while ((conn = rdsx_sender_next_conn(sender, conn))) {
		if (!which->peer || ipv6_addr_equal(which->peer, &conn->name.peer))
			rdsx_conn_sift(conn, &ctx, rdsx_tx_msg_cancel);
	}
	return ctx.charge;
}

struct rdsx_entry_cancel {
	struct rdsx_cancel_ctx ctx;
	u64 token;
	bool begun;
};

static bool rdsx_tx_msg_cancel_entry(struct rdsx_tx_msg *message, void *ctx)
{
	struct rdsx_entry_cancel *cancel = container_of(ctx, struct rdsx_entry_cancel, ctx);
	const struct rdsx_tx_req *req = message->req;
	const struct rdsx_notifier *notifier;

	if (!req || cancel->ctx.found)
		return false;
	notifier = req->nr_ops ? req->ops[0].notifier : req->sent;
	if (!notifier || notifier->kind != RDSX_NOTIFIER_RING || notifier->token != cancel->token)
		return false;
	cancel->begun = message->envelope.seq || (req->nr_ops && message->held);
	return rdsx_tx_msg_cancel(message, ctx);
}

/*
 * Takes back one message of @sender whose ring entry has @token, and stores the @charge to lift.
 * Returns 0; -EALREADY if it had begun, and so may still take effect; or -ENOENT.
 */
int rdsx_sender_cancel_entry(struct rdsx_sender *sender, u64 token, u32 *charge)
{
	struct rdsx_entry_cancel cancel = {
		.ctx.sender = sender,
		.ctx.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
		.token = token,
	};
	struct rdsx_conn *conn = NULL;

	while (!cancel.ctx.found && (conn = rdsx_sender_next_conn(sender, conn)))
		rdsx_conn_sift(conn, &cancel.ctx, rdsx_tx_msg_cancel_entry);
	*charge = cancel.ctx.charge;
	if (!conn)
		return -ENOENT;
	rdsx_conn_put(conn);
	return cancel.begun ? -EALREADY : 0;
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
	struct rdsx_sender *sender;
	struct rdsx_leftovers left;
};

static bool rdsx_tx_msg_survey(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg)
{
	struct rdsx_notifier *notifier = rdsx_tx_msg_last_user_notifier(message);
	struct rdsx_survey *survey = arg;

	if (message->sender == survey->sender->sock) {
		message->closing = true;
		survey->left.footprint += message->footprint;
		survey->left.pins_memory |= !!notifier;
	}
	/* A message that was cancelled earlier has no sender, but its notifier has. */
	if (notifier && notifier->sender == survey->sender->sock && !notifier->awaited) {
		notifier->awaited = true;
		atomic_inc(&survey->sender->awaited);
	}
	return false;
}

/*
 * Marks the messages of @sender as closing, and the notifiers that will give its memory back as
 * awaited. Returns what it has for peers that are there. It may be called again.
 */
struct rdsx_leftovers rdsx_sender_survey(struct rdsx_sender *sender)
{
	struct rdsx_survey survey = { sender };
	struct rdsx_conn *conn = NULL;

	while ((conn = rdsx_sender_next_conn(sender, conn))) {
		struct rdsx_leftovers before = survey.left;
		struct rdsx_flow *flow = rdsx_flow_lock_slot(&conn->first.flow, sender->slot);

		rdsx_queue_visit(flow, sender->port, rdsx_tx_msg_survey, &survey);
		spin_unlock_bh(&flow->lock);
		if (rdsx_flow_gone(flow))
			survey.left = before;
	}
	return survey.left;
}

/* With no @user, anybody's orphans go. */
struct rdsx_eviction {
	struct rdsx_net *net;
	struct rdsx_user *user;
};

static bool rdsx_orphan_evict(struct rdsx_tx_msg *message, void *arg)
{
	const struct rdsx_eviction *eviction = arg;

	if (!message->orphan || (eviction->user && message->user != eviction->user))
		return false;
	rdsx_net_count(eviction->net, send_failed_after_close);
	return true;
}

/*
 * Returns whether @user could leave @bytes more in orphans. To make that so, it drops orphans
 * whose peers are gone: the user's own to get within its share, and any to get within the limit.
 */
bool rdsx_net_make_room(struct rdsx_net *net, struct rdsx_user *user, size_t bytes)
{
	u32 limit = rdsx_setting(close_linger_bytes);
	unsigned long id = 0;

	for (;;) {
		bool in_share = rdsx_user_has_room(user, RDSX_SHARE_LINGER_BYTES, bytes, limit);
		struct rdsx_eviction eviction = { net, in_share ? NULL : user };
		struct rdsx_conn *conn;
		struct rdsx_flow *flow;

		if (in_share && atomic_long_read(&net->orphan_bytes) + bytes <= limit)
			return true;
		if (!xa_find_after(&net->conns_by_id, &id, ULONG_MAX, XA_PRESENT))
			return false;
		conn = rdsx_conn_find_id(net, id);
		if (!conn)
			continue;
		rdsx_for_each_flow(flow, index, &conn->flows) {
			if (READ_ONCE(flow->tx.has_orphans) && rdsx_flow_gone(flow))
				rdsx_queue_sift(flow, RDSX_ALL_PORTS, rdsx_orphan_evict, &eviction);
		}
		rdsx_conn_put(conn);
		cond_resched();
	}
}

static bool rdsx_tx_msg_charge_user(struct rdsx_tx_msg *message, struct rdsx_cancel_ctx *ctx)
{
	struct rdsx_net *net = ctx->sender->net;
	u32 limit = rdsx_setting(close_linger_bytes);

	if (atomic_long_add_return(message->footprint, &net->orphan_bytes) > limit ||
	    !rdsx_user_charge(ctx->sender->user, RDSX_SHARE_LINGER_BYTES, message->footprint,
			      limit)) {
		atomic_long_sub(message->footprint, &net->orphan_bytes);
		return false;
	}
	message->orphan = true;
	message->user = ctx->sender->user;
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
	rdsx_net_count(ctx->sender->net, send_failed_after_close);
	return true;
}

/*
 * Lets the messages of a closing socket drain without it, but for those that use the program's
 * memory or find no room. Returns the charge for it to lift.
 */
u32 rdsx_sender_orphan(struct rdsx_sender *sender)
{
	struct rdsx_cancel_ctx ctx = {
		.sender = sender,
		.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
	};
	struct rdsx_conn *conn = NULL;

	while ((conn = rdsx_sender_next_conn(sender, conn))) {
		if (!rdsx_flow_gone(rdsx_conn_flow(conn, sender->slot)))
			rdsx_conn_sift(conn, &ctx, rdsx_tx_msg_orphan);
	}
	/* Peers that are gone get what room is left. */
	while ((conn = rdsx_sender_next_conn(sender, conn)))
		rdsx_conn_sift(conn, &ctx, rdsx_tx_msg_orphan);
	return ctx.charge;
}

static bool rdsx_tx_msg_pins_memory_of(struct rdsx_tx_msg *message, enum rdsx_stage stage,
				       void *sock)
{
	const struct rdsx_notifier *notifier = rdsx_tx_msg_last_user_notifier(message);

	return notifier && notifier->sender == sock;
}

/* Ends the links whose adapters can still reach the memory of @sender, which has been orphaned. */
void rdsx_sender_recall(struct rdsx_sender *sender)
{
	struct rdsx_conn *conn = NULL;

	while ((conn = rdsx_sender_next_conn(sender, conn))) {
		struct rdsx_flow *flow = rdsx_flow_lock_slot(&conn->first.flow, sender->slot);

		if (flow->session.live &&
		    rdsx_queue_visit(flow, sender->port, rdsx_tx_msg_pins_memory_of, sender->sock))
			rdsx_link_fail(flow->link, RDSX_FAIL_CLOSED);
		spin_unlock_bh(&flow->lock);
	}
}

struct rdsx_expiry {
	struct rdsx_flow *flow;
	unsigned long now;
};

static bool rdsx_tx_msg_any(struct rdsx_tx_msg *message, void *arg)
{
	const struct rdsx_expiry *expiry = arg;

	if (message->orphan)
		rdsx_net_count(expiry->flow, send_failed_after_close);
	return true;
}

static bool rdsx_orphan_expired(struct rdsx_tx_msg *message, void *arg)
{
	const struct rdsx_expiry *expiry = arg;

	return message->orphan && time_after_eq(expiry->now, message->expires) &&
	       rdsx_tx_msg_any(message, arg);
}

/* For the flow's work: gives up the orphans that have drained for long enough, or @all messages. */
void rdsx_flow_expire_orphans(struct rdsx_flow *flow, bool all)
{
	struct rdsx_expiry expiry = { flow, jiffies };

	if (all || READ_ONCE(flow->tx.has_orphans))
		rdsx_queue_sift(flow, RDSX_ALL_PORTS, all ? rdsx_tx_msg_any : rdsx_orphan_expired,
				&expiry);
}
