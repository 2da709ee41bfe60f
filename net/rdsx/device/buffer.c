// SPDX-License-Identifier: GPL-2.0-only
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/highmem.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/bit_spinlock.h>
#include <linux/vmalloc.h>

#include "device/buffer.h"
#include "device/verbs.h"

static const u8 rdsx_buf_moves[] = {
	[RDSX_OWNER_SEND_POOL]	= BIT(RDSX_OWNER_MESSAGE) | BIT(RDSX_OWNER_SEND_RING),
	[RDSX_OWNER_MESSAGE]	= BIT(RDSX_OWNER_SEND_POOL),
	[RDSX_OWNER_SEND_RING]	= BIT(RDSX_OWNER_SEND_POOL),
	[RDSX_OWNER_RECV_POOL]	= BIT(RDSX_OWNER_RECV_RING),
	[RDSX_OWNER_RECV_RING]	= BIT(RDSX_OWNER_READERS),
	[RDSX_OWNER_READERS]	= BIT(RDSX_OWNER_RECV_POOL) | BIT(RDSX_OWNER_RECV_RING),
	[RDSX_OWNER_USER]	= 0,
};

/*
 * Passes @buf from its owner @from to @to. Returns false, and changes nothing, if @from is not the
 * owner or may not pass it to @to. Takes no lock: only the owner calls it. Any context.
 */
bool rdsx_buf_hand_over(struct rdsx_buf *buf, enum rdsx_buf_owner from, enum rdsx_buf_owner to)
{
	if (unlikely(buf->owner != from || !(rdsx_buf_moves[from] & BIT(to)))) {
		rdsx_count(buffer_misused);
		pr_err_once("a buffer of owner %d was offered by %d to %d\n", buf->owner, from, to);
		return false;
	}
	buf->owner = to;
	return true;
}

/*
 * Copies @len bytes at @offset out of a buffer that has no pieces. Unlike rdsx_buf_data() it works
 * for a USER buffer, which may be in high memory. Does not sleep.
 */
void rdsx_buf_read(const struct rdsx_buf *buf, u32 offset, void *to, u32 len)
{
	while (len) {
		u32 part = min_t(u32, len, PAGE_SIZE - offset_in_page(offset));

		memcpy_from_page(to, buf->page + (offset >> PAGE_SHIFT), offset_in_page(offset),
				 part);
		to += part;
		offset += part;
		len -= part;
	}
}

static void rdsx_buf_dma_unmap(struct rdsx_dma *dma, struct rdsx_device *device)
{
	struct rdsx_buf *buf = container_of(dma, struct rdsx_buf, dma);

	/* A QP that could not be destroyed may yet write to this address, so it is not reused. */
	if (!READ_ONCE(device->has_stuck_qp) || buf->dir != DMA_FROM_DEVICE)
		rdsx_verbs_unmap_page(device, buf->addr, buf->size, buf->dir);
}

static struct rdsx_buf *rdsx_buf_remap(struct rdsx_buf *buf, struct rdsx_device *device)
{
	rdsx_dma_remove(&buf->dma);
	if (rdsx_verbs_map_page(device, buf->page, buf->size, buf->dir, &buf->addr))
		return NULL;
	rdsx_dma_add(&buf->dma, device, rdsx_buf_dma_unmap);
	rdsx_count(buffer_mapped);
	return buf;
}

/* The USER buffer @buf or the alias of it that is mapped for @device, which may be NULL. */
static struct rdsx_buf *rdsx_buf_find_alias(struct rdsx_buf *buf, const struct rdsx_device *device)
{
	while (buf && rdsx_dma_device(&buf->dma) != device)
		buf = smp_load_acquire(&buf->alias); /* pairs with rdsx_buf_add_alias() */
	return buf;
}

static struct rdsx_buf *rdsx_buf_add_alias(struct rdsx_buf *buf, struct rdsx_device *device)
{
	struct rdsx_buf *alias = rdsx_buf_find_alias(buf, NULL);

	if (!alias) {
		alias = kmalloc(sizeof(*alias), GFP_ATOMIC | __GFP_NOWARN);
		if (!alias)
			return NULL;
		*alias = (struct rdsx_buf){
			.page = buf->page,
			.size = buf->size,
			.owner = RDSX_OWNER_USER,
			.dir = buf->dir,
			.alias = buf->alias,
		};
		smp_store_release(&buf->alias, alias); /* pairs with rdsx_buf_find_alias() */
	}
	return rdsx_buf_remap(alias, device);
}

/*
 * The slow path of rdsx_buf_map(). Links on several devices may be using a USER buffer at once, so
 * it gets an alias for each. Any other loses its mapping for another device. Does not sleep.
 */
struct rdsx_buf *__rdsx_buf_map(struct rdsx_buf *buf, struct rdsx_device *device)
{
	struct rdsx_buf *alias;

	if (buf->owner != RDSX_OWNER_USER)
		return rdsx_buf_remap(buf, device);
	alias = rdsx_buf_find_alias(buf, device);
	if (alias)
		return alias;

	local_bh_disable();
	bit_spin_lock(0, &buf->alias_lock);
	alias = rdsx_buf_find_alias(buf, device) ?: rdsx_buf_add_alias(buf, device);
	bit_spin_unlock(0, &buf->alias_lock);
	local_bh_enable();
	return alias;
}

/*
 * Maps and syncs @len bytes at @offset of a buffer that has pieces, and fills @sges for them.
 * Returns how many entries that took, or 0 if a page cannot be mapped. Does not sleep.
 */
u32 rdsx_buf_pieces_to_device(struct rdsx_buf *buf, struct rdsx_device *device, u32 offset,
			      u32 len, struct ib_sge *sges)
{
	struct ib_sge *sge = sges;

	flush_kernel_vmap_range(buf->data + offset, len);
	for (; len; offset += sge->length, len -= sge->length, sge++) {
		struct rdsx_buf *piece = rdsx_buf_map(&buf->pieces[offset >> PAGE_SHIFT], device);

		if (!piece)
			return 0;
		sge->addr = piece->addr + offset_in_page(offset);
		sge->length = min_t(u32, len, PAGE_SIZE - offset_in_page(offset));
		sge->lkey = device->pd->local_dma_lkey;
		rdsx_verbs_sync_for_device(device, sge->addr, sge->length, buf->dir);
	}
	return sge - sges;
}

/* Syncs for the CPU the first @len bytes of a buffer that has pieces. Does not sleep. */
void rdsx_buf_pieces_to_cpu(struct rdsx_buf *buf, struct rdsx_device *device, u32 len)
{
	u32 offset;

	for (offset = 0; offset < len; offset += PAGE_SIZE)
		rdsx_verbs_sync_for_cpu(device, buf->pieces[offset >> PAGE_SHIFT].addr,
					min_t(u32, len - offset, PAGE_SIZE), buf->dir);
	invalidate_kernel_vmap_range(buf->data, len);
}

/*
 * DMA-unmaps @buf, which no adapter may be using, and frees its aliases. The caller keeps the
 * buffer. Does not sleep.
 */
void rdsx_buf_unmap(struct rdsx_buf *buf)
{
	rdsx_dma_remove(&buf->dma);
	while (buf->owner == RDSX_OWNER_USER && buf->alias) {
		struct rdsx_buf *alias = buf->alias;

		buf->alias = alias->alias;
		rdsx_dma_remove(&alias->dma);
		kfree(alias);
	}
}

static void rdsx_buf_alloc_pieces(struct rdsx_buf *buf, gfp_t gfp)
{
	u32 count = buf->size >> PAGE_SHIFT, i;

	buf->pieces = kcalloc(count, sizeof(*buf->pieces), gfp);
	buf->data = buf->pieces ? __vmalloc(buf->size, gfp | __GFP_ZERO) : NULL;
	for (i = 0; buf->data && i < count; i++) {
		buf->pieces[i].page = vmalloc_to_page(buf->data + i * PAGE_SIZE);
		buf->pieces[i].size = PAGE_SIZE;
		buf->pieces[i].dir = buf->dir;
	}
}

/*
 * @object_size is that of the type which starts with the struct rdsx_buf. Contiguous pages are
 * taken only if they are easy to get. Failing that, a caller that may sleep and whose adapter
 * @scatters gets single ones. The pages are zeroed: an adapter may report bytes it did not write.
 */
static struct rdsx_buf *rdsx_buf_alloc(size_t object_size, unsigned int order,
				       enum dma_data_direction dir, bool scatters, gfp_t gfp)
{
	gfp_t effort = order ? (gfp & ~__GFP_RETRY_MAYFAIL) | __GFP_NORETRY | __GFP_NOWARN : gfp;
	struct rdsx_buf *buf = kzalloc(object_size, gfp);

	if (!buf)
		return NULL;

	buf->size = PAGE_SIZE << order;
	buf->dir = dir;
	buf->page = alloc_pages(effort | __GFP_COMP | __GFP_ZERO, order);
	if (buf->page)
		buf->data = page_address(buf->page);
	else if (order && scatters && buf->size <= RDSX_BUF_SIZE && gfpflags_allow_blocking(gfp))
		rdsx_buf_alloc_pieces(buf, gfp);
	if (!buf->data) {
		kfree(buf->pieces);
		kfree(buf);
		return NULL;
	}
	rdsx_count(buffer_allocated);
	return buf;
}

static void rdsx_buf_free(struct rdsx_buf *buf)
{
	u32 i;

	if (buf->pieces) {
		for (i = 0; i < buf->size >> PAGE_SHIFT; i++)
			rdsx_buf_unmap(&buf->pieces[i]);
		/* With bottom halves off, vfree() leaves the part that sleeps to a worker. */
		local_bh_disable();
		vfree(buf->data);
		local_bh_enable();
		kfree(buf->pieces);
	} else {
		rdsx_buf_unmap(buf);
		put_page(buf->page);
	}
	kfree(buf);
	rdsx_count(buffer_freed);
}

/* Initialises an empty @cache. Any context. */
void rdsx_buf_cache_init(struct rdsx_buf_cache *cache)
{
	int order;

	spin_lock_init(&cache->lock);
	for (order = 0; order < RDSX_BUF_ORDERS; order++)
		INIT_LIST_HEAD(&cache->free[order]);
	cache->bytes = 0;
	cache->unused = 0;
}

static struct rdsx_buf *rdsx_cache_take(struct rdsx_buf_cache *cache, unsigned int order)
{
	struct rdsx_buf *buf;

	spin_lock_bh(&cache->lock);
	buf = list_first_entry_or_null(&cache->free[order], struct rdsx_buf, free_node);
	if (buf) {
		list_del(&buf->free_node);
		cache->bytes -= buf->size;
		cache->unused = min(cache->unused, cache->bytes);
	}
	spin_unlock_bh(&cache->lock);
	return buf;
}

/* Takes a buffer of the largest size that @cache has, or returns NULL. Takes its lock. */
struct rdsx_buf *rdsx_buf_cache_take_largest(struct rdsx_buf_cache *cache)
{
	int order = RDSX_BUF_ORDERS - 1;

	while (order && list_empty(&cache->free[order]))
		order--;
	return rdsx_cache_take(cache, order);
}

/* Hands @buf over to @cache, or frees it if that is full. Takes the cache's lock. */
void rdsx_buf_cache_give(struct rdsx_buf_cache *cache, struct rdsx_buf *buf)
{
	bool keep;

	spin_lock_bh(&cache->lock);
	keep = cache->bytes < max_t(u32, RDSX_POOL_MAX_BYTES, rdsx_setting(max_window_bytes));
	if (keep) {
		list_add(&buf->free_node, &cache->free[get_order(buf->size)]);
		cache->bytes += buf->size;
	}
	spin_unlock_bh(&cache->lock);

	if (!keep)
		rdsx_buf_free(buf);
}

/*
 * Frees @all buffers, or as many bytes as lay idle since the last call. True if some are left.
 * Takes the cache's lock.
 */
bool rdsx_buf_cache_shrink(struct rdsx_buf_cache *cache, bool all)
{
	struct rdsx_buf *buf, *next;
	LIST_HEAD(victims);
	size_t keep;
	int order;

	spin_lock_bh(&cache->lock);
	keep = all ? 0 : cache->bytes - cache->unused;
	for (order = 0; order < RDSX_BUF_ORDERS; order++) {
		list_for_each_entry_safe_reverse(buf, next, &cache->free[order], free_node) {
			if (cache->bytes < keep + buf->size)
				break;
			list_move(&buf->free_node, &victims);
			cache->bytes -= buf->size;
		}
	}
	keep = cache->bytes;
	cache->unused = keep;
	spin_unlock_bh(&cache->lock);

	list_for_each_entry_safe(buf, next, &victims, free_node)
		rdsx_buf_free(buf);
	return keep;
}

/* Initialises an empty @pool. Call rdsx_send_pool_empty() before freeing it. Any context. */
void rdsx_send_pool_init(struct rdsx_send_pool *pool)
{
	rdsx_buf_cache_init(&pool->cache);
	pool->objs = (struct rdsx_obj_cache){};
}

/*
 * Frees the pool's cached objects, and the buffers that were not needed since the last trim.
 * Returns true if any buffers stay. Process context; takes the pool's lock.
 */
bool rdsx_send_pool_trim(struct rdsx_send_pool *pool)
{
	rdsx_obj_cache_empty_unlocked(&pool->objs, &pool->cache.lock);
	return rdsx_buf_cache_shrink(&pool->cache, false);
}

/* Frees all idle buffers and objects of @pool, which stays usable. Takes the pool's lock. */
void rdsx_send_pool_empty(struct rdsx_send_pool *pool)
{
	rdsx_obj_cache_empty_unlocked(&pool->objs, &pool->cache.lock);
	rdsx_buf_cache_shrink(&pool->cache, true);
}

/*
 * Returns a buffer of at least @size bytes, up to RDSX_BUF_SIZE, or NULL. @owner has it until
 * rdsx_send_buf_put(). @pool may be NULL. Takes the pool's lock; sleeps if @gfp allows.
 */
struct rdsx_send_buf *rdsx_send_buf_get(struct rdsx_send_pool *pool, u32 size,
					enum rdsx_buf_owner owner, gfp_t gfp)
{
	unsigned int order = get_order(size);
	struct rdsx_buf *buf = pool ? rdsx_cache_take(&pool->cache, order) : NULL;

	if (!buf) {
		buf = rdsx_buf_alloc(sizeof(struct rdsx_send_buf), order, DMA_TO_DEVICE, false,
				     gfp);
		if (!buf)
			return NULL;
		buf->owner = RDSX_OWNER_SEND_POOL;
	}
	rdsx_buf_hand_over(buf, RDSX_OWNER_SEND_POOL, owner);
	return container_of(buf, struct rdsx_send_buf, buf);
}

/*
 * Allocates @size bytes, perhaps in pieces, for a send ring's copy buffer; or returns NULL. The
 * ring owns them until rdsx_send_buf_put(). Sleeps if @gfp allows.
 */
struct rdsx_send_buf *rdsx_ring_segment_get(u32 size, gfp_t gfp)
{
	struct rdsx_buf *buf = rdsx_buf_alloc(sizeof(struct rdsx_send_buf), get_order(size),
					      DMA_TO_DEVICE, true, gfp);

	if (!buf)
		return NULL;
	buf->owner = RDSX_OWNER_SEND_RING;
	return container_of(buf, struct rdsx_send_buf, buf);
}

/*
 * Returns @send from its @owner to @pool, or frees it if @pool is NULL or full. The adapter must be
 * done with it. Takes the pool's lock; does not sleep.
 */
void rdsx_send_buf_put(struct rdsx_send_pool *pool, struct rdsx_send_buf *send,
		       enum rdsx_buf_owner owner)
{
	if (!rdsx_buf_hand_over(&send->buf, owner, RDSX_OWNER_SEND_POOL))
		return;
	if (pool)
		rdsx_buf_cache_give(&pool->cache, &send->buf);
	else
		rdsx_buf_free(&send->buf);
}

/*
 * Allocates an empty pool, which the caller holds until rdsx_recv_pool_close(); or returns NULL.
 * With @scatters its buffers may be made of single pages. Sleeps.
 */
struct rdsx_recv_pool *rdsx_recv_pool_create(bool scatters)
{
	struct rdsx_recv_pool *pool = kzalloc(sizeof(*pool), GFP_KERNEL);

	if (pool) {
		rdsx_buf_cache_init(&pool->cache);
		kref_init(&pool->kref);
		pool->scatters = scatters;
	}
	return pool;
}

static void rdsx_recv_pool_release(struct kref *kref)
{
	struct rdsx_recv_pool *pool = container_of(kref, struct rdsx_recv_pool, kref);

	rdsx_buf_cache_shrink(&pool->cache, true);
	kfree(pool);
}

/*
 * Frees the idle buffers and drops the creator's reference. Buffers that are still out keep the
 * pool alive, and are freed as they come back. Does not sleep.
 */
void rdsx_recv_pool_close(struct rdsx_recv_pool *pool)
{
	WRITE_ONCE(pool->closed, true);
	rdsx_buf_cache_shrink(&pool->cache, true);
	kref_put(&pool->kref, rdsx_recv_pool_release);
}

/* Frees the buffers that were not needed since the last trim. Takes the pool's lock. */
void rdsx_recv_pool_trim(struct rdsx_recv_pool *pool)
{
	rdsx_buf_cache_shrink(&pool->cache, false);
}

static struct rdsx_buf *rdsx_recv_buf_alloc(struct rdsx_recv_pool *pool, u32 size, gfp_t gfp)
{
	struct rdsx_buf *buf = rdsx_buf_alloc(sizeof(struct rdsx_recv_buf), get_order(size),
					      DMA_FROM_DEVICE, pool->scatters, gfp);

	if (buf) {
		buf->owner = RDSX_OWNER_RECV_POOL;
		container_of(buf, struct rdsx_recv_buf, buf)->pool = pool;
	}
	return buf;
}

/* Adds @count buffers of @size bytes for refills in softirq. Sleeps. Returns 0 or -ENOMEM. */
int rdsx_recv_pool_fill(struct rdsx_recv_pool *pool, u32 size, u32 count)
{
	while (count--) {
		struct rdsx_buf *buf = rdsx_recv_buf_alloc(pool, size, RDSX_GFP_RING);

		if (!buf)
			return -ENOMEM;
		rdsx_buf_cache_give(&pool->cache, buf);
	}
	return 0;
}

/*
 * Returns a buffer of at least @size bytes, or NULL. The receive ring owns it, and it holds a
 * reference to @pool. Takes the pool's lock; sleeps if @gfp allows.
 */
struct rdsx_recv_buf *rdsx_recv_buf_get(struct rdsx_recv_pool *pool, u32 size, gfp_t gfp)
{
	struct rdsx_buf *buf = rdsx_cache_take(&pool->cache, get_order(size));

	if (!buf)
		buf = rdsx_recv_buf_alloc(pool, size, gfp);
	if (!buf)
		return NULL;

	kref_get(&pool->kref);
	rdsx_buf_hand_over(buf, RDSX_OWNER_RECV_POOL, RDSX_OWNER_RECV_RING);
	return container_of(buf, struct rdsx_recv_buf, buf);
}

/*
 * Takes @recv from the receive ring once the adapter is done with it. The caller becomes its only
 * reader, until rdsx_recv_buf_put() or rdsx_recv_buf_reclaim(). Any context.
 */
void rdsx_recv_buf_complete(struct rdsx_recv_buf *recv)
{
	rdsx_buf_hand_over(&recv->buf, RDSX_OWNER_RECV_RING, RDSX_OWNER_READERS);
	refcount_set(&recv->readers, 1);
}

/*
 * Gives @recv straight back to the receive ring if the caller is its only reader. Otherwise returns
 * false, and the caller is still a reader. Any context.
 */
bool rdsx_recv_buf_reclaim(struct rdsx_recv_buf *recv)
{
	if (!refcount_dec_if_one(&recv->readers))
		return false;
	/* The other readers' loads come before the adapter's stores. */
	smp_acquire__after_ctrl_dep();
	return rdsx_buf_hand_over(&recv->buf, RDSX_OWNER_READERS, RDSX_OWNER_RECV_RING);
}

/*
 * Drops a reader's reference. The last returns @recv to its pool, or frees it if that is closed or
 * full. Process or softirq context; does not sleep.
 */
void rdsx_recv_buf_put(struct rdsx_recv_buf *recv)
{
	struct rdsx_recv_pool *pool = recv->pool;

	if (!refcount_dec_and_test(&recv->readers) ||
	    !rdsx_buf_hand_over(&recv->buf, RDSX_OWNER_READERS, RDSX_OWNER_RECV_POOL))
		return;

	if (READ_ONCE(pool->closed))
		rdsx_buf_free(&recv->buf);
	else
		rdsx_buf_cache_give(&pool->cache, &recv->buf);
	kref_put(&pool->kref, rdsx_recv_pool_release);
}
