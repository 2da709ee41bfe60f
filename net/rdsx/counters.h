/* SPDX-License-Identifier: GPL-2.0-only */
/* Host-wide event counters, shown by RDS_INFO_COUNTERS and debugfs. */
#ifndef _RDSX_COUNTERS_H
#define _RDSX_COUNTERS_H

#include <linux/percpu.h>

enum rdsx_counter {
#define RDSX_COUNTER(name) RDSX_COUNTER_##name,
#include "counter_list.h"
#undef RDSX_COUNTER
	RDSX_NR_COUNTERS
};

DECLARE_PER_CPU(u64, rdsx_counters[RDSX_NR_COUNTERS]);

#define rdsx_count_add(name, n)	this_cpu_add(rdsx_counters[RDSX_COUNTER_##name], n)
#define rdsx_count(name)	rdsx_count_add(name, 1)

const char *rdsx_counter_name(enum rdsx_counter counter);
u64 rdsx_counter_read(enum rdsx_counter counter);

#endif
