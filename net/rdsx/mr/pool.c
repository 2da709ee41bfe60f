// SPDX-License-Identifier: GPL-2.0-only
/* A pool as a whole: its tag, references to it, and what its shards hold between them. */
#include "mr/pool.h"

static DEFINE_HASHTABLE(rdsx_tags, 6); /* the pools, by namespace; RCU */
static DEFINE_SPINLOCK(rdsx_tags_lock); /* bottom halves off; innermost */

/* The pool of @net that has @tag, or NULL. Under RCU, which keeps it. */
struct rdsx_mr_pool *rdsx_pool_find(const struct net *net, u8 tag)
{
	struct rdsx_mr_pool *pool;

	if (tag == RDSX_TAG_SOFTWARE)
		net = NULL;
	hash_for_each_possible_rcu(rdsx_tags, pool, tag_node, (unsigned long)net) {
		if (pool->net == net && pool->limits.tag == tag)
			break;
	}
	return pool;
}

/*
 * Gives a new @pool the lowest free tag of its namespace, and the table the caller's reference.
 * Returns 0 or -ENOSPC. Does not sleep.
 */
int rdsx_pool_take_tag(struct rdsx_mr_pool *pool)
{
	u8 tag = pool->net ? 0 : RDSX_TAG_SOFTWARE;
	int err = -ENOSPC;

	rcu_read_lock();
	spin_lock_bh(&rdsx_tags_lock);
	while (tag < RDSX_TAG_SOFTWARE && rdsx_pool_find(pool->net, tag))
		tag++;
	if (tag < RDSX_TAG_SOFTWARE || !pool->net) {
		pool->limits.tag = tag;
		hash_add_rcu(rdsx_tags, &pool->tag_node, (unsigned long)pool->net);
		err = 0;
	}
	spin_unlock_bh(&rdsx_tags_lock);
	rcu_read_unlock();
	return err;
}

/* Undoes rdsx_pool_take_tag(), which may free @pool after a grace period. Does not sleep. */
void rdsx_pool_drop_tag(struct rdsx_mr_pool *pool)
{
	spin_lock_bh(&rdsx_tags_lock);
	hash_del_rcu(&pool->tag_node);
	spin_unlock_bh(&rdsx_tags_lock);
	rdsx_mr_pool_put(pool);
}

/*
 * The pool of @net with the lowest tag above that of @last, referenced; or NULL. Puts @last, which
 * is NULL at first. The software pool is left out. Does not sleep.
 */
struct rdsx_mr_pool *rdsx_mr_pool_next(const struct net *net, struct rdsx_mr_pool *last)
{
	struct rdsx_mr_pool *pool, *next;
	int after = last ? last->limits.tag : -1;

	if (last)
		rdsx_mr_pool_put(last);
	rcu_read_lock();
	do {
		next = NULL;
		hash_for_each_possible_rcu(rdsx_tags, pool, tag_node, (unsigned long)net) {
			if (pool->net == net && pool->limits.tag > after &&
			    (!next || pool->limits.tag < next->limits.tag))
				next = pool;
		}
	} while (next && !rdsx_mr_pool_tryget(next));
	rcu_read_unlock();
	return next;
}

/* Takes a hold on the tag of @pool for a new region, unless it has mr_max. Any context. */
bool rdsx_pool_count_region(struct rdsx_mr_pool *pool)
{
	int holds = atomic_read(&pool->holds);

	while (holds <= rdsx_setting(mr_max)) {
		if (atomic_try_cmpxchg(&pool->holds, &holds, holds + 1))
			return true;
	}
	return false;
}

/*
 * Drops the hold of a region, or of the adapter. After the last, only RCU may be keeping @pool.
 * Does not sleep.
 */
void rdsx_pool_drop_hold(struct rdsx_mr_pool *pool)
{
	if (atomic_dec_and_test(&pool->holds))
		rdsx_pool_drop_tag(pool);
}

/* Takes a reference, unless @pool is being freed. The caller holds RCU or another reference. */
bool rdsx_mr_pool_tryget(struct rdsx_mr_pool *pool)
{
	return kref_get_unless_zero(&pool->kref);
}

/* Frees a list of &struct rdsx_region_key. Any context. */
void rdsx_region_keys_free(struct list_head *keys)
{
	struct rdsx_region_key *key, *next;

	list_for_each_entry_safe(key, next, keys, node)
		kfree(key);
}

static void rdsx_mr_pool_free(struct kref *kref)
{
	struct rdsx_mr_pool *pool = container_of(kref, struct rdsx_mr_pool, kref);

	kvfree_rcu(pool, rcu);
}

/* Drops a reference. The last frees @pool after an RCU grace period. Does not sleep. */
void rdsx_mr_pool_put(struct rdsx_mr_pool *pool)
{
	kref_put(&pool->kref, rdsx_mr_pool_free);
}

/* Whether the adapter of @pool is being removed, or has been. Any context. */
bool rdsx_mr_pool_gone(const struct rdsx_mr_pool *pool)
{
	return READ_ONCE(pool->gone);
}

/* Returns the adapter's limits, which are constant and live as long as @pool. Any context. */
const struct rdsx_mr_limits *rdsx_mr_pool_limits(const struct rdsx_mr_pool *pool)
{
	return &pool->limits;
}

/* Sums the statistics of all shards, taking each shard's lock in turn. Does not sleep. */
struct rdsx_pool_stats rdsx_pool_stats(struct rdsx_mr_pool *pool)
{
	struct rdsx_pool_stats sum = {};
	struct rdsx_shard *shard;
	int i;

	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++) {
		spin_lock_bh(&shard->lock);
		for (i = 0; i < RDSX_REGION_STATES; i++)
			sum.counts[i] += shard->stats.counts[i];
		sum.pinned_pages += shard->stats.pinned_pages;
		for (i = 0; i < RDSX_HISTOGRAM_BUCKETS; i++)
			sum.histogram[i] += shard->stats.histogram[i];
		spin_unlock_bh(&shard->lock);
	}
	return sum;
}

static bool rdsx_shard_has_freed(struct rdsx_shard *shard,
				 bool (*match)(const struct rdsx_region *region, const void *arg),
				 const void *arg)
{
	const struct rdsx_region *region;
	int state;

	for (state = RDSX_REGION_REGISTERING; state <= RDSX_REGION_DROP; state++) {
		if (state == RDSX_REGION_IN_USE)
			continue;
		list_for_each_entry(region, &shard->lists[state], node) {
			if (region->pin && match(region, arg) &&
			    (state != RDSX_REGION_REGISTERING || region->reused))
				return true;
		}
	}
	return false;
}

/*
 * Whether @match is true of any region that its owner has freed but that still pins pages. @match
 * runs under the shard's lock, which this takes. Does not sleep.
 */
bool rdsx_pool_has_freed(struct rdsx_mr_pool *pool,
			 bool (*match)(const struct rdsx_region *region, const void *arg),
			 const void *arg)
{
	struct rdsx_shard *shard;
	bool found = false;

	for (shard = pool->shards; shard < rdsx_shards_end(pool) && !found; shard++) {
		spin_lock_bh(&shard->lock);
		found = rdsx_shard_has_freed(shard, match, arg);
		spin_unlock_bh(&shard->lock);
	}
	return found;
}

/* Wakes the GCs to destroy the idle regions that @which selects. Takes each shard's lock. */
void rdsx_mr_pool_shrink(struct rdsx_mr_pool *pool, enum rdsx_shrink which)
{
	struct rdsx_shard *shard;

	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++) {
		const u32 *count = shard->stats.counts;

		spin_lock_bh(&shard->lock);
		if (count[RDSX_REGION_CLEAN] || count[RDSX_REGION_RETIRED] ||
		    count[RDSX_REGION_DIRTY]) {
			shard->shrink = max(shard->shrink, which);
			rdsx_mr_gc_wake_in(shard, 0);
		}
		spin_unlock_bh(&shard->lock);
	}
}
