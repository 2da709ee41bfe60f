// SPDX-License-Identifier: GPL-2.0-only
/* Snapshots of conns and their messages. */
#include "conn/failover.h"
#include "conn/inspect.h"
#include "conn/routes.h"
#include "flow/queue.h"

static const char * const rdsx_state_names[] = {
	[RDSX_CONN_IDLE]	= "idle",
	[RDSX_CONN_WAITING]	= "waiting",
	[RDSX_CONN_CONNECTING]	= "connecting",
	[RDSX_CONN_ACCEPTING]	= "accepting",
	[RDSX_CONN_HELLO_WAIT]	= "greeting",
	[RDSX_CONN_UP]		= "up",
};

static const char * const rdsx_failure_names[] = {
	[RDSX_FAIL_NONE]		= "none",
	[RDSX_FAIL_UNREACHABLE]		= "unreachable",
	[RDSX_FAIL_REJECTED]		= "rejected",
	[RDSX_FAIL_TIMEOUT]		= "timeout",
	[RDSX_FAIL_SILENT]		= "peer-silent",
	[RDSX_FAIL_DISCONNECTED]	= "disconnected",
	[RDSX_FAIL_QP_ERROR]		= "qp-error",
	[RDSX_FAIL_DEVICE_GONE]		= "device-gone",
	[RDSX_FAIL_ADDRESS_CHANGED]	= "address-changed",
	[RDSX_FAIL_PORT_DOWN]		= "port-down",
	[RDSX_FAIL_NO_PATH]		= "no-path",
	[RDSX_FAIL_PATH_CHANGED]	= "path-changed",
	[RDSX_FAIL_NO_RESOURCES]	= "no-resources",
	[RDSX_FAIL_BAD_FRAME]		= "bad-frame",
	[RDSX_FAIL_OVERRUN]		= "overrun",
	[RDSX_FAIL_REPLACED]		= "replaced",
	[RDSX_FAIL_RESET]		= "reset",
	[RDSX_FAIL_CLOSED]		= "closed",
	[RDSX_FAIL_IDLE]		= "idle",
	[RDSX_FAIL_FENCED]		= "fenced",
	[RDSX_FAIL_ROUTE_DOWN]		= "route-down",
	[RDSX_FAIL_MOVED]		= "moved",
};

/* The word that users see for @state. */
const char *rdsx_conn_state_name(enum rdsx_conn_state state)
{
	return rdsx_state_names[state];
}

/* The word that users see for @failure. */
const char *rdsx_failure_name(enum rdsx_failure failure)
{
	return rdsx_failure_names[failure];
}

/* Fills in @report. The caller keeps the conn. Process context; takes the flow's lock. */
void rdsx_flow_report(struct rdsx_flow *flow, struct rdsx_conn_report *report)
{
	const struct rdsx_dialer *dialer = rdsx_dialer_of(flow);
	const struct rdsx_session *session = &flow->session;
	const struct rdsx_conn *conn = dialer->conn;
	enum rdsx_conn_state state = conn->loopback ? RDSX_CONN_UP : READ_ONCE(dialer->state);
	u32 slot;

	*report = (struct rdsx_conn_report){
		.name = conn->name,
		.state = rdsx_state_names[state],
		.protocol = conn->loopback ? "loopback" : "none",
		.last_failure = rdsx_failure_names[READ_ONCE(dialer->last_failure)],
		.flow = flow->index,
		.nr_flows = 1,
		.loopback = conn->loopback,
		.connecting = state != RDSX_CONN_IDLE && state != RDSX_CONN_UP,
		.up = state == RDSX_CONN_UP,
		.stalled = READ_ONCE(flow->rx.stalled),
		.state_ms = jiffies64_to_msecs(jiffies - READ_ONCE(dialer->state_since)),
		.links = READ_ONCE(dialer->links),
		.congested_sends = atomic_long_read(&conn->congested_sends),
		.next_rx = data_race(flow->rx.kept.next), /* the poller's */
		.rx_messages = data_race(flow->rx.received.messages), /* the poller's */
		.rx_bytes = data_race(flow->rx.received.bytes), /* the poller's */
	};

	for (slot = 1; slot < RDSX_SLOTS; slot++) {
		if (READ_ONCE(conn->flows.table[slot]) == flow->index)
			report->sockets += data_race(conn->sockets[slot]); /* only for show */
	}

	spin_lock_bh(&flow->lock);
	report->next_tx = flow->tx.next_seq;
	report->backlog = flow->tx.backlog;
	report->unacked = flow->tx.unacked;
	report->parked = !list_empty(&flow->tx.messages[RDSX_PARKED]);
	report->peer_congested = flow->congested_words;
	report->tx_messages = flow->tx.sent.messages;
	report->tx_bytes = flow->tx.sent.bytes;
	report->stats = flow->stats;
	report->resends = flow->tx.resends;
	report->round_trip_us = DIV_ROUND_UP_ULL(flow->tx.round_trip, NSEC_PER_USEC);
	if (session->live) {
		report->features = session->features;
		report->max_frame = flow->proto->in_tree ? RDSX_LEGACY_FRAME_MAX :
				    session->max_frame;
		report->protocol = flow->proto->name;
		report->credits = flow->proto->in_tree ? 0 : session->tuned.credits.ours.data;
		report->window = READ_ONCE(flow->rx.window);
		flow->link->ops->report(flow->link, &report->link);
	}
	spin_unlock_bh(&flow->lock);
}

static void rdsx_report_add(struct rdsx_conn_report *sum, const struct rdsx_conn_report *flow)
{
	sum->flow += flow->up;
	sum->nr_flows++;
	sum->stalled |= flow->stalled;
	sum->parked |= flow->parked;
	sum->peer_congested |= flow->peer_congested;
	sum->sockets += flow->sockets;
	sum->links += flow->links;
	sum->tx_messages += flow->tx_messages;
	sum->tx_bytes += flow->tx_bytes;
	sum->rx_messages += flow->rx_messages;
	sum->rx_bytes += flow->rx_bytes;
	sum->resends += flow->resends;
	sum->round_trip_us = sum->round_trip_us ?: flow->round_trip_us;
	sum->backlog += flow->backlog;
	sum->unacked += flow->unacked;
	rdsx_stats_add(&sum->stats, &flow->stats);
}

/* The same for all flows of @conn. */
void rdsx_conn_report(struct rdsx_conn *conn, struct rdsx_conn_report *report)
{
	struct rdsx_flow *flow, *best = &conn->first.flow;
	struct rdsx_conn_report other;

	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (READ_ONCE(rdsx_dialer_of(flow)->state) > READ_ONCE(rdsx_dialer_of(best)->state))
			best = flow;
	}
	rdsx_flow_report(best, report);
	report->flow = report->up;
	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (flow == best)
			continue;
		rdsx_flow_report(flow, &other);
		rdsx_report_add(report, &other);
	}
}

/* Calls @visit for each conn, under the namespace's mutex. */
void rdsx_net_report_conns(struct rdsx_net *net, rdsx_conn_report_fn visit, void *arg)
{
	struct rdsx_conn_report report;
	struct rdsx_conn *conn;
	unsigned long id;

	mutex_lock(&net->mutex);
	xa_for_each(&net->conns_by_id, id, conn) {
		rdsx_conn_report(conn, &report);
		visit(arg, &report);
		cond_resched();
	}
	mutex_unlock(&net->mutex);
}

/* Calls @visit for each flow of each conn, under the namespace's mutex. */
void rdsx_net_report_flows(struct rdsx_net *net, rdsx_conn_report_fn visit, void *arg)
{
	struct rdsx_conn_report report;
	struct rdsx_conn *conn;
	struct rdsx_flow *flow;
	unsigned long id;

	mutex_lock(&net->mutex);
	xa_for_each(&net->conns_by_id, id, conn) {
		rdsx_for_each_flow(flow, index, &conn->flows) {
			rdsx_flow_report(flow, &report);
			visit(arg, &report);
		}
		cond_resched();
	}
	mutex_unlock(&net->mutex);
}

static const char *rdsx_route_state_name(const struct rdsx_routes *routes, int index)
{
	const struct rdsx_route *route = &routes->routes[index];

	if (route->health == RDSX_ROUTE_DOWN)
		return "down";
	if (rdsx_route_flags(routes, index) & RDSX_RAIL_DRAINED)
		return "drained";
	if (route->health == RDSX_ROUTE_UNTRIED)
		return "untried";
	return rdsx_route_settled(route) ? "up" : "recovering";
}

static const char *rdsx_route_cause_name(const struct rdsx_routes *routes, int index)
{
	u8 ours = rdsx_route_local(routes, index)->flags;
	u8 theirs = rdsx_route_peer(routes, index)->flags;

	if ((ours | theirs) & RDSX_RAIL_DOWN)
		return ours & RDSX_RAIL_DOWN ? "local-port" : "peer-port";
	if (routes->routes[index].health == RDSX_ROUTE_DOWN)
		return "no-answer";
	if ((ours | theirs) & RDSX_RAIL_DRAINED)
		return ours & RDSX_RAIL_DRAINED ? "local-setting" : "peer-setting";
	return "none";
}

static u32 rdsx_route_count_flows(struct rdsx_routes *routes, const struct rdsx_conn_name *via)
{
	struct rdsx_conn *conn;
	struct rdsx_flow *flow;
	u32 count = 0;

	list_for_each_entry(conn, &routes->conns, routes_entry) {
		rdsx_for_each_flow(flow, index, &conn->flows) {
			spin_lock_bh(&flow->lock);
			count += flow->session.live && flow->session.open &&
				 rdsx_same_route(&flow->link->route, via);
			spin_unlock_bh(&flow->lock);
		}
	}
	return count;
}

/* Fills in @report for the route that it names. Returns false if there is none. */
static bool rdsx_route_report(struct rdsx_routes *routes, bool first,
			      struct rdsx_route_report *report)
{
	const struct rdsx_route *route;
	int index;

	spin_lock(&routes->lock);
	/* The first route remains even if we have lost its address. */
	index = first ? 0 : rdsx_route_find(routes, &report->via);
	if (index < 0) {
		spin_unlock(&routes->lock);
		return false;
	}
	route = &routes->routes[index];
	report->state = rdsx_route_state_name(routes, index);
	report->cause = rdsx_route_cause_name(routes, index);
	report->state_ms = route->health ? jiffies64_to_msecs(jiffies - route->since) : 0;
	report->flaps = route->flaps;
	spin_unlock(&routes->lock);
	report->flows = rdsx_route_count_flows(routes, &report->via);
	return true;
}

/*
 * Calls @visit for each of @routes. A change of rails renumbers them at any time, so they are found
 * by the addresses that the rails had at first. Needs the namespace's mutex.
 */
void rdsx_routes_report(struct rdsx_routes *routes, rdsx_route_report_fn visit, void *arg)
{
	struct rdsx_route_report report = { .serial = routes->serial, .name = routes->name };
	struct rdsx_rails ours, theirs;
	int i, j;

	spin_lock(&routes->lock);
	ours = routes->ours.rails;
	theirs = routes->theirs.rails;
	spin_unlock(&routes->lock);
	for (i = 0; !i || i < ours.count; i++) {
		for (j = 0; !j || j < theirs.count; j++) {
			report.via.local = ours.rails[i].ip;
			report.via.peer = theirs.rails[j].ip;
			if (rdsx_route_report(routes, !i && !j, &report))
				visit(arg, &report);
		}
	}
}

/* Calls @visit for each route to each peer that has any, under the namespace's mutex. */
void rdsx_net_report_routes(struct rdsx_net *net, rdsx_route_report_fn visit, void *arg)
{
	struct rb_node *node;

	mutex_lock(&net->mutex);
	for (node = rb_first(&net->routes); node; node = rb_next(node)) {
		rdsx_routes_report(rb_entry(node, struct rdsx_routes, node), visit, arg);
		cond_resched();
	}
	mutex_unlock(&net->mutex);
}

struct rdsx_message_walk {
	const struct rdsx_conn_name *name;
	bool sent;
	rdsx_envelope_fn visit;
	void *arg;
};

static bool rdsx_tx_msg_report(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg)
{
	struct rdsx_message_walk *walk = arg;
	bool sent = stage < RDSX_HELD;

	if (!message->cancelled && walk->sent == sent)
		walk->visit(walk->arg, walk->name, &message->envelope);
	return false;
}

/* Calls @visit, under a spinlock, for the messages that have been @sent or those that have not. */
void rdsx_net_report_messages(struct rdsx_net *net, bool sent, rdsx_envelope_fn visit, void *arg)
{
	struct rdsx_message_walk walk = { .sent = sent, .visit = visit, .arg = arg };
	struct rdsx_conn *conn;
	struct rdsx_flow *flow;
	unsigned long id;

	mutex_lock(&net->mutex);
	xa_for_each(&net->conns_by_id, id, conn) {
		walk.name = &conn->name;
		rdsx_for_each_flow(flow, index, &conn->flows) {
			spin_lock_bh(&flow->lock);
			rdsx_queue_visit(flow, RDSX_ALL_PORTS, rdsx_tx_msg_report, &walk);
			spin_unlock_bh(&flow->lock);
		}
		cond_resched();
	}
	mutex_unlock(&net->mutex);
}
