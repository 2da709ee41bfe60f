// SPDX-License-Identifier: GPL-2.0-only
/* Completing the entries of RDSX_OP_EVENT with the socket's events. */
#include "socket/ring/ring.h"

static void rdsx_request_take_event(struct rdsx_ring *ring, struct rdsx_request *request)
{
	struct rdsx_cqe *cqe = &request->cqe;
	struct rdsx_news news;
	u32 len = rdsx_events_peek(ring->rs, &news);

	rdsx_events_consume(ring->rs, &news);
	len = min(len, request->sqe.len);
	if (len)
		memcpy(rdsx_request_bytes(request), &news.rail, len);
	cqe->len = news.body.event;
	cqe->port = news.body.port;
	cqe->tos = news.body.tos;
	memcpy(cqe->addr, news.body.addr, sizeof(cqe->addr));
	cqe->cookie = (u64)news.body.count << 32 | news.body.first;
	cqe->scope = news.body.scope;
	list_del(&request->node);
	rdsx_request_complete(ring, request, len);
}

/*
 * Gives unread events to the requests that wait for one. Under the socket's mutex; takes the read
 * mutex. Fails only on a signal.
 */
int rdsx_ring_take_events(struct rdsx_ring *ring)
{
	struct rdsx_sock *rs = ring->rs;

	if (mutex_lock_interruptible(&rs->read_mutex))
		return -ERESTARTSYS;
	while (rdsx_ring_has_events(ring))
		rdsx_request_take_event(ring, list_first_entry(&ring->events, struct rdsx_request,
							       node));
	mutex_unlock(&rs->read_mutex);
	return 0;
}
