// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpumask.h>

#include "counters.h"

DEFINE_PER_CPU(u64, rdsx_counters[RDSX_NR_COUNTERS]);

static const char * const rdsx_counter_names[] = {
#define RDSX_COUNTER(name) __stringify(name),
#define RDSX_NET_COUNTER(name) __stringify(name),
#include "counter_list.h"
};

/* One more than its index in &struct rdsx_net_counters, or 0 if it has none. */
static const u8 rdsx_net_counter_places[] = {
#define RDSX_COUNTER(name) 0,
#define RDSX_NET_COUNTER(name) RDSX_NET_COUNTER_##name + 1,
#include "counter_list.h"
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

/* The same for one namespace's @counters. Returns false if only the host keeps @counter. */
bool rdsx_net_counter_read(struct rdsx_net_counters __percpu *counters, enum rdsx_counter counter,
			   u64 *sum)
{
	u8 place = rdsx_net_counter_places[counter];
	int cpu;

	if (!place)
		return false;
	*sum = 0;
	for_each_possible_cpu(cpu) {
		const struct rdsx_net_counters *its = per_cpu_ptr(counters, cpu);

		*sum += READ_ONCE(its->values[place - 1]);
	}
	return true;
}
