// SPDX-License-Identifier: GPL-2.0-only
/*
 * DMA as it is behind an IOMMU that also bounces. The adapter gets a copy of the
 * memory, and bytes cross only at map and sync. Neighbouring entries of a
 * list are merged. As with swiotlb, an entry loses its offset in the page.
 * An address is no pointer, but four fields:
 *
 *   63..60 a tag   59..36 the mapping   35..20 its segment   19..0 the offset
 *
 * The offset counts from the start of the segment's first page.
 */
#include <linux/bitfield.h>
#include <linux/sched/task_stack.h>

#include "shadow.h"

#define RDSX_DMA_TAG		GENMASK_ULL(63, 60)
#define RDSX_DMA_MAPPING	GENMASK_ULL(59, 36)
#define RDSX_DMA_SEGMENT	GENMASK_ULL(35, 20)
#define RDSX_DMA_OFFSET		GENMASK_ULL(19, 0)
#define RDSX_DMA_TAG_VALUE	5

/* A bounce buffer is contiguous, and is allocated without sleeping. */
#define RDSX_MERGE_MAX		SZ_128K

/* swiotlb aligns less than a page only to this. */
#define RDSX_BOUNCE_SLOT	SZ_2K

static_assert(sizeof(dma_addr_t) == sizeof(u64));

bool rdsx_strict_refuse_user_pages;

bool rdsx_is_dma_address(u64 address)
{
	return FIELD_GET(RDSX_DMA_TAG, address) == RDSX_DMA_TAG_VALUE;
}

static u64 rdsx_segment_address(const struct rdsx_mapping *mapping, u32 index)
{
	return FIELD_PREP(RDSX_DMA_TAG, RDSX_DMA_TAG_VALUE) |
	       FIELD_PREP(RDSX_DMA_MAPPING, mapping->shadow.key) |
	       FIELD_PREP(RDSX_DMA_SEGMENT, index) | offset_in_page(mapping->segments[index].seen);
}

/*
 * Under the lock. Returns the mapping that has all @len bytes at @address in one
 * segment, and turns @address into the pointer that the adapter uses. Else NULL.
 */
struct rdsx_mapping *rdsx_mapping_reach(const struct ib_pd *pd, u64 *address, u32 len)
{
	u32 index = FIELD_GET(RDSX_DMA_SEGMENT, *address);
	const struct rdsx_segment *segment;
	struct rdsx_mapping *mapping;
	u64 offset;

	mapping = rdsx_shadow_find(pd, RDSX_SHADOW_MAPPING, FIELD_GET(RDSX_DMA_MAPPING, *address));
	if (!rdsx_is_dma_address(*address) || !mapping || index >= mapping->nr_segments)
		return NULL;

	segment = &mapping->segments[index];
	offset = FIELD_GET(RDSX_DMA_OFFSET, *address) - offset_in_page(segment->seen);
	if (offset > segment->len || len > segment->len - offset)
		return NULL;
	*address = (uintptr_t)segment->seen + offset;
	return mapping;
}

static void rdsx_bounce(void *cpu, void *seen, size_t len, enum dma_data_direction dir,
			bool for_cpu)
{
	if (cpu == seen || dir == (for_cpu ? DMA_TO_DEVICE : DMA_FROM_DEVICE))
		return;
	memcpy(for_cpu ? cpu : seen, for_cpu ? seen : cpu, len);
}

/* Copies the bytes that the entries cover now. A sync may have left out the ends of the list. */
static void rdsx_mapping_bounce(const struct rdsx_mapping *mapping, enum dma_data_direction dir,
				bool for_cpu)
{
	const struct rdsx_segment *segment = mapping->segments;
	u32 offset = mapping->sg->offset - mapping->first_offset;
	struct scatterlist *sg;
	int i;

	for_each_sg(mapping->sg, sg, mapping->nr_sg, i) {
		if (offset > segment->len || sg->length > segment->len - offset) {
			rdsx_violation(bad_sync, "entry %d has grown since it was mapped", i);
			return;
		}
		rdsx_bounce(sg_virt(sg), segment->seen + offset, sg->length, dir, for_cpu);
		offset += sg->length;
		if (offset == segment->len) {
			segment++;
			offset = 0;
		}
	}
}

/* Makes a segment from the first of @left entries at @sg. Returns how many it took. */
static int rdsx_segment_init(struct rdsx_segment *segment, struct scatterlist *sg, int left)
{
	u32 start = sg->length < PAGE_SIZE ? RDSX_BOUNCE_SLOT : 0, end = start + sg->length;
	struct scatterlist *next = sg;
	struct page *bounce;
	int count;

	for (count = 1; count < left && !start && PAGE_ALIGNED(end); count++) {
		next = sg_next(next);
		if (next->offset || next->length < PAGE_SIZE || end + next->length > RDSX_MERGE_MAX)
			break;
		end += next->length;
	}

	bounce = alloc_pages(GFP_NOWAIT | __GFP_NOWARN | __GFP_COMP, get_order(end));
	if (!bounce) {
		*segment = (struct rdsx_segment){ sg_virt(sg), sg->length, false };
		return 1;
	}
	*segment = (struct rdsx_segment){ page_address(bounce) + start, end - start, true };
	return count;
}

/* KASAN then sees an adapter that still uses the mapping. */
static void rdsx_mapping_free(struct rdsx_shadow *shadow)
{
	struct rdsx_mapping *mapping = container_of(shadow, struct rdsx_mapping, shadow);
	u32 i;

	for (i = 0; i < mapping->nr_segments; i++) {
		if (mapping->segments[i].bounced)
			put_page(virt_to_page(mapping->segments[i].seen));
	}
	kfree(mapping);
}

static bool rdsx_page_mappable(struct page *page)
{
	if (!pfn_valid(page_to_pfn(page)) || object_is_on_stack(page_address(page))) {
		rdsx_violation(bad_page, "stack or vmalloc memory is mapped");
		return false;
	}
	return !READ_ONCE(rdsx_strict_refuse_user_pages) || !PageAnon(page);
}

static struct rdsx_mapping *rdsx_mapping_alloc(const struct rdsx_device *device, int count,
					       enum dma_data_direction dir)
{
	struct rdsx_mapping *mapping = kzalloc(struct_size(mapping, segments, count),
					       GFP_ATOMIC | __GFP_NOWARN);

	if (mapping) {
		mapping->shadow.pd = device->pd;
		mapping->shadow.kind = RDSX_SHADOW_MAPPING;
		mapping->shadow.free = rdsx_mapping_free;
		mapping->dir = dir;
		mapping->nr_sg = count;
	}
	return mapping;
}

/* Like swiotlb, it copies even what the adapter is only to write. */
static void rdsx_mapping_publish(struct rdsx_mapping *mapping, struct scatterlist *list)
{
	struct scatterlist *sg;
	int merged = 0, i;

	mapping->sg = list;
	mapping->first_offset = list->offset;
	for_each_sg(list, sg, mapping->nr_sg, i) {
		if (i == merged)
			merged += rdsx_segment_init(&mapping->segments[mapping->nr_segments++], sg,
						    mapping->nr_sg - i);
	}
	rdsx_mapping_bounce(mapping, DMA_TO_DEVICE, false);

	spin_lock_bh(&rdsx_strict_lock);
	do {
		mapping->shadow.key = ++rdsx_strict_serial & FIELD_MAX(RDSX_DMA_MAPPING);
	} while (rdsx_shadow_find(mapping->shadow.pd, RDSX_SHADOW_MAPPING, mapping->shadow.key));
	spin_unlock_bh(&rdsx_strict_lock);
	rdsx_shadow_add(&mapping->shadow);

	for_each_sg(list, sg, mapping->nr_sg, i) {
		bool used = i < mapping->nr_segments;

		sg_dma_address(sg) = used ? rdsx_segment_address(mapping, i) : DMA_MAPPING_ERROR;
		sg_dma_len(sg) = used ? mapping->segments[i].len : 0;
	}
}

int rdsx_strict_map_page(struct rdsx_device *device, struct page *page, size_t size,
			 enum dma_data_direction dir, u64 *dma)
{
	struct rdsx_mapping *mapping;

	mapping = rdsx_page_mappable(page) ? rdsx_mapping_alloc(device, 1, dir) : NULL;
	if (!mapping)
		return -ENOMEM;
	sg_init_table(&mapping->single, 1);
	sg_set_page(&mapping->single, page, size, 0);
	rdsx_mapping_publish(mapping, &mapping->single);
	*dma = sg_dma_address(&mapping->single);
	return 0;
}

int rdsx_strict_map_sg(struct rdsx_device *device, struct scatterlist *list, int count,
		       enum dma_data_direction dir)
{
	struct rdsx_mapping *mapping;
	struct scatterlist *sg;
	int i;

	for_each_sg(list, sg, count, i) {
		if (!rdsx_page_mappable(sg_page(sg)))
			return 0;
	}
	mapping = rdsx_mapping_alloc(device, count, dir);
	if (!mapping)
		return 0;
	rdsx_mapping_publish(mapping, list);
	return mapping->nr_segments;
}

/* Takes the mapping that starts at @dma out of the table. NULL if there is none. */
static struct rdsx_mapping *rdsx_mapping_take(const struct ib_pd *pd, u64 dma)
{
	struct rdsx_mapping *mapping;
	u64 seen = dma;

	spin_lock_bh(&rdsx_strict_lock);
	mapping = rdsx_mapping_reach(pd, &seen, 0);
	if (!mapping || dma != rdsx_segment_address(mapping, 0)) {
		rdsx_violation(bad_unmap, "no mapping starts at %#llx", dma);
		mapping = NULL;
	} else {
		if (rdsx_request_is_pending(pd, mapping->request))
			rdsx_violation(unmap_in_use, "a work request still names %#llx", dma);
		if (rdsx_mr_is_live(pd, mapping->mr))
			rdsx_violation(unmap_in_use, "a key may still reach %#llx", dma);
		rdsx_shadow_remove(&mapping->shadow);
	}
	spin_unlock_bh(&rdsx_strict_lock);
	return mapping;
}

void rdsx_strict_unmap_page(struct rdsx_device *device, u64 dma, size_t size,
			    enum dma_data_direction dir)
{
	struct rdsx_mapping *mapping = rdsx_mapping_take(device->pd, dma);

	if (!mapping)
		return;
	if (size != mapping->single.length || dir != mapping->dir)
		rdsx_violation(bad_unmap, "%zu bytes, direction %d; mapped as %u, direction %d",
			       size, dir, mapping->single.length, mapping->dir);
	rdsx_mapping_free(&mapping->shadow);
}

void rdsx_strict_unmap_sg(struct rdsx_device *device, struct scatterlist *sg, int count,
			  enum dma_data_direction dir)
{
	struct rdsx_mapping *mapping = rdsx_mapping_take(device->pd, sg_dma_address(sg));

	if (!mapping)
		return;
	if (sg != mapping->sg || count != mapping->nr_sg || dir != mapping->dir)
		rdsx_violation(bad_unmap, "%d entries, direction %d; mapped as %d, direction %d",
			       count, dir, mapping->nr_sg, mapping->dir);
	rdsx_mapping_free(&mapping->shadow);
}

/* rdsx_mapping_reach() for a sync. The caller owns the mapping, which so outlasts the lock. */
static struct rdsx_mapping *rdsx_mapping_to_sync(const struct ib_pd *pd, u64 *address, u32 len,
						 enum dma_data_direction dir, bool for_cpu)
{
	struct rdsx_mapping *mapping;
	u64 dma = *address;

	spin_lock_bh(&rdsx_strict_lock);
	mapping = rdsx_mapping_reach(pd, address, len);
	if (!mapping || (mapping->dir != dir && mapping->dir != DMA_BIDIRECTIONAL)) {
		rdsx_violation(bad_sync, "%u bytes at %#llx are not mapped for direction %d", len,
			       dma, dir);
		mapping = NULL;
	} else if (for_cpu && mapping->dir == DMA_FROM_DEVICE &&
		   rdsx_request_is_pending(pd, mapping->request)) {
		rdsx_violation(early_sync, "%#llx is read before its completion", dma);
	}
	spin_unlock_bh(&rdsx_strict_lock);
	return mapping;
}

void rdsx_strict_sync(struct rdsx_device *device, u64 dma, size_t size,
		      enum dma_data_direction dir, bool for_cpu)
{
	u64 seen = dma;
	struct rdsx_mapping *mapping = rdsx_mapping_to_sync(device->pd, &seen, size, dir, for_cpu);

	if (!mapping)
		return;
	if (mapping->sg != &mapping->single)
		rdsx_violation(bad_sync, "%#llx was mapped as part of a list", dma);
	else
		rdsx_bounce(sg_virt(mapping->sg) + (seen - (uintptr_t)mapping->segments->seen),
			    (void *)(uintptr_t)seen, size, dir, for_cpu);
}

void rdsx_strict_sync_part(struct rdsx_device *device, u64 dma, void *bytes, u32 len, bool for_cpu)
{
	u64 seen = dma;

	if (!rdsx_mapping_to_sync(device->pd, &seen, len, DMA_BIDIRECTIONAL, for_cpu))
		return;
	if (offset_in_page(dma) != offset_in_page(bytes) || offset_in_page(dma) + len > PAGE_SIZE)
		rdsx_violation(bad_sync, "%u bytes at %#llx are not those of one page", len, dma);
	else
		rdsx_bounce(bytes, (void *)(uintptr_t)seen, len, DMA_BIDIRECTIONAL, for_cpu);
}

void rdsx_strict_sync_sg(struct rdsx_device *device, struct scatterlist *sg, int count,
			 enum dma_data_direction dir, bool for_cpu)
{
	u64 seen = sg_dma_address(sg);
	struct rdsx_mapping *mapping;

	mapping = rdsx_mapping_to_sync(device->pd, &seen, 0, dir, for_cpu);
	if (!mapping)
		return;
	if (sg != mapping->sg || count != mapping->nr_sg)
		rdsx_violation(bad_sync, "%d entries; mapped as %d", count, mapping->nr_sg);
	else if (seen - (uintptr_t)mapping->segments->seen != sg->offset - mapping->first_offset)
		rdsx_violation(bad_sync, "the first entry and its address disagree");
	else
		rdsx_mapping_bounce(mapping, dir, for_cpu);
}
