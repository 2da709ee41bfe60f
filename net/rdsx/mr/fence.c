// SPDX-License-Identifier: GPL-2.0-only
/*
 * siw checks a key only when it starts to answer a READ, and goes on through the MR's page list
 * whatever happens to the key. But it sends one thing at a time on each QP. So once a key is dead,
 * a fence is posted on every link of the pool: a WRITE of no bytes. The pages stay pinned, and
 * the MR keeps its list, until each fence has completed or its QP has been destroyed.
 *
 * One round of fences is out at a time, and serves all keys that died before it began.
 */
#include "mr/pool.h"

#define RDSX_FENCE_DELAY	DIV_ROUND_UP(HZ, 100)

/* Takes the mapped @pin of a region whose key is dead. Returns the round that will release it. */
unsigned long rdsx_fence_add(struct rdsx_mr_pool *pool, struct rdsx_pin *pin)
{
	unsigned long round;

	spin_lock(&pool->lock);
	__llist_add(&pin->node, &pool->fence.waiting);
	round = pool->fence.begun + 1;
	rdsx_janitor_wake_in(pool, RDSX_FENCE_DELAY);
	spin_unlock(&pool->lock);
	return round;
}

static void rdsx_fence_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_mr_queue *queue = container_of(wc->wr_cqe, struct rdsx_mr_queue, fence_cqe);

	spin_lock_bh(&queue->lock);
	if (wc->status == IB_WC_SUCCESS) {
		queue->fence = RDSX_FENCE_NONE;
		queue->slots++;
		rdsx_janitor_wake_in(queue->pool, 0);
	} else {
		rdsx_mr_queue_break(queue);
	}
	spin_unlock_bh(&queue->lock);
}

/* Posts the fence that @queue owes, if it can. Returns whether the round still waits for it. */
static bool rdsx_fence_post(struct rdsx_mr_queue *queue, bool new_round)
{
	struct ib_rdma_wr write = {
		.wr.wr_cqe = &queue->fence_cqe,
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
	};
	bool owes;

	spin_lock(&queue->lock);
	if (new_round && queue->peer && queue->started)
		queue->fence = RDSX_FENCE_DUE;
	if (queue->fence == RDSX_FENCE_DUE && queue->running && queue->slots) {
		queue->fence = RDSX_FENCE_POSTED;
		queue->fence_cqe.done = rdsx_fence_done;
		queue->slots--;
		if (rdsx_verbs_post_send(queue->qp, &write.wr))
			rdsx_mr_queue_break(queue);
	} else if (queue->fence == RDSX_FENCE_DUE) {
		rdsx_janitor_wake_in(queue->pool, RDSX_FENCE_DELAY);
	}
	owes = queue->fence != RDSX_FENCE_NONE;
	spin_unlock(&queue->lock);
	return owes;
}

/* For the janitor, with no lock held: begins a round, or ends one. */
void rdsx_fence_run(struct rdsx_mr_pool *pool)
{
	struct rdsx_fence *fence = &pool->fence;
	struct llist_node *released = NULL;
	bool new_round, pending = false;
	struct rdsx_mr_queue *queue;
	struct rdsx_pin *pin, *next;

	spin_lock_bh(&pool->lock);
	new_round = !fence->pins && !llist_empty(&fence->waiting);
	if (new_round) {
		fence->pins = __llist_del_all(&fence->waiting);
		fence->begun++;
	}
	if (fence->pins) {
		list_for_each_entry(queue, &pool->queues, node)
			pending |= rdsx_fence_post(queue, new_round);
	}
	if (!pending) {
		swap(released, fence->pins);
		WRITE_ONCE(fence->ended, fence->begun);
		if (!llist_empty(&fence->waiting))
			rdsx_janitor_wake_in(pool, RDSX_FENCE_DELAY);
	}
	spin_unlock_bh(&pool->lock);

	llist_for_each_entry_safe(pin, next, released, node)
		rdsx_pool_unpin(pool, pin);
	if (released)
		wake_up_all(&pool->changed);
}

/* Waits up to @timeout jiffies for the end of READs whose keys are dead by now. */
void rdsx_fence_await(struct rdsx_mr_pool *pool, long timeout)
{
	unsigned long round;

	spin_lock_bh(&pool->lock);
	round = pool->fence.begun + !llist_empty(&pool->fence.waiting);
	spin_unlock_bh(&pool->lock);
	wait_event_idle_timeout(pool->changed, rdsx_fence_ended(pool, round), timeout);
}
