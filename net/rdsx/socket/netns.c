// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each network namespace has its own node and rdma_net. An open rdma_net keeps its namespace alive,
 * so only the initial one's is always open. Another's is open while sockets need it.
 */
#include "socket/socket.h"

unsigned int rdsx_net_id __read_mostly;

static const struct rdsx_node_upcalls rdsx_socket_upcalls = {
	.deliver	= rdsx_inbox_deliver,
	.finished	= rdsx_send_finished,
	.defer		= rdsx_send_defer,
	.undefer	= rdsx_send_undefer,
	.notify		= rdsx_notifiers_deliver,
	.peer_changed	= rdsx_events_peer_changed,
	.ports_cleared	= rdsx_ports_cleared,
};

/* Also the pause that lets a program close one socket and bind the next, and keep its links. */
#define RDSX_RDMA_NET_LINGER	HZ

/* Closing an rdma_net waits for work on rdsx_wq, which enough of them at once would fill. */
static struct workqueue_struct *rdsx_rdma_nets_wq __ro_after_init;

static void rdsx_net_rdma_work(struct work_struct *work)
{
	struct rdsx_net *rdsx = container_of(to_delayed_work(work), struct rdsx_net, rdma_work);

	mutex_lock(&rdsx->rdma_mutex);
	if (!rdsx->rdma_users) {
		/* A peer that stalls can keep a datagram beyond its time, but not the rdma_net. */
		if (atomic_long_read(&rdsx->node.orphan_bytes) &&
		    time_before(jiffies, rdsx->rdma_deadline))
			queue_delayed_work(rdsx_rdma_nets_wq, &rdsx->rdma_work,
					   RDSX_RDMA_NET_LINGER);
		else
			rdsx_rdma_net_close(&rdsx->rdma);
	}
	mutex_unlock(&rdsx->rdma_mutex);
}

/*
 * Keeps the rdma_net open until rdsx_net_unuse_rdma(), for a socket that binds to @addr.
 * Fails as &rdsx_transport.pool does if no adapter serves that.
 */
int rdsx_net_use_rdma(struct rdsx_net *net, const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool;

	if (mutex_lock_interruptible(&net->rdma_mutex))
		return -ERESTARTSYS;
	net->rdma_users++;
	rdsx_rdma_net_open(&net->rdma);
	mutex_unlock(&net->rdma_mutex);

	pool = net->rdma.transport.pool(&net->rdma.transport, addr);
	if (IS_ERR(pool))
		rdsx_net_unuse_rdma(net);
	else
		rdsx_mr_pool_put(pool);
	return PTR_ERR_OR_ZERO(pool);
}

void rdsx_net_unuse_rdma(struct rdsx_net *net)
{
	mutex_lock(&net->rdma_mutex);
	if (!--net->rdma_users && !net_eq(net->rdma.net, &init_net)) {
		net->rdma_deadline = jiffies + rdsx_setting_jiffies(close_linger_ms);
		mod_delayed_work(rdsx_rdma_nets_wq, &net->rdma_work, RDSX_RDMA_NET_LINGER);
	}
	mutex_unlock(&net->rdma_mutex);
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
	mutex_init(&rdsx->rdma_mutex);
	INIT_DELAYED_WORK(&rdsx->rdma_work, rdsx_net_rdma_work);
	rdsx_rdma_net_init(&rdsx->rdma, net, rdsx_node_take_request, &rdsx->node);
	return rdsx_node_init(&rdsx->node, &rdsx_socket_upcalls, &rdsx->rdma.transport);
}

/* The rdma_net is open only if the module is being unloaded. */
static void __net_exit rdsx_net_exit(struct net *net)
{
	struct rdsx_net *rdsx = rdsx_net(net);

	cancel_delayed_work_sync(&rdsx->rdma_work);
	rdsx_rdma_net_close(&rdsx->rdma);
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

	rdsx_rdma_nets_wq = alloc_workqueue("rdsx-sites", WQ_UNBOUND, 0);
	if (!rdsx_rdma_nets_wq)
		return -ENOMEM;
	err = register_pernet_subsys(&rdsx_net_ops);
	if (err)
		destroy_workqueue(rdsx_rdma_nets_wq);
	else
		rdsx_rdma_net_open(&rdsx_net(&init_net)->rdma);
	return err;
}

void rdsx_netns_exit(void)
{
	unregister_pernet_subsys(&rdsx_net_ops);
	destroy_workqueue(rdsx_rdma_nets_wq);
}
