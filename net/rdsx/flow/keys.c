// SPDX-License-Identifier: GPL-2.0-only
/*
 * Both caches go by the index part of a key, which adapters hand out densely.
 * No function here sleeps. See &struct rdsx_peer_keys for the locking.
 */
#include <linux/slab.h>
#include <linux/time.h>

#include "flow/keys.h"
#include "mr/mr.h"

#define RDSX_USE_ONCE_KEYS	1024
#define RDSX_REVOKED_WAYS	4

/* Even if a revocation comes late, its entry must expire before the peer reuses the MR. */
#define RDSX_REVOKED_LIFETIME	(RDSX_RETIRED_LIFETIME / 3)

struct rdsx_revoked_key {
	u32 key;
	u32 until;	/* the low half of jiffies */
};

/* Records whether the peer's @key, from a cookie, is use-once. For the poller. */
void rdsx_keys_note_cookie(struct rdsx_peer_keys *keys, u32 key, bool use_once)
{
	if (use_once && !keys->use_once)
		keys->use_once = kcalloc(RDSX_USE_ONCE_KEYS, sizeof(u32),
					 GFP_ATOMIC | __GFP_NOWARN);
	if (keys->use_once)
		keys->use_once[rdsx_key_index(key) % RDSX_USE_ONCE_KEYS] = use_once ? key : 0;
}

/* Whether @key is known to be use-once. For the poller, or without a link the work item. */
bool rdsx_keys_use_once(const struct rdsx_peer_keys *keys, u32 key)
{
	return key && keys->use_once &&
	       keys->use_once[rdsx_key_index(key) % RDSX_USE_ONCE_KEYS] == key;
}

static struct rdsx_revoked_key *rdsx_keys_set(const struct rdsx_peer_keys *keys, u32 key)
{
	return &keys->revoked[rdsx_key_index(key) * RDSX_REVOKED_WAYS % RDSX_REVOKED_KEYS];
}

/* Records that the peer is about to invalidate @key, if memory allows. Under the flow's lock. */
void rdsx_keys_revoke(struct rdsx_peer_keys *keys, u32 key)
{
	struct rdsx_revoked_key *set;

	if (!keys->revoked)
		keys->revoked = kcalloc(RDSX_REVOKED_KEYS, sizeof(*set), GFP_ATOMIC | __GFP_NOWARN);
	if (!keys->revoked)
		return;

	/* A set is in order of age, the newest first. */
	set = rdsx_keys_set(keys, key);
	memmove(set + 1, set, (RDSX_REVOKED_WAYS - 1) * sizeof(*set));
	keys->revoked_until = jiffies + RDSX_REVOKED_LIFETIME;
	*set = (struct rdsx_revoked_key){ key, keys->revoked_until };
}

/* Whether the peer has revoked @key within RDSX_REVOKED_LIFETIME. Under the flow's lock. */
bool rdsx_keys_revoked(const struct rdsx_peer_keys *keys, u32 key)
{
	const struct rdsx_revoked_key *set;
	int way;

	if (!keys->revoked || !key)
		return false;
	set = rdsx_keys_set(keys, key);
	for (way = 0; way < RDSX_REVOKED_WAYS; way++) {
		if (set[way].key == key)
			return time_before32(jiffies, set[way].until);
	}
	return false;
}

/* Frees the revoked keys once the last has expired. Under the flow's lock. */
void rdsx_keys_expire(struct rdsx_peer_keys *keys)
{
	if (time_after(jiffies, keys->revoked_until)) {
		kfree(keys->revoked);
		keys->revoked = NULL;
	}
}

/* Frees both caches. Under the flow's lock, from the poller or while none runs. */
void rdsx_keys_forget(struct rdsx_peer_keys *keys)
{
	kfree(keys->use_once);
	kfree(keys->revoked);
	*keys = (struct rdsx_peer_keys){};
}
