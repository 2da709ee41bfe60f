// SPDX-License-Identifier: GPL-2.0-only
/*
 * The health of routes. One is up once a probe or a link has shown so, and down when a port at
 * either end is, or an attempt or its probes have failed.
 *
 * A dead or stalled peer takes all its routes down. So a route counts as lost only when it has been
 * outlived: another has answered since. One that was lost must stay up for rail_failback_ms before
 * flows return to it, and for twice as long after each further loss.
 */
#include "conn/routes.h"

#define RDSX_FLAPS_MAX	6
/* A route that has been up for this many times as long as it had to has stopped flapping. */
#define RDSX_FLAPS_FORGOTTEN	4

/* The index of the allowed route that has the addresses of @via, or -1. */
int rdsx_route_find(const struct rdsx_routes *routes, const struct rdsx_conn_name *via)
{
	int ours = rdsx_rails_find(&routes->ours.rails, &via->local);
	int theirs = rdsx_rails_find(&routes->theirs.rails, &via->peer);

	lockdep_assert_held(&routes->lock);
	if (ours < 0 || theirs < 0 || !routes->routes[rdsx_route_index(ours, theirs)].allowed)
		return -1;
	return rdsx_route_index(ours, theirs);
}

static unsigned long rdsx_route_hold_time(const struct rdsx_route *route)
{
	return route->flaps ? rdsx_setting_jiffies(rail_failback_ms) << (route->flaps - 1) : 0;
}

/* Whether @route has been up for long enough that flows may return to it. */
bool rdsx_route_settled(const struct rdsx_route *route)
{
	return route->health == RDSX_ROUTE_UP &&
	       jiffies - route->since >= rdsx_route_hold_time(route);
}

/* Has all routes probed at once. One that is down may have been repaired since its last probe. */
void rdsx_routes_probe_all(struct rdsx_routes *routes)
{
	struct rdsx_route *route;

	for (route = routes->routes; route < routes->routes + RDSX_ROUTES_MAX; route++)
		route->probe_now |= route->allowed;
	rdsx_routes_kick(routes);
}

/* The route has just answered, whatever the peer last said of its rail. */
void rdsx_route_set_up(struct rdsx_routes *routes, int index)
{
	struct rdsx_route *route = &routes->routes[index];

	if (rdsx_route_local(routes, index)->flags & RDSX_RAIL_DOWN)
		return;
	routes->theirs.rails.rails[index % RDSX_RAILS_MAX].flags &= ~RDSX_RAIL_DOWN;
	if (route->health != RDSX_ROUTE_UP) {
		route->since = jiffies;
		route->flaps = min(route->flaps + route->reported_down, RDSX_FLAPS_MAX);
	}
	route->health = RDSX_ROUTE_UP;
	route->heard_at = jiffies;
	route->suspect = false;
	route->misses = 0;
	routes->changed = true;
	rdsx_routes_kick(routes);
}

/* The route has not worked @since then. */
void rdsx_route_set_down(struct rdsx_routes *routes, int index, unsigned long since)
{
	struct rdsx_route *route = &routes->routes[index];

	route->suspect = false;
	if (route->health == RDSX_ROUTE_DOWN)
		return;
	if (jiffies - route->since > RDSX_FLAPS_FORGOTTEN * rdsx_route_hold_time(route))
		route->flaps = 0;
	route->health = RDSX_ROUTE_DOWN;
	route->since = since;
	routes->changed = true;
	if (!rdsx_route_outlived(routes, index))
		rdsx_routes_probe_all(routes);
	rdsx_routes_kick(routes);
}

static bool __rdsx_routes_heard_since(const struct rdsx_routes *routes, unsigned long when)
{
	const struct rdsx_route *route;

	for (route = routes->routes; route < routes->routes + RDSX_ROUTES_MAX; route++) {
		if (route->health == RDSX_ROUTE_UP && jiffies - route->heard_at <= jiffies - when)
			return true;
	}
	return false;
}

/* Whether the route is down, and another has answered since. */
bool rdsx_route_outlived(const struct rdsx_routes *routes, int index)
{
	const struct rdsx_route *route = &routes->routes[index];

	return route->health == RDSX_ROUTE_DOWN && __rdsx_routes_heard_since(routes, route->since);
}

/* Whether a route that is up has answered since @when. */
bool rdsx_routes_heard_since(struct rdsx_routes *routes, unsigned long when)
{
	bool heard;

	spin_lock(&routes->lock);
	heard = __rdsx_routes_heard_since(routes, when);
	spin_unlock(&routes->lock);
	return heard;
}

/* A link has come up by @via. */
void rdsx_routes_link_up(struct rdsx_routes *routes, const struct rdsx_conn_name *via)
{
	int index;

	spin_lock(&routes->lock);
	index = rdsx_route_find(routes, via);
	if (index >= 0)
		rdsx_route_set_up(routes, index);
	spin_unlock(&routes->lock);
}

/* A link or an attempt has shown that @via does not work. */
void rdsx_routes_failed(struct rdsx_routes *routes, const struct rdsx_conn_name *via)
{
	int index;

	spin_lock(&routes->lock);
	index = rdsx_route_find(routes, via);
	if (index >= 0)
		rdsx_route_set_down(routes, index, jiffies);
	spin_unlock(&routes->lock);
}

/* A link or an attempt has a doubt about @via, which probes are to settle. */
void rdsx_routes_suspect(struct rdsx_routes *routes, const struct rdsx_conn_name *via)
{
	int index;

	spin_lock(&routes->lock);
	index = rdsx_route_find(routes, via);
	if (index >= 0 && !routes->routes[index].suspect) {
		routes->routes[index].suspect = routes->routes[index].health != RDSX_ROUTE_DOWN;
		rdsx_routes_probe_all(routes);
	}
	spin_unlock(&routes->lock);
}
