// SPDX-License-Identifier: GPL-2.0-only
/* Options at SOL_RDS, the TOS ioctls and sysctls. */
#include "abi.h"

#include <sys/sysinfo.h>

static int set_bytes(int fd, int option, const void *value, socklen_t len)
{
	return setsockopt(fd, SOL_RDS, option, value, len);
}

static int get_bytes(int fd, int option, void *value, socklen_t len)
{
	return getsockopt(fd, SOL_RDS, option, value, &len);
}

static int set_transport(int fd, int transport)
{
	return set_bytes(fd, SO_RDS_TRANSPORT, &transport, sizeof(transport));
}

static int get_transport(int fd)
{
	return sock_get_int(fd, SOL_RDS, SO_RDS_TRANSPORT);
}

static int get_tos(int fd)
{
	rds_tos_t bytes[] = { 0xa5, 0xa5 };

	CHECK_SYS(ioctl(fd, SIOCRDSGETTOS, bytes));
	CHECK_EQ(bytes[1], 0xa5);
	return bytes[0];
}

ABI_CASE(unknown_options, LOOPBACK | IPV4)
{
	static const int unknown[] = { -1, 0, 4, 99, 9999, 10002, 10009, 10010, 29999 };
	static const int write_only[] = {
		RDS_CANCEL_SENT_TO, RDS_GET_MR, RDS_FREE_MR, RDS_CONG_MONITOR,
		RDS_GET_MR_FOR_DEST, SO_RDS_MSG_RXPATH_LATENCY, SO_TIMESTAMP_OLD, SO_TIMESTAMP_NEW,
	};
	int fd = rds_bound(here), value = 0;
	socklen_t len = sizeof(value);

	for (size_t i = 0; i < ARRAY_SIZE(unknown); i++) {
		CHECK_ERRNO(set_bytes(fd, unknown[i], &value, len), ENOPROTOOPT);
		CHECK_ERRNO(get_bytes(fd, unknown[i], &value, len), ENOPROTOOPT);
	}
	for (size_t i = 0; i < ARRAY_SIZE(write_only); i++)
		CHECK_ERRNO(get_bytes(fd, write_only[i], &value, len), ENOPROTOOPT);
	CHECK_ERRNO(set_bytes(fd, RDS_INFO_COUNTERS, &value, len), ENOPROTOOPT);
	CHECK_ERRNO(setsockopt(fd, IPPROTO_IP, RDS_RECVERR, &value, len), ENOPROTOOPT);
	CHECK_ERRNO(getsockopt(fd, IPPROTO_IP, RDS_RECVERR, &value, &len), ENOPROTOOPT);
}

ABI_CASE(option_sizes_and_pointers, LOOPBACK | IPV4)
{
	static const int exact[] = {
		SO_RDS_MSG_RXPATH_LATENCY, SO_TIMESTAMP_OLD, SO_TIMESTAMP_NEW,
	};
	static const int ints[] = { RDS_RECVERR, RDS_CONG_MONITOR, SO_RDS_TRANSPORT };
	static const int readable[] = { RDS_RECVERR, SO_RDS_TRANSPORT };
	int fd = rds_socket();
	__u64 value = 0;

	for (size_t i = 0; i < ARRAY_SIZE(exact); i++) {
		CHECK_ERRNO(set_bytes(fd, exact[i], &value, 3), EFAULT);
		CHECK_ERRNO(set_bytes(fd, exact[i], &value, 8), EFAULT);
		CHECK_ERRNO(set_bytes(fd, exact[i], bad_pointer(), 4), EFAULT);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ints); i++) {
		CHECK_ERRNO(set_bytes(fd, ints[i], &value, 3), EINVAL);
		CHECK_ERRNO(set_bytes(fd, ints[i], bad_pointer(), 4), EFAULT);
	}
	for (size_t i = 0; i < ARRAY_SIZE(readable); i++) {
		CHECK_ERRNO(get_bytes(fd, readable[i], &value, 3), EINVAL);
		CHECK_ERRNO(get_bytes(fd, readable[i], bad_pointer(), 4), EFAULT);
		CHECK_ERRNO(getsockopt(fd, SOL_RDS, readable[i], &value, bad_pointer()), EFAULT);
	}
	CHECK_ERRNO(set_bytes(fd, SO_RDS_TRANSPORT, &value, 8), EINVAL);
	/* linux/rds.h tells programs to pass a 64-bit mask. */
	CHECK_SYS(set_bytes(fd, RDS_CONG_MONITOR, &value, 8));
}

ABI_CASE(recverr_option, LOOPBACK | IPV4)
{
	int fd = rds_socket();

	CHECK_EQ(sock_get_int(fd, SOL_RDS, RDS_RECVERR), 0);
	sock_set_int(fd, SOL_RDS, RDS_RECVERR, 1);
	CHECK_EQ(sock_get_int(fd, SOL_RDS, RDS_RECVERR), 1);
	sock_set_int(fd, SOL_RDS, RDS_RECVERR, 0);
	CHECK_EQ(sock_get_int(fd, SOL_RDS, RDS_RECVERR), 0);
}

ABI_CASE(transport_option, OWN)
{
	int fd = rds_socket();

	CHECK_EQ(get_transport(fd), RDS_TRANS_NONE);
	CHECK_ERRNO(set_transport(fd, -1), EINVAL);
	CHECK_ERRNO(set_transport(fd, RDS_TRANS_COUNT), EINVAL);
	CHECK_ERRNO(set_transport(fd, RDS_TRANS_GAP), ENOPROTOOPT);
	CHECK_ERRNO(set_transport(fd, RDS_TRANS_TCP), ENOPROTOOPT);
	CHECK_SYS(set_transport(fd, RDS_TRANS_IB));
	CHECK_EQ(get_transport(fd), RDS_TRANS_IB);
	CHECK_ERRNO(set_transport(fd, RDS_TRANS_IB), EOPNOTSUPP);
	CHECK_ERRNO(bind_to(fd, absent), ENOPROTOOPT);
	CHECK_SYS(bind_to(fd, here));

	fd = rds_bound(here);
	CHECK_EQ(get_transport(fd), RDS_TRANS_IB);
	CHECK_ERRNO(set_transport(fd, RDS_TRANS_IB), EOPNOTSUPP);
	CHECK_EQ(get_transport(rds_bound(family_addr("127.0.0.1", "::1", 0))), 3);
}

ABI_CASE(failed_bind_keeps_the_transport_choice, OWN)
{
	struct addr taken = sock_name(rds_bound(here));
	int chosen = rds_socket(), plain = rds_socket();

	CHECK_SYS(set_transport(chosen, RDS_TRANS_IB));
	CHECK_ERRNO(bind_to(chosen, taken), EADDRINUSE);
	CHECK_EQ(get_transport(chosen), RDS_TRANS_IB);
	CHECK_ERRNO(bind_to(plain, taken), EADDRINUSE);
	CHECK_EQ(get_transport(plain), RDS_TRANS_NONE);
}

ABI_CASE(tos_errors, OWN)
{
	int fd = rds_socket();

	CHECK_EQ(get_tos(fd), 0);
	CHECK_ERRNO(set_tos(fd, TOS_IOCTL), ENOTTY);
	CHECK_ERRNO(set_tos(rds_bound(family_addr("127.0.0.1", "::1", 0)), TOS_IOCTL), ENOTTY);

	/* Choosing the transport is enough, and 0 can still be changed. */
	CHECK_SYS(set_transport(fd, RDS_TRANS_IB));
	CHECK_ERRNO(ioctl(fd, SIOCRDSSETTOS, bad_pointer()), EFAULT);
	CHECK_ERRNO(ioctl(fd, SIOCRDSGETTOS, bad_pointer()), EFAULT);
	CHECK_SYS(set_tos(fd, 0));
	CHECK_SYS(set_tos(fd, TOS_IOCTL));
	CHECK_ERRNO(set_tos(fd, 0), EINVAL);
	CHECK_EQ(get_tos(fd), TOS_IOCTL);

	fd = rds_bound(here);
	send_pattern(fd, sock_name(fd), 1, 0);
	CHECK_ERRNO(set_tos(fd, TOS_IOCTL), EINVAL);
}

ABI_CASE(receiving_ignores_tos, OWN | FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	CHECK_SYS(set_tos(fd, TOS_IOCTL));
	send_pattern(fd, peer.addr, 100, 1);
	peer_expect(peer, 100, 1, 1);
	peer_send(peer, fd, 100, 2, 1);
	expect_pattern(fd, 100, 2);
}

static const struct {
	const char *name;
	long initial;
	long other;
} sysctls[] = {
	{ "net/rds/reconnect_max_delay_ms", 1000, 2000 },
	{ "net/rds/max_unacked_packets", 8, 16 },
	{ "net/rds/max_unacked_bytes", 16 * 1024 * 1024, 1024 * 1024 },
	{ "net/rds/ping_enable", 1, 0 },
	{ "net/rds/ib/max_send_wr", 256, 128 },
	{ "net/rds/ib/max_recv_wr", 1024, 512 },
	{ "net/rds/ib/max_unsignaled_wr", 16, 64 },
	{ "net/rds/ib/flow_control", 0, 1 },
};

ABI_CASE(sysctl_defaults, LOOPBACK | IPV4)
{
	long jiffy_ms = sysctl_read("net/rds/reconnect_min_delay_ms");
	long pages = sysctl_read("net/rds/ib/max_recv_allocation");
	struct sysinfo system;
	long third;

	for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
		long value = sysctl_read(sysctls[i].name);

		if (value != sysctls[i].initial)
			FAIL("%s is %ld, expected %ld", sysctls[i].name, value, sysctls[i].initial);
		sysctl_override(sysctls[i].name, sysctls[i].other);
		CHECK_EQ(sysctl_read(sysctls[i].name), sysctls[i].other);
	}
	CHECK(jiffy_ms >= 1 && jiffy_ms <= 10);

	CHECK_SYS(sysinfo(&system));
	third = system.totalram * system.mem_unit / 3 / 4096;
	CHECK(labs(pages - third) <= third / 20);
}

static void check_refused(const char *name, long value)
{
	long before = sysctl_read(name);

	/* Arranges for the old value to come back if this one is accepted. */
	sysctl_override(name, before);
	if (!sysctl_write(name, value))
		FAIL("%s accepts %ld", name, value);
	CHECK_EQ(errno, EINVAL);
	CHECK_EQ(sysctl_read(name), before);
}

ABI_CASE(sysctl_ranges, LOOPBACK | IPV4)
{
	check_refused("net/rds/ib/max_unsignaled_wr", 0);
	check_refused("net/rds/ib/max_unsignaled_wr", 65);
	check_refused("net/rds/ib/max_send_wr", 0);
	check_refused("net/rds/ib/max_recv_wr", 0);
	for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++)
		check_refused(sysctls[i].name, -1);
	check_refused("net/rds/reconnect_min_delay_ms", -1);
	check_refused("net/rds/ib/max_recv_allocation", -1);
	check_refused("net/rds/max_connections", -1);
	check_refused("net/rds/close_linger_ms", -1);
	CHECK_EQ(sysctl_read("net/rds/close_linger_ms"), 30000);
}
