// SPDX-License-Identifier: GPL-2.0-only
/* The pool: its lists, reuse, presets and bounds, and invalidations that finish late. */
#include "cases.h"

#define ROUNDS			16
#define DEFAULT_TIMEOUT_MS	10
#define FMR_AGE_MS		1000
#define CLEAN_AGE_MS		5000
#define UNTIL_THE_QP_DIES	UINT32_MAX

static uint64_t map(struct channel ch, struct buffer buf)
{
	uint64_t cookie;

	CHECK_SYS(try_register(ch, BY_MAP, range_of(buf), 0, &cookie));
	return cookie;
}

static long invalidations_timed(void)
{
	return pool("inval_100us") + pool("inval_1ms") + pool("inval_10ms") + pool("inval_100ms") +
	       pool("inval_1s") + pool("inval_longer");
}

RDMA_CASE(life_of_a_region, FABRICS)
{
	struct buffer buf = buffer_new(BLOCK, 1, 1);
	struct channel ch = channel_open();

	for (enum method how = 0; how < NR_METHODS; how++) {
		long timed = invalidations_timed();
		uint64_t cookie;

		await_idle_link(ch);
		counters_mark();
		cookie = offer(ch, how, buf, 0);
		CHECK_EQ(pool("in_use"), 1);
		CHECK_EQ(pool("pinned_pages"), 3);
		CHECK_EQ(counted("mr_registered"), 1);
		CHECK_EQ(counted("mr_registered_on_private"), how == BY_GET_MR);
		CHECK_EQ(counted("mr_registered_on_conn"), how != BY_GET_MR);

		CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
		WAIT_UNTIL(pool_is_idle());
		CHECK(pool("clean") > 0);
		CHECK_EQ(counted("mr_invalidated"), 1);
		CHECK_EQ(counted("mr_dropped"), 0);
		CHECK_EQ(invalidations_timed(), timed + 1);
	}
}

/* Enough rounds for the key's eight bits to wrap. */
RDMA_CASE(same_buffer_reuses_its_region, FABRICS)
{
	struct buffer buf = buffer_new(BLOCK, 1, 1);
	struct channel ch = channel_open();
	uint64_t cookie = offer(ch, BY_MAP, buf, 0);
	const int rounds = 260;
	long reused;

	CHECK_SYS(file_write(MR_MODE, "fmr"));
	await_idle_link(ch);
	counters_mark();
	for (int i = 0; i < rounds; i++) {
		uint64_t old = cookie;

		CHECK_SYS(free_mr(ch, old, 0));
		CHECK_SYS(try_register(ch, BY_GET_MR_FOR_DEST, range_of(buf), 0, &cookie));
		CHECK(cookie != old);
	}
	/* A lazy flush may fall between the two calls now and then. */
	reused = counted("mr_reused");
	CHECK(reused > rounds * 9 / 10);
	CHECK_EQ(counted("mr_dma_mapped"), rounds - reused);
	CHECK_EQ(counted("mr_registered"), rounds);
	/* A link that has been quiet for seconds is busy once more, as it gives credits back. */
	CHECK(counted("mr_registered_on_conn") > rounds / 2);
	check_usable(ch, cookie, buf, 2);
}

RDMA_CASE(dead_key_does_not_come_round, FABRICS)
{
	struct buffer buf = buffer_new(PAGE, 0, 1);
	struct channel ch = channel_open();
	uint64_t dead;

	/* The same pages get the same MR, for as long as it has keys left. */
	CHECK_SYS(file_write(MR_MODE, "fmr"));
	dead = get_mr(ch, buf, 0);
	CHECK_SYS(free_mr(ch, dead, 0));
	for (int i = 0; i < 300; i++) {
		uint64_t cookie = get_mr(ch, buf, 0);

		CHECK(cookie != dead);
		CHECK_SYS(free_mr(ch, cookie, 0));
	}
}

RDMA_CASE(reuse_follows_the_pages, FABRICS)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1), shorter = { buf.data, BLOCK - 1 };
	struct channel ch = channel_open();
	uint64_t cookie;

	/* The same address, with another page behind it. */
	CHECK_SYS(file_write(MR_MODE, "fmr"));
	CHECK_SYS(free_mr(ch, offer(ch, BY_MAP, buf, 0), 0));
	CHECK_SYS(madvise(buf.data + PAGE, PAGE, MADV_DONTNEED));
	counters_mark();
	cookie = offer(ch, BY_MAP, buf, 0);
	CHECK_EQ(counted("mr_reused"), 0);
	check_usable(ch, cookie, buf, 2);

	/* The same pages, with fewer bytes. */
	CHECK_SYS(free_mr(ch, cookie, 0));
	cookie = offer(ch, BY_MAP, shorter, 0);
	check_refused(ch, cookie, OP_WRITE, BLOCK - 1, 1);
	buffer_check(buf, 2);
	CHECK_SYS(free_mr(ch, 0, RDS_RDMA_INVALIDATE));
}

/* Frees regions one by one, a while apart. Returns the chains that invalidated them. */
static long chains_to_free(struct channel ch, const char *mode)
{
	uint64_t cookies[ROUNDS];

	CHECK_SYS(file_write(MR_MODE, mode));
	for (int i = 0; i < ROUNDS; i++)
		cookies[i] = get_mr(ch, buffer_new(PAGE, 0, 1), 0);
	counters_mark();
	for (int i = 0; i < ROUNDS; i++) {
		CHECK_SYS(free_mr(ch, cookies[i], 0));
		sleep_ms(30);
	}
	WAIT_UNTIL(pool_is_idle());
	CHECK_EQ(counted("mr_invalidated"), ROUNDS);
	return counted("mr_chains");
}

RDMA_CASE(fmr_saves_chains, TIMED)
{
	struct channel ch = channel_to(here, absent);

	CHECK_EQ(chains_to_free(ch, "frmr"), ROUNDS);
	/* One batch, which is cut into chains of limited length. */
	CHECK(chains_to_free(ch, "fmr") <= 2);
}

/* Frees a region, and returns for how many milliseconds its key stayed valid. */
static long long life_after_free(struct channel ch, const char *mode, uint64_t flags)
{
	uint64_t cookie = get_mr(ch, buffer_new(PAGE, 0, 1), flags);
	long long start;

	CHECK_SYS(file_write(MR_MODE, mode));
	start = now_ms();
	CHECK_SYS(free_mr(ch, cookie, 0));
	WAIT_UNTIL(pool_is_idle());
	return now_ms() - start;
}

RDMA_CASE(presets_set_the_life_of_a_freed_key, TIMED)
{
	struct channel ch = channel_to(here, absent);

	CHECK(!strcmp(file_read(MR_MODE), "frmr\n"));
	CHECK_ERRNO(file_write(MR_MODE, "odp"), EINVAL);
	CHECK(life_after_free(ch, "frmr", 0) < FMR_AGE_MS / 2);
	CHECK(life_after_free(ch, "fmr", 0) > FMR_AGE_MS / 2);
	CHECK(life_after_free(ch, "fmr", RDS_RDMA_INVALIDATE) < FMR_AGE_MS / 2);
}

/* The risk of the lazy preset: the peer writes to memory that the program has taken back. */
RDMA_CASE(fmr_leaves_a_freed_key_usable, FABRICS)
{
	struct buffer buf = buffer_new(64, 0, 1);
	struct channel ch = channel_open();
	uint64_t cookie = offer(ch, BY_MAP, buf, 0);
	long long start;
	int status;

	CHECK_SYS(file_write(MR_MODE, "fmr"));
	start = now_ms();
	CHECK_SYS(free_mr(ch, cookie, 0));
	status = peer_transfer(ch, cookie, OP_WRITE, 0, buf.len, 2);
	/* Only a guest that stood still until the flush may have been refused. */
	CHECK(!status || now_ms() - start > FMR_AGE_MS / 2);
	/* Nothing brings a freed region's bytes back from a bounce buffer, but a READ sees them. */
	buffer_check(buf, status || dma_bounces() ? 1 : 2);
	if (!status && peer_transfer(ch, cookie, OP_READ, 0, buf.len, 2))
		CHECK(now_ms() - start > FMR_AGE_MS / 2);
	channel_sync(ch);

	CHECK_SYS(free_mr(ch, 0, RDS_RDMA_INVALIDATE));
	CHECK_EQ(pool("dirty") + pool("invalidating"), 0);
	check_refused(ch, cookie, OP_WRITE, 0, buf.len);
}

/* On an idle link's QP, and then on the private one, as datagrams keep the link busy. */
RDMA_CASE(frmr_invalidates_in_the_next_chain, FABRICS)
{
	struct buffer bufs[ROUNDS + 1];
	struct channel ch = channel_open();
	uint64_t cookie;

	for (int i = 0; i <= ROUNDS; i++)
		bufs[i] = buffer_new(PAGE, 0, 1);
	await_idle_link(ch);
	CHECK_SYS(try_register(ch, BY_GET_MR_FOR_DEST, range_of(bufs[ROUNDS]), 0, &cookie));
	for (enum method how = BY_GET_MR_FOR_DEST; how <= BY_MAP; how++) {
		counters_mark();
		for (int i = 0; i < ROUNDS; i++) {
			CHECK_SYS(free_mr(ch, cookie, 0));
			CHECK_SYS(try_register(ch, how, range_of(bufs[i]), 0, &cookie));
		}
		WAIT_UNTIL(counted("mr_invalidated") == ROUNDS);
		if (how == BY_GET_MR_FOR_DEST)
			CHECK_EQ(counted("mr_registered_on_conn"), ROUNDS);
		/* On their own, the invalidations would have taken a chain each. */
		CHECK(counted("mr_chains") < 2 * ROUNDS);
	}
}

RDMA_CASE(pool_is_bounded, RXE)
{
	struct rds_iovec range = range_of(buffer_new(PAGE, 0, 1));
	struct channel ch = channel_open();
	uint64_t cookies[4], cookie;

	WAIT_UNTIL(!pool("clean"));
	set_number(MR_MAX, ARRAY_SIZE(cookies));
	counters_mark();
	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++)
		cookies[i] = get_mr(ch, buffer_new(PAGE, 0, 1), 0);
	for (enum method how = 0; how < NR_METHODS; how++)
		CHECK_ERRNO(try_register(ch, how, range, 0, &cookie), ENOMEM);
	CHECK(counted("mr_limit_reached") >= NR_METHODS);
	CHECK_EQ(charged_pages(getpid()), ARRAY_SIZE(cookies));

	/* A full pool keeps serving, from what is freed. */
	for (int i = 0; i < ROUNDS; i++) {
		struct buffer buf = buffer_new(PAGE, 0, 1);

		CHECK_SYS(free_mr(ch, cookies[i % 4], 0));
		cookies[i % 4] = offer(ch, BY_MAP, buf, 0);
		check_usable(ch, cookies[i % 4], buf, 2);
	}
	CHECK(counted("mr_created") - counted("mr_destroyed") <= 4);
}

static void *map_and_keep(void *channel)
{
	for (int i = 0; i < ROUNDS / 2; i++)
		map(*(struct channel *)channel, buffer_new(PAGE, 0, 1));
	return NULL;
}

/* One connection leaves the pool full of clean regions, and two tasks on another want them all. */
RDMA_CASE(idle_regions_go_to_another_connection, RXE)
{
	struct channel ch = channel_open(), others[] = {
		other_channel_open(), other_channel_open()
	};
	pthread_t threads[ARRAY_SIZE(others)];
	uint64_t cookies[ROUNDS];

	CHECK_SYS(file_write("/sys/kernel/debug/rdsx/flush_pools", "1"));
	WAIT_UNTIL(pool_is_idle() && !pool("clean"));
	set_number(MR_MAX, ROUNDS);
	for (int i = 0; i < ROUNDS; i++)
		cookies[i] = map(ch, buffer_new(PAGE, 0, 1));
	for (int i = 0; i < ROUNDS; i++)
		CHECK_SYS(free_mr(ch, cookies[i], 0));

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], NULL, map_and_keep, &others[i]));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
	CHECK_EQ(pool("in_use"), ROUNDS);
}

RDMA_CASE(memory_pressure_empties_the_clean_list, TIMED)
{
	struct channel ch = channel_open();
	struct buffer held = buffer_new(PAGE, 0, 1);
	uint64_t cookie = get_mr(ch, held, 0), cookies[ROUNDS];
	long long start;

	for (int i = 0; i < ROUNDS; i++)
		cookies[i] = get_mr(ch, buffer_new(PAGE, 0, 1), 0);
	start = now_ms();
	for (int i = 0; i < ROUNDS; i++)
		CHECK_SYS(free_mr(ch, cookies[i], RDS_RDMA_INVALIDATE));
	WAIT_UNTIL(pool("clean") >= ROUNDS);
	counters_mark();
	set_number("/proc/sys/vm/drop_caches", 2);
	WAIT_UNTIL(!pool("clean") && counted("mr_destroyed") >= ROUNDS);
	/* So it was not their age. */
	CHECK(now_ms() - start < CLEAN_AGE_MS / 2);
	check_usable(ch, cookie, held, 2);
}

/* A region whose invalidation completes @hold_us late. */
struct late {
	struct channel ch;
	uint64_t cookie;
	long clean;
	long long waited_ms;
};

/* Returns what RDS_FREE_MR does, with the default limit on its wait. */
static int free_late(struct late *late, unsigned int hold_us)
{
	long long start;
	int ret;

	late->ch = channel_open();
	late->cookie = offer(late->ch, BY_MAP, buffer_new(BLOCK, 0, 1), 0);
	/* This brings the private QP up, which is not to be part of the wait. */
	CHECK_SYS(free_mr(late->ch, get_mr(late->ch, buffer_new(1, 0, 1), 0), RDS_RDMA_INVALIDATE));
	WAIT_UNTIL(charged_pages(getpid()) == BLOCK / PAGE && !pool("invalidating"));
	late->clean = pool("clean");

	set_number(INVALIDATE_TIMEOUT, DEFAULT_TIMEOUT_MS);
	set_number(HOLD_US, hold_us);
	counters_mark();
	start = now_ms();
	ret = free_mr(late->ch, late->cookie, RDS_RDMA_INVALIDATE);
	late->waited_ms = now_ms() - start;
	return ret;
}

static void check_dropped(struct late *late)
{
	CHECK_EQ(pool("drop"), 1);
	CHECK_EQ(pool("pinned_pages"), BLOCK / PAGE);
	CHECK_EQ(charged_pages(getpid()), BLOCK / PAGE);
	CHECK_EQ(counted("mr_invalidate_timeout"), 1);
	CHECK_EQ(counted("mr_dropped"), 1);
	CHECK_ERRNO(free_mr(late->ch, late->cookie, 0), EINVAL);
}

static void check_destroyed(struct late *late)
{
	WAIT_UNTIL(pool_is_idle() && !charged_pages(getpid()) && counted("mr_destroyed"));
	CHECK(pool("clean") <= late->clean);
	check_refused(late->ch, late->cookie, OP_WRITE, 0, BLOCK);
}

RDMA_CASE(completion_5_ms_late, TIMED)
{
	long slow = pool("inval_10ms");
	struct late late;

	CHECK_SYS(free_late(&late, 5000));
	CHECK(late.waited_ms >= 5);
	WAIT_UNTIL(pool_is_idle() && !charged_pages(getpid()));
	CHECK_EQ(pool("clean"), late.clean + 1);
	CHECK_EQ(counted("mr_invalidate_timeout") + counted("mr_dropped"), 0);
	CHECK(pool("inval_10ms") > slow);
	check_refused(late.ch, late.cookie, OP_WRITE, 0, BLOCK);
}

RDMA_CASE(completion_50_ms_late, TIMED)
{
	long slow = pool("inval_100ms");
	struct late late;

	CHECK_ERRNO(free_late(&late, 50000), ETIMEDOUT);
	CHECK(late.waited_ms >= DEFAULT_TIMEOUT_MS && late.waited_ms < 50);
	check_dropped(&late);
	check_destroyed(&late);
	CHECK_EQ(pool("inval_100ms"), slow + 1);
}

RDMA_CASE(completion_never_comes, FABRICS | TIMED)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct late late;

	CHECK_ERRNO(free_late(&late, UNTIL_THE_QP_DIES), ETIMEDOUT);
	sleep_ms(4 * QUIET_MS);
	check_dropped(&late);
	set_number(HOLD_US, 0);
	break_links();
	check_destroyed(&late);

	/* A new private QP is built on demand. */
	check_usable(late.ch, get_mr(late.ch, buf, 0), buf, 2);
}

RDMA_CASE(pool_moves_on_past_a_dropped_region, FABRICS)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct late late;
	uint64_t cookie;

	CHECK_ERRNO(free_late(&late, UNTIL_THE_QP_DIES), ETIMEDOUT);
	set_number(HOLD_US, 0);
	cookie = offer(late.ch, BY_MAP, buf, 0);
	CHECK((uint32_t)cookie >> 8 != (uint32_t)late.cookie >> 8);
	check_usable(late.ch, cookie, buf, 2);
	CHECK_EQ(pool("drop"), 1);

	/* Closing does not wait for the fence, and does not unpin before it. */
	CHECK_SYS(close(late.ch.fd));
	CHECK(charged_pages(getpid()) >= 2);
	break_links();
	WAIT_UNTIL(!charged_pages(getpid()));
}
