// SPDX-License-Identifier: GPL-2.0-only
/* Socket addresses: bind, connect and their queries. */
#include <linux/random.h>
#include <net/addrconf.h>
#include <net/route.h>

#include "socket/name.h"
#include "socket/netns.h"

/* Port 0 is for pings, and port 1 belongs to the in-tree TCP transport's handshake. */
#define RDSX_FIRST_PORT	2

/* Whether @addr is a loopback address, or is assigned to an interface of @net. Does not sleep. */
bool rdsx_addr_is_local(struct net *net, const struct rdsx_addr *addr)
{
	if (rdsx_ip_is_loopback(&addr->ip))
		return true;
	if (ipv6_addr_v4mapped(&addr->ip))
		return inet_addr_type(net, addr->ip.s6_addr32[3]) == RTN_LOCAL;
	return IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled() &&
	       ipv6_chk_addr(net, &addr->ip, NULL, 0);
}

static bool rdsx_scopes_differ(const struct rdsx_addr *a, const struct rdsx_addr *b)
{
	return a->scope && b->scope && a->scope != b->scope;
}

/* Reserves @port, or any if that is 0. Returns the port or an error. */
static int rdsx_port_reserve(struct rdsx_laddr *laddr, u16 port)
{
	u32 start = RDSX_FIRST_PORT + get_random_u32_below(U16_MAX + 1 - RDSX_FIRST_PORT);
	u32 found;
	int err;

	err = xa_alloc(&laddr->ports, &found, NULL, XA_LIMIT(port ?: start, port ?: U16_MAX),
		       GFP_KERNEL);
	if (err == -EBUSY && !port)
		err = xa_alloc(&laddr->ports, &found, NULL, XA_LIMIT(RDSX_FIRST_PORT, start),
			       GFP_KERNEL);
	if (err)
		return err == -EBUSY ? -EADDRINUSE : err;
	return found;
}

static int rdsx_bind_adapter(struct rdsx_sock *rs, const struct rdsx_addr *addr)
{
	struct rdsx_net *net = rdsx_sock_net(rs);
	int err = -ENODEV;

	if (rdsx_addr_is_local(sock_net(&rs->sk), addr) ||
	    rdsx_rails_lost_address(&net->rdma, &addr->ip))
		err = rdsx_net_use_rdma(net, addr);
	if (err == -ENODEV)
		return rs->transport == RDS_TRANS_NONE ? -EADDRNOTAVAIL : -ENOPROTOOPT;
	return err;
}

static int rdsx_bind_locked(struct rdsx_sock *rs, const struct rdsx_addr *addr, u16 wanted)
{
	bool loopback = rdsx_ip_is_loopback(&addr->ip);
	struct rdsx_net *net = rdsx_sock_net(rs);
	struct rdsx_laddr *laddr;
	int port, err;

	if (rs->laddr || (rs->connected && rdsx_scopes_differ(addr, &rs->peer)))
		return -EINVAL;
	err = loopback ? 0 : rdsx_bind_adapter(rs, addr);
	if (err)
		return err;

	laddr = rdsx_laddr_get(net, addr);
	if (!laddr) {
		err = -ENOMEM;
		goto unuse_rdma;
	}
	port = rdsx_port_reserve(laddr, wanted);
	if (port < 0) {
		err = port;
		goto put_laddr;
	}

	WRITE_ONCE(rs->transport, loopback ? RDSX_TRANS_LOOPBACK : RDS_TRANS_IB);
	rs->regions.owner.addr = &laddr->addr.ip;
	rs->sender.port = port;
	rs->sender.slot = rdsx_port_slot(port);
	/* Pairs with rdsx_sock_laddr(). */
	smp_store_release(&rs->laddr, laddr);
	/* Cannot fail: the entry is reserved. */
	xa_store(&laddr->ports, port, rs, GFP_KERNEL);
	return 0;

put_laddr:
	rdsx_laddr_put(laddr);
unuse_rdma:
	if (!loopback)
		rdsx_net_unuse_rdma(net);
	return err;
}

/* &proto_ops.bind. */
int rdsx_bind(struct socket *sock, struct sockaddr_unsized *name, int len)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	struct rdsx_addr addr;
	u16 port;
	int err;

	if (rdsx_name_parse(name, len, &addr, &port) || !rdsx_addr_usable(&addr) ||
	    (port && port < RDSX_FIRST_PORT))
		return -EINVAL;

	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;
	err = rdsx_bind_locked(rs, &addr, port);
	mutex_unlock(&rs->mutex);
	return err;
}

/*
 * For release: gives up the port and the laddr. The inbox must be closed, so that the port's next
 * owner finds it uncongested. Sleeps.
 */
void rdsx_unbind(struct rdsx_sock *rs)
{
	xa_erase(&rs->laddr->ports, rs->sender.port);
	atomic_long_inc_return(&rs->laddr->unbinds); /* ordered for rdsx_inbox_find() */
	rdsx_laddr_put(rs->laddr);
	if (rs->transport == RDS_TRANS_IB)
		rdsx_net_unuse_rdma(rdsx_sock_net(rs));
}

/* &proto_ops.connect: only sets the default destination. */
int rdsx_connect(struct socket *sock, struct sockaddr_unsized *name, int len, int flags)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	struct rdsx_addr addr;
	u16 port;
	int err;

	err = rdsx_name_parse(name, len, &addr, &port);
	if (err)
		return err;
	if (!rdsx_addr_is_unicast(&addr)) {
		if (name->sa_family == AF_INET6)
			return -EPROTOTYPE;
		return addr.ip.s6_addr32[3] ? -EINVAL : -EDESTADDRREQ;
	}

	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;
	if (!rdsx_addr_usable(&addr) ||
	    (rs->laddr && rdsx_scopes_differ(&addr, &rs->laddr->addr))) {
		err = -EINVAL;
	} else {
		rs->peer = addr;
		rs->peer_port = port;
		rs->connected = true;
	}
	mutex_unlock(&rs->mutex);
	return err;
}

/* Zeros, in the family of the default destination if there is one. */
static int rdsx_name_unbound(const struct rdsx_sock *rs, union rdsx_sockaddr *sa)
{
	memset(sa, 0, sizeof(*sa));
	if (!rs->connected)
		return sizeof(sa->v4);
	if (ipv6_addr_v4mapped(&rs->peer.ip)) {
		sa->any.sa_family = AF_INET;
		return sizeof(sa->v4);
	}
	sa->any.sa_family = AF_INET6;
	return sizeof(sa->v6);
}

/* &proto_ops.getname. */
int rdsx_getname(struct socket *sock, struct sockaddr *name, int peer)
{
	union rdsx_sockaddr *sa = (union rdsx_sockaddr *)name;
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	int len;

	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;
	if (peer)
		len = rs->connected ? rdsx_addr_to_sockaddr(&rs->peer, rs->peer_port, sa) :
				      -ENOTCONN;
	else if (rs->laddr)
		len = rdsx_addr_to_sockaddr(&rs->laddr->addr, rs->sender.port, sa);
	else
		len = rdsx_name_unbound(rs, sa);
	mutex_unlock(&rs->mutex);
	return len;
}
