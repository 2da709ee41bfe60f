// SPDX-License-Identifier: GPL-2.0-only
/*
 * typed serve LOCAL
 * typed LOCAL SERVER CASE...
 * typed --list
 */
#include <stdio.h>

#include "typed.h"

struct rdsx_addr here, server, server_sink;

int open_at(const struct rdsx_addr *local, unsigned int flags)
{
	int fd = rdsx_open(local, flags);

	if (fd < 0)
		FAIL("rdsx_open: %s", strerror(-fd));
	return fd;
}

struct rdsx_msg expect(int fd, uint32_t kind, void *buf, size_t size)
{
	struct rdsx_msg msg;

	memset(&msg, 0xa5, sizeof(msg));
	CHECK_EQ(rdsx_recv(fd, buf, size, &msg, DEADLINE_MS), 0);
	CHECK_EQ(msg.kind, kind);
	return msg;
}

void expect_status(int fd, uint64_t token, int code)
{
	struct rdsx_msg msg = expect(fd, RDSX_MSG_STATUS, NULL, 0);

	CHECK_EQ(msg.status.token, token);
	CHECK_EQ(msg.status.code, code);
	CHECK_EQ(msg.peer.sa.sa_family, AF_UNSPEC);
}

uint64_t expect_text(int fd, const char *text)
{
	char got[64];
	struct rdsx_msg msg = expect(fd, RDSX_MSG_DATAGRAM, got, sizeof(got));

	CHECK(rdsx_addr_equal(&msg.peer, &server));
	CHECK_EQ(msg.datagram.len, strlen(text));
	CHECK_EQ(msg.datagram.sent_len, strlen(text));
	CHECK(!memcmp(got, text, strlen(text)));
	return msg.datagram.cookie;
}

void round_trip(int fd)
{
	struct rdsx_msg msg;

	CHECK_EQ(rdsx_send(fd, &server, "echo", 4, 0), 0);
	CHECK_EQ(expect_text(fd, "echo"), 0);
	CHECK_EQ(rdsx_recv(fd, NULL, 0, &msg, 0), -ETIMEDOUT);
}

uint64_t borrow(int fd)
{
	uint64_t cookie;

	CHECK_EQ(rdsx_send(fd, &server, LEND, strlen(LEND), 0), 0);
	cookie = expect_text(fd, LEND);
	CHECK(cookie);
	return cookie;
}

/* The request is a note, since through a bounce buffer only that shows the server what changed. */
void dump(int fd, uint64_t cookie, void *into)
{
	struct rdsx_op op = {
		.cookie = cookie, .note = DUMP, .note_len = strlen(DUMP), .flags = RDSX_UNSIGNALED,
	};
	static char unused;

	CHECK_EQ(rdsx_read(fd, &server, &unused, 1, &op), 0);
	CHECK_EQ(expect(fd, RDSX_MSG_DATAGRAM, into, REGION_BYTES).datagram.len, REGION_BYTES);
}

const struct outcome *expect_outcome(int fd)
{
	static struct outcome outcome;
	struct rdsx_msg msg = expect(fd, RDSX_MSG_DATAGRAM, &outcome, sizeof(outcome));
	bool noted = !msg.datagram.len;

	if (noted)
		msg = expect(fd, RDSX_MSG_DATAGRAM, &outcome, sizeof(outcome));
	CHECK_EQ(msg.datagram.len, sizeof(outcome));
	CHECK_EQ(outcome.code == RDS_RDMA_SUCCESS, noted);
	return &outcome;
}

void expect_refusal(int fd)
{
	static const char nothing[TRY_BYTES];
	const struct outcome *outcome = expect_outcome(fd);

	/* siw does not always say why it ended the connection. */
	if (outcome->code != RDS_RDMA_DROPPED)
		CHECK_EQ(outcome->code, RDS_RDMA_REMOTE_ERROR);
	CHECK(!memcmp(outcome->bytes, nothing, sizeof(nothing)));
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return case_main(argc, argv);
	CHECK_EQ(rdsx_addr_parse(argv[2], SERVER_PORT, &server), 0);
	CHECK_EQ(rdsx_addr_parse(argv[2], SINK_PORT, &server_sink), 0);
	if (!strcmp(argv[1], "serve"))
		serve();

	CHECK_EQ(rdsx_addr_parse(argv[1], 0, &here), 0);
	for (int i = 3; i < argc; i++) {
		if (case_main(2, (char *[]){ argv[0], argv[i] }))
			return 2;
		printf("passed %s\n", argv[i]);
	}
	return 0;
}
