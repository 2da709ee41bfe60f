// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fencing a peer: its conns, from every address and at every TOS, may have no link. A peer reaches
 * sockets and regions only through a QP, so nothing on the way of a datagram looks at a fence.
 *
 * Only a dialer's work item makes and closes its links. So each says when it has seen the fence and
 * destroyed its QP, and the caller waits for them all. An attempt that was abandoned may outlast
 * that, but has sent no HELLO, before which a peer sends nothing.
 *
 * A link-local address is fenced on all interfaces, whose indices may change.
 */
#include <linux/delay.h>
#include <linux/rdsx.h>

#include "conn/attempt.h"
#include "conn/fence.h"
#include "conn/forget.h"

struct rdsx_fenced_peer {
	struct rb_node node;
	struct in6_addr addr;
};

static struct rdsx_fenced_peer *rdsx_fenced_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct rdsx_fenced_peer, node);
}

static int rdsx_fenced_compare(const void *addr, const struct rb_node *node)
{
	return ipv6_addr_cmp(addr, &rdsx_fenced_of(node)->addr);
}

static bool rdsx_fenced_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_fenced_compare(&rdsx_fenced_of(a)->addr, b) < 0;
}

static struct rdsx_fenced_peer *rdsx_fenced_find(struct rdsx_net *net, const struct in6_addr *peer)
{
	lockdep_assert_held(&net->mutex);
	return rdsx_fenced_of(rb_find(peer, &net->fenced.by_addr, rdsx_fenced_compare));
}

/* Under the namespace's mutex. */
bool rdsx_net_is_fenced(struct rdsx_net *net, const struct in6_addr *peer)
{
	return rdsx_fenced_find(net, peer);
}

/* Whether to reject a request from @peer, before it gets a conn. Takes the namespace's mutex. */
bool rdsx_net_refuses(struct rdsx_net *net, const struct in6_addr *peer)
{
	bool fenced;

	mutex_lock(&net->mutex);
	fenced = rdsx_net_is_fenced(net, peer);
	mutex_unlock(&net->mutex);
	if (fenced)
		rdsx_net_count(net, conn_refused_fenced);
	return fenced;
}

/* For the work item, before it may make or accept a link. Takes the flow's lock. */
void rdsx_dialer_obey_fence(struct rdsx_dialer *dialer)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_flow *flow = &dialer->flow;
	bool fenced;

	if (READ_ONCE(conn->fenced) == dialer->fenced)
		return;
	if (flow->link)
		rdsx_attempt_end(dialer, RDSX_FAIL_FENCED);

	spin_lock_bh(&flow->lock);
	fenced = READ_ONCE(conn->fenced);
	dialer->fenced = fenced;
	spin_unlock_bh(&flow->lock);
	if (fenced)
		wake_up_all(&conn->laddr->net->fenced.unlinked);
}

static void rdsx_conns_set_fenced(struct rdsx_net *net, const struct in6_addr *peer, bool fenced)
{
	struct rdsx_conn *conn;
	struct rdsx_flow *flow;
	unsigned long id;

	xa_for_each(&net->conns_by_id, id, conn) {
		if (conn->loopback || !ipv6_addr_equal(&conn->name.peer, peer))
			continue;
		/* A flow that is made later starts with the conn's value. */
		mutex_lock(&conn->mutex);
		WRITE_ONCE(conn->fenced, fenced);
		/* The fence has had it reported down, and nothing would correct that. */
		if (!fenced && rdsx_conn_is_idle(conn))
			WRITE_ONCE(conn->reported_state, RDSX_PEER_UNKNOWN);
		rdsx_for_each_flow(flow, index, &conn->flows)
			rdsx_dialer_tell(rdsx_dialer_of(flow), fenced ? 0 : RDSX_NEWS_PEER_UP);
		mutex_unlock(&conn->mutex);
	}
}

/* Whether all dialers of @conn have obeyed its fence, or that has been lifted. */
static bool rdsx_conn_obeys(struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;
	bool all = true;

	rdsx_for_each_flow(flow, index, &conn->flows) {
		spin_lock_bh(&flow->lock);
		all &= rdsx_dialer_of(flow)->fenced;
		spin_unlock_bh(&flow->lock);
	}
	return all || !READ_ONCE(conn->fenced);
}

static int rdsx_conns_await_fence(struct rdsx_net *net, const struct in6_addr *peer)
{
	long left = rdsx_setting_jiffies(connect_timeout_ms);
	unsigned long id = 0;

	while (left > 0 && xa_find_after(&net->conns_by_id, &id, ULONG_MAX, XA_PRESENT)) {
		struct rdsx_conn *conn = rdsx_conn_find_id(net, id);

		if (!conn)
			continue;
		if (ipv6_addr_equal(&conn->name.peer, peer))
			left = wait_event_interruptible_timeout(net->fenced.unlinked,
								rdsx_conn_obeys(conn), left);
		rdsx_conn_put(conn);
		cond_resched();
	}
	/* An adapter that has failed to destroy a QP is asked again each second. */
	while (left > 0 && rdsx_link_outlives_close(peer)) {
		if (msleep_interruptible(MSEC_PER_SEC / 10))
			return -ERESTARTSYS;
		left = max(left - HZ / 10, 0L);
	}
	return left > 0 ? 0 : left ?: -ETIMEDOUT;
}

static int rdsx_fenced_add(struct rdsx_net *net, const struct in6_addr *peer)
{
	struct rdsx_fenced_peer *record;

	if (net->fenced.count >= RDSX_MAX_FENCED_PEERS)
		return -ENOSPC;
	record = kmalloc(sizeof(*record), GFP_KERNEL_ACCOUNT);
	if (!record)
		return -ENOMEM;
	record->addr = *peer;
	rb_add(&record->node, &net->fenced.by_addr, rdsx_fenced_less);
	net->fenced.count++;
	rdsx_conns_set_fenced(net, peer, true);
	return 0;
}

/**
 * rdsx_net_fence - end all links to a peer, and allow no more
 * @net: the namespace
 * @peer: the address by which conns name it. It may be fenced already
 *
 * Context: process; sleeps.
 * Return: 0 once its QPs are destroyed; -ENOSPC or -ENOMEM with nothing changed; or -ETIMEDOUT or
 * -ERESTARTSYS if the fence stands, but a QP may be left. Another call then waits again.
 */
int rdsx_net_fence(struct rdsx_net *net, const struct in6_addr *peer)
{
	int err;

	mutex_lock(&net->mutex);
	err = rdsx_net_is_fenced(net, peer) ? 0 : rdsx_fenced_add(net, peer);
	mutex_unlock(&net->mutex);
	return err ?: rdsx_conns_await_fence(net, peer);
}

/* Undoes rdsx_net_fence(), or returns -ENOENT. Sleeps. */
int rdsx_net_unfence(struct rdsx_net *net, const struct in6_addr *peer)
{
	struct rdsx_fenced_peer *record;
	int err = -ENOENT;

	mutex_lock(&net->mutex);
	record = rdsx_fenced_find(net, peer);
	if (record) {
		rb_erase(&record->node, &net->fenced.by_addr);
		net->fenced.count--;
		kfree(record);
		rdsx_conns_set_fenced(net, peer, false);
		wake_up_all(&net->fenced.unlinked);
		err = 0;
	}
	mutex_unlock(&net->mutex);
	return err;
}

/* Stores up to @room of the fenced peers, in order, and returns how many there are. Sleeps. */
u32 rdsx_net_list_fenced(struct rdsx_net *net, struct in6_addr *peers, u32 room)
{
	struct rb_node *node;
	u32 count;

	mutex_lock(&net->mutex);
	for (node = rb_first(&net->fenced.by_addr); node && room; node = rb_next(node), room--)
		*peers++ = rdsx_fenced_of(node)->addr;
	count = net->fenced.count;
	mutex_unlock(&net->mutex);
	return count;
}

/* For rdsx_net_destroy(): frees the records. */
void rdsx_net_forget_fenced(struct rdsx_net *net)
{
	struct rdsx_fenced_peer *record, *next;

	rbtree_postorder_for_each_entry_safe(record, next, &net->fenced.by_addr, node)
		kfree(record);
}
