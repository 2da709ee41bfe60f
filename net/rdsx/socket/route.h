/* SPDX-License-Identifier: GPL-2.0-only */
/* Finding the conn for a destination. All of it is under the socket's mutex. */
#ifndef _RDSX_SOCKET_ROUTE_H
#define _RDSX_SOCKET_ROUTE_H

#include "socket/name.h"
#include "socket/sock.h"

int rdsx_send_reroute(struct rdsx_sock *rs, const struct rdsx_addr *to);
struct rdsx_conn *rdsx_send_resolve(struct rdsx_sock *rs, void *name, int len, u16 *port);
void rdsx_send_end_batch(struct rdsx_sock *rs);
void rdsx_send_drop_conn(struct rdsx_sock *rs);

/* Reads and checks the destination of @msg. */
static __always_inline int rdsx_send_destination(struct rdsx_sock *rs, const struct msghdr *msg,
						 struct rdsx_addr *to, u16 *port)
{
	const struct rdsx_addr *from;

	if (msg->msg_namelen) {
		if (rdsx_name_parse(msg->msg_name, msg->msg_namelen, to, port) ||
		    !rdsx_addr_usable(to))
			return -EINVAL;
	} else if (rs->connected) {
		*to = rs->peer;
		*port = rs->peer_port;
	} else {
		return -ENOTCONN;
	}
	if (!rs->laddr)
		return -ENOTCONN;

	from = &rs->laddr->addr;
	if (ipv6_addr_v4mapped(&to->ip) != ipv6_addr_v4mapped(&from->ip))
		return -EOPNOTSUPP;
	if (to->scope && from->scope && to->scope != from->scope)
		return -EINVAL;
	to->scope = to->scope ?: from->scope;
	return 0;
}

/* Whether rs->conn is the conn to @to. */
static __always_inline bool rdsx_send_is_routed(const struct rdsx_sock *rs,
						const struct rdsx_addr *to)
{
	const struct rdsx_conn *conn = rs->conn;

	return conn && ipv6_addr_equal(&conn->name.peer, &to->ip) && conn->name.scope == to->scope;
}

/* Makes rs->conn the conn to @to. */
static __always_inline int rdsx_send_route(struct rdsx_sock *rs, const struct rdsx_addr *to)
{
	return likely(rdsx_send_is_routed(rs, to)) ? 0 : rdsx_send_reroute(rs, to);
}

#endif
