// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sysctl.h>
#include <net/net_namespace.h>

#include "mr/mr.h"
#include "networks.h"

#define RDSX_HOUR_MS	(3600 * MSEC_PER_SEC)

struct rdsx_settings rdsx_settings __read_mostly = {
	.reconnect_min_delay_ms	= DIV_ROUND_UP(MSEC_PER_SEC, HZ),
	.reconnect_max_delay_ms	= 1000,
	.connect_timeout_ms	= 5000,
	.handshake_timeout_ms	= 1000,
	.heartbeat_interval_ms	= 1000,
	.heartbeat_timeout_ms	= 3000,
	.idle_timeout_ms	= 300000,
	.rail_timeout_ms	= 200,
	.rail_failback_ms	= 5000,
	.max_window_bytes	= SZ_4M,
	.max_connections	= 16384,
	.user_share_percent	= 50,
	.max_unacked_packets	= 8,
	.max_unacked_bytes	= SZ_16M,
	.close_linger_ms	= 30000,
	.close_linger_bytes	= SZ_64M,
	.recv_overrun_bytes	= SZ_4M,
	.ping_enable		= 1,
	.ack_timeout_ms		= 1000,
	.max_send_wr		= 256,
	.max_recv_wr		= 1024,
	.max_unsignaled_wr	= 16,
	.mr_mode		= RDSX_MR_FRMR,
	.mr_max			= 16384,
	.mr_invalidate_timeout_ms = 10,
	.mr_register_timeout_ms	= 1000,
	.mr_grace_ms		= 100,
};

BLOCKING_NOTIFIER_HEAD(rdsx_times_changed);

static int rdsx_time_handler(rdsx_ctl_table *table, int write, void *buffer, size_t *len,
			     loff_t *position)
{
	int err = proc_douintvec_minmax(table, write, buffer, len, position);

	if (write && !err)
		blocking_notifier_call_chain(&rdsx_times_changed, 0, NULL);
	return err;
}

/* A list is written whole, in one call. */
static int rdsx_networks_handler(rdsx_ctl_table *table, int write, void *buffer, size_t *len,
				 loff_t *position)
{
	struct ctl_table text = { .maxlen = RDSX_NETWORKS_TEXT };
	int err;

	if (write && (*position || *len >= RDSX_NETWORKS_TEXT || memchr(buffer, 0, *len)))
		return -EINVAL;
	text.data = kzalloc(RDSX_NETWORKS_TEXT, GFP_KERNEL);
	if (!text.data)
		return -ENOMEM;

	if (write) {
		err = rdsx_networks_parse(table->data, memcpy(text.data, buffer, *len));
		*position += *len;
	} else {
		rdsx_networks_print(table->data, text.data);
		err = proc_dostring(&text, write, buffer, len, position);
	}
	kfree(text.data);
	if (write && !err)
		blocking_notifier_call_chain(&rdsx_times_changed, 0, NULL);
	return err;
}

#define RDSX_SYSCTL_NETWORKS(name, networks) \
	{ .procname = name, .data = networks, .mode = 0644, .proc_handler = rdsx_networks_handler }

#define __RDSX_SYSCTL(name, least, most, handler) {	\
	.procname	= #name,			\
	.data		= &rdsx_settings.name,		\
	.maxlen		= sizeof(unsigned int),		\
	.mode		= 0644,				\
	.proc_handler	= handler,			\
	.extra1		= &(unsigned int){ least },	\
	.extra2		= &(unsigned int){ most },	\
}

#define RDSX_SYSCTL(name, least, most)	__RDSX_SYSCTL(name, least, most, proc_douintvec_minmax)
#define RDSX_SYSCTL_TIME(name, least)	__RDSX_SYSCTL(name, least, RDSX_HOUR_MS, rdsx_time_handler)

static struct ctl_table rdsx_sysctls[] = {
	RDSX_SYSCTL_TIME(reconnect_min_delay_ms, 1),
	RDSX_SYSCTL_TIME(reconnect_max_delay_ms, 1),
	RDSX_SYSCTL_TIME(connect_timeout_ms, 100),
	RDSX_SYSCTL_TIME(handshake_timeout_ms, 10),
	RDSX_SYSCTL_TIME(heartbeat_interval_ms, 0),
	RDSX_SYSCTL_TIME(heartbeat_timeout_ms, 10),
	RDSX_SYSCTL(idle_timeout_ms, 0, INT_MAX),
	RDSX_SYSCTL_NETWORKS("rails", &rdsx_rail_networks),
	RDSX_SYSCTL_NETWORKS("drained_rails", &rdsx_drained_networks),
	RDSX_SYSCTL(rail_timeout_ms, 10, RDSX_HOUR_MS),
	RDSX_SYSCTL(rail_failback_ms, 0, RDSX_HOUR_MS),
	RDSX_SYSCTL(flows, 1, RDSX_FLOWS_MAX),
	RDSX_SYSCTL(max_window_bytes, SZ_1M, SZ_128M),
	RDSX_SYSCTL(max_connections, 1, SZ_1M),
	RDSX_SYSCTL(user_share_percent, 1, 100),
	RDSX_SYSCTL(max_unacked_packets, 0, INT_MAX),
	RDSX_SYSCTL(max_unacked_bytes, 0, INT_MAX),
	RDSX_SYSCTL(close_linger_ms, 0, RDSX_HOUR_MS),
	RDSX_SYSCTL(close_linger_bytes, 0, INT_MAX),
	RDSX_SYSCTL(recv_overrun_bytes, SZ_64K, SZ_1G),
	RDSX_SYSCTL(ping_enable, 0, 1),
	RDSX_SYSCTL_TABLE_END
};

static int rdsx_mr_mode_handler(rdsx_ctl_table *table, int write, void *buffer, size_t *len,
				loff_t *position)
{
	static const char * const names[] = { [RDSX_MR_FRMR] = "frmr", [RDSX_MR_FMR] = "fmr" };
	char name[8];
	struct ctl_table text = { .data = name, .maxlen = sizeof(name) };
	int ret;

	strscpy(name, names[rdsx_setting(mr_mode)], sizeof(name));
	ret = proc_dostring(&text, write, buffer, len, position);
	if (ret || !write)
		return ret;

	ret = sysfs_match_string(names, name);
	if (ret < 0)
		return ret;
	WRITE_ONCE(rdsx_settings.mr_mode, ret);
	return 0;
}

static struct ctl_table rdsx_ib_sysctls[] = {
	RDSX_SYSCTL(ack_timeout_ms, 1, 60000),
	RDSX_SYSCTL(max_send_wr, 1, SZ_64K),
	RDSX_SYSCTL(max_recv_wr, 1, SZ_64K),
	RDSX_SYSCTL(max_unsignaled_wr, 1, 64),
	{ .procname = "mr_mode", .mode = 0644, .proc_handler = rdsx_mr_mode_handler },
	RDSX_SYSCTL(mr_max, 1, SZ_1M),
	RDSX_SYSCTL(mr_invalidate_timeout_ms, 1, 60000),
	RDSX_SYSCTL(mr_register_timeout_ms, 1, 60000),
	RDSX_SYSCTL(mr_grace_ms, 0, 60000),
	/* These two do nothing, and exist so that an in-tree sysctl.conf loads. */
	RDSX_SYSCTL(max_recv_allocation, 0, UINT_MAX),
	RDSX_SYSCTL(flow_control, 0, 1),
	RDSX_SYSCTL_TABLE_END
};

static struct ctl_table_header *rdsx_sysctl_header, *rdsx_ib_sysctl_header;

/* Registers net.rds and net.rds.ib in init_net, at module load. Sleeps. Returns 0 or -ENOMEM. */
int __init rdsx_sysctl_init(void)
{
	/* More flows than CPUs could not run side by side. */
	rdsx_settings.flows = min(num_online_cpus(), 8U);
	rdsx_settings.max_recv_allocation = totalram_pages() / 3 * (PAGE_SIZE / SZ_4K);

	rdsx_sysctl_header = register_net_sysctl(&init_net, "net/rds", rdsx_sysctls);
	if (!rdsx_sysctl_header)
		return -ENOMEM;

	rdsx_ib_sysctl_header = register_net_sysctl(&init_net, "net/rds/ib", rdsx_ib_sysctls);
	if (!rdsx_ib_sysctl_header) {
		unregister_net_sysctl_table(rdsx_sysctl_header);
		return -ENOMEM;
	}
	return 0;
}

/* Unregisters the sysctls. Sleeps until their running handlers have returned. */
void rdsx_sysctl_exit(void)
{
	unregister_net_sysctl_table(rdsx_ib_sysctl_header);
	unregister_net_sysctl_table(rdsx_sysctl_header);
}
