// SPDX-License-Identifier: GPL-2.0-only
/* sendmsg, and the charge that a socket's messages put on it. */
#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "socket/cmsg.h"
#include "socket/ring/ring.h"

/* write() adds MSG_EOR, sendmmsg() MSG_BATCH, and io_uring MSG_NOSIGNAL. */
#define RDSX_SEND_FLAGS \
	(MSG_DONTWAIT | MSG_ZEROCOPY | MSG_EOR | MSG_BATCH | MSG_NOSIGNAL | MSG_CMSG_COMPAT)

void rdsx_send_write_space(struct sock *sk)
{
	/* Room lets a ring's held entries go, which it reports as input. */
	__poll_t ring = READ_ONCE(rdsx_sk(sk)->ring) ? EPOLLIN | EPOLLRDNORM : 0;
	struct socket_wq *wq;

	rcu_read_lock();
	wq = rcu_dereference(sk->sk_wq);
	if (skwq_has_sleeper(wq))
		wake_up_interruptible_poll(&wq->wait, EPOLLOUT | EPOLLWRNORM | ring);
	sk_wake_async(sk, SOCK_WAKE_SPACE, POLL_OUT);
	rcu_read_unlock();
}

/* May drop the last reference to @rs. */
void rdsx_send_uncharge(struct rdsx_sock *rs, u32 charge)
{
	u32 limit, left;

	if (!charge)
		return;

	/* Once our part is lifted, another's may be the last; RCU keeps the socket. */
	rcu_read_lock();
	left = atomic_sub_return(charge, &rs->send_charge);
	limit = rdsx_send_limit(rs);
	if (left < limit && left + charge >= limit)
		rdsx_send_write_space(&rs->sk);
	if (!left && unlikely(sock_flag(&rs->sk, SOCK_DEAD)))
		wake_up_var(rs);
	if (!left)
		sock_put(&rs->sk);
	rcu_read_unlock();
}

void rdsx_send_finished(const struct rdsx_conn_name *name, struct list_head *messages)
{
	struct rdsx_tx_msg *message;
	struct rdsx_sock *rs = NULL;
	u32 charge = 0;

	list_for_each_entry(message, messages, node) {
		if (!message->sender)
			continue;
		if (unlikely(message->lost))
			rdsx_events_send_failed(message->sender, name, message);
		if (unlikely(message->deferred)) {
			rdsx_send_undefer(name, message);
			continue;
		}
		if (message->sender != rs) {
			rdsx_send_uncharge(rs, charge);
			rs = message->sender;
			charge = 0;
		}
		charge += message->charge;
	}
	rdsx_send_uncharge(rs, charge);
}

static void rdsx_send_end_batch(struct rdsx_sock *rs)
{
	if (rs->batching)
		rdsx_conn_flush(rs->conn);
	rs->batching = false;
}

/* Lets go of the conn that was last sent on. Under the mutex, or at close. */
void rdsx_send_drop_conn(struct rdsx_sock *rs)
{
	rdsx_send_end_batch(rs);
	if (!rs->conn)
		return;
	/* A key may have gone in a payload. */
	if (READ_ONCE(rs->keys_at_large))
		rdsx_sock_note_key_holder(rs, rs->conn);
	rdsx_conn_put(rs->conn);
	rs->conn = NULL;
}

static __always_inline int rdsx_send_destination(struct rdsx_sock *rs, const struct msghdr *msg,
						 struct rdsx_addr *to, u16 *port)
{
	const struct rdsx_addr *from;

	if (msg->msg_namelen) {
		if (rdsx_name_parse(msg->msg_name, msg->msg_namelen, to, port) ||
		    !rdsx_addr_usable(to))
			return -EINVAL;
	} else if (rs->connected) {
		*to = rs->peer;
		*port = rs->peer_port;
	} else {
		return -ENOTCONN;
	}
	if (!rs->laddr)
		return -ENOTCONN;

	from = &rs->laddr->addr;
	if (ipv6_addr_v4mapped(&to->ip) != ipv6_addr_v4mapped(&from->ip))
		return -EOPNOTSUPP;
	if (to->scope && from->scope && to->scope != from->scope)
		return -EINVAL;
	to->scope = to->scope ?: from->scope;
	return 0;
}

static int rdsx_send_reroute(struct rdsx_sock *rs, const struct rdsx_addr *to)
{
	struct rdsx_conn_name name;
	struct rdsx_conn *conn;

	if (rs->transport == RDSX_TRANS_LOOPBACK && !rdsx_addr_is_local(sock_net(&rs->sk), to))
		return -ENETUNREACH;
	name = (struct rdsx_conn_name){ rs->laddr->addr.ip, to->ip, to->scope, rs->tos };
	conn = rdsx_conn_get(rs->laddr, &name, rs->user);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	rdsx_send_drop_conn(rs);
	rs->conn = conn;
	return 0;
}

/* Makes rs->conn the conn to @to. */
static __always_inline int rdsx_send_route(struct rdsx_sock *rs, const struct rdsx_addr *to)
{
	const struct rdsx_conn *conn = rs->conn;

	if (likely(conn && ipv6_addr_equal(&conn->name.peer, &to->ip) &&
		   conn->name.scope == to->scope))
		return 0;
	return rdsx_send_reroute(rs, to);
}

/* The conn that a send to @name would take, referenced, or its error. Under the mutex. */
struct rdsx_conn *rdsx_send_resolve(struct rdsx_sock *rs, void *name, int len, u16 *port)
{
	struct msghdr msg = { .msg_name = name, .msg_namelen = len };
	struct rdsx_addr to;
	int err;

	err = rdsx_send_destination(rs, &msg, &to, port) ?: rdsx_send_route(rs, &to);
	return err ? ERR_PTR(err) : rdsx_conn_hold(rs->conn);
}

/* Returns 0, -ENOBUFS if the port is congested, or -EAGAIN if the buffer is full. */
static __always_inline int rdsx_send_room(struct rdsx_sock *rs, u16 port, bool may_sleep)
{
	if (unlikely(rdsx_send_congested(rs, rs->conn, port)) &&
	    rdsx_port_watch(rs, rs->conn, port, may_sleep)) {
		atomic_long_inc(&rs->conn->congested_sends);
		if (may_sleep)
			rdsx_count(cong_send_blocked);
		else
			rdsx_count(cong_send_error);
		return -ENOBUFS;
	}
	if (unlikely(!rdsx_sock_writable(rs))) {
		rdsx_count(send_queue_full);
		return -EAGAIN;
	}
	return 0;
}

/* The same, once the entries that the ring holds for this destination have gone ahead. */
static __always_inline int rdsx_send_admit(struct rdsx_sock *rs, u16 port, bool may_sleep)
{
	bool behind;
	int err;

	do {
		behind = unlikely(rs->ring) && rdsx_ring_is_ahead(rs->ring, rs->conn, port);
		err = rdsx_send_room(rs, port, may_sleep);
	} while (behind && !err && !fatal_signal_pending(current));
	return err ?: behind ? -EINTR : 0;
}

static __always_inline void rdsx_send_queue(struct rdsx_sock *rs, struct msghdr *msg,
					    struct rdsx_tx_msg *message)
{
	rdsx_send_charge(rs, message);
	rs->batching = msg->msg_flags & MSG_BATCH;
	rdsx_conn_send(rs->conn, message, rs->batching);
}

/* Returns the status of the first operation that failed, if any did. */
static int rdsx_tx_req_run_local(struct rdsx_tx_req *req, struct rdsx_mr_pool *pool)
{
	int status = RDS_RDMA_SUCCESS;
	struct rdsx_op *op;

	rdsx_tx_req_count(req);
	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		op->transfer.state = RDSX_TRANSFER_DONE;
		if (!status && !rdsx_transfer_in_software(pool, &op->transfer))
			status = RDS_RDMA_REMOTE_ERROR;
		if (status)
			rdsx_count(rdma_failed);
		rdsx_notifier_deliver_now(&op->notifier, status);
	}
	return status;
}

/*
 * Sends on a loopback conn. The CPU does the RDMA of @req, if there is one, in
 * the regions of @pool. On success everything is over, and the notifiers are given.
 */
int rdsx_send_local(struct rdsx_conn *conn, const struct rdsx_envelope *envelope,
		    struct iov_iter *from, struct rdsx_tx_req *req, struct rdsx_mr_pool *pool)
{
	struct rdsx_rx_msg *datagram = rdsx_rx_msg_from_iter(envelope, from);
	int status;

	if (IS_ERR(datagram))
		return PTR_ERR(datagram);
	rdsx_count_add(copy_from_user, envelope->len);
	status = req ? rdsx_tx_req_run_local(req, pool) : RDS_RDMA_SUCCESS;
	if (status || (envelope->options & RDSX_ENVELOPE_SILENT))
		rdsx_rx_msg_free(datagram);
	else
		rdsx_loopback_send(conn, datagram);
	if (req && req->sent)
		rdsx_notifier_deliver_now(&req->sent, status);
	return 0;
}

static __always_inline int rdsx_send_plain(struct rdsx_sock *rs, struct msghdr *msg,
					   const struct rdsx_envelope *envelope)
{
	struct rdsx_tx_msg *message;

	if (rs->conn->loopback)
		return rdsx_send_local(rs->conn, envelope, &msg->msg_iter, NULL, NULL);
	message = rdsx_tx_msg_from_iter(&rs->conn->pool, &msg->msg_iter, envelope->len);
	if (IS_ERR(message))
		return PTR_ERR(message);
	message->envelope = *envelope;
	rdsx_count_add(copy_from_user, envelope->len);
	rdsx_send_queue(rs, msg, message);
	return 0;
}

/* On success the message has taken the tx_req. */
static int rdsx_send_req(struct rdsx_sock *rs, struct msghdr *msg,
			 const struct rdsx_envelope *envelope, struct rdsx_cmsgs *cmsgs)
{
	struct rdsx_umem *umem = cmsgs->req->umem;
	u32 lent = umem ? umem->pin->len : 0;
	struct rdsx_tx_msg *message;

	if (umem)
		message = rdsx_tx_msg_around_umem(&rs->conn->pool, &msg->msg_iter, envelope->len,
						  umem, cmsgs->umem_offset);
	else
		message = rdsx_tx_msg_from_iter(&rs->conn->pool, &msg->msg_iter, envelope->len);
	if (IS_ERR(message))
		return PTR_ERR(message);
	message->envelope = *envelope;
	rdsx_tx_msg_add_req(message, cmsgs->req);
	cmsgs->req = NULL;
	rdsx_count_add(copy_from_user, envelope->len - lent);
	rdsx_count_add(send_zerocopy_bytes, lent);
	rdsx_send_queue(rs, msg, message);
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

static int rdsx_send_obeying(struct rdsx_sock *rs, struct msghdr *msg,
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
	      rdsx_send_admit(rs, envelope->to_port, may_sleep);
	if (err)
		return err;
	return cmsgs.any ? rdsx_send_obeying(rs, msg, envelope, &cmsgs) :
			   rdsx_send_plain(rs, msg, envelope);
}

/* One attempt, under the socket's mutex. */
static int rdsx_send_try(struct rdsx_sock *rs, struct msghdr *msg, size_t len, bool may_sleep)
{
	struct rdsx_envelope envelope = { .len = len, .from_port = rs->port };
	struct rdsx_addr to;
	int err;

	err = rdsx_send_destination(rs, msg, &to, &envelope.to_port);
	if (unlikely(err))
		return err;
	if (unlikely(len > RDSX_MAX_DATAGRAM || len > rdsx_send_limit(rs)))
		return -EMSGSIZE;

	if (msg->msg_controllen || (msg->msg_flags & MSG_ZEROCOPY))
		return rdsx_send_with_cmsgs(rs, msg, &to, &envelope, may_sleep);
	return rdsx_send_route(rs, &to) ?: rdsx_send_admit(rs, envelope.to_port, may_sleep) ?:
	       rdsx_send_plain(rs, msg, &envelope);
}

/* Whether what made rdsx_send_admit() return @err may have passed. */
static bool rdsx_send_may_retry(const struct rdsx_sock *rs, int err, u32 wakes)
{
	return err == -ENOBUFS ? READ_ONCE(rs->wait.wakes) != wakes : rdsx_sock_takes_any_send(rs);
}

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

	rdsx_count(send_queued);
	return len;
}
