// SPDX-License-Identifier: GPL-2.0-only
/* A region in use: sending its key to a peer, learning that the peer used it, and freeing it. */
#include <linux/sched/signal.h>

#include "mr/pool.h"

/* rdsx_region_lock(), for a region of @owner. */
static struct rdsx_region *rdsx_region_lock_owned(const struct rdsx_mr_owner *owner, u64 cookie)
{
	struct rdsx_region *region = rdsx_region_lock(owner->net, cookie);

	if (!region || region->owner == owner)
		return region;
	rdsx_region_unlock(region);
	return NULL;
}

/*
 * Records that @owner is about to send @cookie to @peer, with @to_adapter as in &struct
 * rdsx_map_request, and syncs the region for the adapter. Returns 1 for a use-once region, and 0
 * for another; or -EINVAL if @owner has none with @cookie, or if the peer can reach @only one pool
 * and the region is in another. Does not sleep.
 */
int rdsx_region_pass(struct rdsx_mr_owner *owner, u64 cookie, u32 peer, bool to_adapter,
		     const struct rdsx_mr_pool *only)
{
	struct rdsx_region *region = rdsx_region_lock_owned(owner, cookie);
	int ret = -EINVAL;

	if (!region)
		return ret;
	if (!only || region->shard->pool == only) {
		rdsx_region_sync(region, false);
		ret = region->use_once;
		region->to_adapter |= to_adapter;
		region->peer = region->peer && region->peer != peer ? RDSX_SEVERAL_PEERS : peer;
	}
	rdsx_region_unlock(region);
	return ret;
}

/*
 * Gives @notifier to the new region of @owner that has @cookie, or ends it if that is gone already.
 * Takes the shard's lock; does not sleep.
 */
void rdsx_region_set_notifier(struct rdsx_mr_owner *owner, u64 cookie,
			      struct rdsx_pin_notifier *notifier)
{
	struct rdsx_region *region = rdsx_region_lock_owned(owner, cookie);

	if (region) {
		swap(region->pin->notifier, notifier);
		rdsx_region_unlock(region);
	}
	if (notifier)
		notifier->end(notifier, true);
}

static void rdsx_region_disown(struct rdsx_region *region)
{
	if (!region->cpu_owns)
		rdsx_region_sync(region, true);
}

/*
 * Takes @region from its owner, to be invalidated by the GC. While a peer's READ may be running it
 * waits in state GRACE, because a LOCAL_INV under that READ would break the QP.
 */
static void rdsx_region_release(struct rdsx_region *region, bool closing)
{
	struct rdsx_shard *shard = region->shard;

	if (unlikely(!region->mr)) {
		rdsx_region_end_bare(region);
		return;
	}
	if (region->peer == RDSX_NO_PEER)
		WRITE_ONCE(region->owner->keys_at_large, true);
	rdsx_region_disown(region);
	if (unlikely(shard->detached)) {
		rdsx_region_move(region, RDSX_REGION_DROP);
	} else if (!region->urgent && time_before(jiffies, region->grace_until)) {
		rdsx_pool_uncharge(shard->pool, region->pin);
		rdsx_region_move(region, RDSX_REGION_GRACE);
		rdsx_mr_gc_wake_in(shard, max_t(long, region->grace_until - jiffies, 0));
	} else {
		rdsx_region_move(region, RDSX_REGION_DIRTY);
		rdsx_mr_gc_note_dirty(shard, closing || region->urgent);
	}
}

/*
 * Handles a message that reports an RDMA operation on @cookie: syncs the region for the CPU, and
 * frees it if it is use-once. @may_be_reading gives it mr_grace_ms before invalidation, since an
 * in-tree peer sends the message before its READ ends. Takes the shard's lock; does not sleep.
 */
void rdsx_region_used(struct rdsx_mr_owner *owner, u64 cookie, bool may_be_reading)
{
	struct rdsx_region *region = rdsx_region_lock_owned(owner, cookie);

	if (!region)
		return;
	rdsx_region_sync(region, true);
	region->grace_until = jiffies;
	if (may_be_reading)
		region->grace_until += rdsx_setting_jiffies(mr_grace_ms);
	if (region->use_once)
		rdsx_region_release(region, false);
	rdsx_region_unlock(region);
}

/*
 * Calls @visit, under the lock of its shard, for each region that @owner was the last to register,
 * until that returns true. Returns whether it did. Does not sleep.
 */
static bool rdsx_owner_visit(struct rdsx_mr_owner *owner,
			     bool (*visit)(struct rdsx_region *region, void *arg), void *arg)
{
	unsigned long id = 0;
	bool found = false;

	while (!found && rdsx_id_set_next(&owner->mrs, &id)) {
		struct rdsx_region *region;

		rcu_read_lock();
		region = rdsx_owner_region(owner, id);
		if (region) {
			spin_lock_bh(&region->shard->lock);
			found = region->owner == owner && visit(region, arg);
			spin_unlock_bh(&region->shard->lock);
		}
		rcu_read_unlock();
	}
	return found;
}

static bool rdsx_region_list_if_in_use(struct rdsx_region *region, void *keys)
{
	struct rdsx_region_key *key = NULL;

	if (region->state == RDSX_REGION_IN_USE)
		key = kmalloc(sizeof(*key), GFP_ATOMIC | __GFP_NOWARN);
	if (key) {
		key->peer = region->peer;
		key->cookie = rdsx_region_cookie(region);
		list_add_tail(&key->node, keys);
	}
	return false;
}

/*
 * Appends to @keys those that @owner has in use, as far as memory allows. The caller frees them
 * with rdsx_region_keys_free(). Takes the shards' locks; does not sleep.
 */
void rdsx_regions_list(struct rdsx_mr_owner *owner, struct list_head *keys)
{
	rdsx_owner_visit(owner, rdsx_region_list_if_in_use, keys);
}

static bool rdsx_region_close(struct rdsx_region *region, void *revoked)
{
	if (region->state == RDSX_REGION_DIRTY)
		rdsx_mr_gc_note_dirty(region->shard, true);
	if (region->state != RDSX_REGION_IN_USE)
		return false;
	if (*(bool *)revoked)
		region->keys_left = 0;
	rdsx_region_release(region, true);
	return false;
}

/* Whether @region is in @pool and has been freed, and the key that it then had may still work. */
static bool rdsx_region_key_lingers(struct rdsx_region *region, void *pool)
{
	return region->shard->pool == pool && region->valid && region->pin &&
	       region->state != RDSX_REGION_IN_USE &&
	       (region->state != RDSX_REGION_REGISTERING || region->reused);
}

/**
 * rdsx_regions_close - free all regions of an owner, and wait until no peer can reach their pages
 * @owner: a socket that is closing
 * @revoked: the peers have been told of the keys in use, whose MRs are therefore retired
 * @holders: the peers that were sent a key
 * @patience: for READs that outlast their keys, as rdsx_mr_pool_end_reads() takes it
 *
 * Context: process; sleeps. The keys of each adapter get connect_timeout_ms to become invalid.
 */
void rdsx_regions_close(struct rdsx_mr_owner *owner, bool revoked, struct rdsx_id_set *holders,
			long patience)
{
	struct rdsx_mr_pool *pool;

	if (bitmap_empty(owner->tags, RDSX_TAGS))
		return;
	rdsx_owner_visit(owner, rdsx_region_close, &revoked);
	rdsx_for_each_pool(pool, owner->net) {
		if (!test_bit(pool->limits.tag, owner->tags))
			continue;
		wait_event_idle_timeout(pool->changed,
					!rdsx_owner_visit(owner, rdsx_region_key_lingers, pool),
					rdsx_setting_jiffies(connect_timeout_ms));
		rdsx_mr_pool_end_reads(pool, holders, owner->keys_at_large, patience);
	}
}

/* Whether a registration QP has room for a LOCAL_INV of @shard, or none is worth waiting for. */
static bool rdsx_reg_qp_settled(struct rdsx_shard *shard)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_mr_queue *queue;
	bool settled = false;

	spin_lock_bh(&shard->lock);
	queue = rdsx_shard_reg_queue(shard);
	if (queue) {
		spin_lock(&queue->lock);
		settled = rdsx_mr_queue_usable(queue, 1);
		spin_unlock(&queue->lock);
	}
	if (!settled) {
		spin_lock(&pool->lock);
		settled = !rdsx_reg_qp_request(rdsx_first_reg_qp(pool)) || rdsx_reg_qp_late(pool);
		spin_unlock(&pool->lock);
	}
	spin_unlock_bh(&shard->lock);
	return settled;
}

/* Whether the key of the dropped region @gone is invalid. It may be freed, so is only compared. */
static bool rdsx_region_destroyed(struct rdsx_shard *shard, const struct rdsx_region *gone)
{
	const struct rdsx_region *region;
	bool found = false;

	spin_lock_bh(&shard->lock);
	list_for_each_entry(region, &shard->lists[RDSX_REGION_DROP], node)
		found |= region == gone && region->valid;
	spin_unlock_bh(&shard->lock);
	return !found;
}

/*
 * Waits until the key of a region that the caller has freed is invalid: by @chain if that was
 * posted, else by the MR's destruction. The free cannot be repeated, so a signal gives -EINTR.
 */
static int rdsx_region_await_death(const struct rdsx_region *region, struct rdsx_chain *chain)
{
	ktime_t deadline = ktime_get() + rdsx_invalidate_timeout();
	struct rdsx_shard *shard = chain->shard;
	struct rdsx_mr_pool *pool = shard->pool;
	int err = 0;

	if (chain->queue) {
		err = wait_event_interruptible_hrtimeout(pool->changed,
							 completion_done(&chain->ended),
							 rdsx_invalidate_timeout());
		spin_lock_bh(&shard->lock);
		if (err == -ETIME)
			rdsx_chain_give_up(chain);
		spin_unlock_bh(&shard->lock);
		if (completion_done(&chain->ended) && !chain->status)
			return 0;
	}
	if (!err)
		err = wait_event_interruptible_hrtimeout(pool->changed,
							 rdsx_region_destroyed(shard, region),
							 max_t(s64, deadline - ktime_get(), 0));
	if (err)
		return err == -ETIME ? -ETIMEDOUT : -EINTR;
	return 0;
}

/* Takes @region from its owner, and posts its LOCAL_INV in @chain or else has its MR destroyed. */
static void rdsx_region_kill(struct rdsx_region *region, struct rdsx_chain *chain)
{
	rdsx_region_disown(region);
	chain->inv_mrs[chain->nr_inv_mrs++] = region;
	if (!rdsx_chain_post(chain, rdsx_shard_reg_queue(region->shard))) {
		rdsx_region_move(region, RDSX_REGION_DROP);
		rdsx_mr_gc_wake_in(region->shard, 0);
	}
}

/* Returns as rdsx_region_invalidate() does, and sets @peer to who was sent the key. */
static int rdsx_region_free_now(struct rdsx_shard *shard, struct rdsx_mr_owner *owner, u64 cookie,
				u32 *peer)
{
	struct rdsx_mr_pool *pool = shard->pool;
	struct rdsx_region *region;
	struct rdsx_chain *chain;
	int err = -EINVAL;

	if (wait_event_interruptible_timeout(pool->changed, rdsx_reg_qp_settled(shard),
					     rdsx_reg_qp_patience()) < 0)
		return -ERESTARTSYS;
	chain = rdsx_chain_alloc(shard, GFP_KERNEL);
	if (!chain)
		return -ENOMEM;

	region = rdsx_region_lock_owned(owner, cookie);
	if (region) {
		*peer = region->peer;
		if (region->shard == shard && !shard->detached)
			rdsx_region_kill(region, chain);
		else
			rdsx_region_release(region, false);
		rdsx_region_unlock(region);
		err = rdsx_region_await_death(region, chain);
	}
	rdsx_chain_put(chain);
	return err;
}

/* Gives the region of @owner that has @cookie back to its pool, or is -EINVAL. Does not sleep. */
int rdsx_region_free(struct rdsx_mr_owner *owner, u64 cookie)
{
	struct rdsx_region *region = rdsx_region_lock_owned(owner, cookie);

	if (!region)
		return -EINVAL;
	rdsx_region_release(region, false);
	rdsx_region_unlock(region);
	return 0;
}

/**
 * rdsx_region_invalidate - free a region, and wait until no peer can reach its pages
 * @owner: who registered it
 * @cookie: its cookie
 * @holders: the peers that @owner has sent any key
 *
 * Context: process; sleeps.
 * Return: 0 or -EINVAL; -ETIMEDOUT or -EINTR if the region is freed but its key may live on; or
 * -ENOMEM or -ERESTARTSYS if it is not freed.
 */
int rdsx_region_invalidate(struct rdsx_mr_owner *owner, u64 cookie, struct rdsx_id_set *holders)
{
	struct rdsx_region *region = rdsx_region_lock_owned(owner, cookie);
	struct rdsx_readers readers = {};
	struct rdsx_shard *shard;
	int err;

	if (!region)
		return -EINVAL;
	if (!region->mr) {
		rdsx_region_release(region, false);
		rdsx_region_unlock(region);
		return 0;
	}
	shard = region->shard;
	kref_get(&shard->pool->kref);
	rdsx_region_unlock(region);

	err = rdsx_region_free_now(shard, owner, cookie, &readers.peer);
	if (readers.peer == RDSX_SEVERAL_PEERS)
		readers = (struct rdsx_readers){ .peers = holders };
	err = err ?: rdsx_mr_pool_await_reads(shard->pool, readers);
	rdsx_mr_pool_put(shard->pool);
	return err;
}

/* Has the dirty regions of @shard invalidated now, and with an @mm its regions in grace too. */
static void rdsx_shard_flush(struct rdsx_shard *shard, const struct mm_struct *mm)
{
	struct rdsx_region *region, *next;

	spin_lock_bh(&shard->lock);
	list_for_each_entry_safe(region, next, &shard->lists[RDSX_REGION_GRACE], node) {
		if (!mm)
			break;
		if (region->pin->mm == mm)
			rdsx_region_move(region, RDSX_REGION_DIRTY);
	}
	if (shard->stats.counts[RDSX_REGION_DIRTY])
		rdsx_mr_gc_note_dirty(shard, true);
	spin_unlock_bh(&shard->lock);
}

static bool rdsx_region_of_process(const struct rdsx_region *region, const void *mm)
{
	return region->pin->mm == mm;
}

/* Has the GC invalidate all dirty regions now, and those of @mm in grace. Takes shard locks. */
void rdsx_pool_flush(struct rdsx_mr_pool *pool, const struct mm_struct *mm)
{
	struct rdsx_shard *shard;

	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++)
		rdsx_shard_flush(shard, mm);
}

static int rdsx_pool_await_flush(struct rdsx_mr_pool *pool)
{
	int err = wait_event_interruptible_hrtimeout(pool->changed,
						     !rdsx_pool_has_freed(pool,
									  rdsx_region_of_process,
									  current->mm),
						     rdsx_invalidate_timeout());

	if (err)
		return err == -ETIME ? -ETIMEDOUT : err;
	/* This covers the keys of all the process's sockets. */
	return rdsx_mr_pool_await_reads(pool, RDSX_ANY_READER);
}

/*
 * Has all dirty regions of @net invalidated now. With @wait it also ends the grace of the current
 * process's regions, and sleeps until no peer can reach one that it has freed; it may then return
 * -ETIMEDOUT, -EINTR or -ERESTARTSYS.
 */
int rdsx_regions_flush(const struct net *net, bool wait)
{
	struct rdsx_mr_pool *pool;
	int err = 0;

	rdsx_for_each_pool(pool, net) {
		rdsx_pool_flush(pool, wait ? current->mm : NULL);
		if (wait && !err)
			err = rdsx_pool_await_flush(pool);
	}
	return err;
}
