/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The inside of an adapter's region pool. Private to mr/.
 *
 * The regions are divided among shards, and a link registers in a shard of its own. Each shard has
 * its GC and its registration QP, so traffic on separate links shares no lock. A region never
 * changes its shard. The locks nest in this order: a shard's, the pool's, a queue's, the one of the
 * pool's work item.
 *
 * Invariants:
 *  1. A region keeps its pin for as long as its key may be valid: until a
 *     LOCAL_INV has completed, or its MR is destroyed. On siw a fence
 *     must follow that: see fence.c.
 *  2. An MR is not destroyed while a chain names it. A chain ends with its last
 *     completion, or when its QP has been destroyed.
 *  3. An MR whose key may be valid is never given new pages.
 *  4. A region never leaves RDSX_REGION_DROP.
 *
 * A region that is in use outlives its adapter. It loses only its MR, and software.c still serves
 * its cookie. Its pool, and so its tag, last until it is freed.
 */
#ifndef _RDSX_POOL_H
#define _RDSX_POOL_H

#include <linux/hashtable.h>
#include <linux/kref.h>
#include <linux/xarray.h>

#include "device/verbs.h"
#include "mr/mr.h"
#include "trim.h"

#define RDSX_SHARDS		64
#define RDSX_SHARDS_BY_PORT	8
#define RDSX_REGION_CLASSES	8
#define RDSX_CHAIN_INV_MRS	14
#define RDSX_REG_SLOTS	2	/* a reused region needs a LOCAL_INV and a REG_MR */

/* The peers that may be reading a region: @peer if set, else those in @peers if set, else all. */
struct rdsx_readers {
	u32 peer;
	struct rdsx_id_set *peers;
};

#define RDSX_ANY_READER		((struct rdsx_readers){})

/**
 * struct rdsx_region - one fast-registration MR, and what it covers
 * @shard: fixed; its lock guards the rest
 * @node: in the list of its state
 * @reuse_node: in the shard's hash, while it may be mapped again
 * @state: the stage of its life; changed by rdsx_region_move()
 * @since: when it entered @state, in jiffies
 * @class: the size class of @mr, an index into the pool's class_pages
 * @mr: the verbs MR; NULL if it has no adapter
 * @key: its latest key
 * @pin: the pages, DMA-mapped unless it has no adapter; NULL while clean
 * @user_addr: the program's address of the first byte
 * @valid: its key has been registered, and not seen invalidated
 * @reused: its previous key is still to be invalidated, by its registration
 * @fence_batch: on siw, the batch of fenced pins after which @mr may be given other pages
 * @keys_left: registrations left before its 8-bit key would repeat
 * @peer: who was sent its key
 * @owner: who last registered it. It may be gone unless the region is in use
 * @user: who is charged for it while it is in use
 * @access: what peers may do, in RDSX_ACCESS_ bits; set by the registering task
 * @use_once: free it when a message says that it has been used
 * @to_adapter: its cookie has been sent to a peer that may do atomics by adapter
 * @adapter_atomics: a peer has been told to do so, and from now on all must
 * @urgent: invalidate it as soon as it is freed
 * @cpu_owns: its DMA mapping is synced for the CPU
 * @grace_until: no invalidation before, unless asked for
 * @last_queue: where it was registered; only ever compared
 * @chain: the chain that names it, if any
 * @invalidate_wr: its LOCAL_INV work request
 * @register_wr: its REG_MR work request
 * @rcu: frees it, since lookups by key run under RCU
 */
struct rdsx_region {
	struct rdsx_shard *shard;
	struct list_head node;
	struct hlist_node reuse_node;
	enum rdsx_region_state state;
	unsigned long since;
	u8 class;
	struct ib_mr *mr;
	u32 key;
	struct rdsx_pin *pin;
	u64 user_addr;
	bool valid;
	bool reused;
	unsigned long fence_batch;
	u8 keys_left;
	u32 peer;
	struct rdsx_mr_owner *owner;
	struct rdsx_user *user;
	u8 access;
	bool use_once;
	bool to_adapter;
	bool adapter_atomics;
	bool urgent;
	bool cpu_owns;
	unsigned long grace_until;
	const struct rdsx_mr_queue *last_queue;
	struct rdsx_chain *chain;
	struct ib_send_wr invalidate_wr;
	struct ib_reg_wr register_wr;
	struct rcu_head rcu;
};

/**
 * struct rdsx_chain - work requests behind one doorbell and one completion
 * @cqe: of the last request
 * @kref: one for the task that built it, and one for the queue while it is posted
 * @node: in the queue's list, until it ends
 * @shard: of all its regions; its lock guards the rest
 * @queue: where it is posted
 * @on_reg_qp: @queue is the registration QP's
 * @posted_at: when it was posted
 * @slots: the send queue entries that it takes
 * @invalidates: it has at least one LOCAL_INV
 * @reg_mr: the region to register, or NULL
 * @nr_inv_mrs: entries of @inv_mrs
 * @inv_mrs: the regions to invalidate
 * @status: 0 or -EIO, once @ended
 * @ended: completed when the adapter is done with the chain (invariant 2)
 */
struct rdsx_chain {
	struct ib_cqe cqe;
	struct kref kref;
	struct list_head node;
	struct rdsx_shard *shard;
	struct rdsx_mr_queue *queue;
	bool on_reg_qp;
	ktime_t posted_at;
	u32 slots;
	bool invalidates;
	struct rdsx_region *reg_mr;
	u32 nr_inv_mrs;
	struct rdsx_region *inv_mrs[RDSX_CHAIN_INV_MRS];
	int status;
	struct completion ended;
};

enum rdsx_remote_atomic {
	RDSX_REMOTE_ATOMIC_NO,
	RDSX_REMOTE_ATOMIC_UNTRIED,
	RDSX_REMOTE_ATOMIC_YES,
};

enum rdsx_shrink {
	RDSX_SHRINK_NONE,
	RDSX_SHRINK_CLEAN,	/* and the retired */
	RDSX_SHRINK_DIRTY,	/* as well */
};

/**
 * struct rdsx_queue_fence - a link's part in the rounds of fence.c
 * @cqe: of the fence in flight
 * @due: the latest round that needs a fence on this link
 * @posted: the latest round for which a fence was posted
 * @passed: the latest round whose fence has completed
 * @ack_due: the latest round for which a program waits, which needs the peer's ack too
 * @ack_asked: the latest round for which the link has been asked to get one
 * @acked: the latest round for which it has come
 */
struct rdsx_queue_fence {
	struct ib_cqe cqe;
	u64 due;
	u64 posted;
	u64 passed;
	u64 ack_due;
	u64 ack_asked;
	u64 acked;
};

/**
 * struct rdsx_mr_queue - the part of a QP's send queue that is set aside for chains
 * @kref: its opener's hold, and those of tasks that mean to post
 * @pool: its pool, of which it holds a reference
 * @node: in the pool's list, until closed
 * @rcu: registrations find a registration QP's queue under RCU
 * @shard: where a link's regions come from; NULL for a registration QP
 * @qp: the QP
 * @peer: who is at its other end, or RDSX_NO_PEER for the registration QP
 * @fail: asks the opener to destroy the QP. Called under @lock
 * @context: for @fail
 * @lock: guards the rest, and posting
 * @started: the QP has been able to send
 * @running: chains may be posted
 * @stopped: it will never run again
 * @atomics: its peer may post atomics; under the pool's lock
 * @fence: the state of its fence, which has a send queue entry of its own
 * @slots: free send queue entries
 * @chains: in flight, the oldest first
 */
struct rdsx_mr_queue {
	struct kref kref;
	struct rdsx_mr_pool *pool;
	struct list_head node;
	struct rcu_head rcu;
	struct rdsx_shard *shard;
	struct ib_qp *qp;
	u32 peer;
	void (*fail)(void *context);
	void *context;

	spinlock_t lock; /* bottom halves off */
	bool started;
	bool running;
	bool stopped;
	bool atomics;
	struct rdsx_queue_fence fence;
	u32 slots;
	struct list_head chains;
};

/**
 * struct rdsx_reg_qp - a QP of the pool's own, which no peer can stall; under the pool's lock
 * @pool: fixed
 * @work: builds and destroys it
 * @vector: picks the poller of the next build
 * @wanted: build it, if there is none
 * @late_at: while it is being built, when callers stop waiting for it; else 0
 * @retry_at: after a failed build, the earliest time for the next; else 0
 * @queue: NULL unless it is up. Once it has stopped running, @work destroys it. RCU for readers
 * @pair: its verbs objects, which @work owns
 */
struct rdsx_reg_qp {
	struct rdsx_mr_pool *pool;
	struct work_struct work;
	u32 vector;
	bool wanted;
	unsigned long late_at;
	unsigned long retry_at;
	struct rdsx_mr_queue *queue;
	struct rdsx_qp_pair *pair;
};

/**
 * struct rdsx_fence - the pins that wait for fences: see fence.c
 * @round: the number of the latest round that has begun
 * @waiting: the next batch of pins
 * @pins: the batch whose round is in flight, or NULL
 * @pins_round: the round that @pins waits for
 * @batches_begun: how many batches have had their round begun
 * @batches_ended: how many batches have been released. Read without the lock
 */
struct rdsx_fence {
	u64 round;
	struct llist_head waiting;
	struct llist_node *pins;
	u64 pins_round;
	unsigned long batches_begun;
	unsigned long batches_ended;
};

/**
 * struct rdsx_shard - some of a pool's regions
 * @pool: fixed
 * @nr_links: the queues that register here; under the pool's lock
 * @reg_qp: that of the first shard stands in for the others, which are built only once it has been
 *	found busy
 * @gc: invalidates and destroys its regions
 * @lock: guards the rest, its regions and chains, and the arming of @gc
 * @gc_due: by when @gc will run, or 0
 * @shrink: which idle regions to destroy now
 * @lists: regions by state, the oldest first; clean ones are in @clean
 * @clean: by class
 * @stats: its regions by state, their pinned pages, and invalidation times
 * @dirty_bytes: the total length of its dirty regions
 * @flush: invalidate all that are dirty now
 * @detached: no QP reaches its regions any more, so a freed one needs no invalidation and no GC
 * @reusable: the freed ones that may be mapped again, by user address
 */
struct rdsx_shard {
	struct rdsx_mr_pool *pool;
	u32 nr_links;
	struct rdsx_reg_qp reg_qp;
	struct delayed_work gc;

	spinlock_t lock; /* bottom halves off */
	unsigned long gc_due;
	enum rdsx_shrink shrink;
	struct list_head lists[RDSX_REGION_STATES];
	struct list_head clean[RDSX_REGION_CLASSES];
	struct rdsx_pool_stats stats;
	size_t dirty_bytes;
	bool flush;
	bool detached;
	DECLARE_HASHTABLE(reusable, 6);
} ____cacheline_aligned_in_smp;

/**
 * struct rdsx_pool_work - does what concerns all shards of a pool
 * @work: runs fences, watches the registration QPs, and ends the pool with its adapter
 * @lock: guards the rest, and the arming of @work
 * @due: by when @work will run, or 0
 * @retired: the pool's last QP has gone, and @work is on its last run
 */
struct rdsx_pool_work {
	struct delayed_work work;
	spinlock_t lock; /* bottom halves off */
	unsigned long due;
	bool retired;
};

/**
 * struct rdsx_mr_pool - the regions of one adapter
 * @kref: held by @tag_node, by sockets and by queues
 * @rcu: it is found under RCU
 * @node: in the list of pools, while it has @user
 * @serial: from rdsx_new_serial(); it rises along that list
 * @tag_node: in the table of tags, until @holds is 0
 * @holds: one for each region, with those being made, and one until the adapter has been removed
 * @net: its namespace, which is only compared; NULL for the software pool, which all share
 * @user: its claim on the adapter, until it is @gone and has no MR
 * @limits: fixed
 * @class_pages: the sizes of its MRs; fixed
 * @nr_by_port: how many of @shards also serve registrations that have no link; fixed
 * @reads_outlast_keys: a READ that has begun goes on after its key has died (siw); fixed
 * @remote_atomic: whether its regions allow atomics
 * @verbs_sem: held for reading by a task that uses the adapter outside a shard's lock
 * @by_key: every region, by the part of its key that does not roll
 * @changed: woken when a region is let go, a chain ends or the registration QP changes
 * @uncharged_pages: of freed regions, which no longer count against RLIMIT_MEMLOCK
 * @work: its work item
 * @trim: enlisted while it has idle regions
 * @lock: guards the fields from here to @nr_shards
 * @gone: the adapter is being removed; nothing new begins
 * @atomic_links: the queues whose peers may post atomics. Read without the lock
 * @next_index: in the software pool, where the search for a free key begins; under @by_key's lock
 * @queues: the open MR queues
 * @addr: the local address to build registration QPs on
 * @fence: used if @reads_outlast_keys
 * @nr_shards: how many of @shards have been used; it only grows
 * @shards: each link is assigned one
 */
struct rdsx_mr_pool {
	struct kref kref;
	struct rcu_head rcu;
	struct list_head node;
	u64 serial;
	struct hlist_node tag_node;
	atomic_t holds;
	const struct net *net;
	struct rdsx_device_user user;
	struct rdsx_mr_limits limits;
	u32 class_pages[RDSX_REGION_CLASSES];
	u32 nr_by_port;
	bool reads_outlast_keys;
	enum rdsx_remote_atomic remote_atomic;
	struct rw_semaphore verbs_sem;
	struct xarray by_key;
	wait_queue_head_t changed;
	atomic_long_t uncharged_pages;
	struct rdsx_pool_work work;
	struct rdsx_trim trim;

	spinlock_t lock; /* bottom halves off */
	bool gone;
	u32 atomic_links;
	u32 next_index;
	struct list_head queues;
	struct rdsx_addr addr;
	struct rdsx_fence fence;
	u32 nr_shards;
	struct rdsx_shard shards[RDSX_SHARDS];
};

static inline struct rdsx_shard *rdsx_shards_end(struct rdsx_mr_pool *pool)
{
	return pool->shards + READ_ONCE(pool->nr_shards);
}

static inline struct rdsx_reg_qp *rdsx_first_reg_qp(struct rdsx_mr_pool *pool)
{
	return &pool->shards->reg_qp;
}

/* The queue of @reg_qp, or NULL. Under RCU, for which the lock of a shard is enough. */
static inline struct rdsx_mr_queue *rdsx_reg_qp_queue(struct rdsx_reg_qp *reg_qp)
{
	return smp_load_acquire(&reg_qp->queue); /* pairs with rdsx_reg_qp_build() */
}

static inline ktime_t rdsx_invalidate_timeout(void)
{
	return ms_to_ktime(rdsx_setting(mr_invalidate_timeout_ms));
}

/* How long callers wait for the registration QP to be built before they do without, in jiffies. */
static inline unsigned long rdsx_reg_qp_patience(void)
{
	return rdsx_setting_jiffies(mr_invalidate_timeout_ms);
}

/* The address of a region's first byte. A DMA address, or a kernel pointer, is not for peers. */
static inline u32 rdsx_region_iova(const struct rdsx_region *region)
{
	return (u32)region->shard->pool->limits.tag << RDSX_TAG_SHIFT |
	       offset_in_page(region->user_addr);
}

static inline u64 rdsx_region_cookie(const struct rdsx_region *region)
{
	return (u64)rdsx_region_iova(region) << 32 | region->key;
}

/* What &rdsx_mr_owner.mrs has for the MR of @cookie. It is never 0. */
static inline unsigned long rdsx_owner_id(u64 cookie)
{
	return ((unsigned long)rdsx_cookie_tag(cookie) << RDSX_TAG_SHIFT) +
	       rdsx_key_index(cookie) + 1;
}

/* region.c */
struct rdsx_region *rdsx_region_create(struct rdsx_shard *shard, u8 class);
void rdsx_region_destroy(struct rdsx_region *region);
int rdsx_region_set_pages(struct rdsx_region *region, struct rdsx_pin *pin);
int rdsx_region_reuse_pages(struct rdsx_region *region);
void rdsx_region_move(struct rdsx_region *region, enum rdsx_region_state state);
void rdsx_pool_uncharge(struct rdsx_mr_pool *pool, struct rdsx_pin *pin);
void rdsx_pool_unpin(struct rdsx_mr_pool *pool, struct rdsx_pin *pin);
void rdsx_region_clean(struct rdsx_region *region);
void rdsx_region_sync(struct rdsx_region *region, bool for_cpu);
struct rdsx_region *rdsx_region_create_bare(struct rdsx_shard *shard, struct rdsx_pin *pin);
void rdsx_region_end_bare(struct rdsx_region *region);
void rdsx_region_detach(struct rdsx_region *region);
struct rdsx_region *rdsx_owner_region(const struct rdsx_mr_owner *owner, unsigned long id);
struct rdsx_region *rdsx_region_lock(const struct net *net, u64 cookie);
void rdsx_region_unlock(struct rdsx_region *region);

/* chain.c */
struct rdsx_chain *rdsx_chain_alloc(struct rdsx_shard *shard, gfp_t gfp);
void rdsx_chain_put(struct rdsx_chain *chain);
bool rdsx_chain_post(struct rdsx_chain *chain, struct rdsx_mr_queue *queue);
void rdsx_chain_give_up(struct rdsx_chain *chain);
void rdsx_chain_end(struct rdsx_chain *chain, int status);
void rdsx_chain_fill(struct rdsx_chain *chain, u32 most, const struct rdsx_mr_queue *only);

/* queue.c */
ktime_t rdsx_mr_queue_delay(struct rdsx_mr_queue *queue);
bool rdsx_mr_queue_usable(struct rdsx_mr_queue *queue, u32 slots);
void rdsx_mr_queue_break(struct rdsx_mr_queue *queue);

/* fence.c */
/* Keys that die within this time share a round of fences. */
#define RDSX_FENCE_DELAY	DIV_ROUND_UP(HZ, 100)

void rdsx_fence_run(struct rdsx_mr_pool *pool);
int rdsx_mr_pool_await_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers);
void rdsx_mr_pool_end_reads(struct rdsx_mr_pool *pool, struct rdsx_id_set *peers, bool others,
			    long timeout);

static inline bool rdsx_fence_batch_ended(const struct rdsx_mr_pool *pool, unsigned long batch)
{
	return (long)(READ_ONCE(pool->fence.batches_ended) - batch) >= 0;
}

/* gc.c */
void rdsx_mr_gc_work(struct work_struct *work);
void rdsx_mr_gc_detach(struct rdsx_shard *shard);

/* schedule.c */
void rdsx_pool_wake_in(struct rdsx_mr_pool *pool, unsigned long delay);
void rdsx_mr_gc_wake_in(struct rdsx_shard *shard, unsigned long delay);
unsigned long rdsx_mr_gc_patience(void);
void rdsx_mr_gc_note_dirty(struct rdsx_shard *shard, bool urgent);
bool rdsx_invalidations_ride(void);

/* use.c */
void rdsx_pool_flush(struct rdsx_mr_pool *pool, const struct mm_struct *mm);

/* pool.c */
int rdsx_pool_take_tag(struct rdsx_mr_pool *pool);
void rdsx_pool_drop_tag(struct rdsx_mr_pool *pool);
struct rdsx_mr_pool *rdsx_pool_find(const struct net *net, u8 tag);
bool rdsx_pool_count_region(struct rdsx_mr_pool *pool);
void rdsx_pool_drop_hold(struct rdsx_mr_pool *pool);
void rdsx_mr_pool_shrink(struct rdsx_mr_pool *pool, enum rdsx_shrink which);
struct rdsx_pool_stats rdsx_pool_stats(struct rdsx_mr_pool *pool);
bool rdsx_pool_has_freed(struct rdsx_mr_pool *pool,
			 bool (*match)(const struct rdsx_region *region, const void *arg),
			 const void *arg);

/* reg_qp.c */
void rdsx_reg_qp_work(struct work_struct *work);
bool rdsx_reg_qp_request(struct rdsx_reg_qp *reg_qp);
bool rdsx_reg_qp_late(struct rdsx_mr_pool *pool);
void rdsx_reg_qp_break(struct rdsx_reg_qp *reg_qp);
void rdsx_reg_qps_watch(struct rdsx_mr_pool *pool);
struct rdsx_mr_queue *rdsx_shard_reg_queue(struct rdsx_shard *shard);

#endif
