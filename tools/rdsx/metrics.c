// SPDX-License-Identifier: GPL-2.0-only
/* rdsx metrics: what Prometheus is told of this node. */
#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>

#include "alloc.h"
#include "node/node.h"
#include "parse.h"
#include "prometheus.h"

#define NO_LABELS	((const char *const[]){ NULL })

static const struct metric node_metrics[] = {
	{ "up", "up", .help = "Whether an RDS module answers." },
	{}
};

static const struct metric module_metrics[] = {
	{ "module_info", .help = "The RDS module: rdsx, rds (in-tree), unknown or none." },
	{}
};

static const struct metric missing_metrics[] = {
	{ "missing_info", .help = "What could not be read, and why." },
	{}
};

static const struct metric adapter_metrics[] = {
	{ "port_active", "state", .help = "Whether an adapter's port is active.",
	  .equals = "active" },
	{ "port_mtu_bytes", "mtu", .help = "The port's RDMA MTU." },
	{}
};

static const struct metric address_metrics[] = {
	{ "address_listening", "status", .help = "Whether rdsx listens on a local address.",
	  .equals = "listening" },
	{}
};

static const struct bucket rtt_buckets[] = {
	{ "rtt_10us", "le=\"1e-05\"" },
	{ "rtt_30us", "le=\"3e-05\"" },
	{ "rtt_100us", "le=\"0.0001\"" },
	{ "rtt_300us", "le=\"0.0003\"" },
	{ "rtt_1ms", "le=\"0.001\"" },
	{ "rtt_3ms", "le=\"0.003\"" },
	{ "rtt_10ms", "le=\"0.01\"" },
	{ "rtt_30ms", "le=\"0.03\"" },
	{ "rtt_100ms", "le=\"0.1\"" },
	{ "rtt_300ms", "le=\"0.3\"" },
	{ "rtt_1s", "le=\"1\"" },
	{ "rtt_longer", "le=\"+Inf\"" },
	{}
};

static const struct metric conn_metrics[] = {
	{ "connection_up", "state", .help = "Whether a connection is up.", .equals = "up" },
	{ "connection_state_seconds", "state_ms", .help = "Time in its state.", .divisor = 1000 },
	{ "connection_rtt_seconds", "rtt_us", .help = "Round-trip time.", .divisor = 1000000 },
	{ "connection_backlog_bytes", "backlog", .help = "Bytes waiting to be sent." },
	{ "connection_unacked_bytes", "unacked", .help = "Memory that waits for an ack." },
	{ "connection_credits", "credits", .help = "Frames that the peer has room for." },
	{ "connection_stalled", "stalled", .help = "Whether a full local socket holds it up." },
	{ "connection_peer_congested", "peer_congested",
	  .help = "Whether the peer has a congested port." },
	{ "connection_sent_datagrams_total", "tx_messages", .help = "Datagrams sent." },
	{ "connection_sent_bytes_total", "tx_bytes", .help = "Bytes of datagrams sent." },
	{ "connection_received_datagrams_total", "rx_messages", .help = "Datagrams received." },
	{ "connection_received_bytes_total", "rx_bytes", .help = "Bytes of datagrams received." },
	{ "connection_resends_total", "resends", .help = "Datagrams sent again." },
	{ "connection_congested_sends_total", "congested_sends",
	  .help = "Sends that met a congested port." },
	{ "connection_links_total", "links", .help = "Times that it has come up." },
	{ "connection_flows", "flows", .help = "Its flows that are up." },
	{ "connection_rdma_operations_total", "rdma_ops",
	  .help = "READs, WRITEs and atomics of this node that succeeded." },
	{ "connection_rdma_failures_total", "rdma_failures", .help = "Those that did not." },
	{ "connection_rdma_read_bytes_total", "rdma_read_bytes", .help = "Bytes that it read." },
	{ "connection_rdma_written_bytes_total", "rdma_write_bytes",
	  .help = "Bytes that it wrote." },
	{ "connection_round_trip_seconds", "rtt_sum_us", .help = "The round trips that were timed.",
	  .divisor = 1000000, .buckets = rtt_buckets },
	{}
};

static const struct metric flow_metrics[] = {
	{ "flow_up", "state", .help = "Whether a flow is up.", .equals = "up" },
	{ "flow_sockets", "sockets", .help = "Open sockets that have sent on it." },
	{ "flow_rtt_seconds", "rtt_us", .help = "Round-trip time.", .divisor = 1000000 },
	{ "flow_backlog_bytes", "backlog", .help = "Bytes waiting to be sent." },
	{ "flow_sent_datagrams_total", "tx_messages", .help = "Datagrams sent." },
	{ "flow_sent_bytes_total", "tx_bytes", .help = "Bytes of datagrams sent." },
	{ "flow_received_datagrams_total", "rx_messages", .help = "Datagrams received." },
	{ "flow_received_bytes_total", "rx_bytes", .help = "Bytes of datagrams received." },
	{ "flow_rdma_read_bytes_total", "rdma_read_bytes", .help = "Bytes that this node read." },
	{ "flow_rdma_written_bytes_total", "rdma_write_bytes", .help = "Bytes that it wrote." },
	{ "flow_links_total", "links", .help = "Times that it has come up." },
	{}
};

static const struct metric namespace_metrics[] = {
	{ "namespace_events_total", "namespace", .help = "A counter, in this network namespace." },
	{}
};

static const struct metric conn_info_metrics[] = {
	{ "connection_info", .help = "A connection's state, protocol, adapter and last failure." },
	{}
};

static const struct metric socket_metrics[] = {
	{ "sockets", .help = "Open sockets, by the name of their process." },
	{ "socket_send_queue_bytes", "send_queue", .help = "Their bytes not yet acknowledged." },
	{ "socket_receive_queue_bytes", "recv_queue", .help = "Their bytes not yet read." },
	{}
};

static const struct metric pool_metrics[] = {
	{ "pool_regions", "clean", "An adapter's memory regions.", .label = "state=\"clean\"" },
	{ "pool_regions", "registering", .label = "state=\"registering\"" },
	{ "pool_regions", "in_use", .label = "state=\"in_use\"" },
	{ "pool_regions", "dirty", .label = "state=\"dirty\"" },
	{ "pool_regions", "invalidating", .label = "state=\"invalidating\"" },
	{ "pool_regions", "drop", .label = "state=\"drop\"" },
	{ "pool_pinned_pages", "pinned_pages", .help = "Pages that those regions pin." },
	{ "pool_invalidations_total", "inval_100us", "Invalidating chains, by the time they took.",
	  .label = "took=\"100us\"" },
	{ "pool_invalidations_total", "inval_1ms", .label = "took=\"1ms\"" },
	{ "pool_invalidations_total", "inval_10ms", .label = "took=\"10ms\"" },
	{ "pool_invalidations_total", "inval_100ms", .label = "took=\"100ms\"" },
	{ "pool_invalidations_total", "inval_1s", .label = "took=\"1s\"" },
	{ "pool_invalidations_total", "inval_longer", .label = "took=\"longer\"" },
	{}
};

static const char metrics_usage[] =
	"Usage: rdsx metrics\n\n"
	"Prints this node's state in the Prometheus text format.\n";

static int metrics_list(struct node *node, int (*read)(struct node *, struct records *),
			const char *const *labels, const struct metric *metrics)
{
	struct records list = {};
	int result = read(node, &list);

	if (!result)
		prometheus_print(&list, labels, metrics);
	records_free(&list);
	return result < 0 ? -1 : 0;
}

/* The only flow of a connection would repeat its series. */
static bool metrics_is_only_flow(const struct record *flow, const void *conns)
{
	const struct record *conn = records_find(conns, flow, CONN_KEYS);

	return !conn || record_number(conn, "flows_made") < 2;
}

/* @conns is as node_conns() gave it. */
static int metrics_flows(struct node *node, const struct records *conns)
{
	struct records list = {};
	bool any = false;
	int result;

	for (size_t i = 0; i < conns->count; i++)
		any |= record_number(&conns->rows[i], "flows_made") > 1;
	result = any ? node_flows(node, &list) : 0;
	records_remove_if(&list, metrics_is_only_flow, conns);
	prometheus_print(&list, KEYS("local", "peer", "tos", "flow"), flow_metrics);
	records_free(&list);
	return result < 0 ? -1 : 0;
}

static int metrics_conns(struct node *node)
{
	struct records list = {};
	int err = node_conns(node, &list) ?: metrics_flows(node, &list);

	prometheus_print(&list, KEYS("local", "peer", "tos"), conn_metrics);
	prometheus_print(&list, KEYS("local", "peer", "tos", "state", "protocol", "device",
				     "last_failure"), conn_info_metrics);
	records_free(&list);
	return err;
}

static void metrics_counter(struct record *counter)
{
	char *name = alloc_printf("%s_total", record_text(counter, "name"));
	struct metric metrics[] = { { name, "value", .help = "A counter of the module." }, {} };
	struct records one = { .rows = counter, .count = 1 };

	for (char *c = name; *c; c++)
		if (!isalnum((u8)*c))
			*c = '_';
	prometheus_print(&one, NO_LABELS, metrics);
	free(name);
}

/* A name may appear only once, even if two in-tree transports have it. */
static int metrics_counters(struct node *node)
{
	struct records list = {};
	int err = node_counters(node, &list);

	records_sort(&list, KEYS("name"));
	for (size_t i = 0; i < list.count; i++) {
		struct record *counter = &list.rows[i];

		if (i + 1 < list.count && !record_compare(counter, counter + 1, KEYS("name")))
			record_count(counter + 1, "value", record_number(counter, "value"));
		else
			metrics_counter(counter);
	}
	prometheus_print(&list, KEYS("name"), namespace_metrics);
	records_free(&list);
	return err;
}

static void metrics_node(struct node *node, bool up)
{
	struct records list = {};
	struct record *record = records_add(&list);

	record_set_number(record, "up", up);
	record_add(record, "module", module_name(node->module));
	prometheus_print(&list, NO_LABELS, node_metrics);
	prometheus_print(&list, KEYS("module"), module_metrics);
	prometheus_print(&node->missing, KEYS("what", "why"), missing_metrics);
	records_free(&list);
}

int metrics_main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, {} };
	int err, opt = getopt_long(argc, argv, ":h", options, NULL);
	struct node node;

	if (opt == 'h') {
		fputs(metrics_usage, stdout);
		return 0;
	}
	if (opt > 0 ? parse_bad_option(opt, argv) : parse_at_most(0, argc, argv))
		return -1;

	err = node_open(&node) ?:
	      metrics_list(&node, node_adapters, KEYS("device", "port", "fabric"),
			   adapter_metrics) ?:
	      metrics_list(&node, node_addresses, KEYS("address", "interface"), address_metrics) ?:
	      metrics_conns(&node) ?:
	      metrics_list(&node, node_sockets, KEYS("process"), socket_metrics) ?:
	      metrics_list(&node, node_pools, KEYS("device"), pool_metrics) ?:
	      metrics_counters(&node);
	metrics_node(&node, !err);
	node_close(&node);
	return err;
}
