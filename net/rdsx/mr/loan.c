// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/mm.h>

#include "device/verbs.h"
#include "mr/loan.h"

static struct rdsx_pin *rdsx_loan_pin(const struct rds_iovec *range, bool writable)
{
	u32 pages = rdsx_range_pages(range);
	struct rdsx_pin *pin;
	int err;

	/* Charged first, since a loan can be far above the limit. */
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

/* Pins and charges @range, which is as for rdsx_pin_create(), and fails as that does. */
struct rdsx_loan *rdsx_loan_create(const struct rds_iovec *range, bool writable)
{
	struct rdsx_pin *pin = rdsx_loan_pin(range, writable);
	struct rdsx_loan *loan;
	u32 start = 0, i;

	if (IS_ERR(pin))
		return ERR_CAST(pin);
	loan = kvmalloc(struct_size(loan, runs, pin->nr_sg), GFP_KERNEL_ACCOUNT);
	if (!loan) {
		rdsx_pin_destroy(pin, false);
		return ERR_PTR(-ENOMEM);
	}
	loan->pin = pin;
	for (i = 0; i < pin->nr_sg; i++) {
		loan->runs[i] = (struct rdsx_run){
			.send.buf.page = sg_page(&pin->sg[i]),
			.send.buf.size = pin->sg[i].offset + pin->sg[i].length,
			.send.buf.owner = RDSX_OWNER_USER,
			.send.buf.dir = writable ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE,
			.start = start,
		};
		start += loan->runs[i].send.buf.size;
	}
	return loan;
}

/* Returns the pin, which is all that is left. */
static struct rdsx_pin *rdsx_loan_unmap(struct rdsx_loan *loan)
{
	struct rdsx_pin *pin = loan->pin;
	u32 i;

	for (i = 0; i < pin->nr_sg; i++)
		rdsx_buf_unmap(&loan->runs[i].send.buf);
	kvfree(loan);
	return pin;
}

/* Unpins at once, and may sleep. No adapter may be using the loan. */
void rdsx_loan_destroy(struct rdsx_loan *loan)
{
	rdsx_pin_destroy(rdsx_loan_unmap(loan), true);
}

/* The same for a caller that cannot sleep. */
void rdsx_loan_release(struct rdsx_loan *loan)
{
	rdsx_pin_release(rdsx_loan_unmap(loan));
}

/* The run that holds the byte at @offset, which becomes the offset in that run. */
static struct rdsx_run *rdsx_loan_seek(struct rdsx_loan *loan, u32 *offset)
{
	u32 position = loan->pin->sg[0].offset + *offset;
	u32 low = 0, high = loan->pin->nr_sg;

	while (high - low > 1) {
		u32 middle = low + (high - low) / 2;

		if (loan->runs[middle].start <= position)
			low = middle;
		else
			high = middle;
	}
	*offset = position - loan->runs[low].start;
	return &loan->runs[low];
}

/* Describes bytes that lie within the loan. Returns how many @spans that took. */
u32 rdsx_loan_spans(struct rdsx_loan *loan, u32 offset, u32 len, struct rdsx_send_span *spans)
{
	struct rdsx_run *run = rdsx_loan_seek(loan, &offset);
	u32 count;

	for (count = 0; len; count++, run++, offset = 0) {
		spans[count] = (struct rdsx_send_span){
			&run->send, offset, min(len, run->send.buf.size - offset)
		};
		len -= spans[count].len;
	}
	return count;
}

/*
 * Makes @view, of rdsx_view_size(), the local side of a transfer. It holds nothing:
 * the loan must outlive it, and learn if it ends up unfenced.
 */
void rdsx_loan_view(struct rdsx_loan *loan, u32 offset, u32 len, struct rdsx_pin *view)
{
	struct rdsx_run *run = rdsx_loan_seek(loan, &offset);

	*view = (struct rdsx_pin){ .writable = loan->pin->writable, .len = len, .runs = run };
	sg_init_table(view->sg, rdsx_loan_max_spans(len));
	for (; len; run++, offset = 0) {
		u32 part = min(len, run->send.buf.size - offset);

		sg_set_page(&view->sg[view->nr_sg++], run->send.buf.page, part, offset);
		len -= part;
	}
	sg_mark_end(&view->sg[view->nr_sg - 1]);
}

/* Gives @pin's list to the adapter. Returns how many entries it sees, or 0 on failure. */
u32 rdsx_pin_dma_begin(struct rdsx_pin *pin, struct rdsx_device *device,
		       enum dma_data_direction dir)
{
	u32 i;

	if (!pin->runs)
		return rdsx_verbs_map_sg(device, pin->sg, pin->nr_sg, dir);

	for (i = 0; i < pin->nr_sg; i++) {
		const struct rdsx_buf *mapped = rdsx_buf_map(&pin->runs[i].send.buf, device);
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

void rdsx_pin_dma_end(struct rdsx_pin *pin, struct rdsx_device *device,
		      enum dma_data_direction dir)
{
	u32 i;

	if (!pin->runs) {
		rdsx_verbs_unmap_sg(device, pin->sg, pin->nr_sg, dir, true);
		return;
	}
	for (i = 0; i < pin->nr_sg; i++)
		rdsx_verbs_sync_for_cpu(device, sg_dma_address(&pin->sg[i]), pin->sg[i].length,
					dir);
}
