/* SPDX-License-Identifier: GPL-2.0-only */
/* Receiving on a flow. */
#ifndef _RDSX_FLOW_RX_H
#define _RDSX_FLOW_RX_H

#include "flow/flow.h"

void rdsx_flow_busy_poll(struct rdsx_flow *flow);
void rdsx_rx_begin_session(struct rdsx_flow *flow);
void rdsx_rx_end_session(struct rdsx_flow *flow, u32 epilogue);
void rdsx_rx_trim(struct rdsx_flow *flow);

/* From the link. */
void rdsx_rx_frame(struct rdsx_link *link, struct rdsx_recv_buf *buf, u32 len);
bool rdsx_rx_polled(struct rdsx_link *link);

/* For the protocols, in the poller and without the flow's lock. */
void rdsx_rx_break(struct rdsx_flow *flow, enum rdsx_failure why);
enum rdsx_wire_fault rdsx_rx_take_ack(struct rdsx_flow *flow, u64 ack);
void rdsx_rx_begin(struct rdsx_flow *flow, bool duplicate);
void rdsx_rx_payload(struct rdsx_flow *flow, struct rdsx_recv_span span);
bool rdsx_rx_take_whole(struct rdsx_flow *flow, const u8 *payload, u32 len);

#endif
