/* SPDX-License-Identifier: GPL-2.0-only */
/* The RDS_INFO options. */
#ifndef _RDSX_SOCKET_INFO_H
#define _RDSX_SOCKET_INFO_H

#include "socket/sock.h"

int rdsx_info_get(struct rdsx_net *net, int name, char __user *value, int __user *len);

#endif
