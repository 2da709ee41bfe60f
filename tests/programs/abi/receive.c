// SPDX-License-Identifier: GPL-2.0-only
/* recvmsg(), its flags and control messages, and readiness to read. */
#include "abi.h"

#include <sys/time.h>

static long long wall_us(void)
{
	struct timeval now;

	CHECK_SYS(gettimeofday(&now, NULL));
	return now.tv_sec * 1000000LL + now.tv_usec;
}

/* Waits until @count datagrams are unread on @fd. */
static void wait_queued(int fd, size_t count)
{
	int port = addr_port(sock_name(fd));

	WAIT_UNTIL(messages_listed(RDS6_INFO_RECV_MESSAGES, port) == count);
}

static int trace_latency(int fd, struct rds_rx_trace_so trace)
{
	return setsockopt(fd, SOL_RDS, SO_RDS_MSG_RXPATH_LATENCY, &trace, sizeof(trace));
}

ABI_CASE(recv_from_an_empty_queue, LOOPBACK)
{
	int sockets[] = { rds_socket(), rds_bound(here) };

	for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
		long long start = now_ms();
		int fd = sockets[i];

		sock_set_timeout(fd, SO_RCVTIMEO, 60);
		CHECK_ERRNO(recv(fd, payload, 1, 0), ETIMEDOUT);
		CHECK(now_ms() - start >= 50);
		CHECK_ERRNO(recv(fd, payload, 1, MSG_DONTWAIT), EAGAIN);
		CHECK_SYS(fcntl(fd, F_SETFL, O_NONBLOCK));
		CHECK_ERRNO(recv(fd, payload, 1, 0), EAGAIN);
	}
}

ABI_CASE(recv_and_signals, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct waiter waiter;

	start_recv(&waiter, fd);
	waiter_signal(&waiter, 0);
	CHECK_ERRNO(waiter_finish(&waiter), EINTR);

	start_recv(&waiter, fd);
	waiter_signal(&waiter, SA_RESTART);
	waiter_wait_asleep(&waiter);
	peer_send(peer, fd, 10, 0, 1);
	CHECK_EQ(waiter_finish(&waiter), 10);
}

ABI_CASE(each_reader_gets_one_datagram, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	struct waiter readers[3];
	int fd = rds_bound(here);

	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		start_recv(&readers[i], fd);
	peer_send(peer, fd, 10, 0, ARRAY_SIZE(readers));
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		CHECK_EQ(waiter_finish(&readers[i]), 10);
	expect_nothing(fd);
}

ABI_CASE(peek_and_truncate, LOOPBACK | OWN | FABRICS)
{
	struct iovec iov = { payload, 100 };
	struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	peer_send(peer, fd, 9000, 0, 4);
	CHECK_EQ(recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC), 9000);
	CHECK_EQ(recv(fd, payload, 9000, MSG_PEEK), 9000);
	CHECK(pattern_matches(payload, 9000, 0));
	expect_pattern(fd, 9000, 0);

	payload[100] = 0x5a;
	CHECK_EQ(recvmsg(fd, &msg, 0), 100);
	CHECK_EQ(msg.msg_flags, MSG_TRUNC);
	CHECK(pattern_matches(payload, 100, 1));
	CHECK_EQ(recvmsg(fd, &msg, MSG_TRUNC), 9000);
	CHECK_EQ(msg.msg_flags, MSG_TRUNC);
	CHECK(pattern_matches(payload, 100, 2));
	CHECK_EQ(payload[100], 0x5a);
	expect_pattern(fd, 9000, 3);
}

ABI_CASE(recv_other_flags, LOOPBACK)
{
	int fd = rds_bound(here);

	CHECK_EQ(recv(fd, payload, 100, MSG_OOB), 0);
	send_pattern(fd, sock_name(fd), 10, 0);
	wait_queued(fd, 1);
	CHECK_EQ(recv(fd, payload, 100, MSG_OOB), 0);
	CHECK_ERRNO(recv(fd, payload, 100, MSG_ERRQUEUE), EAGAIN);
	CHECK_EQ(recv(fd, payload, 100, MSG_WAITALL | MSG_DONTROUTE), 10);
}

ABI_CASE(payload_fault_keeps_the_datagram, LOOPBACK | REMOTE)
{
	struct iovec parts[] = { { payload, 5000 }, { bad_pointer(), 4000 } };
	struct msghdr msg = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	peer_send(peer, fd, 9000, 0, 2);
	CHECK_ERRNO(recv(fd, bad_pointer(), 100, 0), EFAULT);
	CHECK_ERRNO(recvmsg(fd, &msg, 0), EFAULT);
	expect_pattern(fd, 9000, 0);
	expect_pattern(fd, 9000, 1);
}

ABI_CASE(control_fault_keeps_the_datagram, LOOPBACK | REMOTE)
{
	struct iovec iov = { payload, 100 };
	struct msghdr msg = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = bad_pointer(),
		.msg_controllen = 256,
	};
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	sock_set_int(fd, SOL_SOCKET, SO_TIMESTAMP, 1);
	peer_send(peer, fd, 10, 0, 2);
	CHECK_ERRNO(recvmsg(fd, &msg, 0), EFAULT);
	expect_pattern(fd, 10, 0);
}

ABI_CASE(close_drops_unread_datagrams, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct addr name = sock_name(fd);

	peer_send(peer, fd, 5000, 0, 3);
	wait_queued(fd, 3);
	close(fd);
	expect_nothing(rds_bound(name));
}

ABI_CASE(poll_for_datagrams, LOOPBACK | OWN | REMOTE)
{
	const int readable = POLLIN | POLLRDNORM, writable = POLLOUT | POLLWRNORM;
	struct peer peer = peer_open();
	int fd = rds_bound(here);

	/* With the monitor on, only queued things make a socket readable. */
	sock_set_int(fd, SOL_RDS, RDS_CONG_MONITOR, 1);
	CHECK_EQ(sock_poll(fd, readable | writable | POLLWRBAND | POLLPRI, 0), writable);
	peer_send(peer, fd, 0, 0, 1);
	CHECK_EQ(sock_poll(fd, readable, DEADLINE_MS), readable);
	CHECK_EQ(sock_poll(fd, readable | writable, 0), readable | writable);
	expect_pattern(fd, 0, 0);
	CHECK_EQ(sock_poll(fd, readable, 0), 0);
}

ABI_CASE(epoll_for_datagrams, LOOPBACK | OWN | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	int level, edge;

	sock_set_int(fd, SOL_RDS, RDS_CONG_MONITOR, 1);
	level = epoll_watch(fd, EPOLLIN);
	edge = epoll_watch(fd, EPOLLIN | EPOLLET);
	CHECK_EQ(epoll_next(level, 0), 0);

	/* Each arrival is an edge, although the queue was not empty. */
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(epoll_next(edge, QUIET_MS), 0);
		peer_send(peer, fd, 10, i, 1);
		CHECK_EQ(epoll_next(edge, DEADLINE_MS), EPOLLIN);
	}
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(epoll_next(level, 0), EPOLLIN);
		expect_pattern(fd, 10, i);
	}
	CHECK_EQ(epoll_next(level, 0), 0);
}

static void check_timestamp(struct peer peer, int level, int option)
{
	long long before, after, stamp;
	int fd = rds_bound(here);
	struct received got;
	void *time;

	sock_set_int(fd, level, option, 1);
	before = wall_us();
	peer_send(peer, fd, 10, 0, 1);
	wait_queued(fd, 1);
	after = wall_us();
	sleep_ms(5);

	for (int pass = 0; pass < 2; pass++) {
		receive(fd, pass ? 0 : MSG_PEEK, &got);
		if (option == SO_TIMESTAMP_NEW) {
			time = expect_cmsg(&got, 0, SOL_SOCKET, option, sizeof(int64_t[2]));
			stamp = ((int64_t *)time)[0] * 1000000 + ((int64_t *)time)[1];
		} else {
			time = expect_cmsg(&got, 0, SOL_SOCKET, option, sizeof(long[2]));
			stamp = ((long *)time)[0] * 1000000LL + ((long *)time)[1];
		}
		CHECK(before <= stamp && stamp <= after);
	}

	sock_set_int(fd, level, option, 0);
	peer_send(peer, fd, 10, 0, 1);
	receive(fd, 0, &got);
	CHECK_EQ(got.msg.msg_controllen, 0);
}

ABI_CASE(timestamps, LOOPBACK | OWN | REMOTE)
{
	struct peer peer = peer_open();

	check_timestamp(peer, SOL_SOCKET, SO_TIMESTAMP_OLD);
	check_timestamp(peer, SOL_SOCKET, SO_TIMESTAMP_NEW);
	check_timestamp(peer, SOL_RDS, SO_TIMESTAMP_OLD);
	check_timestamp(peer, SOL_RDS, SO_TIMESTAMP_NEW);
}

ABI_CASE(timestamp_needs_the_option_on_arrival, LOOPBACK)
{
	int fd = rds_bound(here);
	struct received got;

	send_pattern(fd, sock_name(fd), 10, 0);
	wait_queued(fd, 1);
	sock_set_int(fd, SOL_RDS, SO_TIMESTAMP, 1);
	receive(fd, 0, &got);
	CHECK_EQ(got.msg.msg_controllen, 0);
}

ABI_CASE(latency_trace, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	struct rds_cmsg_rx_trace *trace;
	long long start, elapsed_ns;
	int fd = rds_bound(here);
	struct received got;

	sock_set_int(fd, SOL_SOCKET, SO_TIMESTAMP, 1);
	CHECK_SYS(trace_latency(fd, (struct rds_rx_trace_so){ 3, { 2, 0, 1 } }));
	start = now_ms();
	peer_send(peer, fd, 9000, 0, 1);
	wait_queued(fd, 1);
	sleep_ms(20);
	receive(fd, 0, &got);
	elapsed_ns = (now_ms() + 1 - start) * 1000000;

	expect_cmsg(&got, 0, SOL_SOCKET, SO_TIMESTAMP, sizeof(struct timeval));
	trace = expect_cmsg(&got, 1, SOL_RDS, RDS_CMSG_RXPATH_LATENCY, sizeof(*trace));
	CHECK_EQ(trace->rx_traces, 3);
	CHECK(!memcmp(trace->rx_trace_pos, "\2\0\1", 3));
	CHECK(all_zero((char *)trace + 4, offsetof(typeof(*trace), rx_trace) - 4));
	CHECK(trace->rx_trace[0] >= 19000000);
	for (int i = 0; i < 3; i++)
		CHECK(trace->rx_trace[i] <= (__u64)elapsed_ns);
}

ABI_CASE(latency_trace_option, LOOPBACK)
{
	struct rds_cmsg_rx_trace *trace;
	int fd = rds_bound(here);
	struct received got;

	CHECK_ERRNO(trace_latency(fd, (struct rds_rx_trace_so){ 4, { 0, 1, 2 } }), EFAULT);
	CHECK_ERRNO(trace_latency(fd, (struct rds_rx_trace_so){ 2, { 0, 3 } }), EFAULT);

	CHECK_SYS(trace_latency(fd, (struct rds_rx_trace_so){ 1, { 2 } }));
	send_pattern(fd, sock_name(fd), 10, 0);
	receive(fd, MSG_PEEK, &got);
	trace = expect_cmsg(&got, 0, SOL_RDS, RDS_CMSG_RXPATH_LATENCY, sizeof(*trace));
	CHECK_EQ(trace->rx_traces, 1);
	CHECK(all_zero((char *)trace + 2, offsetof(typeof(*trace), rx_trace) - 2));
	CHECK(all_zero((char *)&trace->rx_trace[1], 16));

	CHECK_SYS(trace_latency(fd, (struct rds_rx_trace_so){ 0, { 0 } }));
	receive(fd, 0, &got);
	CHECK_EQ(got.msg.msg_controllen, 0);
}

ABI_CASE(unread_bytes_cmsg, LOOPBACK | REMOTE)
{
	struct peer peer = peer_open();
	int fd = rds_bound(here);
	struct received got;

	sock_set_int(fd, SOL_RDS, SO_RDS_INQ, 1);
	peer_send(peer, fd, 300, 0, 3);
	wait_queued(fd, 3);
	for (int left = 600; left >= 0; left -= 300) {
		receive(fd, 0, &got);
		CHECK_EQ(*(int *)expect_cmsg(&got, 0, SOL_RDS, RDS_CMSG_INQ, sizeof(int)), left);
	}

	sock_set_int(fd, SOL_RDS, SO_RDS_INQ, 0);
	peer_send(peer, fd, 300, 0, 1);
	receive(fd, 0, &got);
	CHECK_EQ(got.msg.msg_controllen, 0);
}
