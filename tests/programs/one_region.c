// SPDX-License-Identifier: GPL-2.0-only
/* The two ends of a single READ, for a test that passes the cookie between them itself. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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

/*
 * lend LOCAL PAGES
 * Prints the cookie of a new region. On SIGUSR1, frees that with RDS_RDMA_INVALIDATE.
 */
CASE(lend)
{
	struct rds_free_mr_args region = { .flags = RDS_RDMA_INVALIDATE };
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	size_t len;
	void *buf = pages(case_arg(1), &len);
	struct rds_get_mr_args args = { { (uintptr_t)buf, len }, (uintptr_t)&region.cookie, 0 };
	sigset_t release;

	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &release, NULL));
	pattern_fill(buf, len, SEED);
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)));
	printf("cookie=%llu\nlent\n", (unsigned long long)region.cookie);
	CHECK_SYS(sigwaitinfo(&release, NULL));
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_FREE_MR, &region, sizeof(region)));
}

/*
 * read LOCAL PEER PORT COOKIE PAGES
 * Prints "queued", and then the status. After a success the data must be the lender's.
 */
CASE(read)
{
	struct addr to = addr_parse(case_arg(1), atoi(case_arg(2)));
	int fd = rds_bound(addr_parse(case_arg(0), 0));
	size_t len;
	void *buf = pages(case_arg(4), &len);
	struct arrival arrival;

	CHECK_SYS(send_with_rdma(fd, "", 0, to, false, strtoull(case_arg(3), NULL, 10), buf, len,
				 0));
	puts("queued");
	CHECK_EQ(sock_poll(fd, POLLIN, 3 * DEADLINE_MS), POLLIN);
	arrival = receive_with_cmsg(fd, NULL, 0);
	CHECK_EQ(arrival.cmsg_type, RDS_CMSG_RDMA_STATUS);
	CHECK(arrival.status.status || pattern_matches(buf, len, SEED));
	printf("status=%d\n", arrival.status.status);
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
