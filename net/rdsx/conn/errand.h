/* SPDX-License-Identifier: GPL-2.0-only */
/* What a message does besides carry a datagram: RDMA before it, and notices afterwards. */
#ifndef _RDSX_ERRAND_H
#define _RDSX_ERRAND_H

#include "mr/loan.h"
#include "mr/transfer.h"

/* A READ or WRITE, and then an atomic. */
#define RDSX_ERRAND_OPS	2

/* How the program hears of a notice. */
enum rdsx_notice_kind {
	RDSX_NOTICE_STATUS,
	RDSX_NOTICE_COOKIE,	/* of a MSG_ZEROCOPY send */
	RDSX_NOTICE_RING,	/* part of a ring's request */
	RDSX_NOTICE_KINDS
};

/**
 * struct rdsx_notice - the outcome of one operation or send, on its way to a socket
 * @node: in a conn's list, then in the socket's
 * @sender: the socket, which it holds
 * @token: the program's
 * @status: one of RDS_RDMA_SUCCESS and its kin
 * @kind: an enum rdsx_notice_kind
 * @on_success: the program wants it then
 * @on_error: likewise
 * @awaited: a cancel or close is waiting for it
 * @ends_pin: pages are unpinned when it is given
 */
struct rdsx_notice {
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

/* It is over once it has given up its @notice, and with that its pin. */
struct rdsx_op {
	struct rdsx_transfer transfer;
	struct rdsx_notice *notice;
};

/**
 * struct rdsx_errand - see above
 * @node: in its conn's list, from its first post until all its operations are over
 * @message: whose it is
 * @sent: the notice for the datagram itself, or NULL
 * @loan: memory that the message is sent from, and that goes with it; or NULL
 * @returned: the notice that @loan is the program's again, or NULL
 * @after: the number of the last datagram that was posted before it, on that link
 * @ready: the datagram may go
 * @repeats: how often it was issued again after it may have begun
 * @nr_ops: entries of @ops
 * @ops: in order
 */
struct rdsx_errand {
	struct list_head node;
	struct rdsx_message *message;
	struct rdsx_notice *sent;
	struct rdsx_loan *loan;
	struct rdsx_notice *returned;
	u64 after;
	bool ready;
	u8 repeats;
	u8 nr_ops;
	struct rdsx_op ops[RDSX_ERRAND_OPS];
};

/* An errand with nothing to do. */
static inline void rdsx_errand_init(struct rdsx_errand *errand)
{
	memset(errand, 0, offsetof(struct rdsx_errand, ops));
	INIT_LIST_HEAD(&errand->node);
	errand->ready = true;
}

void rdsx_errand_count(const struct rdsx_errand *errand);

#endif
