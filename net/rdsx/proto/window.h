/* SPDX-License-Identifier: GPL-2.0-only */
/* The receive window of the tuned protocol. For the poller, or between sessions the work item. */
#ifndef _RDSX_PROTO_WINDOW_H
#define _RDSX_PROTO_WINDOW_H

#include "flow/flow.h"

void rdsx_window_set(struct rdsx_flow *flow, u32 receives);
void rdsx_window_refill(struct rdsx_flow *flow);

#endif
