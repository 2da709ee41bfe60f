// SPDX-License-Identifier: GPL-2.0-only
/* Notices: one for each RDMA operation, and each asynchronous or zero-copy send, until read. */
#include <linux/wait_bit.h>

#include "socket/ring/ring.h"

/* For an operation of @rs that is about to be queued. NULL if out of memory. */
struct rdsx_notice *rdsx_notice_create(struct rdsx_sock *rs, u64 token, bool wanted)
{
	struct rdsx_notice *notice = kmalloc(sizeof(*notice), GFP_KERNEL_ACCOUNT);

	if (!notice)
		return NULL;

	*notice = (struct rdsx_notice){
		.sender = rs,
		.token = token,
		.on_success = wanted,
		.on_error = wanted || READ_ONCE(rs->recverr),
	};
	sock_hold(&rs->sk);
	atomic_inc(&rs->nr_notices);
	return notice;
}

void rdsx_notice_free(struct rdsx_notice *notice)
{
	struct rdsx_sock *rs = notice->sender;

	if (notice->kind == RDSX_NOTICE_RING) {
		rdsx_ring_abandon(notice);
		return;
	}
	rdsx_memlock_pin_ended(notice);
	kfree(notice);
	if (atomic_dec_return(&rs->nr_notices) == RDSX_NOTICES_MAX - 1)
		rdsx_send_write_space(&rs->sk);
	sock_put(&rs->sk);
}

/* Queues a notice that has its status, or frees it if nobody wants it. Does not sleep. */
static void rdsx_notice_deliver(struct rdsx_notice *notice)
{
	bool wanted = notice->status == RDS_RDMA_SUCCESS ? notice->on_success : notice->on_error;
	struct rdsx_sock *rs = notice->sender;
	bool awaited = notice->awaited;

	rdsx_memlock_pin_ended(notice);
	/* Once it is queued a reader may free it, and with it the last hold on the socket. */
	rcu_read_lock();
	spin_lock_bh(&rs->inbox.lock);
	wanted &= !rs->inbox.closed;
	if (wanted)
		list_add_tail(&notice->node, &rs->inbox.notices[notice->kind]);
	spin_unlock_bh(&rs->inbox.lock);

	if (awaited && atomic_dec_and_test(&rs->cancelling)) {
		rs->sk.sk_state_change(&rs->sk);
		wake_up_var(rs);
	}
	if (wanted)
		rs->sk.sk_data_ready(&rs->sk);
	else
		rdsx_notice_free(notice);
	rcu_read_unlock();
}

/* For a notice that no conn has had. */
void rdsx_notice_deliver_now(struct rdsx_notice **notice, int status)
{
	(*notice)->status = status;
	rdsx_notice_deliver(*notice);
	*notice = NULL;
}

void rdsx_notices_deliver(struct list_head *notices)
{
	struct rdsx_notice *notice, *next;

	list_for_each_entry_safe(notice, next, notices, node)
		rdsx_notice_deliver(notice);
}

void rdsx_notices_free(struct list_head *notices)
{
	struct rdsx_notice *notice, *next;

	list_for_each_entry_safe(notice, next, notices, node)
		rdsx_notice_free(notice);
}

/* The last of up to @most notices. They are added only at the tail, so those keep their links. */
static struct list_head *rdsx_notices_last(struct rdsx_sock *rs, struct list_head *notices,
					   size_t most)
{
	struct list_head *last;

	spin_lock_bh(&rs->inbox.lock);
	for (last = notices; most && last->next != notices; most--)
		last = last->next;
	spin_unlock_bh(&rs->inbox.lock);
	return last;
}

static void rdsx_notices_consume(struct rdsx_sock *rs, struct list_head *notices,
				 struct list_head *last)
{
	LIST_HEAD(taken);

	spin_lock_bh(&rs->inbox.lock);
	list_cut_position(&taken, notices, last);
	spin_unlock_bh(&rs->inbox.lock);
	rdsx_notices_free(&taken);
}

/* On i386 it lacks the padding at the end. */
struct rdsx_compat_notify {
	compat_u64 user_token;
	s32 status;
};

/*
 * Gives the reader, who holds the read mutex, as many notices as fit. The first
 * is consumed even if none does, or a program that calls read() would spin.
 */
int rdsx_notices_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct list_head *notices = &rs->inbox.notices[RDSX_NOTICE_STATUS];
	struct rds_rdma_notify status;
	size_t len = sizeof(status);
	struct rdsx_notice *notice;
	struct list_head *last;
	int err = 0;

	if (rdsx_msg_is_compat(msg))
		len = sizeof(struct rdsx_compat_notify);
	last = rdsx_notices_last(rs, notices, rdsx_cmsg_room(msg, len) ?: 1);
	memset(&status, 0, sizeof(status));
	list_for_each_entry(notice, notices, node) {
		status.user_token = notice->token;
		status.status = notice->status;
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_STATUS, len, &status);
		if (err || &notice->node == last)
			break;
	}
	if (!err && !peek)
		rdsx_notices_consume(rs, notices, last);
	return err;
}

/* Likewise for zero-copy cookies, but they stay unless there is room. -EAGAIN if none is given. */
int rdsx_cookies_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct list_head *notices = &rs->inbox.notices[RDSX_NOTICE_COOKIE];
	struct rds_zcopy_cookies done = {};
	struct rdsx_notice *notice;
	struct list_head *last;
	int err;

	if (list_empty(notices) || !msg->msg_control || !rdsx_cmsg_room(msg, sizeof(done)))
		return -EAGAIN;
	last = rdsx_notices_last(rs, notices, RDS_MAX_ZCOOKIES);
	list_for_each_entry(notice, notices, node) {
		done.cookies[done.num++] = notice->token;
		if (&notice->node == last)
			break;
	}
	err = put_cmsg(msg, SOL_RDS, RDS_CMSG_ZCOPY_COMPLETION, sizeof(done), &done);
	if (!err && !peek)
		rdsx_notices_consume(rs, notices, last);
	return err;
}
