/* SPDX-License-Identifier: GPL-2.0-only */
/* Messages that have left their socket's send buffer to wait. */
#ifndef _RDSX_SOCKET_DEFERRED_H
#define _RDSX_SOCKET_DEFERRED_H

#include "socket/sock.h"

void rdsx_deferred_init(struct rdsx_deferred *deferred);
void rdsx_send_defer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
void rdsx_send_undefer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
bool rdsx_deferred_full(struct rdsx_sock *rs, const struct rdsx_conn *conn);
u64 rdsx_deferred_charge(struct rdsx_deferred *deferred);

#endif
