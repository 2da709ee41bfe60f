/* SPDX-License-Identifier: GPL-2.0-only */
/* What a message does besides carry a datagram: RDMA before it, and notices afterwards. */
#ifndef _RDSX_ERRAND_H
#define _RDSX_ERRAND_H

#include "mr/transfer.h"

/* A READ or WRITE, and then an atomic. */
#define RDSX_ERRAND_OPS	2

/**
 * struct rdsx_notice - the outcome of one operation or send, on its way to a socket
 * @node: in a conn's list, then in the socket's
 * @sender: the socket, which it holds
 * @token: the program's
 * @status: one of RDS_RDMA_SUCCESS and its kin
 * @on_success: the program wants it then
 * @on_error: likewise
 * @awaited: a cancel is waiting for it
 */
struct rdsx_notice {
	struct list_head node;
	void *sender;
	u64 token;
	int status;
	bool on_success;
	bool on_error;
	bool awaited;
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
 * @after: the number of the last datagram that was posted before it, on that link
 * @ready: the datagram may go
 * @nr_ops: entries of @ops
 * @ops: in order
 */
struct rdsx_errand {
	struct list_head node;
	struct rdsx_message *message;
	struct rdsx_notice *sent;
	u64 after;
	bool ready;
	u8 nr_ops;
	struct rdsx_op ops[RDSX_ERRAND_OPS];
};

void rdsx_errand_count(const struct rdsx_errand *errand);

#endif
