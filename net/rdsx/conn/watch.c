// SPDX-License-Identifier: GPL-2.0-only
/*
 * Counting the sockets that watch a peer, and giving a new one the present verdict. A conn that is
 * watched keeps its first flow's link, or keeps trying for one: see rdsx_flow_watched().
 */
#include "conn/forget.h"

/* Counts a socket that watches all peers of @laddr. Follow @on with a survey. Any context. */
void rdsx_laddr_watch(struct rdsx_laddr *laddr, bool on)
{
	atomic_add(on ? 1 : -1, &laddr->watchers);
}

/* Counts a socket that watches @conn, and holds it. Follow @on with a survey. Any context. */
void rdsx_conn_watch(struct rdsx_conn *conn, bool on)
{
	if (conn->loopback)
		return;
	atomic_add(on ? 1 : -1, &conn->flows.watchers);
	if (!on)
		rdsx_flow_kick(&conn->first.flow);
}

/* Counts a socket that watches all peers of the laddr but that of @conn. Any context. */
void rdsx_conn_ignore(struct rdsx_conn *conn, bool on)
{
	if (on)
		atomic_inc(&conn->flows.ignorers);
	else
		atomic_dec_if_positive(&conn->flows.ignorers);
	rdsx_flow_kick(&conn->first.flow);
}

/**
 * rdsx_conn_survey - give a new watcher the verdict on a peer, and have the conn follow the peer
 * @conn: the conn
 * @tell: gets the verdict, if there is one, under the conn's mutex. So no older one comes after it
 * @arg: for @tell
 *
 * Context: process; takes the conn's mutex.
 */
void rdsx_conn_survey(struct rdsx_conn *conn, rdsx_peer_state_fn tell, void *arg)
{
	enum rdsx_peer_state state;

	mutex_lock(&conn->mutex);
	/* Nobody has watched since its link ended, so the peer has to show that it still lives. */
	if (conn->reported_state == RDSX_PEER_UP && rdsx_conn_is_idle(conn))
		WRITE_ONCE(conn->reported_state, RDSX_PEER_UNKNOWN);
	state = conn->loopback ? RDSX_PEER_UP : conn->reported_state;
	if (state != RDSX_PEER_UNKNOWN)
		tell(arg, conn, state);
	mutex_unlock(&conn->mutex);
	if (READ_ONCE(conn->first.state) != RDSX_CONN_UP)
		rdsx_flow_kick(&conn->first.flow);
}

/* rdsx_conn_survey() for each peer of @laddr. Sleeps; takes the namespace's mutex. */
void rdsx_laddr_survey(struct rdsx_laddr *laddr, rdsx_peer_state_fn tell, void *arg)
{
	struct rdsx_conn *conn;

	mutex_lock(&laddr->net->mutex);
	list_for_each_entry(conn, &laddr->conns, laddr_entry) {
		if (!conn->loopback)
			rdsx_conn_survey(conn, tell, arg);
		cond_resched();
	}
	mutex_unlock(&laddr->net->mutex);
}
