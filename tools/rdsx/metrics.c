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

static const struct metric conn_metrics[] = {
	{ "connection_up", "state", .help = "Whether a connection is up.", .equals = "up" },
	{ "connection_state_seconds", "state_ms", .help = "Time in its state.", .divisor = 1e3 },
	{ "connection_rtt_seconds", "rtt_us", .help = "Round-trip time.", .divisor = 1e6 },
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

static int metrics_conns(struct node *node)
{
	struct records list = {};
	int err = node_conns(node, &list);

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
