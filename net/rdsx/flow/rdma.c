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

static void rdsx_notifier_give(struct rdsx_conn *conn, struct rdsx_notifier **notifier, int status)
{
	(*notifier)->status = status;
	list_add_tail(&(*notifier)->node, &conn->tx.notifiers);
	*notifier = NULL;
}

static void rdsx_op_end(struct rdsx_conn *conn, struct rdsx_op *op, int status)
{
	if (status != RDS_RDMA_SUCCESS)
		rdsx_count(rdma_failed);
	/* A slice belongs to whoever gets the notifier. */
	if (!op->transfer.pin->segs)
		rdsx_pin_release(op->transfer.pin);
	rdsx_notifier_give(conn, &op->notifier, status);
}

/* Counts the operations of a tx_req that has been accepted. Needs no lock. */
void rdsx_tx_req_count(const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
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

/* Whether a link has any of the tx_req's memory. */
bool rdsx_tx_req_busy(const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		enum rdsx_transfer_state state = rdsx_transfer_state(&op->transfer);

		if (state == RDSX_TRANSFER_POSTING || state == RDSX_TRANSFER_POSTED)
			return true;
	}
	return false;
}

/* Its message is leaving the conn, and it is not busy. What has not finished gets @status. */
void rdsx_tx_req_end(struct rdsx_conn *conn, struct rdsx_tx_req *req, int status)
{
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		bool done = rdsx_transfer_state(&op->transfer) == RDSX_TRANSFER_DONE;

		if (!op->notifier)
			continue;
		conn->tx.refusal_ambiguous |= !done && status && !list_empty(&req->node);
		rdsx_op_end(conn, op, done ? RDS_RDMA_SUCCESS : status);
	}
	if (req->umem)
		rdsx_umem_release(req->umem);
	req->umem = NULL;
	if (req->sent)
		rdsx_notifier_give(conn, &req->sent, status);
	if (req->returned)
		rdsx_notifier_give(conn, &req->returned, status);
	list_del_init(&req->node);
}

/* Marks the operations that a cancel must wait for, and returns how many. */
u32 rdsx_tx_req_await(struct rdsx_tx_req *req)
{
	struct rdsx_op *op;
	u32 count = 0;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->notifier && !op->notifier->awaited) {
			op->notifier->awaited = true;
			count++;
		}
	}
	return count;
}

static const struct rdsx_transfer *rdsx_tx_req_last(const struct rdsx_tx_req *req)
{
	return &req->ops[req->nr_ops - 1].transfer;
}

/*
 * A READ whose response was lost can be refused when the adapter asks again, after the peer
 * has run what followed. That would then go again, which is harmless only for another READ.
 */
static bool rdsx_tx_req_may_begin(struct rdsx_conn *conn, const struct rdsx_tx_req *req)
{
	const struct rdsx_tx_req *newest;

	if (list_empty(&conn->tx.reqs))
		return true;
	newest = list_last_entry(&conn->tx.reqs, struct rdsx_tx_req, node);
	/* On iWARP a repeated operation runs alone, so that a bad key fails no other. */
	if (rdsx_link_has(conn->tx.session.link, RDSX_LINK_VAGUE_ERRORS) &&
	    (req->repeats || newest->repeats))
		return false;
	return rdsx_tx_req_last(req)->kind == RDSX_READ ||
	       rdsx_tx_req_last(newest)->kind == RDSX_WRITE || !rdsx_tx_req_busy(newest);
}

static bool rdsx_tx_req_is_bulk(const struct rdsx_tx_req *req)
{
	return req->ops->notifier && req->ops->transfer.pin->len > RDSX_BUF_SIZE;
}

/* Whether a large operation is in flight. */
bool rdsx_rdma_bulk(struct rdsx_conn *conn)
{
	const struct rdsx_tx_req *req;

	list_for_each_entry(req, &conn->tx.reqs, node) {
		if (rdsx_tx_req_is_bulk(req))
			return true;
	}
	return false;
}

/* The peer sees nothing of a large operation but silence, so a frame must warn it first. */
static bool rdsx_tx_req_announced(struct rdsx_conn *conn, const struct rdsx_tx_req *req)
{
	struct rdsx_tx_session *session = &conn->tx.session;

	if (!conn->tuned || !rdsx_tx_req_is_bulk(req))
		return true;
	session->bulk = true;
	session->bulk_begun = true;
	session->ack_due |= !session->bulk_told;
	return session->bulk_told;
}

static bool rdsx_tx_req_names_revoked_key(struct rdsx_conn *conn, const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->notifier && rdsx_keys_revoked(&conn->keys, op->transfer.key))
			return true;
	}
	return false;
}

/* Whether the adapter is running an operation on a key that the peer waits to invalidate. */
bool rdsx_rdma_use_revoked_key(struct rdsx_conn *conn)
{
	const struct rdsx_tx_req *req;

	list_for_each_entry(req, &conn->tx.reqs, node) {
		if (rdsx_tx_req_busy(req) && rdsx_tx_req_names_revoked_key(conn, req))
			return true;
	}
	return false;
}

/* Fails the head message as the peer's adapter would, but without the loss of the QP. */
static bool rdsx_tx_req_refuse_revoked(struct rdsx_conn *conn, struct rdsx_tx_req *req)
{
	struct rdsx_tx_msg *message = req->message;
	struct rdsx_link *link = conn->tx.session.link;

	if (!list_empty(&req->node) || !rdsx_tx_req_names_revoked_key(conn, req))
		return false;
	rdsx_count(rdma_key_revoked);
	rdsx_tx_req_end(conn, req, RDS_RDMA_REMOTE_ERROR);
	message->transmitted = false;
	message->cancelled = true;
	rdsx_queue_skip(conn, message);
	link->ops->poll_soon(link);
	return true;
}

/* Posts what can be posted, and returns whether the datagram may go. */
static bool rdsx_tx_req_advance(struct rdsx_conn *conn, struct rdsx_tx_req *req)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_link *link = session->link;
	bool ready = true;
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		struct rdsx_transfer *transfer = &op->transfer;
		enum rdsx_transfer_state state = rdsx_transfer_state(transfer);

		if (state == RDSX_TRANSFER_NEW && list_empty(&req->node)) {
			if (!rdsx_tx_req_may_begin(conn, req) ||
			    !rdsx_tx_req_announced(conn, req))
				return false;
			req->after = session->last_sent;
			list_add_tail(&req->node, &conn->tx.reqs);
			rdsx_queue_number(conn, req->message);
		}
		if (state <= RDSX_TRANSFER_POSTING) {
			link->ops->post(link, session->signal);
			session->signal = false;
			transfer->follows_read = op > req->ops &&
						 op[-1].transfer.kind == RDSX_READ;
			link->ops->transfer(link, transfer);
			state = rdsx_transfer_state(transfer);
		}
		if (state <= RDSX_TRANSFER_POSTING || state >= RDSX_TRANSFER_LOST)
			return false;

		if (transfer->kind != RDSX_WRITE)
			ready &= state == RDSX_TRANSFER_DONE;
		else if (rdsx_link_has(link, RDSX_LINK_EARLY_COMPLETION))
			req->message->ack_now = true;
	}
	return ready;
}

/* Whether other sockets can go ahead of a tx_req that is not ready. */
static bool rdsx_tx_req_only_waits(struct rdsx_conn *conn, const struct rdsx_tx_req *req)
{
	return !rdsx_link_has(conn->tx.session.link, RDSX_LINK_VAGUE_ERRORS) &&
	       rdsx_transfer_state(rdsx_tx_req_last(req)) == RDSX_TRANSFER_POSTED;
}

/* Between frames: gets the message at the head of the queue ready, if it has a tx_req. */
void __rdsx_rdma_run(struct rdsx_conn *conn)
{
	struct rdsx_tx_msg *message;

	while ((message = rdsx_queue_head(conn)) && message->req) {
		struct rdsx_tx_req *req = message->req;

		if (unlikely(conn->keys.revoked) && rdsx_tx_req_refuse_revoked(conn, req))
			continue;
		req->ready = req->ready || rdsx_tx_req_advance(conn, req);
		if (!req->ready) {
			if (rdsx_tx_req_only_waits(conn, req) &&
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
void rdsx_rdma_report(struct rdsx_conn *conn)
{
	struct rdsx_tx_req *req, *next;
	struct rdsx_op *op;

	list_for_each_entry_safe(req, next, &conn->tx.reqs, node) {
		for (op = req->ops; op < req->ops + req->nr_ops; op++) {
			if (rdsx_transfer_state(&op->transfer) != RDSX_TRANSFER_DONE)
				return;
			if (op->notifier)
				rdsx_op_end(conn, op, RDS_RDMA_SUCCESS);
		}
		list_del_init(&req->node);
		conn->tx.session.heard = true;
	}
}

/* The worst that has happened to any of its operations. */
static enum rdsx_transfer_state rdsx_tx_req_outcome(const struct rdsx_tx_req *req)
{
	enum rdsx_transfer_state worst = RDSX_TRANSFER_NEW;
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++)
		worst = max(worst, op->transfer.state);
	return worst;
}

static bool rdsx_tx_req_in_doubt(const struct rdsx_tx_req *req)
{
	return rdsx_tx_req_outcome(req) > RDSX_TRANSFER_DONE;
}

/* Takes a tx_req off the list. What has not finished goes again, and brings it back. */
static void rdsx_tx_req_reissue(struct rdsx_conn *conn, struct rdsx_tx_req *req)
{
	struct rdsx_op *op;

	req->ready = false;
	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->transfer.state > RDSX_TRANSFER_DONE) {
			op->transfer.state = RDSX_TRANSFER_NEW;
			rdsx_count(rdma_reissued);
		} else if (op->notifier && op->transfer.state == RDSX_TRANSFER_DONE) {
			rdsx_op_end(conn, op, RDS_RDMA_SUCCESS);
		}
	}
	list_del_init(&req->node);
}

/* Repeats a tx_req in doubt if that is safe, else drops it. @unheard: its datagram never came. */
static void rdsx_tx_req_repeat(struct rdsx_conn *conn, struct rdsx_tx_req *req, bool unheard,
			       u32 most, struct list_head *done)
{
	bool safe = req->repeats < most;
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		const struct rdsx_transfer *transfer = &op->transfer;

		if (transfer->state > RDSX_TRANSFER_DONE && transfer->kind != RDSX_READ)
			safe &= transfer->kind == RDSX_WRITE && unheard &&
				rdsx_keys_use_once(&conn->keys, transfer->key);
	}
	if (safe) {
		req->repeats++;
		rdsx_tx_req_reissue(conn, req);
	} else {
		rdsx_queue_drop_resend(conn, req->message, RDS_RDMA_DROPPED, done);
	}
}

/* The link has gone, and every datagram that it had is waiting to be sent again. */
void rdsx_rdma_link_down(struct rdsx_conn *conn, struct list_head *done)
{
	struct rdsx_tx_req *req, *next;
	bool stopped = false;

	list_for_each_entry_safe(req, next, &conn->tx.reqs, node) {
		enum rdsx_transfer_state outcome = rdsx_tx_req_outcome(req);
		struct rdsx_tx_msg *message = req->message;

		/* One that stepped aside is in its lane still. */
		if (rdsx_tx_req_in_doubt(req))
			rdsx_queue_number(conn, message);

		if (outcome >= RDSX_TRANSFER_REFUSED && !stopped) {
			stopped = true;
			rdsx_queue_drop_resend(conn, message, outcome == RDSX_TRANSFER_REFUSED ?
					       RDS_RDMA_REMOTE_ERROR : RDS_RDMA_OTHER_ERROR, done);
		} else if (stopped || !rdsx_tx_req_in_doubt(req)) {
			rdsx_tx_req_reissue(conn, req);
		} else if (!conn->tuned) {
			rdsx_tx_req_repeat(conn, req, false, RDSX_REPEATS, done);
		}
	}
}

/**
 * rdsx_rdma_resolve - end the doubt over the operations of an earlier link
 * @conn: which has a new link, and from which the messages that arrived have been taken
 * @received: no later datagram reached the peer's adapter; U64_MAX if unknown
 * @refused: the peer's adapter refused a key or range
 * @done: gets the messages that are given up
 */
void rdsx_rdma_resolve(struct rdsx_conn *conn, u64 received, bool refused,
		       struct list_head *done)
{
	u32 most = rdsx_link_has(conn->link, RDSX_LINK_VAGUE_ERRORS) ? RDSX_REPEATS_IWARP :
								       RDSX_REPEATS;
	struct rdsx_tx_req *req, *next;

	list_for_each_entry_safe(req, next, &conn->tx.reqs, node) {
		if (received < req->after) {
			rdsx_tx_req_reissue(conn, req);
			continue;
		}
		/* The peer's refusal is blamed on an operation only if no other may have begun. */
		refused = refused && !conn->tx.refusal_ambiguous &&
			  (list_is_last(&req->node, &conn->tx.reqs) ||
			   received < next->after);
		if (refused)
			rdsx_queue_drop_resend(conn, req->message, RDS_RDMA_REMOTE_ERROR, done);
		else
			rdsx_tx_req_repeat(conn, req, received != U64_MAX, most, done);
	}
	rdsx_queue_drop_cancelled(conn, done);
	conn->tx.refusal_ambiguous = false;
}

/* The peer has stayed away, so the operations that are in doubt will not learn more. */
void rdsx_rdma_give_up(struct rdsx_conn *conn, struct list_head *done)
{
	struct rdsx_tx_req *req, *next;

	if (list_empty(&conn->tx.reqs))
		return;
	list_for_each_entry_safe(req, next, &conn->tx.reqs, node)
		rdsx_queue_drop_resend(conn, req->message, RDS_RDMA_DROPPED, done);
	rdsx_queue_drop_cancelled(conn, done);
}
