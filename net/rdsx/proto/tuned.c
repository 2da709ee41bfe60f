// SPDX-License-Identifier: GPL-2.0-only
/* The protocol between two rdsx nodes: large frames, packed with datagrams and paid by credits. */
#include "conn/conn.h"

static bool rdsx_tuned_spends_data(u8 type)
{
	return type == RDSX_TUNED_DATA || type == RDSX_TUNED_RETURN;
}

static void rdsx_tuned_fill_hello(struct rdsx_conn *conn, struct rdsx_frame *frame)
{
	const struct rdsx_link *link = conn->tx.session.link;
	struct rdsx_hello hello = {
		.incarnation = conn->incarnation,
		.seen = conn->peer_incarnation,
		.max_frame = link->max_frame,
		.features = RDSX_FEATURES,
		.flags = READ_ONCE(conn->rx.hello_flags),
		.epoch = conn->epoch,
	};

	rdsx_hello_encode(rdsx_frame_put(frame, RDSX_TUNED_HELLO_LEN), &hello);
	if (link->probe_len) {
		u32 padding = link->probe_len - frame->len;

		memset(rdsx_frame_put(frame, padding), 0, padding);
	}
	conn->tx.session.hello_due = false;
}

static void rdsx_tuned_fill_map(struct rdsx_conn *conn, struct rdsx_frame *frame)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	u8 *range = rdsx_frame_put(frame, RDSX_TUNED_RANGE_LEN);
	u32 room = min(rdsx_frame_room(frame), session->max_frame - frame->len);
	u16 index;

	if (!session->map_word)
		session->map_due = false;
	for (index = session->map_word; index < RDSX_MAP_WORDS; index++) {
		u64 word = READ_ONCE(conn->laddr->map->words[index]);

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
static struct rdsx_tx_msg *rdsx_tuned_add_record(struct rdsx_conn *conn, struct rdsx_frame *frame,
						 bool first)
{
	struct rdsx_tx_msg *message = rdsx_queue_peek(conn);
	struct rdsx_tx_session *session = &conn->tx.session;
	u32 len;

	if (!message)
		return NULL;
	len = rdsx_record_len(&message->envelope);
	if (len > rdsx_frame_room(frame) || len > session->max_frame - frame->len ||
	    (!first && (message->envelope.seq ?: conn->tx.next_seq) != session->last_sent + 1))
		return NULL;

	session->signal |= !list_empty(&conn->tx.messages[RDSX_UNACKED]) && first;
	rdsx_tx_begin(conn, message);
	if (unlikely(!(session->features & RDSX_FEATURE_KEYS)))
		message->envelope.options &= ~RDSX_ENVELOPE_USE_ONCE;
	rdsx_record_encode(rdsx_frame_put(frame, len), &message->envelope);
	return message;
}

/*
 * Between two messages of a frame: adds a run of small, plain ones, at a third of
 * the cost of adding each by itself. Returns whether one of them wants an ack.
 */
static bool rdsx_tuned_add_run(struct rdsx_conn *conn, struct rdsx_frame *frame)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	u32 room = min(rdsx_frame_room(frame), session->max_frame - frame->len), len;
	struct rdsx_tx_msg *message;
	bool ack_now = false;
	u8 *out;

	if (rdsx_stage_first(conn, RDSX_RESEND) || conn->tx.next_seq != session->last_sent + 1)
		return false;
	message = rdsx_queue_begin_run(conn, room, &len);
	if (!message)
		return false;

	out = rdsx_frame_put(frame, len);
	list_for_each_entry_from(message, rdsx_stage(conn, RDSX_UNACKED), node) {
		rdsx_record_encode(out, &message->envelope);
		memcpy(out + RDSX_TUNED_RECORD_LEN, message->bytes, message->envelope.len);
		out += RDSX_TUNED_RECORD_LEN + message->envelope.len;
		ack_now |= message->ack_now;
	}
	session->last_sent = conn->tx.next_seq - 1;
	return ack_now;
}

static void rdsx_tuned_fill_data(struct rdsx_conn *conn, struct rdsx_frame *frame,
				 struct rdsx_tuned_header *header)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_tx_msg *message = session->sending;

	if (message)
		header->flags |= RDSX_TUNED_CONTINUES;
	else
		message = rdsx_tuned_add_record(conn, frame, true);
	header->seq = message->envelope.seq;

	while (message && rdsx_tx_emit(conn, frame, session->max_frame - frame->len)) {
		if (message->ack_now)
			header->flags |= RDSX_TUNED_ACK_NOW;
		if (!rdsx_queue_head(conn))
			break;
		if (rdsx_tuned_add_run(conn, frame))
			header->flags |= RDSX_TUNED_ACK_NOW;
		message = rdsx_tuned_add_record(conn, frame, false);
	}
	if (header->flags & RDSX_TUNED_ACK_NOW)
		rdsx_count(send_ack_required);
}

/* With @hold, whether there is a full frame of data; otherwise, whether there is any. */
static bool rdsx_tuned_has_data(struct rdsx_conn *conn, bool hold)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	size_t bytes;

	rdsx_rdma_run(conn);
	if (!session->sending && !rdsx_queue_peek(conn))
		return false;
	/* RDMA that is queued behind held data would wait with it. */
	if (!hold || conn->tx.nr_reqs || !list_empty(&conn->tx.messages[RDSX_RESEND]))
		return true;

	bytes = RDSX_TUNED_HEADER_LEN + conn->tx.backlog;
	if (session->sending)
		bytes += session->sending->envelope.len - session->offset;
	return bytes >= session->max_frame;
}

/* Returns the type of frame to send next, or 0. */
static u8 rdsx_tuned_next_type(struct rdsx_conn *conn, bool hold)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_credits *credits = &session->credits;
	bool answer_due;

	if (unlikely(session->hello_due))
		return rdsx_credits_allow_control(credits) ? RDSX_TUNED_HELLO : 0;
	if (unlikely(!session->open))
		return 0;
	if ((session->map_due || session->map_word) && rdsx_credits_allow_control(credits))
		return RDSX_TUNED_CONGESTION;

	/* If a frame must go anyway, it takes along what was being held. */
	answer_due = session->ack_due || rdsx_credits_due(credits);
	if (rdsx_tuned_has_data(conn, hold && !answer_due)) {
		if (credits->ours.data)
			return RDSX_TUNED_DATA;
		if (!session->starved)
			rdsx_count(ib_tx_throttle);
		session->starved = true;
	}
	if (unlikely(session->returning) && credits->ours.data > RDSX_WINDOW_IDLE)
		return RDSX_TUNED_RETURN;
	/* An operation that has just come to the head may be waiting to be announced. */
	answer_due |= session->ack_due;
	return answer_due && rdsx_credits_allow_control(credits) ? RDSX_TUNED_ACK : 0;
}

static void rdsx_tuned_fill(struct rdsx_conn *conn, struct rdsx_frame *frame, u8 type)
{
	u8 *raw = rdsx_frame_put(frame, RDSX_TUNED_HEADER_LEN);
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_tuned_header header = { .type = type };
	struct rdsx_credit_pair grant;

	switch (type) {
	case RDSX_TUNED_DATA:
		header.flags = session->starved ? RDSX_TUNED_STARVED : 0;
		session->starved = false;
		session->returning = false;
		session->quiet_ms = 0;
		rdsx_tuned_fill_data(conn, frame, &header);
		break;
	case RDSX_TUNED_HELLO:
		rdsx_tuned_fill_hello(conn, frame);
		break;
	case RDSX_TUNED_CONGESTION:
		rdsx_tuned_fill_map(conn, frame);
		break;
	case RDSX_TUNED_ACK:
		rdsx_count(ib_ack_sent);
		break;
	}

	if (unlikely(session->beat_due))
		header.flags |= RDSX_TUNED_ACK_NOW;
	session->beat_due = false;
	if (session->bulk)
		header.flags |= RDSX_TUNED_BULK;
	session->bulk_told = session->bulk;
	grant = rdsx_credits_spend(&session->credits, rdsx_tuned_spends_data(type));
	header.data_credits = grant.data;
	header.control_credits = grant.control;
	header.ack = rdsx_tx_take_ack(conn);
	rdsx_tuned_encode(raw, &header);
}

/* With @hold, data that does not fill a frame stays behind. */
void rdsx_tuned_transmit(struct rdsx_conn *conn, bool hold)
{
	struct rdsx_link *link = conn->tx.session.link;
	struct rdsx_frame *frame = &conn->tx.session.frame;
	u8 type;

	while ((type = rdsx_tuned_next_type(conn, hold)) && link->ops->open_frame(link, frame)) {
		rdsx_tuned_fill(conn, frame, type);
		link->ops->add_frame(link, frame);
	}
}

/*
 * Whether a peer that has not restarted has dropped its record of what it received from us.
 * It does when our address has been another host's, and each time begins a new epoch.
 */
static bool rdsx_tuned_peer_forgot(struct rdsx_conn *conn, const struct rdsx_hello *hello)
{
	/* If its record is not for us now, it begins the next when it reads our HELLO. */
	u32 epoch = hello->epoch + (hello->seen != conn->incarnation);
	bool forgot = (hello->features & RDSX_FEATURE_EPOCH) && conn->met &&
		      conn->peer_incarnation == hello->incarnation && conn->peer_epoch != epoch;

	conn->peer_epoch = epoch;
	return forgot;
}

static enum rdsx_wire_fault rdsx_tuned_take_hello(struct rdsx_conn *conn, u64 ack, const u8 *body,
						  u32 len)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	enum rdsx_wire_fault fault;
	struct rdsx_hello hello;
	LIST_HEAD(done);
	bool exact, restarted;

	fault = rdsx_hello_decode(&hello, body, len);
	if (fault)
		return fault;
	if (hello.seen != conn->incarnation)
		ack = 0;
	fault = rdsx_rx_take_ack(conn, ack);
	if (fault)
		return fault;

	exact = hello.seen == conn->incarnation && !(hello.flags & RDSX_HELLO_DISCARDED);
	conn->rx.got_hello = true;
	spin_lock(&conn->lock);
	rdsx_queue_drop_resends(conn, ack, RDS_RDMA_SUCCESS, &done);
	restarted = rdsx_tuned_peer_forgot(conn, &hello);
	if (restarted)
		rdsx_queue_lose_begun(conn, false, &done);
	restarted |= rdsx_conn_meet(conn, hello.incarnation, &done);
	rdsx_rdma_resolve(conn, exact ? ack : U64_MAX, hello.flags & RDSX_HELLO_BAD_ACCESS,
			  &done);
	session->ack = conn->rx.kept.ack;
	session->max_frame = min_t(u32, hello.max_frame, RDSX_BUF_SIZE);
	session->features = hello.features & RDSX_FEATURES;
	session->hello_due |= !conn->outgoing;
	spin_unlock(&conn->lock);
	if (restarted)
		rdsx_conn_tell(conn, RDSX_PEER_RESTARTED);

	rdsx_queue_finish(conn, &done);
	rdsx_conn_kick(conn);
	return RDSX_WIRE_OK;
}

static u64 rdsx_tuned_map_word(void *range, u16 index)
{
	return rdsx_map_range_next(range, index);
}

static enum rdsx_wire_fault rdsx_tuned_take_map(struct rdsx_conn *conn, const u8 *body, u32 len)
{
	struct rdsx_map_range range;
	enum rdsx_wire_fault fault = rdsx_map_range_decode(&range, body, len);

	if (!fault) {
		rdsx_peer_map_replace(conn, range.first, range.end, rdsx_tuned_map_word, &range);
		rdsx_count(cong_update_received);
	}
	return fault;
}

/* Takes from the front of @body as much as the message being received still lacks. */
static void rdsx_tuned_take_payload(struct rdsx_conn *conn, struct rdsx_recv_span *body)
{
	struct rdsx_recv_span part = *body;

	part.len = min_t(u32, body->len, conn->rx.envelope.len - conn->rx.offset);
	rdsx_rx_payload(conn, part);
	body->offset += part.len;
	body->len -= part.len;
}

static enum rdsx_wire_fault rdsx_tuned_take_data(struct rdsx_conn *conn,
						 const struct rdsx_tuned_header *header,
						 struct rdsx_recv_span body)
{
	const u8 *bytes = rdsx_buf_data(&body.from->buf);
	struct rdsx_rx *rx = &conn->rx;
	u64 seq = header->seq;

	if (unlikely(rx->window < RDSX_WINDOW_MIN))
		WRITE_ONCE(rx->window, RDSX_WINDOW_MIN);
	if (rx->receiving != !!(header->flags & RDSX_TUNED_CONTINUES) ||
	    (rx->receiving && seq != rx->envelope.seq))
		return RDSX_WIRE_BAD_FRAGMENT;
	if (rx->receiving) {
		if (body.len < min3(rx->envelope.len - rx->offset, RDSX_TUNED_PIECE_MIN,
				    conn->link->max_frame - RDSX_TUNED_HEADER_LEN))
			return RDSX_WIRE_SHORT;
		rdsx_tuned_take_payload(conn, &body);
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
		if (rdsx_rx_take_whole(conn, bytes + body.offset, body.len)) {
			body.offset += rx->envelope.len;
			body.len -= rx->envelope.len;
		} else {
			if (rx->envelope.options & RDSX_ENVELOPE_COOKIE)
				rdsx_keys_note_cookie(&conn->keys, rx->envelope.cookie,
						      rx->envelope.options &
						      RDSX_ENVELOPE_USE_ONCE);
			rdsx_rx_begin(conn, seq < rx->seen.next);
			rdsx_tuned_take_payload(conn, &body);
		}
	}
	return RDSX_WIRE_OK;
}

/* The frame has used up a buffer, which will not be replaced. */
static enum rdsx_wire_fault rdsx_tuned_take_return(struct rdsx_conn *conn)
{
	if (!(conn->tx.session.features & RDSX_FEATURE_RETURN))
		return RDSX_WIRE_BAD_FRAME;
	WRITE_ONCE(conn->rx.window, RDSX_WINDOW_IDLE);
	return RDSX_WIRE_OK;
}

static enum rdsx_wire_fault rdsx_tuned_take_credits(struct rdsx_conn *conn,
						    const struct rdsx_tuned_header *header)
{
	/* Senders only add to this, and do so before the peer can know. */
	struct rdsx_credit_pair allowed = data_race(conn->tx.session.credits.theirs);
	struct rdsx_rx_summary *summary = &conn->rx.summary;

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
	WRITE_ONCE(conn->rx.peer_bulk, header->flags & RDSX_TUNED_BULK);
	summary->starved |= !!(header->flags & RDSX_TUNED_STARVED);
	if (header->flags & RDSX_TUNED_ACK_NOW) {
		summary->ack_now = true;
		rdsx_count(recv_ack_required);
	}
	return RDSX_WIRE_OK;
}

enum rdsx_wire_fault rdsx_tuned_receive(struct rdsx_conn *conn, struct rdsx_recv_span frame)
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
	if (unlikely(hello == conn->rx.got_hello))
		return RDSX_WIRE_BAD_FRAME;

	body = (struct rdsx_recv_span){
		frame.from, RDSX_TUNED_HEADER_LEN, frame.len - RDSX_TUNED_HEADER_LEN
	};
	fault = rdsx_tuned_take_credits(conn, &header);
	if (unlikely(hello))
		return fault ?: rdsx_tuned_take_hello(conn, header.ack, bytes + body.offset,
						      body.len);
	fault = fault ?: rdsx_rx_take_ack(conn, header.ack);
	if (unlikely(fault))
		return fault;

	/* Only a peer that has had our HELLO sends anything else. */
	if (unlikely(conn->rx.hello_flags))
		WRITE_ONCE(conn->rx.hello_flags, 0);

	if (header.type == RDSX_TUNED_DATA)
		return rdsx_tuned_take_data(conn, &header, body);
	if (header.type == RDSX_TUNED_CONGESTION)
		return rdsx_tuned_take_map(conn, bytes + body.offset, body.len);
	if (header.type == RDSX_TUNED_RETURN)
		return rdsx_tuned_take_return(conn);
	rdsx_count(ib_ack_received);
	return RDSX_WIRE_OK;
}
