// SPDX-License-Identifier: GPL-2.0-only
/*
 * The health of routes. One is up once a probe or a link has shown so, and down when a port at
 * either end is, or an attempt or its probes have failed.
 *
 * A dead or stalled peer takes all its routes down. So a route counts as lost only when it has been
 * outlived: another has answered since. One that was lost must stay up for rail_failback_ms before
 * flows return to it, and for twice as long after each further loss.
 *
 * A busy peer is slow on all routes, and moving links would only add to its work. So every
 * time-out grows by its lag: the longest that it has lately taken over an answer that did come.
 */
#include "conn/routes.h"

#define RDSX_FLAPS_MAX	6
/* A route that has been up for this many times as long as it had to has stopped flapping. */
#define RDSX_FLAPS_FORGOTTEN	4
#define RDSX_LAG_HALF_LIFE	(5 * HZ)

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

/* Ages compare rightly for twice as long as time_after() does; a route may be long idle. */
static unsigned long rdsx_age(unsigned long when)
{
	return jiffies - when;
}

static bool __rdsx_routes_heard_since(const struct rdsx_routes *routes, unsigned long when)
{
	const struct rdsx_route *route;

	for (route = routes->routes; route < routes->routes + RDSX_ROUTES_MAX; route++) {
		if (route->health == RDSX_ROUTE_UP && rdsx_age(route->heard_at) <= rdsx_age(when))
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

/* The peer's lag, in jiffies. */
unsigned long __rdsx_routes_lag(const struct rdsx_routes *routes)
{
	unsigned long halvings = (jiffies - routes->lag_at) / RDSX_LAG_HALF_LIFE;

	return halvings < BITS_PER_LONG ? routes->lag >> halvings : 0;
}

unsigned long rdsx_routes_lag(struct rdsx_routes *routes)
{
	unsigned long lag;

	spin_lock(&routes->lock);
	lag = __rdsx_routes_lag(routes);
	spin_unlock(&routes->lock);
	return lag;
}

/* An answer has come after @lag jiffies. The limit leaves time to fail over before a verdict. */
void rdsx_routes_note_lag(struct rdsx_routes *routes, unsigned long lag)
{
	lag = min(lag, rdsx_setting_jiffies(heartbeat_timeout_ms) / 8);
	if (lag >= __rdsx_routes_lag(routes)) {
		routes->lag = lag;
		routes->lag_at = jiffies;
	}
}

/* A link by @via has had answers. They outweigh probes that left earlier, and were only slow. */
void rdsx_routes_answered(struct rdsx_routes *routes, const struct rdsx_conn_name *via,
			  const struct rdsx_silence *seen)
{
	struct rdsx_route *route;
	int index;

	spin_lock(&routes->lock);
	rdsx_routes_note_lag(routes, msecs_to_jiffies(seen->lag_ms));
	index = rdsx_route_find(routes, via);
	if (index < 0 || seen->silent || (rdsx_route_flags(routes, index) & RDSX_RAIL_DOWN))
		goto unlock;

	route = &routes->routes[index];
	if (route->health == RDSX_ROUTE_DOWN) {
		if (rdsx_age(seen->answered_at) < rdsx_age(route->since))
			rdsx_route_set_up(routes, index);
	} else if (rdsx_age(seen->answered_at) < rdsx_age(route->heard_at)) {
		route->heard_at = seen->answered_at;
	}
unlock:
	spin_unlock(&routes->lock);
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
