// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reassembly and delivery, which both protocols share. It all runs in the
 * link's poller, without the conn's lock until the end of a batch.
 *
 * A message is acknowledged only once a socket has it. So whatever goes wrong,
 * even lack of memory, the answer is to end the link: the peer sends it again.
 */
#include <trace/events/rdsx.h>

#include "conn/conn.h"

/* An in-tree peer has no credits, and loses time whenever it finds no buffer. */
#define RDSX_LEGACY_WINDOW_MIN	64

void rdsx_rx_link_up(struct rdsx_conn *conn)
{
	struct rdsx_rx *rx = &conn->rx;

	/* An in-tree peer may have restarted unseen, and an old ack would free its messages. */
	if (!conn->tuned)
		rx->kept.ack = 0;
	rx->seen = rx->kept;
	rx->got_hello = false;
	rx->broken = false;
	WRITE_ONCE(rx->peer_bulk, false);
	WRITE_ONCE(rx->window, min_t(u32, conn->tuned ? RDSX_WINDOW_MIN : RDSX_LEGACY_WINDOW_MIN,
				     conn->link->max_receives));
}

/* For the work, once the link is closed. The next HELLO passes its @epilogue on to the peer. */
void rdsx_rx_link_down(struct rdsx_conn *conn, u32 epilogue)
{
	struct rdsx_rx *rx = &conn->rx;

	if (epilogue & RDSX_LINK_REFUSED_KEY)
		rx->hello_flags |= RDSX_HELLO_BAD_ACCESS;
	if (epilogue & RDSX_LINK_LOST_FRAMES)
		rx->hello_flags |= RDSX_HELLO_DISCARDED;
	if (rx->datagram)
		rdsx_rx_msg_free(rx->datagram);
	rx->datagram = NULL;
	rx->receiving = false;
	rdsx_obj_cache_empty(&rx->spares);
}

/* For the work: has the poller give back its spare datagrams. */
void rdsx_rx_trim(struct rdsx_conn *conn)
{
	/* The poller owns this, and a stale value only delays the trimming. */
	if (data_race(conn->rx.spares.bytes)) {
		WRITE_ONCE(conn->rx.trim, true);
		conn->link->ops->poll_soon(conn->link);
	}
}

/* Polls the link from the caller's context, if there is one. */
void rdsx_conn_busy_poll(struct rdsx_conn *conn)
{
	struct rdsx_link *link;

	rcu_read_lock();
	link = READ_ONCE(conn->tx.session.link);
	if (link)
		link->ops->poll_now(link);
	rcu_read_unlock();
}

/* For the poller: ends the link, and ignores what else it brings. */
void rdsx_rx_break(struct rdsx_conn *conn, enum rdsx_failure why)
{
	conn->rx.broken = true;
	WRITE_ONCE(conn->rx.hello_flags, conn->rx.hello_flags | RDSX_HELLO_DISCARDED);
	rdsx_link_fail(conn->link, why);
}

/* Delivers the batch, after which all that has been seen may be acknowledged. */
static void rdsx_rx_deliver(struct rdsx_conn *conn)
{
	enum rdsx_verdict verdict = RDSX_TAKEN;
	struct rdsx_laddr *laddr = conn->laddr;
	struct rdsx_rx *rx = &conn->rx;
	int resumes = atomic_read(&laddr->resumes);

	if (!list_empty(&rx->batch)) {
		verdict = laddr->node->upcalls->deliver(laddr, rx->batch_port, &rx->batch,
							&rx->spares);
		rdsx_rx_msg_free_list(&rx->batch);
	}

	if (unlikely(verdict != RDSX_TAKEN)) {
		if (!rx->stalled)
			rdsx_count(recv_stalled);
		WRITE_ONCE(rx->stalled, true);
		rx->stalled_at = resumes;
	}
	if (unlikely(verdict == RDSX_REFUSED)) {
		rdsx_count(recv_refused);
		rx->seen = rx->kept;
		rdsx_rx_break(conn, RDSX_FAIL_OVERRUN);
	}
	rx->kept = rx->seen;
}

enum rdsx_wire_fault rdsx_rx_take_ack(struct rdsx_conn *conn, u64 ack)
{
	if (unlikely(ack >= READ_ONCE(conn->tx.next_seq)))
		return RDSX_WIRE_BAD_ACK;
	conn->rx.summary.ack = max(conn->rx.summary.ack, ack);
	return RDSX_WIRE_OK;
}

/* For the message that rx.envelope describes. Without memory it ends the link, and gives NULL. */
static __always_inline struct rdsx_rx_msg *rdsx_rx_new_datagram(struct rdsx_conn *conn)
{
	struct rdsx_rx *rx = &conn->rx;
	struct rdsx_rx_msg *datagram = rdsx_rx_msg_begin(&rx->envelope, &rx->spares);

	if (unlikely(!datagram)) {
		rdsx_rx_break(conn, RDSX_FAIL_NO_RESOURCES);
		return NULL;
	}
	datagram->from = rdsx_addr_make(&conn->name.peer, conn->name.scope);
	datagram->tos = conn->name.tos;
	datagram->from_in_tree = !conn->tuned;
	if (unlikely(rx->frame_time)) {
		datagram->seen = rx->frame_time;
		datagram->begun = ktime_get();
	}
	return datagram;
}

/* Starts on the message that rx.envelope describes. Follow with rdsx_rx_payload(). */
void rdsx_rx_begin(struct rdsx_conn *conn, bool duplicate)
{
	struct rdsx_rx *rx = &conn->rx;

	rx->receiving = true;
	rx->duplicate = duplicate;
	rx->offset = 0;
	if (likely(!duplicate && rx->envelope.to_port &&
		   !(rx->envelope.options & RDSX_ENVELOPE_SILENT)))
		rx->datagram = rdsx_rx_new_datagram(conn);
}

static void rdsx_rx_revocation(struct rdsx_conn *conn)
{
	spin_lock(&conn->lock);
	rdsx_keys_revoke(&conn->keys, conn->rx.envelope.rdma_key);
	conn->tx.session.revoking = true;
	spin_unlock(&conn->lock);
}

static void rdsx_rx_ping(struct rdsx_conn *conn)
{
	const struct rdsx_envelope *envelope = &conn->rx.envelope;

	if (envelope->options & RDSX_ENVELOPE_SILENT)
		return;
	if (!envelope->from_port) {
		if (conn->tuned && (envelope->options & RDSX_ENVELOPE_RDMA_KEY))
			rdsx_rx_revocation(conn);
		else
			rdsx_count(recv_drop_no_sock);
		return;
	}
	rdsx_count(recv_ping);
	if (rdsx_setting(ping_enable) && !rdsx_conn_congested(conn, envelope->from_port))
		rdsx_tx_pong(conn, envelope->from_port);
}

static __always_inline void rdsx_rx_note_new(struct rdsx_conn *conn)
{
	struct rdsx_rx *rx = &conn->rx;

	rx->seen.next = rx->envelope.seq + 1;
	rdsx_traffic_add(&rx->received, rx->envelope.len);
	trace_rdsx_message_receive(&conn->name, &rx->envelope);
}

static void rdsx_rx_end(struct rdsx_conn *conn)
{
	struct rdsx_rx *rx = &conn->rx;

	if (unlikely(rx->duplicate)) {
		rdsx_count(recv_drop_old_seq);
	} else {
		if (rx->batch_port != rx->envelope.to_port) {
			rdsx_rx_deliver(conn);
			rx->batch_port = rx->envelope.to_port;
		}
		if (unlikely(rx->broken))
			return;

		if (likely(rx->datagram))
			list_add_tail(&rx->datagram->node, &rx->batch);
		else
			rdsx_rx_ping(conn);
		rdsx_rx_note_new(conn);
	}
	rx->seen.ack = max(rx->seen.ack, rx->envelope.seq);
	rx->datagram = NULL;
	rx->receiving = false;
}

/* Takes the next part of the message's payload. @span holds no more than is missing. */
void rdsx_rx_payload(struct rdsx_conn *conn, struct rdsx_recv_span span)
{
	struct rdsx_rx *rx = &conn->rx;

	if (unlikely(rx->broken))
		return;
	if (likely(rx->datagram))
		rdsx_rx_msg_append(rx->datagram, rx->offset, span);
	rx->offset += span.len;
	if (rx->offset == rx->envelope.len)
		rdsx_rx_end(conn);
}

/*
 * The short way for the message that rx.envelope describes, if it is small, plain and new, is
 * for the port of the batch, and lies whole in the @len bytes at @payload. False if it is not.
 */
bool rdsx_rx_take_whole(struct rdsx_conn *conn, const u8 *payload, u32 len)
{
	const struct rdsx_envelope *envelope = &conn->rx.envelope;
	struct rdsx_rx_msg *datagram;
	struct rdsx_rx *rx = &conn->rx;

	if (envelope->len > min_t(u32, len, RDSX_COPY_MAX) || envelope->options ||
	    envelope->seq < rx->seen.next || envelope->to_port != rx->batch_port || !rx->batch_port)
		return false;

	datagram = rdsx_rx_new_datagram(conn);
	if (likely(datagram)) {
		memcpy(datagram->bytes, payload, envelope->len);
		list_add_tail(&datagram->node, &rx->batch);
		rdsx_rx_note_new(conn);
		rx->seen.ack = max(rx->seen.ack, envelope->seq);
	}
	return true;
}

static void rdsx_rx_count_fault(enum rdsx_wire_fault fault)
{
	static const u8 counters[] = {
		[RDSX_WIRE_SHORT]	 = RDSX_COUNTER_recv_drop_short_frame,
		[RDSX_WIRE_BAD_CHECKSUM] = RDSX_COUNTER_recv_drop_bad_checksum,
		[RDSX_WIRE_TOO_LONG]	 = RDSX_COUNTER_recv_drop_too_long,
		[RDSX_WIRE_BAD_FRAGMENT] = RDSX_COUNTER_recv_drop_bad_fragment,
		[RDSX_WIRE_BAD_ACK]	 = RDSX_COUNTER_recv_drop_bad_ack,
		[RDSX_WIRE_BAD_FRAME]	 = RDSX_COUNTER_recv_drop_bad_frame,
	};

	this_cpu_inc(rdsx_counters[counters[fault]]);
}

void rdsx_rx_frame(struct rdsx_link *link, struct rdsx_recv_buf *buf, u32 len)
{
	struct rdsx_recv_span frame = { buf, 0, len };
	struct rdsx_conn *conn = link->owner;
	enum rdsx_wire_fault fault;

	if (unlikely(conn->rx.broken))
		return;

	conn->rx.summary.frames++;
	conn->rx.frame_time = atomic_read(&conn->laddr->node->tracers) ? ktime_get() : 0;
	fault = conn->tuned ? rdsx_tuned_receive(conn, frame) : rdsx_legacy_receive(conn, frame);
	if (unlikely(fault)) {
		rdsx_rx_count_fault(fault);
		rdsx_rx_break(conn, RDSX_FAIL_BAD_FRAME);
	}
}

/* The ring grows when the peer says that it was too small, or the poller has fallen behind. */
static void rdsx_rx_refill(struct rdsx_conn *conn, struct rdsx_link *link)
{
	struct rdsx_rx *rx = &conn->rx;

	if (unlikely(rx->stalled) && rx->stalled_at != atomic_read(&conn->laddr->resumes))
		WRITE_ONCE(rx->stalled, false);

	if (conn->tuned) {
		/* Above the window if that has shrunk. Senders only add what is posted already. */
		u32 promised = data_race(conn->tx.session.credits.theirs.data) -
			       rx->summary.spent.data;
		/* With two frames out, the least window costs a grant that a reply could carry. */
		bool tight = rx->window == RDSX_WINDOW_MIN && rx->summary.spent.data &&
			     promised <= RDSX_WINDOW_MIN / 2;

		if ((rx->summary.starved || tight) && !rx->stalled)
			WRITE_ONCE(rx->window, min3(rx->window * 2, (u32)RDSX_WINDOW_MAX,
						    link->max_receives - RDSX_CONTROL_CREDITS));
		link->ops->refill(link, max(rx->window, promised) + RDSX_CONTROL_CREDITS,
				  link->max_frame);
	} else if (!rx->stalled && link->receives < rx->window - rx->window / 8) {
		if (rx->summary.frames >= min_t(u32, rx->window / 2, RDSX_POLL_BUDGET * 3 / 4))
			WRITE_ONCE(rx->window, min(rx->window * 2, link->max_receives));
		link->ops->refill(link, rx->window, RDSX_LEGACY_FRAME_MAX);
	}
}

/* The end of a batch: deliver, refill, and tell the sending half what the peer said. */
void rdsx_rx_polled(struct rdsx_link *link)
{
	struct rdsx_conn *conn = link->owner;
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_rx *rx = &conn->rx;
	LIST_HEAD(done);

	rdsx_rx_deliver(conn);
	if (unlikely(READ_ONCE(rx->trim))) {
		WRITE_ONCE(rx->trim, false);
		rdsx_obj_cache_empty(&rx->spares);
	}
	rdsx_rx_refill(conn, link);

	spin_lock(&conn->lock);
	if (conn->tuned) {
		rdsx_credits_settle(&session->credits, rx->summary.spent, rx->summary.granted,
				    link->receives);
		session->credits.withheld = rx->stalled;
	}
	if (rx->summary.frames) {
		session->heard = true;
		session->challenged = false;
	}
	/* The peer invalidates a revoked key as soon as it has our ack. */
	if (unlikely(session->revoking) && !rdsx_rdma_use_revoked_key(conn)) {
		session->revoking = false;
		session->ack_due = true;
	}
	if (likely(!session->revoking))
		session->ack = rx->kept.ack;
	session->ack_due |= rx->summary.ack_now;
	conn->tx.acked = max(conn->tx.acked, rx->summary.ack);
	if (unlikely(session->timed_at) && rx->summary.frames &&
	    conn->tx.acked >= session->timed_seq) {
		conn->tx.round_trip = ktime_get() - session->timed_at;
		session->timed_at = 0;
	}
	rdsx_queue_release_acked(conn, &done);
	rdsx_tx_run(conn);
	if (conn->tx.nr_reqs && session->open) {
		rdsx_rdma_report(conn);
		/* A silent message that the run has just moved on may be over already. */
		rdsx_queue_release_acked(conn, &done);
	}
	spin_unlock(&conn->lock);

	rx->summary = (struct rdsx_rx_summary){};
	rdsx_queue_finish(conn, &done);
}
