// SPDX-License-Identifier: GPL-2.0-only
/*
 * Frames on their way to the adapter.
 *
 * Few SENDs are signalled. One completion retires its frame and all before it, which frees their
 * entries of the send queue and their part of the copy buffer. Besides those that the owner asks
 * for, the ring signals often enough that it never fills without a completion on its way.
 */
#include "link/qp.h"

/* In a segment that has pieces a frame is copied whole, into room that spans at most three. */
#define RDSX_PIECED_ROOM	SZ_8K

/* The most bytes between two signalled frames, and of those the most that are copied. */
#define RDSX_SIGNAL_BYTES	(RDSX_SHARED_WINDOW / 2)
#define RDSX_SIGNAL_COPIED	SZ_64K

/* The copy buffer grows by large segments once it has this many in flight. */
#define RDSX_LARGE_SEGMENTS_FROM 8

static void rdsx_send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_send_slot *slot = container_of(wc->wr_cqe, struct rdsx_send_slot, cqe);
	struct rdsx_qp *qp = rdsx_qp_of_cq(cq);

	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		/* No SEND names a key. irdma gives an error to the oldest request not retired. */
		qp->transfers.next_is_refused |= wc->status == IB_WC_REM_ACCESS_ERR;
		rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
		return;
	}
	rdsx_count(ib_tx_completions);
	WRITE_ONCE(qp->send.retired_bytes, slot->bytes);
	/* The slot is the sender's again. Pairs with rdsx_qp_frames_out(). */
	smp_store_release(&qp->link.retired,
			  qp->link.retired + (s32)(slot->frame - qp->link.retired));
	if (unlikely(qp->link.probe_len && !qp->link.probed)) {
		WRITE_ONCE(qp->link.probed, true);
		rdsx_link_changed(&qp->link);
	}
}

static void rdsx_send_ring_grow(struct work_struct *work)
{
	struct rdsx_qp *qp = container_of(work, struct rdsx_qp, send.grow);
	u32 count = READ_ONCE(qp->send.segments_wanted), i;
	u32 size = count < RDSX_LARGE_SEGMENTS_FROM ? RDSX_BUF_SIZE : RDSX_LARGE_BUF_SIZE;

	for (i = 0; i < count && !rdsx_link_failure(&qp->link); i++) {
		if (rdsx_copybuf_grow(&qp->send.copybuf, qp->user.device, size, RDSX_GFP_RING))
			break;
	}
	if (i)
		rdsx_cq_kick(&qp->cq);
	else if (data_race(!rdsx_link_busy(&qp->link))) /* no completion will free a segment */
		rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
}

/* Allocates the send slots and the copy buffer. Sleeps. rdsx_send_ring_free() undoes a failure. */
int rdsx_send_ring_init(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;
	u32 i;

	ring->slots = kvcalloc(ring->depth, sizeof(*ring->slots), GFP_KERNEL);
	if (!ring->slots)
		return -ENOMEM;
	for (i = 0; i < ring->depth; i++)
		ring->slots[i].cqe.done = rdsx_send_done;
	for (i = 0; i < RDSX_CHAIN_MAX; i++) {
		ring->wrs[i].opcode = IB_WR_SEND;
		ring->wrs[i].sg_list = ring->sges[i];
	}
	INIT_WORK(&ring->grow, rdsx_send_ring_grow);
	rdsx_copybuf_init(&ring->copybuf);
	return rdsx_copybuf_grow(&ring->copybuf, qp->user.device, RDSX_BUF_SIZE, RDSX_GFP_RING);
}

/* Waits until the send ring no longer uses the adapter by itself, for a link that is closed. */
void rdsx_send_ring_stop(struct rdsx_qp *qp)
{
	if (qp->send.slots)
		cancel_work_sync(&qp->send.grow);
}

/* Frees a stopped send ring, even a partly made one. The QP must have been destroyed. May sleep. */
void rdsx_send_ring_free(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;

	if (!ring->slots)
		return;
	rdsx_copybuf_destroy(&ring->copybuf);
	kvfree(ring->slots);
}

/*
 * Takes the next segment of the copy buffer, and has their number doubled if that was the last.
 * Returns false if there is none until the poller runs.
 */
static noinline bool rdsx_send_ring_next_segment(struct rdsx_qp *qp)
{
	struct rdsx_copybuf *copybuf = &qp->send.copybuf;
	bool advanced;

	rdsx_copybuf_retire(copybuf, qp->link.frames - rdsx_qp_frames_out(qp));
	/* An idle link keeps one segment, and a lone datagram is not to wait for a work item. */
	if (!copybuf->nr_in_flight && !rdsx_copybuf_has_spare(copybuf))
		rdsx_copybuf_grow(copybuf, qp->user.device, RDSX_BUF_SIZE,
				  GFP_NOWAIT | __GFP_NOWARN);
	advanced = rdsx_copybuf_advance(copybuf, qp->link.frames);

	if (!advanced || (copybuf->nr_in_flight > 1 && !rdsx_copybuf_has_spare(copybuf))) {
		WRITE_ONCE(qp->send.segments_wanted,
			   min(copybuf->nr_in_flight + 1, qp->send.depth / 4));
		queue_work(rdsx_wq, &qp->send.grow);
	}
	if (!advanced)
		rdsx_count(ib_tx_stalled);
	return advanced;
}

/* &rdsx_link_ops.open_frame. */
bool rdsx_send_ring_open_frame(struct rdsx_link *link, struct rdsx_frame *frame)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);
	struct rdsx_send_ring *ring = &qp->send;
	u32 out = rdsx_qp_frames_out(qp);

	if (unlikely(rdsx_link_failure(link)))
		return false;
	if (unlikely(out >= ring->depth || out + rdsx_qp_rdma_out(qp) >= qp->send_entries ||
		     ring->bytes - READ_ONCE(ring->retired_bytes) >= link->window)) {
		rdsx_count(ib_tx_ring_full);
		return false;
	}
	if (unlikely(rdsx_copybuf_exhausted(&ring->copybuf)) && !rdsx_send_ring_next_segment(qp))
		return false;

	rdsx_frame_init(frame, ring->copybuf.room, ring->max_spans);
	frame->device = link->device;
	if (unlikely(frame->room.from->buf.pieces)) {
		frame->room.len = min_t(u32, frame->room.len, RDSX_PIECED_ROOM);
		frame->copies = true;
	}
	return true;
}

/* Returns how many entries the frame takes, or 0 if it cannot be mapped. */
static u32 rdsx_send_ring_fill_sges(struct rdsx_device *device, struct ib_sge *sges,
				    const struct rdsx_frame *frame)
{
	const struct rdsx_send_span *span = frame->spans;
	struct ib_sge *sge = sges;

	for (; span < frame->spans + frame->nr_spans; span++) {
		struct rdsx_buf *buf = &span->from->buf;
		u32 count;

		if (unlikely(buf->pieces)) {
			count = rdsx_buf_pieces_to_device(buf, device, span->offset, span->len,
							  sge);
			if (!count)
				return 0;
			sge += count;
			continue;
		}
		buf = rdsx_buf_map(buf, device);
		if (unlikely(!buf))
			return 0;
		sge->addr = buf->addr + span->offset;
		sge->length = span->len;
		sge->lkey = device->pd->local_dma_lkey;
		if (!buf->in_list)
			rdsx_verbs_sync_for_device(device, sge->addr, sge->length, DMA_TO_DEVICE);
		sge++;
	}
	return sge - sges;
}

static void rdsx_send_ring_signal_last(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;

	ring->wrs[ring->chained - 1].send_flags |= IB_SEND_SIGNALED;
	ring->signalled_bytes = ring->bytes;
	ring->unsignalled_copied = 0;
	qp->link.awaited = qp->link.frames;
}

static bool rdsx_send_ring_must_signal(const struct rdsx_qp *qp, u32 len)
{
	const struct rdsx_send_ring *ring = &qp->send;
	u32 most = min(rdsx_setting(max_unsignaled_wr), ring->depth / 2);

	/* siw lends TCP the pages of an unsignalled SEND, beyond any later completion. */
	if (qp->iwarp && len >= PAGE_SIZE)
		return true;
	if (unlikely(qp->link.frames == 1) && qp->link.probe_len)
		return true;
	if (unlikely(rdsx_copybuf_exhausted(&ring->copybuf)) &&
	    (ring->unsignalled_copied >= RDSX_SIGNAL_COPIED ||
	     !rdsx_copybuf_has_spare(&ring->copybuf)))
		return true;
	return qp->link.frames - qp->link.awaited >= most ||
	       ring->bytes - ring->signalled_bytes >= RDSX_SIGNAL_BYTES;
}

static void rdsx_send_ring_doorbell(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;

	/* A peer may wake only for solicited frames. On iWARP none does; cxgb4 fails them. */
	if (!qp->iwarp)
		ring->wrs[ring->chained - 1].send_flags |= IB_SEND_SOLICITED;
	ring->wrs[ring->chained - 1].next = NULL;
	rdsx_count(ib_tx_doorbells);
	rdsx_count_add(ib_tx_frames, ring->chained);
	ring->chained = 0;

	if (unlikely(rdsx_verbs_post_send(qp->ib_qp, ring->wrs)))
		rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
}

/* &rdsx_link_ops.add_frame. */
void rdsx_send_ring_add_frame(struct rdsx_link *link, const struct rdsx_frame *frame)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);
	struct rdsx_send_ring *ring = &qp->send;
	u32 copied = rdsx_copybuf_take(&ring->copybuf, frame);
	struct rdsx_send_slot *slot;
	struct ib_send_wr *wr;

	if (ring->chained == RDSX_CHAIN_MAX)
		rdsx_send_ring_doorbell(qp);

	rdsx_count_add(copy_in_kernel, copied);
	ring->unsignalled_copied += copied;
	ring->bytes += frame->len;
	slot = &ring->slots[++link->frames & (ring->depth - 1)];
	slot->frame = link->frames;
	slot->bytes = ring->bytes;

	wr = &ring->wrs[ring->chained];
	if (frame->len == copied && copied <= ring->max_inline) {
		wr->sg_list->addr = (uintptr_t)rdsx_buf_data(&frame->room.from->buf) +
				    frame->spans->offset;
		wr->sg_list->length = copied;
		wr->num_sge = 1;
		wr->send_flags = IB_SEND_INLINE;
		rdsx_count(ib_tx_inline);
	} else {
		wr->num_sge = rdsx_send_ring_fill_sges(link->device, wr->sg_list, frame);
		wr->send_flags = 0;
		if (unlikely(!wr->num_sge))
			rdsx_link_fail(link, RDSX_FAIL_NO_RESOURCES);
	}
	/* Nothing may follow a frame that was lost. */
	if (unlikely(rdsx_link_failure(link)))
		return;

	wr->next = wr + 1;
	wr->wr_cqe = &slot->cqe;
	ring->chained++;
	if (rdsx_send_ring_must_signal(qp, frame->len))
		rdsx_send_ring_signal_last(qp);
}

/* &rdsx_link_ops.post. */
void rdsx_send_ring_post(struct rdsx_link *link, bool signal)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	rdsx_copybuf_retire(&qp->send.copybuf, link->frames - rdsx_qp_frames_out(qp));
	if (!qp->send.chained || unlikely(rdsx_link_failure(link)))
		return;
	if (signal)
		rdsx_send_ring_signal_last(qp);
	rdsx_send_ring_doorbell(qp);
}
