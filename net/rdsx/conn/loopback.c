// SPDX-License-Identifier: GPL-2.0-only
/*
 * Delivery within the host, inside sendmsg and without a device: to a loopback
 * address, from one, or to the sender's own. Congestion works as between hosts,
 * with the receiver's map read in place.
 */
#include <trace/events/rdsx.h>

#include "conn/table.h"

static struct rdsx_laddr *rdsx_loopback_peer_rcu(struct rdsx_conn *conn)
{
	struct rdsx_addr peer = rdsx_addr_make(&conn->name.peer, conn->name.scope);

	return rdsx_laddr_find_rcu(conn->laddr->net, &peer);
}

/* Whether @port is congested at the peer of a loopback @conn. Any context. */
bool rdsx_loopback_congested(struct rdsx_conn *conn, u16 port)
{
	struct rdsx_laddr *peer;
	bool congested;

	rcu_read_lock();
	peer = rdsx_loopback_peer_rcu(conn);
	congested = peer && rdsx_port_map_test(peer->map, port);
	rcu_read_unlock();
	return congested;
}

/* Hands a datagram from @from to its port of @to, or with no @to to the conn's peer. */
static void rdsx_loopback_deliver(struct rdsx_conn *conn, struct rdsx_rx_msg *datagram,
				  const struct in6_addr *from, struct rdsx_laddr *to)
{
	const struct rdsx_envelope *envelope = &datagram->envelope;
	enum rdsx_verdict verdict = RDSX_NO_SOCKET;
	struct rdsx_net *net = conn->laddr->net;
	LIST_HEAD(batch);

	datagram->from = rdsx_addr_make(from, conn->name.scope);
	datagram->tos = conn->name.tos;
	if (atomic_read(&net->tracers)) {
		datagram->seen = ktime_get();
		datagram->begun = datagram->seen;
	}
	list_add(&datagram->node, &batch);

	/* Each sender saw the port clear, so it is overrun by one datagram of each at most. */
	rcu_read_lock();
	to = to ?: rdsx_loopback_peer_rcu(conn);
	if (to)
		verdict = net->upcalls->deliver(to, envelope->to_port, &batch, NULL);
	else
		rdsx_net_count(conn->laddr->net, recv_drop_no_sock);
	rcu_read_unlock();

	if (unlikely(verdict == RDSX_NO_SOCKET)) {
		struct rdsx_no_socket report = { envelope->from_port, envelope->to_port, 1 };

		net->upcalls->no_socket(conn->laddr, &conn->name, &report);
	}
	rdsx_rx_msg_free_list(&batch);
}

/* The ping itself is turned round, and holds its memory until it is read. */
static void rdsx_loopback_ping(struct rdsx_conn *conn, struct rdsx_rx_msg *datagram)
{
	struct rdsx_envelope *envelope = &datagram->envelope;

	*envelope = (struct rdsx_envelope){ .seq = envelope->seq, .to_port = envelope->from_port };
	rdsx_net_count(conn->laddr->net, recv_ping);
	if (!rdsx_setting(ping_enable) || rdsx_port_map_test(conn->laddr->map, envelope->to_port)) {
		rdsx_rx_msg_free(datagram);
		return;
	}
	rdsx_net_count(conn->laddr->net, send_pong);
	rdsx_loopback_deliver(conn, datagram, &conn->name.peer, conn->laddr);
}

/* Numbers and delivers a datagram from rdsx_rx_msg_from_iter(), which it consumes. No lock held. */
void rdsx_loopback_send(struct rdsx_conn *conn, struct rdsx_rx_msg *datagram)
{
	spin_lock_bh(&conn->first.flow.lock);
	datagram->envelope.seq = conn->first.flow.tx.next_seq++;
	conn->first.flow.rx.kept.next = conn->first.flow.tx.next_seq;
	rdsx_traffic_add(&conn->first.flow.tx.sent, datagram->envelope.len);
	conn->first.flow.rx.received = conn->first.flow.tx.sent;
	spin_unlock_bh(&conn->first.flow.lock);
	trace_rdsx_message_transmit(&conn->name, &datagram->envelope);

	if (datagram->envelope.to_port)
		rdsx_loopback_deliver(conn, datagram, &conn->name.local, NULL);
	else
		rdsx_loopback_ping(conn, datagram);
}
