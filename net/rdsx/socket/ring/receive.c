// SPDX-License-Identifier: GPL-2.0-only
/* Copying the socket's datagrams into the buffers that the program has posted. */
#include <trace/events/rdsx.h>

#include "socket/inbox.h"
#include "socket/ring/ring.h"

/* Datagrams for each visit to the inbox. */
#define RDSX_RECEIVE_BATCH	64

static void rdsx_request_fill(struct rdsx_ring *ring, struct rdsx_request *request,
			      const struct rdsx_rx_msg *datagram)
{
	u32 len = min(datagram->envelope.len, request->sqe.len);
	struct rdsx_cqe *cqe = &request->cqe;

	if (len)
		rdsx_rx_msg_copy(datagram, rdsx_request_bytes(request), len);
	cqe->len = datagram->envelope.len;
	cqe->port = htons(datagram->envelope.from_port);
	cqe->tos = datagram->tos;
	memcpy(cqe->addr, &datagram->from.ip, sizeof(cqe->addr));
	cqe->cookie = datagram->envelope.cookie;
	cqe->scope = datagram->from.scope;

	trace_rdsx_message_read(&ring->rs->laddr->addr, datagram);
	rdsx_net_count(rdsx_sock_net(ring->rs), recv_delivered);
	rdsx_count_add(copy_to_user, len);
	rdsx_request_complete(ring, request, len);
}

static void rdsx_ring_receive_batch(struct rdsx_ring *ring)
{
	struct rdsx_rx_msg *datagram, *next;
	u32 count = min_t(u32, ring->nr_receives, RDSX_RECEIVE_BATCH);
	struct rdsx_request *request, *next_request;
	LIST_HEAD(datagrams);
	LIST_HEAD(requests);

	count = rdsx_inbox_take(ring->rs, &datagrams, count);
	rdsx_requests_take(&ring->receives, count, &requests);
	ring->nr_receives -= count;

	next = list_first_entry(&datagrams, struct rdsx_rx_msg, node);
	list_for_each_entry_safe(request, next_request, &requests, node) {
		datagram = next;
		next = list_next_entry(datagram, node);
		rdsx_request_fill(ring, request, datagram);
		if (unlikely(!datagram->obj_size)) {
			list_del(&datagram->node);
			rdsx_rx_msg_free(datagram);
		} else if (datagram->nr_spans) {
			rdsx_rx_msg_put_spans(datagram);
		}
	}
	rdsx_inbox_recycle(ring->rs, &datagrams);
}

/*
 * Copies unread datagrams into posted receives, and completes those. Under the socket's mutex;
 * takes the read mutex. Fails only on a signal.
 */
int rdsx_ring_receive(struct rdsx_ring *ring)
{
	struct rdsx_sock *rs = ring->rs;

	while (ring->nr_receives && !list_empty(&rs->inbox.datagrams)) {
		if (fatal_signal_pending(current) || mutex_lock_interruptible(&rs->read_mutex))
			return -ERESTARTSYS;
		rdsx_ring_receive_batch(ring);
		mutex_unlock(&rs->read_mutex);
		cond_resched();
	}
	return 0;
}
