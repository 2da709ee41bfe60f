/* SPDX-License-Identifier: GPL-2.0-only */
/* Making, answering and ending a conn's links. For its work item, in dial.c. */
#ifndef _RDSX_CONN_ATTEMPT_H
#define _RDSX_CONN_ATTEMPT_H

#include "conn/conn.h"

void rdsx_conn_enter(struct rdsx_conn *conn, enum rdsx_conn_state state);
bool rdsx_attempt_connect(struct rdsx_conn *conn);
void rdsx_attempt_answer(struct rdsx_conn *conn, struct rdsx_link *offer);
void rdsx_attempt_shorten_deadline(struct rdsx_conn *conn);
void rdsx_attempt_established(struct rdsx_conn *conn);
void rdsx_attempt_end(struct rdsx_conn *conn, enum rdsx_failure why);

/* Whether the conn is to have no link ever again. */
static inline bool rdsx_conn_closing(const struct rdsx_conn *conn)
{
	return READ_ONCE(conn->laddr->net->closing) || READ_ONCE(conn->evicted);
}

#endif
