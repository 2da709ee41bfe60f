// SPDX-License-Identifier: GPL-2.0-only
/* The mask, and the events that only it lets through. */
#include <pthread.h>

#include "member.h"

#define MANY	5000	/* more than a socket queues */

static uint64_t region[512];

static int open_for(uint32_t mask)
{
	int fd = open_with_tos(0, 0);

	CHECK_EQ(rdsx_set_event_mask(fd, mask), 0);
	return fd;
}

CASE(mask)
{
	int fd = rds_socket();
	uint32_t mask;

	CHECK_EQ(rdsx_get_event_mask(fd, &mask), 0);
	CHECK_EQ(mask, 0x3e);
	CHECK_EQ(rdsx_set_event_mask(fd, ~0U), 0);
	CHECK_EQ(sock_get_int(fd, SOL_RDS, 20004), 0x3fe);
	CHECK_EQ(rdsx_set_event_mask(fd, 1U << 31 | 1), 0);
	CHECK_EQ(sock_get_int(fd, SOL_RDS, 20004), 0);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_EVENT_MASK, &mask, 3), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_EVENT_MASK, NULL, 4), EFAULT);
	close(fd);
}

static void send_to_nobody(int fd, struct rdsx_addr host)
{
	struct rdsx_addr nobody = with_port(host, UNBOUND_PORT);
	uint32_t count = 0;

	for (int i = 0; i < 100; i++)
		CHECK_EQ(rdsx_send(fd, &nobody, region, i % 10 ? 1 : sizeof(region), 0), 0);
	while (count < 100) {
		struct rdsx_msg msg = expect_event(fd, RDSX_EVENT_NO_SOCKET, &host);

		CHECK(rdsx_addr_equal(&msg.peer, &nobody));
		count += msg.event.count;
	}
	CHECK_EQ(count, 100);
}

CASE(no_socket)
{
	struct rdsx_addr nobody = with_port(server, UNBOUND_PORT);
	int fd = open_for(EVENT(NO_SOCKET)), unasked = open_with_tos(0, 0);

	send_to_nobody(fd, server);
	round_trip(fd);

	CHECK_EQ(rdsx_send_acked(unasked, &nobody, "", 0, 1, 0), 0);
	CHECK_EQ(expect_kind(unasked, RDSX_MSG_STATUS).status.code, RDS_RDMA_SUCCESS);
	round_trip(unasked);
	CHECK_EQ(sock_poll(fd, POLLIN, 0), 0);
	close(fd);
	close(unasked);
}

CASE(no_socket_on_this_host)
{
	struct rdsx_addr loopback;
	int fd = open_for(EVENT(NO_SOCKET));

	CHECK_EQ(rdsx_addr_parse(here.sa.sa_family == AF_INET ? "127.0.0.1" : "::1", 0, &loopback),
		 0);
	send_to_nobody(fd, here);
	send_to_nobody(fd, loopback);
	close(fd);
}

/* Sends to @to until that is reported. */
static void await_no_socket(int fd, const struct rdsx_addr *to)
{
	struct rdsx_msg msg;

	WAIT_UNTIL(!rdsx_send(fd, to, "", 0, 0) && sock_poll(fd, POLLIN, QUIET_MS));
	msg = expect_event(fd, RDSX_EVENT_NO_SOCKET, to);
	CHECK(rdsx_addr_equal(&msg.peer, to));
}

CASE(no_socket_after_a_crash)
{
	int fd = open_for(EVENT(NO_SOCKET));
	struct rdsx_addr victim;

	CHECK_EQ(rdsx_send(fd, &server, VICTIM, strlen(VICTIM), 0), 0);
	victim = expect_kind(fd, RDSX_MSG_DATAGRAM).peer;
	await_no_socket(fd, &victim);
	close(fd);
}

static void *close_socket(void *fd)
{
	CHECK_SYS(close(*(int *)fd));
	return NULL;
}

/* It lingers, and keeps its port, until the fence lets its datagram go. */
CASE(no_socket_while_it_closes)
{
	int fd = open_for(EVENT(NO_SOCKET)), closing = open_with_tos(0, 0);
	struct linger linger = { 1, DEADLINE_MS / 1000 };
	struct rdsx_addr name;
	pthread_t thread;

	CHECK_EQ(rdsx_local_addr(closing, &name), 0);
	CHECK_EQ(rdsx_fence_peer(fd, &server), 0);
	CHECK_EQ(rdsx_send(closing, &server, "", 0, 0), 0);
	CHECK_SYS(setsockopt(closing, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	CHECK_EQ(pthread_create(&thread, NULL, close_socket, &closing), 0);
	await_no_socket(fd, &name);
	CHECK(counter_read("recv_drop_dead_sock"));
	CHECK_EQ(rdsx_unfence_peer(fd, &server), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	close(fd);
}

/* It neither grows without bound, nor takes the room of other events. */
CASE(no_socket_flood)
{
	uint64_t lost = counter_read("conn_events_lost");
	int fd = open_for(~0U);

	for (int i = 0; i < MANY; i++) {
		struct rdsx_addr nobody = with_port(here, UNBOUND_PORT + i % 2);

		CHECK_EQ(rdsx_send(fd, &nobody, "", 0, 0), 0);
	}
	CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	for (int i = 0; i < 2048; i++)
		expect_event(fd, RDSX_EVENT_NO_SOCKET, &here);
	expect_event(fd, RDSX_EVENT_PEER_UP, &here);
	CHECK_EQ(sock_poll(fd, POLLIN, 0), 0);
	CHECK(counter_read("conn_events_lost") > lost);
	close(fd);
}

CASE(overflow)
{
	int fd = open_for(~0U), count = 0;
	struct rdsx_msg msg;

	for (int i = 0; i < MANY; i++)
		CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	while ((msg = expect_kind(fd, RDSX_MSG_EVENT)).event.event == RDSX_EVENT_PEER_UP)
		count++;
	CHECK(count > 4096 && count < MANY);
	CHECK_EQ(msg.event.event, RDSX_EVENT_OVERFLOW);
	CHECK_EQ(sock_poll(fd, POLLIN, 0), 0);
	close(fd);
}

static void expect_end(int fd, uint64_t cookie)
{
	struct rdsx_msg msg = expect_event(fd, RDSX_EVENT_REGION_ENDED, NULL);

	CHECK_EQ(rdsx_event_cookie(&msg.event), cookie);
}

static bool all_unpinned(void)
{
	return counter_read("pages_pinned") == counter_read("pages_unpinned");
}

CASE(freed_region_ends)
{
	int fd = open_for(EVENT(REGION_ENDED)), unasked = open_with_tos(0, 0);
	uint64_t cookie;

	WAIT_UNTIL(all_unpinned());
	for (int invalidate = 0; invalidate < 2; invalidate++) {
		CHECK_EQ(rdsx_register_region(fd, region + 1, 64, 0, &cookie), 0);
		CHECK_EQ(sock_poll(fd, POLLIN, 50), 0);
		CHECK_EQ(rdsx_free_region(fd, cookie, invalidate ? RDSX_INVALIDATE : 0), 0);
		expect_end(fd, cookie);
		CHECK(all_unpinned());
	}

	CHECK_EQ(rdsx_register_region(unasked, region, 64, 0, &cookie), 0);
	CHECK_EQ(rdsx_free_region(unasked, cookie, RDSX_INVALIDATE), 0);
	expect_quiet(unasked);
	/* This one outlives its socket. */
	CHECK_EQ(rdsx_register_region(fd, region, 64, 0, &cookie), 0);
	close(fd);
	close(unasked);
}

CASE(end_of_a_region_is_not_lost_in_an_overflow)
{
	int fd = open_for(~0U);
	struct rdsx_msg msg;
	uint64_t cookie;

	CHECK_EQ(rdsx_register_region(fd, region, 64, 0, &cookie), 0);
	for (int i = 0; i < MANY; i++)
		CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	CHECK_EQ(rdsx_free_region(fd, cookie, RDSX_INVALIDATE), 0);
	WAIT_UNTIL(all_unpinned());
	sleep_ms(QUIET_MS);
	do
		msg = expect_kind(fd, RDSX_MSG_EVENT);
	while (msg.event.event == RDSX_EVENT_PEER_UP);
	CHECK_EQ(msg.event.event, RDSX_EVENT_REGION_ENDED);
	CHECK_EQ(rdsx_event_cookie(&msg.event), cookie);
	expect_event(fd, RDSX_EVENT_OVERFLOW, NULL);
	close(fd);
}

CASE(used_region_ends)
{
	int fd = open_for(EVENT(REGION_ENDED)), kinds = 0;
	uint64_t cookie;

	region[0] = 0;
	CHECK_EQ(rdsx_send_region(fd, &server, "once", 4, region, 8, RDSX_USE_ONCE, &cookie), 0);
	for (int i = 0; i < 2; i++) {
		struct rdsx_msg msg;

		CHECK_EQ(rdsx_recv(fd, NULL, 0, &msg, DEADLINE_MS), 0);
		CHECK(region[0]);
		CHECK(msg.kind != RDSX_MSG_EVENT || rdsx_event_cookie(&msg.event) == cookie);
		kinds |= 1 << msg.kind;
	}
	CHECK_EQ(kinds, 1 << RDSX_MSG_DATAGRAM | 1 << RDSX_MSG_EVENT);
	close(fd);
}

/* The pool gives the same pages a new key, and never unpins them in between. */
CASE(reused_regions_end)
{
	uint64_t cookies[40], reused = counter_read("mr_reused");
	int fd = open_for(EVENT(REGION_ENDED));

	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++) {
		CHECK_EQ(rdsx_register_region(fd, region, 64, 0, &cookies[i]), 0);
		CHECK_EQ(rdsx_free_region(fd, cookies[i], 0), 0);
	}
	CHECK(counter_read("mr_reused") > reused);
	for (size_t left = ARRAY_SIZE(cookies); left; left--) {
		struct rdsx_msg msg = expect_event(fd, RDSX_EVENT_REGION_ENDED, NULL);
		size_t i = 0;

		while (cookies[i] != rdsx_event_cookie(&msg.event))
			CHECK(++i < left);
		cookies[i] = cookies[left - 1];
	}
	expect_quiet(fd);
	close(fd);
}
