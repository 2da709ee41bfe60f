/* SPDX-License-Identifier: GPL-2.0-only */
/* A conn's state machine. Private to conn/. */
#ifndef _RDSX_CONN_DIAL_H
#define _RDSX_CONN_DIAL_H

#include "conn/conn.h"

void rdsx_dialer_init(struct rdsx_conn *conn);
int rdsx_dialer_offer(struct rdsx_conn *conn, struct rdsx_link *link);
void rdsx_dialer_retime(struct rdsx_conn *conn);

#endif
