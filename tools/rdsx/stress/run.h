/* SPDX-License-Identifier: GPL-2.0-only */
/* What the main thread and the tasks of one side share. */
#ifndef RDSX_STRESS_RUN_H
#define RDSX_STRESS_RUN_H

#include <stdatomic.h>

#include "addr.h"
#include "options.h"

enum phase {
	PHASE_RUN,	/* make requests and answer the peer's */
	PHASE_DRAIN,	/* only answer */
	PHASE_FINISH,	/* nothing is in flight: collect the last statuses and return */
};

/* Constant while tasks run, but for the atomics. */
struct run {
	struct options opts;
	bool active;
	u32 id;			/* tells this run's datagrams from an earlier one's */
	union addr local, peer;
	u16 local_port;		/* for the greeting; the tasks' ports follow */
	u16 peer_port;
	struct task *tasks;
	int event_fd;		/* a task has drained or returned */

	atomic_uint phase;	/* enum phase */
	atomic_uint drained;	/* tasks whose requests are all answered */
	atomic_uint returned;
};

#endif
