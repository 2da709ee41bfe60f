// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which of a namespace's addresses may stand in for another: one of each other interface that an
 * adapter serves, if it is in the same subnet or net.rds.rails lists the networks of both.
 *
 * An adapter that is removed may take its interface along, and that its addresses. Those remain
 * ours, on a rail that is down, until they are assigned again.
 */
#include <linux/if_arp.h>
#include <linux/if_vlan.h>

#include "link/listen.h"

/*
 * Numbers the network of @ip, as seen from the first of @ours: 0 for its own. Two addresses make a
 * route if their numbers are equal. Negative if @ip may not be used. Process context.
 */
int rdsx_rails_network(const struct rdsx_rails *ours, const struct in6_addr *ip)
{
	const struct rdsx_prefix subnet = { ours->rails->ip, ours->subnet_len };
	int own, other;

	if (ipv6_addr_v4mapped(ip) != ipv6_addr_v4mapped(&subnet.ip) ||
	    rdsx_ip_is_link_local(ip) || rdsx_ip_is_link_local(&subnet.ip))
		return -EPERM;
	if (rdsx_prefix_has(&subnet, ip))
		return 0;
	own = rdsx_networks_find(&rdsx_rail_networks, &subnet.ip);
	other = rdsx_networks_find(&rdsx_rail_networks, ip);
	if (own < 0 || other < 0)
		return -EPERM;
	return other == own ? 0 : other + 1;
}

/* Under the lock of the list. */
static struct rdsx_prefix *rdsx_lost_find(struct rdsx_networks *lost, const struct in6_addr *ip)
{
	int i;

	for (i = 0; i < lost->count; i++) {
		if (ipv6_addr_equal(&lost->prefixes[i].ip, ip))
			return &lost->prefixes[i];
	}
	return NULL;
}

static bool rdsx_lost_add(void *arg, const struct rdsx_ifaddr *ifaddr)
{
	const struct rdsx_prefix kept = { ifaddr->ip, ifaddr->prefix_len };
	struct rdsx_rdma_net *rdma = arg;
	struct rdsx_networks *lost = &rdma->lost;

	spin_lock_bh(&rdma->lost_lock);
	if (lost->count < RDSX_NETWORKS_MAX && !rdsx_ip_is_link_local(&ifaddr->ip) &&
	    !rdsx_lost_find(lost, &ifaddr->ip))
		lost->prefixes[lost->count++] = kept;
	spin_unlock_bh(&rdma->lost_lock);
	return false;
}

/* The interface of the port that @dev is on. An IPoIB parent is unlisted with its children. */
static const struct net_device *rdsx_port_interface(struct net_device *dev)
{
	if (is_vlan_dev(dev))
		return vlan_dev_real_dev(dev);
	if (dev->type == ARPHRD_INFINIBAND)
		return dev_get_by_index_rcu(dev_net(dev), dev_get_iflink(dev)) ?: dev;
	return dev;
}

/* Keeps the addresses of @dev, if it is closing because its hardware has gone. Under RCU. */
void rdsx_rails_keep_addresses(struct rdsx_rdma_net *rdma, struct net_device *dev)
{
	const struct net_device *port = rdsx_port_interface(dev);

	if (port->dismantle && (port->dev.parent || port->type == ARPHRD_INFINIBAND))
		rdsx_scan_interface(dev, rdma, rdsx_lost_add);
}

/* @ip has been assigned, or deleted from an interface that stays. Process or softirq context. */
void rdsx_rails_release_address(struct rdsx_rdma_net *rdma, const struct in6_addr *ip)
{
	struct rdsx_prefix *kept;

	spin_lock_bh(&rdma->lost_lock);
	kept = rdsx_lost_find(&rdma->lost, ip);
	if (kept)
		*kept = rdma->lost.prefixes[--rdma->lost.count];
	spin_unlock_bh(&rdma->lost_lock);
}

/* The length of the prefix of @ip if it was lost with its adapter, else 0. Process context. */
u8 rdsx_rails_lost_address(struct rdsx_rdma_net *rdma, const struct in6_addr *ip)
{
	const struct rdsx_prefix *kept;
	u8 len;

	spin_lock_bh(&rdma->lost_lock);
	kept = rdsx_lost_find(&rdma->lost, ip);
	len = kept ? kept->len : 0;
	spin_unlock_bh(&rdma->lost_lock);
	return len;
}

struct rdsx_rail_search {
	struct rdsx_rails *rails;
	const struct rdsx_rails *before;
	bool served;
	bool found;
};

static bool rdsx_rails_find_own(void *rails, const struct rdsx_ifaddr *ifaddr)
{
	struct rdsx_rails *ours = rails;

	ours->subnet_len = ifaddr->prefix_len;
	return ipv6_addr_equal(&ifaddr->ip, &ours->rails->ip);
}

/* Takes an interface's first address that is allowed, unless it has one that peers already know. */
static bool rdsx_rails_consider(void *arg, const struct rdsx_ifaddr *ifaddr)
{
	struct rdsx_rail_search *search = arg;
	struct rdsx_rails *rails = search->rails;
	bool known = rdsx_rails_find(search->before, &ifaddr->ip) > 0;

	if ((!known && (search->found || !search->served)) ||
	    rdsx_rails_find(rails, &ifaddr->ip) >= 0 || rdsx_rails_network(rails, &ifaddr->ip) < 0)
		return false;
	rails->rails[rails->count].ip = ifaddr->ip;
	search->found = true;
	return known;
}

static void rdsx_rails_add(struct rdsx_rails *rails, struct rdsx_rdma_net *rdma,
			   const struct net_device *dev)
{
	struct rdsx_rail *rail = &rails->rails[rails->count++];

	if (!dev || !netif_running(dev) || !netif_carrier_ok(dev) ||
	    !xa_load(&rdma->served, dev->ifindex))
		rail->flags |= RDSX_RAIL_DOWN;
	if (rdsx_networks_find(&rdsx_drained_networks, &rail->ip) >= 0)
		rail->flags |= RDSX_RAIL_DRAINED;
}

/* As &rdsx_transport.rails. */
void rdsx_listeners_rails(struct rdsx_rdma_net *rdma, const struct in6_addr *own,
			  struct rdsx_rails *rails)
{
	const struct rdsx_rails before = *rails;
	/* It may be assigned again, or be lost, behind the search. */
	u8 was_lost = rdsx_rails_lost_address(rdma, own);
	struct net_device *dev, *home = NULL;

	memset(rails, 0, sizeof(*rails));
	rails->rails->ip = *own;
	rcu_read_lock();
	for_each_netdev_rcu(rdma->net, dev) {
		if (rdsx_scan_interface(dev, rails, rdsx_rails_find_own)) {
			home = dev;
			break;
		}
	}
	if (!home)
		rails->subnet_len = was_lost ?: rdsx_rails_lost_address(rdma, own);
	if (rails->subnet_len || home)
		rdsx_rails_add(rails, rdma, home);
	for_each_netdev_rcu(rdma->net, dev) {
		struct rdsx_rail_search search = {
			rails, &before, xa_load(&rdma->served, dev->ifindex)
		};

		if (!rails->count || rails->count == RDSX_RAILS_MAX)
			break;
		if (dev != home && (search.served || before.count > 1))
			rdsx_scan_interface(dev, &search, rdsx_rails_consider);
		if (search.found)
			rdsx_rails_add(rails, rdma, dev);
	}
	rcu_read_unlock();
}
