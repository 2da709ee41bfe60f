// SPDX-License-Identifier: GPL-2.0-only
/*
 * Commits the mistake that is written to its parameter, to show that the rig
 * catches it. For guests of the debug kernel only.
 */
#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <net/net_namespace.h>
#include <rdma/rdma_cm.h>

#include "obj_cache.h"

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);

static void nest(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static noinline void *canary_alloc(void)
{
	void *object = kzalloc(96, GFP_KERNEL);

	OPTIMIZER_HIDE_VAR(object);
	return object;
}

static void use_after_free(void)
{
	char *object = canary_alloc();
	char *stale = object;

	OPTIMIZER_HIDE_VAR(stale);
	kfree(object);
	if (stale)
		READ_ONCE(*stale);
}

/* As rdsx recycles its messages and datagrams. */
static noinline void use_after_recycling(void)
{
	struct rdsx_obj_cache cache = {};
	char *object = rdsx_obj_cache_get(&cache, 128, GFP_KERNEL);
	char *stale = object;

	if (!object)
		return;
	OPTIMIZER_HIDE_VAR(stale);
	rdsx_obj_cache_put(&cache, object, 128, SIZE_MAX);
	READ_ONCE(stale[64]);
	rdsx_obj_cache_empty(&cache);
}

/* What the kernel allocates for a module is not counted as the module's. */
static noinline void leak_for_it(void)
{
	/* Several, since a stale pointer on some stack can hide one. */
	for (int i = 0; i < 8; i++) {
		char *text = kasprintf(GFP_KERNEL, "%96d", i);

		OPTIMIZER_HIDE_VAR(text);
	}
}

static int commit(const char *mistake, const struct kernel_param *param)
{
	if (sysfs_streq(mistake, "warning")) {
		WARN_ON(1);
	} else if (sysfs_streq(mistake, "use-after-free")) {
		use_after_free();
	} else if (sysfs_streq(mistake, "use-after-recycling")) {
		use_after_recycling();
	} else if (sysfs_streq(mistake, "lock-order")) {
		nest(&first, &second);
		nest(&second, &first);
	} else if (sysfs_streq(mistake, "hang")) {
		msleep(5000);
	} else if (sysfs_streq(mistake, "leak")) {
		canary_alloc();
	} else if (sysfs_streq(mistake, "leak-for-it")) {
		leak_for_it();
	} else if (sysfs_streq(mistake, "leak-cm-id")) {
		rdma_create_id(&init_net, NULL, NULL, RDMA_PS_TCP, IB_QPT_RC);
	} else if (sysfs_streq(mistake, "pin")) {
		__module_get(THIS_MODULE);
	} else if (sysfs_streq(mistake, "unpin")) {
		module_put(THIS_MODULE);
	} else {
		return -EINVAL;
	}
	return 0;
}

static const struct kernel_param_ops mistake_ops = { .set = commit };
module_param_cb(mistake, &mistake_ops, NULL, 0200);

static void passes(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, 1 + 1, 2);
}

static void fails(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, 1 + 1, 3);
}

static void skips(struct kunit *test)
{
	kunit_skip(test, "on purpose");
}

static struct kunit_case canary_cases[] = {
	KUNIT_CASE(passes),
	KUNIT_CASE(fails),
	KUNIT_CASE(skips),
	{}
};

static struct kunit_suite canary_suite = {
	.name = "canary",
	.test_cases = canary_cases,
};

kunit_test_suite(canary_suite);

MODULE_DESCRIPTION("Deliberate mistakes, to test the rdsx rig");
MODULE_LICENSE("GPL");
