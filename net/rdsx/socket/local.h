/* SPDX-License-Identifier: GPL-2.0-only */
/* Sending on a loopback conn. */
#ifndef _RDSX_SOCKET_LOCAL_H
#define _RDSX_SOCKET_LOCAL_H

#include "socket/sock.h"

int rdsx_send_local(struct rdsx_conn *conn, const struct rdsx_envelope *envelope,
		    struct iov_iter *from, struct rdsx_tx_req *req);

#endif
