// SPDX-License-Identifier: GPL-2.0-only
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/wait_bit.h>

#include "device/buffer.h"
#include "device/verbs.h"

/* A frame may need its header and the two sides of a buffer boundary. */
#define RDSX_MIN_SEND_SGE	3

#ifdef RDSX_TEST
atomic_t rdsx_verbs_fail_nth;
#endif

static DEFINE_MUTEX(rdsx_devices_mutex);
static LIST_HEAD(rdsx_devices);
static void (*rdsx_addresses_changed)(void);
static struct ib_client rdsx_client;

/**
 * rdsx_device_attach - claim an adapter until rdsx_device_detach()
 * @user: with its evict method set, which may be called at once
 * @ib: the adapter
 *
 * Return: 0, or -ENODEV if we do not serve that adapter or it is going.
 */
int rdsx_device_attach(struct rdsx_device_user *user, struct ib_device *ib)
{
	struct rdsx_device *device;
	int err = -ENODEV;

	mutex_lock(&rdsx_devices_mutex);
	list_for_each_entry(device, &rdsx_devices, node) {
		if (device->ib == ib) {
			user->device = device;
			list_add(&user->node, &device->users);
			err = 0;
			break;
		}
	}
	mutex_unlock(&rdsx_devices_mutex);
	return err;
}

/* Does nothing if @user is not attached. */
void rdsx_device_detach(struct rdsx_device_user *user)
{
	struct rdsx_device *device = user->device;

	if (!device)
		return;

	mutex_lock(&rdsx_devices_mutex);
	list_del(&user->node);
	user->device = NULL;
	smp_mb(); /* wake_up_var() asks for it */
	wake_up_var(&device->users);
	mutex_unlock(&rdsx_devices_mutex);
}

void rdsx_devices_show_paths(struct seq_file *file)
{
	struct rdsx_device *device;

	mutex_lock(&rdsx_devices_mutex);
	list_for_each_entry(device, &rdsx_devices, node)
		rdsx_paths_show(&device->paths, dev_name(&device->ib->dev), file);
	mutex_unlock(&rdsx_devices_mutex);
}

static void rdsx_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	rdsx_paths_event(&container_of(handler, struct rdsx_device, events)->paths, event);
	if (event->event == IB_EVENT_GID_CHANGE || event->event == IB_EVENT_PORT_ACTIVE)
		rdsx_addresses_changed();
}

static int rdsx_device_add(struct ib_device *ib)
{
	struct rdsx_device *device;
	int err;

	if (ib->attrs.max_send_sge < RDSX_MIN_SEND_SGE) {
		pr_notice("%s is not used: too few gather entries\n", dev_name(&ib->dev));
		return -EOPNOTSUPP;
	}

	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return -ENOMEM;

	device->ib = ib;
	device->attr = ib->attrs;
	INIT_LIST_HEAD(&device->users);
	INIT_LIST_HEAD(&device->mapped);
	rdsx_paths_init(&device->paths);
	device->pd = ib_alloc_pd(ib, 0);
	if (IS_ERR(device->pd)) {
		err = PTR_ERR(device->pd);
		pr_warn("%s is not used: no protection domain (%d)\n", dev_name(&ib->dev), err);
		kfree(device);
		return err;
	}

	ib_set_client_data(ib, &rdsx_client, device);
	mutex_lock(&rdsx_devices_mutex);
	list_add_tail(&device->node, &rdsx_devices);
	mutex_unlock(&rdsx_devices_mutex);

	INIT_IB_EVENT_HANDLER(&device->events, ib, rdsx_device_event);
	ib_register_event_handler(&device->events);
	rdsx_addresses_changed();
	return 0;
}

static void rdsx_device_remove(struct ib_device *ib, void *client_data)
{
	struct rdsx_device *device = client_data;
	struct rdsx_device_user *user;

	ib_unregister_event_handler(&device->events);

	mutex_lock(&rdsx_devices_mutex);
	list_del(&device->node);
	list_for_each_entry(user, &device->users, node)
		user->evict(user);
	mutex_unlock(&rdsx_devices_mutex);

	wait_var_event(&device->users, list_empty(&device->users));
	/* Let the last user leave rdsx_device_detach(). */
	mutex_lock(&rdsx_devices_mutex);
	mutex_unlock(&rdsx_devices_mutex);

	rdsx_paths_flush(&device->paths, 0);
	rdsx_buffers_unmap_all(device);
	ib_dealloc_pd(device->pd);
	kfree(device);
}

static struct ib_client rdsx_client = {
	.name	= KBUILD_MODNAME,
	.add	= rdsx_device_add,
	.remove	= rdsx_device_remove,
};

/* @addresses_changed is called when an adapter may serve new addresses. It must not block. */
int __init rdsx_devices_init(void (*addresses_changed)(void))
{
	rdsx_addresses_changed = addresses_changed;
	return ib_register_client(&rdsx_client);
}

void rdsx_devices_exit(void)
{
	ib_unregister_client(&rdsx_client);
}
