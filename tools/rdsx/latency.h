/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_LATENCY_H
#define RDSX_LATENCY_H

#include "rdsx.h"

#define LATENCY_STEP_BITS	6
#define LATENCY_BUCKETS		((64 - LATENCY_STEP_BITS + 1) << LATENCY_STEP_BITS)

/* A histogram of times in nanoseconds. All zeros is an empty one. */
struct latency {
	u64 count;
	u64 sum;
	u64 min;
	u64 max;
	u64 buckets[LATENCY_BUCKETS];
};

void latency_add(struct latency *lat, u64 ns);
void latency_merge(struct latency *into, const struct latency *from);
/* One line of minimum, mean, percentiles and maximum; nothing if empty. */
void latency_print(const struct latency *lat);
/* The same as the member "rtt_us"; null if empty. */
void latency_json(const struct latency *lat);

#endif
