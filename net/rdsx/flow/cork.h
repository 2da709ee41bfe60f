/* SPDX-License-Identifier: GPL-2.0-only */
/* Holding a partly filled frame for as long as its sender is adding to it. */
#ifndef _RDSX_FLOW_CORK_H
#define _RDSX_FLOW_CORK_H

#include <linux/hrtimer.h>

/**
 * struct rdsx_cork - under its flow's lock
 * @timer: looks whether the sender has paused
 * @period_ns: of @timer
 * @mark: how far the sender had come at the last look
 * @looks: how many have found it busy since @period_ns last changed
 * @armed: @timer will run
 * @sender_reads: a socket has read and then sent since the last pause
 */
struct rdsx_cork {
	struct hrtimer timer;
	u32 period_ns;
	u32 mark;
	u8 looks;
	bool armed;
	bool sender_reads;
};

void rdsx_cork_init(struct rdsx_cork *cork, enum hrtimer_restart (*look)(struct hrtimer *timer));
void rdsx_cork_arm(struct rdsx_cork *cork, u32 mark);
bool rdsx_cork_paused(struct rdsx_cork *cork, u32 mark);

#endif
