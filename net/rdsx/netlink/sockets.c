// SPDX-License-Identifier: GPL-2.0-only
/*
 * The dump of sockets. Any user may read it, so it tells no more of a socket than RDS_INFO does
 * and sock_diag would: nothing of its processes, its memory or its regions.
 */
#include "netlink/dump.h"

struct rdsx_socket_report {
	struct rdsx_sock *rs;
	struct user_namespace *reader;
};

static int rdsx_nl_put_ends(struct sk_buff *skb, const struct rdsx_sock *rs)
{
	const struct rdsx_laddr *laddr = rdsx_sock_laddr(rs);
	/* Without the socket's mutex, which its owner can hold for ever: this may be torn. */
	const struct in6_addr peer = data_race(rs->peer.ip);
	u16 peer_port = data_race(rs->peer_port); /* may not match @peer */

	if (laddr && (nla_put_in6_addr(skb, RDSX_A_SOCKET_LOCAL, &laddr->addr.ip) ||
		      nla_put_u32(skb, RDSX_A_SOCKET_PORT, rs->sender.port)))
		return -EMSGSIZE;
	return !ipv6_addr_any(&peer) && (nla_put_in6_addr(skb, RDSX_A_SOCKET_PEER, &peer) ||
					 nla_put_u32(skb, RDSX_A_SOCKET_PEER_PORT, peer_port));
}

static int rdsx_nl_fill_socket(struct sk_buff *skb, const void *object)
{
	const struct rdsx_socket_report *report = object;
	struct rdsx_sock *rs = report->rs;
	u64 deferred = data_race(rs->deferred.charge); /* only for show */
	uid_t uid = from_kuid_munged(report->reader, READ_ONCE(rs->sk.sk_uid));

	return rdsx_nl_put_ends(skb, rs) ||
	       rdsx_nl_put_u64(skb, RDSX_A_SOCKET_INODE, sock_i_ino(&rs->sk)) ||
	       nla_put_u32(skb, RDSX_A_SOCKET_UID, uid) ||
	       nla_put_u32(skb, RDSX_A_SOCKET_SNDBUF, rdsx_send_limit(rs)) ||
	       nla_put_u32(skb, RDSX_A_SOCKET_RCVBUF, rdsx_recv_limit(rs)) ||
	       rdsx_nl_put_u64(skb, RDSX_A_SOCKET_SEND_CHARGE,
			       atomic_read(&rs->send_charge) + deferred) ||
	       rdsx_nl_put_u64(skb, RDSX_A_SOCKET_RECV_QUEUE, READ_ONCE(rs->inbox.bytes));
}

static void rdsx_nl_visit_socket(struct rdsx_nl_dump *dump, void *rs)
{
	struct rdsx_socket_report report = { rs, sk_user_ns(NETLINK_CB(dump->cb->skb).sk) };

	rdsx_nl_dump_put(dump, 0, 0, rdsx_nl_fill_socket, &report);
}

int rdsx_nl_dump_sockets(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_net_sockets *sockets = &rdsx_net(rdsx_nl_net(skb))->sockets;

	return rdsx_nl_dump_table(skb, cb, &sockets->by_id, &sockets->mutex, rdsx_nl_visit_socket);
}
