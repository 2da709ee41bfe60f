/* SPDX-License-Identifier: GPL-2.0-only */
/* A socket's memory regions. */
#ifndef _RDSX_SOCKET_REGION_H
#define _RDSX_SOCKET_REGION_H

#include "socket/sock.h"

struct rdsx_mr_pool *rdsx_sock_pool(struct rdsx_sock *rs);
int rdsx_sock_map(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, struct rdsx_conn *conn,
		  const struct rds_get_mr_args *args, u64 *cookie);
int rdsx_get_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_get_mr_for_dest(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_free_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
void rdsx_sock_regions_used(struct rdsx_sock *rs, struct list_head *datagrams);
int rdsx_sock_pass_cookie(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, struct rdsx_conn *conn,
			  u64 cookie, struct rdsx_envelope *envelope);
int rdsx_sock_note_key_holder(struct rdsx_sock *rs, const struct rdsx_conn *conn);
void rdsx_sock_regions_close(struct rdsx_sock *rs, bool revoked, long patience);

#endif
