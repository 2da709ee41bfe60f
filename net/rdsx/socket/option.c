// SPDX-License-Identifier: GPL-2.0-only
/* Options at SOL_RDS, and the ioctls. */
#include <asm/ioctls.h>

#include "socket/charge.h"
#include "socket/congestion.h"
#include "socket/deferred.h"
#include "socket/fence.h"
#include "socket/info.h"
#include "socket/name.h"
#include "socket/option.h"
#include "socket/region.h"
#include "socket/ring/ring.h"
#include "socket/watch.h"

static int rdsx_set_tos(struct rdsx_sock *rs, const u8 __user *arg)
{
	int err = 0;
	u8 tos;

	if (get_user(tos, arg))
		return -EFAULT;
	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;

	if (rs->transport != RDS_TRANS_IB)
		err = -ENOTTY;
	else if (rs->tos || rs->conn)
		err = -EINVAL;
	else
		WRITE_ONCE(rs->tos, tos);
	mutex_unlock(&rs->mutex);
	return err;
}

/* The charge of the messages that are neither acknowledged nor given up. */
static int rdsx_sock_outq(struct rdsx_sock *rs)
{
	/* First, and with acquire, so that a message that is being deferred is not missed. */
	u64 charge = (u32)atomic_read_acquire(&rs->send_charge);

	return min_t(u64, charge + rdsx_deferred_charge(&rs->deferred), INT_MAX);
}

/* &proto_ops.ioctl. */
int rdsx_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);

	switch (cmd) {
	case RDSX_RING_ENTER:
		return rdsx_ring_enter(rs, (void __user *)arg);
	case SIOCRDSSETTOS:
		return rdsx_set_tos(rs, (u8 __user *)arg);
	case SIOCRDSGETTOS:
		return put_user(READ_ONCE(rs->tos), (u8 __user *)arg);
	case SIOCINQ:
		return put_user(min_t(size_t, READ_ONCE(rs->inbox.bytes), INT_MAX),
				(int __user *)arg);
	case SIOCOUTQ:
		return put_user(rdsx_sock_outq(rs), (int __user *)arg);
	default:
		return -ENOIOCTLCMD;
	}
}

static int rdsx_get_bool(sockptr_t value, unsigned int len, bool *on)
{
	int number;

	if (len < sizeof(number))
		return -EINVAL;
	if (copy_from_sockptr(&number, value, sizeof(number)))
		return -EFAULT;
	WRITE_ONCE(*on, !!number);
	return 0;
}

/* RDMA that is running cannot be stopped, and its memory is not the program's until it ends. */
static int rdsx_await_cancelled(struct rdsx_sock *rs)
{
	long left = wait_event_interruptible_timeout(*sk_sleep(&rs->sk),
						     !atomic_read(&rs->sender.awaited),
						     rdsx_setting_jiffies(connect_timeout_ms));

	return left > 0 ? 0 : left ?: -ETIMEDOUT;
}

static int rdsx_cancel_sent_to(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_laddr *laddr = rdsx_sock_laddr(rs);
	struct rdsx_cancel which = {};
	union rdsx_sockaddr sa = {};
	struct rdsx_addr addr;

	if (!laddr)
		return -ENOTCONN;

	if (len) {
		if (len < sizeof(sa.v4))
			return -EINVAL;
		len = min_t(unsigned int, len, sizeof(sa));
		if (copy_from_sockptr(&sa, value, len))
			return -EFAULT;
		/* The in-tree module goes by the length, so programs may leave the family out. */
		if (sa.any.sa_family != AF_INET && sa.any.sa_family != AF_INET6)
			sa.any.sa_family = len < sizeof(sa.v6) ? AF_INET : AF_INET6;
		if (rdsx_name_parse(&sa, len, &addr, &which.port))
			return -EINVAL;
		which.peer = &addr.ip;
		which.name = (struct rdsx_conn_name){
			laddr->addr.ip, addr.ip, laddr->addr.scope, READ_ONCE(rs->tos)
		};
	}
	if (rdsx_sock_ring(rs) && rdsx_ring_cancel(rs->ring, &which))
		return -ERESTARTSYS;
	rdsx_send_uncharge(rs, rdsx_sender_cancel(&rs->sender, &which));
	return rdsx_await_cancelled(rs);
}

static int rdsx_set_transport(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	int transport, err = 0;

	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;

	if (rs->transport != RDS_TRANS_NONE)
		err = -EOPNOTSUPP;
	else if (len != sizeof(transport))
		err = -EINVAL;
	else if (copy_from_sockptr(&transport, value, sizeof(transport)))
		err = -EFAULT;
	else if (transport < 0 || transport >= RDS_TRANS_COUNT)
		err = -EINVAL;
	else if (transport != RDS_TRANS_IB)
		err = -ENOPROTOOPT;
	else
		WRITE_ONCE(rs->transport, transport);
	mutex_unlock(&rs->mutex);
	return err;
}

static int rdsx_reset_conns(struct rdsx_sock *rs, sockptr_t value, unsigned int len, bool ipv6)
{
	struct rdsx_conn_name name = {};
	struct rdsx_conn_filter filter = { .local = &name.local };
	union {
		struct rdsx_conn_reset v4;
		struct rdsx_conn_reset6 v6;
	} reset;

	if (!ns_capable(sock_net(&rs->sk)->user_ns, CAP_NET_ADMIN))
		return -EPERM;
	if (len != (ipv6 ? sizeof(reset.v6) : sizeof(reset.v4)))
		return -EINVAL;
	if (copy_from_sockptr(&reset, value, len))
		return -EFAULT;

	if (ipv6) {
		name.local = reset.v6.src;
		name.peer = reset.v6.dst;
		name.tos = reset.v6.tos;
	} else {
		ipv6_addr_set_v4mapped(reset.v4.src, &name.local);
		ipv6_addr_set_v4mapped(reset.v4.dst, &name.peer);
		name.tos = reset.v4.tos;
	}
	if (ipv6_addr_v4mapped(&name.peer) ? name.peer.s6_addr32[3] != htonl(INADDR_ANY) :
					     !ipv6_addr_any(&name.peer)) {
		filter.peer = &name.peer;
		filter.tos = &name.tos;
	}
	rdsx_net_reset(rdsx_sock_net(rs), &filter);
	return 0;
}

/* Bad input is -EFAULT here and for timestamps, as in the in-tree module. */
static int rdsx_set_latency(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rds_rx_trace_so trace;
	u32 i;

	if (len != sizeof(trace) || copy_from_sockptr(&trace, value, sizeof(trace)) ||
	    trace.rx_traces > RDS_MSG_RX_DGRAM_TRACE_MAX)
		return -EFAULT;
	for (i = 0; i < trace.rx_traces; i++) {
		if (trace.rx_trace_pos[i] >= RDS_MSG_RX_DGRAM_TRACE_MAX)
			return -EFAULT;
	}

	if (mutex_lock_interruptible(&rs->read_mutex))
		return -ERESTARTSYS;
	atomic_add(!!trace.rx_traces - !!rs->trace.rx_traces, &rdsx_sock_net(rs)->tracers);
	memcpy(rs->trace.rx_trace_pos, trace.rx_trace_pos, sizeof(trace.rx_trace_pos));
	WRITE_ONCE(rs->trace.rx_traces, trace.rx_traces);
	mutex_unlock(&rs->read_mutex);
	return 0;
}

static int rdsx_set_timestamp(struct sock *sk, sockptr_t value, unsigned int len, bool new)
{
	bool on;

	if (len != sizeof(int) || rdsx_get_bool(value, len, &on))
		return -EFAULT;

	lock_sock(sk);
	sock_valbool_flag(sk, SOCK_TSTAMP_NEW, new);
	sock_valbool_flag(sk, SOCK_RCVTSTAMP, on);
	release_sock(sk);
	return 0;
}

/* &proto_ops.setsockopt. */
int rdsx_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	bool on;
	int err;

	if (level != SOL_RDS)
		return -ENOPROTOOPT;

	switch (name) {
	case RDS_CANCEL_SENT_TO:
		return rdsx_cancel_sent_to(rs, value, len);
	case RDS_GET_MR:
		return rdsx_get_mr(rs, value, len);
	case RDS_GET_MR_FOR_DEST:
		return rdsx_get_mr_for_dest(rs, value, len);
	case RDSX_GET_MR:
		return rdsx_get_mr_with_access(rs, value, len);
	case RDS_FREE_MR:
		return rdsx_free_mr(rs, value, len);
	case RDS_RECVERR:
		return rdsx_get_bool(value, len, &rs->recverr);
	case RDS_CONG_MONITOR:
		err = rdsx_get_bool(value, len, &on);
		if (!err)
			rdsx_port_wait_set_monitor(rs, on);
		return err;
	case SO_RDS_TRANSPORT:
		if (len == sizeof(struct rdsx_conn_reset))
			return rdsx_reset_conns(rs, value, len, false);
		return rdsx_set_transport(rs, value, len);
	case RDSX_CONN_RESET6:
		return rdsx_reset_conns(rs, value, len, true);
	case SO_RDS_MSG_RXPATH_LATENCY:
		return rdsx_set_latency(rs, value, len);
	case RDSX_INQ:
		return rdsx_get_bool(value, len, &rs->inq);
	case RDSX_PEER_EVENTS:
		return rdsx_get_bool(value, len, &on) ?: rdsx_watch_all(rs, on);
	case RDSX_EVENT_MASK:
		return rdsx_watch_set_mask(rs, value, len);
	case RDSX_PEER_WATCH:
	case RDSX_PEER_UNWATCH:
		return rdsx_watch_peer(rs, value, len, name == RDSX_PEER_WATCH);
	case RDSX_PEER_FENCE:
	case RDSX_PEER_UNFENCE:
		return rdsx_set_fence(rs, value, len, name == RDSX_PEER_FENCE);
	case RDSX_RING_SETUP:
		return rdsx_ring_setup(rs, value, len);
	case RDSX_RING_BUFFER:
		return rdsx_ring_set_buffer(rs, value, len);
	case RDSX_RING_DESTINATION:
		return rdsx_ring_set_destination(rs, value, len);
	case RDSX_RING_CANCEL:
		return rdsx_ring_cancel_entry(rs, value, len);
	case SO_TIMESTAMP_OLD:
	case SO_TIMESTAMP_NEW:
		return rdsx_set_timestamp(&rs->sk, value, len, name == SO_TIMESTAMP_NEW);
	default:
		return -ENOPROTOOPT;
	}
}

static int rdsx_put_int(int number, char __user *value, int __user *len)
{
	int room;

	if (get_user(room, len))
		return -EFAULT;
	if (room < (int)sizeof(number))
		return -EINVAL;
	if (copy_to_user(value, &number, sizeof(number)) || put_user(sizeof(number), len))
		return -EFAULT;
	return 0;
}

/* &proto_ops.getsockopt. */
int rdsx_getsockopt(struct socket *sock, int level, int name, char __user *value, int __user *len)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);

	if (level != SOL_RDS)
		return -ENOPROTOOPT;

	switch (name) {
	case RDS_RECVERR:
		return rdsx_put_int(READ_ONCE(rs->recverr), value, len);
	case SO_RDS_TRANSPORT:
		return rdsx_put_int(READ_ONCE(rs->transport), value, len);
	case RDSX_EVENT_MASK:
		return rdsx_put_int(READ_ONCE(rs->watch.mask), value, len);
	case RDSX_FENCED_PEERS:
		return rdsx_get_fenced(rs, value, len);
	case RDSX_RING_SETUP:
		return rdsx_ring_describe(rs, value, len);
	default:
		return rdsx_info_get(rdsx_sock_net(rs), name, value, len);
	}
}
