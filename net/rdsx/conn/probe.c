// SPDX-License-Identifier: GPL-2.0-only
/*
 * Probing routes, and making known what becomes of them.
 *
 * A probe is a connect request that the peer rejects with a mark. So it tries both directions and
 * the peer's CPU, disturbs no link, and does not wait behind one's traffic.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/wait_bit.h>

#include "conn/attempt.h"
#include "conn/routes.h"

/* How many probes a namespace has at once. Each holds a QP. Routes in doubt get only half. */
#define RDSX_PROBES_MAX		128
#define RDSX_PROBES_FULL_DELAY	DIV_ROUND_UP(HZ, 50)

/**
 * struct rdsx_probe - one probe, until its link has been closed
 * @routes: whose it is
 * @slot: its place there
 * @via: the route
 * @token: the peer's, when it began
 * @link: the request; an ERR_PTR if none could be made
 * @began: when, in jiffies
 * @deadline: by when it is to be answered
 * @hurry_at: the same if the route is suspect, since another has answered; else @deadline
 * @close: closes @link, which may block for long
 */
struct rdsx_probe {
	struct rdsx_routes *routes;
	int slot;
	struct rdsx_conn_name via;
	u64 token;
	struct rdsx_link *link;
	unsigned long began;
	unsigned long deadline;
	unsigned long hurry_at;
	struct work_struct close;
};

static void rdsx_probe_changed(struct rdsx_link *link)
{
	if (rdsx_link_failure(link) || rdsx_link_established(link))
		rdsx_routes_kick(link->owner);
}

static const struct rdsx_link_upcalls rdsx_probe_upcalls = { .changed = rdsx_probe_changed };

static void rdsx_probe_close(struct work_struct *work)
{
	struct rdsx_probe *probe = container_of(work, struct rdsx_probe, close);
	struct rdsx_routes *routes = probe->routes;

	if (!IS_ERR(probe->link))
		probe->link->ops->close(probe->link);
	atomic_dec(&routes->laddr->net->nr_probes);
	spin_lock(&routes->lock);
	routes->nr_probes--;
	rdsx_routes_kick(routes);
	spin_unlock(&routes->lock);
	kfree(probe);
	smp_mb(); /* for wake_up_var(), which uses only the address */
	wake_up_var(routes);
}

static void rdsx_probe_end(struct rdsx_probe *probe)
{
	probe->routes->probes[probe->slot] = NULL;
	queue_work(rdsx_close_wq, &probe->close);
}

static unsigned long rdsx_route_probe_period(const struct rdsx_route *route)
{
	if (route->health == RDSX_ROUTE_DOWN)
		return min(HZ / 2 * (1 + route->misses / 4), RDSX_PROBE_IDLE / 2);
	if (route->misses)
		return 0;
	return rdsx_route_settled(route) ? RDSX_PROBE_IDLE : HZ;
}

static bool rdsx_route_heard_after(const struct rdsx_route *route, const struct rdsx_probe *probe)
{
	return route->health == RDSX_ROUTE_UP && time_after(route->heard_at, probe->began);
}

/* The peer lives, so the probes that left no later than @answered get little more time. */
static void rdsx_routes_hurry(struct rdsx_routes *routes, const struct rdsx_probe *answered)
{
	unsigned long took = jiffies - answered->began;
	unsigned long soon = jiffies + max3(rdsx_setting_jiffies(rail_timeout_ms) / 2, took,
					    2 * __rdsx_routes_lag(routes));
	int slot;

	for (slot = 0; slot < RDSX_ROUTES_MAX; slot++) {
		struct rdsx_probe *probe = routes->probes[slot];
		struct rdsx_route *route = &routes->routes[slot];

		if (probe && time_before(soon, probe->hurry_at))
			probe->hurry_at = soon;
		/* With very many peers, there may have been no room for its probe. */
		if (probe || !route->suspect || !route->probe_now ||
		    atomic_read(&routes->laddr->net->nr_probes) < RDSX_PROBES_MAX / 2)
			continue;
		if (rdsx_route_heard_after(route, answered))
			route->suspect = false;
		else
			rdsx_route_set_down(routes, slot, answered->began);
	}
}

/* A route has been found dead. Others whose probes are late too may share its port. */
static void rdsx_routes_suspect_late(struct rdsx_routes *routes)
{
	int slot;

	for (slot = 0; slot < RDSX_ROUTES_MAX; slot++) {
		const struct rdsx_probe *probe = routes->probes[slot];
		int index = probe ? rdsx_route_find(routes, &probe->via) : -1;

		if (index >= 0 && routes->routes[index].health == RDSX_ROUTE_UP &&
		    probe->hurry_at != probe->deadline)
			routes->routes[index].suspect = true;
	}
}

static bool rdsx_probe_met_stranger(const struct rdsx_routes *routes,
				    const struct rdsx_probe *probe)
{
	return READ_ONCE(probe->link->answer) == RDSX_ANSWER_STRANGER &&
	       probe->token == routes->theirs.token &&
	       ipv6_addr_equal(&probe->via.peer, &routes->name.peer);
}

/* Gives @probe its verdict, if it is due. Returns in how many jiffies it will be. */
static long rdsx_probe_judge(struct rdsx_routes *routes, struct rdsx_probe *probe)
{
	int index = rdsx_route_find(routes, &probe->via);
	struct rdsx_link *link = probe->link;
	struct rdsx_route *route;
	long left;

	if (index < 0 || routes->closing || IS_ERR(link)) {
		rdsx_probe_end(probe);
		return LONG_MAX;
	}
	route = &routes->routes[index];
	left = (route->suspect ? probe->hurry_at : probe->deadline) - jiffies;
	if (!rdsx_link_failure(link) && !rdsx_link_established(link)) {
		/* Its packets may have been lost before a repair, so another takes its place. */
		if (route->health == RDSX_ROUTE_DOWN && route->probe_now) {
			rdsx_probe_end(probe);
			return 1;
		}
		if (left > 0)
			return left;
	}

	smp_rmb(); /* pairs with the cmpxchg of rdsx_link_fail() */
	if (rdsx_probe_met_stranger(routes, probe)) {
		rdsx_routes_unlearn(routes);
		if (!index)
			rdsx_route_set_up(routes, index);
	} else if (READ_ONCE(link->answer) == RDSX_ANSWER_PROBE) {
		if (route->health != RDSX_ROUTE_DOWN)
			rdsx_routes_note_lag(routes, jiffies - probe->began);
		/* A port may have gone down since the answer left. */
		if (route->health != RDSX_ROUTE_DOWN || !time_before(probe->began, route->since))
			rdsx_route_set_up(routes, index);
		rdsx_routes_hurry(routes, probe);
	} else if (rdsx_link_failure(link) == RDSX_FAIL_NO_RESOURCES ||
		   rdsx_route_heard_after(route, probe)) {
		route->suspect = false;
	} else {
		if (route->suspect)
			rdsx_routes_suspect_late(routes);
		/* Nothing repeats a lost packet of a probe, so one alone is no proof. */
		if (route->suspect || route->misses)
			rdsx_route_set_down(routes, index, probe->began);
		route->misses += route->misses < U8_MAX;
		/* Nothing else uses such a route, so the transport must learn that it is silent. */
		if (route->health == RDSX_ROUTE_DOWN)
			rdsx_link_fail(link, RDSX_FAIL_TIMEOUT);
	}
	/* An answer from before another route failed does not show that this one outlives it. */
	route->probe_now &= route->health == RDSX_ROUTE_UP && !route->misses;
	route->probe_at = jiffies + rdsx_route_probe_period(route);
	rdsx_probe_end(probe);
	return 1;
}

/* In how many jiffies a route is to be probed. */
static long rdsx_route_until_probe(const struct rdsx_routes *routes, int index)
{
	const struct rdsx_route *route = &routes->routes[index];

	if (!route->allowed || !routes->theirs.token || !routes->ours.rails.count ||
	    routes->closing || routes->nr_probes >= 2 * RDSX_ROUTES_MAX ||
	    (rdsx_route_local(routes, index)->flags & RDSX_RAIL_DOWN))
		return LONG_MAX;
	if (route->probe_now || route->suspect)
		return 0;
	/* The first address is probed even while its port is down: another node may take it. */
	if (time_after_eq(jiffies, routes->wanted_until) ||
	    (index % RDSX_RAILS_MAX && (rdsx_route_peer(routes, index)->flags & RDSX_RAIL_DOWN)))
		return LONG_MAX;
	return time_in_range(route->probe_at, jiffies, jiffies + RDSX_PROBE_IDLE) ?
	       route->probe_at - jiffies : 0;
}

/* Sends a probe by @via, if the namespace has fewer than @most. Returns false if it has to wait. */
static bool rdsx_probe_begin(struct rdsx_routes *routes, int slot, const struct rdsx_conn_name *via,
			     u64 token, int most)
{
	const struct rdsx_cm_params params = {
		.from = routes->name.local,
		.to = routes->name.peer,
		.version = RDSX_VERSION_JOIN,
		.token = token,
		.marked = true,
		.probes = true,
	};
	struct rdsx_cm_data request = { .small_packets = true, .peer = routes->peer_id };
	struct rdsx_net *net = routes->laddr->net;
	struct rdsx_probe *probe = NULL;

	if (atomic_inc_return(&net->nr_probes) <= most && __ratelimit(&routes->pace))
		probe = kzalloc(sizeof(*probe), GFP_KERNEL);
	if (!probe) {
		atomic_dec(&net->nr_probes);
		return false;
	}
	probe->routes = routes;
	probe->slot = slot;
	probe->via = *via;
	probe->token = token;
	probe->began = jiffies;
	probe->deadline = jiffies + rdsx_setting_jiffies(handshake_timeout_ms) +
			  2 * rdsx_routes_lag(routes);
	probe->hurry_at = probe->deadline;
	INIT_WORK(&probe->close, rdsx_probe_close);
	rdsx_cm_data_encode(&request, &params);
	probe->link = net->transport->connect(net->transport, via, &request, &rdsx_probe_upcalls,
					      routes);
	rdsx_net_count(routes->laddr->net, route_probes);

	spin_lock(&routes->lock);
	routes->probes[slot] = probe;
	routes->nr_probes++;
	routes->routes[slot].probe_now = false;
	routes->routes[slot].probe_at = jiffies + HZ;
	spin_unlock(&routes->lock);
	return true;
}

/* Does what is due for the probe of one route. Returns in how many jiffies more will be. */
static long rdsx_route_probe(struct rdsx_routes *routes, int index)
{
	struct rdsx_conn_name via = routes->name;
	const struct rdsx_route *route = &routes->routes[index];
	struct rdsx_probe *probe;
	long delay;
	u64 token;
	int most;

	spin_lock(&routes->lock);
	probe = routes->probes[index];
	if (probe)
		delay = rdsx_probe_judge(routes, probe);
	else
		delay = rdsx_route_until_probe(routes, index);
	rdsx_route_name(routes, index, &via);
	token = routes->theirs.token;
	most = RDSX_PROBES_MAX >> (route->suspect || route->health == RDSX_ROUTE_DOWN);
	spin_unlock(&routes->lock);

	if (delay)
		return delay;
	return rdsx_probe_begin(routes, index, &via, token, most) ? 1 : RDSX_PROBES_FULL_DELAY;
}

static void rdsx_route_log(const struct rdsx_routes *routes, const struct rdsx_conn_name *via,
			   bool up)
{
	union rdsx_sockaddr peer, from, to;

	rdsx_addr_to_sockaddr(&(struct rdsx_addr){ routes->name.peer }, 0, &peer);
	rdsx_addr_to_sockaddr(&(struct rdsx_addr){ via->local }, 0, &from);
	rdsx_addr_to_sockaddr(&(struct rdsx_addr){ via->peer }, 0, &to);
	pr_notice_ratelimited("peer %pISc: rail from %pISc to %pISc %s\n", &peer, &from, &to,
			      up ? "regained" : "lost");
}

/* Says so if a route has been lost or regained. Under the namespace's mutex. */
static void rdsx_route_announce(struct rdsx_routes *routes, int index)
{
	struct rdsx_route *route = &routes->routes[index];
	struct rdsx_laddr *laddr = routes->laddr;
	struct rdsx_conn_name via = routes->name;
	struct rdsx_conn *conn;
	bool news, up;

	spin_lock(&routes->lock);
	up = route->health == RDSX_ROUTE_UP;
	news = route->reported_down ? up : rdsx_route_outlived(routes, index);
	route->reported_down ^= news;
	rdsx_route_name(routes, index, &via);
	spin_unlock(&routes->lock);
	if (!news)
		return;

	if (up)
		rdsx_net_count(routes->laddr->net, route_regained);
	else
		rdsx_net_count(routes->laddr->net, route_lost);
	rdsx_route_log(routes, &via, up);
	list_for_each_entry(conn, &routes->conns, routes_entry)
		laddr->net->upcalls->rail_changed(laddr, &conn->name, &via.local, &via.peer, up);
}

static void rdsx_routes_announce(struct rdsx_routes *routes)
{
	struct rdsx_net *net = routes->laddr->net;
	struct rdsx_conn *conn;
	struct rdsx_flow *flow;
	int route;

	mutex_lock(&net->mutex);
	for (route = 0; route < RDSX_ROUTES_MAX; route++)
		rdsx_route_announce(routes, route);
	list_for_each_entry(conn, &routes->conns, routes_entry) {
		rdsx_for_each_flow(flow, index, &conn->flows)
			rdsx_dialer_tell(rdsx_dialer_of(flow), RDSX_NEWS_ROUTES);
	}
	mutex_unlock(&net->mutex);
}

/* The work item of &rdsx_routes.work. It looks at everything each time that it runs. */
void rdsx_routes_work(struct work_struct *work)
{
	struct rdsx_routes *routes = container_of(to_delayed_work(work), struct rdsx_routes, work);
	bool changed = false;
	long delay = LONG_MAX;
	int index;

	for (index = 0; index < RDSX_ROUTES_MAX; index++)
		delay = min(delay, rdsx_route_probe(routes, index));

	spin_lock(&routes->lock);
	swap(changed, routes->changed);
	spin_unlock(&routes->lock);
	if (changed)
		rdsx_routes_announce(routes);
	if (delay != LONG_MAX)
		queue_delayed_work(rdsx_routes_wq, &routes->work, delay);
}

static bool rdsx_routes_have_probes(struct rdsx_routes *routes)
{
	bool any;

	spin_lock(&routes->lock);
	any = routes->nr_probes;
	spin_unlock(&routes->lock);
	return any;
}

/* Ends the probes and the work item of @routes, which have no users left. Sleeps. */
void rdsx_routes_stop_probing(struct rdsx_routes *routes)
{
	spin_lock(&routes->lock);
	routes->closing = true;
	spin_unlock(&routes->lock);
	/* A run that has not seen that may still add a probe. */
	flush_delayed_work(&routes->work);
	rdsx_routes_kick(routes);
	wait_var_event(routes, !rdsx_routes_have_probes(routes));
	cancel_delayed_work_sync(&routes->work);
}
