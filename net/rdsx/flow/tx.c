// SPDX-License-Identifier: GPL-2.0-only
/*
 * When to transmit, and the part of it that both protocols share.
 *
 * A sender posts from its own context. Less than a full frame is held back in
 * two cases only, each of which is sure to end:
 *  - the program has announced more (sendmmsg): until its last message, or the timer;
 *  - a signalled SEND is in flight: until that completes.
 * A frame that follows unacknowledged ones is signalled, so a stream packs
 * itself, while request and reply pay for no completion and wait for none.
 */
#include "conn/conn.h"

/* An ack that has waited a whole period goes by itself. */
#define RDSX_ACK_PERIOD		DIV_ROUND_UP(HZ, 100)

#define RDSX_PONGS_MAX		1024

/* Whether an in-tree peer has messages that it will not acknowledge by itself. */
static bool rdsx_tx_needs_probe(const struct rdsx_conn *conn)
{
	const struct rdsx_tx_session *session = &conn->tx.session;

	return !conn->tuned && !session->probe_due &&
	       session->last_sent > max(session->last_asked, conn->tx.acked);
}

static void rdsx_tx_transmit(struct rdsx_conn *conn, bool more)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_link *link = session->link;

	lockdep_assert_held(&conn->lock);

	session->signal = false;
	if (conn->tuned)
		rdsx_tuned_transmit(conn, more || rdsx_link_busy(link));
	else
		rdsx_legacy_transmit(conn);
	link->ops->post(link, session->signal);

	if (((session->ack != session->ack_sent && !session->ack_due) ||
	     rdsx_tx_needs_probe(conn)) && !timer_pending(&conn->timer))
		mod_timer(&conn->timer, jiffies + RDSX_ACK_PERIOD);
}

/* Sends whatever is due and can go. */
void rdsx_tx_run(struct rdsx_conn *conn)
{
	if (conn->tx.session.link)
		rdsx_tx_transmit(conn, false);
}

static void rdsx_tx_timer(struct timer_list *timer)
{
	struct rdsx_conn *conn = timer_container_of(conn, timer, timer);
	struct rdsx_tx_session *session = &conn->tx.session;

	spin_lock(&conn->lock);
	conn->tx.flush_armed = false;
	if (session->link) {
		session->ack_due |= session->ack_sent < session->ack_at_timer;
		session->ack_at_timer = session->ack;
		session->probe_due |= rdsx_tx_needs_probe(conn) &&
				      session->last_sent == session->sent_at_timer;
		session->sent_at_timer = session->last_sent;
		rdsx_tx_transmit(conn, false);
	}
	spin_unlock(&conn->lock);
}

void rdsx_tx_init(struct rdsx_conn *conn)
{
	timer_setup(&conn->timer, rdsx_tx_timer, 0);
}

/**
 * rdsx_conn_send - queue a message, and post it if it can go
 * @conn: not a loopback one
 * @message: the conn's from now on. Its sender hears through the finished upcall
 * @more: another follows at once. If none does after all, call rdsx_conn_flush()
 */
void rdsx_conn_send(struct rdsx_conn *conn, struct rdsx_tx_msg *message, bool more)
{
	struct rdsx_tx *tx = &conn->tx;
	struct rdsx_link *link;
	bool blocked;

	spin_lock_bh(&conn->lock);
	link = tx->session.link;
	/* A full frame stays behind for want of what the poller will bring, or behind a READ. */
	blocked = tx->backlog >= tx->session.max_frame && list_empty(&tx->reqs);
	if (unlikely(!link) && rdsx_queue_empty(conn))
		rdsx_conn_kick(conn);
	rdsx_queue_add(conn, message);

	if (likely(link) && !blocked) {
		if (tx->backlog >= tx->session.max_frame || tx->nr_reqs ||
		    !(more || (conn->tuned && rdsx_link_busy(link))))
			rdsx_tx_transmit(conn, more);
		if (more && !tx->flush_armed) {
			tx->flush_armed = true;
			timer_reduce(&conn->timer, jiffies + 1);
		}
	}
	spin_unlock_bh(&conn->lock);
}

/* rdsx_conn_send() for one socket's batch, which leaves @messages empty. */
void rdsx_conn_send_batch(struct rdsx_conn *conn, struct list_head *messages)
{
	spin_lock_bh(&conn->lock);
	if (unlikely(!conn->tx.session.link) && rdsx_queue_empty(conn))
		rdsx_conn_kick(conn);
	rdsx_queue_add_batch(conn, messages);
	rdsx_tx_run(conn);
	spin_unlock_bh(&conn->lock);
}

/* Ends a batch early. */
void rdsx_conn_flush(struct rdsx_conn *conn)
{
	spin_lock_bh(&conn->lock);
	rdsx_tx_run(conn);
	spin_unlock_bh(&conn->lock);
}

/* The QP on which to register a region for this peer, referenced; NULL if it is not up. */
struct rdsx_mr_queue *rdsx_conn_mr_queue(struct rdsx_conn *conn)
{
	const struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_mr_queue *queue = NULL;

	spin_lock_bh(&conn->lock);
	if (session->link && session->open)
		queue = rdsx_mr_queue_get(session->link->mr_queue);
	spin_unlock_bh(&conn->lock);
	return queue;
}

/*
 * Returns a message that tells the peer to stop using @key, for the caller to charge and pass to
 * rdsx_conn_send(). NULL if the peer cannot have the key, would not understand, or has too many.
 */
struct rdsx_tx_msg *rdsx_conn_revocation(struct rdsx_conn *conn, u32 key)
{
	struct rdsx_tx_msg *message = rdsx_tx_msg_alloc(&conn->pool, 1, GFP_KERNEL);
	bool wanted;

	if (!message)
		return NULL;
	spin_lock_bh(&conn->lock);
	if (conn->tx.session.open)
		wanted = conn->tx.session.features & RDSX_FEATURE_KEYS;
	else
		wanted = conn->peer_incarnation || conn->tx.has_orphans;
	wanted &= conn->tx.pongs < RDSX_REVOKED_KEYS;
	conn->tx.pongs += wanted;
	spin_unlock_bh(&conn->lock);
	if (!wanted) {
		kfree(message);
		return NULL;
	}

	/* One byte: an in-tree peer would take an empty one for an ack. */
	message->envelope = (struct rdsx_envelope){
		.rdma_key = key, .len = 1, .options = RDSX_ENVELOPE_RDMA_KEY,
	};
	message->bytes[0] = 0;
	message->charge = 1;
	message->ack_now = true;
	return message;
}

/* For the poller, which transmits at the end of its batch. */
void rdsx_tx_pong(struct rdsx_conn *conn, u16 port)
{
	struct rdsx_tx_msg *pong = NULL;

	spin_lock(&conn->lock);
	if (conn->tx.pongs < RDSX_PONGS_MAX)
		pong = rdsx_tx_msg_alloc(&conn->pool, 0, GFP_ATOMIC | __GFP_NOWARN);
	if (pong) {
		pong->envelope.to_port = port;
		conn->tx.pongs++;
		rdsx_queue_add(conn, pong);
		rdsx_count(send_pong);
	} else {
		rdsx_count(recv_drop_ping);
	}
	spin_unlock(&conn->lock);
}

/* Makes the message from rdsx_queue_peek() the one being sent. True if it was begun before. */
bool rdsx_tx_begin(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	bool resent = rdsx_queue_begin(conn, message);

	session->sending = message;
	session->offset = 0;
	session->span = 0;
	session->span_offset = 0;
	if (unlikely(session->timing_due)) {
		message->ack_now = true;
		rdsx_conn_time_answer(conn, message->envelope.seq);
	}
	return resent;
}

static u32 rdsx_tx_gather(struct rdsx_tx_session *session, struct rdsx_frame *frame, u32 most)
{
	struct rdsx_tx_msg *message = session->sending;
	u32 added = 0;

	while (added < most && rdsx_frame_can_gather(frame)) {
		const struct rdsx_send_span *span = &message->spans[session->span];
		u32 len = min(span->len - session->span_offset, most - added);

		len = rdsx_frame_add(frame, span->from, span->offset + session->span_offset, len);
		if (unlikely(!len))
			break;
		added += len;
		session->span_offset += len;
		if (session->span_offset == span->len) {
			session->span++;
			session->span_offset = 0;
		}
	}
	/* The message cannot be freed until we hear that this frame has retired. */
	message->last_frame = session->link->frames + 1;
	session->signal = true;
	return added;
}

/* Adds up to @most more bytes of the message being sent to @frame. True if that ends it. */
bool rdsx_tx_emit(struct rdsx_conn *conn, struct rdsx_frame *frame, u32 most)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_tx_msg *message = session->sending;
	u32 len = min(most, message->envelope.len - session->offset);

	if (message->nr_spans) {
		len = rdsx_tx_gather(session, frame, len);
	} else {
		len = min(len, rdsx_frame_room(frame));
		if (len)
			memcpy(rdsx_frame_put(frame, len), message->bytes + session->offset, len);
	}

	session->offset += len;
	if (session->offset < message->envelope.len)
		return false;
	session->sending = NULL;
	session->last_sent = message->envelope.seq;
	return true;
}

/* The ack for a frame that is about to go. */
u64 rdsx_tx_take_ack(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	session->ack_due = false;
	session->ack_sent = session->ack;
	return session->ack;
}
