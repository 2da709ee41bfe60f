// SPDX-License-Identifier: GPL-2.0-only
/*
 * Delivery within the host, inside sendmsg and without a device: to a loopback
 * address, from one, or to the sender's own. Congestion works as between hosts,
 * with the receiver's map read in place.
 */
#include "conn/conn.h"

static struct rdsx_local *rdsx_loopback_peer_rcu(struct rdsx_conn *conn)
{
	struct rdsx_addr peer = rdsx_addr_make(&conn->name.peer, conn->name.scope);

	return rdsx_local_find_rcu(conn->local->node, &peer);
}

bool rdsx_loopback_congested(struct rdsx_conn *conn, u16 port)
{
	struct rdsx_local *peer;
	bool congested;

	rcu_read_lock();
	peer = rdsx_loopback_peer_rcu(conn);
	congested = peer && rdsx_port_map_test(peer->map, port);
	rcu_read_unlock();
	return congested;
}

/* Hands a new datagram from @from to its port of @to, or with no @to to the conn's peer. */
static int rdsx_loopback_deliver(struct rdsx_conn *conn, const struct rdsx_envelope *envelope,
				 struct iov_iter *payload, const struct in6_addr *from,
				 struct rdsx_local *to)
{
	struct rdsx_datagram *datagram = rdsx_datagram_from_iter(envelope, payload);
	struct rdsx_node *node = conn->local->node;
	LIST_HEAD(batch);

	if (IS_ERR(datagram))
		return PTR_ERR(datagram);

	datagram->from = rdsx_addr_make(from, conn->name.scope);
	datagram->tos = conn->name.tos;
	if (atomic_read(&node->tracers)) {
		datagram->seen = ktime_get();
		datagram->begun = datagram->seen;
	}
	list_add(&datagram->node, &batch);

	/* Each sender saw the port clear, so it is overrun by one datagram of each at most. */
	rcu_read_lock();
	to = to ?: rdsx_loopback_peer_rcu(conn);
	if (to)
		node->upcalls->deliver(to, envelope->to_port, &batch, false);
	else
		rdsx_count(recv_drop_no_sock);
	rcu_read_unlock();

	rdsx_datagram_free_list(&batch);
	return 0;
}

static int rdsx_loopback_ping(struct rdsx_conn *conn, const struct rdsx_envelope *ping)
{
	struct rdsx_envelope pong = { .seq = ping->seq, .to_port = ping->from_port };

	rdsx_count(recv_ping);
	if (!rdsx_setting(ping_enable) || rdsx_port_map_test(conn->local->map, pong.to_port))
		return 0;
	rdsx_count(send_pong);
	return rdsx_loopback_deliver(conn, &pong, NULL, &conn->name.peer, conn->local);
}

/* Numbers and delivers one datagram. Returns 0, -ENOMEM or -EFAULT. */
int rdsx_loopback_send(struct rdsx_conn *conn, struct rdsx_envelope *envelope,
		       struct iov_iter *from)
{
	spin_lock_bh(&conn->lock);
	envelope->seq = conn->tx.next_seq++;
	conn->rx.kept.next = conn->tx.next_seq;
	spin_unlock_bh(&conn->lock);

	if (!envelope->to_port)
		return rdsx_loopback_ping(conn, envelope);
	return rdsx_loopback_deliver(conn, envelope, from, &conn->name.local, NULL);
}
