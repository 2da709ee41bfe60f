// SPDX-License-Identifier: GPL-2.0-only
/* The module's netlink messages as records: see Documentation/netlink/specs/rdsx.yaml. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "addr.h"
#include "objects.h"

/* The most attributes that a set may have. */
#define OBJECT_ATTRIBUTES	128
/* For what the command adds to a record. */
#define OBJECT_SPARE_WORDS	4

struct attribute {
	const char *key;
	enum { AS_NUMBER, AS_HEX, AS_FEATURES, AS_TEXT, AS_IP, AS_GID } form;
};

static const struct attribute conn_attributes[] = {
	[RDSX_A_CONN_LOCAL] = { "local", AS_IP },
	[RDSX_A_CONN_PEER] = { "peer", AS_IP },
	[RDSX_A_CONN_TOS] = { "tos", AS_NUMBER },
	[RDSX_A_CONN_SCOPE] = { "scope", AS_NUMBER },
	[RDSX_A_CONN_FLOW] = { "flow", AS_NUMBER },
	[RDSX_A_CONN_FLOWS] = { "flows", AS_NUMBER },
	[RDSX_A_CONN_FLOWS_MADE] = { "flows_made", AS_NUMBER },
	[RDSX_A_CONN_STATE] = { "state", AS_TEXT },
	[RDSX_A_CONN_STATE_MS] = { "state_ms", AS_NUMBER },
	[RDSX_A_CONN_PROTOCOL] = { "protocol", AS_TEXT },
	[RDSX_A_CONN_FEATURES] = { "features", AS_FEATURES },
	[RDSX_A_CONN_LAST_FAILURE] = { "last_failure", AS_TEXT },
	[RDSX_A_CONN_LINKS] = { "links", AS_NUMBER },
	[RDSX_A_CONN_SOCKETS] = { "sockets", AS_NUMBER },
	[RDSX_A_CONN_MTU] = { "mtu", AS_NUMBER },
	[RDSX_A_CONN_FRAME] = { "frame", AS_NUMBER },
	[RDSX_A_CONN_NEXT_TX] = { "next_tx", AS_NUMBER },
	[RDSX_A_CONN_NEXT_RX] = { "next_rx", AS_NUMBER },
	[RDSX_A_CONN_BACKLOG] = { "backlog", AS_NUMBER },
	[RDSX_A_CONN_UNACKED] = { "unacked", AS_NUMBER },
	[RDSX_A_CONN_CREDITS] = { "credits", AS_NUMBER },
	[RDSX_A_CONN_WINDOW] = { "window", AS_NUMBER },
	[RDSX_A_CONN_STALLED] = { "stalled", AS_NUMBER },
	[RDSX_A_CONN_PARKED] = { "parked", AS_NUMBER },
	[RDSX_A_CONN_PEER_CONGESTED] = { "peer_congested", AS_NUMBER },
	[RDSX_A_CONN_TX_MESSAGES] = { "tx_messages", AS_NUMBER },
	[RDSX_A_CONN_TX_BYTES] = { "tx_bytes", AS_NUMBER },
	[RDSX_A_CONN_RX_MESSAGES] = { "rx_messages", AS_NUMBER },
	[RDSX_A_CONN_RX_BYTES] = { "rx_bytes", AS_NUMBER },
	[RDSX_A_CONN_RESENDS] = { "resends", AS_NUMBER },
	[RDSX_A_CONN_CONGESTED_SENDS] = { "congested_sends", AS_NUMBER },
	[RDSX_A_CONN_RDMA_OPS] = { "rdma_ops", AS_NUMBER },
	[RDSX_A_CONN_RDMA_FAILURES] = { "rdma_failures", AS_NUMBER },
	[RDSX_A_CONN_RDMA_READ_BYTES] = { "rdma_read_bytes", AS_NUMBER },
	[RDSX_A_CONN_RDMA_WRITE_BYTES] = { "rdma_write_bytes", AS_NUMBER },
	[RDSX_A_CONN_RTT_US] = { "rtt_us", AS_NUMBER },
	[RDSX_A_CONN_RTT_SUM_US] = { "rtt_sum_us", AS_NUMBER },
	[RDSX_A_CONN_RTT_10US] = { "rtt_10us", AS_NUMBER },
	[RDSX_A_CONN_RTT_30US] = { "rtt_30us", AS_NUMBER },
	[RDSX_A_CONN_RTT_100US] = { "rtt_100us", AS_NUMBER },
	[RDSX_A_CONN_RTT_300US] = { "rtt_300us", AS_NUMBER },
	[RDSX_A_CONN_RTT_1MS] = { "rtt_1ms", AS_NUMBER },
	[RDSX_A_CONN_RTT_3MS] = { "rtt_3ms", AS_NUMBER },
	[RDSX_A_CONN_RTT_10MS] = { "rtt_10ms", AS_NUMBER },
	[RDSX_A_CONN_RTT_30MS] = { "rtt_30ms", AS_NUMBER },
	[RDSX_A_CONN_RTT_100MS] = { "rtt_100ms", AS_NUMBER },
	[RDSX_A_CONN_RTT_300MS] = { "rtt_300ms", AS_NUMBER },
	[RDSX_A_CONN_RTT_1S] = { "rtt_1s", AS_NUMBER },
	[RDSX_A_CONN_RTT_LONGER] = { "rtt_longer", AS_NUMBER },
	[RDSX_A_CONN_DEVICE] = { "device", AS_TEXT },
	[RDSX_A_CONN_VECTOR] = { "vector", AS_NUMBER },
	[RDSX_A_CONN_SL] = { "sl", AS_NUMBER },
	[RDSX_A_CONN_LOCAL_GID] = { "local_gid", AS_GID },
	[RDSX_A_CONN_PEER_GID] = { "peer_gid", AS_GID },
	[RDSX_A_CONN_SEND_WR] = { "send_wr", AS_NUMBER },
	[RDSX_A_CONN_RECV_WR] = { "recv_wr", AS_NUMBER },
	[RDSX_A_CONN_SEND_SGE] = { "send_sge", AS_NUMBER },
	[RDSX_A_CONN_MR_MAX] = { "mr_max", AS_NUMBER },
	[RDSX_A_CONN_MR_PAGES] = { "mr_pages", AS_NUMBER },
	[RDSX_A_CONN_BAD_KEYS] = { "bad_keys", AS_NUMBER },
	[RDSX_A_CONN_BAD_KEY_PORT] = { "bad_key_port", AS_NUMBER },
	[RDSX_A_CONN_BAD_KEY_MS] = { "bad_key_ms", AS_NUMBER },
};

static const struct attribute failure_attributes[] = {
	[RDSX_A_FAILURE_LOCAL] = { "local", AS_IP },
	[RDSX_A_FAILURE_PEER] = { "peer", AS_IP },
	[RDSX_A_FAILURE_TOS] = { "tos", AS_NUMBER },
	[RDSX_A_FAILURE_SCOPE] = { "scope", AS_NUMBER },
	[RDSX_A_FAILURE_REASON] = { "reason", AS_TEXT },
	[RDSX_A_FAILURE_WAS_UP] = { "was_up", AS_NUMBER },
	[RDSX_A_FAILURE_COUNT] = { "count", AS_NUMBER },
	[RDSX_A_FAILURE_FIRST_MS] = { "first_ms", AS_NUMBER },
	[RDSX_A_FAILURE_LAST_MS] = { "last_ms", AS_NUMBER },
};

static const struct attribute event_attributes[] = {
	[RDSX_A_EVENT_LOCAL] = { "local", AS_IP },
	[RDSX_A_EVENT_PEER] = { "peer", AS_IP },
	[RDSX_A_EVENT_TOS] = { "tos", AS_NUMBER },
	[RDSX_A_EVENT_SCOPE] = { "scope", AS_NUMBER },
	[RDSX_A_EVENT_TIME_MS] = { "time_ms", AS_NUMBER },
	[RDSX_A_EVENT_STATE] = { "state", AS_TEXT },
	[RDSX_A_EVENT_REASON] = { "reason", AS_TEXT },
	[RDSX_A_EVENT_FLOW] = { "flow", AS_NUMBER },
};

static const struct attribute socket_attributes[] = {
	[RDSX_A_SOCKET_LOCAL] = { "local", AS_IP },
	[RDSX_A_SOCKET_PORT] = { "port", AS_NUMBER },
	[RDSX_A_SOCKET_PEER] = { "peer", AS_IP },
	[RDSX_A_SOCKET_PEER_PORT] = { "peer_port", AS_NUMBER },
	[RDSX_A_SOCKET_INODE] = { "inode", AS_NUMBER },
	[RDSX_A_SOCKET_UID] = { "uid", AS_NUMBER },
	[RDSX_A_SOCKET_SNDBUF] = { "sndbuf", AS_NUMBER },
	[RDSX_A_SOCKET_RCVBUF] = { "rcvbuf", AS_NUMBER },
	[RDSX_A_SOCKET_SEND_CHARGE] = { "send_charge", AS_NUMBER },
	[RDSX_A_SOCKET_RECV_QUEUE] = { "recv_queue", AS_NUMBER },
};

static const struct attribute port_attributes[] = {
	[RDSX_A_PORT_DEVICE] = { "device", AS_TEXT },
	[RDSX_A_PORT_PORT] = { "port", AS_NUMBER },
	[RDSX_A_PORT_FABRIC] = { "fabric", AS_TEXT },
	[RDSX_A_PORT_STATE] = { "state", AS_TEXT },
	[RDSX_A_PORT_MTU] = { "mtu", AS_NUMBER },
	[RDSX_A_PORT_MAX_WR] = { "max_wr", AS_NUMBER },
	[RDSX_A_PORT_MAX_SGE] = { "max_sge", AS_NUMBER },
	[RDSX_A_PORT_REGION_PAGES] = { "region_pages", AS_NUMBER },
};

static const struct attribute address_attributes[] = {
	[RDSX_A_ADDRESS_ADDRESS] = { "address", AS_IP },
	[RDSX_A_ADDRESS_IFINDEX] = { "ifindex", AS_NUMBER },
	[RDSX_A_ADDRESS_DEVICE] = { "device", AS_TEXT },
	[RDSX_A_ADDRESS_STATUS] = { "status", AS_TEXT },
};

static const struct attribute pool_attributes[] = {
	[RDSX_A_POOL_DEVICE] = { "device", AS_TEXT },
	[RDSX_A_POOL_CLEAN] = { "clean", AS_NUMBER },
	[RDSX_A_POOL_REGISTERING] = { "registering", AS_NUMBER },
	[RDSX_A_POOL_IN_USE] = { "in_use", AS_NUMBER },
	[RDSX_A_POOL_DIRTY] = { "dirty", AS_NUMBER },
	[RDSX_A_POOL_INVALIDATING] = { "invalidating", AS_NUMBER },
	[RDSX_A_POOL_DROP] = { "drop", AS_NUMBER },
	[RDSX_A_POOL_RETIRED] = { "retired", AS_NUMBER },
	[RDSX_A_POOL_PINNED_PAGES] = { "pinned_pages", AS_NUMBER },
	[RDSX_A_POOL_PRIVATE_QP] = { "private_qp", AS_TEXT },
	[RDSX_A_POOL_INVAL_100US] = { "inval_100us", AS_NUMBER },
	[RDSX_A_POOL_INVAL_1MS] = { "inval_1ms", AS_NUMBER },
	[RDSX_A_POOL_INVAL_10MS] = { "inval_10ms", AS_NUMBER },
	[RDSX_A_POOL_INVAL_100MS] = { "inval_100ms", AS_NUMBER },
	[RDSX_A_POOL_INVAL_1S] = { "inval_1s", AS_NUMBER },
	[RDSX_A_POOL_INVAL_LONGER] = { "inval_longer", AS_NUMBER },
};

static const struct attribute path_attributes[] = {
	[RDSX_A_PATH_DEVICE] = { "device", AS_TEXT },
	[RDSX_A_PATH_PORT] = { "port", AS_NUMBER },
	[RDSX_A_PATH_LOCAL] = { "local", AS_GID },
	[RDSX_A_PATH_PEER] = { "peer", AS_GID },
	[RDSX_A_PATH_PKEY] = { "pkey", AS_HEX },
	[RDSX_A_PATH_TOS] = { "tos", AS_NUMBER },
	[RDSX_A_PATH_SERVICE] = { "service", AS_NUMBER },
	[RDSX_A_PATH_SL] = { "sl", AS_NUMBER },
	[RDSX_A_PATH_RATE] = { "rate", AS_NUMBER },
	[RDSX_A_PATH_MTU] = { "mtu", AS_NUMBER },
	[RDSX_A_PATH_HOP_LIMIT] = { "hop_limit", AS_NUMBER },
	[RDSX_A_PATH_CLASS] = { "class", AS_NUMBER },
	[RDSX_A_PATH_FLOW_LABEL] = { "flow_label", AS_HEX },
	[RDSX_A_PATH_PEER_LID] = { "peer_lid", AS_NUMBER },
	[RDSX_A_PATH_STATE] = { "state", AS_TEXT },
};

static const struct attribute counter_attributes[] = {
	[RDSX_A_COUNTER_NAME] = { "name", AS_TEXT },
	[RDSX_A_COUNTER_VALUE] = { "value", AS_NUMBER },
	[RDSX_A_COUNTER_NAMESPACE] = { "namespace", AS_NUMBER },
};

#define SET(attributes)	{ attributes, ARRAY_SIZE(attributes) }

/* By command. */
static const struct set {
	const struct attribute *attributes;
	size_t count;
} sets[] = {
	[RDSX_CMD_CONN_GET] = SET(conn_attributes),
	[RDSX_CMD_FLOW_GET] = SET(conn_attributes),
	[RDSX_CMD_FAILURE_GET] = SET(failure_attributes),
	[RDSX_CMD_SOCKET_GET] = SET(socket_attributes),
	[RDSX_CMD_PORT_GET] = SET(port_attributes),
	[RDSX_CMD_ADDRESS_GET] = SET(address_attributes),
	[RDSX_CMD_POOL_GET] = SET(pool_attributes),
	[RDSX_CMD_PATH_GET] = SET(path_attributes),
	[RDSX_CMD_COUNTER_GET] = SET(counter_attributes),
	[RDSX_CMD_FLOW_NTF] = SET(event_attributes),
	[RDSX_CMD_PEER_NTF] = SET(event_attributes),
};

/* By bit. */
static const char *const features[] = {
	"heartbeat", "return", "epoch", "keys", "close", "flows", "large", [10] = "no-socket",
};

static void object_add_features(struct record *record, const char *key, u32 bits)
{
	char text[32 * sizeof("heartbeat,")] = "none", *end = text;

	for (size_t bit = 0; bits; bit++, bits >>= 1) {
		if (!(bits & 1))
			continue;
		if (bit < ARRAY_SIZE(features) && features[bit])
			end = stpcpy(end, features[bit]);
		else
			end += sprintf(end, "bit%zu", bit);
		end = stpcpy(end, bits > 1 ? "," : "");
	}
	record_add(record, key, text);
}

static void object_add_number(struct record *record, const struct attribute *attribute, u64 value)
{
	char text[24];

	if (attribute->form == AS_HEX) {
		snprintf(text, sizeof(text), "0x%llx", value);
		record_add(record, attribute->key, text);
	} else if (attribute->form == AS_FEATURES) {
		object_add_features(record, attribute->key, value);
	} else {
		record_add_number(record, attribute->key, value);
	}
}

static void object_add_address(struct record *record, const struct attribute *attribute,
			       const struct in6_addr *ip, u32 scope)
{
	union addr addr = addr_from_ip(*ip);
	char gid[INET6_ADDRSTRLEN];

	if (attribute->form == AS_GID) {
		record_add(record, attribute->key, inet_ntop(AF_INET6, ip, gid, sizeof(gid)));
		return;
	}
	if (addr_is_link_local(&addr))
		addr.in6.sin6_scope_id = scope;
	record_add(record, attribute->key, addr_str(&addr));
}

/* What has the wrong length is left out. */
static void object_add(struct record *record, const struct attribute *attribute,
		       const struct nlattr *attr, u32 scope)
{
	size_t len = attr->nla_len - MNL_ATTR_HDRLEN;
	const char *payload = (const char *)attr + MNL_ATTR_HDRLEN;

	if (attribute->form == AS_TEXT) {
		if (len && !payload[len - 1])
			record_add(record, attribute->key, payload);
	} else if (attribute->form == AS_IP || attribute->form == AS_GID) {
		if (len == sizeof(struct in6_addr))
			object_add_address(record, attribute, (const void *)payload, scope);
	} else if (len == sizeof(u64)) {
		object_add_number(record, attribute, mnl_attr_get_u64(attr));
	} else if (len == sizeof(u32)) {
		object_add_number(record, attribute, mnl_attr_get_u32(attr));
	} else if (len == sizeof(u8)) {
		object_add_number(record, attribute, mnl_attr_get_u8(attr));
	}
}

void object_read(const struct nlmsghdr *message, struct record *record)
{
	const struct nlattr *known[OBJECT_ATTRIBUTES], *attr;
	size_t len = mnl_nlmsg_get_payload_len(message) - GENL_HDRLEN, count = 0;
	const char *attrs = mnl_nlmsg_get_payload_offset(message, GENL_HDRLEN);
	u8 command = netlink_command(message);
	const struct set *set;
	u32 scope = 0;

	if (command >= ARRAY_SIZE(sets))
		return;
	set = &sets[command];
	mnl_attr_for_each_payload((void *)attrs, len) {
		u16 type = attr->nla_type;

		if (type >= set->count || !set->attributes[type].key || count == ARRAY_SIZE(known))
			continue;
		known[count++] = attr;
		if (type == RDSX_A_CONN_SCOPE && !strcmp(set->attributes[type].key, "scope"))
			scope = mnl_attr_get_u32(attr);
	}
	record_reserve(record, count + OBJECT_SPARE_WORDS);
	for (size_t i = 0; i < count; i++)
		object_add(record, &set->attributes[known[i]->nla_type], known[i], scope);
}
