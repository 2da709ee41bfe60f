/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The tuned protocol's flow control. One credit is one posted receive buffer.
 *
 * Data and control frames have separate accounts, so a receiver can stop the
 * data and still hear acks and congestion news. Two rules keep control frames
 * from deadlock and from echoing for ever:
 *
 *  1. The last control credit is spent only on a frame that grants some. So a
 *     side that has none left has put a grant on the wire, and its peer can answer.
 *  2. A frame is sent for control credits alone only when two are owed. So each
 *     such frame answers two, and the exchange dies out.
 */
#ifndef _RDSX_CREDITS_H
#define _RDSX_CREDITS_H

#include <linux/limits.h>
#include <linux/minmax.h>
#include <linux/types.h>

#define RDSX_CONTROL_CREDITS	4
#define RDSX_CONTROL_THRESHOLD	2
#define RDSX_WINDOW_IDLE	1
#define RDSX_WINDOW_MIN		4
/* A window beyond this is deep. */
#define RDSX_WINDOW_SHALLOW	64

struct rdsx_credit_pair {
	u32 data;
	u32 control;
};

/**
 * struct rdsx_credits - one link's accounts
 * @ours: what we may spend
 * @theirs: what we have granted and not yet seen spent
 * @posted: receive buffers that stand behind @theirs, or are free to be granted
 * @withheld: grant no data credits
 */
struct rdsx_credits {
	struct rdsx_credit_pair ours;
	struct rdsx_credit_pair theirs;
	u32 posted;
	bool withheld;
};

/* Each side starts with the credit for its HELLO. */
static inline void rdsx_credits_init(struct rdsx_credits *credits)
{
	*credits = (struct rdsx_credits){ .ours.control = 1, .theirs.control = 1, .posted = 1 };
}

/* Books a batch of received frames, after which @posted buffers are left. */
static inline void rdsx_credits_settle(struct rdsx_credits *credits, struct rdsx_credit_pair spent,
				       struct rdsx_credit_pair granted, u32 posted)
{
	credits->theirs.data -= spent.data;
	credits->theirs.control -= spent.control;
	credits->ours.data = min_t(u32, credits->ours.data + granted.data, U16_MAX);
	credits->ours.control = min_t(u32, credits->ours.control + granted.control, U16_MAX);
	/* A frame that was refused took a buffer too, and ends the link. */
	credits->posted = max(posted, credits->theirs.data + credits->theirs.control);
}

static inline struct rdsx_credit_pair rdsx_credits_owed(const struct rdsx_credits *credits)
{
	u32 free = credits->posted - credits->theirs.data - credits->theirs.control;
	u32 control = min(free, RDSX_CONTROL_CREDITS - credits->theirs.control);

	return (struct rdsx_credit_pair){ credits->withheld ? 0 : free - control, control };
}

/* Whether the peer is owed enough to be worth a frame. */
static inline bool rdsx_credits_due(const struct rdsx_credits *credits)
{
	struct rdsx_credit_pair owed = rdsx_credits_owed(credits);

	return owed.control >= RDSX_CONTROL_THRESHOLD ||
	       (owed.data && owed.data >= credits->theirs.data);
}

static inline bool rdsx_credits_allow_control(const struct rdsx_credits *credits)
{
	return credits->ours.control > 1 ||
	       (credits->ours.control && rdsx_credits_owed(credits).control);
}

/* Pays for a frame, and returns the grant that it must carry. */
static inline struct rdsx_credit_pair rdsx_credits_spend(struct rdsx_credits *credits, bool data)
{
	struct rdsx_credit_pair owed = rdsx_credits_owed(credits);

	if (data)
		credits->ours.data--;
	else
		credits->ours.control--;
	credits->theirs.data += owed.data;
	credits->theirs.control += owed.control;
	return owed;
}

#endif
