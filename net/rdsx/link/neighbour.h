/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The IP neighbour of a resolved rdma_cm address: the peer, or the gateway to it.
 * The functions need process context, and an id that outlives the call.
 */
#ifndef _RDSX_NEIGHBOUR_H
#define _RDSX_NEIGHBOUR_H

#include <rdma/rdma_cm.h>

unsigned long rdsx_neighbour_seen(const struct rdma_addr *addr);
void rdsx_neighbour_solicit(const struct rdma_addr *addr);
void rdsx_neighbour_purge(const struct rdma_addr *addr);

#endif
