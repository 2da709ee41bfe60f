// SPDX-License-Identifier: GPL-2.0-only
/* The send limit, cancel and close. Messages to the absent peer stay charged. */
#include "abi.h"

static bool writable(int fd)
{
	return sock_poll(fd, POLLOUT, 0) == POLLOUT;
}

ABI_CASE(send_limit, REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	/* Below the limit, any legal size is admitted. */
	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	CHECK_EQ(try_send(fd, absent, SMALL_LIMIT - 1, 0), SMALL_LIMIT - 1);
	CHECK_EQ(sock_poll(fd, POLLOUT | POLLWRNORM, 0), POLLOUT | POLLWRNORM);
	CHECK_EQ(try_send(fd, absent, SMALL_LIMIT, 0), SMALL_LIMIT);
	CHECK_EQ(sock_poll(fd, POLLOUT | POLLWRNORM, QUIET_MS), 0);

	/* All destinations share it. */
	CHECK_ERRNO(try_send(fd, peer.addr, 1, 0), EAGAIN);
	CHECK_SYS(fcntl(fd, F_SETFL, O_NONBLOCK));
	CHECK_ERRNO(send_to(fd, "x", 1, 0, absent), EAGAIN);
	CHECK_EQ(sock_get_int(fd, SOL_SOCKET, SO_ERROR), 0);
	CHECK_SYS(cancel_to(fd, absent));
}

ABI_CASE(send_limit_counts_payload_only, OWN)
{
	int fd = rds_bound(here);

	sock_set_int(fd, SOL_SOCKET, SO_SNDBUF, SMALL_LIMIT);
	CHECK_EQ(sock_get_int(fd, SOL_SOCKET, SO_SNDBUF), 2 * SMALL_LIMIT);
	for (int i = 0; i < SMALL_LIMIT / 64; i++)
		CHECK_EQ(try_send(fd, absent, 64, 0), 64);
	CHECK_ERRNO(try_send(fd, absent, 64, 0), EAGAIN);
	CHECK_SYS(cancel_to(fd, absent));
}

ABI_CASE(empty_datagrams_fill_the_send_buffer, OWN)
{
	int fd = rds_bound(here), sent = 0;

	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	while (!try_send(fd, absent, 0, 0))
		CHECK(++sent <= SMALL_LIMIT);
	CHECK_EQ(errno, EAGAIN);
	CHECK(sent >= SMALL_LIMIT / 64);
	CHECK_SYS(cancel_to(fd, absent));
	CHECK(writable(fd));
}

ABI_CASE(full_buffer_times_out, OWN)
{
	int fd = full_socket();
	long long start = now_ms();

	sock_set_timeout(fd, SO_SNDTIMEO, 60);
	CHECK_ERRNO(send_to(fd, "x", 1, 0, absent), ETIMEDOUT);
	CHECK(now_ms() - start >= 50);
	CHECK_SYS(cancel_to(fd, absent));
}

ABI_CASE(full_buffer_and_signals, REMOTE)
{
	struct peer peer = peer_open();
	int fd = full_socket();
	struct waiter waiter;

	start_send(&waiter, fd, peer.addr, 1);
	waiter_signal(&waiter, 0);
	CHECK_ERRNO(waiter_finish(&waiter), EINTR);

	start_send(&waiter, fd, peer.addr, 2);
	waiter_signal(&waiter, SA_RESTART);
	waiter_wait_asleep(&waiter);
	CHECK_SYS(cancel_to(fd, absent));
	CHECK_EQ(waiter_finish(&waiter), CHUNK);
	peer_expect(peer, CHUNK, 2, 1);
	peer_expect_nothing(peer);
}

ABI_CASE(acks_wake_an_edge_triggered_writer, FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	int epoll = epoll_watch(fd, EPOLLOUT | EPOLLET);

	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	peer_set_limit(peer, SO_RCVBUF, MAX_DATAGRAM);
	for (int i = 0; i < 50; i++) {
		while (try_send(fd, peer.addr, SMALL_LIMIT, i) < 0) {
			CHECK_EQ(errno, EAGAIN);
			CHECK_EQ(epoll_next(epoll, DEADLINE_MS), EPOLLOUT);
		}
	}
	peer_expect(peer, SMALL_LIMIT, 0, 50);
}

ABI_CASE(tail_of_a_burst_is_acknowledged, FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	int port = addr_port(sock_name(fd));

	/* The peer neither reads nor answers. */
	for (int burst = 1; burst <= 4; burst++) {
		for (int i = 0; i < burst; i++)
			send_pattern(fd, peer.addr, 100, 0);
		WAIT_UNTIL(!messages_pending(port));
	}
}

ABI_CASE(cancel_errors, OWN)
{
	int fd = rds_bound(here);

	CHECK_ERRNO(cancel_to(rds_socket(), absent), ENOTCONN);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, &absent.sa, 15), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, bad_pointer(), absent.len), EFAULT);
	/* Having nothing to cancel is no error. */
	CHECK_SYS(cancel_to(fd, absent));
}

ABI_CASE(cancel_matches_socket_address_and_port, REMOTE)
{
	struct addr other_port = addr_with_port(absent, addr_port(absent) + 1);
	int fd = rds_bound(here), bystander = full_socket();
	int port = addr_port(sock_name(fd));
	int epoll;

	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	send_pattern(fd, other_port, CHUNK, 0);
	for (int i = 0; i < 3; i++)
		send_pattern(fd, absent, CHUNK, 0);
	epoll = epoll_watch(fd, EPOLLOUT | EPOLLET);

	CHECK_SYS(cancel_to(fd, addr_with_port(there, addr_port(absent))));
	CHECK_EQ(messages_pending(port), 4);
	CHECK_EQ(epoll_next(epoll, 0), 0);

	CHECK_SYS(cancel_to(fd, absent));
	CHECK_EQ(messages_pending(port), 1);
	CHECK_EQ(epoll_next(epoll, DEADLINE_MS), EPOLLOUT);
	CHECK(!writable(bystander));

	CHECK_SYS(cancel_to(fd, other_port));
	CHECK_EQ(messages_pending(port), 0);
	CHECK_SYS(cancel_to(bystander, absent));
}

ABI_CASE(cancel_reads_the_family, OWN)
{
	struct sockaddr_storage storage = {};
	int fd = full_socket();

	memcpy(&storage, &absent.in6, absent.len);
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, &storage, sizeof(storage)));
	CHECK(writable(fd));
}

ABI_CASE(cancel_without_an_address, OWN)
{
	int fd = rds_bound(here);
	int port = addr_port(sock_name(fd));

	for (int i = 0; i < 3; i++)
		send_pattern(fd, addr_with_port(absent, 100 + i), CHUNK, 0);
	CHECK_EQ(messages_pending(port), 3);
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
	CHECK_EQ(messages_pending(port), 0);
}

/* Cancelled messages may or may not arrive, but those around them must. */
ABI_CASE(cancel_in_flight, FABRICS)
{
	struct peer victim = peer_open(), peer = peer_open();
	int fd = rds_bound(here);

	peer_set_limit(victim, SO_RCVBUF, 4 * MAX_DATAGRAM);
	for (int i = 0; i < 10; i++) {
		send_pattern(fd, victim.addr, 40000, 0);
		send_pattern(fd, peer.addr, 100, i);
		send_pattern(fd, victim.addr, 100, 0);
		CHECK_SYS(cancel_to(fd, victim.addr));
	}
	peer_expect(peer, 100, 0, 10);
	peer_expect_nothing(peer);
}

ABI_CASE(send_then_close_while_connecting, FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	int port = addr_port(sock_name(fd));

	CHECK_SYS(set_tos(fd, TOS_CLOSE_CONNECTING));
	for (int i = 0; i < 10; i++)
		send_pattern(fd, peer.addr, 5000, i);
	close(fd);
	CHECK_EQ(peer_expect(peer, 5000, 0, 10), port);
}

ABI_CASE(close_lingers_for_a_bounded_time, OWN | IPV4)
{
	const long linger_ms = 1000;
	int fd = full_socket();
	struct addr name = sock_name(fd);
	long long start;

	sysctl_override("net/rds/close_linger_ms", linger_ms);
	start = now_ms();
	close(fd);

	/* The port is free at once, and its next owner inherits no charge. */
	fd = rds_bound(name);
	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	CHECK(writable(fd));
	WAIT_UNTIL(!messages_pending(addr_port(name)));
	CHECK(now_ms() - start >= linger_ms * 9 / 10);
}
