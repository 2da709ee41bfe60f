/* SPDX-License-Identifier: GPL-2.0-only */
/* All ports and cached paths of a namespace, for netlink and debugfs. */
#ifndef _RDSX_DEVICE_INSPECT_H
#define _RDSX_DEVICE_INSPECT_H

#include "device/device.h"

struct rdsx_port_report {
	u64 device_serial;
	const char *device;
	u32 port;
	const char *fabric;
	const char *state;
	u32 mtu;
	u32 max_wr;
	u32 max_sge;
	u32 region_pages;
};

typedef void (*rdsx_port_report_fn)(void *arg, const struct rdsx_port_report *port);
typedef void (*rdsx_path_report_fn)(void *arg, const struct rdsx_path_report *path);

void rdsx_ports_report(struct net *net, rdsx_port_report_fn visit, void *arg);
void rdsx_paths_report(struct net *net, rdsx_path_report_fn visit, void *arg);
void rdsx_paths_flush_all(struct net *net);

#endif
