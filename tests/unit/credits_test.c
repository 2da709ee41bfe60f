// SPDX-License-Identifier: GPL-2.0-only
/*
 * The credit accounts of two ends, driven at random. No frame may lack a
 * buffer, and from wherever that leads, all that is due must go and then the
 * ends must fall silent.
 */
#include <kunit/test.h>
#include <linux/prandom.h>

#include "proto/credits.h"
#include "link/link.h"

#define MODEL_SEEDS	400
#define MODEL_PIPE	128
/* Far more exchanges than the frames that a run can leave due. */
#define MODEL_ROUNDS	1000

struct model_frame {
	struct rdsx_credit_pair grant;
	bool data;
};

/**
 * struct model_end - one end of a link
 * @credits: what is under test
 * @hello_due: its first frame may go
 * @open: it has the peer's first frame
 * @control_due: it has an ack or a map to send
 * @stalled: its reader is slow
 * @data_due: frames of data that wait
 * @window: data receives that it wants posted
 * @buffers: receives that really are
 * @sent: frames put in @pipe
 * @taken: frames that the peer has taken out
 * @pipe: its frames in flight
 */
struct model_end {
	struct rdsx_credits credits;
	bool hello_due;
	bool open;
	bool control_due;
	bool stalled;
	u32 data_due;
	u32 window;
	u32 buffers;
	u32 sent;
	u32 taken;
	struct model_frame pipe[MODEL_PIPE];
};

struct model {
	struct kunit *test;
	u32 seed;
	struct model_end ends[2];
};

/* Sends one frame, if one is due and allowed. */
static bool model_send(struct model *model, int side)
{
	struct model_end *end = &model->ends[side];
	struct rdsx_credits *credits = &end->credits;
	bool data = end->open && !end->hello_due && end->data_due && credits->ours.data;
	bool control = end->hello_due ||
		       (end->open && (end->control_due || rdsx_credits_due(credits)));
	struct model_frame *frame = &end->pipe[end->sent % MODEL_PIPE];

	if (!data && !(control && rdsx_credits_allow_control(credits)))
		return false;

	*frame = (struct model_frame){ rdsx_credits_spend(credits, data), data };
	end->data_due -= data;
	end->control_due &= data || end->hello_due;
	end->hello_due = false;
	end->sent++;
	KUNIT_ASSERT_LE_MSG(model->test, end->sent - end->taken, model->ends[!side].buffers,
			    "seed %u: overrun", model->seed);
	KUNIT_ASSERT_FALSE_MSG(model->test, credits->withheld && frame->grant.data,
			       "seed %u: a grant while stalled", model->seed);
	return true;
}

/* One run of the poller: takes up to @frames, and posts up to @refill receives. */
static void model_poll(struct model *model, int side, u32 frames, u32 refill)
{
	struct model_end *end = &model->ends[side], *peer = &model->ends[!side];
	struct rdsx_credit_pair spent = {}, granted = {};

	for (; frames && peer->taken != peer->sent; frames--) {
		const struct model_frame *frame = &peer->pipe[peer->taken++ % MODEL_PIPE];

		spent.data += frame->data;
		spent.control += !frame->data;
		granted.data += frame->grant.data;
		granted.control += frame->grant.control;
		end->buffers--;
		end->hello_due |= !end->open && side;
		end->open = true;
	}
	KUNIT_ASSERT_TRUE_MSG(model->test, spent.data <= end->credits.theirs.data &&
			      spent.control <= end->credits.theirs.control,
			      "seed %u: a frame without a credit", model->seed);

	end->buffers += min(refill, end->window + RDSX_CONTROL_CREDITS - end->buffers);
	rdsx_credits_settle(&end->credits, spent, granted, end->buffers);
	end->credits.withheld = end->stalled;
}

static void model_start(struct model *model, u32 seed)
{
	int side;

	model->seed = seed;
	for (side = 0; side < 2; side++) {
		struct model_end *end = &model->ends[side];

		memset(end, 0, sizeof(*end));
		end->hello_due = !side;
		end->window = RDSX_WINDOW_MIN;
		end->buffers = RDSX_FIRST_RECEIVES;
		rdsx_credits_init(&end->credits);
		model_poll(model, side, 0, 0);
	}
}

static void model_chatter(struct model *model, int side, u32 frames)
{
	do {
		model->ends[side].control_due = true;
	} while (frames-- && model_send(model, side));
}

/* Data carries grants too, which could hide a deadlock. So odd seeds have none. */
static void model_wander(struct model *model)
{
	struct rnd_state random;
	u32 steps;

	prandom_seed_state(&random, model->seed);
	for (steps = model->seed; steps; steps--) {
		u32 dice = prandom_u32_state(&random);
		u32 side = dice % 2, action = dice / 2 % 32, amount = dice / 64;
		struct model_end *end = &model->ends[side];

		if (action < 14)
			model_send(model, side);
		else if (action < 22)
			model_poll(model, side, amount % 4, amount / 4 % 4);
		else if (action < 27)
			model_chatter(model, side, amount % 6);
		else if (action < 30)
			end->data_due += model->seed % 2 ? 0 : amount % 8;
		else if (action < 31)
			end->stalled = !end->stalled;
		else if (amount % 4 == 0)
			end->window = min_t(u32, 2 * end->window, RDSX_WINDOW_SHALLOW);
	}
}

/* With nothing new to say, and all the memory that they want. */
static void model_run_out(struct model *model)
{
	int round, side;
	bool spoke = true;

	for (round = 0; spoke; round++) {
		KUNIT_ASSERT_LT_MSG(model->test, round, MODEL_ROUNDS, "seed %u: endless echo",
				    model->seed);
		spoke = false;
		for (side = 0; side < 2; side++) {
			model_poll(model, side, U32_MAX, U32_MAX);
			while (model_send(model, side))
				spoke = true;
		}
	}
}

static void no_overrun_deadlock_or_echo(struct kunit *test)
{
	struct model *model = kunit_kzalloc(test, sizeof(*model), GFP_KERNEL);
	struct model_end *a, *b;
	u32 seed, held_back = 0;

	KUNIT_ASSERT_NOT_NULL(test, model);
	model->test = test;
	a = &model->ends[0];
	b = &model->ends[1];

	for (seed = 0; seed < MODEL_SEEDS; seed++) {
		model_start(model, seed);
		model_wander(model);

		/* Control frames pass a stall. */
		model_run_out(model);
		KUNIT_ASSERT_FALSE_MSG(test, a->control_due || b->control_due,
				       "seed %u: control is stuck", seed);
		held_back += a->data_due + b->data_due;

		a->stalled = false;
		b->stalled = false;
		model_run_out(model);
		KUNIT_ASSERT_TRUE_MSG(test, !a->data_due && a->credits.ours.data &&
				      !b->data_due && b->credits.ours.data,
				      "seed %u: data is stuck", seed);
	}
	KUNIT_EXPECT_GT_MSG(test, held_back, 0, "no stall stopped any data");
}

static void last_control_credit_needs_a_grant(struct kunit *test)
{
	struct rdsx_credits credits = {
		.ours.control = 2,
		.theirs = { .data = RDSX_WINDOW_MIN, .control = RDSX_CONTROL_CREDITS },
		.posted = RDSX_WINDOW_MIN + RDSX_CONTROL_CREDITS,
	};
	struct rdsx_credit_pair one = { .control = 1 }, none = {};

	KUNIT_EXPECT_TRUE(test, rdsx_credits_allow_control(&credits));
	rdsx_credits_spend(&credits, false);
	KUNIT_EXPECT_FALSE(test, rdsx_credits_allow_control(&credits));

	rdsx_credits_settle(&credits, one, none, credits.posted);
	KUNIT_EXPECT_TRUE(test, rdsx_credits_allow_control(&credits));
	KUNIT_EXPECT_FALSE(test, rdsx_credits_due(&credits));
	rdsx_credits_settle(&credits, one, none, credits.posted);
	KUNIT_EXPECT_TRUE(test, rdsx_credits_due(&credits));
}

static void absurd_grants_do_not_wrap(struct kunit *test)
{
	struct rdsx_credit_pair most = { U16_MAX, U16_MAX }, none = {};
	struct rdsx_credits credits;

	rdsx_credits_init(&credits);
	rdsx_credits_settle(&credits, none, most, 1);
	rdsx_credits_settle(&credits, none, most, 1);
	KUNIT_EXPECT_EQ(test, credits.ours.data, U16_MAX);
	KUNIT_EXPECT_EQ(test, credits.ours.control, U16_MAX);
}

static struct kunit_case credits_cases[] = {
	KUNIT_CASE(no_overrun_deadlock_or_echo),
	KUNIT_CASE(last_control_credit_needs_a_grant),
	KUNIT_CASE(absurd_grants_do_not_wrap),
	{}
};

static struct kunit_suite credits_suite = {
	.name		= "rdsx_credits",
	.test_cases	= credits_cases,
};

kunit_test_suite(credits_suite);
