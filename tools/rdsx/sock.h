/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_SOCK_H
#define RDSX_SOCK_H

#include "addr.h"

/* Returns a non-blocking RDS socket that is not bound, or -1. */
int sock_create(void);
/* Returns a non-blocking RDS socket bound to @local and @port, or -1. */
int sock_open(const union addr *local, u16 port, u8 tos);
/* Checks that an RDS socket can be opened and, if @local is set, bound to it. */
int sock_probe(const union addr *local, u8 tos);
/* Raises both buffer limits towards @wanted. Fails if a datagram of @largest cannot be sent. */
int sock_grow_buffers(int fd, u64 wanted, u64 largest);
/* Drops the connection between two addresses. RDS makes it again. */
int sock_reset(int fd, const union addr *local, const union addr *peer, u8 tos);
/* The same, through a socket of its own. */
int sock_reset_connection(const union addr *local, const union addr *peer, u8 tos);

#endif
