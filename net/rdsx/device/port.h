/* SPDX-License-Identifier: GPL-2.0-only */
/* An adapter's ports, and telling the QPs on one when an event has left them dead. */
#ifndef _RDSX_PORT_H
#define _RDSX_PORT_H

#include <rdma/ib_verbs.h>

/**
 * struct rdsx_port - one port of an adapter
 * @ib: the adapter
 * @num: the port's number there
 * @mutex: guards the rest
 * @lid: its base LID; 0 until a subnet manager has given one, and on Ethernet
 * @lmc: how many low bits of a LID choose among its paths
 * @users: the QPs on it
 */
struct rdsx_port {
	struct ib_device *ib;
	u32 num;
	struct mutex mutex; /* nothing of ours is taken inside it */
	u32 lid;
	u8 lmc;
	struct list_head users;
};

/**
 * struct rdsx_port_user - a QP that is, or is about to be, on a port
 * @port: NULL unless attached
 * @node: in its list of users
 * @pkey: the QP's partition, on InfiniBand
 * @pkey_index: where the port's table had that
 * @lost: the port has gone @down, or else its LID or that P_Key entry has changed.
 *	Called under the port's mutex, and must not block
 */
struct rdsx_port_user {
	struct rdsx_port *port;
	struct list_head node;
	u16 pkey;
	int pkey_index;
	void (*lost)(struct rdsx_port_user *user, bool down);
};

void rdsx_port_init(struct rdsx_port *port, struct ib_device *ib, u32 num);
void rdsx_port_read_lid(struct rdsx_port *port);
void rdsx_port_event(struct rdsx_port *port, enum ib_event_type event);
void rdsx_port_attach(struct rdsx_port_user *user, struct rdsx_port *port, u16 pkey);
void rdsx_port_detach(struct rdsx_port_user *user);

#endif
