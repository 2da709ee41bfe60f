/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A conn is all that a namespace knows of one peer address, as seen from one local address at one
 * TOS. It finds the links, and its flow carries the traffic. This header is what socket/ uses.
 */
#ifndef _RDSX_CONN_CONN_H
#define _RDSX_CONN_CONN_H

#include "flow/congestion.h"
#include "flow/rx.h"
#include "flow/tx.h"

enum rdsx_conn_state {
	RDSX_CONN_IDLE,		/* no link, and no need of one */
	RDSX_CONN_WAITING,	/* until the next attempt */
	RDSX_CONN_CONNECTING,
	RDSX_CONN_ACCEPTING,
	RDSX_CONN_HELLO_WAIT,	/* the link is established; the peer's HELLO is awaited */
	RDSX_CONN_UP,
};

/**
 * struct rdsx_dialer - the state machine that finds links for a flow
 * @work: runs it, and owns all fields but the last three
 * @state: read by others without a lock
 * @state_since: when @state was entered
 * @deadline: of @state
 * @ticket: its claim on the namespace's budget of attempts
 * @next_kind: what the next attempt will be
 * @links: how many have come up
 * @outgoing: we asked for the present link
 * @short_deadline_set: our request has left, and @deadline has been brought forward for that
 * @connect_back: the peer's attempt failed, and we have not made one since
 * @lid_changed: our port has another LID, which the peer learns only from a request of ours
 * @small_packets: the last link lost its first long packet
 * @gave_up: the peer has been away for so long that nothing waits for it but datagrams
 * @last_failure: why the last link ended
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
 * @retime: a setting has changed, so the deadlines may be too late; under that lock
 */
struct rdsx_dialer {
	struct delayed_work work;
	enum rdsx_conn_state state;
	unsigned long state_since;
	unsigned long deadline;
	struct rdsx_ticket ticket;
	enum rdsx_attempt_kind next_kind;
	u32 links;
	bool outgoing;
	bool short_deadline_set;
	bool connect_back;
	bool lid_changed;
	bool small_packets;
	bool gave_up;
	enum rdsx_failure last_failure;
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
	bool retime;
};

/**
 * struct rdsx_conn - one peer, as seen from one address at one TOS
 * @name: the key
 * @id: its number in the namespace, which is not soon given to another
 * @peer_id: a short hash of @name without its TOS, by which regions know the peer. Two peers
 *	that share one only wait for each other's fences, and hear each other's revocations
 * @hash_node: in the namespace's table
 * @peer_node: in its table by @peer_id
 * @laddr_entry: in the list of @laddr
 * @linkless: in the namespace's list of conns that have no link
 * @user_linkless: and in that of @user
 * @laddr: its address, which it holds
 * @users: one for the table, and one for each socket that last sent on it
 * @user: whose share it counts against, which it holds
 * @loopback: served in software; it never has a link or a message
 * @reached: a link was once established, so the sequence state is worth keeping
 * @evicted: it has left the tables to make room, and only waits to be freed; under the flow's lock
 * @reported_state: the last of RDSX_PEER_UP and RDSX_PEER_DOWN that sockets heard
 * @congested_sends: sends that found their port congested
 * @identity: of both ends
 * @dialer: finds the links of @flow
 * @flow: carries the traffic
 * @rcu: for freeing
 *
 * The work item of @dialer frees it: see forget.c.
 */
struct rdsx_conn {
	struct rdsx_conn_name name;
	u32 id;
	u32 peer_id;
	struct rhash_head hash_node;
	struct rhlist_head peer_node;
	struct list_head laddr_entry;
	struct list_head linkless;
	struct list_head user_linkless;
	struct rdsx_laddr *laddr;
	refcount_t users;
	struct rdsx_user *user;
	bool loopback;
	bool reached;
	bool evicted;
	enum rdsx_peer_state reported_state;
	atomic_long_t congested_sends;
	struct rdsx_identity identity;
	struct rdsx_dialer dialer;
	struct rdsx_flow flow;
	struct rcu_head rcu;
};

/* Picks conns. A NULL matches all. */
struct rdsx_conn_filter {
	const struct in6_addr *local;
	const struct in6_addr *peer;
	const u32 *tos;
};

/* A namespace and its addresses. */
int rdsx_net_init(struct rdsx_net *net, const struct rdsx_net_upcalls *upcalls,
		  struct rdsx_transport *transport);
void rdsx_net_destroy(struct rdsx_net *net);
bool rdsx_net_reset(struct rdsx_net *net, const struct rdsx_conn_filter *filter);
int rdsx_net_take_request(void *net, struct rdsx_conn_name *name, struct rdsx_link *link);
struct rdsx_laddr *rdsx_laddr_get(struct rdsx_net *net, const struct rdsx_addr *addr);
void rdsx_laddr_put(struct rdsx_laddr *laddr);
void rdsx_laddr_watch(struct rdsx_laddr *laddr, bool on);

/* References to conns. */
struct rdsx_conn *rdsx_conn_get(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
				struct rdsx_user *user);
struct rdsx_conn *rdsx_conn_find(struct rdsx_net *net, const struct rdsx_conn_name *name);
struct rdsx_conn *rdsx_conn_find_id(struct rdsx_net *net, u32 id);
struct rdsx_conn *rdsx_peer_next_conn(struct rdsx_net *net, u32 peer_id, struct rdsx_conn *last);
bool rdsx_conn_id_in_use(void *net, unsigned long id);
void rdsx_conn_put(struct rdsx_conn *conn);

/* Local delivery. */
void rdsx_loopback_send(struct rdsx_conn *conn, struct rdsx_rx_msg *datagram);
bool rdsx_loopback_congested(struct rdsx_conn *conn, u16 port);

/* For a caller that has a reference. */
static inline struct rdsx_conn *rdsx_conn_hold(struct rdsx_conn *conn)
{
	refcount_inc(&conn->users);
	return conn;
}

static inline bool rdsx_conn_is_up(const struct rdsx_conn *conn)
{
	return READ_ONCE(conn->dialer.state) == RDSX_CONN_UP;
}

/* Whether a send to @port of the peer has to wait. Not under the flow's lock. */
static inline bool rdsx_conn_congested(struct rdsx_conn *conn, u16 port)
{
	return conn->loopback ? rdsx_loopback_congested(conn, port) :
				rdsx_flow_congested(&conn->flow, port);
}

#endif
