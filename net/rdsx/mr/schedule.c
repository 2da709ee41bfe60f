// SPDX-License-Identifier: GPL-2.0-only
/* When freed regions are due for invalidation, and scheduling the work items of a pool. */
#include "mr/pool.h"

/**
 * struct rdsx_preset - how lazily to invalidate
 * @regions: flush a shard when this many are dirty
 * @bytes: or they cover this much
 * @age_ms: or the oldest has waited this long
 * @ride: until then, a REG_MR takes along the LOCAL_INVs of regions registered on its QP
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

/* By when a work item that is queued with @delay runs, since the timer wheel may be late; not 0. */
static unsigned long rdsx_runs_by(unsigned long delay)
{
	return (jiffies + delay + delay / 8) ?: 1;
}

static bool rdsx_due_by(unsigned long due, unsigned long latest)
{
	return due && !time_before(latest, due);
}

/*
 * Makes sure that the work item of @pool runs within @delay jiffies. With no @delay, call it under
 * the lock of the state that has changed: the work item clears its due time before it takes that
 * lock, so it sees the change or is scheduled again. Process or softirq context; takes its lock.
 */
void rdsx_pool_wake_in(struct rdsx_mr_pool *pool, unsigned long delay)
{
	struct rdsx_pool_work *work = &pool->work;
	unsigned long latest = rdsx_runs_by(delay);

	if (rdsx_due_by(READ_ONCE(work->due), latest))
		return;
	spin_lock_bh(&work->lock);
	if (!work->retired && !rdsx_due_by(work->due, latest)) {
		WRITE_ONCE(work->due, latest);
		mod_delayed_work(rdsx_wq, &work->work, delay);
	}
	spin_unlock_bh(&work->lock);
}

/* Makes sure that the GC of @shard runs within @delay jiffies. Under the shard's lock. */
void rdsx_mr_gc_wake_in(struct rdsx_shard *shard, unsigned long delay)
{
	unsigned long latest = rdsx_runs_by(delay);

	lockdep_assert_held(&shard->lock);

	if (!rdsx_due_by(shard->gc_due, latest) && !shard->detached) {
		shard->gc_due = latest;
		mod_delayed_work(rdsx_wq, &shard->gc, delay);
	}
}

/* How long a dirty region may wait for its LOCAL_INV, in jiffies. Any context. */
unsigned long rdsx_mr_gc_patience(void)
{
	return msecs_to_jiffies(rdsx_preset()->age_ms);
}

/*
 * Schedules the invalidation of the dirty regions of @shard: at once if @urgent or over the limits
 * of mr_mode, else after rdsx_mr_gc_patience(). The caller holds the shard's lock.
 */
void rdsx_mr_gc_note_dirty(struct rdsx_shard *shard, bool urgent)
{
	const struct rdsx_preset *preset = rdsx_preset();

	shard->flush |= urgent || shard->stats.counts[RDSX_REGION_DIRTY] >= preset->regions ||
			shard->dirty_bytes >= preset->bytes;
	rdsx_trim_enlist(&shard->pool->trim);
	rdsx_mr_gc_wake_in(shard, shard->flush ? 0 : rdsx_mr_gc_patience());
}

/* Whether mr_mode has LOCAL_INVs of dirty regions posted along with a REG_MR. Any context. */
bool rdsx_invalidations_ride(void)
{
	return rdsx_preset()->ride;
}
