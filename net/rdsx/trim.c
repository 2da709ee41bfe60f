// SPDX-License-Identifier: GPL-2.0-only
/* The list of caches that hold memory, and the timer and shrinker that trim them. */
#include "rdsx.h"
#include "trim.h"

#define RDSX_TRIM_PERIOD	HZ
/* What the shrinker counts each cache as. The true figures are under the caches' own locks. */
#define RDSX_TRIM_OBJECTS	64

static DEFINE_MUTEX(rdsx_trim_mutex); /* held over each method */
static DEFINE_SPINLOCK(rdsx_trim_lock); /* innermost; guards the next two */
static LIST_HEAD(rdsx_trim_list);
static unsigned long rdsx_trim_count;
static unsigned long rdsx_trim_pressure;
static struct shrinker *rdsx_shrinker;

static void rdsx_trim_all(struct work_struct *work);
static DECLARE_DELAYED_WORK(rdsx_trim_work, rdsx_trim_all);

/* Does not sleep; not from a hard interrupt. */
void __rdsx_trim_enlist(struct rdsx_trim *trim)
{
	spin_lock_bh(&rdsx_trim_lock);
	if (list_empty(&trim->node)) {
		list_add_tail(&trim->node, &rdsx_trim_list);
		WRITE_ONCE(rdsx_trim_count, rdsx_trim_count + 1);
		queue_delayed_work(rdsx_wq, &rdsx_trim_work, RDSX_TRIM_PERIOD);
	}
	spin_unlock_bh(&rdsx_trim_lock);
}

/* Takes @trim off the list, or with NULL the first that is on it. Returns that one, or NULL. */
static struct rdsx_trim *rdsx_trim_unlist(struct rdsx_trim *trim)
{
	spin_lock_bh(&rdsx_trim_lock);
	trim = trim ?: list_first_entry_or_null(&rdsx_trim_list, struct rdsx_trim, node);
	if (trim && !list_empty(&trim->node)) {
		list_del_init(&trim->node);
		WRITE_ONCE(rdsx_trim_count, rdsx_trim_count - 1);
	}
	spin_unlock_bh(&rdsx_trim_lock);
	return trim;
}

/* For a cache that enlists no more. Afterwards its method is not running. Sleeps. */
void rdsx_trim_cancel(struct rdsx_trim *trim)
{
	mutex_lock(&rdsx_trim_mutex);
	rdsx_trim_unlist(trim);
	mutex_unlock(&rdsx_trim_mutex);
}

static void rdsx_trim_all(struct work_struct *work)
{
	bool pressure = test_and_clear_bit(0, &rdsx_trim_pressure);
	unsigned long left = READ_ONCE(rdsx_trim_count);
	struct rdsx_trim *trim;

	while (left--) {
		mutex_lock(&rdsx_trim_mutex);
		trim = rdsx_trim_unlist(NULL);
		if (trim && ((rdsx_keep_caches && !pressure) || trim->trim(trim, pressure)))
			__rdsx_trim_enlist(trim);
		mutex_unlock(&rdsx_trim_mutex);
		cond_resched();
	}
}

static unsigned long rdsx_shrinker_count(struct shrinker *shrinker, struct shrink_control *control)
{
	return READ_ONCE(rdsx_trim_count) * RDSX_TRIM_OBJECTS;
}

/* Freeing may talk to an adapter, which may allocate, so reclaim does not wait for it. */
static unsigned long rdsx_shrinker_scan(struct shrinker *shrinker, struct shrink_control *control)
{
	if (!test_and_set_bit(0, &rdsx_trim_pressure))
		mod_delayed_work(rdsx_wq, &rdsx_trim_work, 0);
	return SHRINK_STOP;
}

/* For loading, once rdsx_wq exists. */
int __init rdsx_trimming_init(void)
{
	rdsx_shrinker = rdsx_shrinker_create("rdsx", rdsx_shrinker_count, rdsx_shrinker_scan);
	return rdsx_shrinker ? 0 : -ENOMEM;
}

/* For unloading, once every cache has gone. */
void rdsx_trimming_exit(void)
{
	shrinker_free(rdsx_shrinker);
	cancel_delayed_work_sync(&rdsx_trim_work);
}
