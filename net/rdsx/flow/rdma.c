// SPDX-License-Identifier: GPL-2.0-only
/*
 * Issuing the RDMA of a flow's messages. All of this is under the flow's lock.
 *
 * When a message's turn comes its operations are posted, and it is held until they all are and its
 * READs and atomics have finished. Its socket's later datagrams are held behind it, but later
 * operations are posted at once. Other sockets' datagrams go ahead, even between the parts of a
 * long transfer.
 *
 * A responder may run a WRITE or an atomic before an earlier READ has taken its data. So a message
 * that could be told apart that way steps aside until the READ is over.
 */
#include <trace/events/rdsx.h>

#include "flow/queue.h"
#include "flow/rdma.h"

enum rdsx_go {
	RDSX_GO,
	RDSX_STEP_ASIDE,	/* for its own socket's operations, or the one being posted */
	RDSX_DRAIN,		/* for others' operations, so no more may begin */
	RDSX_AFTER_FRAME,	/* once a frame that is now due has gone */
};

static bool rdsx_transfer_fetching(const struct rdsx_transfer *transfer)
{
	return transfer->kind != RDSX_WRITE && rdsx_transfer_state(transfer) < RDSX_TRANSFER_DONE;
}

/* Whether @later, which changes the peer's memory, must wait for the READ or atomic @running. */
static bool rdsx_transfers_conflict(const struct rdsx_transfer *running,
				    const struct rdsx_transfer *later)
{
	if (running->fenced || rdsx_pins_overlap(running->pin, later->pin))
		return true;
	return running->kind == RDSX_READ && running->key == later->key &&
	       running->remote < later->remote + later->pin->len &&
	       later->remote < running->remote + running->pin->len;
}

static bool rdsx_tx_req_conflicts(const struct rdsx_tx_req *req,
				  const struct rdsx_transfer *running)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->transfer.kind != RDSX_READ && op->notifier &&
		    rdsx_transfers_conflict(running, &op->transfer))
			return true;
	}
	return false;
}

/*
 * For a tx_req that changes the peer's memory. A READ whose response was lost can be refused when
 * the adapter asks again, after the peer has run what followed. Only the fate of a datagram between
 * the two shows whether it has, and an in-tree peer's acks do not tell that. On iWARP the refusal
 * of one socket's READ could fail another's WRITE.
 */
static enum rdsx_go rdsx_tx_req_passes_reads(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	bool vague = rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS), separated = true;
	const struct rdsx_tx_req *other;
	enum rdsx_go go = RDSX_GO;
	const struct rdsx_op *op;

	list_for_each_entry(other, &flow->tx.reqs, node) {
		bool own = other->message->envelope.from_port == req->message->envelope.from_port;

		for (op = other->ops; op < other->ops + other->nr_ops; op++) {
			if (!rdsx_transfer_fetching(&op->transfer))
				continue;
			if (own && rdsx_tx_req_conflicts(req, &op->transfer))
				return RDSX_STEP_ASIDE;
			if (flow->proto->in_tree || (vague && !own))
				go = RDSX_DRAIN;
			separated = flow->session.last_sent > other->issued_after;
		}
	}
	if (go == RDSX_GO && !separated) {
		flow->session.separator_due = true;
		return RDSX_AFTER_FRAME;
	}
	return go;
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

/*
 * On iWARP only the ack of a later datagram shows that a WRITE has landed. If its own is held,
 * another must go before the next operation, whose refusal would leave the WRITE in doubt.
 */
static bool rdsx_tx_write_needs_separator(struct rdsx_flow *flow)
{
	const struct rdsx_tx_req *last;

	if (!rdsx_link_has(flow->link, RDSX_LINK_EARLY_COMPLETION) || list_empty(&flow->tx.reqs))
		return false;
	last = list_last_entry(&flow->tx.reqs, struct rdsx_tx_req, node);
	return last->ops->transfer.kind == RDSX_WRITE &&
	       flow->session.last_sent <= last->issued_after;
}

static enum rdsx_go rdsx_tx_req_may_begin(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	struct rdsx_tx *tx = &flow->tx;
	enum rdsx_go go = RDSX_GO;

	if (rdsx_link_failure(flow->link))
		return RDSX_AFTER_FRAME;
	if (tx->issuing || tx->draining)
		return RDSX_STEP_ASIDE;

	/* On iWARP a repeated operation runs alone, so that a bad key fails no other. */
	if (!list_empty(&tx->reqs) && rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS) &&
	    (req->repeats || list_last_entry(&tx->reqs, struct rdsx_tx_req, node)->repeats))
		return RDSX_DRAIN;
	if (tx->fetches && req->ops[req->nr_ops - 1].transfer.kind != RDSX_READ)
		go = rdsx_tx_req_passes_reads(flow, req);
	if (go == RDSX_GO && !req->message->envelope.seq && rdsx_tx_write_needs_separator(flow)) {
		flow->session.separator_due = true;
		return RDSX_AFTER_FRAME;
	}
	return go == RDSX_GO && !rdsx_tx_req_announced(flow, req) ? RDSX_AFTER_FRAME : go;
}

static bool rdsx_tx_req_names_revoked_key(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->notifier && rdsx_keys_revoked(&flow->set->keys, op->transfer.key))
			return true;
	}
	return false;
}

/*
 * Whether an operation on a revoked key is with the adapter. With @unacked, an iWARP WRITE counts
 * until it is known to have landed. Under the flow's lock.
 */
bool rdsx_rdma_use_revoked_key(struct rdsx_flow *flow, bool unacked)
{
	const struct rdsx_tx_req *req;

	list_for_each_entry(req, &flow->tx.reqs, node) {
		if ((unacked || rdsx_tx_req_busy(req) || req == flow->tx.issuing) &&
		    rdsx_tx_req_names_revoked_key(flow, req))
			return true;
	}
	return false;
}

/* Fails the head message as the peer's adapter would, but without the loss of the QP. */
static void rdsx_tx_req_refuse(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_tx_msg *message = req->message;

	rdsx_net_count(flow, rdma_key_revoked);
	rdsx_tx_req_end(flow, req, RDS_RDMA_REMOTE_ERROR);
	message->transmitted = false;
	message->cancelled = true;
	rdsx_queue_advance(flow, message);
	flow->link->ops->poll_soon(flow->link);
}

static void rdsx_tx_req_begin(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	req->after = flow->session.last_sent;
	req->issued_after = U64_MAX;
	req->fetches = req->ops[0].transfer.kind != RDSX_WRITE || req->nr_ops > 1;
	flow->tx.fetches += req->fetches;
	list_add_tail(&req->node, &flow->tx.reqs);
	flow->tx.issuing = req;
	if (rdsx_tx_req_is_bulk(req))
		flow->tx.bulk_slot = req->message->slot;
	if (!req->message->envelope.seq)
		rdsx_queue_hold(flow, req->message);
}

/* Posts as much of the tx_req that is being issued as there is room for. */
static void rdsx_tx_req_issue(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_session *session = &flow->session;
	struct rdsx_link *link = flow->link;
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		struct rdsx_transfer *transfer = &op->transfer;

		if (rdsx_transfer_state(transfer) > RDSX_TRANSFER_POSTING)
			continue;
		link->ops->post(link, session->signal);
		session->signal = false;
		transfer->follows_read = op > req->ops && op[-1].transfer.kind == RDSX_READ;
		link->ops->transfer(link, transfer);
		if (rdsx_transfer_state(transfer) <= RDSX_TRANSFER_POSTING)
			return;
		trace_rdsx_rdma_post(flow->name, op);
		if (transfer->kind == RDSX_WRITE && rdsx_link_has(link, RDSX_LINK_EARLY_COMPLETION))
			req->message->ack_now = true;
	}
	req->issued = true;
	req->issued_after = session->last_sent;
	flow->tx.issuing = NULL;
	rdsx_queue_unblock(flow);
}

/* Returns whether the head of the queue has changed. */
static bool rdsx_tx_req_try(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	enum rdsx_go go;

	/* One that is sent again keeps the head of the queue. */
	if (req == flow->tx.issuing)
		return false;
	if (unlikely(rdsx_keys_any_revoked(&flow->set->keys)) &&
	    rdsx_tx_req_names_revoked_key(flow, req)) {
		rdsx_tx_req_refuse(flow, req);
		return true;
	}

	go = rdsx_tx_req_may_begin(flow, req);
	if (likely(go == RDSX_GO)) {
		rdsx_tx_req_begin(flow, req);
		rdsx_tx_req_issue(flow, req);
		return true;
	}
	if (go == RDSX_AFTER_FRAME || req->message->envelope.seq ||
	    !rdsx_queue_step_aside(flow, req->message))
		return false;
	flow->tx.draining |= go == RDSX_DRAIN;
	return true;
}

/*
 * Issues operations until the message at the head of the queue has a datagram to send, or has to
 * wait. For a live session, between two messages. Under the flow's lock.
 */
void __rdsx_rdma_run(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message;

	if (flow->tx.issuing)
		rdsx_tx_req_issue(flow, flow->tx.issuing);

	while ((message = rdsx_queue_head(flow)) && message->req) {
		if (!message->req->issued) {
			if (!rdsx_tx_req_try(flow, message->req))
				break;
			continue;
		}
		if (!rdsx_tx_msg_skips_datagram(flow, message) || !rdsx_tx_req_ready(message->req))
			break;
		message->transmitted = false;
		rdsx_queue_advance(flow, message);
	}
}

static bool rdsx_tx_req_report(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		enum rdsx_transfer_state state = rdsx_transfer_state(&op->transfer);

		/* The peer's ack of any datagram behind an iWARP WRITE shows that it landed. */
		if (state == RDSX_TRANSFER_SENT && flow->tx.acked > req->issued_after)
			op->transfer.state = RDSX_TRANSFER_DONE;
		else if (state != RDSX_TRANSFER_DONE)
			return false;
		if (op->notifier)
			rdsx_op_end(flow, op, RDS_RDMA_SUCCESS);
	}
	return true;
}

/*
 * Queues the notifiers of finished operations, in posting order, and lets the messages that have
 * stepped aside try again. For the poller, under the flow's lock.
 */
void rdsx_rdma_report(struct rdsx_flow *flow)
{
	struct rdsx_tx_req *req, *next;
	struct rdsx_tx *tx = &flow->tx;

	list_for_each_entry_safe(req, next, &tx->reqs, node) {
		if (!rdsx_tx_req_report(flow, req))
			break;
		rdsx_tx_req_unlist(flow, req);
		flow->session.hb.heard = true;
	}
	if (!tx->issuing)
		rdsx_queue_end_waits(flow);
}
