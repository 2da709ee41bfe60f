// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which route a flow takes. The flows are dealt out over the best routes, of which as many as
 * possible have no port in common. Either end leaves a route that is bad, but only the one with the
 * lower address moves a link for balance, so the two need not agree.
 */
#include "conn/routes.h"
#include "flow/heartbeat.h"

enum rdsx_rank {
	RDSX_RANK_USELESS,	/* not allowed, or our own port is down */
	RDSX_RANK_DOWN,
	RDSX_RANK_DRAINED,
	RDSX_RANK_UNSURE,	/* untried, or slow to answer */
	RDSX_RANK_RECOVERING,
	RDSX_RANK_SETTLED,
};

static enum rdsx_rank rdsx_route_rank(const struct rdsx_routes *routes, int index)
{
	const struct rdsx_route *route = &routes->routes[index];

	if (!route->allowed || (rdsx_route_local(routes, index)->flags & RDSX_RAIL_DOWN))
		return RDSX_RANK_USELESS;
	if (route->health == RDSX_ROUTE_DOWN)
		return RDSX_RANK_DOWN;
	if (rdsx_route_flags(routes, index) & RDSX_RAIL_DRAINED)
		return RDSX_RANK_DRAINED;
	if (route->health == RDSX_ROUTE_UNTRIED || route->suspect || route->misses)
		return RDSX_RANK_UNSURE;
	return rdsx_route_settled(route) ? RDSX_RANK_SETTLED : RDSX_RANK_RECOVERING;
}

/* A bit for each rank that some route has. */
static unsigned long rdsx_routes_ranks(const struct rdsx_routes *routes)
{
	unsigned long ranks = 0;
	int index;

	for (index = 0; index < RDSX_ROUTES_MAX; index++)
		ranks |= BIT(rdsx_route_rank(routes, index));
	return ranks;
}

/*
 * The @nth route of @rank from the index @first on, counted round; or 0 if there is none. With
 * @apart, of those that have no port in common.
 */
static int rdsx_routes_deal(const struct rdsx_routes *routes, enum rdsx_rank rank, int first,
			    u32 nth, bool apart)
{
	u32 ours_taken = 0, theirs_taken = 0, count = 0;
	u8 hand[RDSX_ROUTES_MAX];
	int index;

	for (index = first; index < RDSX_ROUTES_MAX; index++) {
		u32 ours = BIT(index / RDSX_RAILS_MAX), theirs = BIT(index % RDSX_RAILS_MAX);

		if (rdsx_route_rank(routes, index) != rank ||
		    (apart && ((ours_taken & ours) || (theirs_taken & theirs))))
			continue;
		ours_taken |= ours;
		theirs_taken |= theirs;
		hand[count++] = index;
	}
	return count ? hand[nth % count] : 0;
}

/**
 * rdsx_routes_choose - pick the route for an attempt
 * @routes: the conn's
 * @flow: the index of the flow
 * @failures: how many of its attempts in a row have failed
 * @keep: take the route of the last attempt again, unless that is down
 * @via: the route of the last attempt, whose addresses it sets
 *
 * Context: process; takes the lock.
 * Return: the token that the peer asks for on any route but the first.
 */
u64 rdsx_routes_choose(struct rdsx_routes *routes, u32 flow, u32 failures, bool keep,
		       struct rdsx_conn_name *via)
{
	enum rdsx_rank best;
	int index;
	u64 token;

	spin_lock(&routes->lock);
	best = __fls(rdsx_routes_ranks(routes));
	index = keep ? rdsx_route_find(routes, via) : -1;
	if (index < 0 || rdsx_route_rank(routes, index) <= RDSX_RANK_DOWN)
		index = rdsx_routes_deal(routes, best, 0, flow + failures, !failures);
	/* A peer that has restarted can be reached only on the first. */
	if (best == RDSX_RANK_USELESS || (best == RDSX_RANK_DOWN && !(failures % 2) &&
					  rdsx_route_rank(routes, 0) == best))
		index = 0;
	else if (best == RDSX_RANK_DOWN)
		index = rdsx_routes_deal(routes, best, 1, failures / 2, false);
	rdsx_route_name(routes, index, via);
	token = routes->theirs.token;
	spin_unlock(&routes->lock);
	return token;
}

static enum rdsx_route_advice __rdsx_routes_advise(const struct rdsx_routes *routes, u32 flow,
						   int index)
{
	unsigned long ranks = rdsx_routes_ranks(routes);
	enum rdsx_rank best = __fls(ranks), rank;

	if (!routes->ours.rails.count)
		return RDSX_ROUTE_DISOWNED;
	if (index < 0)
		return RDSX_ROUTE_FAILING;

	rank = rdsx_route_rank(routes, index);
	if (best <= RDSX_RANK_DOWN)
		return RDSX_ROUTE_STAY;
	if (rdsx_route_flags(routes, index) & RDSX_RAIL_DOWN)
		return RDSX_ROUTE_DEAD;
	if (rank == RDSX_RANK_DOWN)
		return rdsx_route_outlived(routes, index) ? RDSX_ROUTE_FAILING : RDSX_ROUTE_STAY;
	if (rank == RDSX_RANK_DRAINED && best >= RDSX_RANK_RECOVERING)
		return RDSX_ROUTE_LEAVE;
	if (best == RDSX_RANK_SETTLED && !(ranks & BIT(RDSX_RANK_UNSURE)) &&
	    ipv6_addr_cmp(&routes->name.local, &routes->name.peer) < 0 &&
	    rdsx_routes_deal(routes, best, 0, flow, true) != index)
		return RDSX_ROUTE_BALANCE;
	return RDSX_ROUTE_STAY;
}

/*
 * What @flow is to do with its link or attempt by @via. A link that is @up asks at least at each
 * beat, which keeps the other routes probed. Process context; takes the lock.
 */
enum rdsx_route_advice rdsx_routes_advise(struct rdsx_routes *routes, u32 flow, bool up,
					  const struct rdsx_conn_name *via)
{
	enum rdsx_route_advice advice;
	int index;

	spin_lock(&routes->lock);
	index = rdsx_route_find(routes, via);
	if (up && index >= 0 && routes->routes[index].health == RDSX_ROUTE_UP)
		routes->routes[index].probe_at = jiffies + RDSX_PROBE_IDLE;
	if (up && time_after_eq(jiffies, routes->wanted_until))
		rdsx_routes_kick(routes);
	if (up)
		routes->wanted_until = jiffies + 3 * msecs_to_jiffies(rdsx_beat_ms());
	advice = __rdsx_routes_advise(routes, flow, index);
	spin_unlock(&routes->lock);
	return advice;
}
