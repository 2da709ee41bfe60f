// SPDX-License-Identifier: GPL-2.0-only
/* One tx_req by itself: its state, and giving its notifiers. rdma.c runs its operations. */
#include <trace/events/rdsx.h>

#include "flow/flow.h"

static void rdsx_notifier_give(struct rdsx_flow *flow, struct rdsx_notifier **notifier, int status)
{
	(*notifier)->status = status;
	list_add_tail(&(*notifier)->node, &flow->tx.notifiers);
	*notifier = NULL;
}

/* Counts @op, which ends with @status and still has its pages. Under the flow's lock. */
void rdsx_op_count_end(struct rdsx_flow *flow, const struct rdsx_op *op, int status)
{
	if (status != RDS_RDMA_SUCCESS)
		rdsx_net_count(flow, rdma_failed);
	rdsx_stats_add_transfer(&flow->stats, &op->transfer, status == RDS_RDMA_SUCCESS);
	trace_rdsx_rdma_end(flow->name, op, status);
}

/* Ends @op with @status: lets go of its pages, and queues its notifier. Under the flow's lock. */
void rdsx_op_end(struct rdsx_flow *flow, struct rdsx_op *op, int status)
{
	rdsx_op_count_end(flow, op, status);
	/* A slice belongs to whoever gets the notifier. */
	if (!op->transfer.pin->segs)
		rdsx_pin_release(op->transfer.pin);
	rdsx_notifier_give(flow, &op->notifier, status);
}

/* Adds the operations of @req, which @flow is to carry, to the counters. Any context. */
void rdsx_tx_req_count(struct rdsx_flow *flow, const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		trace_rdsx_rdma_queue(flow->name, op);
		switch (op->transfer.kind) {
		case RDSX_READ:
			rdsx_net_count(flow, send_rdma);
			rdsx_net_count_add(flow, recv_rdma_bytes, op->transfer.pin->len);
			break;
		case RDSX_WRITE:
			rdsx_net_count(flow, send_rdma);
			rdsx_net_count_add(flow, send_rdma_bytes, op->transfer.pin->len);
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

/* Whether a link has posted an operation of @req that is not over. Under the flow's lock. */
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

/* Takes @req out of &rdsx_tx.reqs, if it is there. Under the flow's lock. */
void rdsx_tx_req_unlist(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	list_del_init(&req->node);
	flow->tx.fetches -= req->fetches;
	req->fetches = false;
	if (flow->tx.issuing == req)
		flow->tx.issuing = NULL;
}

/*
 * For a message that is leaving @flow, and whose @req is not busy: gives all its notifiers. Those
 * of unfinished operations get @status. Under the flow's lock.
 */
void rdsx_tx_req_end(struct rdsx_flow *flow, struct rdsx_tx_req *req, int status)
{
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		bool done = rdsx_transfer_state(&op->transfer) == RDSX_TRANSFER_DONE;

		if (!op->notifier)
			continue;
		flow->tx.refusal_ambiguous |= !done && status && !list_empty(&req->node);
		rdsx_op_end(flow, op, done ? RDS_RDMA_SUCCESS : status);
	}
	if (req->umem)
		rdsx_umem_release(req->umem);
	req->umem = NULL;
	if (req->sent)
		rdsx_notifier_give(flow, &req->sent, status);
	if (req->returned)
		rdsx_notifier_give(flow, &req->returned, status);
	rdsx_tx_req_unlist(flow, req);
}

/* Marks the operations that a cancel must wait for, and returns how many. Under the flow's lock. */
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
