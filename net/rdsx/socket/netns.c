// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each network namespace has its own struct rdsx_net, with an rdma_net in it. An open rdma_net
 * keeps its namespace alive, so only the initial one's is always open. Another's is open while
 * sockets need it.
 */
#include "socket/netns.h"

unsigned int rdsx_net_id __read_mostly;
static const struct rdsx_net_upcalls *rdsx_upcalls __ro_after_init;

/* An unused rdma_net stays open this long, so a program can close and rebind and keep its links. */
#define RDSX_RDMA_NET_LINGER	HZ

/* Closing an rdma_net waits for work on rdsx_wq, which enough of them at once would fill. */
static struct workqueue_struct *rdsx_rdma_nets_wq __ro_after_init;

static void rdsx_net_rdma_work(struct work_struct *work)
{
	struct rdsx_net *rdsx = container_of(to_delayed_work(work), struct rdsx_net,
					     sockets.rdma_work);

	mutex_lock(&rdsx->sockets.rdma_mutex);
	if (!rdsx->sockets.rdma_users) {
		/* A peer that stalls can keep a datagram beyond its time, but not the rdma_net. */
		if (atomic_long_read(&rdsx->orphan_bytes) &&
		    time_before(jiffies, rdsx->sockets.rdma_deadline))
			queue_delayed_work(rdsx_rdma_nets_wq, &rdsx->sockets.rdma_work,
					   RDSX_RDMA_NET_LINGER);
		else
			rdsx_rdma_net_close(&rdsx->rdma);
	}
	mutex_unlock(&rdsx->sockets.rdma_mutex);
}

/*
 * Keeps the rdma_net open until rdsx_net_unuse_rdma(), for a socket that binds to @addr. Fails as
 * &rdsx_transport.pool does if no adapter serves that. Sleeps.
 */
int rdsx_net_use_rdma(struct rdsx_net *net, const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool;

	if (mutex_lock_interruptible(&net->sockets.rdma_mutex))
		return -ERESTARTSYS;
	net->sockets.rdma_users++;
	rdsx_rdma_net_open(&net->rdma);
	mutex_unlock(&net->sockets.rdma_mutex);

	pool = net->rdma.transport.pool(&net->rdma.transport, addr);
	if (IS_ERR(pool))
		rdsx_net_unuse_rdma(net);
	else
		rdsx_mr_pool_put(pool);
	return PTR_ERR_OR_ZERO(pool);
}

/*
 * Undoes rdsx_net_use_rdma(). After its last user, the rdma_net of any namespace but the initial
 * one is closed with a delay. Sleeps.
 */
void rdsx_net_unuse_rdma(struct rdsx_net *net)
{
	mutex_lock(&net->sockets.rdma_mutex);
	if (!--net->sockets.rdma_users && !net_eq(net->rdma.net, &init_net)) {
		net->sockets.rdma_deadline = jiffies + rdsx_setting_jiffies(close_linger_ms);
		mod_delayed_work(rdsx_rdma_nets_wq, &net->sockets.rdma_work, RDSX_RDMA_NET_LINGER);
	}
	mutex_unlock(&net->sockets.rdma_mutex);
}

static int __net_init rdsx_netns_create(struct net *net)
{
	struct rdsx_net *rdsx = rdsx_net(net);

	mutex_init(&rdsx->sockets.mutex);
	INIT_LIST_HEAD(&rdsx->sockets.all);
	xa_init_flags(&rdsx->sockets.by_id, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	spin_lock_init(&rdsx->sockets.waiters_lock);
	INIT_LIST_HEAD(&rdsx->sockets.waiters);
	INIT_LIST_HEAD(&rdsx->sockets.watchers);
	INIT_LIST_HEAD(&rdsx->sockets.pin_waiters);
	mutex_init(&rdsx->sockets.rdma_mutex);
	INIT_DELAYED_WORK(&rdsx->sockets.rdma_work, rdsx_net_rdma_work);
	rdsx_rdma_net_init(&rdsx->rdma, net, rdsx_net_take_request, rdsx);
	return rdsx_net_init(rdsx, rdsx_upcalls, &rdsx->rdma.transport);
}

/* The rdma_net is open only if the module is being unloaded. */
static void __net_exit rdsx_netns_destroy(struct net *net)
{
	struct rdsx_net *rdsx = rdsx_net(net);

	cancel_delayed_work_sync(&rdsx->sockets.rdma_work);
	rdsx_rdma_net_close(&rdsx->rdma);
	rdsx_net_destroy(rdsx);
}

static struct pernet_operations rdsx_net_ops = {
	.init	= rdsx_netns_create,
	.exit	= rdsx_netns_destroy,
	.id	= &rdsx_net_id,
	.size	= sizeof(struct rdsx_net),
};

/* Registers the per-namespace state, and opens the initial rdma_net. At module load; sleeps. */
int __init rdsx_netns_init(const struct rdsx_net_upcalls *upcalls)
{
	int err;

	rdsx_upcalls = upcalls;
	rdsx_rdma_nets_wq = alloc_workqueue("rdsx-nets", WQ_UNBOUND, 0);
	if (!rdsx_rdma_nets_wq)
		return -ENOMEM;
	err = register_pernet_subsys(&rdsx_net_ops);
	if (err)
		destroy_workqueue(rdsx_rdma_nets_wq);
	else
		rdsx_rdma_net_open(&rdsx_net(&init_net)->rdma);
	return err;
}

/* Undoes rdsx_netns_init(), destroying the rdsx_net of every namespace. Sleeps. */
void rdsx_netns_exit(void)
{
	unregister_pernet_subsys(&rdsx_net_ops);
	destroy_workqueue(rdsx_rdma_nets_wq);
}
