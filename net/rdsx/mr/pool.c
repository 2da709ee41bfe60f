// SPDX-License-Identifier: GPL-2.0-only
/* The pools: one for each adapter, from its first use until it is removed. */
#include <linux/seq_file.h>
#include <linux/shrinker.h>

#include "mr/pool.h"

static DEFINE_MUTEX(rdsx_pools_mutex);
static LIST_HEAD(rdsx_pools);
static struct shrinker *rdsx_shrinker;

static void rdsx_mr_pool_evict(struct rdsx_device_user *user)
{
	struct rdsx_mr_pool *pool = container_of(user, struct rdsx_mr_pool, user);

	spin_lock_bh(&pool->lock);
	WRITE_ONCE(pool->gone, true);
	rdsx_reg_qp_break(pool);
	rdsx_mr_gc_wake_in(pool, 0);
	spin_unlock_bh(&pool->lock);
	wake_up_all(&pool->changed);
}

static void rdsx_mr_pool_set_limits(struct rdsx_mr_pool *pool, const struct rdsx_device *device)
{
	/*
	 * The small sizes are one page over a common length, for a buffer that is not aligned.
	 * The large ones each fill a page list of some order, which mlx5 needs in one piece.
	 */
	static const u32 class_bytes[] = {
		SZ_8K + 1, SZ_128K + 1, SZ_1M + 1, SZ_2M, SZ_4M, SZ_8M, RDSX_PIN_MAX_BYTES,
		RDSX_PIN_MAX_BYTES + 1,
	};
	const struct ib_device_attr *attr = &device->attr;
	u32 most = attr->max_fast_reg_page_list_len;
	int class;

	BUILD_BUG_ON(ARRAY_SIZE(class_bytes) != RDSX_REGION_CLASSES);
	if (!(attr->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS))
		most = 0;
	for (class = 0; class < RDSX_REGION_CLASSES; class++)
		pool->class_pages[class] = min_t(u32, PFN_UP(class_bytes[class]), most);

	pool->limits.region_pages = pool->class_pages[RDSX_REGION_CLASSES - 1];
	pool->limits.max_bytes = clamp_t(u32, pool->limits.region_pages << PAGE_SHIFT, SZ_1M,
					 RDSX_PIN_MAX_BYTES);
	pool->reads_outlast_keys = device->quirks & RDSX_QUIRK_READS_OUTLAST_KEYS;
	if (attr->atomic_cap == IB_ATOMIC_NONE)
		return;
	pool->remote_atomic = device->quirks & RDSX_QUIRK_TRY_REMOTE_ATOMIC ?
			      RDSX_REMOTE_ATOMIC_UNTRIED : RDSX_REMOTE_ATOMIC_YES;
	pool->limits.atomics = !(device->quirks & RDSX_QUIRK_NO_ATOMICS);
	pool->limits.masked_atomics = attr->masked_atomic_cap != IB_ATOMIC_NONE &&
				      (device->quirks & RDSX_QUIRK_MASKED_ATOMICS);
}

static void rdsx_shard_init(struct rdsx_shard *shard, struct rdsx_mr_pool *pool)
{
	int i;

	shard->pool = pool;
	spin_lock_init(&shard->lock);
	for (i = 0; i < RDSX_REGION_STATES; i++)
		INIT_LIST_HEAD(&shard->lists[i]);
	for (i = 0; i < RDSX_REGION_CLASSES; i++)
		INIT_LIST_HEAD(&shard->clean[i]);
	INIT_LIST_HEAD(&shard->lost);
	hash_init(shard->reusable);
}

static struct rdsx_mr_pool *rdsx_mr_pool_create(struct rdsx_device *device)
{
	struct rdsx_mr_pool *pool = kvzalloc(sizeof(*pool), GFP_KERNEL);
	int i;

	if (!pool)
		return ERR_PTR(-ENOMEM);

	kref_init(&pool->kref);
	rdsx_mr_pool_set_limits(pool, device);
	init_rwsem(&pool->verbs_sem);
	xa_init(&pool->by_key);
	init_waitqueue_head(&pool->changed);
	rdsx_mr_gc_init(&pool->gc);
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->queues);
	INIT_WORK(&pool->reg_qp.work, rdsx_reg_qp_work);
	pool->nr_shards = 1;
	for (i = 0; i < RDSX_SHARDS; i++)
		rdsx_shard_init(&pool->shards[i], pool);

	pool->user.evict = rdsx_mr_pool_evict;
	if (rdsx_device_attach(&pool->user, device->ib, device->net)) {
		kvfree(pool);
		return ERR_PTR(-ENODEV);
	}
	list_add_tail(&pool->node, &rdsx_pools);
	return pool;
}

/* For a caller that is attached to @device. Returns -ENOMEM or -ENODEV as a pointer. */
struct rdsx_mr_pool *rdsx_mr_pool_get(struct rdsx_device *device)
{
	struct rdsx_mr_pool *pool;

	mutex_lock(&rdsx_pools_mutex);
	list_for_each_entry(pool, &rdsx_pools, node) {
		if (pool->user.device == device)
			goto found;
	}
	pool = rdsx_mr_pool_create(device);
found:
	if (!IS_ERR(pool))
		kref_get(&pool->kref);
	mutex_unlock(&rdsx_pools_mutex);
	return pool;
}

/* Under RCU, or with a reference. */
bool rdsx_mr_pool_tryget(struct rdsx_mr_pool *pool)
{
	return kref_get_unless_zero(&pool->kref);
}

static void rdsx_mr_pool_free(struct kref *kref)
{
	struct rdsx_mr_pool *pool = container_of(kref, struct rdsx_mr_pool, kref);
	struct rdsx_shard *shard;

	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++)
		rdsx_region_keys_free(&shard->lost);
	kvfree_rcu(pool, rcu);
}

void rdsx_mr_pool_put(struct rdsx_mr_pool *pool)
{
	kref_put(&pool->kref, rdsx_mr_pool_free);
}

/* The GC's last step, once the pool of a departing adapter is empty. */
void rdsx_mr_pool_retire(struct rdsx_mr_pool *pool)
{
	mutex_lock(&rdsx_pools_mutex);
	list_del(&pool->node);
	mutex_unlock(&rdsx_pools_mutex);

	rdsx_device_detach(&pool->user);
	rdsx_mr_pool_put(pool);
}

bool rdsx_mr_pool_gone(const struct rdsx_mr_pool *pool)
{
	return READ_ONCE(pool->gone);
}

const struct rdsx_mr_limits *rdsx_mr_pool_limits(const struct rdsx_mr_pool *pool)
{
	return &pool->limits;
}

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

/* Whether a freed region that still has its pages meets @match. Takes the shards' locks. */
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

/* Has the GC destroy idle regions. Does not sleep. */
void rdsx_mr_pool_shrink(struct rdsx_mr_pool *pool, enum rdsx_shrink which)
{
	spin_lock_bh(&pool->lock);
	pool->shrink = max(pool->shrink, which);
	rdsx_mr_gc_wake_in(pool, 0);
	spin_unlock_bh(&pool->lock);
}

static void rdsx_mr_pool_show(struct rdsx_mr_pool *pool, struct seq_file *file)
{
	static const char * const buckets[RDSX_HISTOGRAM_BUCKETS] = {
		"100us", "1ms", "10ms", "100ms", "1s", "longer"
	};
	struct rdsx_pool_stats stats = rdsx_pool_stats(pool);
	const u32 *count = stats.counts;
	int i;

	seq_printf(file, "device=%s clean=%u registering=%u in_use=%u dirty=%u ",
		   pool->user.device->ib->name, count[RDSX_REGION_CLEAN],
		   count[RDSX_REGION_REGISTERING], count[RDSX_REGION_IN_USE],
		   count[RDSX_REGION_GRACE] + count[RDSX_REGION_DIRTY]);
	seq_printf(file, "invalidating=%u drop=%u retired=%u pinned_pages=%zu private_qp=%s",
		   count[RDSX_REGION_INVALIDATING], count[RDSX_REGION_DROP],
		   count[RDSX_REGION_RETIRED], stats.pinned_pages,
		   READ_ONCE(pool->reg_qp.queue) ? "up" : "down");
	for (i = 0; i < RDSX_HISTOGRAM_BUCKETS; i++)
		seq_printf(file, " inval_%s=%llu", buckets[i], stats.histogram[i]);
	seq_putc(file, '\n');
}

void rdsx_mr_pools_show(const struct net *net, struct seq_file *file)
{
	struct rdsx_mr_pool *pool;

	mutex_lock(&rdsx_pools_mutex);
	list_for_each_entry(pool, &rdsx_pools, node) {
		if (net_eq(pool->user.device->net, net))
			rdsx_mr_pool_show(pool, file);
	}
	mutex_unlock(&rdsx_pools_mutex);
}

static void rdsx_mr_pools_visit(const struct net *net, void (*visit)(struct rdsx_mr_pool *pool))
{
	struct rdsx_mr_pool *pool;

	mutex_lock(&rdsx_pools_mutex);
	list_for_each_entry(pool, &rdsx_pools, node) {
		if (net_eq(pool->user.device->net, net))
			visit(pool);
	}
	mutex_unlock(&rdsx_pools_mutex);
}

static void rdsx_mr_pool_reset(struct rdsx_mr_pool *pool)
{
	spin_lock_bh(&pool->lock);
	if (pool->reg_qp.queue)
		rdsx_reg_qp_break(pool);
	spin_unlock_bh(&pool->lock);
}

/* Destroys the registration QPs. */
void rdsx_mr_pools_reset(const struct net *net)
{
	rdsx_mr_pools_visit(net, rdsx_mr_pool_reset);
}

static void rdsx_mr_pool_flush(struct rdsx_mr_pool *pool)
{
	rdsx_mr_pool_shrink(pool, RDSX_SHRINK_DIRTY);
}

void rdsx_mr_pools_flush(const struct net *net)
{
	rdsx_mr_pools_visit(net, rdsx_mr_pool_flush);
}

/* Counts the idle regions; with @shrink, has the GCs give them back. */
static unsigned long rdsx_pools_idle(bool shrink)
{
	struct rdsx_mr_pool *pool;
	unsigned long count = 0;

	if (!mutex_trylock(&rdsx_pools_mutex))
		return 0;
	list_for_each_entry(pool, &rdsx_pools, node) {
		struct rdsx_pool_stats stats = rdsx_pool_stats(pool);

		count += stats.counts[RDSX_REGION_CLEAN] + stats.counts[RDSX_REGION_RETIRED] +
			 stats.counts[RDSX_REGION_DIRTY];
		if (shrink)
			rdsx_mr_pool_flush(pool);
	}
	mutex_unlock(&rdsx_pools_mutex);
	return count;
}

static unsigned long rdsx_shrinker_count(struct shrinker *shrinker, struct shrink_control *control)
{
	return rdsx_pools_idle(false);
}

/* Destroying an MR talks to the adapter and may allocate, so reclaim does not wait for it. */
static unsigned long rdsx_shrinker_scan(struct shrinker *shrinker, struct shrink_control *control)
{
	rdsx_pools_idle(true);
	return SHRINK_STOP;
}

int __init rdsx_mr_init(void)
{
	rdsx_shrinker = rdsx_shrinker_create("rdsx-mr", rdsx_shrinker_count, rdsx_shrinker_scan);
	return rdsx_shrinker ? 0 : -ENOMEM;
}

/* After the devices have gone, and with them the pools. */
void rdsx_mr_exit(void)
{
	shrinker_free(rdsx_shrinker);
	rdsx_pins_flush();
}
