// SPDX-License-Identifier: GPL-2.0-only
/*
 * Small datagrams share a frame while a signalled SEND is in flight. But its completion takes a
 * round trip, which a burst of requests must not wait for. So a timer looks at the sender, and the
 * frame goes once that has paused. The period follows the sender: it doubles while that keeps
 * going, so that a stream pays for few looks, and shrinks each time that it is found to have paused.
 *
 * All of this is under the flow's lock. A mark is any figure that changes with each message.
 */
#include "flow/cork.h"
#include "rdsx.h"

#define RDSX_CORK_MIN_NS	(2 * NSEC_PER_USEC)
#define RDSX_CORK_MAX_NS	(2 * NSEC_PER_MSEC)

/* Initialises a zeroed @cork, whose timer calls @look in a softirq. Any context. */
void rdsx_cork_init(struct rdsx_cork *cork, enum hrtimer_restart (*look)(struct hrtimer *timer))
{
	hrtimer_setup(&cork->timer, look, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
	cork->period_ns = RDSX_CORK_MIN_NS;
}

/* Starts the timer, for data that has begun to wait with the sender at @mark. */
void rdsx_cork_arm(struct rdsx_cork *cork, u32 mark)
{
	cork->armed = true;
	cork->mark = mark;
	hrtimer_start(&cork->timer, cork->period_ns, HRTIMER_MODE_REL_SOFT);
}

/* For a look that finds data waiting: whether the sender has paused. If not, another follows. */
bool rdsx_cork_paused(struct rdsx_cork *cork, u32 mark)
{
	if (mark == cork->mark) {
		cork->period_ns = max_t(u32, cork->period_ns - cork->period_ns / 8,
					RDSX_CORK_MIN_NS);
		cork->looks = 0;
		return true;
	}
	if (++cork->looks == 2) {
		cork->period_ns = min_t(u32, 2 * cork->period_ns, RDSX_CORK_MAX_NS);
		cork->looks = 0;
	}
	rdsx_cork_arm(cork, mark);
	return false;
}
