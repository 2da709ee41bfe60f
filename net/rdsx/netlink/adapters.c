// SPDX-License-Identifier: GPL-2.0-only
/* The dumps of ports, local addresses, region pools and paths. Any user may read them. */
#include "device/inspect.h"
#include "netlink/dump.h"

static int rdsx_nl_fill_port(struct sk_buff *skb, const void *object)
{
	const struct rdsx_port_report *port = object;

	return nla_put_string(skb, RDSX_A_PORT_DEVICE, port->device) ||
	       nla_put_u32(skb, RDSX_A_PORT_PORT, port->port) ||
	       nla_put_string(skb, RDSX_A_PORT_FABRIC, port->fabric) ||
	       nla_put_string(skb, RDSX_A_PORT_STATE, port->state) ||
	       nla_put_u32(skb, RDSX_A_PORT_MTU, port->mtu) ||
	       nla_put_u32(skb, RDSX_A_PORT_MAX_WR, port->max_wr) ||
	       nla_put_u32(skb, RDSX_A_PORT_MAX_SGE, port->max_sge) ||
	       nla_put_u32(skb, RDSX_A_PORT_REGION_PAGES, port->region_pages);
}

static void rdsx_nl_visit_port(void *arg, const struct rdsx_port_report *port)
{
	struct rdsx_nl_dump *dump = arg;

	dump->id = port->device_serial;
	rdsx_nl_dump_put(dump, port->port, port->device_serial, rdsx_nl_fill_port, port);
}

int rdsx_nl_dump_ports(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_nl_dump dump = { skb, cb };

	rdsx_ports_report(rdsx_nl_net(skb), rdsx_nl_visit_port, &dump);
	return rdsx_nl_dump_end(&dump);
}

static int rdsx_nl_fill_address(struct sk_buff *skb, const void *object)
{
	const struct rdsx_listener_report *address = object;

	return nla_put_in6_addr(skb, RDSX_A_ADDRESS_ADDRESS, &address->addr.ip) ||
	       nla_put_u32(skb, RDSX_A_ADDRESS_IFINDEX, address->ifindex) ||
	       nla_put_string(skb, RDSX_A_ADDRESS_STATUS, rdsx_listener_status(address)) ||
	       (address->device && nla_put_string(skb, RDSX_A_ADDRESS_DEVICE, address->device));
}

static void rdsx_nl_visit_address(void *dump, const struct rdsx_listener_report *address)
{
	rdsx_nl_dump_put(dump, address->serial, address->serial, rdsx_nl_fill_address, address);
}

int rdsx_nl_dump_addresses(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_nl_dump dump = { skb, cb };

	rdsx_listeners_report(&rdsx_net(rdsx_nl_net(skb))->rdma, rdsx_nl_visit_address, &dump);
	return rdsx_nl_dump_end(&dump);
}

static int rdsx_nl_fill_pool(struct sk_buff *skb, const void *object)
{
	const struct rdsx_pool_report *pool = object;
	const u32 *count = pool->stats.counts;
	u32 dirty = count[RDSX_REGION_GRACE] + count[RDSX_REGION_DIRTY];
	int i;

	BUILD_BUG_ON(RDSX_A_POOL_INVAL_LONGER - RDSX_A_POOL_INVAL_100US + 1 !=
		     RDSX_HISTOGRAM_BUCKETS);
	for (i = 0; i < RDSX_HISTOGRAM_BUCKETS; i++) {
		if (rdsx_nl_put_u64(skb, RDSX_A_POOL_INVAL_100US + i, pool->stats.histogram[i]))
			return -EMSGSIZE;
	}
	return nla_put_string(skb, RDSX_A_POOL_DEVICE, pool->device) ||
	       nla_put_u32(skb, RDSX_A_POOL_CLEAN, count[RDSX_REGION_CLEAN]) ||
	       nla_put_u32(skb, RDSX_A_POOL_REGISTERING, count[RDSX_REGION_REGISTERING]) ||
	       nla_put_u32(skb, RDSX_A_POOL_IN_USE, count[RDSX_REGION_IN_USE]) ||
	       nla_put_u32(skb, RDSX_A_POOL_DIRTY, dirty) ||
	       nla_put_u32(skb, RDSX_A_POOL_INVALIDATING, count[RDSX_REGION_INVALIDATING]) ||
	       nla_put_u32(skb, RDSX_A_POOL_DROP, count[RDSX_REGION_DROP]) ||
	       nla_put_u32(skb, RDSX_A_POOL_RETIRED, count[RDSX_REGION_RETIRED]) ||
	       rdsx_nl_put_u64(skb, RDSX_A_POOL_PINNED_PAGES, pool->stats.pinned_pages) ||
	       nla_put_string(skb, RDSX_A_POOL_PRIVATE_QP, pool->has_reg_qp ? "up" : "down");
}

static void rdsx_nl_visit_pool(void *dump, const struct rdsx_pool_report *pool)
{
	rdsx_nl_dump_put(dump, pool->serial, pool->serial, rdsx_nl_fill_pool, pool);
}

int rdsx_nl_dump_pools(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_nl_dump dump = { skb, cb };

	rdsx_mr_pools_report(rdsx_nl_net(skb), rdsx_nl_visit_pool, &dump);
	return rdsx_nl_dump_end(&dump);
}

static int rdsx_nl_fill_path(struct sk_buff *skb, const void *object)
{
	const struct rdsx_path_report *path = object;
	const struct rdsx_path_key *key = path->key;
	struct sa_path_rec *record = path->record;

	return nla_put(skb, RDSX_A_PATH_LOCAL, sizeof(key->local), &key->local) ||
	       nla_put(skb, RDSX_A_PATH_PEER, sizeof(key->peer), &key->peer) ||
	       nla_put_string(skb, RDSX_A_PATH_DEVICE, path->device) ||
	       nla_put_u32(skb, RDSX_A_PATH_PORT, key->port) ||
	       nla_put_u32(skb, RDSX_A_PATH_PKEY, key->pkey) ||
	       nla_put_u32(skb, RDSX_A_PATH_TOS, key->tos) ||
	       nla_put_u32(skb, RDSX_A_PATH_SERVICE, key->service) ||
	       nla_put_u32(skb, RDSX_A_PATH_SL, record->sl) ||
	       nla_put_u32(skb, RDSX_A_PATH_RATE, record->rate) ||
	       nla_put_u32(skb, RDSX_A_PATH_MTU, max(ib_mtu_enum_to_int(record->mtu), 0)) ||
	       nla_put_u32(skb, RDSX_A_PATH_HOP_LIMIT, record->hop_limit) ||
	       nla_put_u32(skb, RDSX_A_PATH_CLASS, record->traffic_class) ||
	       nla_put_u32(skb, RDSX_A_PATH_FLOW_LABEL, ntohl(record->flow_label)) ||
	       nla_put_u32(skb, RDSX_A_PATH_PEER_LID, be32_to_cpu(sa_path_get_dlid(record))) ||
	       nla_put_string(skb, RDSX_A_PATH_STATE, path->trusted ? "trusted" : "doubted");
}

static void rdsx_nl_visit_path(void *arg, const struct rdsx_path_report *path)
{
	struct rdsx_nl_dump *dump = arg;

	dump->id = path->device_serial;
	rdsx_nl_dump_put(dump, path->serial, path->serial, rdsx_nl_fill_path, path);
}

int rdsx_nl_dump_paths(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_nl_dump dump = { skb, cb };

	rdsx_paths_report(rdsx_nl_net(skb), rdsx_nl_visit_path, &dump);
	return rdsx_nl_dump_end(&dump);
}
