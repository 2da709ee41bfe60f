// SPDX-License-Identifier: GPL-2.0-only
/* The path cache, with the test in the place of the subnet administrator. */
#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/random.h>

#include "device/paths.h"
#include "rdsx.h"

/* Longer than a query that is due takes to start. */
#define QUIET_MS	30
#define PATIENCE	(20 * HZ)
#define LONG_AGO	(jiffies - 3600 * HZ)

struct attempt {
	struct rdsx_path_user user;
	struct sa_path_rec record;
	int changes;
	int err;
};

static struct rdsx_paths paths;
static struct rdsx_sa_query *asked;
static const struct rdsx_path_key key = {
	.local.raw = { 1 }, .peer.raw = { 2 }, .port = 1, .pkey = 0xffff,
};

static int fake_ask(struct rdsx_sa *sa, struct rdsx_sa_query *query)
{
	WRITE_ONCE(asked, query);
	return 0;
}

static struct sa_path_rec record_to(u16 lid, u8 sl)
{
	return (struct sa_path_rec){ .ib.dlid = htons(lid), .sl = sl, .mtu = IB_MTU_4096 };
}

static void await_query(struct kunit *test)
{
	unsigned long deadline = jiffies + PATIENCE;

	while (!READ_ONCE(asked)) {
		KUNIT_ASSERT_TRUE_MSG(test, time_before(jiffies, deadline), "no query came");
		schedule_timeout_uninterruptible(1);
	}
}

/* Waits for a query, which must be for @sl, and answers it. */
static void answer(struct kunit *test, int sl, int err, struct sa_path_rec record)
{
	struct rdsx_sa_query *query;

	await_query(test);
	query = xchg(&asked, NULL);
	KUNIT_EXPECT_EQ(test, query->sl, sl);
	query->done(query, err, &record);
}

static bool stays_quiet(void)
{
	msleep(QUIET_MS);
	return !READ_ONCE(asked);
}

static void attempt_changed(struct rdsx_path_user *user, int err)
{
	struct attempt *attempt = container_of(user, struct attempt, user);

	attempt->changes++;
	attempt->err = err;
}

static void attempt_detach(void *user)
{
	rdsx_path_detach(user);
}

/* Begins an attempt, which has read the record if there is one. */
static struct attempt *begin(struct kunit *test, const struct rdsx_path_key *at,
			     unsigned long peer_seen)
{
	struct attempt *attempt = kunit_kzalloc(test, sizeof(*attempt), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, attempt);
	attempt->user.changed = attempt_changed;
	KUNIT_ASSERT_EQ(test, rdsx_path_attach(&attempt->user, &paths, at), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, attempt_detach, &attempt->user), 0);
	rdsx_path_read(&attempt->user, &attempt->record, peer_seen);
	return attempt;
}

/* A whole attempt, for which there must be a record. Returns the LID that it went to. */
static u16 dial(struct kunit *test, unsigned long peer_seen, enum rdsx_path_outcome outcome)
{
	struct attempt *attempt = begin(test, &key, peer_seen);

	KUNIT_ASSERT_TRUE(test, attempt->user.has_record);
	rdsx_path_report(&attempt->user, outcome);
	rdsx_path_detach(&attempt->user);
	return ntohs(attempt->record.ib.dlid);
}

static void learn(const struct rdsx_path_key *at, struct sa_path_rec record)
{
	rdsx_paths_learn(&paths, at, &record, 0, true);
}

static void first_attempt_waits_for_the_whole_record(struct kunit *test)
{
	struct attempt *attempt = begin(test, &key, LONG_AGO);
	struct sa_path_rec record;

	KUNIT_EXPECT_FALSE(test, attempt->user.has_record);
	get_random_bytes(&record, sizeof(record));
	record.rec_type = SA_PATH_REC_TYPE_IB;
	answer(test, RDSX_ANY_SL, 0, record);
	KUNIT_EXPECT_EQ(test, attempt->changes, 1);
	KUNIT_EXPECT_TRUE(test, rdsx_path_read(&attempt->user, &attempt->record, LONG_AGO));
	KUNIT_EXPECT_EQ(test, memcmp(&attempt->record, &record, sizeof(record)), 0);
	KUNIT_EXPECT_TRUE(test, stays_quiet());
}

static void attempts_share_one_solicitation_a_second(struct kunit *test)
{
	struct attempt *first, *second;
	unsigned long began = jiffies;

	learn(&key, record_to(5, 0));
	first = begin(test, &key, LONG_AGO);
	second = begin(test, &key, LONG_AGO);
	KUNIT_EXPECT_TRUE(test, rdsx_path_may_solicit(&first->user));
	while (!rdsx_path_may_solicit(&second->user)) {
		KUNIT_ASSERT_TRUE(test, time_before(jiffies, began + PATIENCE));
		msleep(QUIET_MS);
	}
	KUNIT_EXPECT_GE(test, jiffies - began, HZ);
}

static void every_part_of_the_key_counts(struct kunit *test)
{
	u32 i;

	learn(&key, record_to(5, 0));
	for (i = 0; i < sizeof(key); i++) {
		struct rdsx_path_key other = key;

		((u8 *)&other)[i] ^= 1;
		learn(&other, record_to(6, 0));
	}
	KUNIT_EXPECT_EQ(test, paths.count, sizeof(key) + 1);
	KUNIT_EXPECT_EQ(test, dial(test, LONG_AGO, RDSX_PATH_ANSWERED), 5);
}

static void outage_and_reload_ask_nothing(struct kunit *test)
{
	int i;

	learn(&key, record_to(5, 0));
	for (i = 0; i < 20; i++)
		dial(test, LONG_AGO, i < 10 ? RDSX_PATH_UNANSWERED : RDSX_PATH_NO_LISTENER);
	KUNIT_EXPECT_EQ(test, dial(test, jiffies, RDSX_PATH_ANSWERED), 5);
	KUNIT_EXPECT_TRUE(test, stays_quiet());
}

/* A host that shuts down loses its listener, answers ARP for a while, and then falls silent. */
static void shutdown_asks_nothing(struct kunit *test)
{
	unsigned long last_seen;

	learn(&key, record_to(5, 0));
	dial(test, LONG_AGO, RDSX_PATH_NO_LISTENER);
	last_seen = jiffies;
	msleep(QUIET_MS);
	dial(test, last_seen, RDSX_PATH_UNANSWERED);
	dial(test, last_seen, RDSX_PATH_UNANSWERED);
	KUNIT_EXPECT_TRUE(test, stays_quiet());
}

/* The LID may have gone to another port of the peer's host. */
static void lasting_refusals_ask_again(struct kunit *test)
{
	unsigned long began = jiffies;

	learn(&key, record_to(5, 0));
	do {
		KUNIT_ASSERT_TRUE(test, time_before(jiffies, began + 30 * HZ + PATIENCE));
		dial(test, jiffies, RDSX_PATH_REFUSED);
	} while (stays_quiet());
	KUNIT_EXPECT_GE(test, jiffies - began, 30 * HZ);
	answer(test, RDSX_ANY_SL, 0, record_to(6, 0));
	KUNIT_EXPECT_EQ(test, dial(test, jiffies, RDSX_PATH_ANSWERED), 6);
}

static void stale_record_is_kept_until_another_comes(struct kunit *test)
{
	struct attempt *attempt;

	learn(&key, record_to(5, 0));
	dial(test, jiffies, RDSX_PATH_UNANSWERED);
	KUNIT_EXPECT_TRUE(test, stays_quiet());
	dial(test, jiffies, RDSX_PATH_UNANSWERED);
	answer(test, RDSX_ANY_SL, -ETIMEDOUT, record_to(0, 0));

	/* The next query keeps its distance, and its answer ends the attempt that is under way. */
	KUNIT_EXPECT_EQ(test, dial(test, jiffies, RDSX_PATH_STALE), 5);
	attempt = begin(test, &key, jiffies);
	answer(test, RDSX_ANY_SL, 0, record_to(6, 0));
	KUNIT_EXPECT_EQ(test, attempt->changes, 1);
	KUNIT_EXPECT_EQ(test, dial(test, jiffies, RDSX_PATH_ANSWERED), 6);
}

static void only_a_new_manager_is_asked_and_not_for_ever(struct kunit *test)
{
	int i;

	learn(&key, record_to(5, 0));
	rdsx_paths_event(&paths, 2, true);
	rdsx_paths_event(&paths, 1, false);
	dial(test, LONG_AGO, RDSX_PATH_UNANSWERED);
	dial(test, LONG_AGO, RDSX_PATH_NO_LISTENER);
	KUNIT_EXPECT_TRUE(test, stays_quiet());

	rdsx_paths_event(&paths, 1, true);
	for (i = 0; i < 4; i++) {
		/* A request that is answered ends the pause. */
		await_query(test);
		dial(test, LONG_AGO, RDSX_PATH_ANSWERED);
		answer(test, RDSX_ANY_SL, -ETIMEDOUT, record_to(0, 0));
	}
	KUNIT_EXPECT_TRUE(test, stays_quiet());
}

static void answer_from_before_an_event_is_asked_for_again(struct kunit *test)
{
	learn(&key, record_to(5, 0));
	dial(test, LONG_AGO, RDSX_PATH_STALE);
	await_query(test);
	rdsx_paths_event(&paths, 1, true);
	answer(test, RDSX_ANY_SL, 0, record_to(6, 0));
	answer(test, RDSX_ANY_SL, 0, record_to(7, 0));
	KUNIT_EXPECT_EQ(test, dial(test, LONG_AGO, RDSX_PATH_ANSWERED), 7);
}

static void request_corrects_the_record(struct kunit *test)
{
	struct attempt *attempt;
	struct sa_path_rec record = record_to(9, 3);

	learn(&key, record_to(8, 1));
	attempt = begin(test, &key, LONG_AGO);
	/* Another LID of the same port; then a request that no adapter could follow. */
	rdsx_paths_learn(&paths, &key, &record, 1, true);
	record = record_to(20, 1);
	record.mtu = 0;
	learn(&key, record);
	KUNIT_EXPECT_EQ(test, attempt->changes, 0);
	learn(&key, record_to(12, 2));
	KUNIT_EXPECT_EQ(test, attempt->changes, 1);
	attempt = begin(test, &key, LONG_AGO);
	KUNIT_EXPECT_EQ(test, ntohs(attempt->record.ib.dlid), 12);
	KUNIT_EXPECT_EQ(test, attempt->record.sl, 1);
}

static void service_level(struct kunit *test)
{
	/* What the administrator says of any level, and of the TOS's if that is asked for. */
	static const struct { u8 tos, offered; int second; u8 sl; } rows[] = {
		{ 0x12, 5, 1, 5 }, { 0x20, 0, 1, 0 }, { 0x13, 0, 0, 3 }, { 0x14, 0, -EINVAL, 0 },
		{ 0x15, 0, -ETIMEDOUT, 0 },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		struct rdsx_path_key at = key;
		struct attempt *attempt;

		at.tos = rows[i].tos;
		attempt = begin(test, &at, LONG_AGO);
		answer(test, RDSX_ANY_SL, 0, record_to(5, rows[i].offered));
		if (rows[i].second <= 0) {
			KUNIT_EXPECT_EQ(test, attempt->changes, 0);
			answer(test, at.tos & 0xf, rows[i].second, record_to(5, at.tos & 0xf));
		}
		KUNIT_ASSERT_TRUE(test, rdsx_path_read(&attempt->user, &attempt->record, LONG_AGO));
		KUNIT_EXPECT_EQ_MSG(test, attempt->record.sl, rows[i].sl, "row %d", i);
	}
	/* The last has a record to go on with, and is asked for again. */
	answer(test, RDSX_ANY_SL, 0, record_to(5, 2));
}

static void cache_is_bounded_and_keeps_what_is_in_use(struct kunit *test)
{
	u32 saved = rdsx_setting(max_connections);
	struct rdsx_path_key other = key;

	learn(&key, record_to(5, 0));
	begin(test, &key, LONG_AGO);
	WRITE_ONCE(rdsx_settings.max_connections, 5);
	for (other.tos = 1; other.tos < 20; other.tos++)
		learn(&other, record_to(6, 0));
	WRITE_ONCE(rdsx_settings.max_connections, saved);
	KUNIT_EXPECT_EQ(test, paths.count, 5);
	KUNIT_EXPECT_EQ(test, dial(test, LONG_AGO, RDSX_PATH_ANSWERED), 5);
	other.tos = 19;
	KUNIT_EXPECT_TRUE(test, begin(test, &other, LONG_AGO)->user.has_record);
}

static void paths_destroy(void *unused)
{
	rdsx_paths_destroy(&paths);
}

static int paths_init(struct kunit *test)
{
	rdsx_paths_init(&paths, NULL);
	paths.sa.ask = fake_ask;
	asked = NULL;
	return kunit_add_action_or_reset(test, paths_destroy, NULL);
}

static struct kunit_case paths_cases[] = {
	KUNIT_CASE(first_attempt_waits_for_the_whole_record),
	KUNIT_CASE(attempts_share_one_solicitation_a_second),
	KUNIT_CASE(every_part_of_the_key_counts),
	KUNIT_CASE(outage_and_reload_ask_nothing),
	KUNIT_CASE(shutdown_asks_nothing),
	KUNIT_CASE_SLOW(lasting_refusals_ask_again),
	KUNIT_CASE(stale_record_is_kept_until_another_comes),
	KUNIT_CASE(only_a_new_manager_is_asked_and_not_for_ever),
	KUNIT_CASE(answer_from_before_an_event_is_asked_for_again),
	KUNIT_CASE(request_corrects_the_record),
	KUNIT_CASE(service_level),
	KUNIT_CASE(cache_is_bounded_and_keeps_what_is_in_use),
	{}
};

static struct kunit_suite paths_suite = {
	.name		= "rdsx_paths",
	.init		= paths_init,
	.test_cases	= paths_cases,
};

kunit_test_suite(paths_suite);
