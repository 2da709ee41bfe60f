// SPDX-License-Identifier: GPL-2.0-only
/* READ, WRITE and atomics that succeed, with their flags and statuses. */
#include "cases.h"

#define BURST	300	/* more than a send queue holds */

RDMA_CASE(sizes_and_alignments, FABRICS | OWN | INTREE)
{
	const struct {
		size_t len, offset;
	} shapes[] = {
		{ 1, PAGE - 1 }, { 2, PAGE - 1 }, { BLOCK, 0 }, { 70001, 123 }, { LARGE, 0 },
	};
	struct channel ch = channel_open();

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct remote remote = peer_offer(ch, shapes[i].len, shapes[i].offset, 1);

		CHECK_EQ(transfer(ch, remote.cookie, OP_READ, 0, shapes[i].len, 1), 0);
		peer_expect_note(ch, TRANSFER_NOTE);
		CHECK_EQ(transfer(ch, remote.cookie, OP_WRITE, 0, shapes[i].len, 2), 0);
		peer_expect_note(ch, TRANSFER_NOTE);
		peer_check(remote, 2);
		peer_withdraw(ch, remote);
	}
}

/* Lays out @count ranges of odd sizes, in falling order and with gaps. Returns their sum. */
static size_t scatter(struct rds_iovec *ranges, size_t count, struct buffer area)
{
	size_t stride = area.len / count, sum = 0;

	for (size_t i = 0; i < count; i++) {
		ranges[i].addr = (uintptr_t)area.data + (count - 1 - i) * stride + i % 7;
		ranges[i].bytes = 1 + (i * 37 + 150) % (stride - 8);
		sum += ranges[i].bytes;
	}
	return sum;
}

RDMA_CASE(many_ranges, FABRICS | OWN | INTREE)
{
	static const size_t counts[] = { 2, 7, 33, MAX_RANGES };
	static struct rds_iovec ranges[MAX_RANGES];
	struct channel ch = channel_open();

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct buffer area = buffer_new(counts[i] * 211, PAGE - 100, 1);
		struct buffer want = buffer_new(area.len, 0, 1);
		size_t len = scatter(ranges, counts[i], area), done = 0;
		struct remote from = peer_offer(ch, len, 5, 2), to = peer_offer(ch, len, 9, 3);
		struct rds_rdma_args op = op_on(from.cookie, ranges, OP_READ | RDS_RDMA_FENCE, i);
		struct buffer flat = buffer_new(len, 0, 2);

		op.nr_local = counts[i];
		op.remote_vec.bytes = len;
		CHECK_SYS(send_op(ch, 1, op));
		CHECK_EQ(expect_status(ch, i), 0);
		peer_expect_note(ch, 1);
		for (size_t j = 0; j < counts[i]; done += ranges[j++].bytes)
			memcpy(want.data + (ranges[j].addr - (uintptr_t)area.data),
			       flat.data + done, ranges[j].bytes);
		CHECK(!memcmp(area.data, want.data, area.len));

		op.cookie = to.cookie;
		op.flags |= OP_WRITE;
		CHECK_SYS(send_op(ch, 2, op));
		CHECK_EQ(expect_status(ch, i), 0);
		peer_expect_note(ch, 2);
		peer_check(to, 2);
		peer_withdraw(ch, from);
		peer_withdraw(ch, to);
	}
}

RDMA_CASE(part_of_a_region, FABRICS | IPV6 | OWN | INTREE)
{
	struct buffer buf = buffer_new(3 * PAGE, 100, 1), want = buffer_new(3 * PAGE, 0, 1);
	struct channel ch = channel_open();
	uint64_t cookie = offer(ch, BY_MAP, buf, 0), moved = cookie + (1000ULL << 32);

	/* The cookie's offset and the operation's address add up. */
	CHECK_SYS(send_cmsg(ch, 1, RDS_CMSG_RDMA_DEST, &moved, sizeof(moved)));
	CHECK_EQ(peer_expect_note(ch, 1), moved);
	CHECK_EQ(peer_transfer(ch, moved, OP_WRITE, 2000, 5000, 2), 0);
	pattern_fill(want.data + 3000, 5000, 2);
	CHECK(!memcmp(buf.data, want.data, buf.len));
	CHECK_EQ(peer_transfer(ch, cookie, OP_READ, 3000, 5000, 2), 0);
	CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
}

RDMA_CASE(use_once, FABRICS | OWN | INTREE)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();

	for (int write = 0; write < 2; write++) {
		uint64_t cookie = offer(ch, BY_MAP, buf, RDS_RDMA_USE_ONCE);

		/* Datagrams that follow no operation leave it alone. */
		channel_sync(ch);
		CHECK_EQ(peer_transfer(ch, cookie, write, 0, BLOCK, 1 + write), 0);
		CHECK_ERRNO(free_mr(ch, cookie, 0), EINVAL);
		buffer_check(buf, 1 + write);
	}
}

RDMA_CASE(local_ranges_set_the_size, FABRICS)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 1000, 0, 1);
	struct buffer buf = buffer_new(1000, 0, 2);
	struct rds_iovec range = range_of(buf);
	struct rds_rdma_args op = op_on(remote.cookie, &range, OP_WRITE, 1);

	/* The source of a WRITE need not be writable. */
	CHECK_SYS(mprotect(buf.data, PAGE, PROT_READ));
	op.remote_vec.bytes = MIB;
	counters_mark();
	CHECK_SYS(send_op(ch, 1, op));
	CHECK_EQ(expect_status(ch, 1), 0);
	peer_expect_note(ch, 1);
	peer_check(remote, 2);
	CHECK_EQ(counted("send_rdma"), 1);
	CHECK_EQ(counted("send_rdma_bytes"), 1000);
	CHECK_EQ(transfer(ch, remote.cookie, OP_READ, 0, 700, 2), 0);
	CHECK_EQ(counted("recv_rdma_bytes"), 700);
	CHECK_EQ(counted("rdma_failed"), 0);
}

RDMA_CASE(silent_and_notify_flags, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 1));

	/* Successes are not errors, and so are not reported for this. */
	sock_set_int(ch.fd, SOL_RDS, RDS_RECVERR, 1);
	for (int i = 0; i < 16; i++) {
		bool write = i & 1, silent = i & 2, notify = i & 4;
		uint64_t note = i & 8 ? i : EMPTY;
		struct rds_rdma_args op = op_on(remote.cookie, &range, write, UINT64_MAX - i);

		op.flags |= silent ? RDS_RDMA_SILENT : 0;
		op.flags ^= notify ? 0 : RDS_RDMA_NOTIFY_ME;
		CHECK_SYS(send_op(ch, note, op));
		/* No later traffic is needed to bring the status, or to release the pages. */
		if (notify)
			CHECK_EQ(expect_status(ch, UINT64_MAX - i), 0);
		WAIT_UNTIL(!charged_pages(getpid()));
		if (!silent || note != EMPTY)
			peer_expect_note(ch, note);
		channel_sync(ch);
	}
}

RDMA_CASE(silent_write_keeps_the_sequence, FABRICS | INTREE)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));
	struct rds_rdma_args op = op_on(remote.cookie, &range, OP_WRITE, 1);

	op.flags = OP_WRITE | RDS_RDMA_SILENT;
	CHECK_SYS(send_op(ch, EMPTY, op));
	channel_sync(ch);
	/* Through a bounce buffer, the peer sees the bytes only with an operation's datagram. */
	CHECK_EQ(transfer(ch, remote.cookie, OP_READ, 0, BLOCK, 2), 0);
	peer_expect_note(ch, TRANSFER_NOTE);
	peer_check(remote, 2);
	peer_withdraw(ch, remote);
}

/* The peer kills the key as soon as it has the datagram. */
RDMA_CASE(read_ends_before_its_datagram, FABRICS)
{
	struct channel ch = channel_open();

	for (int fence = 0; fence <= RDS_RDMA_FENCE; fence += RDS_RDMA_FENCE) {
		struct remote remote = peer_offer(ch, LARGE, 0, 1);
		struct buffer buf = buffer_new(LARGE, 0, 2);
		struct rds_iovec range = range_of(buf);

		CHECK_SYS(send_op(ch, 1, op_on(remote.cookie, &range, OP_READ | fence, 1)));
		peer_expect_note(ch, 1);
		buffer_check(buf, 1);
		peer_withdraw(ch, remote);
		CHECK_EQ(expect_status(ch, 1), 0);
	}
}

RDMA_CASE(burst_keeps_its_order, FABRICS)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 64, 0, 0);
	struct buffer area = buffer_new(BURST * 64, 0, 0);
	bool seen[BURST] = {};

	/* Each READ must see the WRITE before it. Only every 50th has a datagram. */
	for (int i = 0; i < BURST; i++) {
		struct rds_iovec range = { (uintptr_t)area.data + i * 64, 64 };
		uint64_t flags = RDS_RDMA_SILENT | RDS_RDMA_FENCE | (i % 2 ? OP_READ : OP_WRITE);
		uint64_t note = i % 50 ? EMPTY : i + 1;

		pattern_fill(area.data + i * 64, 64, i);
		CHECK_SYS(send_op(ch, note, op_on(remote.cookie, &range, flags, i)));
	}
	for (int i = 0; i < BURST; i++) {
		struct event got = next_event(ch);

		CHECK(got.is_status && got.number < BURST && !seen[got.number]);
		CHECK_EQ(got.status, 0);
		CHECK(pattern_matches(area.data + got.number * 64, 64, got.number & ~1));
		seen[got.number] = true;
	}
	for (int i = 0; i < BURST; i += 50)
		peer_expect_note(ch, i + 1);
	channel_sync(ch);
}

/* There are more sockets than a link runs READs. A WRITE must not overtake its socket's READ. */
RDMA_CASE(sockets_keep_their_orders, FABRICS | INTREE)
{
	struct channel chs[10];
	struct remote remotes[ARRAY_SIZE(chs)];
	struct buffer bufs[ARRAY_SIZE(chs)][4];

	channels_open(chs, ARRAY_SIZE(chs));
	for (size_t c = 0; c < ARRAY_SIZE(chs); c++)
		remotes[c] = peer_offer(chs[c], BLOCK, 0, 100 * c);
	for (int i = 0; i < 4; i++) {
		for (size_t c = 0; c < ARRAY_SIZE(chs); c++) {
			uint64_t flags = RDS_RDMA_FENCE | (i % 2 ? OP_WRITE : OP_READ);
			struct buffer buf = buffer_new(BLOCK, 0, 100 * c + 1 + i);
			struct rds_iovec range = range_of(buf);
			uint64_t cookie = remotes[c].cookie;

			bufs[c][i] = buf;
			CHECK_SYS(send_op(chs[c], 10 + i, op_on(cookie, &range, flags, i)));
			send_note(chs[c], 20 + i);
		}
	}
	for (size_t c = 0; c < ARRAY_SIZE(chs); c++) {
		for (int i = 0; i < 4; i++) {
			struct event got = next_event(chs[c]);

			CHECK(got.is_status && !got.status);
			peer_expect_note(chs[c], 10 + i);
			peer_expect_note(chs[c], 20 + i);
		}
		buffer_check(bufs[c][0], 100 * c);
		buffer_check(bufs[c][2], 100 * c + 2);
		peer_check(remotes[c], 100 * c + 4);
	}
}

/* Returns how many statuses one recvmsg() gives, if it has room for @room. */
static size_t statuses_received(struct channel ch, size_t room, int flags)
{
	const size_t each = CMSG_SPACE(sizeof(struct rds_rdma_notify));
	struct cmsgs control;
	struct msghdr msg = { .msg_control = control.bytes, .msg_controllen = room * each };

	memset(control.bytes, 0xa5, sizeof(control.bytes));
	CHECK_EQ(recvmsg(ch.fd, &msg, flags), 0);
	for (struct cmsghdr *cmsg = CMSG_FIRSTHDR(&msg); cmsg; cmsg = CMSG_NXTHDR(&msg, cmsg)) {
		CHECK_EQ(cmsg->cmsg_type, RDS_CMSG_RDMA_STATUS);
		/* The status, and the padding after it. */
		CHECK(!memcmp(CMSG_DATA(cmsg) + 8, &(uint64_t){ 0 },
			      sizeof(struct rds_rdma_notify) - 8));
	}
	return msg.msg_controllen / each;
}

RDMA_CASE(statuses_precede_datagrams, RXE)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 64, 0, 1);
	struct rds_iovec range = range_of(buffer_new(64, 0, 1));

	peer_send_note(ch, 1);
	CHECK_EQ(sock_poll(ch.fd, POLLIN, DEADLINE_MS), POLLIN);
	for (int i = 0; i < 6; i++)
		CHECK_SYS(send_op(ch, EMPTY, op_on(remote.cookie, &range, RDS_RDMA_SILENT, i)));
	WAIT_UNTIL(statuses_received(ch, 8, MSG_PEEK) == 6);
	CHECK_EQ(statuses_received(ch, 2, 0), 2);
	CHECK_EQ(expect_status(ch, 2), 0);
	CHECK_EQ(statuses_received(ch, 8, 0), 3);
	expect_note(ch, 1);

	/* A status wakes poll(). A call with no room discards it, so read() cannot spin. */
	CHECK_SYS(send_op(ch, EMPTY, op_on(remote.cookie, &range, RDS_RDMA_SILENT, 9)));
	CHECK_EQ(sock_poll(ch.fd, POLLIN, DEADLINE_MS), POLLIN);
	CHECK_EQ(statuses_received(ch, 0, 0), 0);
	expect_nothing(ch);
}

RDMA_CASE(async_send, FABRICS | OWN)
{
	struct async_send async = { .flags = ~0ULL };
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();
	uint64_t cookie = 0;
	struct rds_get_mr_args map = { range_of(buf), (uintptr_t)&cookie, 0 };

	/* Alone, with a new region, and with its cookie again. */
	for (async.user_token = 1; async.user_token <= 3; async.user_token++) {
		struct cmsgs cmsgs = {};

		cmsgs_add(&cmsgs, RDS_CMSG_ASYNC_SEND, &async, sizeof(async));
		if (async.user_token == 2)
			cmsgs_add(&cmsgs, RDS_CMSG_RDMA_MAP, &map, sizeof(map));
		if (async.user_token == 3)
			cmsgs_add(&cmsgs, RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie));
		CHECK_SYS(send_cmsgs(ch, async.user_token, &cmsgs));
		CHECK_EQ(expect_status(ch, async.user_token), 0);
		CHECK_EQ(peer_expect_note(ch, async.user_token), cookie);
	}
	check_usable(ch, cookie, buf, 2);

	async.flags ^= RDS_SEND_NOTIFY_ME;
	CHECK_SYS(send_cmsg(ch, 4, RDS_CMSG_ASYNC_SEND, &async, sizeof(async)));
	peer_expect_note(ch, 4);
	channel_sync(ch);
	expect_nothing(ch);
}

RDMA_CASE(cancel, FABRICS)
{
	struct channel ch = channel_to(here, absent), spared = ch;
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 1));
	struct rds_rdma_args unreported = op_on(1, &range, OP_WRITE, 9);
	struct async_send async = { 3, RDS_SEND_NOTIFY_ME };

	spared.peer = addr_with_port(absent, addr_port(absent) + 1);
	unreported.flags = OP_WRITE;
	CHECK_SYS(send_op(ch, 1, op_on(1, &range, OP_READ, 1)));
	CHECK_SYS(send_op(ch, 1, unreported));
	CHECK_SYS(send_op(spared, 1, op_on(1, &range, OP_READ, 4)));
	CHECK_SYS(send_op(ch, EMPTY, op_on(1, &range, OP_WRITE | RDS_RDMA_SILENT, 2)));
	CHECK_SYS(send_cmsg(ch, 1, RDS_CMSG_ASYNC_SEND, &async, sizeof(async)));
	expect_nothing(ch);
	CHECK_EQ(charged_pages(getpid()), 4 * BLOCK / PAGE);

	CHECK_SYS(setsockopt(ch.fd, SOL_RDS, RDS_CANCEL_SENT_TO, &absent.sa, absent.len));
	for (int token = 1; token <= 3; token++)
		CHECK_EQ(expect_status(ch, token), RDS_RDMA_CANCELED);
	expect_nothing(ch);
	WAIT_UNTIL(charged_pages(getpid()) == BLOCK / PAGE);

	CHECK_SYS(setsockopt(ch.fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
	CHECK_EQ(expect_status(ch, 4), RDS_RDMA_CANCELED);
	WAIT_UNTIL(!charged_pages(getpid()));
}

/* Runs an atomic on the second word of a region. Returns the old value. */
static uint64_t atomic(struct channel ch, int type, uint64_t cookie, uint64_t arg1, uint64_t arg2)
{
	uint64_t old = 0;
	struct rds_atomic_args args = {
		.cookie = cookie, .local_addr = (uintptr_t)&old, .remote_addr = 8,
		.cswp = { arg1, arg2 }, .flags = RDS_RDMA_NOTIFY_ME, .user_token = type,
	};

	CHECK_SYS(send_cmsg(ch, 1, type, &args, sizeof(args)));
	CHECK_EQ(expect_status(ch, type), 0);
	peer_expect_note(ch, 1);
	return old;
}

RDMA_CASE(atomics, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 24, 8, 1);
	uint64_t words[3], cookie = remote.cookie, big = 1ULL << 40;

	pattern_fill(words, sizeof(words), 1);
	counters_mark();
	CHECK_EQ(atomic(ch, RDS_CMSG_ATOMIC_FADD, cookie, big, 0), words[1]);
	CHECK_EQ(atomic(ch, RDS_CMSG_ATOMIC_CSWP, cookie, words[1], 5), words[1] + big);
	CHECK_EQ(atomic(ch, RDS_CMSG_ATOMIC_CSWP, cookie, words[1] + big, 7), words[1] + big);
	CHECK_EQ(atomic(ch, RDS_CMSG_ATOMIC_FADD, cookie, words[1] - 7, 0), 7);
	peer_check(remote, 1);
	CHECK_EQ(counted("ib_atomic_fadd"), 2);
	CHECK_EQ(counted("ib_atomic_cswp"), 2);
}

RDMA_CASE(atomic_follows_the_transfer, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 8, 0, 1);
	uint64_t value = 40, old = 0;
	struct rds_iovec range = { (uintptr_t)&value, sizeof(value) };
	struct rds_rdma_args op = op_on(remote.cookie, &range, OP_WRITE | RDS_RDMA_SILENT, 1);
	struct rds_atomic_args args = {
		.cookie = remote.cookie, .local_addr = (uintptr_t)&old, .fadd.add = 2,
		.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT, .user_token = 2,
	};
	struct cmsgs cmsgs = {};

	cmsgs_add(&cmsgs, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args));
	cmsgs_add(&cmsgs, RDS_CMSG_RDMA_ARGS, &op, sizeof(op));
	CHECK_SYS(send_cmsgs(ch, EMPTY, &cmsgs));
	CHECK_EQ(expect_status(ch, 1), 0);
	CHECK_EQ(expect_status(ch, 2), 0);
	CHECK_EQ(old, 40);
	CHECK_SYS(send_cmsg(ch, EMPTY, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args)));
	CHECK_EQ(expect_status(ch, 2), 0);
	CHECK_EQ(old, 42);
	channel_sync(ch);
}

/* As in "read, then unlock". */
RDMA_CASE(atomic_follows_a_read, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct buffer buf = buffer_new(BLOCK, 0, 2);
	struct rds_iovec range = range_of(buf);
	struct rds_rdma_args op = op_on(remote.cookie, &range, OP_READ, 1);
	uint64_t old;
	struct rds_atomic_args args = {
		.cookie = remote.cookie, .local_addr = (uintptr_t)&old, .remote_addr = BLOCK - 8,
		.fadd.add = 1, .flags = RDS_RDMA_NOTIFY_ME, .user_token = 2,
	};
	struct cmsgs cmsgs = {};

	cmsgs_add(&cmsgs, RDS_CMSG_RDMA_ARGS, &op, sizeof(op));
	cmsgs_add(&cmsgs, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args));
	CHECK_SYS(send_cmsgs(ch, 1, &cmsgs));
	CHECK_EQ(expect_status(ch, 1), 0);
	CHECK_EQ(expect_status(ch, 2), 0);
	peer_expect_note(ch, 1);
	buffer_check(buf, 1);
	CHECK(!memcmp(&old, buf.data + BLOCK - 8, 8));
}

static uint64_t masked_atomic(struct channel ch, int type, struct rds_atomic_args args)
{
	uint64_t old = 0;

	args.local_addr = (uintptr_t)&old;
	args.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT;
	CHECK_SYS(send_cmsg(ch, EMPTY, type, &args, sizeof(args)));
	CHECK_EQ(expect_status(ch, 0), 0);
	return old;
}

#define MASKED(type, ...)						\
	masked_atomic(ch, RDS_CMSG_MASKED_ATOMIC_##type,		\
		      (struct rds_atomic_args){ .cookie = remote.cookie, __VA_ARGS__ })

RDMA_CASE(masked_atomics, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 8, 0, 1);

	MASKED(CSWP, .m_cswp = { .swap = 0x12ff, .swap_mask = UINT64_MAX });
	CHECK_EQ(MASKED(FADD, .m_fadd = { .add = 0x101, .nocarry_mask = 0x80 }), 0x12ff);
	CHECK_EQ(MASKED(CSWP, .m_cswp = { 0x1400, 0xffff, 0xff00, 0x0f }), 0x1300);
	CHECK_EQ(MASKED(CSWP, .m_cswp = { 0x13aa, 0xffff, 0xff00, 0x0f }), 0x1300);
	CHECK_EQ(MASKED(FADD), 0x130f);
	channel_sync(ch);
}

/* Only the adapter could do them, and rxe has no masked ones. */
RDMA_CASE(unserved_atomics, TO_INTREE)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 8, 0, 1);
	uint64_t old;
	struct rds_atomic_args args = {
		.cookie = remote.cookie, .local_addr = (uintptr_t)&old,
		.m_cswp = { 1, 2, 3, 4 }, .flags = RDS_RDMA_NOTIFY_ME,
	};

	for (int type = RDS_CMSG_MASKED_ATOMIC_FADD; type <= RDS_CMSG_MASKED_ATOMIC_CSWP; type++)
		CHECK_ERRNO(send_cmsg(ch, 1, type, &args, sizeof(args)), EOPNOTSUPP);
	channel_sync(ch);
	peer_check(remote, 1);
}
