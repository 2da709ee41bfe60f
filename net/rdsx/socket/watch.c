// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which events a socket wants, and of which peers. A socket first joins the watchers and then asks
 * for the present state, so it misses no change, though it may hear of one twice.
 */
#include "socket/event.h"
#include "socket/route.h"
#include "socket/watch.h"

/* For a new, zeroed socket. */
void rdsx_watch_init(struct rdsx_watch *watch)
{
	INIT_LIST_HEAD(&watch->node);
	watch->mask = RDSX_EVENTS_DEFAULT;
	rdsx_id_set_init(&watch->conns);
	rdsx_id_set_init(&watch->ignored);
}

/* setsockopt RDSX_EVENT_MASK. Events that are queued stay. May sleep. */
int rdsx_watch_set_mask(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	u32 mask;

	if (len < sizeof(mask))
		return -EINVAL;
	if (copy_from_sockptr(&mask, value, sizeof(mask)))
		return -EFAULT;
	WRITE_ONCE(rs->watch.mask, mask & RDSX_EVENTS_KNOWN);
	return 0;
}

/* Has @rs among the namespace's watchers if, and only if, it watches a peer. */
static void rdsx_watch_enlist(struct rdsx_sock *rs)
{
	bool watches = rs->watch.all || !xa_empty(&rs->watch.conns.ids);
	struct rdsx_net *net = rdsx_sock_net(rs);

	if (watches != list_empty(&rs->watch.node))
		return;
	spin_lock_bh(&net->sockets.waiters_lock);
	if (watches)
		list_add(&rs->watch.node, &net->sockets.watchers);
	else
		list_del_init(&rs->watch.node);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/* Calls @undo for each conn of @set that still exists, and empties @set. */
static void rdsx_watch_drain(struct rdsx_sock *rs, struct rdsx_id_set *set,
			     void (*undo)(struct rdsx_conn *conn))
{
	unsigned long id = 0;

	while (rdsx_id_set_next(set, &id)) {
		struct rdsx_conn *conn = rdsx_conn_find_id(rdsx_sock_net(rs), id);

		rdsx_id_set_remove(set, id);
		if (conn) {
			undo(conn);
			rdsx_conn_put(conn);
		}
		cond_resched();
	}
}

static void rdsx_watch_stop_ignoring(struct rdsx_conn *conn)
{
	rdsx_conn_ignore(conn, false);
}

static void rdsx_watch_let_go(struct rdsx_conn *conn)
{
	rdsx_conn_watch(conn, false);
	rdsx_conn_put(conn);
}

static void rdsx_watch_set_all(struct rdsx_sock *rs, bool on)
{
	if (on == rs->watch.all)
		return;
	WRITE_ONCE(rs->watch.all, on);
	rdsx_watch_enlist(rs);
	rdsx_laddr_watch(rs->laddr, on);
	/* Last, or the peers that it has ignored would be watched for a moment, and dialled. */
	rdsx_watch_drain(rs, &rs->watch.ignored, rdsx_watch_stop_ignoring);
}

/* setsockopt RDSX_PEER_EVENTS. Each @on brings the present states. Takes the socket's mutex. */
int rdsx_watch_all(struct rdsx_sock *rs, bool on)
{
	if (!rdsx_sock_laddr(rs))
		return -ENOTCONN;
	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;
	rdsx_watch_set_all(rs, on);
	if (on)
		rdsx_laddr_survey(rs->laddr, rdsx_events_peer_state, rs);
	mutex_unlock(&rs->mutex);
	return 0;
}

static int rdsx_watch_add(struct rdsx_sock *rs, struct rdsx_conn *conn)
{
	struct rdsx_watch *watch = &rs->watch;

	if (!rdsx_id_set_has(&watch->conns, conn->id)) {
		if (rdsx_id_set_add(&watch->conns, conn->id, NULL, NULL))
			return -ENOMEM;
		rdsx_watch_enlist(rs);
		rdsx_conn_watch(rdsx_conn_hold(conn), true);
	}
	if (rdsx_id_set_remove(&watch->ignored, conn->id))
		rdsx_watch_stop_ignoring(conn);
	rdsx_conn_survey(conn, rdsx_events_peer_state, rs);
	return 0;
}

static int rdsx_watch_remove(struct rdsx_sock *rs, struct rdsx_conn *conn)
{
	struct rdsx_watch *watch = &rs->watch;
	int err = -ENOENT;

	if (watch->all && !rdsx_id_set_has(&watch->ignored, conn->id)) {
		err = rdsx_id_set_add(&watch->ignored, conn->id, rdsx_conn_id_in_use,
				      rdsx_sock_net(rs));
		if (err)
			return err;
		rdsx_conn_ignore(conn, true);
	}
	if (!rdsx_id_set_remove(&watch->conns, conn->id))
		return err;
	rdsx_watch_let_go(conn);
	rdsx_watch_enlist(rs);
	return 0;
}

/* The conn that a send to @sa would take, referenced, or an error. Only with @make is one made. */
static struct rdsx_conn *rdsx_watch_find(struct rdsx_sock *rs, union rdsx_sockaddr *sa, int len,
					 bool make)
{
	struct msghdr msg = { .msg_name = sa, .msg_namelen = len };
	struct rdsx_conn_name name;
	struct rdsx_addr to;
	u16 port;
	int err;

	if (make)
		return rdsx_send_resolve(rs, sa, len, &port);
	err = rdsx_send_destination(rs, &msg, &to, &port);
	if (err)
		return ERR_PTR(err);
	name = (struct rdsx_conn_name){ rs->laddr->addr.ip, to.ip, to.scope, rs->tos };
	return rdsx_conn_find(rdsx_sock_net(rs), &name) ?: ERR_PTR(-ENOENT);
}

/* setsockopt RDSX_PEER_WATCH, or without @on RDSX_PEER_UNWATCH. Takes the socket's mutex. */
int rdsx_watch_peer(struct rdsx_sock *rs, sockptr_t value, unsigned int len, bool on)
{
	union rdsx_sockaddr sa;
	struct rdsx_conn *conn;
	int err;

	len = min_t(unsigned int, len, sizeof(sa));
	if (!len)
		return -EINVAL;
	if (copy_from_sockptr(&sa, value, len))
		return -EFAULT;
	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;

	conn = rdsx_watch_find(rs, &sa, len, on);
	if (IS_ERR(conn)) {
		err = PTR_ERR(conn);
	} else {
		err = on ? rdsx_watch_add(rs, conn) : rdsx_watch_remove(rs, conn);
		rdsx_conn_put(conn);
	}
	mutex_unlock(&rs->mutex);
	return err;
}

/* For the release of a bound socket: it watches no peer any more. Sleeps. */
void rdsx_watch_close(struct rdsx_sock *rs)
{
	rdsx_watch_drain(rs, &rs->watch.conns, rdsx_watch_let_go);
	rdsx_watch_set_all(rs, false);
	rdsx_watch_enlist(rs);
	rdsx_id_set_destroy(&rs->watch.conns);
	rdsx_id_set_destroy(&rs->watch.ignored);
}
