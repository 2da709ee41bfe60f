// SPDX-License-Identifier: GPL-2.0-only
/* What a key reaches, and for how long. */
#include "cases.h"

#define TAG_SHIFT	25

RDMA_CASE(each_way_to_register, FABRICS | IPV6 | OWN)
{
	struct channel ch = channel_open();

	for (enum method how = 0; how < NR_METHODS; how++) {
		struct buffer buf = buffer_new(BLOCK, 1000 * how, 1);
		uint64_t cookie = offer(ch, how, buf, 0);

		/* Beside the adapter's tag, the offset has no bit of a kernel or DMA address. */
		CHECK_EQ((cookie >> 32) % (1 << TAG_SHIFT), (uintptr_t)buf.data % PAGE);
		/* The adapter that an earlier case deleted may have kept the first tag. */
		CHECK(cookie >> 32 >> TAG_SHIFT <= 1);
		check_usable(ch, cookie, buf, 2);
		CHECK_SYS(free_mr(ch, cookie, 0));
	}
}

RDMA_CASE(first_call_is_get_mr, OWN)
{
	struct channel ch = channel_to(here, absent);
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	uint64_t cookie = get_mr(ch, buf, 0);

	CHECK(strstr(file_read("/sys/kernel/debug/rdsx/pools"), "private_qp=up"));
	check_usable(channel_open(), cookie, buf, 2);
}

RDMA_CASE(map_need_not_store_its_cookie, RXE)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();

	CHECK_SYS(try_register(ch, BY_MAP, range_of(buf), 0, NULL));
	check_usable(ch, peer_expect_note(ch, OFFER_NOTE), buf, 2);
}

/* The destination never answers, and the cookie is used by another. */
RDMA_CASE(register_with_no_connection, FABRICS | IPV6)
{
	struct channel ch = channel_open(), nowhere = ch;

	nowhere.peer = absent;
	counters_mark();
	for (enum method how = 0; how < NR_METHODS; how++) {
		struct buffer buf = buffer_new(BLOCK, 0, 1);
		uint64_t cookie;

		CHECK_SYS(try_register(nowhere, how, range_of(buf), 0, &cookie));
		CHECK_EQ(counted("mr_registered_on_private"), how + 1);
		check_usable(ch, cookie, buf, 2);
	}
	CHECK_SYS(setsockopt(ch.fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
}

RDMA_CASE(largest_region, FABRICS)
{
	struct buffer buf = buffer_new(max_pages * PAGE, 0, 1);
	struct buffer larger = buffer_new(2 * max_pages * PAGE + 1, 0, 1);
	struct channel ch = channel_open();
	uint64_t cookie;

	CHECK_ERRNO(try_register(ch, BY_MAP, range_of(larger), 0, &cookie), EMSGSIZE);
	check_usable(ch, offer(ch, BY_MAP, buf, 0), buf, 2);
}

/* One page more than each power of two, and the most. The peer writes the last bytes. */
RDMA_CASE(regions_of_each_size, FABRICS)
{
	unsigned char *area = mmap(NULL, max_pages * PAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct channel ch = channel_open();

	CHECK(area != MAP_FAILED);
	for (size_t below = 64; below < 2 * max_pages; below *= 2) {
		struct buffer buf = { area, (below < max_pages ? below + 1 : max_pages) * PAGE };
		uint64_t cookie = offer(ch, BY_MAP, buf, 0);

		CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, buf.len - 64, 64, below), 0);
		CHECK(pattern_matches(area + buf.len - 64, 64, below));
		CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
	}
}

/* The program goes on using the bytes beside a region, in its first page and its last. */
RDMA_CASE(region_spares_its_neighbours, FABRICS)
{
	struct buffer all = buffer_new(3 * PAGE, 0, 1), part = { all.data + 100, 2 * PAGE };
	struct channel ch = channel_open();
	uint64_t cookie = offer(ch, BY_MAP, part, 0);

	pattern_fill(all.data, 100, 3);
	pattern_fill(part.data + part.len, PAGE - 100, 4);
	CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, 0, part.len, 2), 0);
	CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
	CHECK(pattern_matches(all.data, 100, 3));
	CHECK(pattern_matches(part.data, part.len, 2));
	CHECK(pattern_matches(part.data + part.len, PAGE - 100, 4));
}

RDMA_CASE(region_is_exact, FABRICS | OWN)
{
	struct buffer buf = buffer_new(5000, 100, 1);
	struct channel ch = channel_open();
	uint64_t cookie = offer(ch, BY_MAP, buf, 0);

	for (int write = 0; write < 2; write++) {
		check_refused(ch, cookie, write, -1, 1);
		check_refused(ch, cookie, write, buf.len, 1);
		check_refused(ch, cookie, write, buf.len - 1, 2);
		/* An address that is cut to 32 bits would fall inside. */
		check_refused(ch, cookie, write, 1LL << 32, 1);
	}
	buffer_check(buf, 1);
	check_usable(ch, cookie, buf, 2);
}

RDMA_CASE(invalidated_key_is_dead_on_return, FABRICS | OWN)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();

	/* Here a key that is merely freed would live on. */
	CHECK_SYS(file_write(MR_MODE, "fmr"));
	for (int write = 0; write < 2; write++) {
		uint64_t cookie = offer(ch, write ? BY_MAP : BY_GET_MR, buf, 0);

		check_usable(ch, cookie, buf, 2);
		CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
		CHECK_EQ(pool("dirty") + pool("invalidating"), 0);
		check_refused(ch, cookie, write, 0, BLOCK);
		buffer_check(buf, 2);
	}
}

RDMA_CASE(stale_key_misses_the_next_region, FABRICS | OWN)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1), other = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();
	uint64_t first, second, third;

	first = offer(ch, BY_MAP, buf, 0);
	CHECK_SYS(free_mr(ch, first, RDS_RDMA_INVALIDATE));
	second = offer(ch, BY_MAP, other, 0);
	check_refused(ch, first, OP_WRITE, 0, BLOCK);

	/* The same again, when the new region has the pages of the old. */
	CHECK_SYS(file_write(MR_MODE, "fmr"));
	CHECK_SYS(free_mr(ch, second, 0));
	third = offer(ch, BY_MAP, other, 0);
	CHECK(third != second);
	WAIT_UNTIL(!pool("dirty") && !pool("invalidating"));
	check_refused(ch, second, OP_WRITE, 0, BLOCK);
	buffer_check(buf, 1);
	buffer_check(other, 1);
	check_usable(ch, third, other, 2);
}

RDMA_CASE(keys_die_unasked, FABRICS)
{
	struct channel ch = channel_open(), closing = channel_to(here, absent);
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	uint64_t cookies[] = {
		offer(ch, BY_MAP, buf, 0),
		offer(ch, BY_MAP, buf, RDS_RDMA_USE_ONCE),
		get_mr(closing, buf, 0),
	};

	CHECK_SYS(free_mr(ch, cookies[0], 0));
	CHECK_EQ(peer_transfer(ch, cookies[1], OP_READ, 0, BLOCK, 1), 0);
	CHECK_SYS(close(closing.fd));
	WAIT_UNTIL(pool_is_idle());
	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++)
		check_refused(ch, cookies[i], OP_WRITE, 0, BLOCK);
	buffer_check(buf, 1);
}

RDMA_CASE(use_once_looks_in_the_receiving_socket, RXE)
{
	struct channel ch = channel_open(), owner = channel_to(here, absent);
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	uint64_t cookie = get_mr(owner, buf, RDS_RDMA_USE_ONCE);

	CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, 0, BLOCK, 2), 0);
	CHECK_EQ(peer_transfer(ch, cookie, OP_READ, 0, BLOCK, 2), 0);
	CHECK_SYS(free_mr(owner, cookie, 0));
	buffer_check(buf, 2);
}

RDMA_CASE(failures_are_reported_on_request, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));
	struct rds_rdma_args op = op_on(remote.cookie, &range, 0, 7);

	peer_withdraw(ch, remote);
	for (int recverr = 0; recverr < 2; recverr++) {
		sock_set_int(ch.fd, SOL_RDS, RDS_RECVERR, recverr);
		for (int write = 0; write < 2; write++) {
			op.flags = write | RDS_RDMA_SILENT;
			counters_mark();
			CHECK_SYS(send_op(ch, EMPTY, op));
			if (recverr)
				CHECK_REFUSAL(expect_status(ch, 7));
			WAIT_UNTIL(counted("rdma_failed") == 1);
			channel_sync(ch);
		}
	}
}

RDMA_CASE(refused_atomics, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 20, 8, 1);
	uint64_t old = 77;
	struct rds_atomic_args args = {
		.cookie = remote.cookie, .local_addr = (uintptr_t)&old, .remote_addr = 16,
		.fadd.add = 1, .user_token = 1,
	};

	/* Half of the word lies outside. */
	sock_set_int(ch.fd, SOL_RDS, RDS_RECVERR, 1);
	CHECK_SYS(send_cmsg(ch, 1, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args)));
	CHECK_EQ(expect_status(ch, 1), RDS_RDMA_REMOTE_ERROR);
	channel_sync(ch);
	peer_check(remote, 1);
	CHECK_EQ(old, 77);
}

/* Another socket has datagrams, READs and WRITEs on both sides of the bad operation. */
RDMA_CASE(bad_cookie_costs_others_nothing, FABRICS)
{
	struct channel culprit = channel_open(), ch = channel_beside(culprit);
	struct remote dead = peer_offer(culprit, BLOCK, 0, 1), source = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec junk = range_of(buffer_new(BLOCK, 0, 0xbad));

	peer_withdraw(culprit, dead);
	for (int write = 0; write < 2; write++) {
		struct remote sinks[4];
		struct buffer bufs[8];
		unsigned int seen = 0;

		for (int i = 0; i < 8; i++)
			bufs[i] = buffer_new(BLOCK, 0, 10 + i);
		for (int i = 0; i < 4; i++)
			sinks[i] = peer_offer(ch, BLOCK, 0, 2);
		for (int i = 0; i < 8; i++) {
			struct rds_iovec range = range_of(bufs[i]);
			uint64_t cookie = i % 2 ? sinks[i / 2].cookie : source.cookie;

			if (i == 4 - write)
				CHECK_SYS(send_op(culprit, 1, op_on(dead.cookie, &junk, write, 1)));
			CHECK_SYS(send_op(ch, 100 + i, op_on(cookie, &range, i % 2, i)));
			send_note(ch, 200 + i);
		}
		CHECK_REFUSAL(expect_status(culprit, 1));
		for (int i = 0; i < 8; i++) {
			struct event got = next_event(ch);

			if (got.status)
				FAIL("operation %d got status %d", (int)got.number, got.status);
			seen |= 1 << got.number;
		}
		CHECK_EQ(seen, 0xff);
		for (int i = 0; i < 8; i++) {
			peer_expect_note(ch, 100 + i);
			peer_expect_note(ch, 200 + i);
			if (i % 2)
				peer_check(sinks[i / 2], 10 + i);
			else
				buffer_check(bufs[i], 1);
		}
		channel_sync(culprit);
		channel_sync(ch);
	}
}
