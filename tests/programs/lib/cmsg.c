// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "testlib.h"

union control {
	struct cmsghdr head;
	char buf[CMSG_SPACE(sizeof(struct rds_atomic_args))];
};

ssize_t send_with_cmsg(int fd, const void *buf, size_t len, struct addr to, int type,
		       const void *data, size_t data_len)
{
	struct iovec iov = { (void *)buf, len };
	union control control = {
		.head.cmsg_len = CMSG_LEN(data_len),
		.head.cmsg_level = SOL_RDS,
		.head.cmsg_type = type,
	};
	struct msghdr msg = {
		.msg_name = &to.sa,
		.msg_namelen = to.len,
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(data_len),
	};

	CHECK(CMSG_SPACE(data_len) <= sizeof(control));
	memcpy(control.buf + CMSG_LEN(0), data, data_len);
	return sendmsg(fd, &msg, MSG_DONTWAIT);
}

ssize_t send_with_rdma(int fd, const void *buf, size_t buf_len, struct addr to, bool write,
		       uint64_t cookie, void *local, size_t len, uint64_t token)
{
	struct rds_iovec range = { (uintptr_t)local, len };
	struct rds_rdma_args args = {
		.cookie = cookie,
		.remote_vec.bytes = len,
		.local_vec_addr = (uintptr_t)&range,
		.nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME | (write ? RDS_RDMA_READWRITE : 0),
		.user_token = token,
	};

	return send_with_cmsg(fd, buf, buf_len, to, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
}

/* There is room for one event, and so for only one status. */
struct arrival receive_with_cmsg(int fd, void *buf, size_t len)
{
	struct iovec iov = { buf, len };
	struct arrival arrival = {};
	union control control;
	struct msghdr msg = {
		.msg_name = &arrival.from.sa,
		.msg_namelen = sizeof(arrival.from.in6),
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(sizeof(arrival.event)),
	};

	arrival.len = recvmsg(fd, &msg, MSG_DONTWAIT | MSG_TRUNC);
	if (arrival.len < 0)
		return arrival;
	arrival.from.len = msg.msg_namelen;
	if (msg.msg_controllen) {
		arrival.cmsg_type = control.head.cmsg_type;
		memcpy(&arrival.event, control.buf + CMSG_LEN(0),
		       control.head.cmsg_len - CMSG_LEN(0));
	}
	return arrival;
}
