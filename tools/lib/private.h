/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the library's files share. It is all inline, so that librdsx.a gains no name. */
#ifndef LIBRDSX_PRIVATE_H
#define LIBRDSX_PRIVATE_H

#include <errno.h>
#include <string.h>

#include "librdsx.h"

static inline int set_rds_option(int fd, int name, const void *value, socklen_t len)
{
	return setsockopt(fd, SOL_RDS, name, value, len) ? -errno : 0;
}

static inline bool on_intree_module(int fd)
{
	struct rdsx_ring_params params;
	socklen_t len = sizeof(params);

	return getsockopt(fd, SOL_RDS, RDSX_RING_SETUP, &params, &len) && errno == ENOPROTOOPT;
}

/* No socket can be bound to it. */
#define DISCARD_PORT	1

static inline void addr_set_port(struct rdsx_addr *addr, uint16_t port)
{
	if (addr->sa.sa_family == AF_INET)
		addr->in.sin_port = htons(port);
	else
		addr->in6.sin6_port = htons(port);
}

static inline socklen_t addr_len(const struct rdsx_addr *addr)
{
	return addr->sa.sa_family == AF_INET ? sizeof(addr->in) : sizeof(addr->in6);
}

/* @ip is 16 bytes: IPv6, or mapped IPv4. */
static inline struct rdsx_addr addr_make(const void *ip, __be16 port, uint32_t scope)
{
	struct rdsx_addr addr;
	struct in6_addr v6;

	memset(&addr, 0, sizeof(addr));
	memcpy(&v6, ip, sizeof(v6));
	if (IN6_IS_ADDR_V4MAPPED(&v6)) {
		addr.in.sin_family = AF_INET;
		addr.in.sin_port = port;
		memcpy(&addr.in.sin_addr, &v6.s6_addr[12], sizeof(addr.in.sin_addr));
	} else {
		addr.in6.sin6_family = AF_INET6;
		addr.in6.sin6_port = port;
		addr.in6.sin6_addr = v6;
		addr.in6.sin6_scope_id = scope;
	}
	return addr;
}

#define ACCESS_FLAGS	(RDSX_READ_ONLY | RDSX_WRITE_ONLY)
#define REGION_FLAGS	(RDSX_USE_ONCE | RDSX_INVALIDATE | ACCESS_FLAGS)

static inline uint32_t region_flags(unsigned int flags)
{
	return (flags & RDSX_USE_ONCE ? RDS_RDMA_USE_ONCE : 0) |
	       (flags & RDSX_INVALIDATE ? RDS_RDMA_INVALIDATE : 0);
}

/* With both flags it is 0, which the kernel refuses. */
static inline uint32_t region_access(unsigned int flags)
{
	return (flags & RDSX_WRITE_ONLY ? 0 : RDSX_ACCESS_READ) |
	       (flags & RDSX_READ_ONLY ? 0 : RDSX_ACCESS_WRITE);
}

/* Fills in the rest of a zeroed @msg that has its event. */
static inline void msg_finish_event(struct rdsx_msg *msg)
{
	static const uint8_t no_peer[sizeof(msg->event.addr)];

	msg->kind = RDSX_MSG_EVENT;
	if (memcmp(msg->event.addr, no_peer, sizeof(no_peer)))
		msg->peer = addr_make(msg->event.addr, msg->event.port, msg->event.scope);
}

/* The body of any control message that the library sends. */
union send_args {
	uint64_t cookie;
	struct rdsx_get_mr_args map;
	struct rds_rdma_args rdma;
	struct rds_atomic_args atomic;
	struct rdsx_async_send async;
};

/* One sendmsg(). @args is a member of union send_args, or NULL for no control message. */
static inline int send_with(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
			    unsigned int flags, int type, const void *args, size_t args_len)
{
	union {
		char bytes[CMSG_SPACE(sizeof(union send_args))];
		struct cmsghdr head;
	} control;
	struct iovec payload = { (void *)buf, len };
	struct msghdr msg = {
		.msg_name = (void *)to,
		.msg_namelen = to ? addr_len(to) : 0,
		.msg_iov = &payload,
		.msg_iovlen = 1,
	};

	if (args) {
		msg.msg_control = &control;
		msg.msg_controllen = CMSG_SPACE(args_len);
		memset(&control, 0, msg.msg_controllen);
		control.head.cmsg_len = CMSG_LEN(args_len);
		control.head.cmsg_level = SOL_RDS;
		control.head.cmsg_type = type;
		memcpy(control.bytes + CMSG_LEN(0), args, args_len);
	}
	return sendmsg(fd, &msg, flags & RDSX_DONTWAIT ? MSG_DONTWAIT : 0) < 0 ? -errno : 0;
}

#endif
