// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Sending a datagram. */
#include "private.h"

int rdsx_send(int fd, const struct rdsx_addr *to, const void *buf, size_t len, unsigned int flags)
{
	if (flags & ~RDSX_DONTWAIT)
		return -EINVAL;
	return send_with(fd, to, buf, len, flags, 0, NULL, 0);
}

int rdsx_send_acked(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		    uint64_t token, unsigned int flags)
{
	struct rdsx_async_send args = { .user_token = token, .flags = RDSX_SEND_NOTIFY_ME };

	if (flags & ~RDSX_DONTWAIT)
		return -EINVAL;
	return send_with(fd, to, buf, len, flags, RDSX_CMSG_ASYNC_SEND, &args, sizeof(args));
}

int rdsx_send_cookie(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		     uint64_t cookie, unsigned int flags)
{
	if (flags & ~RDSX_DONTWAIT)
		return -EINVAL;
	return send_with(fd, to, buf, len, flags, RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie));
}
