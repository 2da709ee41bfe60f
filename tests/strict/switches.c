// SPDX-License-Identifier: GPL-2.0-only
/* The switches of a test build that work with any adapter, and the holding back of chains. */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/moduleparam.h>

#include "mr/pool.h"

#define RDSX_HOLD_FOR_EVER	U32_MAX

atomic_t rdsx_verbs_fail_nth;
bool rdsx_keep_caches;
static u32 rdsx_hold_invalidation_us;

static uint rdsx_fail_load_ms;
module_param_named(fail_load_ms, rdsx_fail_load_ms, uint, 0);
MODULE_PARM_DESC(fail_load_ms, "Fail the last step of loading, after so long");

struct rdsx_held_chain {
	struct list_head node;
	struct rdsx_chain *chain;
	ktime_t until;
};

static DEFINE_MUTEX(rdsx_held_mutex); /* for taking a chain off the list, and ending it */
static DEFINE_SPINLOCK(rdsx_held_lock); /* guards the list */
static LIST_HEAD(rdsx_held_chains);

/* Takes off the list a chain of @queue, or with none a chain that is due. NULL if there is none. */
static struct rdsx_chain *rdsx_held_take(const struct rdsx_mr_queue *queue)
{
	struct rdsx_chain *chain = NULL;
	struct rdsx_held_chain *held;

	spin_lock_bh(&rdsx_held_lock);
	list_for_each_entry(held, &rdsx_held_chains, node) {
		if (queue ? held->chain->queue == queue : ktime_get() >= held->until) {
			chain = held->chain;
			list_del(&held->node);
			kfree(held);
			break;
		}
	}
	spin_unlock_bh(&rdsx_held_lock);
	return chain;
}

static void rdsx_held_release(struct work_struct *work)
{
	while (!list_empty(&rdsx_held_chains)) {
		struct rdsx_chain *chain;

		mutex_lock(&rdsx_held_mutex);
		chain = rdsx_held_take(NULL);
		if (chain && READ_ONCE(chain->queue->running))
			rdsx_chain_end(chain, 0);
		mutex_unlock(&rdsx_held_mutex);
		if (!chain)
			usleep_range(500, 600);
	}
}

static DECLARE_WORK(rdsx_held_work, rdsx_held_release);

/* Returns whether the successful completion of @chain is to be ignored for now. */
bool rdsx_strict_hold_chain(struct rdsx_chain *chain)
{
	u32 us = READ_ONCE(rdsx_hold_invalidation_us);
	struct rdsx_held_chain *held;

	if (!us || !chain->invalidates)
		return false;
	if (us == RDSX_HOLD_FOR_EVER)
		return true;
	held = kmalloc(sizeof(*held), GFP_ATOMIC | __GFP_NOWARN);
	if (!held)
		return false;
	held->chain = chain;
	held->until = ktime_add_us(ktime_get(), us);
	spin_lock_bh(&rdsx_held_lock);
	list_add_tail(&held->node, &rdsx_held_chains);
	spin_unlock_bh(&rdsx_held_lock);
	queue_work(rdsx_wq, &rdsx_held_work);
	return true;
}

/* The chains of @queue are about to end with their QP. Sleeps. */
void rdsx_strict_forget_held_chains(const struct rdsx_mr_queue *queue)
{
	mutex_lock(&rdsx_held_mutex);
	while (rdsx_held_take(queue))
		;
	mutex_unlock(&rdsx_held_mutex);
}

/* Comes before the last step of loading, and returns an error to stand for that step's. Sleeps. */
int __init rdsx_test_fail_load(void)
{
	if (!rdsx_fail_load_ms)
		return 0;
	msleep(rdsx_fail_load_ms);
	return -EBUSY;
}

void rdsx_test_add_files(struct dentry *dir)
{
	debugfs_create_u32("hold_invalidation_us", 0600, dir, &rdsx_hold_invalidation_us);
	debugfs_create_bool("keep_caches", 0600, dir, &rdsx_keep_caches);
	debugfs_create_atomic_t("fail_nth_verb", 0600, dir, &rdsx_verbs_fail_nth);
	rdsx_strict_add_files(dir);
}
