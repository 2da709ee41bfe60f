/* SPDX-License-Identifier: GPL-2.0-only */
/* A socket's memory regions. */
#ifndef _RDSX_SOCKET_REGION_H
#define _RDSX_SOCKET_REGION_H

#include "socket/sock.h"

/**
 * struct rdsx_map_args - a region, as a program asks for it
 * @mr: its range and flags, and where to store the cookie
 * @access: what peers may do, in RDSX_ACCESS_ bits
 * @parent: the pin of the ring's buffer that has the range, or NULL
 * @port: of the socket that will get the cookie, if that is known
 */
struct rdsx_map_args {
	struct rds_get_mr_args mr;
	u8 access;
	struct rdsx_pin *parent;
	u16 port;
};

/* For the calls that take @access. Unlike those of linux/rds.h, they refuse unknown @flags. */
static inline bool rdsx_map_options_valid(u32 access, u64 flags)
{
	return access && !(access & ~RDSX_ACCESS_ALL) &&
	       !(flags & ~(u64)(RDS_RDMA_USE_ONCE | RDS_RDMA_INVALIDATE));
}

static inline bool rdsx_get_mr_args_valid(const struct rdsx_get_mr_args *args)
{
	return rdsx_map_options_valid(args->access, args->mr.flags) &&
	       !memchr_inv(args->reserved, 0, sizeof(args->reserved));
}

int rdsx_sock_limits(struct rdsx_sock *rs, const struct rdsx_conn *conn,
		     struct rdsx_mr_limits *limits);
int rdsx_sock_map(struct rdsx_sock *rs, struct rdsx_conn *conn, const struct rdsx_map_args *args,
		  u64 *cookie);
int rdsx_get_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_get_mr_for_dest(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_get_mr_with_access(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_free_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
void rdsx_sock_regions_used(struct rdsx_sock *rs, struct list_head *datagrams);
int rdsx_sock_pass_cookie(struct rdsx_sock *rs, struct rdsx_conn *conn, u64 cookie,
			  struct rdsx_envelope *envelope);
int rdsx_sock_note_key_holder(struct rdsx_sock *rs, const struct rdsx_conn *conn);
void rdsx_sock_regions_close(struct rdsx_sock *rs, bool revoked, long patience);

#endif
