/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Memory regions, as the layers above see them: by key, in the pool of an
 * adapter. Documentation/rdma.md has the pool's state diagram.
 */
#ifndef _RDSX_MR_H
#define _RDSX_MR_H

#include "mr/pin.h"
#include "rdsx.h"

struct ib_qp;
struct rdsx_device;
struct rdsx_mr_pool;
/* A QP on which regions can be registered and invalidated. */
struct rdsx_mr_queue;
struct seq_file;
struct xarray;

/* Send queue entries that a link sets aside for its MR queue. */
#define RDSX_MR_LINK_SLOTS	15

/* How long an MR whose keys are used up or revoked is kept, so that no new MR gets its index. */
#define RDSX_RETIRED_LIFETIME	(60 * HZ)

/* The part of a key that names the MR. The rest changes with each registration. */
static inline u32 rdsx_key_index(u32 key)
{
	return key >> 8;
}

/* Peers go by number. These two stand for none, and for more than one. */
#define RDSX_NO_PEER		0
#define RDSX_SEVERAL_PEERS	U32_MAX

/* Who may be reading a region: one @peer, or those with an entry in @peers, or with neither any. */
struct rdsx_readers {
	u32 peer;
	struct xarray *peers;
};

#define RDSX_ANY_READER		((struct rdsx_readers){})

/* The key of a region, and the peer that it was sent to. */
struct rdsx_region_key {
	struct list_head node;
	const void *owner;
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
 * @owner: names it from then on; never dereferenced
 * @user: whose share it counts against
 * @range: the current process's memory
 * @flags: RDS_RDMA_USE_ONCE and RDS_RDMA_INVALIDATE count
 * @addr: a local address on the adapter, for the registration QP
 * @peer: who will get the key, or RDSX_NO_PEER
 * @queue: the QP to prefer, or NULL
 */
struct rdsx_map_request {
	const void *owner;
	struct rdsx_user *user;
	struct rds_iovec range;
	u64 flags;
	const struct rdsx_addr *addr;
	u32 peer;
	struct rdsx_mr_queue *queue;
};

/* pool.c */
int rdsx_mr_init(void);
void rdsx_mr_exit(void);
struct rdsx_mr_pool *rdsx_mr_pool_get(struct rdsx_device *device);
bool rdsx_mr_pool_tryget(struct rdsx_mr_pool *pool);
void rdsx_mr_pool_put(struct rdsx_mr_pool *pool);
bool rdsx_mr_pool_gone(const struct rdsx_mr_pool *pool);
const struct rdsx_mr_limits *rdsx_mr_pool_limits(const struct rdsx_mr_pool *pool);
void rdsx_mr_pools_show(const struct net *net, struct seq_file *file);
void rdsx_mr_pools_reset(const struct net *net);
void rdsx_mr_pools_flush(const struct net *net);

/* region.c */
void rdsx_region_keys_free(struct list_head *keys);

/* register.c */
int rdsx_region_map(struct rdsx_mr_pool *pool, const struct rdsx_map_request *request, u64 *cookie);
int rdsx_mr_pool_charge(struct rdsx_mr_pool *pool, struct rdsx_pin *pin);

/* use.c */
int rdsx_region_pass(struct rdsx_mr_pool *pool, const void *owner, u32 key, u32 peer);
void rdsx_region_used(struct rdsx_mr_pool *pool, const void *owner, u32 key, bool may_be_reading);
int rdsx_region_free(struct rdsx_mr_pool *pool, const void *owner, u32 key, bool invalidate,
		     u32 *peer);
void rdsx_regions_list(struct rdsx_mr_pool *pool, const void *owner, struct list_head *keys);
bool rdsx_regions_free_all(struct rdsx_mr_pool *pool, const void *owner, bool revoked);
int rdsx_regions_flush(struct rdsx_mr_pool *pool, bool wait);

/* fence.c */
int rdsx_mr_pool_await_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers);
void rdsx_mr_pool_end_reads(struct rdsx_mr_pool *pool, struct rdsx_readers readers, long timeout);

/* software.c */
struct rdsx_transfer;
bool rdsx_transfer_in_software(struct rdsx_mr_pool *pool, const struct rdsx_transfer *transfer);

/* queue.c */
struct rdsx_mr_queue *rdsx_mr_queue_open(struct rdsx_mr_pool *pool, struct ib_qp *qp,
					 u32 peer, u32 slots,
					 void (*fail)(void *context), void *context);
void rdsx_mr_queue_start(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_stop(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_close(struct rdsx_mr_queue *queue);
struct rdsx_mr_queue *rdsx_mr_queue_get(struct rdsx_mr_queue *queue);
void rdsx_mr_queue_put(struct rdsx_mr_queue *queue);
const struct rdsx_mr_limits *rdsx_mr_queue_limits(const struct rdsx_mr_queue *queue);

#ifdef RDSX_TEST
#define RDSX_HOLD_FOR_EVER	U32_MAX
/* How long the completion of a chain that invalidates is held back. */
extern u32 rdsx_hold_invalidation_us;
#endif

#endif
