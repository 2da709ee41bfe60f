/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the tuned protocol share. */
#ifndef _RDSX_PROTO_TUNED_H
#define _RDSX_PROTO_TUNED_H

#include "flow/flow.h"

bool rdsx_tuned_transmit(struct rdsx_flow *flow, bool hold);
bool rdsx_tuned_send_lone(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
enum rdsx_wire_fault rdsx_tuned_receive(struct rdsx_flow *flow, struct rdsx_recv_span frame);

/* Whether a frame of @type is paid with a data credit. */
static inline bool rdsx_tuned_spends_data(u8 type)
{
	return type == RDSX_TUNED_DATA || type == RDSX_TUNED_RETURN ||
	       type == RDSX_TUNED_REQUEST || type == RDSX_TUNED_RESPONSE;
}

/* A link may close while nothing waits for it, or for news of its peer. Under the lock. */
static inline bool rdsx_tuned_may_close(struct rdsx_flow *flow)
{
	return !rdsx_flow_needs_link(flow) && !READ_ONCE(flow->rx.stalled) &&
	       !rdsx_flow_watched(flow);
}

#endif
