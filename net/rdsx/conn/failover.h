/* SPDX-License-Identifier: GPL-2.0-only */
/* A dialer's use of routes. For its work item; each function does nothing without a second rail. */
#ifndef _RDSX_CONN_FAILOVER_H
#define _RDSX_CONN_FAILOVER_H

#include "conn/conn.h"

u64 rdsx_failover_choose(struct rdsx_dialer *dialer);
void rdsx_failover_link_up(struct rdsx_dialer *dialer);
void rdsx_failover_link_ended(struct rdsx_dialer *dialer, enum rdsx_failure why,
			      bool asked_to_move);
void rdsx_failover_refresh(struct rdsx_dialer *dialer);
void rdsx_failover_follow_link(struct rdsx_dialer *dialer);
unsigned long rdsx_failover_allowance(const struct rdsx_dialer *dialer);
long rdsx_failover_until_doubt(const struct rdsx_dialer *dialer);
bool rdsx_failover_has_new_route(const struct rdsx_dialer *dialer);
bool rdsx_failover_hurries(const struct rdsx_dialer *dialer);
bool rdsx_failover_heard_since(const struct rdsx_dialer *dialer, unsigned long when);

/* Whether @a and @b are between the same two addresses. */
static inline bool rdsx_same_route(const struct rdsx_conn_name *a, const struct rdsx_conn_name *b)
{
	return ipv6_addr_equal(&a->local, &b->local) && ipv6_addr_equal(&a->peer, &b->peer);
}

#endif
