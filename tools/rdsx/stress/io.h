/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_IO_H
#define RDSX_STRESS_IO_H

#include "abi.h"
#include "task.h"

/* The control messages of one send. All zeros is none. */
struct cmsgs {
	size_t len;
	bool rdma;		/* pins memory */
	bool transfer;		/* holds a READ or a WRITE */
	union {
		size_t align;
		char buf[CMSG_SPACE(sizeof(struct rds_rdma_args)) +
			 CMSG_SPACE(sizeof(struct oracle_async_send))];
	};
};

/* One result of recvmsg(): a datagram in task->rx_buf, statuses, or neither. */
struct arrival {
	union addr from;	/* unset if there is no datagram */
	size_t len;		/* as sent, even if the buffer was shorter */
	bool has_cookie;
	u64 cookie;
	unsigned int statuses;
	struct rds_rdma_notify status[16];
};

#define IO_ASYNC_TOKEN	UINT64_MAX

void cmsgs_add(struct cmsgs *cmsgs, int type, const void *data, size_t len);
/* Both return 1 when done, 0 if they would have to wait, or -1. */
int io_send(struct task *task, struct flow *flow, size_t len, struct cmsgs *cmsgs);
int io_receive(struct task *task, struct arrival *arrival);
/* Explains errno after a call that pins memory. */
int io_rdma_error(const char *call);

#endif
