// SPDX-License-Identifier: GPL-2.0-only
/*
 * Frames on their way to the adapter.
 *
 * Few SENDs are signalled. One completion retires its frame and all before it,
 * which frees their slots and their part of the copy buffer. Besides those that the
 * owner asks for, the ring signals often enough that it never fills without a
 * completion on its way.
 */
#include "link/qp.h"

/* In a segment that has pieces a frame is copied whole, into room that spans at most three. */
#define RDSX_PIECED_ROOM	SZ_8K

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
	rdsx_tx_copybuf_release(&qp->send.copybuf, slot->copybuf_end);
	/* The slot is the sender's again. Pairs with rdsx_send_ring_open_frame(). */
	smp_store_release(&qp->link.retired, slot->frame);
	if (unlikely(qp->link.probe_len && !qp->link.probed)) {
		WRITE_ONCE(qp->link.probed, true);
		rdsx_link_changed(&qp->link);
	}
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

	for (i = 0; i < RDSX_TX_COPYBUF_SEGMENTS; i++) {
		ring->segments[i] = rdsx_ring_segment_get();
		if (!ring->segments[i] || !(ring->segments[i]->buf.pieces ||
					    rdsx_buf_map(&ring->segments[i]->buf, qp->user.device)))
			return -ENOMEM;
	}

	for (i = 0; i < RDSX_CHAIN_MAX; i++) {
		ring->wrs[i].opcode = IB_WR_SEND;
		ring->wrs[i].sg_list = ring->sges[i];
	}
	return 0;
}

/* Frees the send ring, even a partly made one. The QP must have been destroyed. May sleep. */
void rdsx_send_ring_free(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;
	u32 i;

	for (i = 0; i < RDSX_TX_COPYBUF_SEGMENTS && ring->segments[i]; i++)
		rdsx_send_buf_put(NULL, ring->segments[i], RDSX_OWNER_SEND_RING);
	kvfree(ring->slots);
}

/* &rdsx_link_ops.open_frame. */
bool rdsx_send_ring_open_frame(struct rdsx_link *link, struct rdsx_frame *frame)
{
	struct rdsx_send_ring *ring = &rdsx_qp_of(link)->send;
	struct rdsx_send_span room = {};

	if (unlikely(rdsx_link_failure(link)))
		return false;

	/* Pairs with rdsx_send_done(). */
	if (link->frames - smp_load_acquire(&link->retired) == ring->depth) {
		rdsx_count(ib_tx_ring_full);
		return false;
	}
	room.len = rdsx_tx_copybuf_room(&ring->copybuf);
	if (!room.len) {
		rdsx_count(ib_tx_stalled);
		return false;
	}

	room.from = ring->segments[rdsx_tx_copybuf_segment(ring->copybuf.head)];
	room.offset = rdsx_tx_copybuf_offset(ring->copybuf.head);
	rdsx_frame_init(frame, room, ring->max_spans);
	frame->device = rdsx_qp_of(link)->user.device;
	if (unlikely(room.from->buf.pieces)) {
		frame->room.len = min_t(u32, room.len, RDSX_PIECED_ROOM);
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
		sge->addr = buf->dma + span->offset;
		sge->length = span->len;
		sge->lkey = device->pd->local_dma_lkey;
		rdsx_verbs_sync_for_device(device, sge->addr, sge->length, DMA_TO_DEVICE);
		sge++;
	}
	return sge - sges;
}

static void rdsx_send_ring_signal_last(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;

	ring->wrs[ring->chained - 1].send_flags |= IB_SEND_SIGNALED;
	ring->signalled_head = ring->copybuf.head;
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
	return qp->link.frames - qp->link.awaited >= most ||
	       ring->copybuf.head - ring->signalled_head >= RDSX_TX_COPYBUF_SIZE / 2;
}

static void rdsx_send_ring_doorbell(struct rdsx_qp *qp)
{
	struct rdsx_send_ring *ring = &qp->send;

	/* An in-tree peer wakes only for solicited frames. It has no iWARP; cxgb4 fails them. */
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
	struct rdsx_send_slot *slot;
	struct ib_send_wr *wr;

	if (ring->chained == RDSX_CHAIN_MAX)
		rdsx_send_ring_doorbell(qp);

	slot = &ring->slots[++link->frames & (ring->depth - 1)];
	slot->frame = link->frames;
	slot->copybuf_end = rdsx_tx_copybuf_take(&ring->copybuf, frame->room.offset);

	wr = &ring->wrs[ring->chained];
	wr->num_sge = rdsx_send_ring_fill_sges(qp->user.device, wr->sg_list, frame);
	if (unlikely(!wr->num_sge))
		rdsx_link_fail(link, RDSX_FAIL_NO_RESOURCES);
	/* Nothing may follow a frame that was lost. */
	if (unlikely(rdsx_link_failure(link)))
		return;

	wr->next = wr + 1;
	wr->wr_cqe = &slot->cqe;
	wr->send_flags = 0;
	ring->chained++;
	if (rdsx_send_ring_must_signal(qp, frame->len))
		rdsx_send_ring_signal_last(qp);
}

/* &rdsx_link_ops.post. */
void rdsx_send_ring_post(struct rdsx_link *link, bool signal)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	if (!qp->send.chained || unlikely(rdsx_link_failure(link)))
		return;
	if (signal)
		rdsx_send_ring_signal_last(qp);
	rdsx_send_ring_doorbell(qp);
}
