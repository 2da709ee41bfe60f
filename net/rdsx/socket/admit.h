/* SPDX-License-Identifier: GPL-2.0-only */
/* The one way in which a send is admitted and booked, for sendmsg and the shared ring alike. */
#ifndef _RDSX_SOCKET_ADMIT_H
#define _RDSX_SOCKET_ADMIT_H

#include "socket/charge.h"
#include "socket/congestion.h"
#include "socket/deferred.h"

/* Whether a send of @rs to @port of @conn's peer has to wait for that destination. */
static inline bool rdsx_send_congested(struct rdsx_sock *rs, struct rdsx_conn *conn, u16 port)
{
	return rdsx_conn_congested(conn, port) ||
	       (unlikely(READ_ONCE(rdsx_sock_flow(rs, conn)->tx.peer_down)) &&
		rdsx_deferred_full(rs, conn));
}

/*
 * Whether @rs may send to @port of @conn's peer now. Returns 0; -ENOBUFS if that destination is
 * congested, having asked to hear when it clears, by a wake-up if the caller will @sleep; or
 * -EAGAIN if the send buffer is full. Under the socket's mutex.
 */
static __always_inline int rdsx_send_admit(struct rdsx_sock *rs, struct rdsx_conn *conn, u16 port,
					   bool sleep)
{
	if (unlikely(rdsx_send_congested(rs, conn, port))) {
		rdsx_port_watch(rs, port, sleep);
		if (rdsx_send_congested(rs, conn, port))
			return -ENOBUFS;
	}
	return likely(rdsx_sock_writable(rs)) ? 0 : -EAGAIN;
}

/* Books a finished @message, of which @zcopy_len bytes were not copied. A flow must get it next. */
static inline void rdsx_send_accept(struct rdsx_sock *rs, struct rdsx_tx_msg *message,
				    u32 zcopy_len)
{
	rdsx_count_add(copy_from_user, message->envelope.len - zcopy_len);
	if (zcopy_len)
		rdsx_net_count_add(rdsx_sock_net(rs), send_zerocopy_bytes, zcopy_len);
	rdsx_send_charge(rs, message);
}

#endif
