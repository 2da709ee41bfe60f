// SPDX-License-Identifier: GPL-2.0-only
/*
 * A conn's messages, from sendmsg until they are acknowledged or given up.
 *
 *   lanes --> QUEUED <-> PARKED
 *               |    \  (its RDMA begins)
 *               v     v
 *             UNACKED <-> RESEND --> lanes (its READ is running)
 *
 * Behind a backlog, messages wait in their socket's lane, and the lanes take turns.
 * So they do behind a READ or an atomic, which then holds up no other lane.
 *
 * A message is numbered when it leaves QUEUED, so one that is parked holds up
 * no other port. One that is UNACKED may still be read by the adapter: it goes
 * only when it is acknowledged and its frames have retired, or with the link.
 *
 * Functions that take a list of @done messages run under the conn's lock, and
 * leave it to the caller to pass that list to rdsx_queue_finish() afterwards.
 */
#include <trace/events/rdsx.h>

#include "conn/conn.h"

/*
 * What was accepted before a port congested still goes, up to this much, so
 * that a socket's buffer is not left full of messages for one slow reader.
 */
#define RDSX_OVERRUN_MAX	SZ_512K

/* A turn lasts until it has brought this much. A shorter backlog needs no turns. */
#define RDSX_TURN_BYTES		SZ_64K

static u32 rdsx_tx_msg_wire_len(const struct rdsx_tx_msg *message)
{
	return RDSX_TUNED_RECORD_LEN + message->envelope.len;
}

void rdsx_queue_init(struct rdsx_conn *conn)
{
	int stage;

	for (stage = 0; stage < RDSX_NR_STAGES; stage++)
		INIT_LIST_HEAD(&conn->tx.messages[stage]);
	INIT_LIST_HEAD(&conn->tx.reqs);
	INIT_LIST_HEAD(&conn->tx.notifiers);
	/* An in-tree peer would take low numbers for duplicates of our previous life's. */
	conn->tx.next_seq = max_t(s64, ktime_get_real_ns(), 1);
}

bool rdsx_queue_empty(const struct rdsx_conn *conn)
{
	int stage;

	for (stage = 0; stage < RDSX_NR_STAGES; stage++) {
		if (!list_empty(&conn->tx.messages[stage]))
			return false;
	}
	return true;
}

static bool rdsx_tx_msg_busy(const struct rdsx_tx_msg *message)
{
	return message->req && rdsx_tx_req_busy(message->req);
}

/* Where new messages from @port go. */
static struct list_head *rdsx_queue_entrance(struct rdsx_conn *conn, u16 port)
{
	struct rdsx_tx *tx = &conn->tx;

	if (!tx->busy_lanes && tx->backlog < RDSX_TURN_BYTES)
		return rdsx_stage(conn, RDSX_QUEUED);
	tx->busy_lanes |= BIT(port % RDSX_LANES);
	return rdsx_stage(conn, RDSX_FIRST_LANE + port % RDSX_LANES);
}

static void rdsx_queue_defer(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	if (message->sender && !message->deferred)
		conn->laddr->node->upcalls->defer(&conn->name, message);
}

/* Under the lock, for a conn whose peer is down: has all its messages leave their send buffers. */
void rdsx_queue_defer_all(struct rdsx_conn *conn)
{
	struct rdsx_tx_msg *message;
	int stage;

	for (stage = 0; stage < RDSX_NR_STAGES; stage++) {
		list_for_each_entry(message, rdsx_stage(conn, stage), node)
			rdsx_queue_defer(conn, message);
	}
}

static __always_inline void rdsx_queue_book(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	conn->tx.backlog += rdsx_tx_msg_wire_len(message);
	conn->tx.nr_reqs += !!message->req;
	if (unlikely(conn->tx.peer_down))
		rdsx_queue_defer(conn, message);
	trace_rdsx_message_queue(&conn->name, &message->envelope);
}

void rdsx_queue_add(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	list_add_tail(&message->node, rdsx_queue_entrance(conn, message->envelope.from_port));
	rdsx_queue_book(conn, message);
}

/* Takes one socket's @messages, of which there are some. */
void rdsx_queue_add_batch(struct rdsx_conn *conn, struct list_head *messages)
{
	struct rdsx_tx_msg *message = list_first_entry(messages, struct rdsx_tx_msg, node);
	struct list_head *entrance = rdsx_queue_entrance(conn, message->envelope.from_port);

	list_for_each_entry(message, messages, node)
		rdsx_queue_book(conn, message);
	list_splice_tail_init(messages, entrance);
}

/* Fills the empty queue from a lane. That may be held by a READ, or emptied by a cancel. */
static void rdsx_queue_take_turn(struct rdsx_conn *conn, u32 lane)
{
	struct list_head *waiting = rdsx_stage(conn, RDSX_FIRST_LANE + lane);
	struct rdsx_tx *tx = &conn->tx;
	struct rdsx_tx_msg *message;
	u32 bytes = 0;

	list_for_each_entry(message, waiting, node) {
		if (bytes >= RDSX_TURN_BYTES || rdsx_tx_msg_busy(message))
			break;
		bytes += rdsx_tx_msg_wire_len(message);
		/* RDMA ends a turn: what follows a READ would only have to come back. */
		if (message->req && message->req->nr_ops)
			bytes = RDSX_TURN_BYTES;
	}
	list_cut_before(rdsx_stage(conn, RDSX_QUEUED), waiting, &message->node);
	if (list_empty(waiting))
		tx->busy_lanes &= ~BIT(lane);
	tx->next_lane = (lane + 1) % RDSX_LANES;
}

static struct rdsx_tx_msg *rdsx_queue_first(struct rdsx_conn *conn)
{
	unsigned long untried = conn->tx.busy_lanes;

	while (list_empty(rdsx_stage(conn, RDSX_QUEUED)) && untried) {
		u32 lane = find_next_bit_wrap(&untried, RDSX_LANES, conn->tx.next_lane);

		untried &= ~BIT(lane);
		rdsx_queue_take_turn(conn, lane);
	}
	return rdsx_stage_first(conn, RDSX_QUEUED);
}

/* Takes @message, which is at @stage and not busy, off the books. Its notifiers get @status. */
static __always_inline void rdsx_queue_write_off(struct rdsx_conn *conn, enum rdsx_stage stage,
						 struct rdsx_tx_msg *message, int status)
{
	if (message->req) {
		rdsx_tx_req_end(conn, message->req, status);
		conn->tx.nr_reqs--;
	}
	if (stage >= RDSX_QUEUED)
		conn->tx.backlog -= rdsx_tx_msg_wire_len(message);
	else if (stage == RDSX_UNACKED)
		conn->tx.unacked -= message->footprint;
	if (!message->envelope.from_port)
		conn->tx.pongs--;
	conn->tx.progressed = true;
	trace_rdsx_message_end(&conn->name, &message->envelope, status);
}

static void rdsx_queue_remove(struct rdsx_conn *conn, enum rdsx_stage stage,
			      struct rdsx_tx_msg *message, int status, struct list_head *done)
{
	rdsx_queue_write_off(conn, stage, message, status);
	list_move_tail(&message->node, done);
}

static bool rdsx_queue_port_congested(const struct rdsx_conn *conn,
				      const struct rdsx_tx_msg *message)
{
	return conn->congested_words &&
	       rdsx_port_map_test(conn->peer_map, message->envelope.to_port);
}

/* Parks what must wait, and returns the first queued message that need not. */
struct rdsx_tx_msg *__rdsx_queue_head(struct rdsx_conn *conn)
{
	struct rdsx_tx_msg *message;

	while ((message = rdsx_queue_first(conn))) {
		if (conn->tx.overrun < RDSX_OVERRUN_MAX ||
		    !rdsx_queue_port_congested(conn, message))
			break;
		conn->tx.backlog -= rdsx_tx_msg_wire_len(message);
		list_move_tail(&message->node, rdsx_stage(conn, RDSX_PARKED));
		rdsx_queue_defer(conn, message);
		rdsx_count(send_parked);
		trace_rdsx_message_park(&conn->name, &message->envelope);
	}
	return message;
}

static void rdsx_queue_assign_number(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	struct rdsx_tx *tx = &conn->tx;

	if (unlikely(message->envelope.seq))
		return;

	message->envelope.seq = tx->next_seq;
	WRITE_ONCE(tx->next_seq, tx->next_seq + 1);
	tx->backlog -= rdsx_tx_msg_wire_len(message);
	if (!tx->backlog)
		rdsx_count(send_queue_empty);
	if (rdsx_queue_port_congested(conn, message))
		tx->overrun += message->charge;
}

/* Puts a message that has no number ahead of all such, whatever is unparked. It is not parked. */
void rdsx_queue_number(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	if (message->envelope.seq)
		return;
	rdsx_queue_assign_number(conn, message);
	list_move_tail(&message->node, rdsx_stage(conn, RDSX_RESEND));
}

/*
 * Sends the head message, whose RDMA is all posted, back to its lane with those that must
 * follow it. It gives up its number, so it cannot if later ones have theirs: returns false.
 */
bool rdsx_queue_step_aside(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	u32 lane = message->envelope.from_port % RDSX_LANES;
	struct list_head *waiting = rdsx_stage(conn, RDSX_FIRST_LANE + lane);
	struct rdsx_tx_msg *other, *next;

	if (!list_is_singular(rdsx_stage(conn, RDSX_RESEND)))
		return false;

	list_for_each_entry_safe_reverse(other, next, rdsx_stage(conn, RDSX_QUEUED), node) {
		if (other->envelope.from_port % RDSX_LANES == lane)
			list_move(&other->node, waiting);
	}
	list_move(&message->node, waiting);
	message->envelope.seq = 0;
	conn->tx.backlog += rdsx_tx_msg_wire_len(message);
	conn->tx.busy_lanes |= BIT(lane);
	return true;
}

/* Moves the head message on. Unless it is then transmitted, it waits for no ack. */
void rdsx_queue_skip(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	rdsx_queue_assign_number(conn, message);
	list_move_tail(&message->node, rdsx_stage(conn, RDSX_UNACKED));
	conn->tx.unacked += message->footprint;
}

/* The head message's datagram is about to go. True if it was begun before. */
bool rdsx_queue_begin(struct rdsx_conn *conn, struct rdsx_tx_msg *message)
{
	bool resent = message->transmitted;

	rdsx_queue_skip(conn, message);
	message->transmitted = true;
	if (unlikely(resent)) {
		conn->tx.resends++;
		rdsx_count(send_resent);
		trace_rdsx_message_resend(&conn->name, &message->envelope);
	} else {
		rdsx_traffic_add(&conn->tx.sent, message->envelope.len);
		trace_rdsx_message_transmit(&conn->name, &message->envelope);
	}
	return resent;
}

/**
 * rdsx_queue_begin_run - rdsx_queue_begin() for the small, plain messages at the head
 * @conn: which has nothing to send again
 * @room: the most that their records and payloads may take
 * @len: gets what they do take
 *
 * Return: the first of them, or NULL. They are the last of the unacknowledged ones.
 */
struct rdsx_tx_msg *rdsx_queue_begin_run(struct rdsx_conn *conn, u32 room, u32 *len)
{
	struct rdsx_tx_msg *first = rdsx_stage_first(conn, RDSX_QUEUED), *message;
	struct rdsx_tx *tx = &conn->tx;
	u64 seq = tx->next_seq;
	size_t footprint = 0;
	u32 taken = 0;

	list_for_each_entry(message, rdsx_stage(conn, RDSX_QUEUED), node) {
		if (message->nr_spans || message->req || message->envelope.options ||
		    taken + rdsx_tx_msg_wire_len(message) > room ||
		    rdsx_queue_port_congested(conn, message))
			break;
		taken += rdsx_tx_msg_wire_len(message);
		footprint += message->footprint;
		message->envelope.seq = seq++;
		message->transmitted = true;
		trace_rdsx_message_transmit(&conn->name, &message->envelope);
	}
	if (!taken)
		return NULL;

	list_bulk_move_tail(rdsx_stage(conn, RDSX_UNACKED), &first->node, message->node.prev);
	tx->sent.messages += seq - tx->next_seq;
	tx->sent.bytes += taken - (seq - tx->next_seq) * RDSX_TUNED_RECORD_LEN;
	WRITE_ONCE(tx->next_seq, seq);
	tx->unacked += footprint;
	tx->backlog -= taken;
	if (!tx->backlog)
		rdsx_count(send_queue_empty);
	*len = taken;
	return first;
}

/* Must run under the same hold of the lock as the clearing of a port, to keep the order. */
void rdsx_queue_unpark(struct rdsx_conn *conn)
{
	struct list_head *parked = rdsx_stage(conn, RDSX_PARKED);
	struct rdsx_tx_msg *message, *next;

	list_for_each_entry_safe_reverse(message, next, parked, node) {
		if (rdsx_queue_port_congested(conn, message))
			continue;
		list_move(&message->node, rdsx_stage(conn, RDSX_QUEUED));
		conn->tx.backlog += rdsx_tx_msg_wire_len(message);
	}
	if (list_empty(parked))
		conn->tx.overrun = 0;
}

/* For the poller. */
void rdsx_queue_release_acked(struct rdsx_conn *conn, struct list_head *done)
{
	struct list_head *unacked = rdsx_stage(conn, RDSX_UNACKED);
	struct rdsx_tx_msg *message;
	LIST_HEAD(acked);

	list_for_each_entry(message, unacked, node) {
		if ((message->transmitted && message->envelope.seq > conn->tx.acked) ||
		    message == conn->tx.session.sending || rdsx_tx_msg_busy(message) ||
		    (message->nr_spans && message->transmitted &&
		     !rdsx_link_retired(conn->link, message->last_frame)))
			break;
		rdsx_queue_write_off(conn, RDSX_UNACKED, message, RDS_RDMA_SUCCESS);
	}
	list_cut_before(&acked, unacked, &message->node);
	list_splice_tail(&acked, done);
}

/* Cancels what the socket of @failed sent to the same port after it. */
static void rdsx_queue_cut_behind(struct rdsx_conn *conn, const struct rdsx_tx_msg *failed)
{
	struct rdsx_tx_msg *message;
	int stage;

	for (stage = RDSX_RESEND; stage < RDSX_NR_STAGES; stage++) {
		list_for_each_entry(message, rdsx_stage(conn, stage), node) {
			if (message->sender == failed->sender && !message->cancelled &&
			    message->envelope.to_port == failed->envelope.to_port &&
			    (message->envelope.seq ?: U64_MAX) > failed->envelope.seq) {
				message->cancelled = true;
				rdsx_count(send_failed_after_close);
			}
		}
	}
}

/*
 * Gives up a message that is waiting to be sent again. A socket that is closing cannot hear of a
 * failure, so its later messages must not arrive: follow with rdsx_queue_drop_cancelled().
 */
void rdsx_queue_drop_resend(struct rdsx_conn *conn, struct rdsx_tx_msg *message, int status,
			    struct list_head *done)
{
	if (status != RDS_RDMA_SUCCESS && message->closing && message->sender)
		rdsx_queue_cut_behind(conn, message);
	rdsx_queue_remove(conn, RDSX_RESEND, message, status, done);
}

/* Spares the messages numbered @up_to or less another transmission. Returns how many. */
u32 rdsx_queue_drop_resends(struct rdsx_conn *conn, u64 up_to, int status, struct list_head *done)
{
	struct rdsx_tx_msg *message;
	u32 count = 0;

	while ((message = rdsx_stage_first(conn, RDSX_RESEND)) && message->envelope.seq <= up_to) {
		rdsx_queue_drop_resend(conn, message, status, done);
		count++;
	}
	return count;
}

/*
 * The peer has lost its record of what it received: gives up all that was begun. With @keys_too
 * it is another host or has restarted, so queued RDMA would name somebody else's memory.
 */
void rdsx_queue_lose_begun(struct rdsx_conn *conn, bool keys_too, struct list_head *done)
{
	struct rdsx_tx_msg *message, *next;
	int stage;

	rdsx_count(conn_peer_restarted);
	for (stage = RDSX_RESEND; stage < RDSX_NR_STAGES; stage++) {
		list_for_each_entry_safe(message, next, rdsx_stage(conn, stage), node) {
			bool rdma = message->req && message->req->nr_ops;

			if (stage != RDSX_RESEND && !(keys_too && rdma))
				continue;
			message->lost = true;
			rdsx_queue_remove(conn, stage, message, RDS_RDMA_DROPPED, done);
			rdsx_count(send_failed_peer_restart);
		}
	}
}

/* For a conn whose link, if it has one, has begun no message. */
void rdsx_queue_drop_cancelled(struct rdsx_conn *conn, struct list_head *done)
{
	struct rdsx_tx_msg *message, *next;
	int stage;

	for (stage = RDSX_RESEND; stage < RDSX_NR_STAGES; stage++) {
		list_for_each_entry_safe(message, next, rdsx_stage(conn, stage), node) {
			if (message->cancelled)
				rdsx_queue_remove(conn, stage, message, RDS_RDMA_CANCELED, done);
		}
	}
}

/* The link is gone, and with it the adapter's hold on every message. */
void rdsx_queue_rewind(struct rdsx_conn *conn, struct list_head *done)
{
	list_splice_init(rdsx_stage(conn, RDSX_UNACKED), rdsx_stage(conn, RDSX_RESEND));
	conn->tx.unacked = 0;
	rdsx_queue_drop_resends(conn, conn->tx.acked, RDS_RDMA_SUCCESS, done);
	rdsx_rdma_link_down(conn, done);
	rdsx_queue_drop_cancelled(conn, done);
}

static void rdsx_queue_notify(struct rdsx_conn *conn)
{
	LIST_HEAD(notifiers);

	spin_lock_bh(&conn->lock);
	list_splice_init(&conn->tx.notifiers, &notifiers);
	spin_unlock_bh(&conn->lock);
	conn->laddr->node->upcalls->notify(&notifiers);
}

/* Passes notifiers up, lifts the charge of the @done messages and frees them. Takes the lock. */
void rdsx_queue_finish(struct rdsx_conn *conn, struct list_head *done)
{
	struct rdsx_node *node = conn->laddr->node;
	struct rdsx_tx_msg *message;

	if (!list_empty(&conn->tx.notifiers))
		rdsx_queue_notify(conn);
	if (list_empty(done))
		return;

	node->upcalls->finished(&conn->name, done);
	list_for_each_entry(message, done, node) {
		if (unlikely(message->orphan)) {
			atomic_long_sub(message->footprint, &node->orphan_bytes);
			rdsx_user_uncharge(message->user, RDSX_SHARE_LINGER_BYTES,
					   message->footprint);
		}
		if (message->nr_spans)
			rdsx_tx_msg_strip(&conn->pool, message);
	}
	rdsx_tx_msgs_recycle(&conn->pool, done);
	if (unlikely(!READ_ONCE(conn->tx.session.link)))
		rdsx_send_pool_empty(&conn->pool);
}

/*
 * Only the end of the link takes a begun message from a peer that will not have it. That
 * is due if pages that a socket has given up would stay pinned. Returns whether @message has such.
 */
static bool rdsx_queue_reclaim_umem(struct rdsx_conn *conn, const struct rdsx_tx_msg *message)
{
	if (message->sender || !message->nr_zcopy)
		return false;
	if (conn->tx.session.link && time_after(jiffies, message->expires + HZ))
		rdsx_link_fail(conn->tx.session.link, RDSX_FAIL_CLOSED);
	return true;
}

/*
 * Calls @give_up for each message, and drops those for which it returns true. One that the adapter
 * has is only marked as cancelled. Takes the lock, and holds it over @give_up.
 */
void rdsx_queue_sift(struct rdsx_conn *conn,
		     bool (*give_up)(struct rdsx_tx_msg *message, void *arg), void *arg)
{
	struct rdsx_tx_msg *message, *next;
	bool orphans = false;
	LIST_HEAD(done);
	int stage;

	spin_lock_bh(&conn->lock);
	for (stage = 0; stage < RDSX_NR_STAGES; stage++) {
		list_for_each_entry_safe(message, next, rdsx_stage(conn, stage), node) {
			if (!message->cancelled && !give_up(message, arg)) {
				orphans |= message->orphan;
			} else if (stage == RDSX_UNACKED || rdsx_tx_msg_busy(message)) {
				message->cancelled = true;
				/* One that has yet to go might be parked, so look again. */
				orphans |= rdsx_queue_reclaim_umem(conn, message) ||
					   stage != RDSX_UNACKED;
			} else if (!message->cancelled || stage != RDSX_RESEND) {
				rdsx_queue_remove(conn, stage, message, RDS_RDMA_CANCELED, &done);
			}
		}
	}
	WRITE_ONCE(conn->tx.has_orphans, orphans);
	spin_unlock_bh(&conn->lock);
	rdsx_queue_finish(conn, &done);
}

static bool rdsx_tx_msg_is_pong(struct rdsx_tx_msg *message, void *unused)
{
	return !message->envelope.from_port && !message->envelope.options;
}

/* No socket can cancel these, so they would have us call on a peer that has left for ever. */
void rdsx_queue_drop_pongs(struct rdsx_conn *conn)
{
	rdsx_queue_sift(conn, rdsx_tx_msg_is_pong, NULL);
}
