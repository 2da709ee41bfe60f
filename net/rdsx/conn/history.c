// SPDX-License-Identifier: GPL-2.0-only
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ratelimit.h>

#include "conn/inspect.h"

static DEFINE_RATELIMIT_STATE(rdsx_loss_limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

/* Repeats share a record, so that retries do not push out the failure that began the outage. */
static void rdsx_failures_add(struct rdsx_failure_record *records, enum rdsx_failure why,
			      bool was_up)
{
	ktime_t now = ktime_get_real();
	int i;

	for (i = 0; i < RDSX_HISTORY_FAILURES && records[i].count && !records[i].over; i++) {
		if (records[i].reason == why && records[i].was_up == was_up) {
			records[i].last = now;
			records[i].count += records[i].count < U32_MAX;
			return;
		}
	}
	memmove(records + 1, records, (RDSX_HISTORY_FAILURES - 1) * sizeof(*records));
	records[0] = (struct rdsx_failure_record){ now, now, 1, why, was_up };
}

/*
 * For the work item of @dialer, whose link has ended or could not be made, and whose state has yet
 * to change. Without memory the failure gets no record. Takes the conn's mutex.
 */
void rdsx_history_note_failure(struct rdsx_dialer *dialer)
{
	bool was_up = dialer->state == RDSX_CONN_UP;
	enum rdsx_failure why = dialer->last_failure;
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_history *history = &conn->history;

	if (why == RDSX_FAIL_IDLE || (why == RDSX_FAIL_REPLACED && !was_up))
		return;
	mutex_lock(&conn->mutex);
	if (was_up)
		history->cause = why;
	if (!history->failures)
		history->failures = kcalloc(RDSX_HISTORY_FAILURES, sizeof(*history->failures),
					    GFP_KERNEL | __GFP_NOWARN);
	if (history->failures)
		rdsx_failures_add(history->failures, why, was_up);
	mutex_unlock(&conn->mutex);
}

/* For the work item of @dialer, which has entered another state. Takes the conn's mutex. */
void rdsx_history_note_state(struct rdsx_dialer *dialer, bool link_ended)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_conn_event event = {
		.command = RDSX_CMD_FLOW_NTF,
		.net = conn->laddr->net,
		.name = &conn->name,
		.flow = &dialer->flow.index,
		.state = rdsx_conn_state_name(dialer->state),
		.reason = link_ended ? rdsx_failure_name(dialer->last_failure) : NULL,
	};
	int i;

	rdsx_event_raise(&event);
	if (dialer->state != RDSX_CONN_UP)
		return;
	mutex_lock(&conn->mutex);
	conn->history.cause = RDSX_FAIL_NONE;
	for (i = 0; conn->history.failures && i < RDSX_HISTORY_FAILURES; i++)
		conn->history.failures[i].over = true;
	mutex_unlock(&conn->mutex);
}

/* Why the peer was lost: what ended the last link, which the attempts since then would hide. */
static enum rdsx_failure rdsx_history_cause(const struct rdsx_dialer *dialer)
{
	if (dialer->fenced)
		return RDSX_FAIL_FENCED;
	return dialer->conn->history.cause ?: dialer->last_failure;
}

/*
 * Logs the loss of a peer that was once reached; any user can send to one that never was. A return
 * is logged if the loss was, so one limit serves both. For the work item, under the conn's mutex.
 */
void rdsx_history_note_verdict(struct rdsx_dialer *dialer, enum rdsx_peer_state state)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_history *history = &conn->history;
	union rdsx_sockaddr local, peer;

	lockdep_assert_held(&conn->mutex);
	rdsx_addr_to_sockaddr(&(struct rdsx_addr){ conn->name.local }, 0, &local);
	rdsx_addr_to_sockaddr(&(struct rdsx_addr){ conn->name.peer }, 0, &peer);
	if (state == RDSX_PEER_UP && history->loss_logged) {
		pr_info("peer %pISc is back after %lu s (local %pISc, TOS %u)\n", &peer,
			(jiffies - history->lost_at) / HZ, &local, conn->name.tos);
		history->loss_logged = false;
	} else if (state == RDSX_PEER_DOWN && READ_ONCE(conn->reached) &&
		   __ratelimit(&rdsx_loss_limit)) {
		pr_warn("peer %pISc is down: %s (local %pISc, TOS %u)\n", &peer,
			rdsx_failure_name(rdsx_history_cause(dialer)), &local, conn->name.tos);
		history->lost_at = dialer->fenced ? jiffies : dialer->down_since;
		history->loss_logged = true;
	}
}
