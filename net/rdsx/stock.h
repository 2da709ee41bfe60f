/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Used objects, kept by size so that steady traffic allocates nothing. They come
 * from kvmalloc(), so whoever has no stock at hand frees one as usual. A stock has
 * no lock of its own, and all zeros is an empty one.
 *
 * Under KASAN a stock keeps nothing. kvfree() then poisons each object and holds it
 * in quarantine, so that a use after free is seen and does not hit its next user.
 */
#ifndef _RDSX_STOCK_H
#define _RDSX_STOCK_H

#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>

#define RDSX_STOCK_MIN_SHIFT	7
#define RDSX_STOCK_CLASSES	8
#define RDSX_STOCK_MAX_SIZE	BIT(RDSX_STOCK_MIN_SHIFT + RDSX_STOCK_CLASSES - 1)

#ifdef RDSX_TEST
/* No stock is emptied because time has passed, so a test can count what traffic allocates. */
extern bool rdsx_keep_stocks;
#else
#define rdsx_keep_stocks false
#endif

/* An idle object's first word points to the next. */
struct rdsx_stock {
	void *idle[RDSX_STOCK_CLASSES];
	size_t bytes;
};

/* The size of the object that serves for @size bytes, at most RDSX_STOCK_MAX_SIZE. */
static inline u32 rdsx_stock_size(u32 size)
{
	return 2 << __fls((size - 1) | BIT(RDSX_STOCK_MIN_SHIFT - 1));
}

/* From here on, @size is one that rdsx_stock_size() gave. */
static inline void **rdsx_stock_shelf(struct rdsx_stock *stock, u32 size)
{
	return &stock->idle[__ffs(size) - RDSX_STOCK_MIN_SHIFT];
}

/* NULL if there is none. */
static inline void *rdsx_stock_take(struct rdsx_stock *stock, u32 size)
{
	void **shelf = rdsx_stock_shelf(stock, size), **object = *shelf;

	if (object) {
		*shelf = *object;
		stock->bytes -= size;
	}
	return object;
}

/* A caller that cannot sleep must ask for no more than a page. */
static inline void *rdsx_stock_alloc(u32 size, gfp_t gfp)
{
	return size <= PAGE_SIZE ? kmalloc(size, gfp) : kvmalloc(size, gfp);
}

static inline void *rdsx_stock_get(struct rdsx_stock *stock, u32 size, gfp_t gfp)
{
	return rdsx_stock_take(stock, size) ?: rdsx_stock_alloc(size, gfp);
}

/* Frees objects, the largest first, until at most @bytes are left. */
static inline void rdsx_stock_trim(struct rdsx_stock *stock, size_t bytes)
{
	u32 size;

	for (size = RDSX_STOCK_MAX_SIZE; stock->bytes > bytes; size /= 2) {
		while (stock->bytes > bytes && *rdsx_stock_shelf(stock, size))
			kvfree(rdsx_stock_take(stock, size));
	}
}

static inline void rdsx_stock_empty(struct rdsx_stock *stock)
{
	rdsx_stock_trim(stock, 0);
}

/* For a stock that @lock guards, which is not held while thousands of objects are freed. */
static inline void rdsx_stock_empty_unlocked(struct rdsx_stock *stock, spinlock_t *lock)
{
	struct rdsx_stock taken = {};

	spin_lock_bh(lock);
	swap(taken, *stock);
	spin_unlock_bh(lock);
	rdsx_stock_empty(&taken);
}

/* At @limit bytes an older object makes room, so the stock follows the sizes in use. */
static inline void rdsx_stock_put(struct rdsx_stock *stock, void *object, u32 size, size_t limit)
{
	void **shelf = rdsx_stock_shelf(stock, size);

	if (IS_ENABLED(CONFIG_KASAN)) {
		kvfree(object);
		return;
	}
	if (unlikely(stock->bytes > limit))
		rdsx_stock_trim(stock, limit);
	*(void **)object = *shelf;
	*shelf = object;
	stock->bytes += size;
}

#endif
