/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A conn is all that a namespace knows of one peer address, as seen from one local address at one
 * TOS. Its flows carry the traffic, and each has a dialer that finds its links.
 * This header is what socket/ uses.
 */
#ifndef _RDSX_CONN_CONN_H
#define _RDSX_CONN_CONN_H

#include "conn/history.h"
#include "flow/congestion.h"
#include "flow/rx.h"
#include "flow/tx.h"

#define RDSX_TIDY_PERIOD	HZ

enum rdsx_conn_state {
	RDSX_CONN_IDLE,		/* no link, and no need of one */
	RDSX_CONN_WAITING,	/* until the next attempt */
	RDSX_CONN_CONNECTING,
	RDSX_CONN_ACCEPTING,
	RDSX_CONN_HELLO_WAIT,	/* the link is established; the peer's HELLO is awaited */
	RDSX_CONN_UP,
};

enum rdsx_dialer_news {
	/* A setting has changed, so the deadlines may be too late. */
	RDSX_NEWS_SETTINGS	= BIT(0),
	/* Another flow has reached the peer. */
	RDSX_NEWS_PEER_UP	= BIT(1),
	/* Another flow was rejected. Only the first can ask a peer that knows of no others. */
	RDSX_NEWS_REJECTED	= BIT(2),
	/* Our own rails may have changed. */
	RDSX_NEWS_RAILS		= BIT(3),
	/* The health of a route has. */
	RDSX_NEWS_ROUTES	= BIT(4),
};

/**
 * struct rdsx_failover - a dialer's state for conn/failover.c
 * @via: the route of its link, or of the last
 * @failing_over: it has ended its last link to take another route, and the peer may not know why
 * @doubted: the route of its attempt has been made suspect
 * @peer_answers: when its last link ended, some route had lately answered
 * @failures: how many attempts in a row have failed
 * @cut_short: how many have been ended for another route, since it was last up
 * @moves: how often it has moved for balance, and not got to where it belongs
 * @version_told: of the addresses that the peer has been told on this link; else 0
 * @moving_since: when it saw that the link is to move, in jiffies; else 0
 */
struct rdsx_failover {
	struct rdsx_conn_name via;
	bool failing_over;
	bool doubted;
	bool peer_answers;
	u8 failures;
	u8 cut_short;
	u8 moves;
	u32 version_told;
	unsigned long moving_since;
};

/**
 * struct rdsx_dialer - a flow, and the state machine that finds its links
 * @conn: whose it is
 * @work: runs it, and owns the fields from here to @closing_ms
 * @state: read by others without a lock
 * @state_since: when @state was entered
 * @deadline: of @state
 * @ticket: its claim on the namespace's budget of attempts
 * @failover: which route it takes
 * @next_kind: what the next attempt will be
 * @links: how many have come up
 * @outgoing: we asked for the present link
 * @short_deadline_set: our request has left, and @deadline has been brought forward for that
 * @connect_back: the peer's attempt failed, and we have not made one since
 * @must_ask: another flow was rejected, and we have made no attempt since
 * @lid_changed: our port has another LID, which the peer learns only from a request of ours
 * @small_packets: the last link lost its first long packet
 * @gave_up: the peer has been away for so long that nothing waits for it but datagrams
 * @fenced: it has no link, and makes none until it has seen the fence lifted; under the flow's lock
 * @link_failure: why the last link ended
 * @last_failure: for the operator: the same, or why none could be made since
 * @lone_failures: attempts that have failed in a row while another flow was up
 * @backoff_ms: the ceiling of the next delay
 * @attempt_began: when the present link was begun
 * @long_timeout_until: the peer has shown itself, so until then no deadline is brought forward
 * @down_since: when it was last up or idle
 * @next_beat: when to see whether the peer lives
 * @next_tidy: when to drop old messages, and see whether the link is idle
 * @traffic: rdsx_flow_traffic() when last looked at
 * @idle_since: when that last changed, or the peer was last asked to close
 * @closing_ms: for how long the link has been closing by agreement, counted in tidyings
 * @offer: a request that @work has not yet seen; under the flow's lock
 * @abandoned: attempts that were given up, and that the driver has yet to end; under that lock
 * @news: bits of enum rdsx_dialer_news, which @work has not yet seen; under that lock
 * @running: @work may be about to make a link, whatever @state says; under that lock
 * @flow: what it finds links for
 * @rcu: for freeing
 */
struct rdsx_dialer {
	struct rdsx_conn *conn;
	struct delayed_work work;
	enum rdsx_conn_state state;
	unsigned long state_since;
	unsigned long deadline;
	struct rdsx_ticket ticket;
	struct rdsx_failover failover;
	enum rdsx_attempt_kind next_kind;
	u32 links;
	bool outgoing;
	bool short_deadline_set;
	bool connect_back;
	bool must_ask;
	bool lid_changed;
	bool small_packets;
	bool gave_up;
	bool fenced;
	enum rdsx_failure link_failure;
	enum rdsx_failure last_failure;
	u32 lone_failures;
	u32 backoff_ms;
	unsigned long attempt_began;
	unsigned long long_timeout_until;
	unsigned long down_since;
	unsigned long next_beat;
	unsigned long next_tidy;
	u64 traffic;
	unsigned long idle_since;
	u32 closing_ms;

	struct rdsx_link *offer;
	u8 abandoned;
	u8 news;
	bool running;
	struct rdsx_flow flow;
	struct rcu_head rcu;
};

/**
 * struct rdsx_conn - one peer, as seen from one address at one TOS
 * @name: the key
 * @id: its number in the namespace, which is not soon given to another
 * @peer_id: a short hash of @name without its TOS, by which regions know the peer. Two peers
 *	that share one only wait for each other's fences, and hear each other's revocations
 * @serial: from rdsx_new_serial()
 * @hash_node: in the namespace's table
 * @peer_node: in its table by @peer_id
 * @laddr_entry: in the list of @laddr
 * @linkless: in the namespace's list of conns that have no link
 * @user_linkless: and in that of @user
 * @laddr: its address, which it holds
 * @routes: NULL unless it or its peer has a second rail. Set once, under the namespace's mutex
 * @routes_entry: in their list, until it is evicted
 * @users: one for the table, and one for each socket that last sent on it
 * @user: whose share it counts against, which it holds
 * @loopback: served in software; it never has a link or a message
 * @reached: a link was once established, so the sequence state is worth keeping
 * @evicted: it has left the tables to make room, and only waits to be freed; under all flows' locks
 * @fenced: its peer is; changes under the mutexes of the namespace and of the conn
 * @congested_sends: sends that found their port congested
 * @mutex: guards the fields from here to @sockets, the making of flows and the moving of slots
 * @reported_state: the last of RDSX_PEER_UP and RDSX_PEER_DOWN that sockets heard
 * @flows_linked: a bit for each flow that has a link
 * @flows_up: and for each that is up
 * @history: what has gone wrong
 * @up_until: when a flow was last up, in jiffies
 * @sockets: for each slot, the open sockets that have sent on it
 * @flows: carry the traffic
 * @first: the flow that every peer knows of
 * @rcu: for freeing
 *
 * The work item of @first frees it: see forget.c.
 */
struct rdsx_conn {
	struct rdsx_conn_name name;
	u32 id;
	u32 peer_id;
	u64 serial;
	struct rhash_head hash_node;
	struct rhlist_head peer_node;
	struct list_head laddr_entry;
	struct list_head linkless;
	struct list_head user_linkless;
	struct rdsx_laddr *laddr;
	struct rdsx_routes *routes;
	struct list_head routes_entry;
	refcount_t users;
	struct rdsx_user *user;
	bool loopback;
	bool reached;
	bool evicted;
	bool fenced;
	atomic_long_t congested_sends;

	struct mutex mutex; /* inside the namespace's, outside the flows' locks */
	enum rdsx_peer_state reported_state;
	u16 flows_linked;
	u16 flows_up;
	struct rdsx_history history;
	unsigned long up_until;
	u16 sockets[RDSX_SLOTS];

	struct rdsx_flow_set flows;
	struct rdsx_dialer first;
	struct rcu_head rcu;
};

/* Picks conns. A NULL matches all. */
struct rdsx_conn_filter {
	const struct in6_addr *local;
	const struct in6_addr *peer;
	const u32 *tos;
};

extern const struct rdsx_rdma_upcalls rdsx_net_rdma_upcalls;

int rdsx_conns_init(void);
void rdsx_conns_exit(void);

/* A namespace and its addresses. */
int rdsx_net_init(struct rdsx_net *net, const struct rdsx_net_upcalls *upcalls,
		  struct rdsx_transport *transport);
void rdsx_net_destroy(struct rdsx_net *net);
bool rdsx_net_reset(struct rdsx_net *net, const struct rdsx_conn_filter *filter);
struct rdsx_laddr *rdsx_laddr_get(struct rdsx_net *net, const struct rdsx_addr *addr);
void rdsx_laddr_put(struct rdsx_laddr *laddr);

/* Watching peers. */
typedef void (*rdsx_peer_state_fn)(void *arg, struct rdsx_conn *conn, enum rdsx_peer_state state);

void rdsx_laddr_watch(struct rdsx_laddr *laddr, bool on);
void rdsx_laddr_survey(struct rdsx_laddr *laddr, rdsx_peer_state_fn tell, void *arg);
void rdsx_conn_watch(struct rdsx_conn *conn, bool on);
void rdsx_conn_ignore(struct rdsx_conn *conn, bool on);
void rdsx_conn_survey(struct rdsx_conn *conn, rdsx_peer_state_fn tell, void *arg);

/* Fencing them. */
int rdsx_net_fence(struct rdsx_net *net, const struct in6_addr *peer);
int rdsx_net_unfence(struct rdsx_net *net, const struct in6_addr *peer);
u32 rdsx_net_list_fenced(struct rdsx_net *net, struct in6_addr *peers, u32 room);

/* References to conns. */
struct rdsx_conn *rdsx_conn_get(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
				struct rdsx_user *user);
struct rdsx_conn *rdsx_conn_find(struct rdsx_net *net, const struct rdsx_conn_name *name);
struct rdsx_conn *rdsx_conn_find_id(struct rdsx_net *net, u32 id);
struct rdsx_conn *rdsx_peer_next_conn(struct rdsx_net *net, u32 peer_id, struct rdsx_conn *last);
bool rdsx_conn_id_in_use(void *net, unsigned long id);
void rdsx_conn_put(struct rdsx_conn *conn);

/* Its sockets. */
void rdsx_conn_attach(struct rdsx_conn *conn, u8 slot, u8 wanted);
void rdsx_conn_detach(struct rdsx_conn *conn, u8 slot);

/* Local delivery. */
void rdsx_loopback_send(struct rdsx_conn *conn, struct rdsx_rx_msg *datagram);
bool rdsx_loopback_congested(struct rdsx_conn *conn, u16 port);

/* For a caller that has a reference. */
static inline struct rdsx_conn *rdsx_conn_hold(struct rdsx_conn *conn)
{
	refcount_inc(&conn->users);
	return conn;
}

static inline struct rdsx_dialer *rdsx_dialer_of(struct rdsx_flow *flow)
{
	return container_of(flow, struct rdsx_dialer, flow);
}

/* The flow of @slot. Without the conn's mutex it may change, which the sending calls allow for. */
static inline struct rdsx_flow *rdsx_conn_flow(const struct rdsx_conn *conn, u8 slot)
{
	return rdsx_set_flow(&conn->flows, slot);
}

static inline bool rdsx_conn_is_up(const struct rdsx_conn *conn)
{
	return READ_ONCE(conn->flows_up);
}

/* Whether a send to @port of the peer has to wait. Needs no lock. */
static inline bool rdsx_conn_congested(struct rdsx_conn *conn, u16 port)
{
	if (unlikely(conn->loopback))
		return rdsx_loopback_congested(conn, port);
	return rdsx_set_congested(&conn->flows, port);
}

#endif
