// SPDX-License-Identifier: GPL-2.0-only
/* Well-formed traffic in the tuned protocol. */
#include <stdio.h>

#include "wirepeer.h"

/* tuned.c checks the node's credits on every frame. Here they are scarce. */
CASE(credits)
{
	unsigned long frames;
	long long deadline;
	uint64_t seq;

	tuned.window = 0;
	peer_begin();
	CHECK_EQ(tuned.data, 4);
	seq = send_numbered(ECHO_PORT, 100000);
	PUMP_UNTIL(peer.acked >= seq);
	pump_for(300);
	tuned.window = 1;
	expect_echo(seq, 100000);
	CHECK(tuned.node_starved);

	/* Idle nodes fall silent. */
	deadline = now_ms() + DEADLINE_MS;
	do {
		CHECK(now_ms() < deadline);
		frames = peer.frames;
		pump_for(300);
	} while (peer.frames != frames);
	peer_finish();
}

/* On iWARP, where the status of each WRITE waits for an ack, those do not wait for a round trip. */
CASE(acks_outlast_control_credits)
{
	peer_begin();
	tuned.withhold_control = true;
	for (int i = 0; i < 16; i++) {
		uint64_t seq = send_numbered(UNBOUND_PORT, 8);

		PUMP_UNTIL(peer.acked == seq);
	}
	tuned.withhold_control = false;
	peer_finish();
}

static uint8_t *put_payload(uint8_t *at, uint64_t seq, size_t len, size_t from, size_t part)
{
	memcpy(at, payload(seq, len) + from, part);
	return at + part;
}

/* Several datagrams in a frame, options, and a payload that straddles frames. */
CASE(packing)
{
	uint8_t frame[MAX_FRAME], *at = frame + TUNED_HEADER;
	uint64_t seq;

	peer_begin();
	seq = peer.next_seq;
	peer.next_seq += 6;
	at = tuned_record(at, ECHO_PORT, 0, 0);
	at = put_payload(tuned_record(at, ECHO_PORT, 0, 33), seq + 1, 33, 0, 33);
	at = put_payload(tuned_record(at, ECHO_PORT, RECORD_SILENT, 0), seq + 2, 0, 0, 0);
	at = tuned_record(at, ECHO_PORT, RECORD_KEY | RECORD_COOKIE, 5);
	put_be(at, 4, 0x11111111);
	put_be(at + 4, 8, 0x0102030400000607);
	at = put_payload(at + 12, seq + 3, 5, 0, 5);
	at = put_payload(tuned_record(at, ECHO_PORT, 0, 5000), seq + 4, 5000, 0, 1);
	/* Unknown header flags are ignored. */
	tuned_post(frame, at, TUNED_DATA, 0x80, seq);

	at = put_payload(frame + TUNED_HEADER, seq + 4, 5000, 1, 4096);
	tuned_post(frame, at, TUNED_DATA, TUNED_CONTINUES, seq + 4);
	peer.protocol->send_map();
	at = put_payload(frame + TUNED_HEADER, seq + 4, 5000, 4097, 903);
	at = put_payload(tuned_record(at, ECHO_PORT, 0, 9), seq + 5, 9, 0, 9);
	tuned_post(frame, at, TUNED_DATA, TUNED_CONTINUES, seq + 4);

	expect_echo(seq, 0);
	expect_echo(seq + 1, 33);
	expect_cookie(0x01020304, 0x0607);
	expect_echo(seq + 4, 5000);
	expect_echo(seq + 5, 9);

	/* With no echo to ride on, and unasked, the ack still comes. */
	at = tuned_record(frame + TUNED_HEADER, UNBOUND_PORT, 0, 0);
	tuned_post(frame, at, TUNED_DATA, 0, peer.next_seq++);
	PUMP_UNTIL(peer.acked == seq + 6);
	peer_finish();
}

/*
 * Two datagrams to each of 400 unbound ports, in one frame; prints how many were reported. The node
 * has room for 256 reports, and makes more if another of its CPUs sends some before the frame ends.
 */
CASE(no_socket)
{
	uint8_t frame[MAX_FRAME], *at = frame + TUNED_HEADER;
	uint64_t seq;

	tuned.features = FEATURE_NO_SOCKET;
	peer_begin();
	seq = peer.next_seq;
	for (int i = 0; i < 800; i++, peer.next_seq++)
		at = tuned_record(at, UNBOUND_PORT + i % 400, 0, 0);
	tuned_post(frame, at, TUNED_DATA, 0, seq);
	PUMP_UNTIL(peer.acked == seq + 799 && tuned.no_socket);
	round_trip(64);
	CHECK(tuned.no_socket >= 2 * 256);
	printf("reported=%u\n", tuned.no_socket);
	peer_finish();
}

/* The ack in a HELLO is exact, both ways. */
CASE(hello_ack)
{
	struct private_data request, reply;
	uint64_t seq;

	peer_begin();
	seq = leave_unacknowledged(64);
	link_close();

	/* A later revision is a mark too, and is answered with revision 1. */
	request = pd_ours();
	pd_field(&request, PD_MARK)[2] = 9;
	reply = peer_request(&request);
	pd_check(&reply, 3, 1, true);
	peer.hold_acks = false;
	peer.acked = 0;
	peer_start(true, true);
	CHECK(peer.acked == seq);
	round_trip(64);
	peer_finish();
}

/* We come back as a new incarnation. The echo that the node had begun is not resent. */
CASE(restart)
{
	peer_begin();
	round_trip(64);
	peer_finish();
	peer_connect();
	leave_unacknowledged(64);
	link_close();

	tuned.incarnation += 2;
	tuned.node_incarnation = 0;
	peer.next_seq = 1;
	peer.acked = 0;
	peer.seen = 0;
	peer.ack_sent = 0;
	peer.hold_acks = false;
	peer_connect();
	round_trip(64);
	peer_finish();
}
