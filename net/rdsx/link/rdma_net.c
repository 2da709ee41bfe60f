// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing rdma_nets. */
#include "link/qp.h"
#include "link/rdma_net.h"

/* A conn may call after the rdma_net has closed, and even while the namespace is dying. */
static struct rdsx_link *rdsx_rdma_net_connect(struct rdsx_transport *transport,
					       const struct rdsx_conn_name *name,
					       const struct rdsx_cm_data *request,
					       const struct rdsx_link_upcalls *upcalls, void *owner)
{
	struct rdsx_rdma_net *rdma = container_of(transport, struct rdsx_rdma_net, transport);
	struct rdsx_link *link;

	if (!READ_ONCE(rdma->open) || !maybe_get_net(rdma->net))
		return ERR_PTR(-ESHUTDOWN);
	link = rdsx_qp_connect(rdma->net, name, request, upcalls, owner);
	put_net(rdma->net);
	return link;
}

static struct rdsx_mr_pool *rdsx_rdma_net_any_pool(struct rdsx_rdma_net *rdma,
						   const struct rdsx_addr *addr,
						   struct rdsx_addr *via)
{
	struct rdsx_mr_pool *pool = rdsx_listeners_pool(rdma, addr), *other;
	struct rdsx_rails rails = {};
	int i;

	if (!via)
		return pool;
	*via = *addr;
	if (READ_ONCE(rdma->transport.interfaces) > !IS_ERR(pool))
		rdsx_listeners_rails(rdma, &addr->ip, &rails);
	if (!IS_ERR(pool) && !(rails.rails->flags & RDSX_RAIL_DOWN))
		return pool;
	for (i = 1; i < rails.count; i++) {
		const struct rdsx_addr rail = { rails.rails[i].ip };

		if (rails.rails[i].flags & RDSX_RAIL_DOWN)
			continue;
		other = rdsx_listeners_pool(rdma, &rail);
		if (IS_ERR(other))
			continue;
		if (!IS_ERR(pool))
			rdsx_mr_pool_put(pool);
		*via = rail;
		return other;
	}
	return pool;
}

/* &rdsx_transport.pool, for an open rdma_net. On a miss it rescans: the address may be new. */
static struct rdsx_mr_pool *rdsx_rdma_net_pool(struct rdsx_transport *transport,
					       const struct rdsx_addr *addr, struct rdsx_addr *via)
{
	struct rdsx_rdma_net *rdma = container_of(transport, struct rdsx_rdma_net, transport);
	struct rdsx_mr_pool *pool = rdsx_rdma_net_any_pool(rdma, addr, via);

	if (!IS_ERR(pool) || !via)
		return pool;
	mod_delayed_work(rdsx_wq, &rdma->scan, 0);
	flush_delayed_work(&rdma->scan);
	return rdsx_rdma_net_any_pool(rdma, addr, via);
}

static void rdsx_rdma_net_rails(struct rdsx_transport *transport, const struct in6_addr *own,
				struct rdsx_rails *rails)
{
	rdsx_listeners_rails(container_of(transport, struct rdsx_rdma_net, transport), own, rails);
}

static void rdsx_rdma_net_rails_work(struct work_struct *work)
{
	struct rdsx_rdma_net *rdma = container_of(work, struct rdsx_rdma_net, rails_work);

	rdma->upcalls->rails_changed(rdma->context);
}

/* Initialises a closed rdma_net, which makes its @upcalls only while it is open. */
void rdsx_rdma_net_init(struct rdsx_rdma_net *rdma, struct net *net,
			const struct rdsx_rdma_upcalls *upcalls, void *context)
{
	*rdma = (struct rdsx_rdma_net){
		.transport = {
			.connect = rdsx_rdma_net_connect,
			.pool = rdsx_rdma_net_pool,
			.rails = rdsx_rdma_net_rails,
		},
		.net = net,
		.upcalls = upcalls,
		.context = context,
	};
	xa_init(&rdma->served);
	INIT_WORK(&rdma->rails_work, rdsx_rdma_net_rails_work);
	mutex_init(&rdma->mutex);
	INIT_LIST_HEAD(&rdma->listeners);
	INIT_LIST_HEAD(&rdma->stopped);
	INIT_LIST_HEAD(&rdma->samples);
	INIT_KFIFO(rdma->changed);
	spin_lock_init(&rdma->changed_lock);
	spin_lock_init(&rdma->lost_lock);
	INIT_DELAYED_WORK(&rdma->scan, rdsx_listeners_scan);
}

/*
 * Starts listening on the namespace's addresses, unless @rdma is open, and takes a reference to
 * the namespace. The caller holds one, and serialises this with closing. Sleeps.
 */
void rdsx_rdma_net_open(struct rdsx_rdma_net *rdma)
{
	if (rdma->open)
		return;
	get_net(rdma->net);
	WRITE_ONCE(rdma->open, true);

	rdsx_rdma_nets_add(rdma);
	atomic_set(&rdma->scan_all, 1);
	rdsx_rdma_nets_rescan(rdma->net);
	flush_delayed_work(&rdma->scan);
}

/*
 * Undoes rdsx_rdma_net_open(), if @rdma is open. Afterwards no request comes, and any namespace
 * but the initial one has left the adapters. Sleeps.
 */
void rdsx_rdma_net_close(struct rdsx_rdma_net *rdma)
{
	if (!rdma->open)
		return;
	WRITE_ONCE(rdma->open, false);

	rdsx_rdma_nets_remove(rdma);
	cancel_delayed_work_sync(&rdma->scan);
	cancel_work_sync(&rdma->rails_work);

	rdsx_listeners_stop(rdma);
	spin_lock_bh(&rdma->lost_lock);
	rdma->lost.count = 0;
	spin_unlock_bh(&rdma->lost_lock);
	rdsx_devices_leave(rdma->net);
	put_net(rdma->net);
}
