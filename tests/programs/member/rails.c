// SPDX-License-Identifier: GPL-2.0-only
/* The events of rails. The test pulls and plugs each of two cables, and judges what is printed. */
#include "member.h"

#define RAILS	2

static int open_watching(uint32_t mask)
{
	int fd = open_with_tos(0, 0);

	if (mask)
		CHECK_EQ(rdsx_set_event_mask(fd, mask), 0);
	CHECK_EQ(rdsx_watch_peer(fd, &server), 0);
	return fd;
}

static struct rdsx_rail_event expect_rail(int fd, int event)
{
	struct rdsx_rail_event rail;
	struct rdsx_msg msg;

	CHECK_EQ(rdsx_recv(fd, &rail, sizeof(rail), &msg, DEADLINE_MS), 0);
	CHECK_EQ(msg.kind, RDSX_MSG_EVENT);
	CHECK_EQ(msg.event.event, event);
	CHECK(rdsx_addr_same_host(&msg.peer, &server));
	return rail;
}

static void expect_completion(struct rdsx_ring *ring, int event)
{
	struct rdsx_slice into = { .len = sizeof(struct rdsx_rail_event) };

	rdsx_prep_event(rdsx_ring_get_sqe(ring), into, 0);
	CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, DEADLINE_MS), 0);
	CHECK_EQ(rdsx_ring_peek_cqe(ring)->result, into.len);
	CHECK_EQ(rdsx_ring_peek_cqe(ring)->len, event);
	rdsx_ring_cqe_seen(ring);
}

CASE(rail_events)
{
	struct rdsx_ring_params params = {
		.features = RDSX_RING_FEATURE_EVENTS,
		.sq_entries = 1, .cq_entries = 1, .buffers = 1,
	};
	int all = open_watching(~0U), unasked = open_watching(0), unwatching = open_with_tos(0, 0);
	int ups = open_watching(EVENT(RAIL_UP));
	int ringed = open_watching(EVENT(RAIL_DOWN) | EVENT(RAIL_UP));
	static struct rdsx_rail_event in_ring;
	struct rdsx_ring *ring;

	CHECK_EQ(rdsx_set_event_mask(unwatching, ~0U), 0);
	CHECK_EQ(rdsx_ring_open(ringed, &params, &ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, 0, &in_ring, sizeof(in_ring)), 0);
	expect_event(all, RDSX_EVENT_PEER_UP, &server);
	expect_event(unasked, RDSX_EVENT_PEER_UP, &server);
	puts("watching");

	for (int i = 0; i < 2 * RAILS; i++) {
		int event = i % 2 ? RDSX_EVENT_RAIL_UP : RDSX_EVENT_RAIL_DOWN;
		struct rdsx_rail_event rail = expect_rail(all, event);
		char text[2][RDSX_ADDR_STRLEN];
		struct rdsx_addr local, peer;

		expect_completion(ring, event);
		CHECK(!memcmp(&in_ring, &rail, sizeof(rail)));
		if (event == RDSX_EVENT_RAIL_UP) {
			rail = expect_rail(ups, event);
			CHECK(!memcmp(&in_ring, &rail, sizeof(rail)));
		}
		round_trip(unasked);
		rdsx_rail_addrs(&rail, &local, &peer);
		printf("%s %s %s\n", rdsx_event_name(event), rdsx_addr_format(&local, text[0]),
		       rdsx_addr_format(&peer, text[1]));
	}
	expect_quiet(all);
	CHECK_EQ(sock_poll(unwatching, POLLIN, 0), 0);
	rdsx_ring_close(ring);
}
