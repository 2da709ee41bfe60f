// SPDX-License-Identifier: GPL-2.0-only
/*
 * The RDMA of a request. The requester offers a region; the responder reads or writes all of
 * it and acks. With -v the source holds a pattern, the destination starts out different in
 * every byte, and the guard bytes around the destination must not change.
 *
 * A WRITE is checked when its ack arrives. A READ is checked at its status or, without the
 * notifier, once the peer has shown that it saw the fenced ack.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "error.h"
#include "pattern.h"
#include "rdma.h"

#define GUARD_BYTES	64

static const char *const status_names[] = {
	[RDS_RDMA_REMOTE_ERROR] = "the peer refused access",
	[RDS_RDMA_CANCELED] = "it was cancelled",
	[RDS_RDMA_DROPPED] = "a reconnect dropped it",
	[RDS_RDMA_OTHER_ERROR] = "the transport reported an error",
};

u64 rdma_slot_size(const struct options *opts)
{
	u64 page = sysconf(_SC_PAGESIZE);
	u64 used = page + opts->rdma_alignment + opts->rdma_bytes + GUARD_BYTES;

	return opts->rdma_bytes ? (used + page - 1) / page * page : 0;
}

int rdma_create(struct task *task)
{
	const struct options *opts = &task->run->opts;
	size_t stride = rdma_slot_size(opts), size = 2 * opts->tasks * opts->depth * stride;
	u8 *buf = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buf == MAP_FAILED)
		return error_set(STATUS_LOCAL, "cannot allocate RDMA buffers: %m");
	task->rdma_memory = buf;
	task->rdma_memory_size = size;
	task->ranges = calloc(opts->rdma_buffers, sizeof(*task->ranges));
	if (!task->ranges)
		return error_set(STATUS_LOCAL, "cannot allocate RDMA buffers: %m");

	buf += sysconf(_SC_PAGESIZE) + opts->rdma_alignment;
	for (u64 i = 0; i < opts->tasks; i++) {
		for (u64 slot = 0; slot < opts->depth; slot++, buf += 2 * stride) {
			task->flows[i].offers[slot].buf = buf;
			task->flows[i].transfers[slot].buf = buf + stride;
		}
	}
	return 0;
}

void rdma_destroy(struct task *task)
{
	if (task->rdma_memory)
		munmap(task->rdma_memory, task->rdma_memory_size);
	free(task->ranges);
}

/* In both modes at once, neighbouring requests alternate and so does each slot. */
bool rdma_is_read(const struct options *opts, u64 request)
{
	if (opts->rdma_mode != MODE_BOTH)
		return opts->rdma_mode == MODE_READ;
	return (request / opts->depth + request % opts->depth) % 2;
}

/* Both ends compute the same seed. @ours: this task made the request. */
static u64 rdma_seed(const struct task *task, const struct flow *flow, u64 request, bool ours)
{
	u32 here = task->port, there = addr_port(&flow->addr);
	u64 seed = pattern_seed(~(u64)task->run->id, task->run->active == ours);

	return pattern_seed(pattern_seed(seed, ours ? here << 16 | there : there << 16 | here),
			    request);
}

static void rdma_prepare(const struct task *task, const struct flow *flow, u8 *buf, u64 request,
			 bool ours)
{
	const struct options *opts = &task->run->opts;
	u64 seed = rdma_seed(task, flow, request, ours);

	if (!opts->verify)
		return;
	if (rdma_is_read(opts, request) == ours) {
		pattern_fill(buf, opts->rdma_bytes, seed);
		return;
	}
	pattern_spoil(buf, opts->rdma_bytes, seed);
	pattern_fill(buf - GUARD_BYTES, GUARD_BYTES, ~seed);
	pattern_fill(buf + opts->rdma_bytes, GUARD_BYTES, ~seed);
}

/* Counts a finished transfer, and checks it if @buf was its destination. */
static int rdma_check(struct task *task, const struct flow *flow, const u8 *buf, u64 request,
		      bool ours)
{
	const struct options *opts = &task->run->opts;
	const char *name = ours ? "WRITE" : "READ";
	bool source = rdma_is_read(opts, request) == ours;
	u64 seed = rdma_seed(task, flow, request, ours);
	size_t at;

	task_count(task, source ? RDMA_BYTES_OUT : RDMA_BYTES_IN, opts->rdma_bytes);
	if (source || !opts->verify)
		return 0;
	at = pattern_check(buf, opts->rdma_bytes, seed);
	if (at != opts->rdma_bytes)
		return error_set(STATUS_DATA,
				 "RDMA %s %llu from port %u to port %u is wrong at byte %zu",
				 name, request, addr_port(&flow->addr), task->port, at);
	if (pattern_check(buf - GUARD_BYTES, GUARD_BYTES, ~seed) != GUARD_BYTES ||
	    pattern_check(buf + opts->rdma_bytes, GUARD_BYTES, ~seed) != GUARD_BYTES)
		return error_set(STATUS_DATA,
				 "RDMA %s %llu from port %u to port %u went outside its buffer",
				 name, request, addr_port(&flow->addr), task->port);
	return 0;
}

int rdma_offer(struct task *task, struct flow *flow, u64 request, struct cmsgs *cmsgs)
{
	const struct options *opts = &task->run->opts;
	struct offer *offer = &flow->offers[request % opts->depth];
	struct rds_get_mr_args args = {
		.vec = { (uintptr_t)offer->buf, opts->rdma_bytes },
		.cookie_addr = (uintptr_t)&offer->cookie,
		.flags = RDS_RDMA_READWRITE | (opts->use_once ? RDS_RDMA_USE_ONCE : 0),
	};

	if (!offer->prepared)
		rdma_prepare(task, flow, offer->buf, request, true);
	offer->prepared = true;
	if (!opts->use_get_mr && !opts->ring) {
		cmsgs_add(cmsgs, RDS_CMSG_RDMA_MAP, &args, sizeof(args));
		cmsgs->rdma = true;
		return 0;
	}
	if (!offer->registered && setsockopt(task->fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)))
		return io_rdma_error("RDS_GET_MR");
	offer->registered = true;
	cmsgs_add(cmsgs, RDS_CMSG_RDMA_DEST, &offer->cookie, sizeof(offer->cookie));
	return 0;
}

static int rdma_free_region(struct task *task, struct offer *offer)
{
	struct rds_free_mr_args args = { .cookie = offer->cookie };

	offer->registered = false;
	if (setsockopt(task->fd, SOL_RDS, RDS_FREE_MR, &args, sizeof(args)))
		return error_set(STATUS_LOCAL, "RDS_FREE_MR: %m");
	return 0;
}

int rdma_offer_done(struct task *task, struct flow *flow, u64 request)
{
	const struct options *opts = &task->run->opts;
	struct offer *offer = &flow->offers[request % opts->depth];

	offer->prepared = false;
	if (rdma_check(task, flow, offer->buf, request, true))
		return -1;
	if (opts->use_once)
		offer->registered = false;
	return opts->use_once || opts->cache_mrs ? 0 : rdma_free_region(task, offer);
}

bool rdma_busy(const struct task *task, const struct flow *flow, u64 request)
{
	const struct options *opts = &task->run->opts;

	return opts->use_notifier && flow->transfers[request % opts->depth].in_use;
}

static int rdma_transfer_done(struct task *task, struct flow *flow, struct transfer *transfer)
{
	transfer->in_use = false;
	return rdma_check(task, flow, transfer->buf, transfer->request, false);
}

int rdma_transfer(struct task *task, struct flow *flow, u64 request, struct cmsgs *cmsgs)
{
	const struct options *opts = &task->run->opts;
	struct transfer *transfer = &flow->transfers[request % opts->depth];
	struct rds_rdma_args args = {
		.cookie = transfer->cookie,
		.remote_vec = { 0, opts->rdma_bytes },
		.local_vec_addr = (uintptr_t)task->ranges,
		.nr_local = opts->rdma_buffers,
		.flags = opts->use_notifier ? RDS_RDMA_NOTIFY_ME : 0,
		.user_token = (flow - task->flows) * opts->depth + request % opts->depth,
	};

	if (transfer->in_use && rdma_transfer_done(task, flow, transfer))
		return -1;
	if (!transfer->prepared)
		rdma_prepare(task, flow, transfer->buf, request, false);
	transfer->prepared = true;

	for (u64 i = 0, start = 0; i < opts->rdma_buffers; i++) {
		u64 end = opts->rdma_bytes * (i + 1) / opts->rdma_buffers;

		task->ranges[i].addr = (uintptr_t)transfer->buf + start;
		task->ranges[i].bytes = end - start;
		start = end;
	}
	if (!rdma_is_read(opts, request))
		args.flags |= RDS_RDMA_READWRITE;
	else if (opts->use_fence)
		args.flags |= RDS_RDMA_FENCE;
	cmsgs_add(cmsgs, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
	cmsgs->rdma = true;
	cmsgs->transfer = true;
	return 0;
}

void rdma_transfer_posted(struct task *task, struct flow *flow, u64 request)
{
	const struct options *opts = &task->run->opts;
	struct transfer *transfer = &flow->transfers[request % opts->depth];

	transfer->request = request;
	transfer->prepared = false;
	transfer->in_use = true;
	task->statuses_due += opts->use_notifier;
}

int rdma_got_status(struct task *task, const struct rds_rdma_notify *status)
{
	const struct options *opts = &task->run->opts;
	u64 token = status->user_token, index = token / opts->depth;
	bool async = token == IO_ASYNC_TOKEN;
	u32 code = status->status;

	if (code != RDS_RDMA_SUCCESS)
		return error_set(STATUS_PEER, "%s from port %u failed with status %u: %s",
				 async ? "a send" : "an RDMA transfer", task->port, code,
				 code < ARRAY_SIZE(status_names) ? status_names[code] : "unknown");
	if (!task->statuses_due ||
	    (!async && (index >= opts->tasks || !rdma_busy(task, &task->flows[index], token))))
		return error_set(STATUS_DATA, "port %u got a status that it did not ask for",
				 task->port);
	task->statuses_due--;
	task->events++;
	if (async)
		return 0;
	return rdma_transfer_done(task, &task->flows[index],
				  &task->flows[index].transfers[token % opts->depth]);
}

int rdma_finish(struct task *task)
{
	const struct options *opts = &task->run->opts;

	for (struct flow *flow = task->flows; flow < task->flows + opts->tasks; flow++) {
		for (u64 slot = 0; slot < opts->depth; slot++) {
			if (flow->transfers[slot].in_use &&
			    rdma_transfer_done(task, flow, &flow->transfers[slot]))
				return -1;
			if (flow->offers[slot].registered &&
			    rdma_free_region(task, &flow->offers[slot]))
				return -1;
		}
	}
	return 0;
}
