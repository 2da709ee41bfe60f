// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QP that the firmware has failed to destroy lives on, and so must its CQ, the context of its
 * handlers and every buffer that it may write. Destroying it is tried again each second. The
 * module cannot be unloaded meanwhile, since the driver may still call those handlers. If
 * unloading had begun, that waits.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "device/device.h"
#include "rdsx.h"

struct rdsx_retry {
	struct delayed_work work;
	struct rdsx_device_user user;
	bool evicted;
	bool holds_module;
	bool (*destroy)(void *context);
	void *context;
};

static void rdsx_retry_work(struct work_struct *work)
{
	struct rdsx_retry *retry = container_of(to_delayed_work(work), struct rdsx_retry, work);

	if (retry->destroy(retry->context)) {
		if (retry->holds_module)
			module_put(THIS_MODULE);
	} else if (READ_ONCE(retry->evicted) && retry->holds_module) {
		/* The module stays loaded for good, and the protection domain allocated. */
		pr_err("%s goes with a QP that it could not destroy: its memory is lost\n",
		       retry->user.device->ib->name);
		WRITE_ONCE(retry->user.device->has_stuck_qp, true);
	} else {
		queue_delayed_work(rdsx_wq, &retry->work, HZ);
		return;
	}
	rdsx_device_detach(&retry->user);
	kfree(retry);
}

static void rdsx_retry_evict(struct rdsx_device_user *user)
{
	WRITE_ONCE(container_of(user, struct rdsx_retry, user)->evicted, true);
}

/**
 * rdsx_device_retry - go on trying to destroy QPs
 * @device: their adapter, to which the caller is attached
 * @claim: a claim on @device that lies in @context, and is detached first; or NULL
 * @destroy: tries again, and if it returns true has also freed @context. Sleeps
 * @context: for @destroy, and no longer the caller's
 *
 * Context: process, with no lock held.
 */
void rdsx_device_retry(struct rdsx_device *device, struct rdsx_device_user *claim,
		       bool (*destroy)(void *context), void *context)
{
	struct rdsx_retry *retry = kzalloc(sizeof(*retry), GFP_KERNEL | __GFP_NOFAIL);

	pr_err_ratelimited("%s cannot destroy a QP, and will be asked again\n", device->ib->name);
	retry->user.evict = rdsx_retry_evict;
	retry->destroy = destroy;
	retry->context = context;
	retry->holds_module = try_module_get(THIS_MODULE);
	INIT_DELAYED_WORK(&retry->work, rdsx_retry_work);
	if (!rdsx_device_attach_beside(&retry->user, device))
		WRITE_ONCE(retry->evicted, true);
	if (claim)
		rdsx_device_detach(claim);
	queue_delayed_work(rdsx_wq, &retry->work, HZ);
}
