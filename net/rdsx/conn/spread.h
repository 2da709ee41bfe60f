/* SPDX-License-Identifier: GPL-2.0-only */
/* Making a conn's flows, and spreading its sockets over them. Private to conn/. */
#ifndef _RDSX_CONN_SPREAD_H
#define _RDSX_CONN_SPREAD_H

#include "conn/conn.h"

void rdsx_dialer_init(struct rdsx_dialer *dialer, struct rdsx_conn *conn, u8 index);
struct rdsx_dialer *rdsx_conn_add_flow(struct rdsx_conn *conn, u8 index, u32 most);
void rdsx_conn_free_flows(struct rdsx_conn *conn);
void rdsx_conn_spread(struct rdsx_conn *conn);
void rdsx_conn_evacuate(struct rdsx_conn *conn, u8 index);

#endif
