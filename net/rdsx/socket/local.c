// SPDX-License-Identifier: GPL-2.0-only
/* Sending on a loopback conn, for sendmsg and the shared ring alike. */
#include "socket/local.h"
#include "socket/notifier.h"

/* Returns the status of the first operation that failed, if any did. */
static int rdsx_tx_req_run_local(struct rdsx_flow *flow, struct rdsx_tx_req *req)
{
	int status = RDS_RDMA_SUCCESS;
	struct rdsx_op *op;

	rdsx_tx_req_count(flow, req);
	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		op->transfer.state = RDSX_TRANSFER_DONE;
		if (!status &&
		    !rdsx_transfer_in_software(flow->laddr->net->rdma.net, &op->transfer))
			status = RDS_RDMA_REMOTE_ERROR;
		spin_lock_bh(&flow->lock);
		rdsx_op_count_end(flow, op, status);
		spin_unlock_bh(&flow->lock);
		rdsx_notifier_deliver_now(&op->notifier, status);
	}
	return status;
}

/*
 * Sends on a loopback conn. The CPU does the RDMA of @req, if any. On success everything is
 * over, and the notifiers are given. The caller keeps @req. Under the socket's mutex; sleeps.
 */
int rdsx_send_local(struct rdsx_conn *conn, const struct rdsx_envelope *envelope,
		    struct iov_iter *from, struct rdsx_tx_req *req)
{
	struct rdsx_rx_msg *datagram = rdsx_rx_msg_from_iter(envelope, from);
	int status;

	if (IS_ERR(datagram))
		return PTR_ERR(datagram);
	rdsx_count_add(copy_from_user, envelope->len);
	status = req ? rdsx_tx_req_run_local(&conn->first.flow, req) : RDS_RDMA_SUCCESS;
	if (status || (envelope->options & RDSX_ENVELOPE_SILENT))
		rdsx_rx_msg_free(datagram);
	else
		rdsx_loopback_send(conn, datagram);
	if (req && req->sent)
		rdsx_notifier_deliver_now(&req->sent, status);
	return 0;
}
