/* SPDX-License-Identifier: GPL-2.0-only */
/* RDMA adapters, as they come and go. */
#ifndef _RDSX_DEVICE_H
#define _RDSX_DEVICE_H

#include <linux/list.h>
#include <rdma/ib_verbs.h>

#include "device/dma.h"
#include "device/paths.h"
#include "device/poller.h"
#include "device/port.h"
#include "device/quirks.h"

/**
 * struct rdsx_device - one adapter, as one network namespace uses it
 * @ib: the RDMA core's device
 * @net: the namespace. Each has its own @pd, so a key from one is useless in another
 * @pd: the protection domain of all our QPs and regions
 * @attr: its limits. Use these, not @ib's: a test build narrows them
 * @driver: the driver whose quirks apply. A test build may name another than @ib's
 * @quirks: bits of enum rdsx_quirk
 * @max_inline: the inline data to ask for when a QP is made; 0 to send none
 * @has_stuck_qp: a QP could not be destroyed, so @pd cannot be either
 * @profile: in a test build, the adapter that it imitates
 * @pollers: one for each interrupt vector that is used
 * @nr_pollers: how many
 * @events: watches its ports
 * @paths: its cache of InfiniBand path records
 * @node: in the list of devices, while it takes new users
 * @serial: from rdsx_new_serial(); it rises along that list
 * @users: the claims that keep it; guarded by the device list's mutex
 * @dma_lists: what is mapped for it, and may outlive it
 * @ports: use rdsx_device_port()
 *
 * The device of init_net lives as long as the adapter. Others live from rdsx_device_open() until
 * the adapter's removal or rdsx_devices_leave(), both of which wait for the last user to detach.
 */
struct rdsx_device {
	struct ib_device *ib;
	struct net *net;
	struct ib_pd *pd;
	struct ib_device_attr attr;
	enum rdma_driver_id driver;
	u32 quirks;
	u32 max_inline;
	bool has_stuck_qp;
#ifdef RDSX_TEST
	const struct rdsx_profile *profile;
#endif
	struct rdsx_poller *pollers;
	u32 nr_pollers;
	struct ib_event_handler events;
	struct rdsx_paths paths;
	struct list_head node;
	u64 serial;
	struct list_head users;
	struct rdsx_dma_list __percpu *dma_lists;
	struct rdsx_port *ports;
};

static inline struct rdsx_port *rdsx_device_port(struct rdsx_device *device, u32 num)
{
	return &device->ports[num - rdma_start_port(device->ib)];
}

/**
 * struct rdsx_device_user - a claim on an adapter
 * @device: NULL unless attached
 * @node: in its list of users
 * @evict: the adapter is going. Must not block, and must lead to a detach
 *	without help from a program or a peer.
 */
struct rdsx_device_user {
	struct rdsx_device *device;
	struct list_head node;
	void (*evict)(struct rdsx_device_user *user);
};

int rdsx_devices_init(void (*addresses_changed)(struct net *net));
void rdsx_devices_exit(void);
void rdsx_devices_leave(struct net *net);
void rdsx_devices_visit(struct net *net, void (*visit)(struct rdsx_device *device, void *arg),
			void *arg);
int rdsx_device_open(struct ib_device *ib, struct net *net);
int rdsx_device_attach(struct rdsx_device_user *user, struct ib_device *ib, struct net *net);
void rdsx_device_detach(struct rdsx_device_user *user);
bool rdsx_device_attach_beside(struct rdsx_device_user *user, struct rdsx_device *device);
void rdsx_device_retry(struct rdsx_device *device, struct rdsx_device_user *claim,
		       bool (*destroy)(void *context), void *context);

#endif
