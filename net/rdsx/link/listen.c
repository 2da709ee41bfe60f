// SPDX-License-Identifier: GPL-2.0-only
/*
 * One listener for each local address that an adapter serves, so that the node
 * answers pings with no socket open.
 *
 * A wildcard listener would be less work, but if it cannot listen on a new
 * adapter (on siw a busy TCP port is enough), rdma_cm drops that adapter for
 * all of its users. So a scan compares the listeners with the host's addresses
 * whenever those, or the adapters, may have changed.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "link/qp.h"

#define RDSX_LISTEN_BACKLOG	128

/* A new address is usable only once it has a GID and is known to be unique. */
#define RDSX_SCAN_RETRIES	8

/**
 * struct rdsx_listener - a local address
 * @node: in rdsx_listeners
 * @addr: the address
 * @ifindex: its interface
 * @present: the scan under way has seen it
 * @stale: @id must be made anew
 * @id: NULL unless we listen
 * @user: the claim on @id's adapter
 */
struct rdsx_listener {
	struct list_head node;
	struct rdsx_addr addr;
	int ifindex;
	bool present;
	bool stale;
	struct rdma_cm_id *id;
	struct rdsx_device_user user;
};

static void rdsx_scan_work(struct work_struct *work);

/* Only the scan changes the list, and it holds the mutex throughout. */
static DEFINE_MUTEX(rdsx_listeners_mutex);
static LIST_HEAD(rdsx_listeners);
static DECLARE_DELAYED_WORK(rdsx_scan, rdsx_scan_work);
static atomic_t rdsx_scan_retries;
static atomic_t rdsx_listener_changes;
static bool rdsx_listening;
static rdsx_request_fn rdsx_take_request;
static void *rdsx_request_context;

/* Any context. */
void rdsx_listeners_rescan(void)
{
	atomic_set(&rdsx_scan_retries, RDSX_SCAN_RETRIES);
	rcu_read_lock();
	if (READ_ONCE(rdsx_listening))
		mod_delayed_work(rdsx_wq, &rdsx_scan, 0);
	rcu_read_unlock();
}

static void rdsx_listener_renew(struct rdsx_listener *listener)
{
	WRITE_ONCE(listener->stale, true);
	rdsx_listeners_rescan();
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
	if (qp && !rdsx_take_request(rdsx_request_context, &name, &qp->link))
		return 0;

	if (qp)
		rdsx_qp_free(qp);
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
	struct rdma_cm_id *id;
	union rdsx_sockaddr sa;
	int err;

	id = rdsx_verbs_create_id(rdsx_listener_handler, listener);
	if (IS_ERR(id))
		return PTR_ERR(id);
	listener->id = id;

	rdsx_addr_to_sockaddr(&listener->addr, rdsx_cm_port(&listener->addr.ip), &sa);
	err = rdma_bind_addr(id, &sa.any) ?:
	      rdsx_device_attach(&listener->user, id->device) ?:
	      rdma_listen(id, RDSX_LISTEN_BACKLOG);
	if (err == -EADDRINUSE)
		pr_warn_ratelimited("cannot listen on %pISpc: the port is in use\n", &sa);
	if (err)
		rdsx_listener_stop(listener);
	return err;
}

static int rdsx_scan_note(const struct in6_addr *ip, int ifindex)
{
	struct rdsx_listener *listener;

	list_for_each_entry(listener, &rdsx_listeners, node) {
		if (listener->ifindex == ifindex && ipv6_addr_equal(&listener->addr.ip, ip)) {
			listener->present = true;
			return 0;
		}
	}

	listener = kzalloc(sizeof(*listener), GFP_ATOMIC);
	if (!listener)
		return -ENOMEM;
	listener->addr = rdsx_addr_make(ip, ifindex);
	listener->ifindex = ifindex;
	listener->present = true;
	listener->user.evict = rdsx_listener_evict;
	list_add_tail(&listener->node, &rdsx_listeners);
	return 0;
}

static int rdsx_scan_interface(struct net_device *dev)
{
	struct in_device *in_dev = __in_dev_get_rcu(dev);
	struct inet6_dev *in6_dev = IS_ENABLED(CONFIG_IPV6) ? __in6_dev_get(dev) : NULL;
	const struct inet6_ifaddr *ifa6;
	const struct in_ifaddr *ifa;
	struct in6_addr ip;
	int err = 0;

	if (in_dev) {
		in_dev_for_each_ifa_rcu(ifa, in_dev) {
			ipv6_addr_set_v4mapped(ifa->ifa_local, &ip);
			err = rdsx_scan_note(&ip, dev->ifindex) ?: err;
		}
	}
	if (in6_dev) {
		read_lock_bh(&in6_dev->lock);
		list_for_each_entry(ifa6, &in6_dev->addr_list, if_list)
			err = rdsx_scan_note(&ifa6->addr, dev->ifindex) ?: err;
		read_unlock_bh(&in6_dev->lock);
	}
	return err;
}

/* Stops the listeners that must go, forgets absent addresses, and unmarks the rest. */
static void rdsx_scan_sweep(void)
{
	struct rdsx_listener *listener, *next;

	list_for_each_entry_safe(listener, next, &rdsx_listeners, node) {
		if (!listener->present || READ_ONCE(listener->stale)) {
			rdsx_listener_stop(listener);
			atomic_inc(&rdsx_listener_changes);
		}
		if (listener->present) {
			listener->present = false;
		} else {
			list_del(&listener->node);
			kfree(listener);
		}
	}
}

static void rdsx_scan_work(struct work_struct *work)
{
	struct rdsx_listener *listener;
	struct net_device *dev;
	int err = 0;

	mutex_lock(&rdsx_listeners_mutex);
	rcu_read_lock();
	for_each_netdev_rcu(&init_net, dev) {
		if (!(dev->flags & IFF_LOOPBACK))
			err = rdsx_scan_interface(dev) ?: err;
	}
	rcu_read_unlock();

	rdsx_scan_sweep();
	list_for_each_entry(listener, &rdsx_listeners, node) {
		if (!listener->id)
			err = rdsx_listener_start(listener) ?: err;
	}
	mutex_unlock(&rdsx_listeners_mutex);

	if (err && atomic_dec_if_positive(&rdsx_scan_retries) >= 0)
		queue_delayed_work(rdsx_wq, &rdsx_scan, HZ / 2);
}

static struct rdsx_mr_pool *rdsx_listener_pool(const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = ERR_PTR(-ENODEV);
	struct rdsx_listener *listener;

	mutex_lock(&rdsx_listeners_mutex);
	list_for_each_entry(listener, &rdsx_listeners, node) {
		if (listener->id && !READ_ONCE(listener->stale) &&
		    !memcmp(&listener->addr, addr, sizeof(*addr))) {
			pool = rdsx_mr_pool_get(listener->user.device);
			break;
		}
	}
	mutex_unlock(&rdsx_listeners_mutex);
	return pool;
}

/* The caller may have only just added the address or the adapter, so a miss is looked into. */
static struct rdsx_mr_pool *rdsx_listeners_find_pool(const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = rdsx_listener_pool(addr);

	if (pool != ERR_PTR(-ENODEV))
		return pool;
	mod_delayed_work(rdsx_wq, &rdsx_scan, 0);
	flush_delayed_work(&rdsx_scan);
	return rdsx_listener_pool(addr);
}

static bool rdsx_listeners_serve(const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = rdsx_listeners_find_pool(addr);

	if (!IS_ERR(pool))
		rdsx_mr_pool_put(pool);
	return pool != ERR_PTR(-ENODEV);
}

const struct rdsx_fabric rdsx_verbs_fabric = {
	.connect	= rdsx_qp_connect,
	.serves		= rdsx_listeners_serve,
	.pool		= rdsx_listeners_find_pool,
	.changes	= &rdsx_listener_changes,
};

static int rdsx_address_event(struct notifier_block *block, unsigned long event, void *ifa)
{
	rdsx_listeners_rescan();
	return NOTIFY_DONE;
}

static struct notifier_block rdsx_inet_notifier = { .notifier_call = rdsx_address_event };
static struct notifier_block rdsx_inet6_notifier = { .notifier_call = rdsx_address_event };

int __init rdsx_listeners_init(rdsx_request_fn take_request, void *context)
{
	int err;

	rdsx_take_request = take_request;
	rdsx_request_context = context;

	err = register_inetaddr_notifier(&rdsx_inet_notifier);
	if (err)
		return err;
	err = register_inet6addr_notifier(&rdsx_inet6_notifier);
	if (err) {
		unregister_inetaddr_notifier(&rdsx_inet_notifier);
		return err;
	}

	WRITE_ONCE(rdsx_listening, true);
	rdsx_listeners_rescan();
	flush_delayed_work(&rdsx_scan);
	return 0;
}

void rdsx_listeners_exit(void)
{
	unregister_inet6addr_notifier(&rdsx_inet6_notifier);
	unregister_inetaddr_notifier(&rdsx_inet_notifier);
	WRITE_ONCE(rdsx_listening, false);
	synchronize_rcu();
	cancel_delayed_work_sync(&rdsx_scan);

	mutex_lock(&rdsx_listeners_mutex);
	rdsx_scan_sweep();
	mutex_unlock(&rdsx_listeners_mutex);
}
