/* SPDX-License-Identifier: GPL-2.0-only */
/* What the cases of the shared ring have in common. */
#ifndef ABI_RING_H
#define ABI_RING_H

#include "abi.h"

#include <librdsx.h>

#define RING_BYTES	(256 * 1024)
#define LARGE		20000

enum { TO_PEER, TO_ABSENT, TO_SELF, DESTINATIONS = 4 };

/* A socket with a ring, whose buffer 0 is @memory. */
struct ringed {
	int fd;
	struct rdsx_ring *ring;
	unsigned char *memory;
};

struct ringed ringed_open(uint32_t entries, struct addr peer);
void ringed_close(struct ringed r);
struct rdsx_sqe *next_sqe(struct ringed r);
/* Fills that part of buffer 0 with a pattern, and queues its send with the seed as token. */
struct rdsx_sqe *queue_send(struct ringed r, uint32_t to, uint32_t offset, uint32_t len,
			    unsigned int seed);
void queue_recv(struct ringed r, uint32_t offset, uint32_t len, uint64_t token);
/* The next completion must be this one. */
struct rdsx_cqe expect_cqe(struct ringed r, uint64_t token, int result);
void expect_no_cqe(struct ringed r);
/* The process's VmPin, in KiB. */
long memory_pinned(void);

#endif /* ABI_RING_H */
