/* SPDX-License-Identifier: GPL-2.0-only */
/* Congestion maps: our own, one for each local address, and each peer's. */
#ifndef _RDSX_FLOW_CONGESTION_H
#define _RDSX_FLOW_CONGESTION_H

#include "flow/flow.h"

void rdsx_laddr_mark_port(struct rdsx_laddr *laddr, u16 port, bool congested);
void rdsx_laddr_announce(struct rdsx_laddr *laddr, u16 port, bool congested);
void rdsx_laddr_announce_work(struct work_struct *work);
void rdsx_laddr_resume(struct rdsx_laddr *laddr);
int rdsx_laddr_add_flow(struct rdsx_flow *flow);
void rdsx_laddr_remove_flow(struct rdsx_flow *flow);

int rdsx_peer_map_replace(struct rdsx_flow *flow, u16 first, u16 end,
			  u64 (*word)(void *source, u16 index), void *source);
void rdsx_peer_map_provide(struct rdsx_flow *flow);
void rdsx_peer_map_clear(struct rdsx_flow *flow);
u64 rdsx_set_congested_ports(const struct rdsx_flow_set *set, u16 word);

/* Whether the peer has said, on any flow, that @port is congested. Needs no lock. */
static inline bool rdsx_set_congested(const struct rdsx_flow_set *set, u16 port)
{
	return unlikely(READ_ONCE(set->congested)) &&
	       (rdsx_set_congested_ports(set, port / 64) & BIT_ULL(port % 64));
}

#endif
