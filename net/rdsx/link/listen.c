// SPDX-License-Identifier: GPL-2.0-only
/*
 * One listener for each local address that an adapter serves, so that the node
 * answers pings with no socket open.
 *
 * A wildcard listener would be less work, but if it cannot listen on a new
 * adapter (on siw a busy TCP port is enough), rdma_cm drops that adapter for
 * all of its users. So a scan compares the listeners with the rdma_net's addresses
 * whenever those, or the adapters, may have changed.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inetdevice.h>
#include <linux/seq_file.h>
#include <net/addrconf.h>

#include "link/qp.h"
#include "link/rdma_net.h"

#define RDSX_LISTEN_BACKLOG	128
/* A scan is quadratic, and any user can fill a namespace of their own with addresses. */
#define RDSX_NAMESPACE_ADDRESSES 256

/**
 * struct rdsx_listener - a local address
 * @node: in its rdma_net's list
 * @rdma: that rdma_net
 * @addr: the address
 * @ifindex: its interface
 * @present: the scan under way has seen it
 * @stale: @id must be made anew
 * @id: NULL unless we listen
 * @error: why not
 * @user: the claim on @id's adapter
 */
struct rdsx_listener {
	struct list_head node;
	struct rdsx_rdma_net *rdma;
	struct rdsx_addr addr;
	int ifindex;
	bool present;
	bool stale;
	struct rdma_cm_id *id;
	int error;
	struct rdsx_device_user user;
};

static void rdsx_listener_renew(struct rdsx_listener *listener)
{
	WRITE_ONCE(listener->stale, true);
	rdsx_rdma_nets_rescan(listener->rdma->net);
}

static void rdsx_listener_evict(struct rdsx_device_user *user)
{
	rdsx_listener_renew(container_of(user, struct rdsx_listener, user));
}

static struct in6_addr rdsx_ip_of(const struct sockaddr_storage *storage)
{
	const union rdsx_sockaddr *sa = (const union rdsx_sockaddr *)storage;
	struct in6_addr ip = {};

	if (sa->any.sa_family == AF_INET)
		ipv6_addr_set_v4mapped(sa->v4.sin_addr.s_addr, &ip);
	else if (sa->any.sa_family == AF_INET6)
		ip = sa->v6.sin6_addr;
	return ip;
}

static int rdsx_listener_request(struct rdsx_listener *listener, struct rdma_cm_id *id,
				 const struct rdma_conn_param *param)
{
	struct rdsx_conn_name name = {
		.local = listener->addr.ip,
		.peer = rdsx_ip_of(&id->route.addr.dst_addr),
	};
	struct rdsx_qp *qp = rdsx_qp_from_request(id, param);

	if (rdsx_ip_is_link_local(&name.local) || rdsx_ip_is_link_local(&name.peer))
		name.scope = listener->ifindex;
	if (qp) {
		qp->rdma = listener->rdma;
		if (!qp->rdma->take_request(qp->rdma->context, &name, &qp->link)) {
			/* The conn may be closing the link already, but that waits for us. */
			rdsx_route_learn(qp, &name);
			return 0;
		}
		rdsx_qp_free(qp);
	}
	rdsx_cm_reject(id);
	return -ECONNREFUSED;
}

static int rdsx_listener_handler(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return rdsx_listener_request(id->context, id, &event->param.conn);
	case RDMA_CM_EVENT_ADDR_CHANGE:
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		rdsx_listener_renew(id->context);
		return 0;
	default:
		return 0;
	}
}

static void rdsx_listener_stop(struct rdsx_listener *listener)
{
	if (listener->id)
		rdma_destroy_id(listener->id);
	listener->id = NULL;
	rdsx_device_detach(&listener->user);
	WRITE_ONCE(listener->stale, false);
}

static int rdsx_listener_start(struct rdsx_listener *listener)
{
	struct net *net = listener->rdma->net;
	struct rdma_cm_id *id;
	union rdsx_sockaddr sa;
	int err;

	id = rdsx_verbs_create_id(net, rdsx_listener_handler, listener);
	if (IS_ERR(id))
		return PTR_ERR(id);
	listener->id = id;

	rdsx_addr_to_sockaddr(&listener->addr, rdsx_cm_port(&listener->addr.ip), &sa);
	err = rdma_bind_addr(id, &sa.any) ?:
	      rdsx_device_open(id->device, net) ?:
	      rdsx_device_attach(&listener->user, id->device, net) ?:
	      rdma_listen(id, RDSX_LISTEN_BACKLOG);
	if (err == -EADDRINUSE && listener->error != err && net_eq(net, &init_net))
		pr_warn_ratelimited("cannot listen on %pISpc: the port is in use\n", &sa);
	if (err)
		rdsx_listener_stop(listener);
	return err;
}

static int rdsx_scan_note(struct rdsx_rdma_net *rdma, const struct in6_addr *ip, int ifindex)
{
	struct rdsx_listener *listener;

	list_for_each_entry(listener, &rdma->listeners, node) {
		if (listener->ifindex == ifindex && ipv6_addr_equal(&listener->addr.ip, ip)) {
			listener->present = true;
			return 0;
		}
	}

	listener = kzalloc(sizeof(*listener), GFP_ATOMIC);
	if (!listener)
		return -ENOMEM;
	listener->rdma = rdma;
	listener->addr = rdsx_addr_make(ip, ifindex);
	listener->ifindex = ifindex;
	listener->present = true;
	listener->user.evict = rdsx_listener_evict;
	list_add_tail(&listener->node, &rdma->listeners);
	return 0;
}

static int rdsx_scan_interface(struct rdsx_rdma_net *rdma, struct net_device *dev, int *left)
{
	struct in_device *in_dev = __in_dev_get_rcu(dev);
	struct inet6_dev *in6_dev = IS_ENABLED(CONFIG_IPV6) ? __in6_dev_get(dev) : NULL;
	const struct inet6_ifaddr *ifa6;
	const struct in_ifaddr *ifa;
	struct in6_addr ip;
	int err = 0;

	if (in_dev) {
		in_dev_for_each_ifa_rcu(ifa, in_dev) {
			if (--*left < 0)
				break;
			ipv6_addr_set_v4mapped(ifa->ifa_local, &ip);
			err = rdsx_scan_note(rdma, &ip, dev->ifindex) ?: err;
		}
	}
	if (in6_dev) {
		read_lock_bh(&in6_dev->lock);
		list_for_each_entry(ifa6, &in6_dev->addr_list, if_list) {
			if (--*left < 0)
				break;
			err = rdsx_scan_note(rdma, &ifa6->addr, dev->ifindex) ?: err;
		}
		read_unlock_bh(&in6_dev->lock);
	}
	return err;
}

static int rdsx_ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

/*
 * Whether another RoCE port has the address now. When a bond fails over, its GIDs and those of its
 * VLANs move to the active slave's adapter, and rdma_cm tells nobody.
 */
static bool rdsx_listener_moved(const struct rdsx_listener *listener)
{
	const struct rdma_cm_id *ours = listener->id;
	struct rdma_cm_id *id;
	union rdsx_sockaddr sa;
	bool moved;

	if (!ours || !rdma_protocol_roce(ours->device, ours->port_num))
		return false;
	id = rdma_create_id(listener->rdma->net, rdsx_ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return false;
	rdsx_addr_to_sockaddr(&listener->addr, 0, &sa);
	moved = !rdma_bind_addr(id, &sa.any) &&
		(id->device != ours->device || id->port_num != ours->port_num);
	rdma_destroy_id(id);
	return moved;
}

/* Stops the listeners that must go, forgets absent addresses, and unmarks the rest. */
static void rdsx_scan_sweep(struct rdsx_rdma_net *rdma)
{
	struct rdsx_listener *listener, *next;

	list_for_each_entry_safe(listener, next, &rdma->listeners, node) {
		if (!listener->present || READ_ONCE(listener->stale) ||
		    rdsx_listener_moved(listener)) {
			rdsx_listener_stop(listener);
			atomic_inc(&rdma->transport.changes);
		}
		if (listener->present) {
			listener->present = false;
		} else {
			list_del(&listener->node);
			kfree(listener);
		}
	}
}

void rdsx_listeners_scan(struct work_struct *work)
{
	struct rdsx_rdma_net *rdma = container_of(to_delayed_work(work), struct rdsx_rdma_net,
						  scan);
	int left = net_eq(rdma->net, &init_net) ? INT_MAX : RDSX_NAMESPACE_ADDRESSES;
	struct rdsx_listener *listener;
	struct net_device *dev;
	int err = 0;

	mutex_lock(&rdma->mutex);
	rcu_read_lock();
	for_each_netdev_rcu(rdma->net, dev) {
		if (!(dev->flags & IFF_LOOPBACK))
			err = rdsx_scan_interface(rdma, dev, &left) ?: err;
	}
	rcu_read_unlock();

	rdsx_scan_sweep(rdma);
	list_for_each_entry(listener, &rdma->listeners, node) {
		if (!listener->id)
			listener->error = rdsx_listener_start(listener);
		err = listener->error ?: err;
		cond_resched();
	}
	mutex_unlock(&rdma->mutex);

	if (err && atomic_dec_if_positive(&rdma->scan_retries) >= 0)
		queue_delayed_work(rdsx_wq, &rdma->scan, HZ / 2);
}

/* For an rdma_net that scans no more. */
void rdsx_listeners_stop(struct rdsx_rdma_net *rdma)
{
	mutex_lock(&rdma->mutex);
	rdsx_scan_sweep(rdma);
	mutex_unlock(&rdma->mutex);
}

/*
 * Waits for rdma_cm to finish handing over requests. On iWARP it drops a new id's lock with
 * no hold on the id, so that a waiter could free it under the unlock; and then the listener's.
 */
void rdsx_listeners_quiesce(struct rdsx_rdma_net *rdma)
{
	struct rdsx_listener *listener;

	mutex_lock(&rdma->mutex);
	list_for_each_entry(listener, &rdma->listeners, node) {
		if (!listener->id)
			continue;
		rdma_lock_handler(listener->id);
		rdma_unlock_handler(listener->id);
	}
	mutex_unlock(&rdma->mutex);
}

/* As &rdsx_transport.pool, by what the last scan found. */
struct rdsx_mr_pool *rdsx_listeners_pool(struct rdsx_rdma_net *rdma, const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = ERR_PTR(-ENODEV);
	struct rdsx_listener *listener;

	mutex_lock(&rdma->mutex);
	list_for_each_entry(listener, &rdma->listeners, node) {
		if (memcmp(&listener->addr, addr, sizeof(*addr)))
			continue;
		if (listener->id && !READ_ONCE(listener->stale)) {
			pool = rdsx_mr_pool_get(listener->user.device);
			break;
		}
		if (listener->error == -EOPNOTSUPP)
			pool = ERR_PTR(-EOPNOTSUPP);
	}
	mutex_unlock(&rdma->mutex);
	return pool;
}

static const char *rdsx_listener_status(const struct rdsx_listener *listener)
{
	switch (listener->error) {
	case 0:
		return "listening";
	case -ENODEV:
	case -EADDRNOTAVAIL:
		return "no-adapter";
	case -EADDRINUSE:
		return "port-in-use";
	case -EOPNOTSUPP:
		return "no-namespaces";
	default:
		return "failed";
	}
}

void rdsx_listeners_show(struct rdsx_rdma_net *rdma, struct seq_file *file)
{
	const struct rdsx_listener *listener;
	const struct net_device *dev;

	mutex_lock(&rdma->mutex);
	list_for_each_entry(listener, &rdma->listeners, node) {
		union rdsx_sockaddr sa;

		rdsx_addr_to_sockaddr(&listener->addr, 0, &sa);
		rcu_read_lock();
		dev = dev_get_by_index_rcu(rdma->net, listener->ifindex);
		seq_printf(file, "address=%pISc interface=%s device=%s status=%s\n", &sa,
			   dev ? dev->name : "none",
			   listener->id ? listener->user.device->ib->name : "none",
			   rdsx_listener_status(listener));
		rcu_read_unlock();
	}
	mutex_unlock(&rdma->mutex);
}
