// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state machine of a dialer. It runs as one work item, which looks at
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
#include "conn/failover.h"
#include "conn/fence.h"
#include "conn/forget.h"
#include "conn/orphan.h"
#include "conn/spread.h"
#include "conn/verdict.h"
#include "flow/heartbeat.h"

static bool rdsx_dialer_overdue(const struct rdsx_dialer *dialer)
{
	return rdsx_dialer_is_trying(dialer) && time_after_eq(jiffies, dialer->deadline);
}

/* Those who wait for a congested port, or watch the peer, need a link too. */
static bool rdsx_dialer_wants_link(struct rdsx_dialer *dialer)
{
	bool wants;

	spin_lock_bh(&dialer->flow.lock);
	wants = rdsx_flow_needs_link(&dialer->flow);
	spin_unlock_bh(&dialer->flow.lock);
	wants |= dialer->connect_back || dialer->must_ask || dialer->lid_changed ||
		 dialer->failover.failing_over ||
		 (rdsx_flow_watched(&dialer->flow) &&
		  (READ_ONCE(dialer->conn->reached) || atomic_read(&dialer->flow.set->watchers)));
	return wants && !rdsx_conn_closing(dialer->conn);
}

static void rdsx_dialer_follow_link(struct rdsx_dialer *dialer)
{
	struct rdsx_flow *flow = &dialer->flow;

	if (rdsx_link_failure(flow->link) || rdsx_conn_closing(dialer->conn)) {
		rdsx_attempt_end(dialer, RDSX_FAIL_CLOSED);
		return;
	}

	if (!dialer->short_deadline_set && READ_ONCE(flow->link->asked))
		rdsx_attempt_shorten_deadline(dialer);
	if (dialer->state < RDSX_CONN_HELLO_WAIT && rdsx_link_established(flow->link))
		rdsx_attempt_established(dialer);
	if (READ_ONCE(flow->session.paused)) {
		rdsx_conn_spread(dialer->conn);
		rdsx_flow_resume(flow);
	}
	if (dialer->state == RDSX_CONN_HELLO_WAIT && READ_ONCE(flow->session.open) &&
	    (!flow->link->probe_len || READ_ONCE(flow->link->probed))) {
		rdsx_dialer_enter(dialer, RDSX_CONN_UP);
		rdsx_failover_link_up(dialer);
	}
	if (flow->link)
		rdsx_failover_follow_link(dialer);
	if (flow->link && rdsx_dialer_overdue(dialer))
		rdsx_attempt_end(dialer, RDSX_FAIL_TIMEOUT);
	if (dialer->state == RDSX_CONN_UP && time_after_eq(jiffies, dialer->next_beat)) {
		dialer->next_beat = jiffies + msecs_to_jiffies(rdsx_beat_ms());
		rdsx_flow_beat(flow);
	}
}

/* Waits as for a peer that is down, but makes no attempt. Returns true. */
static bool rdsx_dialer_await_unfence(struct rdsx_dialer *dialer)
{
	rdsx_budget_return(&dialer->conn->laddr->net->budget, &dialer->ticket, false);
	if (dialer->state == RDSX_CONN_IDLE)
		rdsx_dialer_enter(dialer, RDSX_CONN_WAITING);
	return true;
}

/* Returns whether the dialer only waits for the budget, or for a fence to be lifted. */
static bool rdsx_dialer_seek_link(struct rdsx_dialer *dialer)
{
	/* The peer knows only of the first flow, which takes this one's sockets. */
	bool unknown = dialer->flow.index && !READ_ONCE(dialer->flow.set->peer.flows);

	if (unknown) {
		rdsx_flow_abandon(&dialer->flow);
		rdsx_conn_spread(dialer->conn);
	}
	if (unknown || !rdsx_dialer_wants_link(dialer))
		rdsx_dialer_enter(dialer, RDSX_CONN_IDLE);
	else if (dialer->fenced)
		return rdsx_dialer_await_unfence(dialer);
	else if (dialer->state == RDSX_CONN_IDLE || rdsx_dialer_overdue(dialer))
		return !rdsx_attempt_connect(dialer);
	return false;
}

/* For a dialer that is up: begins to close a link that has been idle, and sees that this ends. */
static void rdsx_dialer_check_idle(struct rdsx_dialer *dialer)
{
	unsigned long allowed = rdsx_setting_jiffies(idle_timeout_ms);
	unsigned long crowded_until = READ_ONCE(dialer->conn->laddr->net->crowded_until);
	u64 traffic = rdsx_flow_traffic(&dialer->flow);

	if (READ_ONCE(dialer->flow.session.close) >= RDSX_CLOSE_ASKED) {
		dialer->closing_ms += jiffies_to_msecs(RDSX_TIDY_PERIOD);
		if (dialer->closing_ms > rdsx_setting(connect_timeout_ms) + MSEC_PER_SEC)
			rdsx_link_fail(dialer->flow.link, RDSX_FAIL_TIMEOUT);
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
		rdsx_flow_idle(&dialer->flow);
	}
}

static void rdsx_dialer_tidy(struct rdsx_dialer *dialer, bool closing)
{
	unsigned long give_up_at = dialer->down_since + rdsx_setting_jiffies(connect_timeout_ms);
	struct rdsx_flow *flow = &dialer->flow;

	dialer->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	rdsx_flow_expire_orphans(flow, closing);
	local_bh_disable();
	rdsx_keys_expire(&flow->set->keys);
	local_bh_enable();

	if (dialer->state == RDSX_CONN_UP) {
		rdsx_dialer_check_idle(dialer);
		return;
	}

	rdsx_send_pool_empty(&flow->pool);
	/* A closing flow gets no link, so nothing else would clear the peer's congestion map. */
	if (dialer->state < RDSX_CONN_HELLO_WAIT && (closing || time_after(jiffies, give_up_at))) {
		dialer->lid_changed = false;
		/* Not during an attempt, whose request has said so. */
		dialer->failover.failing_over &= !!flow->link;
		dialer->gave_up = true;
		rdsx_flow_give_up(flow);
	}
}

/* A flow that only waits for an absent peer, or only keeps its numbers, takes no CPU. */
static bool rdsx_dialer_needs_tidying(struct rdsx_dialer *dialer, bool closing)
{
	bool reached = READ_ONCE(dialer->conn->reached);

	if (closing || READ_ONCE(dialer->flow.tx.has_orphans))
		return true;
	if (dialer->state == RDSX_CONN_IDLE)
		return !dialer->flow.index && !reached && refcount_read(&dialer->conn->users) == 1;
	return reached && (!dialer->gave_up || rdsx_keys_any_revoked(&dialer->conn->flows.keys));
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

static void rdsx_dialer_sleep(struct rdsx_dialer *dialer, bool closing, bool paced)
{
	long delay = LONG_MAX;

	if (rdsx_dialer_needs_tidying(dialer, closing))
		delay = dialer->next_tidy - jiffies;
	if (dialer->state == RDSX_CONN_UP)
		delay = min_t(long, delay, dialer->next_beat - jiffies);
	if (rdsx_dialer_is_trying(dialer) && !paced)
		delay = min_t(long, delay, dialer->deadline - jiffies);
	delay = min3(delay, rdsx_dialer_until_verdict(dialer), rdsx_failover_until_doubt(dialer));
	if (delay != LONG_MAX)
		queue_delayed_work(rdsx_wq, &dialer->work, max(delay, 0L));
}

static void rdsx_dialer_take_news(struct rdsx_dialer *dialer, u8 news)
{
	if (news & RDSX_NEWS_SETTINGS)
		rdsx_dialer_apply_settings(dialer);
	if (news & (RDSX_NEWS_SETTINGS | RDSX_NEWS_RAILS))
		rdsx_failover_refresh(dialer);
	if (dialer->state == RDSX_CONN_WAITING &&
	    ((news & RDSX_NEWS_PEER_UP) ||
	     ((news & RDSX_NEWS_ROUTES) && rdsx_failover_has_new_route(dialer)))) {
		rdsx_budget_return(&dialer->conn->laddr->net->budget, &dialer->ticket, false);
		dialer->next_kind = RDSX_ATTEMPT_RECONNECT;
		dialer->backoff_ms = 0;
		dialer->deadline = jiffies;
	}
	/* A link to the peer's last life ends as soon as it is used. */
	if ((news & RDSX_NEWS_REJECTED) && dialer->state == RDSX_CONN_UP)
		rdsx_flow_nudge(&dialer->flow);
	else if (news & RDSX_NEWS_REJECTED)
		dialer->must_ask = !dialer->flow.link;
}

/* For a dialer that is idle. Returns true if the conn has been freed. */
static bool rdsx_dialer_rest(struct rdsx_dialer *dialer, bool tidies, bool closing)
{
	struct rdsx_conn *conn = dialer->conn;

	/* The poller may have failed to allocate the map, and would again. */
	rdsx_flow_shrink(&dialer->flow, dialer->link_failure == RDSX_FAIL_NO_RESOURCES);
	mutex_lock(&conn->mutex);
	if (rdsx_conn_is_idle(conn)) {
		rdsx_keys_forget(&conn->flows.keys);
		/* The peer may now die unseen. */
		if (conn->reported_state == RDSX_PEER_UP)
			WRITE_ONCE(conn->reported_state, RDSX_PEER_UNKNOWN);
	}
	mutex_unlock(&conn->mutex);

	return !dialer->flow.index && tidies && (closing || !READ_ONCE(conn->reached)) &&
	       rdsx_conn_expire(conn);
}

/* The work item of a dialer. That of a conn's first flow also frees the conn. */
void rdsx_dialer_work(struct work_struct *work)
{
	struct rdsx_dialer *dialer = container_of(to_delayed_work(work), struct rdsx_dialer, work);
	bool offered, closing, tidies, paced, was_up = dialer->state == RDSX_CONN_UP;
	struct rdsx_flow *flow = &dialer->flow;
	struct rdsx_link *offer = NULL;
	u8 news = 0;

	/* The link is looked at after the request has come, so as not to judge that by old news. */
	spin_lock_bh(&flow->lock);
	dialer->running = true;
	offered = dialer->offer;
	swap(news, dialer->news);
	closing = rdsx_conn_closing(dialer->conn);
	spin_unlock_bh(&flow->lock);
	tidies = closing || time_after_eq(jiffies, dialer->next_tidy);

	if (news)
		rdsx_dialer_take_news(dialer, news);
	rdsx_dialer_obey_fence(dialer);
	if (flow->link)
		rdsx_dialer_follow_link(dialer);
	if (offered) {
		spin_lock_bh(&flow->lock);
		swap(offer, dialer->offer);
		spin_unlock_bh(&flow->lock);
		rdsx_attempt_answer(dialer, offer);
	}
	if (tidies)
		rdsx_dialer_tidy(dialer, closing);
	paced = !flow->link && rdsx_dialer_seek_link(dialer);
	rdsx_dialer_judge_peer(dialer, was_up);

	if (dialer->state == RDSX_CONN_IDLE && rdsx_dialer_rest(dialer, tidies, closing))
		return;
	rdsx_dialer_sleep(dialer, closing, paced);

	spin_lock_bh(&flow->lock);
	dialer->running = false;
	if (flow->index && dialer->state == RDSX_CONN_IDLE && rdsx_conn_closing(dialer->conn))
		rdsx_flow_kick(&dialer->conn->first.flow);
	spin_unlock_bh(&flow->lock);
}

/* Hands a requested @link to the work item. On -EBUSY it is still the caller's. Does not sleep. */
int rdsx_dialer_offer(struct rdsx_dialer *dialer, struct rdsx_link *link)
{
	int err = -EBUSY;

	spin_lock_bh(&dialer->flow.lock);
	if (!dialer->offer) {
		rdsx_link_adopt(link, &rdsx_flow_upcalls, &dialer->flow);
		dialer->offer = link;
		rdsx_flow_kick(&dialer->flow);
		err = 0;
	}
	spin_unlock_bh(&dialer->flow.lock);
	return err;
}
