// SPDX-License-Identifier: GPL-2.0-only
/* Well-formed traffic in the legacy protocol. */
#include <stdio.h>

#include "wirepeer.h"

CASE(versions)
{
	static const struct {
		uint8_t major, minor, mask;
		uint8_t want_major, want_minor;	/* 0.0 for a reject */
	} table[] = {
		{ 3, 1, 0, 3, 1 }, { 4, 1, 3, 4, 1 }, { 4, 0, 2, 4, 1 }, { 4, 1, 1, 4, 0 },
		{ 0, 0, 0, 4, 0 }, { 3, 0, 3, 0, 0 }, { 3, 2, 3, 0, 0 }, { 4, 1, 0, 0, 0 },
		{ 5, 0, 3, 0, 0 },
	};

	peer_init();
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		struct private_data request = pd_ours(), reply;

		printf("version %d.%d, mask %d\n", table[i].major, table[i].minor, table[i].mask);
		*pd_field(&request, PD_MAJOR) = table[i].major;
		*pd_field(&request, PD_MINOR) = table[i].minor;
		put_be(pd_field(&request, PD_MASK), 2, table[i].mask);
		if (!table[i].want_major) {
			peer_expect_reject(&request);
			continue;
		}
		reply = peer_request(&request);
		pd_check(&reply, table[i].want_major, table[i].want_minor, false);
		peer_start(true, true);
		round_trip(64);
		peer_finish();
	}
}

/* We acknowledge only when asked, so the node has to ask. */
CASE(asks_for_acks)
{
	peer_begin();
	for (int i = 0; i < 3; i++) {
		round_trip(64);
		PUMP_UNTIL(peer.ack_sent == peer.seen);
	}
	peer_finish();
}

/* Without flag 0x04 a low number is a restart, and the duplicate test follows it down. */
CASE(renumber)
{
	peer_begin();
	round_trip(64);
	peer_finish();

	peer.next_seq = 1;
	peer.acked = 0;
	peer_connect();
	round_trip(64);
	peer.next_seq = 3;
	peer.protocol->send(2, ECHO_PORT, payload(2, 64), 64, true);
	expect_echo(2, 64);
	peer_finish();
}

/* Odd frames that an in-tree node takes. */
CASE(tolerated)
{
	struct legacy_header header, ack_only = { .seq = 0, .len = 77, .flags = 0xff };
	struct legacy_header short_map = { .len = 1024, .flags = LEGACY_MAP };
	uint8_t frame[MAX_FRAME], ones[1024];
	const uint8_t *data;
	size_t len;

	peer_begin();
	puts("no checksum");
	header = legacy_next(64);
	len = legacy_build(frame, &header, payload(header.seq, 64), 64);
	put_be(frame + 30, 2, 0);
	legacy_post(frame, len);
	expect_echo(header.seq, 64);

	puts("credits, padding and unknown flags");
	header = legacy_next(64);
	header.flags |= 0xc0;
	len = legacy_build(frame, &header, payload(header.seq, 64), 64);
	memset(frame + 25, 0x5a, 5);
	legacy_seal(frame);
	legacy_post(frame, len);
	expect_echo(header.seq, 64);

	puts("an ack between fragments, and surplus bytes");
	header = legacy_next(5000);
	data = payload(header.seq, 5000);
	legacy_fragment(&header, data, LEGACY_FRAGMENT);
	legacy_fragment(&ack_only, NULL, 0);
	legacy_fragment(&header, data + LEGACY_FRAGMENT, 5000 - LEGACY_FRAGMENT + 10);
	expect_echo(header.seq, 5000);

	puts("a map of another length");
	memset(ones, 0xff, sizeof(ones));
	legacy_message(&short_map, ones);
	round_trip(64);

	puts("port 0 to port 0");
	header = legacy_next(8);
	header.sport = 0;
	header.dport = 0;
	legacy_message(&header, payload(header.seq, 8));
	PUMP_UNTIL(peer.acked >= header.seq);
	peer_finish();
}

CASE(extensions)
{
	/* Wherever a parser can go wrong, it finds a 3 and reports a cookie. */
	static const struct {
		bool cookie;
		bool recent;	/* in-tree nodes before 7.3 misread it */
		uint8_t flags, bytes[16];
	} table[] = {
		{ true, false, 0, { 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ true, false, 0, { 1, 3, 3, 3, 3, 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ true, false, 0, { 5, 3, 3, 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ true, true, 0, { 6, 3, 3, 3, 3, 8, 3, 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ true, false, 0, { 15, 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ false, true, 0x20, { 2, 3, 3, 3, 3, 4, 3, 3, 3, 3, 1, 0, 0, 0 } },
		{ false, false, 0, { 0, 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ false, false, 0, { 16, 3, 1, 2, 3, 4, 0, 0, 6, 7 } },
		{ false, false, 0, { 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 3, 1, 2, 3, 4, 5 } },
	};

	peer_begin();
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		struct legacy_header header = legacy_next(64);

		if (table[i].recent && peer.intree)
			continue;
		printf("row %zu\n", i);
		header.flags |= table[i].flags;
		memcpy(header.extensions, table[i].bytes, sizeof(header.extensions));
		legacy_message(&header, payload(header.seq, 64));
		if (table[i].cookie)
			expect_cookie(0x01020304, 0x0607);
		else
			expect_echo(header.seq, 64);
	}
	peer_finish();
}
