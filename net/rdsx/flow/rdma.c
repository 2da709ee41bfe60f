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
 *
 * An operation goes in frames, for the peer's CPU, if its key is not of the adapter at the other
 * end, if it is an atomic, or if it is a repeat. It then counts as a READ does.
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
	return rdsx_transfer_is_fetch(transfer) &&
	       rdsx_transfer_state(transfer) < RDSX_TRANSFER_DONE;
}

/* Decides which of the operations that @req has yet to issue go in frames. */
static void rdsx_tx_req_choose_frames(const struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	const struct rdsx_session *session = &flow->session;
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		struct rdsx_transfer *transfer = &op->transfer;

		transfer->framed = (session->features & RDSX_FEATURE_FRAMED) &&
				   (rdsx_transfer_is_atomic(transfer) || transfer->repeated ||
				    transfer->tag != session->framed.peer_tag);
	}
}

/*
 * Whether @later could take effect before the framed operation @running. The peer's adapter is
 * ahead of its CPU, and an atomic may be sent back for the adapters to do.
 */
static bool rdsx_transfer_overtakes(const struct rdsx_flow *flow, const struct rdsx_transfer *later,
				    const struct rdsx_transfer *running)
{
	return !later->framed ||
	       (rdsx_transfer_is_atomic(running) && rdsx_flow_can_post_atomic(flow, running));
}

static bool rdsx_tx_req_overtakes_frames(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	const struct rdsx_tx_req *other;
	const struct rdsx_op *op;

	list_for_each_entry(other, &flow->tx.reqs, node) {
		if (other->message->slot != req->message->slot)
			continue;
		for (op = other->ops; op < other->ops + other->nr_ops; op++) {
			if (op->transfer.framed && rdsx_transfer_fetching(&op->transfer) &&
			    rdsx_transfer_overtakes(flow, &req->ops->transfer, &op->transfer))
				return true;
		}
	}
	return false;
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
 * the two shows whether it has, and an in-tree peer's acks do not tell that. On iWARP, or with a
 * peer whose acks are not exact, the refusal of one socket's READ could fail another's WRITE.
 */
static enum rdsx_go rdsx_tx_req_passes_reads(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	bool vague = rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS) ||
		     flow->session.peer_discards;
	const struct rdsx_tx_req *other;
	enum rdsx_go go = RDSX_GO;
	const struct rdsx_op *op;
	bool separated = true;

	list_for_each_entry(other, &flow->tx.reqs, node) {
		bool own = other->message->envelope.from_port == req->message->envelope.from_port;

		for (op = other->ops; op < other->ops + other->nr_ops; op++) {
			if (!rdsx_transfer_fetching(&op->transfer))
				continue;
			if (own && rdsx_tx_req_conflicts(req, &op->transfer))
				return RDSX_STEP_ASIDE;
			if (op->transfer.framed)
				continue;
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
	return !rdsx_transfer_is_fetch(&last->ops->transfer) &&
	       flow->session.last_sent <= last->issued_after;
}

static enum rdsx_go rdsx_tx_req_may_begin(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	const struct rdsx_framed *framed = &flow->session.framed;
	struct rdsx_tx *tx = &flow->tx;
	enum rdsx_go go = RDSX_GO;

	if (rdsx_link_failure(flow->link))
		return RDSX_AFTER_FRAME;
	if (tx->issuing || tx->draining || flow->session.move || framed->bounced ||
	    (unlikely(framed->out) && rdsx_tx_req_overtakes_frames(flow, req)))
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
		if (op->notifier &&
		    rdsx_keys_revoked(&flow->set->keys,
				      rdsx_key_id(op->transfer.key, op->transfer.tag)))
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

/* Fails the head message as an adapter would, but without the loss of the QP. */
static void rdsx_tx_req_refuse(struct rdsx_flow *flow, struct rdsx_tx_req *req, int status)
{
	struct rdsx_tx_msg *message = req->message;

	rdsx_tx_req_end(flow, req, status);
	message->transmitted = false;
	message->cancelled = true;
	rdsx_queue_advance(flow, message);
	if (message->closing && message->sender)
		rdsx_queue_drop_behind(flow, message);
	flow->link->ops->poll_soon(flow->link);
}

static void rdsx_tx_req_begin(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	req->after = flow->session.last_sent;
	req->issued_after = U64_MAX;
	req->fetches = rdsx_transfer_is_fetch(&req->ops->transfer) || req->nr_ops > 1;
	flow->tx.fetches += req->fetches;
	list_add_tail(&req->node, &flow->tx.reqs);
	flow->tx.issuing = req;
	if (rdsx_tx_req_is_bulk(req))
		flow->tx.bulk_slot = req->message->slot;
	if (!req->message->envelope.seq)
		rdsx_queue_hold(flow, req->message);
}

/* Leaves @transfer to proto/framed.c, unless the peer has all the requests that it takes. */
static void rdsx_transfer_frame(struct rdsx_flow *flow, struct rdsx_transfer *transfer)
{
	struct rdsx_framed *framed = &flow->session.framed;

	if (framed->sending || framed->out == RDSX_TUNED_REQUESTS_MAX)
		return;
	transfer->state = RDSX_TRANSFER_POSTING;
	transfer->posted = 0;
	framed->sending = transfer;
	framed->out++;
	rdsx_net_count(flow, rdma_framed);
}

static void rdsx_transfer_post(struct rdsx_flow *flow, struct rdsx_transfer *transfer)
{
	struct rdsx_link *link = flow->link;

	link->ops->post(link, flow->session.signal);
	flow->session.signal = false;
	link->ops->transfer(link, transfer);
}

/* Whether the atomic @op has to wait for the operation before it, which may yet be refused. */
static bool rdsx_op_awaits_first(const struct rdsx_op *op)
{
	const struct rdsx_transfer *first = &op[-1].transfer;

	return (op->transfer.framed || first->framed) && rdsx_transfer_is_fetch(first) &&
	       rdsx_transfer_state(first) != RDSX_TRANSFER_DONE;
}

/* The last operation of &rdsx_tx.issuing has gone whole. Under the flow's lock. */
void rdsx_rdma_issued(struct rdsx_flow *flow)
{
	struct rdsx_tx_req *req = flow->tx.issuing;

	req->issued = true;
	req->issued_after = flow->session.last_sent;
	flow->tx.issuing = NULL;
	rdsx_queue_unblock(flow);
}

/* Posts as much of the tx_req that is being issued as there is room for. */
static void rdsx_tx_req_issue(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	struct rdsx_link *link = flow->link;
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		struct rdsx_transfer *transfer = &op->transfer;

		if (rdsx_transfer_state(transfer) > RDSX_TRANSFER_POSTING)
			continue;
		if (op > req->ops && rdsx_op_awaits_first(op))
			return;
		transfer->follows_read = op > req->ops && op[-1].transfer.kind == RDSX_READ;
		if (unlikely(transfer->framed))
			rdsx_transfer_frame(flow, transfer);
		else
			rdsx_transfer_post(flow, transfer);
		if (rdsx_transfer_state(transfer) <= RDSX_TRANSFER_POSTING)
			return;
		trace_rdsx_rdma_post(flow->name, op);
		if (transfer->kind == RDSX_WRITE && rdsx_link_has(link, RDSX_LINK_EARLY_COMPLETION))
			req->message->ack_now = true;
	}
	rdsx_rdma_issued(flow);
}

/* Returns whether the head of the queue has changed. */
static bool rdsx_tx_req_try(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	const struct rdsx_transfer *last = &req->ops[req->nr_ops - 1].transfer;
	enum rdsx_go go;

	/* One that is sent again keeps the head of the queue. */
	if (req == flow->tx.issuing)
		return false;
	if (unlikely(rdsx_keys_any_revoked(&flow->set->keys)) &&
	    rdsx_tx_req_names_revoked_key(flow, req)) {
		rdsx_net_count(flow, rdma_key_revoked);
		rdsx_tx_req_refuse(flow, req, req->ops->transfer.if_use_once ?
				   RDS_RDMA_DROPPED : RDS_RDMA_REMOTE_ERROR);
		return true;
	}
	rdsx_tx_req_choose_frames(flow, req);
	if (unlikely(rdsx_transfer_is_atomic(last)) && !last->framed &&
	    !rdsx_flow_can_post_atomic(flow, last)) {
		rdsx_tx_req_refuse(flow, req, RDS_RDMA_OTHER_ERROR);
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

/* Posts the atomics that the peer has sent back for the adapters to do. */
static noinline void rdsx_rdma_post_bounced(struct rdsx_flow *flow)
{
	struct rdsx_tx_req *req;

	list_for_each_entry(req, &flow->tx.reqs, node) {
		struct rdsx_transfer *last = &req->ops[req->nr_ops - 1].transfer;

		if (req == flow->tx.issuing || rdsx_transfer_state(last) > RDSX_TRANSFER_POSTING)
			continue;
		rdsx_transfer_post(flow, last);
		if (rdsx_transfer_state(last) <= RDSX_TRANSFER_POSTING)
			return;
	}
	flow->session.framed.bounced = false;
	rdsx_queue_unblock(flow);
}

/*
 * Issues operations until the message at the head of the queue has a datagram to send, or has to
 * wait. For a live session, between two messages. Under the flow's lock.
 */
void __rdsx_rdma_run(struct rdsx_flow *flow)
{
	struct rdsx_tx_msg *message;

	if (unlikely(flow->session.framed.bounced))
		rdsx_rdma_post_bounced(flow);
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
	/* The datagram of the last WRITE may be held behind a READ, and its status is not to be. */
	if (!message && flow->tx.fetches && !flow->tx.issuing &&
	    rdsx_tx_write_needs_separator(flow))
		flow->session.separator_due = true;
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

/* Gives up the message of @req, if the peer has failed a framed operation of that. */
static noinline bool rdsx_tx_req_report_failure(struct rdsx_flow *flow, struct rdsx_tx_req *req,
						struct list_head *done)
{
	int status = rdsx_tx_req_framed_failure(req);

	if (!status || rdsx_tx_req_busy(req))
		return false;
	/* What a closing socket has posted behind it must not arrive, as after a refusal. */
	if (req->message->closing && req->message->sender) {
		rdsx_link_fail(flow->link, RDSX_FAIL_QP_ERROR);
		return false;
	}
	rdsx_tx_req_landed(req);
	rdsx_tx_req_unlist(flow, req);
	rdsx_queue_drop_waiting(flow, req->message, status, done);
	return true;
}

/*
 * Queues the notifiers of finished operations, in posting order, and lets the messages that have
 * stepped aside try again. Failed ones go to @done. For the poller, under the flow's lock.
 */
void rdsx_rdma_report(struct rdsx_flow *flow, struct list_head *done)
{
	struct rdsx_tx_req *req, *next;
	struct rdsx_tx *tx = &flow->tx;

	list_for_each_entry_safe(req, next, &tx->reqs, node) {
		if (rdsx_tx_req_report(flow, req))
			rdsx_tx_req_unlist(flow, req);
		else if (!req->fetches || !rdsx_tx_req_report_failure(flow, req, done))
			break;
		flow->session.hb.heard = true;
		flow->session.hb.owed_ms = 0;
	}
	if (!tx->issuing)
		rdsx_queue_end_waits(flow);
}
