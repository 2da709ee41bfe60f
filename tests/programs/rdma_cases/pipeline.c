// SPDX-License-Identifier: GPL-2.0-only
/* Many operations of one socket in flight at once. Each has its own part of one region. */
#include "cases.h"

#include <librdsx.h>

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

static void send_part(const struct pipeline *line, int i)
{
	struct rds_iovec range = { (uintptr_t)line->local.data + i * PART, PART };
	struct rds_rdma_args op = op_on(line->remote.cookie, &range, writes(line, i), i);

	op.remote_vec.addr = i * PART;
	CHECK_SYS(send_op(line->ch, 1 + 2 * i, op));
}

/* Each operation has a note, and is followed by a plain one. */
static void issue(const struct pipeline *line, int first, int end)
{
	for (int i = first; i < end; i++) {
		send_part(line, i);
		send_note(line->ch, 2 + 2 * i);
	}
}

/* Since the mark. No two frames may have shared a doorbell. */
static long operations_posted(void)
{
	return counted("ib_tx_doorbells") - counted("ib_tx_frames");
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
	WAIT_UNTIL(operations_posted() >= DEPTH);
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

/* As in "read the slot, then say that it is free". */
RDMA_CASE(ring_write_waits_for_a_read_unless_told, FABRICS)
{
	struct rdsx_ring_params params = {
		.sq_entries = 2, .cq_entries = 2, .buffers = 1, .destinations = 1,
	};
	struct pipeline line = pipeline_new(channel_open(), IN_TURN);
	struct rdsx_ring *ring;

	CHECK_EQ(rdsx_ring_open(line.ch.fd, &params, &ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, 0, line.local.data, line.local.len), 0);
	CHECK_EQ(rdsx_ring_add_destination(ring, 0, &line.ch.peer.sa, line.ch.peer.len), 0);
	for (int unfenced = 0; unfenced < 2; unfenced++) {
		struct rdsx_sqe *read = rdsx_ring_get_sqe(ring);

		rdsx_prep_read(read, 0, (struct rdsx_slice){ 0, 0, PART }, line.remote.cookie, 0,
			       0);
		read->flags |= unfenced ? RDSX_SQE_UNFENCED : 0;
		rdsx_prep_write(rdsx_ring_get_sqe(ring), 0, (struct rdsx_slice){ 0, PART, 8 },
				line.remote.cookie, PART, 1);
		await_idle_link(line.ch);
		peer_path_cut();
		counters_mark();
		CHECK_EQ(rdsx_ring_submit(ring), 0);
		sleep_ms(QUIET_MS);
		CHECK_EQ(operations_posted(), 1 + unfenced);
		peer_path_mend();
		CHECK_EQ(rdsx_ring_submit_and_wait(ring, 2, DEADLINE_MS), 0);
		for (int i = 0; i < 2; i++) {
			CHECK(rdsx_ring_peek_cqe(ring)->result > 0);
			rdsx_ring_cqe_seen(ring);
		}
	}
}

/* The plain notes are dropped at once. So those of the READs, which end later, must not come. */
RDMA_CASE(cancel_leaves_no_hole_between_reads, FABRICS)
{
	struct pipeline line = pipeline_new(channel_open(), READS);

	peer_path_cut();
	issue(&line, 0, 2);
	set_number(CONNECT_TIMEOUT, 100);
	CHECK_ERRNO(setsockopt(line.ch.fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0), ETIMEDOUT);
	settings_restore();
	peer_path_mend();
	for (int i = 0; i < 2; i++)
		expect_status(line.ch, i);
	channel_sync(line.ch);
}

/* The WRITE's own datagram is still held behind the first READ when the peer ends the link. */
RDMA_CASE(bad_read_spares_a_write_behind_a_read, SIW)
{
	struct pipeline line = pipeline_new(channel_open(), IN_TURN);
	struct channel culprit = channel_beside(line.ch);
	struct remote dead = peer_offer(culprit, PART, 0, 1);
	struct rds_iovec junk = range_of(buffer_new(PART, 0, 1));

	peer_withdraw(culprit, dead);
	await_idle_link(line.ch);
	peer_path_cut();
	counters_mark();
	send_part(&line, 0);
	send_part(&line, 1);
	CHECK_SYS(send_op(culprit, 1, op_on(dead.cookie, &junk, OP_READ, 1)));
	WAIT_UNTIL(operations_posted() >= 3);
	sleep_ms(QUIET_MS);
	peer_path_mend();

	CHECK_REFUSAL(expect_status(culprit, 1));
	for (int i = 0; i < 2; i++) {
		struct event got = next_event(line.ch);

		CHECK(got.is_status);
		CHECK_EQ(got.status, 0);
		peer_expect_note(line.ch, 1 + 2 * i);
	}
}

/* For a peer that might not tell, if it refused the READ, whether the WRITE had run. */
RDMA_CASE(write_waits_for_another_sockets_read, SIW | TO_RELEASE)
{
	struct pipeline reader = pipeline_new(channel_open(), READS);
	struct pipeline writer = pipeline_new(channel_beside(reader.ch), WRITES);

	await_idle_link(reader.ch);
	peer_path_cut();
	counters_mark();
	send_part(&reader, 0);
	WAIT_UNTIL(operations_posted());
	send_part(&writer, 0);
	sleep_ms(QUIET_MS);
	CHECK_EQ(operations_posted(), 1);
	peer_path_mend();

	CHECK_EQ(expect_status(reader.ch, 0), 0);
	CHECK_EQ(expect_status(writer.ch, 0), 0);
	peer_expect_note(reader.ch, 1);
	peer_expect_note(writer.ch, 1);
}
