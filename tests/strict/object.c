// SPDX-License-Identifier: GPL-2.0-only
/* The table of all that the module holds of an adapter, which must be empty when it lets go. */
#include <linux/hashtable.h>
#include <linux/module.h>

#include "shadow.h"

bool rdsx_strict_enabled = true;
module_param_named(strict, rdsx_strict_enabled, bool, 0444);
MODULE_PARM_DESC(strict, "Hold the module to the rules of real adapters on rxe and siw");

DEFINE_SPINLOCK(rdsx_strict_lock);
/* Numbers mappings, page lists and work requests. */
u64 rdsx_strict_serial;

static DEFINE_HASHTABLE(rdsx_shadows, 11);

void rdsx_shadow_add(struct rdsx_shadow *shadow)
{
	spin_lock_bh(&rdsx_strict_lock);
	hash_add(rdsx_shadows, &shadow->node, shadow->key);
	spin_unlock_bh(&rdsx_strict_lock);
}

/* Under the lock. It may have been removed before. */
void rdsx_shadow_remove(struct rdsx_shadow *shadow)
{
	hash_del(&shadow->node);
}

/* Under the lock. Returns the object that starts with the shadow, or NULL. No @pd matches any. */
void *rdsx_shadow_find(const struct ib_pd *pd, enum rdsx_shadow_kind kind, unsigned long key)
{
	struct rdsx_shadow *shadow;

	hash_for_each_possible(rdsx_shadows, shadow, node, key) {
		if (shadow->key == key && shadow->kind == kind && (!pd || shadow->pd == pd))
			break;
	}
	return shadow;
}

static struct rdsx_shadow *rdsx_shadow_take_any(const struct ib_pd *pd)
{
	struct rdsx_shadow *shadow;
	int bucket;

	spin_lock_bh(&rdsx_strict_lock);
	hash_for_each(rdsx_shadows, bucket, shadow, node) {
		if (shadow->pd == pd) {
			rdsx_shadow_remove(shadow);
			break;
		}
	}
	spin_unlock_bh(&rdsx_strict_lock);
	return shadow;
}

/* Frees what is left in a protection domain. Returns a bit for each kind that there was. */
u32 rdsx_shadows_free(const struct ib_pd *pd)
{
	struct rdsx_shadow *shadow;
	u32 kinds = 0;

	while ((shadow = rdsx_shadow_take_any(pd))) {
		kinds |= BIT(shadow->kind);
		if (shadow->free)
			shadow->free(shadow);
	}
	return kinds;
}

void rdsx_strict_close_device(struct rdsx_device *device)
{
	u32 kinds = rdsx_shadows_free(device->pd);

	if (kinds)
		rdsx_violation(leak, "left behind:%s%s%s",
			       kinds & BIT(RDSX_SHADOW_MAPPING) ? " mappings" : "",
			       kinds & BIT(RDSX_SHADOW_MR) ? " MRs" : "",
			       kinds >= BIT(RDSX_SHADOW_CQ) ? " queues" : "");
}
