/* SPDX-License-Identifier: GPL-2.0-only */
/* Fenced peers. Private to conn/. */
#ifndef _RDSX_CONN_FENCE_H
#define _RDSX_CONN_FENCE_H

#include "conn/conn.h"

bool rdsx_net_is_fenced(struct rdsx_net *net, const struct in6_addr *peer);
bool rdsx_net_refuses(struct rdsx_net *net, const struct in6_addr *peer);
void rdsx_net_forget_fenced(struct rdsx_net *net);
void rdsx_dialer_obey_fence(struct rdsx_dialer *dialer);

#endif
