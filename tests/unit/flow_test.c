// SPDX-License-Identifier: GPL-2.0-only
/* When datagrams go and when they wait: congestion, stalls, batches and packing. */
#include "fake_host.h"

static struct fake_host *const a = &fake_hosts[0], *const b = &fake_hosts[1];

static int posted(int side)
{
	return atomic_read(&fake_fabric.sides[side].posted);
}

static void parking_holds_up_one_port_only(struct kunit *test)
{
	struct fake_entry *slow, *other;
	int i;

	fake_start_connected(test);
	fake_congest(1, 1, true);
	fake_run_until(test, rdsx_conn_congested(a->conn, 1));
	KUNIT_EXPECT_FALSE(test, rdsx_conn_congested(a->conn, 2));

	/* Well over what a congested port is still sent. */
	for (i = 0; i < 24; i++) {
		fake_send(test, 0, 1, SZ_32K, 0);
		slow = fake_send(test, 0, 1, i, 0);
		other = fake_send(test, 0, 2, 100, 0);
	}
	fake_run_until(test, other->finished && fake_counted(send_parked));

	/* The port stays congested over a reconnect. */
	fake_fabric_break();
	other = fake_send(test, 0, 2, 100, 0);
	fake_run_until(test, other->finished);
	fake_run_until_silent(test);
	KUNIT_EXPECT_FALSE(test, slow->delivered);

	/* Later ones, queued as the port clears, must not overtake. */
	fake_congest(1, 1, false);
	for (i = 0; i < 8; i++) {
		fake_send(test, 0, 1, 100, 0);
		fake_step(test);
	}
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic64_read(&a->cleared), BIT_ULL(1));
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent);
}

static void sockets_take_turns(struct kunit *test)
{
	struct fake_entry *large[12], *small;
	int i;

	fake_start_connected(test);
	fake_fabric.sides[0].muted = true;
	for (i = 0; i < ARRAY_SIZE(large); i++)
		large[i] = fake_send(test, 0, 1, SZ_256K, 0);
	small = fake_send(test, 0, 2, 64, 0);
	/* Nor do many small ones keep the large ones waiting. */
	for (i = 0; i < 600; i++)
		fake_send(test, 0, 3, SZ_1K, 0);
	fake_fabric.sides[0].muted = false;

	fake_run_until(test, small->delivered);
	KUNIT_EXPECT_FALSE(test, large[7]->delivered);
	fake_run_until(test, large[7]->delivered);
	KUNIT_EXPECT_FALSE(test, a->ledger[a->sent - 1].delivered);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), a->sent);
}

static void announce_map(struct kunit *test, u64 even_words, u64 odd_words)
{
	struct rdsx_port_map *map = b->laddr->map;
	int i;

	for (i = 0; i < RDSX_MAP_WORDS; i++) {
		WRITE_ONCE(map->words[i], i % 2 ? odd_words : even_words);
		assign_bit(i, b->laddr->map_words, map->words[i]);
	}
	rdsx_laddr_announce(b->laddr, 0, true);
	fake_run_until(test, READ_ONCE(a->conn->first.flow.peer_map) &&
		       !memcmp(a->conn->first.flow.peer_map, map, sizeof(*map)));
	KUNIT_EXPECT_EQ(test, a->conn->first.flow.congested_words,
			(!!even_words + !!odd_words) * RDSX_MAP_WORDS / 2);
}

static void full_congestion_map(struct kunit *test)
{
	u32 frames;

	fake_start_connected(test);
	frames = fake_fabric.sides[1].map_frames;
	announce_map(test, U64_MAX, U64_MAX);
	KUNIT_EXPECT_TRUE(test, rdsx_conn_congested(a->conn, 0));
	KUNIT_EXPECT_TRUE(test, rdsx_conn_congested(a->conn, U16_MAX));
	KUNIT_EXPECT_EQ(test, atomic64_read(&a->cleared), 0);

	/* What is left of the copy buffer's segment cannot hold this one. */
	announce_map(test, ~BIT_ULL(3), ~BIT_ULL(40));
	KUNIT_EXPECT_EQ(test, atomic64_read(&a->cleared), BIT_ULL(3) | BIT_ULL(40));
	if (!fake_fabric.config.legacy)
		KUNIT_EXPECT_GT(test, fake_fabric.sides[1].map_frames - frames, 2);

	announce_map(test, 0, 0x0123456789abcdefULL);
	announce_map(test, 0, 0);
	fake_finish(test);
}

static void stall_and_resume(struct kunit *test)
{
	struct fake_entry *last, *reply;
	int i;

	fake_start_connected(test);
	b->verdict = RDSX_TAKEN_FULL;
	for (i = 0; i < 40; i++)
		last = fake_send(test, 0, 1, SZ_8K, 0);
	fake_run_until_silent(test);
	KUNIT_EXPECT_EQ(test, fake_counted(recv_stalled), 1);
	KUNIT_EXPECT_FALSE(test, last->delivered);

	/* The other direction goes on, and with credits so do its acks. */
	reply = fake_send(test, 1, 1, 100, 0);
	fake_run_until(test, fake_fabric.config.legacy ? reply->delivered : reply->finished);
	KUNIT_EXPECT_FALSE(test, last->delivered);

	b->verdict = RDSX_TAKEN;
	rdsx_laddr_resume(b->laddr);
	fake_drain(test);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_reset), 0);
	fake_finish(test);
}

static void refusal_is_not_acknowledged(struct kunit *test)
{
	int i;

	fake_start_connected(test);
	b->verdict = RDSX_REFUSED;
	for (i = 0; i < 6; i++)
		fake_send(test, 0, 1 + i % 2, 1000 * i, FAKE_ACK_NOW);
	/* Both ends come up a second time, so the receiver has had its say. */
	fake_run_until(test, fake_counted(conn_established) >= 4);
	KUNIT_EXPECT_GE(test, fake_counted(recv_refused), 1);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->finished), 1);

	b->verdict = RDSX_TAKEN;
	rdsx_laddr_resume(b->laddr);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 7);
}

static void timer_ends_an_abandoned_batch(struct kunit *test)
{
	int round, before;

	fake_start_connected(test);
	for (round = 0; round < 2; round++) {
		unsigned long deadline = jiffies + FAKE_PATIENCE;

		/* The fabric stands still, so no poller can be what sends it. */
		before = posted(0);
		fake_send(test, 0, 1, 100, FAKE_MORE);
		while (posted(0) == before && time_before(jiffies, deadline))
			schedule_timeout_uninterruptible(1);
		KUNIT_ASSERT_GT(test, posted(0), before);
		fake_drain(test);
		fake_run_until_silent(test);
	}
	fake_finish(test);
}

static void pack_stream(struct kunit *test, u32 flags)
{
	u32 i, before;

	fake_start_connected(test);
	before = fake_fabric.sides[0].data_frames;
	for (i = 0; i < 500; i++)
		fake_send(test, 0, 1 + i % FAKE_PORTS, 64, flags);
	rdsx_flow_flush(&a->conn->first.flow);
	fake_finish(test);
	KUNIT_EXPECT_EQ(test, atomic_read(&a->delivered), 501);
	/* The first window may go in small frames. The rest fills three, or parts of four. */
	KUNIT_EXPECT_LE(test, fake_fabric.sides[0].data_frames - before, RDSX_WINDOW_MIN + 4);
}

static void batch_is_packed(struct kunit *test)
{
	pack_stream(test, FAKE_MORE);
}

static void stream_packs_itself(struct kunit *test)
{
	pack_stream(test, 0);
}

static void lone_datagram_is_never_held(struct kunit *test)
{
	static const u32 lens[] = { 0, 64, RDSX_COPY_MAX + 1, 20000 };
	int i;

	fake_start_connected(test);
	/* Requests and replies, for several turns of the send ring and the credits. */
	for (i = 0; i < 4 * FAKE_DEPTH_MAX; i++) {
		struct rdsx_conn *conn = fake_hosts[i % 2].conn;
		u64 seq = READ_ONCE(conn->first.flow.tx.next_seq);
		struct fake_entry *entry;

		entry = fake_send(test, i % 2, 1, lens[i / 2 % ARRAY_SIZE(lens)], 0);
		spin_lock_bh(&conn->first.flow.lock);
		if (conn->first.flow.session.last_sent != seq ||
		    fake_link_of(conn->first.flow.link)->posted != conn->first.flow.link->frames)
			fake_fault("datagram %d was held", i);
		spin_unlock_bh(&conn->first.flow.lock);
		fake_run_until(test, entry->delivered && !fake_fabric_step());
	}
	fake_finish(test);
}

static void idle_conns_fall_silent(struct kunit *test)
{
	int before;

	fake_start_connected(test);
	fake_send(test, 0, 1, 100, 0);
	fake_send(test, 1, 1, 100, 0);
	fake_drain(test);

	/* Over a tidying as well. A last grant of credits may still go each way. */
	before = posted(0) + posted(1);
	fake_run_until_silent(test);
	schedule_timeout_uninterruptible(HZ + HZ / 4);
	fake_run_until_silent(test);
	KUNIT_EXPECT_LE(test, posted(0) + posted(1) - before, 2);
	KUNIT_EXPECT_EQ(test, fake_counted(conn_reset), 0);
	fake_finish(test);
}

static void busy_conn_gives_back_spares(struct kunit *test)
{
	unsigned long deadline = jiffies + 30 * HZ;
	struct rdsx_obj_cache *spares;
	void *spare;

	fake_start_connected(test);
	/* This thread is the poller, which owns them. No short datagram takes this one. */
	spares = &b->conn->first.flow.rx.source.spares;
	spare = kmalloc(RDSX_OBJ_MAX_SIZE, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, spare);
	rdsx_obj_cache_put(spares, spare, RDSX_OBJ_MAX_SIZE, SIZE_MAX);
	/* The next trim is the one in many that trims a busy conn. */
	WRITE_ONCE(b->conn->first.flow.busy_trims, -1);

	while (spares->bytes && time_before(jiffies, deadline)) {
		fake_send(test, 0, 1, 64, FAKE_ACK_NOW);
		fake_drain(test);
		schedule_timeout_uninterruptible(HZ / 10);
	}
	KUNIT_EXPECT_EQ(test, spares->bytes, 0);
	fake_finish(test);
}

static struct kunit_case flow_cases[] = {
	KUNIT_CASE_PARAM(parking_holds_up_one_port_only, fake_protocols),
	KUNIT_CASE_PARAM(sockets_take_turns, fake_protocols),
	KUNIT_CASE_PARAM(full_congestion_map, fake_protocols),
	KUNIT_CASE_PARAM(stall_and_resume, fake_protocols),
	KUNIT_CASE_PARAM(refusal_is_not_acknowledged, fake_protocols),
	KUNIT_CASE_PARAM(timer_ends_an_abandoned_batch, fake_protocols),
	KUNIT_CASE(batch_is_packed),
	KUNIT_CASE(stream_packs_itself),
	KUNIT_CASE_PARAM(lone_datagram_is_never_held, fake_protocols),
	KUNIT_CASE_PARAM(idle_conns_fall_silent, fake_protocols),
	KUNIT_CASE(busy_conn_gives_back_spares),
	{}
};

static struct kunit_suite flow_suite = {
	.name		= "rdsx_flow",
	.suite_init	= fake_suite_init,
	.suite_exit	= fake_suite_exit,
	.exit		= fake_case_exit,
	.test_cases	= flow_cases,
};

kunit_test_suite(flow_suite);
