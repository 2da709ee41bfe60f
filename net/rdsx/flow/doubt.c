// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finding out what became of RDMA when its link has ended. An operation that
 *  - had finished has succeeded, and its datagram is sent again alone;
 *  - was refused fails, and those behind it that the peer cannot have run go again;
 *  - is in doubt waits for the peer's HELLO, whose ack is exact. If a datagram behind a WRITE
 *    arrived, it succeeded. If the datagram before an operation did not, it never began, and goes
 *    again.
 * One that may have begun is repeated if it is a READ, a WRITE that the program has marked so, or a
 * WRITE into a use-once region that its owner has not released. Any other is dropped: the target
 * may be polling it. Where it can, a repeat goes in frames: the owner then checks the region
 * itself, and a bad key ends no link.
 */
#include <trace/events/rdsx.h>

#include "flow/doubt.h"
#include "flow/queue.h"

/*
 * How often an operation is repeated. An iWARP adapter may end a QP without saying
 * that it refused a key, so there the operation itself may be what ends each one.
 */
#define RDSX_REPEATS		4
#define RDSX_REPEATS_IWARP	1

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

	req->issued = false;
	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->transfer.state > RDSX_TRANSFER_DONE) {
			op->transfer.state = RDSX_TRANSFER_NEW;
			rdsx_net_count(flow, rdma_reissued);
			trace_rdsx_rdma_reissue(flow->name, op);
		} else if (op->notifier && op->transfer.state == RDSX_TRANSFER_DONE) {
			rdsx_op_end(flow, op, RDS_RDMA_SUCCESS);
		}
	}
	rdsx_tx_req_unlist(flow, req);
}

/* Marks @transfer to be repeated in frames, unless it is an atomic. */
static bool rdsx_transfer_repeat_framed(struct rdsx_transfer *transfer)
{
	transfer->repeated = true;
	transfer->if_use_once = transfer->kind == RDSX_WRITE && !transfer->repeatable;
	return !rdsx_transfer_is_atomic(transfer);
}

static bool rdsx_transfer_may_repeat(struct rdsx_flow *flow, const struct rdsx_transfer *transfer,
				     bool unheard)
{
	if (transfer->kind != RDSX_WRITE)
		return transfer->kind == RDSX_READ;
	return transfer->repeatable ||
	       (unheard && rdsx_keys_use_once(&flow->set->keys,
					      rdsx_key_id(transfer->key, transfer->tag)));
}

/* Repeats a tx_req in doubt if that is safe, else drops it. @unheard: its datagram never came. */
static void rdsx_tx_req_repeat(struct rdsx_flow *flow, struct rdsx_tx_req *req, bool unheard,
			       u32 most, struct list_head *done)
{
	/* Nothing may follow a closing socket's failure, so that has to be known now. */
	bool framed = (flow->session.features & RDSX_FEATURE_FRAMED) && !req->message->closing;
	bool safe = framed || req->repeats++ < most;
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->transfer.state > RDSX_TRANSFER_DONE)
			safe &= framed ? rdsx_transfer_repeat_framed(&op->transfer) :
					 rdsx_transfer_may_repeat(flow, &op->transfer, unheard);
	}
	if (safe)
		rdsx_tx_req_reissue(flow, req);
	else
		rdsx_queue_drop_resend(flow, req->message, RDS_RDMA_DROPPED, done);
}

/* The answer to a framed operation shows that the WRITEs posted before it have landed. */
static void rdsx_rdma_note_answers(struct rdsx_flow *flow)
{
	struct rdsx_tx_req *req;
	bool answered = false;

	list_for_each_entry_reverse(req, &flow->tx.reqs, node) {
		const struct rdsx_transfer *last = &req->ops[req->nr_ops - 1].transfer;

		answered |= last->framed && (last->state == RDSX_TRANSFER_DONE ||
					     last->state == RDSX_TRANSFER_FAILED);
		if (answered)
			rdsx_tx_req_landed(req);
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
	bool stopped = false, unsure = false;

	flow->tx.issuing = NULL;
	rdsx_rdma_note_answers(flow);
	list_for_each_entry_safe(req, next, &flow->tx.reqs, node) {
		enum rdsx_transfer_state outcome = rdsx_tx_req_outcome(req);
		bool only_reads = req->ops[req->nr_ops - 1].transfer.kind == RDSX_READ;
		int failure = rdsx_tx_req_framed_failure(req);

		if (failure) {
			rdsx_tx_req_unlist(flow, req);
			rdsx_queue_drop_resend(flow, req->message, failure, done);
		} else if (outcome >= RDSX_TRANSFER_REFUSED && !stopped) {
			stopped = true;
			/* This may have been the adapter's second request for it. */
			unsure = req->fetches && !flow->proto->in_tree;
			rdsx_queue_drop_resend(flow, req->message,
					       outcome == RDSX_TRANSFER_REFUSED ?
					       RDS_RDMA_REMOTE_ERROR : RDS_RDMA_OTHER_ERROR, done);
		} else if ((stopped && (only_reads || !unsure)) || !rdsx_tx_req_in_doubt(req)) {
			rdsx_tx_req_reissue(flow, req);
		} else if (flow->proto->in_tree) {
			rdsx_tx_req_repeat(flow, req, false, RDSX_REPEATS, done);
		}
	}
}

/**
 * rdsx_rdma_resolve - end the doubt over the operations of an earlier link
 * @flow: which has a new link, and from which the messages that arrived have been taken
 * @ack: the last datagram that is known to have arrived, or 0
 * @exact: no later one reached the peer's adapter
 * @refused: the peer's adapter refused a key or range
 * @done: gets the messages that are given up
 *
 * Context: the poller, under the flow's lock.
 */
void rdsx_rdma_resolve(struct rdsx_flow *flow, u64 ack, bool exact, bool refused,
		       struct list_head *done)
{
	u32 most = rdsx_link_has(flow->link, RDSX_LINK_VAGUE_ERRORS) ? RDSX_REPEATS_IWARP :
								       RDSX_REPEATS;
	u64 received = exact ? ack : U64_MAX;
	struct rdsx_tx_req *req, *next;

	list_for_each_entry_safe(req, next, &flow->tx.reqs, node) {
		if (ack > req->issued_after)
			rdsx_tx_req_landed(req);
		if (received < req->after || !rdsx_tx_req_in_doubt(req)) {
			rdsx_tx_req_reissue(flow, req);
			continue;
		}
		if (req->ops->transfer.framed) {
			rdsx_tx_req_repeat(flow, req, exact, most, done);
			continue;
		}
		/* The peer's refusal is blamed on an operation only if no other may have begun. */
		refused = refused && !flow->tx.refusal_ambiguous &&
			  (list_is_last(&req->node, &flow->tx.reqs) ||
			   received < next->after);
		if (refused)
			rdsx_queue_drop_resend(flow, req->message, RDS_RDMA_REMOTE_ERROR, done);
		else
			rdsx_tx_req_repeat(flow, req, exact, most, done);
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
