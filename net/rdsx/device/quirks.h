/* SPDX-License-Identifier: GPL-2.0-only */
/* What a driver does that its attributes do not show. quirks.c says which does what, and why. */
#ifndef _RDSX_QUIRKS_H
#define _RDSX_QUIRKS_H

#include <linux/bits.h>

struct rdsx_device;

enum rdsx_quirk {
	/* Post no atomic, whatever is advertised. */
	RDSX_QUIRK_NO_ATOMICS			= BIT(0),
	/* Masked atomics can be posted, and are not just advertised. */
	RDSX_QUIRK_MASKED_ATOMICS		= BIT(1),
	/* Find out by a REG_MR whether a region may allow remote atomics. */
	RDSX_QUIRK_TRY_REMOTE_ATOMIC		= BIT(2),
	/* Make the page list anew for each REG_MR. */
	RDSX_QUIRK_SPOILS_PAGE_LIST		= BIT(3),
	/* Allocate no MR whose page list is longer than a page. */
	RDSX_QUIRK_SHORT_PAGE_LIST		= BIT(4),
	/* A QP in the error state may report finished requests as flushed. */
	RDSX_QUIRK_FLUSH_DROPS_COMPLETIONS	= BIT(5),
	/* A failed adapter may report finished requests as flushed, and refuses every post. */
	RDSX_QUIRK_FATAL_DROPS_COMPLETIONS	= BIT(6),
	/* Abort a connection that is up, in place of closing it. That may drop completions. */
	RDSX_QUIRK_ABORT_TO_CLOSE		= BIT(7),
	/* A READ that has begun goes on after its key has died. */
	RDSX_QUIRK_READS_OUTLAST_KEYS		= BIT(8),
	/* Believe only the completion of a READ that fits one packet. */
	RDSX_QUIRK_FALSE_READ_SUCCESS		= BIT(9),
	/* The adapter works only in the initial network namespace. */
	RDSX_QUIRK_INIT_NET_ONLY		= BIT(10),
	/* A QP cannot be destroyed while its packets wait for a neighbour to be resolved. */
	RDSX_QUIRK_PACKETS_HOLD_QP		= BIT(11),
	/* A CQ is freed while the tasklet that reports its completions is scheduled or runs. */
	RDSX_QUIRK_TASKLET_OUTLIVES_CQ		= BIT(12),
};

void rdsx_quirks_apply(struct rdsx_device *device);

#endif
