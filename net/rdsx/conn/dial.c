// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state machine of a conn. It runs as one work item, which looks at
 * everything that may have happened each time, so no event can be lost:
 *
 *   IDLE <-> WAITING -> CONNECTING --+
 *                                    +-> HELLO_WAIT -> UP
 *   (a request, in any state) ACCEPTING
 *
 * A link that fails, or is not up by its deadline, leads back to WAITING. So does
 * one that both ends agree to close because it is idle.
 */
#include <linux/random.h>

#include "conn/attempt.h"
#include "conn/dial.h"
#include "conn/forget.h"
#include "conn/orphan.h"
#include "flow/heartbeat.h"

#define RDSX_TIDY_PERIOD	HZ

static bool rdsx_dialer_is_trying(const struct rdsx_dialer *dialer)
{
	return dialer->state != RDSX_CONN_IDLE && dialer->state != RDSX_CONN_UP;
}

static bool rdsx_dialer_overdue(const struct rdsx_dialer *dialer)
{
	return rdsx_dialer_is_trying(dialer) && time_after_eq(jiffies, dialer->deadline);
}

/* Those who wait for a congested port, or watch the peer, need a link too. */
static bool rdsx_conn_wants_link(struct rdsx_conn *conn)
{
	bool wants;

	spin_lock_bh(&conn->flow.lock);
	wants = rdsx_flow_needs_link(&conn->flow);
	spin_unlock_bh(&conn->flow.lock);
	wants |= conn->dialer.connect_back || conn->dialer.lid_changed ||
		 (conn->reached && atomic_read(&conn->laddr->watchers));
	return wants && !rdsx_conn_closing(conn);
}

static void rdsx_conn_follow_link(struct rdsx_conn *conn)
{
	struct rdsx_dialer *dialer = &conn->dialer;
	struct rdsx_flow *flow = &conn->flow;

	if (rdsx_link_failure(flow->link) || rdsx_conn_closing(conn)) {
		rdsx_attempt_end(conn, RDSX_FAIL_CLOSED);
		return;
	}

	if (!dialer->short_deadline_set && READ_ONCE(flow->link->asked))
		rdsx_attempt_shorten_deadline(conn);
	if (dialer->state < RDSX_CONN_HELLO_WAIT && rdsx_link_established(flow->link))
		rdsx_attempt_established(conn);
	if (dialer->state == RDSX_CONN_HELLO_WAIT && READ_ONCE(flow->session.open) &&
	    (!flow->link->probe_len || READ_ONCE(flow->link->probed)))
		rdsx_conn_enter(conn, RDSX_CONN_UP);
	if (flow->link && rdsx_dialer_overdue(dialer))
		rdsx_attempt_end(conn, RDSX_FAIL_TIMEOUT);
	if (dialer->state == RDSX_CONN_UP && time_after_eq(jiffies, dialer->next_beat)) {
		dialer->next_beat = jiffies + msecs_to_jiffies(rdsx_beat_ms());
		rdsx_flow_beat(flow);
	}
}

/* Returns whether the conn only waits for the budget. */
static bool rdsx_conn_seek_link(struct rdsx_conn *conn)
{
	if (!rdsx_conn_wants_link(conn))
		rdsx_conn_enter(conn, RDSX_CONN_IDLE);
	else if (conn->dialer.state == RDSX_CONN_IDLE || rdsx_dialer_overdue(&conn->dialer))
		return !rdsx_attempt_connect(conn);
	return false;
}

/* When a conn that is trying for a link reports its peer down. A shorter break is not reported. */
static unsigned long rdsx_dialer_verdict_due(const struct rdsx_dialer *dialer)
{
	return dialer->down_since + rdsx_setting_jiffies(heartbeat_timeout_ms);
}

static void rdsx_conn_judge_peer(struct rdsx_conn *conn)
{
	const struct rdsx_dialer *dialer = &conn->dialer;
	enum rdsx_peer_state state = conn->reported_state;
	bool trying = rdsx_dialer_is_trying(dialer);

	if (dialer->state == RDSX_CONN_UP)
		state = RDSX_PEER_UP;
	else if (dialer->last_failure == RDSX_FAIL_SILENT ||
		 (trying && time_after_eq(jiffies, rdsx_dialer_verdict_due(dialer))))
		state = RDSX_PEER_DOWN;

	if (conn->flow.tx.peer_down != (trying && state == RDSX_PEER_DOWN))
		rdsx_flow_set_peer_down(&conn->flow, !conn->flow.tx.peer_down);
	if (state != conn->reported_state)
		rdsx_flow_tell(&conn->flow, state);
	conn->reported_state = state;
}

/* For a conn that is up: begins to close a link that has been idle, and sees that this ends. */
static void rdsx_conn_check_idle(struct rdsx_conn *conn)
{
	unsigned long allowed = rdsx_setting_jiffies(idle_timeout_ms);
	unsigned long crowded_until = READ_ONCE(conn->laddr->net->crowded_until);
	struct rdsx_dialer *dialer = &conn->dialer;
	u64 traffic = rdsx_flow_traffic(&conn->flow);

	if (READ_ONCE(conn->flow.session.close) >= RDSX_CLOSE_ASKED) {
		dialer->closing_ms += jiffies_to_msecs(RDSX_TIDY_PERIOD);
		if (dialer->closing_ms > rdsx_setting(connect_timeout_ms) + MSEC_PER_SEC)
			rdsx_link_fail(conn->flow.link, RDSX_FAIL_TIMEOUT);
		return;
	}
	dialer->closing_ms = 0;

	if (time_in_range(crowded_until, jiffies, jiffies + 60 * HZ))
		allowed = RDSX_TIDY_PERIOD;
	if (traffic != dialer->traffic) {
		dialer->traffic = traffic;
		dialer->idle_since = jiffies;
	} else if (allowed && time_after_eq(jiffies, dialer->idle_since + allowed)) {
		dialer->idle_since = jiffies;
		rdsx_flow_idle(&conn->flow);
	}
}

static void rdsx_conn_tidy(struct rdsx_conn *conn, bool closing)
{
	struct rdsx_dialer *dialer = &conn->dialer;
	struct rdsx_flow *flow = &conn->flow;

	dialer->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	rdsx_conn_expire_orphans(conn, closing);
	spin_lock_bh(&flow->lock);
	rdsx_keys_expire(&flow->keys);
	spin_unlock_bh(&flow->lock);

	if (dialer->state == RDSX_CONN_UP) {
		rdsx_conn_check_idle(conn);
		return;
	}

	rdsx_send_pool_empty(&flow->pool);
	if (dialer->state < RDSX_CONN_HELLO_WAIT &&
	    time_after(jiffies, dialer->down_since + rdsx_setting_jiffies(connect_timeout_ms))) {
		dialer->lid_changed = false;
		dialer->gave_up = true;
		rdsx_flow_give_up(flow);
	}
}

/* A conn that only waits for an absent peer, or only keeps its numbers, takes no CPU. */
static bool rdsx_conn_needs_tidying(struct rdsx_conn *conn, bool closing)
{
	if (closing || READ_ONCE(conn->flow.tx.has_orphans))
		return true;
	if (conn->dialer.state == RDSX_CONN_IDLE)
		return !conn->reached && refcount_read(&conn->users) == 1;
	return conn->reached && (!conn->dialer.gave_up || READ_ONCE(conn->flow.keys.revoked));
}

/* Brings forward the deadlines that the present settings would not have given. */
static void rdsx_dialer_apply_settings(struct rdsx_dialer *dialer)
{
	unsigned long attempt = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
	u32 delay = max(rdsx_setting(reconnect_min_delay_ms), rdsx_setting(reconnect_max_delay_ms));
	unsigned long beat = jiffies + msecs_to_jiffies(rdsx_beat_ms());
	unsigned long latest = attempt;

	if (dialer->state == RDSX_CONN_WAITING)
		latest = jiffies + msecs_to_jiffies(get_random_u32_below(delay));
	if (time_before(latest, dialer->deadline))
		dialer->deadline = latest;
	if (time_before(attempt, dialer->long_timeout_until))
		dialer->long_timeout_until = attempt;
	if (time_before(beat, dialer->next_beat))
		dialer->next_beat = beat;
	dialer->backoff_ms = min(dialer->backoff_ms, delay);
	dialer->short_deadline_set = false;
}

static void rdsx_conn_sleep(struct rdsx_conn *conn, bool closing, bool paced)
{
	struct rdsx_dialer *dialer = &conn->dialer;
	long delay = LONG_MAX;

	if (rdsx_conn_needs_tidying(conn, closing))
		delay = dialer->next_tidy - jiffies;
	if (dialer->state == RDSX_CONN_UP)
		delay = min_t(long, delay, dialer->next_beat - jiffies);
	if (rdsx_dialer_is_trying(dialer) && !paced)
		delay = min_t(long, delay, dialer->deadline - jiffies);
	if (rdsx_dialer_is_trying(dialer) && conn->reported_state != RDSX_PEER_DOWN)
		delay = min_t(long, delay, rdsx_dialer_verdict_due(dialer) - jiffies);
	if (delay != LONG_MAX)
		queue_delayed_work(rdsx_wq, &dialer->work, max(delay, 0L));
}

static void rdsx_conn_work(struct work_struct *work)
{
	struct rdsx_conn *conn = container_of(to_delayed_work(work), struct rdsx_conn, dialer.work);
	struct rdsx_dialer *dialer = &conn->dialer;
	bool offered, retime, closing, tidies, paced;
	struct rdsx_flow *flow = &conn->flow;
	struct rdsx_link *offer = NULL;

	/* The link is looked at after the request has come, so as not to judge that by old news. */
	spin_lock_bh(&flow->lock);
	offered = dialer->offer;
	retime = dialer->retime;
	dialer->retime = false;
	closing = rdsx_conn_closing(conn);
	spin_unlock_bh(&flow->lock);
	tidies = closing || time_after_eq(jiffies, dialer->next_tidy);

	if (retime)
		rdsx_dialer_apply_settings(dialer);
	if (flow->link)
		rdsx_conn_follow_link(conn);
	if (offered) {
		spin_lock_bh(&flow->lock);
		swap(offer, dialer->offer);
		spin_unlock_bh(&flow->lock);
		rdsx_attempt_answer(conn, offer);
	}
	if (tidies)
		rdsx_conn_tidy(conn, closing);
	paced = !flow->link && rdsx_conn_seek_link(conn);
	rdsx_conn_judge_peer(conn);

	if (dialer->state == RDSX_CONN_IDLE) {
		/* The poller may have failed to allocate the map, and would again. */
		rdsx_flow_shrink(flow, dialer->last_failure == RDSX_FAIL_NO_RESOURCES);
		if (tidies && (closing || !conn->reached) && rdsx_conn_expire(conn))
			return;
	}
	rdsx_conn_sleep(conn, closing, paced);
}

/* For a conn that is being made. */
void rdsx_dialer_init(struct rdsx_conn *conn)
{
	struct rdsx_dialer *dialer = &conn->dialer;

	INIT_DELAYED_WORK(&dialer->work, rdsx_conn_work);
	conn->flow.work = &dialer->work;
	dialer->ticket.work = &dialer->work;
	dialer->next_kind = RDSX_ATTEMPT_FIRST;
	dialer->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	dialer->down_since = jiffies;
	dialer->state_since = jiffies;
}

/* Hands a requested @link to the work item. On -EBUSY it is still the caller's. Does not sleep. */
int rdsx_dialer_offer(struct rdsx_conn *conn, struct rdsx_link *link)
{
	int err = -EBUSY;

	spin_lock_bh(&conn->flow.lock);
	if (!conn->dialer.offer) {
		rdsx_link_adopt(link, &rdsx_flow_upcalls, &conn->flow);
		conn->dialer.offer = link;
		rdsx_flow_kick(&conn->flow);
		err = 0;
	}
	spin_unlock_bh(&conn->flow.lock);
	return err;
}

/* A setting that deadlines come from has changed. Under the namespace's mutex. */
void rdsx_dialer_retime(struct rdsx_conn *conn)
{
	spin_lock_bh(&conn->flow.lock);
	conn->dialer.retime = true;
	spin_unlock_bh(&conn->flow.lock);
	rdsx_flow_kick(&conn->flow);
}
