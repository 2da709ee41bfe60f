// SPDX-License-Identifier: GPL-2.0-only
/* The present state, and watching one peer. These come first, and meet one connection. */
#include "member.h"

#define TIMEOUT	"net/rds/heartbeat_timeout_ms"

static void watch_all(int fd)
{
	sock_set_int(fd, SOL_RDS, RDSX_PEER_EVENTS, 1);
}

static void break_links(void)
{
	FILE *file = fopen("/sys/kernel/debug/rdsx/reset", "w");

	CHECK(file && fputs("1\n", file) >= 0 && !fclose(file));
}

/* Breaks the links, and expects that nothing has them made again. */
static void expect_no_redial(void)
{
	uint64_t links = counter_read("conn_established"), resets = counter_read("conn_reset");

	break_links();
	WAIT_UNTIL(counter_read("conn_reset") > resets);
	sleep_ms(2 * QUIET_MS);
	CHECK_EQ(counter_read("conn_established"), links);
}

CASE(watch_needs_no_send)
{
	uint64_t sends = counter_read("send_queued"), links;
	int fd = open_with_tos(0, 0), other = open_with_tos(0, 0);

	CHECK_EQ(rdsx_unwatch_peer(fd, &server), -ENOENT);
	CHECK_EQ(rdsx_watch_peer(fd, &server), 0);
	CHECK_EQ(expect_event(fd, RDSX_EVENT_PEER_UP, &server).event.tos, 0);
	CHECK_EQ(counter_read("send_queued"), sends);
	CHECK_EQ(sock_poll(other, POLLIN, 0), 0);

	links = counter_read("conn_established");
	break_links();
	WAIT_UNTIL(counter_read("conn_established") > links);
	round_trip(fd);

	/* Asking again brings the state again, and one call ends both. */
	CHECK_EQ(rdsx_watch_peer(fd, &server), 0);
	expect_event(fd, RDSX_EVENT_PEER_UP, &server);
	CHECK_EQ(rdsx_unwatch_peer(fd, &server), 0);
	CHECK_EQ(rdsx_unwatch_peer(fd, &server), -ENOENT);
	sleep_ms(QUIET_MS); /* for the last ack */
	expect_no_redial();

	CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	expect_event(fd, RDSX_EVENT_PEER_UP, &here);
	close(fd);
	close(other);
}

/* The last case has left the connection idle, so its peer has to answer before it is up. */
CASE(late_watcher_hears_of_a_peer_that_is_up)
{
	uint64_t links = counter_read("conn_established");
	int first = open_with_tos(RDSX_WATCH_PEERS, 0), second;

	expect_event(first, RDSX_EVENT_PEER_UP, &server);
	CHECK_EQ(counter_read("conn_established"), links + 1);

	second = open_with_tos(RDSX_WATCH_PEERS, 0);
	CHECK_EQ(sock_poll(second, POLLIN, 0), POLLIN);
	expect_event(second, RDSX_EVENT_PEER_UP, &server);
	watch_all(second);
	expect_event(second, RDSX_EVENT_PEER_UP, &server);
	expect_quiet(first);
	close(first);
	close(second);
}

CASE(unwatch_one_of_all_peers)
{
	int fd = open_with_tos(RDSX_WATCH_PEERS, 0);

	expect_event(fd, RDSX_EVENT_PEER_UP, &server);
	CHECK_EQ(rdsx_unwatch_peer(fd, &server), 0);
	CHECK_EQ(rdsx_unwatch_peer(fd, &server), -ENOENT);
	watch_all(fd);
	expect_no_redial();
	CHECK_EQ(sock_poll(fd, POLLIN, 0), 0);

	CHECK_EQ(rdsx_watch_peer(fd, &server), 0);
	expect_event(fd, RDSX_EVENT_PEER_UP, &server);
	close(fd);
}

CASE(late_watcher_hears_of_a_peer_that_is_down)
{
	int fd = open_with_tos(0, 0), late = open_with_tos(0, 0);
	long usual = sysctl_read(TIMEOUT);

	CHECK_SYS(sysctl_write(TIMEOUT, 300));
	CHECK_EQ(rdsx_watch_peer(fd, &absent), 0);
	expect_event(fd, RDSX_EVENT_PEER_DOWN, &absent);
	CHECK_SYS(sysctl_write(TIMEOUT, usual));

	CHECK_EQ(rdsx_set_event_mask(late, EVENT(PEER_DOWN)), 0);
	watch_all(late);
	expect_event(late, RDSX_EVENT_PEER_DOWN, &absent);
	expect_quiet(late);
	close(fd);
	close(late);
}

/* The test has silenced the server, after a datagram. */
CASE(dead_peer_is_down_for_a_late_watcher)
{
	expect_event(open_with_tos(RDSX_WATCH_PEERS, 0), RDSX_EVENT_PEER_DOWN, &server);
}

CASE(watch_arguments)
{
	struct rdsx_addr any = { .sa.sa_family = here.sa.sa_family }, foreign;
	int fd = rds_socket();

	CHECK_EQ(rdsx_watch_peer(fd, &server), -ENOTCONN);
	CHECK_EQ(rdsx_unwatch_peer(fd, &server), -ENOTCONN);
	close(fd);

	fd = open_with_tos(0, 0);
	CHECK_EQ(rdsx_addr_parse(here.sa.sa_family == AF_INET ? "fd00::77" : "192.0.2.77", 0,
				 &foreign), 0);
	CHECK_EQ(rdsx_watch_peer(fd, &foreign), -EOPNOTSUPP);
	CHECK_EQ(rdsx_watch_peer(fd, &any), -EINVAL);
	CHECK_EQ(rdsx_watch_peer(fd, NULL), -EINVAL);
	for (socklen_t len = 0; len < sizeof(server.in); len++)
		CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_PEER_WATCH, &server, len), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_PEER_WATCH, NULL, sizeof(server)), EFAULT);
	close(fd);
}
