// SPDX-License-Identifier: GPL-2.0-only
/* The two ends of a single operation, for a test that passes the cookie between them itself. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "testlib.h"

#define SEED	7

static void *pages(const char *count, size_t *len)
{
	void *buf;

	*len = atoi(count) * getpagesize();
	buf = aligned_alloc(getpagesize(), *len);
	CHECK(buf);
	return buf;
}

/* Passes the cookie to each address among the arguments from @first on. */
static void pass_on(int fd, uint64_t cookie, int first, int count)
{
	for (int i = first; i < first + count; i++)
		CHECK_SYS(send_with_cmsg(fd, "", 0, addr_parse(case_arg(i), 9), RDS_CMSG_RDMA_DEST,
					 &cookie, sizeof(cookie)));
}

/*
 * lend LOCAL PAGES COUNT PEER...
 * Prints the cookie of a new region, and passes it to COUNT peers. Then waits for a signal:
 * SIGUSR1 frees the region with RDS_RDMA_INVALIDATE, and SIGUSR2 frees it and, once its key is
 * dead, closes the socket. After either the buffer is put to other use.
 */
CASE(lend)
{
	struct rds_free_mr_args region = {};
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	size_t len;
	void *buf = pages(case_arg(1), &len);
	struct rds_get_mr_args args = { { (uintptr_t)buf, len }, (uintptr_t)&region.cookie, 0 };
	sigset_t release;

	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	sigaddset(&release, SIGUSR2);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &release, NULL));
	pattern_fill(buf, len, SEED);
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)));
	pass_on(fd, region.cookie, 3, atoi(case_arg(2)));
	printf("cookie=%llu\nlent\n", (unsigned long long)region.cookie);
	if (CHECK_SYS(sigwaitinfo(&release, NULL)) == SIGUSR1)
		region.flags = RDS_RDMA_INVALIDATE;
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_FREE_MR, &region, sizeof(region)));
	if (!region.flags) {
		sleep_ms(300);
		CHECK_SYS(close(fd));
	}
	pattern_fill(buf, len, SEED + 1);
}

/*
 * map LOCAL PEER
 * Offers a page to the peer with RDS_CMSG_RDMA_MAP, and closes the socket.
 */
CASE(map)
{
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	size_t len;
	void *buf = pages("1", &len);
	struct rds_get_mr_args args = { .vec = { (uintptr_t)buf, len } };

	CHECK_SYS(send_with_cmsg(fd, "", 0, addr_parse(case_arg(1), 9), RDS_CMSG_RDMA_MAP, &args,
				 sizeof(args)));
	CHECK_SYS(close(fd));
}

static int await_status(int fd)
{
	struct arrival arrival;

	puts("queued");
	CHECK_EQ(sock_poll(fd, POLLIN, 3 * DEADLINE_MS), POLLIN);
	arrival = receive_with_cmsg(fd, NULL, 0);
	CHECK_EQ(arrival.cmsg_type, RDS_CMSG_RDMA_STATUS);
	printf("status=%d\n", arrival.status.status);
	return arrival.status.status;
}

/*
 * add LOCAL PEER PORT COOKIE
 * Sends a datagram, and then adds 1 to the region's first word. Prints "queued", the status,
 * and after a success how much had been added before.
 */
CASE(add)
{
	struct addr to = addr_parse(case_arg(1), atoi(case_arg(2)));
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	uint64_t first, old;
	struct rds_atomic_args args = {
		.cookie = strtoull(case_arg(3), NULL, 10), .local_addr = (uintptr_t)&old,
		.fadd.add = 1, .flags = RDS_RDMA_NOTIFY_ME,
	};

	pattern_fill(&first, sizeof(first), SEED);
	CHECK_SYS(send_to(fd, "x", 1, 0, to));
	CHECK_SYS(send_with_cmsg(fd, "", 0, to, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args)));
	if (!await_status(fd))
		printf("before=%llu\n", (unsigned long long)(old - first));
}

/*
 * read LOCAL PEER PORT COOKIE PAGES [TOS]
 * Prints "queued", and then the status. After a success the data must be the lender's.
 */
CASE(read)
{
	struct addr to = addr_parse(case_arg(1), atoi(case_arg(2)));
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	size_t len;
	void *buf = pages(case_arg(4), &len);
	uint8_t tos = 0;

	if (case_arg_count() > 5)
		tos = atoi(case_arg(5));
	CHECK_SYS(ioctl(fd, SIOCRDSSETTOS, &tos));
	CHECK_SYS(send_with_rdma(fd, "", 0, to, false, strtoull(case_arg(3), NULL, 10), buf, len,
				 0));
	CHECK(await_status(fd) || pattern_matches(buf, len, SEED));
}

/*
 * write LOCAL PEER PORT COOKIE
 * WRITEs a page. Prints "queued", and then the status.
 */
CASE(write)
{
	struct addr to = addr_parse(case_arg(1), atoi(case_arg(2)));
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	size_t len;
	void *buf = pages("1", &len);

	pattern_fill(buf, len, SEED);
	CHECK_SYS(send_with_rdma(fd, "", 0, to, true, strtoull(case_arg(3), NULL, 10), buf, len,
				 0));
	await_status(fd);
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
