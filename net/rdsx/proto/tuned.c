// SPDX-License-Identifier: GPL-2.0-only
/* The protocol between two rdsx hosts: large frames, packed with datagrams and paid by credits. */
#include "proto/framed.h"
#include "proto/no_socket.h"
#include "proto/proto.h"
#include "proto/rails.h"
#include "proto/tuned.h"
#include "proto/window.h"

/* After this long without data to send, we let the peer shrink its receive ring. */
#define RDSX_RETURN_AFTER_MS	5000

/* The flag for large frames speaks of the receives behind the credits, so it changes with them. */
static void rdsx_tuned_settle(struct rdsx_flow *flow)
{
	const struct rdsx_rx_summary *summary = &flow->rx.summary;
	struct rdsx_session *session = &flow->session;
	const struct rdsx_link *link = flow->link;

	rdsx_credits_settle(&session->tuned.credits, summary->spent, summary->granted,
			    link->receives);
	session->tuned.credits.withheld = flow->rx.stalled;
	session->tuned.large = link->large_receives && link->large_receives >= link->receives;
	if (summary->frames && (session->features & RDSX_FEATURE_LARGE))
		session->max_frame = summary->large ? RDSX_LARGE_BUF_SIZE :
						      session->tuned.peer_frame;
}

/* Who the peer is shows only in its HELLO. */
static void rdsx_tuned_start(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_session *session = &flow->session;

	rdsx_window_set(flow, RDSX_WINDOW_MIN);
	rdsx_credits_init(&session->tuned.credits);
	session->tuned.hello_due = session->outgoing;
	session->packs = true;
}

static void rdsx_tuned_end(struct rdsx_flow *flow)
{
	rdsx_window_set(flow, 0);
	rdsx_no_socket_forget(flow);
	rdsx_rails_end(flow);
	rdsx_framed_end(flow);
}

static bool rdsx_tuned_can_probe(struct rdsx_flow *flow)
{
	return flow->session.features & RDSX_FEATURE_HEARTBEAT;
}

static bool rdsx_tuned_beat(struct rdsx_flow *flow, u32 ms)
{
	struct rdsx_tuned_session *tuned = &flow->session.tuned;

	tuned->returning = tuned->quiet_ms >= RDSX_RETURN_AFTER_MS &&
			   (flow->session.features & RDSX_FEATURE_RETURN);
	if (tuned->quiet_ms < RDSX_RETURN_AFTER_MS)
		tuned->quiet_ms += ms;
	return tuned->returning;
}

static bool rdsx_tuned_ask_to_close(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;

	if (!(session->features & RDSX_FEATURE_CLOSE))
		return false;
	if (!session->close)
		WRITE_ONCE(session->close, RDSX_CLOSE_ASK_DUE);
	return true;
}

const struct rdsx_proto rdsx_tuned_proto = {
	.name		= "tuned",
	.start		= rdsx_tuned_start,
	.end		= rdsx_tuned_end,
	.transmit	= rdsx_tuned_transmit,
	.send_lone	= rdsx_tuned_send_lone,
	.receive	= rdsx_tuned_receive,
	.no_socket	= rdsx_no_socket_note,
	.refill		= rdsx_window_refill,
	.settle		= rdsx_tuned_settle,
	.can_probe	= rdsx_tuned_can_probe,
	.beat		= rdsx_tuned_beat,
	.ask_to_close	= rdsx_tuned_ask_to_close,
};
