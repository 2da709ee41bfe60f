/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The routes between one local address and one peer, which its conns at all TOS values share. They
 * exist only if one of the two has a second rail. Private to conn/.
 */
#ifndef _RDSX_CONN_ROUTES_H
#define _RDSX_CONN_ROUTES_H

#include <linux/ratelimit.h>

#include "conn/conn.h"
#include "flow/rails.h"

#define RDSX_ROUTES_MAX	(RDSX_RAILS_MAX * RDSX_RAILS_MAX)
/* How often a route that works, and has no link, is probed. */
#define RDSX_PROBE_IDLE	(10 * HZ)

enum rdsx_route_health {
	RDSX_ROUTE_UNTRIED,
	RDSX_ROUTE_UP,
	RDSX_ROUTE_DOWN,
};

/**
 * struct rdsx_route - one of our addresses and one of the peer's. Times are in jiffies
 * @allowed: the two are in one network. Otherwise the rest is zero
 * @health: an enum rdsx_route_health
 * @suspect: a link or an attempt on it is silent, and no probe has been answered since
 * @probe_now: probe it, even if the peer has no link
 * @reported_down: the log and the sockets have been told that it is lost
 * @misses: how many probes in a row have failed
 * @flaps: how often it was lost, since it last stayed up for long
 * @since: when it became up; or down, counted from the probe that found that out
 * @heard_at: when it last answered a probe, or a link on it came up or had an answer
 * @probe_at: when the next probe is due
 */
struct rdsx_route {
	bool allowed;
	u8 health;
	bool suspect;
	bool probe_now;
	bool reported_down;
	u8 misses;
	u8 flaps;
	unsigned long since;
	unsigned long heard_at;
	unsigned long probe_at;
};

/**
 * struct rdsx_routes - see above
 * @node: in the tree of the namespace, whose mutex guards this and the next two
 * @conns: those that have it, and have not been evicted
 * @users: those that have it
 * @id: its number in the namespace
 * @serial: from rdsx_new_serial()
 * @laddr: their address, which they hold
 * @name: theirs, at TOS 0
 * @peer_id: theirs too
 * @work: probes routes, and tells the conns of changes: see probe.c
 * @lock: guards the rest
 * @life: of the peer that @ours.token is for, and that @theirs is of
 * @ours: what we tell the peer
 * @theirs: what it has told us. Until then there is only its own address, and no token
 * @wanted_until: routes are probed until then, since the peer has a link
 * @lag: how slowly the peer has answered, in jiffies: see health.c
 * @lag_at: when that was
 * @changed: the conns have yet to hear of a change of health
 * @closing: it has no users
 * @nr_probes: those that have yet to be closed
 * @pace: of new probes, since the peer says where they go
 * @probes: by route, until their verdict. Only @work changes this
 * @routes: by rdsx_route_index()
 */
struct rdsx_routes {
	struct rb_node node;
	struct list_head conns;
	u32 users;
	u32 id;
	u64 serial;
	struct rdsx_laddr *laddr;
	struct rdsx_conn_name name;
	u32 peer_id;
	struct delayed_work work;

	spinlock_t lock; /* process context; only that of the settings is taken inside */
	u64 life;
	struct rdsx_addresses ours;
	struct rdsx_addresses theirs;
	unsigned long wanted_until;
	unsigned long lag;
	unsigned long lag_at;
	bool changed;
	bool closing;
	u32 nr_probes;
	struct ratelimit_state pace;
	struct rdsx_probe *probes[RDSX_ROUTES_MAX];
	struct rdsx_route routes[RDSX_ROUTES_MAX];
};

/* What is to become of a link, or an attempt, on some route. */
enum rdsx_route_advice {
	RDSX_ROUTE_STAY,
	RDSX_ROUTE_BALANCE,	/* it works, but the flow belongs on another */
	RDSX_ROUTE_LEAVE,	/* it may work, but is not to be used */
	RDSX_ROUTE_FAILING,	/* it is no route any more, or is down and outlived */
	RDSX_ROUTE_DEAD,	/* one of its ports is down */
	RDSX_ROUTE_DISOWNED,	/* we no longer have the conn's own address */
};

static inline int rdsx_route_index(int ours, int theirs)
{
	return ours * RDSX_RAILS_MAX + theirs;
}

static inline const struct rdsx_rail *rdsx_route_local(const struct rdsx_routes *routes, int index)
{
	return &routes->ours.rails.rails[index / RDSX_RAILS_MAX];
}

static inline const struct rdsx_rail *rdsx_route_peer(const struct rdsx_routes *routes, int index)
{
	return &routes->theirs.rails.rails[index % RDSX_RAILS_MAX];
}

/* The flags of the rails at both ends of a route. */
static inline u8 rdsx_route_flags(const struct rdsx_routes *routes, int index)
{
	return rdsx_route_local(routes, index)->flags | rdsx_route_peer(routes, index)->flags;
}

/* Sets the addresses of @via, and leaves its scope and TOS. */
static inline void rdsx_route_name(const struct rdsx_routes *routes, int index,
				   struct rdsx_conn_name *via)
{
	via->local = rdsx_route_local(routes, index)->ip;
	via->peer = rdsx_route_peer(routes, index)->ip;
}

static inline void rdsx_routes_kick(struct rdsx_routes *routes)
{
	mod_delayed_work(rdsx_routes_wq, &routes->work, 0);
}

/* The routes of @conn, which keeps them; or NULL. Needs no lock. */
static inline struct rdsx_routes *rdsx_conn_routes(const struct rdsx_conn *conn)
{
	/* Pairs with rdsx_routes_attach(). */
	return smp_load_acquire(&conn->routes);
}

/* health.c. These need the lock. */
int rdsx_route_find(const struct rdsx_routes *routes, const struct rdsx_conn_name *via);
void rdsx_route_set_up(struct rdsx_routes *routes, int index);
void rdsx_route_set_down(struct rdsx_routes *routes, int index, unsigned long since);
bool rdsx_route_outlived(const struct rdsx_routes *routes, int index);
bool rdsx_route_settled(const struct rdsx_route *route);
void rdsx_routes_probe_all(struct rdsx_routes *routes);
unsigned long __rdsx_routes_lag(const struct rdsx_routes *routes);
void rdsx_routes_note_lag(struct rdsx_routes *routes, unsigned long lag);

/* And these take it. */
unsigned long rdsx_routes_lag(struct rdsx_routes *routes);
void rdsx_routes_answered(struct rdsx_routes *routes, const struct rdsx_conn_name *via,
			  const struct rdsx_silence *seen);
void rdsx_routes_link_up(struct rdsx_routes *routes, const struct rdsx_conn_name *via);
void rdsx_routes_failed(struct rdsx_routes *routes, const struct rdsx_conn_name *via);
void rdsx_routes_suspect(struct rdsx_routes *routes, const struct rdsx_conn_name *via);
bool rdsx_routes_heard_since(struct rdsx_routes *routes, unsigned long when);

/* choice.c */
u64 rdsx_routes_choose(struct rdsx_routes *routes, u32 flow, u32 failures, bool keep,
		       struct rdsx_conn_name *via);
enum rdsx_route_advice rdsx_routes_advise(struct rdsx_routes *routes, u32 flow, bool up,
					  const struct rdsx_conn_name *via);

/* probe.c */
void rdsx_routes_work(struct work_struct *work);
void rdsx_routes_stop_probing(struct rdsx_routes *routes);

/* routes.c */
struct rdsx_routes *rdsx_routes_attach(struct rdsx_conn *conn, bool create);
void rdsx_routes_detach(struct rdsx_conn *conn);
void rdsx_routes_meet(struct rdsx_routes *routes, u64 life);
void rdsx_rails_for_peer(struct rdsx_transport *transport, const struct rdsx_conn_name *name,
			 struct rdsx_rails *rails);
struct rdsx_addresses rdsx_routes_refresh(struct rdsx_routes *routes);
void rdsx_routes_learn(struct rdsx_routes *routes, u64 life, const struct rdsx_addresses *theirs);
void rdsx_routes_unlearn(struct rdsx_routes *routes);
int rdsx_routes_admit(struct rdsx_net *net, const struct rdsx_conn_name *name,
		      const struct rdsx_conn_name *via, u64 token, bool probe);

#endif
