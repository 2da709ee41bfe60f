// SPDX-License-Identifier: GPL-2.0-only
/*
 * Ships one block of a file by RDMA, as a database ships one from its cache.
 *
 *   server$ rdma_block serve SERVER_ADDRESS <file
 *   client$ rdma_block fetch CLIENT_ADDRESS SERVER_ADDRESS NUMBER >block
 *
 * The client sends a request that carries a cookie for its buffer. The server
 * writes the block into that buffer, and its reply arrives behind the data.
 *
 *   cc -o rdma_block rdma_block.c $(pkg-config --cflags --libs librdsx)
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <librdsx.h>

#define PORT		4500
#define TIMEOUT_MS	30000

static char block[8192];

static int check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
	return result;
}

static void fetch(const char *local_host, const char *server_host, uint32_t number)
{
	uint32_t request = htonl(number), reply;
	struct rdsx_addr local, server;
	struct rdsx_msg msg;
	int fd;

	check(rdsx_addr_parse(local_host, 0, &local), local_host);
	check(rdsx_addr_parse(server_host, PORT, &server), server_host);
	fd = check(rdsx_open(&local, 0), "opening a socket");

	/* USE_ONCE frees the region when the reply arrives, and INVALIDATE then kills its key. */
	check(rdsx_send_region(fd, &server, &request, sizeof(request), block, sizeof(block),
			       RDSX_USE_ONCE | RDSX_INVALIDATE, NULL), "sending the request");

	/* A failed WRITE takes its reply with it, so a real client would ask again. */
	check(rdsx_recv(fd, &reply, sizeof(reply), &msg, TIMEOUT_MS), "waiting for the reply");
	if (msg.kind != RDSX_MSG_DATAGRAM || msg.datagram.len != sizeof(reply) || reply != request)
		errx(1, "the reply is for another block");
	if (write(STDOUT_FILENO, block, sizeof(block)) != sizeof(block))
		err(1, "write");
}

static void serve(const char *local_host)
{
	uint32_t request, number;
	struct rdsx_op op = { .note = &request, .note_len = sizeof(request) };
	struct rdsx_addr local;
	struct rdsx_msg msg;
	int fd;

	check(rdsx_addr_parse(local_host, PORT, &local), local_host);
	fd = check(rdsx_open(&local, 0), "opening a socket");
	puts("ready");
	fflush(stdout);

	check(rdsx_recv(fd, &request, sizeof(request), &msg, -1), "waiting for a request");
	if (msg.kind != RDSX_MSG_DATAGRAM || msg.datagram.len != sizeof(request) ||
	    !msg.datagram.cookie)
		errx(1, "that was no request");
	number = ntohl(request);
	if (pread(STDIN_FILENO, block, sizeof(block), (off_t)number * sizeof(block)) !=
	    sizeof(block))
		errx(1, "the file has no block %u", number);

	/* One call queues the WRITE and its note, which is the reply. */
	op.cookie = msg.datagram.cookie;
	check(rdsx_write(fd, &msg.peer, block, sizeof(block), &op), "writing");

	/* The buffer is the adapter's until the status comes. */
	do
		check(rdsx_recv(fd, NULL, 0, &msg, -1), "waiting for the status");
	while (msg.kind != RDSX_MSG_STATUS);
	if (msg.status.code != RDS_RDMA_SUCCESS)
		errx(1, "block %u: %s", number, rdsx_status_name(msg.status.code));
	printf("shipped block %u\n", number);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "serve"))
		serve(argv[2]);
	else if (argc == 5 && !strcmp(argv[1], "fetch"))
		fetch(argv[2], argv[3], strtoul(argv[4], NULL, 10));
	else
		errx(2, "usage: rdma_block serve LOCAL | fetch LOCAL SERVER NUMBER");
	return 0;
}
