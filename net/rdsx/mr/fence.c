// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting for READs that outlast their keys.
 *
 * siw checks a key only when it starts to answer a READ, and then goes on through the MR's page
 * list whatever happens to the key. But it sends one thing at a time on each QP. So once a key is
 * dead, a fence is posted on the links: a WRITE of no bytes. When that has completed on a link, or
 * its QP has been destroyed, siw is done with the MR there. (It cannot answer an empty READ.)
 *
 * TCP's queue may still hold references to the pages then. So before a program gets its buffer
 * back, the peer must also acknowledge a message that the link's owner sends after the fence.
 *
 * Fences are asked for in numbered rounds. A link has one fence out at a time, which serves all
 * rounds up to the one for which it was posted, so a stalled link holds up no other.
 *
 * Pages stay pinned, and an MR keeps its list, until a round has passed on every link. A program
 * that wants its buffer back waits only for the peers that may have had its keys.
 */
#include "mr/pool.h"

static void rdsx_fence_done(struct ib_cq *cq, struct ib_wc *wc);

/* Posts the fence that is due on @queue, unless one is in flight. Under the queue's lock. */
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
		rdsx_pool_wake_in(queue->pool, 0);
	} else {
		rdsx_mr_queue_break(queue);
	}
	spin_unlock_bh(&queue->lock);
	wake_up_all(&queue->pool->changed);
}

/*
 * For the poller of a link, after each batch: whether it is to send a message now, and to call
 * rdsx_mr_queue_acked() when the peer has acknowledged that. Takes the queue's lock.
 */
bool rdsx_mr_queue_wants_ack(struct rdsx_mr_queue *queue)
{
	struct rdsx_queue_fence *fence = &queue->fence;
	bool wants;

	spin_lock(&queue->lock);
	wants = fence->ack_asked == fence->acked &&
		fence->acked < min(fence->ack_due, fence->passed);
	if (wants)
		fence->ack_asked = fence->passed;
	spin_unlock(&queue->lock);
	return wants;
}

/* For the poller: the ack that rdsx_mr_queue_wants_ack() asked for has come. */
void rdsx_mr_queue_acked(struct rdsx_mr_queue *queue)
{
	spin_lock(&queue->lock);
	queue->fence.acked = queue->fence.ack_asked;
	spin_unlock(&queue->lock);
	wake_up_all(&queue->pool->changed);
}

static bool rdsx_fence_concerns(const struct rdsx_mr_queue *queue, struct rdsx_readers readers)
{
	if (!queue->peer)
		return false;
	if (readers.peer)
		return queue->peer == readers.peer;
	return !readers.peers || rdsx_id_set_has(readers.peers, queue->peer);
}

/* Begins a round on the links to @readers, for a program with @ack. Under the pool's lock. */
static u64 rdsx_fence_begin(struct rdsx_mr_pool *pool, struct rdsx_readers readers, bool ack)
{
	struct rdsx_mr_queue *queue;

	pool->fence.round++;
	list_for_each_entry(queue, &pool->queues, node) {
		if (!rdsx_fence_concerns(queue, readers))
			continue;
		spin_lock(&queue->lock);
		if (queue->started)
			queue->fence.due = pool->fence.round;
		if (queue->started && ack)
			queue->fence.ack_due = pool->fence.round;
		rdsx_fence_post(queue);
		spin_unlock(&queue->lock);
	}
	return pool->fence.round;
}

/*
 * Whether the fences of @round have completed on all links to @readers. With @ack, the peers must
 * have acknowledged too. With @force, has the QPs destroyed on which that is not so.
 */
static bool __rdsx_fence_passed(struct rdsx_mr_pool *pool, u64 round, struct rdsx_readers readers,
				bool ack, bool force)
{
	struct rdsx_mr_queue *queue;
	bool passed = true;

	lockdep_assert_held(&pool->lock);
	list_for_each_entry(queue, &pool->queues, node) {
		if (!rdsx_fence_concerns(queue, readers))
			continue;
		spin_lock(&queue->lock);
		if (ack ? queue->fence.ack_due >= round && queue->fence.acked < round :
			  queue->fence.due >= round && queue->fence.passed < round) {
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
	passed = __rdsx_fence_passed(pool, round, readers, true, force);
	spin_unlock_bh(&pool->lock);
	return passed;
}

/*
 * Starts a round of fences for the waiting pins if none is in flight, and releases the pins whose
 * round has completed. For the pool's work item, with no lock held; takes the pool's lock.
 */
void rdsx_fence_run(struct rdsx_mr_pool *pool)
{
	struct rdsx_fence *fence = &pool->fence;
	struct llist_node *released = NULL;
	struct rdsx_pin *pin, *next;

	spin_lock_bh(&pool->lock);
	if (!fence->pins && !llist_empty(&fence->waiting)) {
		fence->pins = __llist_del_all(&fence->waiting);
		fence->pins_round = rdsx_fence_begin(pool, RDSX_ANY_READER, false);
		fence->batches_begun++;
	}
	if (fence->pins &&
	    __rdsx_fence_passed(pool, fence->pins_round, RDSX_ANY_READER, false, false)) {
		swap(released, fence->pins);
		WRITE_ONCE(fence->batches_ended, fence->batches_begun);
		if (!llist_empty(&fence->waiting))
			rdsx_pool_wake_in(pool, RDSX_FENCE_DELAY);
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
	round = rdsx_fence_begin(pool, readers, true);
	spin_unlock_bh(&pool->lock);
	return round;
}

/**
 * rdsx_mr_pool_await_reads - wait for the end of READs whose keys are dead by now
 * @pool: the pool that the keys came from
 * @readers: the peers that may have had the keys
 *
 * Context: process; sleeps. Returns at once unless the pool has reads_outlast_keys.
 * Return: 0, -EINTR, or after mr_register_timeout_ms, which allows for a round trip, -ETIMEDOUT.
 */
int rdsx_mr_pool_await_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers)
{
	u64 round;
	long left;

	if (!pool->reads_outlast_keys)
		return 0;
	round = rdsx_fence_begin_for(pool, readers);
	left = wait_event_interruptible_timeout(pool->changed,
						rdsx_fence_passed(pool, round, readers, false),
						rdsx_setting_jiffies(mr_register_timeout_ms));
	if (left <= 0)
		return left ? -EINTR : -ETIMEDOUT;
	return 0;
}

static bool rdsx_fence_wait(struct rdsx_mr_pool *pool, u64 round, struct rdsx_readers readers,
			    bool force, long timeout)
{
	return wait_event_killable_timeout(pool->changed,
					   rdsx_fence_passed(pool, round, readers, force), timeout);
}

/**
 * rdsx_mr_pool_end_reads - rdsx_mr_pool_await_reads() for close, which cannot fail
 * @pool: the pool that the socket's keys came from
 * @peers: the peers that were sent a key. Their QPs are destroyed if the fence does not complete,
 *	unless the process is exiting and so will not use its buffers again
 * @others: any other peer may have one too. Those get connect_timeout_ms, and keep their links
 * @timeout: in jiffies. Before a link is ended, it has had connect_timeout_ms at least
 *
 * Context: process; sleeps. A fatal signal ends the wait.
 */
void rdsx_mr_pool_end_reads(struct rdsx_mr_pool *pool, struct rdsx_id_set *peers, bool others,
			    long timeout)
{
	long patience = rdsx_setting_jiffies(connect_timeout_ms);
	struct rdsx_readers holders = { .peers = peers };
	bool exiting = current->flags & PF_EXITING;
	u64 round;

	if (!pool->reads_outlast_keys)
		return;
	round = rdsx_fence_begin_for(pool, others ? RDSX_ANY_READER : holders);
	if (!rdsx_fence_wait(pool, round, holders, false, exiting ? timeout :
			     max(timeout, patience)) &&
	    !exiting)
		rdsx_fence_wait(pool, round, holders, true, patience);
	if (others && !exiting)
		rdsx_fence_wait(pool, round, RDSX_ANY_READER, false, patience);
}
