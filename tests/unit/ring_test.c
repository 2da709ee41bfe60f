// SPDX-License-Identifier: GPL-2.0-only
/* What the rings are made of: the copy buffer, frames, and buffers with one owner each. */
#include <kunit/test.h>
#include <linux/prandom.h>

#include "link/copybuf.h"

#define MIN_ROOM	RDSX_FRAME_MIN_ROOM
#define SEGMENT		RDSX_BUF_SIZE
#define NR_OWNERS	(RDSX_OWNER_USER + 1)
#define COPYBUF_FRAMES	32

/* So the compiler refuses one kind of buffer where the other is wanted. */
static_assert(!__builtin_types_compatible_p(struct rdsx_send_buf, struct rdsx_recv_buf));
static_assert(!__builtin_types_compatible_p(struct rdsx_send_pool, struct rdsx_recv_pool));

struct copybuf_use {
	const struct rdsx_send_buf *segment;
	u32 start;
	u32 len;
};

static u64 live_buffers(void)
{
	return rdsx_counter_read(RDSX_COUNTER_buffer_allocated) -
	       rdsx_counter_read(RDSX_COUNTER_buffer_freed);
}

/* Room is checked against the bytes that frames in flight really hold. Their numbers wrap. */
static void copybuf_never_lends_a_byte_twice(struct kunit *test)
{
	unsigned long added = -1000, retired = added, i;
	static struct copybuf_use frames[COPYBUF_FRAMES];
	struct rdsx_copybuf copybuf;
	u64 live = live_buffers();
	struct rnd_state random;
	u32 refusals = 0;

	prandom_seed_state(&random, 1);
	rdsx_copybuf_init(&copybuf);
	for (i = 0; i < 3; i++)
		KUNIT_ASSERT_EQ(test, 0,
				rdsx_copybuf_grow(&copybuf, NULL, SEGMENT << i % 2, GFP_KERNEL));
	while (added != 1000) {
		bool room = !rdsx_copybuf_exhausted(&copybuf) ||
			    rdsx_copybuf_advance(&copybuf, added);
		struct rdsx_send_span span = copybuf.room;
		u32 dice = prandom_u32_state(&random);
		struct rdsx_frame frame;

		if (!room || added - retired == COPYBUF_FRAMES) {
			KUNIT_ASSERT_NE_MSG(test, added, retired, "an empty buffer has no room");
			refusals += !room;
			retired += 1 + dice % (added - retired);
			rdsx_copybuf_retire(&copybuf, retired);
			continue;
		}

		KUNIT_ASSERT_TRUE(test, span.len >= MIN_ROOM &&
				  span.offset + span.len <= span.from->buf.size);
		for (i = retired; i != added; i++) {
			const struct copybuf_use *use = &frames[i % COPYBUF_FRAMES];

			KUNIT_ASSERT_TRUE(test, use->segment != span.from ||
					  use->start + use->len <= span.offset);
		}
		rdsx_frame_init(&frame, span, RDSX_FRAME_MIN_SPANS);
		rdsx_frame_put(&frame, dice % 8 ? 1 + dice / 8 % MIN_ROOM : span.len);
		KUNIT_ASSERT_EQ(test, rdsx_copybuf_take(&copybuf, &frame), frame.len);
		frames[added++ % COPYBUF_FRAMES] =
			(struct copybuf_use){ span.from, span.offset, frame.len };
	}
	KUNIT_EXPECT_GT(test, refusals, 0);
	rdsx_copybuf_destroy(&copybuf);
	KUNIT_EXPECT_EQ(test, live_buffers(), live);
}

static void frame_merges_room_and_counts_spans(struct kunit *test)
{
	struct rdsx_send_buf *room, payload = {};
	struct rdsx_frame frame;
	u8 *bytes;

	room = rdsx_send_buf_get(NULL, SEGMENT, RDSX_OWNER_SEND_RING, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, room);
	bytes = rdsx_buf_data(&room->buf);

	rdsx_frame_init(&frame, (struct rdsx_send_span){ room, 100, 5000 }, 3);
	KUNIT_EXPECT_TRUE(test, rdsx_frame_put(&frame, 24) == bytes + 100);
	KUNIT_EXPECT_TRUE(test, rdsx_frame_put(&frame, 8) == bytes + 124);
	KUNIT_EXPECT_TRUE(test, frame.nr_spans == 1 && frame.spans[0].len == 32);

	/* The last entry can still grow if it is room. */
	rdsx_frame_gather(&frame, &payload, 0, 2000);
	KUNIT_EXPECT_TRUE(test, rdsx_frame_put(&frame, 8) == bytes + 132);
	KUNIT_EXPECT_FALSE(test, rdsx_frame_can_gather(&frame));
	KUNIT_EXPECT_EQ(test, rdsx_frame_room(&frame), 4960);
	KUNIT_EXPECT_EQ(test, frame.len, 2040);

	rdsx_frame_init(&frame, frame.room, 3);
	rdsx_frame_put(&frame, 24);
	rdsx_frame_gather(&frame, &payload, 0, 2000);
	rdsx_frame_gather(&frame, &payload, 2000, 2000);
	KUNIT_EXPECT_EQ(test, rdsx_frame_room(&frame), 0);
	rdsx_send_buf_put(NULL, room, RDSX_OWNER_SEND_RING);
}

static u64 misuses(void)
{
	return rdsx_counter_read(RDSX_COUNTER_buffer_misused);
}

static void hand_over_between_all_owners(struct kunit *test)
{
	/* No move leads from the receiving owners to the sending ones, or back. */
	static const bool allowed[NR_OWNERS][NR_OWNERS] = {
		[RDSX_OWNER_SEND_POOL][RDSX_OWNER_MESSAGE] = true,
		[RDSX_OWNER_SEND_POOL][RDSX_OWNER_SEND_RING] = true,
		[RDSX_OWNER_MESSAGE][RDSX_OWNER_SEND_POOL] = true,
		[RDSX_OWNER_SEND_RING][RDSX_OWNER_SEND_POOL] = true,

		[RDSX_OWNER_RECV_POOL][RDSX_OWNER_RECV_RING] = true,
		[RDSX_OWNER_RECV_RING][RDSX_OWNER_READERS] = true,
		[RDSX_OWNER_READERS][RDSX_OWNER_RECV_RING] = true,
		[RDSX_OWNER_READERS][RDSX_OWNER_RECV_POOL] = true,
	};
	int i;

	for (i = 0; i < NR_OWNERS * NR_OWNERS * NR_OWNERS; i++) {
		int owner = i / NR_OWNERS / NR_OWNERS, from = i / NR_OWNERS % NR_OWNERS;
		struct rdsx_buf buf = { .owner = owner };
		int to = i % NR_OWNERS;
		bool legal = owner == from && allowed[from][to];
		u64 before = misuses();

		KUNIT_EXPECT_EQ_MSG(test, rdsx_buf_hand_over(&buf, from, to), legal,
				    "owner %d, from %d to %d", owner, from, to);
		KUNIT_EXPECT_EQ(test, (int)buf.owner, legal ? to : owner);
		KUNIT_EXPECT_EQ(test, misuses() - before, !legal);
	}
}

static void force_into_send_pool(struct kunit *test, struct rdsx_recv_buf *recv)
{
	enum rdsx_buf_owner owner = recv->buf.owner;
	struct rdsx_send_pool pool;
	u64 before = misuses();
	int i;

	rdsx_send_pool_init(&pool);
	for (i = 0; i < NR_OWNERS; i++)
		rdsx_send_buf_put(&pool, (struct rdsx_send_buf *)recv, i);

	KUNIT_EXPECT_EQ(test, misuses() - before, NR_OWNERS);
	KUNIT_EXPECT_EQ(test, recv->buf.owner, owner);
	KUNIT_EXPECT_EQ(test, pool.cache.bytes, 0);
	for (i = 0; i < RDSX_BUF_ORDERS; i++)
		KUNIT_EXPECT_TRUE(test, list_empty(&pool.cache.free[i]));
}

static void receive_buffer_never_reaches_a_send_pool(struct kunit *test)
{
	struct rdsx_recv_pool *pool = rdsx_recv_pool_create(false);
	u64 live = live_buffers();
	struct rdsx_recv_buf *recv;

	KUNIT_ASSERT_NOT_NULL(test, pool);
	recv = rdsx_recv_buf_get(pool, SEGMENT, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, recv);

	/* At each stage of its life, and under every owner's name. */
	force_into_send_pool(test, recv);
	rdsx_recv_buf_complete(recv);
	force_into_send_pool(test, recv);
	rdsx_recv_buf_put(recv);
	KUNIT_ASSERT_EQ(test, pool->cache.bytes, SEGMENT);
	force_into_send_pool(test, recv);

	rdsx_recv_pool_close(pool);
	KUNIT_EXPECT_EQ(test, live_buffers(), live);
}

static void lent_buffer_outlives_its_link(struct kunit *test)
{
	struct rdsx_recv_pool *pool = rdsx_recv_pool_create(false);
	u64 live = live_buffers();
	struct rdsx_recv_buf *recv;

	KUNIT_ASSERT_NOT_NULL(test, pool);
	recv = rdsx_recv_buf_get(pool, SEGMENT, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, recv);

	rdsx_recv_buf_complete(recv);
	KUNIT_EXPECT_TRUE(test, rdsx_recv_buf_reclaim(recv));
	KUNIT_EXPECT_EQ(test, recv->buf.owner, RDSX_OWNER_RECV_RING);

	rdsx_recv_buf_complete(recv);
	rdsx_recv_buf_lend(recv);
	KUNIT_EXPECT_FALSE(test, rdsx_recv_buf_reclaim(recv));
	rdsx_recv_buf_put(recv);
	KUNIT_EXPECT_EQ(test, pool->cache.bytes, 0);

	rdsx_recv_pool_close(pool);
	KUNIT_ASSERT_EQ(test, live_buffers(), live + 1);
	rdsx_recv_buf_put(recv);
	KUNIT_EXPECT_EQ(test, live_buffers(), live);
}

static void send_pool_reuses_and_trims(struct kunit *test)
{
	struct rdsx_send_buf *send, *again;
	struct rdsx_send_pool pool;
	u64 live = live_buffers();

	rdsx_send_pool_init(&pool);
	send = rdsx_send_buf_get(&pool, SEGMENT, RDSX_OWNER_MESSAGE, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, send);

	/* The second is refused. */
	rdsx_send_buf_put(&pool, send, RDSX_OWNER_MESSAGE);
	rdsx_send_buf_put(&pool, send, RDSX_OWNER_MESSAGE);
	KUNIT_EXPECT_EQ(test, pool.cache.bytes, SEGMENT);

	again = rdsx_send_buf_get(&pool, SEGMENT - 1, RDSX_OWNER_MESSAGE, GFP_KERNEL);
	KUNIT_ASSERT_PTR_EQ(test, again, send);
	rdsx_send_buf_put(&pool, again, RDSX_OWNER_MESSAGE);

	/* It goes once it has lain idle from one trim to the next. */
	KUNIT_EXPECT_TRUE(test, rdsx_send_pool_trim(&pool));
	KUNIT_EXPECT_FALSE(test, rdsx_send_pool_trim(&pool));
	KUNIT_EXPECT_EQ(test, live_buffers(), live);
}

static struct kunit_case ring_cases[] = {
	KUNIT_CASE(copybuf_never_lends_a_byte_twice),
	KUNIT_CASE(frame_merges_room_and_counts_spans),
	KUNIT_CASE(hand_over_between_all_owners),
	KUNIT_CASE(receive_buffer_never_reaches_a_send_pool),
	KUNIT_CASE(lent_buffer_outlives_its_link),
	KUNIT_CASE(send_pool_reuses_and_trims),
	{}
};

static struct kunit_suite ring_suite = {
	.name		= "rdsx_ring",
	.test_cases	= ring_cases,
};

kunit_test_suite(ring_suite);
