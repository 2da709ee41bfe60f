/* SPDX-License-Identifier: GPL-2.0-only */
/* The charge that a socket's messages put on its send buffer. */
#ifndef _RDSX_SOCKET_CHARGE_H
#define _RDSX_SOCKET_CHARGE_H

#include "socket/sock.h"

/* A socket that has no more than this unacknowledged is taken to wait for answers. */
#define RDSX_SPARSE_CHARGE	SZ_4K

void rdsx_send_uncharge(struct rdsx_sock *rs, u32 charge);
void rdsx_send_write_space(struct sock *sk);

/* Books @message to @rs. Once that fills half of the buffer, it asks for an ack. */
static inline void rdsx_send_charge(struct rdsx_sock *rs, struct rdsx_tx_msg *message)
{
	u32 total = atomic_add_return(message->charge, &rs->send_charge);

	message->sender = rs;
	message->serial = rs->serial;
	message->slot = rs->sender.slot;
	message->sparse = total <= RDSX_SPARSE_CHARGE;
	if (READ_ONCE(rs->inbox.has_read)) {
		WRITE_ONCE(rs->inbox.has_read, false);
		message->after_read = true;
	}
	if (total == message->charge)
		sock_hold(&rs->sk);
	if (total >= rdsx_send_limit(rs) / 2)
		message->ack_now = true;
}

#endif
