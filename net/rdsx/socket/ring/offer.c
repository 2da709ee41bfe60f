// SPDX-License-Identifier: GPL-2.0-only
/*
 * The region of an offer. It shares the pages of the ring's buffer, and is otherwise like any of
 * the socket's: the request does not keep track of it. All of this is under the socket's mutex.
 */
#include <linux/sched/signal.h>

#include "socket/region.h"
#include "socket/ring/ring.h"

/*
 * Registers the region of @request, and describes its datagram to @conn's peer in @envelope.
 * Sleeps. Returns as rdsx_sock_map() does; after -ERESTARTSYS it can be tried again.
 */
int rdsx_offer_register(struct rdsx_ring *ring, struct rdsx_request *request,
			struct rdsx_conn *conn, struct rdsx_envelope *envelope)
{
	struct rdsx_pin *pin = request->buffer->umem->pin;
	const struct rdsx_sqe *sqe = &request->sqe;
	const struct rdsx_map_args args = {
		.mr.vec = { pin->start + sqe->offset, sqe->len },
		.mr.flags = sqe->mr_flags,
		.access = sqe->access,
		.parent = pin,
		.port = envelope->to_port,
	};
	int err;

	/* A registration that is interrupted costs its MR. */
	if (signal_pending(current))
		return -ERESTARTSYS;
	err = rdsx_sock_map(ring->rs, conn, &args, &envelope->cookie);
	if (err)
		return err;

	request->cqe.cookie = envelope->cookie;
	envelope->len = sqe->note_len;
	envelope->options = RDSX_ENVELOPE_COOKIE;
	if (sqe->mr_flags & RDS_RDMA_USE_ONCE)
		envelope->options |= RDSX_ENVELOPE_USE_ONCE;
	return 0;
}

/* For an offer that could not be sent: frees its region, if it has one. Does not sleep. */
void rdsx_offer_undo(struct rdsx_ring *ring, struct rdsx_request *request)
{
	if (request->cqe.cookie)
		rdsx_region_free(&ring->rs->regions.owner, request->cqe.cookie);
	request->cqe.cookie = 0;
}
