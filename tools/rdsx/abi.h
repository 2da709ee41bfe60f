/* SPDX-License-Identifier: GPL-2.0-only */
/* linux/rds.h, and the calls from Oracle's RDS that it lacks. */
#ifndef RDSX_ABI_H
#define RDSX_ABI_H

#include <netinet/in.h>
#include <linux/rds.h>
#include <linux/sockios.h>

#include "rdsx.h"

#define ORACLE_CONN_RESET	8
#define ORACLE_CONN_RESET6	11
#define ORACLE_CMSG_ASYNC_SEND	10
#define ORACLE_SEND_NOTIFY_ME	0x100

struct oracle_reset {
	u8 tos;
	struct in_addr src;
	struct in_addr dst;
};

struct oracle_reset6 {
	u8 tos;
	struct in6_addr src;
	struct in6_addr dst;
};

struct oracle_async_send {
	u64 user_token;
	u64 flags;
};

#endif
