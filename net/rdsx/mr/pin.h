/* SPDX-License-Identifier: GPL-2.0-only */
/* A program's memory, pinned for an adapter. The only place that pins and unpins. */
#ifndef _RDSX_PIN_H
#define _RDSX_PIN_H

#include <linux/llist.h>
#include <linux/rdsx.h>
#include <linux/refcount.h>
#include <linux/scatterlist.h>

#include "device/dma.h"

/* The most that a region or an operation covers, whatever the adapter could do. */
#define RDSX_PIN_MAX_BYTES	SZ_16M

#define RDSX_ACCESS_ALL		(RDSX_ACCESS_READ | RDSX_ACCESS_WRITE)

/**
 * struct rdsx_pin_notifier - hears when the pages of a pin are no longer lent under a cookie
 * @end: called once, with bottom halves on or off, and frees it. Not @given_back if they are leaked
 */
struct rdsx_pin_notifier {
	void (*end)(struct rdsx_pin_notifier *notifier, bool given_back);
};

/**
 * struct rdsx_pin - all the pages of some ranges
 * @node: waiting for a fence, or to be unpinned
 * @mm: the address space that the pages belong to
 * @parent: the pin whose pages and charge it shares, and which it holds; or NULL
 * @users: its owner, and each pin that has it as @parent
 * @notifier: of the region that has the pages, or NULL
 * @writable: the adapter may write, so the pages are dirtied afterwards
 * @charged: they count against RLIMIT_MEMLOCK
 * @unfenced: a QP or MR that may reach the pages could not be destroyed, so they stay pinned
 * @reaper: which list it waits in to be unpinned
 * @start: the lowest of the program's addresses
 * @end: and the one after the highest
 * @dma: for a transfer, says which device @sg is mapped for
 * @len: the bytes that were asked for
 * @nr_pages: entries of @pages
 * @nr_sg: entries of @sg
 * @nr_mapped: the entries of @sg after DMA mapping
 * @pages: one for each page of each range
 * @segs: NULL, unless this is only a slice of a umem: then the segment of each entry of @sg
 * @sg: exactly the bytes of the ranges, with adjacent pages merged
 */
struct rdsx_pin {
	struct llist_node node;
	struct mm_struct *mm;
	struct rdsx_pin *parent;
	refcount_t users;
	struct rdsx_pin_notifier *notifier;
	bool writable;
	bool charged;
	bool unfenced;
	u8 reaper;
	unsigned long start;
	unsigned long end;
	struct rdsx_dma dma;
	u32 len;
	u32 nr_pages;
	u32 nr_sg;
	u32 nr_mapped;
	struct page **pages;
	struct rdsx_umem_seg *segs;
	struct scatterlist sg[];
};

static inline bool rdsx_range_wraps(const struct rds_iovec *range)
{
	return range->addr > ULONG_MAX || range->bytes > ULONG_MAX - range->addr;
}

/* The number of pages that @range touches. It must be at most a GiB long. */
static inline u32 rdsx_range_pages(const struct rds_iovec *range)
{
	return DIV_ROUND_UP(offset_in_page(range->addr) + (u32)range->bytes, PAGE_SIZE);
}

/* Whether @a and @b, of one process, may have bytes in common. */
static inline bool rdsx_pins_overlap(const struct rdsx_pin *a, const struct rdsx_pin *b)
{
	return a->start < b->end && b->start < a->end;
}

/* The last cookie of @pin is dead. For whoever owns @pin. Does not sleep. */
static inline void rdsx_pin_notify(struct rdsx_pin *pin)
{
	if (unlikely(pin->notifier))
		pin->notifier->end(pin->notifier, !pin->unfenced);
	pin->notifier = NULL;
}

void rdsx_pins_init(void);
int rdsx_memlock_charge(u32 pages);
void rdsx_memlock_uncharge(struct mm_struct *mm, u32 pages);
struct rdsx_pin *rdsx_pin_create(const struct rds_iovec *ranges, u32 count, bool writable);
struct rdsx_pin *rdsx_pin_share(struct rdsx_pin *parent, const struct rds_iovec *range);
int rdsx_pin_charge(struct rdsx_pin *pin);
bool rdsx_pin_same(const struct rdsx_pin *a, const struct rdsx_pin *b);
void rdsx_pin_destroy(struct rdsx_pin *pin, bool used);
void rdsx_pin_release(struct rdsx_pin *pin);
void rdsx_pins_reap(void);
void rdsx_pins_flush(void);

#endif
