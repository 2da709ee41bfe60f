// SPDX-License-Identifier: GPL-2.0-only
/*
 * When freed regions are invalidated, and the work that sees to it. It also
 * gives up on late invalidations, destroys what is dropped or long unused, and
 * empties the pool when its adapter goes. It never waits for a completion.
 */
#include "mr/pool.h"

#define RDSX_CLEAN_LIFETIME	(5 * HZ)

/* Even a sick adapter answers within this time, or never. */
#define RDSX_PRIVATE_PATIENCE_MS	60000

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

static bool rdsx_janitor_comes_by(const struct rdsx_janitor *janitor, unsigned long latest)
{
	unsigned long due = READ_ONCE(janitor->due);

	return due && !time_before(latest, due);
}

/*
 * Makes sure that the janitor runs within @delay jiffies. Call it under the lock of what has
 * changed: a run clears @due before it takes that lock, so either one sees the other.
 */
void rdsx_janitor_wake_in(struct rdsx_mr_pool *pool, unsigned long delay)
{
	/* The timer wheel may be this late. */
	unsigned long latest = jiffies + delay + delay / 8;
	struct rdsx_janitor *janitor = &pool->janitor;

	if (rdsx_janitor_comes_by(janitor, latest))
		return;
	spin_lock_bh(&janitor->lock);
	if (!janitor->retired && !rdsx_janitor_comes_by(janitor, latest)) {
		WRITE_ONCE(janitor->due, latest ?: 1);
		mod_delayed_work(rdsx_wq, &janitor->work, delay);
	}
	spin_unlock_bh(&janitor->lock);
}

static void rdsx_janitor_wake_at(struct rdsx_mr_pool *pool, unsigned long when)
{
	rdsx_janitor_wake_in(pool, max_t(long, when - jiffies, 0));
}

/* How long a freed region may wait, in jiffies. */
unsigned long rdsx_janitor_patience(void)
{
	return msecs_to_jiffies(rdsx_preset()->age_ms);
}

/* A region has become dirty. */
void rdsx_janitor_note_dirty(struct rdsx_shard *shard, bool urgent)
{
	const struct rdsx_preset *preset = rdsx_preset();

	shard->flush |= urgent || shard->stats.counts[RDSX_REGION_DIRTY] >= preset->regions ||
			shard->dirty_bytes >= preset->bytes;
	rdsx_janitor_wake_in(shard->pool, shard->flush ? 0 : rdsx_janitor_patience());
}

static void rdsx_chain_fill(struct rdsx_chain *chain, u32 most, const struct rdsx_mr_queue *only)
{
	struct rdsx_shard *shard = chain->shard;
	struct rdsx_region *region;

	most = min_t(u32, most, RDSX_CHAIN_RIDERS);
	list_for_each_entry(region, &shard->lists[RDSX_REGION_DIRTY], node) {
		if (chain->nr_riders == most)
			break;
		if (!only || region->last_queue == only)
			chain->riders[chain->nr_riders++] = region;
	}
}

/*
 * Adds dirty regions to a registration's chain. Only those that were
 * registered on the same QP: if its peer stalls, no other peer's regions wait.
 */
void rdsx_janitor_add_riders(struct rdsx_chain *chain, const struct rdsx_mr_queue *queue)
{
	if (rdsx_preset()->ride)
		rdsx_chain_fill(chain, (queue->slots - RDSX_SUBJECT_SLOTS) / 2, queue);
}

static void rdsx_janitor_drop_all(struct list_head *regions)
{
	struct rdsx_region *region;

	while ((region = rdsx_oldest(regions)))
		rdsx_region_move(region, RDSX_REGION_DROP);
}

static void rdsx_janitor_end_graces(struct rdsx_shard *shard)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_region *region, *next;

	list_for_each_entry_safe(region, next, &shard->lists[RDSX_REGION_GRACE], node) {
		if (time_before(jiffies, region->grace_until)) {
			rdsx_janitor_wake_at(pool, region->grace_until);
		} else {
			rdsx_region_move(region, RDSX_REGION_DIRTY);
			rdsx_janitor_note_dirty(shard, wq_has_sleeper(&pool->changed));
		}
	}
}

static void rdsx_janitor_time_out(struct rdsx_shard *shard)
{
	struct rdsx_region *region;

	while ((region = rdsx_oldest(&shard->lists[RDSX_REGION_INVALIDATING]))) {
		ktime_t left = region->chain->posted_at + rdsx_invalidate_timeout() - ktime_get();

		if (left >= 0) {
			rdsx_janitor_wake_in(shard->pool, nsecs_to_jiffies(left) + 1);
			break;
		}
		rdsx_chain_give_up_riders(region->chain);
	}
}

/* For how long the private QP has owed a completion; 0 if it owes none, or has stopped. */
static ktime_t rdsx_private_delay(struct rdsx_mr_pool *pool)
{
	struct rdsx_mr_queue *queue = pool->private.queue;
	ktime_t delay;

	lockdep_assert_held(&pool->lock);

	if (!queue)
		return 0;
	spin_lock(&queue->lock);
	delay = queue->running ? rdsx_mr_queue_delay(queue) : 0;
	spin_unlock(&queue->lock);
	return delay;
}

static void rdsx_janitor_watch_private(struct rdsx_mr_pool *pool)
{
	ktime_t delay = rdsx_private_delay(pool);

	if (delay > ms_to_ktime(RDSX_PRIVATE_PATIENCE_MS))
		rdsx_private_break(pool);
	else if (delay)
		rdsx_janitor_wake_in(pool, HZ);
}

static void rdsx_janitor_trim(struct rdsx_shard *shard, enum rdsx_shrink shrink)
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
		rdsx_janitor_drop_all(&shard->lists[RDSX_REGION_DIRTY]);
	if (shard->stats.counts[RDSX_REGION_CLEAN] || shard->stats.counts[RDSX_REGION_RETIRED])
		rdsx_janitor_wake_in(shard->pool, HZ);
}

static bool rdsx_janitor_flush_due(struct rdsx_shard *shard)
{
	struct rdsx_region *oldest = rdsx_oldest(&shard->lists[RDSX_REGION_DIRTY]);
	unsigned long due;

	if (!oldest) {
		shard->flush = false;
		return false;
	}
	due = oldest->since + rdsx_janitor_patience();
	shard->flush |= time_after_eq(jiffies, due);
	if (!shard->flush)
		rdsx_janitor_wake_at(shard->pool, due);
	return shard->flush;
}

/*
 * Posts one chain on the private QP, and returns whether there is more to do. Without that QP,
 * or memory, destroying the MRs does the job.
 */
static bool rdsx_janitor_flush_some(struct rdsx_shard *shard, struct rdsx_chain *chain)
{
	struct rdsx_mr_pool *pool = shard->pool;
	bool posted = false;
	ktime_t delay = 0;

	if (!rdsx_janitor_flush_due(shard))
		return false;

	spin_lock(&pool->lock);
	if (chain) {
		delay = rdsx_private_delay(pool);
		rdsx_chain_fill(chain, RDSX_CHAIN_RIDERS, NULL);
		posted = rdsx_chain_post(chain, pool->private.queue);
	}
	rdsx_private_request(pool);
	spin_unlock(&pool->lock);
	if (posted)
		return rdsx_janitor_flush_due(shard);

	/* A full queue that is moving has room again in a moment. */
	if (delay && delay <= rdsx_invalidate_timeout()) {
		rdsx_janitor_wake_in(pool, 1);
	} else {
		rdsx_janitor_drop_all(&shard->lists[RDSX_REGION_DIRTY]);
		shard->flush = false;
	}
	return false;
}

static void rdsx_janitor_flush(struct rdsx_shard *shard)
{
	bool more;

	do {
		struct rdsx_chain *chain = rdsx_chain_alloc(shard, GFP_KERNEL);

		spin_lock_bh(&shard->lock);
		more = rdsx_janitor_flush_some(shard, chain);
		spin_unlock_bh(&shard->lock);
		if (chain)
			rdsx_chain_put(chain);
	} while (more);
}

/* Only the janitor takes a region off the drop list, so the walk survives unlocking. */
static void rdsx_janitor_destroy_dropped(struct rdsx_shard *shard)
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

static void rdsx_janitor_visit(struct rdsx_shard *shard, enum rdsx_shrink shrink)
{
	bool flush;

	spin_lock_bh(&shard->lock);
	rdsx_janitor_end_graces(shard);
	rdsx_janitor_time_out(shard);
	rdsx_janitor_trim(shard, shrink);
	flush = rdsx_janitor_flush_due(shard);
	spin_unlock_bh(&shard->lock);

	if (flush)
		rdsx_janitor_flush(shard);
}

/* With no QP left nothing can reach a region, whoever still holds its key. */
static void rdsx_janitor_retire(struct rdsx_mr_pool *pool)
{
	struct rdsx_region *region;
	struct rdsx_shard *shard;
	int state;

	spin_lock_bh(&pool->janitor.lock);
	pool->janitor.retired = true;
	spin_unlock_bh(&pool->janitor.lock);

	cancel_work_sync(&pool->private.work);
	down_write(&pool->verbs_sem);
	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++) {
		spin_lock_bh(&shard->lock);
		rdsx_janitor_trim(shard, RDSX_SHRINK_DIRTY);
		list_for_each_entry(region, &shard->lists[RDSX_REGION_IN_USE], node)
			rdsx_region_list_key(region, &shard->lost);
		for (state = RDSX_REGION_REGISTERING; state < RDSX_REGION_DROP; state++)
			rdsx_janitor_drop_all(&shard->lists[state]);
		spin_unlock_bh(&shard->lock);
		rdsx_janitor_destroy_dropped(shard);
	}
	up_write(&pool->verbs_sem);
	/* With no QP to wait for, each run ends a batch: the one that was out, and the next. */
	rdsx_fence_run(pool);
	rdsx_fence_run(pool);
	cancel_delayed_work(&pool->janitor.work);
	rdsx_mr_pool_retire(pool);
}

static void rdsx_janitor_work(struct work_struct *work)
{
	struct rdsx_mr_pool *pool = container_of(work, struct rdsx_mr_pool, janitor.work.work);
	enum rdsx_shrink shrink;
	bool gone, unreachable;
	u32 count, i;

	spin_lock_bh(&pool->janitor.lock);
	WRITE_ONCE(pool->janitor.due, 0);
	spin_unlock_bh(&pool->janitor.lock);

	spin_lock_bh(&pool->lock);
	gone = pool->gone;
	unreachable = list_empty(&pool->queues);
	count = pool->nr_shards;
	shrink = pool->shrink;
	pool->shrink = RDSX_SHRINK_NONE;
	rdsx_janitor_watch_private(pool);
	spin_unlock_bh(&pool->lock);

	if (gone) {
		if (unreachable)
			rdsx_janitor_retire(pool);
		return;
	}
	if (pool->reads_outlast_keys)
		rdsx_fence_run(pool);
	/* The shards take turns to have the first pick of the private QP's room. */
	pool->janitor.first = (pool->janitor.first + 1) % count;
	for (i = 0; i < count; i++)
		rdsx_janitor_visit(&pool->shards[(pool->janitor.first + i) % count], shrink);
	/* Destroying takes long, and must not make another shard's keys outlive their time. */
	for (i = 0; i < count; i++)
		rdsx_janitor_destroy_dropped(&pool->shards[i]);
}

void rdsx_janitor_init(struct rdsx_janitor *janitor)
{
	INIT_DELAYED_WORK(&janitor->work, rdsx_janitor_work);
	spin_lock_init(&janitor->lock);
}
