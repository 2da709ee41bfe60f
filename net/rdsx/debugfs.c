// SPDX-License-Identifier: GPL-2.0-only
/* The files under rdsx/ in debugfs. Each serves the network namespace of its caller. */
#include <linux/debugfs.h>
#include <linux/inet.h>
#include <linux/nsproxy.h>
#include <linux/seq_file.h>

#include "conn/inspect.h"
#include "debugfs.h"
#include "device/inspect.h"
#include "device/verbs.h"
#include "socket/sock.h"

static struct dentry *rdsx_debugfs_dir;

static struct net *rdsx_caller_net(void)
{
	return current->nsproxy->net_ns;
}

static int rdsx_counters_show(struct seq_file *file, void *unused)
{
	int i;

	for (i = 0; i < RDSX_NR_COUNTERS; i++)
		seq_printf(file, "%s %llu\n", rdsx_counter_name(i), rdsx_counter_read(i));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_counters);

static void rdsx_show_ip(struct seq_file *file, const char *key, const struct in6_addr *ip)
{
	if (ipv6_addr_v4mapped(ip))
		seq_printf(file, "%s=%pI4 ", key, &ip->s6_addr32[3]);
	else
		seq_printf(file, "%s=%pI6c ", key, ip);
}

static void rdsx_show_features(struct seq_file *file, unsigned long features)
{
	static const char * const names[] = {
		"heartbeat", "return", "epoch", "keys", "close", "flows", "large", "routes",
		"framed", [const_ilog2(RDSX_FEATURE_NO_SOCKET)] = "no-socket",
	};
	int bit;

	BUILD_BUG_ON(RDSX_FEATURES >> ARRAY_SIZE(names));
	seq_puts(file, features ? "features=" : "features=none ");
	for_each_set_bit(bit, &features, ARRAY_SIZE(names))
		seq_printf(file, "%s%c", names[bit], features >> bit == 1 ? ' ' : ',');
}

/* The words that a conn and a flow have in common. */
static void rdsx_show_traffic(struct seq_file *file, const struct rdsx_conn_report *conn)
{
	rdsx_show_ip(file, "local", &conn->name.local);
	rdsx_show_ip(file, "peer", &conn->name.peer);
	seq_printf(file, "scope=%u tos=%u state=%s state_ms=%llu protocol=%s ",
		   conn->name.scope, conn->name.tos, conn->state, conn->state_ms, conn->protocol);
	rdsx_show_features(file, conn->features);
	seq_printf(file, "device=%s mtu=%u frame=%u ",
		   conn->link.device[0] ? conn->link.device : "none", conn->link.mtu,
		   conn->max_frame);
	seq_printf(file, "next_tx=%llu next_rx=%llu backlog=%zu unacked=%zu ", conn->next_tx,
		   conn->next_rx, conn->backlog, conn->unacked);
	seq_printf(file, "credits=%u window=%u stalled=%d parked=%d peer_congested=%d ",
		   conn->credits, conn->window, conn->stalled, conn->parked, conn->peer_congested);
	seq_printf(file, "tx_messages=%llu tx_bytes=%llu rx_messages=%llu rx_bytes=%llu ",
		   conn->tx_messages, conn->tx_bytes, conn->rx_messages, conn->rx_bytes);
	seq_printf(file, "resends=%llu congested_sends=%llu links=%u rtt_us=%llu last_failure=%s ",
		   conn->resends, conn->congested_sends, conn->links, conn->round_trip_us,
		   conn->last_failure);
}

static void rdsx_show_conn(void *file, const struct rdsx_conn_report *conn)
{
	rdsx_show_traffic(file, conn);
	seq_printf(file, "sockets=%u flows=%u\n", conn->sockets, conn->flow);
}

static void rdsx_show_flow(void *file, const struct rdsx_conn_report *flow)
{
	rdsx_show_traffic(file, flow);
	rdsx_show_ip(file, "route_local", &flow->link.route.local);
	rdsx_show_ip(file, "route_peer", &flow->link.route.peer);
	seq_printf(file, "sockets=%u flow=%u vector=%u\n", flow->sockets, flow->flow,
		   flow->link.vector);
}

static int rdsx_flows_show(struct seq_file *file, void *unused)
{
	rdsx_net_report_flows(rdsx_net(rdsx_caller_net()), rdsx_show_flow, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_flows);

static void rdsx_show_route(void *file, const struct rdsx_route_report *route)
{
	rdsx_show_ip(file, "local", &route->name.local);
	rdsx_show_ip(file, "peer", &route->name.peer);
	rdsx_show_ip(file, "route_local", &route->via.local);
	rdsx_show_ip(file, "route_peer", &route->via.peer);
	seq_printf(file, "state=%s state_ms=%llu cause=%s flaps=%u flows=%u\n", route->state,
		   route->state_ms, route->cause, route->flaps, route->flows);
}

static int rdsx_routes_show(struct seq_file *file, void *unused)
{
	rdsx_net_report_routes(rdsx_net(rdsx_caller_net()), rdsx_show_route, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_routes);

static int rdsx_conns_show(struct seq_file *file, void *unused)
{
	rdsx_net_report_conns(rdsx_net(rdsx_caller_net()), rdsx_show_conn, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_conns);

static void rdsx_show_port(void *file, const struct rdsx_port_report *port)
{
	seq_printf(file, "device=%s port=%u fabric=%s state=%s mtu=%u ", port->device, port->port,
		   port->fabric, port->state, port->mtu);
	seq_printf(file, "max_wr=%u max_sge=%u region_pages=%u\n", port->max_wr, port->max_sge,
		   port->region_pages);
}

static int rdsx_devices_show(struct seq_file *file, void *unused)
{
	rdsx_ports_report(rdsx_caller_net(), rdsx_show_port, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_devices);

static void rdsx_show_listener(void *file, const struct rdsx_listener_report *listener)
{
	const struct net_device *dev;
	union rdsx_sockaddr sa;

	rdsx_addr_to_sockaddr(&listener->addr, 0, &sa);
	rcu_read_lock();
	dev = dev_get_by_index_rcu(listener->net, listener->ifindex);
	seq_printf(file, "address=%pISc interface=%s device=%s status=%s\n", &sa,
		   dev ? dev->name : "none", listener->device ?: "none",
		   rdsx_listener_status(listener));
	rcu_read_unlock();
}

static int rdsx_addresses_show(struct seq_file *file, void *unused)
{
	rdsx_listeners_report(&rdsx_net(rdsx_caller_net())->rdma, rdsx_show_listener, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_addresses);

static void rdsx_show_pool(void *file, const struct rdsx_pool_report *pool)
{
	static const char * const buckets[RDSX_HISTOGRAM_BUCKETS] = {
		"100us", "1ms", "10ms", "100ms", "1s", "longer"
	};
	const u32 *count = pool->stats.counts;
	int i;

	seq_printf(file, "device=%s clean=%u registering=%u in_use=%u dirty=%u ", pool->device,
		   count[RDSX_REGION_CLEAN], count[RDSX_REGION_REGISTERING],
		   count[RDSX_REGION_IN_USE], count[RDSX_REGION_GRACE] + count[RDSX_REGION_DIRTY]);
	seq_printf(file, "invalidating=%u drop=%u retired=%u pinned_pages=%zu private_qp=%s",
		   count[RDSX_REGION_INVALIDATING], count[RDSX_REGION_DROP],
		   count[RDSX_REGION_RETIRED], pool->stats.pinned_pages,
		   pool->has_reg_qp ? "up" : "down");
	for (i = 0; i < RDSX_HISTOGRAM_BUCKETS; i++)
		seq_printf(file, " inval_%s=%llu", buckets[i], pool->stats.histogram[i]);
	seq_putc(file, '\n');
}

static int rdsx_pools_show(struct seq_file *file, void *unused)
{
	rdsx_mr_pools_report(rdsx_caller_net(), rdsx_show_pool, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_pools);

static void rdsx_show_path(void *file, const struct rdsx_path_report *path)
{
	const struct rdsx_path_key *key = path->key;
	struct sa_path_rec *record = path->record;

	seq_printf(file, "device=%s port=%u local=%pI6c peer=%pI6c pkey=%#x tos=%u ", path->device,
		   key->port, &key->local, &key->peer, key->pkey, key->tos);
	seq_printf(file, "sl=%u rate=%u mtu=%d hop_limit=%u class=%u flow_label=%#x ",
		   record->sl, record->rate, ib_mtu_enum_to_int(record->mtu), record->hop_limit,
		   record->traffic_class, ntohl(record->flow_label));
	seq_printf(file, "service=%u peer_lid=%u state=%s\n", key->service,
		   be32_to_cpu(sa_path_get_dlid(record)), path->trusted ? "trusted" : "doubted");
}

static int rdsx_path_cache_show(struct seq_file *file, void *unused)
{
	rdsx_paths_report(rdsx_caller_net(), rdsx_show_path, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_path_cache);

static bool rdsx_parse_ip(const char *text, struct in6_addr *ip)
{
	ipv6_addr_set_v4mapped(0, ip);
	return in4_pton(text, -1, &ip->s6_addr[12], -1, NULL) ||
	       in6_pton(text, -1, ip->s6_addr, -1, NULL);
}

/* Points @filter into @name. */
static int rdsx_parse_filter(char *text, struct rdsx_conn_filter *filter,
			     struct rdsx_conn_name *name)
{
	char *value;

	while ((value = strsep(&text, " "))) {
		const char *key = strsep(&value, "=");

		if (!value)
			return -EINVAL;
		if (!strcmp(key, "local") && rdsx_parse_ip(value, &name->local))
			filter->local = &name->local;
		else if (!strcmp(key, "peer") && rdsx_parse_ip(value, &name->peer))
			filter->peer = &name->peer;
		else if (!strcmp(key, "tos") && !kstrtou32(value, 10, &name->tos))
			filter->tos = &name->tos;
		else
			return -EINVAL;
	}
	return 0;
}

static int rdsx_reset(struct net *net, char *text)
{
	struct rdsx_conn_filter filter = {};
	struct rdsx_conn_name name;
	int err;

	if (!strcmp(text, "1")) {
		rdsx_net_reset(rdsx_net(net), &filter);
		rdsx_mr_pools_reset(net);
		return 0;
	}
	err = rdsx_parse_filter(text, &filter, &name);
	if (err)
		return err;
	return rdsx_net_reset(rdsx_net(net), &filter) ? 0 : -ENOENT;
}

static int rdsx_flush_pools(struct net *net, char *text)
{
	if (strcmp(text, "1"))
		return -EINVAL;
	rdsx_mr_pools_flush(net);
	return 0;
}

static int rdsx_flush_paths(struct net *net, char *text)
{
	if (strcmp(text, "1"))
		return -EINVAL;
	rdsx_paths_flush_all(net);
	return 0;
}

/* Gives a line of text to the function that is the file's data. */
static ssize_t rdsx_control_write(struct file *file, const char __user *from, size_t len,
				  loff_t *position)
{
	int (*control)(struct net *net, char *text) = file->private_data;
	char text[128] = {};

	if (len >= sizeof(text))
		return -EINVAL;
	if (copy_from_user(text, from, len))
		return -EFAULT;
	return control(rdsx_caller_net(), strim(text)) ?: (ssize_t)len;
}

static const struct file_operations rdsx_control_fops = {
	.owner	= THIS_MODULE,
	.open	= simple_open,
	.write	= rdsx_control_write,
};

/* Creates rdsx/ in debugfs, at module load. Failures are ignored. Sleeps. */
void __init rdsx_debugfs_init(void)
{
	struct dentry *dir = debugfs_create_dir("rdsx", NULL);

	debugfs_create_file("counters", 0444, dir, NULL, &rdsx_counters_fops);
	debugfs_create_file("conns", 0444, dir, NULL, &rdsx_conns_fops);
	debugfs_create_file("flows", 0444, dir, NULL, &rdsx_flows_fops);
	debugfs_create_file("routes", 0444, dir, NULL, &rdsx_routes_fops);
	debugfs_create_file("devices", 0444, dir, NULL, &rdsx_devices_fops);
	debugfs_create_file("addresses", 0444, dir, NULL, &rdsx_addresses_fops);
	debugfs_create_file("pools", 0444, dir, NULL, &rdsx_pools_fops);
	debugfs_create_file("paths", 0444, dir, NULL, &rdsx_path_cache_fops);
	debugfs_create_file("reset", 0200, dir, rdsx_reset, &rdsx_control_fops);
	debugfs_create_file("flush_pools", 0200, dir, rdsx_flush_pools, &rdsx_control_fops);
	debugfs_create_file("flush_paths", 0200, dir, rdsx_flush_paths, &rdsx_control_fops);
#ifdef RDSX_TEST
	rdsx_test_add_files(debugfs_create_dir("test", dir));
#endif
	rdsx_debugfs_dir = dir;
}

/* Removes rdsx/ from debugfs, and waits for reads and writes in progress. Sleeps. */
void rdsx_debugfs_exit(void)
{
	debugfs_remove(rdsx_debugfs_dir);
}
