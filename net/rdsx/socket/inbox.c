// SPDX-License-Identifier: GPL-2.0-only
/*
 * A socket's unread datagrams, and what holding too many of them leads to:
 *
 *   above the limit                    the port is congested, until below half
 *   above twice that plus the overrun  conns that deliver here are stalled
 *   above four times that              their datagrams are refused, unacknowledged
 */
#include "socket/socket.h"

static size_t rdsx_inbox_cap(const struct rdsx_sock *rs)
{
	return 2 * (size_t)rdsx_recv_limit(rs) + rdsx_setting(recv_overrun_bytes);
}

void rdsx_inbox_init(struct rdsx_inbox *inbox)
{
	spin_lock_init(&inbox->lock);
	INIT_LIST_HEAD(&inbox->datagrams);
	INIT_LIST_HEAD(&inbox->notices);
}

static void rdsx_inbox_add(struct rdsx_sock *rs, struct list_head *datagrams)
{
	ktime_t wall = sock_flag(&rs->sk, SOCK_RCVTSTAMP) ? ktime_get_real() : 0;
	ktime_t now = READ_ONCE(rs->trace.rx_traces) ? ktime_get() : 0;
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_datagram *datagram;
	size_t bytes = 0;

	list_for_each_entry(datagram, datagrams, node) {
		datagram->wall = wall;
		datagram->queued = now;
		inbox->charge += rdsx_datagram_charge(datagram);
		bytes += datagram->envelope.len;
		rdsx_count(recv_queued);
	}
	WRITE_ONCE(inbox->bytes, inbox->bytes + bytes);
	list_splice_tail_init(datagrams, &inbox->datagrams);
}

static enum rdsx_verdict rdsx_inbox_offer(struct rdsx_sock *rs, struct list_head *datagrams,
					  bool may_refuse)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	enum rdsx_verdict verdict = RDSX_TAKEN;
	size_t cap = rdsx_inbox_cap(rs);
	bool congests = false;

	rdsx_sock_regions_used(rs, datagrams);

	spin_lock_bh(&inbox->lock);
	if (unlikely(inbox->closed)) {
		rdsx_count_add(recv_drop_dead_sock, list_count_nodes(datagrams));
	} else if (unlikely(may_refuse && inbox->charge / 4 > cap)) {
		verdict = RDSX_REFUSED;
	} else {
		rdsx_inbox_add(rs, datagrams);
		congests = !inbox->congested && inbox->charge > rdsx_recv_limit(rs);
		if (inbox->charge > cap)
			verdict = RDSX_TAKEN_FULL;
	}
	inbox->full |= verdict != RDSX_TAKEN;
	if (congests) {
		inbox->congested = true;
		rdsx_local_mark_port(rs->local, rs->port, true);
	}
	spin_unlock_bh(&inbox->lock);

	if (congests)
		rdsx_local_announce(rs->local, rs->port, true);
	rs->sk.sk_data_ready(&rs->sk);
	return verdict;
}

enum rdsx_verdict rdsx_inbox_deliver(struct rdsx_local *local, u16 port,
				     struct list_head *datagrams, bool may_refuse)
{
	enum rdsx_verdict verdict = RDSX_TAKEN;
	struct rdsx_sock *rs;

	rcu_read_lock();
	rs = xa_load(&local->ports, port);
	if (likely(rs))
		verdict = rdsx_inbox_offer(rs, datagrams, may_refuse);
	else
		rdsx_count_add(recv_drop_no_sock, list_count_nodes(datagrams));
	rcu_read_unlock();
	return verdict;
}

/* The oldest datagram, which stays for as long as the caller holds the read mutex. */
struct rdsx_datagram *rdsx_inbox_peek(struct rdsx_sock *rs)
{
	struct rdsx_datagram *datagram;

	lockdep_assert_held(&rs->read_mutex);

	if (list_empty(&rs->inbox.datagrams))
		return NULL;
	spin_lock_bh(&rs->inbox.lock);
	datagram = list_first_entry_or_null(&rs->inbox.datagrams, struct rdsx_datagram, node);
	spin_unlock_bh(&rs->inbox.lock);
	return datagram;
}

/* Drops the inbox's lock, and lets senders go on if the charge is now low enough. */
static void rdsx_inbox_unlock_and_relieve(struct rdsx_sock *rs)
	__releases(&rs->inbox.lock)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	bool clears = inbox->congested && inbox->charge < DIV_ROUND_UP(rdsx_recv_limit(rs), 2);
	bool resumes = inbox->full && inbox->charge <= rdsx_inbox_cap(rs) / 2;

	if (clears) {
		inbox->congested = false;
		rdsx_local_mark_port(rs->local, rs->port, false);
	}
	if (resumes)
		inbox->full = false;
	spin_unlock_bh(&inbox->lock);

	if (clears)
		rdsx_local_announce(rs->local, rs->port, false);
	if (resumes)
		rdsx_local_resume(rs->local);
}

void rdsx_inbox_consume(struct rdsx_sock *rs, struct rdsx_datagram *datagram)
{
	struct rdsx_inbox *inbox = &rs->inbox;

	spin_lock_bh(&inbox->lock);
	list_del(&datagram->node);
	inbox->charge -= rdsx_datagram_charge(datagram);
	WRITE_ONCE(inbox->bytes, inbox->bytes - datagram->envelope.len);
	rdsx_inbox_unlock_and_relieve(rs);

	rdsx_datagram_free(datagram);
}

void rdsx_inbox_close(struct rdsx_sock *rs)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	LIST_HEAD(notices);
	LIST_HEAD(unread);

	spin_lock_bh(&inbox->lock);
	inbox->closed = true;
	list_splice_init(&inbox->datagrams, &unread);
	list_splice_init(&inbox->notices, &notices);
	inbox->charge = 0;
	rdsx_inbox_unlock_and_relieve(rs);

	rdsx_datagram_free_list(&unread);
	rdsx_notices_free(&notices);
}
