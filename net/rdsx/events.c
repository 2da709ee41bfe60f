// SPDX-License-Identifier: GPL-2.0-only
#include "events.h"

ATOMIC_NOTIFIER_HEAD(rdsx_conn_events);

/* Tells of @event, which stays the caller's. Process or softirq context; does not sleep. */
void rdsx_event_raise(struct rdsx_conn_event *event)
{
	atomic_notifier_call_chain(&rdsx_conn_events, 0, event);
}

/* The same for the verdict on the peer of the conn @name, or its restart. */
void rdsx_event_peer(struct rdsx_net *net, const struct rdsx_conn_name *name,
		     enum rdsx_peer_state state)
{
	static const char * const words[] = {
		[RDSX_PEER_UNKNOWN]	= "unknown",
		[RDSX_PEER_UP]		= "up",
		[RDSX_PEER_DOWN]	= "down",
		[RDSX_PEER_RESTARTED]	= "restarted",
	};
	struct rdsx_conn_event event = {
		.command = RDSX_CMD_PEER_NTF,
		.net = net,
		.name = name,
		.state = words[state],
	};

	rdsx_event_raise(&event);
}
