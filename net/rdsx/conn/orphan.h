/* SPDX-License-Identifier: GPL-2.0-only */
/* Taking messages from their socket, when it cancels them or closes. */
#ifndef _RDSX_ORPHAN_H
#define _RDSX_ORPHAN_H

#include "conn/node.h"

/* Which of a socket's messages to cancel. */
struct rdsx_cancel {
	void *sender;
	const struct in6_addr *peer;	/* NULL: all of them */
	u16 port;
	atomic_t *awaited;		/* goes up for each notifier that is marked as awaited */
};

/**
 * struct rdsx_leftovers - what a closing socket still has on the conns whose peers are there
 * @footprint: the memory that those messages hold
 * @pins_memory: some of them use the program's memory
 */
struct rdsx_leftovers {
	size_t footprint;
	bool pins_memory;
};

u32 rdsx_laddr_cancel(struct rdsx_laddr *laddr, const struct rdsx_cancel *which);
struct rdsx_leftovers rdsx_laddr_survey(struct rdsx_laddr *laddr, void *sender, atomic_t *awaited);
bool rdsx_node_make_room(struct rdsx_node *node, struct rdsx_user *user, size_t bytes);
u32 rdsx_laddr_orphan(struct rdsx_laddr *laddr, void *sender, struct rdsx_user *user);
void rdsx_laddr_recall(struct rdsx_laddr *laddr, void *sender);

#endif
