// SPDX-License-Identifier: GPL-2.0-only
/*
 * Small datagrams share a frame while a signalled SEND is in flight. But its completion takes a
 * round trip, which a burst of requests must not wait for. So a timer looks at the sender, and the
 * frame goes once that has paused. The period follows the sender: it doubles while that keeps
 * going, so that a stream pays for few looks. At a pause it shrinks, unless the sender has read
 * nothing since the last: then it waits for no answer, and was only preempted.
 *
 * All of this is under the flow's lock. A mark is any figure that changes with each message.
 */
#include "flow/cork.h"
#include "rdsx.h"

#define RDSX_CORK_MIN_NS	(2 * NSEC_PER_USEC)
/* The longest period for a sender that reads, and for one that does not. */
#define RDSX_CORK_MAX_NS	(2 * NSEC_PER_MSEC)
#define RDSX_CORK_STREAM_NS	(32 * NSEC_PER_MSEC)

/* Initialises a zeroed @cork, whose timer calls @look in a softirq. Any context. */
void rdsx_cork_init(struct rdsx_cork *cork, enum hrtimer_restart (*look)(struct hrtimer *timer))
{
	hrtimer_setup(&cork->timer, look, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
	cork->period_ns = RDSX_CORK_MIN_NS;
}

static void rdsx_cork_set_period(struct rdsx_cork *cork, u32 ns)
{
	cork->period_ns = clamp_t(u32, ns, RDSX_CORK_MIN_NS,
				  cork->sender_reads ? RDSX_CORK_MAX_NS : RDSX_CORK_STREAM_NS);
	cork->looks = 0;
}

/* Starts the timer, for data that has begun to wait with the sender at @mark. */
void rdsx_cork_arm(struct rdsx_cork *cork, u32 mark)
{
	if (cork->sender_reads && cork->period_ns > RDSX_CORK_MAX_NS)
		rdsx_cork_set_period(cork, RDSX_CORK_MIN_NS);
	cork->armed = true;
	cork->mark = mark;
	hrtimer_start(&cork->timer, cork->period_ns, HRTIMER_MODE_REL_SOFT);
}

/* For a look that finds data waiting: whether the sender has paused. If not, another follows. */
bool rdsx_cork_paused(struct rdsx_cork *cork, u32 mark)
{
	u32 period = cork->period_ns;

	if (mark == cork->mark) {
		rdsx_cork_set_period(cork, cork->sender_reads ? period - period / 8 : 8 * period);
		cork->sender_reads = false;
		return true;
	}
	if (++cork->looks == 2)
		rdsx_cork_set_period(cork, 2 * period);
	rdsx_cork_arm(cork, mark);
	return false;
}
