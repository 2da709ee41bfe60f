/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A umem is a range of a program's memory that the adapter uses in place: a
 * ring's buffer, or the payload of a MSG_ZEROCOPY send. It is pinned once. Each
 * segment of adjacent pages is DMA-mapped on first use and stays so, unless
 * rdsx_umem_map() has mapped them all as one list.
 */
#ifndef _RDSX_UMEM_H
#define _RDSX_UMEM_H

#include "device/buffer.h"
#include "mr/pin.h"

/* Physically adjacent pages of a umem. @start counts from the start of the umem's first page. */
struct rdsx_umem_seg {
	struct rdsx_send_buf send;
	u32 start;
};

struct rdsx_umem {
	struct rdsx_pin *pin;
	struct rdsx_dma dma;	/* of the whole list */
	struct rdsx_umem_seg segs[];
};

/* The most segments that @len bytes can touch. */
static inline u32 rdsx_umem_max_spans(u32 len)
{
	return DIV_ROUND_UP(len, PAGE_SIZE) + 1;
}

static inline size_t rdsx_umem_slice_size(u32 len)
{
	return sizeof(struct rdsx_pin) + rdsx_umem_max_spans(len) * sizeof(struct scatterlist);
}

struct rdsx_umem *rdsx_umem_create(const struct rds_iovec *range, bool writable);
void rdsx_umem_destroy(struct rdsx_umem *umem);
void rdsx_umem_release(struct rdsx_umem *umem);
u32 rdsx_umem_spans(struct rdsx_umem *umem, u32 offset, u32 len, struct rdsx_send_span *spans);
void rdsx_umem_slice(struct rdsx_umem *umem, u32 offset, u32 len, struct rdsx_pin *slice);

void rdsx_umem_map(struct rdsx_umem *umem, struct rdsx_device *device);

bool rdsx_pin_map(struct rdsx_pin *pin, struct rdsx_device *device);
u32 rdsx_pin_dma_begin(struct rdsx_pin *pin, struct rdsx_device *device);
void rdsx_pin_dma_end(struct rdsx_pin *pin, struct rdsx_device *device);

#endif
