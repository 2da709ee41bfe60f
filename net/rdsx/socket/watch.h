/* SPDX-License-Identifier: GPL-2.0-only */
/* The options that choose a socket's events. */
#ifndef _RDSX_SOCKET_WATCH_H
#define _RDSX_SOCKET_WATCH_H

#include "socket/sock.h"

void rdsx_watch_init(struct rdsx_watch *watch);
int rdsx_watch_set_mask(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_watch_all(struct rdsx_sock *rs, bool on);
int rdsx_watch_peer(struct rdsx_sock *rs, sockptr_t value, unsigned int len, bool on);
void rdsx_watch_close(struct rdsx_sock *rs);

#endif
