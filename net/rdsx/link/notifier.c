// SPDX-License-Identifier: GPL-2.0-only
/* Telling the open rdma_nets when to look at their addresses. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "link/rdma_net.h"
#include "rdsx.h"

/* A new address is usable only once it has a GID and is known to be unique. */
#define RDSX_SCAN_RETRIES	8

static DEFINE_SPINLOCK(rdsx_rdma_nets_lock); /* for changes to the list */
static LIST_HEAD(rdsx_open_rdma_nets);

/* A change is @meant unless it comes from its interface going down. */
static void rdsx_rdma_nets_notify(struct net *net, const struct rdsx_ifaddr *changed, bool meant)
{
	struct rdsx_rdma_net *rdma;

	rcu_read_lock();
	list_for_each_entry_rcu(rdma, &rdsx_open_rdma_nets, node) {
		if (net && !net_eq(rdma->net, net))
			continue;
		if (meant)
			rdsx_rails_release_address(rdma, &changed->ip);
		if (changed &&
		    !kfifo_in_spinlocked(&rdma->changed, changed, 1, &rdma->changed_lock))
			atomic_set(&rdma->scan_all, 1);
		atomic_set(&rdma->scan_retries, RDSX_SCAN_RETRIES);
		mod_delayed_work(rdsx_wq, &rdma->scan, 0);
	}
	rcu_read_unlock();
}

/* Schedules an address scan of the open rdma_net of @net, or with NULL of all. Any context. */
void rdsx_rdma_nets_rescan(struct net *net)
{
	rdsx_rdma_nets_notify(net, NULL, false);
}

/* From now on, scans are scheduled for @rdma. Process context. */
void rdsx_rdma_nets_add(struct rdsx_rdma_net *rdma)
{
	spin_lock(&rdsx_rdma_nets_lock);
	list_add_tail_rcu(&rdma->node, &rdsx_open_rdma_nets);
	spin_unlock(&rdsx_rdma_nets_lock);
}

/* Undoes rdsx_rdma_nets_add(). A scan may still be pending, but no other is scheduled. Sleeps. */
void rdsx_rdma_nets_remove(struct rdsx_rdma_net *rdma)
{
	spin_lock(&rdsx_rdma_nets_lock);
	list_del_rcu(&rdma->node);
	spin_unlock(&rdsx_rdma_nets_lock);
	synchronize_rcu();
}

static int rdsx_inet_event(struct notifier_block *block, unsigned long event, void *arg)
{
	const struct in_ifaddr *ifa = arg;
	const struct net_device *dev = ifa->ifa_dev->dev;
	struct rdsx_ifaddr changed = { .ifindex = dev->ifindex };

	ipv6_addr_set_v4mapped(ifa->ifa_local, &changed.ip);
	rdsx_rdma_nets_notify(dev_net(dev), &changed, event == NETDEV_UP || netif_running(dev));
	return NOTIFY_DONE;
}

static int rdsx_inet6_event(struct notifier_block *block, unsigned long event, void *arg)
{
	const struct inet6_ifaddr *ifa = arg;
	const struct net_device *dev = ifa->idev->dev;
	struct rdsx_ifaddr changed = { .ip = ifa->addr, .ifindex = dev->ifindex };

	rdsx_rdma_nets_notify(dev_net(dev), &changed, event == NETDEV_UP || netif_running(dev));
	return NOTIFY_DONE;
}

static int rdsx_netdev_event(struct notifier_block *block, unsigned long event, void *arg)
{
	struct net_device *dev = netdev_notifier_info_to_dev(arg);
	struct rdsx_rdma_net *rdma;

	rcu_read_lock();
	list_for_each_entry_rcu(rdma, &rdsx_open_rdma_nets, node) {
		if (!net_eq(rdma->net, dev_net(dev)))
			continue;
		if (event == NETDEV_GOING_DOWN || event == NETDEV_UNREGISTER)
			rdsx_rails_keep_addresses(rdma, dev);
		/* Not every driver tells the RDMA core of a lost carrier. */
		if ((event == NETDEV_CHANGE || event == NETDEV_UP || event == NETDEV_DOWN) &&
		    xa_load(&rdma->served, dev->ifindex)) {
			atomic_inc(&rdma->transport.changes);
			queue_work(rdsx_wq, &rdma->rails_work);
		}
	}
	rcu_read_unlock();
	return NOTIFY_DONE;
}

static struct notifier_block rdsx_netdev_notifier = {
	.notifier_call	= rdsx_netdev_event,
	.priority	= 1, /* before IP takes the addresses away */
};

static struct notifier_block rdsx_inet_notifier = { .notifier_call = rdsx_inet_event };
static struct notifier_block rdsx_inet6_notifier = { .notifier_call = rdsx_inet6_event };

/* Registers the notifiers of addresses and interfaces, at module load. Sleeps. */
int __init rdsx_rdma_nets_init(void)
{
	int err = register_inetaddr_notifier(&rdsx_inet_notifier);

	if (err)
		return err;
	err = register_inet6addr_notifier(&rdsx_inet6_notifier);
	if (err)
		goto unregister_inet;
	err = register_netdevice_notifier(&rdsx_netdev_notifier);
	if (!err)
		return 0;

	unregister_inet6addr_notifier(&rdsx_inet6_notifier);
unregister_inet:
	unregister_inetaddr_notifier(&rdsx_inet_notifier);
	return err;
}

/* Undoes rdsx_rdma_nets_init(). Sleeps. */
void rdsx_rdma_nets_exit(void)
{
	unregister_netdevice_notifier(&rdsx_netdev_notifier);
	unregister_inet6addr_notifier(&rdsx_inet6_notifier);
	unregister_inetaddr_notifier(&rdsx_inet_notifier);
}
