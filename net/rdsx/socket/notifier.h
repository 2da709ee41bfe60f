/* SPDX-License-Identifier: GPL-2.0-only */
/* The outcomes of sends, until the program has read them. */
#ifndef _RDSX_SOCKET_NOTIFIER_H
#define _RDSX_SOCKET_NOTIFIER_H

#include "socket/sock.h"

struct rdsx_notifier *rdsx_notifier_create(struct rdsx_sock *rs, u64 token, bool wanted);
void rdsx_notifier_deliver_now(struct rdsx_notifier **notifier, int status);
void rdsx_notifiers_deliver(struct list_head *notifiers);
void rdsx_notifiers_free(struct list_head *notifiers);
int rdsx_cookies_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);
int rdsx_notifiers_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);

#endif
