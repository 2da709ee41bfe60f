/* SPDX-License-Identifier: GPL-2.0-only */
/* The AF_RDS family, for loading and unloading. */
#ifndef _RDSX_SOCKET_SOCKET_H
#define _RDSX_SOCKET_SOCKET_H

#include "socket/sock.h"

int rdsx_sockets_init(void);
void rdsx_sockets_exit(void);
int rdsx_family_register(void);
void rdsx_family_unregister(void);

#endif
