// SPDX-License-Identifier: GPL-2.0-only
/*
 * bad_key LOCAL PEER [iwarp]: WRITEs with a cookie that the peer never gave, sees it refused, and
 * stays. An iWARP adapter may end the QP without saying why, which leaves the WRITE dropped.
 */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "testlib.h"

#define PORT	7400
#define COOKIE	0x7fff01

int main(int argc, char **argv)
{
	static char data[64];
	struct arrival arrival;
	int fd;

	CHECK(argc == 3 || argc == 4);
	fd = rds_bound(addr_parse(argv[1], PORT));
	CHECK_SYS(send_with_rdma(fd, "x", 1, addr_parse(argv[2], PORT), true, COOKIE, data,
				 sizeof(data), 1));
	CHECK(sock_poll(fd, POLLIN, DEADLINE_MS));
	arrival = receive_with_cmsg(fd, data, sizeof(data));
	CHECK_EQ(arrival.cmsg_type, RDS_CMSG_RDMA_STATUS);
	if (argc == 3 || arrival.status.status != RDS_RDMA_DROPPED)
		CHECK_EQ(arrival.status.status, RDS_RDMA_REMOTE_ERROR);
	puts("refused");
	fflush(stdout);
	return pause();
}
