// SPDX-License-Identifier: GPL-2.0-only
/* The protocol of the in-tree module: one header for each fragment of 4096 bytes. */
#include "conn/conn.h"

#define RDSX_FRAGMENT_WORDS	(RDSX_LEGACY_FRAGMENT / 8)

static void rdsx_legacy_fill_map(struct rdsx_conn *conn, struct rdsx_frame *frame,
				 struct rdsx_legacy_header *header)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	const u64 *words = conn->laddr->map->words + session->map_word;
	u8 *out = rdsx_frame_put(frame, RDSX_LEGACY_FRAGMENT);
	u32 i;

	if (!session->map_word)
		session->map_due = false;
	for (i = 0; i < RDSX_FRAGMENT_WORDS; i++)
		put_unaligned_le64(READ_ONCE(words[i]), out + 8 * i);
	session->map_word = (session->map_word + RDSX_FRAGMENT_WORDS) % RDSX_MAP_WORDS;

	header->envelope.len = RDSX_LEGACY_MAP_LEN;
	header->flags = RDSX_LEGACY_MAP;
}

/* A duplicate of the last number, which the peer acknowledges and discards. */
static void rdsx_legacy_fill_probe(struct rdsx_conn *conn, struct rdsx_frame *frame,
				   struct rdsx_legacy_header *header)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	/* With no payload it would be taken for an ack. */
	*(u8 *)rdsx_frame_put(frame, 1) = 0;
	header->envelope.len = 1;
	header->envelope.seq = session->last_sent ?: session->sync_seq;
	header->flags = RDSX_LEGACY_ACK_NOW | RDSX_LEGACY_RESENT;
	session->last_asked = session->last_sent;
	session->probe_due = false;
}

/*
 * An in-tree peer drops a resent message whose number is below the last that it saw, which may be
 * from before our reload or from another host. Only a number that is not flagged as resent moves
 * its mark back. So a link that has nothing to resend begins with one, and waits for its ack.
 */
static void rdsx_legacy_fill_sync(struct rdsx_conn *conn, struct rdsx_frame *frame,
				  struct rdsx_legacy_header *header)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	*(u8 *)rdsx_frame_put(frame, 1) = 0;
	header->envelope.len = 1;
	header->envelope.seq = conn->tx.next_seq;
	header->flags = RDSX_LEGACY_ACK_NOW;
	session->sync_seq = conn->tx.next_seq;
	session->sync_due = false;
	WRITE_ONCE(conn->tx.next_seq, conn->tx.next_seq + 1);
}

static void rdsx_legacy_begin(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	bool resent = rdsx_tx_begin(conn, message);

	session->legacy_flags = resent ? RDSX_LEGACY_RESENT : 0;
	session->unasked_bytes += message->envelope.len;
	if (resent || message->ack_now || !session->last_asked ||
	    session->unasked_messages++ >= rdsx_setting(max_unacked_packets) ||
	    session->unasked_bytes > rdsx_setting(max_unacked_bytes)) {
		session->legacy_flags |= RDSX_LEGACY_ACK_NOW;
		session->last_asked = message->envelope.seq;
		session->unasked_messages = 0;
		session->unasked_bytes = 0;
		rdsx_count(send_ack_required);
	}
}

static void rdsx_legacy_fill_fragment(struct rdsx_conn *conn, struct rdsx_frame *frame,
				      struct rdsx_legacy_header *header)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	header->envelope = session->sending->envelope;
	header->flags = session->legacy_flags;
	rdsx_tx_emit(conn, frame, RDSX_LEGACY_FRAGMENT);
}

/* Messages never interleave, and a map goes ahead of those that are queued. */
static bool rdsx_legacy_add_frame(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	bool map = !session->sending && (session->map_due || session->map_word);
	struct rdsx_frame *frame = &session->frame;
	struct rdsx_link *link = session->link;
	struct rdsx_legacy_header header = {};
	struct rdsx_tx_msg *next = NULL;
	u8 *raw;

	if (!session->sending && !map && !session->sync_due &&
	    conn->tx.acked >= session->sync_seq) {
		rdsx_rdma_run(conn);
		next = rdsx_queue_peek(conn);
	}
	if (!(session->sending || map || next || session->sync_due || session->probe_due ||
	      session->ack_due) || !link->ops->open_frame(link, frame))
		return false;

	raw = rdsx_frame_put(frame, RDSX_LEGACY_HEADER_LEN);
	if (next)
		rdsx_legacy_begin(conn, next);

	if (session->sending)
		rdsx_legacy_fill_fragment(conn, frame, &header);
	else if (map)
		rdsx_legacy_fill_map(conn, frame, &header);
	else if (session->sync_due)
		rdsx_legacy_fill_sync(conn, frame, &header);
	else if (session->probe_due)
		rdsx_legacy_fill_probe(conn, frame, &header);
	else
		rdsx_count(ib_ack_sent);

	header.ack = rdsx_tx_take_ack(conn);
	rdsx_legacy_encode(raw, &header);
	link->ops->add_frame(link, frame);
	return true;
}

void rdsx_legacy_transmit(struct rdsx_conn *conn)
{
	while (rdsx_legacy_add_frame(conn))
		;
}

static u64 rdsx_legacy_map_word(void *fragment, u16 index)
{
	return get_unaligned_le64(fragment + index % RDSX_FRAGMENT_WORDS * 8);
}

/* A map of any other length is ignored, and none has a place in the sequence. */
static void rdsx_legacy_take_map(struct rdsx_conn *conn, struct rdsx_recv_span span)
{
	struct rdsx_rx *rx = &conn->rx;
	u16 first = rx->offset / 8;

	if (rx->envelope.len == RDSX_LEGACY_MAP_LEN)
		rdsx_peer_map_replace(conn, first, first + RDSX_FRAGMENT_WORDS,
				      rdsx_legacy_map_word,
				      rdsx_buf_data(&span.from->buf) + span.offset);
	rx->offset += span.len;
	rx->receiving = rx->offset < rx->envelope.len;
	if (!rx->receiving && rx->envelope.len == RDSX_LEGACY_MAP_LEN)
		rdsx_count(cong_update_received);
}

static bool rdsx_same_message(const struct rdsx_envelope *a, const struct rdsx_envelope *b)
{
	return a->seq == b->seq && a->len == b->len && a->from_port == b->from_port &&
	       a->to_port == b->to_port;
}

static void rdsx_legacy_begin_rx(struct rdsx_conn *conn, const struct rdsx_legacy_header *header)
{
	struct rdsx_rx *rx = &conn->rx;
	bool duplicate;

	rx->envelope = header->envelope;
	rx->legacy_flags = header->flags;
	rx->offset = 0;
	/* A low number without the flag is how a restarted peer shows itself. */
	duplicate = (header->flags & RDSX_LEGACY_RESENT) && header->envelope.seq < rx->seen.next;
	if (header->flags != RDSX_LEGACY_MAP)
		rdsx_rx_begin(conn, duplicate);
}

enum rdsx_wire_fault rdsx_legacy_receive(struct rdsx_conn *conn, struct rdsx_recv_span frame)
{
	struct rdsx_recv_span payload = { frame.from, RDSX_LEGACY_HEADER_LEN };
	struct rdsx_legacy_header header;
	struct rdsx_rx *rx = &conn->rx;
	enum rdsx_wire_fault fault;

	fault = rdsx_legacy_decode(&header, rdsx_buf_data(&frame.from->buf), frame.len) ?:
		rdsx_rx_take_ack(conn, header.ack);
	if (fault)
		return fault;

	if (frame.len == payload.offset && !header.envelope.from_port && !header.envelope.to_port) {
		rdsx_count(ib_ack_received);
		return RDSX_WIRE_OK;
	}

	if (rx->receiving && !rdsx_same_message(&rx->envelope, &header.envelope))
		return RDSX_WIRE_BAD_FRAGMENT;
	if (header.envelope.len > RDSX_MAX_DATAGRAM)
		return RDSX_WIRE_TOO_LONG;
	payload.len = min_t(u32, header.envelope.len - (rx->receiving ? rx->offset : 0),
			    RDSX_LEGACY_FRAGMENT);
	if (frame.len < payload.offset + payload.len)
		return RDSX_WIRE_SHORT;

	if (!rx->receiving)
		rdsx_legacy_begin_rx(conn, &header);
	if (rx->legacy_flags == RDSX_LEGACY_MAP) {
		rdsx_legacy_take_map(conn, payload);
		return RDSX_WIRE_OK;
	}

	rdsx_rx_payload(conn, payload);
	if (!rx->receiving && (rx->legacy_flags & RDSX_LEGACY_ACK_NOW)) {
		rx->summary.ack_now = true;
		rdsx_count(recv_ack_required);
	}
	return RDSX_WIRE_OK;
}
