/* SPDX-License-Identifier: GPL-2.0-only */
/* Issuing the RDMA of a flow's messages. All of it is under the flow's lock. */
#ifndef _RDSX_FLOW_RDMA_H
#define _RDSX_FLOW_RDMA_H

#include "flow/flow.h"

void __rdsx_rdma_run(struct rdsx_flow *flow);
void rdsx_rdma_report(struct rdsx_flow *flow);
bool rdsx_rdma_use_revoked_key(struct rdsx_flow *flow, bool unacked);
bool rdsx_rdma_bulk(struct rdsx_flow *flow);

/* Posts the operations of the next message, unless a datagram is partly sent. */
static inline void rdsx_rdma_run(struct rdsx_flow *flow)
{
	if (flow->tx.nr_reqs && !flow->session.sending)
		__rdsx_rdma_run(flow);
}

#endif
