// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running a message's RDMA, and finding out what became of it. All of this is
 * under the flow's lock.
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
 * region that its owner has not released. Any other is dropped: the target may be
 * polling that memory.
 */
#include "flow/queue.h"
#include "flow/rdma.h"

/*
 * How often an operation is repeated. An iWARP adapter may end a QP without saying
 * that it refused a key, so there the operation itself may be what ends each one.
 */
#define RDSX_REPEATS		4
#define RDSX_REPEATS_IWARP	1

static const struct rdsx_transfer *rdsx_tx_req_last(const struct rdsx_tx_req *req)
{
	return &req->ops[req->nr_ops - 1].transfer;
}

/*
 * A READ whose response was lost can be refused when the adapter asks again, after the peer
 * has run what followed. That would then go again, which is harmless only for another READ.
 */
static bool rdsx_tx_req_may_begin(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	const struct rdsx_tx_req *newest;

	if (list_empty(&flow->tx.reqs))
		return true;
	newest = list_last_entry(&flow->tx.reqs, struct rdsx_tx_req, node);
	/* On iWARP a repeated operation runs alone, so that a bad key fails no other. */
	if (rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS) &&
	    (req->repeats || newest->repeats))
		return false;
	return rdsx_tx_req_last(req)->kind == RDSX_READ ||
	       rdsx_tx_req_last(newest)->kind == RDSX_WRITE || !rdsx_tx_req_busy(newest);
}

static bool rdsx_tx_req_is_bulk(const struct rdsx_tx_req *req)
{
	return req->ops->notifier && req->ops->transfer.pin->len > RDSX_BUF_SIZE;
}

/* Whether an RDMA operation of more than a frame's length is in flight. Under the flow's lock. */
bool rdsx_rdma_bulk(struct rdsx_flow *flow)
{
	const struct rdsx_tx_req *req;

	list_for_each_entry(req, &flow->tx.reqs, node) {
		if (rdsx_tx_req_is_bulk(req))
			return true;
	}
	return false;
}

/* The peer sees nothing of a large operation but silence, so a frame must warn it first. */
static bool rdsx_tx_req_announced(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	struct rdsx_session *session = &flow->session;

	if (flow->proto->in_tree || !rdsx_tx_req_is_bulk(req))
		return true;
	session->hb.bulk = true;
	session->hb.bulk_begun = true;
	session->ack_due |= !session->hb.bulk_told;
	return session->hb.bulk_told;
}

static bool rdsx_tx_req_names_revoked_key(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->notifier && rdsx_keys_revoked(&flow->keys, op->transfer.key))
			return true;
	}
	return false;
}

/* Whether a posted operation uses an rkey that the peer has revoked. Under the flow's lock. */
bool rdsx_rdma_use_revoked_key(struct rdsx_flow *flow)
{
	const struct rdsx_tx_req *req;

	list_for_each_entry(req, &flow->tx.reqs, node) {
		if (rdsx_tx_req_busy(req) && rdsx_tx_req_names_revoked_key(flow, req))
			return true;
	}
	return false;
}

/* Fails the head message as the peer's adapter would, but without the loss of the QP. */
static bool rdsx_tx_req_refuse_revoked(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_tx_msg *message = req->message;
	struct rdsx_link *link = flow->link;

	if (!list_empty(&req->node) || !rdsx_tx_req_names_revoked_key(flow, req))
		return false;
	rdsx_count(rdma_key_revoked);
	rdsx_tx_req_end(flow, req, RDS_RDMA_REMOTE_ERROR);
	message->transmitted = false;
	message->cancelled = true;
	rdsx_queue_advance(flow, message);
	link->ops->poll_soon(link);
	return true;
}

/* Posts what can be posted, and returns whether the datagram may go. */
static bool rdsx_tx_req_advance(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_link *link = flow->link;
	bool ready = true;
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		struct rdsx_transfer *transfer = &op->transfer;
		enum rdsx_transfer_state state = rdsx_transfer_state(transfer);

		if (state == RDSX_TRANSFER_NEW && list_empty(&req->node)) {
			if (!rdsx_tx_req_may_begin(flow, req) ||
			    !rdsx_tx_req_announced(flow, req))
				return false;
			req->after = session->last_sent;
			list_add_tail(&req->node, &flow->tx.reqs);
			rdsx_queue_number(flow, req->message);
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
static bool rdsx_tx_req_only_waits(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	return !rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS) &&
	       rdsx_transfer_state(rdsx_tx_req_last(req)) == RDSX_TRANSFER_POSTED;
}

/*
 * Posts the operations of the messages at the head of the queue, until one has a datagram to send
 * or has to wait. For a live session, between two messages. Under the flow's lock.
 */
void __rdsx_rdma_run(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message;

	while ((message = rdsx_queue_head(flow)) && message->req) {
		struct rdsx_tx_req *req = message->req;

		if (unlikely(flow->keys.revoked) && rdsx_tx_req_refuse_revoked(flow, req))
			continue;
		req->ready = req->ready || rdsx_tx_req_advance(flow, req);
		if (!req->ready) {
			if (rdsx_tx_req_only_waits(flow, req) &&
			    rdsx_queue_yield(flow, message))
				continue;
			break;
		}
		/* Only iWARP needs a datagram, for its ack, when the peer is to hear nothing. */
		if (!(message->envelope.options & RDSX_ENVELOPE_SILENT) ||
		    rdsx_link_has(flow->link, RDSX_LINK_EARLY_COMPLETION))
			break;
		rdsx_queue_advance(flow, message);
	}
}

/* Queues the notifiers of finished operations, in posting order. Under the flow's lock. */
void rdsx_rdma_report(struct rdsx_flow *flow)
{
	struct rdsx_tx_req *req, *next;
	struct rdsx_op *op;

	list_for_each_entry_safe(req, next, &flow->tx.reqs, node) {
		for (op = req->ops; op < req->ops + req->nr_ops; op++) {
			if (rdsx_transfer_state(&op->transfer) != RDSX_TRANSFER_DONE)
				return;
			if (op->notifier)
				rdsx_op_end(flow, op, RDS_RDMA_SUCCESS);
		}
		list_del_init(&req->node);
		flow->session.hb.heard = true;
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

/* Takes @req off tx.reqs, and resets its unfinished operations so that they are posted again. */
static void rdsx_tx_req_reissue(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_op *op;

	req->ready = false;
	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->transfer.state > RDSX_TRANSFER_DONE) {
			op->transfer.state = RDSX_TRANSFER_NEW;
			rdsx_count(rdma_reissued);
		} else if (op->notifier && op->transfer.state == RDSX_TRANSFER_DONE) {
			rdsx_op_end(flow, op, RDS_RDMA_SUCCESS);
		}
	}
	list_del_init(&req->node);
}

/* Repeats a tx_req in doubt if that is safe, else drops it. @unheard: its datagram never came. */
static void rdsx_tx_req_repeat(struct rdsx_flow *flow, struct rdsx_tx_req *req, bool unheard,
			       u32 most, struct list_head *done)
{
	bool safe = req->repeats < most;
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		const struct rdsx_transfer *transfer = &op->transfer;

		if (transfer->state > RDSX_TRANSFER_DONE && transfer->kind != RDSX_READ)
			safe &= transfer->kind == RDSX_WRITE && unheard &&
				rdsx_keys_use_once(&flow->keys, transfer->key);
	}
	if (safe) {
		req->repeats++;
		rdsx_tx_req_reissue(flow, req);
	} else {
		rdsx_queue_drop_resend(flow, req->message, RDS_RDMA_DROPPED, done);
	}
}

/*
 * After the link is closed and the queue rewound: fails the operation that the peer refused, and
 * reissues those that it cannot have run. The rest stay in doubt until the peer's HELLO, or with
 * an in-tree peer are repeated or dropped now. Under the flow's lock.
 */
void rdsx_rdma_link_down(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_tx_req *req, *next;
	bool stopped = false;

	list_for_each_entry_safe(req, next, &flow->tx.reqs, node) {
		enum rdsx_transfer_state outcome = rdsx_tx_req_outcome(req);
		struct rdsx_tx_msg *message = req->message;

		/* After rdsx_queue_yield(), a message is in its bucket and has no number. */
		if (rdsx_tx_req_in_doubt(req))
			rdsx_queue_number(flow, message);

		if (outcome >= RDSX_TRANSFER_REFUSED && !stopped) {
			stopped = true;
			rdsx_queue_drop_resend(flow, message, outcome == RDSX_TRANSFER_REFUSED ?
					       RDS_RDMA_REMOTE_ERROR : RDS_RDMA_OTHER_ERROR, done);
		} else if (stopped || !rdsx_tx_req_in_doubt(req)) {
			rdsx_tx_req_reissue(flow, req);
		} else if (flow->proto->in_tree) {
			rdsx_tx_req_repeat(flow, req, false, RDSX_REPEATS, done);
		}
	}
}

/**
 * rdsx_rdma_resolve - end the doubt over the operations of an earlier link
 * @flow: which has a new link, and from which the messages that arrived have been taken
 * @received: no later datagram reached the peer's adapter; U64_MAX if unknown
 * @refused: the peer's adapter refused a key or range
 * @done: gets the messages that are given up
 *
 * Context: the poller, under the flow's lock.
 */
void rdsx_rdma_resolve(struct rdsx_flow *flow, u64 received, bool refused,
		       struct list_head *done)
{
	u32 most = rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS) ? RDSX_REPEATS_IWARP :
								       RDSX_REPEATS;
	struct rdsx_tx_req *req, *next;

	list_for_each_entry_safe(req, next, &flow->tx.reqs, node) {
		if (received < req->after) {
			rdsx_tx_req_reissue(flow, req);
			continue;
		}
		/* The peer's refusal is blamed on an operation only if no other may have begun. */
		refused = refused && !flow->tx.refusal_ambiguous &&
			  (list_is_last(&req->node, &flow->tx.reqs) ||
			   received < next->after);
		if (refused)
			rdsx_queue_drop_resend(flow, req->message, RDS_RDMA_REMOTE_ERROR, done);
		else
			rdsx_tx_req_repeat(flow, req, received != U64_MAX, most, done);
	}
	rdsx_queue_drop_cancelled(flow, done);
	flow->tx.refusal_ambiguous = false;
}

/* The peer has stayed unreachable: drops the messages whose RDMA is in doubt. Under the lock. */
void rdsx_rdma_give_up(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_tx_req *req, *next;

	if (list_empty(&flow->tx.reqs))
		return;
	list_for_each_entry_safe(req, next, &flow->tx.reqs, node)
		rdsx_queue_drop_resend(flow, req->message, RDS_RDMA_DROPPED, done);
	rdsx_queue_drop_cancelled(flow, done);
}
