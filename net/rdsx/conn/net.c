// SPDX-License-Identifier: GPL-2.0-only
/* A namespace's conns as a whole: making them, for sockets and for peers, and acting on all. */
#include <linux/random.h>
#include <linux/wait_bit.h>

#include "conn/attempt.h"
#include "conn/dial.h"
#include "conn/failover.h"
#include "conn/fence.h"
#include "conn/forget.h"
#include "conn/routes.h"
#include "conn/spread.h"
#include "conn/table.h"

/* Others may take the room that an eviction has made. */
#define RDSX_EVICTIONS_MAX	8

/* Runs the work item of each flow, with @news. Under the namespace's mutex. */
static void rdsx_conn_tell_flows(struct rdsx_conn *conn, enum rdsx_dialer_news news)
{
	struct rdsx_flow *flow;

	rdsx_for_each_flow(flow, index, &conn->flows)
		rdsx_dialer_tell(rdsx_dialer_of(flow), news);
}

static void rdsx_net_tell_flows(struct rdsx_net *net, enum rdsx_dialer_news news)
{
	struct rdsx_conn *conn;
	unsigned long id;

	mutex_lock(&net->mutex);
	xa_for_each(&net->conns_by_id, id, conn)
		rdsx_conn_tell_flows(conn, news);
	mutex_unlock(&net->mutex);
}

static int rdsx_net_retime(struct notifier_block *block, unsigned long event, void *unused)
{
	rdsx_net_tell_flows(container_of(block, struct rdsx_net, times_changed),
			    RDSX_NEWS_SETTINGS);
	return NOTIFY_OK;
}

static void rdsx_net_rails_changed(void *context)
{
	struct rdsx_net *net = context;

	if (READ_ONCE(net->transport->interfaces) > 1 || !RB_EMPTY_ROOT(&net->routes))
		rdsx_net_tell_flows(net, RDSX_NEWS_RAILS);
}

/* For a zeroed @net, of which it leaves the socket layer's part alone. Sleeps. May be -ENOMEM. */
int rdsx_net_init(struct rdsx_net *net, const struct rdsx_net_upcalls *upcalls,
		  struct rdsx_transport *transport)
{
	int err = rdsx_tables_init(net);

	if (err)
		return err;
	net->counters = alloc_percpu_gfp(struct rdsx_net_counters, GFP_KERNEL_ACCOUNT);
	if (!net->counters) {
		rdsx_tables_destroy(net);
		return -ENOMEM;
	}
	net->upcalls = upcalls;
	net->transport = transport;
	net->boot_id = get_random_u64() | 1;
	net->crowded_until = jiffies;
	mutex_init(&net->mutex);
	init_waitqueue_head(&net->fenced.unlinked);
	INIT_LIST_HEAD(&net->tombstones.by_age);
	INIT_LIST_HEAD(&net->linkless);
	rdsx_budget_init(&net->budget);
	net->times_changed.notifier_call = rdsx_net_retime;
	blocking_notifier_chain_register(&rdsx_times_changed, &net->times_changed);
	return 0;
}

/* The sockets must be closed, and no more requests may come. Drops what is still queued. Sleeps. */
void rdsx_net_destroy(struct rdsx_net *net)
{
	struct rdsx_conn *conn;
	unsigned long id;

	blocking_notifier_chain_unregister(&rdsx_times_changed, &net->times_changed);
	mutex_lock(&net->mutex);
	WRITE_ONCE(net->closing, true);
	xa_for_each(&net->conns_by_id, id, conn)
		rdsx_conn_tell_flows(conn, 0);
	mutex_unlock(&net->mutex);

	wait_var_event(&net->nr_alive, !atomic_read_acquire(&net->nr_alive));
	rdsx_budget_destroy(&net->budget);
	rdsx_tombstones_trim(net, 0);
	rdsx_net_forget_fenced(net);
	free_percpu(net->counters);
	rdsx_tables_destroy(net);
}

static void rdsx_conn_init(struct rdsx_conn *conn)
{
	const struct rdsx_conn_name *name = &conn->name;

	conn->loopback = rdsx_ip_is_loopback(&name->local) || rdsx_ip_is_loopback(&name->peer) ||
			 ipv6_addr_equal(&name->local, &name->peer);
	conn->fenced = !conn->loopback && rdsx_net_is_fenced(conn->laddr->net, &name->peer);
	INIT_LIST_HEAD(&conn->routes_entry);
	INIT_LIST_HEAD(&conn->linkless);
	INIT_LIST_HEAD(&conn->user_linkless);
	mutex_init(&conn->mutex);
	conn->up_until = jiffies;
	rdsx_set_init(&conn->flows);
	INIT_DELAYED_WORK(&conn->first.work, rdsx_dialer_work);
	rdsx_dialer_init(&conn->first, conn, 0);
	conn->flows.flows[0] = &conn->first.flow;
}

static struct rdsx_conn *rdsx_conn_create(struct rdsx_laddr *laddr,
					  const struct rdsx_conn_name *name, struct rdsx_user *user)
{
	u32 limit = rdsx_setting(max_connections);
	struct rdsx_net *net = laddr->net;
	struct rdsx_conn *conn;

	if (net->nr_conns >= limit || !rdsx_user_has_room(user, RDSX_SHARE_CONNS, 1, limit) ||
	    !rdsx_user_charge(user, RDSX_SHARE_CONNS, 1, limit))
		return ERR_PTR(-ENOSPC);
	conn = rdsx_conn_alloc();
	if (!conn)
		goto uncharge;
	conn->name = *name;
	conn->laddr = laddr;
	conn->user = user;
	rdsx_conn_init(conn);
	if (rdsx_conn_recall_tombstone(conn) || rdsx_conn_insert(conn))
		goto free;

	rdsx_conn_drop_tombstone(conn);
	rdsx_user_hold(user);
	refcount_inc(&laddr->users);
	atomic_inc(&net->nr_alive);
	smp_wmb(); /* for whoever now succeeds in taking a reference */
	refcount_set(&conn->users, 2);
	/* Eviction looks at the state too, should another user have had it connect already. */
	rdsx_conn_set_linkless(conn, true);
	return conn;

free:
	rdsx_conn_free_flows(conn);
	rdsx_conn_free(conn);
uncharge:
	rdsx_user_uncharge(user, RDSX_SHARE_CONNS, 1);
	return ERR_PTR(-ENOMEM);
}

/**
 * rdsx_conn_get - find a conn, or make it
 * @laddr: its local address, which the caller holds
 * @name: its name
 * @user: whose share a new one counts against
 *
 * Context: process; may sleep.
 * Return: the conn, referenced; -ENOMEM; or -ENOSPC at a limit, if no conn could make room.
 */
struct rdsx_conn *rdsx_conn_get(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
				struct rdsx_user *user)
{
	struct rdsx_net *net = laddr->net;
	struct rdsx_conn *conn = rdsx_conn_find(net, name);
	int evictions = 0;

	if (conn)
		return conn;
	do {
		mutex_lock(&net->mutex);
		conn = rdsx_conn_find(net, name) ?: rdsx_conn_create(laddr, name, user);
		mutex_unlock(&net->mutex);
		if (conn != ERR_PTR(-ENOSPC))
			return conn;
	} while (evictions++ < RDSX_EVICTIONS_MAX && rdsx_net_evict_for(net, user));

	rdsx_net_count(net, conn_limit_reached);
	if (!rdsx_user_has_room(user, RDSX_SHARE_CONNS, 1, rdsx_setting(max_connections)))
		rdsx_count(user_share_reached);
	return conn;
}

/* Whether we can accept @link's @request, which it parses. Notes the TOS and who asks in @link. */
static bool rdsx_request_valid(struct rdsx_link *link, struct rdsx_cm_params *request)
{
	if (!rdsx_cm_data_decode(request, &link->cm_data, ipv6_addr_v4mapped(&link->route.local)))
		return false;

	link->route.tos = request->tos;
	link->from_in_tree = !request->marked;
	return rdsx_cm_version_to_accept(request) && request->flow < RDSX_FLOWS_MAX &&
	       (request->marked || !rdsx_link_has(link, RDSX_LINK_NEEDS_CREDITS)) &&
	       !ipv6_addr_equal(&request->from, &request->to) &&
	       !rdsx_ip_is_loopback(&request->from);
}

/* Finds the @name of the conn and the @flow that @link is for. Fails as take_request does. */
static int rdsx_request_admit(struct rdsx_net *net, struct rdsx_link *link,
			      struct rdsx_conn_name *name, u8 *flow)
{
	struct rdsx_cm_params request = {};
	bool valid = rdsx_request_valid(link, &request);
	int err = 0;

	*name = (struct rdsx_conn_name){ request.to, request.from, link->route.scope, request.tos };
	*flow = request.flow;
	if (!valid ||
	    (!request.token && (request.probes || !rdsx_same_route(name, &link->route)))) {
		rdsx_net_count(net, conn_bad_request);
		return -EPROTO;
	}
	if (request.token)
		err = rdsx_routes_admit(net, name, &link->route, request.token, request.probes);
	if (err) {
		rdsx_net_count(net, route_join_refused);
		return err;
	}
	if (rdsx_net_refuses(net, &name->peer))
		return -EPERM;
	return request.probes ? -EALREADY : 0;
}

static int rdsx_net_take_request(void *net, struct rdsx_link *link)
{
	struct rdsx_dialer *dialer;
	struct rdsx_conn_name name;
	struct rdsx_laddr *laddr;
	struct rdsx_conn *conn;
	struct rdsx_addr addr;
	u32 most;
	u8 index;
	int err;

	err = rdsx_request_admit(net, link, &name, &index);
	if (err)
		return err;

	addr = rdsx_addr_make(&name.local, name.scope);
	laddr = rdsx_laddr_get(net, &addr);
	if (!laddr)
		return -ENOMEM;
	conn = rdsx_conn_get(laddr, &name, &rdsx_peers);
	rdsx_laddr_put(laddr);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	/* At our own limit HELLOs ask peers to make no more flows, so they have twice that. */
	most = index < rdsx_setting(flows) ? 2 * rdsx_setting(max_connections) : 0;
	mutex_lock(&conn->mutex);
	dialer = rdsx_conn_add_flow(conn, index, most);
	mutex_unlock(&conn->mutex);
	err = dialer ? rdsx_dialer_offer(dialer, link) : -ENOMEM;
	rdsx_conn_put(conn);
	return err;
}

/* Their context is a struct rdsx_net. */
const struct rdsx_rdma_upcalls rdsx_net_rdma_upcalls = {
	.take_request	= rdsx_net_take_request,
	.rails_changed	= rdsx_net_rails_changed,
};

static bool rdsx_conn_matches(const struct rdsx_conn *conn, const struct rdsx_conn_filter *filter)
{
	return (!filter->local || ipv6_addr_equal(&conn->name.local, filter->local)) &&
	       (!filter->peer || ipv6_addr_equal(&conn->name.peer, filter->peer)) &&
	       (!filter->tos || conn->name.tos == *filter->tos);
}

/* Breaks the links of the conns that match. Returns whether any does, linked or not. Sleeps. */
bool rdsx_net_reset(struct rdsx_net *net, const struct rdsx_conn_filter *filter)
{
	struct rdsx_conn *conn;
	struct rdsx_flow *flow;
	bool found = false;
	unsigned long id;

	mutex_lock(&net->mutex);
	xa_for_each(&net->conns_by_id, id, conn) {
		if (!rdsx_conn_matches(conn, filter))
			continue;
		found = true;
		rdsx_for_each_flow(flow, index, &conn->flows)
			rdsx_flow_break_link(flow, RDSX_FAIL_RESET);
	}
	mutex_unlock(&net->mutex);
	return found;
}
