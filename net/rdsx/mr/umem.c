// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/mm.h>

#include "device/verbs.h"
#include "mr/umem.h"

static struct rdsx_pin *rdsx_umem_pin(const struct rds_iovec *range, bool writable)
{
	u32 pages = rdsx_range_pages(range);
	struct rdsx_pin *pin;
	int err;

	/* Charged first, since a umem can be far above the limit. */
	rdsx_pins_reap();
	err = rdsx_memlock_charge(pages);
	if (err)
		return ERR_PTR(err);
	pin = rdsx_pin_create(range, 1, writable);
	if (IS_ERR(pin))
		rdsx_memlock_uncharge(current->mm, pages);
	else
		pin->charged = true;
	return pin;
}

/*
 * Pins @range and charges it to RLIMIT_MEMLOCK. The range and the errors are those of
 * rdsx_pin_create(). The caller ends the umem with rdsx_umem_destroy() or rdsx_umem_release().
 * Sleeps.
 */
struct rdsx_umem *rdsx_umem_create(const struct rds_iovec *range, bool writable)
{
	struct rdsx_pin *pin = rdsx_umem_pin(range, writable);
	struct rdsx_umem *umem;
	u32 start = 0, i;

	if (IS_ERR(pin))
		return ERR_CAST(pin);
	umem = kvmalloc(struct_size(umem, segs, pin->nr_sg), GFP_KERNEL_ACCOUNT);
	if (!umem) {
		rdsx_pin_destroy(pin, false);
		return ERR_PTR(-ENOMEM);
	}
	umem->pin = pin;
	umem->dma.device = NULL;
	for (i = 0; i < pin->nr_sg; i++) {
		umem->segs[i] = (struct rdsx_umem_seg){
			.send.buf.page = sg_page(&pin->sg[i]),
			.send.buf.size = pin->sg[i].offset + pin->sg[i].length,
			.send.buf.owner = RDSX_OWNER_USER,
			.send.buf.dir = writable ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE,
			.start = start,
		};
		start += umem->segs[i].send.buf.size;
	}
	return umem;
}

static void rdsx_umem_dma_unmap(struct rdsx_dma *dma, struct rdsx_device *device)
{
	struct rdsx_umem *umem = container_of(dma, struct rdsx_umem, dma);
	u32 i;

	rdsx_verbs_unmap_sg(device, umem->pin->sg, umem->pin->nr_sg, DMA_TO_DEVICE);
	for (i = 0; i < umem->pin->nr_sg; i++) {
		umem->segs[i].send.buf.in_list = false;
		/* Pairs with rdsx_dma_device(). */
		smp_store_release(&umem->segs[i].send.buf.dma.device, NULL);
	}
}

/*
 * Maps a new, read-only @umem for @device with one call, which costs an IOMMU far less than one for
 * each segment. The adapter sees the bytes as they are now. If this fails, segments are mapped on
 * first use. The context is that of rdsx_dma_add().
 */
void rdsx_umem_map(struct rdsx_umem *umem, struct rdsx_device *device)
{
	struct rdsx_pin *pin = umem->pin;
	struct scatterlist *mapped = pin->sg;
	u32 offset = 0, i;

	if (!rdsx_verbs_map_sg(device, pin->sg, pin->nr_sg, DMA_TO_DEVICE))
		return;
	for (i = 0; i < pin->nr_sg; i++) {
		struct rdsx_buf *buf = &umem->segs[i].send.buf;

		buf->addr = sg_dma_address(mapped) + offset - pin->sg[i].offset;
		buf->in_list = true;
		buf->dma.device = device;
		offset += pin->sg[i].length;
		if (offset == sg_dma_len(mapped)) {
			mapped++;
			offset = 0;
		}
	}
	rdsx_dma_add(&umem->dma, device, rdsx_umem_dma_unmap);
}

/* DMA-unmaps and frees @umem. Returns its pin, which the caller then owns. */
static struct rdsx_pin *rdsx_umem_unmap(struct rdsx_umem *umem)
{
	struct rdsx_pin *pin = umem->pin;
	u32 i;

	rdsx_dma_remove(&umem->dma);
	for (i = 0; i < pin->nr_sg; i++)
		rdsx_buf_unmap(&umem->segs[i].send.buf);
	kvfree(umem);
	return pin;
}

/* DMA-unmaps, unpins and frees @umem, which no adapter may be using. May sleep. */
void rdsx_umem_destroy(struct rdsx_umem *umem)
{
	rdsx_pin_destroy(rdsx_umem_unmap(umem), true);
}

/* Like rdsx_umem_destroy(), but unpins later, so that it may be called with bottom halves off. */
void rdsx_umem_release(struct rdsx_umem *umem)
{
	rdsx_pin_release(rdsx_umem_unmap(umem));
}

/* The segment that holds the byte at @offset, which becomes the offset in that segment. */
static struct rdsx_umem_seg *rdsx_umem_seek(struct rdsx_umem *umem, u32 *offset)
{
	u32 position = umem->pin->sg[0].offset + *offset;
	u32 low = 0, high = umem->pin->nr_sg;

	while (high - low > 1) {
		u32 middle = low + (high - low) / 2;

		if (umem->segs[middle].start <= position)
			low = middle;
		else
			high = middle;
	}
	*offset = position - umem->segs[low].start;
	return &umem->segs[low];
}

/*
 * Fills @spans for @len bytes at @offset, which lie within @umem. Returns how many it took, at most
 * rdsx_umem_max_spans(). The spans hold no reference to the umem. Any context.
 */
u32 rdsx_umem_spans(struct rdsx_umem *umem, u32 offset, u32 len, struct rdsx_send_span *spans)
{
	struct rdsx_umem_seg *seg = rdsx_umem_seek(umem, &offset);
	u32 count;

	for (count = 0; len; count++, seg++, offset = 0) {
		spans[count] = (struct rdsx_send_span){
			&seg->send, offset, min(len, seg->send.buf.size - offset)
		};
		len -= spans[count].len;
	}
	return count;
}

/*
 * Makes @slice, of rdsx_umem_slice_size() bytes, describe part of @umem as the local side of a
 * transfer. It holds no reference: the caller keeps the umem, and marks the umem's pin unfenced if
 * the slice becomes so. Any context.
 */
void rdsx_umem_slice(struct rdsx_umem *umem, u32 offset, u32 len, struct rdsx_pin *slice)
{
	unsigned long start = umem->pin->start + offset;
	struct rdsx_umem_seg *seg = rdsx_umem_seek(umem, &offset);

	*slice = (struct rdsx_pin){
		.writable = umem->pin->writable,
		.start = start,
		.end = start + len,
		.len = len,
		.segs = seg,
	};
	sg_init_table(slice->sg, rdsx_umem_max_spans(len));
	for (; len; seg++, offset = 0) {
		u32 part = min(len, seg->send.buf.size - offset);

		sg_set_page(&slice->sg[slice->nr_sg++], seg->send.buf.page, part, offset);
		len -= part;
	}
	sg_mark_end(&slice->sg[slice->nr_sg - 1]);
}

static enum dma_data_direction rdsx_pin_dir(const struct rdsx_pin *pin)
{
	return pin->writable ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
}

static void rdsx_pin_dma_unmap(struct rdsx_dma *dma, struct rdsx_device *device)
{
	struct rdsx_pin *pin = container_of(dma, struct rdsx_pin, dma);

	if (likely(!pin->unfenced))
		rdsx_verbs_unmap_sg(device, pin->sg, pin->nr_sg, rdsx_pin_dir(pin));
}

/*
 * DMA-maps the local side of a transfer for @device, unless it is. That lasts until @pin is
 * destroyed, or for a slice as long as its umem. Returns false on failure. For whoever has @pin, in
 * the context of rdsx_dma_add().
 */
bool rdsx_pin_map(struct rdsx_pin *pin, struct rdsx_device *device)
{
	u32 i;

	if (!pin->segs) {
		if (rdsx_dma_device(&pin->dma) == device)
			return true;
		rdsx_dma_remove(&pin->dma);
		pin->nr_mapped = rdsx_verbs_map_sg(device, pin->sg, pin->nr_sg, rdsx_pin_dir(pin));
		if (pin->nr_mapped)
			rdsx_dma_add(&pin->dma, device, rdsx_pin_dma_unmap);
		return pin->nr_mapped;
	}

	for (i = 0; i < pin->nr_sg; i++) {
		const struct rdsx_buf *mapped = rdsx_buf_map(&pin->segs[i].send.buf, device);
		struct scatterlist *sg = &pin->sg[i];

		if (!mapped)
			return false;
		sg_dma_address(sg) = mapped->addr + sg->offset;
		sg_dma_len(sg) = sg->length;
	}
	pin->nr_mapped = pin->nr_sg;
	return true;
}

/*
 * Gives @pin to the adapter for one transfer. Returns how many entries are mapped, or 0 on failure.
 * The caller is attached to @device. Does not sleep.
 */
u32 rdsx_pin_dma_begin(struct rdsx_pin *pin, struct rdsx_device *device)
{
	u32 i;

	if (!rdsx_pin_map(pin, device))
		return 0;
	/* An earlier READ may have changed the pages since they were mapped. */
	if (!pin->segs)
		rdsx_verbs_sync_sg(device, pin->sg, pin->nr_sg, rdsx_pin_dir(pin), false);
	/* Both ways: if a READ fails, a bounce buffer must not bring back older bytes. */
	for (i = 0; pin->segs && i < pin->nr_sg; i++)
		rdsx_verbs_sync_for_device(device, sg_dma_address(&pin->sg[i]), pin->sg[i].length,
					   DMA_BIDIRECTIONAL);
	return pin->nr_mapped;
}

/* Shows the CPU what the adapter has written to @pin, which stays mapped. Does not sleep. */
void rdsx_pin_dma_end(struct rdsx_pin *pin, struct rdsx_device *device)
{
	u32 i;

	if (!pin->segs)
		rdsx_verbs_sync_sg(device, pin->sg, pin->nr_sg, DMA_FROM_DEVICE, true);
	for (i = 0; pin->segs && i < pin->nr_sg; i++)
		rdsx_verbs_sync_for_cpu(device, sg_dma_address(&pin->sg[i]), pin->sg[i].length,
					DMA_FROM_DEVICE);
}
