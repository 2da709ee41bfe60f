// SPDX-License-Identifier: GPL-2.0-only
/*
 * Registering a region, in the caller's system call. The key is returned only
 * once its REG_MR has completed, so it works on any QP by the time that anyone
 * sees it. A send queue completes in order, so a link's is used only while it
 * is idle: no registration waits for a peer. Every wait here is bounded and
 * interruptible.
 */
#include <linux/sched/signal.h>

#include "mr/pool.h"

/* One on the link's QP, one on a registration QP that proves dead, one on its replacement. */
#define RDSX_REGISTER_ATTEMPTS	3

/* For how long a caller waits for freed regions to be let go, in jiffies. */
static long rdsx_drain_timeout(void)
{
	return rdsx_setting_jiffies(mr_grace_ms) + rdsx_setting_jiffies(mr_register_timeout_ms);
}

static bool rdsx_region_charged_to(const struct rdsx_region *region, const void *mm)
{
	return region->pin->mm == mm && region->pin->charged;
}

/*
 * Charges @pin as rdsx_pin_charge() does. Over the limit, it waits for the regions that the process
 * has freed in @net to be unpinned, and tries again. Sleeps; may return -ERESTARTSYS.
 */
int rdsx_regions_charge(const struct net *net, struct rdsx_pin *pin)
{
	struct rdsx_mr_pool *pool;

	if (!rdsx_pin_charge(pin))
		return 0;

	rdsx_for_each_pool(pool, net) {
		rdsx_pool_flush(pool, NULL);
		if (wait_event_interruptible_timeout(pool->changed, rdsx_mr_pool_gone(pool) ||
						     !rdsx_pool_has_freed(pool,
									  rdsx_region_charged_to,
									  pin->mm),
						     rdsx_drain_timeout()) < 0) {
			rdsx_mr_pool_put(pool);
			return -ERESTARTSYS;
		}
	}
	rdsx_pins_flush();
	return rdsx_pin_charge(pin);
}

/* A freed region that has the very pages of @pin, and so needs no new MR or mapping. */
static struct rdsx_region *rdsx_region_take_reusable(struct rdsx_shard *shard,
						     const struct rdsx_pin *pin,
						     const struct rdsx_map_request *request)
{
	u64 user_addr = request->range.addr;
	struct rdsx_region *region;

	spin_lock_bh(&shard->lock);
	hash_for_each_possible(shard->reusable, region, reuse_node, user_addr) {
		if (!region->keys_left || !region->pin->charged)
			continue;
		if (region->user_addr == user_addr && rdsx_pin_same(region->pin, pin)) {
			rdsx_region_move(region, RDSX_REGION_REGISTERING);
			rdsx_region_sync(region, false);
			region->reused = true;
			rdsx_count(mr_reused);
			break;
		}
	}
	spin_unlock_bh(&shard->lock);
	return region;
}

/* Takes the region that has been clean for longest, so that keys repeat as late as possible. */
static struct rdsx_region *rdsx_region_take_clean(struct rdsx_shard *shard, u8 class)
{
	struct rdsx_region *region;

	spin_lock_bh(&shard->lock);
	region = list_first_entry_or_null(&shard->clean[class], struct rdsx_region, node);
	if (region && !rdsx_fence_batch_ended(shard->pool, region->fence_batch))
		region = NULL;
	if (region)
		rdsx_region_move(region, RDSX_REGION_REGISTERING);
	spin_unlock_bh(&shard->lock);
	return region;
}

/* Returns a clean region of @class, a new one, or at the limit a larger one or -ENOSPC. */
static struct rdsx_region *rdsx_region_take(struct rdsx_shard *shard, u8 class)
{
	struct rdsx_region *region;

	region = rdsx_region_take_clean(shard, class) ?: rdsx_region_create(shard, class);
	while (region == ERR_PTR(-ENOSPC) && ++class < RDSX_REGION_CLASSES)
		region = rdsx_region_take_clean(shard, class) ?: region;
	return region;
}

static bool rdsx_pool_has_room(const struct rdsx_mr_pool *pool)
{
	return atomic_read(&pool->holds) <= rdsx_setting(mr_max);
}

/* Has the GC destroy or invalidate idle regions. Returns false if there are none to wait for. */
static bool rdsx_pool_make_room(struct rdsx_mr_pool *pool)
{
	struct rdsx_pool_stats stats = rdsx_pool_stats(pool);
	const u32 *count = stats.counts;

	if (count[RDSX_REGION_CLEAN] || count[RDSX_REGION_RETIRED])
		rdsx_mr_pool_shrink(pool, RDSX_SHRINK_CLEAN);
	else if (count[RDSX_REGION_GRACE] || count[RDSX_REGION_DIRTY])
		rdsx_pool_flush(pool, NULL);
	else
		return count[RDSX_REGION_INVALIDATING] || count[RDSX_REGION_DROP];
	return true;
}

static struct rdsx_region *rdsx_region_take_for(struct rdsx_shard *shard, u32 pages)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_region *region;
	unsigned long deadline;
	u8 class = 0;
	bool hope;

	while (pool->class_pages[class] < min(pages, pool->limits.region_pages))
		class++;

	region = rdsx_region_take(shard, class);
	if (region != ERR_PTR(-ENOSPC))
		return region;

	/* The idle regions may be another shard's, and others may take the room that they leave. */
	rdsx_count(mr_limit_reached);
	deadline = jiffies + rdsx_drain_timeout();
	do {
		hope = rdsx_pool_make_room(pool) || rdsx_pool_has_room(pool);
		if (hope && wait_event_interruptible_timeout(pool->changed,
							     rdsx_pool_has_room(pool), 1) < 0)
			return ERR_PTR(-ERESTARTSYS);
		region = rdsx_region_take(shard, class);
		if (region != ERR_PTR(-ENOSPC))
			return region;
	} while (hope && !rdsx_mr_pool_gone(pool) && time_before(jiffies, deadline));
	return ERR_PTR(-ENOMEM);
}

/* Undoes rdsx_region_prepare(), for a region that nothing was posted for. */
static void rdsx_region_put_back(struct rdsx_region *region)
{
	struct rdsx_shard *shard = region->shard;

	spin_lock_bh(&shard->lock);
	if (region->valid) {
		rdsx_region_move(region, RDSX_REGION_DIRTY);
		rdsx_mr_gc_note_dirty(shard, false);
	} else {
		rdsx_region_clean(region);
	}
	spin_unlock_bh(&shard->lock);
}

/* Returns a region in state REGISTERING that has the pages of @pin, which is consumed. */
static struct rdsx_region *rdsx_region_prepare(struct rdsx_shard *shard, struct rdsx_pin *pin,
					       const struct rdsx_map_request *request)
{
	struct rdsx_region *region = rdsx_region_take_reusable(shard, pin, request);
	int err;

	if (region) {
		err = rdsx_region_reuse_pages(region);
		if (err)
			goto put_back;
		goto unpin;
	}

	err = rdsx_regions_charge(request->owner->net, pin);
	region = err ? ERR_PTR(err) : rdsx_region_take_for(shard, pin->nr_pages);
	if (IS_ERR(region))
		goto unpin;

	region->user_addr = request->range.addr;
	err = rdsx_region_set_pages(region, pin);
	if (!err)
		return region;
put_back:
	rdsx_region_put_back(region);
	region = ERR_PTR(err);
unpin:
	rdsx_pin_destroy(pin, false);
	return region;
}

/*
 * Posts on the request's idle link, else on the first registration QP, else on any other QP. The
 * caller holds the locks of the shard and of the pool.
 */
static int rdsx_chain_post_anywhere(struct rdsx_chain *chain,
				    const struct rdsx_map_request *request)
{
	struct rdsx_mr_pool *pool = chain->shard->pool;
	struct rdsx_reg_qp *first = rdsx_first_reg_qp(pool);
	/* Asked for even when not needed now: it is where regions are invalidated. */
	bool coming = rdsx_reg_qp_request(first);
	struct rdsx_mr_queue *queue;

	if (pool->gone)
		return -ENODEV;
	if (request->link_idle && rdsx_chain_post(chain, request->queue))
		return 0;
	if (coming && !rdsx_reg_qp_late(pool))
		return rdsx_chain_post(chain, first->queue) ? 0 : -EAGAIN;

	if (rdsx_chain_post(chain, request->queue))
		return 0;
	list_for_each_entry(queue, &pool->queues, node) {
		if (rdsx_chain_post(chain, queue))
			return 0;
	}
	return coming ? -EAGAIN : -ENODEV;
}

/*
 * Posts on the registration QP of the chain's shard, or on the @first. If that is busy, it has the
 * shard's own built on @addr. Under the shard's lock.
 */
static bool rdsx_chain_post_privately(struct rdsx_chain *chain, struct rdsx_mr_queue *first,
				      const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = chain->shard->pool;
	struct rdsx_reg_qp *own = &chain->shard->reg_qp;

	if (rdsx_chain_post(chain, rdsx_reg_qp_queue(own)))
		return true;
	if (own == rdsx_first_reg_qp(pool))
		return false;
	if (!list_empty(&first->chains) && !READ_ONCE(own->wanted)) {
		spin_lock(&pool->lock);
		pool->addr = *addr;
		rdsx_reg_qp_request(own);
		spin_unlock(&pool->lock);
	}
	return rdsx_chain_post(chain, first);
}

/* Returns 0 if the chain is posted, -EAGAIN if it has to wait for a QP, or -ENODEV. */
static int rdsx_chain_try_post(struct rdsx_chain *chain, const struct rdsx_map_request *request)
{
	struct rdsx_mr_pool *pool = chain->shard->pool;
	struct rdsx_mr_queue *first;
	int err = 0;

	spin_lock_bh(&chain->shard->lock);
	first = rdsx_reg_qp_queue(rdsx_first_reg_qp(pool));
	if (!first || !((request->link_idle && rdsx_chain_post(chain, request->queue)) ||
			rdsx_chain_post_privately(chain, first, request->addr))) {
		spin_lock(&pool->lock);
		pool->addr = *request->addr;
		err = rdsx_chain_post_anywhere(chain, request);
		spin_unlock(&pool->lock);
	}
	spin_unlock_bh(&chain->shard->lock);
	return err;
}

static int rdsx_chain_submit(struct rdsx_chain *chain, const struct rdsx_map_request *request)
{
	unsigned long deadline = jiffies + request->patience;
	struct rdsx_mr_pool *pool = chain->shard->pool;
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	int err = rdsx_chain_try_post(chain, request);

	if (likely(err != -EAGAIN))
		return err;

	add_wait_queue(&pool->changed, &wait);
	while ((err = rdsx_chain_try_post(chain, request)) == -EAGAIN) {
		long left = deadline - jiffies;

		if (left <= 0 || signal_pending(current)) {
			err = left <= 0 ? -ETIMEDOUT : -ERESTARTSYS;
			break;
		}
		/* Nobody is woken when the registration QP becomes late, or a link comes up. */
		left = min_t(long, left, rdsx_reg_qp_patience() + 1);
		wait_woken(&wait, TASK_INTERRUPTIBLE, left);
	}
	remove_wait_queue(&pool->changed, &wait);
	return err;
}

/* Gives @region to its owner, and returns its cookie. Under the shard's lock. */
static u64 rdsx_region_hand_over(struct rdsx_region *region, const struct rdsx_map_request *request)
{
	region->owner = request->owner;
	region->peer = request->peer;
	region->to_adapter = request->to_adapter;
	region->adapter_atomics = false;
	region->user = request->user;
	region->use_once = request->flags & RDS_RDMA_USE_ONCE;
	region->urgent = request->flags & RDS_RDMA_INVALIDATE;
	region->grace_until = jiffies;
	rdsx_region_move(region, RDSX_REGION_IN_USE);
	return rdsx_region_cookie(region);
}

/*
 * Waits for the REG_MR of @chain, and gives the region to its owner. Returns -EAGAIN if the
 * registration failed or timed out on this QP.
 */
static int rdsx_chain_await(struct rdsx_chain *chain, const struct rdsx_map_request *request,
			    u64 *cookie)
{
	long left = chain->on_reg_qp ? rdsx_setting_jiffies(connect_timeout_ms) :
					rdsx_setting_jiffies(mr_register_timeout_ms);
	struct rdsx_region *region;
	int err = -EAGAIN;

	left = wait_for_completion_interruptible_timeout(&chain->ended, left + 1);

	spin_lock_bh(&chain->shard->lock);
	region = chain->reg_mr;
	if (region && !region->chain) {
		rdsx_pin_notify(region->pin); /* if it is reused, for its last cookie */
		*cookie = rdsx_region_hand_over(region, request);
		err = 0;
	} else if (region) {
		rdsx_region_move(region, RDSX_REGION_DROP);
		if (left < 0) {
			err = left;
			rdsx_pool_wake_in(chain->shard->pool, HZ); /* for rdsx_reg_qps_watch() */
		} else {
			rdsx_count(mr_register_timeout);
			spin_lock(&chain->queue->lock);
			if (chain->on_reg_qp)
				rdsx_mr_queue_break(chain->queue);
			spin_unlock(&chain->queue->lock);
		}
	}
	spin_unlock_bh(&chain->shard->lock);
	return err;
}

/* Registers the pages of @pin through @chain. Consumes @pin. Under verbs_sem. */
static int rdsx_region_register(struct rdsx_chain *chain, struct rdsx_pin *pin,
				const struct rdsx_map_request *request, u64 *cookie)
{
	struct rdsx_region *region;
	int err;

	if (rdsx_mr_pool_gone(chain->shard->pool)) {
		rdsx_pin_destroy(pin, false);
		return -ENODEV;
	}
	region = rdsx_region_prepare(chain->shard, pin, request);
	if (IS_ERR(region))
		return PTR_ERR(region);

	region->access = request->access;
	chain->reg_mr = region;
	err = rdsx_chain_submit(chain, request);
	if (err) {
		rdsx_region_put_back(region);
		rdsx_pins_flush();
		return err;
	}

	err = rdsx_chain_await(chain, request, cookie);
	if (!err) {
		rdsx_count(mr_registered);
		if (chain->on_reg_qp)
			rdsx_count(mr_registered_on_private);
		else
			rdsx_count(mr_registered_on_conn);
	}
	return err;
}

static struct rdsx_pin *rdsx_request_pin(const struct rdsx_map_request *request)
{
	return request->parent ? rdsx_pin_share(request->parent, &request->range) :
				 rdsx_pin_create(&request->range, 1, true);
}

static int rdsx_region_map_bare(struct rdsx_shard *shard, const struct rdsx_map_request *request,
				u64 *cookie)
{
	struct rdsx_pin *pin = rdsx_request_pin(request);
	struct rdsx_region *region;
	int err;

	if (IS_ERR(pin))
		return PTR_ERR(pin);
	err = rdsx_regions_charge(request->owner->net, pin);
	region = err ? NULL : rdsx_region_create_bare(shard, pin);
	if (!region) {
		rdsx_pin_destroy(pin, false);
		return err ?: -ENOMEM;
	}

	spin_lock_bh(&shard->lock);
	region->user_addr = request->range.addr;
	region->access = request->access;
	*cookie = rdsx_region_hand_over(region, request);
	spin_unlock_bh(&shard->lock);
	return 0;
}

static int rdsx_region_attempt(struct rdsx_mr_pool *pool, const struct rdsx_map_request *request,
			       u64 *cookie)
{
	struct rdsx_shard *shard = request->queue ? request->queue->shard :
				   &pool->shards[request->spread % pool->nr_by_port];
	struct rdsx_chain *chain;
	struct rdsx_pin *pin;
	int err;

	if (pool->limits.tag == RDSX_TAG_SOFTWARE)
		return rdsx_region_map_bare(shard, request, cookie);
	chain = rdsx_chain_alloc(shard, GFP_KERNEL);
	if (!chain)
		return -ENOMEM;

	/* Outside the semaphore: a program can make a page fault last for ever. */
	pin = rdsx_request_pin(request);
	if (IS_ERR(pin)) {
		err = PTR_ERR(pin);
	} else {
		down_read(&pool->verbs_sem);
		err = rdsx_region_register(chain, pin, request, cookie);
		up_read(&pool->verbs_sem);
	}
	rdsx_chain_put(chain);
	return err;
}

static bool rdsx_mr_still_owned(void *owner, unsigned long id)
{
	const struct rdsx_region *region;
	bool owned;

	rcu_read_lock();
	region = rdsx_owner_region(owner, id);
	owned = region && data_race(region->owner) == owner; /* the set's lock orders it */
	rcu_read_unlock();
	return owned;
}

/* Lets @owner find its new region at close. On failure the region is freed. */
static int rdsx_owner_add(struct rdsx_mr_owner *owner, u64 cookie)
{
	int err = rdsx_id_set_add(&owner->mrs, rdsx_owner_id(cookie), rdsx_mr_still_owned, owner);

	if (!test_bit(rdsx_cookie_tag(cookie), owner->tags))
		set_bit(rdsx_cookie_tag(cookie), owner->tags);
	if (err)
		rdsx_region_free(owner, cookie);
	return err;
}

/**
 * rdsx_region_map - register exactly some bytes of the current process
 * @pool: an adapter's pool, or the software pool
 * @request: the range to register, and its owner
 * @cookie: gets the key, and in its high half the address of the first byte
 *
 * The region belongs to the request's owner until it is freed.
 *
 * Context: process; sleeps until the REG_MR has completed.
 * Return: 0; -EINVAL, -EPERM, -EMSGSIZE, -ENOMEM or -EFAULT for the range;
 * -EOPNOTSUPP without fast registration, or for DAX; -ERESTARTSYS or -EINTR on a signal;
 * -ENODEV if the adapter has no QP to do it on; -ETIMEDOUT if it did not answer.
 */
int rdsx_region_map(struct rdsx_mr_pool *pool, const struct rdsx_map_request *request, u64 *cookie)
{
	struct rdsx_map_request attempt = *request;
	const struct rds_iovec *range = &request->range;
	int left = RDSX_REGISTER_ATTEMPTS, err;

	if (rdsx_range_wraps(range))
		return -EINVAL;
	if (!can_do_mlock())
		return -EPERM;
	if (!range->bytes)
		return -EINVAL;
	if (!pool->limits.region_pages)
		return -EOPNOTSUPP;
	/* An unaligned MiB gets its try: some adapters count runs of pages, not pages. */
	if (range->bytes > pool->limits.max_bytes ||
	    (range->bytes > SZ_1M && rdsx_range_pages(range) > pool->limits.region_pages))
		return -EMSGSIZE;

	if (attempt.queue && attempt.queue->pool != pool)
		attempt.queue = NULL;
	if (!rdsx_user_charge(request->user, RDSX_SHARE_REGIONS, 1, rdsx_setting(mr_max)))
		return -ENOMEM;
	do {
		err = rdsx_region_attempt(pool, &attempt, cookie);
		attempt.queue = NULL;
	} while (err == -EAGAIN && --left);
	if (!err)
		return rdsx_owner_add(request->owner, *cookie);
	rdsx_user_uncharge(request->user, RDSX_SHARE_REGIONS, 1);
	return err == -EAGAIN ? -ETIMEDOUT : err;
}
