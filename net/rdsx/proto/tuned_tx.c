// SPDX-License-Identifier: GPL-2.0-only
/* The tuned protocol's sending half: which frame goes next, and what it holds. */
#include "flow/queue.h"
#include "flow/rdma.h"
#include "flow/tx.h"
#include "proto/framed.h"
#include "proto/no_socket.h"
#include "proto/rails.h"
#include "proto/tuned.h"

static void rdsx_tuned_fill_hello(struct rdsx_flow *flow, struct rdsx_frame *frame)
{
	const struct rdsx_net *net = flow->laddr->net;
	const struct rdsx_link *link = flow->link;
	bool crowded = atomic_read(&net->further_flows) >= rdsx_setting(max_connections);
	struct rdsx_hello hello = {
		.incarnation = flow->identity.incarnation,
		.seen = flow->identity.peer_incarnation,
		.max_frame = link->max_frame,
		.features = RDSX_FEATURES,
		.flags = READ_ONCE(flow->rx.hello_flags),
		.epoch = flow->identity.epoch,
		.boot_id = net->boot_id,
		.flows = crowded ? 1 : rdsx_setting(flows),
		.tag = link->tag,
	};

	if (rdsx_link_has(link, RDSX_LINK_LOSES_FRAMES))
		hello.flags |= RDSX_HELLO_WILL_DISCARD;
	rdsx_hello_encode(rdsx_frame_put(frame, RDSX_TUNED_HELLO_LEN), &hello);
	if (link->probe_len) {
		u32 padding = link->probe_len - frame->len;

		memset(rdsx_frame_put(frame, padding), 0, padding);
	}
	flow->session.tuned.hello_due = false;
}

static void rdsx_tuned_fill_map(struct rdsx_flow *flow, struct rdsx_frame *frame)
{
	struct rdsx_session *session = &flow->session;
	u8 *range = rdsx_frame_put(frame, RDSX_TUNED_RANGE_LEN);
	u32 room = min(rdsx_frame_room(frame), session->max_frame - frame->len);
	unsigned long index;

	if (!session->map_word)
		session->map_due = false;
	index = session->map_word;
	for_each_set_bit_from(index, flow->laddr->map_words, RDSX_MAP_WORDS) {
		u64 word = READ_ONCE(flow->laddr->map->words[index]);

		if (!word)
			continue;
		if (room < RDSX_TUNED_WORD_LEN)
			break;
		rdsx_map_word_encode(rdsx_frame_put(frame, RDSX_TUNED_WORD_LEN), index, word);
		room -= RDSX_TUNED_WORD_LEN;
	}
	rdsx_map_range_encode(range, session->map_word, index);
	session->map_word = index % RDSX_MAP_WORDS;
}

/* Starts the next message in @frame, if its record fits and its number follows on. */
static struct rdsx_tx_msg *rdsx_tuned_add_record(struct rdsx_flow *flow, struct rdsx_frame *frame,
						 bool first)
{
	struct rdsx_tx_msg *message = rdsx_queue_peek(flow);
	struct rdsx_session *session = &flow->session;
	u32 len;

	if (!message)
		return NULL;
	if (unlikely(!(session->features & RDSX_FEATURE_KEYS)))
		message->envelope.options &= ~RDSX_ENVELOPE_USE_ONCE;
	if (unlikely(!(session->features & RDSX_FEATURE_FRAMED)))
		message->envelope.options &= ~RDSX_ENVELOPE_TAG;
	len = rdsx_record_len(&message->envelope);
	if (len > rdsx_frame_room(frame) || len > session->max_frame - frame->len ||
	    (!first && (message->envelope.seq ?: flow->tx.next_seq) != session->last_sent + 1))
		return NULL;

	session->signal |= !list_empty(&flow->tx.messages[RDSX_UNACKED]) && first;
	rdsx_tx_begin(flow, message);
	rdsx_record_encode(rdsx_frame_put(frame, len), &message->envelope);
	return message;
}

/*
 * Between two messages of a frame: adds a run of small, plain ones, at a third of
 * the cost of adding each by itself. Returns whether one of them wants an ack.
 */
static bool rdsx_tuned_add_run(struct rdsx_flow *flow, struct rdsx_frame *frame)
{
	struct rdsx_session *session = &flow->session;
	u32 room = min(rdsx_frame_room(frame), session->max_frame - frame->len), len;
	struct rdsx_tx_msg *message;
	bool ack_now = false;
	u8 *out;

	if (rdsx_stage_first(flow, RDSX_RESEND) || rdsx_stage_first(flow, RDSX_HELD) ||
	    flow->tx.next_seq != session->last_sent + 1)
		return false;
	message = rdsx_queue_begin_run(flow, room, &len);
	if (!message)
		return false;

	out = rdsx_frame_put(frame, len);
	list_for_each_entry_from(message, rdsx_stage(flow, RDSX_UNACKED), node) {
		rdsx_record_encode(out, &message->envelope);
		memcpy(out + RDSX_TUNED_RECORD_LEN, message->bytes, message->envelope.len);
		out += RDSX_TUNED_RECORD_LEN + message->envelope.len;
		ack_now |= message->ack_now;
	}
	session->last_sent = flow->tx.next_seq - 1;
	return ack_now;
}

/* An empty datagram that is only acknowledged, and has no message: it is never sent again. */
static void rdsx_tuned_fill_separator(struct rdsx_flow *flow, struct rdsx_frame *frame,
				      struct rdsx_tuned_header *header)
{
	const struct rdsx_envelope silent = { .options = RDSX_ENVELOPE_SILENT };

	rdsx_record_encode(rdsx_frame_put(frame, RDSX_TUNED_RECORD_LEN), &silent);
	header->seq = flow->tx.next_seq;
	/* Its ack gives the status of the WRITEs before it. */
	if (flow->session.separator_due && rdsx_link_has(flow->link, RDSX_LINK_EARLY_COMPLETION))
		header->flags |= RDSX_TUNED_ACK_NOW;
	flow->session.last_sent = header->seq;
	WRITE_ONCE(flow->tx.next_seq, header->seq + 1);
}

static void rdsx_tuned_fill_data(struct rdsx_flow *flow, struct rdsx_frame *frame,
				 struct rdsx_tuned_header *header)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_tx_msg *message = session->sending;

	if (message)
		header->flags |= RDSX_TUNED_CONTINUES;
	else
		message = rdsx_tuned_add_record(flow, frame, true);
	if (unlikely(!message)) {
		rdsx_tuned_fill_separator(flow, frame, header);
		return;
	}
	header->seq = message->envelope.seq;

	while (message && rdsx_tx_emit(flow, frame, session->max_frame - frame->len)) {
		if (message->ack_now)
			header->flags |= RDSX_TUNED_ACK_NOW;
		if (!rdsx_queue_head(flow))
			break;
		if (rdsx_tuned_add_run(flow, frame))
			header->flags |= RDSX_TUNED_ACK_NOW;
		message = rdsx_tuned_add_record(flow, frame, false);
	}
	if (header->flags & RDSX_TUNED_ACK_NOW)
		rdsx_net_count(flow, send_ack_required);
}

/* With @hold, whether there is a full frame of data; otherwise, whether there is any. */
static bool rdsx_tuned_has_data(struct rdsx_flow *flow, bool hold)
{
	struct rdsx_session *session = &flow->session;
	size_t bytes;

	if (!flow->tx.backlog && !session->sending && !rdsx_stage_first(flow, RDSX_RESEND))
		return false;
	session->separator_due = false;
	rdsx_rdma_run(flow);
	if (!session->sending && !rdsx_queue_peek(flow))
		return session->separator_due;
	/* RDMA that is queued behind held data would wait with it. */
	if (!hold || flow->tx.nr_reqs || !list_empty(&flow->tx.messages[RDSX_RESEND]))
		return true;

	bytes = RDSX_TUNED_HEADER_LEN + flow->tx.backlog;
	if (session->sending)
		bytes += session->sending->envelope.len - session->offset;
	session->corked = bytes < session->max_frame;
	return !session->corked;
}

/* The frame that takes the closing of the link a step further, or 0. */
static u8 rdsx_tuned_next_close_type(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;

	if (session->close == RDSX_CLOSE_ASK_DUE && !rdsx_tuned_may_close(flow))
		WRITE_ONCE(session->close, RDSX_CLOSE_NONE);
	/* New data needs the next link, and does not wait for the peer to end this one. */
	if (session->close == RDSX_CLOSE_AGREED && !rdsx_queue_empty(flow))
		rdsx_link_fail(flow->link, RDSX_FAIL_IDLE);

	if (!rdsx_credits_allow_control(&session->tuned.credits))
		return 0;
	if (session->tuned.stay_due)
		return RDSX_TUNED_STAY;
	if (session->close == RDSX_CLOSE_ASK_DUE || session->close == RDSX_CLOSE_AGREE_DUE)
		return RDSX_TUNED_CLOSE;
	return 0;
}

/*
 * The frame for an ack that has no control credit, or 0. On iWARP the status of each WRITE waits
 * for an ack, and there are control credits for only three in a round trip. So further ones go with
 * a separator, unless a lower number has yet to be sent again.
 */
static noinline u8 rdsx_tuned_spare_ack_type(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;

	if (!rdsx_link_has(flow->link, RDSX_LINK_EARLY_COMPLETION) ||
	    session->ack == session->ack_sent || !session->tuned.credits.ours.data ||
	    session->close || session->paused || rdsx_stage_first(flow, RDSX_RESEND))
		return 0;
	session->separator_due = false;
	return RDSX_TUNED_DATA;
}

/* Returns the type of frame to send next, or 0. */
static u8 rdsx_tuned_next_type(struct rdsx_flow *flow, bool hold)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_credits *credits = &session->tuned.credits;
	bool answer_due;
	u8 type = 0;

	if (unlikely(session->tuned.hello_due))
		return rdsx_credits_allow_control(credits) ? RDSX_TUNED_HELLO : 0;
	if (unlikely(!session->open))
		return 0;
	if ((session->map_due || session->map_word) && rdsx_credits_allow_control(credits))
		return RDSX_TUNED_CONGESTION;
	if (unlikely(session->tuned.no_socket) && rdsx_credits_allow_control(credits))
		return RDSX_TUNED_NO_SOCKET;
	if (unlikely(session->close || session->tuned.stay_due))
		type = rdsx_tuned_next_close_type(flow);
	if (unlikely(session->move || session->our_addresses) && !type)
		type = rdsx_rails_next_type(flow);
	if (unlikely(type))
		return type;

	/* If a frame must go anyway, it takes along what was being held. */
	answer_due = session->ack_due || rdsx_credits_due(credits);
	if (session->close < RDSX_CLOSE_ASKED && !session->paused) {
		type = rdsx_tuned_has_data(flow, hold && !answer_due) ? RDSX_TUNED_DATA : 0;
		if (unlikely(session->framed.sending || session->framed.nr_answers))
			type = rdsx_framed_next_type(flow, type);
	}
	if (type) {
		if (credits->ours.data)
			return type;
		if (!session->tuned.starved)
			rdsx_count(ib_tx_throttle);
		session->tuned.starved = true;
		/* The peer may be withholding them for a full socket, but keeps no response. */
		if (unlikely(session->framed.nr_answers) && credits->ours.control > 1)
			return RDSX_TUNED_CONTROL_RESPONSE;
	}
	if (unlikely(session->tuned.returning) && credits->ours.data > RDSX_WINDOW_IDLE)
		return RDSX_TUNED_RETURN;
	/* An operation that has just come to the head may be waiting to be announced. */
	if (!answer_due && !session->ack_due)
		return 0;
	if (rdsx_credits_allow_control(credits))
		return RDSX_TUNED_ACK;
	return session->ack_due ? rdsx_tuned_spare_ack_type(flow) : 0;
}

static __always_inline void rdsx_tuned_begin_data(struct rdsx_tuned_session *tuned,
						  struct rdsx_tuned_header *header)
{
	header->flags = tuned->starved ? RDSX_TUNED_STARVED : 0;
	tuned->starved = false;
	tuned->returning = false;
	tuned->quiet_ms = 0;
}

/* Adds to @header what every frame says, pays for the frame, and writes the header at @raw. */
static __always_inline void rdsx_tuned_seal(struct rdsx_flow *flow,
					    struct rdsx_tuned_header *header, u8 *raw)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_credit_pair grant;

	if (unlikely(session->hb.answer_wanted))
		header->flags |= RDSX_TUNED_ACK_NOW;
	session->hb.answer_wanted = false;
	if (session->hb.bulk)
		header->flags |= RDSX_TUNED_BULK;
	session->hb.bulk_told = session->hb.bulk;
	if (session->tuned.large)
		header->flags |= RDSX_TUNED_LARGE;
	session->control_at = header->type == RDSX_TUNED_DATA ? 0 : jiffies | 1;
	grant = rdsx_credits_spend(&session->tuned.credits, rdsx_tuned_spends_data(header->type));
	header->data_credits = grant.data;
	header->control_credits = grant.control;
	header->ack = rdsx_tx_take_ack(flow);
	rdsx_tuned_encode(raw, header);
}

static noinline void rdsx_tuned_fill(struct rdsx_flow *flow, struct rdsx_frame *frame, u8 type)
{
	u8 *raw = rdsx_frame_put(frame, RDSX_TUNED_HEADER_LEN);
	struct rdsx_session *session = &flow->session;
	struct rdsx_tuned_header header = { .type = type };

	switch (type) {
	case RDSX_TUNED_DATA:
		rdsx_tuned_begin_data(&session->tuned, &header);
		rdsx_tuned_fill_data(flow, frame, &header);
		session->framed.turn = type;
		break;
	case RDSX_TUNED_REQUEST:
	case RDSX_TUNED_RESPONSE:
		rdsx_tuned_begin_data(&session->tuned, &header);
		rdsx_framed_fill(flow, frame, type);
		break;
	case RDSX_TUNED_CONTROL_RESPONSE:
		rdsx_framed_fill(flow, frame, RDSX_TUNED_RESPONSE);
		break;
	case RDSX_TUNED_ADDRESSES:
	case RDSX_TUNED_MOVE:
		rdsx_rails_fill(flow, frame, type);
		break;
	case RDSX_TUNED_HELLO:
		rdsx_tuned_fill_hello(flow, frame);
		break;
	case RDSX_TUNED_CONGESTION:
		rdsx_tuned_fill_map(flow, frame);
		break;
	case RDSX_TUNED_NO_SOCKET:
		rdsx_no_socket_fill(flow, frame);
		break;
	case RDSX_TUNED_ACK:
		rdsx_count(ib_ack_sent);
		break;
	case RDSX_TUNED_CLOSE:
		WRITE_ONCE(session->close, session->close == RDSX_CLOSE_ASK_DUE ?
			   RDSX_CLOSE_ASKED : RDSX_CLOSE_AGREED);
		break;
	case RDSX_TUNED_STAY:
		session->tuned.stay_due = false;
		break;
	}
	rdsx_tuned_seal(flow, &header, raw);
}

/* &rdsx_proto.send_lone. */
bool rdsx_tuned_send_lone(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	const struct rdsx_envelope *envelope = &message->envelope;
	struct rdsx_tuned_header header = { .type = RDSX_TUNED_DATA };
	struct rdsx_session *session = &flow->session;
	struct rdsx_frame *frame = &session->frame;
	u32 record = rdsx_record_len(envelope);
	struct rdsx_link *link = flow->link;
	bool follows;
	u8 *raw;

	if (!session->open || session->paused || session->close || session->tuned.hello_due ||
	    !session->tuned.credits.ours.data ||
	    (envelope->options && session->features != RDSX_FEATURES) ||
	    !link->ops->open_frame(link, frame))
		return false;

	follows = !list_empty(&flow->tx.messages[RDSX_UNACKED]);
	rdsx_queue_add_begun(flow, message);
	session->last_sent = envelope->seq;
	header.seq = envelope->seq;
	rdsx_tuned_begin_data(&session->tuned, &header);
	if (message->ack_now) {
		header.flags |= RDSX_TUNED_ACK_NOW;
		rdsx_net_count(flow, send_ack_required);
	}
	raw = rdsx_frame_put(frame, RDSX_TUNED_HEADER_LEN + record + envelope->len);
	rdsx_record_encode(raw + RDSX_TUNED_HEADER_LEN, envelope);
	memcpy(raw + RDSX_TUNED_HEADER_LEN + record, message->bytes, envelope->len);
	rdsx_tuned_seal(flow, &header, raw);
	link->ops->add_frame(link, frame);
	link->ops->post(link, follows);
	return true;
}

/* &rdsx_proto.transmit. */
bool rdsx_tuned_transmit(struct rdsx_flow *flow, bool hold)
{
	struct rdsx_link *link = flow->link;
	struct rdsx_frame *frame = &flow->session.frame;
	u8 type;

	while ((type = rdsx_tuned_next_type(flow, hold)) && link->ops->open_frame(link, frame)) {
		rdsx_tuned_fill(flow, frame, type);
		link->ops->add_frame(link, frame);
	}
	return false;
}
