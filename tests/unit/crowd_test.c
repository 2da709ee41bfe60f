// SPDX-License-Identifier: GPL-2.0-only
/* Peers that come to one server, ping it and leave, until far more have than it may keep. */
#include <linux/moduleparam.h>

#include "fake_host.h"

/* Peers that are there at once, and peers in each run of the case. */
#define BATCH	25
#define RUN	500

static unsigned int unit_peers;
module_param(unit_peers, uint, 0);
MODULE_PARM_DESC(unit_peers, "Peers to serve under the default limit; else 500 under one of 200");

static struct rdsx_net server, visitors;
static bool serving;
static u32 served;
static atomic_t pongs;

static enum rdsx_verdict crowd_deliver(struct rdsx_laddr *laddr, u16 port,
				       struct list_head *datagrams, struct rdsx_source *source)
{
	atomic_add(list_count_nodes(datagrams), &pongs);
	return RDSX_TAKEN;
}

static void crowd_finished(const struct rdsx_conn_name *name, struct list_head *messages)
{
}

static const struct rdsx_net_upcalls crowd_upcalls = {
	.deliver	= crowd_deliver,
	.finished	= crowd_finished,
};

static void ping_from(struct kunit *test, u32 number)
{
	struct rdsx_conn_name name = fake_fabric_name(0);
	struct rdsx_tx_msg *ping;
	struct rdsx_laddr *laddr;
	struct rdsx_addr addr;
	struct rdsx_conn *conn;

	name.local.s6_addr32[1] = htonl(number);
	addr = rdsx_addr_make(&name.local, 0);
	laddr = rdsx_laddr_get(&visitors, &addr);
	KUNIT_ASSERT_NOT_NULL(test, laddr);
	conn = rdsx_conn_get(laddr, &name, NULL);
	rdsx_laddr_put(laddr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, conn);

	ping = rdsx_tx_msg_alloc(&conn->first.flow.pool, 0, GFP_KERNEL);
	if (ping) {
		ping->envelope.from_port = 1;
		rdsx_flow_send(&conn->first.flow, ping, false);
	}
	rdsx_conn_put(conn);
}

/* A link that breaks before its work item has seen it come up counts as a failed attempt. */
static bool is_settled(struct rdsx_flow *flow)
{
	return READ_ONCE(rdsx_dialer_of(flow)->state) == RDSX_CONN_UP && rdsx_queue_empty(flow);
}

static bool all_settled(void)
{
	const struct fake_link *fake;
	bool all = true;

	mutex_lock(&fake_fabric.mutex);
	list_for_each_entry(fake, &fake_fabric.links, node)
		all &= !fake->link.owner || is_settled(fake->link.owner);
	mutex_unlock(&fake_fabric.mutex);
	return all;
}

static void serve_batch(struct kunit *test)
{
	unsigned long deadline = jiffies + FAKE_PATIENCE;
	int i;

	memset(&visitors, 0, sizeof(visitors));
	KUNIT_ASSERT_EQ(test, rdsx_net_init(&visitors, &crowd_upcalls, &fake_fabric_ops), 0);
	for (i = 0; i < BATCH; i++)
		ping_from(test, ++served);
	while ((atomic_read(&pongs) < served || !all_settled()) &&
	       time_before(jiffies, deadline)) {
		if (!fake_fabric_step())
			schedule_timeout_uninterruptible(1);
		cond_resched();
	}
	fake_fabric_break();
	rdsx_net_destroy(&visitors);
	KUNIT_ASSERT_EQ(test, atomic_read(&pongs), served);
}

/* Each is a run of its own: a long one would make modprobe look hung. */
static const void *runs(const void *previous, char *description)
{
	static struct fake_param param;

	param.seed = previous ? param.seed + RUN : RUN;
	snprintf(description, KUNIT_PARAM_DESC_SIZE, "up to peer %u", param.seed);
	return param.seed <= (unit_peers ?: RUN) ? &param : NULL;
}

static void last_peer_is_served_like_the_first(struct kunit *test)
{
	u64 failed = rdsx_counter_read(RDSX_COUNTER_conn_attempt_failed);
	struct fake_config config = fake_calm(test);
	int i;

	if (!serving) {
		config.ipv6 = true;
		fake_fabric_init(&config);
		fake_fabric.sides[0].net = &visitors;
		fake_fabric.sides[1].net = &server;
		KUNIT_ASSERT_EQ(test, rdsx_net_init(&server, &crowd_upcalls, &fake_fabric_ops), 0);
		serving = true;
	}
	if (!unit_peers)
		WRITE_ONCE(rdsx_settings.max_connections, 200);

	for (i = 0; i < RUN / BATCH; i++)
		serve_batch(test);
	KUNIT_EXPECT_EQ(test, rdsx_counter_read(RDSX_COUNTER_conn_attempt_failed), failed);
	KUNIT_EXPECT_EQ(test, READ_ONCE(server.nr_conns),
			min(served, rdsx_setting(max_connections) / 2));
}

static void crowd_suite_exit(struct kunit_suite *suite)
{
	if (serving)
		rdsx_net_destroy(&server);
	fake_suite_exit(suite);
}

static struct kunit_case crowd_cases[] = {
	KUNIT_CASE_PARAM(last_peer_is_served_like_the_first, runs),
	{}
};

static struct kunit_suite crowd_suite = {
	.name		= "rdsx_crowd",
	.suite_init	= fake_suite_init,
	.suite_exit	= crowd_suite_exit,
	.test_cases	= crowd_cases,
};

kunit_test_suite(crowd_suite);
