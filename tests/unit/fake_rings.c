// SPDX-License-Identifier: GPL-2.0-only
/*
 * The frames of a fake link. Like an adapter, it reads a frame's spans only
 * when it carries the frame, and completes only the sends that were signalled.
 */
#include "fake_fabric.h"

/* Where a HELLO frame has the lowest byte of its features. */
#define FAKE_HELLO_FEATURES	(RDSX_TUNED_HEADER_LEN + 23)

static struct fake_send *fake_send_slot(struct fake_link *fake, unsigned long frame)
{
	return &fake->sends[frame % FAKE_DEPTH_MAX];
}

static struct fake_receive *fake_receive_slot(struct fake_link *fake, u32 nth)
{
	return &fake->receives[(fake->oldest + nth) % FAKE_RECEIVES_MAX];
}

static unsigned long fake_rings_posted(struct fake_link *fake)
{
	/* Pairs with fake_rings_post(). */
	return smp_load_acquire(&fake->posted);
}

static int fake_rings_stock(struct fake_link *fake, u32 count, u32 size, gfp_t gfp)
{
	while (fake->link.receives < count) {
		struct rdsx_recv_buf *buf = rdsx_recv_buf_get(fake->pool, size, gfp);

		if (!buf)
			return -ENOMEM;
		*fake_receive_slot(fake, fake->link.receives++) =
			(struct fake_receive){ .buf = buf, .size = size };
		fake->link.large_receives = size < RDSX_LARGE_BUF_SIZE ? 0 :
			min(fake->link.large_receives + 1, fake->link.receives);
	}
	return 0;
}

int fake_rings_init(struct fake_link *fake)
{
	rdsx_copybuf_init(&fake->copybuf);
	fake->pool = rdsx_recv_pool_create(false);
	if (!fake->pool)
		return -ENOMEM;
	return fake_rings_stock(fake, RDSX_FIRST_RECEIVES, RDSX_BUF_SIZE, GFP_KERNEL);
}

void fake_rings_free(struct fake_link *fake)
{
	rdsx_copybuf_destroy(&fake->copybuf);
	while (fake->link.receives) {
		struct rdsx_recv_buf *buf = fake_receive_slot(fake, --fake->link.receives)->buf;

		rdsx_recv_buf_complete(buf);
		rdsx_recv_buf_put(buf);
	}
	if (fake->pool)
		rdsx_recv_pool_close(fake->pool);
}

bool fake_rings_open_frame(struct rdsx_link *link, struct rdsx_frame *frame)
{
	struct fake_link *fake = fake_link_of(link);
	/* Pairs with fake_rings_poll(). */
	unsigned long retired = smp_load_acquire(&link->retired);
	struct rdsx_copybuf *copybuf = &fake->copybuf;

	if (link->frames - retired >= fake_fabric.config.depth || rdsx_link_failure(link))
		return false;

	rdsx_copybuf_retire(copybuf, retired);
	if (rdsx_copybuf_exhausted(copybuf) && !rdsx_copybuf_advance(copybuf, link->frames) &&
	    (rdsx_copybuf_grow(copybuf, NULL, RDSX_BUF_SIZE, GFP_ATOMIC) ||
	     !rdsx_copybuf_advance(copybuf, link->frames))) {
		rdsx_link_fail(link, RDSX_FAIL_NO_RESOURCES);
		return false;
	}
	rdsx_frame_init(frame, copybuf->room, fake_fabric.config.max_spans);
	return true;
}

static void fake_rings_signal_last(struct fake_link *fake)
{
	fake_send_slot(fake, fake->link.frames)->signalled = true;
	fake->link.awaited = fake->link.frames;
}

void fake_rings_add_frame(struct rdsx_link *link, const struct rdsx_frame *frame)
{
	struct fake_link *fake = fake_link_of(link);

	if (frame->nr_spans > fake_fabric.config.max_spans || frame->room.offset > RDSX_BUF_SIZE)
		fake_fault("a frame has %u spans and ends at %u", frame->nr_spans,
			   frame->room.offset);

	*fake_send_slot(fake, ++link->frames) = (struct fake_send){ .frame = *frame };
	rdsx_copybuf_take(&fake->copybuf, frame);
	/* The ring may not fill without a completion on its way. */
	if (link->frames - link->awaited >= fake_fabric.config.depth / 2)
		fake_rings_signal_last(fake);
}

void fake_rings_post(struct rdsx_link *link, bool signal)
{
	struct fake_link *fake = fake_link_of(link);

	if (fake->posted == link->frames)
		return;
	if (signal)
		fake_rings_signal_last(fake);
	atomic_add(link->frames - fake->posted, &fake_fabric.sides[fake->side].posted);
	/* Pairs with fake_rings_posted(). */
	smp_store_release(&fake->posted, link->frames);
}

void fake_rings_refill(struct rdsx_link *link, u32 count, u32 size)
{
	struct fake_link *fake = fake_link_of(link);
	u32 wanted = min(count, link->max_receives);

	if (link->receives >= wanted || rdsx_link_failure(link))
		return;

	count = wanted;
	if (fake_fabric.config.short_refills)
		count -= fake_below(&fake_fabric.random, wanted - link->receives + 1);
	if (fake_rings_stock(fake, count, size, GFP_ATOMIC) || count < wanted)
		WRITE_ONCE(fake->kicked, true);
}

/* A legacy frame waits for a receive. A tuned one has paid for it. */
bool fake_rings_can_carry(struct fake_link *fake)
{
	struct fake_link *peer = fake->peer;

	if (fake->cut || fake->sent == fake_rings_posted(fake))
		return false;
	if (peer->landed < peer->link.receives)
		return true;
	if (rdsx_link_has(&fake->link, RDSX_LINK_NEEDS_CREDITS))
		fake_fault("frame %lu of side %d found no receive", fake->sent + 1, fake->side);
	return false;
}

void fake_rings_carry(struct fake_link *fake)
{
	struct fake_receive *receive = fake_receive_slot(fake->peer, fake->peer->landed);
	const struct rdsx_frame *frame = &fake_send_slot(fake, ++fake->sent)->frame;
	struct fake_side *side = &fake_fabric.sides[fake->side];
	u8 *bytes = rdsx_buf_data(&receive->buf->buf);
	const struct rdsx_send_span *span;

	for (span = frame->spans; span < frame->spans + frame->nr_spans; span++) {
		if (!span->len || span->offset + span->len > span->from->buf.size ||
		    receive->len + span->len > receive->size) {
			fake_fault("a span of %u bytes at %u, in a frame of %u for a receive of %u",
				   span->len, span->offset, frame->len, receive->size);
			return;
		}
		memcpy(bytes + receive->len, rdsx_buf_data(&span->from->buf) + span->offset,
		       span->len);
		receive->len += span->len;
	}
	fake->peer->landed++;

	if (rdsx_link_has(&fake->link, RDSX_LINK_NEEDS_CREDITS)) {
		side->data_frames += bytes[0] == RDSX_TUNED_DATA;
		side->large_frames += receive->len > RDSX_BUF_SIZE;
		if (bytes[0] == RDSX_TUNED_HELLO && fake_fabric.config.no_flows)
			bytes[FAKE_HELLO_FEATURES] &= ~RDSX_FEATURE_FLOWS;
		side->map_frames += bytes[0] == RDSX_TUNED_CONGESTION;
	}
}

/* The number of the next signalled frame that has arrived, or 0. */
unsigned long fake_rings_next_completion(struct fake_link *fake)
{
	unsigned long frame;

	for (frame = fake->completed + 1; frame <= fake->sent; frame++) {
		if (fake_send_slot(fake, frame)->signalled)
			return frame;
	}
	return 0;
}

/* Traffic seldom spends every credit at once, so it would hide a few too many. */
static void fake_rings_audit_credits(struct rdsx_link *link)
{
	struct rdsx_flow *flow = link->owner;
	struct rdsx_credit_pair *granted = &flow->session.tuned.credits.theirs;

	spin_lock(&flow->lock);
	if (!rdsx_link_failure(link) && granted->data + granted->control > link->receives)
		fake_fault("%u + %u credits are out for %u receives", granted->data,
			   granted->control, link->receives);
	spin_unlock(&flow->lock);
}

/* One run of the poller, which takes @count of the frames that have landed. */
void fake_rings_poll(struct fake_link *fake, u32 count)
{
	struct rdsx_link *link = &fake->link;

	local_bh_disable();
	smp_store_mb(fake->kicked, false); /* this run sees what a kick announced */
	/* Pairs with fake_rings_open_frame(). */
	smp_store_release(&link->retired, fake->completed);
	while (count--) {
		struct fake_receive receive = *fake_receive_slot(fake, 0);

		fake->oldest++;
		fake->landed--;
		link->receives--;
		rdsx_recv_buf_complete(receive.buf);
		link->upcalls->received(link, receive.buf, receive.len);
		rdsx_recv_buf_put(receive.buf);
	}
	link->upcalls->polled(link);
	if (rdsx_link_has(link, RDSX_LINK_NEEDS_CREDITS))
		fake_rings_audit_credits(link);
	local_bh_enable();
}

/* Whether a frame that has not retired gathers from @buf. An adapter may send it again. */
bool fake_rings_read(struct fake_link *fake, const struct rdsx_send_buf *buf)
{
	unsigned long number, last = fake_rings_posted(fake);
	int i;

	for (number = READ_ONCE(fake->link.retired) + 1; number <= last; number++) {
		const struct rdsx_frame *frame = &fake_send_slot(fake, number)->frame;

		for (i = 0; i < frame->nr_spans; i++) {
			if (frame->spans[i].from == buf)
				return true;
		}
	}
	return false;
}
