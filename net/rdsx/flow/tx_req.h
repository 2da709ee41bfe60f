/* SPDX-License-Identifier: GPL-2.0-only */
/* What a message does besides carry a datagram: RDMA before it, and notifiers afterwards. */
#ifndef _RDSX_TX_REQ_H
#define _RDSX_TX_REQ_H

#include "mr/umem.h"
#include "mr/transfer.h"

struct rdsx_flow;

/* A READ or WRITE, and then an atomic. */
#define RDSX_TX_REQ_OPS	2

/* How the program hears of a notifier. */
enum rdsx_notifier_kind {
	RDSX_NOTIFIER_STATUS,
	RDSX_NOTIFIER_COOKIE,	/* of a MSG_ZEROCOPY send */
	RDSX_NOTIFIER_RING,	/* part of a ring's request */
	RDSX_NOTIFIER_EVENT,	/* news of a peer */
	RDSX_NOTIFIER_KINDS
};

/**
 * struct rdsx_notifier - the outcome of one operation or send, on its way to a socket
 * @node: in a flow's list, then in the socket's
 * @sender: the socket, which it holds
 * @free: ends it, when it is not wanted or has been read. Does not sleep
 * @token: the program's
 * @status: one of RDS_RDMA_SUCCESS and its kin
 * @kind: an enum rdsx_notifier_kind
 * @on_success: report it to the program if @status is success
 * @on_error: report it to the program if @status is an error
 * @awaited: a cancel or close is waiting for it
 * @ends_pin: pages are unpinned when it is given
 */
struct rdsx_notifier {
	struct list_head node;
	void *sender;
	void (*free)(struct rdsx_notifier *notifier);
	u64 token;
	int status;
	u8 kind;
	bool on_success;
	bool on_error;
	bool awaited;
	bool ends_pin;
};

/* One RDMA or atomic operation. Once it has ended, @notifier is NULL and its pin is released. */
struct rdsx_op {
	struct rdsx_transfer transfer;
	struct rdsx_notifier *notifier;
};

/**
 * struct rdsx_tx_req - the RDMA operations and notifiers that are attached to a tx_msg
 * @node: in &rdsx_tx.reqs, from its first post until all its operations are over
 * @message: the tx_msg that owns it
 * @sent: the notifier for the datagram itself, or NULL
 * @umem: memory that the message is sent from, and that goes with it; or NULL
 * @returned: the notifier that @umem is the program's again, or NULL
 * @after: the number of the last datagram that was posted before it, on that link
 * @issued_after: and before the last of it was; U64_MAX until then
 * @issued: all its operations have been posted
 * @fetches: it is in &rdsx_tx.reqs, and has a READ, an atomic or a framed WRITE
 * @repeats: how often it was issued again after it may have begun
 * @nr_ops: entries of @ops
 * @ops: in order
 */
struct rdsx_tx_req {
	struct list_head node;
	struct rdsx_tx_msg *message;
	struct rdsx_notifier *sent;
	struct rdsx_umem *umem;
	struct rdsx_notifier *returned;
	u64 after;
	u64 issued_after;
	bool issued;
	bool fetches;
	u8 repeats;
	u8 nr_ops;
	struct rdsx_op ops[RDSX_TX_REQ_OPS];
};

/* A tx_req with nothing to do. */
static inline void rdsx_tx_req_init(struct rdsx_tx_req *req)
{
	memset(req, 0, offsetof(struct rdsx_tx_req, ops));
	INIT_LIST_HEAD(&req->node);
	req->issued = true;
}

#define RDSX_TX_REQ_SIZE	rdsx_obj_size(sizeof(struct rdsx_tx_req))

/* Returns a tx_req with nothing to do, which kfree() can take, or NULL. Sleeps. */
static inline struct rdsx_tx_req *rdsx_tx_req_alloc(struct rdsx_send_pool *pool)
{
	struct rdsx_tx_req *req = rdsx_send_pool_alloc(pool, RDSX_TX_REQ_SIZE, GFP_KERNEL_ACCOUNT);

	if (req)
		rdsx_tx_req_init(req);
	return req;
}

/* Whether only an answer shows that @transfer was not refused, and so its datagram has to wait. */
static inline bool rdsx_transfer_is_fetch(const struct rdsx_transfer *transfer)
{
	return transfer->kind != RDSX_WRITE || transfer->framed;
}

/* Whether the datagram of @req may go. Under the flow's lock. */
static inline bool rdsx_tx_req_ready(const struct rdsx_tx_req *req)
{
	const struct rdsx_op *op;

	for (op = req->ops; req->fetches && op < req->ops + req->nr_ops; op++) {
		if (rdsx_transfer_is_fetch(&op->transfer) &&
		    rdsx_transfer_state(&op->transfer) != RDSX_TRANSFER_DONE)
			return false;
	}
	return req->issued;
}

/* Something posted behind @req has arrived, and so a WRITE that it had posted has landed. */
static inline void rdsx_tx_req_landed(struct rdsx_tx_req *req)
{
	struct rdsx_transfer *first = &req->ops->transfer;

	if (!rdsx_transfer_is_fetch(first))
		first->state = RDSX_TRANSFER_DONE;
}

void rdsx_tx_req_unlist(struct rdsx_flow *flow, struct rdsx_tx_req *req);
int rdsx_tx_req_framed_failure(const struct rdsx_tx_req *req);
void rdsx_tx_req_count(struct rdsx_flow *flow, const struct rdsx_tx_req *req);
bool rdsx_tx_req_busy(const struct rdsx_tx_req *req);
u32 rdsx_tx_req_await(struct rdsx_tx_req *req);
void rdsx_tx_req_end(struct rdsx_flow *flow, struct rdsx_tx_req *req, int status);
void rdsx_op_count_end(struct rdsx_flow *flow, const struct rdsx_op *op, int status);
void rdsx_op_end(struct rdsx_flow *flow, struct rdsx_op *op, int status);

#endif
