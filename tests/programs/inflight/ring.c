// SPDX-License-Identifier: GPL-2.0-only
/* The loads by the shared ring, at both ends. */
#include <librdsx.h>

#include "inflight.h"

enum { BUFFER_DATA, BUFFER_NOTES, BUFFERS };

static int fd;
static struct rdsx_ring *ring;
static uint64_t lent_cookie;

static void open_ring(void)
{
	struct rdsx_ring_params params = { .sq_entries = 1, .buffers = BUFFERS, .destinations = 1 };

	while (params.sq_entries < run.depth * (run.burst + 2))
		params.sq_entries *= 2;
	params.cq_entries = params.sq_entries;
	CHECK_EQ(rdsx_ring_open(fd, &params, &ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, BUFFER_DATA, run.data, run.data_bytes), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, BUFFER_NOTES, run.notes, run.notes_bytes), 0);
	CHECK_EQ(rdsx_ring_add_destination(ring, 0, &run.peer.sa, run.peer.len), 0);
}

static struct rdsx_slice slice_of(const char *buf, size_t len)
{
	if (buf >= run.data && buf < run.data + run.data_bytes)
		return (struct rdsx_slice){ BUFFER_DATA, buf - run.data, len };
	return (struct rdsx_slice){ BUFFER_NOTES, buf - run.notes, len };
}

static struct rdsx_sqe *next_entry(void)
{
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(ring);

	CHECK(sqe);
	return sqe;
}

static struct rdsx_sqe *queue_send(char *buf, size_t len, uint64_t number)
{
	struct rdsx_sqe *sqe = next_entry();

	stamp(buf, len, number);
	rdsx_prep_send(sqe, 0, slice_of(buf, len), number);
	return sqe;
}

static void queue_rdma(uint64_t op, uint64_t cookie, size_t offset)
{
	struct rdsx_slice local = slice_of(data_slot(op), run.bytes);
	struct rdsx_sqe *sqe = next_entry();

	stamp_local(op);
	stamp(note_out(op), NOTE_BYTES, op);
	if (is_write(op)) {
		rdsx_prep_write(sqe, 0, local, cookie, offset, op);
	} else {
		rdsx_prep_read(sqe, 0, local, cookie, offset, op);
		sqe->flags |= RDSX_SQE_UNFENCED; /* as a classic READ is by default */
	}
	rdsx_sqe_set_note(sqe, slice_of(note_out(op), NOTE_BYTES));
}

static bool next_completion(struct rdsx_cqe *cqe, bool wait)
{
	if (wait && !rdsx_ring_peek_cqe(ring))
		CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, -1), 0);
	if (!rdsx_ring_peek_cqe(ring))
		return false;
	*cqe = *rdsx_ring_peek_cqe(ring);
	rdsx_ring_cqe_seen(ring);
	if (cqe->result < 0)
		FAIL("an entry with opcode %d completes with %d", cqe->opcode, cqe->result);
	return true;
}

static char *inbound(uint64_t number)
{
	return run.load == LOAD_REQUEST ? data_slot(number) : note_in(number);
}

static void queue_inbound(uint64_t number)
{
	rdsx_prep_recv(next_entry(), slice_of(inbound(number), inbound_bytes()), number);
}

static void ring_serve(void)
{
	unsigned int posted = run.depth * run.burst;
	struct rdsx_cqe cqe;

	fd = greet_client();
	open_ring();
	for (uint64_t number = 0; number < posted; number++)
		queue_inbound(number);
	for (;;) {
		uint64_t op;

		if (!next_completion(&cqe, true) || cqe.opcode != RDSX_OP_RECV)
			continue;
		op = cqe.token / run.burst;
		CHECK_EQ(cqe.len, inbound_bytes());
		check_stamp(inbound(cqe.token), cqe.len, cqe.token);
		queue_inbound(cqe.token + posted);
		if (uses_lent_region())
			check_lent_region(op);
		else if (run.load == LOAD_CYCLE)
			queue_rdma(op, cqe.cookie, 0);
		else if ((cqe.token + 1) % run.burst == 0)
			queue_send(note_out(op), NOTE_BYTES, op);
	}
}

static void ring_connect(void)
{
	fd = greet_server(&lent_cookie);
	open_ring();
}

static uint64_t map_once(uint64_t op)
{
	uint64_t cookie;
	struct rds_get_mr_args map = {
		.vec = { (uintptr_t)data_slot(op), run.bytes },
		.cookie_addr = (uintptr_t)&cookie,
		.flags = RDS_RDMA_READWRITE | RDS_RDMA_USE_ONCE,
	};

	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_GET_MR, &map, sizeof(map)));
	return cookie;
}

static void ring_start(uint64_t op)
{
	if (uses_lent_region())
		queue_rdma(op, lent_cookie, lent_offset(op));
	else if (run.load == LOAD_CYCLE)
		rdsx_sqe_set_cookie(queue_send(note_out(op), REQUEST_BYTES, op), map_once(op));
	else
		for (uint64_t number = op * run.burst; number < (op + 1) * run.burst; number++)
			queue_send(data_slot(number), run.bytes, number);
	if (!uses_lent_region())
		rdsx_prep_recv(next_entry(), slice_of(note_in(op), NOTE_BYTES), op);
	CHECK_EQ(rdsx_ring_submit(ring), 0);
}

static bool ring_finish(uint64_t *op, bool wait)
{
	struct rdsx_cqe cqe;

	do {
		if (!next_completion(&cqe, wait))
			return false;
	} while (cqe.opcode == RDSX_OP_SEND);
	*op = cqe.token;
	return true;
}

const struct carrier ring_carrier = {
	"ring", ring_serve, ring_connect, ring_start, ring_finish,
};
