// SPDX-License-Identifier: GPL-2.0-only
/*
 * Chains of LOCAL_INV and REG_MR, and the QPs that they ride on.
 *
 * Only a chain's last request is signalled. If that succeeds they all did. If it
 * fails, or the QP goes first, any of them may or may not have happened, and all
 * of the chain's regions are dropped.
 */
#include <linux/delay.h>
#include <trace/events/rdsx.h>

#include "mr/pool.h"

struct rdsx_chain *rdsx_chain_alloc(gfp_t gfp)
{
	struct rdsx_chain *chain = kzalloc(sizeof(*chain), gfp);

	if (chain) {
		kref_init(&chain->kref);
		init_completion(&chain->ended);
	}
	return chain;
}

static void rdsx_chain_free(struct kref *kref)
{
	kfree(container_of(kref, struct rdsx_chain, kref));
}

void rdsx_chain_put(struct rdsx_chain *chain)
{
	kref_put(&chain->kref, rdsx_chain_free);
}

/* The pool has waited long enough. The riders stay pinned until the chain ends. */
void rdsx_chain_give_up_riders(struct rdsx_mr_pool *pool, struct rdsx_chain *chain)
{
	u32 i;

	for (i = 0; i < chain->nr_riders; i++) {
		if (chain->riders[i]->state == RDSX_REGION_DROP)
			continue;
		rdsx_region_move(pool, chain->riders[i], RDSX_REGION_DROP);
		rdsx_count(mr_invalidate_timeout);
	}
}

static void rdsx_pool_record_time(struct rdsx_mr_pool *pool, ktime_t took)
{
	ktime_t limit = 100 * NSEC_PER_USEC;
	int bucket = 0;

	for (; bucket < RDSX_HISTOGRAM_BUCKETS - 1 && took > limit; limit *= 10)
		bucket++;
	pool->histogram[bucket]++;
}

/* Returns whether @region is still of use. */
static bool rdsx_chain_let_go(struct rdsx_mr_pool *pool, struct rdsx_region *region, int status)
{
	region->chain = NULL;
	region->reused = false;
	if (status)
		rdsx_region_move(pool, region, RDSX_REGION_DROP);
	if (region->state != RDSX_REGION_DROP)
		return true;
	rdsx_janitor_wake_in(pool, 0);
	return false;
}

static void rdsx_chain_end(struct rdsx_chain *chain, int status)
{
	struct rdsx_mr_pool *pool = chain->queue->pool;
	u32 i;

	lockdep_assert_held(&pool->lock);
	trace_rdsx_chain_end(chain, chain->posted_at, status);

	if (!status && chain->invalidates) {
		ktime_t took = ktime_sub(ktime_get(), chain->posted_at);

		rdsx_pool_record_time(pool, took);
		if (took > rdsx_invalidate_timeout())
			rdsx_chain_give_up_riders(pool, chain);
		rdsx_count_add(mr_invalidated, chain->nr_riders);
	}
	for (i = 0; i < chain->nr_riders; i++) {
		chain->riders[i]->valid = status;
		if (rdsx_chain_let_go(pool, chain->riders[i], status))
			rdsx_region_clean(pool, chain->riders[i]);
	}
	chain->nr_riders = 0;
	if (chain->subject && !rdsx_chain_let_go(pool, chain->subject, status))
		chain->subject = NULL;

	list_del(&chain->node);
	chain->queue->slots += chain->slots;
	chain->status = status;
	complete(&chain->ended);
	if (wq_has_sleeper(&pool->changed))
		wake_up_all(&pool->changed);
	rdsx_chain_put(chain);
}

#ifdef RDSX_TEST
u32 rdsx_hold_invalidation_us;

static bool rdsx_chain_hold(struct rdsx_chain *chain)
{
	u32 us = READ_ONCE(rdsx_hold_invalidation_us);

	if (!us || !chain->invalidates)
		return false;
	if (us != RDSX_HOLD_FOR_EVER) {
		chain->held_until = ktime_add_us(ktime_get(), us);
		queue_work(rdsx_wq, &chain->queue->hold_work);
	}
	return true;
}

static void rdsx_mr_queue_hold_work(struct work_struct *work)
{
	struct rdsx_mr_queue *queue = container_of(work, struct rdsx_mr_queue, hold_work);
	struct rdsx_chain *chain, *next;
	bool holding = true;

	while (holding) {
		usleep_range(500, 600);
		holding = false;
		spin_lock_bh(&queue->pool->lock);
		list_for_each_entry_safe(chain, next, &queue->chains, node) {
			if (chain->held_until && ktime_get() >= chain->held_until)
				rdsx_chain_end(chain, 0);
			else if (chain->held_until)
				holding = true;
		}
		spin_unlock_bh(&queue->pool->lock);
	}
}
#else
static bool rdsx_chain_hold(struct rdsx_chain *chain)
{
	return false;
}

static void rdsx_mr_queue_hold_work(struct work_struct *work)
{
}
#endif

static void rdsx_mr_queue_break(struct rdsx_mr_queue *queue)
{
	if (queue->running)
		queue->fail(queue->context);
	queue->running = false;
}

static void rdsx_chain_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_chain *chain = container_of(wc->wr_cqe, struct rdsx_chain, cqe);
	struct rdsx_mr_pool *pool = chain->queue->pool;

	spin_lock_bh(&pool->lock);
	if (wc->status != IB_WC_SUCCESS) {
		rdsx_mr_queue_break(chain->queue);
		rdsx_chain_end(chain, -EIO);
	} else if (!rdsx_chain_hold(chain)) {
		rdsx_chain_end(chain, 0);
	}
	spin_unlock_bh(&pool->lock);
}

/* An unsignalled request completes only by failing, and then the chain's last one fails too. */
static void rdsx_unsignalled_done(struct ib_cq *cq, struct ib_wc *wc)
{
}

static struct ib_cqe rdsx_unsignalled_cqe = { .done = rdsx_unsignalled_done };

/*
 * No local request uses a region, so this needs no fence. On siw a fenced request
 * also holds back READ responses, and two peers that are both reading deadlock.
 */
static struct ib_send_wr *rdsx_region_invalidate_wr(struct rdsx_region *region)
{
	region->invalidate_wr = (struct ib_send_wr){
		.wr_cqe = &rdsx_unsignalled_cqe,
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = region->mr->rkey,
	};
	return &region->invalidate_wr;
}

/* Rolls the key, so that a peer who kept the last one cannot reach the new use. */
static struct ib_send_wr *rdsx_region_register_wr(struct rdsx_mr_pool *pool,
						  struct rdsx_region *region)
{
	ib_update_fast_reg_key(region->mr, ib_inc_rkey(region->mr->rkey));
	region->valid = true;
	region->register_wr = (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = region->mr,
		.key = region->mr->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE |
			  (pool->limits.atomics ? IB_ACCESS_REMOTE_ATOMIC : 0),
	};
	return &region->register_wr.wr;
}

/*
 * The QP on which siw may be answering a READ of @region, or NULL. siw sends one
 * thing at a time, so a LOCAL_INV on that QP completes only after the answer.
 */
struct rdsx_mr_queue *rdsx_region_reader_queue(struct rdsx_mr_pool *pool,
					       const struct rdsx_region *region)
{
	struct rdsx_mr_queue *queue;

	if (!region->reader)
		return NULL;
	list_for_each_entry(queue, &pool->queues, node) {
		if (queue->peer == region->reader)
			return queue;
	}
	return NULL;
}

/* Whether @queue has @slots free, and is not stuck behind a peer that takes nothing. */
bool rdsx_mr_queue_usable(struct rdsx_mr_queue *queue, u32 slots)
{
	const struct rdsx_chain *oldest;

	lockdep_assert_held(&queue->pool->lock);

	if (!queue->running || queue->slots < slots)
		return false;
	oldest = list_first_entry_or_null(&queue->chains, struct rdsx_chain, node);
	return !oldest || queue == queue->pool->private.queue ||
	       ktime_ms_delta(ktime_get(), oldest->posted_at) <
	       rdsx_setting(mr_register_timeout_ms);
}

/*
 * Posts LOCAL_INV for the riders, and then registers the subject, after a
 * LOCAL_INV of its own if it is being reused. @queue must be usable for that
 * many requests. Whatever happens, the chain will end.
 */
void rdsx_chain_post(struct rdsx_chain *chain, struct rdsx_mr_queue *queue)
{
	struct ib_send_wr *wrs[RDSX_CHAIN_RIDERS + 2];
	struct rdsx_region *subject = chain->subject;
	struct rdsx_mr_pool *pool = queue->pool;
	u32 count = 0, i;

	for (i = 0; i < chain->nr_riders; i++) {
		rdsx_region_move(pool, chain->riders[i], RDSX_REGION_INVALIDATING);
		chain->riders[i]->chain = chain;
		wrs[count++] = rdsx_region_invalidate_wr(chain->riders[i]);
	}
	if (subject && subject->valid)
		wrs[count++] = rdsx_region_invalidate_wr(subject);
	chain->invalidates = count;
	if (subject) {
		subject->chain = chain;
		subject->last_queue = queue;
		wrs[count++] = rdsx_region_register_wr(pool, subject);
	}

	for (i = 1; i < count; i++)
		wrs[i - 1]->next = wrs[i];
	chain->cqe.done = rdsx_chain_done;
	wrs[count - 1]->wr_cqe = &chain->cqe;
	wrs[count - 1]->send_flags |= IB_SEND_SIGNALED;

	kref_get(&chain->kref);
	chain->queue = queue;
	chain->slots = count;
	chain->posted_at = ktime_get();
	queue->slots -= count;
	list_add_tail(&chain->node, &queue->chains);
	if (chain->nr_riders)
		rdsx_janitor_wake_in(pool, rdsx_setting_jiffies(mr_invalidate_timeout_ms) + 1);
	rdsx_count(mr_chains);
	trace_rdsx_chain_post(chain, count - !!subject, subject, queue == pool->private.queue);

	/* Part of it may be posted, so only the end of the QP can end it. */
	if (rdsx_verbs_post_send(queue->qp, wrs[0]))
		rdsx_mr_queue_break(queue);
}

/**
 * rdsx_mr_queue_open - let the pool use a QP
 * @pool: that of the QP's adapter
 * @qp: its completions must go to the handler in wr_cqe, and not from a hard interrupt
 * @peer: names who is at its other end, as in &struct rdsx_map_request; or NULL
 * @slots: send queue and CQ entries that are set aside
 * @fail: a chain has gone wrong, and the QP must be destroyed. Must not block
 * @context: for @fail
 *
 * Start the queue when the QP can send. Stop it before destroying the QP, and
 * close it after the QP and its poller are gone.
 *
 * Return: the queue, or NULL if out of memory or the adapter is going.
 */
struct rdsx_mr_queue *rdsx_mr_queue_open(struct rdsx_mr_pool *pool, struct ib_qp *qp,
					 const void *peer, u32 slots,
					 void (*fail)(void *context), void *context)
{
	struct rdsx_mr_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);
	bool gone;

	if (!queue)
		return NULL;

	kref_init(&queue->kref);
	queue->pool = pool;
	queue->qp = qp;
	queue->peer = peer;
	queue->slots = slots;
	queue->fail = fail;
	queue->context = context;
	INIT_LIST_HEAD(&queue->chains);
	INIT_WORK(&queue->hold_work, rdsx_mr_queue_hold_work);
	kref_get(&pool->kref);

	spin_lock_bh(&pool->lock);
	gone = pool->gone;
	if (!gone)
		list_add_tail(&queue->node, &pool->queues);
	spin_unlock_bh(&pool->lock);

	if (!gone)
		return queue;
	rdsx_mr_queue_put(queue);
	return NULL;
}

static void rdsx_mr_queue_set_running(struct rdsx_mr_queue *queue, bool running)
{
	spin_lock_bh(&queue->pool->lock);
	queue->running = running;
	spin_unlock_bh(&queue->pool->lock);
}

void rdsx_mr_queue_start(struct rdsx_mr_queue *queue)
{
	rdsx_mr_queue_set_running(queue, true);
}

void rdsx_mr_queue_stop(struct rdsx_mr_queue *queue)
{
	rdsx_mr_queue_set_running(queue, false);
}

void rdsx_mr_queue_close(struct rdsx_mr_queue *queue)
{
	struct rdsx_mr_pool *pool = queue->pool;
	struct rdsx_chain *chain, *next;

	spin_lock_bh(&pool->lock);
	list_for_each_entry_safe(chain, next, &queue->chains, node)
		rdsx_chain_end(chain, -EIO);
	list_del(&queue->node);
	if (pool->gone)
		rdsx_janitor_wake_in(pool, 0);
	spin_unlock_bh(&pool->lock);

	cancel_work_sync(&queue->hold_work);
	rdsx_mr_queue_put(queue);
}

struct rdsx_mr_queue *rdsx_mr_queue_get(struct rdsx_mr_queue *queue)
{
	kref_get(&queue->kref);
	return queue;
}

static void rdsx_mr_queue_free(struct kref *kref)
{
	struct rdsx_mr_queue *queue = container_of(kref, struct rdsx_mr_queue, kref);

	rdsx_mr_pool_put(queue->pool);
	kfree(queue);
}

/* @queue may be NULL. */
void rdsx_mr_queue_put(struct rdsx_mr_queue *queue)
{
	if (queue)
		kref_put(&queue->kref, rdsx_mr_queue_free);
}

const struct rdsx_mr_limits *rdsx_mr_queue_limits(const struct rdsx_mr_queue *queue)
{
	return &queue->pool->limits;
}
