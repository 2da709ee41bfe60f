// SPDX-License-Identifier: GPL-2.0-only
/* The tuned protocol, with an account of the node's credits. */
#include "wirepeer.h"

#define CONTROL_WINDOW	4
#define MAX_WINDOW	123
#define MAP_WORDS	(MAP_BYTES / 8)

enum { TYPE = 0, FLAGS = 1, CHECKSUM = 2, DATA_GRANT = 4, CONTROL_GRANT = 6, ZERO = 7 };
enum { ACK = 8, SEQ = 16 };

struct tuned tuned = { .window = 8 };

/* All of this is for the present QP. */
static struct {
	uint64_t received;
	bool initiator, sent_hello, have_hello, have_map;
} qp;

void tuned_seal(uint8_t *frame)
{
	put_be(frame + CHECKSUM, 2, 0);
	put_be(frame + CHECKSUM, 2, inet_checksum(frame, TUNED_HEADER));
}

static bool can_send_data(void)
{
	return link_can_send() && tuned.data > 0;
}

static bool can_send_control(void)
{
	return link_can_send() && tuned.control > (tuned.node_control < CONTROL_WINDOW ? 0 : 1);
}

static int data_owed(void)
{
	return tuned.window > tuned.node_data ? tuned.window - tuned.node_data : 0;
}

void tuned_header(uint8_t *frame, int type, int flags, uint64_t seq)
{
	if (type == TUNED_DATA) {
		PUMP_UNTIL(can_send_data());
		tuned.data--;
	} else {
		PUMP_UNTIL(can_send_control());
		tuned.control--;
	}
	if (!peer.hold_acks)
		peer.ack_sent = peer.seen;

	memset(frame, 0, TUNED_HEADER);
	frame[TYPE] = type;
	frame[FLAGS] = flags;
	put_be(frame + DATA_GRANT, 2, data_owed());
	tuned.node_data += data_owed();
	frame[CONTROL_GRANT] = tuned.withhold_control ? 0 : CONTROL_WINDOW - tuned.node_control;
	tuned.node_control += frame[CONTROL_GRANT];
	put_be(frame + ACK, 8, peer.ack_sent);
	put_be(frame + SEQ, 8, seq);
	tuned_seal(frame);
	qp.sent_hello = true;
}

void tuned_post(uint8_t *frame, const uint8_t *end, int type, int flags, uint64_t seq)
{
	tuned_header(frame, type, flags, seq);
	link_send(frame, end - frame);
}

uint8_t *tuned_record(uint8_t *at, uint16_t dport, int flags, uint32_t len)
{
	put_be(at, 2, OUR_PORT);
	put_be(at + 2, 2, dport);
	at[4] = flags;
	put_be(at + 5, 3, len);
	return at + TUNED_RECORD;
}

static void tuned_send(uint64_t seq, uint16_t dport, const void *data, size_t len, bool again)
{
	uint8_t frame[MAX_FRAME], *at = tuned_record(frame + TUNED_HEADER, dport, 0, len);
	size_t done = 0;
	int flags = 0;

	(void)again;
	do {
		size_t part = least(len - done, frame + tuned.node_frame - at);

		memcpy(at, (const uint8_t *)data + done, part);
		done += part;
		PUMP_UNTIL(can_send_data());
		if (done == len)
			flags |= TUNED_ACK_NOW;
		else if (tuned.data == 1)
			flags |= TUNED_STARVED;
		tuned_post(frame, at + part, TUNED_DATA, flags, seq);
		at = frame + TUNED_HEADER;
		flags = TUNED_CONTINUES;
	} while (done < len);
}

/* A word holds its ports from the least significant bit up, and the map is kept as bytes. */
static void reverse_word(uint8_t *to, const uint8_t *from)
{
	for (int i = 0; i < 8; i++)
		to[i] = from[7 - i];
}

static void tuned_send_map(void)
{
	uint8_t frame[MAX_FRAME], *at = frame + TUNED_HEADER + 4;

	put_be(at - 4, 2, 0);
	put_be(at - 2, 2, MAP_WORDS);
	for (int word = 0; word < MAP_WORDS; word++) {
		if (!get_be(peer.our_map + 8 * word, 8))
			continue;
		put_be(at, 2, word);
		reverse_word(at + 2, peer.our_map + 8 * word);
		at += 10;
	}
	tuned_post(frame, at, TUNED_CONGESTION, 0, 0);
}

static void tuned_answer(void)
{
	bool ack_due = !peer.hold_acks && peer.ack_sent < peer.seen;
	bool data_due = data_owed() && 2 * data_owed() >= tuned.window;
	bool control_due = CONTROL_WINDOW - tuned.node_control >= 2;
	uint8_t frame[TUNED_HEADER];

	if (qp.sent_hello && qp.have_hello && (ack_due || data_due || control_due) &&
	    !tuned.withhold_control && can_send_control())
		tuned_post(frame, frame + TUNED_HEADER, TUNED_ACK, 0, 0);
}

static void take_hello(const uint8_t *body, size_t len)
{
	uint64_t incarnation = get_be(body, 8);

	CHECK(len >= TUNED_HELLO_BODY);
	CHECK(incarnation);
	if (tuned.node_incarnation)
		CHECK(incarnation == tuned.node_incarnation);
	tuned.node_incarnation = incarnation;
	tuned.node_frame = get_be(body + 16, 4);
	CHECK_EQ(tuned.node_frame, 16384);
	/* The node begins an epoch when it first meets a peer, and never goes back. */
	CHECK(get_be(body + 28, 4) || !get_be(body + 8, 8));
	CHECK(get_be(body + 28, 4) >= tuned.node_epoch);
	tuned.node_epoch = get_be(body + 28, 4);
	qp.have_hello = true;
}

static void take_congestion(const uint8_t *body, size_t len)
{
	unsigned int next = get_be(body, 2), end = get_be(body + 2, 2);

	CHECK(len >= 4 && (len - 4) % 10 == 0);
	CHECK(next <= end && end <= MAP_WORDS);
	memset(peer.node_map + 8 * next, 0, 8 * (end - next));
	for (size_t at = 4; at < len; at += 10) {
		unsigned int word = get_be(body + at, 2);

		CHECK(word >= next && word < end);
		CHECK(get_be(body + at + 2, 8));
		reverse_word(peer.node_map + 8 * word, body + at + 2);
		next = word + 1;
	}
	qp.have_map |= end == MAP_WORDS;
}

static void take_no_socket(const uint8_t *body, size_t len)
{
	CHECK(tuned.features & FEATURE_NO_SOCKET);
	CHECK(len && len % 8 == 0 && len <= 256 * 8);
	for (size_t at = 0; at < len; at += 8) {
		CHECK_EQ(get_be(body + at, 2), OUR_PORT);
		CHECK(get_be(body + at + 2, 2) >= UNBOUND_PORT);
		CHECK(get_be(body + at + 4, 4));
		tuned.no_socket += get_be(body + at + 4, 4);
	}
}

static size_t take_payload(const uint8_t *data, size_t len)
{
	struct datagram *whole;

	len = least(len, peer.partial->len - peer.partial->filled);
	whole = datagram_add(data, len);
	if (whole) {
		CHECK(whole->seq > qp.received);
		qp.received = whole->seq;
		inbox_put(whole);
	}
	return len;
}

static void take_data(const uint8_t *at, const uint8_t *end, int flags, uint64_t seq)
{
	CHECK(at < end);
	CHECK_EQ(!!(flags & TUNED_CONTINUES), !!peer.partial);
	if (peer.partial) {
		size_t len;

		CHECK(peer.partial->seq == seq++);
		len = take_payload(at, end - at);
		CHECK(!peer.partial || len >= 4096);
		at += len;
	}
	/* An ack that had no control credit. */
	if (link_is_iwarp() && end - at == TUNED_RECORD && at[4] == RECORD_SILENT) {
		CHECK(seq > qp.received && !get_be(at + 5, 3) && !(flags & TUNED_ACK_NOW));
		qp.received = seq;
		peer.seen = seq;
		return;
	}
	while (at < end) {
		CHECK(end - at >= TUNED_RECORD);
		/* Echoes and pongs have no options. */
		CHECK_EQ(at[4], 0);
		datagram_begin(seq++, get_be(at, 2), get_be(at + 2, 2), get_be(at + 5, 3), 0);
		at += TUNED_RECORD;
		at += take_payload(at, end - at);
	}
}

static void take_credits(const uint8_t *frame)
{
	if (frame[TYPE] == TUNED_DATA) {
		if (--tuned.node_data < 0)
			FAIL("the node sent DATA without a credit");
	} else {
		if (--tuned.node_control < 0)
			FAIL("the node sent a frame of type %d without a credit", frame[TYPE]);
		if (!tuned.node_control && !frame[CONTROL_GRANT])
			FAIL("the node spent its last control credit and granted none");
	}
	tuned.node_starved |= frame[FLAGS] & TUNED_STARVED;
	tuned.data += get_be(frame + DATA_GRANT, 2);
	tuned.control += frame[CONTROL_GRANT];
	CHECK(tuned.data <= MAX_WINDOW);
	CHECK(tuned.control <= CONTROL_WINDOW + !qp.sent_hello);
}

static void tuned_receive(const uint8_t *frame, size_t len)
{
	uint64_t ack = get_be(frame + ACK, 8), seq = get_be(frame + SEQ, 8);
	const uint8_t *body = frame + TUNED_HEADER;

	peer.frames++;
	CHECK(len >= TUNED_HEADER);
	CHECK_EQ(inet_checksum(frame, TUNED_HEADER), 0);
	CHECK_EQ(frame[ZERO], 0);
	CHECK_EQ(frame[TYPE] == TUNED_HELLO, !qp.have_hello);
	CHECK_EQ(frame[TYPE] == TUNED_DATA, seq != 0);
	/* The connecting side speaks first, and neither says more without the other's HELLO. */
	CHECK(qp.sent_hello || (frame[TYPE] == TUNED_HELLO && !qp.initiator));
	take_credits(frame);

	switch (frame[TYPE]) {
	case TUNED_HELLO:
		take_hello(body, len - TUNED_HEADER);
		if (get_be(body + 8, 8) != tuned.incarnation)
			return;
		break;
	case TUNED_DATA:
		take_data(body, frame + len, frame[FLAGS], seq);
		break;
	case TUNED_ACK:
		CHECK_EQ(len, TUNED_HEADER);
		break;
	case TUNED_CONGESTION:
		take_congestion(body, len - TUNED_HEADER);
		break;
	case TUNED_NO_SOCKET:
		take_no_socket(body, len - TUNED_HEADER);
		break;
	default:
		FAIL("a frame of type %d", frame[TYPE]);
	}
	if (ack >= peer.next_seq)
		FAIL("ack %#lx is for a datagram that was never sent", ack);
	if (ack > peer.acked)
		peer.acked = ack;
}

void tuned_hello_body(uint8_t *body)
{
	memset(body, 0, TUNED_HELLO_BODY);
	put_be(body, 8, tuned.incarnation);
	put_be(body + 8, 8, tuned.node_incarnation);
	put_be(body + 16, 4, TUNED_MIN_FRAME);
	put_be(body + 20, 4, tuned.features);
}

static void tuned_start(bool initiator, bool greet)
{
	uint8_t frame[TUNED_HEADER + TUNED_HELLO_BODY];

	memset(&qp, 0, sizeof(qp));
	qp.initiator = initiator;
	tuned.data = 0;
	tuned.control = 1;
	tuned.node_data = 0;
	tuned.node_control = 1;
	if (!greet)
		return;

	if (!initiator)
		PUMP_UNTIL(qp.have_hello);
	tuned_hello_body(frame + TUNED_HEADER);
	tuned_post(frame, frame + sizeof(frame), TUNED_HELLO, 0, 0);
	PUMP_UNTIL(qp.have_hello);
	tuned_send_map();
	PUMP_UNTIL(qp.have_map);
}

const struct protocol tuned_protocol = {
	.start = tuned_start,
	.receive = tuned_receive,
	.answer = tuned_answer,
	.can_send = can_send_data,
	.send = tuned_send,
	.send_map = tuned_send_map,
};
