// SPDX-License-Identifier: GPL-2.0-only
/* The shared ring: entries, completions, polling, and the limits that it shares with sendmsg. */
#include "ring.h"

ABI_CASE(ring_sends_and_receives, LOOPBACK | FABRICS)
{
	static const uint32_t sizes[] = {
		0, 1, RDSX_RING_COPY_BYTES, RDSX_RING_COPY_BYTES + 1, LARGE
	};
	struct peer peer = peer_open();
	struct ringed r = ringed_open(8, peer.addr);
	struct sockaddr_storage from;
	struct rdsx_cqe cqe;

	for (unsigned int i = 0; i < ARRAY_SIZE(sizes); i++) {
		queue_send(r, TO_PEER, 4095, sizes[i], i);
		cqe = expect_cqe(r, i, sizes[i]);
		CHECK(cqe.opcode == RDSX_OP_SEND && cqe.buffer == 0 && cqe.offset == 4095);
		CHECK(all_zero(&cqe.len, sizeof(cqe) - offsetof(struct rdsx_cqe, len)));
		peer_expect(peer, sizes[i], i, 1);

		queue_recv(r, 30001, LARGE, 10 + i);
		peer_send(peer, r.fd, sizes[i], 10 + i, 1);
		cqe = expect_cqe(r, 10 + i, sizes[i]);
		CHECK(cqe.opcode == RDSX_OP_RECV && cqe.offset == 30001 && cqe.len == sizes[i]);
		CHECK(pattern_matches(r.memory + 30001, sizes[i], 10 + i));
		CHECK_EQ(rdsx_cqe_sender(&cqe, &from), peer.addr.len);
		CHECK(!memcmp(&from, &peer.addr.sa, peer.addr.len));
	}

	/* A short buffer gets no more than fits, and recvmsg() gets what the ring does not. */
	peer_send(peer, r.fd, LARGE, 20, 2);
	queue_recv(r, 100000, 5000, 20);
	CHECK_EQ(expect_cqe(r, 20, 5000).len, LARGE);
	CHECK(all_zero(r.memory + 105000, LARGE));
	expect_pattern(r.fd, LARGE, 21);
}

static void expect_refused(struct ringed r, struct rdsx_sqe sqe, int error)
{
	static uint64_t token = 1000;

	sqe.token = ++token;
	*next_sqe(r) = sqe;
	queue_recv(r, 0, 0, 1);
	queue_send(r, TO_SELF, 0, 0, 2);
	expect_cqe(r, token, -error);
	expect_cqe(r, 1, 0);
	expect_cqe(r, 2, 0);
}

#define REFUSED(error, op, ...) \
	expect_refused(r, (struct rdsx_sqe){ .opcode = RDSX_OP_##op, __VA_ARGS__ }, error)

ABI_CASE(ring_goes_on_after_a_bad_entry, OWN | IPV4)
{
	struct ringed r = ringed_open(8, absent);

	set_limit(r.fd, SO_SNDBUF, 100000);
	expect_refused(r, (struct rdsx_sqe){}, EOPNOTSUPP);
	expect_refused(r, (struct rdsx_sqe){ .opcode = 5 }, EOPNOTSUPP);
	REFUSED(EINVAL, SEND, .reserved0 = 1);
	REFUSED(EINVAL, SEND, .reserved1 = 1ULL << 63);
	REFUSED(EINVAL, SEND, .flags = 0x80);
	REFUSED(EINVAL, SEND, .flags = RDSX_SQE_NOTE);
	REFUSED(EINVAL, SEND, .cookie = 1);
	REFUSED(EINVAL, SEND, .flags = RDSX_SQE_COOKIE, .cookie = 0x1234);
	REFUSED(EINVAL, RECV, .destination = 1);
	REFUSED(EINVAL, READ, .len = 0);
	REFUSED(EINVAL, WRITE, .len = 1, .note_len = 1);
	REFUSED(EDESTADDRREQ, SEND, .destination = 3);
	REFUSED(EDESTADDRREQ, SEND, .destination = UINT32_MAX);
	REFUSED(ENOENT, SEND, .buffer = 1, .len = 1);
	REFUSED(ENOENT, RECV, .buffer = UINT32_MAX, .len = 1);
	REFUSED(EFAULT, RECV, .offset = RING_BYTES, .len = 1);
	REFUSED(EFAULT, RECV, .offset = UINT32_MAX, .len = 2);
	REFUSED(EFAULT, RECV, .offset = 1, .len = UINT32_MAX);
	REFUSED(EFAULT, WRITE, .len = 1, .flags = RDSX_SQE_NOTE, .note_offset = RING_BYTES,
		.note_len = 1);
	REFUSED(EMSGSIZE, SEND, .len = 100001);
	REFUSED(EMSGSIZE, READ, .len = RDSX_RING_MAX_RDMA_BYTES + 1);
	REFUSED(EMSGSIZE, WRITE, .len = 1, .flags = RDSX_SQE_NOTE,
		.note_len = RDSX_RING_COPY_BYTES + 1);

	REFUSED(EINVAL, RECV, .flags = RDSX_SQE_ADDRESS);
	REFUSED(EINVAL, SEND, .flags = RDSX_SQE_ADDRESS);
	REFUSED(EINVAL, SEND, .flags = RDSX_SQE_ADDRESS, .addr = { 0xff, 0x02, [15] = 1 });
	REFUSED(EINVAL, SEND, .flags = RDSX_SQE_ADDRESS, .addr = { 0xfe, 0x80, [15] = 0x77 });
	REFUSED(EOPNOTSUPP, SEND, .flags = RDSX_SQE_ADDRESS, .addr = { [15] = 1 });

	REFUSED(EINVAL, RECV, .flags = RDSX_SQE_HEADER);
	REFUSED(EINVAL, WRITE, .len = 1, .flags = RDSX_SQE_HEADER);
	REFUSED(EINVAL, WRITE, .len = 1, .flags = RDSX_SQE_UNFENCED);
	REFUSED(ENOENT, SEND, .flags = RDSX_SQE_HEADER, .note_buffer = 1, .note_len = 1);
	REFUSED(EFAULT, SEND, .flags = RDSX_SQE_HEADER, .note_offset = RING_BYTES, .note_len = 1);
	REFUSED(EMSGSIZE, SEND, .flags = RDSX_SQE_HEADER, .note_len = RDSX_RING_COPY_BYTES + 1);
	REFUSED(EMSGSIZE, SEND, .flags = RDSX_SQE_HEADER, .note_len = 1, .len = 100000);
	REFUSED(EMSGSIZE, SEND, .flags = RDSX_SQE_HEADER, .note_len = 1, .len = UINT32_MAX);

	REFUSED(EINVAL, OFFER, .access = RDSX_ACCESS_READ);
	REFUSED(EINVAL, OFFER, .len = 1);
	REFUSED(EINVAL, OFFER, .len = 1, .access = 0x101);
	REFUSED(EINVAL, OFFER, .len = 1, .access = RDSX_ACCESS_READ, .mr_flags = RDS_RDMA_FENCE);
	REFUSED(EINVAL, OFFER, .len = 1, .access = RDSX_ACCESS_READ, .flags = RDSX_SQE_ACKED);
	REFUSED(EINVAL, OFFER, .len = 1, .access = RDSX_ACCESS_READ, .remote_offset = 1);
	REFUSED(EFAULT, OFFER, .len = RING_BYTES + 1, .access = RDSX_ACCESS_READ);
	REFUSED(EDESTADDRREQ, OFFER, .len = 1, .access = RDSX_ACCESS_READ, .destination = 3);
	ringed_close(r);
	CHECK_EQ(pages_pinned(), 0);
}

ABI_CASE(ring_full_of_completions_loses_none, REMOTE | IPV4)
{
	struct peer peer = peer_open();
	struct ringed r = ringed_open(4, peer.addr);
	unsigned int queued = 0;

	/* Four are in the completion ring, four wait for room there, and four are unread. */
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 4; i++, queued++)
			queue_send(r, TO_PEER, queued * CHUNK, CHUNK, queued);
		CHECK_EQ(rdsx_ring_submit(r.ring), 0);
	}
	CHECK(!rdsx_ring_get_sqe(r.ring));
	peer_expect(peer, CHUNK, 0, 8);
	peer_expect_nothing(peer);
	for (unsigned int i = 0; i < queued; i++) {
		CHECK_EQ(sock_poll(r.fd, POLLIN, 0), POLLIN);
		expect_cqe(r, i, CHUNK);
	}
	peer_expect(peer, CHUNK, 8, 4);
	CHECK_EQ(sock_poll(r.fd, POLLIN, 0), 0);
}

static long wait_for_one(struct waiter *waiter)
{
	struct rdsx_ring_enter enter = { .timeout_ns = UINT64_MAX, .min_complete = 1 };

	return ioctl(waiter->fd, RDSX_RING_ENTER, &enter);
}

ABI_CASE(ring_wakes_poll_epoll_and_waiters, REMOTE | IPV4)
{
	struct peer peer = peer_open();
	struct ringed r = ringed_open(8, peer.addr);
	int epoll = epoll_watch(r.fd, EPOLLIN | EPOLLET);
	struct waiter waiter;

	queue_recv(r, 0, CHUNK, 1);
	expect_no_cqe(r);
	CHECK_EQ(epoll_next(epoll, 0), 0);
	peer_send(peer, r.fd, CHUNK, 1, 1);
	CHECK_EQ(epoll_next(epoll, DEADLINE_MS), EPOLLIN);
	expect_cqe(r, 1, CHUNK);

	queue_send(r, TO_ABSENT, 0, 1, 2)->flags = RDSX_SQE_ACKED;
	expect_no_cqe(r);
	CHECK_EQ(epoll_next(epoll, 0), 0);
	CHECK_SYS(cancel_to(r.fd, absent));
	CHECK_EQ(epoll_next(epoll, 0), EPOLLIN);
	expect_cqe(r, 2, -ECANCELED);

	/* A signal ends a wait, and so does a completion that another thread gathers. */
	start_call(&waiter, r.fd, wait_for_one);
	waiter_signal(&waiter, 0);
	CHECK_ERRNO(waiter_finish(&waiter), EINTR);
	start_call(&waiter, r.fd, wait_for_one);
	queue_send(r, TO_PEER, 0, 1, 3);
	CHECK_EQ(rdsx_ring_submit(r.ring), 0);
	CHECK_EQ(waiter_finish(&waiter), 0);
	expect_cqe(r, 3, 1);
}

ABI_CASE(ring_holds_sends_for_a_full_buffer, OWN | IPV4)
{
	struct ringed r = ringed_open(16, absent);
	int epoll = epoll_watch(r.fd, EPOLLIN | EPOLLET), fit = SMALL_LIMIT / CHUNK;
	struct addr other = addr_with_port(absent, 9);

	set_limit(r.fd, SO_SNDBUF, SMALL_LIMIT);
	for (int i = 0; i < fit; i++)
		send_pattern(r.fd, other, CHUNK, 0);
	for (int i = 0; i < fit + 2; i++)
		queue_send(r, TO_PEER, i * CHUNK, CHUNK, i);
	expect_no_cqe(r);
	CHECK_EQ(epoll_next(epoll, 0), 0);

	CHECK_SYS(cancel_to(r.fd, other));
	CHECK_EQ(epoll_next(epoll, 0), EPOLLIN);
	/* The ring's go first, and take the room. */
	CHECK_ERRNO(try_send(r.fd, absent, CHUNK, 0), EAGAIN);
	for (int i = 0; i < fit; i++)
		expect_cqe(r, i, CHUNK);
	expect_no_cqe(r);
	CHECK_SYS(cancel_to(r.fd, absent));
	expect_cqe(r, fit, -ECANCELED);
	expect_cqe(r, fit + 1, -ECANCELED);
}

ABI_CASE(ring_cancels_one_entry_that_waits_for_its_peer, OWN | IPV4)
{
	struct ringed r = ringed_open(8, absent);
	int queued;

	queue_send(r, TO_PEER, 0, LARGE, 1);
	queue_send(r, TO_PEER, 0, 100, 2)->flags = RDSX_SQE_ACKED;
	rdsx_prep_read(next_sqe(r), TO_PEER, (struct rdsx_slice){ 0, LARGE, 100 }, 0x7654321, 0, 3);
	queue_send(r, TO_PEER, 0, LARGE, 1);
	CHECK_EQ(rdsx_ring_submit(r.ring), 0);
	queued = rdsx_unacked_bytes(r.fd);
	CHECK(queued >= 2 * LARGE + 100);

	/* Of two with one token, each call takes one. */
	CHECK_EQ(rdsx_ring_cancel(r.ring, 1), 0);
	CHECK_EQ(rdsx_unacked_bytes(r.fd), queued - LARGE);
	expect_cqe(r, 1, -ECANCELED);
	expect_no_cqe(r);
	for (int token = 3; token; token--) {
		CHECK_EQ(rdsx_ring_cancel(r.ring, token), 0);
		CHECK_EQ(rdsx_ring_cancel(r.ring, token), -ENOENT);
		expect_cqe(r, token, -ECANCELED);
	}
	CHECK_EQ(rdsx_unacked_bytes(r.fd), 0);

	/* A token of sendmsg is none of the ring's. */
	CHECK_SYS(send_with_cmsg(r.fd, "x", 1, absent, RDSX_CMSG_ASYNC_SEND,
				 &(struct rdsx_async_send){ 4, RDSX_SEND_NOTIFY_ME },
				 sizeof(struct rdsx_async_send)));
	CHECK_EQ(rdsx_ring_cancel(r.ring, 4), -ENOENT);
	CHECK_SYS(cancel_to(r.fd, absent));
	CHECK_ERRNO(ioctl(r.fd, SIOCOUTQ, bad_pointer()), EFAULT);
	CHECK_ERRNO(ioctl(r.fd, SIOCINQ, bad_pointer()), EFAULT);
}

ABI_CASE(ring_holds_sends_for_a_congested_port_in_order, LOOPBACK | REMOTE | IPV4)
{
	struct peer peer = peer_open();
	struct ringed r = ringed_open(16, peer.addr);
	unsigned int sent = 0;

	peer_set_limit(peer, SO_RCVBUF, SMALL_LIMIT);
	set_limit(r.fd, SO_SNDBUF, MAX_DATAGRAM);
	for (; try_send(r.fd, peer.addr, CHUNK, sent) > 0; sent++)
		sleep_ms(10);
	CHECK_EQ(errno, ENOBUFS);
	for (int i = 0; i < 3; i++)
		queue_send(r, TO_PEER, i * CHUNK, CHUNK, sent + i);
	/* They hold up no other port, and no receive. */
	queue_recv(r, 0, 0, 5000);
	queue_send(r, TO_SELF, 0, 0, 5001);
	expect_cqe(r, 5000, 0);
	expect_cqe(r, 5001, 0);
	expect_no_cqe(r);

	peer_start_expect(peer, CHUNK, 0, sent + 4);
	pattern_fill(payload, CHUNK, sent + 3);
	CHECK_EQ(send_to(r.fd, payload, CHUNK, 0, peer.addr), CHUNK);
	peer_finish();
	for (int i = 0; i < 3; i++)
		expect_cqe(r, sent + i, CHUNK);
}

ABI_CASE(ring_rdma_to_its_own_region, OWN | IPV4)
{
	struct ringed r = ringed_open(8, absent);
	struct rdsx_slice local = { 0, 4001, LARGE };
	struct rdsx_sqe *sqe;
	uint64_t cookie;
	struct rds_get_mr_args region = {
		{ (uintptr_t)payload, 2 * LARGE }, (uintptr_t)&cookie, 0
	};

	CHECK_SYS(setsockopt(r.fd, SOL_RDS, RDS_GET_MR, &region, sizeof(region)));
	queue_recv(r, 0, 0, 1);
	rdsx_sqe_set_cookie(queue_send(r, TO_SELF, 0, 0, 2), cookie);
	CHECK_EQ(expect_cqe(r, 1, 0).cookie, cookie);
	expect_cqe(r, 2, 0);

	pattern_fill(r.memory + local.offset, LARGE, 3);
	rdsx_prep_write(next_sqe(r), TO_SELF, local, cookie, LARGE, 3);
	expect_cqe(r, 3, LARGE);
	CHECK(all_zero(payload, LARGE) && pattern_matches(payload + LARGE, LARGE, 3));
	expect_nothing(r.fd);

	pattern_fill(r.memory, 10, 4);
	local.offset += LARGE;
	for (int past = 1; past >= 0; past--) {
		sqe = next_sqe(r);
		rdsx_prep_read(sqe, TO_SELF, local, cookie, LARGE + past, 4);
		rdsx_sqe_set_note(sqe, (struct rdsx_slice){ 0, 0, 10 });
		expect_cqe(r, 4, past ? -EREMOTEIO : LARGE);
	}
	CHECK(pattern_matches(r.memory + local.offset, LARGE, 3));
	expect_pattern(r.fd, 10, 4);
	expect_nothing(r.fd);
}

ABI_CASE(ring_rdma_with_a_bad_cookie_fails_alone, FABRICS | IPV4)
{
	struct peer peer = peer_open();
	struct ringed r = ringed_open(8, peer.addr);
	struct rdsx_sqe *sqe = next_sqe(r);
	int result;

	rdsx_prep_write(sqe, TO_PEER, (struct rdsx_slice){ 0, 0, 100 }, 0x7654321, 0, 1);
	rdsx_sqe_set_note(sqe, (struct rdsx_slice){ 0, 0, 10 });
	queue_send(r, TO_PEER, LARGE, LARGE, 2);
	CHECK_EQ(rdsx_ring_submit_and_wait(r.ring, 1, DEADLINE_MS), 0);
	/* siw does not always say why it ended the connection. */
	result = rdsx_ring_peek_cqe(r.ring)->result;
	expect_cqe(r, 1, result == -ECONNRESET ? result : -EREMOTEIO);
	expect_cqe(r, 2, LARGE);
	peer_expect(peer, LARGE, 2, 1);
	peer_expect_nothing(peer);
}

/* A bounce buffer still has what was last sent from there. */
ABI_CASE(ring_refused_read_leaves_the_buffer_alone, REMOTE | IPV4)
{
	struct peer peer = peer_open();
	struct ringed r = ringed_open(8, peer.addr);

	queue_send(r, TO_PEER, 0, LARGE, 1);
	expect_cqe(r, 1, LARGE);
	peer_expect(peer, LARGE, 1, 1);
	pattern_fill(r.memory, LARGE, 2);
	rdsx_prep_read(next_sqe(r), TO_PEER, (struct rdsx_slice){ 0, 0, LARGE }, 0x7654321, 0, 2);
	expect_cqe(r, 2, -EREMOTEIO);
	CHECK(pattern_matches(r.memory, LARGE, 2));
}
