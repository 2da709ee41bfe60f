// SPDX-License-Identifier: GPL-2.0-only
/*
 * Round-trip percentiles in fixed memory. Each power of two is cut into 64 buckets, so the
 * middle of a bucket is within 0.8% of every time in it.
 */
#include <stdio.h>

#include "json.h"
#include "latency.h"

static const struct {
	const char *name;
	unsigned int per_mille;
} percentiles[] = {
	{ "p50", 500 }, { "p90", 900 }, { "p99", 990 }, { "p99.9", 999 },
};

static unsigned int bucket_of(u64 ns)
{
	unsigned int shift = 63 - __builtin_clzll(ns | 1 << LATENCY_STEP_BITS) - LATENCY_STEP_BITS;

	return (shift << LATENCY_STEP_BITS) + (ns >> shift);
}

static u64 bucket_middle(unsigned int bucket)
{
	unsigned int octave = bucket >> LATENCY_STEP_BITS, shift = octave ? octave - 1 : 0;
	u64 step = bucket - (shift << LATENCY_STEP_BITS);

	return (step << shift) + (1ULL << shift) / 2;
}

void latency_add(struct latency *lat, u64 ns)
{
	if (!lat->count || ns < lat->min)
		lat->min = ns;
	if (ns > lat->max)
		lat->max = ns;
	lat->count++;
	lat->sum += ns;
	lat->buckets[bucket_of(ns)]++;
}

void latency_merge(struct latency *into, const struct latency *from)
{
	if (from->count && (!into->count || from->min < into->min))
		into->min = from->min;
	if (from->max > into->max)
		into->max = from->max;
	into->count += from->count;
	into->sum += from->sum;
	for (unsigned int i = 0; i < LATENCY_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
}

static u64 latency_percentile(const struct latency *lat, unsigned int per_mille)
{
	u64 rank = (lat->count * per_mille + 999) / 1000, seen = lat->buckets[0], ns;
	unsigned int bucket = 0;

	while (seen < rank)
		seen += lat->buckets[++bucket];
	ns = bucket_middle(bucket);
	if (ns < lat->min)
		return lat->min;
	return ns > lat->max ? lat->max : ns;
}

static void latency_visit(const struct latency *lat, void (*show)(const char *name, double us))
{
	show("min", lat->min / 1e3);
	show("avg", lat->sum / 1e3 / lat->count);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		show(percentiles[i].name, latency_percentile(lat, percentiles[i].per_mille) / 1e3);
	show("max", lat->max / 1e3);
}

static void latency_print_one(const char *name, double us)
{
	printf("  %s %.1f", name, us);
}

void latency_print(const struct latency *lat)
{
	if (!lat->count)
		return;
	fputs("rtt us:", stdout);
	latency_visit(lat, latency_print_one);
	putchar('\n');
}

void latency_json(const struct latency *lat)
{
	if (!lat->count) {
		json_null("rtt_us");
		return;
	}
	json_open("rtt_us");
	latency_visit(lat, json_float);
	json_close();
}
