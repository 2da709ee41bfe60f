// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "testlib.h"

union control {
	struct cmsghdr head;
	char buf[CMSG_SPACE(sizeof(struct rds_zcopy_cookies))];
};

ssize_t send_zerocopy(int fd, struct iovec *iov, size_t count, struct addr to, uint32_t cookie)
{
	union control control = {
		.head.cmsg_len = CMSG_LEN(sizeof(cookie)),
		.head.cmsg_level = SOL_RDS,
		.head.cmsg_type = RDS_CMSG_ZCOPY_COOKIE,
	};
	struct msghdr msg = {
		.msg_name = &to.sa,
		.msg_namelen = to.len,
		.msg_iov = iov,
		.msg_iovlen = count,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(sizeof(cookie)),
	};

	memcpy(control.buf + CMSG_LEN(0), &cookie, sizeof(cookie));
	return sendmsg(fd, &msg, MSG_ZEROCOPY | MSG_DONTWAIT);
}

ssize_t receive_cookies(int fd, void *buf, size_t len, struct addr *from,
			struct rds_zcopy_cookies *done)
{
	struct iovec iov = { buf, len };
	union control control;
	struct msghdr msg = {
		.msg_name = &from->sa,
		.msg_namelen = sizeof(from->in6),
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t got = recvmsg(fd, &msg, MSG_DONTWAIT | MSG_TRUNC);

	from->len = msg.msg_namelen;
	done->num = 0;
	if (got >= 0 && msg.msg_controllen) {
		CHECK_EQ(control.head.cmsg_type, RDS_CMSG_ZCOPY_COMPLETION);
		CHECK_EQ(control.head.cmsg_len, CMSG_LEN(sizeof(*done)));
		memcpy(done, control.buf + CMSG_LEN(0), sizeof(*done));
		CHECK(done->num && done->num <= RDS_MAX_ZCOOKIES);
	}
	return got;
}
