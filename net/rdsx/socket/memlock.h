/* SPDX-License-Identifier: GPL-2.0-only */
/* Waiting for RLIMIT_MEMLOCK. */
#ifndef _RDSX_SOCKET_MEMLOCK_H
#define _RDSX_SOCKET_MEMLOCK_H

#include "socket/sock.h"

bool rdsx_memlock_watch(struct rdsx_sock *rs);
void rdsx_memlock_unwatch(struct rdsx_sock *rs);
void rdsx_memlock_pin_begun(struct rdsx_sock *rs, struct rdsx_notifier *notifier);
void rdsx_memlock_pin_ended(struct rdsx_notifier *notifier);
void rdsx_memlock_expect_nothing(struct rdsx_tx_req *req);

#endif
