// SPDX-License-Identifier: GPL-2.0-only
/* Both caches go by the index part of a key, which adapters hand out densely. */
#include <linux/slab.h>
#include <linux/time.h>

#include "flow/keys.h"
#include "mr/mr.h"

/* With the cache's header, these fill a page. */
#define RDSX_USE_ONCE_KEYS	1016
#define RDSX_REVOKED_WAYS	4

/* Even if a revocation comes late, its entry must expire before the peer reuses the MR. */
#define RDSX_REVOKED_LIFETIME	(RDSX_RETIRED_LIFETIME / 3)

/* A revoked entry has its key in the low half, and in the high half when it expires. */
struct rdsx_key_cache {
	struct rcu_head rcu;
	unsigned long until;
	union {
		DECLARE_FLEX_ARRAY(u32, use_once);
		DECLARE_FLEX_ARRAY(atomic64_t, revoked);
	};
};

/* Returns the cache at @slot, which is made with @bytes of entries if there is none; or NULL. */
static struct rdsx_key_cache *rdsx_key_cache_get(struct rdsx_key_cache __rcu **slot, size_t bytes)
{
	struct rdsx_key_cache *cache = rcu_dereference_bh(*slot), *other;

	if (cache)
		return cache;
	cache = kzalloc(sizeof(*cache) + bytes, GFP_ATOMIC | __GFP_NOWARN);
	if (!cache)
		return NULL;
	cache->until = jiffies + RDSX_REVOKED_LIFETIME;
	other = unrcu_pointer(cmpxchg(slot, NULL, RCU_INITIALIZER(cache)));
	if (other)
		kfree(cache);
	return other ?: cache;
}

static void rdsx_key_cache_drop(struct rdsx_key_cache __rcu **slot)
{
	struct rdsx_key_cache *cache = unrcu_pointer(xchg(slot, NULL));

	if (cache)
		kfree_rcu(cache, rcu);
}

/* Records whether the peer's @key, from a cookie, is use-once. */
void rdsx_keys_note_cookie(struct rdsx_peer_keys *keys, u32 key, bool use_once)
{
	struct rdsx_key_cache *cache = rcu_dereference_bh(keys->use_once);

	if (!cache && use_once)
		cache = rdsx_key_cache_get(&keys->use_once, RDSX_USE_ONCE_KEYS * sizeof(u32));
	if (cache)
		WRITE_ONCE(cache->use_once[rdsx_key_index(key) % RDSX_USE_ONCE_KEYS],
			   use_once ? key : 0);
}

/* Whether @key is known to be use-once. */
bool rdsx_keys_use_once(const struct rdsx_peer_keys *keys, u32 key)
{
	const struct rdsx_key_cache *cache = rcu_dereference_bh(keys->use_once);

	return key && cache &&
	       READ_ONCE(cache->use_once[rdsx_key_index(key) % RDSX_USE_ONCE_KEYS]) == key;
}

static atomic64_t *rdsx_keys_set(struct rdsx_key_cache *cache, u32 key)
{
	return &cache->revoked[rdsx_key_index(key) * RDSX_REVOKED_WAYS % RDSX_REVOKED_KEYS];
}

/* Records that the peer is about to invalidate @key, if memory allows. */
void rdsx_keys_revoke(struct rdsx_peer_keys *keys, u32 key)
{
	unsigned long until = jiffies + RDSX_REVOKED_LIFETIME;
	u64 entry = (u64)(u32)until << 32 | key;
	struct rdsx_key_cache *cache;
	int way;

	cache = rdsx_key_cache_get(&keys->revoked, RDSX_REVOKED_KEYS * sizeof(atomic64_t));
	if (!cache)
		return;
	WRITE_ONCE(cache->until, until);
	/* Entries stay where they are, so that a reader misses none. The oldest makes room. */
	for (;;) {
		atomic64_t *set = rdsx_keys_set(cache, key), *oldest = set;
		s64 old = atomic64_read(set);

		for (way = 1; way < RDSX_REVOKED_WAYS && old; way++) {
			s64 other = atomic64_read(&set[way]);

			if (!other || time_before32(upper_32_bits(other), upper_32_bits(old))) {
				oldest = &set[way];
				old = other;
			}
		}
		if (atomic64_try_cmpxchg(oldest, &old, entry))
			return;
	}
}

/* Whether the peer has revoked @key within RDSX_REVOKED_LIFETIME. */
bool rdsx_keys_revoked(const struct rdsx_peer_keys *keys, u32 key)
{
	struct rdsx_key_cache *cache = rcu_dereference_bh(keys->revoked);
	int way;

	for (way = 0; cache && key && way < RDSX_REVOKED_WAYS; way++) {
		u64 entry = atomic64_read(&rdsx_keys_set(cache, key)[way]);

		if (lower_32_bits(entry) == key && time_before32(jiffies, upper_32_bits(entry)))
			return true;
	}
	return false;
}

/* Frees the revoked keys once the last has expired. */
void rdsx_keys_expire(struct rdsx_peer_keys *keys)
{
	const struct rdsx_key_cache *cache = rcu_dereference_bh(keys->revoked);

	if (cache && time_after(jiffies, READ_ONCE(cache->until)))
		rdsx_key_cache_drop(&keys->revoked);
}

/* Frees both caches. Any context. */
void rdsx_keys_forget(struct rdsx_peer_keys *keys)
{
	rdsx_key_cache_drop(&keys->use_once);
	rdsx_key_cache_drop(&keys->revoked);
}
