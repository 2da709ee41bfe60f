// SPDX-License-Identifier: GPL-2.0-only
/* Notices: one for each RDMA operation and asynchronous send, from sendmsg until it is read. */
#include "socket/socket.h"

/* For an operation of @rs that is about to be queued. NULL if out of memory. */
struct rdsx_notice *rdsx_notice_create(struct rdsx_sock *rs, u64 token, bool wanted)
{
	struct rdsx_notice *notice = kmalloc(sizeof(*notice), GFP_KERNEL);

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

	/* Once it is queued a reader may free it, and with it the last hold on the socket. */
	rcu_read_lock();
	spin_lock_bh(&rs->inbox.lock);
	wanted &= !rs->inbox.closed;
	if (wanted)
		list_add_tail(&notice->node, &rs->inbox.notices);
	spin_unlock_bh(&rs->inbox.lock);

	if (awaited && atomic_dec_and_test(&rs->cancelling))
		rs->sk.sk_state_change(&rs->sk);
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

/*
 * Gives the reader, who holds the read mutex, as many notices as fit. The first
 * is consumed even if none does, or a program that calls read() would spin.
 */
int rdsx_notices_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rds_rdma_notify status;
	struct rdsx_notice *notice;
	struct list_head *last;
	LIST_HEAD(taken);
	size_t room;
	int err = 0;

	/* Notices are added only at the tail, so those up to @last keep their links. */
	room = max_t(size_t, msg->msg_controllen / CMSG_SPACE(sizeof(status)), 1);
	spin_lock_bh(&inbox->lock);
	for (last = &inbox->notices; room && last->next != &inbox->notices; room--)
		last = last->next;
	spin_unlock_bh(&inbox->lock);

	memset(&status, 0, sizeof(status));
	list_for_each_entry(notice, &inbox->notices, node) {
		status.user_token = notice->token;
		status.status = notice->status;
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_STATUS, sizeof(status), &status);
		if (err || &notice->node == last)
			break;
	}
	if (err || peek)
		return err;

	spin_lock_bh(&inbox->lock);
	list_cut_position(&taken, &inbox->notices, last);
	spin_unlock_bh(&inbox->lock);
	rdsx_notices_free(&taken);
	return 0;
}
