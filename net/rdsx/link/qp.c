// SPDX-License-Identifier: GPL-2.0-only
/* The verbs resources of a link: sizing, making and freeing them. */
#include <linux/log2.h>

#include "link/qp.h"

#define RDSX_MIN_SEND_DEPTH	16
#define RDSX_MAX_QUEUE_DEPTH	4096
/* However few frames the send queue is to hold, RDMA needs room in it. */
#define RDSX_MIN_SEND_QUEUE	64

static_assert(RDSX_POLL_BUDGET == RDSX_CQ_BUDGET);

/* &rdsx_link_ops.report. */
void rdsx_qp_report(struct rdsx_link *link, struct rdsx_link_report *report)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);
	const struct sa_path_rec *path = qp->id->route.path_rec;
	union ib_gid local = {}, peer = {};

	rdma_read_gids(qp->id, &local, &peer);
	memcpy(report->local_gid, local.raw, sizeof(report->local_gid));
	memcpy(report->peer_gid, peer.raw, sizeof(report->peer_gid));
	report->route = link->route;
	report->send_depth = qp->send.depth;
	report->recv_depth = link->max_receives;
	report->send_sges = qp->transfers.write_sges;
	report->region_pages =
		rdsx_mr_pool_limits(rdsx_mr_queue_pool(link->mr_queue))->region_pages;
	report->vector = qp->cq.poller - link->device->pollers;
	report->service_level = path ? path->sl : 0;
	report->mtu = path ? ib_mtu_enum_to_int(path->mtu) : 0;
	strscpy(report->device, qp->id->device->name, sizeof(report->device));
}

/* &rdsx_link_ops.start. */
void rdsx_qp_start(struct rdsx_link *link)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	qp->started = true;
	qp->must_listen = qp->iwarp && qp->incoming;
	if (!qp->must_listen)
		rdsx_mr_queue_start(link->mr_queue);
	rdsx_cq_start(&qp->cq);
}

/* &rdsx_link_ops.trim. */
void rdsx_qp_trim(struct rdsx_link *link)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	rdsx_buf_cache_shrink(&qp->send.copybuf.spares, false);
	rdsx_recv_ring_trim(qp);
	if (qp->transfers.sinks)
		rdsx_sinks_trim(qp->transfers.sinks);
}

/* &rdsx_link_ops.poll_soon. */
void rdsx_qp_poll_soon(struct rdsx_link *link)
{
	rdsx_cq_kick(&rdsx_qp_of(link)->cq);
}

/* &rdsx_link_ops.poll_now. */
void rdsx_qp_poll_now(struct rdsx_link *link)
{
	rdsx_cq_poll_now(&rdsx_qp_of(link)->cq);
}

static void rdsx_qp_polled(struct rdsx_cq *cq)
{
	struct rdsx_qp *qp = container_of(cq, struct rdsx_qp, cq);
	/* Peers solicit the last frame behind each doorbell, but on iWARP. */
	bool can_wait = qp->link.upcalls->polled(&qp->link) && !qp->iwarp;

	WRITE_ONCE(cq->solicited_only, can_wait);
	if (can_wait && rdsx_mr_queue_busy(qp->link.mr_queue))
		WRITE_ONCE(cq->solicited_only, false);
}

static void rdsx_qp_cq_failed(struct rdsx_cq *cq, bool in_batch)
{
	struct rdsx_qp *qp = container_of(cq, struct rdsx_qp, cq);

	if (in_batch)
		qp->recv.broken = true;
	WRITE_ONCE(qp->lost_completions, true);
	rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
}

static void rdsx_qp_evict(struct rdsx_device_user *user)
{
	rdsx_link_fail(&container_of(user, struct rdsx_qp, user)->link, RDSX_FAIL_DEVICE_GONE);
}

static void rdsx_qp_port_lost(struct rdsx_port_user *user, enum rdsx_port_loss how)
{
	static const enum rdsx_failure failures[] = {
		[RDSX_PORT_DOWN]		= RDSX_FAIL_PORT_DOWN,
		[RDSX_PORT_RENUMBERED]		= RDSX_FAIL_PATH_CHANGED,
		[RDSX_PORT_LOST_ADDRESS]	= RDSX_FAIL_ADDRESS_CHANGED,
	};

	rdsx_link_fail(&container_of(user, struct rdsx_qp, port)->link, failures[how]);
}

/* Returns a link that has no id yet, for rdsx_qp_free() to end, or NULL. Sleeps. */
struct rdsx_qp *rdsx_qp_alloc(const struct rdsx_link_ops *ops)
{
	struct rdsx_qp *qp = kvzalloc(sizeof(*qp), GFP_KERNEL);

	if (qp) {
		qp->link.ops = ops;
		qp->user.evict = rdsx_qp_evict;
		qp->port.lost = rdsx_qp_port_lost;
		rdsx_cq_init(&qp->cq, rdsx_qp_polled, rdsx_qp_cq_failed);
	}
	return qp;
}

/*
 * Claims the adapter and the port that the id is bound to. rdsx_qp_free() releases them. For an
 * rdma_cm handler.
 */
int rdsx_qp_attach(struct rdsx_qp *qp)
{
	const struct ib_device_attr *attr;
	int err;

	err = rdsx_device_attach(&qp->user, qp->id->device, qp->id->route.addr.dev_addr.net);
	if (err)
		return err;

	rdsx_port_attach(&qp->port, rdsx_device_port(qp->user.device, qp->id->port_num),
			 &qp->id->route.addr.dev_addr);
	attr = &qp->user.device->attr;
	qp->iwarp = rdma_protocol_iwarp(qp->id->device, qp->id->port_num);
	if (qp->iwarp)
		WRITE_ONCE(qp->link.caps, RDSX_LINK_NEEDS_CREDITS | RDSX_LINK_EARLY_COMPLETION |
					  RDSX_LINK_VAGUE_ERRORS | RDSX_LINK_NO_CANCEL);
	if (qp->user.device->quirks & RDSX_QUIRK_READS_OUTLAST_KEYS)
		WRITE_ONCE(qp->link.caps, qp->link.caps | RDSX_LINK_READS_OUTLAST_KEYS);
	if (qp->user.device->quirks & RDSX_QUIRK_FLUSH_DROPS_COMPLETIONS)
		WRITE_ONCE(qp->link.caps, qp->link.caps | RDSX_LINK_LOSES_FRAMES);
	/* One number for both ways, since iWARP drivers disagree on which is which. */
	qp->read_depth = min_t(int, min(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom),
			       RDSX_MAX_READ_DEPTH);
	return 0;
}

static void rdsx_qp_event(struct ib_event *event, void *context)
{
	struct rdsx_qp *qp = context;

	switch (event->event) {
	case IB_EVENT_COMM_EST:
		/* A frame overtook the handshake's last packet. See rdsx_qp_close(). */
		rcu_read_lock();
		if (qp->incoming && !qp->iwarp && !rdsx_link_failure(&qp->link))
			rdma_notify(qp->id, event->event);
		rcu_read_unlock();
		break;
	case IB_EVENT_QP_ACCESS_ERR:
		/*
		 * Only iWARP must tell the peer of a refused key. Elsewhere a NAK does, which
		 * rxe sends after this event: ending the QP now could lose it. The flushed
		 * receives or the peer's disconnect then end the link.
		 */
		if (!qp->iwarp)
			break;
		WRITE_ONCE(qp->refused_key, true);
		fallthrough;
	case IB_EVENT_QP_REQ_ERR:	/* on siw, any READ response that could not be sent */
	case IB_EVENT_QP_FATAL:
		rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
		break;
	case IB_EVENT_DEVICE_FATAL:
		rdsx_qp_cq_failed(&qp->cq, false);
		break;
	default:
		break;
	}
}

/* Both rings are powers of two, and share a CQ that has room for every request to fail. */
static u32 rdsx_qp_depth(const struct rdsx_device *device, u32 wanted, u32 least)
{
	int room = min(device->attr.max_qp_wr, device->attr.max_cqe / 2);
	u32 most = clamp_t(int, room, least, RDSX_MAX_QUEUE_DEPTH);

	return rounddown_pow_of_two(clamp(wanted, least, most));
}

static void rdsx_qp_chain_failed(void *link)
{
	rdsx_link_fail(link, RDSX_FAIL_QP_ERROR);
}

static int rdsx_qp_open_mr_queue(struct rdsx_qp *qp, const struct rdsx_cm_data *ours)
{
	struct rdsx_mr_pool *pool = rdsx_mr_pool_get(qp->user.device);
	const struct rdsx_mr_limits *limits;

	if (IS_ERR(pool))
		return PTR_ERR(pool);
	limits = rdsx_mr_pool_limits(pool);
	qp->link.tag = limits->tag;
	WRITE_ONCE(qp->link.caps, qp->link.caps | (limits->atomics ? RDSX_LINK_ATOMICS : 0) |
				  (limits->masked_atomics ? RDSX_LINK_MASKED_ATOMICS : 0));
	qp->link.mr_queue = rdsx_mr_queue_open(pool, qp->ib_qp, ours->peer, ours->vector,
					       RDSX_MR_LINK_SLOTS, rdsx_qp_chain_failed, &qp->link);
	rdsx_mr_pool_put(pool);
	if (qp->link.mr_queue && ours->adapter_atomics)
		rdsx_mr_queue_allow_atomics(qp->link.mr_queue, true);
	return qp->link.mr_queue ? 0 : -ENOMEM;
}

/*
 * mlx5 advertises more gather entries than fit a deep queue, or with some firmware
 * any queue. Fewer only make a WRITE take more requests. Sets @send_sges to what it got.
 */
static int rdsx_qp_create_ib_qp(struct rdsx_qp *qp, const struct ib_qp_init_attr *wanted,
				u32 *send_sges)
{
	for (;;) {
		struct ib_qp_init_attr attr = *wanted;
		int err;

		attr.cap.max_send_sge = *send_sges;
		err = rdsx_verbs_create_qp(qp->user.device, qp->id, &attr);
		if (!err && wanted->cap.max_inline_data)
			qp->send.max_inline = attr.cap.max_inline_data;
		if (!err || *send_sges == qp->send.max_spans)
			return err;
		*send_sges = max_t(u32, *send_sges / 2, qp->send.max_spans);
	}
}

/*
 * The queues are most of what an idle link costs. With credits, they need only hold a window of
 * large frames. Adapters round a queue up to a power of two with an entry to spare.
 */
static void rdsx_qp_size_queues(struct rdsx_qp *qp, bool credits)
{
	u32 most = credits ? DIV_ROUND_UP(rdsx_setting(max_window_bytes), RDSX_LARGE_BUF_SIZE) :
			     RDSX_MAX_QUEUE_DEPTH;
	struct rdsx_device *device = qp->user.device;
	u32 receives;

	most = roundup_pow_of_two(most);
	qp->send.depth = rdsx_qp_depth(device, min(rdsx_setting(max_send_wr), most),
				       RDSX_MIN_SEND_DEPTH);
	qp->send_entries = max_t(u32, qp->send.depth, RDSX_MIN_SEND_QUEUE) - 1 - RDSX_MR_LINK_SLOTS;
	receives = rdsx_qp_depth(device, rdsx_setting(max_recv_wr), RDSX_FIRST_RECEIVES);
	qp->link.max_receives = credits ? min(receives, most - 1) : receives;
}

/*
 * Creates the CQ, QP and rings, and posts the first receives. Sleeps. On failure rdsx_qp_free()
 * cleans up.
 */
int rdsx_qp_create(struct rdsx_qp *qp, const struct rdsx_cm_data *ours)
{
	struct rdsx_device *device = qp->user.device;
	struct ib_qp_init_attr attr = {
		.event_handler = rdsx_qp_event,
		.qp_context = qp,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	u32 send_sges = min(device->attr.max_send_sge, RDSX_RDMA_CTX_SGES);
	int err;

	rdsx_qp_size_queues(qp, !ours->deep_rings || qp->iwarp);
	qp->link.device = device;
	qp->send.max_spans = min(device->attr.max_send_sge, RDSX_FRAME_MAX_SPANS);
	qp->recv.max_sges = min_t(u32, device->attr.max_recv_sge, RDSX_BUF_PIECES);
	qp->link.max_frame = RDSX_BUF_SIZE;
	if (ours->small_frames)
		qp->link.max_frame = min_t(u32, RDSX_BUF_SIZE, qp->recv.max_sges * PAGE_SIZE);
	if (rdma_protocol_roce(qp->id->device, qp->id->port_num) &&
	    qp->id->route.path_rec->mtu > RDSX_SAFE_MTU)
		qp->link.probe_len = ib_mtu_enum_to_int(qp->id->route.path_rec->mtu);

	attr.cap.max_send_wr = qp->send_entries + RDSX_MR_LINK_SLOTS;
	attr.cap.max_inline_data = device->max_inline;
	attr.cap.max_recv_wr = qp->link.max_receives;
	attr.cap.max_recv_sge = qp->recv.max_sges;

	err = rdsx_cq_create(&qp->cq, device, attr.cap.max_send_wr + attr.cap.max_recv_wr,
			     ours->vector);
	if (err)
		return err;

	attr.send_cq = qp->cq.ib_cq;
	attr.recv_cq = qp->cq.ib_cq;
	err = rdsx_qp_create_ib_qp(qp, &attr, &send_sges);
	if (err)
		return err;
	qp->ib_qp = qp->id->qp;

	return rdsx_send_ring_init(qp) ?: rdsx_transfers_init(qp, send_sges) ?:
	       rdsx_qp_open_mr_queue(qp, ours) ?: rdsx_recv_ring_init(qp);
}

/* The QP must be gone. */
static void rdsx_qp_free_queues(struct rdsx_qp *qp)
{
	rdsx_cq_destroy(&qp->cq);
	rdsx_recv_ring_free(qp);
	rdsx_send_ring_free(qp);
}

static LIST_HEAD(rdsx_undestroyed_qps);
static DEFINE_MUTEX(rdsx_undestroyed_mutex); /* innermost */

/* Whether an adapter has yet to destroy the QP of a closed link to @peer. Sleeps. */
bool rdsx_link_outlives_close(const struct in6_addr *peer)
{
	const struct rdsx_qp *qp;
	bool found = false;

	mutex_lock(&rdsx_undestroyed_mutex);
	list_for_each_entry(qp, &rdsx_undestroyed_qps, undestroyed)
		found |= ipv6_addr_equal(&qp->link.conn_peer, peer);
	mutex_unlock(&rdsx_undestroyed_mutex);
	return found;
}

static bool rdsx_qp_destroy_again(void *context)
{
	struct rdsx_qp *qp = context;

	if (rdsx_verbs_destroy_qp(qp->ib_qp))
		return false;
	mutex_lock(&rdsx_undestroyed_mutex);
	list_del(&qp->undestroyed);
	mutex_unlock(&rdsx_undestroyed_mutex);
	rdsx_qp_free_queues(qp);
	kvfree_rcu(qp, rcu);
	return true;
}

/*
 * The one destructor, for a link at any stage whose id is gone or not its own. Nothing is drained:
 * destroying the QP is the fence, and the rings know every buffer that was posted. Sleeps, and
 * returns bits of enum rdsx_link_epilogue.
 */
u32 rdsx_qp_free(struct rdsx_qp *qp)
{
	bool fenced = !qp->ib_qp || !rdsx_verbs_destroy_qp(qp->ib_qp);
	u32 epilogue = 0;

	/* Only now has every event of the QP been handled. */
	if (qp->started && READ_ONCE(qp->refused_key))
		epilogue |= RDSX_LINK_REFUSED_KEY;
	if (qp->started && (READ_ONCE(qp->lost_completions) || !fenced))
		epilogue |= RDSX_LINK_LOST_FRAMES;

	rdsx_send_ring_stop(qp);
	if (fenced)
		rdsx_qp_free_queues(qp);
	if (qp->link.mr_queue)
		rdsx_mr_queue_close(qp->link.mr_queue);
	rdsx_transfers_free(qp, fenced);
	rdsx_port_detach(&qp->port);
	if (fenced) {
		rdsx_device_detach(&qp->user);
		kvfree_rcu(qp, rcu);
	} else {
		mutex_lock(&rdsx_undestroyed_mutex);
		list_add(&qp->undestroyed, &rdsx_undestroyed_qps);
		mutex_unlock(&rdsx_undestroyed_mutex);
		rdsx_device_retry(qp->user.device, &qp->user, rdsx_qp_destroy_again, qp);
	}
	return epilogue;
}
