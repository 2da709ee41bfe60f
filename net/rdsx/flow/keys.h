/* SPDX-License-Identifier: GPL-2.0-only */
/* What a peer has said about its rkeys, on any of its flows. */
#ifndef _RDSX_KEYS_H
#define _RDSX_KEYS_H

#include <linux/rcupdate.h>

/* How many revoked keys of one peer can be remembered. */
#define RDSX_REVOKED_KEYS	512

/**
 * struct rdsx_peer_keys - two caches, each made on first use
 * @use_once: keys of use-once regions
 * @revoked: keys that the peer is about to invalidate
 *
 * An entry may be lost at any time. A WRITE is then not repeated, or a revoked key breaks the QP.
 * So the caches need no lock, but only RCU: bottom halves are off in each function here.
 */
struct rdsx_peer_keys {
	struct rdsx_key_cache __rcu *use_once;
	struct rdsx_key_cache __rcu *revoked;
};

/* The caches know a key by this, so that those of two adapters are told apart. */
static inline u32 rdsx_key_id(u32 key, u8 tag)
{
	return key ^ (u32)tag << 25;
}

void rdsx_keys_note_cookie(struct rdsx_peer_keys *keys, u32 key, bool use_once);
bool rdsx_keys_use_once(const struct rdsx_peer_keys *keys, u32 key);
void rdsx_keys_revoke(struct rdsx_peer_keys *keys, u32 key);
bool rdsx_keys_revoked(const struct rdsx_peer_keys *keys, u32 key);
void rdsx_keys_expire(struct rdsx_peer_keys *keys);
void rdsx_keys_forget(struct rdsx_peer_keys *keys);

static inline bool rdsx_keys_any_revoked(const struct rdsx_peer_keys *keys)
{
	return rcu_access_pointer(keys->revoked);
}

#endif
