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
 * struct rdsx_parting - a socket's messages being taken from it, one conn at a time
 * @which: the messages
 * @conn: the present conn
 * @user: who pays for orphans
 * @expires: the same for all, so that none outlives an earlier one
 * @charge: what they counted against the send limit
 * @found: @conn had some
 * @cut: the ports of @conn's peer to which one has been dropped
 */
struct rdsx_parting {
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

static void rdsx_conn_part(struct rdsx_conn *conn, struct rdsx_parting *parting,
			   bool (*give_up)(struct rdsx_message *message, void *parting))
{
	parting->conn = conn;
	parting->found = false;
	bitmap_zero(parting->cut, RDSX_CUT_PORTS);
	rdsx_queue_sift(conn, give_up, parting);
	/* The work may have been asleep until an attempt that is now needless. */
	if (parting->found && !READ_ONCE(conn->tx.session.link))
		rdsx_conn_kick(conn);
	cond_resched();
}

static bool rdsx_message_part(struct rdsx_message *message, struct rdsx_parting *parting)
{
	struct rdsx_conn *conn = parting->conn;

	if (message->sender != parting->which.sender ||
	    (parting->which.peer && message->envelope.to_port != parting->which.port))
		return false;

	if (message->deferred)
		conn->local->node->upcalls->undefer(&conn->name, message);
	else
		parting->charge += message->charge;
	message->sender = NULL;
	message->expires = parting->expires;
	parting->found = true;
	return true;
}

static bool rdsx_message_cancel(struct rdsx_message *message, void *arg)
{
	struct rdsx_parting *parting = arg;

	if (!rdsx_message_part(message, parting))
		return false;
	if (message->errand)
		atomic_add(rdsx_errand_await(message->errand), parting->which.awaited);
	rdsx_count(send_cancelled);
	return true;
}

/* Takes messages back from all of @local's conns. Returns the charge for their socket to lift. */
u32 rdsx_local_cancel(struct rdsx_local *local, const struct rdsx_cancel *which)
{
	struct rdsx_parting parting = {
		.which = *which,
		.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
	};
	struct rdsx_conn *conn;

	mutex_lock(&local->node->mutex);
	list_for_each_entry(conn, &local->conns, local_entry) {
		if (!which->peer || ipv6_addr_equal(which->peer, &conn->name.peer))
			rdsx_conn_part(conn, &parting, rdsx_message_cancel);
	}
	mutex_unlock(&local->node->mutex);
	return parting.charge;
}

/* The last notice that gives memory of the program back; NULL if @message uses none any more. */
static struct rdsx_notice *rdsx_message_last_borrower(const struct rdsx_message *message)
{
	const struct rdsx_errand *errand = message->errand;

	if (!errand)
		return NULL;
	if (message->nr_borrowed)
		return errand->returned ?: errand->sent;
	return errand->nr_ops ? errand->ops[errand->nr_ops - 1].notice : NULL;
}

struct rdsx_survey {
	void *sender;
	atomic_t *awaited;
	struct rdsx_leftovers left;
};

static bool rdsx_message_survey(struct rdsx_message *message, void *arg)
{
	struct rdsx_notice *notice = rdsx_message_last_borrower(message);
	struct rdsx_survey *survey = arg;

	if (message->sender == survey->sender) {
		message->closing = true;
		survey->left.footprint += message->footprint;
		survey->left.borrows |= !!notice;
	}
	/* A message that was cancelled earlier has no sender, but its notice has. */
	if (notice && notice->sender == survey->sender && !notice->awaited) {
		notice->awaited = true;
		atomic_inc(survey->awaited);
	}
	return false;
}

/* Calls @visit for each message of @conn, cancelled ones too, until it returns true. */
static bool rdsx_conn_visit(struct rdsx_conn *conn,
			    bool (*visit)(struct rdsx_message *message, void *arg), void *arg)
{
	struct rdsx_message *message;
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
 * Marks the messages of @sender as closing. Also counts in @awaited, on any conn, the notices that
 * will give its memory back. It may be called again.
 */
struct rdsx_leftovers rdsx_local_survey(struct rdsx_local *local, void *sender, atomic_t *awaited)
{
	struct rdsx_survey survey = { sender, awaited };
	struct rdsx_conn *conn;

	mutex_lock(&local->node->mutex);
	list_for_each_entry(conn, &local->conns, local_entry) {
		struct rdsx_leftovers before = survey.left;

		spin_lock_bh(&conn->lock);
		rdsx_conn_visit(conn, rdsx_message_survey, &survey);
		spin_unlock_bh(&conn->lock);
		if (rdsx_conn_gone(conn))
			survey.left = before;
		cond_resched();
	}
	mutex_unlock(&local->node->mutex);
	return survey.left;
}

/* With no @user, anybody's. */
static bool rdsx_orphan_evict(struct rdsx_message *message, void *user)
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

static bool rdsx_message_charge_user(struct rdsx_message *message, struct rdsx_parting *parting)
{
	struct rdsx_node *node = parting->conn->local->node;
	u32 limit = rdsx_setting(close_linger_bytes);

	if (atomic_long_add_return(message->footprint, &node->orphan_bytes) > limit ||
	    !rdsx_user_charge(parting->user, RDSX_SHARE_LINGER_BYTES, message->footprint, limit)) {
		atomic_long_sub(message->footprint, &node->orphan_bytes);
		return false;
	}
	message->orphan = true;
	message->user = parting->user;
	return true;
}

/* The queue is sifted in the order of sending, for any one socket and port. */
static bool rdsx_message_orphan(struct rdsx_message *message, void *arg)
{
	u32 port = message->envelope.to_port % RDSX_CUT_PORTS;
	struct rdsx_parting *parting = arg;

	if (!rdsx_message_part(message, parting))
		return false;
	if (!test_bit(port, parting->cut) && !rdsx_message_last_borrower(message) &&
	    rdsx_message_charge_user(message, parting))
		return false;
	__set_bit(port, parting->cut);
	rdsx_count(send_failed_after_close);
	return true;
}

/*
 * Lets the messages of a closing socket drain without it, but for those that use the program's
 * memory or find no room. Returns the charge for it to lift.
 */
u32 rdsx_local_orphan(struct rdsx_local *local, void *sender, struct rdsx_user *user)
{
	struct rdsx_parting parting = {
		.which.sender = sender,
		.user = user,
		.expires = jiffies + rdsx_setting_jiffies(close_linger_ms),
	};
	struct rdsx_conn *conn;

	mutex_lock(&local->node->mutex);
	list_for_each_entry(conn, &local->conns, local_entry) {
		if (!rdsx_conn_gone(conn))
			rdsx_conn_part(conn, &parting, rdsx_message_orphan);
	}
	/* Peers that are gone get what room is left. */
	list_for_each_entry(conn, &local->conns, local_entry)
		rdsx_conn_part(conn, &parting, rdsx_message_orphan);
	mutex_unlock(&local->node->mutex);
	return parting.charge;
}

static bool rdsx_message_borrows_from(struct rdsx_message *message, void *sender)
{
	const struct rdsx_notice *notice = rdsx_message_last_borrower(message);

	return notice && notice->sender == sender;
}

/* Ends the links whose adapters can still reach the memory of @sender, which has been orphaned. */
void rdsx_local_recall(struct rdsx_local *local, void *sender)
{
	struct rdsx_conn *conn;

	mutex_lock(&local->node->mutex);
	list_for_each_entry(conn, &local->conns, local_entry) {
		spin_lock_bh(&conn->lock);
		if (conn->tx.session.link &&
		    rdsx_conn_visit(conn, rdsx_message_borrows_from, sender))
			rdsx_link_fail(conn->tx.session.link, RDSX_FAIL_CLOSED);
		spin_unlock_bh(&conn->lock);
		cond_resched();
	}
	mutex_unlock(&local->node->mutex);
}

static bool rdsx_message_any(struct rdsx_message *message, void *unused)
{
	if (message->orphan)
		rdsx_count(send_failed_after_close);
	return true;
}

static bool rdsx_orphan_expired(struct rdsx_message *message, void *now)
{
	return message->orphan && time_after_eq(*(unsigned long *)now, message->expires) &&
	       rdsx_message_any(message, NULL);
}

/* For the conn's work: gives up the orphans that have drained for long enough, or @all messages. */
void rdsx_conn_expire_orphans(struct rdsx_conn *conn, bool all)
{
	unsigned long now = jiffies;

	if (all || READ_ONCE(conn->tx.has_orphans))
		rdsx_queue_sift(conn, all ? rdsx_message_any : rdsx_orphan_expired, &now);
}
