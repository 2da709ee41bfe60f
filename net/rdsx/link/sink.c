// SPDX-License-Identifier: GPL-2.0-only
/*
 * On iWARP the memory that a READ lands in needs a key of its own, so each READ in flight takes an
 * MR: its sink. They belong to the link, so a stalled peer ties up nobody else's. A link starts
 * with a few, makes more while READs wait for one, and frees those again once none is needed.
 */
#include "link/qp.h"

#define RDSX_SINKS_MIN		4

static int rdsx_sinks_grow(struct rdsx_sinks *sinks, u32 count)
{
	while (sinks->count < count) {
		struct ib_mr *mr = rdsx_verbs_alloc_mr(sinks->qp->user.device, sinks->pages);

		if (IS_ERR(mr))
			return PTR_ERR(mr);
		sinks->mrs[sinks->count] = mr;
		clear_bit_unlock(sinks->count, sinks->taken);
		WRITE_ONCE(sinks->count, sinks->count + 1);
	}
	return 0;
}

static void rdsx_sinks_shrink(struct rdsx_sinks *sinks)
{
	while (sinks->count > RDSX_SINKS_MIN) {
		u32 last = sinks->count - 1;

		if (test_and_set_bit_lock(last, sinks->taken))
			return;
		if (rdsx_verbs_dereg_mr(sinks->mrs[last])) {
			clear_bit_unlock(last, sinks->taken);
			return;
		}
		WRITE_ONCE(sinks->count, last);
	}
}

/* If no MR can be had, READs go on with the sinks that there are. */
static void rdsx_sinks_resize(struct work_struct *work)
{
	struct rdsx_sinks *sinks = container_of(work, struct rdsx_sinks, resize);

	if (!READ_ONCE(sinks->needed))
		rdsx_sinks_shrink(sinks);
	else if (!rdsx_sinks_grow(sinks, min_t(u32, 4 * sinks->count, sinks->qp->read_depth)))
		rdsx_cq_kick(&sinks->qp->cq);
}

/*
 * Returns the index of a free sink, which the caller has until rdsx_sink_put(); or -1 if there is
 * none until the poller runs. For the link's owner, who serialises this. Does not sleep.
 */
int rdsx_sink_get(struct rdsx_sinks *sinks)
{
	u32 index = find_first_zero_bit(sinks->taken, RDSX_MAX_READ_DEPTH);

	if (index >= RDSX_SINKS_MIN)
		WRITE_ONCE(sinks->needed, true);
	if (index < RDSX_MAX_READ_DEPTH && !test_and_set_bit_lock(index, sinks->taken))
		return index;
	if (READ_ONCE(sinks->count) < sinks->qp->read_depth)
		queue_work(rdsx_wq, &sinks->resize);
	return -1;
}

/* Has the sinks freed that no READ has needed since the last call. Does not sleep. */
void rdsx_sinks_trim(struct rdsx_sinks *sinks)
{
	if (READ_ONCE(sinks->needed))
		WRITE_ONCE(sinks->needed, false);
	else if (READ_ONCE(sinks->count) > RDSX_SINKS_MIN)
		queue_work(rdsx_wq, &sinks->resize);
}

/* Makes the first sinks of an iWARP link. Sleeps. On failure rdsx_sinks_free() cleans up. */
int rdsx_sinks_init(struct rdsx_qp *qp)
{
	struct rdsx_sinks *sinks = kzalloc(sizeof(*sinks), GFP_KERNEL);

	if (!sinks)
		return -ENOMEM;
	qp->transfers.sinks = sinks;
	sinks->qp = qp;
	sinks->pages = min_t(u32, qp->user.device->attr.max_fast_reg_page_list_len,
			     PFN_UP(RDSX_RDMA_CTX_BYTES) + 1);
	bitmap_fill(sinks->taken, RDSX_MAX_READ_DEPTH);
	INIT_WORK(&sinks->resize, rdsx_sinks_resize);
	return rdsx_sinks_grow(sinks, RDSX_SINKS_MIN);
}

/*
 * Deregisters the sinks, whose keys would work on any other QP, and frees @sinks. Sets in @stuck
 * the bits of those that the adapter would not let go of. Sleeps.
 */
void rdsx_sinks_free(struct rdsx_sinks *sinks, unsigned long *stuck)
{
	u32 i;

	cancel_work_sync(&sinks->resize);
	for (i = 0; i < sinks->count; i++)
		__assign_bit(i, stuck, rdsx_verbs_dereg_mr(sinks->mrs[i]));
	kfree(sinks);
}
