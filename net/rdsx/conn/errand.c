// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running a message's RDMA, and finding out what became of it. All of this is
 * under the conn's lock.
 *
 * The operations of the message at the head of the queue are posted behind all
 * earlier datagrams. Its own datagram follows a WRITE at once, and a READ or an
 * atomic only when that has finished. Meanwhile other sockets' datagrams and READs go
 * ahead, except on iWARP, where a later request's refusal can end an earlier READ.
 *
 * An operation that may have begun is never repeated. When a link ends, one that
 *  - had finished has succeeded, and its datagram is sent again alone;
 *  - was refused fails, and those behind it, which the peer never ran, go again;
 *  - is in doubt waits for the peer's HELLO, whose ack is exact. If its datagram
 *    arrived it succeeded. If the datagram before it did not, it never began,
 *    and goes again. Otherwise it is dropped, as it is with an in-tree peer.
 */
#include "conn/conn.h"

static void rdsx_notice_give(struct rdsx_conn *conn, struct rdsx_notice **notice, int status)
{
	(*notice)->status = status;
	list_add_tail(&(*notice)->node, &conn->tx.notices);
	*notice = NULL;
}

static void rdsx_op_end(struct rdsx_conn *conn, struct rdsx_op *op, int status)
{
	if (status != RDS_RDMA_SUCCESS)
		rdsx_count(rdma_failed);
	/* A view belongs to whoever gets the notice. */
	if (!op->transfer.pin->runs)
		rdsx_pin_release(op->transfer.pin);
	rdsx_notice_give(conn, &op->notice, status);
}

/* Counts the operations of an errand that has been accepted. Needs no lock. */
void rdsx_errand_count(const struct rdsx_errand *errand)
{
	const struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		switch (op->transfer.kind) {
		case RDSX_READ:
			rdsx_count(send_rdma);
			rdsx_count_add(recv_rdma_bytes, op->transfer.pin->len);
			break;
		case RDSX_WRITE:
			rdsx_count(send_rdma);
			rdsx_count_add(send_rdma_bytes, op->transfer.pin->len);
			break;
		case RDSX_FETCH_ADD:
			rdsx_count(ib_atomic_fadd);
			break;
		case RDSX_COMPARE_SWAP:
			rdsx_count(ib_atomic_cswp);
			break;
		}
	}
}

/* Whether a link has any of the errand's memory. */
bool rdsx_errand_busy(const struct rdsx_errand *errand)
{
	const struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		enum rdsx_transfer_state state = rdsx_transfer_state(&op->transfer);

		if (state == RDSX_TRANSFER_POSTING || state == RDSX_TRANSFER_POSTED)
			return true;
	}
	return false;
}

/* Whether an operation has yet to be posted, or to be posted again. */
bool rdsx_errand_unstarted(const struct rdsx_errand *errand)
{
	const struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		if (rdsx_transfer_state(&op->transfer) == RDSX_TRANSFER_NEW)
			return true;
	}
	return false;
}

/* Its message is leaving the conn, and it is not busy. What has not finished gets @status. */
void rdsx_errand_end(struct rdsx_conn *conn, struct rdsx_errand *errand, int status)
{
	struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		bool done = rdsx_transfer_state(&op->transfer) == RDSX_TRANSFER_DONE;

		if (!op->notice)
			continue;
		conn->tx.suspect_gone |= !done && status && !list_empty(&errand->node);
		rdsx_op_end(conn, op, done ? RDS_RDMA_SUCCESS : status);
	}
	if (errand->sent)
		rdsx_notice_give(conn, &errand->sent, status);
	if (errand->returned)
		rdsx_notice_give(conn, &errand->returned, status);
	list_del_init(&errand->node);
}

/* Marks the operations that a cancel must wait for, and returns how many. */
u32 rdsx_errand_await(struct rdsx_errand *errand)
{
	struct rdsx_op *op;
	u32 count = 0;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		if (op->notice) {
			op->notice->awaited = true;
			count++;
		}
	}
	return count;
}

static const struct rdsx_transfer *rdsx_errand_last(const struct rdsx_errand *errand)
{
	return &errand->ops[errand->nr_ops - 1].transfer;
}

/*
 * A READ whose response was lost can be refused when the adapter asks again, after the peer
 * has run what followed. That would then go again, which is harmless only for another READ.
 */
static bool rdsx_errand_may_begin(struct rdsx_conn *conn, const struct rdsx_errand *errand)
{
	const struct rdsx_errand *newest;

	if (list_empty(&conn->tx.errands) || rdsx_errand_last(errand)->kind == RDSX_READ)
		return true;
	newest = list_last_entry(&conn->tx.errands, struct rdsx_errand, node);
	return rdsx_errand_last(newest)->kind == RDSX_WRITE || !rdsx_errand_busy(newest);
}

/* Posts what can be posted, and returns whether the datagram may go. */
static bool rdsx_errand_advance(struct rdsx_conn *conn, struct rdsx_errand *errand)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_link *link = session->link;
	bool ready = true;
	struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		struct rdsx_transfer *transfer = &op->transfer;
		enum rdsx_transfer_state state = rdsx_transfer_state(transfer);

		if (state == RDSX_TRANSFER_NEW && list_empty(&errand->node)) {
			if (!rdsx_errand_may_begin(conn, errand))
				return false;
			errand->after = session->last_sent;
			list_add_tail(&errand->node, &conn->tx.errands);
			rdsx_queue_number(conn, errand->message);
		}
		if (state <= RDSX_TRANSFER_POSTING) {
			link->ops->post(link, session->signal);
			session->signal = false;
			link->ops->transfer(link, transfer);
			state = rdsx_transfer_state(transfer);
		}
		if (state <= RDSX_TRANSFER_POSTING || state >= RDSX_TRANSFER_LOST)
			return false;

		if (transfer->kind != RDSX_WRITE)
			ready &= state == RDSX_TRANSFER_DONE;
		else if (link->needs_credits)
			errand->message->ack_now = true;
	}
	return ready;
}

/* Whether other sockets can go ahead of an errand that is not ready. */
static bool rdsx_errand_only_waits(struct rdsx_conn *conn, const struct rdsx_errand *errand)
{
	return !conn->tx.session.link->needs_credits &&
	       rdsx_transfer_state(rdsx_errand_last(errand)) == RDSX_TRANSFER_POSTED;
}

/* Between frames: gets the message at the head of the queue ready, if it has an errand. */
void __rdsx_errands_run(struct rdsx_conn *conn)
{
	struct rdsx_message *message;

	while ((message = rdsx_queue_head(conn)) && message->errand) {
		struct rdsx_errand *errand = message->errand;

		errand->ready = errand->ready || rdsx_errand_advance(conn, errand);
		if (!errand->ready) {
			if (rdsx_errand_only_waits(conn, errand) &&
			    rdsx_queue_step_aside(conn, message))
				continue;
			break;
		}
		/* Only iWARP needs a datagram, for its ack, when the peer is to hear nothing. */
		if (!(message->envelope.options & RDSX_ENVELOPE_SILENT) ||
		    conn->tx.session.link->needs_credits)
			break;
		rdsx_queue_skip(conn, message);
	}
}

/* Reports the operations that have finished, in the order in which they were posted. */
void rdsx_errands_report(struct rdsx_conn *conn)
{
	struct rdsx_errand *errand, *next;
	struct rdsx_op *op;

	list_for_each_entry_safe(errand, next, &conn->tx.errands, node) {
		for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
			if (rdsx_transfer_state(&op->transfer) != RDSX_TRANSFER_DONE)
				return;
			if (op->notice)
				rdsx_op_end(conn, op, RDS_RDMA_SUCCESS);
		}
		list_del_init(&errand->node);
	}
}

/* The worst that has happened to any of its operations. */
static enum rdsx_transfer_state rdsx_errand_outcome(const struct rdsx_errand *errand)
{
	enum rdsx_transfer_state worst = RDSX_TRANSFER_NEW;
	const struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++)
		worst = max(worst, op->transfer.state);
	return worst;
}

static bool rdsx_errand_in_doubt(const struct rdsx_errand *errand)
{
	return rdsx_errand_outcome(errand) > RDSX_TRANSFER_DONE;
}

/* The peer never ran what has not finished, so that can go again. */
static void rdsx_errand_reissue(struct rdsx_conn *conn, struct rdsx_errand *errand,
				struct list_head *done)
{
	struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		if (op->transfer.state > RDSX_TRANSFER_DONE) {
			op->transfer.state = RDSX_TRANSFER_NEW;
			rdsx_count(rdma_reissued);
		}
	}
	if (errand->message->orphan && rdsx_errand_unstarted(errand))
		rdsx_queue_drop_resend(conn, errand->message, RDS_RDMA_CANCELED, done);
}

/* Takes an errand that is in no doubt off the list; it comes back if it posts again. */
static void rdsx_errand_rest(struct rdsx_conn *conn, struct rdsx_errand *errand)
{
	struct rdsx_op *op;

	errand->ready = false;
	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		if (op->notice && op->transfer.state == RDSX_TRANSFER_DONE)
			rdsx_op_end(conn, op, RDS_RDMA_SUCCESS);
	}
	list_del_init(&errand->node);
}

/* The link has gone, and every datagram that it had is waiting to be sent again. */
void rdsx_errands_link_down(struct rdsx_conn *conn, struct list_head *done)
{
	struct rdsx_errand *errand, *next;
	bool stopped = false;

	list_for_each_entry_safe(errand, next, &conn->tx.errands, node) {
		enum rdsx_transfer_state outcome = rdsx_errand_outcome(errand);
		struct rdsx_message *message = errand->message;

		/* One that stepped aside is in its lane still. */
		if (rdsx_errand_in_doubt(errand))
			rdsx_queue_number(conn, message);

		if (outcome >= RDSX_TRANSFER_REFUSED && !stopped) {
			stopped = true;
			rdsx_queue_drop_resend(conn, message, outcome == RDSX_TRANSFER_REFUSED ?
					       RDS_RDMA_REMOTE_ERROR : RDS_RDMA_OTHER_ERROR, done);
		} else if (stopped || !rdsx_errand_in_doubt(errand)) {
			rdsx_errand_rest(conn, errand);
			rdsx_errand_reissue(conn, errand, done);
		} else if (!conn->tuned) {
			rdsx_queue_drop_resend(conn, message, RDS_RDMA_DROPPED, done);
		}
	}
}

/**
 * rdsx_errands_resolve - end the doubt over the operations of an earlier link
 * @conn: from which the messages that are known to have arrived have been taken
 * @received: no later datagram reached the peer's adapter; U64_MAX if unknown
 * @refused: the peer's adapter refused a key or range
 * @done: gets the messages that are given up
 */
void rdsx_errands_resolve(struct rdsx_conn *conn, u64 received, bool refused,
			  struct list_head *done)
{
	struct rdsx_errand *errand, *next;

	list_for_each_entry_safe(errand, next, &conn->tx.errands, node) {
		if (received < errand->after) {
			rdsx_errand_rest(conn, errand);
			rdsx_errand_reissue(conn, errand, done);
		} else {
			/* Of several that may have begun, any may be the one. */
			refused = refused && !conn->tx.suspect_gone &&
				  (list_is_last(&errand->node, &conn->tx.errands) ||
				   received < next->after);
			rdsx_queue_drop_resend(conn, errand->message,
					       refused ? RDS_RDMA_REMOTE_ERROR : RDS_RDMA_DROPPED,
					       done);
		}
	}
	conn->tx.suspect_gone = false;
}
