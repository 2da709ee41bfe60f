// SPDX-License-Identifier: GPL-2.0-only
/* The QPs that chains ride on. */
#include "mr/pool.h"

/* For how long its oldest chain has been in flight; 0 only if there is none. */
ktime_t rdsx_mr_queue_delay(struct rdsx_mr_queue *queue)
{
	const struct rdsx_chain *oldest;

	lockdep_assert_held(&queue->lock);

	oldest = list_first_entry_or_null(&queue->chains, struct rdsx_chain, node);
	return oldest ? max_t(s64, ktime_get() - oldest->posted_at, 1) : 0;
}

/* Whether @queue has @slots free, and is not stuck behind a peer that takes nothing. */
bool rdsx_mr_queue_usable(struct rdsx_mr_queue *queue, u32 slots)
{
	lockdep_assert_held(&queue->lock);

	return queue->running && queue->slots >= slots &&
	       (!queue->peer ||
		rdsx_mr_queue_delay(queue) < ms_to_ktime(rdsx_setting(mr_register_timeout_ms)));
}

/* Stops @queue, and has its QP destroyed. */
void rdsx_mr_queue_break(struct rdsx_mr_queue *queue)
{
	lockdep_assert_held(&queue->lock);

	if (queue->running) {
		WRITE_ONCE(queue->running, false);
		queue->stopped = true;
		queue->fail(queue->context);
	}
}

/* Gives a link the first of the shards that the fewest links have. */
static struct rdsx_shard *rdsx_pool_assign_shard(struct rdsx_mr_pool *pool)
{
	u32 best = 0, i;

	for (i = 1; i < RDSX_SHARDS; i++) {
		if (pool->shards[i].nr_links < pool->shards[best].nr_links)
			best = i;
	}
	pool->shards[best].nr_links++;
	WRITE_ONCE(pool->nr_shards, max(pool->nr_shards, best + 1));
	return &pool->shards[best];
}

/**
 * rdsx_mr_queue_open - let the pool use a QP
 * @pool: that of the QP's adapter
 * @qp: its completions must go to the handler in wr_cqe, and not from a hard interrupt
 * @peer: names who is at its other end, as in &struct rdsx_map_request; none if private
 * @slots: send queue and CQ entries that are set aside
 * @fail: a chain has gone wrong, and the QP must be destroyed. Must not block
 * @context: for @fail
 *
 * Start the queue when the QP can send. Stop it before destroying the QP, and
 * close it after the QP and its poller are gone.
 *
 * Return: the queue, or NULL if out of memory or the adapter is going.
 */
struct rdsx_mr_queue *rdsx_mr_queue_open(struct rdsx_mr_pool *pool, struct ib_qp *qp,
					 u32 peer, u32 slots,
					 void (*fail)(void *context), void *context)
{
	struct rdsx_mr_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);
	bool gone;

	if (!queue)
		return NULL;

	kref_init(&queue->kref);
	queue->pool = pool;
	queue->qp = qp;
	queue->peer = peer;
	queue->fail = fail;
	queue->context = context;
	INIT_WORK(&queue->hold_work, rdsx_chains_release_held);
	spin_lock_init(&queue->lock);
	queue->slots = slots - (peer && pool->reads_outlast_keys);
	INIT_LIST_HEAD(&queue->chains);
	kref_get(&pool->kref);

	spin_lock_bh(&pool->lock);
	gone = pool->gone;
	if (!gone) {
		queue->shard = peer ? rdsx_pool_assign_shard(pool) : NULL;
		list_add_tail(&queue->node, &pool->queues);
	}
	spin_unlock_bh(&pool->lock);

	if (!gone)
		return queue;
	rdsx_mr_queue_put(queue);
	return NULL;
}

/* Does nothing to a queue that has been stopped. Does not sleep. */
void rdsx_mr_queue_start(struct rdsx_mr_queue *queue)
{
	spin_lock_bh(&queue->lock);
	WRITE_ONCE(queue->running, !queue->stopped);
	queue->started |= queue->running;
	spin_unlock_bh(&queue->lock);
}

/* Afterwards nothing is posted. Does not sleep. */
void rdsx_mr_queue_stop(struct rdsx_mr_queue *queue)
{
	spin_lock_bh(&queue->lock);
	WRITE_ONCE(queue->running, false);
	queue->stopped = true;
	spin_unlock_bh(&queue->lock);
}

void rdsx_mr_queue_close(struct rdsx_mr_queue *queue)
{
	struct rdsx_mr_pool *pool = queue->pool;
	struct rdsx_chain *chain, *next;

	/* After this, nobody else changes the list. */
	cancel_work_sync(&queue->hold_work);
	list_for_each_entry_safe(chain, next, &queue->chains, node)
		rdsx_chain_end(chain, -EIO);

	spin_lock_bh(&pool->lock);
	list_del(&queue->node);
	if (queue->shard)
		queue->shard->nr_links--;
	if (pool->gone || pool->fence.pins)
		rdsx_mr_gc_wake_in(pool, 0);
	spin_unlock_bh(&pool->lock);
	wake_up_all(&pool->changed);
	rdsx_mr_queue_put(queue);
}

struct rdsx_mr_queue *rdsx_mr_queue_get(struct rdsx_mr_queue *queue)
{
	kref_get(&queue->kref);
	return queue;
}

static void rdsx_mr_queue_free(struct kref *kref)
{
	struct rdsx_mr_queue *queue = container_of(kref, struct rdsx_mr_queue, kref);

	rdsx_mr_pool_put(queue->pool);
	kfree(queue);
}

/* @queue may be NULL. */
void rdsx_mr_queue_put(struct rdsx_mr_queue *queue)
{
	if (queue)
		kref_put(&queue->kref, rdsx_mr_queue_free);
}

const struct rdsx_mr_limits *rdsx_mr_queue_limits(const struct rdsx_mr_queue *queue)
{
	return &queue->pool->limits;
}
