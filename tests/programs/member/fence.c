// SPDX-License-Identifier: GPL-2.0-only
/* Fencing the server while it sends and does RDMA. A case named stuck_ needs a QP that lasts. */
#include <signal.h>
#include <sys/wait.h>

#include "member.h"

#define NOBODY	65534

static uint64_t word;

static uint64_t word_now(void)
{
	return __atomic_load_n(&word, __ATOMIC_RELAXED);
}

static void drain(int fd)
{
	struct rdsx_msg msg;

	while (!rdsx_recv(fd, NULL, 0, &msg, 0))
		CHECK_EQ(msg.kind, RDSX_MSG_DATAGRAM);
}

static void await_writes(int fd)
{
	uint64_t first = word_now();

	while (word_now() < first + 5)
		expect_kind(fd, RDSX_MSG_DATAGRAM);
}

static void stop_hammering(int fd)
{
	CHECK_EQ(rdsx_send(fd, &server, STOP, strlen(STOP), 0), 0);
	while (!expect_kind(fd, RDSX_MSG_DATAGRAM).datagram.sent_len)
		;
}

static int flows_up(void)
{
	FILE *file = fopen("/sys/kernel/debug/rdsx/flows", "r");
	char line[1024];
	int count = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, " state=up");
	fclose(file);
	return count;
}

/* The sockets are spread over the flows of two connections. The server WRITEs to the last. */
CASE(fence_stops_datagrams_and_rdma)
{
	int fds[] = { open_with_tos(0, 0), open_with_tos(0, 8), open_with_tos(0, 0) };
	int watcher = open_with_tos(0, 0), late = open_with_tos(0, 16), target = fds[2];
	uint64_t refused = counter_read("conn_refused_fenced"), links, last;

	CHECK_EQ(rdsx_watch_peer(watcher, &server), 0);
	expect_event(watcher, RDSX_EVENT_PEER_UP, &server);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		struct rdsx_addr ping = with_port(server, 0);

		CHECK_EQ(rdsx_send(fds[i], &ping, "", 0, 0), 0);
		expect_kind(fds[i], RDSX_MSG_DATAGRAM);
	}
	CHECK_EQ(rdsx_send_region(target, &server, HAMMER, strlen(HAMMER), &word, sizeof(word), 0,
				  NULL), 0);
	await_writes(target);
	WAIT_UNTIL(flows_up() > 2);

	CHECK_EQ(rdsx_fence_peer(watcher, &server), 0);
	last = word_now();
	links = counter_read("conn_established");
	drain(target);
	expect_event(watcher, RDSX_EVENT_PEER_DOWN, &server);
	CHECK_EQ(rdsx_fence_peer(watcher, &server), 0);

	/* The server calls, and we have sends for it, also on a connection that is new. */
	for (size_t i = 0; i < 2; i++)
		CHECK_EQ(rdsx_send(fds[i], &server, "held", 4, 0), 0);
	CHECK_EQ(rdsx_watch_peer(late, &server), 0);
	CHECK_EQ(expect_event(late, RDSX_EVENT_PEER_DOWN, &server).event.tos, 16);
	WAIT_UNTIL(counter_read("conn_refused_fenced") > refused + 1);
	expect_quiet(target);
	for (size_t i = 0; i < 2; i++)
		CHECK_EQ(sock_poll(fds[i], POLLIN, 0), 0);
	CHECK_EQ(word_now(), last);
	CHECK_EQ(counter_read("conn_established"), links);

	CHECK_EQ(rdsx_unfence_peer(watcher, &server), 0);
	expect_event(watcher, RDSX_EVENT_PEER_UP, &server);
	expect_event(late, RDSX_EVENT_PEER_UP, &server);
	for (size_t i = 0; i < 2; i++)
		CHECK_EQ(expect_kind(fds[i], RDSX_MSG_DATAGRAM).datagram.sent_len, 4);
	await_writes(target);

	stop_hammering(target);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
	close(watcher);
	close(late);
}

CASE(fence_stops_reads_and_atomics)
{
	for (int i = 0; i < 2; i++) {
		const char *how = i ? HAMMER_READ : HAMMER_ADD;
		int fd = open_with_tos(0, 0);

		word = 0;
		CHECK_EQ(rdsx_send_region(fd, &server, how, strlen(how), &word, sizeof(word), 0,
					  NULL), 0);
		for (int notes = 0; notes < 5; notes++)
			expect_kind(fd, RDSX_MSG_DATAGRAM);

		CHECK_EQ(rdsx_fence_peer(fd, &server), 0);
		__atomic_store_n(&word, SECRET, __ATOMIC_RELAXED);
		drain(fd);
		expect_quiet(fd);
		CHECK_EQ(__atomic_exchange_n(&word, 0, __ATOMIC_RELAXED), SECRET);

		CHECK_EQ(rdsx_unfence_peer(fd, &server), 0);
		for (int notes = 0; notes < 5; notes++)
			expect_kind(fd, RDSX_MSG_DATAGRAM);
		stop_hammering(fd);
		close(fd);
	}
}

static void on_alarm(int number)
{
}

CASE(stuck_fence_is_interrupted)
{
	int fd = rds_socket();

	CHECK_SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	alarm(1);
	CHECK_EQ(rdsx_fence_peer(fd, &server), -EINTR);
	CHECK_EQ(rdsx_fenced_peers(fd, NULL, 0), 1);
}

/* On a connection that has no reason to dial. One that has stays down until it has connected. */
CASE(lifted_fence_leaves_no_verdict)
{
	int fd = open_with_tos(0, 24);

	round_trip(fd);
	sleep_ms(3 * QUIET_MS);
	CHECK_EQ(rdsx_fence_peer(fd, &server), 0);
	sleep_ms(QUIET_MS);
	CHECK_EQ(rdsx_unfence_peer(fd, &server), 0);
	CHECK_EQ(rdsx_watch_peer(fd, &server), 0);
	expect_event(fd, RDSX_EVENT_PEER_UP, &server);
	close(fd);
}

CASE(fence_needs_privilege)
{
	int fd = rds_socket(), status;
	pid_t child;

	CHECK_EQ(rdsx_fence_peer(fd, &absent), 0);
	child = CHECK_SYS(fork());
	if (!child) {
		CHECK_SYS(setuid(NOBODY));
		CHECK_EQ(rdsx_fence_peer(fd, &server), -EPERM);
		CHECK_EQ(rdsx_unfence_peer(fd, &absent), -EPERM);
		CHECK_EQ(rdsx_fenced_peers(fd, NULL, 0), 1);
		_exit(0);
	}
	CHECK_SYS(waitpid(child, &status, 0));
	CHECK_EQ(status, 0);
	CHECK_EQ(rdsx_unfence_peer(fd, &absent), 0);
	close(fd);
}

CASE(fence_arguments)
{
	struct rdsx_addr any = { .sa.sa_family = AF_INET };
	int fd = rds_socket();

	CHECK_EQ(rdsx_fence_peer(fd, &here), -EADDRINUSE);
	CHECK_EQ(rdsx_fence_peer(fd, &any), -EINVAL);
	CHECK_EQ(rdsx_unfence_peer(fd, &server), -ENOENT);
	for (socklen_t len = 0; len < sizeof(server.in); len++)
		CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_PEER_FENCE, &server, len), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_PEER_FENCE, NULL, sizeof(server)), EFAULT);
	CHECK_EQ(rdsx_fenced_peers(fd, NULL, 0), 0);
	close(fd);
}

static struct rdsx_addr numbered_peer(uint32_t number)
{
	return (struct rdsx_addr){
		.in = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(0xc6120000 + number) },
	};
}

CASE(fence_table_is_bounded)
{
	struct rdsx_addr peer, listed[2];
	int fd = rds_socket();
	socklen_t len = 16;

	for (int i = RDSX_MAX_FENCED_PEERS; i >= 0; i--) {
		peer = numbered_peer(i);
		CHECK_EQ(rdsx_fence_peer(fd, &peer), i ? 0 : -ENOSPC);
	}
	CHECK_ERRNO(getsockopt(fd, SOL_RDS, RDSX_FENCED_PEERS, listed, &len), ENOSPC);
	CHECK_EQ(len, 16 * RDSX_MAX_FENCED_PEERS);
	CHECK_EQ(rdsx_fenced_peers(fd, listed, 2), RDSX_MAX_FENCED_PEERS);
	peer = numbered_peer(2);
	CHECK(rdsx_addr_equal(&listed[1], &peer));
	for (int i = 1; i <= RDSX_MAX_FENCED_PEERS; i++) {
		peer = numbered_peer(i);
		CHECK_EQ(rdsx_unfence_peer(fd, &peer), 0);
	}
	CHECK_EQ(rdsx_fenced_peers(fd, NULL, 0), 0);
	close(fd);
}
