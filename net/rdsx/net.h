/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A network namespace and its local addresses. All layers from flow/ upwards read these objects.
 * conn/net.c makes and destroys them.
 */
#ifndef _RDSX_NET_H
#define _RDSX_NET_H

#include <linux/rhashtable-types.h>
#include <linux/xarray.h>

#include "conn/budget.h"
#include "link/rdma_net.h"
#include "proto/wire.h"

struct rdsx_laddr;
struct rdsx_net;
struct rdsx_tx_msg;

enum rdsx_verdict {
	/* Queued. */
	RDSX_TAKEN,
	/* There is no such socket, or it is closing. They are acknowledged all the same. */
	RDSX_NO_SOCKET,
	/* Queued, but the flow must stop until rdsx_laddr_resume(). */
	RDSX_TAKEN_FULL,
	/* Not queued, and not to be acknowledged. */
	RDSX_REFUSED,
};

/**
 * struct rdsx_source - what a socket is told of the flow that brings it datagrams
 * @spares: used rx_msgs, which the socket may add to
 * @deep_bytes: the size of the flow's window if that is deep, else 0
 * @sock: the socket that was last delivered to, for socket/ to keep
 * @unbinds: &rdsx_laddr.unbinds before @sock was found. It is valid while that is unchanged
 * @port: of @sock
 * @flow: its index
 * @more: more deliveries follow in this batch, so readers need not be woken yet
 */
struct rdsx_source {
	struct rdsx_obj_cache spares;
	u32 deep_bytes;
	void *sock;
	long unbinds;
	u16 port;
	u8 flow;
	bool more;
};

enum rdsx_peer_state {
	RDSX_PEER_UNKNOWN,
	RDSX_PEER_UP,
	RDSX_PEER_DOWN,
	RDSX_PEER_RESTARTED,
};

/**
 * struct rdsx_net_upcalls - from conns and flows to the sockets. None may sleep
 * @deliver: move @datagrams to the socket at @port. Local delivery passes no @source, and may not
 *	be refused. The caller frees what is left
 * @wake_readers: a batch with &rdsx_source.more is over. Bottom halves have been off throughout
 * @finished: these messages are over, so lift their charge. The caller frees them
 * @defer: @message has to wait for its peer or port, so take it out of the send buffer
 * @undefer: a deferred @message is leaving its socket, so lift its charge
 * @notify: take these notifiers
 * @peer_changed: tell the sockets of @laddr that watch this peer
 * @rail_changed: the same, of one rail of the conn @name
 * @no_socket: datagrams that were sent on the conn @name have found no socket
 * @ports_cleared: some ports are no longer congested; bit n stands for ports n mod 64
 *
 * @defer and @undefer are called under the flow's lock, and the others with no lock held.
 */
struct rdsx_net_upcalls {
	enum rdsx_verdict (*deliver)(struct rdsx_laddr *laddr, u16 port,
				     struct list_head *datagrams, struct rdsx_source *source);
	void (*wake_readers)(void);
	void (*finished)(const struct rdsx_conn_name *name, struct list_head *messages);
	void (*defer)(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
	void (*undefer)(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
	void (*notify)(struct list_head *notifiers);
	void (*peer_changed)(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			     enum rdsx_peer_state state);
	void (*rail_changed)(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			     const struct in6_addr *rail_local, const struct in6_addr *rail_peer,
			     bool up);
	void (*no_socket)(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			  const struct rdsx_no_socket *report);
	void (*ports_cleared)(struct rdsx_net *net, u64 groups);
};

/**
 * struct rdsx_tombstones - where the numbers of evicted conns stood
 * @by_name: the records, by the name of the conn
 * @by_age: the same records, the oldest first
 * @count: how many there are
 */
struct rdsx_tombstones {
	struct rb_root by_name;
	struct list_head by_age;
	u32 count;
};

/**
 * struct rdsx_fenced_peers - the addresses that may have no link: see conn/fence.c
 * @by_addr: the records
 * @count: how many there are
 * @unlinked: woken when a dialer has given up its link for a fence, or a fence is lifted
 */
struct rdsx_fenced_peers {
	struct rb_root by_addr;
	u32 count;
	wait_queue_head_t unlinked;
};

/**
 * struct rdsx_net_sockets - the sockets of a namespace
 * @rdma_mutex: guards the next two, and the opening and closing of the namespace's rdma_net
 * @rdma_users: sockets that are bound to an adapter's address, or are trying to be
 * @rdma_deadline: without users, when to close the rdma_net even if datagrams are draining
 * @rdma_work: closes the rdma_net when it is no longer needed
 * @mutex: guards @all, and keeps the sockets in @by_id open
 * @all: every open socket, the oldest first
 * @by_id: the same sockets by number, from which a dump can resume
 * @waiters_lock: guards the next three, and each struct rdsx_port_wait
 * @waiters: sockets that wait for a congested port
 * @watchers: sockets that want to hear of their peers
 * @pin_waiters: sockets that wait for RLIMIT_MEMLOCK
 */
struct rdsx_net_sockets {
	struct mutex rdma_mutex; /* outside the mutex of the rdma_net */
	unsigned int rdma_users;
	unsigned long rdma_deadline;
	struct delayed_work rdma_work;
	struct mutex mutex; /* outside the lock of any inbox */
	struct list_head all;
	struct xarray by_id;
	spinlock_t waiters_lock; /* bottom halves off */
	struct list_head waiters;
	struct list_head watchers;
	struct list_head pin_waiters;
};

/**
 * struct rdsx_net - all that the module has in one network namespace
 * @upcalls: to its sockets
 * @transport: where its links come from
 * @counters: its part of the host's
 * @boot_id: random; shows a peer whether we have restarted or only forgotten it
 * @mutex: guards changes to the fields from here to @tombstones
 * @laddrs: by address; RCU
 * @conns: by name; RCU
 * @conns_by_id: the same conns, by number; RCU
 * @conns_by_peer: and by &rdsx_conn.peer_id; RCU
 * @next_id: where the search for a free number begins
 * @nr_conns: how many the tables hold
 * @routes: each &struct rdsx_routes, by name
 * @routes_by_id: the same, by number
 * @fenced: the peers that are fenced
 * @tombstones: of the conns that were evicted
 * @nr_alive: conns that have yet to be freed, evicted ones too
 * @further_flows: the flows of its conns, besides the first of each
 * @nr_probes: the probes of routes that are under way
 * @linkless: conns that have no link, the oldest first; under the lock in conn/forget.c
 * @crowded_until: a new conn has found no room, so until then idle links close early
 * @budget: paces its attempts to connect
 * @closing: every conn must go
 * @met_legacy: some peer has run the in-tree module
 * @orphan_bytes: memory held by the messages of closed sockets
 * @tracers: sockets that want latency measured
 * @times_changed: hears of changes to the settings that deadlines come from
 * @rdma: its listeners
 * @sockets: private to socket/
 */
struct rdsx_net {
	const struct rdsx_net_upcalls *upcalls;
	struct rdsx_transport *transport;
	struct rdsx_net_counters __percpu *counters;
	u64 boot_id;
	struct mutex mutex; /* outside the lock of any flow */
	struct rhashtable laddrs;
	struct rhashtable conns;
	struct xarray conns_by_id;
	struct rhltable conns_by_peer;
	u32 next_id;
	u32 nr_conns;
	struct rb_root routes;
	struct xarray routes_by_id;
	struct rdsx_fenced_peers fenced;
	struct rdsx_tombstones tombstones;
	atomic_t nr_alive;
	atomic_t further_flows;
	atomic_t nr_probes;
	struct list_head linkless;
	unsigned long crowded_until;
	struct rdsx_budget budget;
	bool closing;
	bool met_legacy;
	atomic_long_t orphan_bytes;
	atomic_t tracers;
	struct notifier_block times_changed;
	struct rdsx_rdma_net rdma;
	struct rdsx_net_sockets sockets;
};

/* One bit for each port, set while it is congested. */
struct rdsx_port_map {
	u64 words[RDSX_MAP_WORDS];
};

static inline bool rdsx_port_map_test(const struct rdsx_port_map *map, u16 port)
{
	return READ_ONCE(map->words[port / 64]) & BIT_ULL(port % 64);
}

/**
 * struct rdsx_laddr - a local address that has a socket or a conn
 * @addr: the key
 * @hash_node: in the table of @net
 * @net: its namespace
 * @users: its sockets and conns
 * @ports: its sockets, which only socket/ looks into
 * @unbinds: counts the sockets that have left @ports
 * @conns: its conns; under the mutex of @net
 * @flows: those of their flows that have a link, by number; RCU
 * @nr_flows: how many entries @flows has
 * @announce: sends @map to them, when they are many
 * @map_lock: serialises changes to the next two, which are read without it
 * @map: its congested ports
 * @map_words: a bit for each word of @map that is not zero
 * @watchers: how many of its sockets want to hear of all their peers
 * @resumes: counts the calls of rdsx_laddr_resume()
 * @rcu: for freeing
 */
struct rdsx_laddr {
	struct rdsx_addr addr;
	struct rhash_head hash_node;
	struct rdsx_net *net;
	refcount_t users;
	struct xarray ports;
	atomic_long_t unbinds;
	struct list_head conns;
	struct xarray flows;
	atomic_t nr_flows;
	struct work_struct announce;
	spinlock_t map_lock; /* innermost */
	struct rdsx_port_map *map;
	DECLARE_BITMAP(map_words, RDSX_MAP_WORDS);
	atomic_t watchers;
	atomic_t resumes;
	struct rcu_head rcu;
};

#endif
