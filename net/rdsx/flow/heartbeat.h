/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether the peer of a link is still there. For the work item of the flow's conn. */
#ifndef _RDSX_FLOW_HEARTBEAT_H
#define _RDSX_FLOW_HEARTBEAT_H

#include "flow/flow.h"

u32 rdsx_beat_ms(void);
void rdsx_flow_beat(struct rdsx_flow *flow);
void rdsx_flow_nudge(struct rdsx_flow *flow);
bool rdsx_flow_challenge(struct rdsx_flow *flow);
void rdsx_flow_idle(struct rdsx_flow *flow);

#endif
