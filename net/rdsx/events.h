/* SPDX-License-Identifier: GPL-2.0-only */
/* Changes of state, on their way from conns and flows to whoever shows them. */
#ifndef _RDSX_EVENTS_H
#define _RDSX_EVENTS_H

#include <linux/notifier.h>
#include <linux/rdsx_netlink.h>

#include "net.h"

/**
 * struct rdsx_conn_event - a change in a conn
 * @command: what has changed, as the RDSX_CMD_*_NTF that tells of it
 * @net: the conn's namespace
 * @name: the conn's name
 * @flow: the index of the flow that it concerns, or NULL
 * @state: the word for the new state
 * @reason: the word for the failure that led to it, or NULL
 */
struct rdsx_conn_event {
	u8 command;
	struct rdsx_net *net;
	const struct rdsx_conn_name *name;
	const u8 *flow;
	const char *state;
	const char *reason;
};

/* Its callbacks get a struct rdsx_conn_event, and must not sleep. */
extern struct atomic_notifier_head rdsx_conn_events;

void rdsx_event_raise(struct rdsx_conn_event *event);
void rdsx_event_peer(struct rdsx_net *net, const struct rdsx_conn_name *name,
		     enum rdsx_peer_state state);

#endif
