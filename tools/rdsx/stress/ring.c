// SPDX-License-Identifier: GPL-2.0-only
/*
 * A task's datagrams live in the slots of one registered buffer: some posted to receive,
 * the rest free or being sent. task->tx_buf is always a free one. Its RDMA memory is
 * registered whole.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <librdsx.h>

#include "error.h"
#include "ring.h"

/* Slots in each direction: as many as can be in flight, within these limits. */
#define SLOTS_MIN	2
#define SLOTS_MAX	1024
#define SLOTS_BYTES	(1 << 20)

enum { SLOT_BUFFER, RDMA_BUFFER };

/* An entry's token holds its slot, and above that the token of its status. */
#define TOKEN_SHIFT	16
#define TOKEN_SLOT	((1 << TOKEN_SHIFT) - 1)

struct task_ring {
	struct rdsx_ring *ring;
	u8 *memory;
	u32 nr_free;
	u32 free[SLOTS_MAX];
	bool rx_held;		/* task->rx_buf is not posted */
	bool unsubmitted;
};

static struct rdsx_slice ring_slice(const struct task *task, const u8 *slot, size_t len)
{
	return (struct rdsx_slice){ SLOT_BUFFER, slot - task->ring->memory, len };
}

/* The ring has an entry for each slot, so there always is one. */
static struct rdsx_sqe *ring_entry(struct task_ring *ring)
{
	ring->unsubmitted = true;
	return rdsx_ring_get_sqe(ring->ring);
}

static void ring_post(struct task *task, const u8 *slot)
{
	rdsx_prep_recv(ring_entry(task->ring), ring_slice(task, slot, task->buf_size), 0);
}

static u32 ring_slots(const struct task *task)
{
	u64 wanted = 4 * task->run->opts.tasks * task->run->opts.depth;
	u32 slots = SLOTS_MIN;

	while (slots < wanted && slots < SLOTS_MAX && 2 * slots * task->buf_size <= SLOTS_BYTES)
		slots *= 2;
	return slots;
}

static int ring_open(struct task *task, u32 slots)
{
	struct rdsx_ring_params params = {
		.sq_entries = 2 * slots,
		.cq_entries = 2 * slots,
		.buffers = 2,
		.destinations = task->run->opts.tasks,
	};
	struct task_ring *ring = task->ring;
	int err;

	err = rdsx_ring_open(task->fd, &params, &ring->ring) ?:
	      rdsx_ring_add_buffer(ring->ring, SLOT_BUFFER, ring->memory,
				   2 * slots * task->buf_size);
	if (!err && task->rdma_memory)
		err = rdsx_ring_add_buffer(ring->ring, RDMA_BUFFER, task->rdma_memory,
					   task->rdma_memory_size);
	for (u32 i = 0; i < params.destinations && !err; i++)
		err = rdsx_ring_add_destination(ring->ring, i, &task->flows[i].addr.sa,
						addr_len(&task->flows[i].addr));
	return err;
}

int ring_create(struct task *task)
{
	const struct options *opts = &task->run->opts;
	u32 slots = ring_slots(task);

	task->ring = calloc(1, sizeof(*task->ring));
	if (task->ring)
		task->ring->memory = calloc(2 * slots, task->buf_size);
	if (!task->ring || !task->ring->memory)
		return error_set(STATUS_LOCAL, "cannot set up a task: %m");
	if (opts->rdma_bytes && (opts->rdma_bytes > RDSX_RING_MAX_RDMA_BYTES ||
				 opts->rdma_buffers > 1 || opts->ack_bytes > RDSX_RING_COPY_BYTES))
		return error_set(STATUS_USAGE, "--ring takes -D up to 1M, -I 1, and -a up to %d",
				 RDSX_RING_COPY_BYTES);

	errno = -ring_open(task, slots);
	if (errno == ENOPROTOOPT)
		return error_set(STATUS_LOCAL, "this RDS module does not offer --ring");
	if (errno)
		return io_rdma_error("setting up the ring");

	task->tx_buf = task->ring->memory;
	for (u32 i = 1; i < slots; i++)
		task->ring->free[task->ring->nr_free++] = i;
	for (u32 i = slots; i < 2 * slots; i++)
		ring_post(task, task->ring->memory + i * task->buf_size);
	return 0;
}

void ring_destroy(struct task *task)
{
	if (!task->ring)
		return;
	rdsx_ring_close(task->ring->ring);
	free(task->ring->memory);
	free(task->ring);
}

static void ring_prep_transfer(const struct task *task, struct rdsx_sqe *sqe,
			       const struct rds_rdma_args *args)
{
	struct rdsx_slice note = { sqe->buffer, sqe->offset, sqe->len };
	struct rdsx_slice local = {
		RDMA_BUFFER, task->ranges->addr - (uintptr_t)task->rdma_memory, task->ranges->bytes
	};
	u64 token = args->user_token << TOKEN_SHIFT | sqe->token;

	if (args->flags & RDS_RDMA_READWRITE)
		rdsx_prep_write(sqe, sqe->destination, local, args->cookie, 0, token);
	else
		rdsx_prep_read(sqe, sqe->destination, local, args->cookie, 0, token);
	rdsx_sqe_set_note(sqe, note);
}

int ring_send(struct task *task, struct flow *flow, size_t len, const struct cmsgs *cmsgs)
{
	struct rdsx_slice from = ring_slice(task, task->tx_buf, len);
	struct task_ring *ring = task->ring;
	struct rds_rdma_args args;
	struct rdsx_sqe *sqe;

	task->send_blocked = !ring->nr_free;
	if (task->send_blocked)
		return 0;
	sqe = ring_entry(ring);
	rdsx_prep_send(sqe, flow - task->flows, from, from.offset / task->buf_size);
	task->tx_buf = ring->memory + ring->free[--ring->nr_free] * task->buf_size;

	/* The only other control message is a cookie, which is how these arguments begin. */
	memcpy(&args, cmsgs->buf + CMSG_LEN(0), sizeof(args));
	if (cmsgs->transfer)
		ring_prep_transfer(task, sqe, &args);
	else if (cmsgs->len)
		rdsx_sqe_set_cookie(sqe, args.cookie);
	if (!cmsgs->transfer && task->run->opts.async)
		sqe->flags |= RDSX_SQE_ACKED;
	return 1;
}

static int ring_submit(struct task *task)
{
	u64 start = now_ns();
	int err = rdsx_ring_submit(task->ring->ring);

	task->ring->unsubmitted = false;
	task_count(task, SEND_NS, now_ns() - start);
	return err ? error_set(STATUS_LOCAL, "cannot enter the ring: %s", strerror(-err)) : 0;
}

int ring_flush(struct task *task)
{
	return task->ring->unsubmitted ? ring_submit(task) : 0;
}

static int ring_read_completion(struct task *task, const struct rdsx_cqe *cqe,
				struct arrival *arrival)
{
	const struct options *opts = &task->run->opts;
	bool send = cqe->opcode == RDSX_OP_SEND;
	struct task_ring *ring = task->ring;
	struct sockaddr_storage from;

	if (cqe->result < 0)
		return error_set(STATUS_PEER, "an entry of port %u failed: %s", task->port,
				 strerror(-cqe->result));
	if (cqe->opcode == RDSX_OP_RECV) {
		memcpy(&arrival->from, &from, rdsx_cqe_sender(cqe, &from));
		arrival->len = cqe->len;
		arrival->cookie = cqe->cookie;
		arrival->has_cookie = cqe->cookie;
		task->rx_buf = ring->memory + cqe->offset;
		ring->rx_held = true;
		return 1;
	}
	ring->free[ring->nr_free++] = cqe->token & TOKEN_SLOT;
	if (send ? opts->async : opts->use_notifier)
		arrival->status[arrival->statuses++] = (struct rds_rdma_notify){
			.user_token = send ? IO_ASYNC_TOKEN : cqe->token >> TOKEN_SHIFT,
		};
	return 1;
}

int ring_receive(struct task *task, struct arrival *arrival)
{
	struct task_ring *ring = task->ring;
	const struct rdsx_cqe *cqe;
	int got;

	if (ring->rx_held)
		ring_post(task, task->rx_buf);
	ring->rx_held = false;
	if (!rdsx_ring_peek_cqe(ring->ring) && ring_submit(task))
		return -1;
	cqe = rdsx_ring_peek_cqe(ring->ring);
	if (!cqe)
		return 0;
	got = ring_read_completion(task, cqe, arrival);
	rdsx_ring_cqe_seen(ring->ring);
	return got;
}
