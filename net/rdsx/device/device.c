// SPDX-License-Identifier: GPL-2.0-only
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/wait_bit.h>
#include <rdma/ib_cache.h>

#include "device/verbs.h"
#include "rdsx.h"

/* A frame may need its header and the two sides of a buffer boundary. */
#define RDSX_MIN_SEND_SGE	3

static DEFINE_MUTEX(rdsx_devices_mutex);
static LIST_HEAD(rdsx_devices);
/* Held until unlisted devices are destroyed, so that none can outlive its adapter. */
static DEFINE_MUTEX(rdsx_removal_mutex);
/* Keeps devices on the list. Never held over the destruction of one, which can take long. */
static DEFINE_MUTEX(rdsx_visit_mutex);
static void (*rdsx_addresses_changed)(struct net *net);

static struct rdsx_device *rdsx_device_find(const struct ib_device *ib, const struct net *net)
{
	struct rdsx_device *device;

	lockdep_assert_held(&rdsx_devices_mutex);
	list_for_each_entry(device, &rdsx_devices, node) {
		if (device->ib == ib && net_eq(device->net, net))
			return device;
	}
	return NULL;
}

/**
 * rdsx_device_attach - claim an adapter until rdsx_device_detach()
 * @user: with its evict method set, which may be called at once
 * @ib: the adapter
 * @net: for which namespace
 *
 * Context: process; takes the device list's mutex.
 * Return: 0, or -ENODEV if the adapter is not open there or is going.
 */
int rdsx_device_attach(struct rdsx_device_user *user, struct ib_device *ib, struct net *net)
{
	struct rdsx_device *device;

	mutex_lock(&rdsx_devices_mutex);
	device = rdsx_device_find(ib, net);
	if (device) {
		user->device = device;
		list_add(&user->node, &device->users);
	}
	mutex_unlock(&rdsx_devices_mutex);
	return device ? 0 : -ENODEV;
}

/*
 * Attaches @user to a @device that the caller is already attached to. Sleeps. Returns false if the
 * adapter is being removed: @user is attached all the same, but its evict method is not called.
 */
bool rdsx_device_attach_beside(struct rdsx_device_user *user, struct rdsx_device *device)
{
	bool stays;

	mutex_lock(&rdsx_devices_mutex);
	user->device = device;
	list_add(&user->node, &device->users);
	stays = rdsx_device_find(device->ib, device->net) == device;
	mutex_unlock(&rdsx_devices_mutex);
	return stays;
}

/* Ends the claim of @user, if it is attached. The device may be freed at once. Sleeps. */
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

/*
 * Calls @visit for each device of @net, with removal of devices held off. The list's mutex is
 * dropped for the call, so @visit may sleep, even for the RTNL, without delaying a link. Sleeps.
 */
void rdsx_devices_visit(struct net *net, void (*visit)(struct rdsx_device *device, void *arg),
			void *arg)
{
	struct rdsx_device *device;

	mutex_lock(&rdsx_visit_mutex);
	mutex_lock(&rdsx_devices_mutex);
	list_for_each_entry(device, &rdsx_devices, node) {
		mutex_unlock(&rdsx_devices_mutex);
		if (net_eq(device->net, net))
			visit(device, arg);
		mutex_lock(&rdsx_devices_mutex);
	}
	mutex_unlock(&rdsx_devices_mutex);
	mutex_unlock(&rdsx_visit_mutex);
}

/*
 * Whether a subnet manager has taken over an active port. A port that is coming up gets the same
 * events, but before it is active.
 */
static bool rdsx_subnet_manager_is_new(const struct ib_event *event)
{
	enum ib_port_state state;

	return (event->event == IB_EVENT_SM_CHANGE || event->event == IB_EVENT_CLIENT_REREGISTER) &&
	       !ib_get_cached_port_state(event->device, event->element.port_num, &state) &&
	       state == IB_PORT_ACTIVE;
}

static void rdsx_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct rdsx_device *device = container_of(handler, struct rdsx_device, events);
	u32 port = event->element.port_num;

	switch (event->event) {
	case IB_EVENT_GID_CHANGE:
	case IB_EVENT_PORT_ACTIVE:
		/* Only init_net's device is sure to exist, so it reports for all. */
		if (net_eq(device->net, &init_net))
			rdsx_addresses_changed(NULL);
		fallthrough;
	case IB_EVENT_LID_CHANGE:
	case IB_EVENT_PKEY_CHANGE:
	case IB_EVENT_SM_CHANGE:
	case IB_EVENT_CLIENT_REREGISTER:
		rdsx_paths_event(&device->paths, port, rdsx_subnet_manager_is_new(event));
		fallthrough;
	case IB_EVENT_PORT_ERR:
		if (rdma_is_port_valid(device->ib, port))
			rdsx_port_event(rdsx_device_port(device, port), event->event);
		break;
	case IB_EVENT_DEVICE_FATAL:
		rdma_for_each_port(device->ib, port)
			rdsx_port_event(rdsx_device_port(device, port), IB_EVENT_PORT_ERR);
		break;
	default:
		break;
	}
}

static int rdsx_device_create(struct ib_device *ib, struct net *net)
{
	struct rdsx_device *device = kzalloc(sizeof(*device), GFP_KERNEL);
	int err = -ENOMEM;
	u32 port;

	lockdep_assert_held(&rdsx_devices_mutex);
	if (!device)
		return err;
	device->ports = kcalloc(rdma_end_port(ib) - rdma_start_port(ib) + 1, sizeof(*device->ports),
				GFP_KERNEL);
	if (!device->ports)
		goto free;

	device->ib = ib;
	device->net = net;
	rdsx_verbs_query_device(device);
	rdsx_quirks_apply(device);
	INIT_LIST_HEAD(&device->users);
	if (rdsx_dma_lists_create(device))
		goto free;
	if (rdsx_pollers_create(device))
		goto destroy_dma_lists;
	device->pd = ib_alloc_pd(ib, 0);
	if (IS_ERR(device->pd)) {
		err = PTR_ERR(device->pd);
		pr_warn_ratelimited("%s is not used: no protection domain (%d)\n",
				    ib->name, err);
		goto destroy_pollers;
	}
	rdsx_paths_init(&device->paths, ib);
	rdma_for_each_port(ib, port)
		rdsx_port_init(rdsx_device_port(device, port), ib, port);

	/* In this order, so that no change of a LID is missed. */
	INIT_IB_EVENT_HANDLER(&device->events, ib, rdsx_device_event);
	ib_register_event_handler(&device->events);
	rdma_for_each_port(ib, port)
		rdsx_port_read_lid(rdsx_device_port(device, port));
	device->serial = rdsx_new_serial();
	list_add_tail(&device->node, &rdsx_devices);
	return 0;

destroy_pollers:
	rdsx_pollers_destroy(device);
destroy_dma_lists:
	rdsx_dma_lists_destroy(device);
free:
	kfree(device->ports);
	kfree(device);
	return err;
}

/*
 * Creates the device of @ib for @net, with its own PD, unless it exists. The caller keeps @net
 * until rdsx_devices_leave(). Sleeps. Fails with -ENODEV if the module does not use that adapter,
 * and with -EOPNOTSUPP if it cannot work in that namespace.
 */
int rdsx_device_open(struct ib_device *ib, struct net *net)
{
	const struct rdsx_device *first;
	int err;

	mutex_lock(&rdsx_devices_mutex);
	first = rdsx_device_find(ib, &init_net);
	if (rdsx_device_find(ib, net))
		err = 0;
	else if (!first)
		err = -ENODEV;
	else if (first->quirks & RDSX_QUIRK_INIT_NET_ONLY)
		err = -EOPNOTSUPP;
	else
		err = rdsx_device_create(ib, net);
	mutex_unlock(&rdsx_devices_mutex);
	return err;
}

/* For a device whose users have been evicted. */
static void rdsx_device_destroy(struct rdsx_device *device)
{
	ib_unregister_event_handler(&device->events);

	wait_var_event(&device->users, list_empty(&device->users));
	/* Let the last user leave rdsx_device_detach(). */
	mutex_lock(&rdsx_devices_mutex);
	mutex_unlock(&rdsx_devices_mutex);

	rdsx_pollers_destroy(device); /* which waits for an RCU grace period */
	rdsx_paths_destroy(&device->paths);
	rdsx_dma_lists_destroy(device);
	if (!device->has_stuck_qp)
		rdsx_verbs_dealloc_pd(device);
	kfree(device->ports);
	kfree(device);
}

/* Destroys the devices of @ib, and those of @net. Either may be NULL. */
static void rdsx_devices_remove(const struct ib_device *ib, const struct net *net)
{
	struct rdsx_device *device, *next;
	struct rdsx_device_user *user;
	LIST_HEAD(going);

	mutex_lock(&rdsx_removal_mutex);
	mutex_lock(&rdsx_visit_mutex);
	mutex_lock(&rdsx_devices_mutex);
	list_for_each_entry_safe(device, next, &rdsx_devices, node) {
		if (device->ib != ib && device->net != net)
			continue;
		list_move(&device->node, &going);
		list_for_each_entry(user, &device->users, node)
			user->evict(user);
	}
	mutex_unlock(&rdsx_devices_mutex);
	mutex_unlock(&rdsx_visit_mutex);

	list_for_each_entry_safe(device, next, &going, node)
		rdsx_device_destroy(device);
	mutex_unlock(&rdsx_removal_mutex);
}

/* Undoes every rdsx_device_open() for @net: evicts the users, and sleeps until all detach. */
void rdsx_devices_leave(struct net *net)
{
	if (!net_eq(net, &init_net))
		rdsx_devices_remove(NULL, net);
}

static int rdsx_adapter_add(struct ib_device *ib)
{
	int err;

	if (ib->attrs.max_send_sge < RDSX_MIN_SEND_SGE) {
		pr_notice("%s is not used: too few gather entries\n", ib->name);
		return -EOPNOTSUPP;
	}

	mutex_lock(&rdsx_devices_mutex);
	err = rdsx_device_create(ib, &init_net);
	mutex_unlock(&rdsx_devices_mutex);
	if (!err)
		rdsx_addresses_changed(NULL);
	return err;
}

static void rdsx_adapter_remove(struct ib_device *ib, void *unused)
{
	rdsx_devices_remove(ib, NULL);
}

static struct ib_client rdsx_client = {
	.name	= KBUILD_MODNAME,
	.add	= rdsx_adapter_add,
	.remove	= rdsx_adapter_remove,
};

/*
 * Registers with the RDMA core, at module load. Sleeps. @addresses_changed is called when an
 * adapter may serve new addresses, and must not block.
 */
int __init rdsx_devices_init(void (*addresses_changed)(struct net *net))
{
	rdsx_addresses_changed = addresses_changed;
	return ib_register_client(&rdsx_client);
}

/* Unregisters from the RDMA core. Evicts all users, and sleeps until every device is freed. */
void rdsx_devices_exit(void)
{
	ib_unregister_client(&rdsx_client);
}
