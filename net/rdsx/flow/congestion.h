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
bool __rdsx_flow_congested(struct rdsx_flow *flow, u16 port);

/* Whether the peer has said that @port is congested. Not under the flow's lock. */
static inline bool rdsx_flow_congested(struct rdsx_flow *flow, u16 port)
{
	return unlikely(READ_ONCE(flow->congested_words)) && __rdsx_flow_congested(flow, port);
}

#endif
