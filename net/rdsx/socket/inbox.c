// SPDX-License-Identifier: GPL-2.0-only
/*
 * A socket's unread datagrams, and what holding too many of them leads to:
 *
 *   above the limit                        the port is congested, until below half
 *   above twice that, and a quarter of     it is overfull: what each flow brings from
 *   recv_overrun_bytes                     now on is counted
 *
 * A flow that honours congestion brings only what it had under way, so it is never
 * stopped, however many do the same. One that brings the other three quarters is
 * stalled, and at four times recv_overrun_bytes its datagrams are refused. A flow
 * with a deep window may bring that much more.
 *
 * An in-tree peer sends all that its sockets had queued, which may be far more. What it
 * brings is counted by memory alone, at the rate that allows the most for the same bound.
 */
#include "socket/inbox.h"
#include "socket/notifier.h"
#include "socket/region.h"

/* A reader keeps this much in used datagrams for good, and more for a second. */
#define RDSX_INBOX_KEEPS	SZ_2K

struct rdsx_overrun {
	struct list_head node;
	struct rdsx_addr from;
	u8 tos;
	u8 flow;
	u32 deep_bytes;
	size_t charge;
};

/* Sockets that a poller's batch has brought datagrams, and whose readers it has yet to wake. */
struct rdsx_wakeups {
	struct rdsx_sock *socks[16];
	u32 count;
};

static DEFINE_PER_CPU(struct rdsx_wakeups, rdsx_wakeups);

static size_t rdsx_inbox_overfull_at(const struct rdsx_sock *rs)
{
	return 2 * (size_t)rdsx_recv_limit(rs) + rdsx_setting(recv_overrun_bytes) / 4;
}

/* The account of the flow that brings @datagrams. NULL if it has none, and there is no memory. */
static struct rdsx_overrun *rdsx_inbox_overrun(struct rdsx_inbox *inbox,
					       const struct list_head *datagrams, u8 flow)
{
	const struct rdsx_rx_msg *first = list_first_entry(datagrams, typeof(*first), node);
	struct rdsx_overrun *overrun;

	list_for_each_entry(overrun, &inbox->overruns, node) {
		if (overrun->tos == first->tos && overrun->flow == flow &&
		    !memcmp(&overrun->from, &first->from, sizeof(first->from)))
			return overrun;
	}
	overrun = kmalloc(sizeof(*overrun), GFP_ATOMIC | __GFP_NOWARN);
	if (overrun) {
		*overrun = (struct rdsx_overrun){
			.from = first->from, .tos = first->tos, .flow = flow
		};
		list_add(&overrun->node, &inbox->overruns);
	}
	return overrun;
}

/* Books the @datagrams that a flow brings to an overfull inbox. */
static noinline enum rdsx_verdict
rdsx_inbox_judge(struct rdsx_inbox *inbox, struct list_head *datagrams,
		 const struct rdsx_source *source)
{
	struct rdsx_overrun *overrun = rdsx_inbox_overrun(inbox, datagrams, source->flow);
	size_t allowed = rdsx_setting(recv_overrun_bytes);
	const struct rdsx_rx_msg *datagram;

	if (!overrun)
		return RDSX_REFUSED;
	overrun->deep_bytes = max(overrun->deep_bytes, source->deep_bytes);
	if (overrun->charge / 4 > allowed + overrun->deep_bytes / 2)
		return RDSX_REFUSED;
	list_for_each_entry(datagram, datagrams, node)
		overrun->charge += rdsx_charge(datagram->from_in_tree ? 0 : datagram->envelope.len,
					       datagram->footprint);
	return overrun->charge > allowed - allowed / 4 + overrun->deep_bytes ? RDSX_TAKEN_FULL :
									       RDSX_TAKEN;
}

/* Returns whether stalled conns may go on. */
static noinline bool rdsx_inbox_forgive(struct rdsx_sock *rs)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_overrun *overrun, *next;
	bool resumes = inbox->full;

	if (inbox->charge > rdsx_inbox_overfull_at(rs))
		return false;
	list_for_each_entry_safe(overrun, next, &inbox->overruns, node)
		kfree(overrun);
	INIT_LIST_HEAD(&inbox->overruns);
	inbox->full = false;
	return resumes;
}

static bool rdsx_inbox_trim(struct rdsx_trim *trim, bool pressure)
{
	struct rdsx_sock *rs = container_of(trim, struct rdsx_sock, inbox.trim);

	rdsx_obj_cache_empty_unlocked(&rs->inbox.used_datagrams, &rs->inbox.lock);
	spin_lock_bh(&rs->inbox.lock);
	rdsx_inbox_account(rs);
	spin_unlock_bh(&rs->inbox.lock);
	return false;
}

/* Initialises the inbox of a new, zeroed socket. */
void rdsx_inbox_init(struct rdsx_inbox *inbox)
{
	int kind;

	spin_lock_init(&inbox->lock);
	INIT_LIST_HEAD(&inbox->datagrams);
	for (kind = 0; kind < RDSX_NOTIFIER_KINDS; kind++)
		INIT_LIST_HEAD(&inbox->notifiers[kind]);
	INIT_LIST_HEAD(&inbox->overruns);
	rdsx_trim_init(&inbox->trim, rdsx_inbox_trim);
}

/*
 * Under the lock: brings the charge to the socket's memory cgroup, which sk_forward_alloc
 * records, into line with what the inbox holds. Newer kernels charge even a full cgroup.
 */
void rdsx_inbox_account(struct rdsx_sock *rs)
{
	const struct rdsx_inbox *inbox = &rs->inbox;
	struct sock *sk = &rs->sk;
	long held, unpaid;

	if (!mem_cgroup_sockets_enabled)
		return;
	held = min_t(size_t, SZ_1G, inbox->footprint + inbox->used_datagrams.bytes +
		     inbox->nr_events * sizeof(struct rdsx_event));
	unpaid = held - READ_ONCE(sk->sk_forward_alloc);
	if (unpaid <= 0 && -unpaid < 2 * PAGE_SIZE)
		return;

	/* On 6.1, SO_RESERVE_MEM changes the record too. If it is at work, the next call pays. */
	bh_lock_sock(sk);
	unpaid = sock_owned_by_user_nocheck(sk) ? 0 : held - sk->sk_forward_alloc;
	if (unpaid > 0)
		__sk_mem_schedule(sk, unpaid, SK_MEM_RECV);
	else if (-unpaid >= 2 * PAGE_SIZE)
		__sk_mem_reclaim(sk, -unpaid - PAGE_SIZE);
	bh_unlock_sock(sk);
}

static void rdsx_inbox_add(struct rdsx_sock *rs, struct list_head *datagrams)
{
	ktime_t wall = sock_flag(&rs->sk, SOCK_RCVTSTAMP) ? ktime_get_real() : 0;
	ktime_t now = READ_ONCE(rs->trace.rx_traces) ? ktime_get() : 0;
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_rx_msg *datagram;
	size_t bytes = 0, count = 0;

	list_for_each_entry(datagram, datagrams, node) {
		datagram->wall = wall;
		datagram->queued = now;
		inbox->charge += rdsx_rx_msg_charge(datagram);
		inbox->footprint += datagram->footprint;
		bytes += datagram->envelope.len;
		count++;
	}
	rdsx_net_count_add(rdsx_sock_net(rs), recv_queued, count);
	WRITE_ONCE(inbox->bytes, inbox->bytes + bytes);
	smp_wmb(); /* pairs with rdsx_inbox_peek() and rdsx_put_unread() */
	list_splice_tail_init(datagrams, &inbox->datagrams);
}

/* Notes the flow for busy polling, and swaps its spares for our object cache if ours is larger. */
static void rdsx_inbox_note_sender(struct rdsx_sock *rs, struct list_head *datagrams,
				   struct rdsx_source *source)
{
	struct rdsx_rx_msg *datagram = list_first_entry(datagrams, typeof(*datagram), node);
	struct rdsx_inbox *inbox = &rs->inbox;

	if (rdsx_busy_poll_us(rs))
		inbox->last_heard = (struct rdsx_conn_name){
			rs->laddr->addr.ip, datagram->from.ip,
			datagram->from.scope ?: rs->laddr->addr.scope, datagram->tos
		};
	WRITE_ONCE(inbox->heard_on, source->flow);
	if (inbox->used_datagrams.bytes > source->spares.bytes)
		swap(inbox->used_datagrams, source->spares);
}

/* &rdsx_net_upcalls.wake_readers. Having bottom halves off has kept the sockets, as RCU does. */
void rdsx_inbox_wake_readers(void)
{
	struct rdsx_wakeups *wakeups = this_cpu_ptr(&rdsx_wakeups);

	while (wakeups->count) {
		struct sock *sk = &wakeups->socks[--wakeups->count]->sk;

		sk->sk_data_ready(sk);
	}
}

/* A batch whose ports alternate wakes each reader once. */
static void rdsx_inbox_wake_later(struct rdsx_sock *rs)
{
	struct rdsx_wakeups *wakeups = this_cpu_ptr(&rdsx_wakeups);
	u32 i;

	for (i = 0; i < wakeups->count; i++) {
		if (wakeups->socks[i] == rs)
			return;
	}
	if (wakeups->count == ARRAY_SIZE(wakeups->socks))
		rdsx_inbox_wake_readers();
	wakeups->socks[wakeups->count++] = rs;
}

static enum rdsx_verdict rdsx_inbox_offer(struct rdsx_sock *rs, struct list_head *datagrams,
					  struct rdsx_source *source)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	enum rdsx_verdict verdict = RDSX_TAKEN;
	bool congests = false;

	rdsx_sock_regions_used(rs, datagrams);

	spin_lock_bh(&inbox->lock);
	if (unlikely(inbox->congested && source && inbox->charge > rdsx_inbox_overfull_at(rs)))
		verdict = rdsx_inbox_judge(inbox, datagrams, source);
	if (unlikely(inbox->closed)) {
		rdsx_net_count_add(rdsx_sock_net(rs), recv_drop_dead_sock,
				   list_count_nodes(datagrams));
		verdict = RDSX_NO_SOCKET;
	} else if (likely(verdict != RDSX_REFUSED)) {
		if (source)
			rdsx_inbox_note_sender(rs, datagrams, source);
		rdsx_inbox_add(rs, datagrams);
		rdsx_inbox_account(rs);
		congests = !inbox->congested && inbox->charge > rdsx_recv_limit(rs);
	}
	inbox->full |= verdict == RDSX_TAKEN_FULL || verdict == RDSX_REFUSED;
	if (congests) {
		inbox->congested = true;
		rdsx_laddr_mark_port(rs->laddr, rs->sender.port, true);
	}
	spin_unlock_bh(&inbox->lock);

	if (congests)
		rdsx_laddr_announce(rs->laddr, rs->sender.port, true);
	if (source && source->more)
		rdsx_inbox_wake_later(rs);
	else
		rs->sk.sk_data_ready(&rs->sk);
	return verdict;
}

/* The socket at @port, or NULL. Under RCU, which keeps one whose unbinding we do not yet see. */
static struct rdsx_sock *rdsx_inbox_find(struct rdsx_laddr *laddr, u16 port,
					 struct rdsx_source *source)
{
	long unbinds = atomic_long_read_acquire(&laddr->unbinds);

	if (!source)
		return xa_load(&laddr->ports, port);
	if (!source->sock || source->port != port || source->unbinds != unbinds ||
	    /* A socket closes, then frees its port, and only then counts its unbinding. */
	    data_race(((struct rdsx_sock *)source->sock)->inbox.closed)) {
		source->sock = xa_load(&laddr->ports, port);
		source->port = port;
		source->unbinds = unbinds;
	}
	return source->sock;
}

/* &rdsx_net_upcalls.deliver. Takes the inbox's lock. */
enum rdsx_verdict rdsx_inbox_deliver(struct rdsx_laddr *laddr, u16 port,
				     struct list_head *datagrams, struct rdsx_source *source)
{
	enum rdsx_verdict verdict = RDSX_NO_SOCKET;
	struct rdsx_sock *rs;

	rcu_read_lock();
	rs = rdsx_inbox_find(laddr, port, source);
	if (likely(rs))
		verdict = rdsx_inbox_offer(rs, datagrams, source);
	else
		rdsx_net_count_add(laddr->net, recv_drop_no_sock, list_count_nodes(datagrams));
	rcu_read_unlock();
	return verdict;
}

/* Drops the inbox's lock, and lets senders go on if the charge is now low enough. */
static void rdsx_inbox_unlock_and_relieve(struct rdsx_sock *rs)
	__releases(&rs->inbox.lock)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	bool clears = inbox->congested && inbox->charge < DIV_ROUND_UP(rdsx_recv_limit(rs), 2);
	bool resumes = (inbox->full || !list_empty(&inbox->overruns)) && rdsx_inbox_forgive(rs);

	WRITE_ONCE(inbox->has_read, true);
	if (clears) {
		inbox->congested = false;
		rdsx_laddr_mark_port(rs->laddr, rs->sender.port, false);
	}
	rdsx_inbox_account(rs);
	spin_unlock_bh(&inbox->lock);

	if (clears)
		rdsx_laddr_announce(rs->laddr, rs->sender.port, false);
	if (resumes)
		rdsx_laddr_resume(rs->laddr);
}

/* The limit of the rx_msg cache: a full receive buffer's worth, capped at what a flow may keep. */
static size_t rdsx_inbox_cache_limit(const struct rdsx_sock *rs)
{
	return min_t(u32, rdsx_recv_limit(rs), RDSX_POOL_MAX_BYTES / RDSX_CHARGE_RATIO) *
	       RDSX_CHARGE_RATIO;
}

/*
 * Unlinks a @datagram that has been read, and caches or frees it. That may uncongest the port.
 * Under the read mutex; takes the inbox's lock.
 */
void rdsx_inbox_consume(struct rdsx_sock *rs, struct rdsx_rx_msg *datagram)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	bool keep = datagram->obj_size;

	if (datagram->nr_spans)
		rdsx_rx_msg_put_spans(datagram);

	spin_lock_bh(&inbox->lock);
	list_del(&datagram->node);
	inbox->charge -= rdsx_rx_msg_charge(datagram);
	inbox->footprint -= datagram->footprint;
	WRITE_ONCE(inbox->bytes, inbox->bytes - datagram->envelope.len);
	if (keep)
		rdsx_obj_cache_put(&inbox->used_datagrams, datagram, datagram->obj_size,
				   rdsx_inbox_cache_limit(rs));
	if (inbox->used_datagrams.bytes > RDSX_INBOX_KEEPS)
		rdsx_trim_enlist(&inbox->trim);
	rdsx_inbox_unlock_and_relieve(rs);

	if (!keep)
		rdsx_rx_msg_free(datagram);
}

/*
 * Moves up to @most datagrams to the empty list @datagrams, and returns how many. The caller owns
 * them, and cannot put them back. Under the read mutex; takes the inbox's lock.
 */
u32 rdsx_inbox_take(struct rdsx_sock *rs, struct list_head *datagrams, u32 most)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_rx_msg *datagram;
	size_t bytes = 0;
	u32 count = 0;

	lockdep_assert_held(&rs->read_mutex);
	spin_lock_bh(&inbox->lock);
	list_for_each_entry(datagram, &inbox->datagrams, node) {
		if (count == most)
			break;
		count++;
		inbox->charge -= rdsx_rx_msg_charge(datagram);
		inbox->footprint -= datagram->footprint;
		bytes += datagram->envelope.len;
	}
	list_cut_before(datagrams, &inbox->datagrams, &datagram->node);
	WRITE_ONCE(inbox->bytes, inbox->bytes - bytes);
	rdsx_inbox_unlock_and_relieve(rs);
	return count;
}

/*
 * Frees @datagrams from rdsx_inbox_take() into the inbox's object cache. Each must have an
 * obj_size and no spans. Takes the inbox's lock.
 */
void rdsx_inbox_recycle(struct rdsx_sock *rs, struct list_head *datagrams)
{
	size_t limit = rdsx_inbox_cache_limit(rs);
	struct rdsx_rx_msg *datagram, *next;

	spin_lock_bh(&rs->inbox.lock);
	list_for_each_entry_safe(datagram, next, datagrams, node)
		rdsx_obj_cache_put(&rs->inbox.used_datagrams, datagram, datagram->obj_size, limit);
	spin_unlock_bh(&rs->inbox.lock);
}

/* For release: stops delivery, frees what is unread, and uncongests the port. Sleeps. */
void rdsx_inbox_close(struct rdsx_sock *rs)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	LIST_HEAD(notifiers);
	LIST_HEAD(unread);
	int kind;

	rdsx_trim_cancel(&inbox->trim);
	spin_lock_bh(&inbox->lock);
	inbox->closed = true;
	list_splice_init(&inbox->datagrams, &unread);
	for (kind = 0; kind < RDSX_NOTIFIER_KINDS; kind++)
		list_splice_init(&inbox->notifiers[kind], &notifiers);
	inbox->charge = 0;
	inbox->footprint = 0;
	WRITE_ONCE(inbox->bytes, 0);
	rdsx_inbox_unlock_and_relieve(rs);

	rdsx_rx_msg_free_list(&unread);
	rdsx_notifiers_free(&notifiers);
	rdsx_obj_cache_empty(&inbox->used_datagrams);
}
