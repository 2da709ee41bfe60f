/* SPDX-License-Identifier: GPL-2.0-only */
/* The options that fence peers. */
#ifndef _RDSX_SOCKET_FENCE_H
#define _RDSX_SOCKET_FENCE_H

#include "socket/sock.h"

int rdsx_set_fence(struct rdsx_sock *rs, sockptr_t value, unsigned int len, bool on);
int rdsx_get_fenced(struct rdsx_sock *rs, char __user *value, int __user *len);

#endif
