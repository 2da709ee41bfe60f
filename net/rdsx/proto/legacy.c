// SPDX-License-Identifier: GPL-2.0-only
/* The protocol of the in-tree module: one header for each fragment of 4096 bytes. */
#include "flow/congestion.h"
#include "flow/queue.h"
#include "flow/rdma.h"
#include "flow/rx.h"
#include "flow/tx.h"
#include "proto/proto.h"

#define RDSX_FRAGMENT_WORDS	(RDSX_LEGACY_FRAGMENT / 8)

/* An in-tree peer has no credits, and loses time whenever it finds no buffer. */
#define RDSX_LEGACY_WINDOW_MIN	64

static void rdsx_legacy_fill_map(struct rdsx_flow *flow, struct rdsx_frame *frame,
				 struct rdsx_legacy_header *header)
{
	struct rdsx_session *session = &flow->session;
	const u64 *words = flow->laddr->map->words + session->map_word;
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
static void rdsx_legacy_fill_probe(struct rdsx_flow *flow, struct rdsx_frame *frame,
				   struct rdsx_legacy_header *header)
{
	struct rdsx_session *session = &flow->session;

	/* With no payload it would be taken for an ack. */
	*(u8 *)rdsx_frame_put(frame, 1) = 0;
	header->envelope.len = 1;
	header->envelope.seq = session->last_sent ?: session->legacy.sync_seq;
	header->flags = RDSX_LEGACY_ACK_NOW | RDSX_LEGACY_RESENT;
	session->legacy.last_asked = session->last_sent;
	session->legacy.probe_due = false;
}

/*
 * An in-tree peer drops a resent message whose number is below the last that it saw, which may be
 * from before our reload or from another host. Only a number that is not flagged as resent moves
 * its mark back. So a link that has nothing to resend begins with one, and waits for its ack.
 */
static void rdsx_legacy_fill_sync(struct rdsx_flow *flow, struct rdsx_frame *frame,
				  struct rdsx_legacy_header *header)
{
	struct rdsx_session *session = &flow->session;

	*(u8 *)rdsx_frame_put(frame, 1) = 0;
	header->envelope.len = 1;
	header->envelope.seq = flow->tx.next_seq;
	header->flags = RDSX_LEGACY_ACK_NOW;
	session->legacy.sync_seq = flow->tx.next_seq;
	session->legacy.sync_due = false;
	WRITE_ONCE(flow->tx.next_seq, flow->tx.next_seq + 1);
}

static void rdsx_legacy_begin(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	struct rdsx_session *session = &flow->session;
	bool resent = rdsx_tx_begin(flow, message);

	session->legacy.flags = resent ? RDSX_LEGACY_RESENT : 0;
	session->legacy.unasked_bytes += message->envelope.len;
	if (resent || message->ack_now || !session->legacy.last_asked ||
	    session->legacy.unasked_messages++ >= rdsx_setting(max_unacked_packets) ||
	    session->legacy.unasked_bytes > rdsx_setting(max_unacked_bytes)) {
		session->legacy.flags |= RDSX_LEGACY_ACK_NOW;
		session->legacy.last_asked = message->envelope.seq;
		session->legacy.unasked_messages = 0;
		session->legacy.unasked_bytes = 0;
		rdsx_net_count(flow, send_ack_required);
	}
}

static void rdsx_legacy_fill_fragment(struct rdsx_flow *flow, struct rdsx_frame *frame,
				      struct rdsx_legacy_header *header)
{
	struct rdsx_session *session = &flow->session;

	header->envelope = session->sending->envelope;
	header->flags = session->legacy.flags;
	rdsx_tx_emit(flow, frame, RDSX_LEGACY_FRAGMENT);
}

/* Messages never interleave, and a map goes ahead of those that are queued. */
static bool rdsx_legacy_add_frame(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;
	bool map = !session->sending && (session->map_due || session->map_word);
	struct rdsx_frame *frame = &session->frame;
	struct rdsx_link *link = flow->link;
	struct rdsx_legacy_header header = {};
	struct rdsx_tx_msg *next = NULL;
	u8 *raw;

	if (!session->sending && !map && !session->legacy.sync_due &&
	    flow->tx.acked >= session->legacy.sync_seq) {
		rdsx_rdma_run(flow);
		next = rdsx_queue_peek(flow);
	}
	if (!(session->sending || map || next || session->legacy.sync_due ||
	      session->legacy.probe_due ||
	      session->ack_due) || !link->ops->open_frame(link, frame))
		return false;

	raw = rdsx_frame_put(frame, RDSX_LEGACY_HEADER_LEN);
	if (next)
		rdsx_legacy_begin(flow, next);

	if (session->sending)
		rdsx_legacy_fill_fragment(flow, frame, &header);
	else if (map)
		rdsx_legacy_fill_map(flow, frame, &header);
	else if (session->legacy.sync_due)
		rdsx_legacy_fill_sync(flow, frame, &header);
	else if (session->legacy.probe_due)
		rdsx_legacy_fill_probe(flow, frame, &header);
	else
		rdsx_count(ib_ack_sent);

	header.ack = rdsx_tx_take_ack(flow);
	rdsx_legacy_encode(raw, &header);
	link->ops->add_frame(link, frame);
	session->control_at = header.envelope.from_port ? 0 : jiffies | 1;
	return true;
}

/* Whether the peer has messages that it will not acknowledge by itself. */
static bool rdsx_legacy_needs_probe(const struct rdsx_flow *flow)
{
	const struct rdsx_session *session = &flow->session;

	return !session->legacy.probe_due &&
	       session->last_sent > max(session->legacy.last_asked, flow->tx.acked);
}

static bool rdsx_legacy_transmit(struct rdsx_flow *flow, bool hold)
{
	while (rdsx_legacy_add_frame(flow))
		;
	return rdsx_legacy_needs_probe(flow);
}

static void rdsx_legacy_timer(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;

	session->legacy.probe_due |= rdsx_legacy_needs_probe(flow) &&
				     session->last_sent == session->legacy.sent_at_timer;
	session->legacy.sent_at_timer = session->last_sent;
}

static u64 rdsx_legacy_map_word(void *fragment, u16 index)
{
	return get_unaligned_le64(fragment + index % RDSX_FRAGMENT_WORDS * 8);
}

/* A map of any other length is ignored, and none has a place in the sequence. */
static void rdsx_legacy_take_map(struct rdsx_flow *flow, struct rdsx_recv_span span)
{
	struct rdsx_rx *rx = &flow->rx;
	u16 first = rx->offset / 8;

	if (rx->envelope.len == RDSX_LEGACY_MAP_LEN &&
	    rdsx_peer_map_replace(flow, first, first + RDSX_FRAGMENT_WORDS, rdsx_legacy_map_word,
				  rdsx_buf_data(&span.from->buf) + span.offset))
		rdsx_rx_break(flow, RDSX_FAIL_NO_RESOURCES);
	rx->offset += span.len;
	rx->receiving = rx->offset < rx->envelope.len;
	if (!rx->receiving && rx->envelope.len == RDSX_LEGACY_MAP_LEN)
		rdsx_net_count(flow, cong_update_received);
}

static bool rdsx_same_message(const struct rdsx_envelope *a, const struct rdsx_envelope *b)
{
	return a->seq == b->seq && a->len == b->len && a->from_port == b->from_port &&
	       a->to_port == b->to_port;
}

static void rdsx_legacy_begin_rx(struct rdsx_flow *flow, const struct rdsx_legacy_header *header)
{
	struct rdsx_rx *rx = &flow->rx;
	bool duplicate;

	rx->envelope = header->envelope;
	rx->legacy_flags = header->flags;
	rx->offset = 0;
	/* A low number without the flag is how a restarted peer shows itself. */
	duplicate = (header->flags & RDSX_LEGACY_RESENT) && header->envelope.seq < rx->seen.next;
	if (header->flags != RDSX_LEGACY_MAP)
		rdsx_rx_begin(flow, duplicate);
}

static enum rdsx_wire_fault rdsx_legacy_receive(struct rdsx_flow *flow, struct rdsx_recv_span frame)
{
	struct rdsx_recv_span payload = { frame.from, RDSX_LEGACY_HEADER_LEN };
	struct rdsx_legacy_header header;
	struct rdsx_rx *rx = &flow->rx;
	enum rdsx_wire_fault fault;

	fault = rdsx_legacy_decode(&header, rdsx_buf_data(&frame.from->buf), frame.len) ?:
		rdsx_rx_take_ack(flow, header.ack);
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
		rdsx_legacy_begin_rx(flow, &header);
	if (rx->legacy_flags == RDSX_LEGACY_MAP) {
		rdsx_legacy_take_map(flow, payload);
		return RDSX_WIRE_OK;
	}

	rdsx_rx_payload(flow, payload);
	if (!rx->receiving && (rx->legacy_flags & RDSX_LEGACY_ACK_NOW)) {
		rx->summary.ack_now = true;
		rdsx_net_count(flow, recv_ack_required);
	}
	return RDSX_WIRE_OK;
}

/* The ring grows when the poller has fallen behind. */
static void rdsx_legacy_refill(struct rdsx_flow *flow)
{
	struct rdsx_link *link = flow->link;
	struct rdsx_rx *rx = &flow->rx;

	if (rx->stalled || link->receives >= rx->window - rx->window / 8)
		return;
	if (rx->summary.frames >= min_t(u32, rx->window / 2, RDSX_POLL_BUDGET * 3 / 4))
		WRITE_ONCE(rx->window, min(rx->window * 2, link->max_receives));
	link->ops->refill(link, rx->window, RDSX_LEGACY_FRAME_MAX);
}

static void rdsx_legacy_start(struct rdsx_flow *flow, struct list_head *done)
{
	/* The peer may have restarted unseen, and an old ack would free its messages. */
	flow->rx.kept.ack = 0;
	flow->rx.seen.ack = 0;
	WRITE_ONCE(flow->rx.window, min_t(u32, RDSX_LEGACY_WINDOW_MIN, flow->link->max_receives));
	rdsx_flow_meet(flow, 0, done);
	flow->session.legacy.sync_due = !rdsx_stage_first(flow, RDSX_RESEND);
}

static void rdsx_legacy_end(struct rdsx_flow *flow)
{
	WRITE_ONCE(flow->rx.window, 0);
}

/* Probes only if the link is needed, watched or long idle, and not while receives are stalled. */
static bool rdsx_legacy_can_probe(struct rdsx_flow *flow)
{
	return !READ_ONCE(flow->rx.stalled) &&
	       (rdsx_flow_needs_link(flow) || rdsx_flow_watched(flow) ||
		flow->session.hb.overdue);
}

static bool rdsx_legacy_beat(struct rdsx_flow *flow, u32 ms)
{
	struct rdsx_session *session = &flow->session;

	session->legacy.probe_due |= session->hb.answer_wanted &&
				     (session->last_sent || session->legacy.sync_seq);
	return false;
}

const struct rdsx_proto rdsx_legacy_proto = {
	.name		= "legacy",
	.in_tree	= true,
	.start		= rdsx_legacy_start,
	.end		= rdsx_legacy_end,
	.transmit	= rdsx_legacy_transmit,
	.timer		= rdsx_legacy_timer,
	.receive	= rdsx_legacy_receive,
	.refill		= rdsx_legacy_refill,
	.can_probe	= rdsx_legacy_can_probe,
	.beat		= rdsx_legacy_beat,
};
