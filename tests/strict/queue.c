// SPDX-License-Identifier: GPL-2.0-only
/*
 * Queues that are no larger than was asked for, and the completions that come
 * from them. As in hardware, an entry is free again only when its own completion,
 * or a later one, has been polled.
 */
#include <linux/delay.h>

#include "shadow.h"

/* A CQ, keyed by its address. @room is the entries that no QP of @qps can fill. */
struct rdsx_shadow_cq {
	struct rdsx_shadow shadow;
	u32 room;
	struct list_head qps;
};

bool rdsx_strict_hold_completions;
bool rdsx_strict_keep_qps;
bool rdsx_strict_slow_interrupts;
bool rdsx_strict_fail_poll;
bool rdsx_strict_fatal;

static struct rdsx_shadow_cq *rdsx_shadow_cq(const struct ib_cq *cq)
{
	return rdsx_shadow_find(NULL, RDSX_SHADOW_CQ, (unsigned long)cq);
}

/* Under the lock. */
struct rdsx_shadow_qp *rdsx_shadow_qp(const struct ib_qp *qp)
{
	return rdsx_shadow_find(qp->pd, RDSX_SHADOW_QP, (unsigned long)qp);
}

static void rdsx_slot_retire(struct rdsx_slot *slot, bool succeeded)
{
	if (slot->mr) {
		slot->mr->pending--;
		slot->mr->live -= slot->invalidates && succeeded;
	}
	slot->pending = false;
	list_move_tail(&slot->node, &slot->queue->free);
}

static void rdsx_queue_advance(struct rdsx_queue *queue, struct rdsx_slot *done, bool succeeded)
{
	struct rdsx_slot *slot, *next;

	list_for_each_entry_safe(slot, next, &queue->pending, node) {
		if (slot->position > done->position)
			break;
		if (slot == done || !slot->signalled)
			rdsx_slot_retire(slot, succeeded);
	}
	queue->polled = max(queue->polled, done->position);
}

/* Only the handle, the status, the QP and the vendor's code mean anything. */
static void rdsx_wc_poison(struct ib_wc *wc)
{
	struct ib_wc defined = *wc;

	memset(wc, POISON_INUSE, sizeof(*wc));
	wc->wr_cqe = defined.wr_cqe;
	wc->status = defined.status;
	wc->qp = defined.qp;
	wc->vendor_err = defined.vendor_err;
}

/* Under the lock. Whether the driver reports all that is left in @qp's CQ as flushed. */
static bool rdsx_qp_drops_completions(const struct rdsx_shadow_qp *qp)
{
	const struct rdsx_profile *profile = qp->device->profile;

	return READ_ONCE(rdsx_strict_fatal) ||
	       (qp->broken && (profile->flush_drops_completions ||
			       (profile->slow_close && !qp->closing)));
}

/* Under the lock. The handler that gets the refusal of @slot's key in its place, or NULL. */
static struct ib_cqe *rdsx_slot_scapegoat(const struct rdsx_slot *slot, const struct ib_wc *wc)
{
	const struct rdsx_slot *oldest;

	if (wc->status != IB_WC_REM_ACCESS_ERR || !slot->pending ||
	    !slot->queue->qp->device->profile->blames_oldest)
		return NULL;
	oldest = list_first_entry(&slot->queue->pending, struct rdsx_slot, node);
	return oldest == slot ? NULL : oldest->theirs;
}

static void rdsx_slot_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdsx_slot *slot = container_of(wc->wr_cqe, struct rdsx_slot, cqe);
	struct rdsx_shadow_qp *qp = slot->queue->qp;
	struct ib_cqe *theirs, *scapegoat;
	bool succeeded, destroyed;

	spin_lock_bh(&rdsx_strict_lock);
	if (rdsx_qp_drops_completions(qp))
		wc->status = IB_WC_WR_FLUSH_ERR;
	succeeded = wc->status == IB_WC_SUCCESS;
	destroyed = hlist_unhashed(&qp->shadow.node);
	theirs = slot->theirs;
	scapegoat = rdsx_slot_scapegoat(slot, wc);
	if (slot->pending)
		rdsx_queue_advance(slot->queue, slot, succeeded);
	if (succeeded && slot->queue == &qp->recv)
		qp->must_listen = false;
	spin_unlock_bh(&rdsx_strict_lock);

	/* Drivers take a destroyed QP's entries out of the CQ. */
	if (destroyed)
		return;
	if (wc->status == IB_WC_RNR_RETRY_EXC_ERR)
		rdsx_violation(no_receive, "a SEND had no credit");
	if (!succeeded)
		rdsx_wc_poison(wc);
	if (scapegoat) {
		wc->wr_cqe = scapegoat;
		scapegoat->done(cq, wc);
		wc->status = IB_WC_WR_FLUSH_ERR;
	}
	wc->wr_cqe = theirs;
	theirs->done(cq, wc);
	if (!succeeded && slot->queue == &qp->send && qp->device->profile->repeats_failures) {
		wc->status = IB_WC_WR_FLUSH_ERR;
		theirs->done(cq, wc);
	}
}

/* Under the lock. Returns the slot for the next request, or NULL if that cannot be posted. */
struct rdsx_slot *rdsx_slot_open(struct rdsx_queue *queue, struct ib_cqe *cqe, bool signalled)
{
	struct rdsx_slot *slot = list_first_entry_or_null(&queue->free, struct rdsx_slot, node);

	if (!cqe || !cqe->done) {
		rdsx_violation(no_handler, "even an unsignalled request completes if it fails");
		return NULL;
	}
	if (!slot || queue->posted - queue->polled >= queue->depth) {
		rdsx_violation(queue_overflow, "all %u entries are taken", queue->depth);
		return NULL;
	}
	slot->theirs = cqe;
	slot->serial = ++rdsx_strict_serial;
	slot->mr = NULL;
	slot->invalidates = false;
	slot->reads = false;
	slot->signalled = signalled;
	return slot;
}

/* Under the same hold of the lock, once the request has passed its checks. */
void rdsx_slot_commit(struct rdsx_slot *slot)
{
	slot->position = ++slot->queue->posted;
	slot->pending = true;
	if (slot->mr)
		slot->mr->pending++;
	list_move_tail(&slot->node, &slot->queue->pending);
}

/* rxe or siw has refused the request that was last committed. */
void rdsx_slot_withdraw(struct rdsx_slot *slot)
{
	spin_lock_bh(&rdsx_strict_lock);
	if (slot->pending) {
		slot->queue->posted--;
		rdsx_slot_retire(slot, false);
	}
	spin_unlock_bh(&rdsx_strict_lock);
}

static bool rdsx_queue_holds(const struct rdsx_queue *queue, u64 serial)
{
	const struct rdsx_slot *slot;

	list_for_each_entry(slot, &queue->pending, node) {
		if (slot->serial >= serial)
			return slot->serial == serial;
	}
	return false;
}

/* Under the lock. */
bool rdsx_request_is_pending(const struct ib_pd *pd, struct rdsx_use use)
{
	const struct rdsx_shadow_qp *qp = rdsx_shadow_find(pd, RDSX_SHADOW_QP, use.key);

	return qp && (rdsx_queue_holds(&qp->send, use.serial) ||
		      rdsx_queue_holds(&qp->recv, use.serial));
}

static void rdsx_queue_init(struct rdsx_queue *queue, struct rdsx_shadow_qp *qp, u32 depth,
			    u32 max_sges)
{
	/* The spare ones are for requests that siw completes after later ones. */
	u32 count = 2 * depth, i;

	*queue = (struct rdsx_queue){ .qp = qp, .depth = depth, .max_sges = max_sges };
	INIT_LIST_HEAD(&queue->pending);
	INIT_LIST_HEAD(&queue->free);
	queue->slots = rdsx_shadow_alloc(array_size(count, sizeof(*queue->slots)));
	for (i = 0; i < count; i++) {
		queue->slots[i].cqe.done = rdsx_slot_done;
		queue->slots[i].queue = queue;
		list_add_tail(&queue->slots[i].node, &queue->free);
	}
}

static void rdsx_cq_free(struct rdsx_shadow *shadow)
{
	struct rdsx_shadow_cq *cq = container_of(shadow, struct rdsx_shadow_cq, shadow);
	struct rdsx_shadow_qp *qp, *next;

	list_for_each_entry_safe(qp, next, &cq->qps, node) {
		spin_lock_bh(&rdsx_strict_lock);
		rdsx_shadow_remove(&qp->shadow);
		spin_unlock_bh(&rdsx_strict_lock);
		kvfree(qp->send.slots);
		kvfree(qp->recv.slots);
		kfree(qp);
	}
	kfree(cq);
}

/* @ib_cq may be an error. */
void rdsx_strict_track_cq(const struct rdsx_device *device, struct ib_cq *ib_cq, u32 entries)
{
	struct rdsx_shadow_cq *cq;

	if (IS_ERR(ib_cq))
		return;
	cq = kzalloc(sizeof(*cq), GFP_KERNEL | __GFP_NOFAIL);
	cq->shadow = (struct rdsx_shadow){
		.pd = device->pd, .kind = RDSX_SHADOW_CQ, .key = (unsigned long)ib_cq,
		.free = rdsx_cq_free,
	};
	cq->room = entries;
	INIT_LIST_HEAD(&cq->qps);
	rdsx_shadow_add(&cq->shadow);
}

void rdsx_strict_interrupt(void)
{
	if (READ_ONCE(rdsx_strict_slow_interrupts))
		mdelay(20);
}

void rdsx_strict_destroy_cq(struct ib_cq *ib_cq)
{
	struct rdsx_shadow_cq *cq;

	spin_lock_bh(&rdsx_strict_lock);
	cq = rdsx_shadow_cq(ib_cq);
	rdsx_shadow_remove(&cq->shadow);
	spin_unlock_bh(&rdsx_strict_lock);

	ib_destroy_cq(ib_cq);
	rdsx_cq_free(&cq->shadow);
}

/* The two queues of a QP must share a CQ, as all of the module's do. */
int rdsx_strict_admit_qp(const struct rdsx_device *device, const struct ib_qp_init_attr *attr)
{
	const struct ib_device_attr *most = &device->attr;
	const struct ib_qp_cap *cap = &attr->cap;
	u32 room;

	if (WARN_ON_ONCE(attr->send_cq != attr->recv_cq))
		return -EOPNOTSUPP;
	if (max(cap->max_send_wr, cap->max_recv_wr) > most->max_qp_wr ||
	    cap->max_send_sge > min_t(u32, most->max_send_sge, RDSX_STRICT_MAX_SGES) ||
	    cap->max_recv_sge > min_t(u32, most->max_recv_sge, RDSX_STRICT_MAX_SGES))
		return rdsx_violation(over_limit, "%u sends of %u entries, %u receives of %u",
				      cap->max_send_wr, cap->max_send_sge, cap->max_recv_wr,
				      cap->max_recv_sge);
	/* No mistake: the module has no way to know. */
	if (device->profile->wqe_sges && cap->max_send_sge > device->profile->wqe_sges)
		return -EINVAL;

	spin_lock_bh(&rdsx_strict_lock);
	room = rdsx_shadow_cq(attr->send_cq)->room;
	spin_unlock_bh(&rdsx_strict_lock);
	if (cap->max_send_wr + cap->max_recv_wr > room)
		return rdsx_violation(cq_overflow, "%u requests can fail into %u entries",
				      cap->max_send_wr + cap->max_recv_wr, room);
	return 0;
}

void rdsx_strict_track_qp(const struct rdsx_device *device, struct ib_qp *ib_qp,
			  const struct ib_qp_cap *cap)
{
	struct rdsx_shadow_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL | __GFP_NOFAIL);
	struct rdsx_shadow_cq *cq;

	qp->shadow = (struct rdsx_shadow){
		.pd = device->pd, .kind = RDSX_SHADOW_QP, .key = (unsigned long)ib_qp,
	};
	qp->device = device;
	qp->max_inline = device->profile->no_inline ? 0 : cap->max_inline_data;
	spin_lock_init(&qp->post_lock);
	rdsx_queue_init(&qp->send, qp, cap->max_send_wr, cap->max_send_sge);
	rdsx_queue_init(&qp->recv, qp, cap->max_recv_wr, cap->max_recv_sge);

	spin_lock_bh(&rdsx_strict_lock);
	cq = rdsx_shadow_cq(ib_qp->send_cq);
	cq->room -= cap->max_send_wr + cap->max_recv_wr;
	list_add(&qp->node, &cq->qps);
	spin_unlock_bh(&rdsx_strict_lock);
	rdsx_shadow_add(&qp->shadow);
}

int rdsx_strict_create_qp(struct rdsx_device *device, struct rdma_cm_id *id,
			  struct ib_qp_init_attr *attr)
{
	struct ib_qp_cap asked = attr->cap;
	int err = rdsx_strict_admit_qp(device, attr) ?: rdma_create_qp(id, device->pd, attr);

	/* Of inline data, all that is granted may be used. */
	asked.max_inline_data = attr->cap.max_inline_data;
	if (!err)
		rdsx_strict_track_qp(device, id->qp, &asked);
	return err;
}

struct ib_qp *rdsx_strict_create_bare_qp(struct rdsx_device *device, struct ib_qp_init_attr *attr)
{
	const struct ib_qp_cap asked = attr->cap;
	int err = rdsx_strict_admit_qp(device, attr);
	struct ib_qp *qp = err ? ERR_PTR(err) : ib_create_qp(device->pd, attr);

	if (!IS_ERR(qp))
		rdsx_strict_track_qp(device, qp, &asked);
	return qp;
}

/* Out of the table first: the next QP may get its address at once. */
int rdsx_strict_destroy_qp(struct ib_qp *ib_qp)
{
	struct rdsx_shadow_qp *qp;
	struct rdsx_slot *slot, *next;

	if (READ_ONCE(rdsx_strict_keep_qps))
		return -ETIMEDOUT;

	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(ib_qp);
	rdsx_shadow_remove(&qp->shadow);
	list_for_each_entry_safe(slot, next, &qp->send.pending, node)
		rdsx_slot_retire(slot, false);
	list_for_each_entry_safe(slot, next, &qp->recv.pending, node)
		rdsx_slot_retire(slot, false);
	spin_unlock_bh(&rdsx_strict_lock);
	return ib_destroy_qp(ib_qp);
}

void rdsx_strict_break_qp(struct ib_qp *ib_qp)
{
	struct ib_event event = { ib_qp->device, .element.qp = ib_qp, IB_EVENT_QP_ACCESS_ERR };
	struct rdsx_shadow_qp *qp;

	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(ib_qp);
	qp->broken = true;
	spin_unlock_bh(&rdsx_strict_lock);
	if (qp->device->profile->loose_access_event)
		ib_qp->event_handler(&event, ib_qp->qp_context);
}

/* Only a link's completions can be held: the registration QP has no real receive queue. */
int rdsx_strict_poll_cq(struct ib_cq *ib_cq, int count, struct ib_wc *wcs)
{
	const struct rdsx_shadow_qp *qp;
	bool held = false;

	if (READ_ONCE(rdsx_strict_hold_completions)) {
		spin_lock_bh(&rdsx_strict_lock);
		list_for_each_entry(qp, &rdsx_shadow_cq(ib_cq)->qps, node)
			held |= qp->recv.depth > 1 && !qp->broken;
		spin_unlock_bh(&rdsx_strict_lock);
	}
	count = held ? 0 : ib_poll_cq(ib_cq, count, wcs);
	/* As cxgb4 does when it meets an entry that it does not know. */
	return count > 0 && READ_ONCE(rdsx_strict_fail_poll) ? -EINVAL : count;
}
