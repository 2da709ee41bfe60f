/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_REPORT_H
#define RDSX_STRESS_REPORT_H

#include "task.h"

/* The tasks' counters and the node's CPU time at one moment. */
struct sample {
	u64 at;
	u64 cpu_busy, cpu_total;
	u64 counters[COUNTERS];
};

struct report {
	const struct run *run;
	bool started;
	struct sample first, last;
};

void report_start(struct report *report);
/* Prints a row for the time since the last one, and the progress line on a terminal. */
void report_tick(struct report *report);
/* Takes the final sample, once the tasks have returned. */
void report_stop(struct report *report);
/* Prints the summary, also for a run that failed or never started. */
void report_summary(const struct report *report);

#endif
