/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A loan is a range of a program's memory that the adapter uses in place: a
 * ring's buffer, or the payload of a MSG_ZEROCOPY send. It is pinned once, and
 * each run of adjacent pages is DMA-mapped on first use and stays so.
 */
#ifndef _RDSX_LOAN_H
#define _RDSX_LOAN_H

#include "device/buffer.h"
#include "mr/pin.h"

/* @start counts from the beginning of the loan's first page. */
struct rdsx_run {
	struct rdsx_send_buf send;
	u32 start;
};

struct rdsx_loan {
	struct rdsx_pin *pin;
	struct rdsx_run runs[];
};

/* The most runs that @len bytes can touch. */
static inline u32 rdsx_loan_max_spans(u32 len)
{
	return DIV_ROUND_UP(len, PAGE_SIZE) + 1;
}

static inline size_t rdsx_view_size(u32 len)
{
	return sizeof(struct rdsx_pin) + rdsx_loan_max_spans(len) * sizeof(struct scatterlist);
}

struct rdsx_loan *rdsx_loan_create(const struct rds_iovec *range, bool writable);
void rdsx_loan_destroy(struct rdsx_loan *loan);
void rdsx_loan_release(struct rdsx_loan *loan);
u32 rdsx_loan_spans(struct rdsx_loan *loan, u32 offset, u32 len, struct rdsx_send_span *spans);
void rdsx_loan_view(struct rdsx_loan *loan, u32 offset, u32 len, struct rdsx_pin *view);

u32 rdsx_pin_dma_begin(struct rdsx_pin *pin, struct rdsx_device *device,
		       enum dma_data_direction dir);
void rdsx_pin_dma_end(struct rdsx_pin *pin, struct rdsx_device *device,
		      enum dma_data_direction dir);

#endif
