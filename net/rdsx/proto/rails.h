/* SPDX-License-Identifier: GPL-2.0-only */
/* The tuned protocol's frames for rails: ADDRESSES and MOVE. */
#ifndef _RDSX_PROTO_RAILS_H
#define _RDSX_PROTO_RAILS_H

#include "flow/flow.h"

u8 rdsx_rails_next_type(struct rdsx_flow *flow);
void rdsx_rails_fill(struct rdsx_flow *flow, struct rdsx_frame *frame, u8 type);
enum rdsx_wire_fault rdsx_rails_take(struct rdsx_flow *flow, u8 type, const u8 *body, u32 len);
void rdsx_rails_end(struct rdsx_flow *flow);

#endif
