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
#include <net/sock.h>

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

#ifndef RDSX_HAVE_ITER_UBUF
#define user_backed_iter iter_is_iovec
#endif

#ifndef RDSX_HAVE_ITER_IOV_ADDR
static inline void __user *iter_iov_addr(const struct iov_iter *iter)
{
#ifdef RDSX_HAVE_ITER_UBUF
	if (iter_is_ubuf(iter))
		return iter->ubuf + iter->iov_offset;
#endif
	return iter->iov->iov_base + iter->iov_offset;
}
#endif

#ifndef RDSX_HAVE_GET_RANDOM_U32_BELOW
#define get_random_u32_below(limit) reciprocal_scale(get_random_u32(), limit)
#endif

#ifndef RDSX_HAVE_GET_RANDOM_U8
#define get_random_u8() ((u8)get_random_u32())
#endif

/* Its callers do not sleep. */
#ifndef RDSX_HAVE_KMAP_LOCAL
#define kmap_local_page kmap_atomic
#define kunmap_local kunmap_atomic
#endif

#ifndef RDSX_HAVE_LLIST_PLAIN_ADD
#define __llist_add llist_add
#endif

#ifndef RDSX_HAVE_LLIST_PLAIN_DEL_ALL
#define __llist_del_all llist_del_all
#endif

#ifndef RDSX_HAVE_RB_FIND
typedef int (*rdsx_rb_compare_fn)(const void *key, const struct rb_node *node);

static inline void rb_add(struct rb_node *node, struct rb_root *tree,
			  bool (*less)(struct rb_node *a, const struct rb_node *b))
{
	struct rb_node **place, *above = NULL;

	for (place = &tree->rb_node; *place;) {
		above = *place;
		place = less(node, above) ? &above->rb_left : &above->rb_right;
	}
	rb_link_node(node, above, place);
	rb_insert_color(node, tree);
}

/* Of several matches, this one finds the first. */
static inline struct rb_node *rb_find(const void *key, const struct rb_root *tree,
				      rdsx_rb_compare_fn compare)
{
	struct rb_node *at = tree->rb_node, *found = NULL;

	while (at) {
		int order = compare(key, at);

		found = order ? found : at;
		at = order > 0 ? at->rb_right : at->rb_left;
	}
	return found;
}

static inline struct rb_node *rb_next_match(const void *key, struct rb_node *node,
					    rdsx_rb_compare_fn compare)
{
	struct rb_node *next = rb_next(node);

	return next && !compare(key, next) ? next : NULL;
}

#define rb_for_each(node, key, tree, compare) \
	for ((node) = rb_find(key, tree, compare); node; (node) = rb_next_match(key, node, compare))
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

/* No header shows that rxe's CQs lost their tasklet. The RDMA core got XDR a little later. */
#ifdef RDSX_HAVE_SPEED_XDR
#define RDSX_RXE_CQ_HAS_TASKLET	false
#else
#define RDSX_RXE_CQ_HAS_TASKLET	true
#endif

#ifndef RDSX_HAVE_DRIVER_IRDMA
#define RDMA_DRIVER_IRDMA RDMA_DRIVER_I40IW
#endif

#ifndef RDSX_HAVE_DRIVER_ERDMA
#define RDMA_DRIVER_ERDMA (RDMA_DRIVER_SIW + 1)
#endif

/* Without it, a frame of an in-tree peer that finds no receive waits 655 ms. */
#ifndef RDSX_HAVE_MIN_RNR_TIMER
struct rdma_cm_id;

static inline int rdma_set_min_rnr_timer(struct rdma_cm_id *id, u8 timer)
{
	return -EOPNOTSUPP;
}
#endif

#ifdef RDSX_HAVE_SA_UNSIGNED_COUNT
#define rdsx_sa_count_t unsigned int
#else
#define rdsx_sa_count_t int
#endif

/* Defines @name, for ib_sa_path_rec_get(), to call @take with the records and their number. */
#ifdef RDSX_HAVE_SA_COUNT
#define RDSX_DEFINE_SA_CALLBACK(name, take)						\
static void name(int err, struct sa_path_rec *records, rdsx_sa_count_t count, void *context) \
{											\
	take(err, records, count, context);						\
}

#define rdsx_sa_record_flags(record) ((record)->flags)
#else
#define RDSX_DEFINE_SA_CALLBACK(name, take)						\
static void name(int err, struct sa_path_rec *record, void *context)			\
{											\
	take(err, record, 1, context);							\
}

#define rdsx_sa_record_flags(record) ((void)(record), 0)
#endif

/* Without these a module cannot solicit an IPv6 neighbour, whose entry then has to expire. */
#ifndef RDSX_HAVE_NDISC_NS_CREATE
static inline struct sk_buff *ndisc_ns_create(struct net_device *dev, const struct in6_addr *target,
					      const struct in6_addr *from, u64 nonce)
{
	return NULL;
}

static inline void ndisc_send_skb(struct sk_buff *skb, const struct in6_addr *to,
				  const struct in6_addr *from)
{
}
#endif

static inline void rdsx_proto_set_fw_alloc(struct proto *proto, int __percpu *counter)
{
#ifdef RDSX_HAVE_PER_CPU_FW_ALLOC
	proto->per_cpu_fw_alloc = counter;
#endif
}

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
#ifdef RDSX_HAVE_SHRINKER_NAME
	if (!register_shrinker(shrinker, "%s", name))
		return shrinker;
#else
	if (!register_shrinker(shrinker))
		return shrinker;
#endif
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

#ifndef RDSX_HAVE_TIMER_DELETE_SYNC
#define timer_delete_sync del_timer_sync
#endif

#ifndef DECLARE_FLEX_ARRAY
#define DECLARE_FLEX_ARRAY(type, name) struct { struct {} before_##name; type name[]; }
#endif

#endif
