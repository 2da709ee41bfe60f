/* SPDX-License-Identifier: GPL-2.0-only */
/* The tuned protocol's REQUEST and RESPONSE frames. */
#ifndef _RDSX_PROTO_FRAMED_H
#define _RDSX_PROTO_FRAMED_H

#include "flow/flow.h"

u8 rdsx_framed_next_type(const struct rdsx_flow *flow, u8 type);
void rdsx_framed_fill(struct rdsx_flow *flow, struct rdsx_frame *frame, u8 type);
enum rdsx_wire_fault rdsx_framed_take(struct rdsx_flow *flow, u8 type, const u8 *body, u32 len);
void rdsx_framed_end(struct rdsx_flow *flow);

#endif
