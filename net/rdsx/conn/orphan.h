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
	atomic_t *awaited;		/* goes up for each notice that is marked as awaited */
};

/**
 * struct rdsx_leftovers - what a closing socket still has on the conns whose peers are there
 * @footprint: the memory that those messages hold
 * @borrows: some of them use the program's memory
 */
struct rdsx_leftovers {
	size_t footprint;
	bool borrows;
};

u32 rdsx_local_cancel(struct rdsx_local *local, const struct rdsx_cancel *which);
struct rdsx_leftovers rdsx_local_survey(struct rdsx_local *local, void *sender, atomic_t *awaited);
bool rdsx_node_make_room(struct rdsx_node *node, struct rdsx_user *user, size_t bytes);
u32 rdsx_local_orphan(struct rdsx_local *local, void *sender, struct rdsx_user *user);
void rdsx_local_recall(struct rdsx_local *local, void *sender);

#endif
