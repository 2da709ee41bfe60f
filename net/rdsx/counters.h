/* SPDX-License-Identifier: GPL-2.0-only */
/* Host-wide event counters, shown by RDS_INFO_COUNTERS and debugfs. */
#ifndef _RDSX_COUNTERS_H
#define _RDSX_COUNTERS_H

#include <linux/percpu.h>

/* A name has at most 31 characters. Those that the in-tree module has too mean the same. */
#define RDSX_COUNTERS(X)			\
	X(conn_established)			\
	X(conn_reset)				\
	X(conn_attempt_failed)			\
	X(conn_bad_request)			\
	X(conn_limit_reached)			\
	X(conn_expired)				\
	X(conn_peer_restarted)			\
	X(send_queued)				\
	X(send_queue_full)			\
	X(send_queue_empty)			\
	X(send_ack_required)			\
	X(send_pong)				\
	X(send_resent)				\
	X(send_parked)				\
	X(send_cancelled)			\
	X(send_failed_peer_restart)		\
	X(send_failed_after_close)		\
	X(recv_queued)				\
	X(recv_delivered)			\
	X(recv_ping)				\
	X(recv_ack_required)			\
	X(recv_stalled)				\
	X(recv_refused)				\
	X(recv_drop_bad_checksum)		\
	X(recv_drop_short_frame)		\
	X(recv_drop_too_long)			\
	X(recv_drop_bad_fragment)		\
	X(recv_drop_bad_ack)			\
	X(recv_drop_bad_frame)			\
	X(recv_drop_old_seq)			\
	X(recv_drop_no_sock)			\
	X(recv_drop_dead_sock)			\
	X(recv_drop_ping)			\
	X(copy_from_user)			\
	X(copy_to_user)				\
	X(cong_update_queued)			\
	X(cong_update_received)			\
	X(cong_send_error)			\
	X(cong_send_blocked)			\
	X(ib_connect_raced)			\
	X(ib_listen_closed_stale)		\
	X(ib_tx_frames)				\
	X(ib_tx_doorbells)			\
	X(ib_tx_completions)			\
	X(ib_tx_ring_full)			\
	X(ib_tx_stalled)			\
	X(ib_tx_throttle)			\
	X(ib_rx_frames)				\
	X(ib_rx_ring_empty)			\
	X(ib_interrupts)			\
	X(ib_ack_sent)				\
	X(ib_ack_received)			\
	X(send_rdma)				\
	X(send_rdma_bytes)			\
	X(recv_rdma_bytes)			\
	X(ib_atomic_fadd)			\
	X(ib_atomic_cswp)			\
	X(rdma_failed)				\
	X(rdma_reissued)			\
	X(mr_created)				\
	X(mr_destroyed)				\
	X(mr_registered)			\
	X(mr_registered_on_conn)		\
	X(mr_registered_on_private)		\
	X(mr_reused)				\
	X(mr_dma_mapped)			\
	X(mr_chains)				\
	X(mr_invalidated)			\
	X(mr_invalidate_timeout)		\
	X(mr_register_timeout)			\
	X(mr_dropped)				\
	X(mr_limit_reached)			\
	X(pages_pinned)				\
	X(pages_unpinned)			\
	X(buffer_allocated)			\
	X(buffer_freed)				\
	X(buffer_mapped)			\
	X(buffer_misused)

#define RDSX_COUNTER_ID(name) RDSX_COUNTER_##name,

enum rdsx_counter {
	RDSX_COUNTERS(RDSX_COUNTER_ID)
	RDSX_NR_COUNTERS
};

DECLARE_PER_CPU(u64, rdsx_counters[RDSX_NR_COUNTERS]);

#define rdsx_count_add(name, n)	this_cpu_add(rdsx_counters[RDSX_COUNTER_##name], n)
#define rdsx_count(name)	rdsx_count_add(name, 1)

const char *rdsx_counter_name(enum rdsx_counter counter);
u64 rdsx_counter_read(enum rdsx_counter counter);

#endif
