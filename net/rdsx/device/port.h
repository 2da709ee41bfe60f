/* SPDX-License-Identifier: GPL-2.0-only */
/* An adapter's ports, and telling the QPs on one when an event has left them dead. */
#ifndef _RDSX_PORT_H
#define _RDSX_PORT_H

#include <rdma/ib_addr.h>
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

enum rdsx_port_loss {
	RDSX_PORT_DOWN,
	RDSX_PORT_RENUMBERED,	/* its LID, or the QP's P_Key entry, has changed */
	RDSX_PORT_LOST_ADDRESS,	/* the QP's GID is no longer the port's */
};

/**
 * struct rdsx_port_user - a QP that is, or is about to be, on a port
 * @port: NULL unless attached
 * @node: in its list of users
 * @gid: the QP's source, which it holds; or NULL
 * @pkey: the QP's partition, on InfiniBand
 * @pkey_index: where the port's table had that
 * @lost: the QP can no longer work. Called under the port's mutex, and must not block
 */
struct rdsx_port_user {
	struct rdsx_port *port;
	struct list_head node;
	const struct ib_gid_attr *gid;
	u16 pkey;
	int pkey_index;
	void (*lost)(struct rdsx_port_user *user, enum rdsx_port_loss how);
};

void rdsx_port_init(struct rdsx_port *port, struct ib_device *ib, u32 num);
void rdsx_port_read_lid(struct rdsx_port *port);
void rdsx_port_event(struct rdsx_port *port, enum ib_event_type event);
void rdsx_port_attach(struct rdsx_port_user *user, struct rdsx_port *port,
		      struct rdma_dev_addr *addr);
void rdsx_port_detach(struct rdsx_port_user *user);

#endif
