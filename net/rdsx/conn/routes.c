// SPDX-License-Identifier: GPL-2.0-only
/* Which routes there are to a peer: the rails of both ends, and the tokens for their use. */
#include <linux/random.h>

#include "conn/routes.h"

static int rdsx_routes_compare(const void *name, const struct rb_node *node)
{
	return memcmp(name, &rb_entry(node, struct rdsx_routes, node)->name,
		      offsetof(struct rdsx_conn_name, tos));
}

static bool rdsx_routes_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_routes_compare(&rb_entry(a, struct rdsx_routes, node)->name, b) < 0;
}

static struct rdsx_routes *rdsx_routes_find(struct rdsx_net *net, const struct rdsx_conn_name *name)
{
	lockdep_assert_held(&net->mutex);
	return rb_entry_safe(rb_find(name, &net->routes, rdsx_routes_compare), struct rdsx_routes,
			     node);
}

/* Whether our rail @ours and the address @ip of the peer are in one network that may be used. */
static bool rdsx_rail_reaches(const struct rdsx_routes *routes, int ours, const struct in6_addr *ip)
{
	const struct rdsx_rails *local = &routes->ours.rails;
	int network = ours ? rdsx_rails_network(local, &local->rails[ours].ip) : 0;

	return network >= 0 && network == rdsx_rails_network(local, ip) &&
	       rdsx_rails_network(local, &routes->name.peer) >= 0;
}

/* The first route is the one that the conn is named by, and always allowed. */
static bool rdsx_route_allowed(const struct rdsx_routes *routes, int ours, int theirs)
{
	const struct rdsx_rails *peer = &routes->theirs.rails;

	if (!ours && !theirs)
		return true;
	return ours < routes->ours.rails.count && theirs < peer->count && routes->theirs.token &&
	       rdsx_rail_reaches(routes, ours, &peer->rails[theirs].ip);
}

/* Makes the table anew for the present rails. A route that was there keeps its health. */
static void rdsx_routes_rebuild(struct rdsx_routes *routes, const struct rdsx_rails *were_ours,
				const struct rdsx_rails *were_theirs)
{
	struct rdsx_route old[RDSX_ROUTES_MAX];
	int index;

	memcpy(old, routes->routes, sizeof(old));
	memset(routes->routes, 0, sizeof(old));
	for (index = 0; index < RDSX_ROUTES_MAX; index++) {
		int ours = rdsx_rails_find(were_ours, &rdsx_route_local(routes, index)->ip);
		int theirs = rdsx_rails_find(were_theirs, &rdsx_route_peer(routes, index)->ip);
		struct rdsx_route *route = &routes->routes[index];
		u8 flags = 0;

		if (!rdsx_route_allowed(routes, index / RDSX_RAILS_MAX, index % RDSX_RAILS_MAX))
			continue;
		if (ours >= 0 && theirs >= 0) {
			*route = old[rdsx_route_index(ours, theirs)];
			flags = were_ours->rails[ours].flags | were_theirs->rails[theirs].flags;
		}
		if (!route->allowed || (flags & RDSX_RAIL_DOWN))
			route->probe_at = jiffies;
		route->allowed = true;
	}
	for (index = 0; index < RDSX_ROUTES_MAX; index++) {
		if (routes->routes[index].allowed &&
		    (rdsx_route_flags(routes, index) & RDSX_RAIL_DOWN))
			rdsx_route_set_down(routes, index, jiffies);
	}
	routes->changed = true;
	rdsx_routes_kick(routes);
}

/* A token that a peer had in another life, or on another host, is of no use to it. */
static void rdsx_routes_forget_peer(struct rdsx_routes *routes, u64 life)
{
	routes->life = life;
	routes->ours.token = get_random_u64() | 1;
	routes->ours.version++;
	routes->theirs = (struct rdsx_addresses){
		.rails = { .count = 1, .rails[0].ip = routes->name.peer },
	};
	memset(routes->routes, 0, sizeof(routes->routes));
	routes->routes->allowed = true;
	routes->routes->probe_at = jiffies;
}

static struct rdsx_routes *rdsx_routes_create(struct rdsx_conn *conn)
{
	struct rdsx_routes *routes = kzalloc(sizeof(*routes), GFP_KERNEL);
	struct rdsx_net *net = conn->laddr->net;

	if (!routes)
		return NULL;
	if (xa_alloc(&net->routes_by_id, &routes->id, routes, xa_limit_31b, GFP_KERNEL)) {
		kfree(routes);
		return NULL;
	}
	routes->serial = rdsx_new_serial();
	INIT_LIST_HEAD(&routes->conns);
	routes->laddr = conn->laddr;
	routes->name = conn->name;
	routes->name.tos = 0;
	routes->peer_id = conn->peer_id;
	INIT_DELAYED_WORK(&routes->work, rdsx_routes_work);
	spin_lock_init(&routes->lock);
	ratelimit_state_init(&routes->pace, HZ, 4 * RDSX_ROUTES_MAX);
	ratelimit_set_flags(&routes->pace, RATELIMIT_MSG_ON_RELEASE);
	routes->ours.rails = (struct rdsx_rails){ .count = 1, .subnet_len = 128 };
	routes->ours.rails.rails->ip = conn->name.local;
	routes->wanted_until = jiffies;
	rdsx_routes_forget_peer(routes, READ_ONCE(conn->flows.peer.life));
	rb_add(&routes->node, &net->routes, rdsx_routes_less);
	return routes;
}

/*
 * Returns the routes of @conn. If it has none it gets those of another TOS, or with @create new
 * ones; else, or without memory, returns NULL. For a dialer; takes the namespace's mutex.
 */
struct rdsx_routes *rdsx_routes_attach(struct rdsx_conn *conn, bool create)
{
	struct rdsx_routes *routes = rdsx_conn_routes(conn);
	struct rdsx_net *net = conn->laddr->net;

	if (routes || (!create && RB_EMPTY_ROOT(&net->routes)))
		return routes;

	mutex_lock(&net->mutex);
	if (!conn->routes && !conn->evicted) {
		routes = rdsx_routes_find(net, &conn->name);
		if (!routes && create)
			routes = rdsx_routes_create(conn);
	}
	if (routes) {
		routes->users++;
		list_add(&conn->routes_entry, &routes->conns);
		smp_store_release(&conn->routes, routes); /* pairs with rdsx_conn_routes() */
	}
	mutex_unlock(&net->mutex);
	return rdsx_conn_routes(conn);
}

/* For a @conn that has left the tables, and is being freed. Sleeps; takes the namespace's mutex. */
void rdsx_routes_detach(struct rdsx_conn *conn)
{
	struct rdsx_routes *routes = conn->routes;
	struct rdsx_net *net = conn->laddr->net;
	bool last;

	if (!routes)
		return;
	mutex_lock(&net->mutex);
	last = !--routes->users;
	if (last) {
		rb_erase(&routes->node, &net->routes);
		xa_erase(&net->routes_by_id, routes->id);
	}
	mutex_unlock(&net->mutex);
	if (last) {
		rdsx_routes_stop_probing(routes);
		kfree(routes);
	}
}

/* A link has come up, to the peer's @life. Takes the lock. */
void rdsx_routes_meet(struct rdsx_routes *routes, u64 life)
{
	spin_lock(&routes->lock);
	if (routes->life != life)
		rdsx_routes_forget_peer(routes, life);
	spin_unlock(&routes->lock);
}

/* &rdsx_transport.rails for the conn @name. A peer in no allowed network gets only the first. */
void rdsx_rails_for_peer(struct rdsx_transport *transport, const struct rdsx_conn_name *name,
			 struct rdsx_rails *rails)
{
	transport->rails(transport, &name->local, rails);
	if (rails->count > 1 && rdsx_rails_network(rails, &name->peer) < 0) {
		memset(rails->rails + 1, 0, (RDSX_RAILS_MAX - 1) * sizeof(*rails->rails));
		rails->count = 1;
	}
}

/* Looks at our rails and the settings again. Returns what to tell the peer. Takes the lock. */
struct rdsx_addresses rdsx_routes_refresh(struct rdsx_routes *routes)
{
	struct rdsx_transport *transport = routes->laddr->net->transport;
	struct rdsx_addresses ours;

	spin_lock(&routes->lock);
	ours = routes->ours;
	rdsx_rails_for_peer(transport, &routes->name, &routes->ours.rails);
	routes->ours.version += !!memcmp(&ours.rails, &routes->ours.rails, sizeof(ours.rails));
	rdsx_routes_rebuild(routes, &ours.rails, &routes->theirs.rails);
	ours = routes->ours;
	spin_unlock(&routes->lock);
	return ours;
}

/* Takes the addresses that the peer has told in its @life, unless they are old. Takes the lock. */
void rdsx_routes_learn(struct rdsx_routes *routes, u64 life, const struct rdsx_addresses *theirs)
{
	spin_lock(&routes->lock);
	if (life == routes->life && (theirs->token != routes->theirs.token ||
				     (s32)(theirs->version - routes->theirs.version) > 0)) {
		struct rdsx_rails before = routes->theirs.rails;

		routes->theirs = *theirs;
		rdsx_routes_rebuild(routes, &routes->ours.rails, &before);
	}
	spin_unlock(&routes->lock);
}

/* Another node, or another life, now has the peer's first address. Needs the lock. */
void rdsx_routes_unlearn(struct rdsx_routes *routes)
{
	struct rdsx_rails before = routes->theirs.rails;

	routes->theirs = (struct rdsx_addresses){
		.rails = { .count = 1, .rails[0].ip = routes->name.peer },
	};
	rdsx_routes_rebuild(routes, &routes->ours.rails, &before);
}

/*
 * A request may overtake the frame in which the peer tells of its address, or there may have been
 * no link for that. The token vouches for the address, so a join adds it to the peer's rails.
 */
static bool rdsx_routes_accept(struct rdsx_routes *routes, const struct rdsx_conn_name *via,
			       bool probe)
{
	int ours = rdsx_rails_find(&routes->ours.rails, &via->local);
	struct rdsx_rails *theirs = &routes->theirs.rails, before = *theirs;

	if (rdsx_route_find(routes, via) >= 0)
		return true;
	if (ours < 0 || !rdsx_rail_reaches(routes, ours, &via->peer))
		return false;
	if (probe)
		return true;
	if (!routes->theirs.token)
		return false;
	/* An address that is known has no route if the settings have only just allowed it. */
	if (rdsx_rails_find(theirs, &via->peer) < 0) {
		if (theirs->count == RDSX_RAILS_MAX)
			return false;
		theirs->rails[theirs->count++] = (struct rdsx_rail){ .ip = via->peer };
	}
	rdsx_routes_rebuild(routes, &routes->ours.rails, &before);
	return true;
}

/*
 * Returns 0 if a request that came by @via with @token may join the conn @name, or be answered as
 * a @probe of it; -ENOKEY if the token is wrong; else -EACCES. Sleeps; takes the mutex of @net.
 */
int rdsx_routes_admit(struct rdsx_net *net, const struct rdsx_conn_name *name,
		      const struct rdsx_conn_name *via, u64 token, bool probe)
{
	struct rdsx_routes *routes;
	int err = -ENOKEY;

	mutex_lock(&net->mutex);
	routes = rdsx_routes_find(net, name);
	if (routes) {
		spin_lock(&routes->lock);
		if (token == routes->ours.token)
			err = rdsx_routes_accept(routes, via, probe) ? 0 : -EACCES;
		spin_unlock(&routes->lock);
	}
	mutex_unlock(&net->mutex);
	return err;
}
