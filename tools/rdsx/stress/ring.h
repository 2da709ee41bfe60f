/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls of io.h, through the shared ring. */
#ifndef RDSX_STRESS_RING_H
#define RDSX_STRESS_RING_H

#include "io.h"

/* Takes over task->tx_buf and task->rx_buf. Call ring_destroy() even if it fails. */
int ring_create(struct task *task);
void ring_destroy(struct task *task);
int ring_send(struct task *task, struct flow *flow, size_t len, const struct cmsgs *cmsgs);
int ring_receive(struct task *task, struct arrival *arrival);
/* Submits what ring_send() has queued. */
int ring_flush(struct task *task);

#endif
