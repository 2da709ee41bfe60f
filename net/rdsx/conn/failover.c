// SPDX-License-Identifier: GPL-2.0-only
/*
 * A dialer's use of routes. Failover is a reconnect on another route, and so is failback. A link
 * that is dead, or silent on a route that probes find dead, is ended at once. Any other is first
 * drained of RDMA at both ends, so that no operation is left in doubt.
 */
#include "conn/failover.h"
#include "conn/routes.h"

/* A link that two ends have agreed to move is ended after this many times connect_timeout_ms. */
#define RDSX_MOVE_TIMEOUTS	6
/* A flow that does not get to the route where it belongs tries again after up to 2^this seconds. */
#define RDSX_MOVES_MAX		6
#define RDSX_CUT_SHORT_MAX	5
/* After this many failures in a row, a peer with several routes may be only slow. */
#define RDSX_HURRIED_ATTEMPTS	3

/* Sets &rdsx_failover.via for the next attempt. Returns the token that it needs, or 0. */
u64 rdsx_failover_choose(struct rdsx_dialer *dialer)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_routes *routes = rdsx_routes_attach(conn, false);
	u64 token;

	dialer->failover.doubted = false;
	if (!routes) {
		dialer->failover.via = conn->name;
		return 0;
	}
	token = rdsx_routes_choose(routes, dialer->flow.index, dialer->failover.failures,
				   dialer->connect_back, &dialer->failover.via);
	return rdsx_same_route(&dialer->failover.via, &conn->name) ? 0 : token;
}

static bool rdsx_conn_has_second_rail(const struct rdsx_conn *conn)
{
	struct rdsx_transport *transport = conn->laddr->net->transport;
	struct rdsx_rails rails = {};

	if (READ_ONCE(transport->interfaces) < 2)
		return false;
	rdsx_rails_for_peer(transport, &conn->name, &rails);
	return rails.count > 1;
}

static void rdsx_failover_tell(struct rdsx_dialer *dialer, struct rdsx_routes *routes)
{
	struct rdsx_addresses ours = rdsx_routes_refresh(routes);

	if (dialer->state != RDSX_CONN_UP || !rdsx_flow_knows_routes(&dialer->flow) ||
	    !ours.rails.count || ours.version == dialer->failover.version_told)
		return;
	dialer->failover.version_told = ours.version;
	rdsx_flow_tell_addresses(&dialer->flow, &ours);
}

/* Our addresses, or the settings for rails, may have changed. */
void rdsx_failover_refresh(struct rdsx_dialer *dialer)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_routes *routes = rdsx_conn_routes(conn);

	if (!routes && dialer->state == RDSX_CONN_UP && rdsx_flow_knows_routes(&dialer->flow) &&
	    rdsx_conn_has_second_rail(conn)) {
		routes = rdsx_routes_attach(conn, true);
		if (routes)
			rdsx_routes_link_up(routes, &dialer->failover.via);
	}
	if (routes)
		rdsx_failover_tell(dialer, routes);
}

/* The dialer has just come up. */
void rdsx_failover_link_up(struct rdsx_dialer *dialer)
{
	struct rdsx_routes *routes = rdsx_routes_attach(dialer->conn, false);

	dialer->failover.failures = 0;
	dialer->failover.cut_short = 0;
	dialer->failover.failing_over = false;
	dialer->failover.version_told = 0;
	dialer->failover.moving_since = 0;
	if (routes)
		rdsx_routes_meet(routes, READ_ONCE(dialer->flow.set->peer.life));
	rdsx_failover_refresh(dialer);
	if (routes)
		rdsx_routes_link_up(routes, &dialer->failover.via);
}

/* The link or attempt has ended for the reason @why, and the dialer has yet to leave its state. */
void rdsx_failover_link_ended(struct rdsx_dialer *dialer, enum rdsx_failure why, bool asked_to_move)
{
	struct rdsx_routes *routes = rdsx_conn_routes(dialer->conn);
	unsigned long lately = jiffies - rdsx_setting_jiffies(heartbeat_timeout_ms);
	bool was_up = dialer->state == RDSX_CONN_UP;

	/* Before its own route is marked down, since that may be the one that has answered. */
	dialer->failover.peer_answers = rdsx_failover_heard_since(dialer, lately);
	if (!routes || why == RDSX_FAIL_REPLACED || why == RDSX_FAIL_CLOSED ||
	    why == RDSX_FAIL_IDLE)
		return;

	dialer->failover.failures += !was_up;
	switch (why) {
	case RDSX_FAIL_MOVED:
		dialer->failover.failing_over = asked_to_move;
		return;
	case RDSX_FAIL_ROUTE_DOWN:
		dialer->failover.cut_short += !was_up &&
					      dialer->failover.cut_short < RDSX_CUT_SHORT_MAX;
		dialer->failover.failures = 0;
		break;
	case RDSX_FAIL_UNREACHABLE:
	case RDSX_FAIL_TIMEOUT:
	case RDSX_FAIL_SILENT:
	case RDSX_FAIL_DEVICE_GONE:
	case RDSX_FAIL_ADDRESS_CHANGED:
	case RDSX_FAIL_PORT_DOWN:
	case RDSX_FAIL_NO_PATH:
		rdsx_routes_failed(routes, &dialer->failover.via);
		break;
	default:
		if (!was_up)
			rdsx_routes_suspect(routes, &dialer->failover.via);
		return;
	}

	/* The peer may not know, and be sending. */
	dialer->failover.failing_over |= was_up;
	if (was_up || why == RDSX_FAIL_ROUTE_DOWN) {
		dialer->backoff_ms = 0;
		dialer->next_kind = RDSX_ATTEMPT_RECONNECT;
	}
}

/* How many jiffies more a busy peer gets for a handshake. */
unsigned long rdsx_failover_allowance(const struct rdsx_dialer *dialer)
{
	struct rdsx_routes *routes = rdsx_conn_routes(dialer->conn);

	return routes ? 2 * rdsx_routes_lag(routes) : 0;
}

/* Whether a handshake that stalls is taken to have lost a packet, as it may on a flapping rail. */
bool rdsx_failover_hurries(const struct rdsx_dialer *dialer)
{
	return rdsx_conn_routes(dialer->conn) && dialer->failover.failures < RDSX_HURRIED_ATTEMPTS;
}

/* In how many jiffies an attempt will have taken so long that its route is to be probed. */
long rdsx_failover_until_doubt(const struct rdsx_dialer *dialer)
{
	if (!rdsx_conn_routes(dialer->conn) || !dialer->flow.link || dialer->failover.doubted ||
	    dialer->state == RDSX_CONN_UP)
		return LONG_MAX;
	return dialer->attempt_began + rdsx_setting_jiffies(rail_timeout_ms) +
	       rdsx_failover_allowance(dialer) - jiffies;
}

/* Whether another route has outlived that of the last attempt, so that the next need not wait. */
bool rdsx_failover_has_new_route(const struct rdsx_dialer *dialer)
{
	struct rdsx_routes *routes = rdsx_conn_routes(dialer->conn);
	bool outlived;
	int index;

	spin_lock(&routes->lock);
	index = rdsx_route_find(routes, &dialer->failover.via);
	outlived = index >= 0 && rdsx_route_outlived(routes, index);
	spin_unlock(&routes->lock);
	return outlived;
}

/* Whether the peer has answered, since the jiffy @when, on a route that is still up. */
bool rdsx_failover_heard_since(const struct rdsx_dialer *dialer, unsigned long when)
{
	struct rdsx_routes *routes = rdsx_conn_routes(dialer->conn);

	return routes && rdsx_routes_heard_since(routes, when);
}

static void rdsx_failover_learn(struct rdsx_dialer *dialer, struct rdsx_addresses *theirs)
{
	struct rdsx_routes *routes = rdsx_routes_attach(dialer->conn, true);

	if (routes && !dialer->failover.version_told)
		rdsx_failover_tell(dialer, routes);
	if (routes)
		rdsx_routes_learn(routes, READ_ONCE(dialer->flow.set->peer.life), theirs);
	kfree(theirs);
}

static void rdsx_failover_move(struct rdsx_dialer *dialer, enum rdsx_route_advice advice)
{
	if (advice == RDSX_ROUTE_BALANCE && dialer->failover.moves &&
	    time_before(jiffies, dialer->state_since + (HZ << dialer->failover.moves)))
		return;
	if (rdsx_flow_move(&dialer->flow) && advice == RDSX_ROUTE_BALANCE)
		dialer->failover.moves = min(dialer->failover.moves + 1, RDSX_MOVES_MAX);
}

static void rdsx_failover_watch_move(struct rdsx_dialer *dialer)
{
	unsigned long most = RDSX_MOVE_TIMEOUTS * rdsx_setting_jiffies(connect_timeout_ms);

	if (!READ_ONCE(dialer->flow.session.move))
		return;
	dialer->failover.moving_since = dialer->failover.moving_since ?: jiffies | 1;
	if (time_after(jiffies, dialer->failover.moving_since + most))
		rdsx_link_fail(dialer->flow.link, RDSX_FAIL_MOVED);
}

/* Tells @routes how the link or attempt fares. Returns whether it is silent. */
static bool rdsx_failover_watch(struct rdsx_dialer *dialer, struct rdsx_routes *routes)
{
	unsigned long timeout = rdsx_setting_jiffies(rail_timeout_ms);
	struct rdsx_failover *failover = &dialer->failover;
	struct rdsx_silence seen = {};

	if (dialer->state == RDSX_CONN_UP) {
		timeout += rdsx_routes_lag(routes);
		seen = rdsx_flow_watch_silence(&dialer->flow, jiffies_to_msecs(timeout));
	} else {
		seen.alarm = rdsx_failover_until_doubt(dialer) <= 0;
		/* Each attempt that is cut short gives the next longer, so one gets through. */
		seen.silent = jiffies - dialer->attempt_began >=
			      (timeout << failover->cut_short) - timeout;
	}
	if (seen.lag_ms)
		rdsx_routes_answered(routes, &failover->via, &seen);
	if (seen.alarm)
		rdsx_routes_suspect(routes, &failover->via);
	failover->doubted |= seen.alarm;
	return seen.silent;
}

/* For each run of a dialer that has a link or an attempt. It may fail that. */
void rdsx_failover_follow_link(struct rdsx_dialer *dialer)
{
	bool up = dialer->state == RDSX_CONN_UP, silent;
	struct rdsx_flow *flow = &dialer->flow;
	struct rdsx_addresses *theirs;
	enum rdsx_route_advice advice;
	struct rdsx_routes *routes;

	if (up) {
		theirs = rdsx_flow_heard_addresses(flow);
		if (theirs)
			rdsx_failover_learn(dialer, theirs);
		rdsx_failover_watch_move(dialer);
	}
	routes = rdsx_conn_routes(dialer->conn);
	if (!routes || (up && !rdsx_flow_knows_routes(flow)))
		return;

	silent = rdsx_failover_watch(dialer, routes);
	advice = rdsx_routes_advise(routes, flow->index, up, &dialer->failover.via);
	/* A request that has come is better news of its route than any that we have. */
	if (!up && !dialer->outgoing && !dialer->failover.doubted)
		return;
	if (advice == RDSX_ROUTE_DISOWNED &&
	    (up || !rdsx_same_route(&dialer->failover.via, flow->name)))
		rdsx_link_fail(flow->link, RDSX_FAIL_ADDRESS_CHANGED);
	else if (advice == RDSX_ROUTE_DEAD || (advice == RDSX_ROUTE_FAILING && silent))
		rdsx_link_fail(flow->link, RDSX_FAIL_ROUTE_DOWN);
	else if (advice == RDSX_ROUTE_STAY && up)
		dialer->failover.moves = 0;
	else if (up)
		rdsx_failover_move(dialer, advice);
}
