// SPDX-License-Identifier: GPL-2.0-only
/*
 * When freed regions are invalidated, and the work that sees to it. It also
 * gives up on late invalidations, destroys what is dropped or long unused, and
 * empties the pool when its adapter goes. It never waits for a completion.
 */
#include "mr/pool.h"

#define RDSX_CLEAN_LIFETIME	(5 * HZ)

/* Even a sick adapter answers within this time, or never. */
#define RDSX_REG_QP_PATIENCE_MS	60000

/**
 * struct rdsx_preset - how lazily to invalidate
 * @regions: flush a shard when this many are dirty
 * @bytes: or they cover this much
 * @age_ms: or the oldest has waited this long
 * @ride: before then, a registration takes along those of its QP
 */
struct rdsx_preset {
	u32 regions;
	u32 bytes;
	u32 age_ms;
	bool ride;
};

static const struct rdsx_preset rdsx_presets[] = {
	[RDSX_MR_FRMR]	= { 64, SZ_32M, 10, true },
	[RDSX_MR_FMR]	= { 1024, SZ_256M, 1000, false },
};

static const struct rdsx_preset *rdsx_preset(void)
{
	return &rdsx_presets[rdsx_setting(mr_mode)];
}

static struct rdsx_region *rdsx_oldest(struct list_head *regions)
{
	return list_first_entry_or_null(regions, struct rdsx_region, node);
}

static bool rdsx_mr_gc_comes_by(const struct rdsx_mr_gc *gc, unsigned long latest)
{
	unsigned long due = READ_ONCE(gc->due);

	return due && !time_before(latest, due);
}

/*
 * Makes sure that the GC runs within @delay jiffies. Call it under the lock of what has
 * changed: a run clears @due before it takes that lock, so either one sees the other.
 */
void rdsx_mr_gc_wake_in(struct rdsx_mr_pool *pool, unsigned long delay)
{
	/* The timer wheel may be this late. */
	unsigned long latest = jiffies + delay + delay / 8;
	struct rdsx_mr_gc *gc = &pool->gc;

	if (rdsx_mr_gc_comes_by(gc, latest))
		return;
	spin_lock_bh(&gc->lock);
	if (!gc->retired && !rdsx_mr_gc_comes_by(gc, latest)) {
		WRITE_ONCE(gc->due, latest ?: 1);
		mod_delayed_work(rdsx_wq, &gc->work, delay);
	}
	spin_unlock_bh(&gc->lock);
}

static void rdsx_mr_gc_wake_at(struct rdsx_mr_pool *pool, unsigned long when)
{
	rdsx_mr_gc_wake_in(pool, max_t(long, when - jiffies, 0));
}

/* How long a freed region may wait, in jiffies. */
unsigned long rdsx_mr_gc_patience(void)
{
	return msecs_to_jiffies(rdsx_preset()->age_ms);
}

/* A region has become dirty. */
void rdsx_mr_gc_note_dirty(struct rdsx_shard *shard, bool urgent)
{
	const struct rdsx_preset *preset = rdsx_preset();

	shard->flush |= urgent || shard->stats.counts[RDSX_REGION_DIRTY] >= preset->regions ||
			shard->dirty_bytes >= preset->bytes;
	rdsx_mr_gc_wake_in(shard->pool, shard->flush ? 0 : rdsx_mr_gc_patience());
}

static void rdsx_chain_fill(struct rdsx_chain *chain, u32 most, const struct rdsx_mr_queue *only)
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
 * Adds dirty regions to a registration's chain. Only those that were
 * registered on the same QP: if its peer stalls, no other peer's regions wait.
 */
void rdsx_chain_add_dirty(struct rdsx_chain *chain, const struct rdsx_mr_queue *queue)
{
	if (rdsx_preset()->ride)
		rdsx_chain_fill(chain, (queue->slots - RDSX_REG_SLOTS) / 2, queue);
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

/* For how long the registration QP has owed a completion; 0 if it owes none, or has stopped. */
static ktime_t rdsx_reg_qp_delay(struct rdsx_mr_pool *pool)
{
	struct rdsx_mr_queue *queue = pool->reg_qp.queue;
	ktime_t delay;

	lockdep_assert_held(&pool->lock);

	if (!queue)
		return 0;
	spin_lock(&queue->lock);
	delay = queue->running ? rdsx_mr_queue_delay(queue) : 0;
	spin_unlock(&queue->lock);
	return delay;
}

static void rdsx_mr_gc_watch_reg_qp(struct rdsx_mr_pool *pool)
{
	ktime_t delay = rdsx_reg_qp_delay(pool);

	if (delay > ms_to_ktime(RDSX_REG_QP_PATIENCE_MS))
		rdsx_reg_qp_break(pool);
	else if (delay)
		rdsx_mr_gc_wake_in(pool, HZ);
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
		rdsx_mr_gc_wake_in(shard->pool, HZ);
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
 * Posts one chain on the registration QP, and returns whether there is more to do. Without that QP,
 * or memory, destroying the MRs does the job.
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
		delay = rdsx_reg_qp_delay(pool);
		rdsx_chain_fill(chain, RDSX_CHAIN_INV_MRS, NULL);
		posted = rdsx_chain_post(chain, pool->reg_qp.queue);
	}
	rdsx_reg_qp_request(pool);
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

/* With no QP left nothing can reach a region, whoever still holds its key. */
static void rdsx_mr_gc_retire(struct rdsx_mr_pool *pool)
{
	struct rdsx_region *region;
	struct rdsx_shard *shard;
	int state;

	spin_lock_bh(&pool->gc.lock);
	pool->gc.retired = true;
	spin_unlock_bh(&pool->gc.lock);

	cancel_work_sync(&pool->reg_qp.work);
	down_write(&pool->verbs_sem);
	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++) {
		spin_lock_bh(&shard->lock);
		rdsx_mr_gc_trim(shard, RDSX_SHRINK_DIRTY);
		list_for_each_entry(region, &shard->lists[RDSX_REGION_IN_USE], node)
			rdsx_region_list_key(region, &shard->lost);
		for (state = RDSX_REGION_REGISTERING; state < RDSX_REGION_DROP; state++)
			rdsx_mr_gc_drop_all(&shard->lists[state]);
		spin_unlock_bh(&shard->lock);
		rdsx_mr_gc_destroy_dropped(shard);
	}
	up_write(&pool->verbs_sem);
	/* With no QP to wait for, each run ends a batch: the one that was out, and the next. */
	rdsx_fence_run(pool);
	rdsx_fence_run(pool);
	cancel_delayed_work(&pool->gc.work);
	rdsx_mr_pool_retire(pool);
}

static void rdsx_mr_gc_work(struct work_struct *work)
{
	struct rdsx_mr_pool *pool = container_of(work, struct rdsx_mr_pool, gc.work.work);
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
	rdsx_mr_gc_watch_reg_qp(pool);
	spin_unlock_bh(&pool->lock);

	if (gone) {
		if (unreachable)
			rdsx_mr_gc_retire(pool);
		return;
	}
	if (pool->reads_outlast_keys)
		rdsx_fence_run(pool);
	/* The shards take turns to have the first pick of the registration QP's room. */
	pool->gc.first = (pool->gc.first + 1) % count;
	for (i = 0; i < count; i++)
		rdsx_mr_gc_visit(&pool->shards[(pool->gc.first + i) % count], shrink);
	/* Destroying takes long, and must not make another shard's keys outlive their time. */
	for (i = 0; i < count; i++)
		rdsx_mr_gc_destroy_dropped(&pool->shards[i]);
}

void rdsx_mr_gc_init(struct rdsx_mr_gc *gc)
{
	INIT_DELAYED_WORK(&gc->work, rdsx_mr_gc_work);
	spin_lock_init(&gc->lock);
}
