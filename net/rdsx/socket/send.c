// SPDX-License-Identifier: GPL-2.0-only
/* sendmsg. */
#include <linux/sched/signal.h>

#include "socket/admit.h"
#include "socket/cmsg.h"
#include "socket/congestion.h"
#include "socket/local.h"
#include "socket/memlock.h"
#include "socket/ring/ring.h"
#include "socket/route.h"
#include "socket/send.h"

/* write() adds MSG_EOR, sendmmsg() MSG_BATCH, and io_uring MSG_NOSIGNAL. */
#define RDSX_SEND_FLAGS \
	(MSG_DONTWAIT | MSG_ZEROCOPY | MSG_EOR | MSG_BATCH | MSG_NOSIGNAL | MSG_CMSG_COMPAT)

/* rdsx_send_admit() for rs->conn, with the counting of what it refuses. */
static __always_inline int rdsx_send_room(struct rdsx_sock *rs, u16 port, bool may_sleep)
{
	int err = rdsx_send_admit(rs, rs->conn, port, may_sleep);

	if (unlikely(err == -ENOBUFS)) {
		atomic_long_inc(&rs->conn->congested_sends);
		if (may_sleep)
			rdsx_net_count(rdsx_sock_net(rs), cong_send_blocked);
		else
			rdsx_net_count(rdsx_sock_net(rs), cong_send_error);
	} else if (unlikely(err)) {
		rdsx_net_count(rdsx_sock_net(rs), send_queue_full);
	}
	return err;
}

/* rdsx_send_room(), once the entries that the ring holds for this destination have gone. */
static __always_inline int rdsx_send_in_turn(struct rdsx_sock *rs, u16 port, bool may_sleep)
{
	bool behind;
	int err;

	do {
		behind = unlikely(rs->ring) && rdsx_ring_is_ahead(rs->ring, rs->conn, port);
		err = rdsx_send_room(rs, port, may_sleep);
	} while (behind && !err && !signal_pending(current));
	return err ?: behind ? -ERESTARTSYS : 0;
}

static __always_inline void rdsx_send_queue(struct rdsx_sock *rs, struct rdsx_flow *flow,
					    struct msghdr *msg, struct rdsx_tx_msg *message,
					    u32 zcopy_len)
{
	rdsx_flow_map(flow, message);
	rdsx_send_accept(rs, message, zcopy_len);
	rs->batching = msg->msg_flags & MSG_BATCH;
	rdsx_flow_send(flow, message, rs->batching);
}

static __always_inline int rdsx_send_plain(struct rdsx_sock *rs, struct msghdr *msg,
					   const struct rdsx_envelope *envelope)
{
	struct rdsx_flow *flow = rdsx_sock_flow(rs, rs->conn);
	struct rdsx_tx_msg *message;

	if (rs->conn->loopback)
		return rdsx_send_local(rs->conn, envelope, &msg->msg_iter, NULL, NULL);
	message = rdsx_tx_msg_from_iter(&flow->pool, &msg->msg_iter, envelope->len);
	if (IS_ERR(message))
		return PTR_ERR(message);
	message->envelope = *envelope;
	rdsx_send_queue(rs, flow, msg, message, 0);
	return 0;
}

/* On success the message has taken the tx_req. */
static int rdsx_send_req(struct rdsx_sock *rs, struct msghdr *msg,
			 const struct rdsx_envelope *envelope, struct rdsx_cmsgs *cmsgs)
{
	struct rdsx_flow *flow = rdsx_sock_flow(rs, rs->conn);
	struct rdsx_umem *umem = cmsgs->req->umem;
	struct rdsx_tx_msg *message;

	if (umem)
		message = rdsx_tx_msg_around_umem(&flow->pool, &msg->msg_iter, envelope->len,
						  cmsgs->umem_offset, umem, 0, umem->pin->len);
	else
		message = rdsx_tx_msg_from_iter(&flow->pool, &msg->msg_iter, envelope->len);
	if (IS_ERR(message))
		return PTR_ERR(message);
	message->envelope = *envelope;
	rdsx_tx_msg_add_req(message, cmsgs->req);
	rdsx_tx_req_count(flow, cmsgs->req);
	cmsgs->req = NULL;
	rdsx_send_queue(rs, flow, msg, message, umem ? umem->pin->len : 0);
	return 0;
}

/* Gives -EAGAIN in place of -ENOMEM if the process's own operations will unpin pages. */
static int rdsx_send_prepare(struct rdsx_sock *rs, struct msghdr *msg,
			     struct rdsx_envelope *envelope, struct rdsx_cmsgs *cmsgs)
{
	int err = rdsx_cmsgs_prepare(rs, cmsgs, envelope);
	bool expected;

	if (likely(err != -ENOMEM))
		return err;

	rdsx_cmsgs_finish(rs, cmsgs, false);
	expected = rdsx_memlock_watch(rs);
	err = rdsx_cmsgs_parse(rs, msg, cmsgs) ?: rdsx_cmsgs_prepare(rs, cmsgs, envelope);
	if (err == -ENOMEM && expected)
		return -EAGAIN;
	rdsx_memlock_unwatch(rs);
	return err;
}

static int rdsx_send_prepared(struct rdsx_sock *rs, struct msghdr *msg,
			      struct rdsx_envelope *envelope, struct rdsx_cmsgs *cmsgs)
{
	int err;

	/* A registration sleeps. */
	if (cmsgs->map)
		rdsx_send_end_batch(rs);

	err = rdsx_send_prepare(rs, msg, envelope, cmsgs);
	if (!err && cmsgs->zerocopy)
		err = rdsx_zerocopy_prepare(rs, cmsgs, &msg->msg_iter);
	if (err)
		goto finish;

	if (!cmsgs->req)
		err = rdsx_send_plain(rs, msg, envelope);
	else if (rs->conn->loopback)
		err = rdsx_send_local(rs->conn, envelope, &msg->msg_iter, cmsgs->req,
				      cmsgs->pool);
	else
		err = rdsx_send_req(rs, msg, envelope, cmsgs);
finish:
	rdsx_cmsgs_finish(rs, cmsgs, !err);
	return err;
}

static noinline_for_stack int rdsx_send_with_cmsgs(struct rdsx_sock *rs, struct msghdr *msg,
						   const struct rdsx_addr *to,
						   struct rdsx_envelope *envelope, bool may_sleep)
{
	struct rdsx_cmsgs cmsgs;
	int err;

	err = rdsx_cmsgs_parse(rs, msg, &cmsgs) ?: rdsx_send_route(rs, to) ?:
	      rdsx_send_in_turn(rs, envelope->to_port, may_sleep);
	if (err)
		return err;
	return cmsgs.any ? rdsx_send_prepared(rs, msg, envelope, &cmsgs) :
			   rdsx_send_plain(rs, msg, envelope);
}

/* One attempt, under the socket's mutex. */
static int rdsx_send_try(struct rdsx_sock *rs, struct msghdr *msg, size_t len, bool may_sleep)
{
	struct rdsx_envelope envelope = { .len = len, .from_port = rs->sender.port };
	struct rdsx_addr to;
	int err;

	err = rdsx_send_destination(rs, msg, &to, &envelope.to_port);
	if (unlikely(err))
		return err;
	if (unlikely(len > RDSX_MAX_DATAGRAM || len > rdsx_send_limit(rs)))
		return -EMSGSIZE;

	if (msg->msg_controllen || (msg->msg_flags & MSG_ZEROCOPY))
		return rdsx_send_with_cmsgs(rs, msg, &to, &envelope, may_sleep);
	return rdsx_send_route(rs, &to) ?: rdsx_send_in_turn(rs, envelope.to_port, may_sleep) ?:
	       rdsx_send_plain(rs, msg, &envelope);
}

/* Whether what made rdsx_send_in_turn() return @err may have passed. */
static bool rdsx_send_may_retry(const struct rdsx_sock *rs, int err, u32 wakes)
{
	return err == -ENOBUFS ? READ_ONCE(rs->wait.wakes) != wakes : rdsx_sock_takes_any_send(rs);
}

/* &proto_ops.sendmsg. */
int rdsx_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	long timeout = sock_sndtimeo(&rs->sk, msg->msg_flags & MSG_DONTWAIT);
	int err;

	if (unlikely(msg->msg_flags & ~RDSX_SEND_FLAGS))
		return -EOPNOTSUPP;
	if (unlikely(READ_ONCE(rs->wait.retry_polled)))
		rdsx_port_wait_end_retry(rs);

	for (;;) {
		u32 wakes = READ_ONCE(rs->wait.wakes);
		long left;

		if (mutex_lock_interruptible(&rs->mutex))
			return -ERESTARTSYS;
		err = rdsx_send_try(rs, msg, len, timeout);
		if (unlikely(err))
			rdsx_send_end_batch(rs);
		else
			rs->serial++;
		mutex_unlock(&rs->mutex);

		if (likely(!err))
			break;
		if (!timeout || (err != -EAGAIN && err != -ENOBUFS))
			return err;

		left = wait_event_interruptible_timeout(*sk_sleep(&rs->sk),
							rdsx_send_may_retry(rs, err, wakes),
							timeout);
		if (left <= 0)
			return left ? sock_intr_errno(timeout) : -ETIMEDOUT;
		timeout = left;
	}

	rdsx_net_count(rdsx_sock_net(rs), send_queued);
	return len;
}
