// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/user_namespace.h>

#include "rdsx.h"

struct rdsx_user rdsx_peers = {
	.refs = REFCOUNT_INIT(1),
	.linkless = LIST_HEAD_INIT(rdsx_peers.linkless),
};

static DEFINE_HASHTABLE(rdsx_users, 6);
static DEFINE_SPINLOCK(rdsx_users_lock); /* innermost */

/*
 * Returns the accounting record of the current uid, with a reference for the caller; NULL with
 * CAP_SYS_RESOURCE, which is exempt; or -ENOMEM as a pointer. Sleeps.
 */
struct rdsx_user *rdsx_user_get_current(void)
{
	struct rdsx_user *user, *fresh;
	kuid_t uid = current_uid();

	if (ns_capable_noaudit(&init_user_ns, CAP_SYS_RESOURCE))
		return NULL;
	fresh = kzalloc(sizeof(*fresh), GFP_KERNEL);
	if (!fresh)
		return ERR_PTR(-ENOMEM);

	spin_lock_irq(&rdsx_users_lock);
	hash_for_each_possible(rdsx_users, user, node, __kuid_val(uid)) {
		if (uid_eq(user->uid, uid))
			break;
	}
	if (user) {
		refcount_inc(&user->refs);
	} else {
		swap(user, fresh);
		user->uid = uid;
		INIT_LIST_HEAD(&user->linkless);
		refcount_set(&user->refs, 1);
		hash_add(rdsx_users, &user->node, __kuid_val(uid));
	}
	spin_unlock_irq(&rdsx_users_lock);
	kfree(fresh);
	return user;
}

/* Drops a reference to @user, which may be NULL. The last frees it. Any context. */
void rdsx_user_put(struct rdsx_user *user)
{
	unsigned long flags;

	if (!user || refcount_dec_not_one(&user->refs))
		return;
	spin_lock_irqsave(&rdsx_users_lock, flags);
	if (refcount_dec_and_test(&user->refs)) {
		hash_del(&user->node);
		kfree(user);
	}
	spin_unlock_irqrestore(&rdsx_users_lock, flags);
}

static long rdsx_share_of(u32 limit)
{
	return DIV_ROUND_UP_ULL((u64)limit * rdsx_setting(user_share_percent), 100);
}

/* Whether rdsx_user_charge() would succeed now. Reserves nothing. Any context. */
bool rdsx_user_has_room(const struct rdsx_user *user, enum rdsx_resource resource, size_t amount,
			u32 limit)
{
	return !user || atomic_long_read(&user->held[resource]) + amount <= rdsx_share_of(limit);
}

/*
 * Charges @amount of @resource to @user, and takes a reference until rdsx_user_uncharge(). Returns
 * false, with nothing charged, if that would exceed its share of @limit. Any context.
 */
bool rdsx_user_charge(struct rdsx_user *user, enum rdsx_resource resource, u32 amount, u32 limit)
{
	if (!user)
		return true;
	if (atomic_long_add_return(amount, &user->held[resource]) > rdsx_share_of(limit)) {
		atomic_long_sub(amount, &user->held[resource]);
		rdsx_count(user_share_reached);
		return false;
	}
	refcount_inc(&user->refs);
	return true;
}

/* Undoes one rdsx_user_charge(), and drops its reference. @user may be NULL. Any context. */
void rdsx_user_uncharge(struct rdsx_user *user, enum rdsx_resource resource, u32 amount)
{
	if (user)
		atomic_long_sub(amount, &user->held[resource]);
	rdsx_user_put(user);
}
