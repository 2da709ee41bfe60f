// SPDX-License-Identifier: GPL-2.0-only
/* The tasks of one side: their resources, their threads and the loop that each runs. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "abi.h"
#include "error.h"
#include "flow.h"
#include "rdma.h"
#include "ring.h"
#include "sock.h"

#define IDLE_MS		1000
#define BACKOFF_MS	1

static int task_alloc_flows(struct task *task)
{
	const struct run *run = task->run;

	task->flows = calloc(run->opts.tasks, sizeof(*task->flows));
	if (!task->flows)
		return -1;
	for (u64 i = 0; i < run->opts.tasks; i++) {
		struct flow *flow = &task->flows[i];

		flow->addr = addr_with_port(&run->peer, run->peer_port + 1 + i);
		flow->offers = calloc(run->opts.depth, sizeof(*flow->offers));
		flow->transfers = calloc(run->opts.depth, sizeof(*flow->transfers));
		if (!flow->offers || !flow->transfers)
			return -1;
	}
	return 0;
}

static int task_create(struct task *task)
{
	const struct options *opts = &task->run->opts;
	u64 in_flight = opts->tasks * opts->depth * (opts->req_bytes + opts->ack_bytes);
	int on = 1;

	task->buf_size = opts->req_bytes > opts->ack_bytes ? opts->req_bytes : opts->ack_bytes;
	task->wake_fd = eventfd(0, EFD_NONBLOCK);
	if (task->wake_fd < 0 || task_alloc_flows(task))
		return error_set(STATUS_LOCAL, "cannot set up a task: %m");

	task->fd = sock_open(&task->run->local, task->port, opts->tos);
	/* Twice, because a datagram stays charged until RDS itself has acknowledged it. */
	if (task->fd < 0 || sock_grow_buffers(task->fd, 2 * in_flight, task->buf_size))
		return -1;
	if (setsockopt(task->fd, SOL_RDS, RDS_CONG_MONITOR, &on, sizeof(on)) ||
	    setsockopt(task->fd, SOL_RDS, RDS_RECVERR, &on, sizeof(on)))
		return error_set(STATUS_LOCAL, "cannot set RDS options: %m");
	if (opts->rdma_bytes && rdma_create(task))
		return -1;
	if (opts->ring)
		return ring_create(task);

	task->tx_buf = calloc(1, task->buf_size);
	task->rx_buf = malloc(task->buf_size);
	if (!task->tx_buf || !task->rx_buf)
		return error_set(STATUS_LOCAL, "cannot set up a task: %m");
	return 0;
}

static void task_destroy(struct task *task)
{
	if (!task->ring) {
		free(task->rx_buf);
		free(task->tx_buf);
	}
	ring_destroy(task);
	if (task->fd >= 0)
		close(task->fd);
	if (task->wake_fd >= 0)
		close(task->wake_fd);
	rdma_destroy(task);
	for (u64 i = 0; task->flows && i < task->run->opts.tasks; i++) {
		free(task->flows[i].offers);
		free(task->flows[i].transfers);
	}
	free(task->flows);
}

static void task_announce(struct task *task, atomic_uint *count)
{
	++*count;
	eventfd_write(task->run->event_fd, 1);
}

/* @futile: the last round moved nothing. */
static int task_sleep(struct task *task, bool futile)
{
	struct pollfd fds[] = {
		{ .fd = task->fd, .events = POLLIN },
		{ .fd = task->wake_fd, .events = POLLIN },
	};
	int ready, timeout = IDLE_MS;
	eventfd_t wakes;

	if (task->ring) {
		if (ring_flush(task))
			return -1;
	} else if (task->send_blocked && futile) {
		/* The in-tree module refuses RDMA_MAP while connecting, yet polls as writable. */
		timeout = BACKOFF_MS;
	} else if (task->send_blocked) {
		fds[0].events |= POLLOUT;
	}

	ready = poll(fds, ARRAY_SIZE(fds), timeout);
	if (ready < 0 && errno != EINTR)
		return error_set(STATUS_LOCAL, "poll: %m");
	if (fds[1].revents)
		eventfd_read(task->wake_fd, &wakes);
	return fds[0].revents & POLLIN ? flows_receive(task) : 0;
}

static int task_stalled(const struct task *task)
{
	return error_set(STATUS_PEER,
			 "port %u made no progress for %llu s; it awaits %llu acks and %llu statuses",
			 task->port, task->run->opts.timeout, task->requests_due,
			 task->statuses_due);
}

static int task_loop(struct task *task)
{
	struct run *run = task->run;
	bool requester = run->active || !run->opts.one_way;
	u64 progress_at = now_ns(), events = 0;

	while (!error_status()) {
		enum phase phase = run->phase;
		bool futile;

		if (flows_send(task, requester && phase == PHASE_RUN))
			return -1;
		if (phase != PHASE_RUN && !task->requests_due && !task->drained) {
			task->drained = true;
			task_announce(task, &run->drained);
		}
		/* Whatever is still queued now is one datagram too many. */
		if (phase == PHASE_FINISH && !task->statuses_due)
			return flows_receive(task) ?: rdma_finish(task);

		futile = task->events == events;
		events = task->events;
		if (!futile || !(task->requests_due || task->statuses_due || task->send_blocked))
			progress_at = now_ns();
		else if (now_ns() - progress_at >= run->opts.timeout * NSEC_PER_SEC)
			return task_stalled(task);
		if (task_sleep(task, futile))
			return -1;
	}
	return -1;
}

static void *task_thread(void *arg)
{
	struct task *task = arg;

	task_loop(task);
	task_announce(task, &task->run->returned);
	return NULL;
}

/* Refuses a run that the out-of-memory killer would end. */
static int tasks_check_memory(const struct options *opts)
{
	u64 slot = sizeof(struct offer) + sizeof(struct transfer) + 2 * rdma_slot_size(opts);
	u64 needed = opts->tasks * opts->tasks * opts->depth * slot;

	if (needed <= (u64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))
		return 0;
	return error_set(STATUS_LOCAL,
			 "the run needs %llu MiB, more than this node has: lower -t, -d or -D",
			 needed >> 20);
}

int tasks_create(struct run *run)
{
	if (tasks_check_memory(&run->opts))
		return -1;
	run->event_fd = eventfd(0, EFD_NONBLOCK);
	run->tasks = calloc(run->opts.tasks, sizeof(*run->tasks));
	for (u64 i = 0; run->tasks && i < run->opts.tasks; i++) {
		run->tasks[i].run = run;
		run->tasks[i].port = run->local_port + 1 + i;
		run->tasks[i].fd = -1;
		run->tasks[i].wake_fd = -1;
	}
	if (run->event_fd < 0 || !run->tasks)
		return error_set(STATUS_LOCAL, "cannot set up the tasks: %m");
	for (u64 i = 0; i < run->opts.tasks; i++)
		if (task_create(&run->tasks[i]))
			return -1;
	return 0;
}

int tasks_start(struct run *run)
{
	for (u64 i = 0; i < run->opts.tasks; i++) {
		struct task *task = &run->tasks[i];
		int err = pthread_create(&task->thread, NULL, task_thread, task);

		if (err)
			return error_set(STATUS_LOCAL, "cannot start a task: %s", strerror(err));
		task->running = true;
	}
	return 0;
}

void tasks_set_phase(struct run *run, enum phase phase)
{
	run->phase = phase;
	for (u64 i = 0; i < run->opts.tasks; i++)
		eventfd_write(run->tasks[i].wake_fd, 1);
}

void tasks_join(struct run *run)
{
	tasks_set_phase(run, PHASE_FINISH);
	for (u64 i = 0; i < run->opts.tasks; i++)
		if (run->tasks[i].running)
			pthread_join(run->tasks[i].thread, NULL);
}

void tasks_destroy(struct run *run)
{
	for (u64 i = 0; run->tasks && i < run->opts.tasks; i++)
		task_destroy(&run->tasks[i]);
	free(run->tasks);
	if (run->event_fd >= 0)
		close(run->event_fd);
}

void tasks_sum(const struct run *run, u64 sum[COUNTERS])
{
	for (int counter = 0; counter < COUNTERS; counter++) {
		sum[counter] = 0;
		for (u64 i = 0; i < run->opts.tasks; i++)
			sum[counter] += run->tasks[i].counters[counter];
	}
}
