/* SPDX-License-Identifier: GPL-2.0-only */
/* The end of a conn. Private to conn/. */
#ifndef _RDSX_CONN_FORGET_H
#define _RDSX_CONN_FORGET_H

#include "conn/conn.h"

void rdsx_conn_set_linkless(struct rdsx_conn *conn, bool linkless);
bool rdsx_conn_is_idle(struct rdsx_conn *conn);
bool rdsx_conn_expire(struct rdsx_conn *conn);
bool rdsx_net_evict_for(struct rdsx_net *net, struct rdsx_user *user);
int rdsx_conn_recall_tombstone(struct rdsx_conn *conn);
void rdsx_conn_drop_tombstone(struct rdsx_conn *conn);
void rdsx_tombstones_trim(struct rdsx_net *net, u32 most);

#endif
