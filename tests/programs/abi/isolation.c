// SPDX-License-Identifier: GPL-2.0-only
/* A port that is not read, a peer that is down, and what close does about either. */
#include "abi.h"

#define CROWD	7

/* Its sends are accepted before any news of the peer can have come. */
static int socket_on_new_connection(int tos, int limit)
{
	int fd = rds_bound(here);

	CHECK_SYS(set_tos(fd, tos));
	set_limit(fd, SO_SNDBUF, limit);
	return fd;
}

static size_t pending(int fd)
{
	return messages_pending(addr_port(sock_name(fd)));
}

ABI_CASE(crowd_at_one_port_stalls_no_connection, FABRICS | IPV4)
{
	struct peer slow = peer_open(), other = peer_open();
	int fds[CROWD];

	peer_set_limit(other, SO_RCVBUF, 2 * MAX_DATAGRAM);
	for (int i = 0; i < CROWD; i++) {
		fds[i] = socket_on_new_connection(TOS_CROWD_FIRST + i, MAX_DATAGRAM);
		send_pattern(fds[i], slow.addr, MAX_DATAGRAM, 0);
	}
	for (int i = 0; i < CROWD; i++) {
		WAIT_UNTIL(!pending(fds[i]));
		/* More frames than a stalled connection could have credits left for. */
		send_pattern(fds[i], other.addr, MAX_DATAGRAM, i);
		peer_expect(other, MAX_DATAGRAM, i, 1);
	}
	for (int i = 0; i < CROWD; i++)
		peer_expect(slow, MAX_DATAGRAM, 0, 1);
}

ABI_CASE(parked_datagrams_leave_the_send_buffer, FABRICS | IPV4)
{
	int fd = socket_on_new_connection(TOS_PARKED, 12 * MAX_DATAGRAM), sent = 0;
	struct peer slow = peer_open(), other = peer_open();
	uint64_t parked = counter_read("send_parked");

	pattern_fill(payload, MAX_DATAGRAM / 2, 0);
	/* Far more than a window holds. */
	while (sent < 20 && send_to(fd, payload, MAX_DATAGRAM / 2, MSG_DONTWAIT, slow.addr) > 0)
		sent++;
	WAIT_UNTIL(counter_read("send_parked") > parked);

	set_limit(fd, SO_SNDBUF, MAX_DATAGRAM / 4);
	CHECK_EQ(sock_poll(fd, POLLOUT, DEADLINE_MS), POLLOUT);
	CHECK_EQ(try_send(fd, other.addr, CHUNK, 1), CHUNK);
	peer_expect(other, CHUNK, 1, 1);
	while (sent--)
		peer_expect(slow, MAX_DATAGRAM / 2, 0, 1);
}

ABI_CASE(dead_peer_holds_back_only_itself, FABRICS | IPV4 | RELOAD)
{
	int fd = socket_on_new_connection(TOS_DEAD_PEER, SMALL_LIMIT);
	struct peer peer = peer_open();
	struct waiter waiter;

	CHECK_EQ(try_send(fd, absent, SMALL_LIMIT, 0), SMALL_LIMIT);
	CHECK_ERRNO(try_send(fd, peer.addr, 1, 0), EAGAIN);
	sysctl_override("net/rds/heartbeat_timeout_ms", 100);
	CHECK_EQ(sock_poll(fd, POLLOUT, DEADLINE_MS), POLLOUT);
	for (int i = 0; i < 8; i++)
		send_pattern(fd, peer.addr, CHUNK, i);
	peer_expect(peer, CHUNK, 0, 8);
	WAIT_UNTIL(pending(fd) == 1);

	/* The limit is each socket's own, and a cancel makes room. */
	CHECK_ERRNO(try_send(fd, absent, 1, 0), ENOBUFS);
	CHECK_EQ(try_send(socket_on_new_connection(TOS_DEAD_PEER, SMALL_LIMIT), absent, 1, 0), 1);
	start_send(&waiter, fd, absent, 0);
	CHECK_SYS(cancel_to(fd, absent));
	CHECK_EQ(waiter_finish(&waiter), CHUNK);
	sysctl_override("net/rds/close_linger_ms", 0);
	CHECK_SYS(close(fd));
}

ABI_CASE(many_dead_peers_meet_a_budget, REMOTE | IPV4 | RELOAD)
{
	int fd = socket_on_new_connection(TOS_DEAD_PEER, SMALL_LIMIT), accepted = 0;
	struct peer peer = peer_open();
	struct addr to = absent;

	sysctl_override("net/rds/heartbeat_timeout_ms", 10);
	for (; accepted < 32; accepted++) {
		to.in.sin_addr.s_addr = htonl(ntohl(to.in.sin_addr.s_addr) + 1);
		send_pattern(fd, to, SMALL_LIMIT, 0);
	}
	send_pattern(fd, absent, 1, 0);
	WAIT_UNTIL(try_send(fd, absent, 1, 0) < 0 && errno == ENOBUFS);
	CHECK(pending(fd) < 32 + SMALL_LIMIT / 16);
	send_pattern(fd, peer.addr, CHUNK, 1);
	peer_expect(peer, CHUNK, 1, 1);
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
}

static void close_lingering(int fd, int seconds)
{
	struct linger linger = { 1, seconds };

	CHECK_SYS(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	CHECK_SYS(close(fd));
}

ABI_CASE(so_linger, REMOTE | IPV4)
{
	int fd = socket_on_new_connection(TOS_LINGER, MAX_DATAGRAM);
	int port = addr_port(sock_name(fd));
	struct peer peer = peer_open();
	long long start;

	send_pattern(fd, peer.addr, 65536, 0);
	close_lingering(fd, DEADLINE_MS / 1000);
	CHECK_EQ(messages_pending(port), 0);
	peer_expect(peer, 65536, 0, 1);

	fd = full_socket();
	port = addr_port(sock_name(fd));
	close_lingering(fd, 0);
	CHECK_EQ(messages_pending(port), 0);

	sysctl_override("net/rds/close_linger_ms", 0);
	start = now_ms();
	close_lingering(full_socket(), 1);
	CHECK(now_ms() - start >= 900);
}

ABI_CASE(linger_limit_drops_a_suffix_and_the_dead_first, REMOTE | IPV4)
{
	int dead = socket_on_new_connection(TOS_LEFTOVERS, MAX_DATAGRAM);
	int live = socket_on_new_connection(TOS_LEFTOVERS, MAX_DATAGRAM);
	int port = addr_port(sock_name(dead));
	struct peer peer = peer_open();

	peer_set_limit(peer, SO_RCVBUF, MAX_DATAGRAM);
	sysctl_override("net/rds/close_linger_bytes", 400000);
	sysctl_override("net/rds/connect_timeout_ms", 100);
	send_pattern(dead, absent, 200000, 0);
	send_pattern(dead, absent, 300000, 0);
	send_pattern(dead, absent, 1, 0);
	send_pattern(dead, addr_with_port(absent, 1 + addr_port(absent)), 1, 0);
	CHECK_SYS(close(dead));
	CHECK_EQ(messages_pending(port), 2);

	/* This is more than the limit by itself. */
	sysctl_override("net/rds/connect_timeout_ms", 1000);
	sleep_ms(1000);
	for (int i = 0; i < 3; i++)
		send_pattern(live, peer.addr, 200000, i);
	CHECK_SYS(close(live));
	peer_expect(peer, 200000, 0, 3);
	CHECK_EQ(messages_pending(port), 0);
}
