/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef CHURN_H
#define CHURN_H

#include <stdatomic.h>

#include "testlib.h"

enum { CLASSIC, RING, STREAMS };

#define STREAM_PORT	4600
#define RDMA_PORT	(STREAM_PORT + STREAMS)

/* Kept in a file, so it outlives the program and the module. */
struct memory {
	uint32_t life;
	struct {
		uint32_t sent;		/* in this life */
		uint32_t peer_life;
		uint32_t next;		/* of that life */
		uint32_t received;	/* ever */
	} streams[STREAMS];
	atomic_uint transfers;		/* verified, ever */
};

extern struct memory *memory;
extern struct addr local, peer;
extern size_t read_bytes;

void *rdma_run(void *unused);

#endif /* CHURN_H */
