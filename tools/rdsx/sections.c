// SPDX-License-Identifier: GPL-2.0-only
/* The sections of rdsx info, and their fields. The keys are also the members in JSON. */
#include <string.h>

#include "error.h"
#include "sections.h"

static const struct field adapter_fields[] = {
	{ "device", FIELD_TEXT, "DEVICE" },
	{ "port", FIELD_NUMBER, "PORT" },
	{ "fabric", FIELD_TEXT, "FABRIC" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "interface", FIELD_TEXT, "INTERFACE" },
	{ "mtu", FIELD_NUMBER, "MTU" },
	{ "used", FIELD_FLAG, "USED" },
	{ "max_wr", FIELD_NUMBER, NULL },
	{ "max_sge", FIELD_NUMBER, NULL },
	{ "region_pages", FIELD_NUMBER, NULL },
	{}
};

static const struct field address_fields[] = {
	{ "address", FIELD_TEXT, "ADDRESS" },
	{ "interface", FIELD_TEXT, "INTERFACE" },
	{ "device", FIELD_TEXT, "DEVICE" },
	{ "status", FIELD_TEXT, "STATUS" },
	{}
};

static const struct field conn_fields[] = {
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "protocol", FIELD_TEXT, "PROTOCOL" },
	{ "tx_messages", FIELD_NUMBER, "SENT" },
	{ "rx_messages", FIELD_NUMBER, "RECEIVED" },
	{ "backlog", FIELD_NUMBER, "BACKLOG" },
	{ "rtt_us", FIELD_NUMBER, "RTT-US" },
	{ "last_failure", FIELD_TEXT, "LAST-FAILURE" },
	{ "flows", FIELD_NUMBER, "FLOWS" },
	{ "transport", FIELD_TEXT, NULL },
	{ "state_ms", FIELD_NUMBER, NULL },
	{ "features", FIELD_LIST, NULL },
	{ "device", FIELD_TEXT, NULL },
	{ "mtu", FIELD_NUMBER, NULL },
	{ "frame", FIELD_NUMBER, NULL },
	{ "next_tx", FIELD_NUMBER, NULL },
	{ "next_rx", FIELD_NUMBER, NULL },
	{ "unacked", FIELD_NUMBER, NULL },
	{ "credits", FIELD_NUMBER, NULL },
	{ "window", FIELD_NUMBER, NULL },
	{ "stalled", FIELD_FLAG, NULL },
	{ "parked", FIELD_FLAG, NULL },
	{ "peer_congested", FIELD_FLAG, NULL },
	{ "tx_bytes", FIELD_NUMBER, NULL },
	{ "rx_bytes", FIELD_NUMBER, NULL },
	{ "resends", FIELD_NUMBER, NULL },
	{ "congested_sends", FIELD_NUMBER, NULL },
	{ "links", FIELD_NUMBER, NULL },
	{ "sl", FIELD_NUMBER, NULL },
	{ "local_gid", FIELD_TEXT, NULL },
	{ "peer_gid", FIELD_TEXT, NULL },
	{ "send_wr", FIELD_NUMBER, NULL },
	{ "recv_wr", FIELD_NUMBER, NULL },
	{ "send_sge", FIELD_NUMBER, NULL },
	{ "mr_max", FIELD_NUMBER, NULL },
	{ "mr_pages", FIELD_NUMBER, NULL },
	{ "sockets", FIELD_NUMBER, NULL },
	{ "rdma_ops", FIELD_NUMBER, NULL },
	{ "rdma_failures", FIELD_NUMBER, NULL },
	{ "rdma_read_bytes", FIELD_NUMBER, NULL },
	{ "rdma_write_bytes", FIELD_NUMBER, NULL },
	{ "bad_keys", FIELD_NUMBER, NULL },
	{ "bad_key_port", FIELD_NUMBER, NULL },
	{ "bad_key_ms", FIELD_NUMBER, NULL },
	{ "rtt_sum_us", FIELD_NUMBER, NULL },
	{ "rtt_10us", FIELD_NUMBER, NULL },
	{ "rtt_30us", FIELD_NUMBER, NULL },
	{ "rtt_100us", FIELD_NUMBER, NULL },
	{ "rtt_300us", FIELD_NUMBER, NULL },
	{ "rtt_1ms", FIELD_NUMBER, NULL },
	{ "rtt_3ms", FIELD_NUMBER, NULL },
	{ "rtt_10ms", FIELD_NUMBER, NULL },
	{ "rtt_30ms", FIELD_NUMBER, NULL },
	{ "rtt_100ms", FIELD_NUMBER, NULL },
	{ "rtt_300ms", FIELD_NUMBER, NULL },
	{ "rtt_1s", FIELD_NUMBER, NULL },
	{ "rtt_longer", FIELD_NUMBER, NULL },
	{}
};

static const struct field flow_fields[] = {
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "flow", FIELD_NUMBER, "FLOW" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "device", FIELD_TEXT, "DEVICE" },
	{ "vector", FIELD_NUMBER, "VECTOR" },
	{ "sockets", FIELD_NUMBER, "SOCKETS" },
	{ "tx_messages", FIELD_NUMBER, "SENT" },
	{ "rx_messages", FIELD_NUMBER, "RECEIVED" },
	{ "backlog", FIELD_NUMBER, "BACKLOG" },
	{ "rtt_us", FIELD_NUMBER, "RTT-US" },
	{ "last_failure", FIELD_TEXT, "LAST-FAILURE" },
	{ "state_ms", FIELD_NUMBER, NULL },
	{ "mtu", FIELD_NUMBER, NULL },
	{ "frame", FIELD_NUMBER, NULL },
	{ "next_tx", FIELD_NUMBER, NULL },
	{ "next_rx", FIELD_NUMBER, NULL },
	{ "unacked", FIELD_NUMBER, NULL },
	{ "credits", FIELD_NUMBER, NULL },
	{ "window", FIELD_NUMBER, NULL },
	{ "stalled", FIELD_FLAG, NULL },
	{ "parked", FIELD_FLAG, NULL },
	{ "peer_congested", FIELD_FLAG, NULL },
	{ "tx_bytes", FIELD_NUMBER, NULL },
	{ "rx_bytes", FIELD_NUMBER, NULL },
	{ "resends", FIELD_NUMBER, NULL },
	{ "links", FIELD_NUMBER, NULL },
	{ "rdma_ops", FIELD_NUMBER, NULL },
	{ "rdma_failures", FIELD_NUMBER, NULL },
	{ "rdma_read_bytes", FIELD_NUMBER, NULL },
	{ "rdma_write_bytes", FIELD_NUMBER, NULL },
	{}
};

static const struct field failure_fields[] = {
	{ "first_ms", FIELD_TIME, "TIME" },
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "reason", FIELD_TEXT, "REASON" },
	{ "was_up", FIELD_FLAG, "WAS-UP" },
	{ "count", FIELD_NUMBER, "COUNT" },
	{ "last_ms", FIELD_TIME, "LAST" },
	{}
};

static const struct field socket_fields[] = {
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "port", FIELD_NUMBER, "PORT" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "peer_port", FIELD_NUMBER, "PORT" },
	{ "send_queue", FIELD_NUMBER, "SEND-Q" },
	{ "sndbuf", FIELD_NUMBER, "SNDBUF" },
	{ "recv_queue", FIELD_NUMBER, "RECV-Q" },
	{ "rcvbuf", FIELD_NUMBER, "RCVBUF" },
	{ "processes", FIELD_PROCESSES, "PROCESS" },
	{ "inode", FIELD_NUMBER, NULL },
	{ "uid", FIELD_NUMBER, NULL },
	{}
};

static const struct field queue_fields[] = {
	{ "queue", FIELD_TEXT, "QUEUE" },
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "port", FIELD_NUMBER, "PORT" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "peer_port", FIELD_NUMBER, "PORT" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "datagrams", FIELD_NUMBER, "DATAGRAMS" },
	{ "bytes", FIELD_NUMBER, "BYTES" },
	{}
};

static const struct field message_fields[] = {
	{ "queue", FIELD_TEXT, "QUEUE" },
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "port", FIELD_NUMBER, "PORT" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "peer_port", FIELD_NUMBER, "PORT" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "seq", FIELD_NUMBER, "SEQ" },
	{ "bytes", FIELD_NUMBER, "BYTES" },
	{}
};

static const struct field pool_fields[] = {
	{ "device", FIELD_TEXT, "DEVICE" },
	{ "clean", FIELD_NUMBER, "CLEAN" },
	{ "registering", FIELD_NUMBER, "REGISTERING" },
	{ "in_use", FIELD_NUMBER, "IN-USE" },
	{ "dirty", FIELD_NUMBER, "DIRTY" },
	{ "invalidating", FIELD_NUMBER, "INVALIDATING" },
	{ "drop", FIELD_NUMBER, "DROP" },
	{ "pinned_pages", FIELD_NUMBER, "PINNED-PAGES" },
	{ "private_qp", FIELD_TEXT, NULL },
	{ "inval_100us", FIELD_NUMBER, NULL },
	{ "inval_1ms", FIELD_NUMBER, NULL },
	{ "inval_10ms", FIELD_NUMBER, NULL },
	{ "inval_100ms", FIELD_NUMBER, NULL },
	{ "inval_1s", FIELD_NUMBER, NULL },
	{ "inval_longer", FIELD_NUMBER, NULL },
	{}
};

static const struct field path_fields[] = {
	{ "device", FIELD_TEXT, "DEVICE" },
	{ "port", FIELD_NUMBER, "PORT" },
	{ "local", FIELD_TEXT, "LOCAL-GID" },
	{ "peer", FIELD_TEXT, "PEER-GID" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "sl", FIELD_NUMBER, "SL" },
	{ "mtu", FIELD_NUMBER, "MTU" },
	{ "pkey", FIELD_TEXT, "PKEY" },
	{ "service", FIELD_NUMBER, "SERVICE" },
	{ "peer_lid", FIELD_NUMBER, "PEER-LID" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "rate", FIELD_NUMBER, NULL },
	{ "hop_limit", FIELD_NUMBER, NULL },
	{ "class", FIELD_NUMBER, NULL },
	{ "flow_label", FIELD_TEXT, NULL },
	{}
};

static const struct field counter_fields[] = {
	{ "name", FIELD_TEXT, "NAME" },
	{ "value", FIELD_NUMBER, "VALUE" },
	{ "namespace", FIELD_NUMBER, "NAMESPACE" },
	{}
};

const struct section sections[] = {
	{ "adapters", node_adapters, adapter_fields, .summary = "ports of RDMA adapters" },
	{ "addresses", node_addresses, address_fields,
	  .summary = "local addresses, and whether rdsx listens on them" },
	{ "connections", node_conns, conn_fields, .filtered = true,
	  .summary = "one for each local address, peer and type of service" },
	{ "flows", node_flows, flow_fields, .filtered = true, .on_request = true,
	  .summary = "the flows of each connection" },
	{ "failures", node_failures, failure_fields, .filtered = true, .on_request = true,
	  .summary = "each connection's last failures, with their times" },
	{ "sockets", node_sockets, socket_fields, .filtered = true,
	  .summary = "with their processes and queued bytes" },
	{ "queues", node_queues, queue_fields, .filtered = true,
	  .summary = "datagrams that are unsent, unacknowledged or unread" },
	{ "messages", node_messages, message_fields, .filtered = true, .on_request = true,
	  .summary = "each of those datagrams" },
	{ "pools", node_pools, pool_fields, .summary = "memory regions of each adapter" },
	{ "paths", node_paths, path_fields, .on_request = true, .summary = "the path cache" },
	{ "counters", node_counters, counter_fields, .summary = "events since the module loaded" },
	{}
};

const struct section *section_find(const char *word)
{
	/* debugfs has that name for them. */
	const char *start = strcmp(word, "conns") ? word : "connections";
	const struct section *section, *found = NULL;

	for (section = sections; section->name; section++) {
		if (strncmp(section->name, start, strlen(start)))
			continue;
		if (found) {
			error_set(STATUS_USAGE, "\"%s\" could be %s or %s", word, found->name,
				  section->name);
			return NULL;
		}
		found = section;
	}
	if (!found)
		error_set(STATUS_USAGE, "there is no section \"%s\"", word);
	return found;
}
