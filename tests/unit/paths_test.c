// SPDX-License-Identifier: GPL-2.0-only
#include <kunit/test.h>
#include <linux/random.h>

#include "device/paths.h"
#include "rdsx.h"

static struct rdsx_paths paths;
static const struct rdsx_path_key key = {
	.local.raw = { 1 }, .peer.raw = { 2 }, .port = 1, .pkey = 0xffff,
};

static void store(const struct rdsx_path_key *at)
{
	rdsx_paths_store(&paths, at, &(struct sa_path_rec){}, paths.epoch);
}

static bool cached(const struct rdsx_path_key *at)
{
	struct sa_path_rec record;
	u32 epoch;

	return rdsx_paths_lookup(&paths, at, &record, &epoch);
}

static void record_is_kept_whole(struct kunit *test)
{
	struct sa_path_rec answer, got = {};
	u32 epoch;

	get_random_bytes(&answer, sizeof(answer));
	KUNIT_EXPECT_FALSE(test, rdsx_paths_lookup(&paths, &key, &got, &epoch));
	rdsx_paths_store(&paths, &key, &answer, epoch);
	KUNIT_EXPECT_TRUE(test, rdsx_paths_lookup(&paths, &key, &got, &epoch));
	KUNIT_EXPECT_EQ(test, memcmp(&got, &answer, sizeof(got)), 0);

	rdsx_paths_forget(&paths, &key);
	KUNIT_EXPECT_FALSE(test, cached(&key));
	KUNIT_EXPECT_EQ(test, paths.count, 0);
}

static void every_part_of_the_key_counts(struct kunit *test)
{
	u32 i;

	store(&key);
	for (i = 0; i < sizeof(key); i++) {
		struct rdsx_path_key other = key;

		((u8 *)&other)[i] ^= 1;
		KUNIT_EXPECT_FALSE_MSG(test, cached(&other), "byte %u", i);
	}
}

static void port_events_drop_that_ports_paths(struct kunit *test)
{
	static const enum ib_event_type drops[] = {
		IB_EVENT_PORT_ERR, IB_EVENT_PORT_ACTIVE, IB_EVENT_LID_CHANGE, IB_EVENT_PKEY_CHANGE,
		IB_EVENT_SM_CHANGE, IB_EVENT_CLIENT_REREGISTER, IB_EVENT_GID_CHANGE,
	};
	struct ib_event event = { .event = IB_EVENT_QP_FATAL, .element.port_num = 1 };
	struct rdsx_path_key other = key;
	u32 i;

	other.port = 2;
	store(&other);
	store(&key);
	rdsx_paths_event(&paths, &event);
	KUNIT_EXPECT_TRUE(test, cached(&key));
	for (i = 0; i < ARRAY_SIZE(drops); i++) {
		store(&key);
		event.event = drops[i];
		rdsx_paths_event(&paths, &event);
		KUNIT_EXPECT_FALSE_MSG(test, cached(&key), "event %d", drops[i]);
		KUNIT_EXPECT_TRUE(test, cached(&other));
	}
}

static void answer_from_before_an_event_is_not_kept(struct kunit *test)
{
	struct sa_path_rec record = {};
	u32 epoch;

	rdsx_paths_lookup(&paths, &key, &record, &epoch);
	rdsx_paths_flush(&paths, 1);
	rdsx_paths_store(&paths, &key, &record, epoch);
	KUNIT_EXPECT_FALSE(test, cached(&key));
}

static void cache_is_bounded(struct kunit *test)
{
	u32 saved = rdsx_setting(max_connections);
	struct rdsx_path_key other = key;

	WRITE_ONCE(rdsx_settings.max_connections, 5);
	for (other.tos = 0; other.tos < 20; other.tos++)
		store(&other);
	WRITE_ONCE(rdsx_settings.max_connections, saved);
	KUNIT_EXPECT_EQ(test, paths.count, 5);
}

static int paths_init(struct kunit *test)
{
	rdsx_paths_init(&paths);
	return 0;
}

static void paths_exit(struct kunit *test)
{
	rdsx_paths_flush(&paths, 0);
}

static struct kunit_case paths_cases[] = {
	KUNIT_CASE(record_is_kept_whole),
	KUNIT_CASE(every_part_of_the_key_counts),
	KUNIT_CASE(port_events_drop_that_ports_paths),
	KUNIT_CASE(answer_from_before_an_event_is_not_kept),
	KUNIT_CASE(cache_is_bounded),
	{}
};

static struct kunit_suite paths_suite = {
	.name		= "rdsx_paths",
	.init		= paths_init,
	.exit		= paths_exit,
	.test_cases	= paths_cases,
};

kunit_test_suite(paths_suite);
