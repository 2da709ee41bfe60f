/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The module is written for the newest kernel. What older ones lack is made up
 * here, from the probes in compat.mk.
 */
#ifndef _RDSX_COMPAT_H
#define _RDSX_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/list.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/socket.h>
#include <linux/timer.h>
#include <linux/uio.h>

#ifdef RDSX_HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#ifndef RDSX_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef RDSX_HAVE_ITER_IOV_ADDR
static inline void __user *iter_iov_addr(const struct iov_iter *iter)
{
	return (iter_is_ubuf(iter) ? iter->ubuf : iter->iov->iov_base) + iter->iov_offset;
}
#endif

#ifndef RDSX_HAVE_LIST_COUNT_NODES
static inline size_t list_count_nodes(struct list_head *head)
{
	struct list_head *node;
	size_t count = 0;

	list_for_each(node, head)
		count++;
	return count;
}
#endif

#ifndef kvfree_rcu_mightsleep
#define kvfree_rcu_mightsleep(ptr) kvfree_rcu(ptr)
#endif

#ifdef RDSX_HAVE_CONST_CTL_TABLE
#define rdsx_ctl_table const struct ctl_table
#else
#define rdsx_ctl_table struct ctl_table
#endif

/* The dellink method came for rxe to close the sockets of a namespace. */
#ifdef RDSX_HAVE_RDMA_DELLINK
#define RDSX_RXE_HAS_NAMESPACES	true
#else
#define RDSX_RXE_HAS_NAMESPACES	false
#endif

#ifdef RDSX_HAVE_SA_UNSIGNED_COUNT
#define rdsx_sa_count_t unsigned int
#else
#define rdsx_sa_count_t int
#endif

typedef unsigned long (*rdsx_shrinker_fn)(struct shrinker *, struct shrink_control *);

/* Returns a registered shrinker, for shrinker_free(), or NULL. */
#ifdef RDSX_HAVE_SHRINKER_ALLOC
static inline struct shrinker *rdsx_shrinker_create(const char *name, rdsx_shrinker_fn count,
						    rdsx_shrinker_fn scan)
{
	struct shrinker *shrinker = shrinker_alloc(0, "%s", name);

	if (shrinker) {
		shrinker->count_objects = count;
		shrinker->scan_objects = scan;
		shrinker_register(shrinker);
	}
	return shrinker;
}
#else
static inline struct shrinker *rdsx_shrinker_create(const char *name, rdsx_shrinker_fn count,
						    rdsx_shrinker_fn scan)
{
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
	shrinker->seeks = DEFAULT_SEEKS;
	if (!register_shrinker(shrinker, "%s", name))
		return shrinker;
	kfree(shrinker);
	return NULL;
}

static inline void shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(shrinker);
}
#endif

#ifdef RDSX_HAVE_SIZED_SYSCTL
#define RDSX_SYSCTL_TABLE_END
#else
#define RDSX_SYSCTL_TABLE_END {}
#endif

#ifndef RDSX_HAVE_SOCKADDR_UNSIZED
#define sockaddr_unsized sockaddr
#endif

#ifndef RDSX_HAVE_TIMER_CONTAINER_OF
#define timer_container_of from_timer
#endif

#endif
