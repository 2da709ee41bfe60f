// SPDX-License-Identifier: GPL-2.0-only
/* Well-formed traffic, in either protocol. */
#include <stdio.h>
#include <stdlib.h>

#include "wirepeer.h"

#define FLOOD_DATAGRAMS	1024
#define FLOOD_BYTES	8000
#define PINGS		2000

static void expect_pong(void)
{
	struct datagram *pong = inbox_take();

	CHECK(!pong->sport && !pong->len);
	free(pong);
}

static void expect_resend(uint64_t seq, size_t len)
{
	uint64_t seen = peer.seen;
	uint8_t flags = expect_echo(seq, len);

	CHECK(peer.seen == seen);
	if (!peer.tuned)
		CHECK_EQ(flags, LEGACY_RESENT | LEGACY_ACK_REQUIRED);
}

CASE(exchange)
{
	static const size_t sizes[] = {
		0, 1, 4095, 4096, 4097, 8159, 8160, 8161, 8192, 16351, 16352, 16353, 100000,
	};
	uint64_t seq;

	peer_begin();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		round_trip(sizes[i]);

	/* A burst, after a gap in the numbers. */
	peer.next_seq += 1000;
	seq = peer.next_seq;
	for (int i = 0; i < 50; i++)
		send_numbered(ECHO_PORT, 37 * i);
	for (int i = 0; i < 50; i++)
		expect_echo(seq + i, 37 * i);

	send_numbered(0, 20);
	expect_pong();
	peer_finish();
}

CASE(largest)
{
	peer_begin();
	round_trip(MAX_DATAGRAM);
	peer_finish();
}

/* Nothing is sent to a port that we call congested. */
CASE(congestion)
{
	uint64_t seq;

	peer_begin();
	peer.our_map[OUR_PORT / 8] = 1 << OUR_PORT % 8;
	peer.protocol->send_map();
	seq = send_numbered(ECHO_PORT, 64);
	PUMP_UNTIL(peer.acked >= seq);
	pump_for(300);
	CHECK(!peer.inbox);

	/* Its neighbours do not matter. */
	peer.our_map[OUR_PORT / 8] ^= 0xff;
	peer.protocol->send_map();
	expect_echo(seq, 64);
	peer.our_map[OUR_PORT / 8] = 0;
	peer.protocol->send_map();
	peer_finish();
}

/* Two duplicates, the second on a new QP. Both are acknowledged and dropped. */
CASE(duplicate)
{
	uint64_t seq;

	peer_begin();
	seq = peer.next_seq;
	round_trip(5000);
	round_trip(64);
	peer.protocol->send(seq, ECHO_PORT, payload(seq, 5000), 5000, true);
	round_trip(64);
	peer_finish();

	peer.acked = 0;
	peer_connect();
	peer.protocol->send(seq, ECHO_PORT, payload(seq, 5000), 5000, true);
	PUMP_UNTIL(peer.acked >= seq);
	round_trip(64);
	peer_finish();
}

/* The node connects to us, is not put off by a reject, and resends. */
CASE(accept)
{
	struct private_data request;
	uint64_t seq;

	peer_begin();
	seq = leave_unacknowledged(10000);
	link_listen();
	link_close();
	link_await_request(&request);
	link_reject(peer.tuned ? 0 : 1);
	peer_accept();
	expect_resend(seq, 10000);
	peer.hold_acks = false;
	round_trip(20000);
	CHECK(!link_has_request());
	peer_finish();
}

/* Our request meets one of the node's, which we have not answered. */
CASE(crossing)
{
	struct private_data theirs, ours;
	uint64_t seq;

	peer_begin();
	seq = leave_unacknowledged(64);
	link_listen();
	link_close();
	link_await_request(&theirs);
	ours = pd_ours();
	if (peer.tuned && memcmp(theirs.bytes, ours.bytes, pd_address_len()) < 0) {
		peer_expect_reject(&ours);
		peer_accept();
	} else {
		CHECK(link_connect(&ours, &theirs));
		link_reject(1);
		peer_start(true, true);
	}
	expect_resend(seq, 64);
	peer.hold_acks = false;
	round_trip(64);
	CHECK(!link_has_request());
	peer_finish();
}

/* A request for a connection that is up replaces its QP. */
CASE(replace)
{
	uint64_t seq;

	peer_begin();
	seq = leave_unacknowledged(64);
	link_forget();
	peer_connect();
	expect_resend(seq, 64);
	PUMP_UNTIL(!link_forgotten_is_up());
	peer_finish();
}

/* Ignores congestion. The test lets the reader start once we report the stall. */
CASE(flood)
{
	uint64_t first, acked = 0;
	long long quiet_since = 0;
	bool reported = false;

	peer_begin();
	first = peer.next_seq;
	for (int i = 0; i < FLOOD_DATAGRAMS; i++) {
		/* Only whole datagrams wait here, so that none is blocked half sent. */
		while (!reported && !(link_is_idle() && peer.protocol->can_send())) {
			if (peer.acked != acked || !quiet_since) {
				acked = peer.acked;
				quiet_since = now_ms();
			} else if (now_ms() - quiet_since > 1000 &&
				   peer.node_map[SINK_PORT / 8] == 1 << SINK_PORT % 8) {
				printf("taken=%d\nstalled\n", i * FLOOD_BYTES);
				reported = true;
			}
			CHECK(now_ms() - quiet_since < DEADLINE_MS);
			pump_step(__FILE__, __LINE__, "room", now_ms() + DEADLINE_MS);
		}
		peer.protocol->send(peer.next_seq++, SINK_PORT, payload(i, FLOOD_BYTES),
				    FLOOD_BYTES, false);
	}
	if (!reported)
		FAIL("the node took everything for a socket that nobody reads");
	PUMP_UNTIL(peer.acked == first + FLOOD_DATAGRAMS - 1);
	PUMP_UNTIL(!peer.node_map[SINK_PORT / 8]);
	peer_finish();
}

/* Pings, while acknowledging no pong. */
CASE(ping_flood)
{
	uint64_t seq = 0;
	int pongs = 0;

	peer_begin();
	peer.hold_acks = true;
	for (int i = 0; i < PINGS; i++)
		seq = send_numbered(0, 0);
	PUMP_UNTIL(peer.acked >= seq);

	/* The echo follows the last pong. */
	peer.hold_acks = false;
	seq = send_numbered(ECHO_PORT, 64);
	for (;; pongs++) {
		PUMP_UNTIL(peer.inbox);
		if (peer.inbox->sport)
			break;
		expect_pong();
	}
	expect_echo(seq, 64);
	printf("pings=%d pongs=%d\n", PINGS, pongs);
	peer_finish();
}
