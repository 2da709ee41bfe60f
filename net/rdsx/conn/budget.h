/* SPDX-License-Identifier: GPL-2.0-only */
/* The pacing of a namespace's attempts to connect. budget.c has the rules. */
#ifndef _RDSX_CONN_BUDGET_H
#define _RDSX_CONN_BUDGET_H

#include <linux/workqueue.h>

/* Why a conn wants to make an attempt. */
enum rdsx_attempt_kind {
	/* Its peer was there a moment ago. */
	RDSX_ATTEMPT_RECONNECT,
	/* Nothing recent is known of its peer. */
	RDSX_ATTEMPT_FIRST,
	/* Its last attempt failed, or its peer fell silent. */
	RDSX_ATTEMPT_RETRY,
};

enum rdsx_ticket_state {
	RDSX_TICKET_NONE,
	RDSX_TICKET_QUEUED,
	RDSX_TICKET_IN_WINDOW,	/* granted, and counted in &rdsx_budget.running */
	RDSX_TICKET_PACED,	/* granted by the clock */
};

/**
 * struct rdsx_ticket - a conn's claim to make one attempt; under the budget's lock
 * @node: in one of the budget's queues
 * @work: the conn's, which is run when a queued ticket is granted
 * @state: whether it is queued or granted
 * @kind: what it was taken for
 * @since: from when the conn has been without its peer, in jiffies
 */
struct rdsx_ticket {
	struct list_head node;
	struct delayed_work *work;
	enum rdsx_ticket_state state;
	enum rdsx_attempt_kind kind;
	unsigned long since;
};

/**
 * struct rdsx_budget - the attempts of one namespace
 * @abandoned: attempts to new peers that were given up, and that a driver has yet to end
 * @lock: guards the rest, and all tickets
 * @window_queue: tickets that wait for room in the window, the next first
 * @retry_queue: tickets that wait for the clock, the longest waiting first
 * @running: attempts in the window
 * @reconnecting: those of them that are of the kind RDSX_ATTEMPT_RECONNECT
 * @retries_paid_at: from when the clock allows the next retry, in jiffies
 * @newest_next: the next retry is that of the peer that was lost last
 * @halvings: of the window and of the ticks' rate, as of @slow_at
 * @slow_at: when a QP was last slow to make, in jiffies
 * @halved_at: and when one last brought a halving
 * @tick: runs while a queue has tickets
 */
struct rdsx_budget {
	atomic_t abandoned;
	spinlock_t lock; /* innermost; process context only */
	struct list_head window_queue;
	struct list_head retry_queue;
	u32 running;
	u32 reconnecting;
	unsigned long retries_paid_at;
	bool newest_next;
	u32 halvings;
	unsigned long slow_at;
	unsigned long halved_at;
	struct delayed_work tick;
};

void rdsx_budget_init(struct rdsx_budget *budget);
void rdsx_budget_destroy(struct rdsx_budget *budget);
bool rdsx_budget_take(struct rdsx_budget *budget, struct rdsx_ticket *ticket,
		      enum rdsx_attempt_kind kind, unsigned long since);
void rdsx_budget_return(struct rdsx_budget *budget, struct rdsx_ticket *ticket, bool connected);
void rdsx_budget_note_qp(struct rdsx_budget *budget, unsigned long began);
unsigned long rdsx_budget_allow_for_queue(const struct rdsx_budget *budget, unsigned long time);

#endif
