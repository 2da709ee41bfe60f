// SPDX-License-Identifier: GPL-2.0-only
/* RDSX_PEER_EVENTS: news of peers, and of the sends that a restart has failed. */
#include "socket/event.h"
#include "socket/inbox.h"

#define RDSX_EVENTS_MAX	4096

static void rdsx_events_watch(struct rdsx_sock *rs, bool on)
{
	struct rdsx_net *net = rdsx_sock_net(rs);

	if (on != list_empty(&rs->watcher))
		return;
	spin_lock_bh(&net->sockets.waiters_lock);
	if (on)
		list_add(&rs->watcher, &net->sockets.watchers);
	else
		list_del_init(&rs->watcher);
	spin_unlock_bh(&net->sockets.waiters_lock);
	rdsx_laddr_watch(rs->laddr, on);
}

/* Sets RDSX_PEER_EVENTS on a bound socket. Sleeps; takes the socket's mutex. */
int rdsx_events_enable(struct rdsx_sock *rs, bool on)
{
	if (!rdsx_sock_laddr(rs))
		return -ENOTCONN;
	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;
	rdsx_events_watch(rs, on);
	mutex_unlock(&rs->mutex);
	return 0;
}

/* Whether @next continues the run of failed sends that @last is. */
static bool rdsx_event_extends(const struct rdsx_peer_event *last,
			       const struct rdsx_peer_event *next)
{
	return next->count && next->first == last->first + last->count &&
	       !memcmp(last, next, offsetof(struct rdsx_peer_event, first));
}

static void rdsx_event_free(struct rdsx_notifier *notifier)
{
	kfree(container_of(notifier, struct rdsx_event, notifier));
}

static void rdsx_events_add_locked(struct rdsx_inbox *inbox, const struct rdsx_peer_event *body)
{
	struct rdsx_event *event = list_last_entry(&inbox->notifiers[RDSX_NOTIFIER_EVENT],
						   struct rdsx_event, notifier.node);

	/* The reader may be copying the first. */
	if (!inbox->events_lost && inbox->nr_events > 1 && rdsx_event_extends(&event->body, body)) {
		event->body.count++;
		return;
	}
	event = NULL;
	if (!inbox->events_lost && inbox->nr_events < RDSX_EVENTS_MAX)
		event = kmalloc(sizeof(*event), GFP_ATOMIC | __GFP_NOWARN);
	if (!event) {
		WRITE_ONCE(inbox->events_lost, true);
		rdsx_count(conn_events_lost);
		return;
	}
	event->notifier.free = rdsx_event_free;
	event->body = *body;
	list_add_tail(&event->notifier.node, &inbox->notifiers[RDSX_NOTIFIER_EVENT]);
	inbox->nr_events++;
}

static void rdsx_events_add(struct rdsx_sock *rs, const struct rdsx_conn_name *name,
			    struct rdsx_peer_event body)
{
	body.tos = name->tos;
	body.scope = rdsx_addr_make(&name->peer, name->scope).scope;
	memcpy(body.addr, &name->peer, sizeof(body.addr));

	spin_lock_bh(&rs->inbox.lock);
	if (!rs->inbox.closed) {
		rdsx_events_add_locked(&rs->inbox, &body);
		rdsx_inbox_account(rs);
	}
	spin_unlock_bh(&rs->inbox.lock);
	rs->sk.sk_data_ready(&rs->sk);
}

/* &rdsx_net_upcalls.peer_changed. Takes the waiters' lock, and inbox locks inside it. */
void rdsx_events_peer_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      enum rdsx_peer_state state)
{
	static const u8 events[] = {
		[RDSX_PEER_UP]		= RDSX_EVENT_PEER_UP,
		[RDSX_PEER_DOWN]	= RDSX_EVENT_PEER_DOWN,
		[RDSX_PEER_RESTARTED]	= RDSX_EVENT_PEER_RESTARTED,
	};
	struct rdsx_net *net = laddr->net;
	struct rdsx_sock *rs;

	spin_lock_bh(&net->sockets.waiters_lock);
	list_for_each_entry(rs, &net->sockets.watchers, watcher) {
		if (rs->laddr == laddr)
			rdsx_events_add(rs, name, (struct rdsx_peer_event){ events[state] });
	}
	spin_unlock_bh(&net->sockets.waiters_lock);
}

/*
 * Queues RDSX_EVENT_SENDS_FAILED for @message, which is still charged to @rs, if the socket wants
 * events. Takes the inbox's lock.
 */
void rdsx_events_send_failed(struct rdsx_sock *rs, const struct rdsx_conn_name *name,
			     const struct rdsx_tx_msg *message)
{
	struct rdsx_peer_event body = {
		.event = RDSX_EVENT_SENDS_FAILED,
		.port = htons(message->envelope.to_port),
		.first = message->serial,
		.count = 1,
	};

	if (!list_empty(&rs->watcher))
		rdsx_events_add(rs, name, body);
}

/* Gives the reader, who holds the read mutex, one event. It is consumed even if it does not fit. */
int rdsx_events_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek)
{
	struct rdsx_peer_event body = { .event = RDSX_EVENT_OVERFLOW };
	struct rdsx_inbox *inbox = &rs->inbox;
	struct rdsx_event *event;
	int err;

	spin_lock_bh(&inbox->lock);
	event = list_first_entry_or_null(&inbox->notifiers[RDSX_NOTIFIER_EVENT], struct rdsx_event,
					 notifier.node);
	spin_unlock_bh(&inbox->lock);
	if (event)
		body = event->body;
	err = put_cmsg(msg, SOL_RDS, RDSX_CMSG_PEER_EVENT, sizeof(body), &body);
	if (err || peek)
		return err;

	spin_lock_bh(&inbox->lock);
	if (event) {
		list_del(&event->notifier.node);
		inbox->nr_events--;
		rdsx_inbox_account(rs);
	} else {
		WRITE_ONCE(inbox->events_lost, false);
	}
	spin_unlock_bh(&inbox->lock);
	kfree(event);
	return 0;
}

/* For release: @rs watches its peers no more. Sleeps. */
void rdsx_events_close(struct rdsx_sock *rs)
{
	rdsx_events_watch(rs, false);
}
