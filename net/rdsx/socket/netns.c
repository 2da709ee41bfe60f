// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each network namespace has its own node and site. An open site keeps its namespace alive,
 * so only the initial one's is always open. Another's is open while sockets need it.
 */
#include "socket/socket.h"

unsigned int rdsx_net_id __read_mostly;

static const struct rdsx_node_upcalls rdsx_socket_upcalls = {
	.deliver	= rdsx_inbox_deliver,
	.finished	= rdsx_send_finished,
	.defer		= rdsx_send_defer,
	.undefer	= rdsx_send_undefer,
	.notify		= rdsx_notices_deliver,
	.peer_news	= rdsx_events_peer_news,
	.ports_cleared	= rdsx_ports_cleared,
};

/* Also the pause that lets a program close one socket and bind the next, and keep its links. */
#define RDSX_SITE_LINGER	HZ

/* Closing a site waits for work on rdsx_wq, which enough of them at once would fill. */
static struct workqueue_struct *rdsx_sites_wq __ro_after_init;

static void rdsx_net_site_work(struct work_struct *work)
{
	struct rdsx_net *rdsx = container_of(to_delayed_work(work), struct rdsx_net, site_work);

	mutex_lock(&rdsx->site_mutex);
	if (!rdsx->site_users) {
		/* A peer that stalls can keep a datagram beyond its time, but not the site. */
		if (atomic_long_read(&rdsx->node.orphan_bytes) &&
		    time_before(jiffies, rdsx->site_deadline))
			queue_delayed_work(rdsx_sites_wq, &rdsx->site_work, RDSX_SITE_LINGER);
		else
			rdsx_site_close(&rdsx->site);
	}
	mutex_unlock(&rdsx->site_mutex);
}

/*
 * Keeps the site open until rdsx_net_unuse_site(), for a socket that binds to @addr.
 * Fails as &rdsx_fabric.pool does if no adapter serves that.
 */
int rdsx_net_use_site(struct rdsx_net *net, const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool;

	if (mutex_lock_interruptible(&net->site_mutex))
		return -ERESTARTSYS;
	net->site_users++;
	rdsx_site_open(&net->site);
	mutex_unlock(&net->site_mutex);

	pool = net->site.fabric.pool(&net->site.fabric, addr);
	if (IS_ERR(pool))
		rdsx_net_unuse_site(net);
	else
		rdsx_mr_pool_put(pool);
	return PTR_ERR_OR_ZERO(pool);
}

void rdsx_net_unuse_site(struct rdsx_net *net)
{
	mutex_lock(&net->site_mutex);
	if (!--net->site_users && !net_eq(net->site.net, &init_net)) {
		net->site_deadline = jiffies + rdsx_setting_jiffies(close_linger_ms);
		mod_delayed_work(rdsx_sites_wq, &net->site_work, RDSX_SITE_LINGER);
	}
	mutex_unlock(&net->site_mutex);
}

static int __net_init rdsx_net_init(struct net *net)
{
	struct rdsx_net *rdsx = rdsx_net(net);

	mutex_init(&rdsx->sockets_mutex);
	INIT_LIST_HEAD(&rdsx->sockets);
	spin_lock_init(&rdsx->waiters_lock);
	INIT_LIST_HEAD(&rdsx->waiters);
	INIT_LIST_HEAD(&rdsx->watchers);
	INIT_LIST_HEAD(&rdsx->pin_waiters);
	mutex_init(&rdsx->site_mutex);
	INIT_DELAYED_WORK(&rdsx->site_work, rdsx_net_site_work);
	rdsx_site_init(&rdsx->site, net, rdsx_node_take_request, &rdsx->node);
	return rdsx_node_init(&rdsx->node, &rdsx_socket_upcalls, &rdsx->site.fabric);
}

/* The site is open only if the module is being unloaded. */
static void __net_exit rdsx_net_exit(struct net *net)
{
	struct rdsx_net *rdsx = rdsx_net(net);

	cancel_delayed_work_sync(&rdsx->site_work);
	rdsx_site_close(&rdsx->site);
	rdsx_node_destroy(&rdsx->node);
}

static struct pernet_operations rdsx_net_ops = {
	.init	= rdsx_net_init,
	.exit	= rdsx_net_exit,
	.id	= &rdsx_net_id,
	.size	= sizeof(struct rdsx_net),
};

int __init rdsx_netns_init(void)
{
	int err;

	rdsx_sites_wq = alloc_workqueue("rdsx-sites", WQ_UNBOUND, 0);
	if (!rdsx_sites_wq)
		return -ENOMEM;
	err = register_pernet_subsys(&rdsx_net_ops);
	if (err)
		destroy_workqueue(rdsx_sites_wq);
	else
		rdsx_site_open(&rdsx_net(&init_net)->site);
	return err;
}

void rdsx_netns_exit(void)
{
	unregister_pernet_subsys(&rdsx_net_ops);
	destroy_workqueue(rdsx_sites_wq);
}
