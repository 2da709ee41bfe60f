// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting for READs that outlast their keys.
 *
 * siw checks a key only when it starts to answer a READ, and then goes on through the MR's page
 * list whatever happens to the key. But it sends one thing at a time on each QP. So once a key is
 * dead, a fence is posted on the links: a WRITE of no bytes. When that has completed on a link, or
 * its QP has been destroyed, no READ of the key is running there.
 *
 * Fences are asked for in numbered rounds. A link has one fence out at a time, which serves all
 * rounds up to the one for which it was posted, so a stalled link holds up no other.
 *
 * Pages stay pinned, and an MR keeps its list, until a round has passed on every link. A program
 * that wants its buffer back waits only for the peers that may have had its keys.
 */
#include "mr/pool.h"

/* Keys that die within this time share a round. */
#define RDSX_FENCE_DELAY	DIV_ROUND_UP(HZ, 100)

/*
 * Takes the mapped @pin of a region whose key is dead, and returns the batch that will release
 * it. Under the lock of the region's shard.
 */
unsigned long rdsx_fence_add(struct rdsx_mr_pool *pool, struct rdsx_pin *pin)
{
	unsigned long batch;

	spin_lock(&pool->lock);
	__llist_add(&pin->node, &pool->fence.waiting);
	batch = pool->fence.batches_begun + 1;
	rdsx_mr_gc_wake_in(pool, RDSX_FENCE_DELAY);
	spin_unlock(&pool->lock);
	return batch;
}

static void rdsx_fence_done(struct ib_cq *cq, struct ib_wc *wc);

/* Posts the fence that @queue owes, unless it has one out. Under its lock. */
static void rdsx_fence_post(struct rdsx_mr_queue *queue)
{
	struct rdsx_queue_fence *fence = &queue->fence;
	struct ib_rdma_wr write = {
		.wr.wr_cqe = &fence->cqe,
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
	};

	if (!queue->running || fence->posted != fence->passed || fence->posted == fence->due)
		return;
	fence->posted = fence->due;
	fence->cqe.done = rdsx_fence_done;
	if (rdsx_verbs_post_send(queue->qp, &write.wr))
		rdsx_mr_queue_break(queue);
}

static void rdsx_fence_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_mr_queue *queue = container_of(wc->wr_cqe, struct rdsx_mr_queue, fence.cqe);

	spin_lock_bh(&queue->lock);
	if (wc->status == IB_WC_SUCCESS) {
		queue->fence.passed = queue->fence.posted;
		rdsx_fence_post(queue);
		rdsx_mr_gc_wake_in(queue->pool, 0);
	} else {
		rdsx_mr_queue_break(queue);
	}
	spin_unlock_bh(&queue->lock);
	wake_up_all(&queue->pool->changed);
}

static bool rdsx_fence_concerns(const struct rdsx_mr_queue *queue, struct rdsx_readers readers)
{
	if (!queue->peer)
		return false;
	if (readers.peer)
		return queue->peer == readers.peer;
	return !readers.peers || xa_load(readers.peers, queue->peer);
}

/* Begins a round on the links to @readers. Under the pool's lock. */
static u64 rdsx_fence_begin(struct rdsx_mr_pool *pool, struct rdsx_readers readers)
{
	struct rdsx_mr_queue *queue;

	pool->fence.round++;
	list_for_each_entry(queue, &pool->queues, node) {
		if (!rdsx_fence_concerns(queue, readers))
			continue;
		spin_lock(&queue->lock);
		if (queue->started)
			queue->fence.due = pool->fence.round;
		rdsx_fence_post(queue);
		spin_unlock(&queue->lock);
	}
	return pool->fence.round;
}

/* Whether @round has passed on the links to @readers. With @force, ends those where it has not. */
static bool __rdsx_fence_passed(struct rdsx_mr_pool *pool, u64 round, struct rdsx_readers readers,
				bool force)
{
	struct rdsx_mr_queue *queue;
	bool passed = true;

	lockdep_assert_held(&pool->lock);
	list_for_each_entry(queue, &pool->queues, node) {
		if (!rdsx_fence_concerns(queue, readers))
			continue;
		spin_lock(&queue->lock);
		if (queue->fence.due >= round && queue->fence.passed < round) {
			passed = false;
			if (force)
				rdsx_mr_queue_break(queue);
		}
		spin_unlock(&queue->lock);
	}
	return passed;
}

static bool rdsx_fence_passed(struct rdsx_mr_pool *pool, u64 round, struct rdsx_readers readers,
			      bool force)
{
	bool passed;

	spin_lock_bh(&pool->lock);
	passed = __rdsx_fence_passed(pool, round, readers, force);
	spin_unlock_bh(&pool->lock);
	return passed;
}

/* For the GC, with no lock held: begins a round for the pins that wait, or releases them. */
void rdsx_fence_run(struct rdsx_mr_pool *pool)
{
	struct rdsx_fence *fence = &pool->fence;
	struct llist_node *released = NULL;
	struct rdsx_pin *pin, *next;

	spin_lock_bh(&pool->lock);
	if (!fence->pins && !llist_empty(&fence->waiting)) {
		fence->pins = __llist_del_all(&fence->waiting);
		fence->pins_round = rdsx_fence_begin(pool, RDSX_ANY_READER);
		fence->batches_begun++;
	}
	if (fence->pins && __rdsx_fence_passed(pool, fence->pins_round, RDSX_ANY_READER, false)) {
		swap(released, fence->pins);
		WRITE_ONCE(fence->batches_ended, fence->batches_begun);
		if (!llist_empty(&fence->waiting))
			rdsx_mr_gc_wake_in(pool, RDSX_FENCE_DELAY);
	}
	spin_unlock_bh(&pool->lock);

	llist_for_each_entry_safe(pin, next, released, node)
		rdsx_pool_unpin(pool, pin);
	if (released)
		wake_up_all(&pool->changed);
}

static u64 rdsx_fence_begin_for(struct rdsx_mr_pool *pool, struct rdsx_readers readers)
{
	u64 round;

	spin_lock_bh(&pool->lock);
	round = rdsx_fence_begin(pool, readers);
	spin_unlock_bh(&pool->lock);
	return round;
}

/**
 * rdsx_mr_pool_await_reads - wait for the end of READs whose keys are dead by now
 * @pool: of those keys
 * @readers: who may have had them
 *
 * Context: process.
 * Return: 0, -EINTR, or after mr_invalidate_timeout_ms -ETIMEDOUT.
 */
int rdsx_mr_pool_await_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers)
{
	u64 round;
	int err;

	if (!pool->reads_outlast_keys)
		return 0;
	round = rdsx_fence_begin_for(pool, readers);
	err = wait_event_interruptible_hrtimeout(pool->changed,
						 rdsx_fence_passed(pool, round, readers, false),
						 rdsx_invalidate_timeout());
	if (err)
		return err == -ETIME ? -ETIMEDOUT : -EINTR;
	return 0;
}

/*
 * The same for close, which waits for @timeout jiffies or until it is killed. Unless the process
 * is exiting, and so will not use its buffers again, the links that are still busy are then ended.
 */
void rdsx_mr_pool_end_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers, long timeout)
{
	u64 round;

	if (!pool->reads_outlast_keys)
		return;
	round = rdsx_fence_begin_for(pool, readers);
	if (wait_event_killable_timeout(pool->changed,
					rdsx_fence_passed(pool, round, readers, false), timeout) ||
	    (current->flags & PF_EXITING))
		return;
	wait_event_killable_timeout(pool->changed, rdsx_fence_passed(pool, round, readers, true),
				    rdsx_setting_jiffies(connect_timeout_ms));
}
