// SPDX-License-Identifier: GPL-2.0-only
/*
 * One listener for each local address that an adapter serves, so that the host
 * answers pings with no socket open.
 *
 * A wildcard listener would be less work, but if it cannot listen on a new
 * adapter (on siw a busy TCP port is enough), rdma_cm drops that adapter for
 * all of its users. scan.c decides which listeners there are.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "link/listen.h"
#include "link/qp.h"

#define RDSX_LISTEN_BACKLOG	128

static void rdsx_listener_renew(struct rdsx_listener *listener)
{
	WRITE_ONCE(listener->stale, true);
	atomic_set_release(&listener->rdma->scan_all, 1); /* pairs with rdsx_scan_changes() */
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

/*
 * Waits for rdma_cm to finish handing over requests. On iWARP it unlocks a new id without holding
 * a reference, so a waiter could free the id under the unlock. It unlocks the listener later.
 */
static void rdsx_listeners_quiesce(struct rdsx_rdma_net *rdma)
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

static int rdsx_listener_request(struct rdsx_listener *listener, struct rdma_cm_id *id,
				 const struct rdma_conn_param *param)
{
	struct rdsx_conn_name name = {
		.local = listener->addr.ip,
		.peer = rdsx_ip_of(&id->route.addr.dst_addr),
	};
	struct rdsx_qp *qp = rdsx_qp_from_request(id, param);
	int err = -ENOMEM;

	if (rdsx_ip_is_link_local(&name.local) || rdsx_ip_is_link_local(&name.peer))
		name.scope = listener->ifindex;
	if (qp) {
		qp->rdma = listener->rdma;
		qp->quiesce = rdsx_listeners_quiesce;
		qp->link.route = name;
		err = qp->rdma->upcalls->take_request(qp->rdma->context, &qp->link);
		if (!err) {
			/* The conn may be closing the link already, but that waits for us. */
			rdsx_route_learn(qp, &qp->link.route);
			return 0;
		}
		rdsx_qp_free(qp);
	}
	rdsx_cm_reject(id, rdsx_cm_answer_of(err));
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

/* Destroys the id, if there is one. Under the rdma_net's mutex; sleeps. */
void rdsx_listener_stop(struct rdsx_listener *listener)
{
	if (listener->id)
		rdma_destroy_id(listener->id);
	listener->id = NULL;
	listener->unbound = false;
	rdsx_device_detach(&listener->user);
	WRITE_ONCE(listener->stale, false);
}

/* For a listener that has no id. Returns 0 or -errno. Under the rdma_net's mutex; sleeps. */
int rdsx_listener_start(struct rdsx_listener *listener)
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

static struct rdsx_listener *rdsx_listener_of(const struct rb_node *node)
{
	return rb_entry(node, struct rdsx_listener, by_addr);
}

static int rdsx_listener_compare(const void *addr, const struct rb_node *node)
{
	return memcmp(addr, &rdsx_listener_of(node)->addr, sizeof(struct rdsx_addr));
}

static bool rdsx_listener_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_listener_compare(&rdsx_listener_of(a)->addr, b) < 0;
}

/* Returns the listener of @ifaddr, or NULL. Under the mutex of @rdma. */
struct rdsx_listener *rdsx_listener_find(struct rdsx_rdma_net *rdma,
					 const struct rdsx_ifaddr *ifaddr)
{
	struct rdsx_addr addr = rdsx_addr_make(&ifaddr->ip, ifaddr->ifindex);
	struct rb_node *node;

	rb_for_each(node, &addr, &rdma->by_addr, rdsx_listener_compare) {
		if (rdsx_listener_of(node)->ifindex == ifaddr->ifindex)
			return rdsx_listener_of(node);
	}
	return NULL;
}

/* Returns a new, stopped listener, or NULL. Under the mutex of @rdma, but does not sleep. */
struct rdsx_listener *rdsx_listener_create(struct rdsx_rdma_net *rdma,
					   const struct rdsx_ifaddr *ifaddr)
{
	struct rdsx_listener *listener = kzalloc(sizeof(*listener), GFP_ATOMIC);

	if (!listener)
		return NULL;
	listener->rdma = rdma;
	listener->addr = rdsx_addr_make(&ifaddr->ip, ifaddr->ifindex);
	listener->ifindex = ifaddr->ifindex;
	listener->user.evict = rdsx_listener_evict;
	listener->serial = rdsx_new_serial();
	list_add_tail(&listener->node, &rdma->listeners);
	list_add_tail(&listener->scan_node, &rdma->stopped);
	rb_add(&listener->by_addr, &rdma->by_addr, rdsx_listener_less);
	return listener;
}

/* Frees a stopped listener. Under the rdma_net's mutex. */
void rdsx_listener_free(struct rdsx_listener *listener)
{
	list_del(&listener->node);
	list_del(&listener->scan_node);
	rb_erase(&listener->by_addr, &listener->rdma->by_addr);
	kfree(listener);
}

static int rdsx_ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

/*
 * Whether another RoCE port now has the address on which we listen. When a bond fails over, its
 * GIDs and those of its VLANs move to the active slave's adapter, and rdma_cm tells nobody. Under
 * the rdma_net's mutex; sleeps. Sets @listener->unbound.
 */
bool rdsx_listener_moved(struct rdsx_listener *listener)
{
	const struct rdma_cm_id *ours = listener->id;
	struct rdma_cm_id *id;
	union rdsx_sockaddr sa;
	bool moved;

	if (!rdma_protocol_roce(ours->device, ours->port_num))
		return false;
	id = rdma_create_id(listener->rdma->net, rdsx_ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return false;
	rdsx_addr_to_sockaddr(&listener->addr, 0, &sa);
	listener->unbound = rdma_bind_addr(id, &sa.any);
	moved = !listener->unbound &&
		(id->device != ours->device || id->port_num != ours->port_num);
	rdma_destroy_id(id);
	return moved;
}

/* The pool of the adapter that the last scan found for @addr. Sleeps; takes the mutex of @rdma. */
struct rdsx_mr_pool *rdsx_listeners_pool(struct rdsx_rdma_net *rdma, const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = ERR_PTR(-ENODEV);
	struct rb_node *node;

	mutex_lock(&rdma->mutex);
	rb_for_each(node, addr, &rdma->by_addr, rdsx_listener_compare) {
		struct rdsx_listener *listener = rdsx_listener_of(node);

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

/* The word that users see for the state of @listener. Any context. */
const char *rdsx_listener_status(const struct rdsx_listener_report *listener)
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

/* Calls @visit for each address, under the mutex of @rdma. */
void rdsx_listeners_report(struct rdsx_rdma_net *rdma,
			   void (*visit)(void *arg, const struct rdsx_listener_report *listener),
			   void *arg)
{
	const struct rdsx_listener *listener;

	mutex_lock(&rdma->mutex);
	list_for_each_entry(listener, &rdma->listeners, node) {
		struct rdsx_listener_report report = {
			.serial = listener->serial,
			.addr = listener->addr,
			.net = rdma->net,
			.ifindex = listener->ifindex,
			.device = listener->id ? listener->user.device->ib->name : NULL,
			.error = listener->error,
		};

		visit(arg, &report);
	}
	mutex_unlock(&rdma->mutex);
}
