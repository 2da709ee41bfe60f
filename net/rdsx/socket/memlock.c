// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting for RLIMIT_MEMLOCK. The pages of an RDMA operation or a zero-copy send are pinned only
 * until it ends. A call that finds the limit reached while its process has such pins waits for
 * one to end, as it would for room in the send buffer.
 */
#include "socket/charge.h"
#include "socket/memlock.h"

/*
 * Makes @rs unwritable until some pin ends, and returns true, if the current process has one that
 * will. Either way the caller must try once more, since the last may have ended just now. Sleeps.
 */
bool rdsx_memlock_watch(struct rdsx_sock *rs)
{
	struct rdsx_net *net = rdsx_sock_net(rs);
	const struct rdsx_sock *other;
	bool expected = false;

	spin_lock_bh(&net->sockets.waiters_lock);
	if (list_empty(&rs->pin_waiter))
		list_add_tail(&rs->pin_waiter, &net->sockets.pin_waiters);
	spin_unlock_bh(&net->sockets.waiters_lock);
	smp_mb(); /* pairs with rdsx_memlock_pin_ended() */

	mutex_lock(&net->sockets.mutex);
	list_for_each_entry(other, &net->sockets.all, net_entry)
		expected |= READ_ONCE(other->pinner) == current->mm && atomic_read(&other->nr_pins);
	mutex_unlock(&net->sockets.mutex);

	if (!expected)
		rdsx_memlock_unwatch(rs);
	return expected;
}

static void rdsx_memlock_wake(struct rdsx_sock *rs)
{
	list_del_init(&rs->pin_waiter);
	rdsx_send_write_space(&rs->sk);
}

/* Ends any wait of @rs for RLIMIT_MEMLOCK, and wakes its writers. Takes the waiters' lock. */
void rdsx_memlock_unwatch(struct rdsx_sock *rs)
{
	struct rdsx_net *net = rdsx_sock_net(rs);

	spin_lock_bh(&net->sockets.waiters_lock);
	rdsx_memlock_wake(rs);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/* Counts a pin of the current process that ends with @notifier. Under the socket's mutex. */
void rdsx_memlock_pin_begun(struct rdsx_sock *rs, struct rdsx_notifier *notifier)
{
	notifier->ends_pin = true;
	WRITE_ONCE(rs->pinner, current->mm);
	atomic_inc(&rs->nr_pins);
}

/*
 * Stops counting the pin of @notifier, if any, and wakes the sockets that wait for RLIMIT_MEMLOCK.
 * Does not sleep.
 */
void rdsx_memlock_pin_ended(struct rdsx_notifier *notifier)
{
	struct rdsx_sock *rs = notifier->sender, *waiter, *next;
	struct rdsx_net *net = rdsx_sock_net(rs);

	if (!notifier->ends_pin)
		return;
	notifier->ends_pin = false;
	atomic_dec(&rs->nr_pins);
	smp_mb__after_atomic(); /* pairs with rdsx_memlock_watch() */
	if (likely(list_empty(&net->sockets.pin_waiters)))
		return;

	spin_lock_bh(&net->sockets.waiters_lock);
	list_for_each_entry_safe(waiter, next, &net->sockets.pin_waiters, pin_waiter)
		rdsx_memlock_wake(waiter);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/*
 * Stops counting the pins of a deferred @req, which may never end, so that no sender waits for
 * them. Under the flow's lock.
 */
void rdsx_memlock_expect_nothing(struct rdsx_tx_req *req)
{
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		if (op->notifier)
			rdsx_memlock_pin_ended(op->notifier);
	}
	if (req->returned)
		rdsx_memlock_pin_ended(req->returned);
}
