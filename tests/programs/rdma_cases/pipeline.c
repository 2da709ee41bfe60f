// SPDX-License-Identifier: GPL-2.0-only
/* Many operations of one socket in flight at once. Each has its own part of one region. */
#include "cases.h"

#define DEPTH	32
/* One packet: rxe can warn if packets of a longer READ are lost. */
#define PART	1000

enum mix { READS, WRITES, IN_TURN, NR_MIXES };

struct pipeline {
	struct channel ch;
	enum mix mix;
	struct remote remote;
	struct buffer local;
};

static bool writes(const struct pipeline *line, int i)
{
	return line->mix == IN_TURN ? i % 2 : line->mix == WRITES;
}

static struct pipeline pipeline_new(struct channel ch, enum mix mix)
{
	return (struct pipeline){
		ch, mix, peer_offer(ch, DEPTH * PART, 0, 1), buffer_new(DEPTH * PART, 0, 2)
	};
}

/* Each operation has a note, and is followed by a plain one. */
static void issue(const struct pipeline *line, int first, int end)
{
	for (int i = first; i < end; i++) {
		struct rds_iovec range = { (uintptr_t)line->local.data + i * PART, PART };
		struct rds_rdma_args op = op_on(line->remote.cookie, &range, writes(line, i), i);

		op.remote_vec.addr = i * PART;
		CHECK_SYS(send_op(line->ch, 1 + 2 * i, op));
		send_note(line->ch, 2 + 2 * i);
	}
}

/* Checks statuses, notes and both memories. Only a WRITE that met a break may be dropped. */
static void finish(const struct pipeline *line, bool broken)
{
	struct buffer theirs = buffer_new(DEPTH * PART, 0, 1), ours = buffer_new(theirs.len, 0, 2);
	struct buffer after = buffer_new(theirs.len, 0, 3);
	struct rds_iovec range = range_of(after);
	int statuses[DEPTH];

	memset(statuses, -1, sizeof(statuses));
	for (uint64_t i = 0; i < DEPTH; i++) {
		struct event got = next_event(line->ch);

		CHECK(got.is_status && got.number < DEPTH && statuses[got.number] < 0);
		CHECK(broken || got.number == i);
		statuses[got.number] = got.status;
	}
	for (int i = 0; i < DEPTH; i++) {
		if (statuses[i])
			CHECK(broken && writes(line, i) && statuses[i] == RDS_RDMA_DROPPED);
		else
			peer_expect_note(line->ch, 1 + 2 * i);
		peer_expect_note(line->ch, 2 + 2 * i);
	}

	CHECK_SYS(send_op(line->ch, 1, op_on(line->remote.cookie, &range, OP_READ, DEPTH)));
	CHECK_EQ(expect_status(line->ch, DEPTH), 0);
	peer_expect_note(line->ch, 1);
	for (int i = 0; i < DEPTH; i++) {
		const unsigned char *want = (writes(line, i) ? ours : theirs).data + i * PART;

		CHECK(!memcmp(line->local.data + i * PART, want, PART));
		CHECK(statuses[i] || !memcmp(after.data + i * PART, want, PART));
	}
}

/* No answer comes back until the adapter has them all. */
RDMA_CASE(reads_are_in_flight_together, FABRICS)
{
	struct pipeline line = pipeline_new(channel_open(), READS);

	await_idle_link(line.ch);
	peer_path_cut();
	counters_mark();
	issue(&line, 0, DEPTH);
	WAIT_UNTIL(counted("ib_tx_doorbells") - counted("ib_tx_frames") >= DEPTH);
	CHECK_EQ(counted("conn_reset"), 0);
	/* Their datagrams wait. */
	peer_expect_nothing(line.ch);
	peer_path_mend();
	finish(&line, false);
}

RDMA_CASE(pipeline_keeps_its_order, FABRICS | TO_INTREE)
{
	struct channel ch = channel_open();

	for (enum mix mix = 0; mix < NR_MIXES; mix++) {
		struct pipeline line = pipeline_new(ch, mix);

		issue(&line, 0, DEPTH);
		finish(&line, false);
	}
}

/* Half are unanswered when the link ends. */
RDMA_CASE(pipeline_keeps_its_order_through_a_break, FABRICS)
{
	struct channel ch = channel_open();

	for (enum mix mix = 0; mix < NR_MIXES; mix++) {
		struct pipeline line = pipeline_new(ch, mix);

		peer_path_cut();
		counters_mark();
		issue(&line, 0, DEPTH / 2);
		peer_break_links();
		break_links();
		WAIT_UNTIL(counted("conn_reset"));
		peer_path_mend();
		issue(&line, DEPTH / 2, DEPTH);
		finish(&line, true);
		CHECK(mix == WRITES || counted("rdma_reissued"));
	}
}
