// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpumask.h>

#include "counters.h"

DEFINE_PER_CPU(u64, rdsx_counters[RDSX_NR_COUNTERS]);

static const char * const rdsx_counter_names[] = {
#define RDSX_COUNTER(name) __stringify(name),
#include "counter_list.h"
#undef RDSX_COUNTER
};

/* Returns the name of @counter, a static string. Any context. */
const char *rdsx_counter_name(enum rdsx_counter counter)
{
	return rdsx_counter_names[counter];
}

/* Sums @counter over all CPUs, without a lock and so not as a snapshot. Any context. */
u64 rdsx_counter_read(enum rdsx_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu(rdsx_counters[counter], cpu));
	return sum;
}
