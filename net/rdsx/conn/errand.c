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
 * When a link ends, an operation that
 *  - had finished has succeeded, and its datagram is sent again alone;
 *  - was refused fails, and those behind it, which the peer never ran, go again;
 *  - is in doubt waits for the peer's HELLO, whose ack is exact. If its datagram
 *    arrived it succeeded. If the datagram before it did not, it never began,
 *    and goes again.
 * One that may have begun is repeated if it is a READ, or a WRITE into a use-once
 * region that its owner still lends. Any other is dropped: the target may be
 * polling that memory.
 */
#include "conn/conn.h"

/*
 * How often an operation is repeated. An iWARP adapter may end a QP without saying
 * that it refused a key, so there the operation itself may be what ends each one.
 */
#define RDSX_REPEATS		4
#define RDSX_REPEATS_IWARP	1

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
	if (errand->loan)
		rdsx_loan_release(errand->loan);
	errand->loan = NULL;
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
		if (op->notice && !op->notice->awaited) {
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

	if (list_empty(&conn->tx.errands))
		return true;
	newest = list_last_entry(&conn->tx.errands, struct rdsx_errand, node);
	/* On iWARP a repeated operation runs alone, so that a bad key fails no other. */
	if (rdsx_link_has(conn->tx.session.link, RDSX_LINK_VAGUE_ERRORS) &&
	    (errand->repeats || newest->repeats))
		return false;
	return rdsx_errand_last(errand)->kind == RDSX_READ ||
	       rdsx_errand_last(newest)->kind == RDSX_WRITE || !rdsx_errand_busy(newest);
}

static bool rdsx_errand_is_bulk(const struct rdsx_errand *errand)
{
	return errand->ops->notice && errand->ops->transfer.pin->len > RDSX_BUF_SIZE;
}

/* Whether a large operation is in flight. */
bool rdsx_errands_bulk(struct rdsx_conn *conn)
{
	const struct rdsx_errand *errand;

	list_for_each_entry(errand, &conn->tx.errands, node) {
		if (rdsx_errand_is_bulk(errand))
			return true;
	}
	return false;
}

/* The peer sees nothing of a large operation but silence, so a frame must warn it first. */
static bool rdsx_errand_announced(struct rdsx_conn *conn, const struct rdsx_errand *errand)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	if (!conn->tuned || !rdsx_errand_is_bulk(errand))
		return true;
	session->bulk = true;
	session->bulk_begun = true;
	session->ack_due |= !session->bulk_told;
	return session->bulk_told;
}

static bool rdsx_errand_names_revoked_key(struct rdsx_conn *conn, const struct rdsx_errand *errand)
{
	const struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		if (op->notice && rdsx_keys_revoked(&conn->keys, op->transfer.key))
			return true;
	}
	return false;
}

/* Whether the adapter is running an operation on a key that the peer waits to invalidate. */
bool rdsx_errands_use_revoked_key(struct rdsx_conn *conn)
{
	const struct rdsx_errand *errand;

	list_for_each_entry(errand, &conn->tx.errands, node) {
		if (rdsx_errand_busy(errand) && rdsx_errand_names_revoked_key(conn, errand))
			return true;
	}
	return false;
}

/* Fails the head message as the peer's adapter would, but without the loss of the QP. */
static bool rdsx_errand_refuse_revoked(struct rdsx_conn *conn, struct rdsx_errand *errand)
{
	struct rdsx_message *message = errand->message;
	struct rdsx_link *link = conn->tx.session.link;

	if (!list_empty(&errand->node) || !rdsx_errand_names_revoked_key(conn, errand))
		return false;
	rdsx_count(rdma_key_revoked);
	rdsx_errand_end(conn, errand, RDS_RDMA_REMOTE_ERROR);
	message->transmitted = false;
	message->cancelled = true;
	rdsx_queue_skip(conn, message);
	link->ops->poll_soon(link);
	return true;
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
			if (!rdsx_errand_may_begin(conn, errand) ||
			    !rdsx_errand_announced(conn, errand))
				return false;
			errand->after = session->last_sent;
			list_add_tail(&errand->node, &conn->tx.errands);
			rdsx_queue_number(conn, errand->message);
		}
		if (state <= RDSX_TRANSFER_POSTING) {
			link->ops->post(link, session->signal);
			session->signal = false;
			transfer->follows_read = op > errand->ops &&
						 op[-1].transfer.kind == RDSX_READ;
			link->ops->transfer(link, transfer);
			state = rdsx_transfer_state(transfer);
		}
		if (state <= RDSX_TRANSFER_POSTING || state >= RDSX_TRANSFER_LOST)
			return false;

		if (transfer->kind != RDSX_WRITE)
			ready &= state == RDSX_TRANSFER_DONE;
		else if (rdsx_link_has(link, RDSX_LINK_EARLY_COMPLETION))
			errand->message->ack_now = true;
	}
	return ready;
}

/* Whether other sockets can go ahead of an errand that is not ready. */
static bool rdsx_errand_only_waits(struct rdsx_conn *conn, const struct rdsx_errand *errand)
{
	return !rdsx_link_has(conn->tx.session.link, RDSX_LINK_VAGUE_ERRORS) &&
	       rdsx_transfer_state(rdsx_errand_last(errand)) == RDSX_TRANSFER_POSTED;
}

/* Between frames: gets the message at the head of the queue ready, if it has an errand. */
void __rdsx_errands_run(struct rdsx_conn *conn)
{
	struct rdsx_message *message;

	while ((message = rdsx_queue_head(conn)) && message->errand) {
		struct rdsx_errand *errand = message->errand;

		if (unlikely(conn->keys.revoked) && rdsx_errand_refuse_revoked(conn, errand))
			continue;
		errand->ready = errand->ready || rdsx_errand_advance(conn, errand);
		if (!errand->ready) {
			if (rdsx_errand_only_waits(conn, errand) &&
			    rdsx_queue_step_aside(conn, message))
				continue;
			break;
		}
		/* Only iWARP needs a datagram, for its ack, when the peer is to hear nothing. */
		if (!(message->envelope.options & RDSX_ENVELOPE_SILENT) ||
		    rdsx_link_has(conn->tx.session.link, RDSX_LINK_EARLY_COMPLETION))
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
		conn->tx.session.heard = true;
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

/* Takes an errand off the list. What has not finished goes again, and brings it back. */
static void rdsx_errand_reissue(struct rdsx_conn *conn, struct rdsx_errand *errand)
{
	struct rdsx_op *op;

	errand->ready = false;
	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		if (op->transfer.state > RDSX_TRANSFER_DONE) {
			op->transfer.state = RDSX_TRANSFER_NEW;
			rdsx_count(rdma_reissued);
		} else if (op->notice && op->transfer.state == RDSX_TRANSFER_DONE) {
			rdsx_op_end(conn, op, RDS_RDMA_SUCCESS);
		}
	}
	list_del_init(&errand->node);
}

/* Repeats an errand in doubt if that is safe, else drops it. @unheard: its datagram never came. */
static void rdsx_errand_repeat(struct rdsx_conn *conn, struct rdsx_errand *errand, bool unheard,
			       u32 most, struct list_head *done)
{
	bool safe = errand->repeats < most;
	const struct rdsx_op *op;

	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		const struct rdsx_transfer *transfer = &op->transfer;

		if (transfer->state > RDSX_TRANSFER_DONE && transfer->kind != RDSX_READ)
			safe &= transfer->kind == RDSX_WRITE && unheard &&
				rdsx_keys_use_once(&conn->keys, transfer->key);
	}
	if (safe) {
		errand->repeats++;
		rdsx_errand_reissue(conn, errand);
	} else {
		rdsx_queue_drop_resend(conn, errand->message, RDS_RDMA_DROPPED, done);
	}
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
			rdsx_errand_reissue(conn, errand);
		} else if (!conn->tuned) {
			rdsx_errand_repeat(conn, errand, false, RDSX_REPEATS, done);
		}
	}
}

/**
 * rdsx_errands_resolve - end the doubt over the operations of an earlier link
 * @conn: which has a new link, and from which the messages that arrived have been taken
 * @received: no later datagram reached the peer's adapter; U64_MAX if unknown
 * @refused: the peer's adapter refused a key or range
 * @done: gets the messages that are given up
 */
void rdsx_errands_resolve(struct rdsx_conn *conn, u64 received, bool refused,
			  struct list_head *done)
{
	u32 most = rdsx_link_has(conn->link, RDSX_LINK_VAGUE_ERRORS) ? RDSX_REPEATS_IWARP :
								       RDSX_REPEATS;
	struct rdsx_errand *errand, *next;

	list_for_each_entry_safe(errand, next, &conn->tx.errands, node) {
		if (received < errand->after) {
			rdsx_errand_reissue(conn, errand);
			continue;
		}
		/* The peer's refusal is blamed on an operation only if no other may have begun. */
		refused = refused && !conn->tx.suspect_gone &&
			  (list_is_last(&errand->node, &conn->tx.errands) ||
			   received < next->after);
		if (refused)
			rdsx_queue_drop_resend(conn, errand->message, RDS_RDMA_REMOTE_ERROR, done);
		else
			rdsx_errand_repeat(conn, errand, received != U64_MAX, most, done);
	}
	rdsx_queue_drop_cancelled(conn, done);
	conn->tx.suspect_gone = false;
}

/* The peer has stayed away, so the operations that are in doubt will not learn more. */
void rdsx_errands_give_up(struct rdsx_conn *conn, struct list_head *done)
{
	struct rdsx_errand *errand, *next;

	if (list_empty(&conn->tx.errands))
		return;
	list_for_each_entry_safe(errand, next, &conn->tx.errands, node)
		rdsx_queue_drop_resend(conn, errand->message, RDS_RDMA_DROPPED, done);
	rdsx_queue_drop_cancelled(conn, done);
}
