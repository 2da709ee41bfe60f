// SPDX-License-Identifier: GPL-2.0-only
/* Read-only and write-only regions. A case named both_ needs rdsx at both ends. */
#include "typed.h"

static unsigned char memory[TRY_BYTES] __attribute__((aligned(8)));

static void ask(int fd, const char *request, uint64_t cookie)
{
	CHECK_EQ(rdsx_send_cookie(fd, &server, request, strlen(request), cookie, 0), 0);
}

CASE(both_read_only)
{
	int fd = open_at(&here, 0);
	uint64_t cookie;

	pattern_fill(memory, sizeof(memory), 2);
	CHECK_EQ(rdsx_send_region(fd, &server, TRY_READ, strlen(TRY_READ), memory, sizeof(memory),
				  RDSX_READ_ONLY, &cookie), 0);
	CHECK(pattern_matches(expect_outcome(fd)->bytes, TRY_BYTES, 2));
	ask(fd, TRY_WRITE, cookie);
	expect_refusal(fd);
	ask(fd, TRY_READ, cookie);
	CHECK(pattern_matches(expect_outcome(fd)->bytes, TRY_BYTES, 2));

	/* The same pages may get the same MR, but not the same rights. */
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), 0);
	CHECK_EQ(rdsx_send_region(fd, &server, TRY_WRITE, strlen(TRY_WRITE), memory, sizeof(memory),
				  0, &cookie), 0);
	CHECK_EQ(expect_outcome(fd)->code, RDS_RDMA_SUCCESS);
	CHECK(pattern_matches(memory, sizeof(memory), SERVER_SEED));
	close(fd);
}

CASE(both_write_only)
{
	int fd = open_at(&here, 0);
	uint64_t cookie;

	pattern_fill(memory, sizeof(memory), 2);
	CHECK_EQ(rdsx_register_region(fd, memory, sizeof(memory), 0, &cookie), 0);
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), 0);
	CHECK_EQ(rdsx_register_region(fd, memory, sizeof(memory), RDSX_WRITE_ONLY, &cookie), 0);
	ask(fd, TRY_READ, cookie);
	expect_refusal(fd);
	ask(fd, TRY_WRITE, cookie);
	CHECK_EQ(expect_outcome(fd)->code, RDS_RDMA_SUCCESS);
	CHECK(pattern_matches(memory, sizeof(memory), SERVER_SEED));
	close(fd);
}

/* The CPU serves operations on the socket's own address. */
static void expect_local_atomic(int fd, uint64_t cookie, int code)
{
	static uint64_t old __attribute__((aligned(8)));
	struct rdsx_addr self;

	CHECK_EQ(rdsx_local_addr(fd, &self), 0);
	CHECK_EQ(rdsx_fetch_add(fd, &self, 1, &old, &(struct rdsx_op){ .cookie = cookie }), 0);
	expect_status(fd, 0, code);
}

CASE(atomic_needs_both_rights)
{
	int fd = open_at(&here, 0);
	uint64_t cookie;

	pattern_fill(memory, sizeof(memory), 2);
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(rdsx_register_region(fd, memory, sizeof(memory),
					      i ? RDSX_READ_ONLY : RDSX_WRITE_ONLY, &cookie), 0);
		ask(fd, TRY_ADD, cookie);
		expect_refusal(fd);
		expect_local_atomic(fd, cookie, RDS_RDMA_REMOTE_ERROR);
		CHECK_EQ(rdsx_free_region(fd, cookie, 0), 0);
	}
	CHECK(pattern_matches(memory, sizeof(memory), 2));

	CHECK_EQ(rdsx_register_region(fd, memory, sizeof(memory), 0, &cookie), 0);
	ask(fd, TRY_ADD, cookie);
	CHECK_EQ(expect_outcome(fd)->code, RDS_RDMA_SUCCESS);
	expect_local_atomic(fd, cookie, RDS_RDMA_SUCCESS);
	close(fd);
}

CASE(rdsx_rights_hold_on_the_own_address)
{
	static unsigned char local[TRY_BYTES];
	int fd = open_at(&here, 0);
	struct rdsx_op op = {};
	struct rdsx_addr self;

	CHECK_EQ(rdsx_local_addr(fd, &self), 0);
	for (int writes = 0; writes < 2; writes++) {
		pattern_fill(memory, sizeof(memory), 2);
		pattern_fill(local, sizeof(local), 3);
		CHECK_EQ(rdsx_register_region(fd, memory, sizeof(memory),
					      writes ? RDSX_WRITE_ONLY : RDSX_READ_ONLY,
					      &op.cookie), 0);
		CHECK_EQ(rdsx_read(fd, &self, local, sizeof(local), &op), 0);
		expect_status(fd, 0, writes ? RDS_RDMA_REMOTE_ERROR : RDS_RDMA_SUCCESS);
		CHECK(pattern_matches(local, sizeof(local), writes ? 3 : 2));

		pattern_fill(local, sizeof(local), 4);
		CHECK_EQ(rdsx_write(fd, &self, local, sizeof(local), &op), 0);
		expect_status(fd, 0, writes ? RDS_RDMA_SUCCESS : RDS_RDMA_REMOTE_ERROR);
		CHECK(pattern_matches(memory, sizeof(memory), writes ? 4 : 2));
		CHECK_EQ(rdsx_free_region(fd, op.cookie, 0), 0);
	}
	close(fd);
}

/* Where DMA bounces, the adapter's copy is older. */
CASE(rdsx_freeing_a_read_only_region_writes_nothing)
{
	int fd = open_at(&here, 0);
	uint64_t cookie;

	pattern_fill(memory, sizeof(memory), 2);
	CHECK_EQ(rdsx_register_region(fd, memory, sizeof(memory), RDSX_READ_ONLY, &cookie), 0);
	pattern_fill(memory, sizeof(memory), 3);
	CHECK_EQ(rdsx_free_region(fd, cookie, RDSX_INVALIDATE), 0);
	CHECK(pattern_matches(memory, sizeof(memory), 3));
	close(fd);
}

static void expect_invalid(int fd, struct rdsx_get_mr_args args, size_t len)
{
	struct addr to = { .in6 = server.in6, .len = sizeof(server) };

	args.mr.vec = (struct rds_iovec){ (uintptr_t)memory, sizeof(memory) };
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_GET_MR, &args, len), EINVAL);
	CHECK_ERRNO(send_with_cmsg(fd, "x", 1, to, RDSX_CMSG_RDMA_MAP, &args, len), EINVAL);
}

#define ARGS_BYTES	sizeof(struct rdsx_get_mr_args)
#define INVALID(...)	expect_invalid(fd, (struct rdsx_get_mr_args){ __VA_ARGS__ }, ARGS_BYTES)

CASE(rdsx_bad_rights_are_refused)
{
	int fd = open_at(&here, 0);
	uint64_t cookie;

	INVALID(.access = 0);
	INVALID(.access = 0x4);
	INVALID(.access = 0x101);
	INVALID(.access = RDSX_ACCESS_READ, .reserved[2] = 1);
	INVALID(.access = RDSX_ACCESS_READ, .mr.flags = RDS_RDMA_READWRITE);
	INVALID(.access = RDSX_ACCESS_READ, .mr.flags = 1ULL << 40);
	expect_invalid(fd, (struct rdsx_get_mr_args){ .access = RDSX_ACCESS_READ }, ARGS_BYTES - 4);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_GET_MR, NULL, ARGS_BYTES), EFAULT);
	CHECK_EQ(rdsx_register_region(fd, memory, 8, RDSX_READ_ONLY | RDSX_WRITE_ONLY, &cookie),
		 -EINVAL);
	round_trip(fd);
	close(fd);
}
