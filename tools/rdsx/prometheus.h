/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_PROMETHEUS_H
#define RDSX_PROMETHEUS_H

#include "record.h"

/* What a histogram has above the bucket before. An array of these ends with an empty one. */
struct bucket {
	const char *key;
	const char *label;	/* its bound, as it is printed */
};

/* How a key becomes a metric. An array of these ends with an empty one. */
struct metric {
	const char *name;	/* after "rdsx_". A counter's ends in "_total" */
	const char *key;	/* NULL counts the records */
	const char *help;	/* NULL for more samples of the metric before */
	const char *label;	/* a constant one, as it is printed */
	const char *equals;	/* if set, the value is 1 where the key has this value, or else 0 */
	u32 divisor;		/* if set, what brings the value to its base unit */
	const struct bucket *buckets;	/* if set, it is a histogram, and the key has its sum */
};

/* Sorts @list by @labels, and prints a sample for each set of their values: the records' sum. */
void prometheus_print(struct records *list, const char *const *labels,
		      const struct metric *metrics);

#endif
