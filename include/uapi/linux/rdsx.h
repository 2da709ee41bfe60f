/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
/* What rdsx adds to linux/rds.h. Documentation/socket-interface.md describes it. */
#ifndef _UAPI_LINUX_RDSX_H
#define _UAPI_LINUX_RDSX_H

#include <linux/rds.h>

/* Calls of Oracle's kernels, under their numbers. */

/* Options at SOL_RDS. The first shares its number with SO_RDS_TRANSPORT; the length decides. */
#define RDSX_CONN_RESET			8
#define RDSX_CONN_RESET6		11
#define RDSX_INQ			12

#define RDSX_INFO_CONN_PATHS		10020
#define RDSX_INFO_CONN_PATHS6		10021

/* Received with each datagram under RDSX_INQ: an int, the bytes still unread. */
#define RDSX_CMSG_INQ			12

/* Sent with a datagram, to get an RDS_CMSG_RDMA_STATUS when the peer has it or it fails. */
#define RDSX_CMSG_ASYNC_SEND		10
#define RDSX_SEND_NOTIFY_ME		0x100

struct rdsx_async_send {
	__u64		user_token;
	__u64		flags;	/* other bits are ignored */
};

struct rdsx_conn_reset {
	__u8		tos;
	__u8		pad[3];
	__be32		src;
	__be32		dst;	/* 0: every connection of @src */
};

struct rdsx_conn_reset6 {
	__u8		tos;
	__u8		pad[3];
	struct in6_addr	src;
	struct in6_addr	dst;	/* ::, or 0.0.0.0 mapped: every connection of @src */
};

#endif
