// SPDX-License-Identifier: GPL-2.0-only
/*
 * A pool's garbage collector, the GC. It invalidates freed regions. It also
 * gives up on late invalidations, destroys what is dropped or long unused, and
 * destroys all MRs when its adapter goes. It never waits for a completion.
 */
#include "mr/pool.h"

#define RDSX_CLEAN_LIFETIME	(5 * HZ)

/* The registration QP is destroyed if a chain on it has not completed after this long. */
#define RDSX_REG_QP_PATIENCE_MS	60000

static struct rdsx_region *rdsx_oldest(struct list_head *regions)
{
	return list_first_entry_or_null(regions, struct rdsx_region, node);
}

static void rdsx_mr_gc_wake_at(struct rdsx_mr_pool *pool, unsigned long when)
{
	rdsx_mr_gc_wake_in(pool, max_t(long, when - jiffies, 0));
}

static void rdsx_mr_gc_drop_all(struct list_head *regions)
{
	struct rdsx_region *region;

	while ((region = rdsx_oldest(regions)))
		rdsx_region_move(region, RDSX_REGION_DROP);
}

static void rdsx_mr_gc_end_graces(struct rdsx_shard *shard)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_region *region, *next;

	list_for_each_entry_safe(region, next, &shard->lists[RDSX_REGION_GRACE], node) {
		if (time_before(jiffies, region->grace_until)) {
			rdsx_mr_gc_wake_at(pool, region->grace_until);
		} else {
			rdsx_region_move(region, RDSX_REGION_DIRTY);
			rdsx_mr_gc_note_dirty(shard, wq_has_sleeper(&pool->changed));
		}
	}
}

static void rdsx_mr_gc_time_out(struct rdsx_shard *shard)
{
	struct rdsx_region *region;

	while ((region = rdsx_oldest(&shard->lists[RDSX_REGION_INVALIDATING]))) {
		ktime_t left = region->chain->posted_at + rdsx_invalidate_timeout() - ktime_get();

		if (left >= 0) {
			rdsx_mr_gc_wake_in(shard->pool, nsecs_to_jiffies(left) + 1);
			break;
		}
		rdsx_chain_give_up(region->chain);
	}
}

/* The age of the oldest chain on a registration QP; 0 if there is none, or it has stopped. */
static ktime_t rdsx_reg_qp_delay(struct rdsx_reg_qp *reg_qp)
{
	struct rdsx_mr_queue *queue = reg_qp->queue;
	ktime_t delay;

	lockdep_assert_held(&reg_qp->pool->lock);

	if (!queue)
		return 0;
	spin_lock(&queue->lock);
	delay = queue->running ? rdsx_mr_queue_delay(queue) : 0;
	spin_unlock(&queue->lock);
	return delay;
}

static void rdsx_mr_gc_watch_reg_qps(struct rdsx_mr_pool *pool)
{
	struct rdsx_reg_qp *reg_qp;

	for (reg_qp = pool->reg_qps; reg_qp < rdsx_reg_qps_end(pool); reg_qp++) {
		ktime_t delay = rdsx_reg_qp_delay(reg_qp);

		if (delay > ms_to_ktime(RDSX_REG_QP_PATIENCE_MS))
			rdsx_reg_qp_break(reg_qp);
		else if (delay)
			rdsx_mr_gc_wake_in(pool, HZ);
	}
}

static void rdsx_mr_gc_trim(struct rdsx_shard *shard, enum rdsx_shrink shrink)
{
	u32 most_retired = rdsx_setting(mr_max) / 4 / READ_ONCE(shard->pool->nr_shards);
	struct rdsx_region *region;
	int class;

	for (class = 0; class < RDSX_REGION_CLASSES; class++) {
		while ((region = rdsx_oldest(&shard->clean[class])) &&
		       (shrink || time_after(jiffies, region->since + RDSX_CLEAN_LIFETIME)))
			rdsx_region_move(region, RDSX_REGION_DROP);
	}
	while ((region = rdsx_oldest(&shard->lists[RDSX_REGION_RETIRED])) &&
	       (shrink || time_after(jiffies, region->since + RDSX_RETIRED_LIFETIME) ||
		shard->stats.counts[RDSX_REGION_RETIRED] > most_retired))
		rdsx_region_move(region, RDSX_REGION_DROP);
	if (shrink == RDSX_SHRINK_DIRTY)
		rdsx_mr_gc_drop_all(&shard->lists[RDSX_REGION_DIRTY]);
	if (shard->stats.counts[RDSX_REGION_CLEAN] || shard->stats.counts[RDSX_REGION_RETIRED])
		rdsx_trim_enlist(&shard->pool->trim);
}

static bool rdsx_mr_gc_flush_due(struct rdsx_shard *shard)
{
	struct rdsx_region *oldest = rdsx_oldest(&shard->lists[RDSX_REGION_DIRTY]);
	unsigned long due;

	if (!oldest) {
		shard->flush = false;
		return false;
	}
	due = oldest->since + rdsx_mr_gc_patience();
	shard->flush |= time_after_eq(jiffies, due);
	if (!shard->flush)
		rdsx_mr_gc_wake_at(shard->pool, due);
	return shard->flush;
}

/*
 * Posts one chain of LOCAL_INVs on the registration QP, and returns whether more are due. Without
 * that QP or a @chain, it drops the dirty regions: destroying an MR revokes its key too.
 */
static bool rdsx_mr_gc_flush_some(struct rdsx_shard *shard, struct rdsx_chain *chain)
{
	struct rdsx_mr_pool *pool = shard->pool;
	bool posted = false;
	ktime_t delay = 0;

	if (!rdsx_mr_gc_flush_due(shard))
		return false;

	spin_lock(&pool->lock);
	if (chain) {
		delay = rdsx_reg_qp_delay(pool->reg_qps);
		rdsx_chain_fill(chain, RDSX_CHAIN_INV_MRS, NULL);
		posted = rdsx_chain_post(chain, pool->reg_qps->queue);
	}
	rdsx_reg_qp_request(pool->reg_qps);
	spin_unlock(&pool->lock);
	if (posted)
		return rdsx_mr_gc_flush_due(shard);

	/* A full queue that is moving has room again in a moment. */
	if (delay && delay <= rdsx_invalidate_timeout()) {
		rdsx_mr_gc_wake_in(pool, 1);
	} else {
		rdsx_mr_gc_drop_all(&shard->lists[RDSX_REGION_DIRTY]);
		shard->flush = false;
	}
	return false;
}

static void rdsx_mr_gc_flush(struct rdsx_shard *shard)
{
	bool more;

	do {
		struct rdsx_chain *chain = rdsx_chain_alloc(shard, GFP_KERNEL);

		spin_lock_bh(&shard->lock);
		more = rdsx_mr_gc_flush_some(shard, chain);
		spin_unlock_bh(&shard->lock);
		if (chain)
			rdsx_chain_put(chain);
	} while (more);
}

/* Only the GC takes a region off the drop list, so the walk survives unlocking. */
static void rdsx_mr_gc_destroy_dropped(struct rdsx_shard *shard)
{
	struct rdsx_region *region, *next;

	spin_lock_bh(&shard->lock);
	list_for_each_entry_safe(region, next, &shard->lists[RDSX_REGION_DROP], node) {
		if (region->chain)
			continue;
		spin_unlock_bh(&shard->lock);
		rdsx_region_destroy(region);
		cond_resched();
		spin_lock_bh(&shard->lock);
	}
	spin_unlock_bh(&shard->lock);
}

static void rdsx_mr_gc_visit(struct rdsx_shard *shard, enum rdsx_shrink shrink)
{
	bool flush;

	spin_lock_bh(&shard->lock);
	rdsx_mr_gc_end_graces(shard);
	rdsx_mr_gc_time_out(shard);
	rdsx_mr_gc_trim(shard, shrink);
	flush = rdsx_mr_gc_flush_due(shard);
	spin_unlock_bh(&shard->lock);

	if (flush)
		rdsx_mr_gc_flush(shard);
}

/* Takes the MRs from the regions in use, and destroys all others. */
static void rdsx_mr_gc_detach(struct rdsx_shard *shard)
{
	struct rdsx_region *region;
	int state;

	spin_lock_bh(&shard->lock);
	shard->detached = true;
	rdsx_mr_gc_trim(shard, RDSX_SHRINK_DIRTY);
	for (state = RDSX_REGION_REGISTERING; state < RDSX_REGION_DROP; state++) {
		if (state != RDSX_REGION_IN_USE)
			rdsx_mr_gc_drop_all(&shard->lists[state]);
	}
	while ((region = rdsx_oldest(&shard->lists[RDSX_REGION_IN_USE])) && region->mr) {
		spin_unlock_bh(&shard->lock);
		rdsx_region_detach(region);
		cond_resched();
		spin_lock_bh(&shard->lock);
	}
	spin_unlock_bh(&shard->lock);
	rdsx_mr_gc_destroy_dropped(shard);
}

/* Destroys all MRs: the pool has no QP left by which a peer reaches one. */
static void rdsx_mr_gc_retire(struct rdsx_mr_pool *pool)
{
	struct rdsx_reg_qp *reg_qp;
	struct rdsx_shard *shard;

	spin_lock_bh(&pool->gc.lock);
	pool->gc.retired = true;
	spin_unlock_bh(&pool->gc.lock);

	for (reg_qp = pool->reg_qps; reg_qp < rdsx_reg_qps_end(pool); reg_qp++)
		cancel_work_sync(&reg_qp->work);
	down_write(&pool->verbs_sem);
	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++)
		rdsx_mr_gc_detach(shard);
	up_write(&pool->verbs_sem);
	/* With no QP to wait for, each run ends a batch: the one that was out, and the next. */
	rdsx_fence_run(pool);
	rdsx_fence_run(pool);
	cancel_delayed_work(&pool->gc.work);
}

/*
 * Runs one GC pass over all shards, from the pool's work item. Sleeps. Returns true once the
 * adapter is being removed and the pool has no MR: the caller then lets go of the adapter.
 */
bool rdsx_mr_gc_run(struct rdsx_mr_pool *pool)
{
	enum rdsx_shrink shrink;
	bool gone, unreachable;
	u32 count, i;

	spin_lock_bh(&pool->gc.lock);
	WRITE_ONCE(pool->gc.due, 0);
	spin_unlock_bh(&pool->gc.lock);

	spin_lock_bh(&pool->lock);
	gone = pool->gone;
	unreachable = list_empty(&pool->queues);
	count = pool->nr_shards;
	shrink = pool->shrink;
	pool->shrink = RDSX_SHRINK_NONE;
	rdsx_mr_gc_watch_reg_qps(pool);
	spin_unlock_bh(&pool->lock);

	if (gone) {
		if (unreachable)
			rdsx_mr_gc_retire(pool);
		return unreachable;
	}
	if (pool->reads_outlast_keys)
		rdsx_fence_run(pool);
	/* Rotate the first shard, so that all get a share of the registration QP's send queue. */
	pool->gc.first = (pool->gc.first + 1) % count;
	for (i = 0; i < count; i++)
		rdsx_mr_gc_visit(&pool->shards[(pool->gc.first + i) % count], shrink);
	/* Deregistering MRs is slow, so it comes after the LOCAL_INVs of all shards. */
	for (i = 0; i < count; i++)
		rdsx_mr_gc_destroy_dropped(&pool->shards[i]);
	return false;
}
