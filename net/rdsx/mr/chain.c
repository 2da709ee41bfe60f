// SPDX-License-Identifier: GPL-2.0-only
/*
 * Chains of LOCAL_INV and REG_MR.
 *
 * Only a chain's last request is signalled. If that succeeds they all did. If it
 * fails, or the QP goes first, any of them may or may not have happened, and all
 * of the chain's regions are dropped when the QP has been destroyed.
 */
#include <trace/events/rdsx.h>

#include "mr/pool.h"

/*
 * Allocates an empty chain for regions of @shard, or returns NULL. The caller owns its one
 * reference. Sleeps if @gfp allows.
 */
struct rdsx_chain *rdsx_chain_alloc(struct rdsx_shard *shard, gfp_t gfp)
{
	struct rdsx_chain *chain = kzalloc(sizeof(*chain), gfp);

	if (chain) {
		kref_init(&chain->kref);
		chain->shard = shard;
		init_completion(&chain->ended);
	}
	return chain;
}

static void rdsx_chain_free(struct kref *kref)
{
	kfree(container_of(kref, struct rdsx_chain, kref));
}

/* Drops a reference to @chain, and frees it with the last. Any context. */
void rdsx_chain_put(struct rdsx_chain *chain)
{
	kref_put(&chain->kref, rdsx_chain_free);
}

/*
 * Adds dirty regions to @chain until it has @most to invalidate; with @only, just those that were
 * registered on that queue. The caller holds the shard's lock until it has posted the chain.
 */
void rdsx_chain_fill(struct rdsx_chain *chain, u32 most, const struct rdsx_mr_queue *only)
{
	struct rdsx_shard *shard = chain->shard;
	struct rdsx_region *region;

	most = min_t(u32, most, RDSX_CHAIN_INV_MRS);
	list_for_each_entry(region, &shard->lists[RDSX_REGION_DIRTY], node) {
		if (chain->nr_inv_mrs == most)
			break;
		if (!only || region->last_queue == only)
			chain->inv_mrs[chain->nr_inv_mrs++] = region;
	}
}

/*
 * Adds LOCAL_INVs of dirty regions to a registration's chain. On a link it takes only regions that
 * were registered there, so that a stalled peer delays no other peer's regions.
 */
static void rdsx_chain_add_dirty(struct rdsx_chain *chain, const struct rdsx_mr_queue *queue)
{
	if (rdsx_invalidations_ride())
		rdsx_chain_fill(chain, (queue->slots - RDSX_REG_SLOTS) / 2,
				queue->peer ? queue : NULL);
}

/*
 * Drops the regions whose LOCAL_INV in @chain has timed out. They stay pinned until the chain has
 * ended and the GC has destroyed their MRs. The caller holds the shard's lock.
 */
void rdsx_chain_give_up(struct rdsx_chain *chain)
{
	u32 i;

	for (i = 0; i < chain->nr_inv_mrs; i++) {
		if (chain->inv_mrs[i]->state == RDSX_REGION_DROP)
			continue;
		rdsx_region_move(chain->inv_mrs[i], RDSX_REGION_DROP);
		rdsx_count(mr_invalidate_timeout);
	}
	if (chain->on_reg_qp)
		rdsx_pool_wake_in(chain->shard->pool, HZ); /* for rdsx_reg_qps_watch() */
}

static void rdsx_shard_record_time(struct rdsx_shard *shard, ktime_t took)
{
	ktime_t limit = 100 * NSEC_PER_USEC;
	int bucket = 0;

	for (; bucket < RDSX_HISTOGRAM_BUCKETS - 1 && took > limit; limit *= 10)
		bucket++;
	shard->stats.histogram[bucket]++;
}

/* Detaches @region from its ended chain. Returns false if it is dropped, and so left to the GC. */
static bool rdsx_chain_let_go(struct rdsx_region *region, int status)
{
	region->chain = NULL;
	region->reused = false;
	if (status)
		rdsx_region_move(region, RDSX_REGION_DROP);
	if (region->state != RDSX_REGION_DROP)
		return true;
	rdsx_mr_gc_wake_in(region->shard, 0);
	return false;
}

/*
 * Ends a posted chain: cleans the regions that it invalidated, or with an error @status drops all
 * its regions. Wakes waiters and drops the queue's reference. Process or softirq context; takes the
 * locks of the shard, the pool and the queue.
 */
void rdsx_chain_end(struct rdsx_chain *chain, int status)
{
	struct rdsx_mr_queue *queue = chain->queue;
	struct rdsx_shard *shard = chain->shard;
	struct rdsx_mr_pool *pool = shard->pool;
	u32 i;

	spin_lock_bh(&shard->lock);
	trace_rdsx_chain_end(chain, chain->posted_at, status);

	if (!status && chain->invalidates) {
		ktime_t took = ktime_sub(ktime_get(), chain->posted_at);

		rdsx_shard_record_time(shard, took);
		if (took > rdsx_invalidate_timeout())
			rdsx_chain_give_up(chain);
		rdsx_count_add(mr_invalidated, chain->nr_inv_mrs);
	}
	for (i = 0; i < chain->nr_inv_mrs; i++) {
		chain->inv_mrs[i]->valid = status;
		if (rdsx_chain_let_go(chain->inv_mrs[i], status))
			rdsx_region_clean(chain->inv_mrs[i]);
	}
	chain->nr_inv_mrs = 0;
	if (chain->reg_mr && !rdsx_chain_let_go(chain->reg_mr, status))
		chain->reg_mr = NULL;

	spin_lock(&queue->lock);
	list_del(&chain->node);
	queue->slots += chain->slots;
	spin_unlock(&queue->lock);
	chain->status = status;
	complete(&chain->ended);
	spin_unlock_bh(&shard->lock);

	if (wq_has_sleeper(&pool->changed))
		wake_up_all(&pool->changed);
	rdsx_chain_put(chain);
}

static void rdsx_chain_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_chain *chain = container_of(wc->wr_cqe, struct rdsx_chain, cqe);
	struct rdsx_mr_queue *queue = chain->queue;

	if (wc->status != IB_WC_SUCCESS) {
		/* The chain ends with its QP, since mlx5 may report the failure once more. */
		spin_lock_bh(&queue->lock);
		rdsx_mr_queue_break(queue);
		spin_unlock_bh(&queue->lock);
	} else if (!rdsx_verbs_hold_chain(chain)) {
		rdsx_chain_end(chain, 0);
	}
}

/* An unsignalled request completes only by failing, and then the chain's last one fails too. */
static void rdsx_unsignalled_done(struct ib_cq *cq, struct ib_wc *wc)
{
}

static struct ib_cqe rdsx_unsignalled_cqe = { .done = rdsx_unsignalled_done };

/*
 * No local work request uses a region, so the LOCAL_INV needs no IB_SEND_FENCE. On siw a fenced
 * request also holds back READ responses, and two peers that are both reading would deadlock.
 */
static struct ib_send_wr *rdsx_region_invalidate_wr(struct rdsx_region *region)
{
	region->invalidate_wr = (struct ib_send_wr){
		.wr_cqe = &rdsx_unsignalled_cqe,
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = region->mr->rkey,
	};
	return &region->invalidate_wr;
}

static int rdsx_region_ib_access(const struct rdsx_region *region)
{
	int access = 0;

	if (region->access & RDSX_ACCESS_READ)
		access |= IB_ACCESS_REMOTE_READ;
	if (region->access & RDSX_ACCESS_WRITE)
		access |= IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	if (region->access == RDSX_ACCESS_ALL && READ_ONCE(region->shard->pool->remote_atomic))
		access |= IB_ACCESS_REMOTE_ATOMIC;
	return access;
}

/* Rolls the key, so that a peer who kept the last one cannot reach the new use. */
static struct ib_send_wr *rdsx_region_register_wr(struct rdsx_region *region)
{
	ib_update_fast_reg_key(region->mr, ib_inc_rkey(region->mr->rkey));
	region->key = region->mr->rkey;
	region->keys_left--;
	region->valid = true;
	region->register_wr = (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = region->mr,
		.key = region->mr->rkey,
		.access = rdsx_region_ib_access(region),
	};
	return &region->register_wr.wr;
}

/*
 * Posts @wrs, of which the last is a REG_MR that allows atomics, and learns whether the adapter
 * takes that. It goes alone: behind others, mlx5 would ring the doorbell with the refused request.
 */
static int rdsx_chain_try_remote_atomic(struct rdsx_mr_queue *queue, struct ib_send_wr **wrs,
					u32 count)
{
	struct ib_reg_wr *reg = container_of(wrs[count - 1], struct ib_reg_wr, wr);
	int err;

	if (count > 1) {
		wrs[count - 2]->next = NULL;
		err = rdsx_verbs_post_send(queue->qp, wrs[0]);
		if (err)
			return err;
	}
	err = rdsx_verbs_post_send(queue->qp, &reg->wr);
	if (err == -EINVAL) {
		reg->access &= ~IB_ACCESS_REMOTE_ATOMIC;
		err = rdsx_verbs_post_send(queue->qp, &reg->wr);
	}
	if (!err)
		WRITE_ONCE(queue->pool->remote_atomic, reg->access & IB_ACCESS_REMOTE_ATOMIC ?
			   RDSX_REMOTE_ATOMIC_YES : RDSX_REMOTE_ATOMIC_NO);
	return err;
}

static void __rdsx_chain_post(struct rdsx_chain *chain, struct rdsx_mr_queue *queue)
{
	struct ib_send_wr *wrs[RDSX_CHAIN_INV_MRS + RDSX_REG_SLOTS];
	struct rdsx_region *reg_mr = chain->reg_mr;
	struct rdsx_mr_pool *pool = queue->pool;
	bool tries = reg_mr && reg_mr->access == RDSX_ACCESS_ALL &&
		     READ_ONCE(pool->remote_atomic) == RDSX_REMOTE_ATOMIC_UNTRIED;
	u32 count = 0, i;

	for (i = 0; i < chain->nr_inv_mrs; i++) {
		rdsx_region_move(chain->inv_mrs[i], RDSX_REGION_INVALIDATING);
		chain->inv_mrs[i]->chain = chain;
		wrs[count++] = rdsx_region_invalidate_wr(chain->inv_mrs[i]);
	}
	if (reg_mr && reg_mr->valid)
		wrs[count++] = rdsx_region_invalidate_wr(reg_mr);
	chain->invalidates = count;
	if (reg_mr) {
		reg_mr->chain = chain;
		reg_mr->last_queue = queue;
		wrs[count++] = rdsx_region_register_wr(reg_mr);
	}

	for (i = 1; i < count; i++)
		wrs[i - 1]->next = wrs[i];
	chain->cqe.done = rdsx_chain_done;
	wrs[count - 1]->wr_cqe = &chain->cqe;
	wrs[count - 1]->send_flags |= IB_SEND_SIGNALED;

	kref_get(&chain->kref);
	chain->queue = queue;
	chain->on_reg_qp = !queue->peer;
	chain->slots = count;
	chain->posted_at = ktime_get();
	queue->slots -= count;
	list_add_tail(&chain->node, &queue->chains);
	if (chain->nr_inv_mrs)
		rdsx_mr_gc_wake_in(chain->shard,
				   rdsx_setting_jiffies(mr_invalidate_timeout_ms) + 1);
	rdsx_count(mr_chains);
	trace_rdsx_chain_post(chain, count - !!reg_mr, reg_mr, !queue->peer);

	/* Part of it may be posted, so only the end of the QP can end it. */
	if (unlikely(tries) ? rdsx_chain_try_remote_atomic(queue, wrs, count) :
			      rdsx_verbs_post_send(queue->qp, wrs[0]))
		rdsx_mr_queue_break(queue);
	rdsx_cq_expect_completion(queue->qp->send_cq->cq_context);
}

/**
 * rdsx_chain_post - post a chain, if its QP is usable
 * @chain: has MRs to invalidate, or else one to register. A registration may take LOCAL_INVs of
 *	dirty regions along, and has one for its own old key if the MR is reused
 * @queue: the QP to post on; may be NULL
 *
 * Context: under the lock of the chain's shard. Takes the queue's lock.
 * Return: whether it was posted. If so the queue holds a reference until rdsx_chain_end(),
 * which follows even if the adapter refused the work requests.
 */
bool rdsx_chain_post(struct rdsx_chain *chain, struct rdsx_mr_queue *queue)
{
	bool usable;

	lockdep_assert_held(&chain->shard->lock);

	if (!queue)
		return false;
	spin_lock(&queue->lock);
	usable = rdsx_mr_queue_usable(queue, chain->nr_inv_mrs ?: RDSX_REG_SLOTS);
	if (usable) {
		if (chain->reg_mr)
			rdsx_chain_add_dirty(chain, queue);
		__rdsx_chain_post(chain, queue);
	}
	spin_unlock(&queue->lock);
	return usable;
}

/*
 * Fails the chains still on @queue, whose QP and CQ polling have ended, takes the queue out of its
 * pool and drops the opener's reference. May sleep.
 */
void rdsx_mr_queue_close(struct rdsx_mr_queue *queue)
{
	struct rdsx_mr_pool *pool = queue->pool;
	struct rdsx_chain *chain, *next;

	/* After this, nobody else changes the list. */
	rdsx_verbs_forget_held_chains(queue);
	list_for_each_entry_safe(chain, next, &queue->chains, node)
		rdsx_chain_end(chain, -EIO);

	spin_lock_bh(&pool->lock);
	list_del(&queue->node);
	if (queue->shard)
		queue->shard->nr_links--;
	WRITE_ONCE(pool->atomic_links, pool->atomic_links - queue->atomics);
	if (pool->gone || pool->fence.pins)
		rdsx_pool_wake_in(pool, 0);
	else if (queue->shard && !queue->shard->nr_links)
		rdsx_pool_wake_in(pool, HZ); /* for rdsx_reg_qps_watch() */
	spin_unlock_bh(&pool->lock);
	wake_up_all(&pool->changed);
	rdsx_mr_queue_put(queue);
}
