/* SPDX-License-Identifier: GPL-2.0-only */
/* The control messages of a send. */
#ifndef _RDSX_CMSG_H
#define _RDSX_CMSG_H

#include "socket/sock.h"

/**
 * struct rdsx_cmsgs - what a sendmsg asked for, and then what that was made into
 * @any: there was a cmsg at level SOL_RDS
 * @rdma: the body of RDS_CMSG_RDMA_ARGS
 * @atomic: the body of one of the four atomic cmsgs
 * @map: the body of RDS_CMSG_RDMA_MAP, or the start of that of RDSX_CMSG_RDMA_MAP
 * @dest: the body of RDS_CMSG_RDMA_DEST
 * @async: the body of RDSX_CMSG_ASYNC_SEND
 * @zerocopy: the body of RDS_CMSG_ZCOPY_COOKIE
 * @atomic_type: the cmsg type of @atomic
 * @access: what peers may do with the region of @map
 * @limits: for @rdma and @atomic
 * @req: for the message. Clear it once something has taken it
 * @cookie: the notifier for @zerocopy, unless @req has it
 * @umem_offset: where in the payload the tx_req's umem begins
 * @mapped: the cookie of the region that @map made, if it did
 *
 * The bodies lie in the kernel's copy of the control buffer, and are NULL if absent.
 */
struct rdsx_cmsgs {
	bool any;
	const struct rds_rdma_args *rdma;
	const struct rds_atomic_args *atomic;
	const struct rds_get_mr_args *map;
	const rds_rdma_cookie_t *dest;
	const struct rdsx_async_send *async;
	const u32 *zerocopy;
	int atomic_type;
	u8 access;

	struct rdsx_mr_limits limits;
	struct rdsx_tx_req *req;
	struct rdsx_notifier *cookie;
	u32 umem_offset;
	u64 mapped;
};

int rdsx_cmsgs_parse(struct rdsx_sock *rs, struct msghdr *msg, struct rdsx_cmsgs *cmsgs);
int rdsx_cmsgs_prepare(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
		       struct rdsx_envelope *envelope);
int rdsx_cmsgs_need_req(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs);
void rdsx_cmsgs_finish(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs, bool sent);

/* zerocopy.c */
int rdsx_zerocopy_prepare(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
			  const struct iov_iter *payload);

#endif
