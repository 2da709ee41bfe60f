// SPDX-License-Identifier: GPL-2.0-only
/* Reliable Datagram Sockets over InfiniBand, RoCE and iWARP: loading and unloading. */
#include <linux/module.h>

#include "debugfs.h"
#include "device/device.h"
#include "netlink/family.h"
#include "socket/netns.h"
#include "socket/socket.h"
#include "socket/upcalls.h"

struct workqueue_struct *rdsx_wq __ro_after_init;
struct workqueue_struct *rdsx_close_wq __ro_after_init;
struct workqueue_struct *rdsx_routes_wq __ro_after_init;
atomic64_t rdsx_last_serial;

static int __init rdsx_init(void)
{
	int err;

	err = rdsx_sockets_init();
	if (err)
		return err;

	rdsx_pins_init();
	rdsx_wq = alloc_workqueue("rdsx", WQ_UNBOUND, 0);
	if (!rdsx_wq) {
		err = -ENOMEM;
		goto exit_sockets;
	}
	rdsx_close_wq = alloc_workqueue("rdsx-close", WQ_UNBOUND, WQ_UNBOUND_MAX_ACTIVE);
	if (!rdsx_close_wq) {
		err = -ENOMEM;
		goto destroy_wq;
	}
	rdsx_routes_wq = alloc_workqueue("rdsx-routes", WQ_UNBOUND, 0);
	if (!rdsx_routes_wq) {
		err = -ENOMEM;
		goto destroy_close_wq;
	}
	err = rdsx_trimming_init();
	if (err)
		goto destroy_routes_wq;
	err = rdsx_devices_init(rdsx_rdma_nets_rescan);
	if (err)
		goto exit_trimming;
	err = rdsx_rdma_nets_init();
	if (err)
		goto exit_devices;
	err = rdsx_conns_init();
	if (err)
		goto exit_rdma;
	err = rdsx_netns_init(&rdsx_socket_upcalls);
	if (err)
		goto exit_conns;
	err = rdsx_sysctl_init();
	if (err)
		goto exit_netns;
	err = rdsx_nl_init();
	if (err)
		goto exit_sysctl;

	/*
	 * A load that fails frees the module, whoever holds it. So no step may fail once a program
	 * may have a socket, an unfinished dump or an open file.
	 */
	err = rdsx_test_fail_load() ?: rdsx_family_register();
	rdsx_nl_end_load(err);
	if (!err) {
		rdsx_debugfs_init();
		return 0;
	}

	rdsx_nl_exit();
exit_sysctl:
	rdsx_sysctl_exit();
exit_netns:
	rdsx_netns_exit();
exit_conns:
	rdsx_conns_exit();
exit_rdma:
	rdsx_rdma_nets_exit();
exit_devices:
	rdsx_devices_exit();
exit_trimming:
	rdsx_pins_flush();
	rdsx_trimming_exit();
destroy_routes_wq:
	destroy_workqueue(rdsx_routes_wq);
destroy_close_wq:
	destroy_workqueue(rdsx_close_wq);
destroy_wq:
	destroy_workqueue(rdsx_wq);
exit_sockets:
	rdsx_sockets_exit();
	return err;
}

static void __exit rdsx_exit(void)
{
	rdsx_family_unregister();
	rdsx_debugfs_exit();
	rdsx_nl_exit();
	rdsx_sysctl_exit();
	rdsx_netns_exit();
	rdsx_conns_exit();
	rdsx_rdma_nets_exit();
	rdsx_devices_exit();
	rdsx_mr_pools_exit();
	rdsx_pins_flush();
	rdsx_trimming_exit();
	destroy_workqueue(rdsx_routes_wq);
	destroy_workqueue(rdsx_close_wq);
	destroy_workqueue(rdsx_wq);
	rdsx_sockets_exit();
}

module_init(rdsx_init);
module_exit(rdsx_exit);

MODULE_DESCRIPTION("Reliable Datagram Sockets over InfiniBand, RoCE and iWARP");
MODULE_LICENSE("GPL");
