/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Wrappers of the verbs. Every DMA mapping, queue, post, poll and memory
 * region call of the module goes through here, so that a test build has one
 * place to check them and make them fail. In a release build it costs nothing.
 */
#ifndef _RDSX_VERBS_H
#define _RDSX_VERBS_H

#include <rdma/rdma_cm.h>

#include "counters.h"
#include "device/device.h"

#ifdef RDSX_TEST
#include "strict/strict.h"

/* On rxe and siw, a call to the strict adapter takes the place of the @plain one. */
#define rdsx_or_strict(plain, ib, strict)	(rdsx_strict_serves(ib) ? (strict) : (plain))

/* Counts down with each call that can fail, and the one that takes it to 0 does. */
extern atomic_t rdsx_verbs_fail_nth;

/* A test can have the completion of a chain of mr/ come late, or never. */
#define rdsx_verbs_hold_chain(chain)		rdsx_strict_hold_chain(chain)
#define rdsx_verbs_forget_held_chains(queue)	rdsx_strict_forget_held_chains(queue)

static inline bool rdsx_verbs_fault(void)
{
	return atomic_dec_if_positive(&rdsx_verbs_fail_nth) == 0;
}
#else
#define rdsx_or_strict(plain, ...)	(plain)
#define rdsx_verbs_hold_chain(chain)		((void)(chain), false)
#define rdsx_verbs_forget_held_chains(queue)	((void)(queue))

static inline bool rdsx_verbs_fault(void)
{
	return false;
}
#endif

/* For a call that the strict adapter adds. */
#define rdsx_strict_too(...)	rdsx_or_strict((void)0, __VA_ARGS__)

/* For a verbs or rdma_cm call that returns an errno, and one that returns a pointer. */
#define rdsx_verbs_try(call)		(rdsx_verbs_fault() ? -ENOMEM : (call))
#define rdsx_verbs_try_ptr(call)	(rdsx_verbs_fault() ? ERR_PTR(-ENOMEM) : (call))

/* Where pages are 64 KiB, irdma would take each for 4 KiB without complaint. */
static inline u32 rdsx_verbs_mr_page_size(const struct ib_device *ib)
{
	return ib->attrs.page_size_cap & PAGE_SIZE ? PAGE_SIZE : SZ_4K;
}

/* The module counts the size of an MR in the CPU's pages. */
static inline void rdsx_verbs_query_device(struct rdsx_device *device)
{
	device->attr = device->ib->attrs;
	device->attr.max_fast_reg_page_list_len /= PAGE_SIZE / rdsx_verbs_mr_page_size(device->ib);
	device->driver = device->ib->ops.driver_id;
	rdsx_strict_too(device->ib, rdsx_strict_query_device(device));
}

/* Every mapping, MR, QP and CQ must be gone. */
static inline void rdsx_verbs_dealloc_pd(struct rdsx_device *device)
{
	rdsx_strict_too(device->ib, rdsx_strict_close_device(device));
	ib_dealloc_pd(device->pd);
}

static inline struct rdma_cm_id *rdsx_verbs_create_id(struct net *net,
						      rdma_cm_event_handler handler, void *context)
{
	return rdsx_verbs_try_ptr(rdma_create_id(net, handler, context, RDMA_PS_TCP, IB_QPT_RC));
}

/* Binds first: left to do that, rdma_resolve_addr() warns if the adapter goes in between. */
static inline int rdsx_verbs_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from,
					  const struct sockaddr *to, unsigned long timeout_ms)
{
	return rdsx_verbs_try(rdma_bind_addr(id, from)) ?:
	       rdsx_verbs_try(rdma_resolve_addr(id, from, to, timeout_ms));
}

/*
 * Call it before taking the id's handler lock to destroy it. When rdma_cm has resolved an address
 * it drops that lock with no hold on the id, and a waiter could free the id under the unlock.
 */
static inline void rdsx_verbs_stop_resolving(struct rdma_cm_id *id)
{
	rdma_addr_cancel(&id->route.addr.dev_addr);
}

/* How many READs the sender of a connect request can have in flight, and can answer. */
static inline u8 rdsx_verbs_request_depth(struct rdsx_device *device, struct rdma_conn_param param)
{
	rdsx_strict_too(device->ib, rdsx_strict_read_request(device, &param));
	/* irdma leaves one of the two unset. */
	if (device->ib->node_type == RDMA_NODE_RNIC)
		return min_not_zero(param.responder_resources, param.initiator_depth);
	return min(param.responder_resources, param.initiator_depth);
}

static inline int rdsx_verbs_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	return rdsx_verbs_try(rdsx_or_strict(rdma_connect(id, param), id->device,
					     rdsx_strict_connect(id, param)));
}

static inline void rdsx_verbs_disconnect(struct rdma_cm_id *id)
{
	rdsx_strict_too(id->device, rdsx_strict_disconnect(id->qp));
	rdma_disconnect(id);
}

/* For an id that may have a QP. On iWARP it waits for the end of an attempt to connect. */
static inline void rdsx_verbs_destroy_id(struct rdma_cm_id *id)
{
	if (id->qp)
		rdsx_strict_too(id->device, rdsx_strict_await_attempt(id->qp));
	rdma_destroy_id(id);
}

/*
 * Accepts a request, from outside the id's handler. @credits tells a test build that the peer never
 * sends before a receive is posted.
 */
static inline int rdsx_verbs_accept(struct rdma_cm_id *id, struct rdma_conn_param *param,
				    bool credits)
{
	int err;

	rdsx_strict_too(id->device, rdsx_strict_accept(id->qp, param, credits));
	rdma_lock_handler(id);
	err = rdsx_verbs_try(rdma_accept(id, param));
	rdma_unlock_handler(id);
	return err;
}

static inline int __rdsx_verbs_map_page(struct ib_device *ib, struct page *page, size_t size,
					enum dma_data_direction dir, u64 *dma)
{
	*dma = ib_dma_map_page(ib, page, 0, size, dir);
	return ib_dma_mapping_error(ib, *dma) ? -ENOMEM : 0;
}

static inline int rdsx_verbs_map_page(struct rdsx_device *device, struct page *page, size_t size,
				      enum dma_data_direction dir, u64 *dma)
{
	if (rdsx_verbs_fault())
		return -ENOMEM;
	rdsx_count(dma_mapped);
	return rdsx_or_strict(__rdsx_verbs_map_page(device->ib, page, size, dir, dma), device->ib,
			      rdsx_strict_map_page(device, page, size, dir, dma));
}

/* Does not sync: each use of a lasting mapping has done so, and the CPU may have written since. */
static inline void rdsx_verbs_unmap_page(struct rdsx_device *device, u64 dma, size_t size,
					 enum dma_data_direction dir)
{
	rdsx_strict_too(device->ib, rdsx_strict_unmap_page(device, dma, size, dir));
	if (!ib_uses_virt_dma(device->ib))
		dma_unmap_page_attrs(device->ib->dma_device, dma, size, dir,
				     DMA_ATTR_SKIP_CPU_SYNC);
}

static inline void rdsx_verbs_sync_for_device(struct rdsx_device *device, u64 dma, size_t size,
					      enum dma_data_direction dir)
{
	rdsx_strict_too(device->ib, rdsx_strict_sync(device, dma, size, dir, false));
	ib_dma_sync_single_for_device(device->ib, dma, size, dir);
}

static inline void rdsx_verbs_sync_for_cpu(struct rdsx_device *device, u64 dma, size_t size,
					   enum dma_data_direction dir)
{
	rdsx_strict_too(device->ib, rdsx_strict_sync(device, dma, size, dir, true));
	ib_dma_sync_single_for_cpu(device->ib, dma, size, dir);
}

/* Returns how many entries the mapping has, or 0 on failure. */
static inline int rdsx_verbs_map_sg(struct rdsx_device *device, struct scatterlist *sg, int count,
				    enum dma_data_direction dir)
{
	if (rdsx_verbs_fault())
		return 0;
	rdsx_count(dma_mapped);
	return rdsx_or_strict(ib_dma_map_sg(device->ib, sg, count, dir), device->ib,
			      rdsx_strict_map_sg(device, sg, count, dir));
}

/* Does not sync. @count is what was given to rdsx_verbs_map_sg(), not what that returned. */
static inline void rdsx_verbs_unmap_sg(struct rdsx_device *device, struct scatterlist *sg,
				       int count, enum dma_data_direction dir)
{
	rdsx_strict_too(device->ib, rdsx_strict_unmap_sg(device, sg, count, dir));
	ib_dma_unmap_sg_attrs(device->ib, sg, count, dir, DMA_ATTR_SKIP_CPU_SYNC);
}

/* The RDMA core has no wrapper for these. */
static inline void rdsx_verbs_sync_sg(struct rdsx_device *device, struct scatterlist *sg,
				      int count, enum dma_data_direction dir, bool for_cpu)
{
	rdsx_strict_too(device->ib, rdsx_strict_sync_sg(device, sg, count, dir, for_cpu));
	if (ib_uses_virt_dma(device->ib))
		return;
	if (for_cpu)
		dma_sync_sg_for_cpu(device->ib->dma_device, sg, count, dir);
	else
		dma_sync_sg_for_device(device->ib->dma_device, sg, count, dir);
}

/* Syncs some @bytes of a list that is mapped both ways. An IOMMU needs them to lie in one page. */
static inline void rdsx_verbs_sync_part(struct rdsx_device *device, u64 dma, void *bytes, u32 len,
					bool for_cpu)
{
	rdsx_strict_too(device->ib, rdsx_strict_sync_part(device, dma, bytes, len, for_cpu));
	if (for_cpu)
		ib_dma_sync_single_for_cpu(device->ib, dma, len, DMA_BIDIRECTIONAL);
	else
		ib_dma_sync_single_for_device(device->ib, dma, len, DMA_BIDIRECTIONAL);
}

static inline struct ib_mr *rdsx_verbs_alloc_mr(struct rdsx_device *device, u32 pages)
{
	pages *= PAGE_SIZE / rdsx_verbs_mr_page_size(device->ib);
	if (rdsx_verbs_fault())
		return ERR_PTR(-ENOMEM);
	return rdsx_or_strict(ib_alloc_mr(device->pd, IB_MR_TYPE_MEM_REG, pages), device->ib,
			      rdsx_strict_alloc_mr(device, pages));
}

/* Stops short at a gap or when @mr is full. Returns how many entries it took whole. */
static inline int rdsx_verbs_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count,
				       unsigned int *offset)
{
	u32 page_size = rdsx_verbs_mr_page_size(mr->device);

	if (rdsx_verbs_fault())
		return -ENOMEM;
	return rdsx_or_strict(ib_map_mr_sg(mr, sg, count, offset, page_size), mr->device,
			      rdsx_strict_map_mr_sg(mr, sg, count, offset));
}

static inline int rdsx_verbs_dereg_mr(struct ib_mr *mr)
{
	return rdsx_or_strict(ib_dereg_mr(mr), mr->device, rdsx_strict_dereg_mr(mr));
}

static inline struct ib_cq *rdsx_verbs_create_cq(struct rdsx_device *device, u32 entries,
						 u32 vector, ib_comp_handler completed,
						 void (*event)(struct ib_event *, void *),
						 void *context)
{
	struct ib_cq_init_attr attr = { .cqe = entries, .comp_vector = vector };
	struct ib_cq *cq;

	cq = rdsx_verbs_try_ptr(ib_create_cq(device->ib, completed, event, context, &attr));
	rdsx_strict_too(device->ib, rdsx_strict_track_cq(device, cq, entries));
	return cq;
}

static inline void rdsx_verbs_destroy_cq(struct ib_cq *cq)
{
	rdsx_or_strict(ib_destroy_cq(cq), cq->device, rdsx_strict_destroy_cq(cq));
}

static inline int rdsx_verbs_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wcs)
{
	return rdsx_or_strict(ib_poll_cq(cq, count, wcs), cq->device,
			      rdsx_strict_poll_cq(cq, count, wcs));
}

/*
 * Asks for an interrupt at the next completion, or at the next that is @solicited or has failed.
 * True if one may have been missed: bnxt_re has then not armed the CQ.
 */
static inline bool rdsx_verbs_arm_cq(struct ib_cq *cq, bool solicited)
{
	return ib_req_notify_cq(cq, (solicited ? IB_CQ_SOLICITED : IB_CQ_NEXT_COMP) |
				    IB_CQ_REPORT_MISSED_EVENTS) > 0;
}

static inline int rdsx_verbs_create_qp(struct rdsx_device *device, struct rdma_cm_id *id,
				       struct ib_qp_init_attr *attr)
{
	return rdsx_verbs_try(rdsx_or_strict(rdma_create_qp(id, device->pd, attr), device->ib,
					     rdsx_strict_create_qp(device, id, attr)));
}

/* A QP without an rdma_cm id. It starts in the reset state. */
static inline struct ib_qp *rdsx_verbs_create_bare_qp(struct rdsx_device *device,
						      struct ib_qp_init_attr *attr)
{
	return rdsx_verbs_try_ptr(rdsx_or_strict(ib_create_qp(device->pd, attr), device->ib,
						 rdsx_strict_create_bare_qp(device, attr)));
}

/* Moves @qp to the error state, which flushes whatever is posted. */
static inline int rdsx_verbs_break_qp(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	rdsx_strict_too(qp->device, rdsx_strict_break_qp(qp));
	return ib_modify_qp(qp, &attr, IB_QP_STATE);
}

/* After success the adapter touches nothing that was posted on @qp. After failure @qp lives on. */
static inline int rdsx_verbs_destroy_qp(struct ib_qp *qp)
{
	return rdsx_or_strict(ib_destroy_qp(qp), qp->device, rdsx_strict_destroy_qp(qp));
}

/* On failure, the work requests before the one that was refused are posted. */
static inline int rdsx_verbs_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return rdsx_verbs_try(rdsx_or_strict(ib_post_send(qp, wr, NULL), qp->device,
					     rdsx_strict_post_send(qp, wr)));
}

/*
 * Whether the adapter has had a fatal error, probed by an empty post because the event may come too
 * late. Only for RDSX_QUIRK_FATAL_DROPS_COMPLETIONS.
 */
static inline bool rdsx_verbs_adapter_failed(struct ib_qp *qp)
{
	return rdsx_or_strict(ib_post_recv(qp, NULL, NULL), qp->device,
			      rdsx_strict_post_recv(qp, NULL));
}

static inline int rdsx_verbs_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return rdsx_verbs_try(rdsx_or_strict(ib_post_recv(qp, wr, NULL), qp->device,
					     rdsx_strict_post_recv(qp, wr)));
}

#endif
