/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_RDMA_H
#define RDSX_STRESS_RDMA_H

#include "io.h"

/* The memory that one buffer takes, with its alignment and guards. */
u64 rdma_slot_size(const struct options *opts);
int rdma_create(struct task *task);
void rdma_destroy(struct task *task);
bool rdma_is_read(const struct options *opts, u64 request);

/* The requester. Offering again after a refused send repeats no work. */
int rdma_offer(struct task *task, struct flow *flow, u64 request, struct cmsgs *cmsgs);
int rdma_offer_done(struct task *task, struct flow *flow, u64 request);

/* The responder. A request's buffer is busy until its last transfer has a status. */
bool rdma_busy(const struct task *task, const struct flow *flow, u64 request);
int rdma_transfer(struct task *task, struct flow *flow, u64 request, struct cmsgs *cmsgs);
void rdma_transfer_posted(struct task *task, struct flow *flow, u64 request);
/* Takes the status of a transfer or of an asynchronous send. */
int rdma_got_status(struct task *task, const struct rds_rdma_notify *status);

/* Checks the last transfers and frees cached regions, once nothing is in flight. */
int rdma_finish(struct task *task);

#endif
