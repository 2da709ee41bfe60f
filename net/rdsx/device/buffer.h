/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Buffers that stay DMA-mapped from one use to the next, and their pools.
 *
 * A buffer has one owner, and changes hands only by rdsx_buf_hand_over():
 *
 *   send:     SEND_POOL <-> MESSAGE      until acknowledged and retired
 *             SEND_POOL <-> SEND_RING    a link's copy buffer, for headers and small payloads
 *
 *   receive:  RECV_POOL -> RECV_RING -> READERS -> RECV_POOL
 *
 * The two kinds are distinct types and no move joins the two diagrams, so a
 * receive buffer can never reach a send free list. A program's own pages are sent
 * from as USER buffers, which never change hands.
 *
 * The mapping is only a cache. It is made on first use with a device, remade
 * if the next link has another, and taken away when the device goes.
 */
#ifndef _RDSX_BUFFER_H
#define _RDSX_BUFFER_H

#include <linux/dma-direction.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/spinlock.h>

#include "device/dma.h"
#include "rdsx.h"

#define RDSX_BUF_SIZE		SZ_16K
/* For frames, once a link needs more in flight than its queues hold of ordinary ones. */
#define RDSX_LARGE_BUF_SIZE	SZ_32K
/* Buffers come in each page order up to the one that holds RDSX_LARGE_BUF_SIZE. */
#define RDSX_BUF_ORDERS		4

/* The most gather entries that a buffer takes. */
#define RDSX_BUF_PIECES		DIV_ROUND_UP(RDSX_BUF_SIZE, PAGE_SIZE)

/* For a link's buffers: better to fail the link, which reconnects, than to call the OOM killer. */
#define RDSX_GFP_RING		(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* The most that one pool keeps idle in buffers, and again in its object cache. */
#define RDSX_POOL_MAX_BYTES	SZ_4M

struct ib_sge;
struct rdsx_device;

enum rdsx_buf_owner {
	RDSX_OWNER_SEND_POOL,
	RDSX_OWNER_MESSAGE,
	RDSX_OWNER_SEND_RING,
	RDSX_OWNER_RECV_POOL,
	RDSX_OWNER_RECV_RING,
	RDSX_OWNER_READERS,
	RDSX_OWNER_USER,
};

/**
 * struct rdsx_buf - contiguous pages, or single ones that are contiguous only to the CPU
 * @page: the first of them; NULL if there are @pieces
 * @data: where the CPU sees them; NULL in a USER buffer
 * @pieces: a buffer for each single page, which has its mapping; or NULL
 * @size: in bytes
 * @owner: who may touch them
 * @dir: which way the adapter moves data
 * @in_list: a USER buffer that is mapped as part of its umem's list, and needs no sync
 * @alias_lock: a bit lock for mapping a USER buffer or its aliases
 * @dma: says which device @addr is valid for
 * @addr: the DMA address
 * @free_node: in a pool or a copy buffer
 * @alias: a USER buffer's mapping for one more device. Once added, it stays
 */
struct rdsx_buf {
	struct page *page;
	void *data;
	struct rdsx_buf *pieces;
	u32 size;
	enum rdsx_buf_owner owner;
	enum dma_data_direction dir;
	bool in_list;
	unsigned long alias_lock;
	struct rdsx_dma dma;
	u64 addr;
	union {
		struct list_head free_node;
		struct rdsx_buf *alias;
	};
};

/**
 * struct rdsx_buf_cache - idle buffers, the most recently used first
 * @lock: guards the rest
 * @free: by page order
 * @bytes: their total size
 * @unused: the least that @bytes has been since the last trim
 */
struct rdsx_buf_cache {
	spinlock_t lock; /* innermost */
	struct list_head free[RDSX_BUF_ORDERS];
	size_t bytes;
	size_t unused;
};

struct rdsx_send_buf {
	struct rdsx_buf buf;
	unsigned long last_frame;	/* that lies in this segment of a copy buffer */
};

/* One for each flow, so that flows share no lock. */
struct rdsx_send_pool {
	struct rdsx_buf_cache cache;
	struct rdsx_obj_cache objs; /* used messages and tx_reqs, under the cache's lock */
};

/* One for each link. Each buffer in use holds a reference, so the pool may outlive the link. */
struct rdsx_recv_pool {
	struct rdsx_buf_cache cache;
	struct kref kref;
	bool scatters;	/* its QP can receive into a buffer that has pieces */
	bool closed;
};

struct rdsx_recv_buf {
	struct rdsx_buf buf;
	struct rdsx_recv_pool *pool;
	refcount_t readers;
};

/* Bytes to send. */
struct rdsx_send_span {
	struct rdsx_send_buf *from;
	u32 offset;
	u32 len;
};

static inline void *rdsx_buf_data(const struct rdsx_buf *buf)
{
	return buf->data;
}

bool rdsx_buf_hand_over(struct rdsx_buf *buf, enum rdsx_buf_owner from, enum rdsx_buf_owner to);
struct rdsx_buf *__rdsx_buf_map(struct rdsx_buf *buf, struct rdsx_device *device);
void rdsx_buf_read(const struct rdsx_buf *buf, u32 offset, void *to, u32 len);
u32 rdsx_buf_pieces_to_device(struct rdsx_buf *buf, struct rdsx_device *device, u32 offset,
			      u32 len, struct ib_sge *sges);
void rdsx_buf_pieces_to_cpu(struct rdsx_buf *buf, struct rdsx_device *device, u32 len);
void rdsx_buf_unmap(struct rdsx_buf *buf);

/*
 * Maps @buf for @device, which the caller is attached to. Returns the buffer whose
 * @addr is then valid: @buf, or the alias of a USER one. NULL on failure. Not for a buffer
 * that has pieces. Does not sleep.
 */
static inline struct rdsx_buf *rdsx_buf_map(struct rdsx_buf *buf, struct rdsx_device *device)
{
	return likely(rdsx_dma_device(&buf->dma) == device) ? buf : __rdsx_buf_map(buf, device);
}

/*
 * Returns a cached or new object of @size, a value of rdsx_obj_size(), or NULL. The caller may free
 * it with kvfree(). Takes the pool's lock; sleeps if @gfp allows.
 */
static inline void *rdsx_send_pool_alloc(struct rdsx_send_pool *pool, u32 size, gfp_t gfp)
{
	void *used;

	spin_lock_bh(&pool->cache.lock);
	used = rdsx_obj_cache_take(&pool->objs, size);
	spin_unlock_bh(&pool->cache.lock);
	return used ?: rdsx_obj_alloc(size, gfp);
}

void rdsx_buf_cache_init(struct rdsx_buf_cache *cache);
struct rdsx_buf *rdsx_buf_cache_take_largest(struct rdsx_buf_cache *cache);
void rdsx_buf_cache_give(struct rdsx_buf_cache *cache, struct rdsx_buf *buf);
bool rdsx_buf_cache_shrink(struct rdsx_buf_cache *cache, bool all);

void rdsx_send_pool_init(struct rdsx_send_pool *pool);
bool rdsx_send_pool_trim(struct rdsx_send_pool *pool);
void rdsx_send_pool_empty(struct rdsx_send_pool *pool);
struct rdsx_send_buf *rdsx_send_buf_get(struct rdsx_send_pool *pool, u32 size,
					enum rdsx_buf_owner owner, gfp_t gfp);
struct rdsx_send_buf *rdsx_ring_segment_get(u32 size, gfp_t gfp);
void rdsx_send_buf_put(struct rdsx_send_pool *pool, struct rdsx_send_buf *send,
		       enum rdsx_buf_owner owner);

struct rdsx_recv_pool *rdsx_recv_pool_create(bool scatters);
int rdsx_recv_pool_fill(struct rdsx_recv_pool *pool, u32 size, u32 count);
void rdsx_recv_pool_trim(struct rdsx_recv_pool *pool);
void rdsx_recv_pool_close(struct rdsx_recv_pool *pool);
struct rdsx_recv_buf *rdsx_recv_buf_get(struct rdsx_recv_pool *pool, u32 size, gfp_t gfp);
void rdsx_recv_buf_complete(struct rdsx_recv_buf *recv);
bool rdsx_recv_buf_reclaim(struct rdsx_recv_buf *recv);
void rdsx_recv_buf_put(struct rdsx_recv_buf *recv);

/* Adds a reader to a buffer that has one. */
static inline void rdsx_recv_buf_lend(struct rdsx_recv_buf *recv)
{
	refcount_inc(&recv->readers);
}

#endif
