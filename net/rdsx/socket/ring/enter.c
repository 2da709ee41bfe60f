// SPDX-License-Identifier: GPL-2.0-only
/* RDSX_RING_ENTER, and the only code that writes to the shared memory. */
#include <linux/sched/signal.h>

#include "socket/recv.h"
#include "socket/ring/ring.h"

/* Starts the entries up to @tail, for as long as there are requests. */
static void rdsx_ring_read_entries(struct rdsx_ring *ring, u32 tail)
{
	u32 mask = ring->params.sq_entries - 1, first = ring->sq_head;
	struct rdsx_request *request, *next;
	LIST_HEAD(taken);

	rdsx_requests_take(&ring->free, tail - first, &taken);
	list_for_each_entry_safe(request, next, &taken, node) {
		request->sqe = ring->sq->entries[ring->sq_head++ & mask];
		barrier(); /* so that no check looks at the original */
		if (rdsx_request_start(ring, request))
			rdsx_ring_send(ring, request);
	}
	smp_store_release(&ring->sq->indices.head, ring->sq_head); /* B */
	rdsx_net_count_add(rdsx_sock_net(ring->rs), ring_entries, ring->sq_head - first);
}

/* Writes the completions that there is room for. Fails if the program's head is impossible. */
static int rdsx_ring_write_completions(struct rdsx_ring *ring)
{
	u32 size = ring->params.cq_entries, unread = rdsx_ring_unread(ring), tail = ring->cq_tail;
	struct rdsx_request *request;
	LIST_HEAD(written);

	list_for_each_entry(request, &ring->done, node) {
		if (unread >= size)
			break;
		unread++;
		ring->cq->entries[tail++ & (size - 1)] = request->cqe;
	}
	list_cut_before(&written, &ring->done, &request->node);
	list_splice(&written, &ring->free);
	WRITE_ONCE(ring->cq_tail, tail);
	smp_store_release(&ring->cq->indices.tail, tail); /* C */
	return unread > size ? -EINVAL : 0;
}

/* Does all that can be done without waiting. It always publishes both of our indices. */
static int rdsx_ring_run_locked(struct rdsx_ring *ring)
{
	u32 tail = smp_load_acquire(&ring->sq->indices.tail); /* A */
	bool bad_tail = tail - ring->sq_head > ring->params.sq_entries;
	int err;

	if (unlikely(bad_tail))
		tail = ring->sq_head;
	rdsx_requests_collect(ring);
	rdsx_ring_resume(ring);
	do {
		rdsx_ring_read_entries(ring, tail);
		rdsx_ring_flush(ring);
		err = unlikely(rdsx_ring_has_events(ring)) ? rdsx_ring_take_events(ring) : 0;
		err = err ?: rdsx_ring_receive(ring);
		rdsx_requests_collect(ring);
		err = rdsx_ring_write_completions(ring) ?: err;
	} while (!err && ring->sq_head != tail && !list_empty(&ring->free));
	return bad_tail ? -EINVAL : err;
}

static int rdsx_ring_run(struct rdsx_ring *ring)
{
	struct sock *sk = &ring->rs->sk;
	int err;

	if (mutex_lock_interruptible(&ring->rs->mutex))
		return -ERESTARTSYS;
	err = rdsx_ring_run_locked(ring);
	mutex_unlock(&ring->rs->mutex);
	/* Another thread may be waiting, and may have looked while the run was half done. */
	if (rdsx_ring_readable(ring))
		sk->sk_data_ready(sk);
	return err;
}

struct rdsx_ring_waiter {
	const struct rdsx_ring *ring;
	u32 wanted;
};

static bool rdsx_ring_waiter_ready(const void *arg)
{
	const struct rdsx_ring_waiter *waiter = arg;

	return rdsx_ring_unread(waiter->ring) >= waiter->wanted || rdsx_ring_has_work(waiter->ring);
}

static ktime_t rdsx_time_left(ktime_t deadline)
{
	return deadline == KTIME_MAX ? KTIME_MAX : max_t(s64, deadline - ktime_get(), 0);
}

static int rdsx_ring_wait(const struct rdsx_ring_waiter *waiter, ktime_t deadline)
{
	struct rdsx_sock *rs = waiter->ring->rs;

	/* The program can keep the ring ready for ever, so the wait alone would test neither. */
	cond_resched();
	if (signal_pending(current))
		return -ERESTARTSYS;
	if (!rdsx_time_left(deadline))
		return -ETIME;

	if (rdsx_busy_poll_us(rs) &&
	    rdsx_busy_poll(rs, rdsx_time_left(deadline), rdsx_ring_waiter_ready, waiter))
		return 0;
	return wait_event_interruptible_hrtimeout(*sk_sleep(&rs->sk),
						  rdsx_ring_waiter_ready(waiter),
						  rdsx_time_left(deadline));
}

/*
 * ioctl RDSX_RING_ENTER: submits entries, and waits for min_complete completions. Sleeps; takes
 * the socket's mutex, but not while it waits.
 */
int rdsx_ring_enter(struct rdsx_sock *rs, const struct rdsx_ring_enter __user *arg)
{
	struct rdsx_ring *ring = rdsx_sock_ring(rs);
	struct rdsx_ring_waiter waiter = { ring };
	struct rdsx_ring_enter args;
	ktime_t deadline = KTIME_MAX;
	int err;

	if (!ring)
		return -ENODEV;
	if (copy_from_user(&args, arg, sizeof(args)))
		return -EFAULT;
	if (args.min_complete > ring->params.cq_entries ||
	    memchr_inv(args.reserved, 0, sizeof(args.reserved)))
		return -EINVAL;
	waiter.wanted = args.min_complete;
	if (waiter.wanted && args.timeout_ns < KTIME_MAX / 2)
		deadline = ktime_get() + args.timeout_ns;

	rdsx_net_count(rdsx_sock_net(rs), ring_enters);
	do {
		err = rdsx_ring_run(ring);
		if (err || rdsx_ring_unread(ring) >= waiter.wanted)
			break;
		err = rdsx_ring_wait(&waiter, deadline);
	} while (!err);

	/* A restart would wait its whole time again. */
	if (err == -ERESTARTSYS && deadline != KTIME_MAX)
		return -EINTR;
	return err == -ETIME ? -ETIMEDOUT : err;
}
