// SPDX-License-Identifier: GPL-2.0-only
/*
 * A link's route, from the resolved address to the connect request. On InfiniBand it comes from
 * the adapter's path cache. On Ethernet rdma_cm works it out, and has nobody to ask.
 */
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm_ib.h>

#include "link/neighbour.h"
#include "link/qp.h"

static bool rdsx_route_needs_path(const struct rdma_cm_id *id)
{
	return rdma_cap_ib_sa(id->device, id->port_num);
}

static struct rdsx_path_key rdsx_route_key(struct rdma_cm_id *id, const struct rdsx_conn_name *name)
{
	struct rdsx_path_key key = {
		.port = id->port_num,
		.pkey = ib_addr_get_pkey(&id->route.addr.dev_addr),
		.service = rdsx_cm_port(&name->peer),
		.tos = name->tos,
	};

	rdma_read_gids(id, &key.local, &key.peer);
	return key;
}

static void rdsx_route_changed(struct rdsx_path_user *user, int err)
{
	struct rdsx_qp *qp = container_of(user, struct rdsx_qp, path);

	if (err)
		rdsx_link_fail(&qp->link, RDSX_FAIL_NO_PATH);
	else if (!user->has_record)
		queue_work(rdsx_wq, &qp->connect);
	else if (!rdsx_link_established(&qp->link))
		rdsx_link_fail(&qp->link, RDSX_FAIL_PATH_CHANGED);
}

/*
 * Starts resolving the route; unless that fails, the connect work follows. In the id's handler,
 * once the address is resolved.
 */
enum rdsx_failure rdsx_route_resolve(struct rdsx_qp *qp)
{
	struct rdsx_path_key key;

	if (!rdsx_route_needs_path(qp->id)) {
		/* Without this call, RoCE uses the port's default traffic class. */
		if (qp->link.route.tos)
			rdma_set_service_type(qp->id, qp->link.route.tos);
		if (rdsx_verbs_try(rdma_resolve_route(qp->id, rdsx_setting(connect_timeout_ms))))
			return RDSX_FAIL_UNREACHABLE;
		return RDSX_FAIL_NONE;
	}

	key = rdsx_route_key(qp->id, &qp->link.route);
	qp->path.changed = rdsx_route_changed;
	if (rdsx_path_attach(&qp->path, &qp->user.device->paths, &key))
		return RDSX_FAIL_NO_RESOURCES;
	queue_work(rdsx_wq, &qp->connect);
	return RDSX_FAIL_NONE;
}

/*
 * For the connect work, which may run more than once. Returns true the one time that it is to go
 * on and connect: the id then has its route. Sleeps.
 */
bool rdsx_route_ready(struct rdsx_qp *qp)
{
	const struct rdsx_port *port = qp->port.port;
	struct sa_path_rec record;
	u32 path_bits;

	if (!qp->path.path) {
		struct sa_path_rec *path = qp->id->route.path_rec;

		if (qp->request.small_packets && path)
			path->mtu = min_t(u8, path->mtu, RDSX_SAFE_MTU);
		return true;
	}
	if (qp->path.has_record ||
	    !rdsx_path_read(&qp->path, &record, rdsx_neighbour_seen(&qp->id->route.addr)))
		return false;

	/* The peer's QP sends to the LID that the request names, so that must be today's. */
	path_bits = be32_to_cpu(sa_path_get_slid(&record)) & (BIT(READ_ONCE(port->lmc)) - 1);
	sa_path_set_slid(&record, READ_ONCE(port->lid) | path_bits);
	if (!rdsx_verbs_try(rdma_set_ib_path(qp->id, &record)))
		return true;
	rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
	return false;
}

/*
 * Tells the path cache that our request was accepted (@reason 0) or rejected. In the id's handler.
 */
void rdsx_route_answered(struct rdsx_qp *qp, int reason)
{
	enum rdsx_path_outcome outcome = RDSX_PATH_ANSWERED;

	if (!qp->path.path)
		return;
	/* A CM looks for a listener first, and only then at the GID that a request is for. */
	if (reason == IB_CM_REJ_INVALID_SERVICE_ID)
		outcome = RDSX_PATH_NO_LISTENER;
	else if (reason == IB_CM_REJ_INVALID_GID || reason == IB_CM_REJ_INVALID_LID ||
		 reason == IB_CM_REJ_INVALID_MTU || reason == IB_CM_REJ_INVALID_SL)
		outcome = RDSX_PATH_STALE;
	else if (reason && !READ_ONCE(qp->link.answer))
		outcome = RDSX_PATH_REFUSED;
	rdsx_path_report(&qp->path, outcome);
}

/*
 * Whether to check the neighbour entry after an attempt on InfiniBand, since the peer's address may
 * have left the port that it names. If that port is gone, there is no path to it. If not, it gets
 * the request and rejects it, and only an answer to a token tells that from a reject by the peer.
 */
static bool rdsx_route_doubts_neighbour(struct rdsx_qp *qp, enum rdsx_failure failure)
{
	if (!qp->path.path)
		return false;
	if (failure == RDSX_FAIL_REJECTED)
		return !READ_ONCE(qp->link.answer) && rdsx_path_may_solicit(&qp->path);
	return failure == RDSX_FAIL_NO_PATH ||
	       (failure == RDSX_FAIL_TIMEOUT && !qp->path.has_record);
}

/*
 * For an outgoing link that has failed, and whose handler and connect work take no further step.
 * After a request that went unanswered or astray, the peer is looked for on the IP network: its
 * answer gives the next attempt its present hardware address, and shows that the fabric is not to
 * blame.
 */
void rdsx_route_release(struct rdsx_qp *qp)
{
	enum rdsx_failure failure = rdsx_link_failure(&qp->link);

	if (READ_ONCE(qp->link.asked) && !rdsx_link_established(&qp->link) &&
	    (failure == RDSX_FAIL_TIMEOUT || failure == RDSX_FAIL_UNREACHABLE)) {
		if (qp->path.path)
			rdsx_path_report(&qp->path, RDSX_PATH_UNANSWERED);
		rdsx_neighbour_solicit(&qp->id->route.addr);
	} else if (rdsx_route_doubts_neighbour(qp, failure)) {
		rdsx_neighbour_solicit(&qp->id->route.addr);
	}
	rdsx_path_detach(&qp->path);
}

/*
 * Adds the path of an incoming request for the conn @name to the path cache, on InfiniBand. In the
 * listener's handler.
 */
void rdsx_route_learn(struct rdsx_qp *qp, const struct rdsx_conn_name *name)
{
	struct rdsx_path_key key;

	if (!rdsx_route_needs_path(qp->id))
		return;
	key = rdsx_route_key(qp->id, name);
	rdsx_paths_learn(&qp->user.device->paths, &key, qp->id->route.path_rec,
			 READ_ONCE(qp->port.port->lmc), !qp->link.from_in_tree);
}

/*
 * Whether the path MTU of an incoming request fits our interface, and with @small_packets is at
 * most RDSX_SAFE_MTU. On RoCE the initiator takes its own MTU for the path's, so the end with the
 * smaller one has to reject and connect back. Does not sleep.
 */
bool rdsx_route_fits(struct rdsx_qp *qp, bool small_packets)
{
	const struct rdma_dev_addr *addr = &qp->id->route.addr.dev_addr;
	struct net_device *netdev;
	bool fits;

	if (!rdma_protocol_roce(qp->id->device, qp->id->port_num))
		return true;
	if (small_packets && qp->id->route.path_rec->mtu > RDSX_SAFE_MTU)
		return false;
	rcu_read_lock();
	netdev = dev_get_by_index_rcu(addr->net, addr->bound_dev_if);
	fits = !netdev || qp->id->route.path_rec->mtu <= iboe_get_mtu(READ_ONCE(netdev->mtu));
	rcu_read_unlock();
	return fits;
}
