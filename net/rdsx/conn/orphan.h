/* SPDX-License-Identifier: GPL-2.0-only */
/* Taking messages from their socket, when it cancels them or closes. */
#ifndef _RDSX_CONN_ORPHAN_H
#define _RDSX_CONN_ORPHAN_H

#include "conn/conn.h"
#include "id_set.h"

/**
 * struct rdsx_sender - a bound socket, as far as it takes to find its messages
 * @sock: what they have as their sender
 * @net: its namespace
 * @port: its port
 * @slot: the slot of that port, which picks its flow on each conn
 * @user: whose shares it uses, which the socket holds
 * @conns: the numbers of the conns that it has sent on
 * @awaited: notifiers that a cancel or close is waiting for
 */
struct rdsx_sender {
	void *sock;
	struct rdsx_net *net;
	u16 port;
	u8 slot;
	struct rdsx_user *user;
	struct rdsx_id_set conns;
	atomic_t awaited;
};

/**
 * struct rdsx_cancel - which of a socket's messages to cancel
 * @peer: their destination, or NULL for all
 * @port: the destination's port
 * @name: of the conn to @peer, unless that is link-local
 */
struct rdsx_cancel {
	const struct in6_addr *peer;
	u16 port;
	struct rdsx_conn_name name;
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

int __rdsx_sender_add_conn(struct rdsx_sender *sender, struct rdsx_conn *conn, u8 heard_on);

/*
 * Before @sender first sends on @conn. @heard_on is the flow that last brought it a datagram. The
 * socket serialises this. May sleep. Returns 0 or -ENOMEM.
 */
static inline int rdsx_sender_add_conn(struct rdsx_sender *sender, struct rdsx_conn *conn,
				       u8 heard_on)
{
	if (likely(rdsx_id_set_has(&sender->conns, conn->id)))
		return 0;
	return __rdsx_sender_add_conn(sender, conn, heard_on);
}

void rdsx_sender_leave_conns(struct rdsx_sender *sender);
struct rdsx_conn *rdsx_sender_next_conn(struct rdsx_sender *sender, struct rdsx_conn *last);
u32 rdsx_sender_cancel(struct rdsx_sender *sender, const struct rdsx_cancel *which);
int rdsx_sender_cancel_entry(struct rdsx_sender *sender, u64 token, u32 *charge);
struct rdsx_leftovers rdsx_sender_survey(struct rdsx_sender *sender);
u32 rdsx_sender_orphan(struct rdsx_sender *sender);
void rdsx_sender_recall(struct rdsx_sender *sender);
bool rdsx_net_make_room(struct rdsx_net *net, struct rdsx_user *user, size_t bytes);
void rdsx_flow_expire_orphans(struct rdsx_flow *flow, bool all);

#endif
