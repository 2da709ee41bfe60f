/* SPDX-License-Identifier: GPL-2.0-only */
/* What close waits for. */
#ifndef _RDSX_SOCKET_CLOSE_H
#define _RDSX_SOCKET_CLOSE_H

#include "socket/sock.h"

void rdsx_close_traffic(struct rdsx_sock *rs);

#endif
