// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether the peer is there, and telling the sockets that want to know.
 *
 * A peer that dies says nothing, and a QP fails only when it is used. So an rdsx
 * peer that has been silent for a beat is asked for an answer. Any other is just
 * sent an ack, and only while senders wait for it.
 */
#include "conn/conn.h"

/* The beat when heartbeats are off. */
#define RDSX_NUDGE_MS		1000
/* After this long without data to send, we let the peer shrink its receive ring. */
#define RDSX_RETURN_AFTER_MS	5000

/* The peer is being asked for an answer: the ack of @seq, or with 0 any frame. */
void rdsx_conn_time_answer(struct rdsx_conn *conn, u64 seq)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	lockdep_assert_held(&conn->lock);
	session->timing_due = false;
	session->timed_at = ktime_get();
	session->timed_seq = seq;
}

/* For the work, while the conn is up. Time counts in beats, so our own stalls kill no peer. */
void rdsx_conn_beat(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	u32 interval = rdsx_setting(heartbeat_interval_ms);
	u32 beat = interval ?: RDSX_NUDGE_MS;
	bool asks, dead;

	conn->next_beat = jiffies + msecs_to_jiffies(beat);

	spin_lock_bh(&conn->lock);
	asks = !session->heard && interval && (session->features & RDSX_FEATURE_HEARTBEAT);
	dead = asks && session->silent_ms &&
	       session->silent_ms + beat >= rdsx_setting(heartbeat_timeout_ms);
	session->silent_ms = asks ? session->silent_ms + beat : 0;
	session->beat_due = asks;
	session->ack_due |= asks ||
			    (!session->heard && (conn->congested_words || !rdsx_queue_empty(conn)));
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
void rdsx_conn_tell(struct rdsx_conn *conn, enum rdsx_peer_news news)
{
	struct rdsx_local *local = conn->local;

	if (atomic_read(&local->watchers))
		local->node->upcalls->peer_news(local, &conn->name, news);
}

/* For the work. A break that heals within the heartbeat's time-out is no news. */
void rdsx_conn_judge_peer(struct rdsx_conn *conn)
{
	unsigned long overdue = conn->down_since + rdsx_setting_jiffies(heartbeat_timeout_ms);
	enum rdsx_peer_news news = conn->told;

	if (conn->state == RDSX_CONN_UP)
		news = RDSX_PEER_UP;
	else if (conn->last_failure == RDSX_FAIL_SILENT ||
		 (conn->state != RDSX_CONN_IDLE && time_after_eq(jiffies, overdue)))
		news = RDSX_PEER_DOWN;

	if (news != conn->told)
		rdsx_conn_tell(conn, news);
	conn->told = news;
}
