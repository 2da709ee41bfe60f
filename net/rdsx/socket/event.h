/* SPDX-License-Identifier: GPL-2.0-only */
/* RDSX_PEER_EVENTS. */
#ifndef _RDSX_SOCKET_EVENT_H
#define _RDSX_SOCKET_EVENT_H

#include "socket/sock.h"

int rdsx_events_enable(struct rdsx_sock *rs, bool on);
void rdsx_events_peer_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      enum rdsx_peer_state state);
void rdsx_events_send_failed(struct rdsx_sock *rs, const struct rdsx_conn_name *name,
			     const struct rdsx_tx_msg *message);
int rdsx_events_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);
void rdsx_events_close(struct rdsx_sock *rs);

static inline bool rdsx_sock_has_events(const struct rdsx_sock *rs)
{
	return rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_EVENT) || READ_ONCE(rs->inbox.events_lost);
}

#endif
