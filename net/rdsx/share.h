/* SPDX-License-Identifier: GPL-2.0-only */
/* What one user may take of a limit that all have in common, so that others still get by. */
#ifndef _RDSX_SHARE_H
#define _RDSX_SHARE_H

#include <linux/refcount.h>
#include <linux/uidgid.h>

enum rdsx_resource {
	RDSX_SHARE_CONNS,
	RDSX_SHARE_REGIONS,
	RDSX_SHARE_LINGER_BYTES,
	RDSX_NR_RESOURCES
};

/* Conns that are trying for a peer who has never answered, and those of them with a link. */
struct rdsx_absentees {
	atomic_t conns;
	atomic_t attempts;
};

/* Each socket and each charge holds it. A NULL one is privileged, and is never refused. */
struct rdsx_user {
	struct hlist_node node;
	kuid_t uid;
	refcount_t refs;
	atomic_long_t held[RDSX_NR_RESOURCES];
	struct rdsx_absentees absent;
};

/* Stands for all peers together. */
extern struct rdsx_user rdsx_peers;

struct rdsx_user *rdsx_user_get_current(void);
void rdsx_user_put(struct rdsx_user *user);
bool rdsx_user_has_room(const struct rdsx_user *user, enum rdsx_resource resource, size_t amount,
			u32 limit);
bool rdsx_user_charge(struct rdsx_user *user, enum rdsx_resource resource, u32 amount, u32 limit);
void rdsx_user_uncharge(struct rdsx_user *user, enum rdsx_resource resource, u32 amount);

#endif
