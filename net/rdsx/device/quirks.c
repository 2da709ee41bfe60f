// SPDX-License-Identifier: GPL-2.0-only
/*
 * The only file that tells drivers apart. Each reason names the function, in drivers/infiniband of
 * Linux 6.12 and 7.3, that shows it. Where a habit costs nothing to allow for on every adapter,
 * the module does that instead: Documentation/adapters.md lists both kinds.
 */
#include "device/device.h"
#include "rdsx.h"

/* In the adapter's pages of 4 KiB. */
#define RDSX_SHORT_PAGE_LIST	512

static u32 rdsx_driver_quirks(enum rdma_driver_id driver)
{
	switch (driver) {
	case RDMA_DRIVER_MLX5:
		/*
		 * handle_qpt_rc() refuses the atomics that the device advertises. With some
		 * firmware set_reg_wr() refuses the right to them too, and no attribute says so.
		 * After a fatal error mlx5_ib_poll_cq() ignores the real CQ.
		 */
		return RDSX_QUIRK_NO_ATOMICS | RDSX_QUIRK_TRY_REMOTE_ATOMIC |
		       RDSX_QUIRK_FATAL_DROPS_COMPLETIONS;
	case RDMA_DRIVER_MLX4:
		/*
		 * No other driver has opcodes for masked atomics, though bnxt_re and irdma
		 * advertise them. After a fatal error mlx4_ib_poll_cq() ignores the real CQ.
		 */
		return RDSX_QUIRK_MASKED_ATOMICS | RDSX_QUIRK_FATAL_DROPS_COMPLETIONS;
	case RDMA_DRIVER_BNXT_RE:
		/* Once a QP is on the flush list, bnxt_qplib_poll_cq() discards its real CQEs. */
		return RDSX_QUIRK_FLUSH_DROPS_COMPLETIONS;
	case RDMA_DRIVER_IRDMA:
		/*
		 * irdma_get_pble() may make a longer list in two levels, and irdma_post_send()
		 * would register its first level as if that held pages. The third generation can
		 * post atomics, but its fast registration never allows them: each would end a QP.
		 */
		return RDSX_QUIRK_SHORT_PAGE_LIST | RDSX_QUIRK_NO_ATOMICS;
	case RDMA_DRIVER_CXGB4:
		/*
		 * build_memreg() byte-swaps a long page list in place. After a graceful close,
		 * c4iw_destroy_qp() waits up to a minute for a peer that is dead.
		 */
		return RDSX_QUIRK_SPOILS_PAGE_LIST | RDSX_QUIRK_ABORT_TO_CLOSE;
	case RDMA_DRIVER_SIW:
		/* siw_qp_sq_proc_tx() checks a key only as it starts to answer a READ. */
		return RDSX_QUIRK_READS_OUTLAST_KEYS;
	case RDMA_DRIVER_RXE:
		/*
		 * check_ack() fails a READ whose response is out of order without setting a
		 * status. rxe_send() gives each packet a reference to its QP. Older kernels have
		 * rxe's UDP sockets in the initial namespace alone, and in 6.1 rxe_destroy_cq()
		 * does not wait for rxe_send_complete().
		 */
		return RDSX_QUIRK_FALSE_READ_SUCCESS | RDSX_QUIRK_PACKETS_HOLD_QP |
		       (RDSX_RXE_HAS_NAMESPACES ? 0 : RDSX_QUIRK_INIT_NET_ONLY) |
		       (RDSX_RXE_CQ_HAS_TASKLET ? RDSX_QUIRK_TASKLET_OUTLIVES_CQ : 0);
	default:
		return 0;
	}
}

/*
 * No attribute says how much inline data a driver takes, and some log an error when asked for more.
 * Those that can take more than this say so as they make a QP.
 */
static u32 rdsx_driver_max_inline(u32 driver, bool iwarp)
{
	switch (driver) {
	case RDMA_DRIVER_IRDMA:
		return iwarp ? 48 : 96; /* only the first generation has so little */
	case RDMA_DRIVER_SIW:
		return 80;
	case RDMA_DRIVER_MLX5:
	case RDMA_DRIVER_BNXT_RE:
	case RDMA_DRIVER_CXGB4:
	case RDMA_DRIVER_ERDMA:
	case RDMA_DRIVER_RXE:
		return 96;
	default:
		return 0; /* mlx4 has none for the kernel */
	}
}

/* Sets the quirks of a new @device, and narrows its limits to what is safe. Takes no lock. */
void rdsx_quirks_apply(struct rdsx_device *device)
{
	struct ib_device_attr *attr = &device->attr;
	struct ib_device *ib = device->ib;
	bool iwarp = rdma_protocol_iwarp(ib, rdma_start_port(ib));

	/* The two differ where a test build has a soft adapter imitate another. */
	device->quirks = rdsx_driver_quirks(device->driver) | rdsx_driver_quirks(ib->ops.driver_id);
	device->max_inline = min(rdsx_driver_max_inline(device->driver, iwarp),
				 rdsx_driver_max_inline(ib->ops.driver_id, iwarp));
	/* iWARP drivers make their sockets, and find their routes, in the initial namespace. */
	if (iwarp)
		device->quirks |= RDSX_QUIRK_INIT_NET_ONLY;

	if (device->quirks & RDSX_QUIRK_SHORT_PAGE_LIST)
		attr->max_fast_reg_page_list_len = min_t(u32, attr->max_fast_reg_page_list_len,
							 RDSX_SHORT_PAGE_LIST * SZ_4K / PAGE_SIZE);
}
