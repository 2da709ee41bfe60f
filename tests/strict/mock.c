// SPDX-License-Identifier: GPL-2.0-only
#include "mock.h"

static int rdsx_mock_take(struct ib_qp *qp, struct ib_cqe *cqe, const struct ib_sge *sge)
{
	struct rdsx_mock *mock = container_of(qp, struct rdsx_mock, qp);

	mock->posts++;
	mock->posted = cqe;
	mock->seen = sge ? (u8 *)(uintptr_t)sge->addr : NULL;
	return 0;
}

static int rdsx_mock_take_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			       const struct ib_send_wr **bad)
{
	return rdsx_mock_take(qp, wr->wr_cqe, wr->num_sge ? wr->sg_list : NULL);
}

static int rdsx_mock_take_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			       const struct ib_recv_wr **bad)
{
	return rdsx_mock_take(qp, wr->wr_cqe, wr->sg_list);
}

static int rdsx_mock_take_pages(struct ib_mr *mr, struct scatterlist *sg, int count,
				unsigned int *offset)
{
	return count;
}

static void rdsx_mock_done(struct ib_cq *cq, struct ib_wc *wc)
{
	container_of(cq, struct rdsx_mock, cq)->wc = *wc;
}

static void rdsx_mock_init_device(struct rdsx_mock *mock, const char *profile, bool iwarp)
{
	mock->ib.node_type = iwarp ? RDMA_NODE_RNIC : RDMA_NODE_IB_CA;
	mock->ib.ops.driver_id = iwarp ? RDMA_DRIVER_SIW : RDMA_DRIVER_RXE;
	mock->ib.ops.post_send = rdsx_mock_take_send;
	mock->ib.ops.post_recv = rdsx_mock_take_recv;
	mock->ib.ops.map_mr_sg = rdsx_mock_take_pages;
	mock->device.ib = &mock->ib;
	mock->device.pd = &mock->pd;
	mock->device.attr = (struct ib_device_attr){
		.max_qp_wr = SZ_16K,
		.max_send_sge = RDSX_STRICT_MAX_SGES,
		.max_recv_sge = RDSX_STRICT_MAX_SGES,
		.max_sge_rd = RDSX_STRICT_MAX_SGES,
		.max_fast_reg_page_list_len = SZ_1K,
		.atomic_cap = IB_ATOMIC_HCA,
	};
	rdsx_profile_apply(&mock->device, profile);
}

/* Returns NULL if out of memory. Its CQ has no room for a second QP. */
struct rdsx_mock *rdsx_mock_create(const char *profile, bool iwarp)
{
	const struct ib_qp_cap cap = { RDSX_MOCK_DEPTH, RDSX_MOCK_DEPTH, RDSX_MOCK_SGES, 1, 64 };
	struct rdsx_mock *mock = kzalloc(sizeof(*mock), GFP_KERNEL);
	int i;

	if (!mock)
		return NULL;
	mock->page = alloc_pages(GFP_KERNEL | __GFP_ZERO, ilog2(RDSX_MOCK_PAGES));
	if (!mock->page) {
		kfree(mock);
		return NULL;
	}
	sg_init_table(mock->sg, RDSX_MOCK_PAGES);
	for (i = 0; i < RDSX_MOCK_PAGES; i++)
		sg_set_page(&mock->sg[i], mock->page + i, PAGE_SIZE, 0);

	rdsx_mock_init_device(mock, profile, iwarp);
	mock->cqe.done = rdsx_mock_done;
	mock->qp.device = &mock->ib;
	mock->qp.pd = &mock->pd;
	mock->qp.send_cq = &mock->cq;
	mock->mr.device = &mock->ib;
	mock->mr.pd = &mock->pd;
	mock->mr.lkey = 0x100;
	mock->mr.rkey = 0x100;
	rdsx_strict_track_cq(&mock->device, &mock->cq, 2 * RDSX_MOCK_DEPTH);
	rdsx_strict_track_qp(&mock->device, &mock->qp, &cap);
	rdsx_strict_track_mr(&mock->device, &mock->mr, RDSX_MOCK_PAGES);
	return mock;
}

void rdsx_mock_destroy(struct rdsx_mock *mock)
{
	rdsx_shadows_free(&mock->pd);
	__free_pages(mock->page, ilog2(RDSX_MOCK_PAGES));
	kfree(mock);
}

/* Completes the last request that was posted. */
void rdsx_mock_complete(struct rdsx_mock *mock, enum ib_wc_status status)
{
	struct ib_wc wc = { .wr_cqe = mock->posted, .status = status, .byte_len = 1 };

	if (mock->posted)
		mock->posted->done(&mock->cq, &wc);
}

struct ib_sge rdsx_mock_map(struct rdsx_mock *mock, enum dma_data_direction dir)
{
	struct ib_sge sge = { .length = PAGE_SIZE };

	rdsx_verbs_map_page(&mock->device, mock->page, PAGE_SIZE, dir, &sge.addr);
	return sge;
}

void rdsx_mock_post(struct rdsx_mock *mock, enum ib_wr_opcode opcode, struct ib_sge sge, int flags)
{
	/* The largest kind of request. */
	struct ib_atomic_wr any = {
		.wr.wr_cqe = &mock->cqe, .wr.opcode = opcode, .wr.send_flags = flags,
		.wr.sg_list = &sge, .wr.num_sge = 1, .wr.ex.invalidate_rkey = sge.lkey,
	};

	rdsx_verbs_post_send(&mock->qp, &any.wr);
}

void rdsx_mock_receive(struct rdsx_mock *mock, struct ib_sge sge)
{
	struct ib_recv_wr wr = { .wr_cqe = &mock->cqe, .sg_list = &sge, .num_sge = 1 };

	rdsx_verbs_post_recv(&mock->qp, &wr);
}

/* Maps the pages anew for the MR, and rolls its key. */
void rdsx_mock_give_pages(struct rdsx_mock *mock, enum dma_data_direction dir)
{
	int count = rdsx_verbs_map_sg(&mock->device, mock->sg, RDSX_MOCK_PAGES, dir);

	rdsx_verbs_map_mr_sg(&mock->mr, mock->sg, count, NULL);
	mock->mr.iova = 0;
	ib_update_fast_reg_key(&mock->mr, ib_inc_rkey(mock->mr.rkey));
}

void rdsx_mock_post_register(struct rdsx_mock *mock, int access)
{
	struct ib_reg_wr reg = {
		.wr.wr_cqe = &mock->cqe, .wr.opcode = IB_WR_REG_MR,
		.wr.send_flags = IB_SEND_SIGNALED,
		.mr = &mock->mr, .key = mock->mr.rkey, .access = access,
	};

	rdsx_verbs_post_send(&mock->qp, &reg.wr);
}

/* All of a registration, to its completion. Returns an entry for the first page. */
struct ib_sge rdsx_mock_register(struct rdsx_mock *mock, int access)
{
	rdsx_mock_give_pages(mock, DMA_BIDIRECTIONAL);
	rdsx_mock_post_register(mock, access);
	rdsx_mock_complete(mock, IB_WC_SUCCESS);
	return (struct ib_sge){ 0, PAGE_SIZE, mock->mr.lkey };
}

void rdsx_mock_invalidate(struct rdsx_mock *mock, u32 key)
{
	struct ib_send_wr wr = {
		.wr_cqe = &mock->cqe, .opcode = IB_WR_LOCAL_INV, .send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = key,
	};

	rdsx_verbs_post_send(&mock->qp, &wr);
}
