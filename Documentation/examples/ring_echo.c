// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * An echo server on the shared ring: ring_echo IPV4-ADDRESS PORT
 *
 * Each slot of one buffer goes round: posted to receive, sent back from where it
 * lies, and posted again when that send completes.
 *
 *   cc ring_echo.c $(pkg-config --cflags --libs librdsx)
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdsx.h>

#define SLOTS		64
#define SLOT_BYTES	16384

static char memory[SLOTS][SLOT_BYTES];
static struct rdsx_ring *ring;

static void check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

/* There is always an entry: the ring has one for each slot. */
static void post(uint32_t offset)
{
	rdsx_prep_recv(rdsx_ring_get_sqe(ring), (struct rdsx_slice){ 0, offset, SLOT_BYTES }, 0);
}

static void echo(const struct rdsx_cqe *cqe)
{
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(ring);

	rdsx_prep_send(sqe, 0, (struct rdsx_slice){ 0, cqe->offset, cqe->result }, 0);
	rdsx_sqe_set_reply(sqe, cqe);
}

static void handle(const struct rdsx_cqe *cqe)
{
	if (cqe->result < 0)
		warnx("an entry failed: %s", strerror(-cqe->result));
	if (cqe->opcode == RDSX_OP_RECV && cqe->result >= 0)
		echo(cqe);
	else
		post(cqe->offset);
}

int main(int argc, char **argv)
{
	struct rdsx_ring_params params = {
		.features = RDSX_RING_FEATURE_ADDRESS,
		.sq_entries = SLOTS, .cq_entries = SLOTS, .buffers = 1,
	};
	struct sockaddr_in local = { .sin_family = AF_INET };
	int fd = socket(AF_RDS, SOCK_SEQPACKET, 0);

	if (argc != 3 || inet_pton(AF_INET, argv[1], &local.sin_addr) != 1)
		errx(2, "usage: ring_echo IPV4-ADDRESS PORT");
	local.sin_port = htons(atoi(argv[2]));
	if (fd < 0 || bind(fd, (struct sockaddr *)&local, sizeof(local)))
		err(1, "cannot bind an RDS socket");
	check(rdsx_ring_open(fd, &params, &ring), "opening the ring");
	check(rdsx_ring_add_buffer(ring, 0, memory, sizeof(memory)), "adding the buffer");
	for (int slot = 0; slot < SLOTS; slot++)
		post(slot * SLOT_BYTES);
	puts("ready");
	fflush(stdout);

	for (;;) {
		const struct rdsx_cqe *cqe;

		check(rdsx_ring_submit_and_wait(ring, 1, -1), "waiting");
		for (; (cqe = rdsx_ring_peek_cqe(ring)); rdsx_ring_cqe_seen(ring))
			handle(cqe);
	}
}
