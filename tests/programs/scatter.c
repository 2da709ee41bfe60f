// SPDX-License-Identifier: GPL-2.0-only
/* scatter LOCAL FIRST COUNT: sends a byte to each of COUNT IPv4 addresses, and stays. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "testlib.h"

int main(int argc, char **argv)
{
	struct addr to;
	int fd;

	CHECK_EQ(argc, 4);
	fd = rds_bound(addr_parse(argv[1], 0));
	to = addr_parse(argv[2], 9);
	for (int left = atoi(argv[3]); left; left--) {
		CHECK_SYS(send_to(fd, "x", 1, 0, to));
		to.in.sin_addr.s_addr = htonl(ntohl(to.in.sin_addr.s_addr) + 1);
	}
	puts("sent");
	fflush(stdout);
	return pause();
}
