// SPDX-License-Identifier: GPL-2.0-only
/* sendmsg() and the calls that lead to it. */
#include "abi.h"

#ifndef WITHOUT_LIBURING
#include <liburing.h>
#endif
#include <sys/uio.h>

#define BATCH		32
#define BATCH_LEN	64

struct batch {
	struct mmsghdr msgs[BATCH];
	struct iovec iovs[BATCH];
	struct addr names[BATCH];
	char data[BATCH][BATCH_LEN];
};

static void batch_init(struct batch *batch, struct addr to)
{
	memset(batch, 0, sizeof(*batch));
	for (int i = 0; i < BATCH; i++) {
		pattern_fill(batch->data[i], BATCH_LEN, i);
		batch->names[i] = to;
		batch->iovs[i] = (struct iovec){ batch->data[i], BATCH_LEN };
		batch->msgs[i].msg_hdr = (struct msghdr){
			.msg_name = &batch->names[i].sa,
			.msg_namelen = to.len,
			.msg_iov = &batch->iovs[i],
			.msg_iovlen = 1,
		};
	}
}

/* Sends one byte with one cmsg, whose body is @len zeros. */
static ssize_t send_cmsg(int fd, struct addr to, int level, int type, size_t len)
{
	union {
		struct cmsghdr header;
		char bytes[128];
	} control = { .bytes = "" };
	struct iovec iov = { payload, 1 };
	struct msghdr msg = {
		.msg_name = &to.sa,
		.msg_namelen = to.len,
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(len),
	};

	control.header.cmsg_len = CMSG_LEN(len);
	control.header.cmsg_level = level;
	control.header.cmsg_type = type;
	pattern_fill(payload, 1, 0);
	return sendmsg(fd, &msg, 0);
}

ABI_CASE(datagram_sizes, LOOPBACK | OWN | FABRICS | LINK_LOCAL)
{
	static const size_t sizes[] = {
		0, 1, 47, 48, 255, 1024, 4047, 4048, 4049, 4095, 4096, 4097, 8192, 8193,
		16384, 65535, 65537, MAX_DATAGRAM,
	};
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	set_limit(fd, SO_SNDBUF, MAX_DATAGRAM);
	peer_set_limit(peer, SO_SNDBUF, MAX_DATAGRAM);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		send_pattern(fd, peer.addr, sizes[i], i);
		CHECK_EQ(peer_expect(peer, sizes[i], i, 1), addr_port(sock_name(fd)));
		peer_send(peer, fd, sizes[i], ~i, 1);
		CHECK(addr_equal(expect_pattern(fd, sizes[i], ~i), peer.addr));
	}
}

ABI_CASE(order_per_destination, LOOPBACK | OWN | FABRICS)
{
	struct peer large = peer_open(), small = peer_open();
	int fd = rds_bound(here);

	peer_set_limit(large, SO_RCVBUF, MAX_DATAGRAM);
	for (int i = 0; i < 50; i++) {
		send_pattern(fd, large.addr, 5000, i);
		send_pattern(fd, small.addr, 50, i);
	}
	peer_expect(small, 50, 0, 50);
	peer_expect(large, 5000, 0, 50);
	peer_expect_nothing(small);
}

ABI_CASE(gather_and_scatter, LOOPBACK | OWN | REMOTE)
{
	struct iovec parts[] = {
		{ payload, 1 }, { NULL, 0 }, { payload + 1, 4999 }, { payload + 5000, 15000 },
	};
	struct peer peer = peer_open();
	struct msghdr msg = {
		.msg_name = &peer.addr.sa,
		.msg_namelen = peer.addr.len,
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
	};
	int fd = rds_bound(here);

	pattern_fill(payload, 20000, 1);
	CHECK_EQ(sendmsg(fd, &msg, 0), 20000);
	peer_expect(peer, 20000, 1, 1);

	peer_send(peer, fd, 20000, 2, 1);
	CHECK_EQ(readv(fd, parts, ARRAY_SIZE(parts)), 20000);
	CHECK(pattern_matches(payload, 20000, 2));
}

ABI_CASE(send_flags_refused, LOOPBACK)
{
	static const int flags[] = { MSG_OOB, MSG_PEEK, MSG_DONTROUTE, MSG_MORE, MSG_CONFIRM };
	int fd = rds_bound(here);
	struct addr self = sock_name(fd);

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		CHECK_ERRNO(send_to(fd, "x", 1, flags[i], self), EOPNOTSUPP);
	expect_nothing(fd);
}

ABI_CASE(send_flags_accepted, LOOPBACK | REMOTE)
{
	static const int flags[] = { MSG_DONTWAIT, MSG_EOR, MSG_NOSIGNAL, MSG_BATCH };
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	/* The last announces a batch that never comes, and must still leave. */
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		pattern_fill(payload, 10, i);
		CHECK_EQ(send_to(fd, payload, 10, flags[i], peer.addr), 10);
		peer_expect(peer, 10, i, 1);
	}
}

ABI_CASE(send_too_large, LOOPBACK | OWN)
{
	int fd = rds_bound(here);
	struct addr self = sock_name(fd);

	set_limit(fd, SO_SNDBUF, 2 * MAX_DATAGRAM);
	CHECK_ERRNO(try_send(fd, self, MAX_DATAGRAM + 1, 0), EMSGSIZE);
	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	CHECK_ERRNO(try_send(fd, self, SMALL_LIMIT + 1, 0), EMSGSIZE);
	send_pattern(fd, self, SMALL_LIMIT, 1);
	expect_pattern(fd, SMALL_LIMIT, 1);
}

/* Each call has two faults, and must report the one that is checked first. */
ABI_CASE(send_errors_in_order, OWN)
{
	struct addr other_family = family_addr("::1", "127.0.0.1", 9);
	struct addr wildcard = family_addr("0.0.0.0", "::", 9);
	int unbound = rds_socket(), full = full_socket();

	CHECK_ERRNO(send_to(unbound, "x", 1, MSG_OOB, wildcard), EOPNOTSUPP);
	CHECK_ERRNO(try_send(unbound, wildcard, 1, 0), EINVAL);
	CHECK_ERRNO(try_send(unbound, absent, 200000, 0), ENOTCONN);
	CHECK_ERRNO(try_send(full, other_family, SMALL_LIMIT + 1, 0), EOPNOTSUPP);
	CHECK_ERRNO(try_send(full, absent, SMALL_LIMIT + 1, 0), EMSGSIZE);
	CHECK_ERRNO(send_cmsg(full, absent, SOL_RDS, 99, 4), EINVAL);
	CHECK_SYS(cancel_to(full, absent));
}

ABI_CASE(send_control_messages, LOOPBACK | OWN)
{
	int fd = rds_bound(here);
	struct addr self = sock_name(fd);
	struct cmsghdr malformed = { .cmsg_len = 1, .cmsg_level = SOL_RDS };
	struct msghdr msg = {
		.msg_name = &self.sa,
		.msg_namelen = self.len,
		.msg_control = &malformed,
		.msg_controllen = sizeof(malformed),
	};

	CHECK_ERRNO(sendmsg(fd, &msg, 0), EINVAL);
	malformed.cmsg_len = 1000;
	CHECK_ERRNO(sendmsg(fd, &msg, 0), EINVAL);
	CHECK_ERRNO(send_cmsg(fd, self, SOL_RDS, 99, 4), EINVAL);
	CHECK_ERRNO(send_cmsg(fd, self, SOL_RDS, RDS_CMSG_CONG_UPDATE, 8), EINVAL);
	CHECK_EQ(send_cmsg(fd, self, IPPROTO_IP, 99, 4), 1);
	expect_pattern(fd, 1, 0);
	expect_nothing(fd);
}

ABI_CASE(send_bad_pointers, LOOPBACK | OWN | REMOTE)
{
	struct iovec parts[] = { { payload, 6000 }, { bad_pointer(), 100 } };
	struct peer peer = peer_open();
	struct msghdr msg = {
		.msg_name = &peer.addr.sa,
		.msg_namelen = peer.addr.len,
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
	};
	int fd = rds_bound(here);

	/* A charge left behind by these would soon fill the buffer. */
	set_limit(fd, SO_SNDBUF, 8192);
	for (int i = 0; i < 3; i++) {
		CHECK_ERRNO(send_to(fd, parts[1].iov_base, 100, MSG_DONTWAIT, peer.addr), EFAULT);
		CHECK_ERRNO(sendmsg(fd, &msg, MSG_DONTWAIT), EFAULT);
	}
	CHECK_ERRNO(sendto(fd, "x", 1, 0, bad_pointer(), peer.addr.len), EFAULT);
	CHECK_EQ(try_send(fd, peer.addr, 10, 1), 10);
	peer_expect(peer, 10, 1, 1);
}

ABI_CASE(unbound_port_is_not_reported, LOOPBACK | OWN | REMOTE)
{
	struct peer gone = peer_open(), peer = peer_open();
	int fd = rds_bound(here);

	peer_close(gone);
	send_pattern(fd, gone.addr, 10, 1);
	send_pattern(fd, peer.addr, 10, 2);
	peer_expect(peer, 10, 2, 1);
	CHECK_EQ(sock_get_int(fd, SOL_SOCKET, SO_ERROR), 0);
	expect_nothing(fd);
}

ABI_CASE(loopback_cannot_reach_other_hosts, LOOPBACK)
{
	CHECK_ERRNO(try_send(rds_bound(here), absent, 10, 0), ENETUNREACH);
}

ABI_CASE(local_delivery_is_immediate, LOOPBACK | OWN)
{
	int from = rds_bound(here), to = rds_bound(here);
	struct addr name = sock_name(to);

	/* Each would fill the send buffer if it stayed charged. */
	set_limit(from, SO_SNDBUF, SMALL_LIMIT);
	for (int i = 0; i < 100; i++) {
		CHECK_EQ(try_send(from, name, SMALL_LIMIT, i), SMALL_LIMIT);
		CHECK_EQ(recv(to, payload, SMALL_LIMIT, MSG_DONTWAIT), SMALL_LIMIT);
	}
}

ABI_CASE(write_and_read, LOOPBACK | OWN | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	pattern_fill(payload, 100, 1);
	CHECK_ERRNO(write(fd, payload, 100), ENOTCONN);
	CHECK_SYS(connect_to(fd, peer.addr));
	CHECK_EQ(write(fd, payload, 100), 100);
	peer_expect(peer, 100, 1, 1);
	peer_send(peer, fd, 100, 2, 1);
	CHECK_EQ(read(fd, payload, 1000), 100);
	CHECK(pattern_matches(payload, 100, 2));
}

ABI_CASE(sendmmsg_whole_batch, LOOPBACK | OWN | FABRICS)
{
	struct peer peer = peer_open();
	struct batch batch;

	batch_init(&batch, peer.addr);
	CHECK_EQ(sendmmsg(rds_bound(here), batch.msgs, BATCH, 0), BATCH);
	for (int i = 0; i < BATCH; i++)
		CHECK_EQ(batch.msgs[i].msg_len, BATCH_LEN);
	peer_expect(peer, BATCH_LEN, 0, BATCH);
}

ABI_CASE(sendmmsg_fails_half_way, LOOPBACK | FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct batch batch;

	/* A fault that the protocol sees. */
	batch_init(&batch, peer.addr);
	batch.names[BATCH / 2].sa.sa_family = AF_UNIX;
	CHECK_EQ(sendmmsg(fd, batch.msgs, BATCH, 0), BATCH / 2);
	peer_expect(peer, BATCH_LEN, 0, BATCH / 2);

	/* One that ends the batch without the protocol being told. */
	batch_init(&batch, peer.addr);
	batch.msgs[BATCH / 2].msg_hdr.msg_iov = bad_pointer();
	CHECK_EQ(sendmmsg(fd, batch.msgs, BATCH, 0), BATCH / 2);
	peer_expect(peer, BATCH_LEN, 0, BATCH / 2);
	peer_expect_nothing(peer);
}

ABI_CASE(sendmmsg_to_two_connections, REMOTE)
{
	int fd = rds_bound(here), local = rds_bound(here);
	struct peer peer = peer_open();
	struct batch batch;

	batch_init(&batch, peer.addr);
	batch.names[BATCH - 1] = sock_name(local);
	CHECK_EQ(sendmmsg(fd, batch.msgs, BATCH, 0), BATCH);
	peer_expect(peer, BATCH_LEN, 0, BATCH - 1);
	expect_pattern(local, BATCH_LEN, BATCH - 1);
}

/* The start of the batch has to leave before there is room for the rest. */
ABI_CASE(sendmmsg_larger_than_the_buffer, FABRICS)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct batch batch;

	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	batch_init(&batch, peer.addr);
	for (int i = 0; i < BATCH; i++) {
		batch.iovs[i] = (struct iovec){ payload + i * CHUNK, CHUNK };
		pattern_fill(batch.iovs[i].iov_base, CHUNK, i);
	}
	CHECK_EQ(sendmmsg(fd, batch.msgs, BATCH, 0), BATCH);
	peer_expect(peer, CHUNK, 0, BATCH);
}

ABI_CASE(recvmmsg_batch, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct batch batch;

	batch_init(&batch, here);
	peer_send(peer, fd, BATCH_LEN, 100, BATCH + 1);
	CHECK_EQ(recvmmsg(fd, batch.msgs, BATCH, 0, NULL), BATCH);
	for (int i = 0; i < BATCH; i++) {
		CHECK_EQ(batch.msgs[i].msg_len, BATCH_LEN);
		CHECK(pattern_matches(batch.data[i], BATCH_LEN, 100 + i));
		CHECK(addr_equal(batch.names[i], peer.addr));
	}
	CHECK_EQ(recvmmsg(fd, batch.msgs, BATCH, MSG_WAITFORONE, NULL), 1);
}

#ifndef WITHOUT_LIBURING
static int uring_result(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;
	int result;

	CHECK_EQ(io_uring_wait_cqe(ring, &cqe), 0);
	result = cqe->res;
	io_uring_cqe_seen(ring, cqe);
	return result;
}

ABI_CASE(io_uring_send_and_recv, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct io_uring ring;
	struct batch batch;

	CHECK_EQ(io_uring_queue_init(4, &ring, 0), 0);
	batch_init(&batch, peer.addr);
	io_uring_prep_sendmsg(io_uring_get_sqe(&ring), fd, &batch.msgs[0].msg_hdr, 0);
	CHECK_EQ(io_uring_submit(&ring), 1);
	CHECK_EQ(uring_result(&ring), BATCH_LEN);

	CHECK_SYS(connect_to(fd, peer.addr));
	io_uring_prep_send(io_uring_get_sqe(&ring), fd, batch.data[1], BATCH_LEN, 0);
	CHECK_EQ(io_uring_submit(&ring), 1);
	CHECK_EQ(uring_result(&ring), BATCH_LEN);
	peer_expect(peer, BATCH_LEN, 0, 2);

	/* Submitted first, so that the ring has to wait through poll. */
	io_uring_prep_recv(io_uring_get_sqe(&ring), fd, payload, CHUNK, 0);
	CHECK_EQ(io_uring_submit(&ring), 1);
	peer_send(peer, fd, 100, 7, 1);
	CHECK_EQ(uring_result(&ring), 100);
	CHECK(pattern_matches(payload, 100, 7));
}
#endif
