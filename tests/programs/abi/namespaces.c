// SPDX-License-Identifier: GPL-2.0-only
/* Network namespaces. A socket stays in the one in which it was made. */
#include "abi.h"

#include <sched.h>

static void enter_new_namespace(void)
{
	CHECK_SYS(unshare(CLONE_NEWNET));
}

ABI_CASE(namespaces_have_their_own_ports, LOOPBACK)
{
	int outer = rds_bound(here), inner;
	struct addr name = sock_name(outer);

	/* Its loopback device is down, which must not matter. */
	enter_new_namespace();
	send_pattern(rds_bound(addr_with_port(name, 2)), name, 10, 0);
	inner = rds_bound(name);
	send_pattern(outer, name, 10, 1);
	send_pattern(inner, name, 10, 2);
	expect_pattern(outer, 10, 1);
	expect_pattern(inner, 10, 2);
	expect_nothing(outer);
	expect_nothing(inner);
}

ABI_CASE(namespaces_have_their_own_congestion, LOOPBACK)
{
	int outer = rds_bound(here), inner;
	struct addr name = sock_name(outer);

	set_limit(outer, SO_RCVBUF, SMALL_LIMIT);
	send_pattern(outer, name, SMALL_LIMIT + 1, 0);
	CHECK_ERRNO(try_send(outer, name, 10, 0), ENOBUFS);

	enter_new_namespace();
	inner = rds_bound(name);
	CHECK_EQ(try_send(inner, name, 10, 0), 10);
	close(inner);
	CHECK_ERRNO(try_send(outer, name, 10, 0), ENOBUFS);
}

ABI_CASE(namespaces_have_their_own_info, LOOPBACK)
{
	int outer = rds_bound(here);
	size_t count;

	send_pattern(outer, sock_name(outer), 10, 0);
	enter_new_namespace();
	free(info_read(RDS6_INFO_CONNECTIONS, sizeof(struct rds6_info_connection), &count));
	CHECK_EQ(count, 0);
	free(info_read(RDS6_INFO_RECV_MESSAGES, sizeof(struct rds6_info_message), &count));
	CHECK_EQ(count, 0);
	/* Only the socket that asks. */
	free(info_read(RDS6_INFO_SOCKETS, sizeof(struct rds6_info_socket), &count));
	CHECK_EQ(count, 1);
}

ABI_CASE(adapters_of_another_namespace_are_not_served, OWN)
{
	enter_new_namespace();
	CHECK_ERRNO(bind_to(rds_socket(), here), EADDRNOTAVAIL);
}

/* A stale pointer shows in the kernel's log, which every test checks. */
ABI_CASE(namespace_goes_with_messages_queued, LOOPBACK | IPV4)
{
	int initial = CHECK_SYS(open("/proc/self/ns/net", O_RDONLY));

	for (int round = 0; round < 3; round++) {
		int from, to;

		enter_new_namespace();
		from = rds_bound(here);
		to = rds_bound(here);
		CHECK_SYS(setns(initial, CLONE_NEWNET));

		/* Now only the sockets keep it alive, and then only the reader. */
		for (int i = 0; i < 4; i++)
			send_pattern(from, sock_name(to), 5000, i);
		close(from);
		expect_pattern(to, 5000, 0);
		close(to);
	}
}
