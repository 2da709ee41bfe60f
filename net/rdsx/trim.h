/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one way in which caches give memory back. A cache that holds some enlists, and is then
 * called once a second, and at once when the kernel is short of memory, until it says that it is
 * empty.
 */
#ifndef _RDSX_TRIM_H
#define _RDSX_TRIM_H

#include <linux/list.h>

/**
 * struct rdsx_trim - a cache's place in the list
 * @node: in that list
 * @trim: free what has not been needed lately, or under @pressure all that is idle. Return whether
 *	to be called again. It runs in a work item, holds up the other caches, and must not wait
 */
struct rdsx_trim {
	struct list_head node;
	bool (*trim)(struct rdsx_trim *trim, bool pressure);
};

static inline void rdsx_trim_init(struct rdsx_trim *trim,
				  bool (*method)(struct rdsx_trim *trim, bool pressure))
{
	INIT_LIST_HEAD(&trim->node);
	trim->trim = method;
}

void __rdsx_trim_enlist(struct rdsx_trim *trim);
void rdsx_trim_cancel(struct rdsx_trim *trim);
int rdsx_trimming_init(void);
void rdsx_trimming_exit(void);

/* For a cache that has just taken something in, under a lock that its method takes too. */
static inline void rdsx_trim_enlist(struct rdsx_trim *trim)
{
	if (list_empty(&trim->node))
		__rdsx_trim_enlist(trim);
}

#ifdef RDSX_TEST
/* Nothing is trimmed because time has passed, so a test can count what traffic allocates. */
extern bool rdsx_keep_caches;
#else
#define rdsx_keep_caches false
#endif

#endif
