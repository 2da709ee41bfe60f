// SPDX-License-Identifier: GPL-2.0-only
/*
 * The verdict on a peer. It is up once any flow is. It is down when the last flow that was up has
 * found it silent and no route answers, or when a flow has tried for a link, and none has been
 * up, for heartbeat_timeout_ms. A shorter break is not reported. A fenced peer is down at once.
 */
#include "conn/attempt.h"
#include "conn/verdict.h"

/* When a dialer that is trying for a link gives up on its own behalf. */
static unsigned long rdsx_dialer_gives_up_at(const struct rdsx_dialer *dialer)
{
	return dialer->down_since + rdsx_setting_jiffies(heartbeat_timeout_ms);
}

/* And when on that of the conn, unless another flow comes up. */
static unsigned long rdsx_dialer_verdict_due(const struct rdsx_dialer *dialer)
{
	unsigned long timeout = rdsx_setting_jiffies(heartbeat_timeout_ms);
	unsigned long up_until = READ_ONCE(dialer->conn->up_until);

	if (time_in_range(up_until, dialer->down_since, jiffies))
		return up_until + timeout;
	return rdsx_dialer_gives_up_at(dialer);
}

/* In how many jiffies rdsx_dialer_judge_peer() could find something new; LONG_MAX for never. */
long rdsx_dialer_until_verdict(const struct rdsx_dialer *dialer)
{
	const struct rdsx_conn *conn = dialer->conn;

	if (!rdsx_dialer_is_trying(dialer))
		return LONG_MAX;
	if (!dialer->flow.tx.peer_down)
		return rdsx_dialer_gives_up_at(dialer) - jiffies;
	if (READ_ONCE(conn->reported_state) != RDSX_PEER_DOWN && !rdsx_conn_is_up(conn))
		return rdsx_dialer_verdict_due(dialer) - jiffies;
	return LONG_MAX;
}

static void rdsx_conn_give_verdict(struct rdsx_dialer *dialer, enum rdsx_peer_state state)
{
	struct rdsx_conn *conn = dialer->conn;
	struct rdsx_flow *flow;

	if (state == conn->reported_state)
		return;
	WRITE_ONCE(conn->reported_state, state);
	rdsx_history_note_verdict(dialer, state);
	rdsx_flow_tell(&dialer->flow, state);
	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (flow != &dialer->flow)
			rdsx_dialer_tell(rdsx_dialer_of(flow),
					 state == RDSX_PEER_UP ? RDSX_NEWS_PEER_UP : 0);
	}
}

/*
 * Reports what a run of the work item has shown, before which the flow @was_up or not. A flow
 * without a link defers its messages even if others are up. Takes the conn's mutex.
 */
void rdsx_dialer_judge_peer(struct rdsx_dialer *dialer, bool was_up)
{
	bool trying = rdsx_dialer_is_trying(dialer), up = dialer->state == RDSX_CONN_UP, down;
	bool silent = was_up && !up && dialer->link_failure == RDSX_FAIL_SILENT &&
		      !dialer->failover.peer_answers;
	struct rdsx_conn *conn = dialer->conn;

	if (up && was_up)
		return;
	mutex_lock(&conn->mutex);
	down = !conn->flows_up &&
	       (silent || (dialer->fenced && conn->fenced) ||
		(trying && time_after_eq(jiffies, rdsx_dialer_verdict_due(dialer))));
	trying &= down || conn->reported_state == RDSX_PEER_DOWN ||
		  time_after_eq(jiffies, rdsx_dialer_gives_up_at(dialer));
	if (dialer->flow.tx.peer_down != trying)
		rdsx_flow_set_peer_down(&dialer->flow, trying);
	if (up || down)
		rdsx_conn_give_verdict(dialer, up ? RDSX_PEER_UP : RDSX_PEER_DOWN);
	mutex_unlock(&conn->mutex);
}
