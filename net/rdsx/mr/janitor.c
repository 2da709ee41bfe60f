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
 * @regions: flush when this many are dirty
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

/* Makes sure that the janitor runs within @delay jiffies. */
void rdsx_janitor_wake_in(struct rdsx_mr_pool *pool, unsigned long delay)
{
	/* The timer wheel may be this late. */
	unsigned long latest = jiffies + delay + delay / 8;

	lockdep_assert_held(&pool->lock);

	if (pool->retired || (pool->work_armed && !time_before(latest, pool->work_at)))
		return;
	pool->work_armed = true;
	pool->work_at = latest;
	mod_delayed_work(rdsx_wq, &pool->work, delay);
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
void rdsx_janitor_note_dirty(struct rdsx_mr_pool *pool, bool urgent)
{
	const struct rdsx_preset *preset = rdsx_preset();

	pool->flush |= urgent || pool->counts[RDSX_REGION_DIRTY] >= preset->regions ||
		       pool->dirty_bytes >= preset->bytes;
	rdsx_janitor_wake_in(pool, pool->flush ? 0 : rdsx_janitor_patience());
}

static void rdsx_chain_fill(struct rdsx_mr_pool *pool, struct rdsx_chain *chain, u32 most,
			    const struct rdsx_mr_queue *only)
{
	struct rdsx_region *region;

	most = min_t(u32, most, RDSX_CHAIN_RIDERS);
	list_for_each_entry(region, &pool->lists[RDSX_REGION_DIRTY], node) {
		if (chain->nr_riders == most)
			break;
		if (!only || region->last_queue == only)
			chain->riders[chain->nr_riders++] = region;
	}
	if (!only || !only->peer || !pool->reads_outlast_keys)
		return;
	/* On their reader's own QP, these follow any READ that is running. */
	list_for_each_entry(region, &pool->lists[RDSX_REGION_GRACE], node) {
		if (chain->nr_riders == most)
			break;
		if (region->reader == only->peer)
			chain->riders[chain->nr_riders++] = region;
	}
}

/*
 * Adds dirty regions to a registration's chain. Only those that were
 * registered on the same QP: if its peer stalls, no other peer's regions wait.
 */
void rdsx_janitor_add_riders(struct rdsx_mr_pool *pool, struct rdsx_chain *chain,
			     const struct rdsx_mr_queue *queue)
{
	if (rdsx_preset()->ride)
		rdsx_chain_fill(pool, chain, (queue->slots - 2) / 2, queue);
}

/* Whether any freed region, or with an @mm any of that process, still has its pages. */
bool rdsx_pool_has_freed(struct rdsx_mr_pool *pool, const struct mm_struct *mm)
{
	const struct rdsx_region *region;
	bool found = false;
	int state;

	spin_lock_bh(&pool->lock);
	for (state = RDSX_REGION_REGISTERING; state <= RDSX_REGION_DROP && !found; state++) {
		if (state == RDSX_REGION_IN_USE)
			continue;
		list_for_each_entry(region, &pool->lists[state], node) {
			found = region->pin && (!mm || region->pin->mm == mm) &&
				(state != RDSX_REGION_REGISTERING || region->reused);
			if (found)
				break;
		}
	}
	spin_unlock_bh(&pool->lock);
	return found;
}

static void rdsx_janitor_drop_all(struct rdsx_mr_pool *pool, struct list_head *regions)
{
	struct rdsx_region *region;

	while ((region = rdsx_oldest(regions)))
		rdsx_region_move(pool, region, RDSX_REGION_DROP);
}

/* Invalidates @region behind the READ that @queue may be answering, or tries again soon. */
static void rdsx_janitor_follow_read(struct rdsx_mr_pool *pool, struct rdsx_region *region,
				     struct rdsx_mr_queue *queue)
{
	struct rdsx_chain *chain = NULL;

	if (rdsx_mr_queue_usable(queue, 1))
		chain = rdsx_chain_alloc(GFP_NOWAIT | __GFP_NOWARN);
	if (!chain) {
		rdsx_janitor_wake_in(pool, DIV_ROUND_UP(HZ, 100));
		return;
	}
	chain->riders[chain->nr_riders++] = region;
	rdsx_chain_post(chain, queue);
	rdsx_chain_put(chain);
}

static void rdsx_janitor_end_graces(struct rdsx_mr_pool *pool)
{
	struct rdsx_region *region, *next;
	struct rdsx_mr_queue *queue;

	list_for_each_entry_safe(region, next, &pool->lists[RDSX_REGION_GRACE], node) {
		if (time_before(jiffies, region->grace_until)) {
			rdsx_janitor_wake_at(pool, region->grace_until);
			continue;
		}
		queue = rdsx_region_reader_queue(pool, region);
		if (queue) {
			rdsx_janitor_follow_read(pool, region, queue);
		} else {
			rdsx_region_move(pool, region, RDSX_REGION_DIRTY);
			rdsx_janitor_note_dirty(pool, region->reader ||
						wq_has_sleeper(&pool->changed));
		}
	}
}

static void rdsx_janitor_time_out(struct rdsx_mr_pool *pool)
{
	struct rdsx_mr_queue *private = pool->private.queue;
	struct rdsx_region *region;
	struct rdsx_chain *chain;

	while ((region = rdsx_oldest(&pool->lists[RDSX_REGION_INVALIDATING]))) {
		ktime_t left = region->chain->posted_at + rdsx_invalidate_timeout() - ktime_get();

		if (left >= 0) {
			rdsx_janitor_wake_in(pool, nsecs_to_jiffies(left) + 1);
			break;
		}
		rdsx_chain_give_up_riders(pool, region->chain);
	}

	chain = private ? list_first_entry_or_null(&private->chains, typeof(*chain), node) : NULL;
	if (chain && ktime_ms_delta(ktime_get(), chain->posted_at) > RDSX_PRIVATE_PATIENCE_MS)
		rdsx_private_break(pool);
	else if (chain)
		rdsx_janitor_wake_in(pool, HZ);
}

static void rdsx_janitor_trim(struct rdsx_mr_pool *pool)
{
	struct rdsx_region *region;
	int class;

	for (class = 0; class < RDSX_REGION_CLASSES; class++) {
		while ((region = rdsx_oldest(&pool->clean[class])) &&
		       (pool->shrink || time_after(jiffies, region->since + RDSX_CLEAN_LIFETIME)))
			rdsx_region_move(pool, region, RDSX_REGION_DROP);
	}
	if (pool->shrink)
		rdsx_janitor_drop_all(pool, &pool->lists[RDSX_REGION_DIRTY]);
	pool->shrink = false;
	if (pool->counts[RDSX_REGION_CLEAN])
		rdsx_janitor_wake_in(pool, HZ);
}

static bool rdsx_janitor_flush_due(struct rdsx_mr_pool *pool)
{
	struct rdsx_region *oldest = rdsx_oldest(&pool->lists[RDSX_REGION_DIRTY]);
	unsigned long due;

	if (!oldest) {
		pool->flush = false;
		return false;
	}
	due = oldest->since + rdsx_janitor_patience();
	pool->flush |= time_after_eq(jiffies, due);
	if (!pool->flush)
		rdsx_janitor_wake_at(pool, due);
	return pool->flush;
}

/* Posts one chain on the private QP. Without it, or memory, destroying the MRs does the job. */
static bool rdsx_janitor_flush_some(struct rdsx_mr_pool *pool, struct rdsx_chain *chain)
{
	struct rdsx_mr_queue *queue = pool->private.queue;

	if (!rdsx_janitor_flush_due(pool))
		return false;

	if (chain && queue && rdsx_mr_queue_usable(queue, RDSX_CHAIN_RIDERS)) {
		rdsx_chain_fill(pool, chain, RDSX_CHAIN_RIDERS, NULL);
		rdsx_chain_post(chain, queue);
		return true;
	}

	/* A full queue that is moving has room again in a moment. */
	if (chain && queue && queue->running && pool->counts[RDSX_REGION_INVALIDATING]) {
		rdsx_janitor_wake_in(pool, 1);
		return false;
	}
	rdsx_private_request(pool);
	rdsx_janitor_drop_all(pool, &pool->lists[RDSX_REGION_DIRTY]);
	pool->flush = false;
	return false;
}

static void rdsx_janitor_flush(struct rdsx_mr_pool *pool)
{
	bool more;

	do {
		struct rdsx_chain *chain = rdsx_chain_alloc(GFP_KERNEL);

		spin_lock_bh(&pool->lock);
		more = rdsx_janitor_flush_some(pool, chain);
		spin_unlock_bh(&pool->lock);
		if (chain)
			rdsx_chain_put(chain);
	} while (more);
}

/* Only the janitor takes a region off the drop list, so the walk survives unlocking. */
static void rdsx_janitor_destroy_dropped(struct rdsx_mr_pool *pool)
{
	struct rdsx_region *region, *next;

	spin_lock_bh(&pool->lock);
	list_for_each_entry_safe(region, next, &pool->lists[RDSX_REGION_DROP], node) {
		if (region->chain)
			continue;
		spin_unlock_bh(&pool->lock);
		rdsx_region_destroy(pool, region);
		cond_resched();
		spin_lock_bh(&pool->lock);
	}
	spin_unlock_bh(&pool->lock);
}

/* With no QP left nothing can reach a region, whoever still holds its key. */
static void rdsx_janitor_retire(struct rdsx_mr_pool *pool)
{
	int state;

	cancel_work_sync(&pool->private.work);
	down_write(&pool->verbs_sem);

	spin_lock_bh(&pool->lock);
	pool->shrink = true;
	rdsx_janitor_trim(pool);
	for (state = RDSX_REGION_REGISTERING; state < RDSX_REGION_DROP; state++)
		rdsx_janitor_drop_all(pool, &pool->lists[state]);
	spin_unlock_bh(&pool->lock);

	rdsx_janitor_destroy_dropped(pool);
	up_write(&pool->verbs_sem);
	cancel_delayed_work(&pool->work);
	rdsx_mr_pool_retire(pool);
}

void rdsx_janitor_work(struct work_struct *work)
{
	struct rdsx_mr_pool *pool = container_of(to_delayed_work(work), struct rdsx_mr_pool, work);
	bool gone;

	spin_lock_bh(&pool->lock);
	pool->work_armed = false;
	gone = pool->gone;
	pool->retired = gone && list_empty(&pool->queues);
	if (!gone) {
		rdsx_janitor_end_graces(pool);
		rdsx_janitor_time_out(pool);
		rdsx_janitor_trim(pool);
	}
	spin_unlock_bh(&pool->lock);

	if (pool->retired) {
		rdsx_janitor_retire(pool);
	} else if (!gone) {
		rdsx_janitor_flush(pool);
		rdsx_janitor_destroy_dropped(pool);
	}
}
