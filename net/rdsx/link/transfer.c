// SPDX-License-Identifier: GPL-2.0-only
/*
 * RDMA READ, WRITE and atomics on a link.
 *
 * A transfer goes in contexts, each a short chain with its own completion, so one
 * of any size fits the send queue. Contexts are tracked one by one, since siw
 * completes them out of order. A context that fails stays busy: its pages are let
 * go only after the QP has been destroyed.
 *
 * On iWARP a READ lands in a sink, which is registered just ahead of it and which the
 * READ invalidates as it ends.
 *
 * rxe can complete a READ of several packets as a success with data missing, and
 * only then fails the QP. So there such a READ is not signalled, and its last
 * packet is a READ of its own, which a false success leaves to be flushed. (After
 * an empty WRITE rxe cannot answer a READ twice, and a LOCAL_INV fences the QP.)
 */
#include <linux/delay.h>

#include "link/qp.h"
#include "mr/umem.h"

#define RDSX_STATUS_WAIT_MS		20

static void rdsx_transfer_put(struct rdsx_qp *qp, struct rdsx_transfer *transfer)
{
	if (!atomic_dec_and_test(&transfer->ctxs))
		return;
	if (transfer->kind != RDSX_WRITE && transfer->nr_mapped && likely(!transfer->pin->unfenced))
		rdsx_pin_dma_end(transfer->pin, qp->user.device);
	/* It is its owner's again. Pairs with rdsx_transfer_state(). */
	smp_store_release(&transfer->state, READ_ONCE(transfer->outcome));
}

/* Records @outcome, unless the transfer already has a definite error. */
static void rdsx_transfer_fail(struct rdsx_transfer *transfer, enum rdsx_transfer_state outcome)
{
	if (READ_ONCE(transfer->outcome) < RDSX_TRANSFER_REFUSED)
		WRITE_ONCE(transfer->outcome, outcome);
}

static enum rdsx_transfer_state rdsx_outcome_of(enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_REM_ACCESS_ERR:
		return RDSX_TRANSFER_REFUSED;
	case IB_WC_REM_INV_REQ_ERR:
	case IB_WC_REM_OP_ERR:
	case IB_WC_LOC_LEN_ERR:
	case IB_WC_LOC_PROT_ERR:
		return RDSX_TRANSFER_FAILED;
	default:
		return RDSX_TRANSFER_LOST;
	}
}

static void rdsx_rdma_ctx_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_rdma_ctx *ctx = container_of(wc->wr_cqe, struct rdsx_rdma_ctx, cqe);
	struct rdsx_transfer *transfer = ctx->transfer;
	struct rdsx_qp *qp = rdsx_qp_of_cq(cq);
	struct rdsx_transfers *all = &qp->transfers;
	u32 wrs = ctx->wrs;

	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		/* An iWARP WRITE completes before the peer sees it: the error may be another's. */
		bool ours = !qp->iwarp || transfer->kind != RDSX_WRITE;

		if (all->next_is_refused)
			wc->status = IB_WC_REM_ACCESS_ERR;
		all->next_is_refused = false;
		rdsx_transfer_fail(transfer, ours ? rdsx_outcome_of(wc->status) :
						    RDSX_TRANSFER_LOST);
		WRITE_ONCE(all->failed, true);
		rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
		return;
	}
	rdsx_count(ib_tx_completions);
	if (ctx->sink >= 0)
		rdsx_sink_put(all->sinks, ctx->sink);
	WRITE_ONCE(all->completed.bytes, all->completed.bytes + ctx->bytes);
	ctx->transfer = NULL;
	llist_add(&ctx->node, &all->free);
	smp_store_release(&all->completed.wrs, all->completed.wrs + wrs); /* after it is free */
	rdsx_transfer_put(qp, transfer);
}

/* Takes the next mapped entry. */
static struct ib_sge rdsx_transfer_take(struct rdsx_qp *qp, struct rdsx_transfer *transfer)
{
	struct scatterlist *sg = &transfer->pin->sg[transfer->next++];

	transfer->posted += sg_dma_len(sg);
	return (struct ib_sge){
		.addr = sg_dma_address(sg),
		.length = sg_dma_len(sg),
		.lkey = qp->user.device->pd->local_dma_lkey,
	};
}

/* Moves the last packet of @read, or what its last entry has of that, to the request after it. */
static struct ib_rdma_wr *rdsx_read_split(struct ib_rdma_wr *read, u32 len, u32 mtu)
{
	struct ib_sge *last = &read->wr.sg_list[read->wr.num_sge - 1], *sge = last + 1;
	struct ib_rdma_wr *tail = read + 1;

	*sge = *last;
	sge->length = min((len - 1) % mtu + 1, last->length);
	last->length -= sge->length;
	sge->addr += last->length;

	*tail = *read;
	tail->wr.sg_list = sge;
	tail->wr.num_sge = 1;
	tail->remote_addr += len - sge->length;
	read->wr.num_sge -= !last->length;
	read->wr.next = &tail->wr;
	return tail;
}

static struct ib_send_wr *rdsx_rdma_ctx_build_plain(struct rdsx_qp *qp, struct rdsx_rdma_ctx *ctx)
{
	struct rdsx_transfers *all = &qp->transfers;
	struct rdsx_transfer *transfer = ctx->transfer;
	bool write = transfer->kind == RDSX_WRITE;
	u32 most = write ? all->write_sges : all->read_sges;
	/* Each is signalled on iWARP: siw lends TCP the pages of one that is not. */
	bool single = qp->iwarp;
	bool splits = !write && transfer->pin->len > all->sure_read_len;
	u32 start = transfer->posted;
	struct ib_rdma_wr *last = &all->rdma[single || splits ? 0 : RDSX_RDMA_CTX_WRS - 1];
	struct ib_rdma_wr *wr = all->rdma;
	struct ib_sge *sge = all->sges;
	bool more;

	for (;; wr++) {
		*wr = (struct ib_rdma_wr){
			.wr.wr_cqe = &ctx->cqe,
			.wr.opcode = write ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ,
			.wr.sg_list = sge,
			.remote_addr = transfer->remote + transfer->posted,
			.rkey = transfer->key,
		};
		do {
			*sge++ = rdsx_transfer_take(qp, transfer);
			more = transfer->next < transfer->nr_mapped &&
			       transfer->posted - start < RDSX_RDMA_CTX_BYTES;
		} while (++wr->wr.num_sge < most && more);

		if (!more || wr == last)
			break;
		wr->wr.next = &wr[1].wr;
	}
	if (splits && transfer->posted - start > all->sure_read_len)
		wr = rdsx_read_split(wr, transfer->posted - start, all->sure_read_len);
	wr->wr.send_flags = IB_SEND_SIGNALED;
	ctx->wrs = wr + 1 - all->rdma;
	return &all->rdma->wr;
}

/* Registers as much as the sink holds, up to the first gap, and reads into it. */
static struct ib_send_wr *rdsx_rdma_ctx_build_sunk_read(struct rdsx_qp *qp,
							struct rdsx_rdma_ctx *ctx)
{
	struct rdsx_transfers *all = &qp->transfers;
	struct rdsx_transfer *transfer = ctx->transfer;
	struct ib_mr *sink = all->sinks->mrs[ctx->sink];
	int mapped;

	mapped = rdsx_verbs_map_mr_sg(sink, &transfer->pin->sg[transfer->next],
				      min(transfer->nr_mapped - transfer->next, all->sinks->pages),
				      &transfer->next_offset);
	if (mapped < 0 || !sink->length)
		return NULL;
	/* The address goes on the wire. */
	sink->iova = offset_in_page(sink->iova);
	ib_update_fast_reg_key(sink, ib_inc_rkey(sink->lkey));

	all->sges[0] = (struct ib_sge){ sink->iova, sink->length, sink->lkey };
	all->rdma[0] = (struct ib_rdma_wr){
		.wr.wr_cqe = &ctx->cqe,
		.wr.opcode = IB_WR_RDMA_READ_WITH_INV,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = all->sges,
		.wr.num_sge = 1,
		.wr.ex.invalidate_rkey = sink->lkey,
		.remote_addr = transfer->remote + transfer->posted,
		.rkey = transfer->key,
	};
	all->sink = (struct ib_reg_wr){
		.wr.next = &all->rdma->wr,
		.wr.wr_cqe = &ctx->cqe,
		.wr.opcode = IB_WR_REG_MR,
		.mr = sink,
		.key = sink->lkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};
	ctx->wrs = 2;
	transfer->next += mapped;
	transfer->posted += sink->length;
	return &all->sink.wr;
}

static struct ib_send_wr *rdsx_rdma_ctx_build_atomic(struct rdsx_qp *qp, struct rdsx_rdma_ctx *ctx)
{
	static const enum ib_wr_opcode opcodes[2][2] = {
		{ IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_MASKED_ATOMIC_FETCH_AND_ADD },
		{ IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_MASKED_ATOMIC_CMP_AND_SWP },
	};
	struct rdsx_transfers *all = &qp->transfers;
	struct rdsx_transfer *transfer = ctx->transfer;

	all->sges[0] = rdsx_transfer_take(qp, transfer);
	all->atomic = (struct ib_atomic_wr){
		.wr.wr_cqe = &ctx->cqe,
		.wr.opcode = opcodes[transfer->kind == RDSX_COMPARE_SWAP][transfer->masked],
		.wr.send_flags = IB_SEND_SIGNALED | (transfer->follows_read ? IB_SEND_FENCE : 0),
		.wr.sg_list = all->sges,
		.wr.num_sge = 1,
		.remote_addr = transfer->remote,
		.rkey = transfer->key,
		.compare_add = transfer->compare_add,
		.compare_add_mask = transfer->compare_add_mask,
		.swap = transfer->swap,
		.swap_mask = transfer->swap_mask,
	};
	return &all->atomic.wr;
}

/* Whether the send queue and the window have room for any context. */
static bool rdsx_transfers_have_room(const struct rdsx_qp *qp)
{
	const struct rdsx_transfers *all = &qp->transfers;
	u32 frames = max_t(u32, rdsx_qp_frames_out(qp), RDSX_FRAME_RESERVE);

	return frames + rdsx_qp_rdma_out(qp) + RDSX_RDMA_CTX_WRS <= qp->send_entries &&
	       all->posted.bytes - READ_ONCE(all->completed.bytes) < qp->link.window;
}

/* Returns false if there is no room, or the link has failed. */
static bool rdsx_transfer_post_ctx(struct rdsx_qp *qp, struct rdsx_transfer *transfer)
{
	bool sunk = qp->iwarp && transfer->kind == RDSX_READ;
	struct rdsx_transfers *all = &qp->transfers;
	u32 start = transfer->posted;
	struct rdsx_rdma_ctx *ctx;
	struct ib_send_wr *wr;
	int sink, err;

	if (rdsx_link_failure(&qp->link) || !rdsx_transfers_have_room(qp))
		return false;
	sink = sunk ? rdsx_sink_get(all->sinks) : -1;
	if (sunk && sink < 0)
		return false;

	ctx = llist_entry(llist_del_first(&all->free), struct rdsx_rdma_ctx, node);
	ctx->transfer = transfer;
	ctx->sink = sink;
	ctx->wrs = 1;
	atomic_inc(&transfer->ctxs);
	if (rdsx_transfer_is_atomic(transfer))
		wr = rdsx_rdma_ctx_build_atomic(qp, ctx);
	else
		wr = sunk ? rdsx_rdma_ctx_build_sunk_read(qp, ctx) :
		     rdsx_rdma_ctx_build_plain(qp, ctx);

	ctx->bytes = transfer->posted - start;
	all->posted.bytes += ctx->bytes;
	all->posted.wrs += ctx->wrs;
	rdsx_count(ib_tx_doorbells);
	err = wr ? rdsx_verbs_post_send(qp->ib_qp, wr) : -EOPNOTSUPP;
	if (likely(!err))
		return true;

	/* An operation that the adapter will never take must not come back on the next link. */
	if (err == -EOPNOTSUPP || (err == -EINVAL && rdsx_transfer_is_atomic(transfer)))
		rdsx_transfer_fail(transfer, RDSX_TRANSFER_FAILED);
	rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
	return false;
}

static void rdsx_transfer_begin(struct rdsx_qp *qp, struct rdsx_transfer *transfer)
{
	struct rdsx_pin *pin = transfer->pin;

	transfer->state = RDSX_TRANSFER_POSTING;
	transfer->outcome = qp->iwarp && transfer->kind == RDSX_WRITE ?
			    RDSX_TRANSFER_SENT : RDSX_TRANSFER_DONE;
	atomic_set(&transfer->ctxs, 1);
	transfer->next = 0;
	transfer->next_offset = 0;
	transfer->posted = 0;
	transfer->nr_mapped = rdsx_pin_dma_begin(pin, qp->user.device);
	qp->transfers.posting = transfer;

	if (!transfer->nr_mapped || (transfer->kind != RDSX_WRITE && !qp->read_depth)) {
		rdsx_transfer_fail(transfer, RDSX_TRANSFER_FAILED);
		rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
	}
}

/* &rdsx_link_ops.transfer. */
void rdsx_transfers_post(struct rdsx_link *link, struct rdsx_transfer *transfer)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	if (qp->transfers.posting != transfer) {
		if (rdsx_link_failure(link) || qp->transfers.posting)
			return;
		rdsx_transfer_begin(qp, transfer);
	}

	while (transfer->posted < transfer->pin->len) {
		if (!rdsx_transfer_post_ctx(qp, transfer))
			return;
	}
	qp->transfers.posting = NULL;
	WRITE_ONCE(transfer->state, RDSX_TRANSFER_POSTED);
	rdsx_transfer_put(qp, transfer);
}

/*
 * Waits up to RDSX_STATUS_WAIT_MS for posted RDMA to complete. On rxe a peer's disconnect can
 * overtake its NAK, and breaking the QP at once would lose the error status. Sleeps.
 */
void rdsx_transfers_await_status(struct rdsx_qp *qp)
{
	const struct rdsx_transfers *all = &qp->transfers;
	int left = RDSX_STATUS_WAIT_MS;

	while (left-- && rdsx_qp_rdma_out(qp) && !READ_ONCE(all->failed))
		usleep_range(USEC_PER_MSEC, USEC_PER_MSEC + 200);
}

static u32 rdsx_qp_nr_ctxs(const struct rdsx_qp *qp)
{
	return qp->send_entries - RDSX_FRAME_RESERVE;
}

/*
 * Sets up the RDMA contexts, and on iWARP the sinks. Sleeps. On failure rdsx_transfers_free()
 * cleans up.
 */
int rdsx_transfers_init(struct rdsx_qp *qp, u32 send_sges)
{
	struct rdsx_transfers *all = &qp->transfers;
	u32 i;

	all->write_sges = send_sges;
	all->read_sges = clamp_t(u32, qp->user.device->attr.max_sge_rd, 1, send_sges);
	all->sure_read_len = U32_MAX;
	if (qp->user.device->quirks & RDSX_QUIRK_FALSE_READ_SUCCESS)
		all->sure_read_len = ib_mtu_enum_to_int(qp->id->route.path_rec->mtu);

	all->ctxs = kvcalloc(rdsx_qp_nr_ctxs(qp), sizeof(*all->ctxs), GFP_KERNEL);
	if (!all->ctxs)
		return -ENOMEM;
	for (i = 0; i < rdsx_qp_nr_ctxs(qp); i++) {
		all->ctxs[i].cqe.done = rdsx_rdma_ctx_done;
		__llist_add(&all->ctxs[i].node, &all->free);
	}
	return qp->iwarp ? rdsx_sinks_init(qp) : 0;
}

/*
 * Frees the sinks, and then fails the transfers in flight. Unless the QP was destroyed (@fenced),
 * their pages stay pinned for good. Sleeps.
 */
void rdsx_transfers_free(struct rdsx_qp *qp, bool fenced)
{
	DECLARE_BITMAP(stuck, RDSX_MAX_READ_DEPTH) = {};
	struct rdsx_transfers *all = &qp->transfers;
	u32 i;

	if (all->sinks)
		rdsx_sinks_free(all->sinks, stuck);

	for (i = 0; all->ctxs && i < rdsx_qp_nr_ctxs(qp); i++) {
		const struct rdsx_rdma_ctx *ctx = &all->ctxs[i];

		if (!ctx->transfer)
			continue;
		if (!fenced || (ctx->sink >= 0 && test_bit(ctx->sink, stuck)))
			ctx->transfer->pin->unfenced = true;
		rdsx_transfer_fail(ctx->transfer, RDSX_TRANSFER_LOST);
		rdsx_transfer_put(qp, ctx->transfer);
	}
	if (all->posting) {
		rdsx_transfer_fail(all->posting,
				   all->posting->posted ? RDSX_TRANSFER_LOST : RDSX_TRANSFER_NEW);
		rdsx_transfer_put(qp, all->posting);
	}
	kvfree(all->ctxs);
}
