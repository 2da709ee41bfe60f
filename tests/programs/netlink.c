// SPDX-License-Identifier: GPL-2.0-only
/* The generic netlink family, as a program other than the command uses it. */
#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <linux/rdsx_netlink.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "testlib.h"

#define MORE		1	/* from read_replies(): neither the end nor an error has come */
#define SOCKETS		1500
#define FIRST_PORT	30000
#define ADDRESS_PORTS	30000

static struct mnl_socket *netlink;
static uint16_t family = GENL_ID_CTRL;
static unsigned int listed[SOCKETS];

static struct nlmsghdr *begin(uint8_t command, uint16_t flags)
{
	static uint32_t buffer[64];
	struct nlmsghdr *header = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *generic = mnl_nlmsg_put_extra_header(header, sizeof(*generic));

	header->nlmsg_type = family;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	generic->cmd = command;
	return header;
}

/* Reads one buffer. Returns MORE, or at the end 0 or a negative errno. */
static int read_replies(mnl_attr_cb_t take)
{
	static uint32_t buffer[2048];
	int len = CHECK_SYS(mnl_socket_recvfrom(netlink, buffer, sizeof(buffer)));
	struct nlmsghdr *message = (void *)buffer;

	for (; mnl_nlmsg_ok(message, len); message = mnl_nlmsg_next(message, &len)) {
		if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
			return *(int *)mnl_nlmsg_get_payload(message);
		if (take)
			mnl_attr_parse(message, GENL_HDRLEN, take, message);
	}
	return MORE;
}

static void send_request(const struct nlmsghdr *request)
{
	CHECK_SYS(mnl_socket_sendto(netlink, request, request->nlmsg_len));
}

static int ask(const struct nlmsghdr *request, mnl_attr_cb_t take)
{
	int result;

	send_request(request);
	while ((result = read_replies(take)) == MORE)
		;
	return result;
}

static int take_family(const struct nlattr *attr, void *unused)
{
	if (mnl_attr_get_type(attr) == CTRL_ATTR_FAMILY_ID)
		family = mnl_attr_get_u16(attr);
	return MNL_CB_OK;
}

/* Waits for a module that is being loaded. */
static void open_family(void)
{
	struct nlmsghdr *request = begin(CTRL_CMD_GETFAMILY, NLM_F_ACK);
	long long deadline = now_ms() + DEADLINE_MS;

	netlink = mnl_socket_open(NETLINK_GENERIC);
	CHECK(netlink);
	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, RDSX_FAMILY_NAME);
	while (ask(request, take_family)) {
		CHECK(now_ms() < deadline);
		usleep(10000);
	}
}

static int *open_sockets(int count)
{
	struct rlimit files = { count + 100, count + 100 };
	int *fds = calloc(count, sizeof(*fds));

	CHECK(fds);
	CHECK_SYS(setrlimit(RLIMIT_NOFILE, &files));
	for (int i = 0; i < count; i++) {
		struct addr addr = addr_parse("127.0.0.1", FIRST_PORT + i % ADDRESS_PORTS);

		addr.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK + i / ADDRESS_PORTS);
		fds[i] = rds_bound(addr);
	}
	return fds;
}

static int take_port(const struct nlattr *attr, void *unused)
{
	if (mnl_attr_get_type(attr) == RDSX_A_SOCKET_PORT) {
		uint32_t nth = mnl_attr_get_u32(attr) - FIRST_PORT;

		if (nth < SOCKETS)
			listed[nth]++;
	}
	return MNL_CB_OK;
}

/* Between two buffers, sockets close on both sides of the dump's position, and others open. */
CASE(dump_resumes_among_changes)
{
	int *fds = open_sockets(SOCKETS), buffers = 0, result;

	open_family();
	send_request(begin(RDSX_CMD_SOCKET_GET, NLM_F_DUMP));
	while ((result = read_replies(take_port)) == MORE) {
		for (int i = 2 * buffers; buffers < 10 && i < SOCKETS; i += 20)
			CHECK_SYS(close(fds[i]));
		rds_socket();
		buffers++;
	}
	CHECK_EQ(result, 0);
	CHECK(buffers > 10);
	for (int i = 0; i < SOCKETS; i += 2) {
		CHECK(listed[i] <= 1);
		CHECK_EQ(listed[i + 1], 1);
	}
	CHECK_EQ(listed[SOCKETS - 2], 0);
}

#define ATTR(name)	(1ULL << RDSX_A_##name)
#define CONN_NAME	(ATTR(CONN_LOCAL) | ATTR(CONN_PEER) | ATTR(CONN_TOS))

/* Each dump, with the attributes that tell its entries apart. */
static const struct list {
	const char *name;
	uint8_t command;
	uint64_t key;
} lists[] = {
	{ "conn", RDSX_CMD_CONN_GET, CONN_NAME },
	{ "flow", RDSX_CMD_FLOW_GET, CONN_NAME | ATTR(CONN_FLOW) },
	{ "failure", RDSX_CMD_FAILURE_GET, CONN_NAME | ATTR(FAILURE_FIRST_MS) |
					   ATTR(FAILURE_REASON) | ATTR(FAILURE_WAS_UP) },
	{ "route", RDSX_CMD_ROUTE_GET, ATTR(ROUTE_LOCAL) | ATTR(ROUTE_PEER) |
				       ATTR(ROUTE_ROUTE_LOCAL) | ATTR(ROUTE_ROUTE_PEER) },
	{ "port", RDSX_CMD_PORT_GET, ATTR(PORT_DEVICE) },
	{ "address", RDSX_CMD_ADDRESS_GET, ATTR(ADDRESS_ADDRESS) | ATTR(ADDRESS_IFINDEX) },
	{ "pool", RDSX_CMD_POOL_GET, ATTR(POOL_DEVICE) },
	{ "path", RDSX_CMD_PATH_GET, ATTR(PATH_PEER) | ATTR(PATH_TOS) | ATTR(PATH_SERVICE) },
	{ "counter", RDSX_CMD_COUNTER_GET, ATTR(COUNTER_NAME) },
}, *list;

static int print_key(const struct nlattr *attr, void *message)
{
	const uint8_t *bytes = mnl_attr_get_payload(attr);
	const struct nlattr *next = mnl_attr_next(attr);
	uint16_t type = mnl_attr_get_type(attr);

	if (type < 64 && (list->key >> type & 1)) {
		for (int i = 0; i < mnl_attr_get_payload_len(attr); i++)
			printf("%02x", bytes[i]);
	}
	if ((void *)next >= mnl_nlmsg_get_payload_tail(message))
		putchar(' ');
	return MNL_CB_OK;
}

/*
 * dump LIST: prints "begun" once the kernel has filled the first buffer, which is the smallest that
 * it uses. After SIGUSR1 it prints the keys in each buffer as a line, and then the dump's result.
 */
CASE(dump)
{
	int result, signal;
	sigset_t go;

	for (list = lists; strcmp(list->name, case_arg(0)); list++)
		CHECK(list + 1 < lists + sizeof(lists) / sizeof(*lists));
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &go, NULL));

	/* The kernel makes its buffers as large as those that the socket has been read with. */
	open_family();
	netlink = mnl_socket_open(NETLINK_GENERIC);
	CHECK(netlink);
	send_request(begin(list->command, NLM_F_DUMP));
	puts("begun");
	fflush(stdout);
	CHECK_EQ(sigwait(&go, &signal), 0);
	do {
		result = read_replies(print_key);
		putchar('\n');
	} while (result == MORE);
	printf("%d\n", result);
}

static int reset_with(uint16_t type, const void *data, size_t len)
{
	struct nlmsghdr *request = begin(RDSX_CMD_CONN_RESET, NLM_F_ACK);

	mnl_attr_put(request, type, len, data);
	return ask(request, NULL);
}

CASE(bad_requests)
{
	struct addr absent = addr_parse("::ffff:192.0.2.77", 0);
	struct nlmsghdr *request;
	uint32_t too_high = 256;

	open_family();
	CHECK_EQ(reset_with(RDSX_A_CONN_PEER, &absent.in6.sin6_addr, 16), -ENOENT);
	CHECK_EQ(reset_with(RDSX_A_CONN_PEER, &absent.in6.sin6_addr, 4), -ERANGE);
	CHECK_EQ(reset_with(RDSX_A_CONN_TOS, &too_high, sizeof(too_high)), -ERANGE);
	CHECK_EQ(reset_with(RDSX_A_CONN_FLOW, &too_high, sizeof(too_high)), -EINVAL);
	CHECK_EQ(ask(begin(RDSX_CMD_CONN_GET, NLM_F_ACK), NULL), -EOPNOTSUPP);
	CHECK_EQ(ask(begin(RDSX_CMD_CONN_RESET, NLM_F_DUMP), NULL), -EOPNOTSUPP);
	CHECK_EQ(ask(begin(RDSX_CMD_MAX + 1, NLM_F_ACK), NULL), -EOPNOTSUPP);

	/* A dump that ignored a filter would mislead. */
	request = begin(RDSX_CMD_CONN_GET, NLM_F_DUMP);
	mnl_attr_put_u32(request, RDSX_A_CONN_TOS, 0);
	CHECK_EQ(ask(request, NULL), -EINVAL);
}

/* hold COUNT: keeps that many bound sockets. */
CASE(hold)
{
	open_sockets(atoi(case_arg(0)));
	puts("holding");
	fflush(stdout);
	pause();
}

/* share COUNT: this process and a child have two descriptors for each of that many sockets. */
CASE(share)
{
	int count = atoi(case_arg(0)), *fds = open_sockets(count);
	struct rlimit files = { 2 * count + 100, 2 * count + 100 };
	pid_t child;

	CHECK_SYS(setrlimit(RLIMIT_NOFILE, &files));
	for (int i = 0; i < count; i++)
		CHECK_SYS(dup(fds[i]));
	child = fork();
	CHECK_SYS(child);
	if (child) {
		printf("%d %d holding\n", getpid(), child);
		fflush(stdout);
	}
	pause();
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
