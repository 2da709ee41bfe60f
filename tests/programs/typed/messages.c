// SPDX-License-Identifier: GPL-2.0-only
/* Datagrams, waiting, congestion updates and events. A case named rdsx_ needs that module. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <time.h>

#include "typed.h"

CASE(datagrams)
{
	int fd = open_at(&here, 0);
	struct rdsx_msg msg;
	char text[8] = "-------";

	round_trip(fd);
	CHECK_EQ(rdsx_send(fd, &server, NULL, 0, 0), 0);
	expect_text(fd, "");

	CHECK_SYS(connect(fd, &server.sa, sizeof(server)));
	CHECK_EQ(rdsx_send(fd, NULL, "cut short", 9, 0), 0);
	msg = expect(fd, RDSX_MSG_DATAGRAM, text, 3);
	CHECK_EQ(msg.datagram.len, 3);
	CHECK_EQ(msg.datagram.sent_len, 9);
	CHECK(!strcmp(text, "cut----"));
	close(fd);
}

CASE(timestamps_hide_no_cookie)
{
	int fd = open_at(&here, 0);

	sock_set_int(fd, SOL_SOCKET, SO_TIMESTAMP, 1);
	round_trip(fd);
	borrow(fd);
	close(fd);
}

static void on_alarm(int number)
{
}

static void expect_interruption(int fd, int timeout_ms)
{
	struct itimerval often = { { 0, 20000 }, { 0, 20000 } };
	struct rdsx_msg msg;

	CHECK_SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	CHECK_SYS(setitimer(ITIMER_REAL, &often, NULL));
	CHECK_EQ(rdsx_recv(fd, NULL, 0, &msg, timeout_ms), -EINTR);
	CHECK_SYS(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
}

CASE(waiting)
{
	int fd = open_at(&here, 0);
	long long start = now_ms();
	struct rdsx_msg msg;

	CHECK_EQ(rdsx_recv(fd, NULL, 0, &msg, 50), -ETIMEDOUT);
	CHECK(now_ms() - start >= 50);
	expect_interruption(fd, DEADLINE_MS);
	CHECK_SYS(fcntl(fd, F_SETFL, O_NONBLOCK));
	expect_interruption(fd, -1);
	close(fd);
}

CASE(congestion_update)
{
	static char payload[REGION_BYTES];
	int fd = open_at(&here, RDSX_WATCH_CONGESTION), other = open_at(&here, 0);
	int err, sent = 0;

	while (!(err = rdsx_send(fd, &server_sink, payload, sizeof(payload), RDSX_DONTWAIT))) {
		CHECK(++sent < 100);
		round_trip(other);
	}
	CHECK_EQ(err, -ENOBUFS);
	CHECK_EQ(rdsx_send(other, &server, DRAIN, strlen(DRAIN), 0), 0);
	CHECK_EQ(expect(fd, RDSX_MSG_CONGESTION, NULL, 0).uncongested,
		 RDS_CONG_MONITOR_MASK(SINK_PORT));
	round_trip(other);
	close(other);
	close(fd);
}

CASE(rdsx_acked_send)
{
	int fd = open_at(&here, 0);
	struct rdsx_msg one, two;
	char text[8] = "";

	CHECK_EQ(rdsx_send_acked(fd, &server, "acked", 5, UINT64_MAX - 1, 0), 0);
	CHECK_EQ(rdsx_recv(fd, text, sizeof(text), &one, DEADLINE_MS), 0);
	CHECK_EQ(rdsx_recv(fd, text, sizeof(text), &two, DEADLINE_MS), 0);
	if (one.kind != RDSX_MSG_STATUS)
		one = two;
	CHECK_EQ(one.kind, RDSX_MSG_STATUS);
	CHECK_EQ(one.status.token, UINT64_MAX - 1);
	CHECK_EQ(one.status.code, RDS_RDMA_SUCCESS);
	CHECK(!strcmp(text, "acked"));
	close(fd);
}

CASE(rdsx_queue_lengths)
{
	int fd = open_at(&here, 0), unbound = rds_socket();
	struct rdsx_addr nobody;

	CHECK_EQ(rdsx_unread_bytes(unbound), 0);
	CHECK_EQ(rdsx_unacked_bytes(unbound), 0);
	CHECK_EQ(rdsx_unread_bytes(-1), -EBADF);
	CHECK_EQ(rdsx_send(fd, &server, "one", 3, 0), 0);
	CHECK_EQ(rdsx_send(fd, &server, "three", 5, 0), 0);
	WAIT_UNTIL(rdsx_unread_bytes(fd) == 8);
	expect_text(fd, "one");
	CHECK_EQ(rdsx_unread_bytes(fd), 5);
	expect_text(fd, "three");
	CHECK_EQ(rdsx_unread_bytes(fd), 0);

	/* No answer carries the ack of these. */
	nobody = server;
	nobody.in.sin_port = htons(SINK_PORT + 1);
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(rdsx_send(fd, &nobody, "lost", 4, 0), 0);
		WAIT_UNTIL(!rdsx_unacked_bytes(fd));
	}
	close(unbound);
	close(fd);
}

/* No other case has this TOS, so its connection is new. */
CASE(rdsx_event)
{
	const rds_tos_t tos = 72;
	int fd = open_at(&here, RDSX_WATCH_PEERS);
	struct rdsx_msg msg;

	CHECK_SYS(ioctl(fd, SIOCRDSSETTOS, &tos));
	CHECK_EQ(rdsx_send(fd, &server, "hello", 5, 0), 0);
	do
		msg = expect(fd, RDSX_MSG_EVENT, NULL, 0);
	while (msg.event.tos != tos);
	CHECK_EQ(msg.event.event, RDSX_EVENT_PEER_UP);
	CHECK(rdsx_addr_same_host(&msg.peer, &server));
	CHECK_EQ(rdsx_addr_port(&msg.peer), 0);
	expect_text(fd, "hello");
	close(fd);
}

static long long cpu_ms(void)
{
	struct timespec used;

	CHECK_SYS(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used));
	return used.tv_sec * 1000LL + used.tv_nsec / 1000000;
}

CASE(rdsx_unread_completion_causes_no_spin)
{
	struct rdsx_ring_params params = { .sq_entries = 1, .cq_entries = 1 };
	int fd = open_at(&here, 0);
	struct rdsx_ring *ring;
	struct rdsx_msg msg;
	long long start;

	/* The ring has no buffer, so this entry completes with an error. */
	CHECK_EQ(rdsx_ring_open(fd, &params, &ring), 0);
	rdsx_prep_recv(rdsx_ring_get_sqe(ring), (struct rdsx_slice){ 0, 0, 1 }, 0);
	CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, DEADLINE_MS), 0);
	CHECK_EQ(sock_poll(fd, POLLIN, 0), POLLIN);

	start = cpu_ms();
	CHECK_EQ(rdsx_recv(fd, NULL, 0, &msg, 300), -ETIMEDOUT);
	CHECK(cpu_ms() - start < 150);
	rdsx_ring_close(ring);
	close(fd);
}
