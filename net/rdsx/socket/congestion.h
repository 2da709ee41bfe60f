/* SPDX-License-Identifier: GPL-2.0-only */
/* Senders that have met a congested port. */
#ifndef _RDSX_SOCKET_CONGESTION_H
#define _RDSX_SOCKET_CONGESTION_H

#include "socket/sock.h"

void rdsx_port_watch(struct rdsx_sock *rs, u16 port, bool sleep);
void rdsx_ports_cleared(struct rdsx_net *net, u64 groups);
void rdsx_port_wait_wake_all(struct rdsx_sock *rs);
void rdsx_port_wait_set_monitor(struct rdsx_sock *rs, bool on);
int rdsx_port_wait_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);
void rdsx_port_wait_end_retry(struct rdsx_sock *rs);
void rdsx_port_wait_close(struct rdsx_sock *rs);

#endif
