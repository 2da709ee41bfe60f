/* SPDX-License-Identifier: GPL-2.0-only */
/* The listener of one local address, and walking the addresses of an interface. */
#ifndef _RDSX_LINK_LISTEN_H
#define _RDSX_LINK_LISTEN_H

#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <rdma/rdma_cm.h>

#include "device/device.h"
#include "link/rdma_net.h"
#include "networks.h"

/**
 * struct rdsx_listener - a local address
 * @node: in its rdma_net's list
 * @serial: from rdsx_new_serial(); it rises along that list
 * @scan_node: in the rdma_net's list of stopped listeners or of samples, or in none
 * @by_addr: in its rdma_net's tree
 * @rdma: the rdma_net that owns it
 * @addr: the address
 * @ifindex: its interface
 * @present: the full scan under way has seen it
 * @unbound: when last asked, no port had the address
 * @stale: @id must be made anew
 * @id: NULL unless we listen
 * @error: why @id could not be made to listen, or 0
 * @user: the claim on @id's adapter
 */
struct rdsx_listener {
	struct list_head node;
	u64 serial;
	struct list_head scan_node;
	struct rb_node by_addr;
	struct rdsx_rdma_net *rdma;
	struct rdsx_addr addr;
	int ifindex;
	bool present;
	bool unbound;
	bool stale;
	struct rdma_cm_id *id;
	int error;
	struct rdsx_device_user user;
};

struct rdsx_listener *rdsx_listener_find(struct rdsx_rdma_net *rdma,
					 const struct rdsx_ifaddr *ifaddr);
struct rdsx_listener *rdsx_listener_create(struct rdsx_rdma_net *rdma,
					   const struct rdsx_ifaddr *ifaddr);
int rdsx_listener_start(struct rdsx_listener *listener);
bool rdsx_listener_moved(struct rdsx_listener *listener);
void rdsx_listener_stop(struct rdsx_listener *listener);
void rdsx_listener_free(struct rdsx_listener *listener);

/* Calls @visit for each address of @dev until it returns true, and says whether it did. RCU. */
static __always_inline bool
rdsx_scan_interface(struct net_device *dev, void *arg,
		    bool (*visit)(void *arg, const struct rdsx_ifaddr *ifaddr))
{
	struct inet6_dev *in6_dev = IS_ENABLED(CONFIG_IPV6) ? __in6_dev_get(dev) : NULL;
	struct rdsx_ifaddr ifaddr = { .ifindex = dev->ifindex };
	struct in_device *in_dev = __in_dev_get_rcu(dev);
	const struct inet6_ifaddr *ifa6;
	const struct in_ifaddr *ifa;
	bool done = false;

	if (READ_ONCE(dev->flags) & IFF_LOOPBACK)
		return false;
	if (in_dev) {
		in_dev_for_each_ifa_rcu(ifa, in_dev) {
			ipv6_addr_set_v4mapped(ifa->ifa_local, &ifaddr.ip);
			ifaddr.prefix_len = RDSX_MAPPED_BITS + ifa->ifa_prefixlen;
			if (visit(arg, &ifaddr))
				return true;
		}
	}
	if (!in6_dev)
		return false;

	read_lock_bh(&in6_dev->lock);
	list_for_each_entry(ifa6, &in6_dev->addr_list, if_list) {
		/* When an interface goes down, the notifier runs before the address is unlinked. */
		if (READ_ONCE(ifa6->state) == INET6_IFADDR_STATE_DEAD)
			continue;
		ifaddr.ip = ifa6->addr;
		ifaddr.prefix_len = ifa6->prefix_len;
		done = visit(arg, &ifaddr);
		if (done)
			break;
	}
	read_unlock_bh(&in6_dev->lock);
	return done;
}

#endif
