// SPDX-License-Identifier: GPL-2.0-only
/* The files under rdsx/ in debugfs. They show the initial network namespace. */
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "conn/inspect.h"
#include "debugfs.h"
#include "device/verbs.h"
#include "socket/socket.h"

static struct dentry *rdsx_debugfs_dir;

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

static void rdsx_show_conn(void *file, const struct rdsx_conn_report *conn)
{
	rdsx_show_ip(file, "local", &conn->name.local);
	rdsx_show_ip(file, "peer", &conn->name.peer);
	seq_printf(file, "tos=%u state=%s protocol=%s ", conn->name.tos, conn->state,
		   conn->protocol);
	seq_printf(file, "next_tx=%llu next_rx=%llu backlog=%zu unacked=%zu ", conn->next_tx,
		   conn->next_rx, conn->backlog, conn->unacked);
	seq_printf(file, "credits=%u window=%u stalled=%d last_failure=%s\n", conn->credits,
		   conn->window, conn->stalled, conn->last_failure);
}

static int rdsx_conns_show(struct seq_file *file, void *unused)
{
	rdsx_node_report_conns(file->private, rdsx_show_conn, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_conns);

static int rdsx_pools_show(struct seq_file *file, void *unused)
{
	rdsx_mr_pools_show(file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_pools);

static int rdsx_path_cache_show(struct seq_file *file, void *unused)
{
	rdsx_devices_show_paths(file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_path_cache);

static int rdsx_reset_set(void *node, u64 unused)
{
	rdsx_node_reset(node, NULL);
	rdsx_mr_pools_reset();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(rdsx_reset_fops, NULL, rdsx_reset_set, "%llu\n");

#ifdef RDSX_TEST
static void __init rdsx_debugfs_add_switches(struct dentry *dir)
{
	debugfs_create_u32("hold_invalidation_us", 0600, dir, &rdsx_hold_invalidation_us);
	debugfs_create_bool("cache_all_paths", 0600, dir, &rdsx_cache_all_paths);
	debugfs_create_atomic_t("fail_nth_verb", 0600, dir, &rdsx_verbs_fail_nth);
}
#endif

void __init rdsx_debugfs_init(void)
{
	struct rdsx_node *node = &rdsx_net(&init_net)->node;
	struct dentry *dir = debugfs_create_dir("rdsx", NULL);

	debugfs_create_file("counters", 0444, dir, NULL, &rdsx_counters_fops);
	debugfs_create_file("conns", 0444, dir, node, &rdsx_conns_fops);
	debugfs_create_file("pools", 0444, dir, NULL, &rdsx_pools_fops);
	debugfs_create_file("paths", 0444, dir, NULL, &rdsx_path_cache_fops);
	debugfs_create_file_unsafe("reset", 0200, dir, node, &rdsx_reset_fops);
#ifdef RDSX_TEST
	rdsx_debugfs_add_switches(debugfs_create_dir("test", dir));
#endif
	rdsx_debugfs_dir = dir;
}

void rdsx_debugfs_exit(void)
{
	debugfs_remove(rdsx_debugfs_dir);
}
