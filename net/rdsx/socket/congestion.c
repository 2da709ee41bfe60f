// SPDX-License-Identifier: GPL-2.0-only
/*
 * Senders that have met a congested port.
 *
 * A sender registers under the waiters' lock and then tests the port again.
 * Whoever clears a port does so first and then takes that lock. So one of the
 * two always sees the other, and no wake-up is lost.
 */
#include "socket/congestion.h"

/*
 * Asks to hear when @port clears: to be woken if about to @sleep, and otherwise through poll. The
 * caller must then test the port again. Does not sleep.
 */
void rdsx_port_watch(struct rdsx_sock *rs, u16 port, bool sleep)
{
	u64 *groups = sleep ? &rs->wait.blocked : &rs->wait.refused;
	struct rdsx_net *net = rdsx_sock_net(rs);

	spin_lock_bh(&net->sockets.waiters_lock);
	WRITE_ONCE(*groups, *groups | RDS_CONG_MONITOR_MASK(port));
	if (list_empty(&rs->wait.node))
		list_add_tail(&rs->wait.node, &net->sockets.waiters);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

static void rdsx_port_wait_wake(struct rdsx_sock *rs, u64 groups)
{
	struct rdsx_port_wait *wait = &rs->wait;
	u64 refused = wait->refused & groups;
	u64 blocked = wait->blocked & groups;

	if (!refused && !blocked)
		return;

	if (wait->monitor) {
		WRITE_ONCE(wait->cleared, wait->cleared | refused);
	} else if (refused) {
		WRITE_ONCE(wait->retry_polled, false);
		WRITE_ONCE(wait->retry, true);
	}
	WRITE_ONCE(wait->refused, wait->refused & ~groups);
	WRITE_ONCE(wait->blocked, wait->blocked & ~groups);
	WRITE_ONCE(wait->wakes, wait->wakes + 1);
	if (!wait->refused && !wait->blocked)
		list_del_init(&wait->node);

	/* This wakes every kind of waiter. */
	rs->sk.sk_state_change(&rs->sk);
}

/* &rdsx_net_upcalls.ports_cleared. Takes the waiters' lock. */
void rdsx_ports_cleared(struct rdsx_net *net, u64 groups)
{
	struct rdsx_sock *rs, *next;

	spin_lock_bh(&net->sockets.waiters_lock);
	list_for_each_entry_safe(rs, next, &net->sockets.waiters, wait.node)
		rdsx_port_wait_wake(rs, groups);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/* Wakes @rs as if every port that it waits for had cleared. Takes the waiters' lock. */
void rdsx_port_wait_wake_all(struct rdsx_sock *rs)
{
	struct rdsx_net *net = rdsx_sock_net(rs);

	spin_lock_bh(&net->sockets.waiters_lock);
	rdsx_port_wait_wake(rs, U64_MAX);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/* Sets RDS_CONG_MONITOR. Turning it off drops pending updates. Takes the waiters' lock. */
void rdsx_port_wait_set_monitor(struct rdsx_sock *rs, bool on)
{
	struct rdsx_net *net = rdsx_sock_net(rs);
	struct rdsx_port_wait *wait = &rs->wait;

	spin_lock_bh(&net->sockets.waiters_lock);
	if (wait->monitor && !on) {
		WRITE_ONCE(wait->refused, 0);
		WRITE_ONCE(wait->cleared, 0);
	}
	wait->monitor = on;
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/*
 * Puts RDS_CMSG_CONG_UPDATE in @msg. The update stays pending if that fails, or on a @peek. Under
 * the read mutex; may sleep.
 */
int rdsx_port_wait_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct rdsx_net *net = rdsx_sock_net(rs);
	u64 groups;
	int err;

	spin_lock_bh(&net->sockets.waiters_lock);
	groups = rs->wait.cleared;
	if (!peek)
		WRITE_ONCE(rs->wait.cleared, 0);
	spin_unlock_bh(&net->sockets.waiters_lock);

	err = put_cmsg(msg, SOL_RDS, RDS_CMSG_CONG_UPDATE, sizeof(groups), &groups);
	if (err) {
		spin_lock_bh(&net->sockets.waiters_lock);
		WRITE_ONCE(rs->wait.cleared, rs->wait.cleared | groups);
		spin_unlock_bh(&net->sockets.waiters_lock);
	}
	return err;
}

/* Stops poll from reporting a cleared port, once it has done so. Takes the waiters' lock. */
void rdsx_port_wait_end_retry(struct rdsx_sock *rs)
{
	struct rdsx_net *net = rdsx_sock_net(rs);

	spin_lock_bh(&net->sockets.waiters_lock);
	if (READ_ONCE(rs->wait.retry_polled))
		WRITE_ONCE(rs->wait.retry, false);
	WRITE_ONCE(rs->wait.retry_polled, false);
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/* For release: takes @rs off the list of congestion waiters. Takes the waiters' lock. */
void rdsx_port_wait_close(struct rdsx_sock *rs)
{
	struct rdsx_net *net = rdsx_sock_net(rs);

	spin_lock_bh(&net->sockets.waiters_lock);
	list_del_init(&rs->wait.node);
	spin_unlock_bh(&net->sockets.waiters_lock);
}
