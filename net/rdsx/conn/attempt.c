// SPDX-License-Identifier: GPL-2.0-only
/* Making, answering and ending a flow's links. All of it runs in the work item of its dialer. */
#include <linux/random.h>
#include <trace/events/rdsx.h>

#include "conn/attempt.h"
#include "conn/failover.h"
#include "conn/forget.h"
#include "conn/inspect.h"
#include "conn/spread.h"
#include "flow/heartbeat.h"
#include "proto/proto.h"

/*
 * A dialer makes no attempt while the driver has yet to end this many that it has given up, or
 * twice as many if the peer has been heard on another rail.
 */
#define RDSX_ABANDONED_MAX	3
/* Nor one to a new peer, while there are this many for such peers. Each holds a QP. */
#define RDSX_ABANDONED_UNREACHED_MAX 256
/* How long a link's first long packet may take before the path is thought to lose such. */
#define RDSX_PROBE_MS		500U
/* After this many attempts have failed while another flow was up, that takes the sockets. */
#define RDSX_LONE_FAILURES	4

struct rdsx_abandoned {
	struct work_struct work;
	struct rdsx_dialer *dialer;
	struct rdsx_link *link;
	bool unreached;
};

/* Returns when to try again. The delay counts from the start of the last attempt. */
static unsigned long rdsx_dialer_back_off(struct rdsx_dialer *dialer)
{
	u32 least = rdsx_setting(reconnect_min_delay_ms);
	u32 most = max(least, rdsx_setting(reconnect_max_delay_ms));
	u32 delay = dialer->backoff_ms ? get_random_u32_below(dialer->backoff_ms) : 0;

	dialer->backoff_ms = clamp(dialer->backoff_ms * 2, least, most);
	return dialer->attempt_began + msecs_to_jiffies(delay);
}

/* Tells the conn that the flow of @dialer has come to be in @state. */
static void rdsx_conn_note_state(struct rdsx_dialer *dialer, enum rdsx_conn_state state)
{
	u16 bit = BIT(dialer->flow.index), linked, up;
	struct rdsx_conn *conn = dialer->conn;

	mutex_lock(&conn->mutex);
	linked = (conn->flows_linked & ~bit) | (state >= RDSX_CONN_HELLO_WAIT ? bit : 0);
	up = (conn->flows_up & ~bit) | (state == RDSX_CONN_UP ? bit : 0);
	if (!linked != !conn->flows_linked)
		rdsx_conn_set_linkless(conn, !linked);
	if (conn->flows_up)
		WRITE_ONCE(conn->up_until, jiffies);
	conn->flows_linked = linked;
	WRITE_ONCE(conn->flows_up, up);
	mutex_unlock(&conn->mutex);
}

/* The only place where the state of a dialer changes. */
void rdsx_dialer_enter(struct rdsx_dialer *dialer, enum rdsx_conn_state state)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_budget *budget = &conn->laddr->net->budget;
	enum rdsx_conn_state before = dialer->state;

	if (dialer->state == RDSX_CONN_UP || dialer->state == RDSX_CONN_IDLE) {
		WRITE_ONCE(dialer->down_since, jiffies);
		smp_wmb(); /* pairs with rdsx_flow_gone() */
		dialer->attempt_began = jiffies;
		dialer->long_timeout_until = jiffies;
	}
	switch (state) {
	case RDSX_CONN_WAITING:
		dialer->deadline = rdsx_dialer_back_off(dialer);
		break;
	case RDSX_CONN_CONNECTING:
	case RDSX_CONN_ACCEPTING:
		dialer->outgoing = state == RDSX_CONN_CONNECTING;
		dialer->short_deadline_set = false;
		dialer->attempt_began = jiffies;
		dialer->deadline = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
		break;
	case RDSX_CONN_HELLO_WAIT:
		WRITE_ONCE(conn->reached, true);
		dialer->gave_up = false;
		break;
	case RDSX_CONN_UP:
		dialer->lid_changed = false;
		dialer->must_ask = false;
		dialer->lone_failures = 0;
		dialer->next_beat = jiffies;
		dialer->idle_since = jiffies;
		dialer->closing_ms = 0;
		WRITE_ONCE(dialer->links, dialer->links + 1);
		rdsx_net_count(&dialer->flow, conn_established);
		break;
	case RDSX_CONN_IDLE:
		dialer->next_kind = RDSX_ATTEMPT_FIRST;
		dialer->failover.failures = 0;
		break;
	}
	if (state != RDSX_CONN_CONNECTING && state != RDSX_CONN_HELLO_WAIT)
		rdsx_budget_return(budget, &dialer->ticket, state >= RDSX_CONN_ACCEPTING);
	if (max(state, dialer->state) >= RDSX_CONN_HELLO_WAIT)
		rdsx_conn_note_state(dialer, state);
	if (state == before)
		return;
	trace_rdsx_conn_state(&conn->name, rdsx_conn_state_name(state));
	WRITE_ONCE(dialer->state_since, jiffies);
	WRITE_ONCE(dialer->state, state);
	rdsx_history_note_state(dialer, before > RDSX_CONN_WAITING && state == RDSX_CONN_WAITING);
}

static void rdsx_dialer_set_link(struct rdsx_dialer *dialer, struct rdsx_link *link)
{
	WRITE_ONCE(dialer->flow.link, link);
}

/* The peer has shown that it hears us, so if it is slow that is not for a lost packet. */
static void rdsx_dialer_use_long_timeout(struct rdsx_dialer *dialer)
{
	dialer->long_timeout_until = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
}

/* Tells the budget, once, how long the link's QP has taken or is taking to make. */
static void rdsx_attempt_note_qp(struct rdsx_dialer *dialer)
{
	unsigned long began = xchg(&dialer->flow.link->qp_began, 0);

	if (began)
		rdsx_budget_note_qp(&dialer->conn->laddr->net->budget, began);
}

/* Our request has left. rdma_cm would wait seconds before it repeated a packet, so we do not. */
void rdsx_attempt_shorten_deadline(struct rdsx_dialer *dialer)
{
	const struct rdsx_budget *budget = &dialer->conn->laddr->net->budget;
	unsigned long alone = rdsx_setting_jiffies(handshake_timeout_ms) +
			      rdsx_failover_allowance(dialer);
	unsigned long time, soon;

	rdsx_attempt_note_qp(dialer);
	time = rdsx_budget_allow_for_queue(budget, alone);
	soon = jiffies + time - get_random_u32_below(time / 4 + 1);
	dialer->short_deadline_set = true;
	if ((time_after_eq(jiffies, dialer->long_timeout_until) || rdsx_failover_hurries(dialer)) &&
	    time_before(soon, dialer->deadline))
		dialer->deadline = soon;
}

static void rdsx_attempt_close_abandoned(struct work_struct *work)
{
	struct rdsx_abandoned *abandoned = container_of(work, struct rdsx_abandoned, work);
	struct rdsx_dialer *dialer = abandoned->dialer;
	struct rdsx_conn *conn = dialer->conn;

	abandoned->link->ops->close(abandoned->link);
	if (abandoned->unreached) {
		atomic_dec(&conn->laddr->net->budget.abandoned);
		rdsx_user_uncharge(conn->user, RDSX_SHARE_ABANDONED, 1);
	}
	kfree(abandoned);

	/* The lock keeps rdsx_conn_expire() out until the work is queued. */
	spin_lock_bh(&dialer->flow.lock);
	WRITE_ONCE(dialer->abandoned, dialer->abandoned - 1);
	rdsx_flow_kick(&dialer->flow);
	spin_unlock_bh(&dialer->flow.lock);
}

/*
 * Returns the epilogue of @link. An attempt that cannot be cancelled may take minutes to close.
 * It has carried nothing of the conn's, so it is left to another workqueue.
 */
static u32 rdsx_attempt_close_link(struct rdsx_dialer *dialer, struct rdsx_link *link)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_abandoned *abandoned;

	link->conn_peer = conn->name.peer;
	if (dialer->state != RDSX_CONN_CONNECTING ||
	    !rdsx_link_has(link, RDSX_LINK_NO_CANCEL) ||
	    rdsx_link_failure(link) == RDSX_FAIL_REJECTED)
		return link->ops->close(link);

	abandoned = kmalloc(sizeof(*abandoned), GFP_KERNEL | __GFP_NOFAIL);
	abandoned->dialer = dialer;
	abandoned->link = link;
	abandoned->unreached = !READ_ONCE(conn->reached) &&
			       rdsx_user_charge(conn->user, RDSX_SHARE_ABANDONED, 1, U32_MAX);
	atomic_add(abandoned->unreached, &conn->laddr->net->budget.abandoned);
	INIT_WORK(&abandoned->work, rdsx_attempt_close_abandoned);
	spin_lock_bh(&dialer->flow.lock);
	WRITE_ONCE(dialer->abandoned, dialer->abandoned + 1);
	spin_unlock_bh(&dialer->flow.lock);
	queue_work(rdsx_close_wq, &abandoned->work);
	return 0;
}

/* Whether the link has been established for a while, and its first long packet has not arrived. */
static bool rdsx_attempt_probe_lost(const struct rdsx_dialer *dialer)
{
	/* The QP or the attempt may be set to give up sooner. */
	u32 ms = min3(RDSX_PROBE_MS, 3 * rdsx_setting(ack_timeout_ms),
		      rdsx_setting(connect_timeout_ms) / 2);
	const struct rdsx_link *link = dialer->flow.link;

	return dialer->state == RDSX_CONN_HELLO_WAIT && link->probe_len && link->frames &&
	       !READ_ONCE(link->probed) &&
	       time_after_eq(jiffies, dialer->state_since + msecs_to_jiffies(ms));
}

/* Plans the next attempt, after one that never came up has ended for that reason. */
static void rdsx_dialer_after_failure(struct rdsx_dialer *dialer, enum rdsx_failure why)
{
	if (why != RDSX_FAIL_REPLACED)
		rdsx_net_count(&dialer->flow, conn_attempt_failed);
	if (why == RDSX_FAIL_REJECTED || dialer->state == RDSX_CONN_HELLO_WAIT)
		rdsx_dialer_use_long_timeout(dialer);
	/* The peer may have given up on us too soon. Our request says that we heard it. */
	dialer->connect_back = !dialer->outgoing;
	dialer->next_kind = dialer->connect_back ? RDSX_ATTEMPT_RECONNECT : RDSX_ATTEMPT_RETRY;
	if (why == RDSX_FAIL_PATH_CHANGED)
		dialer->backoff_ms = 0;
	if (why == RDSX_FAIL_REJECTED && dialer->outgoing && dialer->flow.index)
		rdsx_dialer_tell(&dialer->conn->first, RDSX_NEWS_REJECTED);

	if (!rdsx_conn_is_up(dialer->conn))
		dialer->lone_failures = 0;
	else if (dialer->outgoing && why != RDSX_FAIL_REPLACED &&
		 ++dialer->lone_failures >= RDSX_LONE_FAILURES)
		rdsx_conn_evacuate(dialer->conn, dialer->flow.index);
}

/* The same after a link that was up. It was @useful if it lasted, or got a message across. */
static void rdsx_dialer_after_reset(struct rdsx_dialer *dialer, enum rdsx_failure why, bool useful)
{
	if (why == RDSX_FAIL_IDLE)
		rdsx_net_count(&dialer->flow, conn_idle_closed);
	else if (why == RDSX_FAIL_MOVED)
		rdsx_net_count(&dialer->flow, conn_moved);
	else
		rdsx_net_count(&dialer->flow, conn_reset);
	dialer->lid_changed = why == RDSX_FAIL_PATH_CHANGED;
	dialer->next_kind = why == RDSX_FAIL_SILENT ? RDSX_ATTEMPT_RETRY : RDSX_ATTEMPT_RECONNECT;
	/* Retry at once, unless the next link is likely to end the same way. */
	if (useful && why != RDSX_FAIL_BAD_FRAME && why != RDSX_FAIL_OVERRUN &&
	    why != RDSX_FAIL_NO_RESOURCES)
		dialer->backoff_ms = 0;
}

/* Closes the link, for the reason @why unless it has failed already. Leaves the dialer waiting. */
void rdsx_attempt_end(struct rdsx_dialer *dialer, enum rdsx_failure why)
{
	struct rdsx_flow *flow = &dialer->flow;
	struct rdsx_link *link = flow->link;
	enum rdsx_close_state move;
	bool progressed;
	u32 epilogue;

	rdsx_attempt_note_qp(dialer);
	rdsx_flow_stop_session(flow);
	rdsx_link_fail(link, why);
	why = rdsx_link_failure(link);
	/* Attempts that only met the peer's own say nothing about the path. */
	if (why != RDSX_FAIL_REJECTED && why != RDSX_FAIL_REPLACED)
		dialer->small_packets = false;
	dialer->small_packets |= rdsx_attempt_probe_lost(dialer);
	epilogue = rdsx_attempt_close_link(dialer, link);
	rdsx_dialer_set_link(dialer, NULL);

	if (flow->session.close >= RDSX_CLOSE_ASKED && why != RDSX_FAIL_SILENT)
		why = RDSX_FAIL_IDLE;
	move = flow->session.move;
	if (move >= RDSX_CLOSE_ASKED && why == RDSX_FAIL_DISCONNECTED)
		why = RDSX_FAIL_MOVED;
	dialer->connect_back = flow->session.hb.challenged;
	progressed = rdsx_flow_end_session(flow, epilogue);
	if (why == RDSX_FAIL_NO_RESOURCES && dialer->state >= RDSX_CONN_HELLO_WAIT)
		rdsx_peer_map_provide(flow);

	dialer->link_failure = why;
	WRITE_ONCE(dialer->last_failure, why);
	rdsx_history_note_failure(dialer);
	trace_rdsx_link_end(&dialer->conn->name, rdsx_failure_name(why));
	if (dialer->state == RDSX_CONN_UP)
		rdsx_dialer_after_reset(dialer, why,
					progressed ||
					time_after(jiffies, dialer->attempt_began + HZ));
	else
		rdsx_dialer_after_failure(dialer, why);
	rdsx_failover_link_ended(dialer, why, move <= RDSX_CLOSE_ASKED);
	rdsx_dialer_enter(dialer, RDSX_CONN_WAITING);
	/* The end that asked for the move knows where to. */
	if (why == RDSX_FAIL_MOVED && move > RDSX_CLOSE_ASKED)
		dialer->deadline = jiffies + min(rdsx_setting_jiffies(rail_timeout_ms),
						 rdsx_setting_jiffies(handshake_timeout_ms));
}

static struct rdsx_cm_data rdsx_attempt_our_cm_data(const struct rdsx_dialer *dialer, u16 version,
						    u64 token, bool marked, bool deep_rings)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_cm_params ours = {
		.from = conn->name.local,
		.to = conn->name.peer,
		.version = version,
		.tos = conn->name.tos,
		.flow = dialer->flow.index,
		.token = token,
		.marked = marked,
		.fails_over = marked && dialer->failover.failing_over,
		.connects_back = marked && dialer->connect_back,
	};
	struct rdsx_cm_data cm_data = {
		.deep_rings = deep_rings,
		.small_frames = !deep_rings && dialer->link_failure == RDSX_FAIL_NO_RESOURCES,
		.small_packets = dialer->small_packets,
		.adapter_atomics = !marked || rdsx_set_needs_adapter(&conn->flows),
		.peer = conn->peer_id,
		/* The flows of a conn are on different pollers, and stay there. */
		.vector = conn->id + dialer->flow.index,
	};

	rdsx_cm_data_encode(&cm_data, &ours);
	return cm_data;
}

/* Private data that is too short reads as unmarked. */
static struct rdsx_cm_params rdsx_attempt_their_params(const struct rdsx_dialer *dialer,
						       const struct rdsx_link *link)
{
	struct rdsx_cm_params theirs = {};

	rdsx_cm_data_decode(&theirs, &link->cm_data, ipv6_addr_v4mapped(&dialer->conn->name.local));
	return theirs;
}

static bool rdsx_attempt_too_many_abandoned(const struct rdsx_dialer *dialer)
{
	/* Those on dead routes are not to hold up one on a route that has answered since. */
	u32 most = RDSX_ABANDONED_MAX << rdsx_failover_heard_since(dialer, dialer->down_since);
	struct rdsx_conn *conn = dialer->conn;

	if (READ_ONCE(dialer->abandoned) >= most)
		return true;
	return !READ_ONCE(conn->reached) &&
	       (atomic_read(&conn->laddr->net->budget.abandoned) >= RDSX_ABANDONED_UNREACHED_MAX ||
		!rdsx_user_has_room(conn->user, RDSX_SHARE_ABANDONED, 1,
				    RDSX_ABANDONED_UNREACHED_MAX));
}

/* Gives the dialer a link that is connecting, or records that there was no memory for one. */
static void rdsx_attempt_begin(struct rdsx_dialer *dialer, const struct rdsx_cm_data *request)
{
	struct rdsx_transport *transport = dialer->conn->laddr->net->transport;
	struct rdsx_link *link = transport->connect(transport, &dialer->failover.via, request,
						    &rdsx_flow_upcalls, &dialer->flow);

	if (!IS_ERR(link)) {
		rdsx_dialer_set_link(dialer, link);
	} else if (PTR_ERR(link) == -ENOMEM) {
		rdsx_net_count(&dialer->flow, conn_attempt_failed);
		WRITE_ONCE(dialer->last_failure, RDSX_FAIL_NO_RESOURCES);
		rdsx_history_note_failure(dialer);
	}
}

/*
 * For a dialer that has no link: asks the peer for one. Returns false if it has to wait for the
 * budget, which will then run the work item.
 */
bool rdsx_attempt_connect(struct rdsx_dialer *dialer)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_net *net = conn->laddr->net;
	/* The rings are made before the peer says what it is. Either size works with both. */
	bool in_tree = READ_ONCE(conn->flows.peer.known) ? !READ_ONCE(conn->flows.peer.life) :
							    READ_ONCE(net->met_legacy);
	struct rdsx_cm_data request;
	u16 version;
	u64 token;

	if (dialer->state == RDSX_CONN_IDLE) {
		u32 backoff_ms = dialer->backoff_ms;

		/* Waiting for the budget is no failure, and does not lengthen the next delay. */
		rdsx_dialer_enter(dialer, RDSX_CONN_WAITING);
		dialer->backoff_ms = backoff_ms;
		dialer->deadline = jiffies;
	}
	if (!rdsx_budget_take(&net->budget, &dialer->ticket, dialer->next_kind, dialer->down_since))
		return false;

	token = rdsx_failover_choose(dialer);
	version = dialer->flow.index || token ? RDSX_VERSION_JOIN : RDSX_VERSION_PROPOSED;
	request = rdsx_attempt_our_cm_data(dialer, version, token, true, in_tree);
	dialer->connect_back = false;
	dialer->must_ask = false;
	dialer->attempt_began = jiffies;
	dialer->next_kind = RDSX_ATTEMPT_RETRY;
	if (!rdsx_attempt_too_many_abandoned(dialer))
		rdsx_attempt_begin(dialer, &request);
	rdsx_dialer_enter(dialer, dialer->flow.link ? RDSX_CONN_CONNECTING : RDSX_CONN_WAITING);
	return true;
}

/*
 * Whether a request of ours is out. If not, none will leave any more: two iWARP ends that each
 * yielded to the other's would wait for each other until the driver gave up.
 */
static bool rdsx_attempt_raced(struct rdsx_dialer *dialer)
{
	struct rdsx_link *link = dialer->flow.link;

	if (!link || !dialer->outgoing || dialer->state == RDSX_CONN_UP)
		return false;
	if (!READ_ONCE(link->asked)) {
		rdsx_link_fail(link, RDSX_FAIL_REPLACED);
		smp_mb(); /* pairs with rdsx_qp_dial() */
	}
	return READ_ONCE(link->asked);
}

/*
 * Where attempts cannot be cancelled, a request may be one that the peer gave up long ago. So the
 * first that would replace a live link is refused, and the link is tried: returns true. If the peer
 * has lost that link it now ends and we call back, or else stays silent until the next request.
 */
static bool rdsx_attempt_maybe_stale(struct rdsx_dialer *dialer, const struct rdsx_link *offer,
				     const struct rdsx_cm_params *request)
{
	/* A failover cannot wait for the old link to stay silent. */
	if (request->fails_over && !rdsx_same_route(&offer->route, &dialer->failover.via))
		return false;
	if (dialer->state != RDSX_CONN_UP ||
	    !rdsx_link_has(dialer->flow.link, RDSX_LINK_NO_CANCEL) ||
	    READ_ONCE(dialer->flow.session.close) >= RDSX_CLOSE_ASKED ||
	    READ_ONCE(dialer->flow.session.move) >= RDSX_CLOSE_ASKED ||
	    !rdsx_flow_challenge(&dialer->flow))
		return false;
	rdsx_net_count(&dialer->flow, conn_refused_while_closing);
	return true;
}

/* Whether our own request beats the peer's. An end that is failing over knows the better route. */
static bool rdsx_attempt_wins(const struct rdsx_dialer *dialer, const struct rdsx_cm_params *theirs)
{
	const struct rdsx_conn_name *name = &dialer->conn->name;

	if (!theirs->marked || theirs->fails_over != dialer->failover.failing_over)
		return theirs->marked && !theirs->fails_over;
	return ipv6_addr_cmp(&name->local, &name->peer) < 0;
}

/*
 * Accepts or rejects the peer's @offer, which it takes over. When requests cross, an in-tree peer
 * never yields, so we do. Between two of us one wins, if its request has left: until
 * then it may be waiting for a route. If the peer has only lost our link, we soon hear so.
 */
void rdsx_attempt_answer(struct rdsx_dialer *dialer, struct rdsx_link *offer)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_cm_params request = rdsx_attempt_their_params(dialer, offer);
	bool raced = !rdsx_link_failure(offer) && rdsx_attempt_raced(dialer);
	struct rdsx_cm_data answer;

	if (raced)
		rdsx_count(ib_connect_raced);
	if (dialer->state != RDSX_CONN_UP && (request.connects_back || !request.marked))
		rdsx_dialer_use_long_timeout(dialer);
	if (rdsx_link_failure(offer) || rdsx_conn_closing(conn) || dialer->fenced ||
	    (raced && rdsx_attempt_wins(dialer, &request)) ||
	    rdsx_attempt_maybe_stale(dialer, offer, &request)) {
		offer->ops->close(offer);
		return;
	}

	if (dialer->state == RDSX_CONN_UP)
		rdsx_count(ib_listen_closed_stale);
	if (dialer->flow.link)
		rdsx_attempt_end(dialer, RDSX_FAIL_REPLACED);
	dialer->connect_back = false;
	dialer->failover.via = offer->route;
	dialer->failover.doubted = false;
	rdsx_dialer_set_link(dialer, offer);
	rdsx_dialer_enter(dialer, RDSX_CONN_ACCEPTING);
	answer = rdsx_attempt_our_cm_data(dialer, rdsx_cm_version_to_accept(&request), 0,
					  request.marked, !request.marked);
	offer->ops->accept(offer, &answer);
}

/* The link is established: picks the protocol and begins a session, or else ends the link. */
void rdsx_attempt_established(struct rdsx_dialer *dialer)
{
	struct rdsx_flow *flow = &dialer->flow;
	bool tuned = rdsx_attempt_their_params(dialer, flow->link).marked;

	if (!tuned && (flow->index || !rdsx_same_route(&dialer->failover.via, flow->name) ||
		       rdsx_link_has(flow->link, RDSX_LINK_NEEDS_CREDITS) ||
		       flow->link->max_frame < RDSX_LEGACY_FRAME_MAX)) {
		rdsx_attempt_end(dialer, RDSX_FAIL_REJECTED);
		return;
	}
	if (!tuned)
		WRITE_ONCE(dialer->conn->laddr->net->met_legacy, true);
	rdsx_dialer_enter(dialer, RDSX_CONN_HELLO_WAIT);
	if (rdsx_flow_begin_session(flow, tuned ? &rdsx_tuned_proto : &rdsx_legacy_proto,
				    dialer->outgoing))
		rdsx_attempt_end(dialer, RDSX_FAIL_NO_RESOURCES);
}
