/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Used objects, kept by size so that steady traffic allocates nothing. They come
 * from kvmalloc(), so whoever has no object cache at hand frees one as usual. An object cache has
 * no lock of its own, and all zeros is an empty one.
 *
 * Under KASAN an object cache keeps nothing. kvfree() then poisons each object and holds it
 * in quarantine, so that a use after free is seen and does not hit its next user.
 */
#ifndef _RDSX_OBJ_CACHE_H
#define _RDSX_OBJ_CACHE_H

#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>

#define RDSX_OBJ_MIN_SHIFT	7
#define RDSX_OBJ_CLASSES	8
#define RDSX_OBJ_MAX_SIZE	BIT(RDSX_OBJ_MIN_SHIFT + RDSX_OBJ_CLASSES - 1)

#ifdef RDSX_TEST
/*
 * No object cache is emptied because time has passed, so a test can count what traffic allocates.
 */
extern bool rdsx_keep_caches;
#else
#define rdsx_keep_caches false
#endif

/* An idle object's first word points to the next. */
struct rdsx_obj_cache {
	void *idle[RDSX_OBJ_CLASSES];
	size_t bytes;
};

/* The size of the object that serves for @size bytes, at most RDSX_OBJ_MAX_SIZE. */
static inline u32 rdsx_obj_size(u32 size)
{
	return 2 << __fls((size - 1) | BIT(RDSX_OBJ_MIN_SHIFT - 1));
}

/* From here on, @size is one that rdsx_obj_size() gave. */
static inline void **rdsx_obj_cache_list(struct rdsx_obj_cache *objs, u32 size)
{
	return &objs->idle[__ffs(size) - RDSX_OBJ_MIN_SHIFT];
}

/* NULL if there is none. */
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

/* For an object cache that @lock guards, which is not held while thousands of objects are freed. */
static inline void rdsx_obj_cache_empty_unlocked(struct rdsx_obj_cache *objs, spinlock_t *lock)
{
	struct rdsx_obj_cache taken = {};

	spin_lock_bh(lock);
	swap(taken, *objs);
	spin_unlock_bh(lock);
	rdsx_obj_cache_empty(&taken);
}

/* At @limit bytes an older object makes room, so the object cache follows the sizes in use. */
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
