/* SPDX-License-Identifier: GPL-2.0-only */
/* sendmsg. */
#ifndef _RDSX_SOCKET_SEND_H
#define _RDSX_SOCKET_SEND_H

#include "socket/sock.h"

int rdsx_sendmsg(struct socket *sock, struct msghdr *msg, size_t len);

#endif
