// SPDX-License-Identifier: GPL-2.0-only
/* The RDS_INFO options. */
#include "abi.h"

#include <sys/stat.h>

/*
 * Copies into @record the one record of @option for which @match holds, and
 * evaluates to how many there were. @match refers to the record as @record.
 */
#define FIND(option, record, match) ({					\
	typeof(record) *cursor_ = &(record), kept_ = {};		\
	size_t count_, found_ = 0;					\
	typeof(cursor_) list_ = info_read(option, sizeof(kept_), &count_); \
									\
	for (size_t i_ = 0; i_ < count_; i_++) {			\
		*cursor_ = list_[i_];					\
		if (match) {						\
			kept_ = *cursor_;				\
			found_++;					\
		}							\
	}								\
	*cursor_ = kept_;						\
	free(list_);							\
	found_;								\
})

static bool is_host(struct in6_addr listed, struct addr addr)
{
	struct in6_addr host = addr_as_ipv6(addr);

	return !memcmp(&listed, &host, sizeof(host));
}

static bool is_host4(__be32 listed, struct addr addr)
{
	return addr.sa.sa_family == AF_INET && listed == addr.in.sin_addr.s_addr;
}

static bool is_padded_name(const __u8 *field, size_t size, const char *name)
{
	size_t len = strlen(name);

	return len < size && !memcmp(field, name, len) && all_zero(field + len, size - len);
}

static __u64 inode_of(int fd)
{
	struct stat status;

	CHECK_SYS(fstat(fd, &status));
	return status.st_ino;
}

static size_t record_count(int option, size_t size)
{
	size_t count;

	free(info_read(option, size, &count));
	return count;
}

ABI_CASE(info_record_sizes, LOOPBACK | IPV4)
{
	static const int sizes[][2] = {
		{ 10000, 40 }, { 10001, 42 }, { 10011, 65 }, { 10003, 26 }, { 10012, 50 },
		{ 10004, 26 }, { 10013, 50 }, { 10005, 26 }, { 10014, 50 }, { 10006, 28 },
		{ 10015, 52 }, { 10008, 68 }, { 10017, 92 },
	};
	int fd;

	drop_privileges();
	fd = rds_socket();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		socklen_t len = 65536;

		CHECK_EQ(getsockopt(fd, SOL_RDS, sizes[i][0], payload, &len), sizes[i][1]);
		CHECK_EQ(len % sizes[i][1], 0);
	}
}

ABI_CASE(info_empty_lists, LOOPBACK | IPV4)
{
	int fd = rds_socket();

	CHECK_EQ(record_count(RDS_INFO_TCP_SOCKETS, 41), 0);
	CHECK_EQ(record_count(RDS6_INFO_TCP_SOCKETS, 64), 0);
	for (int option = RDS_INFO_CONN_PATHS; option <= RDS6_INFO_CONN_PATHS; option++) {
		socklen_t len = 4096;

		CHECK_SYS(getsockopt(fd, SOL_RDS, option, payload, &len));
		CHECK_EQ(len, 0);
	}
}

ABI_CASE(info_buffer_convention, LOOPBACK | IPV4)
{
	/* An odd address, from which the first record crosses into the next page. */
	unsigned char *buf = payload + 8192 - (uintptr_t)payload % 4096 - 13;
	struct rds_info_counter *aligned;
	socklen_t len = 0, needed;
	int fd = rds_socket();
	size_t count;

	aligned = info_read(RDS_INFO_COUNTERS, sizeof(*aligned), &count);
	needed = count * sizeof(*aligned);
	CHECK_ERRNO(getsockopt(fd, SOL_RDS, RDS_INFO_COUNTERS, NULL, &len), ENOSPC);
	CHECK_EQ(len, needed);

	memset(buf - 1, 0xa5, needed + 2);
	len = needed - 1;
	CHECK_ERRNO(getsockopt(fd, SOL_RDS, RDS_INFO_COUNTERS, buf, &len), ENOSPC);
	CHECK_EQ(len, needed);
	CHECK_EQ(buf[needed - 1], 0xa5);

	for (int spare = 0; spare <= 100; spare += 100) {
		len = needed + spare;
		CHECK_EQ(getsockopt(fd, SOL_RDS, RDS_INFO_COUNTERS, buf, &len), 40);
		CHECK_EQ(len, needed);
		CHECK(buf[-1] == 0xa5 && buf[needed] == 0xa5);
		for (size_t i = 0; i < count; i++)
			CHECK(!memcmp(buf + i * 40, aligned[i].name, sizeof(aligned[i].name)));
	}

	CHECK_ERRNO(getsockopt(fd, SOL_RDS, RDS_INFO_COUNTERS, bad_pointer(), &len), EFAULT);
	CHECK_ERRNO(getsockopt(fd, SOL_RDS, RDS_INFO_COUNTERS, buf, bad_pointer()), EFAULT);
	len = -1;
	CHECK_ERRNO(getsockopt(fd, SOL_RDS, RDS_INFO_COUNTERS, buf, &len), EINVAL);
}

ABI_CASE(info_counter_names, LOOPBACK | IPV4)
{
	static const char * const wanted[] = {
		"conn_reset", "recv_drop_bad_checksum", "recv_drop_old_seq", "recv_drop_no_sock",
		"recv_drop_dead_sock", "recv_delivered", "recv_queued", "recv_ping",
		"recv_ack_required", "send_queued", "send_queue_full", "send_queue_empty",
		"send_ack_required", "send_pong", "copy_to_user", "copy_from_user",
		"cong_update_queued", "cong_update_received", "cong_send_error",
		"cong_send_blocked", "ib_connect_raced", "ib_listen_closed_stale",
		"ib_tx_ring_full", "ib_tx_throttle", "ib_tx_stalled", "ib_rx_ring_empty",
		"ib_ack_sent", "ib_ack_received",
	};
	struct rds_info_counter *list, counter;
	size_t count;

	list = info_read(RDS_INFO_COUNTERS, sizeof(*list), &count);
	for (size_t i = 0; i < count; i++) {
		size_t len = strnlen((char *)list[i].name, 32);

		CHECK(len >= 1 && len <= 31);
		CHECK(all_zero(list[i].name + len, 32 - len));
	}
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		if (FIND(RDS_INFO_COUNTERS, counter,
			 is_padded_name(counter.name, 32, wanted[i])) != 1)
			FAIL("counter %s is missing or repeated", wanted[i]);
}

ABI_CASE(info_counters_count, LOOPBACK | IPV4)
{
	static const struct {
		const char *name;
		__u64 growth;
	} expected[] = {
		{ "send_queued", 3 }, { "recv_queued", 2 }, { "recv_delivered", 2 },
		{ "recv_ping", 1 }, { "send_pong", 1 }, { "recv_drop_no_sock", 1 },
		{ "copy_from_user", 1000 }, { "copy_to_user", 1000 },
	};
	__u64 before[ARRAY_SIZE(expected)];
	int fd = rds_bound(here);

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		before[i] = counter_read(expected[i].name);
	send_pattern(fd, addr_with_port(here, 2), 0, 0);
	send_pattern(fd, sock_name(fd), 1000, 0);
	expect_pattern(fd, 1000, 0);
	send_pattern(fd, here, 0, 0);
	expect_pattern(fd, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		if (counter_read(expected[i].name) < before[i] + expected[i].growth)
			FAIL("%s grew by less than %llu", expected[i].name, expected[i].growth);
}

ABI_CASE(info_sockets, OWN)
{
	int fd = rds_bound(here), port = addr_port(sock_name(fd));
	__u64 inode = inode_of(fd);
	struct rds6_info_socket v6;
	struct rds_info_socket v4;

	CHECK_SYS(connect_to(fd, absent));
	set_limit(fd, SO_SNDBUF, 10000);
	set_limit(fd, SO_RCVBUF, 20000);

	CHECK_EQ(FIND(RDS6_INFO_SOCKETS, v6, v6.inum == inode), 1);
	CHECK(v6.sndbuf == 10000 && v6.rcvbuf == 20000);
	CHECK(is_host(v6.bound_addr, here) && ntohs(v6.bound_port) == port);
	CHECK(is_host(v6.connected_addr, absent) && ntohs(v6.connected_port) == addr_port(absent));

	CHECK_EQ(FIND(RDS_INFO_SOCKETS, v4, v4.inum == inode), !is_ipv6());
	if (!is_ipv6()) {
		CHECK(v4.sndbuf == 10000 && v4.rcvbuf == 20000);
		CHECK(is_host4(v4.bound_addr, here) && ntohs(v4.bound_port) == port);
		CHECK(is_host4(v4.connected_addr, absent));
		CHECK_EQ(ntohs(v4.connected_port), addr_port(absent));
	}

	close(fd);
	CHECK_EQ(FIND(RDS6_INFO_SOCKETS, v6, v6.inum == inode), 0);
}

ABI_CASE(info_unbound_socket, LOOPBACK | IPV4)
{
	__u64 inode = inode_of(rds_socket());
	struct rds6_info_socket v6;
	struct rds_info_socket v4;

	CHECK_EQ(FIND(RDS_INFO_SOCKETS, v4, v4.inum == inode), 0);
	CHECK_EQ(FIND(RDS6_INFO_SOCKETS, v6, v6.inum == inode), 1);
	CHECK_EQ(v6.sndbuf, sysctl_read("net/core/wmem_default") / 2);
	CHECK_EQ(v6.rcvbuf, sysctl_read("net/core/rmem_default") / 2);
	/* Both addresses and both ports. */
	CHECK(all_zero((char *)&v6 + offsetof(typeof(v6), bound_addr), 36));
}

/* The one message of our socket @fd must be listed, in each form that covers it. */
static void check_message(int option4, int option6, int fd, struct addr far, size_t len, int tos)
{
	__be16 port = htons(addr_port(sock_name(fd)));
	struct rds6_info_message v6;
	struct rds_info_message v4;

	WAIT_UNTIL(FIND(option6, v6, v6.lport == port && is_host(v6.laddr, here)) == 1);
	CHECK(is_host(v6.faddr, far) && ntohs(v6.fport) == addr_port(far));
	CHECK_EQ(v6.len, len);
	CHECK_EQ(v6.flags, 0);
	CHECK(v6.tos == tos || !v6.tos);

	CHECK_EQ(FIND(option4, v4, v4.lport == port), !is_ipv6());
	if (is_ipv6())
		return;
	CHECK(is_host4(v4.laddr, here) && is_host4(v4.faddr, far));
	CHECK(v4.fport == v6.fport && v4.seq == v6.seq);
	CHECK_EQ(v4.len, len);
	CHECK_EQ(v4.flags, 0);
	CHECK_EQ(v4.tos, tos);
}

ABI_CASE(info_unsent_messages, OWN)
{
	int fd = rds_bound(here);

	CHECK_SYS(set_tos(fd, TOS_INFO));
	send_pattern(fd, absent, 5000, 0);
	check_message(RDS_INFO_SEND_MESSAGES, RDS6_INFO_SEND_MESSAGES, fd, absent, 5000, TOS_INFO);
	CHECK_EQ(messages_listed(RDS6_INFO_RETRANS_MESSAGES, addr_port(sock_name(fd))), 0);
	CHECK_SYS(cancel_to(fd, absent));
}

/* Catches messages between transmission and their ack, which takes some tries. */
ABI_CASE(info_unacknowledged_messages, REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	__be16 port = htons(addr_port(sock_name(fd)));
	struct rds6_info_message v6;
	struct rds_info_message v4;

	peer_close(peer);
	WAIT_UNTIL((send_pattern(fd, peer.addr, 20000, 0),
		    FIND(RDS6_INFO_RETRANS_MESSAGES, v6, v6.lport == port)));
	CHECK(is_host(v6.laddr, here) && is_host(v6.faddr, there));
	CHECK(ntohs(v6.fport) == addr_port(peer.addr) && v6.len == 20000 && v6.seq && !v6.flags);
	if (is_ipv6())
		return;
	WAIT_UNTIL((send_pattern(fd, peer.addr, 20000, 0),
		    FIND(RDS_INFO_RETRANS_MESSAGES, v4, v4.lport == port)));
	CHECK(is_host4(v4.laddr, here) && is_host4(v4.faddr, there));
	CHECK(v4.fport == v6.fport && v4.len == 20000 && v4.seq >= v6.seq && !v4.flags);
}

ABI_CASE(info_unread_messages, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	peer_send(peer, fd, 5000, 0, 1);
	check_message(RDS_INFO_RECV_MESSAGES, RDS6_INFO_RECV_MESSAGES, fd, peer.addr, 5000, 0);
	expect_pattern(fd, 5000, 0);
	CHECK_EQ(messages_listed(RDS6_INFO_RECV_MESSAGES, addr_port(sock_name(fd))), 0);
}

static void exchange(int fd, struct peer peer)
{
	send_pattern(fd, peer.addr, 10, 0);
	peer_expect(peer, 10, 0, 1);
	peer_send(peer, fd, 10, 0, 1);
	expect_pattern(fd, 10, 0);
}

ABI_CASE(info_connections, LOOPBACK | FABRICS)
{
	const char *transport = addr_equal(here, there) ? "loopback" : "infiniband";
	struct rds_info_connection v4, before;
	struct peer peer = peer_open();
	struct rds6_info_connection v6;
	int fd = rds_bound(here);

	exchange(fd, peer);
	CHECK(FIND(RDS6_INFO_CONNECTIONS, v6,
		   is_host(v6.laddr, here) && is_host(v6.faddr, there) &&
		   (v6.flags & ~RDS_INFO_CONNECTION_FLAG_SENDING) ==
		   RDS_INFO_CONNECTION_FLAG_CONNECTED));
	CHECK(is_padded_name(v6.transport, TRANSNAMSIZ, transport));
	if (is_ipv6()) {
		CHECK_EQ(FIND(RDS_INFO_CONNECTIONS, v4,
			      v4.laddr == here.in6.sin6_addr.s6_addr32[3]), 0);
		return;
	}

	for (int pass = 0; pass < 2; pass++) {
		exchange(fd, peer);
		CHECK_EQ(FIND(RDS_INFO_CONNECTIONS, v4,
			      is_host4(v4.laddr, here) && is_host4(v4.faddr, there) && !v4.tos), 1);
		if (!pass)
			before = v4;
	}
	CHECK(is_padded_name(v4.transport, TRANSNAMSIZ, transport));
	CHECK(v4.flags & RDS_INFO_CONNECTION_FLAG_CONNECTED);
	CHECK(v4.next_tx_seq > before.next_tx_seq && v4.next_rx_seq > before.next_rx_seq);
}

ABI_CASE(info_rdma_connection_up, FABRICS)
{
	struct rds6_info_rdma_connection v6;
	struct rds_info_rdma_connection v4;
	struct peer peer = peer_open();

	exchange(rds_bound(here), peer);
	CHECK_EQ(FIND(RDS6_INFO_IB_CONNECTIONS, v6,
		      is_host(v6.src_addr, here) && is_host(v6.dst_addr, there) && !v6.tos), 1);
	CHECK(v6.max_send_wr && v6.max_recv_wr && v6.max_send_sge);
	CHECK(!all_zero(v6.src_gid, sizeof(v6.src_gid)));
	CHECK(all_zero((char *)&v6 + offsetof(typeof(v6), sl) + 1, 2));
	if (is_ipv6())
		return;

	CHECK_EQ(FIND(RDS_INFO_IB_CONNECTIONS, v4,
		      is_host4(v4.src_addr, here) && is_host4(v4.dst_addr, there) && !v4.tos), 1);
	CHECK(v4.max_send_wr && v4.max_recv_wr && v4.max_send_sge == v6.max_send_sge);
	CHECK(!memcmp(v4.src_gid, v6.src_gid, sizeof(v4.src_gid)));
	CHECK(!memcmp(v4.dst_gid, v6.dst_gid, sizeof(v4.dst_gid)));
	CHECK(all_zero((char *)&v4 + offsetof(typeof(v4), sl) + 1, 2));
}

ABI_CASE(info_connection_down, OWN | IPV4)
{
	struct rds6_info_rdma_connection rdma6;
	struct rds_info_rdma_connection rdma4;
	struct rds_info_connection conn;
	int fd = rds_bound(here);

	CHECK_SYS(set_tos(fd, TOS_INFO));
	send_pattern(fd, absent, 10, 0);
	CHECK_EQ(FIND(RDS_INFO_CONNECTIONS, conn,
		      is_host4(conn.faddr, absent) && conn.tos == TOS_INFO), 1);
	CHECK(is_padded_name(conn.transport, TRANSNAMSIZ, "infiniband"));
	CHECK(conn.flags < RDS_INFO_CONNECTION_FLAG_CONNECTED);

	/* Everything between the addresses and the TOS is zero, and all after the SL. */
	CHECK_EQ(FIND(RDS_INFO_IB_CONNECTIONS, rdma4,
		      is_host4(rdma4.dst_addr, absent) && rdma4.tos == TOS_INFO), 1);
	CHECK(all_zero((char *)&rdma4 + 8, 52) && all_zero((char *)&rdma4 + 62, 6));
	CHECK_EQ(FIND(RDS6_INFO_IB_CONNECTIONS, rdma6,
		      is_host(rdma6.dst_addr, absent) && rdma6.tos == TOS_INFO), 1);
	CHECK(all_zero((char *)&rdma6 + 32, 52) && all_zero((char *)&rdma6 + 86, 6));
	CHECK_SYS(cancel_to(fd, absent));
}
