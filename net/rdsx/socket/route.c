// SPDX-License-Identifier: GPL-2.0-only
/* Finding the conn for a destination. A socket keeps the one that it last sent on. */
#include "socket/name.h"
#include "socket/route.h"

/* Sends what the conn is holding for the rest of a sendmmsg. Under the mutex, or at close. */
void rdsx_send_end_batch(struct rdsx_sock *rs)
{
	if (rs->batching)
		rdsx_flow_flush(rdsx_sock_flow(rs, rs->conn));
	rs->batching = false;
}

/* Lets go of the conn that was last sent on. Under the mutex, or at close. */
void rdsx_send_drop_conn(struct rdsx_sock *rs)
{
	rdsx_send_end_batch(rs);
	if (!rs->conn)
		return;
	rdsx_conn_put(rs->conn);
	rs->conn = NULL;
}

/*
 * Slow path of rdsx_send_route(): finds or creates the conn to @to, and holds it in rs->conn.
 * Under the socket's mutex; sleeps.
 */
int rdsx_send_reroute(struct rdsx_sock *rs, const struct rdsx_addr *to)
{
	struct rdsx_conn_name name;
	struct rdsx_conn *conn;

	if (rs->transport == RDSX_TRANS_LOOPBACK && !rdsx_addr_is_local(sock_net(&rs->sk), to))
		return -ENETUNREACH;
	name = (struct rdsx_conn_name){ rs->laddr->addr.ip, to->ip, to->scope, rs->tos };
	conn = rdsx_conn_get(rs->laddr, &name, rs->sender.user);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	if (rdsx_sender_add_conn(&rs->sender, conn, READ_ONCE(rs->inbox.heard_on))) {
		rdsx_conn_put(conn);
		return -ENOMEM;
	}

	rdsx_send_drop_conn(rs);
	rs->conn = conn;
	return 0;
}

/* The conn that a send to @name would take, referenced, or its error. Under the mutex. */
struct rdsx_conn *rdsx_send_resolve(struct rdsx_sock *rs, void *name, int len, u16 *port)
{
	struct msghdr msg = { .msg_name = name, .msg_namelen = len };
	struct rdsx_addr to;
	int err;

	err = rdsx_send_destination(rs, &msg, &to, port) ?: rdsx_send_route(rs, &to);
	return err ? ERR_PTR(err) : rdsx_conn_hold(rs->conn);
}
