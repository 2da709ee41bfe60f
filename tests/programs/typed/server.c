// SPDX-License-Identifier: GPL-2.0-only
/* The other end of the cases: see typed.h. It has only the calls that both modules serve. */
#include <stdio.h>

#include "typed.h"

static uint64_t region[REGION_BYTES / sizeof(uint64_t)];
static char source[REGION_BYTES];
static int sink;

#define TRY_TOKEN	1

static struct outcome outcome;
static struct rdsx_addr asker;

static void lend(int fd, const struct rdsx_addr *to)
{
	static uint64_t cookie;

	pattern_fill(region, sizeof(region), SERVER_SEED);
	if (cookie)
		CHECK_EQ(rdsx_send_cookie(fd, to, LEND, strlen(LEND), cookie, 0), 0);
	else
		CHECK_EQ(rdsx_send_region(fd, to, LEND, strlen(LEND), region, sizeof(region), 0,
					  &cookie), 0);
}

static void drain(void)
{
	struct rdsx_msg msg;

	sock_set_int(sink, SOL_SOCKET, SO_RCVBUF, MAX_DATAGRAM);
	while (!rdsx_recv(sink, NULL, 0, &msg, 0))
		CHECK_EQ(msg.kind, RDSX_MSG_DATAGRAM);
}

static void try(int fd, const struct rdsx_msg *msg, const char *text)
{
	struct rdsx_op op = { .cookie = msg->datagram.cookie, .token = TRY_TOKEN, .note = "" };
	static _Alignas(8) uint64_t old;

	asker = msg->peer;
	memset(&outcome, 0, sizeof(outcome));
	if (!strcmp(text, TRY_READ))
		CHECK_EQ(rdsx_read(fd, &asker, outcome.bytes, TRY_BYTES, &op), 0);
	else if (!strcmp(text, TRY_WRITE))
		CHECK_EQ(rdsx_write(fd, &asker, source, TRY_BYTES, &op), 0);
	else
		CHECK_EQ(rdsx_fetch_add(fd, &asker, 1, &old, &op), 0);
}

static void answer(int fd, const struct rdsx_msg *msg, const char *text)
{
	struct rdsx_op op = {
		.cookie = msg->datagram.cookie, .note = text, .note_len = msg->datagram.len,
	};

	if (!strcmp(text, LEND))
		lend(fd, &msg->peer);
	else if (!strcmp(text, DUMP))
		CHECK_EQ(rdsx_send(fd, &msg->peer, region, sizeof(region), 0), 0);
	else if (!strcmp(text, DRAIN))
		drain();
	else if (op.cookie && !strncmp(text, "try ", 4))
		try(fd, msg, text);
	else if (op.cookie)
		CHECK_EQ(rdsx_write(fd, &msg->peer, source, sizeof(source), &op), 0);
	else
		CHECK_EQ(rdsx_send(fd, &msg->peer, text, msg->datagram.len, 0), 0);
}

void serve(void)
{
	int fd = open_at(&server, 0);

	sink = open_at(&server_sink, 0);
	sock_set_int(sink, SOL_SOCKET, SO_RCVBUF, REGION_BYTES);
	pattern_fill(source, sizeof(source), SERVER_SEED);
	puts("ready");
	fflush(stdout);
	for (;;) {
		static char text[ECHO_BYTES + 1];
		struct rdsx_msg msg;

		CHECK_EQ(rdsx_recv(fd, text, sizeof(text) - 1, &msg, -1), 0);
		if (msg.kind == RDSX_MSG_DATAGRAM) {
			text[msg.datagram.len] = 0;
			answer(fd, &msg, text);
		} else if (msg.kind == RDSX_MSG_STATUS && msg.status.token == TRY_TOKEN) {
			outcome.code = msg.status.code;
			CHECK_EQ(rdsx_send(fd, &asker, &outcome, sizeof(outcome), 0), 0);
		} else {
			CHECK_EQ(msg.kind, RDSX_MSG_STATUS);
			CHECK_EQ(msg.status.code, RDS_RDMA_SUCCESS);
		}
	}
}
