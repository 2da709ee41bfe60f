// SPDX-License-Identifier: GPL-2.0-only
/* Exactly once and in order, whatever happens to the links and the peer. */
#include <linux/moduleparam.h>

#include "fake_host.h"

#define SCHEDULE_DATAGRAMS	200
#define SCHEDULE_BACKLOG	48

static unsigned int unit_first_seed = 1;
module_param(unit_first_seed, uint, 0);
MODULE_PARM_DESC(unit_first_seed, "The first schedule that the unit tests run");

static unsigned int unit_seeds = 12;
module_param(unit_seeds, uint, 0);
MODULE_PARM_DESC(unit_seeds, "How many schedules they run in each protocol");

static struct fake_host *const a = &fake_hosts[0], *const b = &fake_hosts[1];

/* Where a payload stops being copied, or fills a fragment, a frame or a buffer. */
static const u32 edges[] = {
	1, RDSX_COPY_MAX, RDSX_LEGACY_FRAGMENT, 2 * RDSX_LEGACY_FRAGMENT,
	RDSX_BUF_SIZE - RDSX_TUNED_HEADER_LEN - RDSX_TUNED_RECORD_LEN, RDSX_BUF_SIZE,
};

static u32 schedule_len(struct rnd_state *random)
{
	u32 kind = fake_below(random, 32);

	if (kind < 16)
		return fake_below(random, 200);
	if (kind < 25)
		return fake_below(random, 2 * RDSX_COPY_MAX);
	if (kind < 31)
		return edges[fake_below(random, ARRAY_SIZE(edges))] + fake_below(random, 3) - 1;
	return fake_below(random, SZ_64K);
}

static struct fake_config schedule_config(struct kunit *test, u32 seed, struct rnd_state *random)
{
	struct fake_config config = fake_calm(test);

	config.ipv6 = fake_below(random, 2);
	config.short_refills = fake_below(random, 2);
	config.flows = 1 + seed % 4;
	config.depth = 2 << seed % 5;
	config.receives = RDSX_FIRST_RECEIVES << (seed + 2) % 5;
	config.max_spans = seed % 2 ? 3 : RDSX_FRAME_MAX_SPANS;
	config.delay = fake_below(random, 4);
	config.completion_delay = fake_below(random, 2) ? 12 : 0;
	/* The same traffic takes far fewer tuned frames. */
	config.cut_odds = (config.legacy ? 6 : 1) * (6 + fake_below(random, 12));
	config.handshake_cut_odds = 12;
	return config;
}

static void schedule_burst(struct kunit *test, struct rnd_state *random)
{
	int side = fake_below(random, 2), count = 1 + fake_below(random, 8);
	u32 batch = fake_below(random, 2) ? FAKE_MORE : 0;
	struct fake_host *host = &fake_hosts[side];

	fake_run_until(test, host->sent - atomic_read(&host->finished) < SCHEDULE_BACKLOG);
	while (count--) {
		u32 flags = (count ? batch : 0) | (fake_below(random, 8) ? 0 : FAKE_ACK_NOW);
		u16 port = 1 + fake_below(random, FAKE_PORTS);

		fake_send(test, side, port, schedule_len(random), flags);
	}
}

static void schedule_run(struct kunit *test, u32 seed)
{
	struct fake_config config;
	struct rnd_state random;
	int steps;

	prandom_seed_state(&random, ~seed);
	config = schedule_config(test, seed, &random);
	fake_start(test, &config);

	while (a->sent + b->sent < SCHEDULE_DATAGRAMS) {
		schedule_burst(test, &random);
		if (!fake_below(&random, 8))
			fake_congest(seed % 2, 1, fake_below(&random, 2));
		for (steps = fake_below(&random, 8); steps; steps--)
			fake_step(test);
	}
	fake_congest(seed % 2, 1, false);
	fake_finish(test);

	KUNIT_ASSERT_EQ(test, atomic_read(&a->delivered), a->sent);
	KUNIT_ASSERT_EQ(test, atomic_read(&b->delivered), b->sent);
	KUNIT_ASSERT_EQ(test, fake_counted(conn_peer_restarted), 0);
	/* The ack in a HELLO is exact. */
	if (!config.legacy)
		KUNIT_ASSERT_EQ(test, fake_counted(recv_drop_old_seq), 0);
}

/* Each schedule is a run of its own: a long one would make modprobe look hung. */
static const void *schedules(const void *previous, char *description)
{
	static struct fake_param param;

	if (!unit_seeds)
		return NULL;
	if (!previous || ++param.seed - unit_first_seed == unit_seeds) {
		if (previous && param.legacy)
			return NULL;
		param = (struct fake_param){ .legacy = previous, .seed = unit_first_seed };
	}
	snprintf(description, KUNIT_PARAM_DESC_SIZE, "%s, seed %u",
		 param.legacy ? "legacy" : "tuned", param.seed);
	return &param;
}

static void seeded_schedules(struct kunit *test)
{
	const struct fake_param *param = test->param_value;
	static struct { u32 cuts, handshake_cuts, resent, raced; } sum;

	if (param->seed == unit_first_seed)
		memset(&sum, 0, sizeof(sum));
	schedule_run(test, param->seed);
	sum.cuts += fake_fabric.cuts;
	sum.handshake_cuts += fake_fabric.handshake_cuts;
	sum.resent += fake_counted(send_resent);
	sum.raced += fake_counted(ib_connect_raced);

	/* Together, the schedules of a protocol must have met each kind of trouble. */
	if (unit_seeds < 8 || param->seed - unit_first_seed != unit_seeds - 1)
		return;
	kunit_info(test, "%u cuts, %u more in handshakes, %u resent, %u crossed requests\n",
		   sum.cuts, sum.handshake_cuts, sum.resent, sum.raced);
	KUNIT_EXPECT_TRUE(test, sum.cuts && sum.handshake_cuts && sum.resent && sum.raced);
}

static void largest_datagram_survives_a_cut(struct kunit *test)
{
	struct fake_config config = fake_calm(test);

	config.max_spans = 3;
	fake_start(test, &config);
	fake_send(test, 0, 1, RDSX_MAX_DATAGRAM, 0);
	fake_send(test, 0, 1, 0, 0);
	fake_run_until(test, READ_ONCE(b->conn->first.flow.rx.offset) > SZ_64K);
	fake_fabric_break();
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 2);
	KUNIT_EXPECT_EQ(test, fake_counted(send_resent), 1);
}

static void crossing_requests(struct kunit *test)
{
	struct fake_config config = fake_calm(test);

	/* Two legacy ends both yield, so only chance can part them. */
	config.delay = 1;
	fake_start(test, &config);
	fake_send(test, 0, 1, 100, 0);
	fake_send(test, 1, 1, 100, 0);
	fake_drain(test);
	KUNIT_EXPECT_GE(test, fake_counted(ib_connect_raced), 1);
	KUNIT_EXPECT_EQ(test, a->conn->first.flow.proto->in_tree, config.legacy);
	KUNIT_EXPECT_NE(test, a->conn->first.outgoing, b->conn->first.outgoing);
	fake_finish(test);
}

static void attempt_without_a_route_wins_no_race(struct kunit *test)
{
	struct fake_config config = fake_calm(test);

	fake_start(test, &config);
	fake_fabric.sides[0].no_route = true;
	fake_send(test, 0, 1, 100, 0);
	fake_run_until(test, READ_ONCE(a->conn->first.state) == RDSX_CONN_CONNECTING);
	fake_send(test, 1, 1, 100, 0);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, fake_counted(ib_connect_raced), 0);
}

static void lost_acks_bring_no_duplicates(struct kunit *test)
{
	fake_start_connected(test);
	fake_fabric.sides[1].muted = true;
	fake_send(test, 0, 1, 100, 0);
	fake_send(test, 0, 2, 5000, 0);
	fake_run_until(test, atomic_read(&a->delivered) == 3);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->finished), 1);

	fake_fabric_break();
	fake_fabric.sides[1].muted = false;
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, fake_counted(send_resent), fake_fabric.config.legacy ? 2 : 0);
}

static void acked_message_waits_for_its_completion(struct kunit *test)
{
	struct fake_entry *entry;
	u64 acked;

	fake_start_connected(test);
	acked = a->conn->first.flow.tx.acked;
	fake_fabric.sides[0].completions_held = true;
	entry = fake_send(test, 0, 1, 5000, FAKE_ACK_NOW);
	fake_run_until(test, a->conn->first.flow.tx.acked > acked);
	KUNIT_EXPECT_FALSE(test, entry->finished);

	fake_fabric.sides[0].completions_held = false;
	fake_finish(test);
}

static void datagram_does_not_wait_for_a_late_completion(struct kunit *test)
{
	struct rdsx_flow *flow;
	u32 period;
	u64 acked;

	fake_start_connected(test);
	flow = &a->conn->first.flow;
	acked = flow->tx.acked;
	fake_fabric.sides[0].completions_held = true;
	fake_send(test, 0, 1, 5000, FAKE_ACK_NOW);
	fake_run_until(test, flow->tx.acked > acked && flow->tx.acked == flow->session.last_sent);

	/* Had it been held, it would either wait still, or the cork's timer would have run. */
	period = READ_ONCE(flow->cork.period_ns);
	fake_send(test, 0, 1, 64, 0);
	KUNIT_EXPECT_EQ(test, READ_ONCE(flow->tx.backlog), 0);
	KUNIT_EXPECT_EQ(test, READ_ONCE(flow->cork.period_ns), period);

	fake_fabric.sides[0].completions_held = false;
	fake_finish(test);
}

/* The peer comes back in the protocol of the parameter. */
static void peer_restart_fails_what_was_begun(struct kunit *test)
{
	struct fake_config config = fake_calm(test);
	bool rolled_back = config.legacy;
	int i;

	config.legacy = false;
	fake_start(test, &config);
	fake_send(test, 1, 1, 100, 0);
	fake_drain(test);
	fake_run_until_silent(test);

	/* Two arrive and are not acknowledged, and one is lost in flight. */
	fake_fabric.sides[1].muted = true;
	fake_send(test, 0, 1, 100, 0);
	fake_send(test, 0, 1, 5000, 0);
	fake_run_until_silent(test);
	KUNIT_ASSERT_EQ(test, atomic_read(&a->delivered), 2);
	fake_send(test, 0, 1, 100, 0)->doomed = true;

	fake_fabric.config.legacy = rolled_back;
	fake_fabric_break();
	fake_settle();
	fake_restart(test, 1);
	fake_fabric.sides[1].muted = false;
	for (i = 0; i < 4; i++) {
		fake_send(test, 0, 1, 3000, 0);
		fake_send(test, 1, 1, 3000, 0);
	}
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 1);
	KUNIT_EXPECT_EQ(test, fake_counted(send_failed_peer_restart), 3);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 6);
}

static void restarted_sender_is_heard(struct kunit *test)
{
	fake_start_connected(test);
	fake_restart(test, 0);
	/* As if its clock had gone back. */
	a->conn->first.flow.tx.next_seq = 1;
	fake_send(test, 0, 1, 100, 0);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 2);
}

static u32 cancel_port(u16 port)
{
	struct rdsx_cancel which = { &a->conn->name.peer, port, a->conn->name };
	struct rdsx_sender sender = {
		.sock = a, .net = a->laddr->net, .port = 2 * port, .slot = fake_slot(0, port),
	};

	return rdsx_sender_cancel(&sender, &which);
}

static void cancel_takes_back_one_port(struct kunit *test)
{
	struct fake_config config = fake_calm(test);
	u32 i, charge = 0;

	fake_start(test, &config);
	for (i = 0; i < 8; i++) {
		struct fake_entry *entry = fake_send(test, 0, 1 + i % 2, 1000 * i, 0);

		entry->doomed = entry->port == 1;
		charge += entry->doomed ? entry->charge : 0;
	}
	KUNIT_EXPECT_EQ(test, cancel_port(1), charge);
	KUNIT_EXPECT_EQ(test, cancel_port(1), 0);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, fake_counted(send_cancelled), 4);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 4);
}

static void cancel_of_a_message_in_flight(struct kunit *test)
{
	struct fake_entry *entry;

	/* It keeps its buffers, and arrives whole. */
	fake_start_connected(test);
	entry = fake_send(test, 0, 1, 100000, 0);
	KUNIT_EXPECT_EQ(test, cancel_port(1), entry->charge);
	fake_send(test, 0, 2, 100000, 0);
	fake_drain(test);
	KUNIT_EXPECT_TRUE(test, entry->delivered);
	fake_run_until_silent(test);

	/* But it is not sent again, and the gap in the numbers harms no other. */
	fake_send(test, 0, 2, 100, 0);
	entry = fake_send(test, 0, 1, 100, 0);
	entry->doomed = true;
	fake_send(test, 0, 2, 100, 0);
	KUNIT_EXPECT_EQ(test, cancel_port(1), entry->charge);
	fake_fabric_break();
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent - 1);
}

static struct kunit_case delivery_cases[] = {
	KUNIT_CASE_PARAM(crossing_requests, fake_protocols),
	KUNIT_CASE_PARAM(attempt_without_a_route_wins_no_race, fake_protocols),
	KUNIT_CASE_PARAM(largest_datagram_survives_a_cut, fake_protocols),
	KUNIT_CASE_PARAM(lost_acks_bring_no_duplicates, fake_protocols),
	KUNIT_CASE_PARAM(acked_message_waits_for_its_completion, fake_protocols),
	KUNIT_CASE_PARAM(datagram_does_not_wait_for_a_late_completion, fake_protocols),
	KUNIT_CASE_PARAM(peer_restart_fails_what_was_begun, fake_protocols),
	KUNIT_CASE_PARAM(restarted_sender_is_heard, fake_protocols),
	KUNIT_CASE_PARAM(cancel_takes_back_one_port, fake_protocols),
	KUNIT_CASE_PARAM(cancel_of_a_message_in_flight, fake_protocols),
	KUNIT_CASE_PARAM(seeded_schedules, schedules),
	{}
};

static struct kunit_suite delivery_suite = {
	.name		= "rdsx_delivery",
	.suite_init	= fake_suite_init,
	.suite_exit	= fake_suite_exit,
	.exit		= fake_case_exit,
	.test_cases	= delivery_cases,
};

kunit_test_suite(delivery_suite);
