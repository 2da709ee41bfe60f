/* SPDX-License-Identifier: GPL-2.0-only */
/* Snapshots of conns and their messages, for RDS_INFO, netlink and debugfs. */
#ifndef _RDSX_INSPECT_H
#define _RDSX_INSPECT_H

#include "conn/conn.h"

/* Describes one flow, or a conn: then by the flow that has come furthest, with sums of all. */
struct rdsx_conn_report {
	struct rdsx_conn_name name;
	const char *state;
	const char *protocol;
	const char *last_failure;
	u8 flow;	/* its index, or for a conn how many flows are up */
	u8 nr_flows;	/* how many flows it describes */
	bool loopback;
	bool connecting;
	bool up;
	bool stalled;
	bool parked;
	bool peer_congested;
	u64 state_ms;
	u32 sockets;
	u32 links;
	u32 features;
	u32 max_frame;
	u64 tx_messages;
	u64 tx_bytes;
	u64 rx_messages;
	u64 rx_bytes;
	u64 resends;
	u64 congested_sends;
	u64 round_trip_us;
	u64 next_tx;
	u64 next_rx;
	size_t backlog;
	size_t unacked;
	u32 credits;
	u32 window;
	struct rdsx_flow_stats stats;
	struct rdsx_link_report link;	/* zero unless there is an established link */
};

/* Describes one route from the local address of @name to its peer, for all TOS values. */
struct rdsx_route_report {
	u64 serial;
	struct rdsx_conn_name name;
	struct rdsx_conn_name via;
	const char *state;
	const char *cause;	/* why it is not used, as far as this node knows */
	u64 state_ms;
	u32 flows;
	u32 flaps;
};

typedef void (*rdsx_route_report_fn)(void *arg, const struct rdsx_route_report *report);
typedef void (*rdsx_conn_report_fn)(void *arg, const struct rdsx_conn_report *report);
typedef void (*rdsx_envelope_fn)(void *arg, const struct rdsx_conn_name *name,
				 const struct rdsx_envelope *envelope);

const char *rdsx_conn_state_name(enum rdsx_conn_state state);
const char *rdsx_failure_name(enum rdsx_failure failure);
void rdsx_flow_report(struct rdsx_flow *flow, struct rdsx_conn_report *report);
void rdsx_conn_report(struct rdsx_conn *conn, struct rdsx_conn_report *report);
void rdsx_routes_report(struct rdsx_routes *routes, rdsx_route_report_fn visit, void *arg);
void rdsx_net_report_conns(struct rdsx_net *net, rdsx_conn_report_fn visit, void *arg);
void rdsx_net_report_flows(struct rdsx_net *net, rdsx_conn_report_fn visit, void *arg);
void rdsx_net_report_routes(struct rdsx_net *net, rdsx_route_report_fn visit, void *arg);
void rdsx_net_report_messages(struct rdsx_net *net, bool sent, rdsx_envelope_fn visit, void *arg);

#endif
