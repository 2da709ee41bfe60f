/* SPDX-License-Identifier: GPL-2.0-only */
/* The tuned protocol's NO_SOCKET frames. */
#ifndef _RDSX_PROTO_NO_SOCKET_H
#define _RDSX_PROTO_NO_SOCKET_H

#include "flow/flow.h"

void rdsx_no_socket_note(struct rdsx_flow *flow, const struct list_head *datagrams);
void rdsx_no_socket_fill(struct rdsx_flow *flow, struct rdsx_frame *frame);
void rdsx_no_socket_forget(struct rdsx_flow *flow);
enum rdsx_wire_fault rdsx_no_socket_take(struct rdsx_flow *flow, const u8 *body, u32 len);

#endif
