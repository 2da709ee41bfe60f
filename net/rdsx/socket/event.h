/* SPDX-License-Identifier: GPL-2.0-only */
/* A socket's queue of events. */
#ifndef _RDSX_SOCKET_EVENT_H
#define _RDSX_SOCKET_EVENT_H

#include "socket/sock.h"

#define RDSX_EVENTS_DEFAULT	GENMASK(RDSX_EVENT_OVERFLOW, RDSX_EVENT_PEER_UP)
#define RDSX_EVENTS_KNOWN	GENMASK(RDSX_EVENT_RAIL_UP, RDSX_EVENT_PEER_UP)

void rdsx_events_peer_state(void *sock, struct rdsx_conn *conn, enum rdsx_peer_state state);
void rdsx_events_peer_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      enum rdsx_peer_state state);
void rdsx_events_rail_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      const struct in6_addr *rail_local, const struct in6_addr *rail_peer,
			      bool up);
void rdsx_events_no_socket(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			   const struct rdsx_no_socket *report);
void rdsx_events_send_failed(struct rdsx_sock *rs, const struct rdsx_conn_name *name,
			     const struct rdsx_tx_msg *message);
int rdsx_events_follow_region(struct rdsx_sock *rs, u64 cookie);
size_t rdsx_events_peek(struct rdsx_sock *rs, struct rdsx_news *news);
void rdsx_events_consume(struct rdsx_sock *rs, const struct rdsx_news *news);
int rdsx_events_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);

static inline bool rdsx_sock_wants(const struct rdsx_sock *rs, u8 event)
{
	return READ_ONCE(rs->watch.mask) & BIT(event);
}

static inline bool rdsx_sock_has_events(const struct rdsx_sock *rs)
{
	return rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_EVENT) || READ_ONCE(rs->inbox.events_lost);
}

#endif
