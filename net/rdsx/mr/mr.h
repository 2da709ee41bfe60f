/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Memory regions, as the layers above see them: by key, in the pool of an
 * adapter. Documentation/rdma.md has the pool's state diagram.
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

/* Peers are identified by number. These two values mean no peer, and more than one. */
#define RDSX_NO_PEER		0
#define RDSX_SEVERAL_PEERS	U32_MAX

/* The peers that may be reading a region: @peer if set, else those in @peers if set, else all. */
struct rdsx_readers {
	u32 peer;
	struct rdsx_id_set *peers;
};

#define RDSX_ANY_READER		((struct rdsx_readers){})

/**
 * struct rdsx_mr_owner - a socket as the owner of regions. It frees them all before it closes
 * @pool: where it registers now; only ever compared
 * @mrs: the MRs that it has used there, by their index plus one
 * @keys_at_large: it has freed a region, without waiting, whose key went to no known peer; so any
 *	peer may have that key
 */
struct rdsx_mr_owner {
	const struct rdsx_mr_pool *pool;
	struct rdsx_id_set mrs;
	bool keys_at_large;
};

/* The key of a region, and the peer that it was sent to. */
struct rdsx_region_key {
	struct list_head node;
	struct rdsx_mr_owner *owner;
	u32 peer;
	u32 key;
};

enum rdsx_mr_mode {
	RDSX_MR_FRMR,
	RDSX_MR_FMR,
};

/* What a pool's adapter can do. */
struct rdsx_mr_limits {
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
 * @queue: that of the link which will carry the key, or NULL
 * @link_idle: the peer's adapter has had all that was posted there, so a REG_MR would not wait
 * @spread: without @queue, picks a shard and a registration QP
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
	struct rdsx_mr_queue *queue;
	bool link_idle;
	u32 spread;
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

/* pools.c */
struct rdsx_mr_pool *rdsx_mr_pool_get(struct rdsx_device *device);
void rdsx_mr_pools_report(const struct net *net,
			  void (*visit)(void *arg, const struct rdsx_pool_report *pool), void *arg);
void rdsx_mr_pools_reset(const struct net *net);
void rdsx_mr_pools_flush(const struct net *net);

/* register.c */
int rdsx_region_map(struct rdsx_mr_pool *pool, const struct rdsx_map_request *request, u64 *cookie);
int rdsx_mr_pool_charge(struct rdsx_mr_pool *pool, struct rdsx_pin *pin);

/* use.c */
int rdsx_region_pass(struct rdsx_mr_pool *pool, struct rdsx_mr_owner *owner, u32 key, u32 peer);
void rdsx_region_set_notifier(struct rdsx_mr_pool *pool, struct rdsx_mr_owner *owner, u32 key,
			      struct rdsx_pin_notifier *notifier);
void rdsx_region_used(struct rdsx_mr_pool *pool, struct rdsx_mr_owner *owner, u32 key,
		      bool may_be_reading);
int rdsx_region_free(struct rdsx_mr_pool *pool, struct rdsx_mr_owner *owner, u32 key,
		     bool invalidate,
		     u32 *peer);
void rdsx_regions_list(struct rdsx_mr_pool *pool, struct rdsx_mr_owner *owner,
		       struct list_head *keys);
bool rdsx_regions_free_all(struct rdsx_mr_pool *pool, struct rdsx_mr_owner *owner, bool revoked);
int rdsx_regions_flush(struct rdsx_mr_pool *pool, bool wait);

/* fence.c */
bool rdsx_mr_queue_wants_ack(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_acked(struct rdsx_mr_queue *queue);
int rdsx_mr_pool_await_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers);
void rdsx_mr_pool_end_reads(struct rdsx_mr_pool *pool, struct rdsx_id_set *peers, bool others,
			    long timeout);

/* software.c */
struct rdsx_transfer;
bool rdsx_transfer_in_software(struct rdsx_mr_pool *pool, const struct rdsx_transfer *transfer);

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
const struct rdsx_mr_limits *rdsx_mr_queue_limits(const struct rdsx_mr_queue *queue);

#endif
