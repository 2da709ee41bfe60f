/* SPDX-License-Identifier: GPL-2.0-only */
/* Completion queues, and the pollers that serve them. */
#ifndef _RDSX_DEVICE_POLLER_H
#define _RDSX_DEVICE_POLLER_H

#include <linux/types.h>
#include <linux/irq_poll.h>
#include <linux/llist.h>
#include <rdma/ib_verbs.h>

/* The most completions of one CQ in a batch, and in one call of the driver. */
#define RDSX_CQ_BUDGET		64
#define RDSX_CQ_POLL_WCS	16

struct rdsx_device;

/**
 * struct rdsx_poller - serves, in a softirq, all CQs of one adapter that use one interrupt vector
 * @poll: the softirq
 * @ready: CQs that wait for the next round, the newest first
 * @round: those whose turn in this round is still to come. Only the softirq uses it
 */
struct rdsx_poller {
	struct irq_poll poll;
	struct llist_head ready;
	struct llist_node *round;
} ____cacheline_aligned_in_smp;

/**
 * struct rdsx_cq - the completion queue of one QP. Free it only after an RCU grace period
 * @ib_cq: NULL until made. Its cq_context is this struct
 * @poller: serves it
 * @ready: in one of the poller's lists
 * @queued: 1 while it is there, and while it is not to get there
 * @started: it is being served. Changed under @run_lock
 * @solicited_only: set by @polled: the next batch can wait for a solicited receive
 * @has_tasklet: the adapter has RDSX_QUIRK_TASKLET_OUTLIVES_CQ
 * @run_lock: held for each batch, over the handlers of its completions and over @polled
 * @polled: a batch is over; may be NULL
 * @failed: completions have been lost. Any context; with @in_batch, under @run_lock
 * @wcs: scratch for a batch
 */
struct rdsx_cq {
	struct ib_cq *ib_cq;
	struct rdsx_poller *poller;
	struct llist_node ready;
	atomic_t queued;
	bool started;
	bool solicited_only;
	bool has_tasklet;
	spinlock_t run_lock; /* outermost spinlock; bottom halves off */
	void (*polled)(struct rdsx_cq *cq);
	void (*failed)(struct rdsx_cq *cq, bool in_batch);
	struct ib_wc wcs[RDSX_CQ_POLL_WCS];
};

int rdsx_pollers_create(struct rdsx_device *device);
void rdsx_pollers_destroy(struct rdsx_device *device);

void rdsx_cq_init(struct rdsx_cq *cq, void (*polled)(struct rdsx_cq *cq),
		  void (*failed)(struct rdsx_cq *cq, bool in_batch));
int rdsx_cq_create(struct rdsx_cq *cq, struct rdsx_device *device, u32 entries, u32 vector);
void rdsx_cq_start(struct rdsx_cq *cq);
void rdsx_cq_kick(struct rdsx_cq *cq);
void rdsx_cq_poll_now(struct rdsx_cq *cq);
void rdsx_cq_stop(struct rdsx_cq *cq);
void rdsx_cq_destroy(struct rdsx_cq *cq);

/* After a post whose completion must not wait for the peer's next solicited frame. Any context. */
static inline void rdsx_cq_expect_completion(struct rdsx_cq *cq)
{
	if (READ_ONCE(cq->solicited_only))
		rdsx_cq_kick(cq);
}

#endif
