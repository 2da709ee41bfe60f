/* SPDX-License-Identifier: GPL-2.0-only */
/* What a message does besides carry a datagram: RDMA before it, and notifiers afterwards. */
#ifndef _RDSX_TX_REQ_H
#define _RDSX_TX_REQ_H

#include "mr/umem.h"
#include "mr/transfer.h"

/* A READ or WRITE, and then an atomic. */
#define RDSX_TX_REQ_OPS	2

/* How the program hears of a notifier. */
enum rdsx_notifier_kind {
	RDSX_NOTIFIER_STATUS,
	RDSX_NOTIFIER_COOKIE,	/* of a MSG_ZEROCOPY send */
	RDSX_NOTIFIER_RING,	/* part of a ring's request */
	RDSX_NOTIFIER_KINDS
};

/**
 * struct rdsx_notifier - the outcome of one operation or send, on its way to a socket
 * @node: in a conn's list, then in the socket's
 * @sender: the socket, which it holds
 * @token: the program's
 * @status: one of RDS_RDMA_SUCCESS and its kin
 * @kind: an enum rdsx_notifier_kind
 * @on_success: the program wants it then
 * @on_error: likewise
 * @awaited: a cancel or close is waiting for it
 * @ends_pin: pages are unpinned when it is given
 */
struct rdsx_notifier {
	struct list_head node;
	void *sender;
	u64 token;
	int status;
	u8 kind;
	bool on_success;
	bool on_error;
	bool awaited;
	bool ends_pin;
};

/* It is over once it has given up its @notifier, and with that its pin. */
struct rdsx_op {
	struct rdsx_transfer transfer;
	struct rdsx_notifier *notifier;
};

/**
 * struct rdsx_tx_req - see above
 * @node: in its conn's list, from its first post until all its operations are over
 * @message: whose it is
 * @sent: the notifier for the datagram itself, or NULL
 * @umem: memory that the message is sent from, and that goes with it; or NULL
 * @returned: the notifier that @umem is the program's again, or NULL
 * @after: the number of the last datagram that was posted before it, on that link
 * @ready: the datagram may go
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
	bool ready;
	u8 repeats;
	u8 nr_ops;
	struct rdsx_op ops[RDSX_TX_REQ_OPS];
};

/* A tx_req with nothing to do. */
static inline void rdsx_tx_req_init(struct rdsx_tx_req *req)
{
	memset(req, 0, offsetof(struct rdsx_tx_req, ops));
	INIT_LIST_HEAD(&req->node);
	req->ready = true;
}

void rdsx_tx_req_count(const struct rdsx_tx_req *req);

#endif
