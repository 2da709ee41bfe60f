// SPDX-License-Identifier: GPL-2.0-only
/* The tuned protocol's receiving half: checking each frame, and acting on it. */
#include "flow/congestion.h"
#include "flow/doubt.h"
#include "flow/queue.h"
#include "flow/rx.h"
#include "proto/framed.h"
#include "proto/no_socket.h"
#include "proto/rails.h"
#include "proto/tuned.h"
#include "proto/window.h"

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

	/* A peer without epochs is unaware that RoCE and InfiniBand adapters can discard frames. */
	if (!(hello.features & RDSX_FEATURE_EPOCH) &&
	    !rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS))
		hello.flags |= RDSX_HELLO_DISCARDED | RDSX_HELLO_WILL_DISCARD;
	exact = hello.seen == flow->identity.incarnation && !(hello.flags & RDSX_HELLO_DISCARDED);
	flow->rx.got_hello = true;
	restarted = rdsx_set_meet(flow, hello.boot_id ?: hello.incarnation, hello.flows,
				  hello.features);

	spin_lock(&flow->lock);
	rdsx_queue_drop_resends(flow, ack, RDS_RDMA_SUCCESS, &done);
	forgot = rdsx_tuned_peer_forgot(flow, &hello);
	if (forgot) {
		/* The first flow may have told of it long ago. */
		forgot = !flow->index || rdsx_stage_first(flow, RDSX_RESEND);
		rdsx_queue_lose_begun(flow, &done);
	}
	session->features = hello.features & RDSX_FEATURES;
	session->framed.peer_tag = hello.tag;
	session->peer_discards = hello.flags & RDSX_HELLO_WILL_DISCARD;
	rdsx_flow_meet(flow, hello.incarnation, &done);
	rdsx_rdma_resolve(flow, ack, exact, hello.flags & RDSX_HELLO_BAD_ACCESS, &done);
	session->ack = flow->rx.kept.ack;
	session->last_sent = ack;
	/* An ack from the peer's last life must not pass for that of the next WRITE. */
	flow->tx.acked = ack;
	session->tuned.peer_frame = min_t(u32, hello.max_frame, RDSX_BUF_SIZE);
	session->max_frame = session->tuned.peer_frame;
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

static void rdsx_tuned_note_cookie(struct rdsx_flow *flow, const struct rdsx_envelope *envelope)
{
	rdsx_keys_note_cookie(&flow->set->keys,
			      rdsx_key_id(envelope->cookie, rdsx_cookie_tag(envelope->cookie)),
			      envelope->options & RDSX_ENVELOPE_USE_ONCE);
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
				rdsx_tuned_note_cookie(flow, &rx->envelope);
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

/* Takes a frame of any @type but HELLO and DATA. */
static noinline enum rdsx_wire_fault rdsx_tuned_take_other(struct rdsx_flow *flow, u8 type,
							   const u8 *body, u32 len)
{
	switch (type) {
	case RDSX_TUNED_ACK:
		rdsx_count(ib_ack_received);
		return RDSX_WIRE_OK;
	case RDSX_TUNED_CONGESTION:
		return rdsx_tuned_take_map(flow, body, len);
	case RDSX_TUNED_RETURN:
		return rdsx_tuned_take_return(flow);
	case RDSX_TUNED_NO_SOCKET:
		return rdsx_no_socket_take(flow, body, len);
	case RDSX_TUNED_ADDRESSES:
	case RDSX_TUNED_MOVE:
		return rdsx_rails_take(flow, type, body, len);
	case RDSX_TUNED_REQUEST:
	case RDSX_TUNED_RESPONSE:
	case RDSX_TUNED_CONTROL_RESPONSE:
		if (flow->rx.window < RDSX_WINDOW_MIN)
			rdsx_window_set(flow, RDSX_WINDOW_MIN);
		return rdsx_framed_take(flow, type, body, len);
	default:
		return rdsx_tuned_take_close(flow, type);
	}
}

/* &rdsx_proto.receive. */
enum rdsx_wire_fault rdsx_tuned_receive(struct rdsx_flow *flow, struct rdsx_recv_span frame)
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
	return rdsx_tuned_take_other(flow, header.type, bytes + body.offset, body.len);
}
