// SPDX-License-Identifier: GPL-2.0-only
/*
 * How many receives the tuned protocol keeps posted, and so how much its peer may have in flight.
 *
 * A window grows when the peer has had to wait for credits, and halves for each second in which it
 * was not used up once. A deep one has large receives. Those of all links together take no more
 * than a thirty-second of the host's memory.
 */
#include "proto/window.h"

/* Up to here a window also grows so that fewer frames are sent only to grant credits. */
#define RDSX_WINDOW_RELAXED	32

static atomic_long_t rdsx_deep_bytes;

static long rdsx_window_deep_bytes(u32 receives)
{
	return receives > RDSX_WINDOW_SHALLOW ? (long)receives * RDSX_LARGE_BUF_SIZE : 0;
}

/* Large receives stay posted behind the credits that were @promised before a window shrank. */
static noinline void rdsx_window_charge(struct rdsx_rx *rx, u32 promised)
{
	u32 bytes = rx->source.deep_bytes;

	if (promised > rx->window)
		bytes = max(bytes, min_t(u32, rx->deep_charge, promised * RDSX_LARGE_BUF_SIZE));
	atomic_long_add((long)bytes - rx->deep_charge, &rdsx_deep_bytes);
	rx->deep_charge = bytes;
}

/* Sets the window to @receives, or to the most that is not deep if memory forbids that. */
void rdsx_window_set(struct rdsx_flow *flow, u32 receives)
{
	if (rdsx_window_deep_bytes(receives) > flow->rx.deep_charge &&
	    atomic_long_read(&rdsx_deep_bytes) >> PAGE_SHIFT > totalram_pages() / 32)
		receives = max_t(u32, flow->rx.window, RDSX_WINDOW_SHALLOW);
	WRITE_ONCE(flow->rx.window, receives);
	flow->rx.source.deep_bytes = rdsx_window_deep_bytes(receives);
	flow->rx.window_since = jiffies;
	flow->rx.window_used = 0;
	if (!receives)
		rdsx_window_charge(&flow->rx, 0);
}

/* @promised is how many data credits the peer has left. */
static noinline void rdsx_window_adjust(struct rdsx_flow *flow, u32 promised)
{
	u32 most = flow->link->max_receives - RDSX_CONTROL_CREDITS;
	struct rdsx_rx *rx = &flow->rx;
	bool needed = rx->window_used >= rx->window || rx->window <= RDSX_WINDOW_RELAXED;

	if (rx->stalled)
		return;
	if (rx->summary.starved)
		rdsx_window_set(flow, min(4 * rx->window, most));
	else if (rx->window < RDSX_WINDOW_RELAXED && rx->summary.spent.data &&
		 promised <= rx->window / 2)
		rdsx_window_set(flow, min(2 * rx->window, most));
	else if (time_after(jiffies, rx->window_since + HZ))
		rdsx_window_set(flow, needed ? rx->window : rx->window / 2);
}

/* &rdsx_proto.refill. */
void rdsx_window_refill(struct rdsx_flow *flow)
{
	struct rdsx_link *link = flow->link;
	struct rdsx_rx *rx = &flow->rx;
	/* Unspent data credits; may exceed a shrunk window. Senders grant only posted receives. */
	u32 promised = data_race(flow->session.tuned.credits.theirs.data) - rx->summary.spent.data;
	bool large;

	if (unlikely(rx->summary.starved || promised <= rx->window / 2 ||
		     rx->window > RDSX_WINDOW_RELAXED) && rx->window >= RDSX_WINDOW_MIN) {
		rx->window_used += rx->summary.spent.data;
		rdsx_window_adjust(flow, promised);
	}
	if (unlikely(rx->deep_charge != rx->source.deep_bytes))
		rdsx_window_charge(rx, promised);
	large = rx->source.deep_bytes && (flow->session.features & RDSX_FEATURE_LARGE);
	link->ops->refill(link, max(rx->window, promised) + RDSX_CONTROL_CREDITS,
			  large ? RDSX_LARGE_BUF_SIZE : link->max_frame);
}
