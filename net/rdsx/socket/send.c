// SPDX-License-Identifier: GPL-2.0-only
/* sendmsg, and the charge that a socket's messages put on it. */
#include <linux/sched/signal.h>

#include "socket/cmsg.h"

/* write() adds MSG_EOR, sendmmsg() MSG_BATCH, and io_uring MSG_NOSIGNAL. */
#define RDSX_SEND_FLAGS \
	(MSG_DONTWAIT | MSG_ZEROCOPY | MSG_EOR | MSG_BATCH | MSG_NOSIGNAL | MSG_CMSG_COMPAT)

void rdsx_send_write_space(struct sock *sk)
{
	struct socket_wq *wq;

	rcu_read_lock();
	wq = rcu_dereference(sk->sk_wq);
	if (skwq_has_sleeper(wq))
		wake_up_interruptible_poll(&wq->wait, EPOLLOUT | EPOLLWRNORM);
	sk_wake_async(sk, SOCK_WAKE_SPACE, POLL_OUT);
	rcu_read_unlock();
}

/* Returns the new total. */
static u32 rdsx_send_charge(struct rdsx_sock *rs, u32 charge)
{
	u32 total = atomic_add_return(charge, &rs->send_charge);

	if (total == charge)
		sock_hold(&rs->sk);
	return total;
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
	if (!left)
		sock_put(&rs->sk);
	rcu_read_unlock();
}

void rdsx_send_finished(struct list_head *messages)
{
	struct rdsx_message *message;
	struct rdsx_sock *rs = NULL;
	u32 charge = 0;

	list_for_each_entry(message, messages, node) {
		if (!message->sender)
			continue;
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

static void rdsx_send_drop_conn(struct rdsx_sock *rs)
{
	rdsx_send_end_batch(rs);
	if (rs->conn)
		rdsx_conn_put(rs->conn);
	rs->conn = NULL;
}

/* What has been accepted still goes, for a while. */
void rdsx_send_close(struct rdsx_sock *rs)
{
	rdsx_send_drop_conn(rs);
	if (atomic_read(&rs->send_charge))
		rdsx_send_uncharge(rs, rdsx_local_orphan(rs->local, rs));
}

static int rdsx_send_destination(struct rdsx_sock *rs, const struct msghdr *msg,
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
	if (!rs->local)
		return -ENOTCONN;

	from = &rs->local->addr;
	if (ipv6_addr_v4mapped(&to->ip) != ipv6_addr_v4mapped(&from->ip))
		return -EOPNOTSUPP;
	if (to->scope && from->scope && to->scope != from->scope)
		return -EINVAL;
	to->scope = to->scope ?: from->scope;
	return 0;
}

/* Makes rs->conn the conn to @to. */
static int rdsx_send_route(struct rdsx_sock *rs, const struct rdsx_addr *to)
{
	struct rdsx_conn *conn = rs->conn;
	struct rdsx_conn_name name;

	if (likely(conn && ipv6_addr_equal(&conn->name.peer, &to->ip) &&
		   conn->name.scope == to->scope))
		return 0;

	if (rs->transport == RDSX_TRANS_LOOPBACK && !rdsx_addr_is_local(sock_net(&rs->sk), to))
		return -ENETUNREACH;
	name = (struct rdsx_conn_name){ rs->local->addr.ip, to->ip, to->scope, rs->tos };
	conn = rdsx_conn_get(rs->local, &name);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	rdsx_send_drop_conn(rs);
	rs->conn = conn;
	return 0;
}

/* Returns 0, -ENOBUFS if the port is congested, or -EAGAIN if the buffer is full. */
static int rdsx_send_admit(struct rdsx_sock *rs, u16 port, bool may_sleep)
{
	if (unlikely(rdsx_conn_congested(rs->conn, port)) && rdsx_port_watch(rs, port, may_sleep)) {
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

/* Consumes @errand, which may be NULL, if it succeeds. */
static int rdsx_send_queue(struct rdsx_sock *rs, struct msghdr *msg,
			   const struct rdsx_envelope *envelope, struct rdsx_errand *errand)
{
	struct rdsx_message *message;

	message = rdsx_message_from_iter(&rs->conn->pool, &msg->msg_iter, envelope->len);
	if (IS_ERR(message))
		return PTR_ERR(message);

	message->envelope = *envelope;
	message->sender = rs;
	if (errand)
		rdsx_message_add_errand(message, errand);
	if (rdsx_send_charge(rs, message->charge) >= rdsx_send_limit(rs) / 2)
		message->ack_now = true;
	rs->batching = msg->msg_flags & MSG_BATCH;
	rdsx_conn_send(rs->conn, message, rs->batching);
	return 0;
}

/* To the socket's own address the CPU does the RDMA, and everything is over on return. */
static int rdsx_send_loopback_errand(struct rdsx_sock *rs, struct msghdr *msg,
				     struct rdsx_envelope *envelope, struct rdsx_cmsgs *cmsgs)
{
	struct rdsx_datagram *datagram = rdsx_datagram_from_iter(envelope, &msg->msg_iter);
	struct rdsx_errand *errand = cmsgs->errand;
	int status = RDS_RDMA_SUCCESS;
	struct rdsx_op *op;

	if (IS_ERR(datagram))
		return PTR_ERR(datagram);

	rdsx_errand_count(errand);
	for (op = errand->ops; op < errand->ops + errand->nr_ops; op++) {
		op->transfer.state = RDSX_TRANSFER_DONE;
		if (!status && !rdsx_transfer_in_software(cmsgs->pool, &op->transfer))
			status = RDS_RDMA_REMOTE_ERROR;
		if (status)
			rdsx_count(rdma_failed);
		rdsx_notice_deliver_now(&op->notice, status);
	}

	if (status || (envelope->options & RDSX_ENVELOPE_SILENT))
		rdsx_datagram_free(datagram);
	else
		rdsx_loopback_send(rs->conn, datagram);
	if (errand->sent)
		rdsx_notice_deliver_now(&errand->sent, status);
	return 0;
}

static int rdsx_send_loopback(struct rdsx_sock *rs, struct msghdr *msg,
			      const struct rdsx_envelope *envelope)
{
	struct rdsx_datagram *datagram = rdsx_datagram_from_iter(envelope, &msg->msg_iter);

	if (!IS_ERR(datagram))
		rdsx_loopback_send(rs->conn, datagram);
	return PTR_ERR_OR_ZERO(datagram);
}

static int rdsx_send_plain(struct rdsx_sock *rs, struct msghdr *msg,
			   const struct rdsx_envelope *envelope)
{
	if (rs->conn->loopback)
		return rdsx_send_loopback(rs, msg, envelope);
	return rdsx_send_queue(rs, msg, envelope, NULL);
}

static int rdsx_send_with_cmsgs(struct rdsx_sock *rs, struct msghdr *msg,
				struct rdsx_envelope *envelope, struct rdsx_cmsgs *cmsgs)
{
	int err;

	/* A registration sleeps. */
	if (cmsgs->map)
		rdsx_send_end_batch(rs);

	err = rdsx_cmsgs_prepare(rs, cmsgs, envelope);
	if (err)
		goto finish;

	if (!cmsgs->errand) {
		err = rdsx_send_plain(rs, msg, envelope);
	} else if (rs->conn->loopback) {
		err = rdsx_send_loopback_errand(rs, msg, envelope, cmsgs);
	} else {
		err = rdsx_send_queue(rs, msg, envelope, cmsgs->errand);
		if (!err)
			cmsgs->errand = NULL;
	}
finish:
	rdsx_cmsgs_finish(rs, cmsgs, !err);
	return err;
}

/* One attempt, under the socket's mutex. */
static int rdsx_send_try(struct rdsx_sock *rs, struct msghdr *msg, size_t len, bool may_sleep)
{
	struct rdsx_envelope envelope = { .len = len, .from_port = rs->port };
	struct rdsx_cmsgs cmsgs;
	struct rdsx_addr to;
	int err;

	err = rdsx_send_destination(rs, msg, &to, &envelope.to_port);
	if (unlikely(err))
		return err;
	if (unlikely(len > RDSX_MAX_DATAGRAM || len > rdsx_send_limit(rs)))
		return -EMSGSIZE;
	if (unlikely((msg->msg_flags & MSG_ZEROCOPY) && sock_flag(&rs->sk, SOCK_ZEROCOPY)))
		return -EOPNOTSUPP;

	cmsgs.any = false;
	if (msg->msg_controllen)
		err = rdsx_cmsgs_parse(rs, msg, &cmsgs);
	err = err ?: rdsx_send_route(rs, &to) ?: rdsx_send_admit(rs, envelope.to_port, may_sleep);
	if (unlikely(err))
		return err;

	if (cmsgs.any)
		return rdsx_send_with_cmsgs(rs, msg, &envelope, &cmsgs);
	return rdsx_send_plain(rs, msg, &envelope);
}

/* Whether what made rdsx_send_admit() return @err may have passed. */
static bool rdsx_send_may_retry(const struct rdsx_sock *rs, int err, u32 wakes)
{
	return err == -ENOBUFS ? READ_ONCE(rs->wait.wakes) != wakes : rdsx_sock_writable(rs);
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
	rdsx_count_add(copy_from_user, len);
	return len;
}
