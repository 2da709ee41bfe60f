// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state machine of a conn. It runs as one work item, which looks at
 * everything that may have happened each time, so no event can be lost:
 *
 *   IDLE <-> WAITING -> CONNECTING --+
 *                                    +-> GREETING -> UP
 *   (a request, in any state) ACCEPTING
 *
 * A link that fails, or is not up by its deadline, leads back to WAITING.
 */
#include <linux/random.h>

#include "conn/conn.h"

#define RDSX_TIDY_PERIOD	HZ

static void rdsx_conn_link_changed(struct rdsx_link *link)
{
	rdsx_conn_kick(link->owner);
}

static const struct rdsx_link_upcalls rdsx_conn_upcalls = {
	.changed	= rdsx_conn_link_changed,
	.received	= rdsx_rx_frame,
	.polled		= rdsx_rx_polled,
};

/* The only place where the state changes. */
static void rdsx_conn_enter(struct rdsx_conn *conn, enum rdsx_conn_state state)
{
	unsigned int least = rdsx_setting(reconnect_min_delay_ms);
	unsigned int most = max(least, rdsx_setting(reconnect_max_delay_ms));

	if (conn->state == RDSX_CONN_UP)
		conn->down_since = jiffies;

	switch (state) {
	case RDSX_CONN_WAITING:
		conn->deadline = jiffies;
		if (conn->backoff_ms)
			conn->deadline += msecs_to_jiffies(get_random_u32_below(conn->backoff_ms));
		conn->backoff_ms = clamp(conn->backoff_ms * 2, least, most);
		break;
	case RDSX_CONN_CONNECTING:
	case RDSX_CONN_ACCEPTING:
		conn->outgoing = state == RDSX_CONN_CONNECTING;
		conn->deadline = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
		break;
	case RDSX_CONN_UP:
		rdsx_count(conn_established);
		break;
	case RDSX_CONN_IDLE:
	case RDSX_CONN_GREETING:
		break;
	}
	WRITE_ONCE(conn->state, state);
}

static bool rdsx_conn_has_deadline(const struct rdsx_conn *conn)
{
	return conn->state != RDSX_CONN_IDLE && conn->state != RDSX_CONN_UP;
}

static bool rdsx_conn_overdue(const struct rdsx_conn *conn)
{
	return rdsx_conn_has_deadline(conn) && time_after_eq(jiffies, conn->deadline);
}

/* Closes the link, and puts back whatever it may not have delivered. */
static void rdsx_conn_drop_link(struct rdsx_conn *conn, enum rdsx_failure why)
{
	struct rdsx_link *link = conn->link;
	LIST_HEAD(done);

	spin_lock_bh(&conn->lock);
	WRITE_ONCE(conn->tx.session.link, NULL);
	spin_unlock_bh(&conn->lock);

	why = rdsx_link_failure(link) ?: why;
	link->ops->close(link);
	conn->link = NULL;
	rdsx_rx_link_down(conn);

	spin_lock_bh(&conn->lock);
	rdsx_queue_rewind(conn, &done);
	conn->tx.session = (struct rdsx_tx_session){};
	spin_unlock_bh(&conn->lock);
	rdsx_queue_finish(conn, &done);

	WRITE_ONCE(conn->last_failure, why);
	if (conn->state != RDSX_CONN_UP) {
		rdsx_count(conn_attempt_failed);
	} else {
		rdsx_count(conn_reset);
		/* Retry at once, unless the next link is likely to end the same way. */
		if (why != RDSX_FAIL_BAD_FRAME && why != RDSX_FAIL_OVERRUN &&
		    why != RDSX_FAIL_NO_RESOURCES)
			conn->backoff_ms = 0;
	}
	rdsx_conn_enter(conn, RDSX_CONN_WAITING);
}

static struct rdsx_greeting rdsx_conn_greeting(const struct rdsx_conn *conn, u16 version,
					       bool marked)
{
	struct rdsx_wire_greeting ours = {
		.from = conn->name.local,
		.to = conn->name.peer,
		.version = version,
		.tos = conn->name.tos,
		.marked = marked,
	};
	struct rdsx_greeting greeting;

	rdsx_greeting_encode(&greeting, &ours);
	return greeting;
}

/* One that is too short reads as unmarked. */
static struct rdsx_wire_greeting rdsx_conn_their_greeting(const struct rdsx_conn *conn,
							  const struct rdsx_link *link)
{
	struct rdsx_wire_greeting theirs = {};

	rdsx_greeting_decode(&theirs, &link->greeting, ipv6_addr_v4mapped(&conn->name.local));
	return theirs;
}

static void rdsx_conn_connect(struct rdsx_conn *conn)
{
	struct rdsx_greeting request = rdsx_conn_greeting(conn, RDSX_VERSION_PROPOSED, true);

	conn->link = conn->local->node->fabric->connect(&conn->name, &request, &rdsx_conn_upcalls,
							conn);
	rdsx_conn_enter(conn, conn->link ? RDSX_CONN_CONNECTING : RDSX_CONN_WAITING);
}

/*
 * An in-tree peer never yields, so we do. Between two of us the lower address
 * wins. If it is not a race but the peer has lost our link, we soon hear so.
 */
static void rdsx_conn_answer(struct rdsx_conn *conn, struct rdsx_link *offer)
{
	struct rdsx_wire_greeting request = rdsx_conn_their_greeting(conn, offer);
	bool raced = conn->link && conn->outgoing && conn->state != RDSX_CONN_UP;
	struct rdsx_greeting answer;

	if (raced)
		rdsx_count(ib_connect_raced);
	if (rdsx_link_failure(offer) || READ_ONCE(conn->local->node->closing) ||
	    (raced && request.marked && ipv6_addr_cmp(&conn->name.local, &conn->name.peer) < 0)) {
		offer->ops->close(offer);
		return;
	}

	if (conn->state == RDSX_CONN_UP)
		rdsx_count(ib_listen_closed_stale);
	if (conn->link)
		rdsx_conn_drop_link(conn, RDSX_FAIL_REPLACED);
	conn->link = offer;
	rdsx_conn_enter(conn, RDSX_CONN_ACCEPTING);
	answer = rdsx_conn_greeting(conn, rdsx_greeting_answer(&request), request.marked);
	offer->ops->accept(offer, &answer);
}

/* Hands a requested link to the work. On failure the link is still the caller's. */
int rdsx_conn_offer(struct rdsx_conn *conn, struct rdsx_link *link)
{
	int err = -EBUSY;

	spin_lock_bh(&conn->lock);
	if (!conn->offer) {
		rdsx_link_adopt(link, &rdsx_conn_upcalls, conn);
		conn->offer = link;
		rdsx_conn_kick(conn);
		err = 0;
	}
	spin_unlock_bh(&conn->lock);
	return err;
}

/*
 * Learns who is at the other end of the new link, and opens it for datagrams.
 * If it is somebody new, what the old peer may have delivered must not be sent
 * again, and its numbers mean nothing any more.
 */
void rdsx_conn_meet(struct rdsx_conn *conn, u64 incarnation, struct list_head *done)
{
	lockdep_assert_held(&conn->lock);

	if (conn->met && conn->peer_incarnation != incarnation) {
		rdsx_count(conn_peer_restarted);
		rdsx_count_add(send_failed_peer_restart,
			       rdsx_queue_drop_resends(conn, U64_MAX, RDS_RDMA_DROPPED, done));
		conn->rx.seen = (struct rdsx_rx_mark){};
		conn->rx.kept = conn->rx.seen;
	}
	conn->met = true;
	conn->peer_incarnation = incarnation;
	conn->tx.session.open = true;
	conn->tx.session.map_due = true;
}

static void rdsx_conn_use_link(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_link *link = conn->link;
	struct rdsx_port_map *map;
	LIST_HEAD(done);

	WRITE_ONCE(conn->tuned, rdsx_conn_their_greeting(conn, link).marked);
	if (link->needs_credits && !conn->tuned) {
		rdsx_conn_drop_link(conn, RDSX_FAIL_REJECTED);
		return;
	}
	map = conn->peer_map ?: kzalloc(sizeof(*map), GFP_KERNEL);
	if (!map) {
		rdsx_conn_drop_link(conn, RDSX_FAIL_NO_RESOURCES);
		return;
	}
	/* Pairs with rdsx_conn_congested(). */
	smp_store_release(&conn->peer_map, map);
	conn->reached = true;
	rdsx_rx_link_up(conn);

	spin_lock_bh(&conn->lock);
	rdsx_credits_init(&session->credits);
	session->max_frame = RDSX_BUF_SIZE;
	session->hello_due = conn->tuned && conn->outgoing;
	if (!conn->tuned)
		rdsx_conn_meet(conn, 0, &done);
	WRITE_ONCE(session->link, link);
	smp_mb(); /* pairs with rdsx_local_announce() */
	spin_unlock_bh(&conn->lock);
	rdsx_queue_finish(conn, &done);

	rdsx_conn_enter(conn, RDSX_CONN_GREETING);
	link->ops->start(link);
}

/* Waiters for a congested port need a link too, to hear that it has cleared. */
static bool rdsx_conn_wants_link(struct rdsx_conn *conn)
{
	bool wants;

	spin_lock_bh(&conn->lock);
	wants = !rdsx_queue_empty(conn) || conn->congested_words;
	spin_unlock_bh(&conn->lock);
	return wants && !READ_ONCE(conn->local->node->closing);
}

static void rdsx_conn_follow_link(struct rdsx_conn *conn)
{
	if (rdsx_link_failure(conn->link) || READ_ONCE(conn->local->node->closing)) {
		rdsx_conn_drop_link(conn, RDSX_FAIL_CLOSED);
		return;
	}

	if (conn->state < RDSX_CONN_GREETING && rdsx_link_established(conn->link))
		rdsx_conn_use_link(conn);
	if (conn->state == RDSX_CONN_GREETING && READ_ONCE(conn->tx.session.open))
		rdsx_conn_enter(conn, RDSX_CONN_UP);
	if (conn->link && rdsx_conn_overdue(conn))
		rdsx_conn_drop_link(conn, RDSX_FAIL_TIMEOUT);
}

static void rdsx_conn_seek_link(struct rdsx_conn *conn)
{
	if (!rdsx_conn_wants_link(conn))
		rdsx_conn_enter(conn, RDSX_CONN_IDLE);
	else if (conn->state == RDSX_CONN_IDLE || rdsx_conn_overdue(conn))
		rdsx_conn_connect(conn);
}

/* A peer that stays away must not keep senders blocked, or operations in doubt, for ever. */
static void rdsx_conn_presume_gone(struct rdsx_conn *conn)
{
	LIST_HEAD(done);
	bool pongs;

	if (conn->state >= RDSX_CONN_GREETING)
		return;

	spin_lock_bh(&conn->lock);
	rdsx_errands_resolve(conn, U64_MAX, false, &done);
	pongs = conn->tx.pongs;
	spin_unlock_bh(&conn->lock);
	rdsx_queue_finish(conn, &done);

	if (pongs)
		rdsx_queue_drop_pongs(conn);
	if (READ_ONCE(conn->congested_words))
		rdsx_peer_map_clear(conn);
}

static void rdsx_conn_tidy(struct rdsx_conn *conn, bool closing)
{
	conn->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	rdsx_queue_expire(conn, closing);

	if (conn->state == RDSX_CONN_UP) {
		rdsx_tx_nudge(conn);
		rdsx_rx_trim(conn);
		rdsx_send_pool_trim(&conn->pool);
		conn->link->ops->trim(conn->link);
		return;
	}

	rdsx_send_pool_empty(&conn->pool);
	if (time_after(jiffies, conn->down_since + rdsx_setting_jiffies(connect_timeout_ms)))
		rdsx_conn_presume_gone(conn);
}

static void rdsx_conn_work(struct work_struct *work)
{
	struct rdsx_conn *conn = container_of(to_delayed_work(work), struct rdsx_conn, work);
	bool closing = READ_ONCE(conn->local->node->closing);
	struct rdsx_link *offer;
	unsigned long next;

	spin_lock_bh(&conn->lock);
	offer = conn->offer;
	conn->offer = NULL;
	spin_unlock_bh(&conn->lock);

	if (conn->link)
		rdsx_conn_follow_link(conn);
	if (offer)
		rdsx_conn_answer(conn, offer);
	if (!conn->link)
		rdsx_conn_seek_link(conn);

	if (closing || time_after_eq(jiffies, conn->next_tidy)) {
		rdsx_conn_tidy(conn, closing);
		if (conn->state == RDSX_CONN_IDLE && (closing || !conn->reached) &&
		    rdsx_conn_expire(conn))
			return;
	}

	/* What is left of an idle conn is its sequence state, which needs no care. */
	if (conn->state == RDSX_CONN_IDLE && conn->reached && !closing) {
		rdsx_send_pool_empty(&conn->pool);
		return;
	}

	next = conn->next_tidy;
	if (rdsx_conn_has_deadline(conn) && time_before(conn->deadline, next))
		next = conn->deadline;
	queue_delayed_work(rdsx_wq, &conn->work, max_t(long, next - jiffies, 0));
}

void rdsx_conn_init_state(struct rdsx_conn *conn)
{
	INIT_DELAYED_WORK(&conn->work, rdsx_conn_work);
	conn->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	conn->down_since = jiffies;
}
