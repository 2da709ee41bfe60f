/* SPDX-License-Identifier: GPL-2.0-only */
/* Event counters: the host's, and those that each network namespace also keeps for itself. */
#ifndef _RDSX_COUNTERS_H
#define _RDSX_COUNTERS_H

#include <linux/percpu.h>

enum rdsx_counter {
#define RDSX_COUNTER(name) RDSX_COUNTER_##name,
#define RDSX_NET_COUNTER(name) RDSX_COUNTER_##name,
#include "counter_list.h"
	RDSX_NR_COUNTERS
};

/* Each counter has a name in just one of these two, so the wrong macro does not compile. */
enum {
#define RDSX_COUNTER(name) RDSX_HOST_COUNTER_##name = RDSX_COUNTER_##name,
#define RDSX_NET_COUNTER(name)
#include "counter_list.h"
};

enum {
#define RDSX_COUNTER(name)
#define RDSX_NET_COUNTER(name) RDSX_NET_COUNTER_##name,
#include "counter_list.h"
	RDSX_NR_NET_COUNTERS
};

struct rdsx_net_counters {
	u64 values[RDSX_NR_NET_COUNTERS];
};

DECLARE_PER_CPU(u64, rdsx_counters[RDSX_NR_COUNTERS]);

#define rdsx_count_add(name, n)	this_cpu_add(rdsx_counters[RDSX_HOST_COUNTER_##name], n)
#define rdsx_count(name)	rdsx_count_add(name, 1)

/* @owner is a net, a flow, or a link that has been started. */
#define rdsx_net_count_add(owner, name, n) do {						\
	u64 __amount = (n);								\
											\
	this_cpu_add(rdsx_counters[RDSX_COUNTER_##name], __amount);			\
	this_cpu_add((owner)->counters->values[RDSX_NET_COUNTER_##name], __amount);	\
} while (0)
#define rdsx_net_count(owner, name)	rdsx_net_count_add(owner, name, 1)

const char *rdsx_counter_name(enum rdsx_counter counter);
u64 rdsx_counter_read(enum rdsx_counter counter);
bool rdsx_net_counter_read(struct rdsx_net_counters __percpu *counters, enum rdsx_counter counter,
			   u64 *sum);

#endif
