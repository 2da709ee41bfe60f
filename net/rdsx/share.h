/* SPDX-License-Identifier: GPL-2.0-only */
/* Per-user shares of host-wide limits, so that one user cannot starve the others. */
#ifndef _RDSX_SHARE_H
#define _RDSX_SHARE_H

#include <linux/refcount.h>
#include <linux/uidgid.h>

enum rdsx_resource {
	RDSX_SHARE_CONNS,
	RDSX_SHARE_REGIONS,
	RDSX_SHARE_LINGER_BYTES,
	RDSX_SHARE_ABANDONED,
	RDSX_NR_RESOURCES
};

/*
 * What one uid has charged. Each socket and each charge holds a reference. A NULL user is
 * privileged, and is never refused.
 */
struct rdsx_user {
	struct hlist_node node;
	kuid_t uid;
	refcount_t refs;
	atomic_long_t held[RDSX_NR_RESOURCES];
	struct list_head linkless;	/* its conns that have no link: see conn/forget.c */
};

/* The user that is charged for what remote peers cause, all of them together. */
extern struct rdsx_user rdsx_peers;

/* Takes another reference to @user, which may be NULL. Any context. */
static inline struct rdsx_user *rdsx_user_hold(struct rdsx_user *user)
{
	if (user)
		refcount_inc(&user->refs);
	return user;
}

struct rdsx_user *rdsx_user_get_current(void);
void rdsx_user_put(struct rdsx_user *user);
bool rdsx_user_has_room(const struct rdsx_user *user, enum rdsx_resource resource, size_t amount,
			u32 limit);
bool rdsx_user_charge(struct rdsx_user *user, enum rdsx_resource resource, u32 amount, u32 limit);
void rdsx_user_uncharge(struct rdsx_user *user, enum rdsx_resource resource, u32 amount);

#endif
