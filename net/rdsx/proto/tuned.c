// SPDX-License-Identifier: GPL-2.0-only
/* The protocol between two rdsx hosts: large frames, packed with datagrams and paid by credits. */
#include "flow/congestion.h"
#include "flow/doubt.h"
#include "flow/queue.h"
#include "flow/rdma.h"
#include "flow/rx.h"
#include "flow/tx.h"
#include "proto/no_socket.h"
#include "proto/proto.h"
#include "proto/window.h"

/* After this long without data to send, we let the peer shrink its receive ring. */
#define RDSX_RETURN_AFTER_MS	5000

static bool rdsx_tuned_spends_data(u8 type)
{
	return type == RDSX_TUNED_DATA || type == RDSX_TUNED_RETURN;
}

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
	};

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
	len = rdsx_record_len(&message->envelope);
	if (len > rdsx_frame_room(frame) || len > session->max_frame - frame->len ||
	    (!first && (message->envelope.seq ?: flow->tx.next_seq) != session->last_sent + 1))
		return NULL;

	session->signal |= !list_empty(&flow->tx.messages[RDSX_UNACKED]) && first;
	rdsx_tx_begin(flow, message);
	if (unlikely(!(session->features & RDSX_FEATURE_KEYS)))
		message->envelope.options &= ~RDSX_ENVELOPE_USE_ONCE;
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
	if (rdsx_link_has(flow->link, RDSX_LINK_EARLY_COMPLETION))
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

/* A link may close while nothing waits for it, or for news of its peer. */
static bool rdsx_tuned_may_close(struct rdsx_flow *flow)
{
	return !rdsx_flow_needs_link(flow) && !READ_ONCE(flow->rx.stalled) &&
	       !rdsx_flow_watched(flow);
}

static bool rdsx_tuned_ask_to_close(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;

	if (!(session->features & RDSX_FEATURE_CLOSE))
		return false;
	if (!session->close)
		WRITE_ONCE(session->close, RDSX_CLOSE_ASK_DUE);
	return true;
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

/* Returns the type of frame to send next, or 0. */
static u8 rdsx_tuned_next_type(struct rdsx_flow *flow, bool hold)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_credits *credits = &session->tuned.credits;
	bool answer_due;

	if (unlikely(session->tuned.hello_due))
		return rdsx_credits_allow_control(credits) ? RDSX_TUNED_HELLO : 0;
	if (unlikely(!session->open))
		return 0;
	if ((session->map_due || session->map_word) && rdsx_credits_allow_control(credits))
		return RDSX_TUNED_CONGESTION;
	if (unlikely(session->tuned.no_socket) && rdsx_credits_allow_control(credits))
		return RDSX_TUNED_NO_SOCKET;
	if (unlikely(session->close || session->tuned.stay_due)) {
		u8 type = rdsx_tuned_next_close_type(flow);

		if (type)
			return type;
	}

	/* If a frame must go anyway, it takes along what was being held. */
	answer_due = session->ack_due || rdsx_credits_due(credits);
	if (session->close < RDSX_CLOSE_ASKED && !session->paused &&
	    rdsx_tuned_has_data(flow, hold && !answer_due)) {
		if (credits->ours.data)
			return RDSX_TUNED_DATA;
		if (!session->tuned.starved)
			rdsx_count(ib_tx_throttle);
		session->tuned.starved = true;
	}
	if (unlikely(session->tuned.returning) && credits->ours.data > RDSX_WINDOW_IDLE)
		return RDSX_TUNED_RETURN;
	/* An operation that has just come to the head may be waiting to be announced. */
	answer_due |= session->ack_due;
	return answer_due && rdsx_credits_allow_control(credits) ? RDSX_TUNED_ACK : 0;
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

static bool rdsx_tuned_send_lone(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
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

static bool rdsx_tuned_transmit(struct rdsx_flow *flow, bool hold)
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

/*
 * Whether a peer that has not restarted has dropped its record of what it received from us.
 * It does when our address has been another host's, and each time begins a new epoch.
 */
static bool rdsx_tuned_peer_forgot(struct rdsx_flow *flow, const struct rdsx_hello *hello)
{
	/* If its record is not for us now, it begins the next when it reads our HELLO. */
	u32 epoch = hello->epoch + (hello->seen != flow->identity.incarnation);
	bool forgot = (hello->features & RDSX_FEATURE_EPOCH) && flow->identity.peer_known &&
		      flow->identity.peer_incarnation == hello->incarnation &&
		      flow->identity.peer_epoch != epoch;

	flow->identity.peer_epoch = epoch;
	return forgot;
}

static noinline enum rdsx_wire_fault
rdsx_tuned_take_hello(struct rdsx_flow *flow, u64 ack, const u8 *body, u32 len)
{
	struct rdsx_session *session = &flow->session;
	enum rdsx_wire_fault fault;
	struct rdsx_hello hello;
	LIST_HEAD(done);
	bool exact, restarted, forgot;

	fault = rdsx_hello_decode(&hello, body, len);
	if (fault)
		return fault;
	if (hello.seen != flow->identity.incarnation)
		ack = 0;
	fault = rdsx_rx_take_ack(flow, ack);
	if (fault)
		return fault;

	exact = hello.seen == flow->identity.incarnation && !(hello.flags & RDSX_HELLO_DISCARDED);
	flow->rx.got_hello = true;
	restarted = rdsx_set_meet(flow, hello.boot_id ?: hello.incarnation, hello.flows);

	spin_lock(&flow->lock);
	rdsx_queue_drop_resends(flow, ack, RDS_RDMA_SUCCESS, &done);
	forgot = rdsx_tuned_peer_forgot(flow, &hello);
	if (forgot) {
		/* The first flow may have told of it long ago. */
		forgot = !flow->index || rdsx_stage_first(flow, RDSX_RESEND);
		rdsx_queue_lose_begun(flow, &done);
	}
	rdsx_flow_meet(flow, hello.incarnation, &done);
	rdsx_rdma_resolve(flow, ack, exact, hello.flags & RDSX_HELLO_BAD_ACCESS, &done);
	session->ack = flow->rx.kept.ack;
	session->last_sent = ack;
	session->tuned.peer_frame = min_t(u32, hello.max_frame, RDSX_BUF_SIZE);
	session->max_frame = session->tuned.peer_frame;
	session->features = hello.features & RDSX_FEATURES;
	session->tuned.hello_due |= !session->outgoing;
	spin_unlock(&flow->lock);
	if (forgot && !restarted)
		rdsx_flow_tell(flow, RDSX_PEER_RESTARTED);

	rdsx_queue_finish(flow, &done);
	rdsx_flow_kick(flow);
	return RDSX_WIRE_OK;
}

static u64 rdsx_tuned_map_word(void *range, u16 index)
{
	return rdsx_map_range_next(range, index);
}

static noinline enum rdsx_wire_fault
rdsx_tuned_take_map(struct rdsx_flow *flow, const u8 *body, u32 len)
{
	struct rdsx_map_range range;
	enum rdsx_wire_fault fault = rdsx_map_range_decode(&range, body, len);

	if (fault)
		return fault;
	if (rdsx_peer_map_replace(flow, range.first, range.end, rdsx_tuned_map_word, &range))
		rdsx_rx_break(flow, RDSX_FAIL_NO_RESOURCES);
	rdsx_net_count(flow, cong_update_received);
	return RDSX_WIRE_OK;
}

/* Takes from the front of @body as much as the message being received still lacks. */
static void rdsx_tuned_take_payload(struct rdsx_flow *flow, struct rdsx_recv_span *body)
{
	struct rdsx_recv_span part = *body;

	part.len = min_t(u32, body->len, flow->rx.envelope.len - flow->rx.offset);
	rdsx_rx_payload(flow, part);
	body->offset += part.len;
	body->len -= part.len;
}

static enum rdsx_wire_fault rdsx_tuned_take_data(struct rdsx_flow *flow,
						 const struct rdsx_tuned_header *header,
						 struct rdsx_recv_span body)
{
	const u8 *bytes = rdsx_buf_data(&body.from->buf);
	struct rdsx_rx *rx = &flow->rx;
	u64 seq = header->seq;

	if (unlikely(rx->window < RDSX_WINDOW_MIN))
		rdsx_window_set(flow, RDSX_WINDOW_MIN);
	if (rx->receiving != !!(header->flags & RDSX_TUNED_CONTINUES) ||
	    (rx->receiving && seq != rx->envelope.seq))
		return RDSX_WIRE_BAD_FRAGMENT;
	if (rx->receiving) {
		if (body.len < min3(rx->envelope.len - rx->offset, RDSX_TUNED_PIECE_MIN,
				    flow->link->max_frame - RDSX_TUNED_HEADER_LEN))
			return RDSX_WIRE_SHORT;
		rdsx_tuned_take_payload(flow, &body);
		seq++;
	} else if (!body.len) {
		return RDSX_WIRE_SHORT;
	}

	for (; body.len && !rx->broken; seq++) {
		enum rdsx_wire_fault fault;
		u32 len;

		fault = rdsx_record_decode(&rx->envelope, bytes + body.offset, body.len);
		if (unlikely(fault || !seq))
			return fault ?: RDSX_WIRE_BAD_FRAME;

		len = rdsx_record_len(&rx->envelope);
		body.offset += len;
		body.len -= len;
		rx->envelope.seq = seq;
		if (rdsx_rx_take_whole(flow, bytes + body.offset, body.len)) {
			body.offset += rx->envelope.len;
			body.len -= rx->envelope.len;
		} else {
			if (rx->envelope.options & RDSX_ENVELOPE_COOKIE)
				rdsx_keys_note_cookie(&flow->set->keys, rx->envelope.cookie,
						      rx->envelope.options &
						      RDSX_ENVELOPE_USE_ONCE);
			rdsx_rx_begin(flow, seq < rx->seen.next);
			rdsx_tuned_take_payload(flow, &body);
		}
	}
	return RDSX_WIRE_OK;
}

/* A RETURN frame hands back a data credit: shrinks the window, so its buffer is not reposted. */
static enum rdsx_wire_fault rdsx_tuned_take_return(struct rdsx_flow *flow)
{
	if (!(flow->session.features & RDSX_FEATURE_RETURN))
		return RDSX_WIRE_BAD_FRAME;
	rdsx_window_set(flow, RDSX_WINDOW_IDLE);
	return RDSX_WIRE_OK;
}

/* A CLOSE is the peer's answer if we have asked, and else its own offer. A STAY declines ours. */
static enum rdsx_wire_fault rdsx_tuned_take_close(struct rdsx_flow *flow, u8 type)
{
	struct rdsx_session *session = &flow->session;
	enum rdsx_wire_fault fault = RDSX_WIRE_OK;
	bool asked;

	spin_lock(&flow->lock);
	asked = session->close == RDSX_CLOSE_ASKED;
	if (!(session->features & RDSX_FEATURE_CLOSE) || session->close > RDSX_CLOSE_ASKED ||
	    (type == RDSX_TUNED_STAY && !asked))
		fault = RDSX_WIRE_BAD_FRAME;
	else if (type == RDSX_TUNED_STAY)
		WRITE_ONCE(session->close, RDSX_CLOSE_NONE);
	else if (asked)
		rdsx_link_fail(flow->link, RDSX_FAIL_IDLE);
	else if (rdsx_tuned_may_close(flow))
		WRITE_ONCE(session->close, RDSX_CLOSE_AGREE_DUE);
	else
		session->tuned.stay_due = true;
	spin_unlock(&flow->lock);
	return fault;
}

static enum rdsx_wire_fault rdsx_tuned_take_credits(struct rdsx_flow *flow,
						    const struct rdsx_tuned_header *header)
{
	/* No lock: senders only raise the granted credits, and before the peer can spend them. */
	struct rdsx_credit_pair allowed = data_race(flow->session.tuned.credits.theirs);
	struct rdsx_rx_summary *summary = &flow->rx.summary;

	if (rdsx_tuned_spends_data(header->type)) {
		if (summary->spent.data >= allowed.data)
			return RDSX_WIRE_BAD_FRAME;
		summary->spent.data++;
	} else {
		if (summary->spent.control >= allowed.control)
			return RDSX_WIRE_BAD_FRAME;
		summary->spent.control++;
	}
	summary->granted.data += header->data_credits;
	summary->granted.control += header->control_credits;
	WRITE_ONCE(flow->rx.peer_bulk, header->flags & RDSX_TUNED_BULK);
	summary->large = header->flags & RDSX_TUNED_LARGE;
	summary->starved |= !!(header->flags & RDSX_TUNED_STARVED);
	if (header->flags & RDSX_TUNED_ACK_NOW) {
		summary->ack_now = true;
		rdsx_net_count(flow, recv_ack_required);
	}
	return RDSX_WIRE_OK;
}

static enum rdsx_wire_fault rdsx_tuned_receive(struct rdsx_flow *flow, struct rdsx_recv_span frame)
{
	const u8 *bytes = rdsx_buf_data(&frame.from->buf);
	struct rdsx_tuned_header header;
	enum rdsx_wire_fault fault;
	struct rdsx_recv_span body;
	bool hello;

	fault = rdsx_tuned_decode(&header, bytes, frame.len);
	if (unlikely(fault))
		return fault;
	hello = header.type == RDSX_TUNED_HELLO;
	if (unlikely(hello == flow->rx.got_hello))
		return RDSX_WIRE_BAD_FRAME;

	body = (struct rdsx_recv_span){
		frame.from, RDSX_TUNED_HEADER_LEN, frame.len - RDSX_TUNED_HEADER_LEN
	};
	fault = rdsx_tuned_take_credits(flow, &header);
	if (unlikely(hello))
		return fault ?: rdsx_tuned_take_hello(flow, header.ack, bytes + body.offset,
						      body.len);
	fault = fault ?: rdsx_rx_take_ack(flow, header.ack);
	if (unlikely(fault))
		return fault;

	/* Only a peer that has had our HELLO sends anything else. */
	if (unlikely(flow->rx.hello_flags))
		WRITE_ONCE(flow->rx.hello_flags, 0);

	if (header.type == RDSX_TUNED_DATA)
		return rdsx_tuned_take_data(flow, &header, body);
	if (header.type == RDSX_TUNED_CONGESTION)
		return rdsx_tuned_take_map(flow, bytes + body.offset, body.len);
	if (header.type == RDSX_TUNED_RETURN)
		return rdsx_tuned_take_return(flow);
	if (unlikely(header.type == RDSX_TUNED_NO_SOCKET))
		return rdsx_no_socket_take(flow, bytes + body.offset, body.len);
	if (unlikely(header.type != RDSX_TUNED_ACK))
		return rdsx_tuned_take_close(flow, header.type);
	rdsx_count(ib_ack_received);
	return RDSX_WIRE_OK;
}

/* The flag for large frames speaks of the receives behind the credits, so it changes with them. */
static void rdsx_tuned_settle(struct rdsx_flow *flow)
{
	const struct rdsx_rx_summary *summary = &flow->rx.summary;
	struct rdsx_session *session = &flow->session;
	const struct rdsx_link *link = flow->link;

	rdsx_credits_settle(&session->tuned.credits, summary->spent, summary->granted,
			    link->receives);
	session->tuned.credits.withheld = flow->rx.stalled;
	session->tuned.large = link->large_receives && link->large_receives >= link->receives;
	if (summary->frames && (session->features & RDSX_FEATURE_LARGE))
		session->max_frame = summary->large ? RDSX_LARGE_BUF_SIZE :
						      session->tuned.peer_frame;
}

/* Who the peer is shows only in its HELLO. */
static void rdsx_tuned_start(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_session *session = &flow->session;

	rdsx_window_set(flow, RDSX_WINDOW_MIN);
	rdsx_credits_init(&session->tuned.credits);
	session->tuned.hello_due = session->outgoing;
	session->packs = true;
}

static void rdsx_tuned_end(struct rdsx_flow *flow)
{
	rdsx_window_set(flow, 0);
	rdsx_no_socket_forget(flow);
}

static bool rdsx_tuned_can_probe(struct rdsx_flow *flow)
{
	return flow->session.features & RDSX_FEATURE_HEARTBEAT;
}

static bool rdsx_tuned_beat(struct rdsx_flow *flow, u32 ms)
{
	struct rdsx_tuned_session *tuned = &flow->session.tuned;

	tuned->returning = tuned->quiet_ms >= RDSX_RETURN_AFTER_MS &&
			   (flow->session.features & RDSX_FEATURE_RETURN);
	if (tuned->quiet_ms < RDSX_RETURN_AFTER_MS)
		tuned->quiet_ms += ms;
	return tuned->returning;
}

const struct rdsx_proto rdsx_tuned_proto = {
	.name		= "tuned",
	.start		= rdsx_tuned_start,
	.end		= rdsx_tuned_end,
	.transmit	= rdsx_tuned_transmit,
	.send_lone	= rdsx_tuned_send_lone,
	.receive	= rdsx_tuned_receive,
	.no_socket	= rdsx_no_socket_note,
	.refill		= rdsx_window_refill,
	.settle		= rdsx_tuned_settle,
	.can_probe	= rdsx_tuned_can_probe,
	.beat		= rdsx_tuned_beat,
	.ask_to_close	= rdsx_tuned_ask_to_close,
};
