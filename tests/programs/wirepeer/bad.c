// SPDX-License-Identifier: GPL-2.0-only
/*
 * Malformed requests and frames. Each is aimed at the echo port, and each case
 * ends with a good datagram: its echo is the first unless something got through.
 */
#include "wirepeer.h"

static uint8_t frame[MAX_FRAME];
static uint8_t *const body = frame + TUNED_HEADER;

static void begin_without_hello(void)
{
	struct private_data request;

	peer_init();
	request = pd_ours();
	peer_request(&request);
	peer_start(true, false);
}

static void expect_health(void)
{
	peer_connect();
	round_trip(100);
	peer_finish();
}

static void await_break(uint64_t bad_seq)
{
	peer.may_break = true;
	PUMP_UNTIL(!link_is_up());
	link_close();
	peer_connect();
	if (peer.acked >= bad_seq)
		FAIL("the bad datagram was acknowledged");
}

static void expect_break(void)
{
	await_break(1);
	round_trip(100);
	peer_finish();
}

/* Requests */

static void expect_refusal(const struct private_data *request)
{
	peer_expect_reject(request);
	expect_health();
}

static void forge_address(int which)
{
	struct private_data request;

	peer_init();
	request = pd_ours();
	request.bytes[(which + 1) * pd_address_len() - 1] ^= 0x40;
	expect_refusal(&request);
}

CASE(forged_sender)
{
	forge_address(0);
}

CASE(forged_receiver)
{
	forge_address(1);
}

CASE(short_request)
{
	struct private_data request;

	peer_init();
	request = pd_ours();
	request.len = pd_address_len();
	expect_refusal(&request);
}

/* For iWARP. */
CASE(unmarked_request)
{
	struct private_data request;

	peer_init();
	request = pd_ours();
	put_be(pd_field(&request, PD_MARK), 4, 0);
	expect_refusal(&request);
}

/* Either protocol */

/* Builds a frame that announces @len bytes and holds @part. Returns its length. */
static size_t build(uint32_t len, size_t part)
{
	struct legacy_header header = legacy_next(len);
	const uint8_t *data = payload(header.seq, part);

	if (!peer.tuned) {
		PUMP_UNTIL(link_can_send());
		return legacy_build(frame, &header, data, part);
	}
	memcpy(tuned_record(body, ECHO_PORT, 0, len), data, part);
	tuned_header(frame, TUNED_DATA, TUNED_ACK_NOW, header.seq);
	return TUNED_HEADER + TUNED_RECORD + part;
}

static void seal(void)
{
	if (peer.tuned)
		tuned_seal(frame);
	else
		legacy_seal(frame);
}

CASE(empty_frame)
{
	peer_begin();
	build(0, 0);
	link_send(frame, 0);
	expect_break();
}

CASE(short_header)
{
	peer_begin();
	build(0, 0);
	link_send(frame, (peer.tuned ? TUNED_HEADER : LEGACY_HEADER) - 1);
	expect_break();
}

CASE(bad_checksum)
{
	size_t len;

	peer_begin();
	len = build(64, 64);
	/* The low byte of the number. */
	frame[peer.tuned ? 23 : 7] ^= 1;
	link_send(frame, len);
	expect_break();
}

/* One byte more than a frame may hold. */
CASE(long_frame)
{
	size_t len;

	peer_begin();
	len = peer.tuned ? tuned.node_frame - TUNED_HEADER - TUNED_RECORD : LEGACY_FRAGMENT;
	link_send(frame, build(len + 1, len + 1));
	expect_break();
}

/* More than any receive buffer holds. */
CASE(huge_frame)
{
	peer_begin();
	link_send(frame, build(30000, 30000));
	expect_break();
}

CASE(long_message)
{
	peer_begin();
	link_send(frame, build(MAX_DATAGRAM + 1, 4096));
	expect_break();
}

CASE(huge_message)
{
	peer_begin();
	link_send(frame, build(UINT32_MAX, 4096));
	expect_break();
}

CASE(bad_ack)
{
	size_t len;

	peer_begin();
	len = build(64, 64);
	put_be(frame + 8, 8, UINT64_MAX - 1);
	seal();
	link_send(frame, len);
	expect_break();
}

/* Sends the first 4096 of 5000 bytes, and builds the frame that holds the rest. */
static size_t build_second_fragment(void)
{
	uint64_t seq = peer.next_seq;

	link_send(frame, build(5000, 4096));
	if (!peer.tuned) {
		PUMP_UNTIL(link_can_send());
		return LEGACY_HEADER + 904;
	}
	tuned_header(frame, TUNED_DATA, TUNED_CONTINUES, seq);
	return TUNED_HEADER + 904;
}

static void mismatch(int legacy_offset, int tuned_offset, uint8_t bits)
{
	size_t len;

	peer_begin();
	len = build_second_fragment();
	frame[peer.tuned ? tuned_offset : legacy_offset] ^= bits;
	seal();
	link_send(frame, len);
	expect_break();
}

CASE(fragment_number)
{
	mismatch(7, 23, 1);
}

CASE(short_fragment)
{
	size_t len;

	peer_begin();
	len = build_second_fragment();
	link_send(frame, len - 1);
	expect_break();
}

/* Not a fault: a partial message dies with its QP. */
CASE(abandoned_message)
{
	peer_begin();
	link_send(frame, build(5000, 4096));
	PUMP_UNTIL(link_is_idle());
	link_close();
	expect_health();
}

/* Legacy only */

CASE(fragment_length)
{
	mismatch(19, 0, 8);
}

CASE(fragment_port)
{
	mismatch(21, 0, 1);
}

CASE(short_payload)
{
	peer_begin();
	link_send(frame, build(64, 63));
	expect_break();
}

/* Tuned only */

CASE(missing_continuation)
{
	mismatch(0, 1, TUNED_CONTINUES);
}

/* Sends a good frame with one field changed. */
static void spoil(int offset, int bytes, uint64_t value)
{
	size_t len;

	peer_begin();
	len = build(64, 64);
	put_be(frame + offset, bytes, value);
	seal();
	link_send(frame, len);
	expect_break();
}

CASE(stray_continuation)
{
	spoil(1, 1, TUNED_CONTINUES);
}

CASE(unknown_type)
{
	spoil(0, 1, 9);
}

static void send_no_socket(uint32_t features, size_t len)
{
	tuned.features = features;
	peer_begin();
	memset(body, 1, len);
	tuned_post(frame, body + len, TUNED_NO_SOCKET, 0, 0);
	expect_break();
}

CASE(no_socket_not_agreed)
{
	send_no_socket(0, 8);
}

CASE(no_socket_too_many)
{
	send_no_socket(FEATURE_NO_SOCKET, 257 * 8);
}

CASE(number_zero)
{
	spoil(16, 8, 0);
}

CASE(unknown_record_flag)
{
	spoil(TUNED_HEADER + 4, 1, 0x80);
}

CASE(zero_checksum)
{
	size_t len;

	peer_begin();
	len = build(64, 64);
	/* Zero may happen to be right; an ignored flag changes that. */
	if (!get_be(frame + 2, 2))
		frame[1] |= 0x80;
	put_be(frame + 2, 2, 0);
	link_send(frame, len);
	expect_break();
}

CASE(short_options)
{
	peer_begin();
	tuned_post(frame, tuned_record(body, ECHO_PORT, RECORD_COOKIE, 0) + 7, TUNED_DATA, 0,
		   peer.next_seq++);
	expect_break();
}

/* The whole datagram in front of the short record is kept. */
CASE(short_record)
{
	uint64_t seq;
	size_t len;

	peer_begin();
	seq = peer.next_seq;
	len = build(64, 64);
	tuned_record(frame + len, ECHO_PORT, 0, 0);
	peer.next_seq++;
	peer.hold_acks = true;
	link_send(frame, len + TUNED_RECORD - 1);
	await_break(seq + 1);
	expect_echo(seq, 64);
	/* The echo may have gone out on the old QP as well. */
	peer.hold_acks = false;
	peer.next_seq++;
	send_numbered(ECHO_PORT, 100);
	PUMP_UNTIL(peer.inbox);
	if (peer.inbox->len == 64)
		expect_echo(seq, 64);
	expect_echo(seq + 3, 100);
	peer_finish();
}

static void bad_congestion(unsigned int first, unsigned int end, unsigned int word, size_t len)
{
	peer_begin();
	put_be(body, 2, first);
	put_be(body + 2, 2, end);
	put_be(body + 4, 2, word);
	put_be(body + 6, 8, 1);
	tuned_post(frame, body + len, TUNED_CONGESTION, 0, 0);
	expect_break();
}

CASE(congestion_range)
{
	bad_congestion(0, 1025, 1024, 14);
}

CASE(congestion_index)
{
	bad_congestion(0, 1024, 65535, 14);
}

CASE(congestion_length)
{
	bad_congestion(0, 1024, 0, 13);
}

CASE(missing_hello)
{
	begin_without_hello();
	tuned_post(frame, body, TUNED_ACK, 0, 0);
	expect_break();
}

CASE(second_hello)
{
	peer_begin();
	tuned_hello_body(body);
	tuned_post(frame, body + TUNED_HELLO_BODY, TUNED_HELLO, 0, 0);
	expect_break();
}

static void bad_hello(int offset, int bytes, uint64_t value, size_t len)
{
	begin_without_hello();
	tuned_hello_body(body);
	put_be(body + offset, bytes, value);
	tuned_post(frame, body + len, TUNED_HELLO, 0, 0);
	expect_break();
}

CASE(short_hello)
{
	bad_hello(0, 0, 0, TUNED_HELLO_BODY - 1);
}

CASE(hello_without_incarnation)
{
	bad_hello(0, 8, 0, TUNED_HELLO_BODY);
}

CASE(hello_small_frames)
{
	bad_hello(16, 4, 4095, TUNED_HELLO_BODY);
}

/*
 * With no control credit of its own the node cannot grant any, so our data
 * credits run out whatever it does. The frame after that has none.
 */
CASE(no_credit)
{
	uint64_t seq;

	begin_without_hello();
	tuned_hello_body(body);
	tuned_header(frame, TUNED_HELLO, 0, 0);
	put_be(frame + 4, 3, 0);
	tuned_seal(frame);
	link_send(frame, TUNED_HEADER + TUNED_HELLO_BODY);
	tuned.window = 0;
	PUMP_UNTIL(tuned.data);

	seq = peer.next_seq + tuned.data;
	for (int left = tuned.data++; left >= 0; left--) {
		tuned_record(body, left ? UNBOUND_PORT : ECHO_PORT, 0, 0);
		tuned.node_control = 4;
		tuned_post(frame, body + TUNED_RECORD, TUNED_DATA, 0, peer.next_seq++);
	}
	tuned.window = 8;
	await_break(seq);
	round_trip(100);
	peer_finish();
}
