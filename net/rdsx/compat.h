/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The module is written for the newest kernel. What older ones lack is made up
 * here, from the probes in compat.mk.
 */
#ifndef _RDSX_COMPAT_H
#define _RDSX_COMPAT_H

#include <linux/list.h>
#include <linux/socket.h>
#include <linux/timer.h>

#ifdef RDSX_HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#ifndef RDSX_HAVE_LIST_COUNT_NODES
static inline size_t list_count_nodes(struct list_head *head)
{
	struct list_head *node;
	size_t count = 0;

	list_for_each(node, head)
		count++;
	return count;
}
#endif

#ifdef RDSX_HAVE_SIZED_SYSCTL
#define RDSX_SYSCTL_TABLE_END
#else
#define RDSX_SYSCTL_TABLE_END {}
#endif

#ifndef RDSX_HAVE_SOCKADDR_UNSIZED
#define sockaddr_unsized sockaddr
#endif

#ifndef RDSX_HAVE_TIMER_CONTAINER_OF
#define timer_container_of from_timer
#endif

#endif
