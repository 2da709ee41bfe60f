// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling a peer that its datagrams found no socket. A session counts them by their two ports until
 * a control frame can go. It holds what fits one frame, whatever the peer sends or withholds.
 */
#include "proto/no_socket.h"

struct rdsx_no_socket_reports {
	u32 count;
	struct rdsx_no_socket reports[RDSX_TUNED_REPORTS_MAX];
};

static_assert(RDSX_TUNED_HEADER_LEN + RDSX_TUNED_REPORTS_MAX * RDSX_TUNED_REPORT_LEN <=
	      RDSX_TUNED_FRAME_MIN && RDSX_TUNED_FRAME_MIN <= RDSX_FRAME_MIN_ROOM);

/* Returns false if there is no room or no memory. */
static bool rdsx_no_socket_add(struct rdsx_tuned_session *tuned,
			       const struct rdsx_envelope *envelope)
{
	struct rdsx_no_socket_reports *all = tuned->no_socket;
	u32 i;

	if (!all) {
		all = kmalloc(sizeof(*all), GFP_ATOMIC | __GFP_NOWARN);
		if (!all)
			return false;
		all->count = 0;
		tuned->no_socket = all;
	}
	for (i = all->count; i--;) {
		struct rdsx_no_socket *report = &all->reports[i];

		if (report->from_port == envelope->from_port &&
		    report->to_port == envelope->to_port) {
			report->count += report->count < U32_MAX;
			return true;
		}
	}
	if (all->count == RDSX_TUNED_REPORTS_MAX)
		return false;
	all->reports[all->count++] = (struct rdsx_no_socket){
		envelope->from_port, envelope->to_port, 1
	};
	return true;
}

/* &rdsx_proto.no_socket. The frame goes when the poller's batch ends. Takes the flow's lock. */
void rdsx_no_socket_note(struct rdsx_flow *flow, const struct list_head *datagrams)
{
	const struct rdsx_rx_msg *datagram;

	if (!(flow->session.features & RDSX_FEATURE_NO_SOCKET))
		return;
	spin_lock(&flow->lock);
	list_for_each_entry(datagram, datagrams, node) {
		/* A pong has no socket behind it. */
		if (datagram->envelope.from_port &&
		    !rdsx_no_socket_add(&flow->session.tuned, &datagram->envelope))
			rdsx_net_count(flow, recv_no_sock_unreported);
	}
	spin_unlock(&flow->lock);
}

/* Frees the session's reports, if it has any. Under the flow's lock. */
void rdsx_no_socket_forget(struct rdsx_flow *flow)
{
	kfree(flow->session.tuned.no_socket);
	flow->session.tuned.no_socket = NULL;
}

/* Moves the session's reports to @frame, which has only its header. Under the flow's lock. */
void rdsx_no_socket_fill(struct rdsx_flow *flow, struct rdsx_frame *frame)
{
	const struct rdsx_no_socket_reports *all = flow->session.tuned.no_socket;
	u32 i;

	for (i = 0; i < all->count; i++)
		rdsx_no_socket_encode(rdsx_frame_put(frame, RDSX_TUNED_REPORT_LEN),
				      &all->reports[i]);
	rdsx_no_socket_forget(flow);
}

/* Passes the peer's reports to the sockets that they are for. For the poller, without the lock. */
enum rdsx_wire_fault rdsx_no_socket_take(struct rdsx_flow *flow, const u8 *body, u32 len)
{
	if (!(flow->session.features & RDSX_FEATURE_NO_SOCKET))
		return RDSX_WIRE_BAD_FRAME;
	do {
		struct rdsx_no_socket report;
		enum rdsx_wire_fault fault = rdsx_no_socket_decode(&report, body, len);

		if (fault)
			return fault;
		flow->laddr->net->upcalls->no_socket(flow->laddr, flow->name, &report);
		body += RDSX_TUNED_REPORT_LEN;
		len -= RDSX_TUNED_REPORT_LEN;
	} while (len);
	return RDSX_WIRE_OK;
}
