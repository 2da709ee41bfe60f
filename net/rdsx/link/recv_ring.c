// SPDX-License-Identifier: GPL-2.0-only
/*
 * Posted receives. A completed buffer is shown to the link's owner, who may
 * borrow it. If not, it is kept as a spare and posted again with the next
 * refill, so control frames and small datagrams never need memory.
 */
#include "link/qp.h"

static struct rdsx_recv_buf **rdsx_recv_ring_slot(struct rdsx_qp *qp, u32 nth)
{
	return &qp->recv.bufs[(qp->recv.oldest + nth) & qp->recv.mask];
}

static void rdsx_recv_buf_discard(struct rdsx_recv_buf *recv)
{
	rdsx_recv_buf_complete(recv);
	rdsx_recv_buf_put(recv);
}

static void rdsx_recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_qp *qp = rdsx_qp_of_cq(cq);
	struct rdsx_recv_ring *ring = &qp->recv;
	struct rdsx_recv_buf *recv;

	/* The buffer stays in the ring, for rdsx_recv_ring_free(). */
	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		/* rxe reports a frame that overflows its buffer as one of the last two. */
		if (wc->status == IB_WC_LOC_LEN_ERR || wc->status == IB_WC_LOC_QP_OP_ERR ||
		    wc->status == IB_WC_REM_INV_REQ_ERR)
			rdsx_net_count(&qp->link, recv_drop_too_long);
		rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
		ring->broken = true;
	}
	if (unlikely(ring->broken))
		return;

	if (unlikely(qp->must_listen)) {
		qp->must_listen = false;
		rdsx_mr_queue_start(qp->link.mr_queue);
	}

	recv = *rdsx_recv_ring_slot(qp, 0);
	ring->oldest++;
	if (!--qp->link.receives)
		rdsx_count(ib_rx_ring_empty);
	rdsx_count(ib_rx_frames);

	rdsx_recv_buf_complete(recv);
	if (unlikely(wc->opcode != IB_WC_RECV || wc->byte_len > recv->buf.size)) {
		/* A WRITE with immediate data consumes a receive and leaves it unwritten. */
		rdsx_net_count(&qp->link, recv_drop_bad_frame);
		rdsx_link_fail(&qp->link, RDSX_FAIL_BAD_FRAME);
		ring->broken = true;
	} else {
		if (unlikely(recv->buf.pieces))
			rdsx_buf_pieces_to_cpu(&recv->buf, qp->user.device, wc->byte_len);
		else
			rdsx_verbs_sync_for_cpu(qp->user.device, recv->buf.addr, wc->byte_len,
						DMA_FROM_DEVICE);
		qp->link.upcalls->received(&qp->link, recv, wc->byte_len);
	}

	if (ring->nr_spare < RDSX_SPARE_MAX && rdsx_recv_buf_reclaim(recv))
		ring->spare[ring->nr_spare++] = recv;
	else
		rdsx_recv_buf_put(recv);
}

/* Gives the adapter a buffer, and describes it in @wr. NULL without memory or a mapping. */
static struct rdsx_recv_buf *rdsx_recv_ring_fill_wr(struct rdsx_qp *qp, struct ib_recv_wr *wr,
						    u32 size, gfp_t gfp)
{
	struct rdsx_device *device = qp->user.device;
	struct rdsx_recv_ring *ring = &qp->recv;
	struct rdsx_recv_buf *recv = NULL;

	while (ring->nr_spare && !recv) {
		recv = ring->spare[--ring->nr_spare];
		if (unlikely(recv->buf.size < size || recv->buf.size / 2 >= PAGE_ALIGN(size))) {
			rdsx_recv_buf_discard(recv);
			recv = NULL;
		}
	}
	recv = recv ?: rdsx_recv_buf_get(ring->pool, size, gfp | __GFP_NOWARN);
	if (!recv)
		return NULL;

	wr->num_sge = 0;
	if (unlikely(recv->buf.pieces)) {
		wr->num_sge = rdsx_buf_pieces_to_device(&recv->buf, device, 0, size, wr->sg_list);
	} else if (likely(rdsx_buf_map(&recv->buf, device))) {
		rdsx_verbs_sync_for_device(device, recv->buf.addr, size, DMA_FROM_DEVICE);
		wr->sg_list->addr = recv->buf.addr;
		wr->sg_list->length = size;
		wr->num_sge = 1;
	}
	if (likely(wr->num_sge))
		return recv;
	rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
	rdsx_recv_buf_discard(recv);
	return NULL;
}

/* Posts up to one chain of receives. Returns 0 if it posted all @count. */
static int rdsx_recv_ring_post(struct rdsx_qp *qp, u32 count, u32 size, gfp_t gfp)
{
	struct rdsx_recv_ring *ring = &qp->recv;
	u32 i;

	for (i = 0; i < count; i++) {
		struct rdsx_recv_buf *recv = rdsx_recv_ring_fill_wr(qp, &ring->wrs[i], size, gfp);

		if (!recv)
			break;
		*rdsx_recv_ring_slot(qp, qp->link.receives++) = recv;
		ring->wrs[i].next = &ring->wrs[i] + 1;
	}
	if (!i)
		return -ENOMEM;

	qp->link.large_receives = size < RDSX_LARGE_BUF_SIZE ? 0 :
				  min(qp->link.large_receives + i, qp->link.receives);
	ring->wrs[i - 1].next = NULL;
	if (unlikely(rdsx_verbs_post_recv(qp->ib_qp, ring->wrs))) {
		rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
		return -EIO;
	}
	return i == count ? 0 : -ENOMEM;
}

/* &rdsx_link_ops.refill. */
void rdsx_recv_ring_refill(struct rdsx_link *link, u32 count, u32 size)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	count = min(count, link->max_receives);
	if (unlikely(READ_ONCE(qp->recv.no_large)))
		size = min(size, link->max_frame);
	while (link->receives < count && !rdsx_link_failure(link)) {
		u32 chain = min_t(u32, count - link->receives, RDSX_CHAIN_MAX);

		if (rdsx_recv_ring_post(qp, chain, size, GFP_NOWAIT)) {
			WRITE_ONCE(qp->recv.size, size);
			queue_work(rdsx_wq, &qp->recv.replenish);
			return;
		}
	}
	/* What is left over is more than the ring wants. */
	while (qp->recv.nr_spare)
		rdsx_recv_buf_discard(qp->recv.spare[--qp->recv.nr_spare]);
}

static void rdsx_recv_ring_replenish(struct work_struct *work)
{
	struct rdsx_qp *qp = container_of(work, struct rdsx_qp, recv.replenish);
	u32 size = READ_ONCE(qp->recv.size);

	if (rdsx_recv_pool_fill(qp->recv.pool, size, RDSX_CHAIN_MAX)) {
		if (size > qp->link.max_frame)
			WRITE_ONCE(qp->recv.no_large, true);
		else
			rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
	}
	rdsx_cq_kick(&qp->cq);
}

/* Frees the buffers that were not needed since the last call. For &rdsx_link_ops.trim. */
void rdsx_recv_ring_trim(struct rdsx_qp *qp)
{
	rdsx_recv_pool_trim(qp->recv.pool);
	WRITE_ONCE(qp->recv.no_large, false);
}

/*
 * Allocates the receive ring, and posts RDSX_FIRST_RECEIVES. Sleeps. On failure
 * rdsx_recv_ring_free() cleans up.
 */
int rdsx_recv_ring_init(struct rdsx_qp *qp)
{
	struct rdsx_recv_ring *ring = &qp->recv;
	u32 i;

	INIT_WORK(&ring->replenish, rdsx_recv_ring_replenish);
	ring->cqe.done = rdsx_recv_done;
	for (i = 0; i < RDSX_CHAIN_MAX; i++) {
		ring->sges[i]->lkey = qp->user.device->pd->local_dma_lkey;
		ring->wrs[i].wr_cqe = &ring->cqe;
		ring->wrs[i].sg_list = ring->sges[i];
	}

	ring->pool = rdsx_recv_pool_create(ring->max_sges * PAGE_SIZE >= qp->link.max_frame);
	if (!ring->pool)
		return -ENOMEM;
	ring->mask = roundup_pow_of_two(qp->link.max_receives) - 1;
	ring->bufs = kvcalloc(ring->mask + 1, sizeof(*ring->bufs), GFP_KERNEL);
	if (!ring->bufs)
		return -ENOMEM;

	BUILD_BUG_ON(RDSX_FIRST_RECEIVES > RDSX_CHAIN_MAX);
	return rdsx_recv_ring_post(qp, RDSX_FIRST_RECEIVES, qp->link.max_frame, RDSX_GFP_RING);
}

/* Frees the receive ring and its posted buffers. The QP must have been destroyed. Sleeps. */
void rdsx_recv_ring_free(struct rdsx_qp *qp)
{
	struct rdsx_recv_ring *ring = &qp->recv;

	if (!ring->pool)
		return;

	cancel_work_sync(&ring->replenish);
	while (qp->link.receives)
		rdsx_recv_buf_discard(*rdsx_recv_ring_slot(qp, --qp->link.receives));
	while (ring->nr_spare)
		rdsx_recv_buf_discard(ring->spare[--ring->nr_spare]);
	kvfree(ring->bufs);
	rdsx_recv_pool_close(ring->pool);
}
