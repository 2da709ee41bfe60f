// SPDX-License-Identifier: GPL-2.0-only
/* The receive limit, congested ports and the congestion monitor. */
#include "abi.h"

/* $ABI_SCALE multiplies these. */
#define CYCLES_LOCAL	200
#define CYCLES_REMOTE	100

/*
 * @peer is congested by @sent datagrams of CHUNK bytes from @filler. @fd has
 * been refused once and has sent nothing, so no ack can hide a lost wake-up.
 */
struct jam {
	int filler, fd;
	struct peer peer;
	unsigned int sent;
};

/* Sends one more, and returns true if it is refused for congestion. */
static bool jam_push(struct jam *jam)
{
	if (try_send(jam->filler, jam->peer.addr, CHUNK, jam->sent) < 0) {
		CHECK(errno == ENOBUFS || errno == EAGAIN);
		return errno == ENOBUFS;
	}
	if (++jam->sent > 1000)
		FAIL("the port does not become congested");
	return false;
}

static struct jam jam_start(bool monitor)
{
	struct jam jam = { .peer = peer_open() };

	jam.filler = rds_bound(here);
	set_limit(jam.filler, SO_SNDBUF, MAX_DATAGRAM);
	peer_set_limit(jam.peer, SO_RCVBUF, SMALL_LIMIT);
	WAIT_UNTIL(jam_push(&jam));

	jam.fd = rds_bound(here);
	sock_set_int(jam.fd, SOL_RDS, RDS_CONG_MONITOR, monitor);
	CHECK_ERRNO(try_send(jam.fd, jam.peer.addr, 1, 0), ENOBUFS);
	return jam;
}

/* Also shows that nothing was dropped for being over the limit. */
static void jam_drain(struct jam *jam)
{
	peer_expect(jam->peer, CHUNK, 0, jam->sent);
}

static void expect_update(struct jam *jam, int flags)
{
	struct received got;
	__u64 *mask;

	receive(jam->fd, flags, &got);
	CHECK_EQ(got.len, 0);
	CHECK_EQ(got.from.len, 0);
	mask = expect_cmsg(&got, 0, SOL_RDS, RDS_CMSG_CONG_UPDATE, sizeof(*mask));
	CHECK(*mask & RDS_CONG_MONITOR_MASK(addr_port(jam->peer.addr)));
}

ABI_CASE(receive_limit_thresholds, LOOPBACK | OWN)
{
	int from = rds_bound(here), to = rds_bound(here);
	struct addr name = sock_name(to);

	/* Four reach the limit, and the fifth passes it. */
	sock_set_int(to, SOL_SOCKET, SO_RCVBUF, 4 * CHUNK);
	for (int i = 0; i < 5; i++)
		CHECK_EQ(try_send(from, name, CHUNK, i), CHUNK);

	/* It stays congested down to exactly half. */
	for (int i = 0; i < 4; i++) {
		CHECK_ERRNO(try_send(from, name, CHUNK, 0), ENOBUFS);
		expect_pattern(to, CHUNK, i);
	}
	CHECK_EQ(try_send(from, name, CHUNK, 5), CHUNK);
}

ABI_CASE(congestion_is_per_port, LOOPBACK | OWN | FABRICS)
{
	struct jam jam = jam_start(false);
	struct peer other = peer_open();

	CHECK_EQ(sock_poll(jam.filler, POLLOUT, 0), POLLOUT);
	for (int i = 0; i < 20; i++)
		CHECK_EQ(try_send(jam.filler, other.addr, CHUNK, i), CHUNK);
	peer_expect(other, CHUNK, 0, 20);
	jam_drain(&jam);
}

/* Far more than the limit is accepted before the sender can hear of it. */
ABI_CASE(backlog_holds_up_no_other_port, FABRICS)
{
	struct peer slow = peer_open(), other = peer_open();
	int fd = rds_bound(here);
	unsigned int sent = 0;

	set_limit(fd, SO_SNDBUF, 4 * MAX_DATAGRAM);
	peer_set_limit(slow, SO_RCVBUF, SMALL_LIMIT);
	pattern_fill(payload, 65536, 0);
	while (sent < 16 && send_to(fd, payload, 65536, MSG_DONTWAIT, slow.addr) > 0)
		sent++;
	CHECK(sent == 16 || errno == ENOBUFS);

	send_pattern(fd, other.addr, 100, 1);
	peer_expect(other, 100, 1, 1);
	while (sent--)
		peer_expect(slow, 65536, 0, 1);
}

ABI_CASE(congested_send_times_out, LOOPBACK | OWN | REMOTE)
{
	struct jam jam = jam_start(false);
	long long start = now_ms();

	sock_set_timeout(jam.fd, SO_SNDTIMEO, 60);
	CHECK_ERRNO(send_to(jam.fd, "x", 1, 0, jam.peer.addr), ETIMEDOUT);
	CHECK(now_ms() - start >= 50);
}

ABI_CASE(congested_send_and_signals, LOOPBACK | OWN | REMOTE)
{
	struct jam jam = jam_start(false);
	struct waiter waiter;

	start_send(&waiter, jam.fd, jam.peer.addr, 0);
	waiter_signal(&waiter, 0);
	CHECK_ERRNO(waiter_finish(&waiter), EINTR);

	start_send(&waiter, jam.filler, jam.peer.addr, jam.sent);
	waiter_signal(&waiter, SA_RESTART);
	waiter_wait_asleep(&waiter);
	jam_drain(&jam);
	CHECK_EQ(waiter_finish(&waiter), CHUNK);
	peer_expect(jam.peer, CHUNK, jam.sent, 1);
}

ABI_CASE(congestion_is_reported_before_a_full_buffer, REMOTE)
{
	struct jam jam = jam_start(false);
	int full = full_socket();

	CHECK_ERRNO(try_send(full, jam.peer.addr, 1, 0), ENOBUFS);
	CHECK_SYS(cancel_to(full, absent));
}

ABI_CASE(closing_receiver_releases_senders, LOOPBACK | OWN | FABRICS)
{
	struct jam jam = jam_start(true);
	struct waiter waiter;

	start_send(&waiter, rds_bound(here), jam.peer.addr, 0);
	peer_close(jam.peer);
	CHECK_EQ(waiter_finish(&waiter), CHUNK);
	expect_update(&jam, 0);
}

ABI_CASE(empty_datagrams_congest, LOOPBACK | OWN | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	unsigned int sent = 0;

	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	peer_set_limit(peer, SO_RCVBUF, SMALL_LIMIT);
	for (;;) {
		if (!try_send(fd, peer.addr, 0, 0))
			CHECK(++sent <= 2 * SMALL_LIMIT);
		else if (errno == EAGAIN)
			sock_poll(fd, POLLOUT, QUIET_MS);
		else
			break;
	}
	CHECK_EQ(errno, ENOBUFS);
	CHECK(sent >= SMALL_LIMIT / 64);
	peer_expect(peer, 0, 0, sent);
}

ABI_CASE(monitor_reports_a_cleared_port, LOOPBACK | OWN | FABRICS)
{
	struct jam jam = jam_start(true);
	int edge = epoll_watch(jam.fd, EPOLLIN | EPOLLET);

	jam_drain(&jam);
	CHECK_EQ(epoll_next(edge, DEADLINE_MS), EPOLLIN);

	/* The report overtakes a datagram, and is given once. */
	peer_send(jam.peer, jam.fd, 10, 1, 1);
	WAIT_UNTIL(messages_listed(RDS6_INFO_RECV_MESSAGES, addr_port(sock_name(jam.fd))));
	expect_update(&jam, 0);
	expect_pattern(jam.fd, 10, 1);
	CHECK_EQ(sock_poll(jam.fd, POLLIN, 0), 0);
}

ABI_CASE(monitor_wakes_a_blocked_reader, OWN | REMOTE)
{
	struct jam jam = jam_start(true);
	struct waiter waiter;

	/* It has no control buffer, and still takes the report away. */
	start_recv(&waiter, jam.fd);
	jam_drain(&jam);
	CHECK_EQ(waiter_finish(&waiter), 0);
	expect_nothing(jam.fd);
}

ABI_CASE(peek_keeps_the_report, OWN)
{
	struct jam jam = jam_start(true);

	jam_drain(&jam);
	expect_update(&jam, MSG_PEEK);
	CHECK_EQ(recv(jam.fd, NULL, 0, MSG_PEEK | MSG_DONTWAIT), 0);
	expect_update(&jam, MSG_DONTWAIT);
	expect_nothing(jam.fd);
}

ABI_CASE(monitor_off_forgets_reports, OWN)
{
	struct jam pending = jam_start(true), armed;

	jam_drain(&pending);
	wait_readable(pending.fd);
	sock_set_int(pending.fd, SOL_RDS, RDS_CONG_MONITOR, 0);
	expect_nothing(pending.fd);

	armed = jam_start(true);
	sock_set_int(armed.fd, SOL_RDS, RDS_CONG_MONITOR, 0);
	sock_set_int(armed.fd, SOL_RDS, RDS_CONG_MONITOR, 1);
	jam_drain(&armed);
	expect_nothing(armed.fd);
}

ABI_CASE(monitor_off_leaves_own_port_congested, OWN | REMOTE)
{
	struct jam jam = jam_start(false);

	peer_set_option(jam.peer, RDS_CONG_MONITOR, 1);
	peer_set_option(jam.peer, RDS_CONG_MONITOR, 0);
	peer_send(jam.peer, jam.fd, 10, 1, 1);
	expect_pattern(jam.fd, 10, 1);
	CHECK_ERRNO(try_send(jam.fd, jam.peer.addr, 1, 0), ENOBUFS);
}

ABI_CASE(unmonitored_sender_is_woken, LOOPBACK | OWN | REMOTE)
{
	const int events = POLLIN | POLLRDNORM | POLLWRBAND;
	struct jam jam = jam_start(false);

	jam_drain(&jam);
	CHECK_EQ(sock_poll(jam.fd, events, DEADLINE_MS), events);
	expect_nothing(jam.fd);
	CHECK_EQ(try_send(jam.fd, jam.peer.addr, 10, 0), 10);
	CHECK_EQ(sock_poll(jam.fd, events, 0), 0);
}

ABI_CASE(unmonitored_sender_is_woken_in_epoll, LOOPBACK | OWN | REMOTE)
{
	struct jam jam = jam_start(false);
	int fd = rds_bound(here);
	/* Watched from before the refusal, as in any event loop. */
	int edge = epoll_watch(fd, EPOLLIN | EPOLLET);

	CHECK_ERRNO(try_send(fd, jam.peer.addr, 1, 0), ENOBUFS);
	CHECK_EQ(epoll_next(edge, 0), 0);
	jam_drain(&jam);
	CHECK_EQ(epoll_next(edge, DEADLINE_MS), EPOLLIN);
}

ABI_CASE(bystanders_are_not_woken, OWN | REMOTE)
{
	struct jam jam = jam_start(true);
	int bystander = rds_bound(here);

	jam_drain(&jam);
	expect_update(&jam, 0);
	CHECK_EQ(sock_poll(bystander, POLLIN | POLLWRBAND, 0), 0);
	CHECK_EQ(sock_poll(rds_socket(), POLLIN | POLLWRBAND, 0), 0);
}

enum sender_style {
	SENDER_BLOCKS,
	SENDER_POLLS,
	SENDER_MONITORS,
};

static void send_in_style(int fd, struct addr to, size_t len, unsigned int seed,
			  enum sender_style style)
{
	if (style == SENDER_BLOCKS) {
		send_pattern(fd, to, len, seed);
		return;
	}
	while (try_send(fd, to, len, seed) < 0) {
		if (errno == EAGAIN) {
			CHECK_EQ(sock_poll(fd, POLLOUT, DEADLINE_MS), POLLOUT);
			continue;
		}
		CHECK_EQ(errno, ENOBUFS);
		wait_readable(fd);
		if (style == SENDER_MONITORS)
			CHECK_EQ(recv(fd, NULL, 0, MSG_DONTWAIT), 0);
	}
}

/*
 * One datagram congests the port and reading it clears the port, so the sender
 * keeps going to sleep just as that happens. A lost wake-up stalls it for good.
 */
static void fill_and_drain(enum sender_style style)
{
	unsigned int scale = atoi(getenv("ABI_SCALE") ?: "1");
	unsigned int cycles = scale * (addr_equal(here, there) ? CYCLES_LOCAL : CYCLES_REMOTE);
	struct peer peer = peer_open();
	int fd = rds_bound(here), len;
	__u64 waits = counter_read("cong_send_blocked") + counter_read("cong_send_error");

	/* The least that the kernel allows. Both ends get the same. */
	set_limit(fd, SO_RCVBUF, 0);
	peer_set_limit(peer, SO_RCVBUF, 0);
	len = sock_get_int(fd, SOL_SOCKET, SO_RCVBUF) / 2 + 1;
	/* Keep the sender from running far ahead of the news. */
	set_limit(fd, SO_SNDBUF, 0);
	sock_set_int(fd, SOL_RDS, RDS_CONG_MONITOR, style == SENDER_MONITORS);

	peer_start_expect(peer, len, 0, cycles);
	for (unsigned int i = 0; i < cycles; i++) {
		watchdog_feed();
		send_in_style(fd, peer.addr, len, i, style);
	}
	peer_finish();
	CHECK(counter_read("cong_send_blocked") + counter_read("cong_send_error") > waits);
}

ABI_CASE(fill_and_drain_blocking, OWN | REMOTE | IPV4)
{
	fill_and_drain(SENDER_BLOCKS);
}

ABI_CASE(fill_and_drain_polling, LOOPBACK | REMOTE | IPV6)
{
	fill_and_drain(SENDER_POLLS);
}

ABI_CASE(fill_and_drain_monitoring, OWN | REMOTE | IPV4)
{
	fill_and_drain(SENDER_MONITORS);
}
