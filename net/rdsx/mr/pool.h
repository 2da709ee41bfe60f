/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The inside of an adapter's region pool. Private to mr/.
 *
 * Invariants:
 *  1. A region keeps its pin for as long as its key may be valid: until a
 *     LOCAL_INV has completed, or its MR is destroyed.
 *  2. An MR is not destroyed while a chain names it. A chain ends with its last
 *     completion, or when its QP has been destroyed.
 *  3. An MR whose key may be valid is never given new pages.
 *  4. A region never leaves RDSX_REGION_DROP.
 */
#ifndef _RDSX_POOL_H
#define _RDSX_POOL_H

#include <linux/hashtable.h>
#include <linux/kref.h>
#include <linux/xarray.h>

#include "device/verbs.h"
#include "mr/mr.h"

#define RDSX_REGION_CLASSES	4
#define RDSX_CHAIN_RIDERS	14
#define RDSX_HISTOGRAM_BUCKETS	6

enum rdsx_region_state {
	RDSX_REGION_CLEAN,
	RDSX_REGION_REGISTERING,	/* a task is working on it */
	RDSX_REGION_IN_USE,
	RDSX_REGION_GRACE,		/* freed, but a peer may still be reading */
	RDSX_REGION_DIRTY,
	RDSX_REGION_INVALIDATING,
	RDSX_REGION_DROP,
	RDSX_REGION_STATES
};

/**
 * struct rdsx_region - one fast-registration MR, and what it covers
 * @node: in the list of its state
 * @reuse_node: in the pool's hash, while it may be mapped again
 * @state: see there
 * @since: when it entered @state, in jiffies
 * @class: how many pages @mr holds
 * @mr: the adapter's
 * @pin: the pages, DMA-mapped; NULL while clean
 * @nr_mapped: entries of its list, as mapped
 * @user_addr: where the program has them
 * @valid: its key has been registered, and not seen invalidated
 * @reused: its previous key is still to be invalidated, by its registration
 * @reader: on siw, the peer that was last sent its key; only ever compared
 * @owner: while in use
 * @user: likewise; it is charged for the region
 * @use_once: free it when a message says that it has been used
 * @urgent: invalidate it as soon as it is freed
 * @cpu_owns: its DMA mapping is synced for the CPU
 * @grace_until: no invalidation before, unless asked for
 * @last_queue: where it was registered; only ever compared
 * @chain: the chain that names it, if any
 * @invalidate_wr: its work requests
 * @register_wr: likewise
 */
struct rdsx_region {
	struct list_head node;
	struct hlist_node reuse_node;
	enum rdsx_region_state state;
	unsigned long since;
	u8 class;
	struct ib_mr *mr;
	struct rdsx_pin *pin;
	u32 nr_mapped;
	u64 user_addr;
	bool valid;
	bool reused;
	const void *reader;
	const void *owner;
	struct rdsx_user *user;
	bool use_once;
	bool urgent;
	bool cpu_owns;
	unsigned long grace_until;
	const struct rdsx_mr_queue *last_queue;
	struct rdsx_chain *chain;
	struct ib_send_wr invalidate_wr;
	struct ib_reg_wr register_wr;
};

/**
 * struct rdsx_chain - work requests behind one doorbell and one completion
 * @cqe: of the last request
 * @kref: the queue's hold, and a waiter's
 * @node: in the queue's list, until it ends
 * @queue: where it is posted
 * @on_private: that is the private QP, and this is a registration
 * @posted_at: when
 * @slots: how many requests
 * @invalidates: some of them are LOCAL_INV
 * @subject: the region to register, or NULL
 * @nr_riders: entries of @riders
 * @riders: the regions to invalidate
 * @status: 0 or -EIO, once @ended
 * @ended: see invariant 2
 * @held_until: in a test build, when its completion will be believed
 */
struct rdsx_chain {
	struct ib_cqe cqe;
	struct kref kref;
	struct list_head node;
	struct rdsx_mr_queue *queue;
	bool on_private;
	ktime_t posted_at;
	u32 slots;
	bool invalidates;
	struct rdsx_region *subject;
	u32 nr_riders;
	struct rdsx_region *riders[RDSX_CHAIN_RIDERS];
	int status;
	struct completion ended;
	ktime_t held_until;
};

/**
 * struct rdsx_mr_queue - a QP's room for chains
 * @kref: its opener's hold, and those of tasks that mean to post
 * @pool: which it holds, and whose lock guards the rest
 * @node: in the pool's list, until closed
 * @qp: the QP
 * @peer: who is at its other end, if anyone; only ever compared
 * @running: chains may be posted
 * @slots: free send queue entries
 * @chains: in flight, the oldest first
 * @fail: asks the opener to destroy the QP. Called under the pool's lock
 * @context: for @fail
 * @hold_work: in a test build, lets held completions go
 */
struct rdsx_mr_queue {
	struct kref kref;
	struct rdsx_mr_pool *pool;
	struct list_head node;
	struct ib_qp *qp;
	const void *peer;
	bool running;
	u32 slots;
	struct list_head chains;
	void (*fail)(void *context);
	void *context;
	struct work_struct hold_work;
};

/**
 * struct rdsx_private - the pool's own QP, which no peer can stall
 * @work: builds and destroys it
 * @addr: the local address to build it on
 * @wanted: build it, if there is none
 * @broken: destroy it
 * @retry_at: after a failed build, the earliest time for the next; else 0
 * @queue: NULL unless it is up
 * @pair: its verbs objects, which @work owns
 */
struct rdsx_private {
	struct work_struct work;
	struct rdsx_addr addr;
	bool wanted;
	bool broken;
	unsigned long retry_at;
	struct rdsx_mr_queue *queue;
	struct rdsx_qp_pair *pair;
};

/**
 * struct rdsx_mr_pool - the regions of one adapter
 * @kref: held by the list of pools, by sockets and by queues
 * @node: in that list
 * @user: its claim on the adapter, until it is @gone and emptied
 * @limits: fixed
 * @class_pages: the sizes of its MRs; fixed
 * @reads_outlast_keys: a READ that has begun goes on after its key has died (siw); fixed
 * @verbs_sem: held for reading by a task that uses the adapter outside @lock
 * @lock: guards the rest, and all regions, chains and queues
 * @gone: the adapter is going; nothing new begins
 * @retired: its last QP has gone too, and the janitor is on its last run
 * @lists: regions by state, the oldest first; clean ones are in @clean
 * @clean: by class
 * @counts: by state
 * @nr_regions: in all, with those being made
 * @dirty_bytes: what the dirty ones cover
 * @pinned_pages: what all of them hold
 * @by_key: every region, by the part of its key that does not roll
 * @reusable: the freed ones that may be mapped again, by user address
 * @flush: invalidate all that are dirty now
 * @shrink: destroy all that are clean now
 * @queues: the open ones
 * @private: see there
 * @changed: woken when a region is let go, a chain ends or the private QP changes
 * @work: the janitor
 * @work_at: by when it will run, if @work_armed
 * @work_armed: see there
 * @histogram: how long invalidations took, by powers of ten from 100 us
 * @rcu: sockets find their pool under RCU
 */
struct rdsx_mr_pool {
	struct kref kref;
	struct list_head node;
	struct rdsx_device_user user;
	struct rdsx_mr_limits limits;
	u32 class_pages[RDSX_REGION_CLASSES];
	bool reads_outlast_keys;
	struct rw_semaphore verbs_sem;

	spinlock_t lock; /* bottom halves off */
	bool gone;
	bool retired;
	struct list_head lists[RDSX_REGION_STATES];
	struct list_head clean[RDSX_REGION_CLASSES];
	u32 counts[RDSX_REGION_STATES];
	u32 nr_regions;
	size_t dirty_bytes;
	size_t pinned_pages;
	struct xarray by_key;
	DECLARE_HASHTABLE(reusable, 8);
	bool flush;
	bool shrink;
	struct list_head queues;
	struct rdsx_private private;
	wait_queue_head_t changed;
	struct delayed_work work;
	unsigned long work_at;
	bool work_armed;
	u64 histogram[RDSX_HISTOGRAM_BUCKETS];
	struct rcu_head rcu;
};

static inline u32 rdsx_key_index(u32 key)
{
	return key >> 8;
}

static inline ktime_t rdsx_invalidate_timeout(void)
{
	return ms_to_ktime(rdsx_setting(mr_invalidate_timeout_ms));
}

/* region.c */
struct rdsx_region *rdsx_region_create(struct rdsx_mr_pool *pool, u8 class);
void rdsx_region_destroy(struct rdsx_mr_pool *pool, struct rdsx_region *region);
int rdsx_region_set_pages(struct rdsx_mr_pool *pool, struct rdsx_region *region,
			  struct rdsx_pin *pin);
int rdsx_region_reuse_pages(struct rdsx_mr_pool *pool, struct rdsx_region *region);
void rdsx_region_move(struct rdsx_mr_pool *pool, struct rdsx_region *region,
		      enum rdsx_region_state state);
void rdsx_region_clean(struct rdsx_mr_pool *pool, struct rdsx_region *region);
void rdsx_region_sync(struct rdsx_mr_pool *pool, struct rdsx_region *region, bool for_cpu);
struct rdsx_region *rdsx_region_find(struct rdsx_mr_pool *pool, u32 key);

/* queue.c */
struct rdsx_chain *rdsx_chain_alloc(gfp_t gfp);
struct rdsx_mr_queue *rdsx_region_reader_queue(struct rdsx_mr_pool *pool,
					       const struct rdsx_region *region);
void rdsx_chain_put(struct rdsx_chain *chain);
bool rdsx_mr_queue_usable(struct rdsx_mr_queue *queue, u32 slots);
void rdsx_chain_post(struct rdsx_chain *chain, struct rdsx_mr_queue *queue);
void rdsx_chain_give_up_riders(struct rdsx_mr_pool *pool, struct rdsx_chain *chain);

/* janitor.c */
void rdsx_janitor_work(struct work_struct *work);
void rdsx_janitor_wake_in(struct rdsx_mr_pool *pool, unsigned long delay);
unsigned long rdsx_janitor_patience(void);
void rdsx_janitor_note_dirty(struct rdsx_mr_pool *pool, bool urgent);
void rdsx_janitor_add_riders(struct rdsx_mr_pool *pool, struct rdsx_chain *chain,
			     const struct rdsx_mr_queue *queue);
bool rdsx_pool_has_freed(struct rdsx_mr_pool *pool, const struct mm_struct *mm);

/* pool.c */
void rdsx_mr_pool_retire(struct rdsx_mr_pool *pool);

/* private.c */
void rdsx_private_work(struct work_struct *work);
bool rdsx_private_request(struct rdsx_mr_pool *pool);
void rdsx_private_break(void *pool);

#endif
