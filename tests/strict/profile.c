// SPDX-License-Identifier: GPL-2.0-only
/*
 * The adapters that rxe and siw can imitate, from drivers/infiniband/hw of Linux
 * 6.12 and 7.3. A limit that is lower on rxe or siw stays, but for the size of an MR on rxe.
 */
#include <linux/module.h>

#include "compat.h"
#include "shadow.h"

#define RDSX_MASKED_ATOMICS \
	(BIT_ULL(IB_WR_MASKED_ATOMIC_CMP_AND_SWP) | BIT_ULL(IB_WR_MASKED_ATOMIC_FETCH_AND_ADD))
#define RDSX_ALL_ATOMICS (RDSX_MASKED_ATOMICS | BIT_ULL(IB_WR_ATOMIC_CMP_AND_SWP) | \
			  BIT_ULL(IB_WR_ATOMIC_FETCH_AND_ADD))

static const struct rdsx_profile rdsx_profiles[] = {
	{
		/*
		 * mlx5_ib_query_device() and handle_qpt_rc(). The 30 entries leave out
		 * the 132 bytes of sq_overhead(), so calc_sq_size() refuses more than 23
		 * where firmware limits a request to 512 bytes.
		 */
		.name = "mlx5", .driver = RDMA_DRIVER_MLX5,
		.send_sges = 30, .read_sges = 30, .wqe_sges = 23, .mr_pages = 65536,
		.atomics = true, .refused = RDSX_ALL_ATOMICS, .contiguous_page_list = true,
		.repeats_failures = true,
	}, {
		/* mlx4_ib_query_device() and set_kernel_sq_size(). rxe has no masked atomics. */
		.name = "mlx4", .driver = RDMA_DRIVER_MLX4,
		.read_sges = 30, .mr_pages = 511, .atomics = true, .no_inline = true,
	}, {
		/* bnxt_qplib_get_dev_attr(), bnxt_re_query_device() and bnxt_re_post_send() */
		.name = "bnxt_re", .driver = RDMA_DRIVER_BNXT_RE,
		.send_sges = 6, .recv_sges = 6, .read_sges = 6, .read_depth = 126, .mr_pages = 512,
		.atomics = true, .masked_atomics = true, .refused = RDSX_MASKED_ATOMICS,
		.flush_drops_completions = true, .loose_access_event = true,
	}, {
		/* The second generation: user.h, icrdma_hw.h and irdma_post_send() */
		.name = "irdma", .driver = RDMA_DRIVER_IRDMA,
		.queue_depth = 4063, .send_sges = 13, .recv_sges = 13, .read_sges = 13,
		.read_depth = 127, .mr_pages = 262144, .sound_mr_pages = 512,
		.refused = RDSX_ALL_ATOMICS, .blames_oldest = true,
	}, {
		/* The third generation: ig3rdma_hw.h, and IB_WR_REG_MR in irdma_post_send() */
		.name = "irdma3", .driver = RDMA_DRIVER_IRDMA,
		.queue_depth = 4063, .send_sges = 14, .recv_sges = 14, .read_sges = 14,
		.read_depth = 64, .mr_pages = 262144, .sound_mr_pages = 512,
		.atomics = true, .masked_atomics = true, .refused = RDSX_MASKED_ATOMICS,
		.blames_oldest = true, .no_remote_atomic = true,
	}, {
		/* The first generation: i40iw_hw.h and irdma_send_cm_event() */
		.name = "irdma", .driver = RDMA_DRIVER_IRDMA, .iwarp = true,
		.queue_depth = 895, .send_sges = 3, .recv_sges = 3, .read_sges = 1,
		.read_depth = 63, .mr_pages = 262144, .sound_mr_pages = 512,
		.refused = RDSX_ALL_ATOMICS, .request_lacks_ord = true,
	}, {
		/* t4.h and c4iw_query_device(). build_memreg() byte-swaps the list in place. */
		.name = "cxgb4", .driver = RDMA_DRIVER_CXGB4, .iwarp = true,
		.queue_depth = 8189, .send_sges = 17, .recv_sges = 4, .read_sges = 1,
		.read_depth = 32, .mr_pages = 128, .refused = RDSX_ALL_ATOMICS,
		.spoils_page_list = true, .no_solicited = true, .slow_close = true,
	}, {
		/* erdma_verbs.h and erdma_push_one_sqe(), for a card without atomics */
		.name = "erdma", .driver = RDMA_DRIVER_ERDMA, .iwarp = true,
		.queue_depth = 8192, .send_sges = 6, .recv_sges = 1, .read_sges = 1,
		.read_depth = 128, .mr_pages = 512, .refused = RDSX_ALL_ATOMICS,
	}, {
		/* The same as RoCE, for a card with atomics */
		.name = "erdma", .driver = RDMA_DRIVER_ERDMA,
		.queue_depth = 8192, .send_sges = 6, .recv_sges = 1, .read_sges = 1,
		.read_depth = 128, .mr_pages = 512, .atomics = true,
		.refused = RDSX_MASKED_ATOMICS,
	},
};

static const struct rdsx_profile rdsx_no_profile;
static const char *rdsx_profile_name = "";

static int rdsx_profile_set(const char *name, const struct kernel_param *param)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(rdsx_profiles); i++) {
		if (!strcmp(name, rdsx_profiles[i].name)) {
			rdsx_profile_name = rdsx_profiles[i].name;
			return 0;
		}
	}
	return -EINVAL;
}

static const struct kernel_param_ops rdsx_profile_ops = {
	.set = rdsx_profile_set,
	.get = param_get_charp,
};

module_param_cb(profile, &rdsx_profile_ops, &rdsx_profile_name, 0444);
MODULE_PARM_DESC(profile, "The adapter that the strict one imitates");

static void rdsx_profile_narrow(const struct rdsx_profile *profile, struct ib_device_attr *attr)
{
	attr->max_qp_wr = min_not_zero((int)attr->max_qp_wr, profile->queue_depth);
	attr->max_send_sge = min_not_zero((int)attr->max_send_sge, profile->send_sges);
	attr->max_recv_sge = min_not_zero((int)attr->max_recv_sge, profile->recv_sges);
	attr->max_sge_rd = min_not_zero((int)attr->max_sge_rd, profile->read_sges);
	attr->max_qp_rd_atom = min_not_zero((int)attr->max_qp_rd_atom, profile->read_depth);
	attr->max_qp_init_rd_atom = min_not_zero((int)attr->max_qp_init_rd_atom,
						 profile->read_depth);
	if (!profile->iwarp || profile->mr_pages < attr->max_fast_reg_page_list_len)
		attr->max_fast_reg_page_list_len = profile->mr_pages;
	if (!profile->atomics)
		attr->atomic_cap = IB_ATOMIC_NONE;
	attr->masked_atomic_cap = profile->masked_atomics ? IB_ATOMIC_GLOB : IB_ATOMIC_NONE;
}

/* If the adapter called @name does not exist on @device's fabric, nothing is imitated. */
void rdsx_profile_apply(struct rdsx_device *device, const char *name)
{
	const struct rdsx_profile *profile = rdsx_profiles;

	device->profile = &rdsx_no_profile;
	for (; profile < rdsx_profiles + ARRAY_SIZE(rdsx_profiles); profile++) {
		if (strcmp(name, profile->name) || profile->iwarp != rdsx_strict_is_iwarp(device))
			continue;
		device->profile = profile;
		device->driver = profile->driver;
		rdsx_profile_narrow(profile, &device->attr);
	}
}

void rdsx_strict_query_device(struct rdsx_device *device)
{
	rdsx_profile_apply(device, rdsx_profile_name);
}

void rdsx_strict_read_request(struct rdsx_device *device, struct rdma_conn_param *param)
{
	if (device->profile->request_lacks_ord)
		param->responder_resources = 0;
}
