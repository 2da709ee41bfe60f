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

/* DMA-unmaps and frees @umem. Returns its pin, which the caller then owns. */
static struct rdsx_pin *rdsx_umem_unmap(struct rdsx_umem *umem)
{
	struct rdsx_pin *pin = umem->pin;
	u32 i;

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
	struct rdsx_umem_seg *seg = rdsx_umem_seek(umem, &offset);

	*slice = (struct rdsx_pin){ .writable = umem->pin->writable, .len = len, .segs = seg };
	sg_init_table(slice->sg, rdsx_umem_max_spans(len));
	for (; len; seg++, offset = 0) {
		u32 part = min(len, seg->send.buf.size - offset);

		sg_set_page(&slice->sg[slice->nr_sg++], seg->send.buf.page, part, offset);
		len -= part;
	}
	sg_mark_end(&slice->sg[slice->nr_sg - 1]);
}

/*
 * DMA-maps @pin for one transfer; a slice uses its umem's lasting mappings and is only synced.
 * Returns the number of mapped entries, or 0 on failure. Process or softirq context; does not
 * sleep.
 */
u32 rdsx_pin_dma_begin(struct rdsx_pin *pin, struct rdsx_device *device,
		       enum dma_data_direction dir)
{
	u32 i;

	if (!pin->segs)
		return rdsx_verbs_map_sg(device, pin->sg, pin->nr_sg, dir);

	for (i = 0; i < pin->nr_sg; i++) {
		const struct rdsx_buf *mapped = rdsx_buf_map(&pin->segs[i].send.buf, device);
		struct scatterlist *sg = &pin->sg[i];

		if (!mapped)
			return 0;
		sg_dma_address(sg) = mapped->dma + sg->offset;
		sg_dma_len(sg) = sg->length;
		/* Both ways: if a READ fails, a bounce buffer must not bring back older bytes. */
		rdsx_verbs_sync_for_device(device, sg_dma_address(sg), sg->length, mapped->dir);
	}
	return pin->nr_sg;
}

/*
 * Undoes rdsx_pin_dma_begin() once the adapter is done: syncs @pin for the CPU, and unmaps it
 * unless it is a slice. The caller keeps the pin. Does not sleep.
 */
void rdsx_pin_dma_end(struct rdsx_pin *pin, struct rdsx_device *device,
		      enum dma_data_direction dir)
{
	u32 i;

	if (!pin->segs) {
		rdsx_verbs_unmap_sg(device, pin->sg, pin->nr_sg, dir, true);
		return;
	}
	for (i = 0; i < pin->nr_sg; i++)
		rdsx_verbs_sync_for_cpu(device, sg_dma_address(&pin->sg[i]), pin->sg[i].length,
					dir);
}
