// SPDX-License-Identifier: GPL-2.0-only
#include "device/inspect.h"

struct rdsx_device_walk {
	rdsx_port_report_fn visit_port;
	rdsx_path_report_fn visit_path;
	void *arg;
};

static const char *rdsx_fabric_name(const struct ib_device *ib, u32 port)
{
	if (rdma_protocol_iwarp(ib, port))
		return "iwarp";
	return rdma_protocol_roce(ib, port) ? "roce" : "infiniband";
}

static void rdsx_device_report_ports(struct rdsx_device *device, void *arg)
{
	const struct rdsx_device_walk *walk = arg;
	struct ib_device *ib = device->ib;
	struct rdsx_port_report report = {
		.device_serial = device->serial,
		.device = ib->name,
		.max_wr = device->attr.max_qp_wr,
		.max_sge = device->attr.max_send_sge,
		.region_pages = device->attr.max_fast_reg_page_list_len,
	};
	struct ib_port_attr attr;
	u32 port;

	rdma_for_each_port(ib, port) {
		if (ib_query_port(ib, port, &attr))
			attr = (struct ib_port_attr){};
		report.port = port;
		report.fabric = rdsx_fabric_name(ib, port);
		report.state = attr.state == IB_PORT_ACTIVE ? "active" : "down";
		report.mtu = max(ib_mtu_enum_to_int(attr.active_mtu), 0);
		walk->visit_port(walk->arg, &report);
	}
}

/* Calls @visit for each port of each adapter that @net uses. Sleeps. */
void rdsx_ports_report(struct net *net, rdsx_port_report_fn visit, void *arg)
{
	struct rdsx_device_walk walk = { .visit_port = visit, .arg = arg };

	rdsx_devices_visit(net, rdsx_device_report_ports, &walk);
}

static void rdsx_device_report_paths(struct rdsx_device *device, void *arg)
{
	const struct rdsx_device_walk *walk = arg;

	rdsx_paths_describe(&device->paths, device->serial, walk->visit_path, walk->arg);
}

/* Calls @visit for each path record of @net, under the mutex of its cache. Sleeps. */
void rdsx_paths_report(struct net *net, rdsx_path_report_fn visit, void *arg)
{
	struct rdsx_device_walk walk = { .visit_path = visit, .arg = arg };

	rdsx_devices_visit(net, rdsx_device_report_paths, &walk);
}

static void rdsx_device_flush_paths(struct rdsx_device *device, void *unused)
{
	rdsx_paths_flush(&device->paths);
}

/* Empties the path caches of @net. Sleeps. */
void rdsx_paths_flush_all(struct net *net)
{
	rdsx_devices_visit(net, rdsx_device_flush_paths, NULL);
}
