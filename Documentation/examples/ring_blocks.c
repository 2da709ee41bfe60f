// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Block shipping by RDMA on the shared ring, over IPv4:
 *
 *   ring_blocks serve LOCAL <FILE           keeps up to 64 blocks, and serves one client
 *   ring_blocks fetch LOCAL SERVER BLOCK... writes those blocks to standard output
 *
 * The client registers one region, and asks for all its blocks in one batch. The
 * server answers each request with a WRITE, whose note says that the block is there.
 *
 *   cc ring_blocks.c $(pkg-config --cflags --libs librdsx)
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdsx.h>

#define PORT		4500
#define BLOCK_BYTES	8192
#define MAX_BLOCKS	64
#define TIMEOUT_MS	60000

enum { BLOCKS, REQUESTS };

/* In network byte order. It comes back as the note. */
struct request {
	uint32_t block;
	uint32_t place;	/* in the client's region, in blocks */
	uint32_t total;	/* how many requests the client makes */
};

static char blocks[MAX_BLOCKS][BLOCK_BYTES];
static struct request requests[MAX_BLOCKS];
static struct rdsx_ring *ring;

static void check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

static struct sockaddr_in name_of(const char *host, int port)
{
	struct sockaddr_in name = { .sin_family = AF_INET, .sin_port = htons(port) };

	if (inet_pton(AF_INET, host, &name.sin_addr) != 1)
		errx(2, "%s is not an IPv4 address", host);
	return name;
}

static int open_ring(struct sockaddr_in local)
{
	struct rdsx_ring_params params = {
		.features = RDSX_RING_FEATURE_RDMA,
		.sq_entries = 2 * MAX_BLOCKS, .cq_entries = 2 * MAX_BLOCKS,
		.buffers = 2, .destinations = 1,
	};
	int fd = socket(AF_RDS, SOCK_SEQPACKET, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&local, sizeof(local)))
		err(1, "cannot bind an RDS socket");
	check(rdsx_ring_open(fd, &params, &ring), "opening the ring");
	check(rdsx_ring_add_buffer(ring, REQUESTS, requests, sizeof(requests)), "adding a buffer");
	return fd;
}

static struct rdsx_slice request_slice(uint32_t slot)
{
	return (struct rdsx_slice){ REQUESTS, slot * sizeof(*requests), sizeof(*requests) };
}

/* Makes a system call only when no completion is waiting. */
static struct rdsx_cqe next_completion(int timeout_ms)
{
	struct rdsx_cqe cqe;

	if (!rdsx_ring_peek_cqe(ring))
		check(rdsx_ring_submit_and_wait(ring, 1, timeout_ms), "waiting");
	cqe = *rdsx_ring_peek_cqe(ring);
	rdsx_ring_cqe_seen(ring);
	check(cqe.result, "an entry failed");
	return cqe;
}

static void serve(const char *local)
{
	uint32_t count = fread(blocks, BLOCK_BYTES, MAX_BLOCKS, stdin), shipped = 0, total = 0;

	open_ring(name_of(local, PORT));
	check(rdsx_ring_add_buffer(ring, BLOCKS, blocks, sizeof(blocks)), "adding a buffer");
	for (uint32_t slot = 0; slot < MAX_BLOCKS; slot++)
		rdsx_prep_recv(rdsx_ring_get_sqe(ring), request_slice(slot), slot);
	puts("ready");
	fflush(stdout);

	while (!total || shipped < total) {
		struct rdsx_cqe cqe = next_completion(-1);
		const struct request *request = &requests[cqe.token];
		uint32_t block = ntohl(request->block);
		struct rdsx_slice from = { BLOCKS, block * BLOCK_BYTES, BLOCK_BYTES };
		struct sockaddr_storage client;
		struct rdsx_sqe *sqe;

		if (cqe.opcode == RDSX_OP_WRITE) {
			printf("shipped block %u\n", block);
			shipped++;
			continue;
		}
		if (cqe.len != sizeof(*request) || !cqe.cookie || block >= count)
			errx(1, "a bad request");
		if (!total)
			check(rdsx_ring_add_destination(ring, 0, (struct sockaddr *)&client,
							rdsx_cqe_sender(&cqe, &client)),
			      "adding the client");
		total = ntohl(request->total);

		sqe = rdsx_ring_get_sqe(ring);
		rdsx_prep_write(sqe, 0, from, cqe.cookie,
				(uint64_t)ntohl(request->place) * BLOCK_BYTES, cqe.token);
		rdsx_sqe_set_note(sqe, request_slice(cqe.token));
	}
}

static void fetch(const char *local, const char *host, uint32_t total, char **numbers)
{
	struct sockaddr_in server = name_of(host, PORT);
	int fd = open_ring(name_of(local, 0));
	uint64_t cookie;
	struct rds_get_mr_args region = {
		.vec = { (uintptr_t)blocks, total * BLOCK_BYTES },
		.cookie_addr = (uintptr_t)&cookie,
	};

	if (setsockopt(fd, SOL_RDS, RDS_GET_MR, &region, sizeof(region)))
		err(1, "RDS_GET_MR");
	check(rdsx_ring_add_destination(ring, 0, (struct sockaddr *)&server, sizeof(server)),
	      "adding the server");
	for (uint32_t i = 0; i < total; i++) {
		struct rdsx_sqe *sqe = rdsx_ring_get_sqe(ring);

		requests[i] = (struct request){ htonl(atoi(numbers[i])), htonl(i), htonl(total) };
		rdsx_prep_send(sqe, 0, request_slice(i), 0);
		rdsx_sqe_set_cookie(sqe, cookie);
		/* That the note has come is all we need of it. */
		rdsx_prep_recv(rdsx_ring_get_sqe(ring), (struct rdsx_slice){}, 0);
	}
	for (uint32_t i = 0; i < 2 * total; i++)
		next_completion(TIMEOUT_MS);
	fwrite(blocks, BLOCK_BYTES, total, stdout);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "serve"))
		serve(argv[2]);
	else if (argc > 4 && argc <= 4 + MAX_BLOCKS && !strcmp(argv[1], "fetch"))
		fetch(argv[2], argv[3], argc - 4, argv + 4);
	else
		errx(2, "usage: ring_blocks serve LOCAL <FILE | fetch LOCAL SERVER BLOCK...");
	return 0;
}
