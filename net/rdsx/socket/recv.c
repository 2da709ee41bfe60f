// SPDX-License-Identifier: GPL-2.0-only
/* recvmsg: notifications first, then one datagram. A call that fails consumes nothing. */
#include <linux/sched/signal.h>
#include <trace/events/rdsx.h>

#include "socket/congestion.h"
#include "socket/event.h"
#include "socket/inbox.h"
#include "socket/notifier.h"
#include "socket/recv.h"

/* Whether recvmsg has a datagram or notification to return, cookies aside. Needs no lock. */
bool rdsx_sock_readable(const struct rdsx_sock *rs)
{
	return !list_empty(&rs->inbox.datagrams) ||
	       rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_STATUS) ||
	       READ_ONCE(rs->wait.cleared) || rdsx_sock_has_events(rs);
}

/*
 * For SO_BUSY_POLL: until @ready, polls the link that last brought @rs a datagram. Gives up when
 * the option's time or @most_ns is over, or on a signal. Returns whether @ready. May sleep.
 */
bool rdsx_busy_poll(struct rdsx_sock *rs, u64 most_ns, bool (*ready)(const void *arg),
		    const void *arg)
{
	u64 end = ktime_get_ns() + min_t(u64, most_ns, (u64)rdsx_busy_poll_us(rs) * NSEC_PER_USEC);
	struct rdsx_conn_name name;
	struct rdsx_flow *flow = NULL;
	struct rdsx_conn *conn;
	bool found;
	u32 index;

	spin_lock_bh(&rs->inbox.lock);
	name = rs->inbox.last_heard;
	index = rs->inbox.heard_on;
	spin_unlock_bh(&rs->inbox.lock);
	conn = rdsx_conn_find(rdsx_sock_net(rs), &name);
	if (conn)
		flow = rdsx_set_next(&conn->flows, &index);
	do {
		if (flow)
			rdsx_flow_busy_poll(flow);
		cond_resched();
		cpu_relax();
		found = ready(arg);
	} while (!found && !signal_pending(current) && ktime_get_ns() < end);
	if (conn)
		rdsx_conn_put(conn);

	rdsx_net_count(rdsx_sock_net(rs), recv_busy_polls);
	if (found)
		rdsx_net_count(rdsx_sock_net(rs), recv_busy_poll_hits);
	return found;
}

static noinline int rdsx_put_timestamp(struct sock *sk, struct msghdr *msg, ktime_t wall)
{
	struct __kernel_old_timeval old = ns_to_kernel_old_timeval(wall);
	struct __kernel_sock_timeval new = { old.tv_sec, old.tv_usec };

	if (sock_flag(sk, SOCK_TSTAMP_NEW))
		return put_cmsg(msg, SOL_SOCKET, SO_TIMESTAMP_NEW, sizeof(new), &new);
	return put_cmsg(msg, SOL_SOCKET, SO_TIMESTAMP_OLD, sizeof(old), &old);
}

static int rdsx_put_compat_latency(struct msghdr *msg, const struct rds_cmsg_rx_trace *trace)
{
	/* On i386 no padding comes before the times. */
	struct {
		u8 rx_traces;
		u8 rx_trace_pos[RDS_MSG_RX_DGRAM_TRACE_MAX];
		compat_u64 rx_trace[RDS_MSG_RX_DGRAM_TRACE_MAX];
	} compat;

	memset(&compat, 0, sizeof(compat));
	compat.rx_traces = trace->rx_traces;
	memcpy(compat.rx_trace_pos, trace->rx_trace_pos, sizeof(compat.rx_trace_pos));
	memcpy(compat.rx_trace, trace->rx_trace, sizeof(compat.rx_trace));
	return put_cmsg(msg, SOL_RDS, RDS_CMSG_RXPATH_LATENCY, sizeof(compat), &compat);
}

/* A step that was not timed, since the option came later, reads as 0. */
static noinline int rdsx_put_latency(struct rdsx_sock *rs, struct msghdr *msg,
				     const struct rdsx_rx_msg *datagram)
{
	const ktime_t times[] = { datagram->seen, datagram->begun, datagram->queued, ktime_get() };
	struct rds_cmsg_rx_trace trace;
	u32 i;

	memset(&trace, 0, sizeof(trace));
	trace.rx_traces = rs->trace.rx_traces;
	for (i = 0; i < trace.rx_traces; i++) {
		u8 step = rs->trace.rx_trace_pos[i];

		trace.rx_trace_pos[i] = step;
		if (times[step] && times[step + 1])
			trace.rx_trace[i] = times[step + 1] - times[step];
	}
	if (rdsx_msg_is_compat(msg))
		return rdsx_put_compat_latency(msg, &trace);
	return put_cmsg(msg, SOL_RDS, RDS_CMSG_RXPATH_LATENCY, sizeof(trace), &trace);
}

/* @taken bytes of the inbox are about to leave it. */
static noinline int rdsx_put_unread(struct rdsx_sock *rs, struct msghdr *msg, size_t taken)
{
	int unread;

	smp_rmb(); /* the count includes the datagram in hand; pairs with rdsx_inbox_add() */
	unread = min_t(size_t, READ_ONCE(rs->inbox.bytes) - taken, INT_MAX);
	return put_cmsg(msg, SOL_RDS, RDSX_CMSG_INQ, sizeof(unread), &unread);
}

static int rdsx_put_cmsgs(struct rdsx_sock *rs, struct msghdr *msg,
			  const struct rdsx_rx_msg *datagram, bool peek)
{
	u64 cookie = datagram->envelope.cookie;
	int err = 0;

	if (cookie)
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_DEST, sizeof(cookie), &cookie);
	if (!err && datagram->wall && sock_flag(&rs->sk, SOCK_RCVTSTAMP))
		err = rdsx_put_timestamp(&rs->sk, msg, datagram->wall);
	if (!err && rs->trace.rx_traces)
		err = rdsx_put_latency(rs, msg, datagram);
	if (!err && READ_ONCE(rs->inq))
		err = rdsx_put_unread(rs, msg, peek ? 0 : datagram->envelope.len);
	/* Last, and never an error: cookies that cannot be given stay. */
	if (!err && unlikely(rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_COOKIE)))
		rdsx_cookies_report(rs, msg, peek);
	return err;
}

static int rdsx_recv_datagram(struct rdsx_sock *rs, struct msghdr *msg, size_t size, int flags,
			      struct rdsx_rx_msg *datagram)
{
	u32 len = datagram->envelope.len;
	u32 copied = min_t(size_t, len, size);
	int err;

	err = rdsx_rx_msg_to_iter(datagram, &msg->msg_iter, copied) ?:
	      rdsx_put_cmsgs(rs, msg, datagram, flags & MSG_PEEK);
	if (unlikely(err))
		return err;

	if (copied < len)
		msg->msg_flags |= MSG_TRUNC;
	if (msg->msg_name)
		msg->msg_namelen = rdsx_addr_to_sockaddr(&datagram->from,
							 datagram->envelope.from_port,
							 msg->msg_name);
	rdsx_count_add(copy_to_user, copied);
	if (!(flags & MSG_PEEK)) {
		trace_rdsx_message_read(&rs->laddr->addr, datagram);
		rdsx_inbox_consume(rs, datagram);
		rdsx_net_count(rdsx_sock_net(rs), recv_delivered);
	}
	return flags & MSG_TRUNC ? len : copied;
}

/* Returns -EAGAIN if there is nothing. */
static int rdsx_recv_once(struct rdsx_sock *rs, struct msghdr *msg, size_t size, int flags)
{
	struct rdsx_rx_msg *datagram;
	int ret = -EAGAIN;

	if (mutex_lock_interruptible(&rs->read_mutex))
		return -ERESTARTSYS;

	if (rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_STATUS)) {
		ret = rdsx_notifiers_report(rs, msg, flags & MSG_PEEK);
	} else if (unlikely(READ_ONCE(rs->wait.cleared))) {
		ret = rdsx_port_wait_report(rs, msg, flags & MSG_PEEK);
	} else if (unlikely(rdsx_sock_has_events(rs))) {
		ret = rdsx_events_report(rs, msg, flags & MSG_PEEK);
	} else {
		datagram = rdsx_inbox_peek(rs);
		if (datagram)
			ret = rdsx_recv_datagram(rs, msg, size, flags, datagram);
	}
	mutex_unlock(&rs->read_mutex);
	return ret;
}

/* Cookies come alone only to a call that does not wait. */
static noinline int rdsx_recv_cookies(struct rdsx_sock *rs, struct msghdr *msg, int flags)
{
	int err;

	if (!rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_COOKIE))
		return -EAGAIN;
	if (mutex_lock_interruptible(&rs->read_mutex))
		return -ERESTARTSYS;
	err = rdsx_cookies_report(rs, msg, flags & MSG_PEEK);
	mutex_unlock(&rs->read_mutex);
	return err;
}

static bool rdsx_recv_ready(const void *rs)
{
	return rdsx_sock_readable(rs);
}

/* Returns what is left of @timeout, but never 0. */
static noinline long rdsx_recv_spin(struct rdsx_sock *rs, long timeout)
{
	unsigned long start = jiffies;

	rdsx_busy_poll(rs, jiffies64_to_nsecs(min_t(long, timeout, INT_MAX)), rdsx_recv_ready, rs);
	if (timeout == MAX_SCHEDULE_TIMEOUT)
		return timeout;
	return max_t(long, timeout - (jiffies - start), 1);
}

/* Sleeps once, unless @rs is readable. Returns what is left of @timeout. */
static long rdsx_recv_sleep(struct rdsx_sock *rs, long timeout)
{
	DEFINE_WAIT(wait);

	prepare_to_wait(sk_sleep(&rs->sk), &wait, TASK_INTERRUPTIBLE);
	if (!rdsx_sock_readable(rs))
		timeout = schedule_timeout(timeout);
	finish_wait(sk_sleep(&rs->sk), &wait);
	return timeout;
}

/* &proto_ops.recvmsg. */
int rdsx_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	long timeout = sock_rcvtimeo(&rs->sk, flags & MSG_DONTWAIT);

	if (unlikely(flags & (MSG_OOB | MSG_ERRQUEUE)))
		return flags & MSG_OOB ? 0 : -EAGAIN;
	if (unlikely(READ_ONCE(rs->wait.retry_polled)))
		rdsx_port_wait_end_retry(rs);

	for (;;) {
		int ret = rdsx_sock_readable(rs) ? rdsx_recv_once(rs, msg, size, flags) : -EAGAIN;
		long left;

		if (ret != -EAGAIN)
			return ret;
		if (!timeout)
			return rdsx_recv_cookies(rs, msg, flags);
		if (unlikely(rdsx_busy_poll_us(rs)))
			timeout = rdsx_recv_spin(rs, timeout);

		left = rdsx_recv_sleep(rs, timeout);
		if (unlikely(!left || signal_pending(current)) && !rdsx_sock_readable(rs))
			return left ? sock_intr_errno(timeout) : -ETIMEDOUT;
		timeout = left ?: 1;
	}
}
