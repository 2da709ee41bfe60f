// SPDX-License-Identifier: GPL-2.0-only
/*
 * Regions and operations. A case named rdsx_ needs that module, atomic_ needs it at both ends, and
 * intree_ needs the other.
 */
#include <poll.h>

#include "typed.h"

static unsigned char local[REGION_BYTES], remote[REGION_BYTES];

static void expect_filled(int fd)
{
	expect_text(fd, "fill");
	CHECK(pattern_matches(local, sizeof(local), SERVER_SEED));
	memset(local, 0, sizeof(local));
}

CASE(region_goes_with_a_send)
{
	int fd = open_at(&here, 0);
	uint64_t cookie = 0;

	/* The in-tree module registers only on a connection that is up. */
	round_trip(fd);
	memset(local, 0, sizeof(local));
	CHECK_EQ(rdsx_send_region(fd, &server, "fill", 4, local, sizeof(local), 0, &cookie), 0);
	expect_filled(fd);
	CHECK_EQ(rdsx_send_cookie(fd, &server, "fill", 4, cookie, 0), 0);
	expect_filled(fd);
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), 0);
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), -EINVAL);

	CHECK_EQ(rdsx_send_region(fd, &server, "fill", 4, local, sizeof(local), RDSX_USE_ONCE,
				  &cookie), 0);
	expect_filled(fd);
	CHECK_EQ(rdsx_free_region(fd, cookie, 0), -EINVAL);
	close(fd);
}

CASE(region_registered_ahead)
{
	int fd = open_at(&here, 0);
	uint64_t cookie = 0;

	memset(local, 0, sizeof(local));
	CHECK_EQ(rdsx_register_region(fd, local, sizeof(local), 0, &cookie), 0);
	CHECK_EQ(rdsx_send_cookie(fd, &server, "fill", 4, cookie, 0), 0);
	expect_filled(fd);
	CHECK_EQ(rdsx_free_region(fd, cookie, RDSX_INVALIDATE), 0);
	CHECK_EQ(rdsx_send_cookie(fd, &server, "fill", 4, cookie, 0), -EINVAL);
	close(fd);
}

CASE(read_and_write)
{
	int fd = open_at(&here, 0);
	struct rdsx_op op = { .cookie = borrow(fd), .offset = 100, .token = UINT64_MAX };

	pattern_fill(remote, sizeof(remote), SERVER_SEED);
	memset(local, 0, sizeof(local));
	CHECK_EQ(rdsx_read(fd, &server, local, 5000, &op), 0);
	expect_status(fd, UINT64_MAX, RDS_RDMA_SUCCESS);
	CHECK(!memcmp(local, remote + 100, 5000));

	pattern_fill(local, sizeof(local), 2);
	memcpy(remote + 100, local, 3000);
	op.token = 2;
	CHECK_SYS(connect(fd, &server.sa, sizeof(server)));
	CHECK_EQ(rdsx_write(fd, NULL, local, 3000, &op), 0);
	expect_status(fd, 2, RDS_RDMA_SUCCESS);

	/* Had either sent a datagram, its echo would come first. */
	dump(fd, op.cookie, local);
	CHECK(!memcmp(local, remote, sizeof(remote)));
	close(fd);
}

CASE(scatter_and_gather)
{
	int fd = open_at(&here, 0);
	struct rdsx_op op = { .cookie = borrow(fd), .token = 1 };
	struct iovec backwards[16];
	const size_t part = sizeof(local) / ARRAY_SIZE(backwards);

	for (size_t i = 0; i < ARRAY_SIZE(backwards); i++)
		backwards[i] = (struct iovec){ local + sizeof(local) - (i + 1) * part, part };
	pattern_fill(local, sizeof(local), 3);
	CHECK_EQ(rdsx_writev(fd, &server, backwards, ARRAY_SIZE(backwards), &op), 0);
	expect_status(fd, 1, RDS_RDMA_SUCCESS);
	dump(fd, op.cookie, remote);
	for (size_t i = 0; i < ARRAY_SIZE(backwards); i++)
		CHECK(!memcmp(remote + i * part, backwards[i].iov_base, part));

	memset(local, 0, sizeof(local));
	CHECK_EQ(rdsx_readv(fd, &server, backwards, ARRAY_SIZE(backwards), &op), 0);
	expect_status(fd, 1, RDS_RDMA_SUCCESS);
	CHECK(pattern_matches(local, sizeof(local), 3));
	close(fd);
}

CASE(unsignaled_with_a_note)
{
	int fd = open_at(&here, 0);
	struct rdsx_op op = {
		.cookie = borrow(fd), .note = "note", .note_len = 4, .flags = RDSX_UNSIGNALED,
	};

	CHECK_EQ(rdsx_write(fd, &server, local, 8, &op), 0);
	expect_text(fd, "note");
	op.note_len = 0;
	CHECK_EQ(rdsx_write(fd, &server, local, 8, &op), 0);
	expect_text(fd, "");
	round_trip(fd);
	close(fd);
}

CASE(no_status_is_lost_or_hidden_from_poll)
{
	const uint64_t count = 40;
	int fd = open_at(&here, 0), other = open_at(&here, 0);
	struct rdsx_op op = { .cookie = borrow(fd) };
	uint64_t seen = 0;

	for (op.token = 0; op.token < count; op.token++)
		CHECK_EQ(rdsx_write(fd, &server, local, 8, &op), 0);
	/* This goes behind them, so their statuses pile up. */
	round_trip(other);

	for (uint64_t i = 0; i < count; i++) {
		struct rdsx_msg msg;

		CHECK_EQ(sock_poll(fd, POLLIN, DEADLINE_MS), POLLIN);
		msg = expect(fd, RDSX_MSG_STATUS, NULL, 0);
		CHECK(msg.status.token < count && msg.status.code == RDS_RDMA_SUCCESS);
		seen |= 1ULL << msg.status.token;
	}
	CHECK_EQ(seen, (1ULL << count) - 1);
	round_trip(fd);
	close(other);
	close(fd);
}

/* The server's adapter refuses it, and the QP ends. */
CASE(atomic_failure_is_reported_though_unsignaled)
{
	int fd = open_at(&here, 0);
	struct rdsx_op op = {
		.cookie = borrow(fd), .offset = REGION_BYTES, .token = 9, .flags = RDSX_UNSIGNALED,
	};
	static uint64_t old __attribute__((aligned(8)));

	CHECK_EQ(rdsx_fetch_add(fd, &server, 1, &old, &op), 0);
	expect_status(fd, 9, RDS_RDMA_REMOTE_ERROR);
	round_trip(fd);
	close(fd);
}

CASE(atomic_operations)
{
	static uint64_t old __attribute__((aligned(8)));
	int fd = open_at(&here, 0);
	struct rdsx_op op = { .cookie = borrow(fd), .offset = 16, .token = 5 };
	uint64_t word = 1ULL << 40;

	CHECK_EQ(rdsx_write(fd, &server, &word, sizeof(word), &op), 0);
	expect_status(fd, 5, RDS_RDMA_SUCCESS);
	CHECK_EQ(rdsx_fetch_add(fd, &server, 2, &old, &op), 0);
	expect_status(fd, 5, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, word);
	CHECK_EQ(rdsx_compare_swap(fd, &server, word, 6, &old, &op), 0);
	expect_status(fd, 5, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, word + 2);
	CHECK_EQ(rdsx_compare_swap(fd, &server, word + 2, 7, &old, &op), 0);
	expect_status(fd, 5, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, word + 2);

	CHECK_EQ(rdsx_masked_fetch_add(fd, &server, 3, 0, &old, &op), 0);
	expect_status(fd, 5, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, 7);
	CHECK_EQ(rdsx_masked_compare_swap(fd, &server, 10, UINT64_MAX, 11, UINT64_MAX, &old, &op),
		 0);
	expect_status(fd, 5, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, 10);

	dump(fd, op.cookie, remote);
	memcpy(&word, remote + op.offset, sizeof(word));
	CHECK_EQ(word, 11);
	close(fd);
}

CASE(atomic_masks)
{
	static uint64_t old __attribute__((aligned(8)));
	int fd = open_at(&here, 0);
	struct rdsx_op op = { .cookie = borrow(fd) };
	uint64_t word = 0x01ff;

	CHECK_EQ(rdsx_write(fd, &server, &word, sizeof(word), &op), 0);
	expect_status(fd, 0, RDS_RDMA_SUCCESS);
	CHECK_EQ(rdsx_masked_fetch_add(fd, &server, 3, 0x80, &old, &op), 0);
	expect_status(fd, 0, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, 0x01ff);
	CHECK_EQ(rdsx_masked_compare_swap(fd, &server, 0x7702, 0xff, 0x5555, 0xf000, &old, &op), 0);
	expect_status(fd, 0, RDS_RDMA_SUCCESS);
	CHECK_EQ(old, 0x0102);
	CHECK_EQ(rdsx_read(fd, &server, &word, sizeof(word), &op), 0);
	expect_status(fd, 0, RDS_RDMA_SUCCESS);
	CHECK_EQ(word, 0x5102);
	close(fd);
}

CASE(intree_refusals)
{
	struct rdsx_ring_params params = { .sq_entries = 1, .cq_entries = 1 };
	int fd = open_at(&here, 0);
	struct rdsx_ring *ring;
	uint64_t cookie;

	round_trip(fd);
	CHECK_EQ(rdsx_open(&here, RDSX_WATCH_PEERS), -ENOPROTOOPT);
	CHECK_EQ(rdsx_ring_open(fd, &params, &ring), -ENOPROTOOPT);
	CHECK_EQ(rdsx_send_acked(fd, &server, "x", 1, 1, 0), -EINVAL);
	CHECK_EQ(rdsx_register_region(fd, local, 8, RDSX_READ_ONLY, &cookie), -ENOPROTOOPT);
	CHECK_EQ(rdsx_send_region(fd, &server, "x", 1, local, 8, RDSX_READ_ONLY, NULL), -EINVAL);
	CHECK_EQ(rdsx_unread_bytes(fd), -ENOTTY);
	CHECK_EQ(rdsx_unacked_bytes(fd), -ENOTTY);
	close(fd);
}
