// SPDX-License-Identifier: GPL-2.0-only
/*
 * RDMA to a region of this host, done by the CPU with the checks that an adapter makes: for local
 * sockets, and for peers whose operations come in frames.
 */
#include <linux/highmem.h>

#include "mr/pool.h"
#include "mr/transfer.h"

/* A peer reaches the regions of its link's adapter, and those of the address that it talks to. */
static bool rdsx_region_admits(const struct rdsx_region *region,
			       const struct rdsx_requester *requester)
{
	return !requester->addr || ipv6_addr_equal(requester->addr, region->owner->addr) ||
	       (requester->queue && requester->queue->pool == region->shard->pool);
}

/*
 * Whether some peer may be changing words of @region by adapter, so that the CPU must not. A cookie
 * that no message has carried may have gone to any peer, in a payload.
 */
static bool rdsx_region_has_adapter_atomics(const struct rdsx_region *region,
					    const struct rdsx_requester *requester)
{
	if (!region->mr || !(region->register_wr.access & IB_ACCESS_REMOTE_ATOMIC))
		return false;
	if (region->adapter_atomics)
		return true;
	return READ_ONCE(region->shard->pool->atomic_links) &&
	       (region->peer == RDSX_NO_PEER ||
		(region->to_adapter && region->peer != requester->queue->peer));
}

static int rdsx_region_check(struct rdsx_region *region,
			     const struct rdsx_requester *requester,
			     const struct rdsx_transfer *transfer, u32 total)
{
	u64 start = transfer->remote - rdsx_region_iova(region);

	if (!rdsx_region_admits(region, requester) ||
	    (rdsx_transfer_access(transfer) & ~region->access) || total > region->pin->len ||
	    start > region->pin->len - total)
		return -EACCES;
	if (transfer->if_use_once && !region->use_once)
		return -EPERM;
	if (!rdsx_transfer_is_atomic(transfer))
		return 0;
	if (!IS_ALIGNED(transfer->remote, sizeof(u64)))
		return -EACCES;
	if (!requester->queue || !rdsx_region_has_adapter_atomics(region, requester))
		return 0;
	region->adapter_atomics |= transfer->can_post;
	return -EBUSY;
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

/* A walk along the DMA addresses of a region: the mapped entry, and its offset in the region. */
struct rdsx_dma_cursor {
	struct scatterlist *sg;
	u32 start;
};

/*
 * Syncs only the @len @bytes at @offset in @region, which lie in one page. Its adapter may be
 * writing next to them.
 */
static void rdsx_region_sync_part(const struct rdsx_region *region, struct rdsx_dma_cursor *at,
				  u32 offset, void *bytes, u32 len, bool for_cpu)
{
	if (!region->mr)
		return;
	while (offset - at->start >= sg_dma_len(at->sg))
		at->start += sg_dma_len(at->sg++);
	rdsx_verbs_sync_part(region->shard->pool->user.device,
			     sg_dma_address(at->sg) + offset - at->start, bytes, len, for_cpu);
}

static void rdsx_region_access(const struct rdsx_region *region,
			       const struct rdsx_transfer *transfer, bool from_peer, u32 offset,
			       void *bytes, u32 len)
{
	struct rdsx_dma_cursor cursor = { region->pin->sg };

	while (len) {
		u32 at = offset_in_page(region->user_addr) + offset;
		u32 part = min_t(u32, len, PAGE_SIZE - offset_in_page(at));
		void *target = kmap_local_page(region->pin->pages[at >> PAGE_SHIFT]);

		target += offset_in_page(at);
		/* A peer's WRITE may have come just before, by adapter. */
		if (from_peer && transfer->kind != RDSX_WRITE &&
		    (region->access & RDSX_ACCESS_WRITE))
			rdsx_region_sync_part(region, &cursor, offset, target, part, true);
		if (transfer->kind == RDSX_READ)
			memmove(bytes, target, part);
		else if (transfer->kind == RDSX_WRITE)
			memmove(target, bytes, part);
		else
			rdsx_apply_atomic(transfer, target, bytes);
		/* Where DMA is not coherent, the next sync for the CPU would undo this. */
		if (transfer->kind != RDSX_READ)
			rdsx_region_sync_part(region, &cursor, offset, target, part, false);
		kunmap_local(target);
		offset += part;
		bytes += part;
		len -= part;
	}
}

/**
 * rdsx_region_serve - do part of an operation with the CPU
 * @requester: for whom
 * @transfer: the operation. Only what describes it is looked at, and not its pin
 * @total: its length, which is checked whole for each part
 * @offset: of this part
 * @bytes: what a WRITE stores; or gets what a READ finds, or the old value of an atomic
 * @len: of this part
 *
 * Context: takes the shard's lock, so a region is not touched once it is freed. Does not sleep.
 * Return: 0; -EACCES for a bad key, range, access or alignment; -EPERM if the region had to be
 * use-once and is not; or -EBUSY for an atomic that only the region's adapter may do.
 */
int rdsx_region_serve(const struct rdsx_requester *requester, const struct rdsx_transfer *transfer,
		      u32 total, u32 offset, void *bytes, u32 len)
{
	u64 cookie = rdsx_cookie_make(transfer->key, transfer->tag);
	struct rdsx_region *region = rdsx_region_lock(requester->net, cookie);
	int err;

	if (!region)
		return -EACCES;
	err = rdsx_region_check(region, requester, transfer, total);
	if (!err)
		rdsx_region_access(region, transfer, requester->addr,
				   transfer->remote - rdsx_region_iova(region) + offset, bytes,
				   len);
	rdsx_region_unlock(region);
	return err;
}

/* Carries out @transfer for a socket of @net. Returns false if it is refused. May sleep. */
bool rdsx_transfer_in_software(const struct net *net, const struct rdsx_transfer *transfer)
{
	const struct rdsx_requester local = { net };
	struct rdsx_pin *pin = transfer->pin;
	struct sg_mapping_iter part;
	u32 done = 0;

	sg_miter_start(&part, pin->sg, pin->nr_sg,
		       pin->writable ? SG_MITER_TO_SG : SG_MITER_FROM_SG);
	while (sg_miter_next(&part) &&
	       !rdsx_region_serve(&local, transfer, pin->len, done, part.addr, part.length)) {
		done += part.length;
		cond_resched();
	}
	sg_miter_stop(&part);
	return done == pin->len;
}
