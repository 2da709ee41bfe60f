// SPDX-License-Identifier: GPL-2.0-only
/* The other end of the cases: see typed.h. It has only the calls that both modules serve. */
#include <stdio.h>

#include "typed.h"

static uint64_t region[REGION_BYTES / sizeof(uint64_t)];
static char source[REGION_BYTES];
static int sink;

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
		struct rdsx_msg msg;
		char text[64] = "";

		CHECK_EQ(rdsx_recv(fd, text, sizeof(text) - 1, &msg, -1), 0);
		if (msg.kind == RDSX_MSG_DATAGRAM) {
			answer(fd, &msg, text);
		} else {
			CHECK_EQ(msg.kind, RDSX_MSG_STATUS);
			CHECK_EQ(msg.status.code, RDS_RDMA_SUCCESS);
		}
	}
}
