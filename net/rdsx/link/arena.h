/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The arithmetic of a send ring's arena: a circle of bytes, made of segments,
 * from which frames take their room and give it back in the same order.
 */
#ifndef _RDSX_ARENA_H
#define _RDSX_ARENA_H

#include "link/frame.h"

#define RDSX_ARENA_SEGMENTS	2
#define RDSX_ARENA_SIZE		(RDSX_ARENA_SEGMENTS * RDSX_BUF_SIZE)

/* Positions run freely and wrap. The sender moves @head, and the poller @tail. */
struct rdsx_arena {
	u32 head;
	u32 tail;
};

static inline u32 rdsx_arena_segment(u32 position)
{
	return position / RDSX_BUF_SIZE % RDSX_ARENA_SEGMENTS;
}

static inline u32 rdsx_arena_offset(u32 position)
{
	return position % RDSX_BUF_SIZE;
}

/*
 * Returns how many contiguous bytes are free at the head, which it may move to
 * the next segment: at least RDSX_FRAME_MIN_ROOM, or else 0.
 */
static inline u32 rdsx_arena_room(struct rdsx_arena *arena)
{
	/* Pairs with rdsx_arena_release(). */
	u32 free = RDSX_ARENA_SIZE - (arena->head - smp_load_acquire(&arena->tail));
	u32 room = RDSX_BUF_SIZE - rdsx_arena_offset(arena->head);
	u32 skip = room < RDSX_FRAME_MIN_ROOM ? room : 0;

	if (free < skip + RDSX_FRAME_MIN_ROOM)
		return 0;
	arena->head += skip;
	return min_t(u32, free - skip, skip ? RDSX_BUF_SIZE : room);
}

/* Takes the room up to @end, an offset in the head's segment. Returns the new head. */
static inline u32 rdsx_arena_take(struct rdsx_arena *arena, u32 end)
{
	arena->head += end - rdsx_arena_offset(arena->head);
	return arena->head;
}

static inline void rdsx_arena_release(struct rdsx_arena *arena, u32 position)
{
	/* Pairs with rdsx_arena_room(). */
	smp_store_release(&arena->tail, position);
}

#endif
