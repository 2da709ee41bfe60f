// SPDX-License-Identifier: GPL-2.0-only
/*
 * A shard's garbage collector, the GC. It invalidates freed regions. It also
 * gives up on late invalidations, destroys what is dropped or long unused, and
 * destroys all MRs when its adapter goes. It never waits for a completion.
 */
#include "mr/pool.h"

#define RDSX_CLEAN_LIFETIME	(5 * HZ)

static struct rdsx_region *rdsx_oldest(struct list_head *regions)
{
	return list_first_entry_or_null(regions, struct rdsx_region, node);
}

static void rdsx_mr_gc_wake_at(struct rdsx_shard *shard, unsigned long when)
{
	rdsx_mr_gc_wake_in(shard, max_t(long, when - jiffies, 0));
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
			rdsx_mr_gc_wake_at(shard, region->grace_until);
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
			rdsx_mr_gc_wake_in(shard, nsecs_to_jiffies(left) + 1);
			break;
		}
		rdsx_chain_give_up(region->chain);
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
		rdsx_mr_gc_wake_at(shard, due);
	return shard->flush;
}

/*
 * Posts one chain of LOCAL_INVs on a registration QP, and returns whether more are due. Without
 * such a QP or a @chain, it drops the dirty regions: destroying an MR revokes its key too.
 */
static bool rdsx_mr_gc_flush_some(struct rdsx_shard *shard, struct rdsx_chain *chain)
{
	struct rdsx_mr_queue *queue = rdsx_shard_reg_queue(shard);
	struct rdsx_mr_pool *pool = shard->pool;
	ktime_t delay = 0;

	if (!rdsx_mr_gc_flush_due(shard))
		return false;

	if (queue && chain) {
		rdsx_chain_fill(chain, RDSX_CHAIN_INV_MRS, NULL);
		if (rdsx_chain_post(chain, queue))
			return rdsx_mr_gc_flush_due(shard);
		spin_lock(&queue->lock);
		/* All its chains may have ended since, if they were another shard's. */
		delay = queue->running ? rdsx_mr_queue_delay(queue) ?: 1 : 0;
		spin_unlock(&queue->lock);
	}
	spin_lock(&pool->lock);
	rdsx_reg_qp_request(queue && shard->nr_links ? &shard->reg_qp : rdsx_first_reg_qp(pool));
	spin_unlock(&pool->lock);

	/* A full queue that is moving has room again in a moment. */
	if (delay && delay <= rdsx_invalidate_timeout()) {
		rdsx_mr_gc_wake_in(shard, 1);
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

/* The work item of a shard's GC. Once the adapter is going, rdsx_mr_gc_detach() does it all. */
void rdsx_mr_gc_work(struct work_struct *work)
{
	struct rdsx_shard *shard = container_of(to_delayed_work(work), struct rdsx_shard, gc);
	bool flush;

	if (rdsx_mr_pool_gone(shard->pool))
		return;

	spin_lock_bh(&shard->lock);
	shard->gc_due = 0;
	rdsx_mr_gc_end_graces(shard);
	rdsx_mr_gc_time_out(shard);
	rdsx_mr_gc_trim(shard, shard->shrink);
	shard->shrink = RDSX_SHRINK_NONE;
	flush = rdsx_mr_gc_flush_due(shard);
	spin_unlock_bh(&shard->lock);

	if (flush)
		rdsx_mr_gc_flush(shard);
	/* Deregistering MRs is slow, so it comes after the LOCAL_INVs. */
	rdsx_mr_gc_destroy_dropped(shard);
}

/*
 * Stops the GC of @shard for good, takes the MRs from the regions in use, and destroys all others.
 * The pool has no QP left. Sleeps; verbs_sem is held for writing.
 */
void rdsx_mr_gc_detach(struct rdsx_shard *shard)
{
	struct rdsx_region *region;
	int state;

	spin_lock_bh(&shard->lock);
	shard->detached = true;
	spin_unlock_bh(&shard->lock);
	cancel_delayed_work_sync(&shard->gc);

	spin_lock_bh(&shard->lock);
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
