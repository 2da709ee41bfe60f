// SPDX-License-Identifier: GPL-2.0-only
/*
 * When to transmit, and the part of it that both protocols share.
 *
 * A sender posts from its own context. Less than a full frame is held back in
 * two cases only, each of which is sure to end:
 *  - the program has announced more (sendmmsg): until its last message, or the timer;
 *  - a signalled SEND is in flight, and the peer has yet to acknowledge something: until that
 *    completes, or the senders pause (cork.c).
 * A frame that follows unacknowledged ones is signalled, so a stream packs
 * itself, while request and reply pay for no completion and wait for none.
 */
#include "flow/queue.h"
#include "flow/tx.h"

/* An ack that has waited a whole period goes by itself. */
#define RDSX_ACK_PERIOD		DIV_ROUND_UP(HZ, 100)

#define RDSX_PONGS_MAX		1024

enum rdsx_push {
	RDSX_PUSH_IF_IDLE,	/* less than a frame goes unless a completion is on its way */
	RDSX_PUSH_FULL,		/* it waits, since the program has announced more */
	RDSX_PUSH_ALL,
};

static u32 rdsx_tx_mark(const struct rdsx_flow *flow)
{
	return flow->tx.next_seq + flow->tx.backlog;
}

/* A reply can overtake the completion of its request, and the next request is not to wait then. */
static bool rdsx_tx_may_hold(const struct rdsx_flow *flow)
{
	return rdsx_link_busy(flow->link) && flow->tx.acked < flow->session.last_sent;
}

static void rdsx_tx_cork(struct rdsx_flow *flow)
{
	flow->session.corked = true;
	if (unlikely(!flow->cork.armed))
		rdsx_cork_arm(&flow->cork, rdsx_tx_mark(flow));
}

/* Whether the peer owes us a frame or a completion. */
static bool rdsx_tx_awaits_peer(struct rdsx_flow *flow)
{
	return rdsx_stage_first(flow, RDSX_UNACKED) || !list_empty(&flow->tx.reqs) ||
	       flow->session.hb.silent_ms || flow->session.move;
}

static void rdsx_tx_start_timer(struct rdsx_flow *flow)
{
	if (!timer_pending(&flow->timer))
		mod_timer(&flow->timer, jiffies + RDSX_ACK_PERIOD);
}

/*
 * Raises the alarm when the peer has been silent for too long, and each time that this has doubled.
 * Time counts in runs of the timer, so a stall of our own is no silence.
 */
static void rdsx_tx_count_silence(struct rdsx_flow *flow)
{
	struct rdsx_heartbeat *hb = &flow->session.hb;
	u32 limit = hb->watch_ms, before = hb->owed_ms / limit;

	hb->owed_ms = rdsx_tx_awaits_peer(flow) ?
		      hb->owed_ms + jiffies_to_msecs(RDSX_ACK_PERIOD) : 0;
	if (fls(hb->owed_ms / limit) > fls(before)) {
		hb->alarm = true;
		rdsx_flow_kick(flow);
	}
}

static void rdsx_tx_transmit(struct rdsx_flow *flow, enum rdsx_push push)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_link *link = flow->link;
	bool timed;

	lockdep_assert_held(&flow->lock);

	session->signal = false;
	session->corked = false;
	timed = flow->proto->transmit(flow, push == RDSX_PUSH_IF_IDLE ? rdsx_tx_may_hold(flow) :
									 push == RDSX_PUSH_FULL);
	link->ops->post(link, session->signal);
	if (session->corked && push == RDSX_PUSH_IF_IDLE)
		rdsx_tx_cork(flow);

	timed |= (session->ack != session->ack_sent && !session->ack_due) || session->revoking;
	if (timed || (session->hb.watch_ms && rdsx_tx_awaits_peer(flow)))
		rdsx_tx_start_timer(flow);
}

/* Sends whatever is due and can go, if there is a session. Under the lock. */
void rdsx_tx_run(struct rdsx_flow *flow)
{
	if (flow->session.live)
		rdsx_tx_transmit(flow, RDSX_PUSH_IF_IDLE);
}

static enum hrtimer_restart rdsx_tx_look_at_cork(struct hrtimer *timer)
{
	struct rdsx_flow *flow = container_of(timer, struct rdsx_flow, cork.timer);

	spin_lock(&flow->lock);
	flow->cork.armed = false;
	if (flow->session.live && flow->session.corked &&
	    rdsx_cork_paused(&flow->cork, rdsx_tx_mark(flow)))
		rdsx_tx_transmit(flow, RDSX_PUSH_ALL);
	spin_unlock(&flow->lock);
	return HRTIMER_NORESTART;
}

static void rdsx_tx_timer(struct timer_list *timer)
{
	struct rdsx_flow *flow = timer_container_of(flow, timer, timer);
	struct rdsx_session *session = &flow->session;

	spin_lock(&flow->lock);
	flow->tx.flush_armed = false;
	if (session->live) {
		session->ack_due |= session->ack_sent < session->ack_at_timer;
		session->ack_at_timer = session->ack;
		if (flow->proto->timer)
			flow->proto->timer(flow);
		if (session->hb.watch_ms)
			rdsx_tx_count_silence(flow);
		/* The operations on a revoked key may be another flow's. */
		if (session->revoking)
			flow->link->ops->poll_soon(flow->link);
		rdsx_tx_transmit(flow, RDSX_PUSH_IF_IDLE);
	}
	spin_unlock(&flow->lock);
}

/* Sets up the flow's timers. For rdsx_flow_init(). */
void rdsx_tx_init(struct rdsx_flow *flow)
{
	timer_setup(&flow->timer, rdsx_tx_timer, 0);
	rdsx_cork_init(&flow->cork, rdsx_tx_look_at_cork);
}

/*
 * A socket with little to send would wait behind all that the link has in flight. While there is
 * such a socket beside another's bulk traffic, the window is kept small.
 */
static noinline void rdsx_tx_share_window(struct rdsx_flow *flow)
{
	if (!flow->session.live)
		return;
	flow->session.shared_until = (jiffies + HZ) | 1;
	flow->link->window = RDSX_SHARED_WINDOW;
}

static __always_inline void rdsx_tx_note_sparse(struct rdsx_flow *flow,
						const struct rdsx_tx_msg *message)
{
	const struct rdsx_tx *tx = &flow->tx;

	if (message->sparse && !message->req &&
	    unlikely(tx->unacked >= RDSX_SHARED_WINDOW / 2 ||
		     (tx->bulk_slot && tx->bulk_slot != message->slot && tx->nr_reqs)))
		rdsx_tx_share_window(flow);
}

/* Undoes rdsx_tx_share_window(), once its time is over. For a live session, under the lock. */
void rdsx_tx_restore_window(struct rdsx_flow *flow)
{
	if (flow->session.shared_until && time_before(jiffies, flow->session.shared_until))
		return;
	flow->session.shared_until = 0;
	flow->link->window = rdsx_setting(max_window_bytes);
}

/* The way of a request or a reply: past the queues, if nothing is in its way. */
static __always_inline bool rdsx_tx_try_lone(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	const struct rdsx_session *session = &flow->session;
	const struct rdsx_tx *tx = &flow->tx;

	if (tx->backlog || message->nr_spans || message->req || !message->envelope.from_port ||
	    !session->live || session->sending || session->hb.timing_due || tx->peer_down ||
	    flow->congested_words || tx->unacked >= RDSX_UNACKED_MAX ||
	    rdsx_stage_first(flow, RDSX_RESEND) || rdsx_tx_may_hold(flow))
		return false;
	if (!flow->proto->send_lone || !flow->proto->send_lone(flow, message))
		return false;
	if (session->hb.watch_ms)
		rdsx_tx_start_timer(flow);
	return true;
}

/**
 * rdsx_flow_send - queue a message, and post it if it can go
 * @flow: that which its slot has, or has had. Not that of a loopback conn
 * @message: the flow's from now on. Its sender hears through the finished upcall
 * @more: another follows at once. If none does after all, call rdsx_flow_flush()
 *
 * Context: takes the flow's lock, and does not sleep.
 */
void rdsx_flow_send(struct rdsx_flow *flow, struct rdsx_tx_msg *message, bool more)
{
	struct rdsx_tx *tx;
	bool blocked;

	flow = rdsx_flow_lock_slot(flow, message->slot);
	tx = &flow->tx;
	rdsx_tx_note_sparse(flow, message);
	flow->cork.sender_reads |= message->after_read;
	if (!more && rdsx_tx_try_lone(flow, message))
		goto unlock;

	/* With a full frame waiting and no RDMA in flight, only the poller can make progress. */
	blocked = tx->backlog >= flow->session.max_frame && list_empty(&tx->reqs);
	if (unlikely(!flow->session.live) && rdsx_queue_empty(flow))
		rdsx_flow_kick(flow);
	rdsx_queue_add(flow, message);

	if (likely(flow->session.live) && !blocked) {
		if (tx->backlog >= flow->session.max_frame || tx->nr_reqs ||
		    !(more || (flow->session.packs && rdsx_tx_may_hold(flow))))
			rdsx_tx_transmit(flow, more ? RDSX_PUSH_FULL : RDSX_PUSH_IF_IDLE);
		else if (!more)
			rdsx_tx_cork(flow);
		if (more && !tx->flush_armed) {
			tx->flush_armed = true;
			timer_reduce(&flow->timer, jiffies + 1);
		}
	}
unlock:
	spin_unlock_bh(&flow->lock);
}

/* rdsx_flow_send() for one socket's @messages, which the flow takes over. Takes the lock. */
void rdsx_flow_send_batch(struct rdsx_flow *flow, struct list_head *messages)
{
	const struct rdsx_tx_msg *last = list_last_entry(messages, struct rdsx_tx_msg, node);

	flow = rdsx_flow_lock_slot(flow, last->slot);
	if (unlikely(!flow->session.live) && rdsx_queue_empty(flow))
		rdsx_flow_kick(flow);
	rdsx_tx_note_sparse(flow, last);
	flow->cork.sender_reads |= list_first_entry(messages, struct rdsx_tx_msg, node)->after_read;
	rdsx_queue_add_batch(flow, messages);
	rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);
}

/* Sends what rdsx_flow_send() was holding back for more to come. Takes the lock. */
void rdsx_flow_flush(struct rdsx_flow *flow)
{
	spin_lock_bh(&flow->lock);
	rdsx_tx_run(flow);
	spin_unlock_bh(&flow->lock);
}

/* Whether the peer's adapter has had all that was posted. No ack shows that of a control frame. */
static bool rdsx_tx_link_idle(struct rdsx_flow *flow)
{
	unsigned long control_at = flow->session.control_at;

	return list_empty(rdsx_stage(flow, RDSX_UNACKED)) && list_empty(&flow->tx.reqs) &&
	       (!control_at ||
		time_after(jiffies, control_at + nsecs_to_jiffies(flow->tx.round_trip)));
}

/*
 * The link's QP for registering regions, referenced; NULL if there is none. Sets @idle if nothing
 * on it waits for the peer, and @via to its local address. Takes the lock.
 */
struct rdsx_mr_queue *rdsx_flow_mr_queue(struct rdsx_flow *flow, bool *idle, struct rdsx_addr *via)
{
	const struct rdsx_session *session = &flow->session;
	struct rdsx_mr_queue *queue = NULL;

	spin_lock_bh(&flow->lock);
	if (session->live && session->open) {
		queue = rdsx_mr_queue_get(flow->link->mr_queue);
		*idle = rdsx_tx_link_idle(flow);
		*via = rdsx_addr_make(&flow->link->route.local, flow->link->route.scope);
	}
	spin_unlock_bh(&flow->lock);
	return queue;
}

/*
 * Returns a message that tells the peer to stop using @cookie, for the caller to charge and pass to
 * rdsx_flow_send(). NULL if the peer cannot have the key or would not understand, if too many are
 * queued, or without memory. Sleeps, and takes the flow's lock.
 */
struct rdsx_tx_msg *rdsx_flow_revocation(struct rdsx_flow *flow, u64 cookie)
{
	struct rdsx_tx_msg *message = rdsx_tx_msg_alloc(&flow->pool, 1, GFP_KERNEL);
	bool wanted;

	if (!message)
		return NULL;
	spin_lock_bh(&flow->lock);
	if (flow->session.open)
		wanted = flow->session.features & RDSX_FEATURE_KEYS;
	else
		wanted = READ_ONCE(flow->set->peer.life) || flow->tx.has_orphans;
	wanted &= flow->tx.pongs < RDSX_REVOKED_KEYS;
	spin_unlock_bh(&flow->lock);
	if (!wanted) {
		kfree(message);
		return NULL;
	}

	/* One byte: an in-tree peer would take an empty one for an ack. */
	message->envelope = (struct rdsx_envelope){ .len = 1 };
	rdsx_envelope_name_region(&message->envelope, cookie);
	message->bytes[0] = 0;
	message->charge = 1;
	message->ack_now = true;
	return message;
}

/*
 * Queues a message that an rdsx peer only acknowledges. Returns a number whose ack shows that all
 * which the link has sent so far has arrived. For the poller; takes the flow's lock.
 */
u64 rdsx_tx_ask_for_ack(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message = rdsx_tx_msg_alloc(&flow->pool, 1, GFP_ATOMIC | __GFP_NOWARN);
	u64 seq;

	if (!message) {
		rdsx_link_fail(flow->link, RDSX_FAIL_NO_RESOURCES);
		return 0;
	}
	/* One byte, like a revocation. */
	message->envelope = (struct rdsx_envelope){ .len = 1, .options = RDSX_ENVELOPE_SILENT };
	message->bytes[0] = 0;
	message->ack_now = true;

	spin_lock(&flow->lock);
	seq = flow->tx.next_seq;
	rdsx_queue_add(flow, message);
	spin_unlock(&flow->lock);
	return seq;
}

/*
 * Queues the answer to a ping from @port. For the poller, which sends it when its batch ends.
 * Takes the flow's lock.
 */
void rdsx_tx_pong(struct rdsx_flow *flow, u16 port)
{
	struct rdsx_tx_msg *pong = NULL;

	spin_lock(&flow->lock);
	if (flow->tx.pongs < RDSX_PONGS_MAX)
		pong = rdsx_tx_msg_alloc(&flow->pool, 0, GFP_ATOMIC | __GFP_NOWARN);
	if (pong) {
		pong->envelope.to_port = port;
		rdsx_queue_add(flow, pong);
		rdsx_net_count(flow, send_pong);
	} else {
		rdsx_net_count(flow, recv_drop_ping);
	}
	spin_unlock(&flow->lock);
}

/* Starts timing the peer's answer: the ack of @seq, or with 0 any frame. Under the lock. */
void rdsx_tx_time_answer(struct rdsx_flow *flow, u64 seq)
{
	struct rdsx_session *session = &flow->session;

	lockdep_assert_held(&flow->lock);
	session->hb.timing_due = false;
	session->hb.timed_at = ktime_get();
	session->hb.timed_seq = seq;
}

/*
 * Makes the message from rdsx_queue_peek() the one being sent. True if it was begun before. Under
 * the flow's lock.
 */
bool rdsx_tx_begin(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	struct rdsx_session *session = &flow->session;
	bool resent = rdsx_queue_begin(flow, message);

	session->sending = message;
	session->offset = 0;
	session->span = 0;
	session->span_offset = 0;
	if (unlikely(session->hb.timing_due)) {
		message->ack_now = true;
		rdsx_tx_time_answer(flow, message->envelope.seq);
	}
	return resent;
}

static u32 rdsx_tx_gather(struct rdsx_flow *flow, struct rdsx_frame *frame, u32 most)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_tx_msg *message = session->sending;
	u32 added = 0;

	while (added < most && rdsx_frame_can_gather(frame)) {
		const struct rdsx_send_span *span = &message->spans[session->span];
		u32 len = min(span->len - session->span_offset, most - added);

		len = rdsx_frame_add(frame, span->from, span->offset + session->span_offset, len);
		if (unlikely(!len))
			break;
		added += len;
		session->span_offset += len;
		if (session->span_offset == span->len) {
			session->span++;
			session->span_offset = 0;
		}
	}
	/* The message cannot be freed until we hear that this frame has retired. */
	message->last_frame = flow->link->frames + 1;
	session->signal = true;
	return added;
}

/*
 * Adds up to @most more bytes of the message being sent to @frame. True if that ends it. Under the
 * flow's lock.
 */
bool rdsx_tx_emit(struct rdsx_flow *flow, struct rdsx_frame *frame, u32 most)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_tx_msg *message = session->sending;
	u32 len = min(most, message->envelope.len - session->offset);

	if (message->nr_spans) {
		len = rdsx_tx_gather(flow, frame, len);
	} else {
		len = min(len, rdsx_frame_room(frame));
		if (len)
			memcpy(rdsx_frame_put(frame, len), message->bytes + session->offset, len);
	}

	session->offset += len;
	if (session->offset < message->envelope.len)
		return false;
	session->sending = NULL;
	session->last_sent = message->envelope.seq;
	return true;
}
