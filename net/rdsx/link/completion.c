// SPDX-License-Identifier: GPL-2.0-only
/*
 * The poller: the one thread that takes a link's completions, in a softirq.
 *
 * We poll our own CQ rather than use ib_alloc_cq(), to learn where a batch
 * ends: acks, credits, refills and wake-ups happen once for each batch.
 */
#include "link/qp.h"

static int rdsx_poller_take(struct rdsx_qp *qp, int budget)
{
	int done = 0, count, i;

	do {
		count = rdsx_verbs_poll_cq(qp->cq, RDSX_POLL_BATCH, qp->wcs);
		if (unlikely(count < 0)) {
			/* cxgb4 has then consumed the good completions of the batch. */
			qp->recv.broken = true;
			WRITE_ONCE(qp->lost_completions, true);
			rdsx_link_fail(&qp->link, RDSX_FAIL_QP_ERROR);
			break;
		}
		for (i = 0; i < count; i++)
			qp->wcs[i].wr_cqe->done(qp->cq, &qp->wcs[i]);
		done += count;
	} while (count == RDSX_POLL_BATCH && done < budget);
	return done;
}

static int rdsx_poller_run(struct rdsx_qp *qp, int budget)
{
	int done = rdsx_poller_take(qp, budget);

	qp->link.upcalls->polled(&qp->link);
	return done;
}

static int rdsx_poller_softirq(struct irq_poll *poll, int budget)
{
	struct rdsx_qp *qp = container_of(poll, struct rdsx_qp, poll);
	int done;

	/* What a kick announces is seen by this run, or it leaves the flag set. */
	smp_store_mb(qp->poll_again, false);
	done = rdsx_poller_run(qp, budget);
	if (done >= budget)
		return budget;

	/* By the flag, so that a busy poller that takes over also has the CQ armed again. */
	if (rdsx_verbs_arm_cq(qp->cq))
		WRITE_ONCE(qp->poll_again, true);
	/* The CQ may be destroyed as soon as the run is complete, and @qp after RCU. */
	irq_poll_complete(poll);
	smp_mb(); /* pairs with rdsx_poller_kick() */
	if (READ_ONCE(qp->poll_again))
		irq_poll_sched(poll);
	return done;
}

/* Any context. */
void rdsx_poller_kick(struct rdsx_link *link)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	/* Pairs with rdsx_poller_softirq(), which cannot be scheduled while it runs. */
	smp_store_mb(qp->poll_again, true);
	irq_poll_sched(&qp->poll);
}

/* Claims the poller as irq_poll_disable() does. The CQ stays armed, so nothing is left behind. */
void rdsx_poller_run_now(struct rdsx_link *link)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	local_bh_disable();
	if (!test_and_set_bit_lock(IRQ_POLL_F_SCHED, &qp->poll.state)) {
		if (rdsx_poller_take(qp, RDSX_POLL_BUDGET))
			link->upcalls->polled(link);
		clear_bit_unlock(IRQ_POLL_F_SCHED, &qp->poll.state);
		smp_mb__after_atomic(); /* pairs with rdsx_poller_kick() */
		if (READ_ONCE(qp->poll_again))
			irq_poll_sched(&qp->poll);
	}
	local_bh_enable();
}

/* Soft adapters call this with their own locks held, even from inside a post. */
void rdsx_poller_interrupt(struct ib_cq *cq, void *context)
{
	struct rdsx_qp *qp = context;

	rdsx_count(ib_interrupts);
	rdsx_poller_kick(&qp->link);
}

void rdsx_poller_init(struct rdsx_qp *qp)
{
	irq_poll_init(&qp->poll, RDSX_POLL_BUDGET, rdsx_poller_softirq);
	irq_poll_disable(&qp->poll);
}

void rdsx_poller_start(struct rdsx_link *link)
{
	struct rdsx_qp *qp = rdsx_qp_of(link);

	qp->started = true;
	qp->must_listen = qp->iwarp && qp->incoming;
	if (!qp->must_listen)
		rdsx_mr_queue_start(link->mr_queue);
	irq_poll_enable(&qp->poll);
	local_bh_disable();
	rdsx_poller_kick(link);
	local_bh_enable();
}

/* Stops the poller of a broken QP for good, and takes what is left in the CQ. */
void rdsx_poller_stop(struct rdsx_qp *qp)
{
	int done;

	if (!qp->started)
		return;

	irq_poll_disable(&qp->poll);
	do {
		local_bh_disable();
		done = rdsx_poller_run(qp, RDSX_POLL_BUDGET);
		local_bh_enable();
	} while (done >= RDSX_POLL_BUDGET);
}
