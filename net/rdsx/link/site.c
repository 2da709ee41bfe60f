// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing sites, and telling the open ones when to look at their addresses. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "link/qp.h"
#include "link/site.h"

/* A new address is usable only once it has a GID and is known to be unique. */
#define RDSX_SCAN_RETRIES	8

static DEFINE_SPINLOCK(rdsx_sites_lock); /* for changes to the list */
static LIST_HEAD(rdsx_open_sites);

/* For the site of @net, or with NULL for all. Any context. */
void rdsx_sites_rescan(struct net *net)
{
	struct rdsx_site *site;

	rcu_read_lock();
	list_for_each_entry_rcu(site, &rdsx_open_sites, node) {
		if (net && !net_eq(site->net, net))
			continue;
		atomic_set(&site->scan_retries, RDSX_SCAN_RETRIES);
		mod_delayed_work(rdsx_wq, &site->scan, 0);
	}
	rcu_read_unlock();
}

/* A conn may call after the site has closed, and even while the namespace is dying. */
static struct rdsx_link *rdsx_site_connect(struct rdsx_fabric *fabric,
					   const struct rdsx_conn_name *name,
					   const struct rdsx_greeting *request,
					   const struct rdsx_link_upcalls *upcalls, void *owner)
{
	struct rdsx_site *site = container_of(fabric, struct rdsx_site, fabric);
	struct rdsx_link *link;

	if (!READ_ONCE(site->open) || !maybe_get_net(site->net))
		return NULL;
	link = rdsx_qp_connect(site->net, name, request, upcalls, owner);
	put_net(site->net);
	return link;
}

/* For an open site. The address or the adapter may be new, so a miss is looked into. */
static struct rdsx_mr_pool *rdsx_site_pool(struct rdsx_fabric *fabric, const struct rdsx_addr *addr)
{
	struct rdsx_site *site = container_of(fabric, struct rdsx_site, fabric);
	struct rdsx_mr_pool *pool = rdsx_listeners_pool(site, addr);

	if (!IS_ERR(pool))
		return pool;
	mod_delayed_work(rdsx_wq, &site->scan, 0);
	flush_delayed_work(&site->scan);
	return rdsx_listeners_pool(site, addr);
}

void rdsx_site_init(struct rdsx_site *site, struct net *net, rdsx_request_fn take_request,
		    void *context)
{
	*site = (struct rdsx_site){
		.fabric = { .connect = rdsx_site_connect, .pool = rdsx_site_pool },
		.net = net,
		.take_request = take_request,
		.context = context,
	};
	mutex_init(&site->mutex);
	INIT_LIST_HEAD(&site->listeners);
	INIT_DELAYED_WORK(&site->scan, rdsx_listeners_scan);
}

/* The caller holds the namespace. Does nothing to an open site. */
void rdsx_site_open(struct rdsx_site *site)
{
	if (site->open)
		return;
	get_net(site->net);
	WRITE_ONCE(site->open, true);

	spin_lock(&rdsx_sites_lock);
	list_add_tail_rcu(&site->node, &rdsx_open_sites);
	spin_unlock(&rdsx_sites_lock);

	rdsx_sites_rescan(site->net);
	flush_delayed_work(&site->scan);
}

/* Afterwards no request comes, and any namespace but the initial one has left the adapters. */
void rdsx_site_close(struct rdsx_site *site)
{
	if (!site->open)
		return;
	WRITE_ONCE(site->open, false);

	spin_lock(&rdsx_sites_lock);
	list_del_rcu(&site->node);
	spin_unlock(&rdsx_sites_lock);
	synchronize_rcu();
	cancel_delayed_work_sync(&site->scan);

	rdsx_listeners_stop(site);
	rdsx_devices_leave(site->net);
	put_net(site->net);
}

static int rdsx_inet_event(struct notifier_block *block, unsigned long event, void *arg)
{
	const struct in_ifaddr *ifa = arg;

	rdsx_sites_rescan(dev_net(ifa->ifa_dev->dev));
	return NOTIFY_DONE;
}

static int rdsx_inet6_event(struct notifier_block *block, unsigned long event, void *arg)
{
	const struct inet6_ifaddr *ifa = arg;

	rdsx_sites_rescan(dev_net(ifa->idev->dev));
	return NOTIFY_DONE;
}

static struct notifier_block rdsx_inet_notifier = { .notifier_call = rdsx_inet_event };
static struct notifier_block rdsx_inet6_notifier = { .notifier_call = rdsx_inet6_event };

int __init rdsx_sites_init(void)
{
	int err = register_inetaddr_notifier(&rdsx_inet_notifier);

	if (err)
		return err;
	err = register_inet6addr_notifier(&rdsx_inet6_notifier);
	if (err)
		unregister_inetaddr_notifier(&rdsx_inet_notifier);
	return err;
}

void rdsx_sites_exit(void)
{
	unregister_inet6addr_notifier(&rdsx_inet6_notifier);
	unregister_inetaddr_notifier(&rdsx_inet_notifier);
}
