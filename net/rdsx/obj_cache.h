/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A cache of freed objects, by power-of-two size, so that steady traffic allocates nothing. Any
 * object may also be freed with kvfree(). A cache has no lock of its own, and a zeroed one is
 * empty.
 *
 * Under KASAN nothing is cached, so that kvfree() poisons and quarantines each object and a use
 * after free is reported.
 */
#ifndef _RDSX_OBJ_CACHE_H
#define _RDSX_OBJ_CACHE_H

#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>

#define RDSX_OBJ_MIN_SHIFT	7
#define RDSX_OBJ_CLASSES	8
#define RDSX_OBJ_MAX_SIZE	BIT(RDSX_OBJ_MIN_SHIFT + RDSX_OBJ_CLASSES - 1)

/* An idle object's first word points to the next. */
struct rdsx_obj_cache {
	void *idle[RDSX_OBJ_CLASSES];
	size_t bytes;
};

/* Rounds @size, at most RDSX_OBJ_MAX_SIZE, up to the size of a cached object. */
static inline u32 rdsx_obj_size(u32 size)
{
	return 2 << __fls((size - 1) | BIT(RDSX_OBJ_MIN_SHIFT - 1));
}

/* The free list for @size. Here and below, @size is a value of rdsx_obj_size(). */
static inline void **rdsx_obj_cache_list(struct rdsx_obj_cache *objs, u32 size)
{
	return &objs->idle[__ffs(size) - RDSX_OBJ_MIN_SHIFT];
}

/* Takes a cached object of @size, or returns NULL if there is none. */
static inline void *rdsx_obj_cache_take(struct rdsx_obj_cache *objs, u32 size)
{
	void **list = rdsx_obj_cache_list(objs, size), **object = *list;

	if (object) {
		*list = *object;
		objs->bytes -= size;
	}
	return object;
}

/* A caller that cannot sleep must ask for no more than a page. */
static inline void *rdsx_obj_alloc(u32 size, gfp_t gfp)
{
	return size <= PAGE_SIZE ? kmalloc(size, gfp) : kvmalloc(size, gfp);
}

static inline void *rdsx_obj_cache_get(struct rdsx_obj_cache *objs, u32 size, gfp_t gfp)
{
	return rdsx_obj_cache_take(objs, size) ?: rdsx_obj_alloc(size, gfp);
}

/* Frees objects, the largest first, until at most @bytes are left. */
static inline void rdsx_obj_cache_trim(struct rdsx_obj_cache *objs, size_t bytes)
{
	u32 size;

	for (size = RDSX_OBJ_MAX_SIZE; objs->bytes > bytes; size /= 2) {
		while (objs->bytes > bytes && *rdsx_obj_cache_list(objs, size))
			kvfree(rdsx_obj_cache_take(objs, size));
	}
}

static inline void rdsx_obj_cache_empty(struct rdsx_obj_cache *objs)
{
	rdsx_obj_cache_trim(objs, 0);
}

/* Empties a cache that @lock guards. Takes @lock, but frees the objects after dropping it. */
static inline void rdsx_obj_cache_empty_unlocked(struct rdsx_obj_cache *objs, spinlock_t *lock)
{
	struct rdsx_obj_cache taken = {};

	spin_lock_bh(lock);
	swap(taken, *objs);
	spin_unlock_bh(lock);
	rdsx_obj_cache_empty(&taken);
}

/*
 * Caches @object. Over @limit bytes others are freed first, so the cache follows the sizes in use.
 */
static inline void rdsx_obj_cache_put(struct rdsx_obj_cache *objs, void *object, u32 size,
				      size_t limit)
{
	void **list = rdsx_obj_cache_list(objs, size);

	if (IS_ENABLED(CONFIG_KASAN)) {
		kvfree(object);
		return;
	}
	if (unlikely(objs->bytes > limit))
		rdsx_obj_cache_trim(objs, limit);
	*(void **)object = *list;
	*list = object;
	objs->bytes += size;
}

#endif
