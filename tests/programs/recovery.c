// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stopwatch behind "make bench": recovery CASE LOCAL PEER [ARG...]
 *
 * A time is printed in milliseconds. Traffic is pings, which the peer's kernel answers.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "testlib.h"

static char memory[4096];
static struct addr peer;
static int fd;

static void ping(void)
{
	CHECK_SYS(send_to(fd, "", 0, 0, peer));
}

static void await(bool (*wanted)(const struct arrival *arrival))
{
	struct arrival arrival;

	do {
		CHECK(sock_poll(fd, POLLIN, DEADLINE_MS));
		arrival = receive_with_cmsg(fd, NULL, 0);
	} while (arrival.len < 0 || !wanted(&arrival));
}

static bool is_pong(const struct arrival *arrival)
{
	return arrival->from.len;
}

static bool is_peer_down(const struct arrival *arrival)
{
	return arrival->cmsg_type == RDSX_CMSG_PEER_EVENT &&
	       arrival->event.event == RDSX_EVENT_PEER_DOWN;
}

static void connect_to_peer(void)
{
	fd = rds_bound(addr_parse(case_arg(0), 0));
	peer = addr_parse(case_arg(1), 0);
	ping();
	await(is_pong);
}

static void print_time_until(bool (*wanted)(const struct arrival *arrival), long long start)
{
	await(wanted);
	printf("%lld\n", now_ms() - start);
}

/* A WRITE with a bad key breaks the QP of either module, and the ping waits behind it. */
CASE(broken_qp)
{
	long long start;

	connect_to_peer();
	start = now_ms();
	CHECK_SYS(send_with_rdma(fd, "", 0, addr_with_port(peer, 9), true, 0x54321, memory, 8, 0));
	ping();
	print_time_until(is_pong, start);
}

/* Prints "connected", and no time. Pings at SIGUSR1, and ends when that is answered. */
CASE(ping_later)
{
	sigset_t release;

	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &release, NULL));
	connect_to_peer();
	puts("connected");
	CHECK_SYS(sigwaitinfo(&release, NULL));
	ping();
	CHECK(sock_poll(fd, POLLIN, -1));
	await(is_pong);
}

/* Prints "watching", and no time, and ends when the peer is reported down. Nothing is sent. */
CASE(silent_peer)
{
	connect_to_peer();
	sock_set_int(fd, SOL_RDS, RDSX_PEER_EVENTS, 1);
	puts("watching");
	fflush(stdout);
	await(is_peer_down);
}

/* Prints "holding" and stops, with a region that it never frees. */
CASE(hold_region)
{
	struct rds_get_mr_args map = { .vec = { (uintptr_t)memory, sizeof(memory) } };

	connect_to_peer();
	CHECK_SYS(send_with_cmsg(fd, "", 0, addr_with_port(peer, 9), RDS_CMSG_RDMA_MAP, &map,
				 sizeof(map)));
	puts("holding");
	fflush(stdout);
	raise(SIGSTOP);
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
