// SPDX-License-Identifier: GPL-2.0-only
/* Notifiers: one for each RDMA operation, and each asynchronous or zero-copy send, until read. */
#include <linux/wait_bit.h>

#include "socket/charge.h"
#include "socket/memlock.h"
#include "socket/notifier.h"

static void rdsx_status_free(struct rdsx_notifier *notifier)
{
	struct rdsx_sock *rs = notifier->sender;

	rdsx_memlock_pin_ended(notifier);
	kfree(notifier);
	if (atomic_dec_return(&rs->nr_notifiers) == RDSX_NOTIFIERS_MAX - 1)
		rdsx_send_write_space(&rs->sk);
	sock_put(&rs->sk);
}

/*
 * Allocates a notifier, which holds @rs until its free method is called. If @wanted, success is
 * reported too. Sleeps. NULL if out of memory.
 */
struct rdsx_notifier *rdsx_notifier_create(struct rdsx_sock *rs, u64 token, bool wanted)
{
	struct rdsx_notifier *notifier = kmalloc(sizeof(*notifier), GFP_KERNEL_ACCOUNT);

	if (!notifier)
		return NULL;

	*notifier = (struct rdsx_notifier){
		.sender = rs,
		.free = rdsx_status_free,
		.token = token,
		.on_success = wanted,
		.on_error = wanted || READ_ONCE(rs->recverr),
	};
	sock_hold(&rs->sk);
	atomic_inc(&rs->nr_notifiers);
	return notifier;
}

/* Queues a notifier that has its status, or frees it if nobody wants it. Does not sleep. */
static void rdsx_notifier_deliver(struct rdsx_notifier *notifier)
{
	bool wanted = notifier->status == RDS_RDMA_SUCCESS ? notifier->on_success :
		      notifier->on_error;
	struct rdsx_sock *rs = notifier->sender;
	bool awaited = notifier->awaited;

	rdsx_memlock_pin_ended(notifier);
	/* Once it is queued a reader may free it, and with it the last hold on the socket. */
	rcu_read_lock();
	spin_lock_bh(&rs->inbox.lock);
	wanted &= !rs->inbox.closed;
	if (wanted)
		list_add_tail(&notifier->node, &rs->inbox.notifiers[notifier->kind]);
	spin_unlock_bh(&rs->inbox.lock);

	if (awaited && atomic_dec_and_test(&rs->sender.awaited)) {
		rs->sk.sk_state_change(&rs->sk);
		wake_up_var(rs);
	}
	if (wanted)
		rs->sk.sk_data_ready(&rs->sk);
	else
		notifier->free(notifier);
	rcu_read_unlock();
}

/* Delivers a notifier that no flow has had, with @status, and clears *@notifier. Does not sleep. */
void rdsx_notifier_deliver_now(struct rdsx_notifier **notifier, int status)
{
	(*notifier)->status = status;
	rdsx_notifier_deliver(*notifier);
	*notifier = NULL;
}

/* &rdsx_net_upcalls.notify. */
void rdsx_notifiers_deliver(struct list_head *notifiers)
{
	struct rdsx_notifier *notifier, *next;

	list_for_each_entry_safe(notifier, next, notifiers, node)
		rdsx_notifier_deliver(notifier);
}

/* Frees @notifiers without reporting them. The list head is left stale. Does not sleep. */
void rdsx_notifiers_free(struct list_head *notifiers)
{
	struct rdsx_notifier *notifier, *next;

	list_for_each_entry_safe(notifier, next, notifiers, node)
		notifier->free(notifier);
}

/* The last of up to @most notifiers. They are added only at the tail, so those keep their links. */
static struct list_head *rdsx_notifiers_last(struct rdsx_sock *rs, struct list_head *notifiers,
					     size_t most)
{
	struct list_head *last;

	spin_lock_bh(&rs->inbox.lock);
	for (last = notifiers; most && last->next != notifiers; most--)
		last = last->next;
	spin_unlock_bh(&rs->inbox.lock);
	return last;
}

static void rdsx_notifiers_consume(struct rdsx_sock *rs, struct list_head *notifiers,
				   struct list_head *last)
{
	LIST_HEAD(taken);

	spin_lock_bh(&rs->inbox.lock);
	list_cut_position(&taken, notifiers, last);
	spin_unlock_bh(&rs->inbox.lock);
	rdsx_notifiers_free(&taken);
}

/* On i386 it lacks the padding at the end. */
struct rdsx_compat_notify {
	compat_u64 user_token;
	s32 status;
};

/*
 * Gives the reader, who holds the read mutex, as many notifiers as fit. The first
 * is consumed even if none does, or a program that calls read() would spin.
 */
int rdsx_notifiers_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct list_head *notifiers = &rs->inbox.notifiers[RDSX_NOTIFIER_STATUS];
	struct rds_rdma_notify status;
	size_t len = sizeof(status);
	struct rdsx_notifier *notifier;
	struct list_head *last;
	int err = 0;

	if (rdsx_msg_is_compat(msg))
		len = sizeof(struct rdsx_compat_notify);
	last = rdsx_notifiers_last(rs, notifiers, rdsx_cmsg_room(msg, len) ?: 1);
	memset(&status, 0, sizeof(status));
	list_for_each_entry(notifier, notifiers, node) {
		status.user_token = notifier->token;
		status.status = notifier->status;
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_STATUS, len, &status);
		if (err || &notifier->node == last)
			break;
	}
	if (!err && !peek)
		rdsx_notifiers_consume(rs, notifiers, last);
	return err;
}

/*
 * Gives the reader, who holds the read mutex, the cookies of finished zero-copy sends. They stay
 * queued if there is no room. Returns -EAGAIN if it gives none.
 */
int rdsx_cookies_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct list_head *notifiers = &rs->inbox.notifiers[RDSX_NOTIFIER_COOKIE];
	struct rds_zcopy_cookies done = {};
	struct rdsx_notifier *notifier;
	struct list_head *last;
	int err;

	if (list_empty(notifiers) || !msg->msg_control || !rdsx_cmsg_room(msg, sizeof(done)))
		return -EAGAIN;
	last = rdsx_notifiers_last(rs, notifiers, RDS_MAX_ZCOOKIES);
	list_for_each_entry(notifier, notifiers, node) {
		done.cookies[done.num++] = notifier->token;
		if (&notifier->node == last)
			break;
	}
	err = put_cmsg(msg, SOL_RDS, RDS_CMSG_ZCOPY_COMPLETION, sizeof(done), &done);
	if (!err && !peek)
		rdsx_notifiers_consume(rs, notifiers, last);
	return err;
}
