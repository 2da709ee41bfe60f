/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_TASK_H
#define RDSX_STRESS_TASK_H

#include <pthread.h>

#include "latency.h"
#include "run.h"

enum counter {
	REQUESTS_SENT,
	REQUESTS_RECEIVED,
	DATAGRAMS_SENT,
	DATAGRAMS_RECEIVED,
	BYTES_SENT,
	BYTES_RECEIVED,
	RDMA_BYTES_IN,
	RDMA_BYTES_OUT,
	SEND_NS,
	ROUND_TRIPS,
	ROUND_TRIP_NS,
	COUNTERS
};

/* One of our requests, and the memory that it offers for RDMA. */
struct offer {
	u64 sent_at;
	u8 *buf;
	u64 cookie;
	bool prepared;		/* for a request that is not sent yet */
	bool registered;
};

/* Our answer to one of the peer's requests, and our end of its RDMA. */
struct transfer {
	u8 *buf;
	u64 cookie;		/* of the latest request */
	u64 request;		/* what the buffer is prepared or in use for */
	bool prepared;
	bool in_use;		/* posted, and not yet known to be complete */
};

/*
 * A task's dealings with one task of the peer. Requests are answered in order, and request
 * N uses slot N % depth of both arrays.
 */
struct flow {
	union addr addr;
	u32 tx_seq, rx_seq;
	u64 requested, completed;	/* our requests */
	u64 received, started, acked;	/* the peer's */
	bool congested;
	struct offer *offers;
	struct transfer *transfers;
};

/* One thread and its socket. While it runs, others use only wake_fd and read the counters. */
struct task {
	struct run *run;
	pthread_t thread;
	bool running;
	int fd, wake_fd;
	u16 port;
	struct flow *flows;
	u64 next_flow;		/* whose turn it is to send */
	u8 *tx_buf, *rx_buf;
	size_t buf_size;
	struct task_ring *ring;	/* with --ring; it owns those two buffers */

	void *rdma_memory;
	size_t rdma_memory_size;
	struct rds_iovec *ranges;

	u64 requests_due;	/* our requests with no ack yet */
	u64 statuses_due;
	u64 events;		/* grows with every sign of progress */
	bool send_blocked;
	bool drained;

	atomic_ullong counters[COUNTERS];
	struct latency rtt;
};

/* A counter has one writer, so it needs no locked instruction. */
static inline void task_count(struct task *task, enum counter counter, u64 amount)
{
	u64 old = atomic_load_explicit(&task->counters[counter], memory_order_relaxed);

	atomic_store_explicit(&task->counters[counter], old + amount, memory_order_relaxed);
}

/* Binds the tasks' sockets. Call tasks_destroy() even if it fails. */
int tasks_create(struct run *run);
int tasks_start(struct run *run);
void tasks_set_phase(struct run *run, enum phase phase);
/* Tasks return after PHASE_FINISH, or as soon as the command has an error. */
void tasks_join(struct run *run);
void tasks_destroy(struct run *run);
/* Adds up the counters of all tasks. They may be running. */
void tasks_sum(const struct run *run, u64 sum[COUNTERS]);

#endif
