/* SPDX-License-Identifier: GPL-2.0-only */
/* Each network namespace's state, and the opening of its rdma_net. */
#ifndef _RDSX_SOCKET_NETNS_H
#define _RDSX_SOCKET_NETNS_H

#include "socket/sock.h"

int rdsx_netns_init(const struct rdsx_net_upcalls *upcalls);
void rdsx_netns_exit(void);
int rdsx_net_use_rdma(struct rdsx_net *net, const struct rdsx_addr *addr);
void rdsx_net_unuse_rdma(struct rdsx_net *net);

#endif
