/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The arithmetic of a send ring's copy buffer: a circle of bytes, made of segments,
 * from which frames take their room and give it back in the same order.
 */
#ifndef _RDSX_TX_COPYBUF_H
#define _RDSX_TX_COPYBUF_H

#include "link/frame.h"

#define RDSX_TX_COPYBUF_SEGMENTS	2
#define RDSX_TX_COPYBUF_SIZE		(RDSX_TX_COPYBUF_SEGMENTS * RDSX_BUF_SIZE)

/* Positions run freely and wrap. The sender moves @head, and the poller @tail. */
struct rdsx_tx_copybuf {
	u32 head;
	u32 tail;
};

static inline u32 rdsx_tx_copybuf_segment(u32 position)
{
	return position / RDSX_BUF_SIZE % RDSX_TX_COPYBUF_SEGMENTS;
}

static inline u32 rdsx_tx_copybuf_offset(u32 position)
{
	return position % RDSX_BUF_SIZE;
}

/*
 * Returns how many contiguous bytes are free at the head, which it may move to
 * the next segment: at least RDSX_FRAME_MIN_ROOM, or else 0.
 */
static inline u32 rdsx_tx_copybuf_room(struct rdsx_tx_copybuf *copybuf)
{
	/* Pairs with rdsx_tx_copybuf_release(). */
	u32 free = RDSX_TX_COPYBUF_SIZE - (copybuf->head - smp_load_acquire(&copybuf->tail));
	u32 room = RDSX_BUF_SIZE - rdsx_tx_copybuf_offset(copybuf->head);
	u32 skip = room < RDSX_FRAME_MIN_ROOM ? room : 0;

	if (free < skip + RDSX_FRAME_MIN_ROOM)
		return 0;
	copybuf->head += skip;
	return min_t(u32, free - skip, skip ? RDSX_BUF_SIZE : room);
}

/* Takes the room up to @end, an offset in the head's segment. Returns the new head. */
static inline u32 rdsx_tx_copybuf_take(struct rdsx_tx_copybuf *copybuf, u32 end)
{
	copybuf->head += end - rdsx_tx_copybuf_offset(copybuf->head);
	return copybuf->head;
}

static inline void rdsx_tx_copybuf_release(struct rdsx_tx_copybuf *copybuf, u32 position)
{
	/* Pairs with rdsx_tx_copybuf_room(). */
	smp_store_release(&copybuf->tail, position);
}

#endif
