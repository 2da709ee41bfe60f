// SPDX-License-Identifier: GPL-2.0-only
/* The dumps of conns, their flows, failures and routes. Any user may read them. */
#include "conn/inspect.h"
#include "conn/routes.h"
#include "netlink/dump.h"

static int rdsx_nl_put_link(struct sk_buff *skb, const struct rdsx_link_report *link)
{
	u32 mr_max = link->region_pages ? rdsx_setting(mr_max) : 0;

	return nla_put(skb, RDSX_A_CONN_LOCAL_GID, sizeof(link->local_gid), link->local_gid) ||
	       nla_put(skb, RDSX_A_CONN_PEER_GID, sizeof(link->peer_gid), link->peer_gid) ||
	       nla_put_in6_addr(skb, RDSX_A_CONN_ROUTE_LOCAL, &link->route.local) ||
	       nla_put_in6_addr(skb, RDSX_A_CONN_ROUTE_PEER, &link->route.peer) ||
	       nla_put_string(skb, RDSX_A_CONN_DEVICE, link->device) ||
	       nla_put_u32(skb, RDSX_A_CONN_VECTOR, link->vector) ||
	       nla_put_u32(skb, RDSX_A_CONN_SL, link->service_level) ||
	       nla_put_u32(skb, RDSX_A_CONN_SEND_WR, link->send_depth) ||
	       nla_put_u32(skb, RDSX_A_CONN_RECV_WR, link->recv_depth) ||
	       nla_put_u32(skb, RDSX_A_CONN_SEND_SGE, link->send_sges) ||
	       nla_put_u32(skb, RDSX_A_CONN_MR_MAX, mr_max) ||
	       nla_put_u32(skb, RDSX_A_CONN_MR_PAGES, link->region_pages);
}

static int rdsx_nl_put_round_trips(struct sk_buff *skb, const struct rdsx_conn_report *report)
{
	const struct rdsx_flow_stats *stats = &report->stats;
	int i;

	BUILD_BUG_ON(RDSX_A_CONN_RTT_LONGER - RDSX_A_CONN_RTT_10US + 1 != RDSX_RTT_BUCKETS);
	if (report->round_trip_us &&
	    rdsx_nl_put_u64(skb, RDSX_A_CONN_RTT_US, report->round_trip_us))
		return -EMSGSIZE;
	if (!stats->rtt_sum_us)
		return 0;
	for (i = 0; i < RDSX_RTT_BUCKETS; i++) {
		if (nla_put_u32(skb, RDSX_A_CONN_RTT_10US + i, stats->rtt[i]))
			return -EMSGSIZE;
	}
	return rdsx_nl_put_u64(skb, RDSX_A_CONN_RTT_SUM_US, stats->rtt_sum_us);
}

static int rdsx_nl_put_bad_keys(struct sk_buff *skb, const struct rdsx_flow_stats *stats)
{
	return nla_put_u32(skb, RDSX_A_CONN_BAD_KEYS, stats->bad_keys) ||
	       nla_put_u32(skb, RDSX_A_CONN_BAD_KEY_PORT, stats->bad_key_port) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_BAD_KEY_MS,
			       ktime_ms_delta(ktime_get(), stats->bad_key_at));
}

/* What a conn and a flow have in common. */
static int rdsx_nl_put_traffic(struct sk_buff *skb, const struct rdsx_conn_report *report)
{
	return rdsx_nl_put_name(skb, &report->name) ||
	       nla_put_string(skb, RDSX_A_CONN_STATE, report->state) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_STATE_MS, report->state_ms) ||
	       nla_put_string(skb, RDSX_A_CONN_PROTOCOL, report->protocol) ||
	       nla_put_u32(skb, RDSX_A_CONN_FEATURES, report->features) ||
	       nla_put_string(skb, RDSX_A_CONN_LAST_FAILURE, report->last_failure) ||
	       nla_put_u32(skb, RDSX_A_CONN_LINKS, report->links) ||
	       nla_put_u32(skb, RDSX_A_CONN_SOCKETS, report->sockets) ||
	       nla_put_u32(skb, RDSX_A_CONN_MTU, report->link.mtu) ||
	       nla_put_u32(skb, RDSX_A_CONN_FRAME, report->max_frame) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_NEXT_TX, report->next_tx) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_NEXT_RX, report->next_rx) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_BACKLOG, report->backlog) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_UNACKED, report->unacked) ||
	       nla_put_u32(skb, RDSX_A_CONN_CREDITS, report->credits) ||
	       nla_put_u32(skb, RDSX_A_CONN_WINDOW, report->window) ||
	       nla_put_u8(skb, RDSX_A_CONN_STALLED, report->stalled) ||
	       nla_put_u8(skb, RDSX_A_CONN_PARKED, report->parked) ||
	       nla_put_u8(skb, RDSX_A_CONN_PEER_CONGESTED, report->peer_congested) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_TX_MESSAGES, report->tx_messages) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_TX_BYTES, report->tx_bytes) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RX_MESSAGES, report->rx_messages) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RX_BYTES, report->rx_bytes) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RESENDS, report->resends) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RDMA_OPS, report->stats.rdma_ops) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RDMA_FAILURES, report->stats.rdma_failures) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RDMA_READ_BYTES, report->stats.rdma_read_bytes) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_RDMA_WRITE_BYTES, report->stats.rdma_write_bytes) ||
	       rdsx_nl_put_round_trips(skb, report) ||
	       (report->stats.bad_keys && rdsx_nl_put_bad_keys(skb, &report->stats)) ||
	       (report->link.send_depth && rdsx_nl_put_link(skb, &report->link));
}

static int rdsx_nl_fill_conn(struct sk_buff *skb, const void *object)
{
	const struct rdsx_conn_report *conn = object;

	return rdsx_nl_put_traffic(skb, conn) ||
	       rdsx_nl_put_u64(skb, RDSX_A_CONN_CONGESTED_SENDS, conn->congested_sends) ||
	       nla_put_u32(skb, RDSX_A_CONN_FLOWS, conn->flow) ||
	       nla_put_u32(skb, RDSX_A_CONN_FLOWS_MADE, conn->nr_flows);
}

static int rdsx_nl_fill_flow(struct sk_buff *skb, const void *object)
{
	const struct rdsx_conn_report *flow = object;

	return rdsx_nl_put_traffic(skb, flow) || nla_put_u32(skb, RDSX_A_CONN_FLOW, flow->flow);
}

struct rdsx_failure_report {
	const struct rdsx_conn_name *name;
	const struct rdsx_failure_record *record;
};

static int rdsx_nl_fill_failure(struct sk_buff *skb, const void *object)
{
	const struct rdsx_failure_report *failure = object;
	const struct rdsx_failure_record *record = failure->record;

	return rdsx_nl_put_name(skb, failure->name) ||
	       nla_put_string(skb, RDSX_A_FAILURE_REASON, rdsx_failure_name(record->reason)) ||
	       nla_put_u8(skb, RDSX_A_FAILURE_WAS_UP, record->was_up) ||
	       nla_put_u32(skb, RDSX_A_FAILURE_COUNT, record->count) ||
	       rdsx_nl_put_u64(skb, RDSX_A_FAILURE_FIRST_MS, ktime_to_ms(record->first)) ||
	       rdsx_nl_put_u64(skb, RDSX_A_FAILURE_LAST_MS, ktime_to_ms(record->last));
}

static int rdsx_nl_fill_route(struct sk_buff *skb, const void *object)
{
	const struct rdsx_route_report *route = object;

	return nla_put_in6_addr(skb, RDSX_A_ROUTE_LOCAL, &route->name.local) ||
	       nla_put_in6_addr(skb, RDSX_A_ROUTE_PEER, &route->name.peer) ||
	       nla_put_in6_addr(skb, RDSX_A_ROUTE_ROUTE_LOCAL, &route->via.local) ||
	       nla_put_in6_addr(skb, RDSX_A_ROUTE_ROUTE_PEER, &route->via.peer) ||
	       nla_put_string(skb, RDSX_A_ROUTE_STATE, route->state) ||
	       rdsx_nl_put_u64(skb, RDSX_A_ROUTE_STATE_MS, route->state_ms) ||
	       nla_put_string(skb, RDSX_A_ROUTE_CAUSE, route->cause) ||
	       nla_put_u32(skb, RDSX_A_ROUTE_FLAPS, route->flaps) ||
	       nla_put_u32(skb, RDSX_A_ROUTE_FLOWS, route->flows);
}

static void rdsx_nl_visit_conn(struct rdsx_nl_dump *dump, void *entry)
{
	struct rdsx_conn_report report;
	struct rdsx_conn *conn = entry;

	rdsx_conn_report(conn, &report);
	rdsx_nl_dump_put(dump, 0, conn->serial, rdsx_nl_fill_conn, &report);
}

static void rdsx_nl_visit_flows(struct rdsx_nl_dump *dump, void *entry)
{
	struct rdsx_conn_report report;
	struct rdsx_conn *conn = entry;
	struct rdsx_flow *flow;

	rdsx_for_each_flow(flow, index, &conn->flows) {
		rdsx_flow_report(flow, &report);
		rdsx_nl_dump_put(dump, index, conn->serial, rdsx_nl_fill_flow, &report);
	}
}

/* A new failure moves the others. They take about 1 KiB, so any buffer holds them all. */
static void rdsx_nl_visit_failures(struct rdsx_nl_dump *dump, void *entry)
{
	struct rdsx_conn *conn = entry;
	struct rdsx_failure_report report = { &conn->name };
	int i;

	mutex_lock(&conn->mutex);
	for (i = 0; conn->history.failures && i < RDSX_HISTORY_FAILURES; i++) {
		report.record = &conn->history.failures[i];
		if (report.record->count)
			rdsx_nl_dump_put(dump, i, conn->serial, rdsx_nl_fill_failure, &report);
	}
	mutex_unlock(&conn->mutex);
}

/* A peer's routes take under 3 KiB, so any buffer holds them all, and they need no index. */
static void rdsx_nl_visit_route(void *dump, const struct rdsx_route_report *route)
{
	BUILD_BUG_ON(RDSX_ROUTES_MAX > 16);
	rdsx_nl_dump_put(dump, 0, route->serial, rdsx_nl_fill_route, route);
}

static void rdsx_nl_visit_routes(struct rdsx_nl_dump *dump, void *routes)
{
	rdsx_routes_report(routes, rdsx_nl_visit_route, dump);
}

static int rdsx_nl_dump_by_conn(struct sk_buff *skb, struct netlink_callback *cb,
				void (*visit)(struct rdsx_nl_dump *dump, void *conn))
{
	struct rdsx_net *net = rdsx_net(rdsx_nl_net(skb));

	return rdsx_nl_dump_table(skb, cb, &net->conns_by_id, &net->mutex, visit);
}

int rdsx_nl_dump_conns(struct sk_buff *skb, struct netlink_callback *cb)
{
	return rdsx_nl_dump_by_conn(skb, cb, rdsx_nl_visit_conn);
}

int rdsx_nl_dump_flows(struct sk_buff *skb, struct netlink_callback *cb)
{
	return rdsx_nl_dump_by_conn(skb, cb, rdsx_nl_visit_flows);
}

int rdsx_nl_dump_failures(struct sk_buff *skb, struct netlink_callback *cb)
{
	return rdsx_nl_dump_by_conn(skb, cb, rdsx_nl_visit_failures);
}

int rdsx_nl_dump_routes(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_net *net = rdsx_net(rdsx_nl_net(skb));

	return rdsx_nl_dump_table(skb, cb, &net->routes_by_id, &net->mutex, rdsx_nl_visit_routes);
}
