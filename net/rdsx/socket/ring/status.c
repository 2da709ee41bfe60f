// SPDX-License-Identifier: GPL-2.0-only
/* Whether a ring has anything for its program. None of this needs a lock. */
#include "socket/ring/ring.h"

/* Completions that the program has not read. Above the ring's size if its head is bad. */
u32 rdsx_ring_unread(const struct rdsx_ring *ring)
{
	return READ_ONCE(ring->cq_tail) - smp_load_acquire(&ring->cq->indices.head); /* D */
}

/* Whether a run would get further than the last. Needs no lock. */
bool rdsx_ring_has_work(const struct rdsx_ring *ring)
{
	const struct rdsx_sock *rs = ring->rs;

	if (!list_empty(&ring->done) || rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_RING) ||
	    (!list_empty(&ring->receives) && !list_empty(&rs->inbox.datagrams)) ||
	    rdsx_ring_has_events(ring))
		return true;
	return !list_empty(&ring->holding) &&
	       (READ_ONCE(ring->wakes) != READ_ONCE(rs->wait.wakes) ||
		(READ_ONCE(ring->awaits_room) && rdsx_sock_writable(rs)));
}

/* For poll: whether there are unread completions, or RDSX_RING_ENTER has work. Needs no lock. */
bool rdsx_ring_readable(const struct rdsx_ring *ring)
{
	return rdsx_ring_unread(ring) || rdsx_ring_has_work(ring);
}

/* For poll: rdsx_sock_readable(), but for what posted entries will take. Needs no lock. */
bool rdsx_ring_leaves_unread(const struct rdsx_ring *ring)
{
	const struct rdsx_sock *rs = ring->rs;

	return (list_empty(&ring->receives) && !list_empty(&rs->inbox.datagrams)) ||
	       (list_empty(&ring->events) && rdsx_sock_has_events(rs)) ||
	       rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_STATUS) || READ_ONCE(rs->wait.cleared);
}
