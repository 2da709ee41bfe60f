/* SPDX-License-Identifier: GPL-2.0-only */
/* Making, answering and ending a flow's links. For its work item, in dial.c. */
#ifndef _RDSX_CONN_ATTEMPT_H
#define _RDSX_CONN_ATTEMPT_H

#include "conn/conn.h"

void rdsx_dialer_enter(struct rdsx_dialer *dialer, enum rdsx_conn_state state);
bool rdsx_attempt_connect(struct rdsx_dialer *dialer);
void rdsx_attempt_answer(struct rdsx_dialer *dialer, struct rdsx_link *offer);
void rdsx_attempt_shorten_deadline(struct rdsx_dialer *dialer);
void rdsx_attempt_established(struct rdsx_dialer *dialer);
void rdsx_attempt_end(struct rdsx_dialer *dialer, enum rdsx_failure why);

static inline bool rdsx_dialer_is_trying(const struct rdsx_dialer *dialer)
{
	return dialer->state != RDSX_CONN_IDLE && dialer->state != RDSX_CONN_UP;
}

/* Leaves @news for the work item of @dialer, and runs that. Takes its flow's lock. */
static inline void rdsx_dialer_tell(struct rdsx_dialer *dialer, enum rdsx_dialer_news news)
{
	spin_lock_bh(&dialer->flow.lock);
	dialer->news |= news;
	rdsx_flow_kick(&dialer->flow);
	spin_unlock_bh(&dialer->flow.lock);
}

/* Whether the conn is to have no link ever again. */
static inline bool rdsx_conn_closing(const struct rdsx_conn *conn)
{
	return READ_ONCE(conn->laddr->net->closing) || READ_ONCE(conn->evicted);
}

#endif
