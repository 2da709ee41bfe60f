// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pacing the attempts to connect of a whole namespace, so that a crowd of them cannot starve itself
 * and peers that have left cost little.
 *
 * Only a window of attempts runs at once, so each is answered in time however many wait. Conns
 * whose peers were there a moment ago go first, and have a part of it to themselves. The window may
 * fill with attempts that nobody will answer, so each tick also lets the newest waiter go.
 *
 * Retries do not use the window, and get one attempt a tick between them. The ticks go in turn to
 * the conn that has waited longest, and to the one that lost its peer last. A retry that succeeds
 * moves two others to the window, so after an outage the number of conns that are back doubles with
 * each round trip.
 *
 * A node that makes QPs more slowly than the ticks ask for them would gather attempts until none
 * ended in time. So a QP that is slow to make halves both the window and the rate of the ticks.
 */
#include "net.h"
#include "rdsx.h"

#define RDSX_BUDGET_WINDOW	32
/* More of it for conns whose peers were there a moment ago. */
#define RDSX_BUDGET_RESERVE	8
#define RDSX_BUDGET_TICK_MS	100
/* Retries that need not wait for ticks, after as many have passed unused. */
#define RDSX_BUDGET_BURST	16
/* Making a QP takes this long only on a node that is overloaded. */
#define RDSX_BUDGET_SLOW_QP	(HZ / 4)
#define RDSX_BUDGET_HALVINGS_MAX 3U
/* One halving is undone each time that this passes without a slow QP. */
#define RDSX_BUDGET_RECOVERY	(4 * HZ)

static u32 rdsx_budget_halvings(const struct rdsx_budget *budget)
{
	unsigned long undone = (jiffies - READ_ONCE(budget->slow_at)) / RDSX_BUDGET_RECOVERY;
	u32 halvings = READ_ONCE(budget->halvings);

	return undone < halvings ? halvings - undone : 0;
}

/* A shorter reconnect_max_delay_ms than the default shortens the tick too. */
static unsigned long rdsx_budget_tick_time(const struct rdsx_budget *budget)
{
	return msecs_to_jiffies(clamp_t(u32, rdsx_setting(reconnect_max_delay_ms) / 10, 1,
					RDSX_BUDGET_TICK_MS)) << rdsx_budget_halvings(budget);
}

static bool rdsx_budget_pay_for_retry(struct rdsx_budget *budget)
{
	unsigned long tick = rdsx_budget_tick_time(budget);
	unsigned long earliest = jiffies - RDSX_BUDGET_BURST * tick;

	if (!time_in_range(budget->retries_paid_at, earliest, jiffies + HZ))
		budget->retries_paid_at = earliest;
	if (time_after(budget->retries_paid_at, jiffies))
		return false;
	budget->retries_paid_at += tick;
	return true;
}

static void rdsx_ticket_grant(struct rdsx_ticket *ticket, enum rdsx_ticket_state state)
{
	list_del(&ticket->node);
	ticket->state = state;
	mod_delayed_work(rdsx_wq, ticket->work, 0);
}

static struct rdsx_ticket *rdsx_budget_next_retry(struct rdsx_budget *budget)
{
	struct rdsx_ticket *next = list_first_entry(&budget->retry_queue, typeof(*next), node);
	struct rdsx_ticket *ticket;

	budget->newest_next = !budget->newest_next;
	if (budget->newest_next)
		return next;
	list_for_each_entry(ticket, &budget->retry_queue, node) {
		if (time_after(ticket->since, next->since))
			next = ticket;
	}
	return next;
}

static bool rdsx_budget_has_room(const struct rdsx_budget *budget, const struct rdsx_ticket *ticket)
{
	u32 halvings = rdsx_budget_halvings(budget);
	u32 window = RDSX_BUDGET_WINDOW >> halvings, reserve = RDSX_BUDGET_RESERVE >> halvings;

	if (ticket->kind != RDSX_ATTEMPT_RECONNECT)
		return budget->running < window;
	/* After a halving the others may run over, and must not keep the reserve from its own. */
	return budget->running < window + reserve || budget->reconnecting < reserve;
}

/* Counts @ticket into the window, or with a @step of -1 out of it. */
static void rdsx_budget_count(struct rdsx_budget *budget, struct rdsx_ticket *ticket, int step)
{
	WRITE_ONCE(budget->running, budget->running + step);
	if (ticket->kind == RDSX_ATTEMPT_RECONNECT)
		budget->reconnecting += step;
}

static void rdsx_budget_fill_window(struct rdsx_budget *budget)
{
	struct rdsx_ticket *ticket, *next;

	list_for_each_entry_safe(ticket, next, &budget->window_queue, node) {
		if (!rdsx_budget_has_room(budget, ticket))
			break;
		rdsx_budget_count(budget, ticket, 1);
		rdsx_ticket_grant(ticket, RDSX_TICKET_IN_WINDOW);
	}
}

static bool rdsx_budget_has_waiters(const struct rdsx_budget *budget)
{
	return !list_empty(&budget->window_queue) || !list_empty(&budget->retry_queue);
}

static void rdsx_budget_keep_ticking(struct rdsx_budget *budget)
{
	if (rdsx_budget_has_waiters(budget))
		queue_delayed_work(rdsx_wq, &budget->tick, rdsx_budget_tick_time(budget));
}

static void rdsx_budget_tick(struct work_struct *work)
{
	struct rdsx_budget *budget = container_of(to_delayed_work(work), struct rdsx_budget, tick);

	spin_lock(&budget->lock);
	rdsx_budget_fill_window(budget); /* a halving may have been undone */
	if (!list_empty(&budget->window_queue))
		rdsx_ticket_grant(list_last_entry(&budget->window_queue, struct rdsx_ticket, node),
				  RDSX_TICKET_PACED);
	while (!list_empty(&budget->retry_queue) && rdsx_budget_pay_for_retry(budget))
		rdsx_ticket_grant(rdsx_budget_next_retry(budget), RDSX_TICKET_PACED);
	rdsx_budget_keep_ticking(budget);
	spin_unlock(&budget->lock);
}

/**
 * rdsx_budget_take - ask to make an attempt
 * @budget: of the conn's namespace
 * @ticket: the conn's. Whatever this returns, end with rdsx_budget_return()
 * @kind: what is known of the peer
 * @since: from when the conn has been without it, in jiffies
 *
 * Context: the conn's work item.
 * Return: true if the attempt may begin. If not, the work item is run when it may, and asks again.
 */
bool rdsx_budget_take(struct rdsx_budget *budget, struct rdsx_ticket *ticket,
		      enum rdsx_attempt_kind kind, unsigned long since)
{
	bool retry = kind == RDSX_ATTEMPT_RETRY, granted;

	spin_lock(&budget->lock);
	if (ticket->state != RDSX_TICKET_NONE)
		goto unlock;

	ticket->kind = kind;
	ticket->since = since;
	if (retry && list_empty(&budget->retry_queue) && rdsx_budget_pay_for_retry(budget)) {
		ticket->state = RDSX_TICKET_PACED;
	} else if (!retry && rdsx_budget_has_room(budget, ticket)) {
		rdsx_budget_count(budget, ticket, 1);
		ticket->state = RDSX_TICKET_IN_WINDOW;
	} else {
		ticket->state = RDSX_TICKET_QUEUED;
		if (kind == RDSX_ATTEMPT_RECONNECT)
			list_add(&ticket->node, &budget->window_queue);
		else
			list_add_tail(&ticket->node,
				      retry ? &budget->retry_queue : &budget->window_queue);
		rdsx_budget_keep_ticking(budget);
		rdsx_net_count(container_of(budget, struct rdsx_net, budget), conn_attempt_paced);
	}
unlock:
	granted = ticket->state != RDSX_TICKET_QUEUED;
	spin_unlock(&budget->lock);
	return granted;
}

/*
 * For the conn's work item: its attempt is over, or is no longer needed. Does nothing if @ticket
 * is not taken. Pass @connected if the peer has answered, or has called by itself.
 */
void rdsx_budget_return(struct rdsx_budget *budget, struct rdsx_ticket *ticket, bool connected)
{
	bool retried;
	int i;

	spin_lock(&budget->lock);
	retried = ticket->state != RDSX_TICKET_NONE && ticket->kind == RDSX_ATTEMPT_RETRY;
	if (ticket->state == RDSX_TICKET_QUEUED)
		list_del(&ticket->node);
	else if (ticket->state == RDSX_TICKET_IN_WINDOW)
		rdsx_budget_count(budget, ticket, -1);
	for (i = 0; i < 2 && connected && retried; i++) {
		if (!list_empty(&budget->retry_queue))
			list_move_tail(&rdsx_budget_next_retry(budget)->node,
				       &budget->window_queue);
	}
	ticket->state = RDSX_TICKET_NONE;
	rdsx_budget_fill_window(budget);
	spin_unlock(&budget->lock);
}

/* For the conn's work item: its attempt has spent from the jiffy @began until now making a QP. */
void rdsx_budget_note_qp(struct rdsx_budget *budget, unsigned long began)
{
	u32 halvings;

	if (time_before(jiffies, began + RDSX_BUDGET_SLOW_QP))
		return;

	spin_lock(&budget->lock);
	halvings = rdsx_budget_halvings(budget);
	/* A QP that was begun before the last halving says nothing of the new pace. */
	if (rdsx_budget_has_waiters(budget) &&
	    (!halvings || time_after(began, budget->halved_at))) {
		halvings = min(halvings + 1, RDSX_BUDGET_HALVINGS_MAX);
		budget->halved_at = jiffies;
		rdsx_net_count(container_of(budget, struct rdsx_net, budget), conn_attempt_slow);
	}
	WRITE_ONCE(budget->halvings, halvings);
	WRITE_ONCE(budget->slow_at, jiffies);
	spin_unlock(&budget->lock);
}

/* Lengthens the @time that one handshake may take by that of the others, to at most three times. */
unsigned long rdsx_budget_allow_for_queue(const struct rdsx_budget *budget, unsigned long time)
{
	u32 window = RDSX_BUDGET_WINDOW >> rdsx_budget_halvings(budget);
	u32 others = clamp_t(u32, READ_ONCE(budget->running), 1, window) - 1;

	return time + time * 2 * others / window;
}

/* For a zeroed @budget. */
void rdsx_budget_init(struct rdsx_budget *budget)
{
	spin_lock_init(&budget->lock);
	INIT_LIST_HEAD(&budget->window_queue);
	INIT_LIST_HEAD(&budget->retry_queue);
	INIT_DELAYED_WORK(&budget->tick, rdsx_budget_tick);
	budget->retries_paid_at = jiffies - 3600 * HZ;
}

/* Once every ticket has been returned. Sleeps. */
void rdsx_budget_destroy(struct rdsx_budget *budget)
{
	cancel_delayed_work_sync(&budget->tick);
}
