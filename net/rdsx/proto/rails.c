// SPDX-License-Identifier: GPL-2.0-only
/*
 * The tuned protocol's frames for rails. ADDRESSES passes between the two dialers. MOVE says that
 * its sender has no RDMA in flight, and will begin none on this link; the peer answers in kind when
 * that is true of it too.
 */
#include "flow/rx.h"
#include "proto/rails.h"

/* The frame that is due, or 0. Under the flow's lock. */
u8 rdsx_rails_next_type(struct rdsx_flow *flow)
{
	const struct rdsx_session *session = &flow->session;

	if (!rdsx_credits_allow_control(&session->tuned.credits))
		return 0;
	if (session->our_addresses)
		return RDSX_TUNED_ADDRESSES;
	if ((session->move == RDSX_CLOSE_ASK_DUE || session->move == RDSX_CLOSE_AGREE_DUE) &&
	    list_empty(&flow->tx.reqs))
		return RDSX_TUNED_MOVE;
	return 0;
}

/* Adds the body of the frame that rdsx_rails_next_type() has named. Under the flow's lock. */
void rdsx_rails_fill(struct rdsx_flow *flow, struct rdsx_frame *frame, u8 type)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_addresses *ours = session->our_addresses;

	if (type == RDSX_TUNED_MOVE) {
		WRITE_ONCE(session->move, session->move == RDSX_CLOSE_ASK_DUE ? RDSX_CLOSE_ASKED :
										RDSX_CLOSE_AGREED);
		return;
	}
	rdsx_addresses_encode(rdsx_frame_put(frame, rdsx_addresses_len(ours)), ours);
	session->our_addresses = NULL;
	kfree(ours);
}

static enum rdsx_wire_fault rdsx_rails_take_move(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;
	enum rdsx_wire_fault fault = RDSX_WIRE_OK;

	spin_lock(&flow->lock);
	if (session->move == RDSX_CLOSE_ASKED)
		rdsx_link_fail(flow->link, RDSX_FAIL_MOVED);
	else if (session->move < RDSX_CLOSE_ASKED)
		WRITE_ONCE(session->move, RDSX_CLOSE_AGREE_DUE);
	else
		fault = RDSX_WIRE_BAD_FRAME;
	spin_unlock(&flow->lock);
	return fault;
}

static enum rdsx_wire_fault rdsx_rails_take_addresses(struct rdsx_flow *flow, const u8 *body,
						      u32 len)
{
	struct rdsx_addresses theirs, *copy;
	enum rdsx_wire_fault fault;

	fault = rdsx_addresses_decode(&theirs, body, len);
	if (fault || !ipv6_addr_equal(&theirs.rails.rails->ip, &flow->name->peer))
		return fault ?: RDSX_WIRE_BAD_FRAME;
	copy = kmemdup(&theirs, sizeof(theirs), GFP_ATOMIC | __GFP_NOWARN);
	if (!copy) {
		rdsx_rx_break(flow, RDSX_FAIL_NO_RESOURCES);
		return RDSX_WIRE_OK;
	}
	spin_lock(&flow->lock);
	swap(copy, flow->session.their_addresses);
	spin_unlock(&flow->lock);
	kfree(copy);
	rdsx_flow_kick(flow);
	return RDSX_WIRE_OK;
}

/* Takes a frame of @type, whose body has @len bytes. For the poller; takes the flow's lock. */
enum rdsx_wire_fault rdsx_rails_take(struct rdsx_flow *flow, u8 type, const u8 *body, u32 len)
{
	if (!(flow->session.features & RDSX_FEATURE_ROUTES))
		return RDSX_WIRE_BAD_FRAME;
	return type == RDSX_TUNED_MOVE ? rdsx_rails_take_move(flow) :
					 rdsx_rails_take_addresses(flow, body, len);
}

/* Frees what an ended session has not passed on. Under the flow's lock. */
void rdsx_rails_end(struct rdsx_flow *flow)
{
	kfree(flow->session.our_addresses);
	kfree(flow->session.their_addresses);
}
