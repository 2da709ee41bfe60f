// SPDX-License-Identifier: GPL-2.0-only
/* MR queues: the part of a QP's send queue that is set aside for REG_MR and LOCAL_INV. */
#include "mr/pool.h"

/* The age of the oldest chain in flight on @queue; 0 only if there is none. Under its lock. */
ktime_t rdsx_mr_queue_delay(struct rdsx_mr_queue *queue)
{
	const struct rdsx_chain *oldest;

	lockdep_assert_held(&queue->lock);

	oldest = list_first_entry_or_null(&queue->chains, struct rdsx_chain, node);
	return oldest ? max_t(s64, ktime_get() - oldest->posted_at, 1) : 0;
}

/*
 * Whether @queue is running and has @slots free. A link's queue counts as stalled, and unusable,
 * once a chain has been in flight for mr_register_timeout_ms. The caller holds the queue's lock.
 */
bool rdsx_mr_queue_usable(struct rdsx_mr_queue *queue, u32 slots)
{
	lockdep_assert_held(&queue->lock);

	return queue->running && queue->slots >= slots &&
	       (!queue->peer ||
		rdsx_mr_queue_delay(queue) < ms_to_ktime(rdsx_setting(mr_register_timeout_ms)));
}

/* Stops a running @queue, and asks its opener to destroy the QP. Under the queue's lock. */
void rdsx_mr_queue_break(struct rdsx_mr_queue *queue)
{
	lockdep_assert_held(&queue->lock);

	if (queue->running) {
		WRITE_ONCE(queue->running, false);
		queue->stopped = true;
		queue->fail(queue->context);
	}
}

/*
 * Assigns a new link to the first shard that has the fewest links. The next registration QP that
 * is built for that shard gets the link's @vector. Under the pool's lock.
 */
static struct rdsx_shard *rdsx_pool_assign_shard(struct rdsx_mr_pool *pool, u32 vector)
{
	u32 best = 0, i;

	for (i = 1; i < RDSX_SHARDS; i++) {
		if (pool->shards[i].nr_links < pool->shards[best].nr_links)
			best = i;
	}
	pool->shards[best].nr_links++;
	WRITE_ONCE(pool->shards[best].reg_qp.vector, vector);
	WRITE_ONCE(pool->nr_shards, max(pool->nr_shards, best + 1));
	return &pool->shards[best];
}

/**
 * rdsx_mr_queue_open - let the pool use a QP
 * @pool: the pool of the QP's adapter; the queue takes a reference
 * @qp: its completions must go to the handler in wr_cqe, and not from a hard interrupt
 * @peer: the number of the peer at its other end, or RDSX_NO_PEER for the registration QP
 * @vector: picks the poller of a link's QP
 * @slots: send queue and CQ entries that are set aside
 * @fail: a chain has gone wrong, and the QP must be destroyed. Must not block
 * @context: for @fail
 *
 * Start the queue when the QP can send. Stop it before destroying the QP, and
 * close it after the QP and its poller are gone.
 *
 * Context: process; sleeps.
 * Return: the queue, held until rdsx_mr_queue_close(); or NULL if out of memory or the adapter
 * is being removed.
 */
struct rdsx_mr_queue *rdsx_mr_queue_open(struct rdsx_mr_pool *pool, struct ib_qp *qp,
					 u32 peer, u32 vector, u32 slots,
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
	spin_lock_init(&queue->lock);
	queue->slots = slots - (peer && pool->reads_outlast_keys);
	INIT_LIST_HEAD(&queue->chains);
	kref_get(&pool->kref);

	spin_lock_bh(&pool->lock);
	gone = pool->gone;
	if (!gone) {
		queue->shard = peer ? rdsx_pool_assign_shard(pool, vector) : NULL;
		list_add_tail(&queue->node, &pool->queues);
	}
	spin_unlock_bh(&pool->lock);

	if (!gone)
		return queue;
	rdsx_mr_queue_put(queue);
	return NULL;
}

/* Allows posting on @queue, unless it has been stopped. Takes its lock; does not sleep. */
void rdsx_mr_queue_start(struct rdsx_mr_queue *queue)
{
	spin_lock_bh(&queue->lock);
	WRITE_ONCE(queue->running, !queue->stopped);
	queue->started |= queue->running;
	spin_unlock_bh(&queue->lock);
}

/* Ends posting on @queue for good; posted chains stay. Takes its lock; does not sleep. */
void rdsx_mr_queue_stop(struct rdsx_mr_queue *queue)
{
	spin_lock_bh(&queue->lock);
	WRITE_ONCE(queue->running, false);
	queue->stopped = true;
	spin_unlock_bh(&queue->lock);
}

/* Takes another reference, which keeps @queue and its pool but not its QP. Any context. */
struct rdsx_mr_queue *rdsx_mr_queue_get(struct rdsx_mr_queue *queue)
{
	kref_get(&queue->kref);
	return queue;
}

static void rdsx_mr_queue_free(struct kref *kref)
{
	struct rdsx_mr_queue *queue = container_of(kref, struct rdsx_mr_queue, kref);

	rdsx_mr_pool_put(queue->pool);
	kfree_rcu(queue, rcu);
}

/* Drops a reference to @queue, which may be NULL. The last frees it. Does not sleep. */
void rdsx_mr_queue_put(struct rdsx_mr_queue *queue)
{
	if (queue)
		kref_put(&queue->kref, rdsx_mr_queue_free);
}

/*
 * Says whether the peer of @queue may post atomics, until it is closed. On return, the CPU has
 * finished those that it would now refuse. Takes the locks of the pool and of its shards.
 */
void rdsx_mr_queue_allow_atomics(struct rdsx_mr_queue *queue, bool allow)
{
	struct rdsx_mr_pool *pool = queue->pool;
	struct rdsx_shard *shard;

	spin_lock_bh(&pool->lock);
	WRITE_ONCE(pool->atomic_links, pool->atomic_links + allow - queue->atomics);
	queue->atomics = allow;
	spin_unlock_bh(&pool->lock);
	for (shard = pool->shards; allow && shard < rdsx_shards_end(pool); shard++) {
		spin_lock_bh(&shard->lock);
		spin_unlock_bh(&shard->lock);
	}
}

/* The pool of the queue's adapter, which @queue holds. Any context. */
struct rdsx_mr_pool *rdsx_mr_queue_pool(const struct rdsx_mr_queue *queue)
{
	return queue->pool;
}

/*
 * Whether a chain is on the QP. A chain that is posted later sees what the caller had written.
 * Bottom halves are off; takes the queue's lock.
 */
bool rdsx_mr_queue_busy(struct rdsx_mr_queue *queue)
{
	bool busy;

	spin_lock(&queue->lock);
	busy = !list_empty(&queue->chains);
	spin_unlock(&queue->lock);
	return busy;
}
