// SPDX-License-Identifier: GPL-2.0-only
/* Ping, and what a program can see of connections: resets, limits and expiry. */
#include "abi.h"

#define SPARE_CONNECTIONS	16

static int reset_connection(int fd)
{
	struct {
		rds_tos_t tos;
		struct in_addr src, dst;
	} ipv4 = { 0, here.in.sin_addr, there.in.sin_addr };
	struct {
		rds_tos_t tos;
		struct in6_addr src, dst;
	} ipv6 = { 0, here.in6.sin6_addr, there.in6.sin6_addr };

	if (is_ipv6())
		return setsockopt(fd, SOL_RDS, RDS6_CONN_RESET, &ipv6, sizeof(ipv6));
	return setsockopt(fd, SOL_RDS, RDS_CONN_RESET, &ipv4, sizeof(ipv4));
}

/* Copies out the record of the IPv4 connection to @to, if there is one. */
static bool find_connection(struct addr to, int tos, struct rds_info_connection *record)
{
	struct rds_info_connection *list;
	bool found = false;
	size_t count;

	list = info_read(RDS_INFO_CONNECTIONS, sizeof(*list), &count);
	for (size_t i = 0; i < count && !found; i++) {
		*record = list[i];
		found = record->faddr == to.in.sin_addr.s_addr && record->tos == tos;
	}
	free(list);
	return found;
}

static int bound_with_tos(int tos)
{
	int fd = rds_bound(here);

	CHECK_SYS(set_tos(fd, tos));
	return fd;
}

ABI_CASE(ping, LOOPBACK | OWN | FABRICS | LINK_LOCAL)
{
	int fd = rds_bound(here);

	/* Each gets one empty answer from port 0, whatever its payload. */
	for (int i = 0; i < 8; i++)
		send_pattern(fd, there, i * 1000, 0);
	for (int i = 0; i < 8; i++)
		CHECK(addr_equal(expect_pattern(fd, 0, 0), there));
	expect_nothing(fd);
}

ABI_CASE(ping_disabled, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	peer_disable_ping();
	send_pattern(fd, there, 0, 0);
	/* An answer would arrive before this exchange ends. */
	send_pattern(fd, peer.addr, 10, 1);
	peer_expect(peer, 10, 1, 1);
	peer_send(peer, fd, 10, 2, 1);
	expect_pattern(fd, 10, 2);
	expect_nothing(fd);
}

ABI_CASE(unread_pongs_are_bounded, LOOPBACK | OWN | IPV4)
{
	const size_t pings = 2000;
	int fd = rds_bound(here);
	size_t pongs;

	set_limit(fd, SO_RCVBUF, 0);
	for (size_t i = 0; i < pings; i++)
		CHECK(!try_send(fd, there, 0, 0) || errno == ENOBUFS || errno == EAGAIN);
	sleep_ms(QUIET_MS);
	pongs = messages_listed(RDS6_INFO_RECV_MESSAGES, addr_port(sock_name(fd)));
	CHECK(pongs > 0 && pongs < pings / 2);
}

ABI_CASE(reset_loses_nothing, FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	__u64 resets;

	send_pattern(fd, peer.addr, 5000, 0);
	peer_expect(peer, 5000, 0, 1);
	resets = counter_read("conn_reset");
	for (int i = 1; i <= 10; i++) {
		send_pattern(fd, peer.addr, 5000, i);
		if (i == 5)
			CHECK_SYS(reset_connection(fd));
	}
	WAIT_UNTIL(counter_read("conn_reset") > resets);
	send_pattern(fd, peer.addr, 5000, 11);
	peer_expect(peer, 5000, 1, 11);
	peer_expect_nothing(peer);
}

ABI_CASE(reset_errors, REMOTE)
{
	int fd = rds_bound(here);

	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDS_CONN_RESET, bad_pointer(), 12), EFAULT);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDS6_CONN_RESET, bad_pointer(), 36), EFAULT);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDS6_CONN_RESET, payload, 35), EINVAL);
	drop_privileges();
	CHECK_ERRNO(reset_connection(rds_bound(here)), EPERM);
}

/* So a restarted sender's messages are never taken for old ones. */
ABI_CASE(sequence_starts_from_the_clock, REMOTE | IPV4)
{
	struct rds_info_connection record;
	struct peer peer = peer_open();
	int fd = bound_with_tos(TOS_SEQUENCE);

	send_pattern(fd, peer.addr, 10, 0);
	peer_expect(peer, 10, 0, 1);
	CHECK(find_connection(there, TOS_SEQUENCE, &record));
	CHECK(record.next_tx_seq > 1000000000);
}

ABI_CASE(unreached_connection_expires, OWN | IPV4)
{
	int fd = bound_with_tos(TOS_EXPIRY);
	struct rds_info_connection record;

	send_pattern(fd, absent, 10, 0);
	CHECK(find_connection(absent, TOS_EXPIRY, &record));
	CHECK_SYS(cancel_to(fd, absent));
	close(fd);
	WAIT_UNTIL(!find_connection(absent, TOS_EXPIRY, &record));
}

ABI_CASE(connection_limit, REMOTE | IPV4)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	size_t limit, made = 0;

	send_pattern(fd, peer.addr, 10, 0);
	free(info_read(RDS6_INFO_CONNECTIONS, sizeof(struct rds6_info_connection), &limit));
	limit += SPARE_CONNECTIONS;
	sysctl_override("net/rds/max_connections", limit);

	/* The sockets stay open, which keeps their connections from expiring. */
	for (;;) {
		int extra = bound_with_tos(TOS_LIMIT_FIRST + made);

		if (try_send(extra, absent, 10, 0) < 0)
			break;
		CHECK_SYS(cancel_to(extra, absent));
		CHECK(++made <= limit);
	}
	CHECK_EQ(errno, ENOSPC);
	CHECK(made >= SPARE_CONNECTIONS);

	/* Connections that exist already are not affected. */
	send_pattern(rds_bound(here), peer.addr, 10, 1);
	peer_expect(peer, 10, 0, 2);
}
