/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A frame under construction: one SEND, gathered from spans. Headers and small
 * payloads are copied into the link's copy buffer; the rest is sent from
 * where it lies.
 */
#ifndef _RDSX_FRAME_H
#define _RDSX_FRAME_H

#include "device/buffer.h"

#define RDSX_FRAME_MIN_SPANS	3
#define RDSX_FRAME_MAX_SPANS	8

/* The least room that a new frame has: enough to copy a whole legacy frame. */
#define RDSX_FRAME_MIN_ROOM	(SZ_4K + 64)

/**
 * struct rdsx_frame - the gather list of one SEND, while it is being built
 * @device: the adapter that must be able to reach the spans, if there is one
 * @room: the free part of the link's copy buffer that this frame may use
 * @len: bytes so far
 * @nr_spans: used entries of @spans
 * @max_spans: what the adapter can gather, at least RDSX_FRAME_MIN_SPANS
 * @copies: all of it is to be copied into the room
 * @spans: the content
 */
struct rdsx_frame {
	struct rdsx_device *device;
	struct rdsx_send_span room;
	u32 len;
	u8 nr_spans;
	u8 max_spans;
	bool copies;
	struct rdsx_send_span spans[RDSX_FRAME_MAX_SPANS];
};

static inline void rdsx_frame_init(struct rdsx_frame *frame, struct rdsx_send_span room,
				   u8 max_spans)
{
	frame->device = NULL;
	frame->room = room;
	frame->len = 0;
	frame->nr_spans = 0;
	frame->max_spans = max_spans;
	frame->copies = false;
}

static inline bool rdsx_frame_can_gather(const struct rdsx_frame *frame)
{
	return frame->nr_spans < frame->max_spans;
}

static inline void rdsx_frame_gather(struct rdsx_frame *frame, struct rdsx_send_buf *from,
				     u32 offset, u32 len)
{
	frame->spans[frame->nr_spans++] = (struct rdsx_send_span){ from, offset, len };
	frame->len += len;
}

static inline bool rdsx_frame_ends_in_room(const struct rdsx_frame *frame)
{
	return frame->nr_spans && frame->spans[frame->nr_spans - 1].from == frame->room.from;
}

/* How many bytes rdsx_frame_put() can add. */
static inline u32 rdsx_frame_room(const struct rdsx_frame *frame)
{
	return rdsx_frame_ends_in_room(frame) || rdsx_frame_can_gather(frame) ? frame->room.len : 0;
}

/* Where rdsx_frame_put() will add them. */
static inline void *rdsx_frame_room_bytes(const struct rdsx_frame *frame)
{
	return rdsx_buf_data(&frame->room.from->buf) + frame->room.offset;
}

/* Adds @len bytes of the room to the frame, for the caller to fill. */
static inline void *rdsx_frame_put(struct rdsx_frame *frame, u32 len)
{
	struct rdsx_send_span *room = &frame->room;
	void *bytes = rdsx_frame_room_bytes(frame);

	if (rdsx_frame_ends_in_room(frame)) {
		frame->spans[frame->nr_spans - 1].len += len;
		frame->len += len;
	} else {
		rdsx_frame_gather(frame, room->from, room->offset, len);
	}
	room->offset += len;
	room->len -= len;
	return bytes;
}

/*
 * Adds bytes that lie in a buffer, to a frame that can gather. If the frame copies, or the
 * buffer cannot be mapped, as many are copied as there is room for. Returns how many.
 */
static inline u32 rdsx_frame_add(struct rdsx_frame *frame, struct rdsx_send_buf *from, u32 offset,
				 u32 len)
{
	if (likely(!frame->copies && (!frame->device || rdsx_buf_map(&from->buf, frame->device)))) {
		rdsx_frame_gather(frame, from, offset, len);
		return len;
	}
	len = min(len, frame->room.len);
	if (len)
		rdsx_buf_read(&from->buf, offset, rdsx_frame_put(frame, len), len);
	if (!frame->copies)
		rdsx_count_add(send_unmapped_bytes, len);
	return len;
}

#endif
