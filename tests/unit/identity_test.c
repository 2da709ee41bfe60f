// SPDX-License-Identifier: GPL-2.0-only
/* Who is at the other end: addresses that move, nodes that forget, and peers that hang. */
#include "fake_host.h"

#define MOVES	12

static struct fake_host *const a = &fake_hosts[0], *const b = &fake_hosts[1];

/* Two nodes that take turns with an address keep no order between them, so each has its ports. */
static void send_some(struct kunit *test, int side, int count)
{
	while (count--)
		fake_send(test, side, 1 + 2 * fake_hosts[side].home + count % 2, 100 * count, 0);
}

/* With @dialler, the side that calls when the address is back. */
static void move_away_and_back(struct kunit *test, int dialler)
{
	fake_start_connected(test);
	fake_fabric.sides[1].muted = true;
	send_some(test, 0, 2);
	fake_run_until(test, atomic_read(&a->delivered) == 3);

	fake_move(test, 0);
	fake_fabric.sides[1].muted = false;
	send_some(test, 0, 1);
	fake_run_until(test, atomic_read(&a->delivered) == 4);
	fake_run_until_silent(test);

	fake_fabric.sides[!dialler].no_route = true;
	fake_move(test, 0);
	send_some(test, 0, 1);
	send_some(test, 1, 1);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 5);
	KUNIT_EXPECT_EQ(test, fake_counted(send_failed_peer_restart), 2);
}

static void forgotten_sender_dials(struct kunit *test)
{
	move_away_and_back(test, 0);
}

static void forgotten_sender_is_dialled(struct kunit *test)
{
	move_away_and_back(test, 1);
}

static const void *seeds(const void *previous, char *description)
{
	static struct fake_param param;

	param.seed = previous ? param.seed + 1 : 1;
	snprintf(description, KUNIT_PARAM_DESC_SIZE, "seed %u", param.seed);
	return param.seed <= 6 ? &param : NULL;
}

static bool all_sent(int side)
{
	return fake_queues_empty(side);
}

/* The ledger fails the test for a datagram that comes twice, or is lost with no failure. */
static void addresses_move_and_nodes_forget(struct kunit *test)
{
	struct fake_config config = fake_calm(test);
	struct rnd_state random;
	int move, steps;

	prandom_seed_state(&random, config.seed);
	config.flows = 1 + config.seed % 2 * 3;
	config.delay = config.seed % 3;
	config.cut_odds = 20;
	config.handshake_cut_odds = 8;
	fake_start(test, &config);

	for (move = 0; move < MOVES; move++) {
		int side = fake_below(&random, 2), before = atomic_read(&a->delivered);

		send_some(test, 0, 4);
		send_some(test, 1, 4);
		if (fake_below(&random, 4))
			fake_run_until(test, atomic_read(&a->delivered) > before || all_sent(0));
		for (steps = fake_below(&random, 4); steps; steps--)
			fake_step(test);
		if (fake_below(&random, 6)) {
			fake_move(test, side);
		} else {
			fake_fabric_break();
			fake_restart(test, side);
		}
	}
	fake_run_until(test, all_sent(0) && all_sent(1));
	fake_move(test, 0);
	fake_move(test, 1);
	fake_finish(test);
	KUNIT_EXPECT_GT(test, fake_counted(conn_peer_restarted), 0);
	KUNIT_EXPECT_GT(test, atomic_read(&a->delivered), a->sent / 4);
}

static void first_datagram_after_a_reload_is_cut_off(struct kunit *test)
{
	int before;

	fake_start_connected(test);
	fake_restart(test, 0);
	/* As if its clock had gone back. */
	a->conn->first.flow.tx.next_seq = 1;
	before = atomic_read(&fake_fabric.sides[0].posted);
	fake_fabric.sides[0].muted = true;
	fake_send(test, 0, 1, 100, 0);
	fake_run_until(test, atomic_read(&fake_fabric.sides[0].posted) > before);
	fake_fabric_break();
	fake_fabric.sides[0].muted = false;
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 2);
}

/* Its adapter takes every frame, and it sends none. */
static void hung_peer_is_given_up(struct kunit *test)
{
	struct rdsx_settings usual = rdsx_settings;
	unsigned long deadline = jiffies + 10 * HZ;

	fake_start_connected(test);
	WRITE_ONCE(rdsx_settings.heartbeat_timeout_ms, 20);
	WRITE_ONCE(rdsx_settings.heartbeat_interval_ms, 10);
	fake_fabric.sides[1].muted = true;
	fake_send(test, 0, 1, 100, 0);
	while (READ_ONCE(a->conn->first.last_failure) == RDSX_FAIL_NONE &&
	       time_before(jiffies, deadline))
		fake_step(test);
	rdsx_settings = usual;
	KUNIT_EXPECT_GT(test, fake_counted(conn_peer_silent), 0);

	fake_fabric.sides[1].muted = false;
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&b->delivered) + atomic_read(&a->delivered), 2);
}

static void fail_connects(int err)
{
	WRITE_ONCE(fake_fabric.sides[0].connect_error, err);
	WRITE_ONCE(fake_fabric.sides[1].connect_error, err);
}

/* The attempt that follows at once fails for another reason, which must not delay the verdict. */
static void silent_peer_is_down_without_memory_too(struct kunit *test)
{
	fake_start_connected(test);
	WRITE_ONCE(rdsx_settings.heartbeat_timeout_ms, 10 * jiffies_to_msecs(FAKE_PATIENCE));
	fail_connects(-ENOMEM);
	fake_fabric.sides[0].muted = true;
	fake_send(test, 0, 1, 100, 0);
	rdsx_link_fail(READ_ONCE(a->conn->first.flow.link), RDSX_FAIL_SILENT);
	fake_run_until(test, READ_ONCE(a->conn->reported_state) == RDSX_PEER_DOWN &&
		       READ_ONCE(a->conn->first.last_failure) == RDSX_FAIL_NO_RESOURCES);

	fake_fabric.sides[0].muted = false;
	fail_connects(0);
	fake_finish(test);
}

/* Resets the link. Side 0 has a datagram to send, and its next attempts fail with @err. */
static void reset_and_fail_connects(struct kunit *test, int err)
{
	fake_start_connected(test);
	fail_connects(err);
	rdsx_link_fail(READ_ONCE(a->conn->first.flow.link), RDSX_FAIL_RESET);
	fake_run_until(test, READ_ONCE(a->conn->first.state) != RDSX_CONN_UP);
	fake_send(test, 0, 1, 100, 0);
	fake_run_until(test, atomic_read(&fake_fabric.sides[0].connects_failed) >= 2);
}

static void closed_namespace_does_not_lack_resources(struct kunit *test)
{
	reset_and_fail_connects(test, -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, READ_ONCE(a->conn->first.last_failure), RDSX_FAIL_RESET);
	fail_connects(0);
	fake_finish(test);
}

static void attempt_that_cannot_begin_keeps_large_frames(struct kunit *test)
{
	reset_and_fail_connects(test, -ENOMEM);
	WRITE_ONCE(fake_fabric.sides[0].connect_error, 0);
	fake_finish(test);
	KUNIT_EXPECT_FALSE(test, fake_fabric.sides[0].small_frames);
}

static struct kunit_case identity_cases[] = {
	KUNIT_CASE(forgotten_sender_dials),
	KUNIT_CASE(forgotten_sender_is_dialled),
	KUNIT_CASE_PARAM(addresses_move_and_nodes_forget, seeds),
	KUNIT_CASE_PARAM(first_datagram_after_a_reload_is_cut_off, fake_protocols),
	KUNIT_CASE_PARAM(hung_peer_is_given_up, fake_protocols),
	KUNIT_CASE(silent_peer_is_down_without_memory_too),
	KUNIT_CASE(closed_namespace_does_not_lack_resources),
	KUNIT_CASE(attempt_that_cannot_begin_keeps_large_frames),
	{}
};

static struct kunit_suite identity_suite = {
	.name		= "rdsx_identity",
	.suite_init	= fake_suite_init,
	.suite_exit	= fake_suite_exit,
	.exit		= fake_case_exit,
	.test_cases	= identity_cases,
};

kunit_test_suite(identity_suite);
