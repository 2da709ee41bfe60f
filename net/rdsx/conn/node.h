/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol as a socket sees it. A node is the state of one network
 * namespace: its local addresses and their conns.
 */
#ifndef _RDSX_NODE_H
#define _RDSX_NODE_H

#include <linux/rhashtable-types.h>
#include <linux/xarray.h>

#include "flow/rx_msg.h"
#include "flow/tx_msg.h"

struct rdsx_conn;
struct rdsx_laddr;
struct rdsx_node;

enum rdsx_verdict {
	/* Queued, or there is no such socket. */
	RDSX_TAKEN,
	/* Queued, but the conn must stop until rdsx_laddr_resume(). */
	RDSX_TAKEN_FULL,
	/* Not queued, and not to be acknowledged. */
	RDSX_REFUSED,
};

enum rdsx_peer_state {
	RDSX_PEER_UNKNOWN,
	RDSX_PEER_UP,
	RDSX_PEER_DOWN,
	RDSX_PEER_RESTARTED,
};

/**
 * struct rdsx_node_upcalls - to the sockets. None may sleep
 * @deliver: move @datagrams to the socket at @port, and add to @spares a used one for
 *	each, if it has any. With no @spares, which is how local delivery calls, it may
 *	not refuse. The caller frees any that are left
 * @finished: these messages are over, so lift their charge. The caller frees any that are left
 * @defer: @message has to wait for its peer or port, so take it out of the send buffer
 * @undefer: a deferred @message is leaving its socket, so lift its charge
 * @notify: take these notifiers
 * @peer_changed: for the watchers of @laddr
 * @ports_cleared: some ports are no longer congested; bit n stands for ports n mod 64
 *
 * @defer and @undefer are called under the conn's lock, and the others with no lock held.
 */
struct rdsx_node_upcalls {
	enum rdsx_verdict (*deliver)(struct rdsx_laddr *laddr, u16 port,
				     struct list_head *datagrams, struct rdsx_obj_cache *spares);
	void (*finished)(const struct rdsx_conn_name *name, struct list_head *messages);
	void (*defer)(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
	void (*undefer)(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
	void (*notify)(struct list_head *notifiers);
	void (*peer_changed)(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			     enum rdsx_peer_state news);
	void (*ports_cleared)(struct rdsx_node *node, u64 groups);
};

/**
 * struct rdsx_node - see above
 * @upcalls: to its sockets
 * @transport: where its links come from
 * @mutex: guards changes to the tables and lists here, and to each laddr's conns
 * @laddrs: by address; RCU
 * @conns: by name; RCU
 * @conns_by_id: the same, by number; RCU
 * @next_id: where the search for a free number begins
 * @conn_list: the same, for walking
 * @nr_conns: how many. It rises under @mutex, and falls once a conn is done with the node
 * @closing: every conn must go
 * @met_legacy: some peer has run the in-tree module
 * @absent: those of privileged users
 * @orphan_bytes: memory held by the messages of closed sockets
 * @tracers: sockets that want latency measured
 * @times_changed: hears of changes to the settings that deadlines come from
 */
struct rdsx_node {
	const struct rdsx_node_upcalls *upcalls;
	struct rdsx_transport *transport;
	struct mutex mutex; /* outside the lock of any conn */
	struct rhashtable laddrs;
	struct rhashtable conns;
	struct xarray conns_by_id;
	u32 next_id;
	struct list_head conn_list;
	atomic_t nr_conns;
	bool closing;
	bool met_legacy;
	struct rdsx_absentees absent;
	atomic_long_t orphan_bytes;
	atomic_t tracers;
	struct notifier_block times_changed;
};

/* One bit for each port, set while it is congested. Read without a lock. */
struct rdsx_port_map {
	u64 words[RDSX_MAP_WORDS];
};

/**
 * struct rdsx_laddr - a local address
 * @addr: the key
 * @hash_node: in the node's table
 * @node: its node
 * @users: its sockets and conns
 * @ports: its sockets, which only the socket layer looks into
 * @conns: its conns; RCU
 * @map_lock: serialises changes to @map
 * @map: its congested ports
 * @watchers: its sockets that want news of peers
 * @resumes: counts the calls of rdsx_laddr_resume()
 * @rcu: for freeing
 */
struct rdsx_laddr {
	struct rdsx_addr addr;
	struct rhash_head hash_node;
	struct rdsx_node *node;
	refcount_t users;
	struct xarray ports;
	struct list_head conns;
	spinlock_t map_lock; /* innermost */
	struct rdsx_port_map *map;
	atomic_t watchers;
	atomic_t resumes;
	struct rcu_head rcu;
};

/* Picks conns. A NULL matches all. */
struct rdsx_conn_filter {
	const struct in6_addr *local;
	const struct in6_addr *peer;
	const u32 *tos;
};

/* node.c */
int rdsx_node_init(struct rdsx_node *node, const struct rdsx_node_upcalls *upcalls,
		   struct rdsx_transport *transport);
void rdsx_node_destroy(struct rdsx_node *node);
int rdsx_node_take_request(void *node, struct rdsx_conn_name *name, struct rdsx_link *link);
bool rdsx_node_reset(struct rdsx_node *node, const struct rdsx_conn_filter *filter);
struct rdsx_laddr *rdsx_laddr_get(struct rdsx_node *node, const struct rdsx_addr *addr);
void rdsx_laddr_put(struct rdsx_laddr *laddr);
void rdsx_laddr_watch(struct rdsx_laddr *laddr, bool on);
struct rdsx_conn *rdsx_conn_find(struct rdsx_node *node, const struct rdsx_conn_name *name);
struct rdsx_conn *rdsx_conn_find_id(struct rdsx_node *node, u32 id);
struct rdsx_conn *rdsx_conn_get(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
				struct rdsx_user *user);
struct rdsx_conn *rdsx_conn_hold(struct rdsx_conn *conn);
void rdsx_conn_put(struct rdsx_conn *conn);

/* congestion.c */
void rdsx_laddr_mark_port(struct rdsx_laddr *laddr, u16 port, bool congested);
void rdsx_laddr_announce(struct rdsx_laddr *laddr, u16 port, bool congested);
void rdsx_laddr_resume(struct rdsx_laddr *laddr);

#endif
