// SPDX-License-Identifier: GPL-2.0-only
/* Two rails in one subnet, and so four routes. The ledger sees what is lost, repeated or late. */
#include "conn/inspect.h"
#include "conn/routes.h"
#include "fake_host.h"

static struct fake_host *const a = &fake_hosts[0], *const b = &fake_hosts[1];

static void send_both_ways(struct kunit *test, int rounds)
{
	int i;

	for (i = 0; i < 2 * rounds * FAKE_PORTS; i++)
		fake_send(test, i % 2, 1 + i / 2 % FAKE_PORTS, 3000 * (i % 5), FAKE_ACK_NOW);
}

/* How many flows of @side are up, and end at @rail of the side @at. */
static int flows_at(int side, int at, int rail)
{
	struct rdsx_flow *flow;
	int count = 0;

	rdsx_for_each_flow(flow, index, &fake_hosts[side].conn->flows) {
		spin_lock_bh(&flow->lock);
		if (flow->session.live && flow->session.open && !flow->session.move)
			count += fake_rail_of(side == at ? &flow->link->route.local :
							   &flow->link->route.peer) == rail;
		spin_unlock_bh(&flow->lock);
	}
	return count;
}

static bool balanced(void)
{
	int i;

	for (i = 0; i < 4; i++) {
		if (flows_at(i / 2, i / 2, i % 2) != FAKE_PORTS / FAKE_RAILS)
			return false;
	}
	return true;
}

static void count_route_up(void *count, const struct rdsx_route_report *route)
{
	*(int *)count += !strcmp(route->state, "up");
}

static bool all_routes_up(void)
{
	int count = 0;

	rdsx_net_report_routes(a->laddr->net, count_route_up, &count);
	rdsx_net_report_routes(b->laddr->net, count_route_up, &count);
	return count == 2 * FAKE_RAILS * FAKE_RAILS;
}

static void start_on_two_rails(struct kunit *test, u32 seed)
{
	struct fake_config config = fake_calm(test);

	config.flows = FAKE_PORTS;
	config.two_rails = true;
	config.seed = seed;
	config.delay = seed % 3;
	WRITE_ONCE(rdsx_settings.rail_timeout_ms, 50);
	WRITE_ONCE(rdsx_settings.rail_failback_ms, 0);
	fake_start(test, &config);
	send_both_ways(test, 1);
	fake_drain(test);
	fake_run_until(test, all_routes_up() && balanced());
}

static void flows_are_dealt_over_the_rails(struct kunit *test)
{
	start_on_two_rails(test, 0);
	send_both_ways(test, 5);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_reset), 0);
	KUNIT_EXPECT_EQ(test, fake_counted(route_lost), 0);
	fake_finish(test);
}

/* The frames of the deaf end still arrive, and are not acknowledged. Only one end sends. */
static void route_fails_one_way(struct kunit *test)
{
	int deaf, port;

	for (deaf = 0; deaf < 2; deaf++) {
		start_on_two_rails(test, deaf);
		fake_fabric.sides[deaf].deaf[0] = true;
		for (port = 1; port <= FAKE_PORTS; port++)
			fake_send(test, 0, port, 100, FAKE_ACK_NOW);
		fake_drain(test);
		fake_run_until(test, flows_at(0, deaf, 1) == FAKE_PORTS);
		KUNIT_EXPECT_GT(test, atomic_read(&a->routes_lost), 0);

		fake_fabric.sides[deaf].deaf[0] = false;
		fake_run_until(test, balanced() && !atomic_read(&a->routes_lost));
		fake_finish(test);
	}
}

/* Side 1 hears nothing of the end of its links, whose frames would arrive if the rail came back. */
static void stale_qp_is_replaced(struct kunit *test)
{
	start_on_two_rails(test, 0);
	WRITE_ONCE(rdsx_settings.rail_timeout_ms, jiffies_to_msecs(FAKE_PATIENCE));
	fake_fabric.sides[0].deaf[0] = true;
	fake_fabric.sides[1].deaf[0] = true;
	send_both_ways(test, 3);
	fake_run_until_silent(test);

	/* A frame on the other rail would tell side 1 of the port, before the requests could. */
	fake_fabric.sides[0].muted = true;
	fake_fabric.sides[1].deaf[0] = false;
	fake_fabric_set_port(0, 0, false);
	fake_run_until(test, fake_counted(ib_listen_closed_stale) >= FAKE_PORTS / FAKE_RAILS);
	fake_fabric.sides[0].muted = false;
	fake_run_until(test, flows_at(1, 0, 1) == FAKE_PORTS);
	fake_fabric.sides[0].deaf[0] = false;
	fake_fabric_set_port(0, 0, true);
	send_both_ways(test, 3);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent);
	KUNIT_EXPECT_EQ(test, atomic_read(&b->delivered), b->sent);
}

/* Each end knows only of its own port, so the first route that either tries may be dead too. */
static void both_ends_fail_over_at_once(struct kunit *test)
{
	u32 seed;

	for (seed = 0; seed < 4; seed++) {
		start_on_two_rails(test, seed);
		send_both_ways(test, 3);
		fake_step(test);
		fake_fabric_set_port(0, 0, false);
		fake_fabric_set_port(1, seed / 2, false);
		send_both_ways(test, 3);
		fake_drain(test);
		fake_run_until(test, flows_at(0, 0, 1) == FAKE_PORTS &&
			       flows_at(0, 1, !(seed / 2)) == FAKE_PORTS);
		fake_finish(test);
	}
}

static void rails_fail_at_random(struct kunit *test)
{
	struct rnd_state random;
	int round, steps;

	prandom_seed_state(&random, 1);
	start_on_two_rails(test, 2);
	for (round = 0; round < 12; round++) {
		int side = fake_below(&random, 2), rail = fake_below(&random, FAKE_RAILS);
		bool silently = fake_below(&random, 2);

		send_both_ways(test, 2);
		for (steps = fake_below(&random, 8); steps; steps--)
			fake_step(test);
		if (silently)
			fake_fabric.sides[side].deaf[rail] = true;
		else
			fake_fabric_set_port(side, rail, false);
		send_both_ways(test, 2);
		fake_drain(test);
		fake_fabric.sides[side].deaf[rail] = false;
		fake_fabric_set_port(side, rail, true);
	}
	KUNIT_EXPECT_GT(test, fake_counted(route_lost), 0);
	fake_finish(test);
}

static void flapping_rail_is_not_returned_to(struct kunit *test)
{
	u64 moves;
	int flap;

	start_on_two_rails(test, 0);
	WRITE_ONCE(rdsx_settings.rail_failback_ms, jiffies_to_msecs(FAKE_PATIENCE));
	moves = fake_counted(conn_moved);
	for (flap = 0; flap < 3; flap++) {
		fake_fabric_set_port(1, 1, false);
		send_both_ways(test, 1);
		fake_run_until(test, atomic_read(&a->routes_lost) == FAKE_RAILS);
		fake_fabric_set_port(1, 1, true);
		fake_run_until(test, !atomic_read(&a->routes_lost));
		fake_run_until_silent(test);
		KUNIT_EXPECT_EQ(test, flows_at(0, 1, 1), 0);
	}
	KUNIT_EXPECT_EQ(test, fake_counted(conn_moved), moves);

	WRITE_ONCE(rdsx_settings.rail_failback_ms, 0);
	fake_run_until(test, balanced());
	fake_finish(test);
}

static void bad_join_is_refused(struct kunit *test)
{
	struct rdsx_conn_name allowed, elsewhere;
	struct rdsx_cm_params join = { .version = RDSX_VERSION_JOIN, .marked = true };
	u64 token;

	start_on_two_rails(test, 0);
	token = data_race(b->conn->routes->ours.token); /* it changes only with a restart */
	join.from = fake_fabric_ip(0, 0);
	join.to = fake_fabric_ip(1, 0);
	allowed = (struct rdsx_conn_name){ fake_fabric_ip(1, 1), fake_fabric_ip(0, 1) };
	elsewhere = allowed;
	elsewhere.peer.s6_addr[14]++;

	join.token = token ^ 2;
	KUNIT_EXPECT_EQ(test, fake_fabric_request(1, &allowed, &join), -ENOKEY);
	join.token = token;
	KUNIT_EXPECT_EQ(test, fake_fabric_request(1, &elsewhere, &join), -EACCES);
	join.probes = true;
	KUNIT_EXPECT_EQ(test, fake_fabric_request(1, &elsewhere, &join), -EACCES);
	KUNIT_EXPECT_EQ(test, fake_fabric_request(1, &allowed, &join), -EALREADY);
	KUNIT_EXPECT_EQ(test, fake_counted(route_join_refused), 3);

	send_both_ways(test, 2);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_reset), 0);
	fake_finish(test);
}

/* The rail by which side 0 could tell of its second address fails first. */
static void join_from_an_untold_address_is_taken(struct kunit *test)
{
	struct rdsx_addresses stale;
	struct rdsx_routes *routes;

	start_on_two_rails(test, 0);
	routes = rdsx_conn_routes(b->conn);
	spin_lock(&routes->lock);
	stale = routes->theirs;
	spin_unlock(&routes->lock);
	stale.version += 100;
	stale.rails.count = 1;
	stale.rails.rails[1] = (struct rdsx_rail){};
	rdsx_routes_learn(routes, READ_ONCE(b->conn->flows.peer.life), &stale);

	fake_fabric_set_port(0, 0, false);
	fake_fabric_break();
	fake_send(test, 0, 1, 100, FAKE_ACK_NOW);
	fake_drain(test);
	fake_fabric_set_port(0, 0, true);
	fake_finish(test);
}

/* Tells side 1 that side 0 has a third rail, in the place of its second, which moves up. */
static void insert_rail(struct rdsx_routes *routes)
{
	struct rdsx_addresses theirs;

	spin_lock(&routes->lock);
	theirs = routes->theirs;
	spin_unlock(&routes->lock);
	theirs.version += 100;
	theirs.rails.rails[theirs.rails.count++] = theirs.rails.rails[1];
	theirs.rails.rails[1].ip.s6_addr[14]++;
	rdsx_routes_learn(routes, READ_ONCE(b->conn->flows.peer.life), &theirs);
}

static void count_route_and_insert_rail(void *count, const struct rdsx_route_report *route)
{
	if (++*(int *)count == FAKE_RAILS)
		insert_rail(rdsx_conn_routes(b->conn));
}

/* The new rail is in another network, and has no routes. */
static void routes_that_move_are_reported_once(struct kunit *test)
{
	int count = 0;

	start_on_two_rails(test, 0);
	rdsx_net_report_routes(b->laddr->net, count_route_and_insert_rail, &count);
	KUNIT_EXPECT_EQ(test, count, FAKE_RAILS * FAKE_RAILS);
	fake_finish(test);
}

static void count_route_to_third_rail(void *count, const struct rdsx_route_report *route)
{
	*(int *)count += route->via.peer.s6_addr[14] != route->via.local.s6_addr[14];
}

/* A join comes by a rail that was told of, and has just been allowed. */
static void join_does_not_repeat_a_rail(struct kunit *test)
{
	struct rdsx_conn_name via = { fake_fabric_ip(1, 0), fake_fabric_ip(0, 1) };
	char everywhere[] = "0.0.0.0/0", nowhere[] = "";
	struct rdsx_routes *routes;
	int count = 0, err;
	u64 token;

	start_on_two_rails(test, 0);
	routes = rdsx_conn_routes(b->conn);
	token = data_race(routes->ours.token); /* it changes only with a restart */
	via.peer.s6_addr[14]++;
	insert_rail(routes);
	rdsx_networks_parse(&rdsx_rail_networks, everywhere);
	err = rdsx_routes_admit(b->laddr->net, &routes->name, &via, token, false);
	rdsx_net_report_routes(b->laddr->net, count_route_to_third_rail, &count);
	rdsx_networks_parse(&rdsx_rail_networks, nowhere);
	KUNIT_EXPECT_EQ(test, err, 0);
	KUNIT_EXPECT_EQ(test, count, FAKE_RAILS);
	fake_finish(test);
}

static struct kunit_case rails_cases[] = {
	KUNIT_CASE(flows_are_dealt_over_the_rails),
	KUNIT_CASE(route_fails_one_way),
	KUNIT_CASE(stale_qp_is_replaced),
	KUNIT_CASE(both_ends_fail_over_at_once),
	KUNIT_CASE(rails_fail_at_random),
	KUNIT_CASE(flapping_rail_is_not_returned_to),
	KUNIT_CASE(bad_join_is_refused),
	KUNIT_CASE(join_from_an_untold_address_is_taken),
	KUNIT_CASE(routes_that_move_are_reported_once),
	KUNIT_CASE(join_does_not_repeat_a_rail),
	{}
};

static struct kunit_suite rails_suite = {
	.name		= "rdsx_rails",
	.suite_init	= fake_suite_init,
	.suite_exit	= fake_suite_exit,
	.exit		= fake_case_exit,
	.test_cases	= rails_cases,
};

kunit_test_suite(rails_suite);
