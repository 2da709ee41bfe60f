// SPDX-License-Identifier: GPL-2.0-only
/*
 * member serve LOCAL
 * member LOCAL SERVER ABSENT CASE...
 */
#include <signal.h>
#include <sys/ioctl.h>

#include "member.h"

struct rdsx_addr here, server, absent;

struct rdsx_addr with_port(struct rdsx_addr addr, uint16_t port)
{
	addr.in.sin_port = htons(port);
	return addr;
}

int open_with_tos(unsigned int flags, uint8_t tos)
{
	int fd = CHECK_SYS(rdsx_open(&here, flags));

	if (tos)
		CHECK_SYS(ioctl(fd, SIOCRDSSETTOS, &tos));
	return fd;
}

struct rdsx_msg expect_kind(int fd, uint32_t kind)
{
	struct rdsx_msg msg;

	CHECK_EQ(rdsx_recv(fd, NULL, 0, &msg, DEADLINE_MS), 0);
	if (msg.kind != kind)
		FAIL("got a message of kind %u (as an event, %d), expected kind %u", msg.kind,
		     msg.event.event, kind);
	return msg;
}

struct rdsx_msg expect_event(int fd, int event, const struct rdsx_addr *peer)
{
	struct rdsx_msg msg = expect_kind(fd, RDSX_MSG_EVENT);

	CHECK_EQ(msg.event.event, event);
	CHECK(peer ? rdsx_addr_same_host(&msg.peer, peer) : !msg.peer.sa.sa_family);
	return msg;
}

void expect_quiet(int fd)
{
	struct rdsx_msg msg;

	if (rdsx_recv(fd, NULL, 0, &msg, QUIET_MS) != -ETIMEDOUT)
		FAIL("got a message of kind %u (as an event, %d)", msg.kind, msg.event.event);
}

void round_trip(int fd)
{
	CHECK_EQ(rdsx_send(fd, &server, "echo", 4, 0), 0);
	expect_kind(fd, RDSX_MSG_DATAGRAM);
}

static noreturn void be_victim(const struct rdsx_addr *client)
{
	struct rdsx_addr local = with_port(server, 0);
	int fd = CHECK_SYS(rdsx_open(&local, 0));

	CHECK_EQ(rdsx_send(fd, client, "", 0, 0), 0);
	expect_kind(fd, RDSX_MSG_DATAGRAM);
	for (;;)
		raise(SIGKILL);
}

static int operate(int fd, const struct rdsx_addr *client, const char *how, uint64_t cookie)
{
	struct rdsx_op op = { .cookie = cookie, .note = "" };
	static uint64_t counter, found __attribute__((aligned(8)));

	CHECK(found != SECRET);
	counter++;
	if (!strcmp(how, HAMMER_READ))
		return rdsx_read(fd, client, &found, sizeof(found), &op);
	if (!strcmp(how, HAMMER_ADD))
		return rdsx_fetch_add(fd, client, 1, &found, &op);
	return rdsx_write(fd, client, &counter, sizeof(counter), &op);
}

static noreturn void serve(void)
{
	int fd = CHECK_SYS(rdsx_open(&server, 0));
	struct rdsx_msg lent = {};
	char how[16] = "";

	puts("ready");
	fflush(stdout);
	for (;;) {
		char text[sizeof(how)] = "";
		struct rdsx_msg msg;

		CHECK_EQ(rdsx_recv(fd, text, sizeof(text) - 1, &msg, -1), 0);
		if (!strcmp(text, VICTIM)) {
			if (!CHECK_SYS(fork()))
				be_victim(&msg.peer);
			continue;
		}
		if (msg.kind == RDSX_MSG_DATAGRAM && !msg.datagram.cookie) {
			if (!strcmp(text, STOP))
				how[0] = 0;
			CHECK_EQ(rdsx_send(fd, &msg.peer, text, msg.datagram.len, 0), 0);
			continue;
		}
		if (msg.kind == RDSX_MSG_DATAGRAM) {
			lent = msg;
			strcpy(how, text);
		} else if (strncmp(how, HAMMER, strlen(HAMMER))) {
			continue;
		}
		CHECK_EQ(operate(fd, &lent.peer, how, lent.datagram.cookie), 0);
	}
}

int main(int argc, char **argv)
{
	CHECK(argc >= 3);
	CHECK_EQ(rdsx_addr_parse(argv[2], SERVER_PORT, &server), 0);
	if (!strcmp(argv[1], "serve"))
		serve();

	CHECK(argc >= 5);
	CHECK_EQ(rdsx_addr_parse(argv[1], 0, &here), 0);
	CHECK_EQ(rdsx_addr_parse(argv[3], 0, &absent), 0);
	for (int i = 4; i < argc; i++) {
		if (case_main(2, (char *[]){ argv[0], argv[i] }))
			return 2;
		printf("passed %s\n", argv[i]);
	}
	return 0;
}
