// SPDX-License-Identifier: GPL-2.0-only
/* What conns and flows call on the sockets. */
#include "socket/charge.h"
#include "socket/congestion.h"
#include "socket/deferred.h"
#include "socket/event.h"
#include "socket/inbox.h"
#include "socket/notifier.h"
#include "socket/upcalls.h"

static void rdsx_send_finished(const struct rdsx_conn_name *name, struct list_head *messages)
{
	struct rdsx_tx_msg *message;
	struct rdsx_sock *rs = NULL;
	u32 charge = 0;

	list_for_each_entry(message, messages, node) {
		if (!message->sender)
			continue;
		if (unlikely(message->lost))
			rdsx_events_send_failed(message->sender, name, message);
		if (unlikely(message->deferred)) {
			rdsx_send_undefer(name, message);
			continue;
		}
		if (message->sender != rs) {
			rdsx_send_uncharge(rs, charge);
			rs = message->sender;
			charge = 0;
		}
		charge += message->charge;
	}
	rdsx_send_uncharge(rs, charge);
}

const struct rdsx_net_upcalls rdsx_socket_upcalls = {
	.deliver	= rdsx_inbox_deliver,
	.wake_readers	= rdsx_inbox_wake_readers,
	.finished	= rdsx_send_finished,
	.defer		= rdsx_send_defer,
	.undefer	= rdsx_send_undefer,
	.notify		= rdsx_notifiers_deliver,
	.peer_changed	= rdsx_events_peer_changed,
	.rail_changed	= rdsx_events_rail_changed,
	.no_socket	= rdsx_events_no_socket,
	.ports_cleared	= rdsx_ports_cleared,
};
