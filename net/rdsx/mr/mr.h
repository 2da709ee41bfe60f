/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Memory regions, as the layers above see them: by cookie. A cookie has a key, and the tag of the
 * pool that issued it. Documentation/rdma.md has the pool's state diagram.
 */
#ifndef _RDSX_MR_H
#define _RDSX_MR_H

#include "id_set.h"
#include "mr/pin.h"
#include "rdsx.h"

struct ib_qp;
struct rdsx_device;
struct rdsx_mr_pool;
/* A QP on which regions can be registered and invalidated. */
struct rdsx_mr_queue;

/* Send queue entries that a link sets aside for its MR queue. */
#define RDSX_MR_LINK_SLOTS	15

/* How long an MR whose keys are used up or revoked is kept, so that no new MR gets its index. */
#define RDSX_RETIRED_LIFETIME	(60 * HZ)

/* The part of a key that names the MR. The rest changes with each registration. */
static inline u32 rdsx_key_index(u32 key)
{
	return key >> 8;
}

/*
 * A tag tells apart the pools of a namespace. It lies above the largest offset in a region's
 * address, which is the upper half of a cookie. The last is for regions that have no adapter.
 */
#define RDSX_TAG_SHIFT		25
#define RDSX_TAGS		128
#define RDSX_TAG_SOFTWARE	(RDSX_TAGS - 1)

static inline u8 rdsx_cookie_tag(u64 cookie)
{
	return upper_32_bits(cookie) >> RDSX_TAG_SHIFT;
}

/* Enough of a cookie to find its region. */
static inline u64 rdsx_cookie_make(u32 key, u8 tag)
{
	return (u64)tag << (32 + RDSX_TAG_SHIFT) | key;
}

/* Peers are identified by number. These two values mean no peer, and more than one. */
#define RDSX_NO_PEER		0
#define RDSX_SEVERAL_PEERS	U32_MAX

/**
 * struct rdsx_mr_owner - a socket as the owner of regions. It frees them all before it closes
 * @net: its namespace
 * @addr: its address
 * @tags: of the pools that it has registered in
 * @mrs: the MRs that it has used there
 * @keys_at_large: it has freed a region, without waiting, whose key went to no known peer; so any
 *	peer may have that key
 */
struct rdsx_mr_owner {
	const struct net *net;
	const struct in6_addr *addr;
	DECLARE_BITMAP(tags, RDSX_TAGS);
	struct rdsx_id_set mrs;
	bool keys_at_large;
};

/**
 * struct rdsx_requester - on whose behalf the CPU touches a region
 * @net: the namespace of the region
 * @addr: the local address of the peer's conn; NULL for a socket of this host
 * @queue: that of the peer's link, or NULL
 */
struct rdsx_requester {
	const struct net *net;
	const struct in6_addr *addr;
	struct rdsx_mr_queue *queue;
};

/* The cookie of a region, and the peer that it was sent to. */
struct rdsx_region_key {
	struct list_head node;
	u32 peer;
	u64 cookie;
};

enum rdsx_mr_mode {
	RDSX_MR_FRMR,
	RDSX_MR_FMR,
};

/* What a pool's adapter can do, and the tag of its cookies. */
struct rdsx_mr_limits {
	u8 tag;
	u32 region_pages;
	u32 max_bytes;
	bool atomics;
	bool masked_atomics;
};

/**
 * struct rdsx_map_request - a region to register
 * @owner: who will own the region
 * @user: whose share it counts against
 * @range: the current process's memory
 * @flags: only RDS_RDMA_USE_ONCE and RDS_RDMA_INVALIDATE are looked at
 * @access: what peers may do, in RDSX_ACCESS_ bits
 * @parent: a pin that has @range already, and whose pages the region shares; or NULL
 * @addr: a local address on the adapter, for the registration QP
 * @peer: who will get the key, or RDSX_NO_PEER
 * @to_adapter: that peer is not known to send its atomics in frames
 * @queue: that of the link which will carry the key, or NULL
 * @link_idle: the peer's adapter has had all that was posted there, so a REG_MR would not wait
 * @spread: without @queue, picks a shard and a registration QP
 * @patience: for how long to wait for a QP, in jiffies
 */
struct rdsx_map_request {
	struct rdsx_mr_owner *owner;
	struct rdsx_user *user;
	struct rds_iovec range;
	u64 flags;
	u8 access;
	struct rdsx_pin *parent;
	const struct rdsx_addr *addr;
	u32 peer;
	bool to_adapter;
	struct rdsx_mr_queue *queue;
	bool link_idle;
	u32 spread;
	unsigned long patience;
};

#define RDSX_HISTOGRAM_BUCKETS	6

enum rdsx_region_state {
	RDSX_REGION_CLEAN,
	RDSX_REGION_RETIRED,		/* clean, and never to be used again */
	RDSX_REGION_REGISTERING,	/* a task is working on it */
	RDSX_REGION_IN_USE,
	RDSX_REGION_GRACE,		/* freed, but a peer may still be reading */
	RDSX_REGION_DIRTY,
	RDSX_REGION_INVALIDATING,
	RDSX_REGION_DROP,
	RDSX_REGION_STATES
};

/**
 * struct rdsx_pool_stats - statistics of one shard, or of a whole pool
 * @counts: regions by state
 * @pinned_pages: the pages that those regions pin
 * @histogram: how long invalidations took, by powers of ten from 100 us
 */
struct rdsx_pool_stats {
	u32 counts[RDSX_REGION_STATES];
	size_t pinned_pages;
	u64 histogram[RDSX_HISTOGRAM_BUCKETS];
};

struct rdsx_pool_report {
	u64 serial;
	const char *device;
	struct rdsx_pool_stats stats;
	bool has_reg_qp;
};

/* pool.c */
bool rdsx_mr_pool_tryget(struct rdsx_mr_pool *pool);
void rdsx_mr_pool_put(struct rdsx_mr_pool *pool);
bool rdsx_mr_pool_gone(const struct rdsx_mr_pool *pool);
const struct rdsx_mr_limits *rdsx_mr_pool_limits(const struct rdsx_mr_pool *pool);
void rdsx_region_keys_free(struct list_head *keys);
struct rdsx_mr_pool *rdsx_mr_pool_next(const struct net *net, struct rdsx_mr_pool *last);

/* Holds each pool for its turn of the loop. A caller that breaks out must put it. */
#define rdsx_for_each_pool(pool, net) \
	for ((pool) = NULL; ((pool) = rdsx_mr_pool_next(net, pool));)

/* pools.c */
struct rdsx_mr_pool *rdsx_mr_pool_get(struct rdsx_device *device);
struct rdsx_mr_pool *rdsx_software_pool_get(void);
void rdsx_mr_pools_exit(void);
void rdsx_mr_pools_report(const struct net *net,
			  void (*visit)(void *arg, const struct rdsx_pool_report *pool), void *arg);
void rdsx_mr_pools_reset(const struct net *net);
void rdsx_mr_pools_flush(const struct net *net);

/* register.c */
int rdsx_region_map(struct rdsx_mr_pool *pool, const struct rdsx_map_request *request, u64 *cookie);
int rdsx_regions_charge(const struct net *net, struct rdsx_pin *pin);

/* use.c */
int rdsx_region_pass(struct rdsx_mr_owner *owner, u64 cookie, u32 peer, bool to_adapter,
		     const struct rdsx_mr_pool *only);
void rdsx_region_set_notifier(struct rdsx_mr_owner *owner, u64 cookie,
			      struct rdsx_pin_notifier *notifier);
void rdsx_region_used(struct rdsx_mr_owner *owner, u64 cookie, bool may_be_reading);
int rdsx_region_free(struct rdsx_mr_owner *owner, u64 cookie);
int rdsx_region_invalidate(struct rdsx_mr_owner *owner, u64 cookie, struct rdsx_id_set *holders);
void rdsx_regions_list(struct rdsx_mr_owner *owner, struct list_head *keys);
void rdsx_regions_close(struct rdsx_mr_owner *owner, bool revoked, struct rdsx_id_set *holders,
			long patience);
int rdsx_regions_flush(const struct net *net, bool wait);

/* fence.c */
bool rdsx_mr_queue_wants_ack(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_acked(struct rdsx_mr_queue *queue);

/* software.c */
struct rdsx_transfer;
int rdsx_region_serve(const struct rdsx_requester *requester, const struct rdsx_transfer *transfer,
		      u32 total, u32 offset, void *bytes, u32 len);
bool rdsx_transfer_in_software(const struct net *net, const struct rdsx_transfer *transfer);

/* chain.c */
void rdsx_mr_queue_close(struct rdsx_mr_queue *queue);

/* queue.c */
struct rdsx_mr_queue *rdsx_mr_queue_open(struct rdsx_mr_pool *pool, struct ib_qp *qp,
					 u32 peer, u32 vector, u32 slots,
					 void (*fail)(void *context), void *context);
void rdsx_mr_queue_start(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_stop(struct rdsx_mr_queue *queue);
bool rdsx_mr_queue_busy(struct rdsx_mr_queue *queue);
struct rdsx_mr_queue *rdsx_mr_queue_get(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_put(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_allow_atomics(struct rdsx_mr_queue *queue, bool allow);
struct rdsx_mr_pool *rdsx_mr_queue_pool(const struct rdsx_mr_queue *queue);

#endif
