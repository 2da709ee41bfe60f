// SPDX-License-Identifier: GPL-2.0-only
/* Calls that must be refused, and must then leave nothing behind. */
#include "cases.h"

#define UNKNOWN_FLAGS	(~0ULL << 16)

static void *page_with(int protection)
{
	void *page = mmap(NULL, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

static struct channel unbound_channel(void)
{
	return (struct channel){ .fd = rds_socket(), .peer = absent };
}

static struct channel loopback_channel(void)
{
	return channel_to(addr_parse("127.0.0.1", 0), addr_parse("127.0.0.1", 7000));
}

/* No page is pinned, no datagram went out and no status came. */
static void check_no_trace(struct channel ch)
{
	WAIT_UNTIL(pool_is_idle() && !charged_pages(getpid()));
	channel_sync(ch);
}

RDMA_CASE(registration_errors, RXE)
{
	struct channel ch = channel_open(), unbound = unbound_channel();
	struct rds_iovec good = range_of(buffer_new(BLOCK, 0, 1));
	const struct {
		struct rds_iovec range;
		int error;
	} bad[] = {
		{ { good.addr, 0 }, EINVAL },
		{ { good.addr, UINT64_MAX }, EINVAL },
		{ { UINT64_MAX - 9, 11 }, EINVAL },
		{ { good.addr, max_pages * PAGE + 1 }, EMSGSIZE },
		/* The module's own limit is in bytes, and an adapter's in pages. */
		{ { good.addr + 1, max_pages * PAGE + (max_pages * PAGE == 16 * MIB) }, EMSGSIZE },
		{ { good.addr, (1ULL << 32) + 1 }, EMSGSIZE },
		{ { good.addr, (1ULL << 44) + 1 }, EMSGSIZE },
		{ { 0, PAGE }, EFAULT },
		{ { (uintptr_t)page_with(PROT_READ), PAGE }, EFAULT },
		{ { 0xffff888000000000, PAGE }, EFAULT },
	};
	uint64_t cookie = 0;

	for (enum method how = 0; how < NR_METHODS; how++) {
		CHECK_ERRNO(try_register(unbound, how, good, 0, &cookie), ENOTCONN);
		CHECK_ERRNO(try_register(ch, how, good, 0, page_with(PROT_READ)), EFAULT);
		for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
			if (!try_register(ch, how, bad[i].range, 0, &cookie) ||
			    errno != bad[i].error)
				FAIL("method %d, range %zu: %m", how, i);
	}
	CHECK_EQ(cookie, 0);
	check_no_trace(ch);
}

RDMA_CASE(option_sizes, RXE)
{
	static const struct {
		int option;
		socklen_t len;
	} options[] = {
		{ RDS_GET_MR, sizeof(struct rds_get_mr_args) },
		{ RDS_GET_MR_FOR_DEST, sizeof(struct rds_get_mr_for_dest_args) },
		{ RDS_FREE_MR, sizeof(struct rds_free_mr_args) },
	};
	void *zeros = page_with(PROT_READ), *unreadable = page_with(PROT_NONE);
	int fd = rds_bound(here);

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		socklen_t len = options[i].len;
		int option = options[i].option;

		CHECK_ERRNO(setsockopt(fd, SOL_RDS, option, unreadable, len - 1), EINVAL);
		CHECK_ERRNO(setsockopt(fd, SOL_RDS, option, unreadable, len + 1), EINVAL);
		CHECK_ERRNO(setsockopt(fd, SOL_RDS, option, unreadable, len), EFAULT);
		CHECK_ERRNO(getsockopt(fd, SOL_RDS, option, zeros, &len), ENOPROTOOPT);
	}
}

RDMA_CASE(keys_belong_to_their_socket, RXE)
{
	struct channel ch = channel_open(), stranger = channel_to(here, ch.peer);
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	uint64_t cookie = get_mr(ch, buf, 0), wrong = cookie ^ 1;

	CHECK_ERRNO(free_mr(stranger, cookie, RDS_RDMA_INVALIDATE), EINVAL);
	CHECK_ERRNO(send_cmsg(stranger, 1, RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie)), EINVAL);
	CHECK_ERRNO(free_mr(ch, wrong, 0), EINVAL);
	CHECK_ERRNO(send_cmsg(ch, 1, RDS_CMSG_RDMA_DEST, &wrong, sizeof(wrong)), EINVAL);
	check_usable(ch, cookie, buf, 2);

	/* Only the low half names the region. */
	CHECK_SYS(free_mr(ch, cookie + (77ULL << 32), 0));
	CHECK_ERRNO(free_mr(ch, cookie, 0), EINVAL);
	CHECK_ERRNO(send_cmsg(ch, 1, RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie)), EINVAL);
	check_no_trace(ch);
}

RDMA_CASE(cookie_zero_probes_for_rdma, FABRICS)
{
	CHECK_SYS(free_mr(channel_to(here, absent), 0, 0));
	CHECK_SYS(free_mr(channel_to(here, absent), 0, RDS_RDMA_INVALIDATE));
	CHECK_ERRNO(free_mr(unbound_channel(), 0, 0), EINVAL);
	CHECK_SYS(free_mr(loopback_channel(), 0, 0));
}

static void check_op_fails(struct channel ch, struct rds_rdma_args op, int error, int line)
{
	for (int write = 0; write < 2; write++) {
		op.flags ^= OP_WRITE;
		check_errno_at(__FILE__, line, "the operation", send_op(ch, 1, op), error);
	}
}

/* A valid operation, spoilt by the statement @change. */
#define CHECK_SPOILT(change, error)					\
	do {								\
		struct rds_iovec ranges[2] = { good, good };		\
		struct rds_rdma_args op = op_on(1, ranges, 0, 1);	\
									\
		change;							\
		check_op_fails(ch, op, error, __LINE__);		\
	} while (0)

RDMA_CASE(operation_errors, FABRICS | OWN)
{
	struct channel ch = channel_open();
	struct rds_iovec good = range_of(buffer_new(BLOCK, 0, 1));
	struct rds_iovec read_only = { (uintptr_t)page_with(PROT_READ), PAGE };

	CHECK_SPOILT(op.nr_local = 0, EINVAL);
	CHECK_SPOILT(op.nr_local = MAX_RANGES + 1, EMSGSIZE);
	CHECK_SPOILT(op.nr_local = (1ULL << 32) + 1, EMSGSIZE);
	CHECK_SPOILT(op.nr_local = UINT64_MAX, EMSGSIZE);
	CHECK_SPOILT(op.local_vec_addr = (uintptr_t)page_with(PROT_NONE), EFAULT);
	CHECK_SPOILT(ranges[0].bytes = 0, EINVAL);
	CHECK_SPOILT(ranges[0].bytes = UINT64_MAX, EINVAL);
	CHECK_SPOILT(ranges[0].bytes = (1ULL << 32) + 1, EINVAL);
	CHECK_SPOILT(ranges[0].addr = UINT64_MAX - 9, EINVAL);
	CHECK_SPOILT(ranges[0].addr = 0, EFAULT);
	CHECK_SPOILT(op.nr_local = 2, EINVAL);
	CHECK_SPOILT(op.remote_vec.bytes--, EINVAL);
	CHECK_SPOILT(op.remote_vec.bytes = 0, EINVAL);
	CHECK_SPOILT(op.remote_vec.bytes = 16 * MIB + 1, EMSGSIZE);
	CHECK_SPOILT(op.remote_vec.bytes = (1ULL << 32) + BLOCK, EMSGSIZE);
	CHECK_SPOILT(op.remote_vec.bytes = UINT64_MAX, EMSGSIZE);
	CHECK_ERRNO(send_op(ch, 1, op_on(1, &read_only, OP_READ, 1)), EFAULT);
	check_op_fails(unbound_channel(), op_on(1, &good, 0, 1), ENOTCONN, __LINE__);
	check_no_trace(ch);
}

RDMA_CASE(atomic_errors, FABRICS)
{
	struct rds_atomic_args args = { .cookie = 1, .flags = RDS_RDMA_NOTIFY_ME };
	uintptr_t good = (uintptr_t)page_with(PROT_READ | PROT_WRITE);
	struct channel ch = channel_open();

	for (int type = RDS_CMSG_ATOMIC_FADD; type <= RDS_CMSG_ATOMIC_CSWP; type++) {
		args.local_addr = good + 4;
		CHECK_ERRNO(send_cmsg(ch, 1, type, &args, sizeof(args)), EFAULT);
		args.local_addr = (uintptr_t)page_with(PROT_READ);
		CHECK_ERRNO(send_cmsg(ch, 1, type, &args, sizeof(args)), EFAULT);
	}
	check_no_trace(ch);
}

RDMA_CASE(short_and_conflicting_cmsgs, RXE)
{
	struct channel ch = channel_open();
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct rds_iovec range = range_of(buf);
	uint64_t cookie = get_mr(ch, buf, 0);
	struct rds_rdma_args op = op_on(1, &range, OP_READ, 1);
	struct rds_atomic_args atomic = { .cookie = 1, .local_addr = range.addr };
	struct rds_get_mr_args map = { .vec = range };
	struct async_send async = { 1, RDS_SEND_NOTIFY_ME };
	const struct {
		int type;
		void *data;
		size_t len;
	} kinds[] = {
		{ RDS_CMSG_RDMA_ARGS, &op, sizeof(op) },
		{ RDS_CMSG_ATOMIC_FADD, &atomic, sizeof(atomic) },
		{ RDS_CMSG_ATOMIC_CSWP, &atomic, sizeof(atomic) },
		{ RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie) },
		{ RDS_CMSG_RDMA_MAP, &map, sizeof(map) },
	};

	CHECK_ERRNO(send_cmsg(ch, 1, RDS_CMSG_ASYNC_SEND, &async, sizeof(async) - 1), EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		CHECK_ERRNO(send_cmsg(ch, 1, kinds[i].type, kinds[i].data, kinds[i].len - 1),
			    EINVAL);
		for (size_t j = 0; j < ARRAY_SIZE(kinds); j++) {
			struct cmsgs cmsgs = {};

			/* A transfer and an atomic are the one legal mix. */
			if ((!i && kinds[j].data == &atomic) || (!j && kinds[i].data == &atomic))
				continue;
			cmsgs_add(&cmsgs, kinds[i].type, kinds[i].data, kinds[i].len);
			cmsgs_add(&cmsgs, kinds[j].type, kinds[j].data, kinds[j].len);
			CHECK_ERRNO(send_cmsgs(ch, 1, &cmsgs), EINVAL);
		}
	}
	CHECK_SYS(free_mr(ch, cookie, 0));
	check_no_trace(ch);
}

RDMA_CASE(failed_send_undoes_its_cmsgs, RXE)
{
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 1));
	struct iovec unreadable = { page_with(PROT_NONE), 8 };
	struct channel ch = channel_open(), full = channel_to(here, absent);
	struct rds_rdma_args op = op_on(1, &range, OP_READ, 1);
	struct rds_get_mr_args map = { .vec = range };
	struct cmsgs kinds[2] = {};

	sock_set_int(full.fd, SOL_SOCKET, SO_SNDBUF, PAGE);
	CHECK_SYS(send_iov(full, (struct iovec){ page_with(PROT_READ), PAGE }, &kinds[0]));
	cmsgs_add(&kinds[0], RDS_CMSG_RDMA_MAP, &map, sizeof(map));
	cmsgs_add(&kinds[1], RDS_CMSG_RDMA_ARGS, &op, sizeof(op));
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		CHECK_ERRNO(send_iov(ch, unreadable, &kinds[i]), EFAULT);
		CHECK_ERRNO(send_cmsgs(full, 1, &kinds[i]), EAGAIN);
	}
	check_no_trace(ch);
	expect_nothing(full);
	CHECK_SYS(setsockopt(full.fd, SOL_RDS, RDS_CANCEL_SENT_TO, &absent.sa, absent.len));
}

RDMA_CASE(meaningless_flags_are_ignored, RXE)
{
	const uint64_t flags = UNKNOWN_FLAGS | RDS_RDMA_DONTWAIT;
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();

	for (enum method how = 0; how < NR_METHODS; how++) {
		uint64_t cookie = offer(ch, how, buf, flags | RDS_RDMA_READWRITE);

		CHECK_EQ(peer_transfer(ch, cookie, flags | OP_WRITE, 0, BLOCK, how), 0);
		CHECK_EQ(peer_transfer(ch, cookie, flags | OP_READ, 0, BLOCK, how), 0);
		buffer_check(buf, how);
		CHECK_SYS(free_mr(ch, cookie, flags));
	}
}
