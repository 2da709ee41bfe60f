// SPDX-License-Identifier: GPL-2.0-only
/* Each mistake that the strict adapter is there to catch, made on purpose on the mock. */
#include "mock.h"

#define RDSX_SINK_RIGHTS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE)

/* Each of these breaks one rule, once. */

static void never_unmap(struct rdsx_mock *mock)
{
	rdsx_mock_map(mock, DMA_TO_DEVICE);
	rdsx_strict_close_device(&mock->device);
}

static void map_the_stack(struct rdsx_mock *mock)
{
	u64 dma = 0;

	rdsx_verbs_map_page(&mock->device, virt_to_page(&dma), 1, DMA_TO_DEVICE, &dma);
}

static void unmap_twice(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	rdsx_verbs_unmap_page(&mock->device, sge.addr, PAGE_SIZE, DMA_TO_DEVICE);
	rdsx_verbs_unmap_page(&mock->device, sge.addr, PAGE_SIZE, DMA_TO_DEVICE);
}

static void unmap_another_size(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	rdsx_verbs_unmap_page(&mock->device, sge.addr, 1, DMA_TO_DEVICE);
}

static void unmap_another_direction(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_FROM_DEVICE);

	rdsx_verbs_unmap_page(&mock->device, sge.addr, PAGE_SIZE, DMA_TO_DEVICE);
}

static void unmap_the_merged_count(struct rdsx_mock *mock)
{
	int count = rdsx_verbs_map_sg(&mock->device, mock->sg, RDSX_MOCK_PAGES, DMA_TO_DEVICE);

	rdsx_verbs_unmap_sg(&mock->device, mock->sg, count, DMA_TO_DEVICE);
}

static void unmap_under_a_send(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
	rdsx_verbs_unmap_page(&mock->device, sge.addr, PAGE_SIZE, DMA_TO_DEVICE);
}

static void unmap_before_the_key_is_dead(struct rdsx_mock *mock)
{
	rdsx_mock_register(mock, 0);
	rdsx_mock_invalidate(mock, mock->mr.rkey);
	rdsx_mock_complete(mock, IB_WC_WR_FLUSH_ERR);
	rdsx_verbs_unmap_sg(&mock->device, mock->sg, RDSX_MOCK_PAGES, DMA_BIDIRECTIONAL);
}

static void sync_past_the_end(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	rdsx_verbs_sync_for_device(&mock->device, sge.addr + 1, PAGE_SIZE, DMA_TO_DEVICE);
}

static void sync_another_direction(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	rdsx_verbs_sync_for_cpu(&mock->device, sge.addr, 1, DMA_FROM_DEVICE);
}

static void sync_the_merged_count(struct rdsx_mock *mock)
{
	int count = rdsx_verbs_map_sg(&mock->device, mock->sg, RDSX_MOCK_PAGES, DMA_BIDIRECTIONAL);

	rdsx_verbs_sync_sg(&mock->device, mock->sg, count, DMA_BIDIRECTIONAL, true);
}

static void read_before_the_completion(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_FROM_DEVICE);

	rdsx_mock_receive(mock, sge);
	rdsx_verbs_sync_for_cpu(&mock->device, sge.addr, 1, DMA_FROM_DEVICE);
}

static void send_from_the_stack(struct rdsx_mock *mock)
{
	struct ib_sge sge = { .length = 1 };

	sge.addr = (uintptr_t)&sge;
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void send_after_unmap(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	rdsx_verbs_unmap_page(&mock->device, sge.addr, PAGE_SIZE, DMA_TO_DEVICE);
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void send_past_the_end(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	sge.length++;
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void send_an_empty_entry(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	sge.length = 0;
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void send_past_the_mr(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_register(mock, 0);

	sge.addr = PAGE_SIZE + 1;
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void register_unmapped_pages(struct rdsx_mock *mock)
{
	sg_dma_address(mock->sg) = (uintptr_t)sg_virt(mock->sg);
	sg_dma_len(mock->sg) = PAGE_SIZE;
	rdsx_verbs_map_mr_sg(&mock->mr, mock->sg, 1, NULL);
}

static void receive_into_a_send_buffer(struct rdsx_mock *mock)
{
	rdsx_mock_receive(mock, rdsx_mock_map(mock, DMA_TO_DEVICE));
}

static void let_a_peer_write_a_send_buffer(struct rdsx_mock *mock)
{
	rdsx_mock_give_pages(mock, DMA_TO_DEVICE);
	rdsx_mock_post_register(mock, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE);
}

static void inline_a_dma_address(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);

	sge.length = 1;
	rdsx_mock_post(mock, IB_WR_SEND, sge, IB_SEND_INLINE);
}

static void inline_on_mlx4(struct rdsx_mock *mock)
{
	struct ib_sge sge = { (uintptr_t)page_address(mock->page), 1 };

	rdsx_mock_post(mock, IB_WR_SEND, sge, IB_SEND_INLINE);
}

static void never_signal(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);
	int i;

	for (i = 0; i <= RDSX_MOCK_DEPTH; i++)
		rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void post_too_many_receives(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_FROM_DEVICE);
	int i;

	for (i = 0; i <= RDSX_MOCK_DEPTH; i++)
		rdsx_mock_receive(mock, sge);
}

static void share_a_small_cq(struct rdsx_mock *mock)
{
	struct ib_qp_init_attr attr = {
		.send_cq = &mock->cq, .recv_cq = &mock->cq, .cap = { 1, 1, 1, 1 },
	};

	rdsx_strict_admit_qp(&mock->device, &attr);
}

static void post_without_a_handler(struct rdsx_mock *mock)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };

	rdsx_verbs_post_send(&mock->qp, &wr);
}

static void scatter_a_receive_on_erdma(struct rdsx_mock *mock)
{
	struct ib_qp_init_attr attr = {
		.send_cq = &mock->cq, .recv_cq = &mock->cq, .cap = { 1, 1, 1, 2 },
	};

	rdsx_strict_admit_qp(&mock->device, &attr);
}

static void scatter_a_read_on_irdma(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_register(mock, RDSX_SINK_RIGHTS), sges[] = { sge, sge };
	struct ib_rdma_wr read = {
		.wr.wr_cqe = &mock->cqe, .wr.opcode = IB_WR_RDMA_READ,
		.wr.sg_list = sges, .wr.num_sge = ARRAY_SIZE(sges),
	};

	rdsx_verbs_post_send(&mock->qp, &read.wr);
}

static void make_a_large_mr_on_cxgb4(struct rdsx_mock *mock)
{
	rdsx_verbs_alloc_mr(&mock->device, 129);
}

static void trust_the_atomics_of_mlx5(struct rdsx_mock *mock)
{
	rdsx_mock_post(mock, IB_WR_ATOMIC_FETCH_AND_ADD, rdsx_mock_map(mock, DMA_FROM_DEVICE), 0);
}

static void read_with_invalidate_on_roce(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_register(mock, RDSX_SINK_RIGHTS);

	rdsx_mock_post(mock, IB_WR_RDMA_READ_WITH_INV, sge, 0);
}

static void make_a_large_mr_on_irdma(struct rdsx_mock *mock)
{
	rdsx_verbs_alloc_mr(&mock->device, 513);
}

static void waste_a_page_list_on_mlx5(struct rdsx_mock *mock)
{
	mock->mr.rkey += 0x100;
	rdsx_strict_track_mr(&mock->device, &mock->mr, PAGE_SIZE);
	rdsx_mock_give_pages(mock, DMA_BIDIRECTIONAL);
}

static void solicit_on_cxgb4(struct rdsx_mock *mock)
{
	rdsx_mock_post(mock, IB_WR_SEND, rdsx_mock_map(mock, DMA_TO_DEVICE), IB_SEND_SOLICITED);
}

static void add_behind_a_read(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_FROM_DEVICE);

	rdsx_mock_post(mock, IB_WR_RDMA_READ, sge, 0);
	rdsx_mock_post(mock, IB_WR_ATOMIC_FETCH_AND_ADD, sge, 0);
}

static void invalidate_under_a_read(struct rdsx_mock *mock)
{
	rdsx_mock_post(mock, IB_WR_RDMA_READ, rdsx_mock_register(mock, RDSX_SINK_RIGHTS), 0);
	rdsx_mock_invalidate(mock, mock->mr.rkey);
}

static void destroy_an_mr_under_its_request(struct rdsx_mock *mock)
{
	rdsx_mock_give_pages(mock, DMA_BIDIRECTIONAL);
	rdsx_mock_post_register(mock, 0);
	rdsx_verbs_dereg_mr(&mock->mr);
}

static void remap_before_the_key_is_dead(struct rdsx_mock *mock)
{
	rdsx_mock_register(mock, 0);
	rdsx_mock_invalidate(mock, mock->mr.rkey);
	rdsx_mock_give_pages(mock, DMA_BIDIRECTIONAL);
}

static void reuse_a_page_list_on_cxgb4(struct rdsx_mock *mock)
{
	rdsx_mock_register(mock, 0);
	rdsx_mock_invalidate(mock, mock->mr.rkey);
	ib_update_fast_reg_key(&mock->mr, ib_inc_rkey(mock->mr.rkey));
	rdsx_mock_post_register(mock, 0);
}

static void register_a_valid_mr(struct rdsx_mock *mock)
{
	rdsx_mock_register(mock, 0);
	ib_update_fast_reg_key(&mock->mr, ib_inc_rkey(mock->mr.rkey));
	rdsx_mock_post_register(mock, 0);
}

static void invalidate_the_next_key(struct rdsx_mock *mock)
{
	rdsx_mock_register(mock, 0);
	rdsx_mock_invalidate(mock, ib_inc_rkey(mock->mr.rkey));
}

static void use_a_dead_key(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_register(mock, 0);

	rdsx_mock_invalidate(mock, mock->mr.rkey);
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void keep_the_key(struct rdsx_mock *mock)
{
	rdsx_mock_register(mock, 0);
	rdsx_mock_invalidate(mock, mock->mr.rkey);
	rdsx_mock_post_register(mock, 0);
}

static void show_a_peer_the_dma_address(struct rdsx_mock *mock)
{
	rdsx_mock_give_pages(mock, DMA_BIDIRECTIONAL);
	mock->mr.iova = sg_dma_address(mock->sg);
	rdsx_mock_post_register(mock, 0);
}

static void lose_the_offset_in_the_page(struct rdsx_mock *mock)
{
	rdsx_mock_give_pages(mock, DMA_BIDIRECTIONAL);
	mock->mr.iova = 1;
	rdsx_mock_post_register(mock, 0);
}

static void read_without_an_mr_on_iwarp(struct rdsx_mock *mock)
{
	rdsx_mock_post(mock, IB_WR_RDMA_READ, rdsx_mock_map(mock, DMA_FROM_DEVICE), 0);
}

static void read_into_a_local_mr_on_iwarp(struct rdsx_mock *mock)
{
	rdsx_mock_post(mock, IB_WR_RDMA_READ, rdsx_mock_register(mock, IB_ACCESS_LOCAL_WRITE), 0);
}

static void accept_and_send_on_iwarp(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);
	struct rdma_conn_param param = {};

	rdsx_strict_accept(&mock->qp, &param, true);
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
}

static void send_without_credit(struct rdsx_mock *mock)
{
	rdsx_mock_post(mock, IB_WR_SEND, rdsx_mock_map(mock, DMA_TO_DEVICE), 0);
	rdsx_mock_complete(mock, IB_WC_RNR_RETRY_EXC_ERR);
}

/* These break no rule that can be seen, and return whether they went wrong as on hardware. */

static bool send_without_sync(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_TO_DEVICE);
	u8 *byte = page_address(mock->page);
	bool stale;

	*byte = 1;
	rdsx_mock_post(mock, IB_WR_SEND, sge, 0);
	stale = mock->seen && !*mock->seen;
	rdsx_verbs_sync_for_device(&mock->device, sge.addr, 1, DMA_TO_DEVICE);
	return stale && *mock->seen == 1;
}

static bool receive_without_sync(struct rdsx_mock *mock)
{
	struct ib_sge sge = rdsx_mock_map(mock, DMA_FROM_DEVICE);
	u8 *byte = page_address(mock->page);
	bool stale;

	rdsx_mock_receive(mock, sge);
	if (!mock->seen)
		return false;
	*mock->seen = 1;
	rdsx_mock_complete(mock, IB_WC_SUCCESS);
	stale = !*byte;
	rdsx_verbs_sync_for_cpu(&mock->device, sge.addr, 1, DMA_FROM_DEVICE);
	return stale && *byte == 1;
}

static bool take_an_address_for_a_pointer(struct rdsx_mock *mock)
{
	return !virt_addr_valid((void *)(uintptr_t)rdsx_mock_map(mock, DMA_TO_DEVICE).addr);
}

static bool walk_the_unmerged_list(struct rdsx_mock *mock)
{
	rdsx_verbs_map_sg(&mock->device, mock->sg, RDSX_MOCK_PAGES, DMA_TO_DEVICE);
	return sg_dma_len(&mock->sg[0]) == 2 * PAGE_SIZE && !sg_dma_len(&mock->sg[1]);
}

static bool count_on_the_offset_in_the_page(struct rdsx_mock *mock)
{
	sg_set_page(mock->sg, mock->page, 1, 100);
	rdsx_verbs_map_sg(&mock->device, mock->sg, 1, DMA_TO_DEVICE);
	return offset_in_page(sg_dma_address(mock->sg)) != 100;
}

static bool trust_a_failed_completion(struct rdsx_mock *mock)
{
	rdsx_mock_receive(mock, rdsx_mock_map(mock, DMA_FROM_DEVICE));
	rdsx_mock_complete(mock, IB_WC_WR_FLUSH_ERR);
	return mock->wc.status == IB_WC_WR_FLUSH_ERR && mock->wc.byte_len > PAGE_SIZE;
}

static bool take_a_failed_chain_for_unposted(struct rdsx_mock *mock)
{
	struct ib_send_wr second = { .wr_cqe = &mock->cqe, .opcode = IB_WR_SEND }, first = second;

	first.next = &second;
	atomic_set(&rdsx_verbs_fail_nth, 2);
	return rdsx_verbs_post_send(&mock->qp, &first) && mock->posts == 1;
}

#define RDSX_LOGGED_ON(fn, adapter, is_iwarp) \
	{ .name = #fn, .logged = (fn), .profile = (adapter), .iwarp = (is_iwarp) }
#define RDSX_LOGGED(fn)	RDSX_LOGGED_ON(fn, "", false)
#define RDSX_FELT(fn)	{ .name = #fn, .felt = (fn), .profile = "" }

static const struct rdsx_mistake {
	const char *name;
	void (*logged)(struct rdsx_mock *mock);
	bool (*felt)(struct rdsx_mock *mock);
	const char *profile;
	bool iwarp;
} rdsx_mistakes[] = {
	RDSX_LOGGED(never_unmap),
	RDSX_LOGGED(map_the_stack),
	RDSX_LOGGED(unmap_twice),
	RDSX_LOGGED(unmap_another_size),
	RDSX_LOGGED(unmap_another_direction),
	RDSX_LOGGED(unmap_the_merged_count),
	RDSX_LOGGED(unmap_under_a_send),
	RDSX_LOGGED(unmap_before_the_key_is_dead),
	RDSX_LOGGED(sync_past_the_end),
	RDSX_LOGGED(sync_another_direction),
	RDSX_LOGGED(sync_the_merged_count),
	RDSX_LOGGED(read_before_the_completion),
	RDSX_LOGGED(send_from_the_stack),
	RDSX_LOGGED(send_after_unmap),
	RDSX_LOGGED(send_past_the_end),
	RDSX_LOGGED(send_an_empty_entry),
	RDSX_LOGGED(send_past_the_mr),
	RDSX_LOGGED(register_unmapped_pages),
	RDSX_LOGGED(receive_into_a_send_buffer),
	RDSX_LOGGED(let_a_peer_write_a_send_buffer),
	RDSX_LOGGED(inline_a_dma_address),
	RDSX_LOGGED_ON(inline_on_mlx4, "mlx4", false),
	RDSX_LOGGED(never_signal),
	RDSX_LOGGED(post_too_many_receives),
	RDSX_LOGGED(share_a_small_cq),
	RDSX_LOGGED(post_without_a_handler),
	RDSX_LOGGED_ON(scatter_a_receive_on_erdma, "erdma", true),
	RDSX_LOGGED_ON(scatter_a_read_on_irdma, "irdma", true),
	RDSX_LOGGED_ON(make_a_large_mr_on_cxgb4, "cxgb4", true),
	RDSX_LOGGED_ON(trust_the_atomics_of_mlx5, "mlx5", false),
	RDSX_LOGGED(read_with_invalidate_on_roce),
	RDSX_LOGGED_ON(make_a_large_mr_on_irdma, "irdma", false),
	RDSX_LOGGED_ON(waste_a_page_list_on_mlx5, "mlx5", false),
	RDSX_LOGGED_ON(solicit_on_cxgb4, "cxgb4", true),
	RDSX_LOGGED(add_behind_a_read),
	RDSX_LOGGED(invalidate_under_a_read),
	RDSX_LOGGED(destroy_an_mr_under_its_request),
	RDSX_LOGGED(remap_before_the_key_is_dead),
	RDSX_LOGGED_ON(reuse_a_page_list_on_cxgb4, "cxgb4", true),
	RDSX_LOGGED(register_a_valid_mr),
	RDSX_LOGGED(invalidate_the_next_key),
	RDSX_LOGGED(use_a_dead_key),
	RDSX_LOGGED(keep_the_key),
	RDSX_LOGGED(show_a_peer_the_dma_address),
	RDSX_LOGGED(lose_the_offset_in_the_page),
	RDSX_LOGGED_ON(read_without_an_mr_on_iwarp, "", true),
	RDSX_LOGGED_ON(read_into_a_local_mr_on_iwarp, "", true),
	RDSX_LOGGED_ON(accept_and_send_on_iwarp, "", true),
	RDSX_LOGGED(send_without_credit),
	RDSX_FELT(send_without_sync),
	RDSX_FELT(receive_without_sync),
	RDSX_FELT(take_an_address_for_a_pointer),
	RDSX_FELT(walk_the_unmerged_list),
	RDSX_FELT(count_on_the_offset_in_the_page),
	RDSX_FELT(trust_a_failed_completion),
	RDSX_FELT(take_a_failed_chain_for_unposted),
};

static int rdsx_mistake_run(const struct rdsx_mistake *mistake)
{
	struct rdsx_mock *mock = rdsx_mock_create(mistake->profile, mistake->iwarp);
	int err = 0;

	if (!mock)
		return -ENOMEM;
	if (mistake->logged)
		mistake->logged(mock);
	else if (!mistake->felt(mock))
		err = -EBADE;
	rdsx_mock_destroy(mock);
	return err;
}

/* Returns -ENOENT for an unknown name, and -EBADE if one that must go wrong did not. */
int rdsx_mistake_commit(const char *name)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(rdsx_mistakes); i++) {
		if (!strcmp(name, rdsx_mistakes[i].name))
			return rdsx_mistake_run(&rdsx_mistakes[i]);
	}
	return -ENOENT;
}
