/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A link's copy buffer: the memory into which frames' headers and small payloads are copied. It is
 * a queue of segments. Frames take their room from the newest, and a segment is spare again once
 * its last frame has retired. Unless a function says otherwise, the link's owner serialises it.
 */
#ifndef _RDSX_LINK_COPYBUF_H
#define _RDSX_LINK_COPYBUF_H

#include "link/frame.h"

/**
 * struct rdsx_copybuf - see above
 * @room: what is left of the newest segment. Without a segment its length is 0
 * @in_flight: the other segments that frames lie in, the oldest first
 * @nr_in_flight: how many those are
 * @spares: segments that no frame lies in. They have a lock of their own
 */
struct rdsx_copybuf {
	struct rdsx_send_span room;
	struct list_head in_flight;
	u32 nr_in_flight;
	struct rdsx_buf_cache spares;
};

void rdsx_copybuf_init(struct rdsx_copybuf *copybuf);
int rdsx_copybuf_grow(struct rdsx_copybuf *copybuf, struct rdsx_device *device, u32 size,
		      gfp_t gfp);
bool rdsx_copybuf_advance(struct rdsx_copybuf *copybuf, unsigned long frames);
void __rdsx_copybuf_retire(struct rdsx_copybuf *copybuf, unsigned long retired);
void rdsx_copybuf_destroy(struct rdsx_copybuf *copybuf);

/* Whether the newest segment is too full for another frame. */
static inline bool rdsx_copybuf_exhausted(const struct rdsx_copybuf *copybuf)
{
	return copybuf->room.len < RDSX_FRAME_MIN_ROOM;
}

static inline bool rdsx_copybuf_has_spare(const struct rdsx_copybuf *copybuf)
{
	return data_race(copybuf->spares.bytes); /* only a hint */
}

/* Takes the room that @frame, which began at &rdsx_copybuf.room, has used. Returns its length. */
static inline u32 rdsx_copybuf_take(struct rdsx_copybuf *copybuf, const struct rdsx_frame *frame)
{
	u32 used = frame->room.offset - copybuf->room.offset;

	copybuf->room.offset += used;
	copybuf->room.len -= used;
	return used;
}

/* Makes spares of the segments that hold no frame after the one numbered @retired. */
static inline void rdsx_copybuf_retire(struct rdsx_copybuf *copybuf, unsigned long retired)
{
	if (copybuf->nr_in_flight)
		__rdsx_copybuf_retire(copybuf, retired);
}

#endif
