// SPDX-License-Identifier: GPL-2.0-only
/* Lifting the charge that a socket's messages put on its send buffer. */
#include <linux/wait_bit.h>

#include "socket/charge.h"

/* &sock.sk_write_space: wakes those who wait for room in the send buffer. Does not sleep. */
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

/*
 * Returns @charge to the send buffer of @rs, and wakes its waiters. May drop the last reference to
 * @rs. Does not sleep.
 */
void rdsx_send_uncharge(struct rdsx_sock *rs, u32 charge)
{
	u32 limit, left;

	if (!charge)
		return;

	/* After the subtraction another CPU may drop the last reference; RCU keeps the socket. */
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
