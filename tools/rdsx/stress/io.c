// SPDX-License-Identifier: GPL-2.0-only
/* A task's sendmsg() and recvmsg(), with their control messages and congestion. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#include "error.h"
#include "ring.h"

void cmsgs_add(struct cmsgs *cmsgs, int type, const void *data, size_t len)
{
	struct cmsghdr head = {
		.cmsg_len = CMSG_LEN(len),
		.cmsg_level = SOL_RDS,
		.cmsg_type = type,
	};

	memcpy(cmsgs->buf + cmsgs->len, &head, sizeof(head));
	memcpy(cmsgs->buf + cmsgs->len + CMSG_LEN(0), data, len);
	cmsgs->len += CMSG_SPACE(len);
}

int io_rdma_error(const char *call)
{
	struct rlimit limit;
	int err = errno;

	if ((err == ENOMEM || err == EPERM) && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY)
		return error_set(STATUS_LOCAL,
				 "%s: %s; the memlock limit is %llu KiB: raise it with %s",
				 call, strerror(err), (u64)limit.rlim_cur >> 10,
				 "\"ulimit -l\", or in /etc/security/limits.conf");
	if (err == EMSGSIZE)
		return error_set(STATUS_LOCAL, "%s: -D is more than the module or adapter takes",
				 call);
	if (err == EOPNOTSUPP || err == ENODEV)
		return error_set(STATUS_LOCAL, "%s: the module does not offer it on this address",
				 call);
	return error_set(STATUS_LOCAL, "%s: %s", call, strerror(err));
}

static int io_send_refused(struct task *task, struct flow *flow, const struct cmsgs *cmsgs)
{
	if (errno == EAGAIN) {
		task->send_blocked = true;
		return 0;
	}
	if (errno == ENOBUFS) {
		flow->congested = true;
		return 0;
	}
	if (errno == EINVAL && task->run->opts.async && !cmsgs->transfer)
		return error_set(STATUS_LOCAL, "this RDS module does not offer --async");
	if (cmsgs->rdma)
		return io_rdma_error("send with RDMA");
	return error_set(STATUS_LOCAL, "cannot send: %m");
}

static int io_sendmsg(struct task *task, struct flow *flow, size_t len, struct cmsgs *cmsgs)
{
	static const struct oracle_async_send notify = { IO_ASYNC_TOKEN, ORACLE_SEND_NOTIFY_ME };
	struct iovec iov = { task->tx_buf, len };
	struct msghdr msg = {
		.msg_name = &flow->addr,
		.msg_namelen = addr_len(&flow->addr),
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = cmsgs->buf,
	};
	ssize_t sent;
	u64 start;

	if (task->run->opts.async && !cmsgs->transfer)
		cmsgs_add(cmsgs, ORACLE_CMSG_ASYNC_SEND, &notify, sizeof(notify));
	msg.msg_controllen = cmsgs->len;

	start = now_ns();
	sent = sendmsg(task->fd, &msg, 0);
	if (sent < 0)
		return io_send_refused(task, flow, cmsgs);
	if ((size_t)sent != len)
		return error_set(STATUS_DATA, "sendmsg took %zd bytes of %zu", sent, len);
	task_count(task, SEND_NS, now_ns() - start);
	return 1;
}

int io_send(struct task *task, struct flow *flow, size_t len, struct cmsgs *cmsgs)
{
	int sent = task->ring ? ring_send(task, flow, len, cmsgs) :
				io_sendmsg(task, flow, len, cmsgs);

	if (sent <= 0)
		return sent;
	task_count(task, DATAGRAMS_SENT, 1);
	task_count(task, BYTES_SENT, len);
	task->statuses_due += task->run->opts.async && !cmsgs->transfer;
	task->events++;
	return 1;
}

static void io_uncongest(struct task *task, u64 mask)
{
	for (u64 i = 0; i < task->run->opts.tasks; i++)
		if (mask & RDS_CONG_MONITOR_MASK(addr_port(&task->flows[i].addr)))
			task->flows[i].congested = false;
}

static void io_read_cmsg(struct task *task, struct cmsghdr *cmsg, struct arrival *arrival)
{
	u64 mask;

	switch (cmsg->cmsg_type) {
	case RDS_CMSG_RDMA_DEST:
		memcpy(&arrival->cookie, CMSG_DATA(cmsg), sizeof(arrival->cookie));
		arrival->has_cookie = true;
		break;
	case RDS_CMSG_RDMA_STATUS:
		memcpy(&arrival->status[arrival->statuses++], CMSG_DATA(cmsg),
		       sizeof(arrival->status[0]));
		break;
	case RDS_CMSG_CONG_UPDATE:
		memcpy(&mask, CMSG_DATA(cmsg), sizeof(mask));
		io_uncongest(task, mask);
		break;
	}
}

int io_receive(struct task *task, struct arrival *arrival)
{
	union {
		size_t align;
		char buf[ARRAY_SIZE(arrival->status) * CMSG_SPACE(sizeof(arrival->status[0]))];
	} control;
	struct iovec iov = { task->rx_buf, task->buf_size };
	struct msghdr msg = {
		.msg_name = &arrival->from,
		.msg_namelen = sizeof(arrival->from),
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = control.buf,
		.msg_controllen = sizeof(control.buf),
	};
	ssize_t len;

	memset(arrival, 0, offsetof(struct arrival, status));
	if (task->ring)
		return ring_receive(task, arrival);
	len = recvmsg(task->fd, &msg, MSG_TRUNC);
	if (len < 0)
		return errno == EAGAIN ? 0 : error_set(STATUS_LOCAL, "cannot receive: %m");
	arrival->len = len;
	for (struct cmsghdr *cmsg = CMSG_FIRSTHDR(&msg); cmsg; cmsg = CMSG_NXTHDR(&msg, cmsg))
		if (cmsg->cmsg_level == SOL_RDS)
			io_read_cmsg(task, cmsg, arrival);
	return 1;
}
