// SPDX-License-Identifier: GPL-2.0-only
/* See copybuf.h. */
#include "link/copybuf.h"

/* Initialises an empty @copybuf, for rdsx_copybuf_destroy() to end. Any context. */
void rdsx_copybuf_init(struct rdsx_copybuf *copybuf)
{
	*copybuf = (struct rdsx_copybuf){};
	INIT_LIST_HEAD(&copybuf->in_flight);
	rdsx_buf_cache_init(&copybuf->spares);
}

/*
 * Adds a spare segment of @size bytes, or failing that of RDSX_BUF_SIZE, mapped for @device unless
 * that is NULL. Needs no lock; sleeps if @gfp allows. Returns 0 or -ENOMEM.
 */
int rdsx_copybuf_grow(struct rdsx_copybuf *copybuf, struct rdsx_device *device, u32 size, gfp_t gfp)
{
	struct rdsx_send_buf *segment = rdsx_ring_segment_get(size, gfp);

	if (!segment && size > RDSX_BUF_SIZE)
		segment = rdsx_ring_segment_get(RDSX_BUF_SIZE, gfp);
	if (!segment)
		return -ENOMEM;
	if (device && !segment->buf.pieces && !rdsx_buf_map(&segment->buf, device)) {
		rdsx_send_buf_put(NULL, segment, RDSX_OWNER_SEND_RING);
		return -ENOMEM;
	}
	rdsx_buf_cache_give(&copybuf->spares, &segment->buf);
	return 0;
}

/* Goes on to a spare segment, after @frames frames. Returns false if there is none. */
bool rdsx_copybuf_advance(struct rdsx_copybuf *copybuf, unsigned long frames)
{
	struct rdsx_buf *next = rdsx_buf_cache_take_largest(&copybuf->spares);
	struct rdsx_send_buf *last = copybuf->room.from;

	if (!next)
		return false;
	if (last) {
		last->last_frame = frames;
		list_add_tail(&last->buf.free_node, &copybuf->in_flight);
		copybuf->nr_in_flight++;
	}
	copybuf->room = (struct rdsx_send_span){
		container_of(next, struct rdsx_send_buf, buf), 0, next->size
	};
	return true;
}

/* The slow path of rdsx_copybuf_retire(). */
void __rdsx_copybuf_retire(struct rdsx_copybuf *copybuf, unsigned long retired)
{
	struct rdsx_send_buf *segment, *next;

	list_for_each_entry_safe(segment, next, &copybuf->in_flight, buf.free_node) {
		if ((long)(retired - segment->last_frame) < 0)
			break;
		list_del(&segment->buf.free_node);
		copybuf->nr_in_flight--;
		rdsx_buf_cache_give(&copybuf->spares, &segment->buf);
	}
}

/* Frees all segments. The adapter must be done with them. Does not sleep. */
void rdsx_copybuf_destroy(struct rdsx_copybuf *copybuf)
{
	struct rdsx_send_buf *segment, *next;

	list_for_each_entry_safe(segment, next, &copybuf->in_flight, buf.free_node)
		rdsx_send_buf_put(NULL, segment, RDSX_OWNER_SEND_RING);
	if (copybuf->room.from)
		rdsx_send_buf_put(NULL, copybuf->room.from, RDSX_OWNER_SEND_RING);
	rdsx_buf_cache_shrink(&copybuf->spares, true);
}
