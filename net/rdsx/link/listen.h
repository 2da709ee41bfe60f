/* SPDX-License-Identifier: GPL-2.0-only */
/* The listener of one local address, for scan.c. */
#ifndef _RDSX_LINK_LISTEN_H
#define _RDSX_LINK_LISTEN_H

#include <rdma/rdma_cm.h>

#include "device/device.h"
#include "link/rdma_net.h"

/**
 * struct rdsx_listener - a local address
 * @node: in its rdma_net's list
 * @scan_node: in its list of stopped listeners or of samples, or in none
 * @by_addr: in its rdma_net's tree
 * @rdma: the rdma_net that owns it
 * @addr: the address
 * @ifindex: its interface
 * @present: the full scan under way has seen it
 * @unbound: when last asked, no port had the address
 * @stale: @id must be made anew
 * @id: NULL unless we listen
 * @error: why @id could not be made to listen, or 0
 * @user: the claim on @id's adapter
 */
struct rdsx_listener {
	struct list_head node;
	struct list_head scan_node;
	struct rb_node by_addr;
	struct rdsx_rdma_net *rdma;
	struct rdsx_addr addr;
	int ifindex;
	bool present;
	bool unbound;
	bool stale;
	struct rdma_cm_id *id;
	int error;
	struct rdsx_device_user user;
};

struct rdsx_listener *rdsx_listener_find(struct rdsx_rdma_net *rdma,
					 const struct rdsx_ifaddr *ifaddr);
struct rdsx_listener *rdsx_listener_create(struct rdsx_rdma_net *rdma,
					   const struct rdsx_ifaddr *ifaddr);
int rdsx_listener_start(struct rdsx_listener *listener);
bool rdsx_listener_moved(struct rdsx_listener *listener);
void rdsx_listener_stop(struct rdsx_listener *listener);
void rdsx_listener_free(struct rdsx_listener *listener);

#endif
