// SPDX-License-Identifier: GPL-2.0-only
/* RDMA to a region of this host, done by the CPU with the checks that an adapter makes. */
#include <linux/highmem.h>

#include "mr/pool.h"
#include "mr/transfer.h"

/* The pages of the region that holds @len bytes at @addr, and where in them; else NULL. */
static struct rdsx_pin *rdsx_region_reach(struct rdsx_shard *shard, u32 key, u64 addr, u32 len,
					  u8 access, u32 *offset)
{
	struct rdsx_region *region = rdsx_region_find(shard, key);

	if (!region || (access & ~region->access) ||
	    addr < region->mr->iova || len > region->pin->len ||
	    addr - region->mr->iova > region->pin->len - len)
		return NULL;
	*offset = addr - region->mr->iova + region->pin->sg[0].offset;
	return region->pin;
}

/* Does the masked atomic of @transfer on @target, and stores the old value in @value. */
static void rdsx_apply_atomic(const struct rdsx_transfer *transfer, atomic64_t *target, void *value)
{
	u64 mask = transfer->compare_add_mask;
	s64 old = atomic64_read(target), new;

	do {
		u64 differ = (old ^ transfer->compare_add) & mask;

		if (transfer->kind == RDSX_FETCH_ADD)
			/* No carry leaves a masked bit. */
			new = ((old & ~mask) + (transfer->compare_add & ~mask)) ^ differ;
		else if (differ)
			new = old;
		else
			new = (old & ~transfer->swap_mask) | (transfer->swap & transfer->swap_mask);
	} while (!atomic64_try_cmpxchg(target, &old, new));
	memcpy(value, &old, sizeof(old));
}

/* Does up to @len bytes, within one page of the region. Returns how many, or 0 if refused. */
static u32 rdsx_transfer_part(struct rdsx_mr_pool *pool, const struct rdsx_transfer *transfer,
			      u32 done, void *local, u32 len)
{
	struct rdsx_shard *shard = rdsx_key_shard(pool, transfer->key);
	struct rdsx_pin *pin;
	void *remote;
	u32 offset;

	spin_lock_bh(&shard->lock);
	pin = rdsx_region_reach(shard, transfer->key, transfer->remote + done,
				transfer->pin->len - done, rdsx_transfer_access(transfer), &offset);
	if (!pin) {
		spin_unlock_bh(&shard->lock);
		return 0;
	}

	len = min_t(u32, len, PAGE_SIZE - offset_in_page(offset));
	remote = kmap_local_page(pin->pages[offset >> PAGE_SHIFT]) + offset_in_page(offset);
	if (transfer->kind == RDSX_READ)
		memmove(local, remote, len);
	else if (transfer->kind == RDSX_WRITE)
		memmove(remote, local, len);
	else
		rdsx_apply_atomic(transfer, remote, local);
	kunmap_local(remote);
	/* Where DMA is not coherent, the next sync for the CPU would undo what it has written. */
	if (transfer->kind != RDSX_READ && done + len == transfer->pin->len)
		rdsx_verbs_sync_sg(pool->user.device, pin->sg, pin->nr_sg, DMA_BIDIRECTIONAL,
				   false);
	spin_unlock_bh(&shard->lock);
	return len;
}

/*
 * Carries out @transfer with the CPU, on a region of @pool. Returns false for a bad key, range,
 * access or alignment. The key is looked up for each page, under the shard's lock, so a region is
 * not touched once it is freed. May sleep.
 */
bool rdsx_transfer_in_software(struct rdsx_mr_pool *pool, const struct rdsx_transfer *transfer)
{
	struct rdsx_pin *pin = transfer->pin;
	struct sg_mapping_iter local;
	u32 done = 0;

	if (rdsx_transfer_is_atomic(transfer) && !IS_ALIGNED(transfer->remote, sizeof(u64)))
		return false;

	sg_miter_start(&local, pin->sg, pin->nr_sg,
		       pin->writable ? SG_MITER_TO_SG : SG_MITER_FROM_SG);
	while (sg_miter_next(&local)) {
		local.consumed = rdsx_transfer_part(pool, transfer, done, local.addr, local.length);
		if (!local.consumed)
			break;
		done += local.consumed;
		cond_resched();
	}
	sg_miter_stop(&local);
	return done == pin->len;
}
