// SPDX-License-Identifier: GPL-2.0-only
/* Many peers, sockets and regions. A peer is one of consecutive IPv4 addresses, at one TOS. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "testlib.h"

#define TOS_VALUES	256
/* How many of the measured operation follow, where that does not depend on the size. */
#define REPEATS		200

static int *sockets(int count)
{
	struct rlimit files = { count + 100, count + 100 };
	int *fds = calloc(count + 1, sizeof(*fds));

	CHECK(fds);
	CHECK_SYS(setrlimit(RLIMIT_NOFILE, &files));
	return fds;
}

static struct addr nth_address(const char *first, int nth, uint16_t port)
{
	struct addr addr = addr_parse(first, port);

	addr.in.sin_addr.s_addr = htonl(ntohl(addr.in.sin_addr.s_addr) + nth);
	return addr;
}

static int peer_socket(const char *first, int nth)
{
	int fd = rds_bound(nth_address(first, nth / TOS_VALUES, 0));
	uint8_t tos = nth % TOS_VALUES;

	CHECK_SYS(ioctl(fd, SIOCRDSSETTOS, &tos));
	sock_set_timeout(fd, SO_RCVTIMEO, 10 * DEADLINE_MS);
	return fd;
}

/* Pings @server from all at once, and returns the milliseconds until the last answer. */
static long long ping_all(const int *fds, int count, struct addr server)
{
	long long start = now_ms();

	for (int i = 0; i < count; i++)
		CHECK_SYS(send_to(fds[i], "", 0, 0, server));
	for (int i = 0; i < count; i++)
		CHECK_SYS(recv(fds[i], NULL, 0, 0));
	return now_ms() - start;
}

/* Breaks every link of the address of @fd. */
static void reset_links(int fd)
{
	struct rdsx_conn_reset all = { .src = sock_name(fd).in.sin_addr.s_addr };

	CHECK_SYS(setsockopt(fd, SOL_RDS, SO_RDS_TRANSPORT, &all, sizeof(all)));
}

/* Prints @word, and waits for SIGUSR1. */
static void hold(const char *word)
{
	sigset_t release;

	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &release, NULL));
	puts(word);
	CHECK_SYS(sigwaitinfo(&release, NULL));
}

static int *connect_all(int count)
{
	int *fds = sockets(count);

	for (int i = 0; i < count; i++)
		fds[i] = peer_socket(case_arg(0), i);
	printf("made_ms=%lld\n", ping_all(fds, count, addr_parse(case_arg(1), 0)));
	return fds;
}

/* ping FIRST SERVER COUNT: COUNT peers ping the server, and close their sockets. */
CASE(ping)
{
	connect_all(atoi(case_arg(2)));
}

/* watch FIRST SERVER COUNT: the same, but one socket stays, and watches its peers. */
CASE(watch)
{
	sock_set_int(connect_all(atoi(case_arg(2)))[0], SOL_RDS, RDSX_PEER_EVENTS, 1);
	hold("watching");
}

/* storm FIRST SERVER COUNT: the same, and then all links break at once and are needed again. */
CASE(storm)
{
	int count = atoi(case_arg(2)), *fds = connect_all(count);
	long long start;

	hold("made");
	start = now_ms();
	for (int i = 0; i < count; i += TOS_VALUES)
		reset_links(fds[i]);
	ping_all(fds, count, addr_parse(case_arg(1), 0));
	printf("back_ms=%lld\n", now_ms() - start);
}

/* visit FIRST SERVER COUNT: peers ping the server and leave, an address at a time. */
CASE(visit)
{
	int count = atoi(case_arg(2)), fds[TOS_VALUES];
	long long ms = 0;

	for (int first = 0; first < count; first += TOS_VALUES) {
		for (int i = 0; i < TOS_VALUES; i++)
			fds[i] = peer_socket(case_arg(0), first + i);
		ms = ping_all(fds, TOS_VALUES, addr_parse(case_arg(1), 0));
		if (!first)
			printf("first_ms=%lld\n", ms);
		/* For the last acks. */
		sleep_ms(100);
		reset_links(fds[0]);
		for (int i = 0; i < TOS_VALUES; i++)
			CHECK_SYS(close(fds[i]));
	}
	printf("last_ms=%lld\n", ms);
}

/* The cases below set up, hold at "ready", do what is measured, and hold at "done". */

static int *queue_for_the_absent(int count, struct addr to)
{
	int *fds = sockets(count);

	for (int i = 0; i < count; i++) {
		fds[i] = rds_bound(addr_parse(case_arg(0), 0));
		CHECK_SYS(send_to(fds[i], "x", 1, 0, to));
	}
	hold("ready");
	return fds;
}

/* close LOCAL ABSENT COUNT: closes COUNT sockets, each with a datagram for that peer. */
CASE(close)
{
	int count = atoi(case_arg(2));
	int *fds = queue_for_the_absent(count, addr_parse(case_arg(1), 9));

	for (int i = 0; i < count; i++)
		CHECK_SYS(close(fds[i]));
	hold("done");
}

/* cancel LOCAL ABSENT COUNT: the same sockets cancel their datagrams. */
CASE(cancel)
{
	struct addr to = addr_parse(case_arg(1), 9);
	int count = atoi(case_arg(2)), *fds = queue_for_the_absent(count, to);

	for (int i = 0; i < count; i++)
		CHECK_SYS(setsockopt(fds[i], SOL_RDS, RDS_CANCEL_SENT_TO, &to.sa, to.len));
	hold("done");
}

static void register_page(int fd)
{
	static char page[4096] __attribute__((__aligned__(4096)));
	struct rds_get_mr_args args = { .vec = { (uintptr_t)page, sizeof(page) } };

	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)));
}

/* regions LOCAL - COUNT: closes sockets that have one region, while another has COUNT. */
CASE(regions)
{
	int other = rds_bound(addr_parse(case_arg(0), 0)), *fds = sockets(REPEATS);

	for (int i = atoi(case_arg(2)); i; i--)
		register_page(other);
	for (int i = 0; i < REPEATS; i++) {
		fds[i] = rds_bound(addr_parse(case_arg(0), 0));
		register_page(fds[i]);
	}
	hold("ready");
	for (int i = 0; i < REPEATS; i++)
		CHECK_SYS(close(fds[i]));
	hold("done");
}

/* congestion LOCAL - -: congests a port and clears it again, by local datagrams. */
CASE(congestion)
{
	static char bytes[4096];
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	struct addr self = sock_name(fd);
	uint64_t before = counter_read("cong_update_queued");

	sock_set_int(fd, SOL_SOCKET, SO_RCVBUF, sizeof(bytes) / 2);
	hold("ready");
	for (int i = 0; i < REPEATS; i++) {
		CHECK_SYS(send_to(fd, bytes, sizeof(bytes), 0, self));
		CHECK_SYS(recv(fd, bytes, sizeof(bytes), 0));
	}
	hold("done");
	CHECK(counter_read("cong_update_queued") > before);
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
