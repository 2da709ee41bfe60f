// SPDX-License-Identifier: GPL-2.0-only
/*
 * A flow's messages, from sendmsg until they are acknowledged or given up.
 *
 *   buckets <-> QUEUED <-> PARKED
 *                 |    \  (its RDMA begins, or an earlier one of its socket is held)
 *                 |    HELD
 *                 v    /  \
 *               UNACKED <-> RESEND
 *
 * Behind a backlog, messages wait in their socket's bucket, and the buckets take turns. A message
 * whose RDMA cannot begin goes back there, so that it holds up no other socket.
 *
 * A message is numbered when it becomes UNACKED or RESEND, so one that waits holds up
 * no other. One that is UNACKED may still be read by the adapter: it goes
 * only when it is acknowledged and its frames have retired, or with the link.
 *
 * Functions that take a list of @done messages run under the flow's lock, and
 * leave it to the caller to pass that list to rdsx_queue_finish() afterwards.
 */
#include <trace/events/rdsx.h>

#include "flow/queue.h"

/*
 * What was accepted before a port congested still goes, up to this much, so
 * that a socket's buffer is not left full of messages for one slow reader.
 */
#define RDSX_OVERRUN_MAX	SZ_512K

/* Bytes that a bucket may queue in one round-robin turn. A shorter backlog needs no buckets. */
#define RDSX_TURN_BYTES		SZ_64K
/* Without a link, buckets are used sooner: each closing socket walks all messages outside them. */
#define RDSX_LINKLESS_BYTES	SZ_1K

/* One socket's messages that wait for a turn, in order. It may be empty until its next turn. */
struct rdsx_bucket {
	struct rb_node node;
	struct list_head turn;
	struct list_head messages;
	u16 port;
};

static u32 rdsx_tx_msg_wire_len(const struct rdsx_tx_msg *message)
{
	return RDSX_TUNED_RECORD_LEN + message->envelope.len;
}

/* Initialises the send queues and the first sequence number. For rdsx_flow_init(). */
void rdsx_queue_init(struct rdsx_flow *flow)
{
	int stage;

	for (stage = 0; stage < RDSX_NR_STAGES; stage++)
		INIT_LIST_HEAD(&flow->tx.messages[stage]);
	INIT_LIST_HEAD(&flow->tx.turns);
	INIT_LIST_HEAD(&flow->tx.blocked);
	INIT_LIST_HEAD(&flow->tx.reqs);
	INIT_LIST_HEAD(&flow->tx.notifiers);
	INIT_LIST_HEAD(&flow->tx.dropped);
	/* An in-tree peer would take low numbers for duplicates of our previous life's. */
	flow->tx.next_seq = max_t(s64, ktime_get_real_ns(), 1);
}

static int rdsx_bucket_compare(const void *port, const struct rb_node *node)
{
	return *(const u16 *)port - rb_entry(node, struct rdsx_bucket, node)->port;
}

static bool rdsx_bucket_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_bucket_compare(&rb_entry(a, struct rdsx_bucket, node)->port, b) < 0;
}

static struct rdsx_bucket *rdsx_bucket_find(struct rdsx_tx *tx, u16 port)
{
	return rb_entry_safe(rb_find(&port, &tx->buckets, rdsx_bucket_compare), struct rdsx_bucket,
			     node);
}

/* Finds the bucket of @port, or makes it. NULL if out of memory. */
static struct rdsx_bucket *rdsx_bucket_get(struct rdsx_tx *tx, u16 port)
{
	struct rdsx_bucket *bucket = rdsx_bucket_find(tx, port);

	if (bucket)
		return bucket;
	bucket = tx->spare_bucket ?: kmalloc(sizeof(*bucket), GFP_ATOMIC | __GFP_NOWARN);
	if (!bucket)
		return NULL;
	tx->spare_bucket = NULL;
	bucket->port = port;
	INIT_LIST_HEAD(&bucket->messages);
	rb_add(&bucket->node, &tx->buckets, rdsx_bucket_less);
	list_add_tail(&bucket->turn, &tx->turns);
	return bucket;
}

static void rdsx_bucket_put_if_empty(struct rdsx_tx *tx, struct rdsx_bucket *bucket)
{
	if (!list_empty(&bucket->messages))
		return;
	rb_erase(&bucket->node, &tx->buckets);
	list_del(&bucket->turn);
	swap(bucket, tx->spare_bucket);
	kfree(bucket);
}

/* Frees the buckets that are empty. Under the lock. */
void rdsx_queue_shrink(struct rdsx_flow *flow)
{
	struct rdsx_bucket *bucket, *next;

	rdsx_queue_unblock(flow);
	list_for_each_entry_safe(bucket, next, &flow->tx.turns, turn)
		rdsx_bucket_put_if_empty(&flow->tx, bucket);
	kfree(flow->tx.spare_bucket);
	flow->tx.spare_bucket = NULL;
}

/* The list for new messages from @port: its bucket if there is a backlog, else QUEUED. */
static __always_inline struct list_head *rdsx_queue_entrance(struct rdsx_flow *flow, u16 port)
{
	struct rdsx_bucket *bucket = NULL;
	struct rdsx_tx *tx = &flow->tx;

	if (!RB_EMPTY_ROOT(&tx->buckets) ||
	    tx->backlog >= (flow->session.open ? RDSX_TURN_BYTES : RDSX_LINKLESS_BYTES))
		bucket = rdsx_bucket_get(tx, port);
	return bucket ? &bucket->messages : rdsx_stage(flow, RDSX_QUEUED);
}

static bool rdsx_queue_visit_list(struct list_head *list, enum rdsx_stage stage,
				  rdsx_visit_fn visit, void *arg)
{
	struct rdsx_tx_msg *message, *next;

	list_for_each_entry_safe(message, next, list, node) {
		if (visit(message, stage, arg))
			return true;
	}
	return false;
}

static bool rdsx_queue_visit_bucket(struct rdsx_tx *tx, struct rdsx_bucket *bucket,
				    rdsx_visit_fn visit, void *arg)
{
	bool found;

	if (!bucket)
		return false;
	found = rdsx_queue_visit_list(&bucket->messages, RDSX_QUEUED, visit, arg);
	rdsx_bucket_put_if_empty(tx, bucket);
	return found;
}

/**
 * rdsx_queue_visit - call a function for messages, each socket's in the order of sending
 * @flow: the flow
 * @port: a socket's, or RDSX_ALL_PORTS. The buckets of other sockets are left out, but not the
 *	few messages of theirs that are in flight, parked or next to go
 * @visit: may remove the message that it is given. Returns true to end the walk
 * @arg: for @visit
 *
 * Context: under the flow's lock.
 * Return: whether @visit ended the walk.
 */
bool rdsx_queue_visit(struct rdsx_flow *flow, int port, rdsx_visit_fn visit, void *arg)
{
	struct rdsx_tx *tx = &flow->tx;
	struct rb_node *node, *next;
	int stage;

	for (stage = 0; stage < RDSX_NR_STAGES; stage++) {
		if (rdsx_queue_visit_list(rdsx_stage(flow, stage), stage, visit, arg))
			return true;
	}
	/* A socket's revocations are sent from port 0. */
	if (port != RDSX_ALL_PORTS)
		return rdsx_queue_visit_bucket(tx, rdsx_bucket_find(tx, port), visit, arg) ||
		       (port && rdsx_queue_visit_bucket(tx, rdsx_bucket_find(tx, 0), visit, arg));
	for (node = rb_first(&tx->buckets); node; node = next) {
		struct rdsx_bucket *bucket = rb_entry(node, struct rdsx_bucket, node);

		next = rb_next(node);
		if (rdsx_queue_visit_bucket(tx, bucket, visit, arg))
			return true;
	}
	return false;
}

static void rdsx_queue_defer(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	if (message->sender && !message->deferred)
		flow->laddr->net->upcalls->defer(flow->name, message);
}

static bool rdsx_queue_defer_one(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *flow)
{
	rdsx_queue_defer(flow, message);
	return false;
}

/* For a flow whose peer is down: has all its messages leave their send buffers. Under the lock. */
void rdsx_queue_defer_all(struct rdsx_flow *flow)
{
	rdsx_queue_visit(flow, RDSX_ALL_PORTS, rdsx_queue_defer_one, flow);
}

static __always_inline void rdsx_queue_book(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	flow->tx.backlog += rdsx_tx_msg_wire_len(message);
	flow->tx.nr_reqs += !!message->req;
	flow->tx.pongs += !message->envelope.from_port;
	if (unlikely(flow->tx.peer_down))
		rdsx_queue_defer(flow, message);
	trace_rdsx_message_queue(flow->name, &message->envelope);
}

/* Takes over a new @message, and puts it behind its socket's earlier ones. Under the lock. */
void rdsx_queue_add(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	list_add_tail(&message->node, rdsx_queue_entrance(flow, message->envelope.from_port));
	rdsx_queue_book(flow, message);
}

/* rdsx_queue_add() for one socket's @messages, of which there is at least one. Under the lock. */
void rdsx_queue_add_batch(struct rdsx_flow *flow, struct list_head *messages)
{
	struct rdsx_tx_msg *message = list_first_entry(messages, struct rdsx_tx_msg, node);
	struct list_head *entrance = rdsx_queue_entrance(flow, message->envelope.from_port);

	list_for_each_entry(message, messages, node)
		rdsx_queue_book(flow, message);
	list_splice_tail_init(messages, entrance);
}

struct rdsx_slot_move {
	struct rdsx_flow *from;
	struct rdsx_flow *to;
	u8 slot;
};

static bool rdsx_queue_move_one(struct rdsx_tx_msg *message, enum rdsx_stage stage, void *arg)
{
	struct rdsx_slot_move *move = arg;
	struct rdsx_tx *from = &move->from->tx, *to = &move->to->tx;

	if (message->slot != move->slot)
		return false;
	/* Those that have been begun are visited first. */
	if (stage < RDSX_PARKED)
		return true;

	if (stage == RDSX_QUEUED)
		from->backlog -= rdsx_tx_msg_wire_len(message);
	from->nr_reqs -= !!message->req;
	from->pongs -= !message->envelope.from_port;
	if (message->orphan)
		WRITE_ONCE(to->has_orphans, true);
	list_del(&message->node);
	rdsx_queue_add(move->to, message);
	return false;
}

/* Moves the messages of @slot, unless one has been begun. Under the locks of both flows. */
bool rdsx_queue_move_slot(struct rdsx_flow *from, struct rdsx_flow *to, u8 slot)
{
	struct rdsx_slot_move move = { from, to, slot };

	return !rdsx_queue_visit(from, RDSX_ALL_PORTS, rdsx_queue_move_one, &move);
}

/* Refills the empty QUEUED list from @bucket. */
static void rdsx_queue_take_turn(struct rdsx_flow *flow, struct rdsx_bucket *bucket)
{
	struct rdsx_tx_msg *message;
	u32 bytes = 0;

	list_for_each_entry(message, &bucket->messages, node) {
		if (bytes >= RDSX_TURN_BYTES)
			break;
		bytes += rdsx_tx_msg_wire_len(message);
		/* RDMA ends a turn, however long it is. */
		if (message->req && message->req->nr_ops)
			bytes = RDSX_TURN_BYTES;
	}
	list_cut_before(rdsx_stage(flow, RDSX_QUEUED), &bucket->messages, &message->node);
	list_move_tail(&bucket->turn, &flow->tx.turns);
	rdsx_bucket_put_if_empty(&flow->tx, bucket);
}

static struct rdsx_tx_msg *rdsx_queue_first(struct rdsx_flow *flow)
{
	while (list_empty(rdsx_stage(flow, RDSX_QUEUED)) && !list_empty(&flow->tx.turns))
		rdsx_queue_take_turn(flow,
				     list_first_entry(&flow->tx.turns, struct rdsx_bucket, turn));
	return rdsx_stage_first(flow, RDSX_QUEUED);
}

static u32 *rdsx_queue_held(struct rdsx_flow *flow, const struct rdsx_tx_msg *message)
{
	return &flow->tx.held[message->slot % RDSX_HELD_CLASSES];
}

/* Ends the accounting of @message, which is at @stage and not busy. Notifiers get @status. */
static __always_inline void rdsx_queue_write_off(struct rdsx_flow *flow, enum rdsx_stage stage,
						 struct rdsx_tx_msg *message, int status)
{
	if (message->req) {
		rdsx_tx_req_end(flow, message->req, status);
		if (!--flow->tx.nr_reqs)
			rdsx_queue_end_waits(flow);
	}
	if (stage == RDSX_HELD)
		--*rdsx_queue_held(flow, message);
	if (stage == RDSX_QUEUED || stage == RDSX_HELD)
		flow->tx.backlog -= rdsx_tx_msg_wire_len(message);
	else if (stage == RDSX_UNACKED)
		flow->tx.unacked -= message->footprint;
	if (!message->envelope.from_port)
		flow->tx.pongs--;
	flow->tx.progressed = true;
	trace_rdsx_message_end(flow->name, &message->envelope, status);
}

/* Moves @message, which is at @stage and not busy, to @done with @status. Under the lock. */
void rdsx_queue_remove(struct rdsx_flow *flow, enum rdsx_stage stage, struct rdsx_tx_msg *message,
		       int status, struct list_head *done)
{
	rdsx_queue_write_off(flow, stage, message, status);
	list_move_tail(&message->node, done);
}

static bool rdsx_queue_port_congested(const struct rdsx_flow *flow,
				      const struct rdsx_tx_msg *message)
{
	return flow->congested_words &&
	       rdsx_port_map_test(flow->peer_map, message->envelope.to_port);
}

static void rdsx_queue_note_overrun(struct rdsx_flow *flow, const struct rdsx_tx_msg *message)
{
	if (rdsx_queue_port_congested(flow, message))
		flow->tx.overrun += message->charge;
}

/*
 * Moves the head @message, which has no number, behind those that are held. It can no longer be
 * parked. Under the lock.
 */
void rdsx_queue_hold(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	rdsx_queue_note_overrun(flow, message);
	message->held = true;
	++*rdsx_queue_held(flow, message);
	list_move_tail(&message->node, rdsx_stage(flow, RDSX_HELD));
}

/* Whether an earlier message of its socket is held. Its revocations are sent from port 0. */
static bool rdsx_queue_follows_held(struct rdsx_flow *flow, const struct rdsx_tx_msg *message)
{
	u16 port = message->envelope.from_port;
	const struct rdsx_tx_msg *held;

	if (!*rdsx_queue_held(flow, message))
		return false;
	list_for_each_entry_reverse(held, rdsx_stage(flow, RDSX_HELD), node) {
		if (held->slot == message->slot && (!port || held->envelope.from_port == port))
			return true;
	}
	return false;
}

static void rdsx_queue_park(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	flow->tx.backlog -= rdsx_tx_msg_wire_len(message);
	list_move_tail(&message->node, rdsx_stage(flow, RDSX_PARKED));
	rdsx_queue_defer(flow, message);
	rdsx_net_count(flow, send_parked);
	trace_rdsx_message_park(flow->name, &message->envelope);
}

/*
 * rdsx_queue_head() for when there are held messages, buckets or congested ports. Parks and holds
 * messages as it meets them. Under the lock.
 */
struct rdsx_tx_msg *__rdsx_queue_head(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message = rdsx_stage_first(flow, RDSX_HELD);

	if (message && (!message->req || rdsx_tx_req_ready(message->req)))
		return message;

	while ((message = rdsx_queue_first(flow))) {
		if (flow->tx.overrun >= RDSX_OVERRUN_MAX &&
		    rdsx_queue_port_congested(flow, message))
			rdsx_queue_park(flow, message);
		else if ((!message->req || message->req->issued) &&
			 rdsx_queue_follows_held(flow, message))
			rdsx_queue_hold(flow, message);
		else
			break;
	}
	return message;
}

static void rdsx_queue_assign_number(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	struct rdsx_tx *tx = &flow->tx;

	if (unlikely(message->envelope.seq))
		return;

	message->envelope.seq = tx->next_seq;
	WRITE_ONCE(tx->next_seq, tx->next_seq + 1);
	tx->backlog -= rdsx_tx_msg_wire_len(message);
	if (!tx->backlog)
		rdsx_net_count(flow, send_queue_empty);
	if (message->held)
		--*rdsx_queue_held(flow, message);
	else
		rdsx_queue_note_overrun(flow, message);
}

/*
 * Lets other sockets go ahead of the head @message, which is queued and whose RDMA cannot begin. It
 * returns to its bucket with its socket's other queued messages, until rdsx_queue_unblock().
 * Returns false if memory is short. Under the lock.
 */
bool rdsx_queue_step_aside(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	u16 port = message->envelope.from_port;
	struct rdsx_bucket *bucket = rdsx_bucket_get(&flow->tx, port);
	struct rdsx_tx_msg *other, *next;

	if (!bucket)
		return false;
	list_for_each_entry_safe_reverse(other, next, rdsx_stage(flow, RDSX_QUEUED), node) {
		if (other->envelope.from_port == port)
			list_move(&other->node, &bucket->messages);
	}
	list_move_tail(&bucket->turn, &flow->tx.blocked);
	return true;
}

/*
 * Numbers the head message, and moves it to the unacknowledged ones. Unless it is then marked as
 * transmitted, it waits for no ack. Under the lock.
 */
void rdsx_queue_advance(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	rdsx_queue_assign_number(flow, message);
	list_move_tail(&message->node, rdsx_stage(flow, RDSX_UNACKED));
	flow->tx.unacked += message->footprint;
}

/*
 * Marks the head @message as transmitted, and moves it to UNACKED. Returns true if this is a
 * retransmission. Under the flow's lock.
 */
bool rdsx_queue_begin(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	bool resent = message->transmitted;

	rdsx_queue_advance(flow, message);
	message->transmitted = true;
	if (unlikely(resent)) {
		flow->tx.resends++;
		rdsx_net_count(flow, send_resent);
		trace_rdsx_message_resend(flow->name, &message->envelope);
	} else {
		rdsx_traffic_add(&flow->tx.sent, message->envelope.len);
		trace_rdsx_message_transmit(flow->name, &message->envelope);
	}
	return resent;
}

/*
 * rdsx_queue_add() and rdsx_queue_begin() in one, for a socket's @message that has no tx_req, and
 * a flow that has a link, no backlog and no congested port. Under the flow's lock.
 */
void rdsx_queue_add_begun(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	struct rdsx_tx *tx = &flow->tx;

	trace_rdsx_message_queue(flow->name, &message->envelope);
	message->envelope.seq = tx->next_seq;
	WRITE_ONCE(tx->next_seq, message->envelope.seq + 1);
	message->transmitted = true;
	list_add_tail(&message->node, rdsx_stage(flow, RDSX_UNACKED));
	tx->unacked += message->footprint;
	rdsx_traffic_add(&tx->sent, message->envelope.len);
	rdsx_net_count(flow, send_queue_empty);
	trace_rdsx_message_transmit(flow->name, &message->envelope);
}

/**
 * rdsx_queue_begin_run - rdsx_queue_begin() for the small, plain messages at the head
 * @flow: which has nothing to send again, and holds nothing
 * @room: the most that their records and payloads may take
 * @len: gets what they do take
 *
 * Context: under the flow's lock.
 * Return: the first message of the run, which is now the tail of UNACKED; or NULL.
 */
struct rdsx_tx_msg *rdsx_queue_begin_run(struct rdsx_flow *flow, u32 room, u32 *len)
{
	struct rdsx_tx_msg *first = rdsx_stage_first(flow, RDSX_QUEUED), *message;
	struct rdsx_tx *tx = &flow->tx;
	u64 seq = tx->next_seq;
	size_t footprint = 0;
	u32 taken = 0;

	list_for_each_entry(message, rdsx_stage(flow, RDSX_QUEUED), node) {
		if (message->nr_spans || message->req || message->envelope.options ||
		    taken + rdsx_tx_msg_wire_len(message) > room ||
		    rdsx_queue_port_congested(flow, message))
			break;
		taken += rdsx_tx_msg_wire_len(message);
		footprint += message->footprint;
		message->envelope.seq = seq++;
		message->transmitted = true;
		trace_rdsx_message_transmit(flow->name, &message->envelope);
	}
	if (!taken)
		return NULL;

	list_bulk_move_tail(rdsx_stage(flow, RDSX_UNACKED), &first->node, message->node.prev);
	tx->sent.messages += seq - tx->next_seq;
	tx->sent.bytes += taken - (seq - tx->next_seq) * RDSX_TUNED_RECORD_LEN;
	WRITE_ONCE(tx->next_seq, seq);
	tx->unacked += footprint;
	tx->backlog -= taken;
	if (!tx->backlog)
		rdsx_net_count(flow, send_queue_empty);
	*len = taken;
	return first;
}

/*
 * Queues the parked messages whose ports have cleared. To keep the order, it must run under the
 * same hold of the lock as the clearing.
 */
void rdsx_queue_unpark(struct rdsx_flow *flow)
{
	struct list_head *parked = rdsx_stage(flow, RDSX_PARKED);
	struct rdsx_tx_msg *message, *next;

	list_for_each_entry_safe_reverse(message, next, parked, node) {
		if (rdsx_queue_port_congested(flow, message))
			continue;
		list_move(&message->node, rdsx_stage(flow, RDSX_QUEUED));
		flow->tx.backlog += rdsx_tx_msg_wire_len(message);
	}
	if (list_empty(parked))
		flow->tx.overrun = 0;
}

/*
 * Moves to @done the messages that are acknowledged, and that the adapter is done with. For the
 * poller, under the flow's lock.
 */
void rdsx_queue_release_acked(struct rdsx_flow *flow, struct list_head *done)
{
	struct list_head *unacked = rdsx_stage(flow, RDSX_UNACKED);
	struct rdsx_tx_msg *message;
	LIST_HEAD(acked);

	list_for_each_entry(message, unacked, node) {
		if ((message->transmitted && message->envelope.seq > flow->tx.acked) ||
		    message == flow->session.sending || rdsx_tx_msg_busy(message) ||
		    (message->nr_spans && message->transmitted &&
		     !rdsx_link_retired(flow->link, message->last_frame)))
			break;
		rdsx_queue_write_off(flow, RDSX_UNACKED, message,
				     !message->transmitted && message->cancelled ?
				     RDS_RDMA_CANCELED : RDS_RDMA_SUCCESS);
	}
	list_cut_before(&acked, unacked, &message->node);
	list_splice_tail(&acked, done);
}

/* Takes back the number of a message that was only held when its link ended. Under the lock. */
void rdsx_queue_unnumber(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	message->envelope.seq = 0;
	message->held = false;
	/* It must stay ahead of the later ones that are parked. */
	if (rdsx_stage_first(flow, RDSX_PARKED)) {
		list_move(&message->node, rdsx_stage(flow, RDSX_PARKED));
		return;
	}
	list_move(&message->node, rdsx_stage(flow, RDSX_QUEUED));
	flow->tx.backlog += rdsx_tx_msg_wire_len(message);
}

/*
 * After a link has closed: requeues unacknowledged and held messages for retransmission, and moves
 * acknowledged ones to @done. Under the flow's lock.
 */
void rdsx_queue_rewind(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_tx_msg *message;

	list_for_each_entry(message, rdsx_stage(flow, RDSX_HELD), node)
		rdsx_queue_assign_number(flow, message);
	list_splice_tail_init(rdsx_stage(flow, RDSX_HELD), rdsx_stage(flow, RDSX_RESEND));
	list_splice_init(rdsx_stage(flow, RDSX_UNACKED), rdsx_stage(flow, RDSX_RESEND));
	rdsx_queue_end_waits(flow);
	flow->tx.unacked = 0;
	rdsx_queue_drop_resends(flow, flow->tx.acked, RDS_RDMA_SUCCESS, done);
}

static void rdsx_queue_notify(struct rdsx_flow *flow, struct list_head *done)
{
	LIST_HEAD(notifiers);

	spin_lock_bh(&flow->lock);
	list_splice_init(&flow->tx.notifiers, &notifiers);
	list_splice_tail_init(&flow->tx.dropped, done);
	spin_unlock_bh(&flow->lock);
	flow->laddr->net->upcalls->notify(&notifiers);
}

/* Passes notifiers up, lifts the charge of the @done messages and frees them. Takes the lock. */
void rdsx_queue_finish(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_net *net = flow->laddr->net;
	struct rdsx_tx_msg *message;

	if (!list_empty(&flow->tx.notifiers) || unlikely(!list_empty(&flow->tx.dropped)))
		rdsx_queue_notify(flow, done);
	if (list_empty(done))
		return;

	net->upcalls->finished(flow->name, done);
	list_for_each_entry(message, done, node) {
		if (unlikely(message->orphan)) {
			atomic_long_sub(message->footprint, &net->orphan_bytes);
			rdsx_user_uncharge(message->user, RDSX_SHARE_LINGER_BYTES,
					   message->footprint);
		}
		if (message->nr_spans)
			rdsx_tx_msg_strip(&flow->pool, message);
	}
	rdsx_tx_msgs_recycle(&flow->pool, done);
	if (unlikely(!READ_ONCE(flow->session.live)))
		rdsx_send_pool_empty(&flow->pool);
}
