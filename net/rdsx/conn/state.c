// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state machine of a conn. It runs as one work item, which looks at
 * everything that may have happened each time, so no event can be lost:
 *
 *   IDLE <-> WAITING -> CONNECTING --+
 *                                    +-> HELLO_WAIT -> UP
 *   (a request, in any state) ACCEPTING
 *
 * A link that fails, or is not up by its deadline, leads back to WAITING.
 */
#include <linux/random.h>
#include <trace/events/rdsx.h>

#include "conn/conn.h"

#define RDSX_TIDY_PERIOD	HZ
/* Under traffic, buffers are given back only every this many periods. */
#define RDSX_BUSY_TIDIES	16
/* However many of a user's peers have never answered, attempts end up about this far apart. */
#define RDSX_ABSENT_SPACING_MS	100
/* And only so many run at once, since each may hold a QP. */
#define RDSX_ABSENT_ATTEMPTS	64
/* A conn makes no attempt while the driver has yet to end this many that it has given up. */
#define RDSX_ABANDONED_MAX	3
#define RDSX_PROBE_TIME		(HZ / 2)

static void rdsx_conn_link_changed(struct rdsx_link *link)
{
	rdsx_conn_kick(link->owner);
}

static const struct rdsx_link_upcalls rdsx_conn_upcalls = {
	.changed	= rdsx_conn_link_changed,
	.received	= rdsx_rx_frame,
	.polled		= rdsx_rx_polled,
};

static struct rdsx_absentees *rdsx_conn_absentees(const struct rdsx_conn *conn)
{
	return conn->user ? &conn->user->absent : &conn->laddr->node->absent;
}

/* Adds the conn, as it now is, to its user's counts; or with -1 takes it out. */
static void rdsx_conn_count_absent(const struct rdsx_conn *conn, int sign)
{
	if (conn->reached || conn->state == RDSX_CONN_IDLE)
		return;
	atomic_add(sign, &rdsx_conn_absentees(conn)->conns);
	if (conn->state == RDSX_CONN_CONNECTING)
		atomic_add(sign, &rdsx_conn_absentees(conn)->attempts);
}

/* Returns when to try again. The delay counts from the start of the last attempt. */
static unsigned long rdsx_conn_back_off(struct rdsx_conn *conn)
{
	u32 least = rdsx_setting(reconnect_min_delay_ms);
	u32 most = max(least, rdsx_setting(reconnect_max_delay_ms));
	u32 delay = conn->backoff_ms ? get_random_u32_below(conn->backoff_ms) : 0;
	u32 crowd = atomic_read(&rdsx_conn_absentees(conn)->conns) * RDSX_ABSENT_SPACING_MS;

	conn->backoff_ms = clamp(conn->backoff_ms * 2, least, most);
	crowd = min_t(u64, crowd, 4 * jiffies64_to_msecs(jiffies - conn->down_since));
	if (!conn->reached && crowd > most)
		return jiffies + msecs_to_jiffies(crowd - get_random_u32_below(crowd / 2));
	return conn->attempt_began + msecs_to_jiffies(delay);
}

/* The only place where the state changes. */
static void rdsx_conn_enter(struct rdsx_conn *conn, enum rdsx_conn_state state)
{
	rdsx_conn_count_absent(conn, -1);
	if (conn->state == RDSX_CONN_UP || conn->state == RDSX_CONN_IDLE) {
		WRITE_ONCE(conn->down_since, jiffies);
		smp_wmb(); /* pairs with rdsx_conn_gone() */
		conn->attempt_began = jiffies;
		conn->long_timeout_until = jiffies;
	}
	switch (state) {
	case RDSX_CONN_WAITING:
		conn->deadline = rdsx_conn_back_off(conn);
		break;
	case RDSX_CONN_CONNECTING:
	case RDSX_CONN_ACCEPTING:
		conn->outgoing = state == RDSX_CONN_CONNECTING;
		conn->short_deadline_set = false;
		conn->attempt_began = jiffies;
		conn->deadline = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
		break;
	case RDSX_CONN_HELLO_WAIT:
		WRITE_ONCE(conn->reached, true);
		break;
	case RDSX_CONN_UP:
		conn->moved = false;
		conn->next_beat = jiffies;
		WRITE_ONCE(conn->links, conn->links + 1);
		rdsx_count(conn_established);
		break;
	case RDSX_CONN_IDLE:
		break;
	}
	if (state != conn->state) {
		trace_rdsx_conn_state(&conn->name, rdsx_conn_state_name(state));
		WRITE_ONCE(conn->state_since, jiffies);
	}
	WRITE_ONCE(conn->state, state);
	rdsx_conn_count_absent(conn, 1);
}

/* The peer has shown that it hears us, so if it is slow that is not for a lost packet. */
static void rdsx_conn_be_patient(struct rdsx_conn *conn)
{
	conn->long_timeout_until = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
}

/* Our request has left. rdma_cm would wait seconds before it repeated a packet. */
static void rdsx_conn_hurry(struct rdsx_conn *conn)
{
	unsigned long time = rdsx_setting_jiffies(handshake_timeout_ms);
	unsigned long soon = jiffies + time - get_random_u32_below(time / 4 + 1);

	conn->short_deadline_set = true;
	if (time_after_eq(jiffies, conn->long_timeout_until) && time_before(soon, conn->deadline))
		conn->deadline = soon;
}

static bool rdsx_conn_has_deadline(const struct rdsx_conn *conn)
{
	return conn->state != RDSX_CONN_IDLE && conn->state != RDSX_CONN_UP;
}

static bool rdsx_conn_overdue(const struct rdsx_conn *conn)
{
	return rdsx_conn_has_deadline(conn) && time_after_eq(jiffies, conn->deadline);
}

struct rdsx_abandoned {
	struct work_struct work;
	struct rdsx_link *link;
};

static void rdsx_conn_close_abandoned(struct work_struct *work)
{
	struct rdsx_link *link = container_of(work, struct rdsx_abandoned, work)->link;
	struct rdsx_conn *conn = link->owner;

	kfree(container_of(work, struct rdsx_abandoned, work));
	link->ops->close(link);

	/* The lock keeps rdsx_conn_expire() out until the work is queued. */
	spin_lock_bh(&conn->lock);
	WRITE_ONCE(conn->abandoned, conn->abandoned - 1);
	rdsx_conn_kick(conn);
	spin_unlock_bh(&conn->lock);
}

/*
 * Returns the epilogue of @link. An attempt that cannot be cancelled may take minutes to close.
 * It has carried nothing of the conn's, so it is left to another workqueue.
 */
static u32 rdsx_conn_close_link(struct rdsx_conn *conn, struct rdsx_link *link)
{
	struct rdsx_abandoned *abandoned;

	if (!conn->outgoing || conn->state >= RDSX_CONN_HELLO_WAIT ||
	    !rdsx_link_has(link, RDSX_LINK_NO_CANCEL))
		return link->ops->close(link);

	abandoned = kmalloc(sizeof(*abandoned), GFP_KERNEL | __GFP_NOFAIL);
	abandoned->link = link;
	INIT_WORK(&abandoned->work, rdsx_conn_close_abandoned);
	spin_lock_bh(&conn->lock);
	WRITE_ONCE(conn->abandoned, conn->abandoned + 1);
	spin_unlock_bh(&conn->lock);
	queue_work(rdsx_close_wq, &abandoned->work);
	return 0;
}

/* Whether the link has been established for a while, and its first long packet has not arrived. */
static bool rdsx_conn_probe_lost(const struct rdsx_conn *conn)
{
	const struct rdsx_link *link = conn->link;

	return conn->state == RDSX_CONN_HELLO_WAIT && link->probe_len && link->frames &&
	       !READ_ONCE(link->probed) && time_after(jiffies, conn->state_since + RDSX_PROBE_TIME);
}

/* Closes the link, and puts back whatever it may not have delivered. */
static void rdsx_conn_drop_link(struct rdsx_conn *conn, enum rdsx_failure why)
{
	struct rdsx_link *link = conn->link;
	LIST_HEAD(done);
	bool fruitful, challenged;

	spin_lock_bh(&conn->lock);
	WRITE_ONCE(conn->tx.session.link, NULL);
	challenged = conn->tx.session.challenged;
	spin_unlock_bh(&conn->lock);

	rdsx_link_fail(link, why);
	why = rdsx_link_failure(link);
	/* Attempts that only met the peer's own say nothing about the path. */
	if (why != RDSX_FAIL_REJECTED && why != RDSX_FAIL_REPLACED)
		conn->small_packets = false;
	conn->small_packets |= rdsx_conn_probe_lost(conn);
	rdsx_rx_link_down(conn, rdsx_conn_close_link(conn, link));
	conn->link = NULL;

	spin_lock_bh(&conn->lock);
	rdsx_queue_rewind(conn, &done);
	fruitful = conn->tx.progressed || time_after(jiffies, conn->attempt_began + HZ);
	conn->tx.progressed = false;
	conn->tx.session = (struct rdsx_tx_session){};
	spin_unlock_bh(&conn->lock);
	rdsx_queue_finish(conn, &done);

	if (why == RDSX_FAIL_NO_RESOURCES && conn->state >= RDSX_CONN_HELLO_WAIT)
		rdsx_peer_map_provide(conn);
	WRITE_ONCE(conn->last_failure, why);
	trace_rdsx_link_end(&conn->name, rdsx_failure_name(why));
	if (conn->state != RDSX_CONN_UP) {
		rdsx_count(conn_attempt_failed);
		if (why == RDSX_FAIL_REJECTED || conn->state == RDSX_CONN_HELLO_WAIT)
			rdsx_conn_be_patient(conn);
		/* The peer may have given up on us too soon. Our request says that we heard it. */
		conn->connect_back = !conn->outgoing;
		if (why == RDSX_FAIL_PATH_CHANGED)
			conn->backoff_ms = 0;
	} else {
		rdsx_count(conn_reset);
		conn->moved = why == RDSX_FAIL_PATH_CHANGED;
		conn->connect_back = challenged;
		/* Retry at once, unless the next link is likely to end the same way. */
		if (fruitful && why != RDSX_FAIL_BAD_FRAME && why != RDSX_FAIL_OVERRUN &&
		    why != RDSX_FAIL_NO_RESOURCES)
			conn->backoff_ms = 0;
	}
	rdsx_conn_enter(conn, RDSX_CONN_WAITING);
}

static struct rdsx_cm_data rdsx_conn_cm_data(const struct rdsx_conn *conn, u16 version,
					     bool marked, bool deep_rings)
{
	struct rdsx_cm_params ours = {
		.from = conn->name.local,
		.to = conn->name.peer,
		.version = version,
		.tos = conn->name.tos,
		.marked = marked,
		.connects_back = marked && conn->connect_back,
	};
	struct rdsx_cm_data cm_data = {
		.deep_rings = deep_rings,
		.small_frames = !deep_rings && conn->last_failure == RDSX_FAIL_NO_RESOURCES,
		.small_packets = conn->small_packets,
		.peer = conn->id,
	};

	rdsx_cm_data_encode(&cm_data, &ours);
	return cm_data;
}

/* One that is too short reads as unmarked. */
static struct rdsx_cm_params rdsx_conn_their_cm_data(const struct rdsx_conn *conn,
						     const struct rdsx_link *link)
{
	struct rdsx_cm_params theirs = {};

	rdsx_cm_data_decode(&theirs, &link->cm_data, ipv6_addr_v4mapped(&conn->name.local));
	return theirs;
}

static void rdsx_conn_connect(struct rdsx_conn *conn)
{
	struct rdsx_node *node = conn->laddr->node;
	/* The rings are made before the peer says what it is. Either size works with both. */
	bool legacy = conn->reached ? !conn->tuned : READ_ONCE(node->met_legacy);
	struct rdsx_cm_data request;

	request = rdsx_conn_cm_data(conn, RDSX_VERSION_PROPOSED, true, legacy);
	conn->connect_back = false;
	conn->attempt_began = jiffies;
	if (READ_ONCE(conn->abandoned) < RDSX_ABANDONED_MAX &&
	    (conn->reached ||
	     atomic_read(&rdsx_conn_absentees(conn)->attempts) < RDSX_ABSENT_ATTEMPTS))
		conn->link = node->transport->connect(node->transport, &conn->name, &request,
						      &rdsx_conn_upcalls, conn);
	rdsx_conn_enter(conn, conn->link ? RDSX_CONN_CONNECTING : RDSX_CONN_WAITING);
}

/*
 * Whether a request of ours is out. If not, none will leave any more: two iWARP ends that each
 * yielded to the other's would wait for each other until the driver gave up.
 */
static bool rdsx_conn_raced(struct rdsx_conn *conn)
{
	if (!conn->link || !conn->outgoing || conn->state == RDSX_CONN_UP)
		return false;
	if (!READ_ONCE(conn->link->asked)) {
		rdsx_link_fail(conn->link, RDSX_FAIL_REPLACED);
		smp_mb(); /* pairs with rdsx_qp_dial() */
	}
	return READ_ONCE(conn->link->asked);
}

/*
 * Where attempts cannot be cancelled, a request may be one that the peer gave up long ago. So the
 * first that would replace a live link is refused, and the link is tried: returns true. If the peer
 * has lost that link it now ends and we call back, or else stays silent until the next request.
 */
static bool rdsx_conn_challenge(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	bool first;

	if (conn->state != RDSX_CONN_UP || !rdsx_link_has(conn->link, RDSX_LINK_NO_CANCEL))
		return false;

	spin_lock_bh(&conn->lock);
	first = !session->challenged;
	if (first) {
		session->challenged = true;
		session->beat_due = true;
		session->ack_due = true;
		rdsx_tx_run(conn);
		rdsx_count(conn_refused_while_closing);
	}
	spin_unlock_bh(&conn->lock);
	return first;
}

/*
 * An in-tree peer never yields, so we do. Between two of us the lower address
 * wins, if its request has left: until then it may be waiting for a route. If it
 * is not a race but the peer has lost our link, we soon hear so.
 */
static void rdsx_conn_answer(struct rdsx_conn *conn, struct rdsx_link *offer)
{
	struct rdsx_cm_params request = rdsx_conn_their_cm_data(conn, offer);
	bool raced = !rdsx_link_failure(offer) && rdsx_conn_raced(conn);
	struct rdsx_cm_data answer;

	if (raced)
		rdsx_count(ib_connect_raced);
	if (conn->state != RDSX_CONN_UP && (request.connects_back || !request.marked))
		rdsx_conn_be_patient(conn);
	if (rdsx_link_failure(offer) || READ_ONCE(conn->laddr->node->closing) ||
	    (raced && request.marked && ipv6_addr_cmp(&conn->name.local, &conn->name.peer) < 0) ||
	    rdsx_conn_challenge(conn)) {
		offer->ops->close(offer);
		return;
	}

	if (conn->state == RDSX_CONN_UP)
		rdsx_count(ib_listen_closed_stale);
	if (conn->link)
		rdsx_conn_drop_link(conn, RDSX_FAIL_REPLACED);
	conn->connect_back = false;
	conn->link = offer;
	rdsx_conn_enter(conn, RDSX_CONN_ACCEPTING);
	answer = rdsx_conn_cm_data(conn, rdsx_cm_version_to_accept(&request), request.marked,
				   !request.marked);
	offer->ops->accept(offer, &answer);
}

/* Hands a requested link to the work. On failure the link is still the caller's. */
int rdsx_conn_offer(struct rdsx_conn *conn, struct rdsx_link *link)
{
	int err = -EBUSY;

	spin_lock_bh(&conn->lock);
	if (!conn->offer) {
		rdsx_link_adopt(link, &rdsx_conn_upcalls, conn);
		conn->offer = link;
		rdsx_conn_kick(conn);
		err = 0;
	}
	spin_unlock_bh(&conn->lock);
	return err;
}

/*
 * Learns who is at the other end of the new link, and opens it for datagrams.
 * If it is somebody new, what the old peer may have delivered must not be sent
 * again, and its numbers mean nothing any more. Returns whether it is.
 */
bool rdsx_conn_meet(struct rdsx_conn *conn, u64 incarnation, struct list_head *done)
{
	bool restarted = conn->met && conn->peer_incarnation != incarnation;

	lockdep_assert_held(&conn->lock);
	if (restarted) {
		rdsx_queue_lose_begun(conn, true, done);
		rdsx_keys_forget(&conn->keys);
		conn->rx.seen = (struct rdsx_rx_mark){};
		conn->rx.kept = conn->rx.seen;
	}
	conn->epoch += restarted || !conn->met;
	conn->met = true;
	conn->peer_incarnation = incarnation;
	conn->tx.session.open = true;
	conn->tx.session.map_due = true;
	return restarted;
}

static void rdsx_conn_use_link(struct rdsx_conn *conn)
{
	struct rdsx_tx_session *session = &conn->tx.session;
	struct rdsx_link *link = conn->link;
	bool restarted = false;
	LIST_HEAD(done);

	WRITE_ONCE(conn->tuned, rdsx_conn_their_cm_data(conn, link).marked);
	if (rdsx_link_has(link, RDSX_LINK_NEEDS_CREDITS) && !conn->tuned) {
		rdsx_conn_drop_link(conn, RDSX_FAIL_REJECTED);
		return;
	}
	if (!conn->tuned)
		WRITE_ONCE(conn->laddr->node->met_legacy, true);
	rdsx_rx_link_up(conn);

	spin_lock_bh(&conn->lock);
	rdsx_credits_init(&session->credits);
	session->max_frame = RDSX_BUF_SIZE;
	session->heard = true;
	session->hello_due = conn->tuned && conn->outgoing;
	if (!conn->tuned) {
		restarted = rdsx_conn_meet(conn, 0, &done);
		session->sync_due = !rdsx_stage_first(conn, RDSX_RESEND);
	}
	WRITE_ONCE(session->link, link);
	smp_mb(); /* pairs with rdsx_laddr_announce() */
	spin_unlock_bh(&conn->lock);
	if (restarted)
		rdsx_conn_tell(conn, RDSX_PEER_RESTARTED);
	rdsx_queue_finish(conn, &done);

	rdsx_conn_enter(conn, RDSX_CONN_HELLO_WAIT);
	link->ops->start(link);
}

/* Those who wait for a congested port, or for news of the peer, need a link too. */
static bool rdsx_conn_wants_link(struct rdsx_conn *conn)
{
	bool wants;

	spin_lock_bh(&conn->lock);
	wants = !rdsx_queue_empty(conn) || conn->congested_words;
	spin_unlock_bh(&conn->lock);
	wants |= conn->connect_back || conn->moved ||
		 (conn->reached && atomic_read(&conn->laddr->watchers));
	return wants && !READ_ONCE(conn->laddr->node->closing);
}

static void rdsx_conn_follow_link(struct rdsx_conn *conn)
{
	if (rdsx_link_failure(conn->link) || READ_ONCE(conn->laddr->node->closing)) {
		rdsx_conn_drop_link(conn, RDSX_FAIL_CLOSED);
		return;
	}

	if (!conn->short_deadline_set && READ_ONCE(conn->link->asked))
		rdsx_conn_hurry(conn);
	if (conn->state < RDSX_CONN_HELLO_WAIT && rdsx_link_established(conn->link))
		rdsx_conn_use_link(conn);
	if (conn->state == RDSX_CONN_HELLO_WAIT && READ_ONCE(conn->tx.session.open) &&
	    (!conn->link->probe_len || READ_ONCE(conn->link->probed)))
		rdsx_conn_enter(conn, RDSX_CONN_UP);
	if (conn->link && rdsx_conn_overdue(conn))
		rdsx_conn_drop_link(conn, RDSX_FAIL_TIMEOUT);
	if (conn->state == RDSX_CONN_UP && time_after_eq(jiffies, conn->next_beat))
		rdsx_conn_beat(conn);
}

static void rdsx_conn_seek_link(struct rdsx_conn *conn)
{
	if (!rdsx_conn_wants_link(conn))
		rdsx_conn_enter(conn, RDSX_CONN_IDLE);
	else if (conn->state == RDSX_CONN_IDLE || rdsx_conn_overdue(conn))
		rdsx_conn_connect(conn);
}

/* A peer that stays away must not keep senders blocked, or operations in doubt, for ever. */
static void rdsx_conn_presume_gone(struct rdsx_conn *conn)
{
	LIST_HEAD(done);
	bool pongs;

	if (conn->state >= RDSX_CONN_HELLO_WAIT)
		return;

	conn->moved = false;
	spin_lock_bh(&conn->lock);
	rdsx_rdma_give_up(conn, &done);
	pongs = conn->tx.pongs;
	spin_unlock_bh(&conn->lock);
	rdsx_queue_finish(conn, &done);

	if (pongs)
		rdsx_queue_drop_pongs(conn);
	if (READ_ONCE(conn->congested_words))
		rdsx_peer_map_clear(conn);
}

/* Gives back the memory that the link has not needed since the last time. */
static void rdsx_conn_trim(struct rdsx_conn *conn)
{
	/* The poller owns the second. */
	u64 traffic = READ_ONCE(conn->tx.next_seq) + data_race(conn->rx.kept.next);
	bool idle = traffic == conn->traffic;

	conn->traffic = traffic;
	if (rdsx_keep_caches || (!idle && ++conn->busy_tidies % RDSX_BUSY_TIDIES))
		return;
	rdsx_rx_trim(conn);
	rdsx_send_pool_trim(&conn->pool);
	conn->link->ops->trim(conn->link);
}

static void rdsx_conn_tidy(struct rdsx_conn *conn, bool closing)
{
	conn->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	rdsx_conn_expire_orphans(conn, closing);
	spin_lock_bh(&conn->lock);
	rdsx_keys_expire(&conn->keys);
	spin_unlock_bh(&conn->lock);

	if (conn->state == RDSX_CONN_UP) {
		rdsx_conn_trim(conn);
		return;
	}

	rdsx_send_pool_empty(&conn->pool);
	if (time_after(jiffies, conn->down_since + rdsx_setting_jiffies(connect_timeout_ms)))
		rdsx_conn_presume_gone(conn);
}

/* A conn that only waits for an absent peer, or only keeps its numbers, takes no CPU. */
static bool rdsx_conn_needs_tidying(struct rdsx_conn *conn, bool closing)
{
	if (closing || READ_ONCE(conn->tx.has_orphans))
		return true;
	if (conn->state == RDSX_CONN_IDLE)
		return !conn->reached && refcount_read(&conn->users) == 1;
	return conn->reached;
}

/* Brings forward the deadlines that the present settings would not have given. */
static void rdsx_conn_retime(struct rdsx_conn *conn)
{
	unsigned long attempt = jiffies + rdsx_setting_jiffies(connect_timeout_ms);
	u32 delay = max(rdsx_setting(reconnect_min_delay_ms), rdsx_setting(reconnect_max_delay_ms));
	unsigned long beat = jiffies + msecs_to_jiffies(rdsx_beat_ms());
	unsigned long latest = attempt;

	if (conn->state == RDSX_CONN_WAITING)
		latest = jiffies + msecs_to_jiffies(get_random_u32_below(delay));
	if (time_before(latest, conn->deadline))
		conn->deadline = latest;
	if (time_before(attempt, conn->long_timeout_until))
		conn->long_timeout_until = attempt;
	if (time_before(beat, conn->next_beat))
		conn->next_beat = beat;
	conn->backoff_ms = min(conn->backoff_ms, delay);
	conn->short_deadline_set = false;
}

static void rdsx_conn_sleep(struct rdsx_conn *conn, bool closing)
{
	long delay = LONG_MAX;

	if (rdsx_conn_needs_tidying(conn, closing))
		delay = conn->next_tidy - jiffies;
	if (conn->state == RDSX_CONN_UP)
		delay = min_t(long, delay, conn->next_beat - jiffies);
	if (rdsx_conn_has_deadline(conn))
		delay = min_t(long, delay, conn->deadline - jiffies);
	if (rdsx_conn_has_deadline(conn) && conn->told != RDSX_PEER_DOWN)
		delay = min_t(long, delay, rdsx_conn_verdict_due(conn) - jiffies);
	if (delay != LONG_MAX)
		queue_delayed_work(rdsx_wq, &conn->work, max(delay, 0L));
}

static void rdsx_conn_work(struct work_struct *work)
{
	struct rdsx_conn *conn = container_of(to_delayed_work(work), struct rdsx_conn, work);
	bool closing = READ_ONCE(conn->laddr->node->closing);
	bool tidies = closing || time_after_eq(jiffies, conn->next_tidy);
	struct rdsx_link *offer = NULL;
	bool offered, retime;

	/* A request is judged by news of the link that is at least as fresh. */
	spin_lock_bh(&conn->lock);
	offered = conn->offer;
	retime = conn->retime;
	conn->retime = false;
	spin_unlock_bh(&conn->lock);
	if (retime)
		rdsx_conn_retime(conn);
	if (conn->link)
		rdsx_conn_follow_link(conn);
	if (offered) {
		spin_lock_bh(&conn->lock);
		swap(offer, conn->offer);
		spin_unlock_bh(&conn->lock);
	}

	if (offer)
		rdsx_conn_answer(conn, offer);
	if (tidies)
		rdsx_conn_tidy(conn, closing);
	if (!conn->link)
		rdsx_conn_seek_link(conn);
	rdsx_conn_judge_peer(conn);

	if (conn->state == RDSX_CONN_IDLE) {
		rdsx_send_pool_empty(&conn->pool);
		spin_lock_bh(&conn->lock);
		rdsx_keys_forget(&conn->keys);
		spin_unlock_bh(&conn->lock);
		if (tidies && (closing || !conn->reached) && rdsx_conn_expire(conn))
			return;
	}
	rdsx_conn_sleep(conn, closing);
}

void rdsx_conn_init_state(struct rdsx_conn *conn)
{
	INIT_DELAYED_WORK(&conn->work, rdsx_conn_work);
	conn->next_tidy = jiffies + RDSX_TIDY_PERIOD;
	conn->down_since = jiffies;
	conn->state_since = jiffies;
}
