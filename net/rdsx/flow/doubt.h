/* SPDX-License-Identifier: GPL-2.0-only */
/* What became of the RDMA of a link that has ended. All of it is under the flow's lock. */
#ifndef _RDSX_FLOW_DOUBT_H
#define _RDSX_FLOW_DOUBT_H

#include "flow/flow.h"

void rdsx_rdma_link_down(struct rdsx_flow *flow, struct list_head *done);
void rdsx_rdma_resolve(struct rdsx_flow *flow, u64 ack, bool exact, bool refused,
		       struct list_head *done);
void rdsx_rdma_give_up(struct rdsx_flow *flow, struct list_head *done);

#endif
