/* SPDX-License-Identifier: GPL-2.0-only */
/* Issuing the RDMA of a flow's messages. All of it is under the flow's lock. */
#ifndef _RDSX_FLOW_RDMA_H
#define _RDSX_FLOW_RDMA_H

#include "flow/flow.h"

void __rdsx_rdma_run(struct rdsx_flow *flow);
void rdsx_rdma_issued(struct rdsx_flow *flow);
void rdsx_rdma_report(struct rdsx_flow *flow, struct list_head *done);
bool rdsx_rdma_use_revoked_key(struct rdsx_flow *flow, bool unacked);
bool rdsx_rdma_bulk(struct rdsx_flow *flow);

/* Whether the link's adapter can do the atomic @transfer, on the adapter that issued its key. */
static inline bool rdsx_flow_can_post_atomic(const struct rdsx_flow *flow,
					     const struct rdsx_transfer *transfer)
{
	return rdsx_link_has(flow->link,
			     transfer->masked ? RDSX_LINK_MASKED_ATOMICS : RDSX_LINK_ATOMICS) &&
	       (!(flow->session.features & RDSX_FEATURE_FRAMED) ||
		transfer->tag == flow->session.framed.peer_tag);
}

/* Posts the operations of the next message, unless a datagram is partly sent. */
static inline void rdsx_rdma_run(struct rdsx_flow *flow)
{
	if (flow->tx.nr_reqs && !flow->session.sending)
		__rdsx_rdma_run(flow);
}

#endif
