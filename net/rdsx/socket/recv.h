/* SPDX-License-Identifier: GPL-2.0-only */
/* recvmsg, and busy polling. */
#ifndef _RDSX_SOCKET_RECV_H
#define _RDSX_SOCKET_RECV_H

#include "socket/sock.h"

bool rdsx_sock_readable(const struct rdsx_sock *rs);
bool rdsx_busy_poll(struct rdsx_sock *rs, u64 most_ns, bool (*ready)(const void *arg),
		    const void *arg);
int rdsx_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags);

#endif
