/* SPDX-License-Identifier: GPL-2.0-only */
/* A socket's unread datagrams. */
#ifndef _RDSX_SOCKET_INBOX_H
#define _RDSX_SOCKET_INBOX_H

#include "socket/sock.h"

void rdsx_inbox_init(struct rdsx_inbox *inbox);
enum rdsx_verdict rdsx_inbox_deliver(struct rdsx_laddr *laddr, u16 port,
				     struct list_head *datagrams, struct rdsx_source *source);
void rdsx_inbox_wake_readers(void);
void rdsx_inbox_consume(struct rdsx_sock *rs, struct rdsx_rx_msg *datagram);
void rdsx_inbox_account(struct rdsx_sock *rs);
u32 rdsx_inbox_take(struct rdsx_sock *rs, struct list_head *datagrams, u32 most);
void rdsx_inbox_recycle(struct rdsx_sock *rs, struct list_head *datagrams);
void rdsx_inbox_close(struct rdsx_sock *rs);

/* The oldest datagram, which stays for as long as the caller holds the read mutex. */
static inline struct rdsx_rx_msg *rdsx_inbox_peek(struct rdsx_sock *rs)
{
	lockdep_assert_held(&rs->read_mutex);

	/* Pairs with rdsx_inbox_add(), by the dependency on the address. */
	return list_first_entry_or_null(&rs->inbox.datagrams, struct rdsx_rx_msg, node);
}

#endif
