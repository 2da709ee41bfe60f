/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables of a namespace's addresses and conns. Private to conn/. */
#ifndef _RDSX_CONN_TABLE_H
#define _RDSX_CONN_TABLE_H

#include "conn/conn.h"

struct rdsx_conn *rdsx_conn_alloc(void);
void rdsx_conn_free(struct rdsx_conn *conn);
int rdsx_tables_init(struct rdsx_net *net);
void rdsx_tables_destroy(struct rdsx_net *net);
struct rdsx_laddr *rdsx_laddr_find_rcu(struct rdsx_net *net, const struct rdsx_addr *addr);
int rdsx_conn_insert(struct rdsx_conn *conn);
void rdsx_conn_remove(struct rdsx_conn *conn);

#endif
