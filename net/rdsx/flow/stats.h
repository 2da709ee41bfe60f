/* SPDX-License-Identifier: GPL-2.0-only */
/* What a flow records only for show: the outcomes of its RDMA, and its round trips. */
#ifndef _RDSX_FLOW_STATS_H
#define _RDSX_FLOW_STATS_H

#include <linux/ktime.h>

#include "mr/transfer.h"

#define RDSX_RTT_BUCKETS	12

/**
 * struct rdsx_flow_stats - totals since the flow was made
 * @rdma_ops: the READs, WRITEs and atomics that this end issued, and that succeeded
 * @rdma_failures: those that did not
 * @rdma_read_bytes: of the successful READs
 * @rdma_write_bytes: of the successful WRITEs
 * @bad_key_at: when the last of @bad_keys was, by ktime_get()
 * @bad_keys: operations that ended a link, since the peer refused their key or range
 * @bad_key_port: of the socket that sent the last
 * @rtt_sum_us: of all round trips that were measured
 * @rtt: how many took up to 10 us, 30 us, 100 us and so on to 1 s, and how many longer
 */
struct rdsx_flow_stats {
	u64 rdma_ops;
	u64 rdma_failures;
	u64 rdma_read_bytes;
	u64 rdma_write_bytes;
	ktime_t bad_key_at;
	u32 bad_keys;
	u16 bad_key_port;
	u64 rtt_sum_us;
	u32 rtt[RDSX_RTT_BUCKETS];
};

/* The caller serialises these. None sleeps. */
void rdsx_stats_add_transfer(struct rdsx_flow_stats *stats, const struct rdsx_transfer *transfer,
			     bool succeeded);
void rdsx_stats_add_bad_key(struct rdsx_flow_stats *stats, u16 port);
void rdsx_stats_add_round_trip(struct rdsx_flow_stats *stats, ktime_t time);
void rdsx_stats_add(struct rdsx_flow_stats *sum, const struct rdsx_flow_stats *stats);

#endif
