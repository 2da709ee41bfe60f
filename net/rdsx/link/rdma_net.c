// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing rdma_nets, and telling the open ones when to look at their addresses. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "link/qp.h"
#include "link/rdma_net.h"

/* A new address is usable only once it has a GID and is known to be unique. */
#define RDSX_SCAN_RETRIES	8

static DEFINE_SPINLOCK(rdsx_rdma_nets_lock); /* for changes to the list */
static LIST_HEAD(rdsx_open_rdma_nets);

/* For the rdma_net of @net, or with NULL for all. Any context. */
void rdsx_rdma_nets_rescan(struct net *net)
{
	struct rdsx_rdma_net *rdma;

	rcu_read_lock();
	list_for_each_entry_rcu(rdma, &rdsx_open_rdma_nets, node) {
		if (net && !net_eq(rdma->net, net))
			continue;
		atomic_set(&rdma->scan_retries, RDSX_SCAN_RETRIES);
		mod_delayed_work(rdsx_wq, &rdma->scan, 0);
	}
	rcu_read_unlock();
}

/* A conn may call after the rdma_net has closed, and even while the namespace is dying. */
static struct rdsx_link *rdsx_rdma_net_connect(struct rdsx_transport *transport,
					       const struct rdsx_conn_name *name,
					       const struct rdsx_cm_data *request,
					       const struct rdsx_link_upcalls *upcalls, void *owner)
{
	struct rdsx_rdma_net *rdma = container_of(transport, struct rdsx_rdma_net, transport);
	struct rdsx_link *link;

	if (!READ_ONCE(rdma->open) || !maybe_get_net(rdma->net))
		return NULL;
	link = rdsx_qp_connect(rdma->net, name, request, upcalls, owner);
	put_net(rdma->net);
	return link;
}

/* For an open rdma_net. The address or the adapter may be new, so a miss is looked into. */
static struct rdsx_mr_pool *rdsx_rdma_net_pool(struct rdsx_transport *transport,
					       const struct rdsx_addr *addr)
{
	struct rdsx_rdma_net *rdma = container_of(transport, struct rdsx_rdma_net, transport);
	struct rdsx_mr_pool *pool = rdsx_listeners_pool(rdma, addr);

	if (!IS_ERR(pool))
		return pool;
	mod_delayed_work(rdsx_wq, &rdma->scan, 0);
	flush_delayed_work(&rdma->scan);
	return rdsx_listeners_pool(rdma, addr);
}

void rdsx_rdma_net_init(struct rdsx_rdma_net *rdma, struct net *net, rdsx_request_fn take_request,
			void *context)
{
	*rdma = (struct rdsx_rdma_net){
		.transport = { .connect = rdsx_rdma_net_connect, .pool = rdsx_rdma_net_pool },
		.net = net,
		.take_request = take_request,
		.context = context,
	};
	mutex_init(&rdma->mutex);
	INIT_LIST_HEAD(&rdma->listeners);
	INIT_DELAYED_WORK(&rdma->scan, rdsx_listeners_scan);
}

/* The caller holds the namespace. Does nothing to an open rdma_net. */
void rdsx_rdma_net_open(struct rdsx_rdma_net *rdma)
{
	if (rdma->open)
		return;
	get_net(rdma->net);
	WRITE_ONCE(rdma->open, true);

	spin_lock(&rdsx_rdma_nets_lock);
	list_add_tail_rcu(&rdma->node, &rdsx_open_rdma_nets);
	spin_unlock(&rdsx_rdma_nets_lock);

	rdsx_rdma_nets_rescan(rdma->net);
	flush_delayed_work(&rdma->scan);
}

/* Afterwards no request comes, and any namespace but the initial one has left the adapters. */
void rdsx_rdma_net_close(struct rdsx_rdma_net *rdma)
{
	if (!rdma->open)
		return;
	WRITE_ONCE(rdma->open, false);

	spin_lock(&rdsx_rdma_nets_lock);
	list_del_rcu(&rdma->node);
	spin_unlock(&rdsx_rdma_nets_lock);
	synchronize_rcu();
	cancel_delayed_work_sync(&rdma->scan);

	rdsx_listeners_stop(rdma);
	rdsx_devices_leave(rdma->net);
	put_net(rdma->net);
}

static int rdsx_inet_event(struct notifier_block *block, unsigned long event, void *arg)
{
	const struct in_ifaddr *ifa = arg;

	rdsx_rdma_nets_rescan(dev_net(ifa->ifa_dev->dev));
	return NOTIFY_DONE;
}

static int rdsx_inet6_event(struct notifier_block *block, unsigned long event, void *arg)
{
	const struct inet6_ifaddr *ifa = arg;

	rdsx_rdma_nets_rescan(dev_net(ifa->idev->dev));
	return NOTIFY_DONE;
}

static struct notifier_block rdsx_inet_notifier = { .notifier_call = rdsx_inet_event };
static struct notifier_block rdsx_inet6_notifier = { .notifier_call = rdsx_inet6_event };

int __init rdsx_rdma_nets_init(void)
{
	int err = register_inetaddr_notifier(&rdsx_inet_notifier);

	if (err)
		return err;
	err = register_inet6addr_notifier(&rdsx_inet6_notifier);
	if (err)
		unregister_inetaddr_notifier(&rdsx_inet_notifier);
	return err;
}

void rdsx_rdma_nets_exit(void)
{
	unregister_inet6addr_notifier(&rdsx_inet6_notifier);
	unregister_inetaddr_notifier(&rdsx_inet_notifier);
}
