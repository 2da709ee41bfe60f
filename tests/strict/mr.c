// SPDX-License-Identifier: GPL-2.0-only
/*
 * The pages, key and state of each MR. A key is valid, for the requests that
 * follow, from the post of its REG_MR to the post of its invalidation. For a peer
 * it is live until that invalidation has succeeded, or the MR is destroyed.
 */
#include "shadow.h"

static struct rdsx_shadow_mr *rdsx_mr_find(const struct ib_pd *pd, u32 key)
{
	return rdsx_shadow_find(pd, RDSX_SHADOW_MR, key >> 8);
}

static void rdsx_mr_free(struct rdsx_shadow *shadow)
{
	kvfree(container_of(shadow, struct rdsx_shadow_mr, shadow));
}

void rdsx_strict_track_mr(const struct rdsx_device *device, struct ib_mr *ib_mr, u32 pages)
{
	struct rdsx_shadow_mr *mr = rdsx_shadow_alloc(struct_size(mr, pages, pages));

	mr->shadow = (struct rdsx_shadow){
		.pd = device->pd, .kind = RDSX_SHADOW_MR, .key = ib_mr->rkey >> 8,
		.free = rdsx_mr_free,
	};
	mr->profile = device->profile;
	mr->probe.page_size = PAGE_SIZE;
	mr->max_pages = pages;
	sg_init_table(mr->pages, pages);
	rdsx_shadow_add(&mr->shadow);
}

struct ib_mr *rdsx_strict_alloc_mr(struct rdsx_device *device, u32 pages)
{
	struct ib_mr *mr;

	if (!pages || pages > min_not_zero(device->attr.max_fast_reg_page_list_len,
					   device->profile->sound_mr_pages))
		return ERR_PTR(rdsx_violation(over_limit, "an MR of %u pages", pages));
	mr = ib_alloc_mr(device->pd, IB_MR_TYPE_MEM_REG, pages);
	if (!IS_ERR(mr))
		rdsx_strict_track_mr(device, mr, pages);
	return mr;
}

int rdsx_strict_dereg_mr(struct ib_mr *ib_mr)
{
	struct rdsx_shadow_mr *mr;
	int err = 0;

	/* Out of the table first: the next MR may get its number at once. */
	spin_lock_bh(&rdsx_strict_lock);
	mr = rdsx_mr_find(ib_mr->pd, ib_mr->rkey);
	if (mr->pending)
		err = rdsx_violation(mr_busy, "%#x is destroyed under a request", ib_mr->rkey);
	else
		rdsx_shadow_remove(&mr->shadow);
	spin_unlock_bh(&rdsx_strict_lock);
	if (err)
		return err;

	err = ib_dereg_mr(ib_mr);
	if (err)
		rdsx_shadow_add(&mr->shadow);
	else
		rdsx_mr_free(&mr->shadow);
	return err;
}

/* Under the lock. Whether a peer may be able to reach the pages that @use names. */
bool rdsx_mr_is_live(const struct ib_pd *pd, struct rdsx_use use)
{
	const struct rdsx_shadow_mr *mr = rdsx_shadow_find(pd, RDSX_SHADOW_MR, use.key);

	return mr && mr->serial == use.serial && mr->live;
}

/* Hardware counts pages. siw would count runs of them, and never stop short. */
static int rdsx_mr_add_page(struct ib_mr *probe, u64 dma)
{
	struct rdsx_shadow_mr *mr = container_of(probe, struct rdsx_shadow_mr, probe);

	if (mr->nr_pages == mr->max_pages)
		return -ENOMEM;
	sg_dma_address(&mr->pages[mr->nr_pages++]) = dma;
	return 0;
}

/* Takes the pages that were probed, and turns them into a list of pointers. */
static int rdsx_mr_take_pages(struct rdsx_shadow_mr *mr)
{
	u32 offset = offset_in_page(mr->probe.iova);
	u64 left = mr->probe.length;

	mr->serial = ++rdsx_strict_serial;
	mr->dma = mr->probe.iova;
	mr->length = left;
	mr->writable = true;
	for (mr->nr_pages = 0; left; offset = 0) {
		struct scatterlist *page = &mr->pages[mr->nr_pages++];
		u32 len = min_t(u64, left, PAGE_SIZE - offset);
		u64 address = sg_dma_address(page) + offset;
		struct rdsx_mapping *mapping;

		mapping = rdsx_mapping_reach(mr->shadow.pd, &address, len);
		if (!mapping)
			return rdsx_violation(wild_address, "an MR is given %#llx", address);
		mapping->mr = (struct rdsx_use){ mr->shadow.key, mr->serial };
		mr->writable &= mapping->dir != DMA_TO_DEVICE;
		sg_dma_address(page) = address;
		sg_dma_len(page) = len;
		left -= len;
	}
	return 0;
}

/* Whether a new MR has asked for more adjacent pages than its first list needs. */
static bool rdsx_mr_oversized(const struct rdsx_shadow_mr *mr)
{
	return mr->profile->contiguous_page_list && !mr->serial && mr->nr_pages &&
	       get_order(mr->max_pages * sizeof(u64)) > get_order(mr->nr_pages * sizeof(u64));
}

int rdsx_strict_map_mr_sg(struct ib_mr *ib_mr, struct scatterlist *sg, int count,
			  unsigned int *offset)
{
	struct rdsx_shadow_mr *mr;
	int taken, err = 0;
	bool live;

	spin_lock_bh(&rdsx_strict_lock);
	mr = rdsx_mr_find(ib_mr->pd, ib_mr->rkey);
	live = mr->live;
	mr->nr_pages = 0;
	taken = ib_sg_to_pages(&mr->probe, sg, count, offset, rdsx_mr_add_page);
	if (taken < 0)
		err = taken;
	else if (rdsx_mr_oversized(mr))
		err = rdsx_violation(oversized_mr, "%u pages for %u", mr->max_pages, mr->nr_pages);
	else if (!live)
		err = rdsx_mr_take_pages(mr);
	else if (mr->probe.iova != mr->dma || mr->probe.length != mr->length)
		err = rdsx_violation(mr_remapped, "%#x would reach the new pages", mr->key);
	mr->prepared = !err;
	spin_unlock_bh(&rdsx_strict_lock);

	/* A live MR has these very pages already. */
	if (!err && !live)
		err = min(ib_map_mr_sg(ib_mr, mr->pages, mr->nr_pages, NULL, PAGE_SIZE), 0);
	if (err)
		return err;
	ib_mr->iova = mr->dma;
	return taken;
}

/* The rest are under the lock, for a request that is about to be posted in @slot. */

static int rdsx_mr_claim(struct rdsx_slot *slot, struct rdsx_shadow_mr *mr)
{
	if (mr->pending && mr->queue != slot->queue)
		return rdsx_violation(mr_busy, "%#x is in use on another QP", mr->key);
	mr->queue = slot->queue;
	slot->mr = mr;
	return 0;
}

int rdsx_mr_check_register(struct rdsx_slot *slot, const struct ib_reg_wr *wr)
{
	struct rdsx_shadow_mr *mr = rdsx_mr_find(wr->mr->pd, wr->mr->rkey);
	int writes = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC;

	if (mr->valid || wr->key != wr->mr->rkey)
		return rdsx_violation(bad_key, "%#x is registered over %#x", wr->key,
				      mr->valid ? mr->key : wr->mr->rkey);
	if (mr->registered && wr->key == mr->key)
		return rdsx_violation(key_not_rolled, "%#x is registered again", wr->key);
	if (!mr->prepared)
		return rdsx_violation(no_page_list, "%#x needs ib_map_mr_sg() first", wr->key);
	if (rdsx_is_dma_address(wr->mr->iova) ||
	    offset_in_page(wr->mr->iova) != offset_in_page(mr->dma))
		return rdsx_violation(bad_iova, "%#llx for %#llx", wr->mr->iova, mr->dma);
	if ((wr->access & writes) && !mr->writable)
		return rdsx_violation(wrong_direction, "%#x may write read-only pages", wr->key);
	if (rdsx_mr_claim(slot, mr))
		return -EINVAL;

	mr->key = wr->key;
	mr->access = wr->access;
	mr->iova = wr->mr->iova;
	mr->registered = true;
	mr->valid = true;
	mr->live++;
	mr->prepared = !mr->profile->spoils_page_list;
	return 0;
}

/* A fence is no excuse for an MR that is in use: bnxt_re ignores it. */
int rdsx_mr_check_invalidate(struct rdsx_slot *slot, u32 key)
{
	struct rdsx_shadow_mr *mr = rdsx_mr_find(slot->queue->qp->shadow.pd, key);

	if (!mr || !mr->valid || mr->key != key)
		return rdsx_violation(bad_key, "%#x is invalidated, and is not valid", key);
	/* A READ that invalidates its own sink has claimed it already. */
	if (slot->mr != mr && mr->pending)
		return rdsx_violation(mr_busy, "invalidating %#x can overtake its use", key);

	mr->valid = false;
	slot->invalidates = true;
	return rdsx_mr_claim(slot, mr);
}

int rdsx_mr_check_sge(struct rdsx_slot *slot, const struct ib_sge *sge, int access)
{
	struct rdsx_shadow_mr *mr = rdsx_mr_find(slot->queue->qp->shadow.pd, sge->lkey);

	if (!mr || !mr->valid || mr->key != sge->lkey)
		return rdsx_violation(bad_key, "%#x is used, and is not valid", sge->lkey);
	if (sge->addr - mr->iova > mr->length || sge->length > mr->length - (sge->addr - mr->iova))
		return rdsx_violation(wild_address, "%u bytes at %#llx are outside %#x",
				      sge->length, sge->addr, sge->lkey);
	if (access & ~mr->access)
		return rdsx_violation(sink_rights, "%#x lacks %#x", mr->key, access & ~mr->access);
	return rdsx_mr_claim(slot, mr);
}
