// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QP does not fail when its port does: it retries for seconds, and only if it has something
 * to send. So port events are passed on to the links. Every function here may sleep.
 */
#include <rdma/ib_cache.h>

#include "device/port.h"

/* Initialises @port as port @num of @ib, with no user and no LID yet. Process context. */
void rdsx_port_init(struct rdsx_port *port, struct ib_device *ib, u32 num)
{
	*port = (struct rdsx_port){ .ib = ib, .num = num };
	mutex_init(&port->mutex);
	INIT_LIST_HEAD(&port->users);
}

/* Negative if the port is not in that partition, or has no partitions to choose from. */
static int rdsx_port_pkey_index(const struct rdsx_port *port, u16 pkey)
{
	u16 index;

	if (!rdma_protocol_ib(port->ib, port->num))
		return -EOPNOTSUPP;
	return ib_find_cached_pkey(port->ib, port->num, pkey, &index) ?: index;
}

/*
 * Reads an InfiniBand port's LID and LMC from the adapter. If they have changed, no peer can reach
 * the port's QPs, and every user is told. Takes the port's mutex.
 */
void rdsx_port_read_lid(struct rdsx_port *port)
{
	struct rdsx_port_user *user;
	struct ib_port_attr attr;

	if (!rdma_protocol_ib(port->ib, port->num))
		return;

	mutex_lock(&port->mutex);
	if (!ib_query_port(port->ib, port->num, &attr) &&
	    (attr.lid != port->lid || attr.lmc != port->lmc)) {
		WRITE_ONCE(port->lid, attr.lid);
		WRITE_ONCE(port->lmc, attr.lmc);
		list_for_each_entry(user, &port->users, node)
			user->lost(user, RDSX_PORT_RENUMBERED);
	}
	mutex_unlock(&port->mutex);
}

/* Whether @gid has left the port's table, as it does when a bond fails over. It may be NULL. */
static bool rdsx_port_lost_gid(const struct rdsx_port *port, const struct ib_gid_attr *gid)
{
	const struct ib_gid_attr *now;

	if (!gid || !rdma_protocol_roce(port->ib, port->num))
		return false;
	now = rdma_get_gid_attr(port->ib, port->num, gid->index);
	if (!IS_ERR(now))
		rdma_put_gid_attr(now);
	return now != gid;
}

/*
 * Tells the users of @port whose QPs @event has left unusable. Called from the RDMA core's event
 * handler, which runs once the core's caches are up to date. Takes the port's mutex.
 */
void rdsx_port_event(struct rdsx_port *port, enum ib_event_type event)
{
	struct rdsx_port_user *user;

	/* Some adapters report a new LID only as a request to register again. */
	if (event != IB_EVENT_PORT_ERR && event != IB_EVENT_PKEY_CHANGE)
		rdsx_port_read_lid(port);

	mutex_lock(&port->mutex);
	list_for_each_entry(user, &port->users, node) {
		if (event == IB_EVENT_PORT_ERR)
			user->lost(user, RDSX_PORT_DOWN);
		else if (event == IB_EVENT_GID_CHANGE && rdsx_port_lost_gid(port, user->gid))
			user->lost(user, RDSX_PORT_LOST_ADDRESS);
		else if (event == IB_EVENT_PKEY_CHANGE &&
			 rdsx_port_pkey_index(port, user->pkey) != user->pkey_index)
			user->lost(user, RDSX_PORT_RENUMBERED);
	}
	mutex_unlock(&port->mutex);
}

/*
 * Attaches @user, whose lost method is set, to @port, and holds the source GID of @addr. Call
 * rdsx_port_detach() before detaching from the device. Takes the port's mutex.
 */
void rdsx_port_attach(struct rdsx_port_user *user, struct rdsx_port *port,
		      struct rdma_dev_addr *addr)
{
	mutex_lock(&port->mutex);
	user->port = port;
	user->gid = addr->sgid_attr;
	if (user->gid)
		rdma_hold_gid_attr(user->gid);
	user->pkey = ib_addr_get_pkey(addr);
	user->pkey_index = rdsx_port_pkey_index(port, user->pkey);
	list_add(&user->node, &port->users);
	mutex_unlock(&port->mutex);
}

/*
 * Detaches @user, if it is attached, and drops its GID. Its method is not called afterwards. Takes
 * the port's mutex.
 */
void rdsx_port_detach(struct rdsx_port_user *user)
{
	struct rdsx_port *port = user->port;

	if (!port)
		return;
	mutex_lock(&port->mutex);
	list_del(&user->node);
	user->port = NULL;
	mutex_unlock(&port->mutex);
	if (user->gid)
		rdma_put_gid_attr(user->gid);
}
