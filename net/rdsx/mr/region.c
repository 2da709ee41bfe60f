// SPDX-License-Identifier: GPL-2.0-only
/* One region: its MR, its pages and its place in its shard's lists. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <trace/events/rdsx.h>

#include "mr/pool.h"

static const char * const rdsx_region_state_names[] = {
	[RDSX_REGION_CLEAN]		= "clean",
	[RDSX_REGION_RETIRED]		= "retired",
	[RDSX_REGION_REGISTERING]	= "registering",
	[RDSX_REGION_IN_USE]		= "in-use",
	[RDSX_REGION_GRACE]		= "grace",
	[RDSX_REGION_DIRTY]		= "dirty",
	[RDSX_REGION_INVALIDATING]	= "invalidating",
	[RDSX_REGION_DROP]		= "drop",
};

static struct rdsx_device *rdsx_region_device(const struct rdsx_region *region)
{
	return region->shard->pool->user.device;
}

static void rdsx_region_link(struct rdsx_region *region, enum rdsx_region_state state)
{
	struct rdsx_shard *shard = region->shard;

	trace_rdsx_region_state(region->key, region->pin ? region->pin->len : 0,
				rdsx_region_state_names[state]);
	region->state = state;
	region->since = jiffies;
	shard->stats.counts[state]++;
	list_add_tail(&region->node, state == RDSX_REGION_CLEAN ? &shard->clean[region->class] :
								  &shard->lists[state]);
	if (state == RDSX_REGION_DIRTY) {
		hash_add(shard->reusable, &region->reuse_node, region->user_addr);
		shard->dirty_bytes += region->pin->len;
	}
}

static void rdsx_region_unlink(struct rdsx_region *region)
{
	hash_del(&region->reuse_node);
	if (region->state == RDSX_REGION_IN_USE)
		rdsx_user_uncharge(region->user, RDSX_SHARE_REGIONS, 1);
	if (region->state == RDSX_REGION_DIRTY)
		region->shard->dirty_bytes -= region->pin->len;
	list_del(&region->node);
	region->shard->stats.counts[region->state]--;
}

/*
 * Moves @region to @state and its list; a dropped region stays dropped. Leaving IN_USE uncharges
 * its user. Every change of state goes through here. The caller holds the shard's lock.
 */
void rdsx_region_move(struct rdsx_region *region, enum rdsx_region_state state)
{
	lockdep_assert_held(&region->shard->lock);

	/* Invariant 4. Dropping a region twice is no mistake. */
	WARN_ON_ONCE(region->state == RDSX_REGION_DROP && state == RDSX_REGION_IN_USE);
	if (region->state == RDSX_REGION_DROP)
		return;
	if (state == RDSX_REGION_DROP && region->valid)
		rdsx_count(mr_dropped);
	rdsx_region_unlink(region);
	rdsx_region_link(region, state);
}

/* The region that has the MR @id of @owner, whoever owns it now; or NULL. Under RCU. */
struct rdsx_region *rdsx_owner_region(const struct rdsx_mr_owner *owner, unsigned long id)
{
	struct rdsx_mr_pool *pool = rdsx_pool_find(owner->net, id >> RDSX_TAG_SHIFT);

	return pool ? xa_load(&pool->by_key, (id & GENMASK(RDSX_TAG_SHIFT - 1, 0)) - 1) : NULL;
}

/*
 * Returns the region of @net that is in use with @cookie, and takes the lock of its shard and the
 * RCU read lock; or returns NULL. Does not sleep.
 */
struct rdsx_region *rdsx_region_lock(const struct net *net, u64 cookie)
{
	struct rdsx_region *region = NULL;
	struct rdsx_mr_pool *pool;

	rcu_read_lock();
	pool = rdsx_pool_find(net, rdsx_cookie_tag(cookie));
	if (pool)
		region = xa_load(&pool->by_key, rdsx_key_index(cookie));
	if (region) {
		spin_lock_bh(&region->shard->lock);
		if (region->state == RDSX_REGION_IN_USE && region->key == lower_32_bits(cookie) &&
		    region->owner->net == net) {
			/* sparse cannot follow locks that depend on a result. */
			__release(&region->shard->lock);
			__release(RCU);
			return region;
		}
		spin_unlock_bh(&region->shard->lock);
	}
	rcu_read_unlock();
	return NULL;
}

/* Undoes rdsx_region_lock(), even if @region has been freed since. */
void rdsx_region_unlock(struct rdsx_region *region)
{
	__acquire(RCU);
	__acquire(&region->shard->lock);
	spin_unlock_bh(&region->shard->lock);
	rcu_read_unlock();
}

/*
 * Allocates a region and its MR of size @class. Returns it in state REGISTERING, which reserves it
 * for the caller; or -ENOMEM, or -ENOSPC at mr_max. Sleeps; verbs_sem is held for reading.
 */
struct rdsx_region *rdsx_region_create(struct rdsx_shard *shard, u8 class)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_region *region;
	int err;

	if (!rdsx_pool_count_region(pool))
		return ERR_PTR(-ENOSPC);
	region = kzalloc(sizeof(*region), GFP_KERNEL);
	if (!region)
		goto uncount;
	region->shard = shard;
	region->class = class;
	region->mr = rdsx_verbs_alloc_mr(pool->user.device, pool->class_pages[class]);
	if (IS_ERR(region->mr))
		goto free_region;
	/* Start at a random key, so that a stale one for this MR index is unlikely to match. */
	ib_update_fast_reg_key(region->mr, get_random_u8());
	region->keys_left = U8_MAX;
	region->key = region->mr->rkey;
	xa_lock_bh(&pool->by_key);
	err = xa_err(__xa_store(&pool->by_key, rdsx_key_index(region->key), region, GFP_KERNEL));
	xa_unlock_bh(&pool->by_key);
	if (err)
		goto dereg_mr;

	spin_lock_bh(&shard->lock);
	rdsx_region_link(region, RDSX_REGION_REGISTERING);
	spin_unlock_bh(&shard->lock);
	rdsx_count(mr_created);
	return region;

dereg_mr:
	rdsx_verbs_dereg_mr(region->mr);
free_region:
	kfree(region);
uncount:
	rdsx_pool_drop_hold(pool);
	return ERR_PTR(-ENOMEM);
}

/*
 * Makes a region of the software pool, which owns @pin. Returns it in state REGISTERING; or NULL
 * without memory, or at mr_max. Sleeps.
 */
struct rdsx_region *rdsx_region_create_bare(struct rdsx_shard *shard, struct rdsx_pin *pin)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_region *region;
	u32 index;

	if (!rdsx_pool_count_region(pool))
		return NULL;
	region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	if (region)
		region->shard = shard;
	if (!region || xa_alloc_cyclic_bh(&pool->by_key, &index, region,
					  XA_LIMIT(1, rdsx_key_index(U32_MAX)), &pool->next_index,
					  GFP_KERNEL) < 0) {
		kfree(region);
		rdsx_pool_drop_hold(pool);
		return NULL;
	}

	spin_lock_bh(&shard->lock);
	region->key = index << 8 | get_random_u8();
	region->pin = pin;
	shard->stats.pinned_pages += pin->nr_pages;
	rdsx_region_link(region, RDSX_REGION_REGISTERING);
	spin_unlock_bh(&shard->lock);
	return region;
}

/* Prepares the MR's page list for a REG_MR. */
static int rdsx_region_list_pages(struct rdsx_region *region, struct rdsx_pin *pin)
{
	struct ib_mr *mr = region->mr;
	int taken = rdsx_verbs_map_mr_sg(mr, pin->sg, pin->nr_mapped, NULL);

	if (taken != pin->nr_mapped || mr->length != pin->len)
		return taken == -ENOMEM ? taken : -EMSGSIZE;
	mr->iova = rdsx_region_iova(region);
	return 0;
}

/*
 * Prepares a region for another REG_MR of the same pages. The page list is rebuilt only if the
 * driver spoils it, since on some adapters the old key still uses it. Called under verbs_sem by the
 * registering task. Returns 0, -ENOMEM or -EMSGSIZE.
 */
int rdsx_region_reuse_pages(struct rdsx_region *region)
{
	if (!(rdsx_region_device(region)->quirks & RDSX_QUIRK_SPOILS_PAGE_LIST))
		return 0;
	return rdsx_region_list_pages(region, region->pin);
}

/* Lengthens the list of @pin by @head and @tail bytes, both as the CPU and the adapter see it. */
static void rdsx_pin_resize(struct rdsx_pin *pin, int head, int tail)
{
	pin->sg->offset -= head;
	pin->sg->length += head;
	pin->sg[pin->nr_sg - 1].length += tail;
	if (!pin->nr_mapped)
		return;
	sg_dma_address(pin->sg) -= head;
	/* Without this option the two lengths are one field. */
	if (IS_ENABLED(CONFIG_NEED_SG_DMA_LENGTH)) {
		sg_dma_len(pin->sg) += head;
		sg_dma_len(&pin->sg[pin->nr_mapped - 1]) += tail;
	}
}

/*
 * DMA-maps the whole pages of @pin, which has one range, and then narrows its list to that range
 * again. An MR needs each byte at its own offset in the page, which a bounce buffer keeps only for
 * whole pages. And a sync must cover only the range, or it would overwrite the bytes around it.
 */
static int rdsx_pin_map_pages(struct rdsx_pin *pin, struct rdsx_device *device)
{
	int head = pin->sg->offset, tail = offset_in_page(-(head + pin->len));

	rdsx_pin_resize(pin, head, tail);
	pin->nr_mapped = rdsx_verbs_map_sg(device, pin->sg, pin->nr_sg, DMA_BIDIRECTIONAL);
	rdsx_pin_resize(pin, -head, -tail);
	return pin->nr_mapped ? 0 : -ENOMEM;
}

/* Undoes rdsx_pin_map_pages(), without a sync. The list is of no further use. */
static void rdsx_pin_unmap_pages(struct rdsx_pin *pin, struct rdsx_device *device)
{
	rdsx_pin_resize(pin, pin->sg->offset, offset_in_page(-(pin->sg->offset + pin->len)));
	rdsx_verbs_unmap_sg(device, pin->sg, pin->nr_sg, DMA_BIDIRECTIONAL);
	pin->nr_mapped = 0;
}

/*
 * DMA-maps @pin and loads it into the MR of a region with no valid key (invariant 3). On success
 * the region owns @pin. Called under verbs_sem by the registering task; takes the shard's lock.
 * Returns 0, -ENOMEM, or -EMSGSIZE if the MR cannot hold the pages.
 */
int rdsx_region_set_pages(struct rdsx_region *region, struct rdsx_pin *pin)
{
	struct rdsx_device *device = rdsx_region_device(region);
	struct rdsx_shard *shard = region->shard;
	int err;

	if (WARN_ON_ONCE(region->valid))
		return -EINVAL;
	err = rdsx_pin_map_pages(pin, device);
	if (err)
		return err;
	err = rdsx_region_list_pages(region, pin);
	if (err) {
		rdsx_pin_unmap_pages(pin, device);
		return err;
	}
	rdsx_count(mr_dma_mapped);

	spin_lock_bh(&shard->lock);
	region->pin = pin;
	region->cpu_owns = false;
	shard->stats.pinned_pages += pin->nr_pages;
	spin_unlock_bh(&shard->lock);
	return 0;
}

/* DMA-syncs the region's pages for the CPU, or else for the adapter. Under the shard's lock. */
void rdsx_region_sync(struct rdsx_region *region, bool for_cpu)
{
	/* A bounce buffer must not bring back older bytes where no peer can have written. */
	if (region->mr && (!for_cpu || (region->access & RDSX_ACCESS_WRITE)))
		rdsx_verbs_sync_sg(rdsx_region_device(region), region->pin->sg, region->pin->nr_sg,
				   DMA_BIDIRECTIONAL, for_cpu);
	region->cpu_owns = for_cpu;
}

/*
 * Moves the charge for a freed region's @pin from RLIMIT_MEMLOCK to the pool, which bears up to
 * 1/16 of RAM. Otherwise pins that wait for a peer would cap the program's registration rate. The
 * caller holds the lock of the region's shard.
 */
void rdsx_pool_uncharge(struct rdsx_mr_pool *pool, struct rdsx_pin *pin)
{
	if (!pin->charged || pin->parent)
		return;
	if (atomic_long_add_return(pin->nr_pages, &pool->uncharged_pages) > totalram_pages() / 16) {
		atomic_long_sub(pin->nr_pages, &pool->uncharged_pages);
		return;
	}
	rdsx_memlock_uncharge(pin->mm, pin->nr_pages);
	pin->charged = false;
}

/*
 * DMA-unmaps and releases @pin, which the adapter must be done with. There is no sync for the CPU,
 * because the program may have reused the pages. Does not sleep.
 */
void rdsx_pool_unpin(struct rdsx_mr_pool *pool, struct rdsx_pin *pin)
{
	rdsx_pin_unmap_pages(pin, pool->user.device);
	if (!pin->charged)
		atomic_long_sub(pin->nr_pages, &pool->uncharged_pages);
	rdsx_pin_release(pin);
}

/*
 * Takes the mapped @pin of a region whose key is dead, and returns the batch that will release
 * it. Under the lock of the region's shard.
 */
static unsigned long rdsx_fence_add(struct rdsx_mr_pool *pool, struct rdsx_pin *pin)
{
	unsigned long batch;

	spin_lock(&pool->lock);
	__llist_add(&pin->node, &pool->fence.waiting);
	batch = pool->fence.batches_begun + 1;
	rdsx_pool_wake_in(pool, RDSX_FENCE_DELAY);
	spin_unlock(&pool->lock);
	return batch;
}

/* Releases the region's pin, on siw after a fence. Its key must be invalid (invariant 1). */
static void rdsx_region_put_pages(struct rdsx_region *region)
{
	struct rdsx_mr_pool *pool = region->shard->pool;
	struct rdsx_pin *pin = region->pin;

	if (pin) {
		region->shard->stats.pinned_pages -= pin->nr_pages;
		region->pin = NULL;
		if (pool->reads_outlast_keys) {
			rdsx_pool_uncharge(pool, pin);
			region->fence_batch = rdsx_fence_add(pool, pin);
		} else {
			rdsx_pool_unpin(pool, pin);
		}
	}
	if (wq_has_sleeper(&pool->changed))
		wake_up_all(&pool->changed);
}

/*
 * Releases the pages of a region whose key is invalid, and makes it clean, or retired if it has no
 * keys left. Not for a dropped region. The caller holds the shard's lock.
 */
void rdsx_region_clean(struct rdsx_region *region)
{
	rdsx_region_move(region, region->keys_left ? RDSX_REGION_CLEAN : RDSX_REGION_RETIRED);
	rdsx_region_put_pages(region);
	rdsx_trim_enlist(&region->shard->pool->trim);
}

/*
 * Frees a region that has no MR, and releases its pages. Under the shard's lock and RCU, which from
 * then on is all that keeps the region, and may be all that keeps its pool.
 */
void rdsx_region_end_bare(struct rdsx_region *region)
{
	struct rdsx_shard *shard = region->shard;

	rdsx_region_move(region, RDSX_REGION_DROP);
	rdsx_region_unlink(region);
	xa_lock(&shard->pool->by_key);
	__xa_erase(&shard->pool->by_key, rdsx_key_index(region->key));
	xa_unlock(&shard->pool->by_key);
	shard->stats.pinned_pages -= region->pin->nr_pages;
	rdsx_pin_release(region->pin);
	region->pin = NULL;
	kfree_rcu(region, rcu);
	rdsx_pool_drop_hold(shard->pool);
}

static int rdsx_region_dereg_mr(struct rdsx_region *region)
{
	int err = rdsx_verbs_try(rdsx_verbs_dereg_mr(region->mr));

	if (err)
		pr_err_ratelimited("%s cannot destroy a region (%d): its pages stay pinned\n",
				   rdsx_region_device(region)->ib->name, err);
	return err;
}

/*
 * Takes the MR and the DMA mapping from a region that was in use when its adapter went. Its owner
 * may be freeing it, which while it has an MR only drops it. For the GC, with no spinlock held.
 */
void rdsx_region_detach(struct rdsx_region *region)
{
	struct rdsx_shard *shard = region->shard;
	int err = rdsx_region_dereg_mr(region);

	rcu_read_lock();
	spin_lock_bh(&shard->lock);
	/* A WRITE may have landed since the last sync, unless its owner has the pages back. */
	if (region->state == RDSX_REGION_IN_USE)
		rdsx_region_sync(region, true);
	rdsx_pin_unmap_pages(region->pin, rdsx_region_device(region));
	region->pin->unfenced |= !!err;
	region->mr = NULL;
	region->valid = false;
	if (region->state == RDSX_REGION_DROP)
		rdsx_region_end_bare(region);
	else
		list_move_tail(&region->node, &shard->lists[RDSX_REGION_IN_USE]);
	spin_unlock_bh(&shard->lock);
	rcu_read_unlock();
	wake_up_all(&shard->pool->changed);
	rdsx_count(mr_destroyed);
	rdsx_count(mr_outlived_adapter);
}

/*
 * Deregisters the MR of a dropped region that is in no chain (invariant 2), and frees the region.
 * If the adapter refuses, the key may still be valid: the GC tries again, and leaks the pages if
 * the adapter is removed first. Called by the GC with no spinlock held; sleeps.
 */
void rdsx_region_destroy(struct rdsx_region *region)
{
	struct rdsx_shard *shard = region->shard;
	struct rdsx_mr_pool *pool = shard->pool;
	int err;

	if (WARN_ON_ONCE(region->chain))
		return;
	err = rdsx_region_dereg_mr(region);
	if (err && !READ_ONCE(pool->work.retired)) {
		spin_lock_bh(&shard->lock);
		rdsx_mr_gc_wake_in(shard, HZ);
		spin_unlock_bh(&shard->lock);
		return;
	}

	/* Only now, so that a closing owner finds the region for as long as its key may live. */
	xa_cmpxchg_bh(&pool->by_key, rdsx_key_index(region->key), region, NULL, 0);
	rdsx_pool_drop_hold(pool);
	spin_lock_bh(&shard->lock);
	rdsx_region_unlink(region);
	if (err && region->valid)
		region->pin->unfenced = true;
	rdsx_region_put_pages(region);
	spin_unlock_bh(&shard->lock);

	kfree_rcu(region, rcu);
	rdsx_count(mr_destroyed);
}
