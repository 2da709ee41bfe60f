/* SPDX-License-Identifier: GPL-2.0-only */
/* What conns and flows call on the sockets. */
#ifndef _RDSX_SOCKET_UPCALLS_H
#define _RDSX_SOCKET_UPCALLS_H

#include "socket/sock.h"

extern const struct rdsx_net_upcalls rdsx_socket_upcalls;

#endif
