/* SPDX-License-Identifier: GPL-2.0-only */
/* The settings under net.rds, described in Documentation/settings.md. */
#ifndef _RDSX_SYSCTL_H
#define _RDSX_SYSCTL_H

#include <linux/compiler.h>
#include <linux/notifier.h>

struct rdsx_settings {
	unsigned int reconnect_min_delay_ms;
	unsigned int reconnect_max_delay_ms;
	unsigned int connect_timeout_ms;
	unsigned int handshake_timeout_ms;
	unsigned int heartbeat_interval_ms;
	unsigned int heartbeat_timeout_ms;
	unsigned int idle_timeout_ms;
	unsigned int rail_timeout_ms;
	unsigned int rail_failback_ms;
	unsigned int flows;
	unsigned int max_window_bytes;
	unsigned int max_connections;
	unsigned int user_share_percent;
	unsigned int max_unacked_packets;
	unsigned int max_unacked_bytes;
	unsigned int close_linger_ms;
	unsigned int close_linger_bytes;
	unsigned int recv_overrun_bytes;
	unsigned int ping_enable;
	unsigned int ack_timeout_ms;
	unsigned int max_send_wr;
	unsigned int max_recv_wr;
	unsigned int max_unsignaled_wr;
	unsigned int mr_mode;
	unsigned int mr_max;
	unsigned int mr_invalidate_timeout_ms;
	unsigned int mr_register_timeout_ms;
	unsigned int mr_grace_ms;
	unsigned int max_recv_allocation;
	unsigned int flow_control;
};

extern struct rdsx_settings rdsx_settings;
/* Called when a setting that a conn's deadlines or routes come from has been written. */
extern struct blocking_notifier_head rdsx_times_changed;

#define rdsx_setting(name)		READ_ONCE(rdsx_settings.name)
#define rdsx_setting_jiffies(name)	msecs_to_jiffies(rdsx_setting(name))

int rdsx_sysctl_init(void);
void rdsx_sysctl_exit(void);

#endif
