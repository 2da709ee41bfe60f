// SPDX-License-Identifier: GPL-2.0-only
/* A socket's events: queueing each kind, and giving them to recvmsg or the ring. */
#include "socket/event.h"
#include "socket/inbox.h"

/* And one for each conn, so that there is room for the state of every peer. */
#define RDSX_EVENTS_MAX		4096
/* A peer can cause NO_SOCKET at will, and must not crowd out the news of others. */
#define RDSX_NO_SOCKET_MAX	(RDSX_EVENTS_MAX / 2)
/* Nothing could make up for a lost REGION_ENDED. With this many unread, registrations fail. */
#define RDSX_REGION_EVENTS_MAX	65536

/* It holds its socket until the region ends. Then it is queued, and later freed, as @event. */
struct rdsx_region_watch {
	struct rdsx_event event;
	struct rdsx_pin_notifier notifier;
	struct rdsx_sock *rs;
};

/* Whether @next only adds to the count of @last. */
static bool rdsx_event_extends(const struct rdsx_peer_event *last,
			       const struct rdsx_peer_event *next)
{
	if (memcmp(last, next, offsetof(struct rdsx_peer_event, first)) ||
	    next->count > U32_MAX - last->count)
		return false;
	return next->event == RDSX_EVENT_NO_SOCKET ||
	       (next->event == RDSX_EVENT_SENDS_FAILED && next->first == last->first + last->count);
}

static void rdsx_event_free(struct rdsx_notifier *notifier)
{
	kfree(container_of(notifier, struct rdsx_event, notifier));
}

static void rdsx_events_add_locked(struct rdsx_sock *rs, const struct rdsx_news *news)
{
	bool no_socket = news->body.event == RDSX_EVENT_NO_SOCKET;
	u32 most = no_socket ? RDSX_NO_SOCKET_MAX :
			       RDSX_EVENTS_MAX + READ_ONCE(rdsx_sock_net(rs)->nr_conns);
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_event *event = list_last_entry(&inbox->notifiers[RDSX_NOTIFIER_EVENT],
						   struct rdsx_event, notifier.node);

	/* The reader may be copying the first. */
	if (!inbox->events_lost && inbox->nr_events > 1 &&
	    rdsx_event_extends(&event->news.body, &news->body)) {
		event->news.body.count += news->body.count;
		return;
	}
	event = NULL;
	if (!inbox->events_lost && inbox->nr_events - inbox->nr_region_events < most)
		event = kmalloc(sizeof(*event), GFP_ATOMIC | __GFP_NOWARN);
	if (!event) {
		if (!no_socket && rdsx_sock_wants(rs, RDSX_EVENT_OVERFLOW))
			WRITE_ONCE(inbox->events_lost, true);
		rdsx_net_count(rdsx_sock_net(rs), conn_events_lost);
		return;
	}
	event->notifier.free = rdsx_event_free;
	event->news = *news;
	list_add_tail(&event->notifier.node, &inbox->notifiers[RDSX_NOTIFIER_EVENT]);
	inbox->nr_events++;
}

static void rdsx_events_add(struct rdsx_sock *rs, const struct rdsx_news *news)
{
	if (!rdsx_sock_wants(rs, news->body.event))
		return;
	spin_lock_bh(&rs->inbox.lock);
	if (!rs->inbox.closed) {
		rdsx_events_add_locked(rs, news);
		rdsx_inbox_account(rs);
	}
	spin_unlock_bh(&rs->inbox.lock);
	rs->sk.sk_data_ready(&rs->sk);
}

static struct rdsx_news rdsx_news_of(const struct rdsx_conn_name *name, u8 event)
{
	struct rdsx_news news = {
		.body.event = event,
		.body.tos = name->tos,
		.body.scope = rdsx_addr_make(&name->peer, name->scope).scope,
	};

	memcpy(news.body.addr, &name->peer, sizeof(news.body.addr));
	return news;
}

static struct rdsx_news rdsx_news_of_state(const struct rdsx_conn_name *name,
					   enum rdsx_peer_state state)
{
	static const u8 events[] = {
		[RDSX_PEER_UP]		= RDSX_EVENT_PEER_UP,
		[RDSX_PEER_DOWN]	= RDSX_EVENT_PEER_DOWN,
		[RDSX_PEER_RESTARTED]	= RDSX_EVENT_PEER_RESTARTED,
	};

	return rdsx_news_of(name, events[state]);
}

/* The number of the conn that has @name, or 0. */
static u32 rdsx_conn_id_of(struct rdsx_net *net, const struct rdsx_conn_name *name)
{
	struct rdsx_conn *conn = rdsx_conn_find(net, name);
	u32 id;

	if (!conn)
		return 0;
	id = conn->id;
	rdsx_conn_put(conn);
	return id;
}

static bool rdsx_sock_watches(struct rdsx_sock *rs, u32 conn_id)
{
	return rdsx_id_set_has(&rs->watch.conns, conn_id) ||
	       (READ_ONCE(rs->watch.all) && !rdsx_id_set_has(&rs->watch.ignored, conn_id));
}

static void rdsx_events_tell_watchers(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
				      const struct rdsx_news *news)
{
	struct rdsx_net *net = laddr->net;
	u32 id = rdsx_conn_id_of(net, name);
	struct rdsx_sock *rs;

	spin_lock_bh(&net->sockets.waiters_lock);
	list_for_each_entry(rs, &net->sockets.watchers, watch.node) {
		if (rs->laddr == laddr && rdsx_sock_watches(rs, id))
			rdsx_events_add(rs, news);
	}
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/* An rdsx_peer_state_fn, which tells @sock if that watches @conn. Takes the inbox's lock. */
void rdsx_events_peer_state(void *sock, struct rdsx_conn *conn, enum rdsx_peer_state state)
{
	struct rdsx_news news = rdsx_news_of_state(&conn->name, state);

	if (rdsx_sock_watches(sock, conn->id))
		rdsx_events_add(sock, &news);
}

/* &rdsx_net_upcalls.peer_changed. Takes the waiters' lock, and inbox locks inside it. */
void rdsx_events_peer_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      enum rdsx_peer_state state)
{
	struct rdsx_news news = rdsx_news_of_state(name, state);

	rdsx_events_tell_watchers(laddr, name, &news);
}

/* &rdsx_net_upcalls.rail_changed. Takes the same locks. */
void rdsx_events_rail_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      const struct in6_addr *rail_local, const struct in6_addr *rail_peer,
			      bool up)
{
	struct rdsx_news news = rdsx_news_of(name, up ? RDSX_EVENT_RAIL_UP : RDSX_EVENT_RAIL_DOWN);

	memcpy(news.rail.local, rail_local, sizeof(news.rail.local));
	memcpy(news.rail.peer, rail_peer, sizeof(news.rail.peer));
	rdsx_events_tell_watchers(laddr, name, &news);
}

/* &rdsx_net_upcalls.no_socket. Tells only a socket that has sent there. Takes its inbox's lock. */
void rdsx_events_no_socket(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			   const struct rdsx_no_socket *report)
{
	struct rdsx_news news = rdsx_news_of(name, RDSX_EVENT_NO_SOCKET);
	struct rdsx_sock *rs;

	news.body.port = htons(report->to_port);
	news.body.count = report->count;
	rcu_read_lock();
	rs = xa_load(&laddr->ports, report->from_port);
	if (rs && rdsx_sock_wants(rs, RDSX_EVENT_NO_SOCKET) &&
	    rdsx_id_set_has(&rs->sender.conns, rdsx_conn_id_of(laddr->net, name)))
		rdsx_events_add(rs, &news);
	rcu_read_unlock();
}

/*
 * Queues RDSX_EVENT_SENDS_FAILED for @message, which is still charged to @rs, if the socket watches
 * any peer. Takes the inbox's lock.
 */
void rdsx_events_send_failed(struct rdsx_sock *rs, const struct rdsx_conn_name *name,
			     const struct rdsx_tx_msg *message)
{
	struct rdsx_news news = rdsx_news_of(name, RDSX_EVENT_SENDS_FAILED);

	news.body.port = htons(message->envelope.to_port);
	news.body.first = message->serial;
	news.body.count = 1;
	if (!list_empty(&rs->watch.node))
		rdsx_events_add(rs, &news);
}

static void rdsx_events_region_ended(struct rdsx_pin_notifier *notifier, bool given_back)
{
	struct rdsx_region_watch *watch = container_of(notifier, typeof(*watch), notifier);
	struct rdsx_sock *rs = watch->rs;
	struct rdsx_inbox *inbox = &rs->inbox;

	spin_lock_bh(&inbox->lock);
	if (given_back && !inbox->closed && rdsx_sock_wants(rs, RDSX_EVENT_REGION_ENDED)) {
		list_add_tail(&watch->event.notifier.node, &inbox->notifiers[RDSX_NOTIFIER_EVENT]);
		inbox->nr_events++;
		WRITE_ONCE(inbox->nr_region_events, inbox->nr_region_events + 1);
		rdsx_inbox_account(rs);
		watch = NULL;
	}
	spin_unlock_bh(&inbox->lock);
	if (!watch)
		rs->sk.sk_data_ready(&rs->sk);
	kfree(watch);
	sock_put(&rs->sk);
}

/* Has @rs told when its new region with @cookie has ended. Sleeps. Returns 0 or -ENOMEM. */
int rdsx_events_follow_region(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, u64 cookie)
{
	struct rdsx_region_watch *watch;

	if (READ_ONCE(rs->inbox.nr_region_events) >= RDSX_REGION_EVENTS_MAX)
		return -ENOMEM;
	watch = kmalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	if (!watch)
		return -ENOMEM;
	*watch = (struct rdsx_region_watch){
		.event.notifier.free = rdsx_event_free,
		.event.news.body.event = RDSX_EVENT_REGION_ENDED,
		.event.news.body.first = lower_32_bits(cookie),
		.event.news.body.count = upper_32_bits(cookie),
		.notifier.end = rdsx_events_region_ended,
		.rs = rs,
	};
	sock_hold(&rs->sk);
	rdsx_region_set_notifier(pool, &rs->regions.owner, cookie, &watch->notifier);
	return 0;
}

static struct rdsx_event *rdsx_events_first(struct rdsx_inbox *inbox)
{
	return list_first_entry_or_null(&inbox->notifiers[RDSX_NOTIFIER_EVENT], struct rdsx_event,
					notifier.node);
}

/*
 * Copies the next event of @rs, which has one. Returns how many bytes of @news->rail are its data.
 * Under the read mutex; takes the inbox's lock.
 */
size_t rdsx_events_peek(struct rdsx_sock *rs, struct rdsx_news *news)
{
	const struct rdsx_event *event;

	spin_lock_bh(&rs->inbox.lock);
	event = rdsx_events_first(&rs->inbox);
	*news = event ? event->news : (struct rdsx_news){ .body.event = RDSX_EVENT_OVERFLOW };
	spin_unlock_bh(&rs->inbox.lock);
	if (news->body.event == RDSX_EVENT_RAIL_DOWN || news->body.event == RDSX_EVENT_RAIL_UP)
		return sizeof(news->rail);
	return 0;
}

/* Ends the event that rdsx_events_peek() gave as @news. Still under the read mutex. */
void rdsx_events_consume(struct rdsx_sock *rs, const struct rdsx_news *news)
{
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_event *event = NULL;

	spin_lock_bh(&inbox->lock);
	if (news->body.event == RDSX_EVENT_OVERFLOW) {
		WRITE_ONCE(inbox->events_lost, false);
	} else {
		event = rdsx_events_first(inbox);
		list_del(&event->notifier.node);
		inbox->nr_events--;
		if (news->body.event == RDSX_EVENT_REGION_ENDED)
			WRITE_ONCE(inbox->nr_region_events, inbox->nr_region_events - 1);
		rdsx_inbox_account(rs);
	}
	spin_unlock_bh(&inbox->lock);
	kfree(event);
}

/*
 * Gives the reader, who holds the read mutex, one event, and returns the bytes of data that it got.
 * The event is consumed even if it does not fit.
 */
int rdsx_events_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct rdsx_news news;
	size_t len = rdsx_events_peek(rs, &news);
	size_t fits = min(len, msg_data_left(msg));
	int err;

	if (fits && copy_to_iter(&news.rail, fits, &msg->msg_iter) != fits)
		return -EFAULT;
	if (fits < len)
		msg->msg_flags |= MSG_TRUNC;
	err = put_cmsg(msg, SOL_RDS, RDSX_CMSG_PEER_EVENT, sizeof(news.body), &news.body);
	if (!err && !peek)
		rdsx_events_consume(rs, &news);
	return err ?: fits;
}
