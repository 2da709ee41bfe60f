/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_FLOW_H
#define RDSX_STRESS_FLOW_H

#include "task.h"

/* Sends the answers that are due, and new requests if @request. It never sleeps. */
int flows_send(struct task *task, bool request);
/* Takes and checks everything that is queued on the socket. It never sleeps. */
int flows_receive(struct task *task);

#endif
