// SPDX-License-Identifier: GPL-2.0-only
#include "flow/stats.h"

/* For a @transfer that has ended, and still has its pin. */
void rdsx_stats_add_transfer(struct rdsx_flow_stats *stats, const struct rdsx_transfer *transfer,
			     bool succeeded)
{
	if (!succeeded) {
		stats->rdma_failures++;
		return;
	}
	stats->rdma_ops++;
	if (transfer->kind == RDSX_READ)
		stats->rdma_read_bytes += transfer->pin->len;
	else if (transfer->kind == RDSX_WRITE)
		stats->rdma_write_bytes += transfer->pin->len;
}

void rdsx_stats_add_bad_key(struct rdsx_flow_stats *stats, u16 port)
{
	stats->bad_keys++;
	stats->bad_key_at = ktime_get();
	stats->bad_key_port = port;
}

void rdsx_stats_add_round_trip(struct rdsx_flow_stats *stats, ktime_t time)
{
	static const u32 most_us[RDSX_RTT_BUCKETS - 1] = {
		10, 30, 100, 300, 1000, 3000, 10000, 30000, 100000, 300000, 1000000
	};
	u64 us = DIV_ROUND_UP_ULL(time, NSEC_PER_USEC);
	u32 bucket = 0;

	while (bucket < ARRAY_SIZE(most_us) && us > most_us[bucket])
		bucket++;
	stats->rtt[bucket]++;
	stats->rtt_sum_us += us;
}

void rdsx_stats_add(struct rdsx_flow_stats *sum, const struct rdsx_flow_stats *stats)
{
	u32 bucket;

	sum->rdma_ops += stats->rdma_ops;
	sum->rdma_failures += stats->rdma_failures;
	sum->rdma_read_bytes += stats->rdma_read_bytes;
	sum->rdma_write_bytes += stats->rdma_write_bytes;
	sum->bad_keys += stats->bad_keys;
	if (stats->bad_key_at > sum->bad_key_at) {
		sum->bad_key_at = stats->bad_key_at;
		sum->bad_key_port = stats->bad_key_port;
	}
	sum->rtt_sum_us += stats->rtt_sum_us;
	for (bucket = 0; bucket < RDSX_RTT_BUCKETS; bucket++)
		sum->rtt[bucket] += stats->rtt[bucket];
}
