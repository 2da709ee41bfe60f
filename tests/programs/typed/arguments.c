// SPDX-License-Identifier: GPL-2.0-only
/* Addresses, words, and the arguments that the library itself refuses. */
#include <fcntl.h>

#include "typed.h"

static struct rdsx_addr parsed(const char *host, uint16_t port)
{
	struct rdsx_addr addr;

	CHECK_EQ(rdsx_addr_parse(host, port, &addr), 0);
	CHECK_EQ(rdsx_addr_port(&addr), port);
	return addr;
}

CASE(addresses_as_text)
{
	static const struct {
		const char *host;
		uint16_t port;
		const char *text;
	} rows[] = {
		{ "192.0.2.1", 4000, "192.0.2.1:4000" },
		{ "192.0.2.1", 0, "192.0.2.1" },
		{ "::ffff:192.0.2.1", 7, "192.0.2.1:7" },
		{ "2001:DB8:0::1", 4000, "[2001:db8::1]:4000" },
		{ "fe80::1%lo", 0, "fe80::1%1" },
		{ "fe80:1111:2222:3333:4444:5555:6666:7777%4294967295", 65535,
		  "[fe80:1111:2222:3333:4444:5555:6666:7777%4294967295]:65535" },
	};
	static const char *const bad[] = {
		"", "node", "192.0.2", "192.0.2.1:7", "192.0.2.1%lo", "[::1]", "%lo",
		"1111:2222:3333:4444:5555:6666:7777:8888:9999:aaaa:bbbb",
	};
	/* For a name short enough to be an interface's, the kernel would run modprobe. */
	static const char *const bad_scopes[] = {
		"fe80::1%", "fe80::1%1-is-no-interface", "fe80::1%4294967297",
	};
	char text[RDSX_ADDR_STRLEN];
	struct rdsx_addr addr;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		addr = parsed(rows[i].host, rows[i].port);
		if (strcmp(rdsx_addr_format(&addr, text), rows[i].text))
			FAIL("\"%s\", expected \"%s\"", text, rows[i].text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK_EQ(rdsx_addr_parse(bad[i], 0, &addr), -EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(bad_scopes); i++)
		CHECK_EQ(rdsx_addr_parse(bad_scopes[i], 0, &addr), -ENODEV);
	CHECK(!strcmp(rdsx_addr_format(&(struct rdsx_addr){}, text), "none"));
}

CASE(addresses_compared)
{
	static const char *const hosts[] = {
		"192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2", "fe80::1%1", "fe80::1%2",
	};

	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(hosts); j++) {
			struct rdsx_addr a = parsed(hosts[i], 7), b = parsed(hosts[j], 7);
			struct rdsx_addr other_port = parsed(hosts[j], 8);

			CHECK_EQ(rdsx_addr_equal(&a, &b), i == j);
			CHECK_EQ(rdsx_addr_same_host(&a, &other_port), i == j);
			CHECK(!rdsx_addr_equal(&a, &other_port));
		}
	}
}

CASE(names)
{
	CHECK(!strcmp(rdsx_status_name(RDS_RDMA_DROPPED), "dropped"));
	CHECK(!strcmp(rdsx_status_name(-1), "unknown"));
	CHECK(!strcmp(rdsx_event_name(RDSX_EVENT_PEER_DOWN), "peer down"));
	CHECK(!strcmp(rdsx_event_name(255), "unknown"));
}

CASE(open_picks_a_port)
{
	int fd = open_at(&here, 0);
	struct rdsx_addr local;

	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(rdsx_local_addr(fd, &local), 0);
	CHECK(rdsx_addr_same_host(&local, &here) && rdsx_addr_port(&local));
	close(fd);
}

/* After this the in-tree module could not be unloaded. */
CASE(rdsx_failed_open_leaves_no_socket)
{
	int fd = open_at(&here, 0), next = CHECK_SYS(dup(fd));
	struct rdsx_addr local;

	close(next);
	CHECK_EQ(rdsx_local_addr(fd, &local), 0);
	CHECK_EQ(rdsx_open(&local, 0), -EADDRINUSE);
	CHECK_ERRNO(fcntl(next, F_GETFD), EBADF);
	close(fd);
}

/* With no socket, a call that reaches the kernel gives EBADF. */
static int refusal(unsigned int flag, unsigned int own)
{
	return flag & own ? -EBADF : -EINVAL;
}

CASE(each_call_takes_only_its_flags)
{
	const unsigned int of_regions = RDSX_USE_ONCE | RDSX_INVALIDATE | RDSX_READ_ONLY |
					RDSX_WRITE_ONLY;
	const unsigned int of_ops = RDSX_DONTWAIT | RDSX_UNSIGNALED;
	uint64_t word;

	for (unsigned int flag = 1; flag; flag <<= 1) {
		struct rdsx_op op = { .flags = flag };

		if (!(flag & (RDSX_WATCH_PEERS | RDSX_WATCH_CONGESTION)))
			CHECK_EQ(rdsx_open(&here, flag), -EINVAL);
		CHECK_EQ(rdsx_send(-1, &server, "", 0, flag), refusal(flag, RDSX_DONTWAIT));
		CHECK_EQ(rdsx_send_acked(-1, &server, "", 0, 1, flag),
			 refusal(flag, RDSX_DONTWAIT));
		CHECK_EQ(rdsx_send_cookie(-1, &server, "", 0, 1, flag),
			 refusal(flag, RDSX_DONTWAIT));
		CHECK_EQ(rdsx_send_region(-1, &server, "", 0, &word, 8, flag, NULL),
			 refusal(flag, of_regions | RDSX_DONTWAIT));
		CHECK_EQ(rdsx_register_region(-1, &word, 8, flag, &word),
			 refusal(flag, of_regions));
		CHECK_EQ(rdsx_free_region(-1, 1, flag), refusal(flag, RDSX_INVALIDATE));
		CHECK_EQ(rdsx_read(-1, &server, &word, 8, &op), refusal(flag, of_ops));
		CHECK_EQ(rdsx_write(-1, &server, &word, 8, &op),
			 refusal(flag, of_ops | RDSX_REPEATABLE));
		CHECK_EQ(rdsx_fetch_add(-1, &server, 1, &word, &op), refusal(flag, of_ops));
	}
}

CASE(bad_arguments)
{
	uint64_t word;

	CHECK_EQ(rdsx_register_region(-1, &word, 8, 0, NULL), -EINVAL);
	CHECK_EQ(rdsx_write(-1, &server, &word, 8, &(struct rdsx_op){ .note_len = 1 }), -EINVAL);
	CHECK_EQ(rdsx_readv(-1, &server, NULL, SIZE_MAX, &(struct rdsx_op){}), -EMSGSIZE);
}
