// SPDX-License-Identifier: GPL-2.0-only
/* The budget's window while QPs are slow to make. The cases move its clock back, and never wait. */
#include "fake_host.h"

#define TICKETS		512
#define WINDOW		32
#define RESERVE		8

struct waiters {
	struct rdsx_net net;
	struct delayed_work work;
	struct rdsx_ticket tickets[TICKETS];
};

static const struct rdsx_net_upcalls no_upcalls;

static void ticket_granted(struct work_struct *work)
{
}

static void return_all(struct waiters *waiters)
{
	int i;

	for (i = TICKETS - 1; i >= 0; i--)
		rdsx_budget_return(&waiters->net.budget, &waiters->tickets[i], false);
}

/* Has all ask anew, and returns how many may begin at once. The others wait. */
static u32 window(struct waiters *waiters)
{
	struct rdsx_budget *budget = &waiters->net.budget;
	int i;

	return_all(waiters);
	for (i = 0; i < TICKETS; i++)
		rdsx_budget_take(budget, &waiters->tickets[i], RDSX_ATTEMPT_FIRST, jiffies);
	return READ_ONCE(budget->running);
}

static void pass_time(struct rdsx_budget *budget, unsigned long time)
{
	spin_lock(&budget->lock);
	WRITE_ONCE(budget->slow_at, budget->slow_at - time);
	budget->halved_at -= time;
	spin_unlock(&budget->lock);
}

static void slow_qps_narrow_the_window_for_a_while(struct kunit *test)
{
	struct waiters *waiters = test->priv;
	struct rdsx_budget *budget = &waiters->net.budget;
	int i;

	KUNIT_ASSERT_EQ(test, window(waiters), WINDOW);
	for (i = 1; i <= 4; i++) {
		pass_time(budget, HZ);
		rdsx_budget_note_qp(budget, jiffies - HZ / 2);
		/* This one was begun at the old pace. */
		rdsx_budget_note_qp(budget, jiffies - 60 * HZ);
		KUNIT_EXPECT_EQ(test, window(waiters), WINDOW >> min(i, 3));
		KUNIT_EXPECT_GE(test, rdsx_budget_allow_for_queue(budget, HZ), 5 * HZ / 2);
	}

	/* Any slow QP puts the recovery off. */
	pass_time(budget, 2 * HZ);
	rdsx_budget_note_qp(budget, jiffies - 60 * HZ);
	pass_time(budget, 2 * HZ);
	KUNIT_EXPECT_EQ(test, window(waiters), WINDOW / 8);
	pass_time(budget, 2 * HZ);
	KUNIT_EXPECT_EQ(test, window(waiters), WINDOW / 4);
	/* A tick fills the window, though no attempt has ended. */
	pass_time(budget, 8 * HZ);
	mod_delayed_work(rdsx_wq, &budget->tick, 0);
	flush_delayed_work(&budget->tick);
	KUNIT_EXPECT_EQ(test, READ_ONCE(budget->running), WINDOW);
}

static void quick_or_lone_qps_change_nothing(struct kunit *test)
{
	struct waiters *waiters = test->priv;

	rdsx_budget_note_qp(&waiters->net.budget, jiffies - 10 * HZ);
	KUNIT_EXPECT_EQ(test, window(waiters), WINDOW);
	rdsx_budget_note_qp(&waiters->net.budget, jiffies);
	KUNIT_EXPECT_EQ(test, window(waiters), WINDOW);
}

static void broken_links_keep_their_reserve(struct kunit *test)
{
	struct waiters *waiters = test->priv;
	struct rdsx_budget *budget = &waiters->net.budget;
	struct rdsx_ticket *ticket = &waiters->tickets[TICKETS / 2];
	int i;

	KUNIT_ASSERT_EQ(test, window(waiters), WINDOW);
	rdsx_budget_note_qp(budget, jiffies - HZ);
	for (i = 0; i <= RESERVE / 2; i++, ticket++) {
		rdsx_budget_return(budget, ticket, false);
		KUNIT_EXPECT_EQ(test, i < RESERVE / 2,
				rdsx_budget_take(budget, ticket, RDSX_ATTEMPT_RECONNECT, jiffies));
	}
}

static int budget_init(struct kunit *test)
{
	struct waiters *waiters = kunit_kzalloc(test, sizeof(*waiters), GFP_KERNEL);
	int i;

	if (!waiters || rdsx_net_init(&waiters->net, &no_upcalls, &fake_fabric_ops))
		return -ENOMEM;
	INIT_DELAYED_WORK(&waiters->work, ticket_granted);
	for (i = 0; i < TICKETS; i++)
		waiters->tickets[i].work = &waiters->work;
	test->priv = waiters;
	return 0;
}

static void budget_exit(struct kunit *test)
{
	struct waiters *waiters = test->priv;

	if (!waiters)
		return;
	return_all(waiters);
	rdsx_net_destroy(&waiters->net);
	cancel_delayed_work_sync(&waiters->work);
}

static struct kunit_case budget_cases[] = {
	KUNIT_CASE(slow_qps_narrow_the_window_for_a_while),
	KUNIT_CASE(quick_or_lone_qps_change_nothing),
	KUNIT_CASE(broken_links_keep_their_reserve),
	{}
};

static struct kunit_suite budget_suite = {
	.name		= "rdsx_budget",
	.init		= budget_init,
	.exit		= budget_exit,
	.test_cases	= budget_cases,
};

kunit_test_suite(budget_suite);
