// SPDX-License-Identifier: GPL-2.0-only
/* MSG_ZEROCOPY and SO_BUSY_POLL. */
#include "abi.h"

#include <sys/resource.h>

#define BIG	(64 * 1024)

static int zerocopy_socket(void)
{
	int fd = rds_bound(here);

	sock_set_int(fd, SOL_SOCKET, SO_ZEROCOPY, 1);
	set_limit(fd, SO_SNDBUF, MAX_DATAGRAM);
	return fd;
}

static ssize_t lend(int fd, struct addr to, void *bytes, size_t len, uint32_t cookie)
{
	return send_zerocopy(fd, &(struct iovec){ bytes, len }, 1, to, cookie);
}

static void expect_cookie(int fd, uint32_t cookie)
{
	struct rds_zcopy_cookies done;
	struct addr from;

	wait_readable(fd);
	CHECK_EQ(receive_cookies(fd, NULL, 0, &from, &done), 0);
	CHECK_EQ(from.len, 0);
	CHECK_EQ(done.num, 1);
	CHECK_EQ(done.cookies[0], cookie);
}

ABI_CASE(zerocopy_needs_option_flag_cookie_and_payload, OWN | IPV4)
{
	int plain = rds_bound(here), fd = zerocopy_socket();

	CHECK_ERRNO(lend(plain, absent, payload, 1, 1), EINVAL);
	CHECK_ERRNO(send_to(fd, "x", 1, MSG_ZEROCOPY, absent), EINVAL);
	CHECK_ERRNO(lend(fd, absent, payload, 0, 1), EINVAL);
	CHECK_ERRNO(lend(fd, absent, bad_pointer(), 4096, 1), EFAULT);
	expect_nothing(fd);
	WAIT_UNTIL(!pages_pinned());
}

ABI_CASE(zerocopy_copies_nothing_of_a_large_send, FABRICS | IPV4)
{
	uint64_t copied = counter_read("copy_from_user");
	uint64_t lent = counter_read("send_zerocopy_bytes");
	struct peer peer = peer_open();
	int fd = zerocopy_socket();

	pattern_fill(payload + 1, MAX_DATAGRAM, 7);
	CHECK_EQ(lend(fd, peer.addr, payload + 1, MAX_DATAGRAM, 77), MAX_DATAGRAM);
	expect_cookie(fd, 77);
	memset(payload, 0, sizeof(payload));
	peer_expect(peer, MAX_DATAGRAM, 7, 1);
	CHECK_EQ(counter_read("copy_from_user"), copied);
	CHECK_EQ(counter_read("send_zerocopy_bytes"), lent + MAX_DATAGRAM);
	WAIT_UNTIL(!pages_pinned());
}

ABI_CASE(zerocopy_cookie_waits_for_the_end_of_its_send, OWN | IPV4)
{
	int fd = zerocopy_socket();

	CHECK_EQ(lend(fd, absent, payload, BIG, 1), BIG);
	CHECK_EQ(sock_poll(fd, POLLIN, QUIET_MS), 0);
	CHECK(pages_pinned() >= BIG / 4096);
	CHECK_SYS(cancel_to(fd, absent));
	expect_cookie(fd, 1);
	WAIT_UNTIL(!pages_pinned());

	/* Above the memlock limit it is copied, and so is over at once. */
	CHECK_SYS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){}));
	drop_privileges();
	CHECK_EQ(lend(fd, absent, payload, BIG, 2), BIG);
	CHECK_EQ(sock_poll(fd, POLLIN, 0), POLLIN);
	expect_cookie(fd, 2);
	CHECK_SYS(cancel_to(fd, absent));
}

ABI_CASE(zerocopy_cookies_come_eight_at_a_time, LOOPBACK | IPV4)
{
	int fd = zerocopy_socket(), other = rds_bound(here);
	struct rds_zcopy_cookies done;
	struct addr from;

	for (uint32_t i = 0; i < 10; i++)
		CHECK_EQ(lend(fd, sock_name(i ? other : fd), "x", 1, i), 1);
	CHECK_EQ(receive_cookies(fd, payload, 1, &from, &done), 1);
	CHECK(from.len && done.num == 8 && done.cookies[0] == 0 && done.cookies[7] == 7);
	/* With no room for them they stay. */
	CHECK_ERRNO(recv(fd, payload, 1, MSG_DONTWAIT), EAGAIN);
	CHECK_EQ(receive_cookies(fd, payload, 1, &from, &done), 0);
	CHECK(!from.len && done.num == 2 && done.cookies[0] == 8 && done.cookies[1] == 9);
	expect_nothing(fd);
}

static long sleeps(void)
{
	struct rusage usage;

	CHECK_SYS(getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw;
}

ABI_CASE(busy_poll_comes_before_sleep, FABRICS | IPV4)
{
	struct peer peer = peer_open();
	struct addr ping = addr_with_port(peer.addr, 0);
	uint64_t hits = counter_read("recv_busy_poll_hits");
	int fd = rds_bound(here);
	long before;

	sock_set_int(fd, SOL_SOCKET, SO_BUSY_POLL, DEADLINE_MS * 1000);
	for (int i = 0; i < 20; i++) {
		CHECK_SYS(send_to(fd, "", 0, 0, ping));
		before = sleeps();
		CHECK_EQ(recv(fd, payload, 1, 0), 0);
		CHECK_EQ(sleeps(), before);
	}
	CHECK(counter_read("recv_busy_poll_hits") > hits);

	/* The receive time-out ends the polling, and a short poll ends in sleep. */
	sock_set_timeout(fd, SO_RCVTIMEO, 500);
	CHECK_ERRNO(recv(fd, payload, 1, 0), ETIMEDOUT);
	sock_set_int(fd, SOL_SOCKET, SO_BUSY_POLL, 100);
	before = sleeps();
	CHECK_ERRNO(recv(fd, payload, 1, 0), ETIMEDOUT);
	CHECK(sleeps() > before);
}
