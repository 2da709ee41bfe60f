// SPDX-License-Identifier: GPL-2.0-only
/* Idle links that close, and conns that are evicted. The ledger sees a repeat or a silent loss. */
#include "fake_host.h"

#define ROUNDS	24

static struct fake_host *const a = &fake_hosts[0], *const b = &fake_hosts[1];

static bool in_state(int side, enum rdsx_conn_state state)
{
	return READ_ONCE(fake_hosts[side].conn->first.state) == state;
}

/* As the work item does, and in its place, since only that keeps the link from ending. */
static void offer_to_close(int side)
{
	struct rdsx_conn *conn = fake_hosts[side].conn;

	disable_delayed_work_sync(&conn->first.work);
	if (in_state(side, RDSX_CONN_UP))
		rdsx_flow_idle(&conn->first.flow);
	enable_delayed_work(&conn->first.work);
	rdsx_flow_kick(&conn->first.flow);
}

static void close_idle_link(struct kunit *test)
{
	offer_to_close(0);
	fake_run_until(test, in_state(0, RDSX_CONN_IDLE) && in_state(1, RDSX_CONN_IDLE));
}

static void expect_nothing_lost(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent);
	KUNIT_EXPECT_EQ(test, atomic_read(&b->delivered), b->sent);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 0);
}

static void idle_link_closes_and_either_end_may_forget(struct kunit *test)
{
	int forgets;

	fake_start_connected(test);
	for (forgets = 0; forgets < 4; forgets++) {
		close_idle_link(test);
		KUNIT_EXPECT_TRUE(test, list_empty(&fake_fabric.links));
		if (forgets & 1)
			KUNIT_EXPECT_TRUE(test, fake_forget(test, 0, true));
		if (forgets & 2)
			KUNIT_EXPECT_TRUE(test, fake_forget(test, 1, true));
		fake_send(test, 0, 1, 100, 0);
		fake_send(test, 1, 1, 100, 0);
		fake_drain(test);
		fake_run_until_silent(test);
	}
	KUNIT_EXPECT_EQ(test, fake_counted(conn_idle_closed), 8);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_reset), 0);
	fake_finish(test);
	expect_nothing_lost(test);
}

static void restart_after_an_idle_time_is_reported(struct kunit *test)
{
	fake_start_connected(test);
	close_idle_link(test);
	KUNIT_EXPECT_TRUE(test, fake_forget(test, 0, false));
	fake_restart(test, 1);
	fake_send(test, 0, 1, 100, 0);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 1);
}

static void watched_link_stays(struct kunit *test)
{
	int side;

	fake_start_connected(test);
	for (side = 0; side < 2; side++) {
		rdsx_laddr_watch(fake_hosts[side].laddr, true);
		offer_to_close(0);
		fake_run_until_silent(test);
		KUNIT_EXPECT_EQ(test, a->conn->first.flow.session.close, RDSX_CLOSE_NONE);
		rdsx_laddr_watch(fake_hosts[side].laddr, false);
	}
	fake_send(test, 0, 1, 100, 0);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_established), 2);
	fake_finish(test);
}

/* Two datagrams arrive and their acks are lost, a third is lost, and the receiver forgets. */
static void forget_with_datagrams_in_flight(struct kunit *test, bool wholly)
{
	fake_start_connected(test);
	fake_fabric.sides[1].muted = true;
	fake_send(test, 0, 1, 100, 0);
	fake_send(test, 0, 2, 5000, 0);
	fake_run_until(test, atomic_read(&a->delivered) == 3);
	fake_run_until_silent(test);
	fake_send(test, 0, 1, 100, 0)->doomed = wholly;

	fake_fabric_break();
	KUNIT_EXPECT_TRUE(test, fake_forget(test, 1, wholly));
	fake_fabric.sides[1].muted = false;
	fake_send(test, 0, 1, 100, 0);
	fake_finish(test);
}

static void eviction_loses_nothing(struct kunit *test)
{
	forget_with_datagrams_in_flight(test, false);
	expect_nothing_lost(test);
}

static void without_a_tombstone_the_sender_hears_of_its_losses(struct kunit *test)
{
	forget_with_datagrams_in_flight(test, true);
	KUNIT_EXPECT_EQ(test, fake_counted(send_failed_peer_restart), 3);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 0);
}

/* Its senders would never hear that the port has cleared. */
static void conn_with_a_congested_port_stays(struct kunit *test)
{
	fake_start_connected(test);
	fake_congest(1, 1, true);
	fake_run_until(test, rdsx_conn_congested(a->conn, 1));
	/* Its attempts fail, and for a long time it only waits. */
	WRITE_ONCE(a->conn->first.abandoned, U8_MAX);
	fake_fabric_break();
	KUNIT_EXPECT_FALSE(test, fake_forget(test, 0, false));
	WRITE_ONCE(a->conn->first.abandoned, 0);
	fake_congest(1, 1, false);
	fake_run_until(test, atomic64_read(&a->cleared));
	fake_finish(test);
}

static const void *seeds(const void *previous, char *description)
{
	static struct fake_param param;

	param.seed = previous ? param.seed + 1 : 1;
	param.legacy = param.seed > 4;
	snprintf(description, KUNIT_PARAM_DESC_SIZE, "seed %u", param.seed);
	return param.seed <= 6 ? &param : NULL;
}

static void send_and_step(struct kunit *test, struct rnd_state *random)
{
	int count;

	for (count = fake_below(random, 3); count; count--)
		fake_send(test, fake_below(random, 2), 1, fake_below(random, 3000), FAKE_ACK_NOW);
	for (count = fake_below(random, 6); count; count--)
		fake_step(test);
}

/* Offers to close cross each other and new data. No link breaks, so nothing may fail. */
static void closing_races_with_traffic(struct kunit *test)
{
	struct fake_config config = fake_calm(test);
	struct rnd_state random;
	int round;

	prandom_seed_state(&random, config.seed);
	config.legacy = false;
	config.delay = config.seed % 3;
	fake_start(test, &config);
	for (round = 0; round < ROUNDS; round++) {
		send_and_step(test, &random);
		fake_drain(test);
		offer_to_close(fake_below(&random, 2));
		send_and_step(test, &random);
		offer_to_close(fake_below(&random, 2));
		/* Two ends that have agreed need no tombstone. */
		fake_forget(test, fake_below(&random, 2), true);
	}
	fake_drain(test);
	fake_run_until_silent(test);
	KUNIT_EXPECT_GT(test, fake_counted(conn_idle_closed), 0);
	fake_finish(test);
	expect_nothing_lost(test);
	KUNIT_EXPECT_EQ(test, fake_counted(send_failed_peer_restart), 0);
}

static void eviction_races_with_broken_links(struct kunit *test)
{
	struct fake_config config = fake_calm(test);
	bool wholly = !config.legacy && config.seed % 2;
	struct rnd_state random;
	int round;

	prandom_seed_state(&random, config.seed);
	config.delay = config.seed % 3;
	config.flows = 1 + config.seed / 2 % 2;
	config.cut_odds = 30;
	config.handshake_cut_odds = 12;
	fake_start(test, &config);
	for (round = 0; round < ROUNDS; round++) {
		int side = fake_below(&random, 2), before;

		send_and_step(test, &random);
		fake_run_until(test, fake_queues_empty(side));
		before = atomic_read(&fake_hosts[!side].delivered);
		fake_send(test, !side, 1, 100, 0);
		fake_send(test, !side, 2, 5000, 0);
		if (fake_below(&random, 4))
			fake_run_until(test, atomic_read(&fake_hosts[!side].delivered) > before ||
				       fake_queues_empty(!side));
		fake_fabric_break();
		fake_forget(test, side, wholly);
	}
	fake_finish(test);
	KUNIT_EXPECT_GT(test, fake_counted(conn_evicted), ROUNDS / 4);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 0);
	if (!wholly)
		expect_nothing_lost(test);
}

static void note_state(void *heard, struct rdsx_conn *conn, enum rdsx_peer_state state)
{
	*(enum rdsx_peer_state *)heard = state;
}

/* The peer may have died meanwhile. A send has not found that out yet. */
static void new_watcher_gets_no_verdict_from_before_an_idle_time(struct kunit *test)
{
	enum rdsx_peer_state heard = RDSX_PEER_UNKNOWN;

	fake_start_connected(test);
	close_idle_link(test);
	fake_settle();
	fake_send(test, 0, 1, 100, 0);
	fake_settle();
	rdsx_conn_survey(a->conn, note_state, &heard);
	KUNIT_EXPECT_EQ(test, heard, RDSX_PEER_UNKNOWN);
	fake_finish(test);
}

static struct kunit_case forget_cases[] = {
	KUNIT_CASE(idle_link_closes_and_either_end_may_forget),
	KUNIT_CASE(restart_after_an_idle_time_is_reported),
	KUNIT_CASE(watched_link_stays),
	KUNIT_CASE(new_watcher_gets_no_verdict_from_before_an_idle_time),
	KUNIT_CASE_PARAM(eviction_loses_nothing, fake_protocols),
	KUNIT_CASE(without_a_tombstone_the_sender_hears_of_its_losses),
	KUNIT_CASE(conn_with_a_congested_port_stays),
	KUNIT_CASE_PARAM(closing_races_with_traffic, seeds),
	KUNIT_CASE_PARAM(eviction_races_with_broken_links, seeds),
	{}
};

static struct kunit_suite forget_suite = {
	.name		= "rdsx_forget",
	.suite_init	= fake_suite_init,
	.suite_exit	= fake_suite_exit,
	.exit		= fake_case_exit,
	.test_cases	= forget_cases,
};

kunit_test_suite(forget_suite);
