// SPDX-License-Identifier: GPL-2.0-only
/*
 * The ring's replies, headers, offers and cancelling. Entries that it refuses are in ../abi. A case
 * named cut_ takes turns with the test, which cuts its link.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "typed.h"

#define ENTRIES		16
#define MEMORY_BYTES	(4 * ECHO_BYTES)
#define CHUNK		1024

/* Buffer 0 is @memory, which does not start a page. Destination 0 is vacant. */
static unsigned char *memory;
static struct rdsx_ring *ring;
static int fd;

static void begin(void)
{
	struct rdsx_ring_params params = {
		.features = RDSX_RING_FEATURE_ADDRESS | RDSX_RING_FEATURE_OFFER |
			    RDSX_RING_FEATURE_HEADER | RDSX_RING_FEATURE_CANCEL,
		.sq_entries = ENTRIES, .cq_entries = ENTRIES, .buffers = 1, .destinations = 1,
	};

	memory = mmap(NULL, MEMORY_BYTES + 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON,
		      -1, 0);
	CHECK(memory != MAP_FAILED);
	memory += 8;
	fd = open_at(&here, 0);
	CHECK_EQ(rdsx_ring_open(fd, &params, &ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, 0, memory, MEMORY_BYTES), 0);
}

static void end(void)
{
	rdsx_ring_close(ring);
	CHECK_SYS(close(fd));
	CHECK_SYS(munmap(memory - 8, MEMORY_BYTES + 8));
}

static struct rdsx_slice slice(uint32_t offset, uint32_t len)
{
	return (struct rdsx_slice){ 0, offset, len };
}

static struct rdsx_slice filled(uint32_t offset, uint32_t len, uint32_t seed)
{
	pattern_fill(memory + offset, len, seed);
	return slice(offset, len);
}

static struct rdsx_slice text(const char *words)
{
	memcpy(memory, words, strlen(words));
	return slice(0, strlen(words));
}

static struct rdsx_sqe *next_sqe(void)
{
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(ring);

	CHECK(sqe);
	return sqe;
}

/* With no @to, it goes to destination 0. */
static struct rdsx_sqe *queue_send(const struct rdsx_addr *to, struct rdsx_slice from,
				   uint64_t token)
{
	struct rdsx_sqe *sqe = next_sqe();

	rdsx_prep_send(sqe, 0, from, token);
	if (to)
		rdsx_sqe_set_peer(sqe, to);
	return sqe;
}

static struct rdsx_sqe *queue_offer(const struct rdsx_addr *to, struct rdsx_slice region,
				    unsigned int flags, uint64_t token)
{
	struct rdsx_sqe *sqe = next_sqe();

	rdsx_prep_offer(sqe, 0, region, flags, token);
	rdsx_sqe_set_peer(sqe, to);
	return sqe;
}

static struct rdsx_cqe complete(uint64_t token, int result)
{
	struct rdsx_cqe cqe;

	CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, DEADLINE_MS), 0);
	cqe = *rdsx_ring_peek_cqe(ring);
	rdsx_ring_cqe_seen(ring);
	CHECK_EQ(cqe.token, token);
	CHECK_EQ(cqe.result, result);
	return cqe;
}

static void expect_no_completion(void)
{
	CHECK_EQ(rdsx_ring_submit(ring), 0);
	CHECK(!rdsx_ring_peek_cqe(ring));
}

/* Another socket of this address. */
static int open_local(struct rdsx_addr *name)
{
	int other = open_at(&here, 0);

	CHECK_EQ(rdsx_local_addr(other, name), 0);
	return other;
}

static void expect_chunk(int at, uint32_t seed)
{
	char got[CHUNK];

	CHECK_EQ(expect(at, RDSX_MSG_DATAGRAM, got, sizeof(got)).datagram.sent_len, CHUNK);
	CHECK(pattern_matches(got, CHUNK, seed));
}

static void expect_empty(int at)
{
	struct rdsx_msg msg;

	CHECK_EQ(rdsx_recv(at, NULL, 0, &msg, 0), -ETIMEDOUT);
}

CASE(rdsx_ring_replies_to_each_sender)
{
	struct rdsx_cqe from[2];
	struct rdsx_addr self, name;
	struct rdsx_sqe *sqe;
	int other;

	begin();
	other = open_local(&name);
	CHECK_EQ(rdsx_local_addr(fd, &self), 0);
	CHECK_EQ(rdsx_send(other, &self, "1", 1, 0), 0);
	CHECK_EQ(rdsx_send(fd, &server, "22", 2, 0), 0);
	for (int i = 0; i < 2; i++) {
		rdsx_prep_recv(next_sqe(), slice(0, 8), i);
		from[i] = complete(i, i + 1);
	}

	/* One batch, in which the connection changes with each entry. */
	for (int i = 0; i < 8; i++) {
		sqe = queue_send(NULL, filled(i * CHUNK, CHUNK, i), i);
		rdsx_sqe_set_reply(sqe, &from[i % 2]);
	}
	CHECK_EQ(rdsx_ring_submit_and_wait(ring, 8, DEADLINE_MS), 0);
	for (int i = 0; i < 8; i++, rdsx_ring_cqe_seen(ring)) {
		CHECK_EQ(rdsx_ring_peek_cqe(ring)->result, CHUNK);
		expect_chunk(i % 2 ? fd : other, i);
	}

	queue_send(&(struct rdsx_addr){}, slice(0, 1), 9);
	complete(9, -EINVAL);
	close(other);
	end();
}

CASE(rdsx_ring_replies_with_rdma)
{
	static unsigned char expected[REGION_BYTES];
	struct rdsx_cqe lent;
	struct rdsx_sqe *sqe;

	begin();
	CHECK_EQ(rdsx_send(fd, &server, LEND, strlen(LEND), 0), 0);
	rdsx_prep_recv(next_sqe(), slice(0, 8), 1);
	lent = complete(1, strlen(LEND));
	pattern_fill(expected, sizeof(expected), SERVER_SEED);

	sqe = next_sqe();
	rdsx_prep_read(sqe, 0, slice(0, 3000), lent.cookie, 100, 2);
	rdsx_sqe_set_peer(sqe, &server_sink);
	rdsx_sqe_set_reply(sqe, &lent);
	complete(2, 3000);
	CHECK(!memcmp(memory, expected + 100, 3000));

	sqe = next_sqe();
	rdsx_prep_write(sqe, 0, filled(CHUNK, 3000, 2), lent.cookie, 5000, 3);
	rdsx_sqe_set_reply(sqe, &lent);
	rdsx_sqe_set_note(sqe, text(DUMP));
	complete(3, 3000);
	pattern_fill(expected + 5000, 3000, 2);
	expect(fd, RDSX_MSG_DATAGRAM, memory, REGION_BYTES);
	CHECK(!memcmp(memory, expected, REGION_BYTES));

	/* An offset that the cookie cannot hold must not wrap into the region. */
	sqe = next_sqe();
	rdsx_prep_read(sqe, 0, slice(0, 8), lent.cookie, 1ULL << 32, 4);
	rdsx_sqe_set_reply(sqe, &lent);
	complete(4, -EINVAL);
	end();
}

static void gather(const struct rdsx_addr *to, uint32_t header, uint32_t offset, uint32_t len)
{
	static unsigned char got[ECHO_BYTES];

	rdsx_sqe_set_header(queue_send(to, filled(offset, len, len), len), filled(3, header, 7));
	complete(len, header + len);
	CHECK_EQ(expect(fd, RDSX_MSG_DATAGRAM, got, sizeof(got)).datagram.len, header + len);
	CHECK(pattern_matches(got, header, 7) && pattern_matches(got + header, len, len));
}

CASE(rdsx_ring_gathers_a_header)
{
	const uint32_t most = RDSX_RING_COPY_BYTES, page = ECHO_BYTES - 8;
	const struct {
		uint32_t header, offset, len;
	} rows[] = {
		{ 0, page, 5 }, { 5, page, 0 }, { 16, page, most - 16 }, { 16, page, most - 15 },
		{ most, page, most }, { 0, page + 1, 20000 }, { 16, page, most + 1 },
		{ 16, page + 1, 4095 }, { 1, page - 1, 20000 }, { most, page + 1, 60000 },
	};
	struct rdsx_addr self;
	uint64_t before;

	begin();
	CHECK_EQ(rdsx_local_addr(fd, &self), 0);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		gather(&server, rows[i].header, rows[i].offset, rows[i].len);
		gather(&self, rows[i].header, rows[i].offset, rows[i].len);
	}
	before = counter_read("send_zerocopy_bytes");
	gather(&server, 16, page - 100, 20100);
	CHECK_EQ(counter_read("send_zerocopy_bytes") - before,
		 rdsx_addr_same_host(&here, &server) ? 0 : 20000);
	end();
}

/* Offers TRY_BYTES at an odd offset to the server, with @request. Returns the cookie. */
static uint64_t offer(const char *request, unsigned int flags)
{
	rdsx_sqe_set_note(queue_offer(&server, slice(10001, TRY_BYTES), flags, 1), text(request));
	return complete(1, TRY_BYTES).cookie;
}

CASE(rdsx_ring_offers_part_of_a_buffer)
{
	uint64_t cookie, pinned;

	begin();
	round_trip(fd);
	pinned = counter_read("pages_pinned");
	cookie = offer(TRY_WRITE, RDSX_WRITE_ONLY | RDSX_USE_ONCE);
	CHECK_EQ(expect_outcome(fd)->code, RDS_RDMA_SUCCESS);
	CHECK(pattern_matches(memory + 10001, TRY_BYTES, SERVER_SEED));
	CHECK(!memory[10000] && !memory[10001 + TRY_BYTES]);
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), -EINVAL);

	filled(10001, TRY_BYTES, 2);
	cookie = offer(TRY_READ, RDSX_READ_ONLY);
	CHECK(pattern_matches(expect_outcome(fd)->bytes, TRY_BYTES, 2));
	/* The counter is the host's, so a local server's operations are in it. */
	if (!rdsx_addr_same_host(&here, &server))
		CHECK_EQ(counter_read("pages_pinned"), pinned);

	/* The region keeps the pages, when the ring and the program have let go of them. */
	CHECK_EQ(rdsx_ring_remove_buffer(ring, 0), 0);
	CHECK_SYS(madvise(memory - 8, MEMORY_BYTES, MADV_DONTNEED));
	memset(memory, 0xee, MEMORY_BYTES);
	CHECK_EQ(rdsx_send_cookie(fd, &server, TRY_READ, strlen(TRY_READ), cookie, 0), 0);
	CHECK(pattern_matches(expect_outcome(fd)->bytes, TRY_BYTES, 2));
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), 0);
	end();
}

CASE(both_ring_offer_keeps_to_its_rights)
{
	begin();
	filled(10001, TRY_BYTES, 2);
	offer(TRY_WRITE, RDSX_READ_ONLY);
	expect_refusal(fd);
	offer(TRY_READ, RDSX_WRITE_ONLY);
	expect_refusal(fd);
	CHECK(pattern_matches(memory + 10001, TRY_BYTES, 2));

	queue_offer(&server, slice(0, 8), RDSX_READ_ONLY | RDSX_WRITE_ONLY, 2);
	CHECK_EQ(complete(2, -EINVAL).cookie, 0);
	queue_offer(&server, slice(0, 8), RDSX_DONTWAIT, 3);
	complete(3, -EINVAL);
	end();
}

CASE(rdsx_ring_offer_covers_just_its_bytes)
{
	struct rdsx_op op = {};
	struct rdsx_addr name;
	static char got[101];
	int other;

	begin();
	other = open_local(&name);
	queue_offer(&name, filled(4050, 100, 2), 0, 1);
	op.cookie = complete(1, 100).cookie;
	CHECK_EQ(expect(other, RDSX_MSG_DATAGRAM, NULL, 0).datagram.cookie, op.cookie);
	CHECK_EQ(rdsx_read(other, &name, got, 101, &op), 0);
	expect_status(other, 0, RDS_RDMA_REMOTE_ERROR);
	CHECK_EQ(rdsx_read(other, &name, got, 100, &op), 0);
	expect_status(other, 0, RDS_RDMA_SUCCESS);
	CHECK(pattern_matches(got, 100, 2));
	close(other);
	end();
}

static void on_signal(int number)
{
}

CASE(rdsx_ring_signal_fails_no_offer)
{
	uint64_t held = counter_read("ring_entries_held"), cookie;
	struct itimerval soon = {};
	struct rdsx_addr name;
	int other;

	begin();
	other = open_local(&name);
	CHECK_SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL));
	do {
		soon.it_value.tv_usec = soon.it_value.tv_usec * 2 % 20011 ?: 100;
		for (int i = 0; i < ENTRIES; i++)
			queue_offer(&name, slice(i * CHUNK, CHUNK), 0, i);
		CHECK_SYS(setitimer(ITIMER_REAL, &soon, NULL));
		CHECK_EQ(rdsx_ring_submit(ring), 0);
		CHECK_SYS(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
		for (int i = 0; i < ENTRIES; i++) {
			cookie = complete(i, CHUNK).cookie;
			CHECK_EQ(expect(other, RDSX_MSG_DATAGRAM, NULL, 0).datagram.cookie, cookie);
			CHECK_EQ(rdsx_free_region(fd, cookie, 0), 0);
		}
	} while (counter_read("ring_entries_held") == held);
	close(other);
	end();
}

CASE(rdsx_ring_cancels_a_receive_when_full)
{
	begin();
	for (int i = 0; i < ENTRIES; i++)
		rdsx_prep_recv(next_sqe(), slice(i * 8, 8), i);
	CHECK_EQ(rdsx_ring_cancel(ring, 0), -ENOENT);
	expect_no_completion();
	CHECK_EQ(rdsx_ring_cancel(ring, 0), 0);
	CHECK_EQ(rdsx_ring_cancel(ring, 2), 0);
	CHECK_EQ(rdsx_ring_cancel(ring, 2), -ENOENT);
	complete(0, -ECANCELED);
	complete(2, -ECANCELED);
	for (int i = 1; i < ENTRIES; i += i == 1 ? 2 : 1) {
		CHECK_EQ(rdsx_send(fd, &server, "x", 1, 0), 0);
		complete(i, 1);
	}
	round_trip(fd);
	end();
}

/* A local socket whose port is congested until relieve(). */
static int open_congested(struct rdsx_addr *name)
{
	int other = open_local(name);

	sock_set_int(other, SOL_SOCKET, SO_RCVBUF, 16 * CHUNK);
	CHECK_EQ(rdsx_send(fd, name, memory, 17 * CHUNK, 0), 0);
	CHECK_EQ(rdsx_send(fd, name, NULL, 0, RDSX_DONTWAIT), -ENOBUFS);
	return other;
}

static void relieve(int other)
{
	expect(other, RDSX_MSG_DATAGRAM, NULL, 0);
}

CASE(rdsx_ring_keeps_order_by_index_and_address)
{
	struct rdsx_addr name;

	for (int first = 0; first < 2; first++) {
		int other;

		begin();
		other = open_congested(&name);
		CHECK_EQ(rdsx_ring_add_destination(ring, 0, &name.sa, sizeof(name)), 0);
		for (int i = 0; i < 6; i++)
			queue_send(i % 2 == first ? &name : NULL, filled(i * CHUNK, CHUNK, i), i);
		expect_no_completion();
		queue_send(&server, filled(ECHO_BYTES, CHUNK, 9), 9);
		complete(9, CHUNK);
		expect_chunk(fd, 9);
		CHECK_EQ(rdsx_ring_cancel(ring, 3), 0);
		complete(3, -ECANCELED);

		relieve(other);
		pattern_fill(memory + ECHO_BYTES, CHUNK, 6);
		CHECK_EQ(rdsx_send(fd, &name, memory + ECHO_BYTES, CHUNK, 0), 0);
		for (int i = 0; i < 7; i += i == 2 ? 2 : 1)
			expect_chunk(other, i);
		expect_empty(other);
		close(other);
		end();
	}
}

CASE(rdsx_ring_held_replies_can_be_ended)
{
	struct rdsx_addr name;
	int other;

	begin();
	other = open_congested(&name);
	queue_offer(&name, slice(0, 8), 0, 1);
	expect_no_completion();
	CHECK_EQ(rdsx_ring_cancel(ring, 1), 0);
	CHECK_EQ(complete(1, -ECANCELED).cookie, 0);

	queue_send(&name, slice(0, 8), 2);
	expect_no_completion();
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, &name, sizeof(name)));
	complete(2, -ECANCELED);

	queue_send(&name, slice(0, 8), 3);
	expect_no_completion();
	CHECK_EQ(rdsx_ring_add_destination(ring, 0, &name.sa, sizeof(name)), 0);
	queue_send(NULL, slice(0, 8), 4);
	expect_no_completion();
	CHECK_EQ(rdsx_ring_remove_destination(ring, 0), 0);
	complete(3, -ECANCELED);
	complete(4, -ECANCELED);

	queue_send(&name, slice(0, 8), 5);
	expect_no_completion();
	end();
	relieve(other);
	expect_empty(other);
	close(other);
}

/* Says @words, and waits for the test's SIGUSR1. */
static void take_turns(const char *words)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &set, NULL));
	puts(words);
	CHECK_SYS(sigwaitinfo(&set, NULL));
}

CASE(cut_ring_cancels_an_entry_that_has_begun)
{
	begin();
	round_trip(fd);
	WAIT_UNTIL(!rdsx_unacked_bytes(fd));
	take_turns("connected");

	queue_send(&server, filled(0, CHUNK, 1), 1)->flags |= RDSX_SQE_ACKED;
	expect_no_completion();
	queue_send(&server, filled(CHUNK, CHUNK, 2), 2)->flags |= RDSX_SQE_ACKED;
	expect_no_completion();
	CHECK_EQ(rdsx_unacked_bytes(fd), 2 * CHUNK);
	CHECK_EQ(rdsx_ring_cancel(ring, 1), -EALREADY);
	CHECK_EQ(rdsx_unacked_bytes(fd), CHUNK);
	expect_no_completion();
	take_turns("cancelled");

	complete(1, -ECANCELED);
	take_turns("given back");
	complete(2, CHUNK);
	expect_chunk(fd, 2);
	round_trip(fd);
	end();
}
