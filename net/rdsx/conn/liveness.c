// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether the peer is there, and telling the sockets that want to know.
 *
 * A peer that dies says nothing, and a QP fails only when it is used. So an rdsx
 * peer that has been silent for a beat is asked for an answer. So is an in-tree
 * one, but only while senders or watchers wait for it.
 */
#include "conn/conn.h"

/* The beat when heartbeats are off. */
#define RDSX_NUDGE_MS		1000
/* After this long without data to send, we let the peer shrink its receive ring. */
#define RDSX_RETURN_AFTER_MS	5000

/*
 * Frames queue behind RDMA, whose progress its target cannot see. While that may be why a peer
 * is silent, it gets this many time-outs. An in-tree peer gives no warning, so it always does.
 */
#define RDSX_BULK_TIMEOUTS	10

u32 rdsx_beat_ms(void)
{
	return rdsx_setting(heartbeat_interval_ms) ?: RDSX_NUDGE_MS;
}

/* The peer is being asked for an answer: the ack of @seq, or with 0 any frame. */
void rdsx_conn_time_answer(struct rdsx_conn *conn, u64 seq)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	lockdep_assert_held(&conn->lock);
	session->timing_due = false;
	session->timed_at = ktime_get();
	session->timed_seq = seq;
}

static bool rdsx_conn_waits_for_peer(const struct rdsx_conn *conn)
{
	return conn->congested_words || !rdsx_queue_empty(conn);
}

static bool rdsx_conn_may_ask(const struct rdsx_conn *conn)
{
	if (conn->tuned)
		return conn->tx.session.features & RDSX_FEATURE_HEARTBEAT;
	/* While we post no receives, an in-tree peer cannot answer. */
	return !READ_ONCE(conn->rx.stalled) &&
	       (rdsx_conn_waits_for_peer(conn) || atomic_read(&conn->laddr->watchers));
}

static u32 rdsx_conn_silence_allowed(const struct rdsx_conn *conn)
{
	bool bulk = !conn->tuned || conn->tx.session.bulk || READ_ONCE(conn->rx.peer_bulk);

	return rdsx_setting(heartbeat_timeout_ms) * (bulk ? RDSX_BULK_TIMEOUTS : 1);
}

/* Once a beat has passed without a large operation, a frame tells the peer so. */
static void rdsx_conn_end_bulk(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	if (session->bulk && !session->bulk_begun && !rdsx_rdma_bulk(conn)) {
		session->bulk = false;
		session->ack_due = true;
	}
	session->bulk_begun = false;
}

/* For the work, while the conn is up. Time counts in beats, so our own stalls kill no peer. */
void rdsx_conn_beat(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	u32 interval = rdsx_setting(heartbeat_interval_ms);
	u32 beat = rdsx_beat_ms();
	bool asks, dead;

	conn->next_beat = jiffies + msecs_to_jiffies(beat);

	spin_lock_bh(&conn->lock);
	asks = !session->heard && interval && rdsx_conn_may_ask(conn);
	dead = asks && session->silent_ms &&
	       session->silent_ms + beat >= rdsx_conn_silence_allowed(conn);
	session->silent_ms = asks ? session->silent_ms + beat : 0;
	session->beat_due = asks;
	session->probe_due |= asks && !conn->tuned && (session->last_sent || session->sync_seq);
	session->ack_due |= asks || (!session->heard && rdsx_conn_waits_for_peer(conn));
	rdsx_conn_end_bulk(conn);
	session->heard = false;
	session->timing_due = !session->timed_at;
	if (asks && session->timing_due)
		rdsx_conn_time_answer(conn, 0);

	session->returning = session->quiet_ms >= RDSX_RETURN_AFTER_MS &&
			     (session->features & RDSX_FEATURE_RETURN);
	if (session->quiet_ms < RDSX_RETURN_AFTER_MS)
		session->quiet_ms += beat;
	if (session->ack_due || session->returning)
		rdsx_tx_run(conn);
	spin_unlock_bh(&conn->lock);

	if (dead) {
		rdsx_count(conn_peer_silent);
		rdsx_link_fail(conn->link, RDSX_FAIL_SILENT);
	} else if (asks) {
		rdsx_count(conn_heartbeats);
	}
}

/* With no lock held. */
void rdsx_conn_tell(struct rdsx_conn *conn, enum rdsx_peer_state news)
{
	struct rdsx_laddr *laddr = conn->laddr;

	if (atomic_read(&laddr->watchers))
		laddr->node->upcalls->peer_changed(laddr, &conn->name, news);
}

/* When a conn that is trying for a link judges its peer down. A shorter break is no news. */
unsigned long rdsx_conn_verdict_due(const struct rdsx_conn *conn)
{
	return conn->down_since + rdsx_setting_jiffies(heartbeat_timeout_ms);
}

static void rdsx_conn_set_peer_down(struct rdsx_conn *conn, bool down)
{
	struct rdsx_node *node = conn->laddr->node;

	spin_lock_bh(&conn->lock);
	WRITE_ONCE(conn->tx.peer_down, down);
	if (down)
		rdsx_queue_defer_all(conn);
	spin_unlock_bh(&conn->lock);
	if (!down)
		node->upcalls->ports_cleared(node, U64_MAX);
}

/* For the work. */
void rdsx_conn_judge_peer(struct rdsx_conn *conn)
{
	bool trying = conn->state != RDSX_CONN_UP && conn->state != RDSX_CONN_IDLE;
	enum rdsx_peer_state news = conn->told;

	if (conn->state == RDSX_CONN_UP)
		news = RDSX_PEER_UP;
	else if (conn->last_failure == RDSX_FAIL_SILENT ||
		 (trying && time_after_eq(jiffies, rdsx_conn_verdict_due(conn))))
		news = RDSX_PEER_DOWN;

	if (conn->tx.peer_down != (trying && news == RDSX_PEER_DOWN))
		rdsx_conn_set_peer_down(conn, !conn->tx.peer_down);
	if (news != conn->told)
		rdsx_conn_tell(conn, news);
	conn->told = news;
}
