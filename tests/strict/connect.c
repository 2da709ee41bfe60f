// SPDX-License-Identifier: GPL-2.0-only
/* Connecting and accepting. */
#include <linux/delay.h>

#include "shadow.h"

bool rdsx_strict_drop_loopback;
bool rdsx_strict_hold_attempts;

int rdsx_strict_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	struct rdsx_shadow_qp *qp;
	bool loops_back;

	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(id->qp);
	loops_back = qp->recv.depth == 1;
	qp->dialled = !loops_back;
	spin_unlock_bh(&rdsx_strict_lock);

	if (loops_back && READ_ONCE(rdsx_strict_drop_loopback))
		return 0;
	return rdma_connect(id, param);
}

void rdsx_strict_disconnect(struct ib_qp *ib_qp)
{
	struct rdsx_shadow_qp *qp;

	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(ib_qp);
	qp->closing = !qp->broken;
	spin_unlock_bh(&rdsx_strict_lock);
}

/* Teardown waits until the driver gives up an attempt, or a close, that has had no answer. */
void rdsx_strict_await_attempt(struct ib_qp *ib_qp)
{
	const struct rdsx_shadow_qp *qp;
	bool unanswered;

	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(ib_qp);
	unanswered = rdsx_strict_is_iwarp(qp->device) && qp->dialled && !qp->send.posted;
	unanswered |= qp->closing && qp->device->profile->slow_close;
	spin_unlock_bh(&rdsx_strict_lock);

	while (unanswered && READ_ONCE(rdsx_strict_hold_attempts))
		msleep(500);
}

/* The retry count that we give is the peer's. With none, rxe cannot hide a lack of credit. */
void rdsx_strict_accept(struct ib_qp *ib_qp, struct rdma_conn_param *param, bool credits)
{
	struct rdsx_shadow_qp *qp;

	if (credits)
		param->rnr_retry_count = 0;
	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(ib_qp);
	qp->must_listen = rdsx_strict_is_iwarp(qp->device);
	spin_unlock_bh(&rdsx_strict_lock);
}
