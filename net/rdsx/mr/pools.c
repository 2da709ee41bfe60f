// SPDX-License-Identifier: GPL-2.0-only
/* The pools: one for each adapter from its first use on, and one for regions that have none. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "mr/pool.h"

static DEFINE_MUTEX(rdsx_pools_mutex);
static LIST_HEAD(rdsx_pools);
static struct rdsx_mr_pool *rdsx_software_pool;

static void rdsx_mr_pool_evict(struct rdsx_device_user *user)
{
	struct rdsx_mr_pool *pool = container_of(user, struct rdsx_mr_pool, user);
	struct rdsx_shard *shard;

	spin_lock_bh(&pool->lock);
	WRITE_ONCE(pool->gone, true);
	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++)
		rdsx_reg_qp_break(&shard->reg_qp);
	rdsx_pool_wake_in(pool, 0);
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
	shard->reg_qp.pool = pool;
	shard->reg_qp.vector = shard - pool->shards;
	INIT_WORK(&shard->reg_qp.work, rdsx_reg_qp_work);
	INIT_DELAYED_WORK(&shard->gc, rdsx_mr_gc_work);
	spin_lock_init(&shard->lock);
	for (i = 0; i < RDSX_REGION_STATES; i++)
		INIT_LIST_HEAD(&shard->lists[i]);
	for (i = 0; i < RDSX_REGION_CLASSES; i++)
		INIT_LIST_HEAD(&shard->clean[i]);
	hash_init(shard->reusable);
}

/* Destroys all MRs and lets go of the adapter: @pool has no QP left by which a peer reaches one. */
static void rdsx_mr_pool_retire(struct rdsx_mr_pool *pool)
{
	struct rdsx_shard *shard;

	spin_lock_bh(&pool->work.lock);
	WRITE_ONCE(pool->work.retired, true);
	spin_unlock_bh(&pool->work.lock);

	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++)
		cancel_work_sync(&shard->reg_qp.work);
	down_write(&pool->verbs_sem);
	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++)
		rdsx_mr_gc_detach(shard);
	up_write(&pool->verbs_sem);
	/* With no QP to wait for, each run ends a batch: the one that was out, and the next. */
	rdsx_fence_run(pool);
	rdsx_fence_run(pool);
	cancel_delayed_work(&pool->work.work);

	rdsx_trim_cancel(&pool->trim);
	mutex_lock(&rdsx_pools_mutex);
	list_del(&pool->node);
	mutex_unlock(&rdsx_pools_mutex);
	rdsx_device_detach(&pool->user);
	rdsx_pool_drop_hold(pool);
}

static void rdsx_mr_pool_work(struct work_struct *work)
{
	struct rdsx_mr_pool *pool = container_of(to_delayed_work(work), struct rdsx_mr_pool,
						 work.work);
	bool gone, unreachable;

	spin_lock_bh(&pool->work.lock);
	WRITE_ONCE(pool->work.due, 0);
	spin_unlock_bh(&pool->work.lock);

	spin_lock_bh(&pool->lock);
	gone = pool->gone;
	unreachable = list_empty(&pool->queues);
	rdsx_reg_qps_watch(pool);
	spin_unlock_bh(&pool->lock);

	if (gone && unreachable)
		rdsx_mr_pool_retire(pool);
	else if (!gone && pool->reads_outlast_keys)
		rdsx_fence_run(pool);
}

/* The GCs do the work, and enlist again if idle regions are left. */
static bool rdsx_mr_pool_trim(struct rdsx_trim *trim, bool pressure)
{
	rdsx_mr_pool_shrink(container_of(trim, struct rdsx_mr_pool, trim),
			    pressure ? RDSX_SHRINK_DIRTY : RDSX_SHRINK_NONE);
	return false;
}

static struct rdsx_mr_pool *rdsx_mr_pool_alloc(u32 nr_by_port)
{
	struct rdsx_mr_pool *pool = kvzalloc(sizeof(*pool), GFP_KERNEL);
	int i;

	if (!pool)
		return NULL;

	kref_init(&pool->kref);
	atomic_set(&pool->holds, 1);
	init_rwsem(&pool->verbs_sem);
	xa_init_flags(&pool->by_key, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_BH);
	init_waitqueue_head(&pool->changed);
	INIT_DELAYED_WORK(&pool->work.work, rdsx_mr_pool_work);
	spin_lock_init(&pool->work.lock);
	rdsx_trim_init(&pool->trim, rdsx_mr_pool_trim);
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->queues);
	pool->nr_by_port = nr_by_port;
	pool->nr_shards = nr_by_port;
	for (i = 0; i < RDSX_SHARDS; i++)
		rdsx_shard_init(&pool->shards[i], pool);
	return pool;
}

static struct rdsx_mr_pool *rdsx_mr_pool_create(struct rdsx_device *device)
{
	u32 nr_by_port = min_t(u32, device->nr_pollers, RDSX_SHARDS_BY_PORT);
	struct rdsx_mr_pool *pool = rdsx_mr_pool_alloc(nr_by_port);

	if (!pool)
		return ERR_PTR(-ENOMEM);
	rdsx_mr_pool_set_limits(pool, device);
	pool->net = device->net;
	if (rdsx_pool_take_tag(pool)) {
		pr_warn_ratelimited("%s is not used: regions of %d other adapters are left\n",
				    device->ib->name, RDSX_TAG_SOFTWARE);
		kvfree(pool);
		return ERR_PTR(-ENOMEM);
	}

	pool->user.evict = rdsx_mr_pool_evict;
	if (rdsx_device_attach(&pool->user, device->ib, device->net)) {
		rdsx_pool_drop_tag(pool);
		return ERR_PTR(-ENODEV);
	}
	pool->serial = rdsx_new_serial();
	list_add_tail(&pool->node, &rdsx_pools);
	return pool;
}

static struct rdsx_mr_pool *rdsx_software_pool_create(void)
{
	struct rdsx_mr_pool *pool = rdsx_mr_pool_alloc(1);

	if (!pool)
		return NULL;
	pool->limits = (struct rdsx_mr_limits){
		.region_pages = PFN_UP(RDSX_PIN_MAX_BYTES) + 1,
		.max_bytes = RDSX_PIN_MAX_BYTES,
	};
	pool->work.retired = true;
	pool->shards->detached = true;
	rdsx_pool_take_tag(pool);
	return pool;
}

/* The pool of regions that only the CPU serves, referenced; or -ENOMEM as a pointer. Sleeps. */
struct rdsx_mr_pool *rdsx_software_pool_get(void)
{
	struct rdsx_mr_pool *pool;

	mutex_lock(&rdsx_pools_mutex);
	rdsx_software_pool = rdsx_software_pool ?: rdsx_software_pool_create();
	pool = rdsx_software_pool;
	mutex_unlock(&rdsx_pools_mutex);
	if (!pool)
		return ERR_PTR(-ENOMEM);
	kref_get(&pool->kref);
	return pool;
}

/* Frees the software pool, at module unload. */
void rdsx_mr_pools_exit(void)
{
	if (rdsx_software_pool)
		rdsx_pool_drop_tag(rdsx_software_pool);
}

/*
 * Returns the pool of @device, created on first use, with a reference for the caller; or -ENOMEM or
 * -ENODEV as a pointer. The caller is attached to @device. Sleeps.
 */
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

/* Calls @visit with a report on each pool of @net, under the mutex of the pool list. Sleeps. */
void rdsx_mr_pools_report(const struct net *net,
			  void (*visit)(void *arg, const struct rdsx_pool_report *pool), void *arg)
{
	struct rdsx_pool_report report;
	struct rdsx_mr_pool *pool;

	mutex_lock(&rdsx_pools_mutex);
	list_for_each_entry(pool, &rdsx_pools, node) {
		if (!net_eq(pool->user.device->net, net))
			continue;
		report.serial = pool->serial;
		report.device = pool->user.device->ib->name;
		report.stats = rdsx_pool_stats(pool);
		report.has_reg_qp = READ_ONCE(rdsx_first_reg_qp(pool)->queue);
		visit(arg, &report);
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
	struct rdsx_shard *shard;

	spin_lock_bh(&pool->lock);
	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++) {
		if (shard->reg_qp.queue)
			rdsx_reg_qp_break(&shard->reg_qp);
	}
	spin_unlock_bh(&pool->lock);
}

/* Has the registration QPs of @net destroyed; they are rebuilt on demand. Sleeps. */
void rdsx_mr_pools_reset(const struct net *net)
{
	rdsx_mr_pools_visit(net, rdsx_mr_pool_reset);
}

static void rdsx_mr_pool_flush(struct rdsx_mr_pool *pool)
{
	rdsx_mr_pool_shrink(pool, RDSX_SHRINK_DIRTY);
}

/* Has the GCs destroy the clean, retired and dirty MRs of @net. May sleep, but not for them. */
void rdsx_mr_pools_flush(const struct net *net)
{
	rdsx_mr_pools_visit(net, rdsx_mr_pool_flush);
}
