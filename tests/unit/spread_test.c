// SPDX-License-Identifier: GPL-2.0-only
/* Several flows to one peer. The ledger sees a datagram that overtakes another of its socket. */
#include "fake_host.h"
#include "proto/window.h"

static struct fake_host *const a = &fake_hosts[0], *const b = &fake_hosts[1];

static int nr_flows_up(const struct rdsx_conn *conn)
{
	u16 up = READ_ONCE(conn->flows_up);

	return hweight16(up);
}

static void start_with_flows(struct kunit *test, u32 flows)
{
	struct fake_config config = fake_calm(test);

	config.flows = flows;
	fake_start(test, &config);
}

static void send_to_each_port(struct kunit *test, int side, int rounds)
{
	int i;

	for (i = 0; i < rounds * FAKE_PORTS; i++)
		fake_send(test, side, 1 + i % FAKE_PORTS, 700 * (i % 5), 0);
}

/* How many flows of @side have carried a datagram. */
static int flows_used(int side)
{
	struct rdsx_flow *flow;
	int count = 0;

	rdsx_for_each_flow(flow, index, &fake_hosts[side].conn->flows)
		count += !!data_race(flow->tx.sent.messages); /* all have been sent */
	return count;
}

static void what_was_queued_before_the_hello_is_spread(struct kunit *test)
{
	start_with_flows(test, 3);
	send_to_each_port(test, 0, 10);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, flows_used(0), fake_fabric.config.legacy ? 1 : 3);
	fake_finish(test);
}

static void broken_flow_holds_up_no_other(struct kunit *test)
{
	struct fake_entry *stuck, *other;
	struct rdsx_dialer *dialer;

	start_with_flows(test, FAKE_PORTS);
	send_to_each_port(test, 0, 1);
	fake_drain(test);
	fake_run_until_silent(test);

	dialer = rdsx_dialer_of(rdsx_conn_flow(a->conn, fake_slot(0, 2)));
	/* Its attempts fail. */
	WRITE_ONCE(dialer->abandoned, U8_MAX);
	rdsx_flow_break_link(&dialer->flow, RDSX_FAIL_RESET);
	stuck = fake_send(test, 0, 2, 100, 0);
	other = fake_send(test, 0, 3, 100, 0);
	fake_run_until(test, other->finished);
	KUNIT_EXPECT_FALSE(test, stuck->delivered);
	KUNIT_EXPECT_TRUE(test, rdsx_conn_is_up(a->conn));
	WRITE_ONCE(dialer->abandoned, 0);
	fake_finish(test);
}

static void expect_all_on_the_first_flow(struct kunit *test)
{
	send_to_each_port(test, 0, 3);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, flows_used(0), 1);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent);
}

/* Both ends agree on two flows, and only the first has a link. */
static void start_on_the_first_of_two(struct kunit *test)
{
	start_with_flows(test, 2);
	fake_send(test, 1, 1, 100, 0);
	fake_drain(test);
	fake_run_until_silent(test);
	KUNIT_ASSERT_EQ(test, READ_ONCE(a->conn->flows_up), 1);
	KUNIT_ASSERT_EQ(test, READ_ONCE(a->conn->flows.spread), 2);
}

static void flow_that_gets_no_link_hands_its_sockets_on(struct kunit *test)
{
	start_on_the_first_of_two(test);
	fake_fabric.config.no_flows = true;
	expect_all_on_the_first_flow(test);

	/* The next link spreads them again. */
	fake_fabric.config.no_flows = false;
	fake_run_until_silent(test);
	fake_fabric_break();
	fake_settle();
	send_to_each_port(test, 0, 3);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, flows_used(0), 2);
	fake_finish(test);
}

static void tombstone_is_recalled_at_the_limit_on_flows(struct kunit *test)
{
	atomic_t *count;

	start_with_flows(test, 2);
	send_to_each_port(test, 0, 1);
	fake_drain(test);
	fake_run_until_silent(test);
	fake_fabric_break();
	fake_run_until_silent(test);

	count = &b->laddr->net->further_flows;
	atomic_add(2 * rdsx_setting(max_connections), count);
	KUNIT_EXPECT_TRUE(test, fake_forget(test, 1, false));
	atomic_sub(2 * rdsx_setting(max_connections), count);
	send_to_each_port(test, 0, 1);
	fake_finish(test);
}

/* Each flow has begun a datagram, and has more queued, when the peer comes back as @config says. */
static void restart_peer(struct kunit *test, const struct fake_config *config)
{
	int i, sent;

	fake_drain(test);
	fake_run_until_silent(test);
	fake_fabric.sides[0].muted = true;
	for (i = 1; i <= FAKE_PORTS; i++)
		fake_send(test, 0, i, 100, 0)->doomed = true;
	fake_run_until_silent(test);

	fake_fabric.config = *config;
	fake_fabric_break();
	fake_settle();
	fake_restart(test, 1);
	sent = a->sent - atomic_read(&a->delivered);
	send_to_each_port(test, 0, 3);
	fake_fabric.sides[0].muted = false;
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, a->sent - atomic_read(&a->delivered), sent);
}

/* It waited behind a READ of its socket, so no adapter has had it. */
static void held_datagram_outlives_a_restart(struct kunit *test)
{
	struct fake_entry *entry;
	struct rdsx_flow *flow;

	fake_start_connected(test);
	flow = &a->conn->first.flow;
	spin_lock_bh(&flow->lock);
	flow->session.tuned.credits.ours.data = 0;
	spin_unlock_bh(&flow->lock);
	entry = fake_send(test, 0, 1, 100, 0);
	spin_lock_bh(&flow->lock);
	rdsx_queue_hold(flow, rdsx_queue_head(flow));
	spin_unlock_bh(&flow->lock);
	fake_send(test, 0, 1, 100, 0);

	fake_fabric_break();
	fake_settle();
	fake_restart(test, 1);
	fake_drain(test);
	KUNIT_EXPECT_TRUE(test, entry->delivered);
	KUNIT_EXPECT_EQ(test, fake_counted(send_failed_peer_restart), 0);
	fake_finish(test);
}

static void restart_is_reported_once(struct kunit *test)
{
	start_with_flows(test, FAKE_PORTS);
	send_to_each_port(test, 0, 1);
	restart_peer(test, &fake_fabric.config);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 1);
	KUNIT_EXPECT_EQ(test, fake_counted(send_failed_peer_restart), FAKE_PORTS);
	fake_finish(test);
}

/* It comes back in the protocol of the parameter, knowing of one flow, and then as it was. */
static void peer_is_rolled_back_and_upgraded(struct kunit *test)
{
	struct fake_config new = fake_calm(test), old = new;
	int port;

	new.legacy = false;
	new.flows = FAKE_PORTS;
	old.no_flows = true;
	fake_start(test, &new);
	send_to_each_port(test, 0, 1);

	restart_peer(test, &old);
	for (port = 1; port <= FAKE_PORTS; port++)
		KUNIT_EXPECT_EQ(test, rdsx_conn_flow(a->conn, fake_slot(0, port))->index, 0);
	restart_peer(test, &new);
	KUNIT_EXPECT_EQ(test, nr_flows_up(a->conn), FAKE_PORTS);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_peer_restarted), 2);
	fake_finish(test);
}

/* The first flow has nothing to send, and yet only it can ask what the peer is now. */
static void rejected_flow_has_the_first_ask(struct kunit *test)
{
	u16 port = 1;

	start_with_flows(test, 2);
	send_to_each_port(test, 0, 1);
	fake_drain(test);
	fake_run_until_silent(test);
	while (!rdsx_conn_flow(a->conn, fake_slot(0, port))->index)
		port++;

	fake_fabric.config.no_flows = true;
	fake_fabric_break();
	fake_settle();
	fake_restart(test, 1);
	fake_send(test, 0, port, 100, 0);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent);
}

static void slot_stays_while_it_has_begun_messages(struct kunit *test)
{
	start_with_flows(test, 1);
	send_to_each_port(test, 0, 1);
	fake_drain(test);
	fake_run_until_silent(test);
	fake_fabric.sides[0].muted = true;
	fake_send(test, 0, FAKE_PORTS, 100, 0);

	WRITE_ONCE(rdsx_settings.flows, FAKE_PORTS);
	fake_fabric_break();
	fake_settle();
	send_to_each_port(test, 0, 3);
	fake_fabric.sides[0].muted = false;
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, rdsx_conn_flow(a->conn, fake_slot(0, FAKE_PORTS))->index, 0);
	KUNIT_EXPECT_EQ(test, flows_used(0), FAKE_PORTS);
	fake_finish(test);
}

static void congestion_is_known_before_a_flow_is_up(struct kunit *test)
{
	start_with_flows(test, 2);
	fake_send(test, 0, 1, 100, 0);
	fake_drain(test);
	fake_congest(1, 1, true);
	fake_run_until_silent(test);
	KUNIT_EXPECT_TRUE(test, rdsx_conn_congested(a->conn, 1));
	KUNIT_EXPECT_NOT_NULL(test, a->conn->flows.flows[1]);
	KUNIT_EXPECT_EQ(test, nr_flows_up(a->conn), 1);
	fake_congest(1, 1, false);
	fake_finish(test);
}

static void deep_window_has_large_frames(struct kunit *test)
{
	struct fake_config config = fake_calm(test);
	struct rdsx_flow *flow;
	int i;

	config.receives = FAKE_RECEIVES_MAX;
	config.short_refills = true;
	fake_start(test, &config);
	for (i = 0; i < 24; i++)
		fake_send(test, 0, 1, SZ_256K, 0);
	fake_drain(test);
	flow = &b->conn->first.flow;
	KUNIT_EXPECT_GT(test, flow->rx.window, RDSX_WINDOW_SHALLOW);
	KUNIT_EXPECT_GT(test, fake_fabric.sides[0].large_frames, 0);

	/* As after a RETURN from a peer that keeps its credits, and so the receives. */
	fake_run_until_silent(test);
	rdsx_window_set(flow, RDSX_WINDOW_IDLE);
	flow->link->ops->poll_soon(flow->link);
	fake_step(test);
	KUNIT_EXPECT_GE(test, flow->rx.deep_charge, RDSX_WINDOW_SHALLOW / 2 * RDSX_LARGE_BUF_SIZE);
	fake_finish(test);
}

static struct kunit_case spread_cases[] = {
	KUNIT_CASE_PARAM(what_was_queued_before_the_hello_is_spread, fake_protocols),
	KUNIT_CASE(broken_flow_holds_up_no_other),
	KUNIT_CASE(flow_that_gets_no_link_hands_its_sockets_on),
	KUNIT_CASE(tombstone_is_recalled_at_the_limit_on_flows),
	KUNIT_CASE(held_datagram_outlives_a_restart),
	KUNIT_CASE(restart_is_reported_once),
	KUNIT_CASE_PARAM(peer_is_rolled_back_and_upgraded, fake_protocols),
	KUNIT_CASE(rejected_flow_has_the_first_ask),
	KUNIT_CASE(slot_stays_while_it_has_begun_messages),
	KUNIT_CASE(congestion_is_known_before_a_flow_is_up),
	KUNIT_CASE(deep_window_has_large_frames),
	{}
};

static struct kunit_suite spread_suite = {
	.name		= "rdsx_spread",
	.suite_init	= fake_suite_init,
	.suite_exit	= fake_suite_exit,
	.exit		= fake_case_exit,
	.test_cases	= spread_cases,
};

kunit_test_suite(spread_suite);
