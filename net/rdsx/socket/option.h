/* SPDX-License-Identifier: GPL-2.0-only */
/* Socket options and ioctls. */
#ifndef _RDSX_SOCKET_OPTION_H
#define _RDSX_SOCKET_OPTION_H

#include "socket/sock.h"

int rdsx_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len);
int rdsx_getsockopt(struct socket *sock, int level, int name, char __user *value,
		    int __user *len);
int rdsx_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);

#endif
