/* SPDX-License-Identifier: GPL-2.0-only */
/* One RDMA READ, WRITE or atomic, between pinned local memory and a peer's region. */
#ifndef _RDSX_TRANSFER_H
#define _RDSX_TRANSFER_H

#include <linux/atomic.h>

#include "mr/mr.h"

enum rdsx_transfer_kind {
	RDSX_READ,
	RDSX_WRITE,
	RDSX_FETCH_ADD,
	RDSX_COMPARE_SWAP,
};

/* From RDSX_TRANSFER_DONE on, the link has let go of the transfer and of its pages. */
enum rdsx_transfer_state {
	RDSX_TRANSFER_NEW,
	RDSX_TRANSFER_POSTING,	/* the rest waits for room in the send queue */
	RDSX_TRANSFER_POSTED,
	RDSX_TRANSFER_DONE,
	RDSX_TRANSFER_SENT,	/* an iWARP WRITE: only the peer's ack shows that it landed */
	RDSX_TRANSFER_LOST,	/* the link ended, and it may or may not have happened */
	RDSX_TRANSFER_REFUSED,	/* a bad key or range; nothing posted after it happened */
	RDSX_TRANSFER_FAILED,	/* another definite error; nothing later happened either */
};

/**
 * struct rdsx_transfer - one RDMA READ, WRITE or atomic, and the link's progress with it
 * @kind: what to do
 * @key: the rkey of the peer's region
 * @tag: of its cookie
 * @remote: the address in that region
 * @pin: the local side; for an atomic, where the old value lands
 * @masked: an atomic that needs its masks
 * @fenced: a READ or atomic that no later WRITE or atomic of its socket may overtake
 * @follows_read: an atomic that must not run before the READ ahead of it has ended
 * @repeatable: a WRITE that the program has marked as safe to repeat
 * @repeated: it may have run on an earlier link, and goes in frames from now on
 * @if_use_once: and is to run only if its region is use-once
 * @can_post: a peer's atomic, which it will post to its adapter if it is sent back
 * @framed: it goes in frames on this link, and proto/framed.c stands in for the link below
 * @status: why a framed one has FAILED, as one of RDS_RDMA_REMOTE_ERROR and its kin
 * @compare_add: the value to compare with, or to add, as in &struct ib_atomic_wr
 * @compare_add_mask: the bits to compare; for an add, the bits that do not carry
 * @swap: the value that a compare-and-swap stores
 * @swap_mask: the bits of @swap that are stored
 * @state: read it with rdsx_transfer_state(). The fields below belong to the link
 * @outcome: what @state will be
 * @ctxs: its rdma_ctxs that are posted and have not completed, plus one while posting
 * @nr_mapped: entries of the pin's scatterlist after DMA mapping
 * @next: the first of those entries that is not wholly posted
 * @next_offset: the bytes of that entry that are posted
 * @posted: the bytes posted in all
 */
struct rdsx_transfer {
	enum rdsx_transfer_kind kind;
	u32 key;
	u8 tag;
	u64 remote;
	struct rdsx_pin *pin;
	bool masked;
	bool fenced;
	bool follows_read;
	bool repeatable;
	bool repeated;
	bool if_use_once;
	bool can_post;
	bool framed;
	u8 status;
	u64 compare_add;
	u64 compare_add_mask;
	u64 swap;
	u64 swap_mask;

	enum rdsx_transfer_state state;
	enum rdsx_transfer_state outcome;
	atomic_t ctxs;
	u32 nr_mapped;
	u32 next;
	u32 next_offset;
	u32 posted;
};

/* Aims @transfer at the bytes from @offset on in the region of @cookie. */
static inline void rdsx_transfer_aim(struct rdsx_transfer *transfer, u64 cookie, u64 offset)
{
	transfer->key = lower_32_bits(cookie);
	transfer->tag = rdsx_cookie_tag(cookie);
	transfer->remote = upper_32_bits(cookie) + offset;
}

static inline enum rdsx_transfer_state rdsx_transfer_state(const struct rdsx_transfer *transfer)
{
	/* Pairs with the link's release of the transfer. */
	return smp_load_acquire(&transfer->state);
}

static inline bool rdsx_transfer_is_atomic(const struct rdsx_transfer *transfer)
{
	return transfer->kind == RDSX_FETCH_ADD || transfer->kind == RDSX_COMPARE_SWAP;
}

/* The RDSX_ACCESS_ bits that @transfer needs of its region. */
static inline u8 rdsx_transfer_access(const struct rdsx_transfer *transfer)
{
	if (rdsx_transfer_is_atomic(transfer))
		return RDSX_ACCESS_ALL;
	return transfer->kind == RDSX_READ ? RDSX_ACCESS_READ : RDSX_ACCESS_WRITE;
}

#endif
