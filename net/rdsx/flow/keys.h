/* SPDX-License-Identifier: GPL-2.0-only */
/* What a flow has been told about its peer's rkeys. */
#ifndef _RDSX_KEYS_H
#define _RDSX_KEYS_H

#include <linux/types.h>

/* How many revoked keys a flow can remember. */
#define RDSX_REVOKED_KEYS	512

/**
 * struct rdsx_peer_keys - two caches, each made on first use
 * @use_once: keys of use-once regions. The poller owns it, or without a link the work item
 * @revoked: keys that the peer is about to invalidate; under the flow's lock
 * @revoked_until: when the last of those expires, in jiffies
 *
 * An entry may be lost at any time. A WRITE is then not repeated, or a revoked key breaks the QP.
 */
struct rdsx_peer_keys {
	u32 *use_once;
	struct rdsx_revoked_key *revoked;
	unsigned long revoked_until;
};

void rdsx_keys_note_cookie(struct rdsx_peer_keys *keys, u32 key, bool use_once);
bool rdsx_keys_use_once(const struct rdsx_peer_keys *keys, u32 key);
void rdsx_keys_revoke(struct rdsx_peer_keys *keys, u32 key);
bool rdsx_keys_revoked(const struct rdsx_peer_keys *keys, u32 key);
void rdsx_keys_expire(struct rdsx_peer_keys *keys);
void rdsx_keys_forget(struct rdsx_peer_keys *keys);

#endif
