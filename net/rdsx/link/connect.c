// SPDX-License-Identifier: GPL-2.0-only
/*
 * A link's dealings with rdma_cm: connecting, accepting and closing.
 *
 * The event handler shares its thread with every other user of rdma_cm, so it
 * only records what happened or takes a step that cannot block. It never makes
 * the core destroy the id.
 */
#include <linux/kthread.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <rdma/ib_cm.h>

#include "link/neighbour.h"
#include "link/qp.h"

/* Not the most, 7, which rxe takes to mean for ever. */
#define RDSX_RETRY_COUNT	6
/* For ever: an in-tree peer sends without credits and posts its receives late. */
#define RDSX_RNR_RETRY_COUNT	7
/*
 * siw frees its listener if a TCP connection closes before it has been accepted, and
 * the peer then crashes. So a request gets this long to be answered before we hang
 * up, which is also between two of TCP's own retries.
 */
#define RDSX_DIAL_GRACE		(3 * HZ / 2)

/*
 * The private data of a reject, which may go on with an enum rdsx_cm_answer. An in-tree initiator
 * gives up if the first integer is above 1.
 */
static const u8 rdsx_answer_mark[] = { 0, 0, 0, 0, 0xd5, 0x78, 1 };

/* Rejects the connect request of @id. May sleep. */
void rdsx_cm_reject(struct rdma_cm_id *id, enum rdsx_cm_answer answer)
{
	u8 data[sizeof(rdsx_answer_mark) + 1];

	memcpy(data, rdsx_answer_mark, sizeof(rdsx_answer_mark));
	data[sizeof(rdsx_answer_mark)] = answer;
	rdma_reject(id, data, answer ? sizeof(data) : sizeof(u32), IB_CM_REJ_CONSUMER_DEFINED);
}

static u8 rdsx_cm_answer(const struct rdma_conn_param *reject)
{
	const u8 *data = reject->private_data;

	if (!data || reject->private_data_len <= sizeof(rdsx_answer_mark) ||
	    memcmp(data, rdsx_answer_mark, sizeof(rdsx_answer_mark)))
		return RDSX_ANSWER_NONE;
	return data[sizeof(rdsx_answer_mark)];
}

static void rdsx_qp_keep_cm_data(struct rdsx_qp *qp, const struct rdma_conn_param *param)
{
	struct rdsx_cm_data *cm_data = &qp->link.cm_data;

	if (!param->private_data)
		return;
	cm_data->len = min_t(u8, param->private_data_len, sizeof(cm_data->bytes));
	memcpy(cm_data->bytes, param->private_data, cm_data->len);
}

static struct rdma_conn_param rdsx_qp_param(struct rdsx_qp *qp, const struct rdsx_cm_data *ours)
{
	return (struct rdma_conn_param){
		.private_data = ours->bytes,
		.private_data_len = ours->len,
		.responder_resources = qp->read_depth,
		.initiator_depth = qp->read_depth,
		.retry_count = RDSX_RETRY_COUNT,
		.rnr_retry_count = RDSX_RNR_RETRY_COUNT,
	};
}

/* By default a frame that finds no receive waits 655 ms, and the ack time-out varies by kernel. */
static void rdsx_cm_set_timers(struct rdma_cm_id *id)
{
	u64 ns = (u64)rdsx_setting(ack_timeout_ms) * NSEC_PER_MSEC;

	rdma_set_min_rnr_timer(id, IB_RNR_TIMER_000_32);
	/* The adapter takes it as 4096 ns times a power of two. */
	rdma_set_ack_timeout(id, order_base_2(DIV_ROUND_UP_ULL(ns, 4096)));
}

static int rdsx_qp_dial(void *arg)
{
	struct rdsx_qp *qp = arg;
	struct rdma_conn_param param = rdsx_qp_param(qp, &qp->request);

	if (qp->iwarp)
		allow_kernel_signal(SIGINT);
	smp_store_mb(qp->link.asked, true); /* pairs with rdsx_attempt_raced() */
	rdsx_link_changed(&qp->link);
	if (rdsx_link_failure(&qp->link) || rdsx_verbs_connect(qp->id, &param)) {
		rdsx_link_fail(&qp->link, RDSX_FAIL_UNREACHABLE);
		complete(&qp->replied);
	}
	return 0;
}

/* siw blocks for the whole TCP connect, which can be minutes. A signal interrupts that. */
static void rdsx_qp_dial_in_thread(struct rdsx_qp *qp)
{
	struct task_struct *task = kthread_create(rdsx_qp_dial, qp, "rdsx-connect");

	if (IS_ERR(task)) {
		rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
		return;
	}
	qp->dialler = get_task_struct(task);
	qp->dialled_at = jiffies;
	wake_up_process(task);
}

static void rdsx_qp_connect_work(struct work_struct *work)
{
	struct rdsx_qp *qp = container_of(work, struct rdsx_qp, connect);

	if (rdsx_link_failure(&qp->link) || !rdsx_route_ready(qp))
		return;

	WRITE_ONCE(qp->link.qp_began, jiffies);
	if (rdsx_qp_create(qp, &qp->request))
		rdsx_link_fail(&qp->link, RDSX_FAIL_NO_RESOURCES);
	else if (qp->iwarp)
		rdsx_qp_dial_in_thread(qp);
	else
		rdsx_qp_dial(qp);
}

static enum rdsx_failure rdsx_qp_address_resolved(struct rdsx_qp *qp)
{
	if (rdsx_qp_attach(qp))
		return RDSX_FAIL_DEVICE_GONE;

	rdsx_cm_set_timers(qp->id);
	return rdsx_route_resolve(qp);
}

static enum rdsx_failure rdsx_qp_handle_event(struct rdsx_qp *qp, struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdsx_qp_address_resolved(qp);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		queue_work(rdsx_wq, &qp->connect);
		return RDSX_FAIL_NONE;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (!qp->incoming)
			rdsx_qp_keep_cm_data(qp, &event->param.conn);
		rdsx_link_establish(&qp->link);
		rdsx_route_answered(qp, 0);
		return RDSX_FAIL_NONE;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
		return RDSX_FAIL_UNREACHABLE;
	case RDMA_CM_EVENT_REJECTED:
		WRITE_ONCE(qp->link.answer, rdsx_cm_answer(&event->param.conn));
		rdsx_route_answered(qp, event->status);
		return RDSX_FAIL_REJECTED;
	case RDMA_CM_EVENT_DISCONNECTED:
		return RDSX_FAIL_DISCONNECTED;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return RDSX_FAIL_ADDRESS_CHANGED;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return RDSX_FAIL_DEVICE_GONE;
	default:
		return RDSX_FAIL_NONE;
	}
}

static bool rdsx_cm_event_resolves(enum rdma_cm_event_type event)
{
	return event == RDMA_CM_EVENT_ADDR_RESOLVED || event == RDMA_CM_EVENT_ADDR_ERROR ||
	       event == RDMA_CM_EVENT_ROUTE_RESOLVED || event == RDMA_CM_EVENT_ROUTE_ERROR;
}

static int rdsx_qp_cm_handler(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rdsx_qp *qp = id->context;
	enum rdsx_failure failure;

	if (!qp->incoming && !rdsx_cm_event_resolves(event->event))
		complete(&qp->replied);
	/* A link that has failed takes no further step; closing it relies on that. */
	if (rdsx_link_failure(&qp->link))
		return 0;

	failure = rdsx_qp_handle_event(qp, event);
	if (failure)
		rdsx_link_fail(&qp->link, failure);
	return 0;
}

static void rdsx_qp_accept(struct rdsx_link *link, const struct rdsx_cm_data *answer)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);
	struct rdma_conn_param param = rdsx_qp_param(qp, answer);

	if (!rdsx_route_fits(qp, answer->small_packets)) {
		rdsx_link_fail(link, RDSX_FAIL_REJECTED);
		return;
	}
	rdsx_cm_set_timers(qp->id);
	if (rdsx_qp_create(qp, answer)) {
		rdsx_link_fail(link, RDSX_FAIL_NO_RESOURCES);
		return;
	}

	qp->answered = true;
	/* Only an in-tree peer needs deep rings, and only it sends without credits. */
	if (rdsx_verbs_accept(qp->id, &param, !answer->deep_rings))
		rdsx_link_fail(link, RDSX_FAIL_UNREACHABLE);
}

/* For an outgoing link that has failed. */
static void rdsx_qp_stop_connecting(struct rdsx_qp *qp)
{
	rdsx_verbs_stop_resolving(qp->id);
	cancel_work_sync(&qp->connect);
	if (qp->dialler) {
		long left = qp->dialled_at + RDSX_DIAL_GRACE - jiffies;

		wait_for_completion_timeout(&qp->replied, max(left, 0L));
		/* A thread that still ignores the signal will see that the link has failed. */
		send_sig(SIGINT, qp->dialler, 1);
		kthread_stop(qp->dialler);
		put_task_struct(qp->dialler);
	}

	/* A handler or the path cache may yet queue the work, which will not miss the failure. */
	rdma_lock_handler(qp->id);
	rdma_unlock_handler(qp->id);
	rdsx_route_release(qp);
	cancel_work_sync(&qp->connect);
}

/* Moves the QP to the error state, and tells the peer if it has one. */
static void rdsx_qp_disconnect(struct rdsx_qp *qp)
{
	enum rdsx_failure why = rdsx_link_failure(&qp->link);
	bool established = rdsx_link_established(&qp->link);

	if (established && (qp->user.device->quirks & RDSX_QUIRK_ABORT_TO_CLOSE) &&
	    why != RDSX_FAIL_DISCONNECTED && !READ_ONCE(qp->refused_key)) {
		WRITE_ONCE(qp->lost_completions, true);
		rdsx_verbs_break_qp(qp->ib_qp);
	}
	if (qp->incoming && !qp->answered)
		rdsx_cm_reject(qp->id, RDSX_ANSWER_NONE);
	else if (established)
		rdsx_verbs_disconnect(qp->id);

	/* irdma would never let go of a QP that is broken while it connects, and then accepted. */
	if (!qp->ib_qp || (qp->iwarp && !qp->incoming && !established))
		return;
	/* If this fails the QP may go on receiving. An iWARP one has stopped with its stream. */
	if (rdsx_verbs_break_qp(qp->ib_qp) && !qp->iwarp)
		WRITE_ONCE(qp->lost_completions, true);
}

/* Whether the driver may have dropped completions in the flush. Call after the last poll. */
static bool rdsx_qp_flush_dropped_completions(struct rdsx_qp *qp)
{
	u32 quirks = qp->user.device->quirks;

	return (quirks & RDSX_QUIRK_FLUSH_DROPS_COMPLETIONS) ||
	       ((quirks & RDSX_QUIRK_FATAL_DROPS_COMPLETIONS) &&
		rdsx_verbs_adapter_failed(qp->ib_qp));
}

/* Whether @qp is left for another route, which must not wait until this one's ARP has timed out. */
static bool rdsx_qp_needs_purge(const struct rdsx_qp *qp)
{
	enum rdsx_failure why = rdsx_link_failure(&qp->link);

	return qp->started && (qp->user.device->quirks & RDSX_QUIRK_PACKETS_HOLD_QP) &&
	       (why == RDSX_FAIL_PORT_DOWN || why == RDSX_FAIL_ROUTE_DOWN ||
		why == RDSX_FAIL_REPLACED || why == RDSX_FAIL_DISCONNECTED);
}

static u32 rdsx_qp_close(struct rdsx_link *link)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	rdsx_link_fail(link, RDSX_FAIL_CLOSED);
	if (!qp->incoming)
		rdsx_qp_stop_connecting(qp);
	if (link->mr_queue)
		rdsx_mr_queue_stop(link->mr_queue);

	if (rdsx_link_failure(link) == RDSX_FAIL_DISCONNECTED && !qp->iwarp)
		rdsx_transfers_await_status(qp);
	rdsx_qp_disconnect(qp);
	rdsx_cq_stop(&qp->cq);
	if (qp->started && rdsx_qp_flush_dropped_completions(qp))
		WRITE_ONCE(qp->lost_completions, true);

	/* A QP event that missed the failure may still be using the id. */
	if (qp->answered && !qp->iwarp)
		synchronize_rcu_expedited();
	if (qp->incoming && qp->iwarp && !rdsx_link_established(link))
		qp->quiesce(qp->rdma);
	if (rdsx_qp_needs_purge(qp))
		rdsx_neighbour_purge(&qp->id->route.addr);
	rdsx_verbs_destroy_id(qp->id);
	return rdsx_qp_free(qp);
}

static const struct rdsx_link_ops rdsx_qp_ops = {
	.accept		= rdsx_qp_accept,
	.start		= rdsx_qp_start,
	.close		= rdsx_qp_close,
	.trim		= rdsx_qp_trim,
	.report		= rdsx_qp_report,
	.poll_soon	= rdsx_qp_poll_soon,
	.poll_now	= rdsx_qp_poll_now,
	.refill		= rdsx_recv_ring_refill,
	.open_frame	= rdsx_send_ring_open_frame,
	.add_frame	= rdsx_send_ring_add_frame,
	.post		= rdsx_send_ring_post,
	.transfer	= rdsx_transfers_post,
};

/* &rdsx_transport.connect, for a caller that holds @net. */
struct rdsx_link *rdsx_qp_connect(struct net *net, const struct rdsx_conn_name *name,
				  const struct rdsx_cm_data *request,
				  const struct rdsx_link_upcalls *upcalls, void *owner)
{
	struct rdsx_addr local = { name->local, name->scope };
	struct rdsx_addr peer = { name->peer, name->scope };
	struct rdsx_qp *qp = rdsx_qp_alloc(&rdsx_qp_ops);
	union rdsx_sockaddr from, to;

	if (!qp)
		return ERR_PTR(-ENOMEM);

	qp->id = rdsx_verbs_create_id(net, rdsx_qp_cm_handler, qp);
	if (IS_ERR(qp->id)) {
		rdsx_qp_free(qp);
		return ERR_PTR(-ENOMEM);
	}
	INIT_WORK(&qp->connect, rdsx_qp_connect_work);
	init_completion(&qp->replied);
	qp->link.route = *name;
	qp->request = *request;
	rdsx_link_adopt(&qp->link, upcalls, owner);

	rdsx_addr_to_sockaddr(&local, 0, &from);
	rdsx_addr_to_sockaddr(&peer, rdsx_cm_port(&peer.ip), &to);
	/* A short time-out, since a neighbour that has not answered is not asked again. */
	if (rdsx_verbs_resolve_addr(qp->id, &from.any, &to.any, rdsx_setting(handshake_timeout_ms)))
		rdsx_link_fail(&qp->link, RDSX_FAIL_UNREACHABLE);
	return &qp->link;
}

/*
 * Makes a link for a connect request, inside the listener's handler. If nobody
 * adopts it, call rdsx_qp_free() and let the core destroy @id.
 */
struct rdsx_qp *rdsx_qp_from_request(struct rdma_cm_id *id, const struct rdma_conn_param *param)
{
	struct rdsx_qp *qp = rdsx_qp_alloc(&rdsx_qp_ops);

	if (!qp)
		return NULL;

	qp->id = id;
	qp->incoming = true;
	if (rdsx_qp_attach(qp)) {
		rdsx_qp_free(qp);
		return NULL;
	}
	qp->read_depth = min(qp->read_depth, rdsx_verbs_request_depth(qp->user.device, *param));
	rdsx_qp_keep_cm_data(qp, param);
	id->context = qp;
	id->event_handler = rdsx_qp_cm_handler;
	return qp;
}
