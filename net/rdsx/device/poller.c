// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polling completion queues.
 *
 * An adapter has a poller for each interrupt vector that is near it. A poller gives the CQs that
 * are ready a batch each, in turn.
 *
 * Each QP keeps a CQ of its own, so that destroying both ends a link with nothing left to drain.
 * We poll them ourselves, and not through ib_alloc_cq(), to learn where a batch ends: acks,
 * credits, refills and wake-ups happen once for each batch.
 */
#include <linux/cpu.h>
#include <linux/interrupt.h>
#include <linux/wait_bit.h>

#include "device/poller.h"
#include "device/verbs.h"
#include "rdsx.h"

static int rdsx_cq_take(struct rdsx_cq *cq)
{
	int done = 0, count, i;

	do {
		count = rdsx_verbs_poll_cq(cq->ib_cq, RDSX_CQ_POLL_WCS, cq->wcs);
		if (unlikely(count < 0)) {
			/* cxgb4 has then consumed the good completions of that call. */
			cq->failed(cq, true);
			break;
		}
		for (i = 0; i < count; i++)
			cq->wcs[i].wr_cqe->done(cq->ib_cq, &cq->wcs[i]);
		done += count;
	} while (count == RDSX_CQ_POLL_WCS && done < RDSX_CQ_BUDGET);
	return done;
}

static int rdsx_cq_batch(struct rdsx_cq *cq)
{
	int done = rdsx_cq_take(cq);

	if (cq->polled)
		cq->polled(cq);
	return done;
}

/* Schedules a batch for a started @cq in softirq, even if nothing has completed. Any context. */
void rdsx_cq_kick(struct rdsx_cq *cq)
{
	struct rdsx_poller *poller;

	/* The poller outlives a started CQ by a grace period. */
	rcu_read_lock();
	if (!atomic_xchg(&cq->queued, 1)) {
		poller = cq->poller;
		llist_add(&cq->ready, &poller->ready);
		irq_poll_sched(&poller->poll);
	}
	rcu_read_unlock();
}

static struct rdsx_cq *rdsx_poller_next(struct rdsx_poller *poller)
{
	struct llist_node *node = poller->round;

	if (!node) {
		if (llist_empty(&poller->ready))
			return NULL;
		node = llist_del_all(&poller->ready);
		if (node->next)
			node = llist_reverse_order(node);
	}
	poller->round = node->next;
	return llist_entry(node, struct rdsx_cq, ready);
}

static int rdsx_poller_run(struct irq_poll *poll, int budget)
{
	struct rdsx_poller *poller = container_of(poll, struct rdsx_poller, poll);
	struct rdsx_cq *cq;
	int done = 0;

	rcu_read_lock();
	while (done < budget && (cq = rdsx_poller_next(poller))) {
		int count = 0;

		spin_lock(&cq->run_lock);
		atomic_xchg(&cq->queued, 0); /* the batch sees all that was kicked for until now */
		if (likely(cq->started)) {
			count = rdsx_cq_batch(cq);
			if (count >= RDSX_CQ_BUDGET ||
			    rdsx_verbs_arm_cq(cq->ib_cq, cq->solicited_only))
				rdsx_cq_kick(cq);
		} else {
			wake_up_var(cq);
		}
		spin_unlock(&cq->run_lock);
		done += max(count, 1);
	}
	if (done < budget) {
		/* A kick cannot schedule a poller that is running, so look for one that tried. */
		irq_poll_complete(poll);
		smp_mb(); /* pairs with rdsx_cq_kick() */
		if (!llist_empty(&poller->ready))
			irq_poll_sched(poll);
	}
	rcu_read_unlock();
	return min(done, budget);
}

/*
 * Polls @cq in the caller's process context and runs the handlers, unless a batch is running. The
 * caller need only keep @cq from being freed, for which RCU is enough. Does not sleep.
 */
void rdsx_cq_poll_now(struct rdsx_cq *cq)
{
	if (!spin_trylock_bh(&cq->run_lock))
		return;
	/* The CQ stays armed, or in the poller's list, so nothing is left behind. */
	if (cq->started && rdsx_cq_take(cq) && cq->polled)
		cq->polled(cq);
	spin_unlock_bh(&cq->run_lock);
}

/* Soft adapters call this with their own locks held, even from inside a post. */
static void rdsx_cq_interrupt(struct ib_cq *ib_cq, void *cq)
{
	rdsx_strict_too(ib_cq->device, rdsx_strict_interrupt());
	rdsx_count(ib_interrupts);
	rdsx_cq_kick(cq);
}

static void rdsx_cq_event(struct ib_event *event, void *context)
{
	struct rdsx_cq *cq = context;

	cq->failed(cq, false);
}

/*
 * Initialises a zeroed @cq. It may then be stopped and destroyed even if it was never created or
 * started. Any context.
 */
void rdsx_cq_init(struct rdsx_cq *cq, void (*polled)(struct rdsx_cq *cq),
		  void (*failed)(struct rdsx_cq *cq, bool in_batch))
{
	atomic_set(&cq->queued, 1);
	spin_lock_init(&cq->run_lock);
	cq->polled = polled;
	cq->failed = failed;
}

/*
 * Creates the verbs CQ on the poller @vector, modulo their number. The caller stays attached to
 * @device until rdsx_cq_destroy(). Sleeps. Returns 0 or an errno.
 */
int rdsx_cq_create(struct rdsx_cq *cq, struct rdsx_device *device, u32 entries, u32 vector)
{
	struct ib_cq *ib_cq;

	vector %= device->nr_pollers;
	cq->poller = &device->pollers[vector];
	cq->has_tasklet = device->quirks & RDSX_QUIRK_TASKLET_OUTLIVES_CQ;
	ib_cq = rdsx_verbs_create_cq(device, entries, vector, rdsx_cq_interrupt, rdsx_cq_event, cq);
	if (!IS_ERR(ib_cq))
		cq->ib_cq = ib_cq;
	return PTR_ERR_OR_ZERO(ib_cq);
}

/* Starts polling @cq, and schedules a first batch. Process context, with no spinlock held. */
void rdsx_cq_start(struct rdsx_cq *cq)
{
	spin_lock_bh(&cq->run_lock);
	cq->started = true;
	atomic_set_release(&cq->queued, 0); /* pairs with rdsx_cq_kick() */
	rdsx_cq_kick(cq);
	spin_unlock_bh(&cq->run_lock);
}

/*
 * Stops polling @cq, and handles the completions left in it; afterwards no handler runs. Its QP is
 * in the error state, or has nothing that can still complete. Sleeps.
 */
void rdsx_cq_stop(struct rdsx_cq *cq)
{
	bool more = true;

	if (!cq->started)
		return;
	while (more) {
		spin_lock_bh(&cq->run_lock);
		cq->started = false;
		more = rdsx_cq_batch(cq) >= RDSX_CQ_BUDGET;
		spin_unlock_bh(&cq->run_lock);
	}
	/* Once it has left the poller's list, it passes for queued for ever. */
	wait_var_event(cq, !atomic_xchg(&cq->queued, 1));
}

static void rdsx_marker_run(struct tasklet_struct *marker)
{
}

static void rdsx_marker_schedule(void *marker)
{
	tasklet_schedule(marker);
}

/*
 * Waits for the tasklets that are scheduled now, by running one behind them on each CPU. It takes
 * three rounds, since a tasklet that is still running on another CPU goes to the back of the queue:
 * the first sees that run end, the second the last such move, and the third is behind it.
 */
static void rdsx_tasklets_flush(void)
{
	struct tasklet_struct marker;
	int round, cpu;

	tasklet_setup(&marker, rdsx_marker_run);
	cpus_read_lock();
	for (round = 0; round < 3; round++) {
		for_each_online_cpu(cpu) {
			smp_call_function_single(cpu, rdsx_marker_schedule, &marker, true);
			tasklet_kill(&marker);
		}
	}
	cpus_read_unlock();
}

/*
 * Destroys the verbs CQ, if one was created. @cq is not started, and its QP is gone. The caller
 * frees @cq only after an RCU grace period. Sleeps.
 */
void rdsx_cq_destroy(struct rdsx_cq *cq)
{
	if (!cq->ib_cq)
		return;
	if (cq->has_tasklet)
		rdsx_tasklets_flush();
	rdsx_verbs_destroy_cq(cq->ib_cq);
}

/*
 * Allocates a poller for each completion vector of a new @device, but no more than its NUMA node
 * has CPUs: drivers give their first vectors to those. Sleeps. Returns 0 or -ENOMEM.
 */
int rdsx_pollers_create(struct rdsx_device *device)
{
	int node = ibdev_to_node(device->ib);
	u32 near = node == NUMA_NO_NODE ? 0 : cpumask_weight(cpumask_of_node(node));
	u32 i;

	device->nr_pollers = clamp_t(u32, device->ib->num_comp_vectors, 1, near ?:
				     num_online_cpus());
	device->pollers = kvzalloc_node(array_size(device->nr_pollers, sizeof(*device->pollers)),
					GFP_KERNEL, node);
	if (!device->pollers)
		return -ENOMEM;
	for (i = 0; i < device->nr_pollers; i++)
		irq_poll_init(&device->pollers[i].poll, RDSX_CQ_BUDGET, rdsx_poller_run);
	return 0;
}

/* Stops and frees the pollers of @device, which has no started CQ. Sleeps. */
void rdsx_pollers_destroy(struct rdsx_device *device)
{
	u32 i;

	for (i = 0; i < device->nr_pollers; i++)
		irq_poll_disable(&device->pollers[i].poll);
	synchronize_rcu_expedited(); /* for the end of the last run, and of late kicks */
	kvfree(device->pollers);
}
