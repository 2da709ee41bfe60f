// SPDX-License-Identifier: GPL-2.0-only
/* Single ends of a stream of numbered datagrams, for when the other end comes and goes. */
#include <endian.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "numbered.h"

#define STREAM_BYTES	300

static uint64_t buf[NUMBERED_WORDS(MAX_DATAGRAM)];

/*
 * send LOCAL PEER PORT FIRST COUNT
 * Sends from number FIRST on, without end if COUNT is 0. Stays until killed.
 */
CASE(send)
{
	struct addr to = addr_parse(case_arg(1), atoi(case_arg(2)));
	uint32_t first = atoi(case_arg(3)), count = atoi(case_arg(4));
	int fd = rds_bound(addr_parse(case_arg(0), 0));

	for (uint32_t i = 0; !count || i < count; i++) {
		numbered_fill(buf, STREAM_BYTES, first + i, 0);
		CHECK_EQ(send_to(fd, buf, STREAM_BYTES, 0, to), STREAM_BYTES);
		/* Leave a slow guest time for its other work. */
		if (i % 16 == 15)
			sleep_ms(10);
	}
	puts("sent");
	pause();
}

/*
 * backlog LOCAL PEER PORT COUNT BYTES
 * Queues them all in one large send buffer. Stays until killed.
 */
CASE(backlog)
{
	struct addr to = addr_parse(case_arg(1), atoi(case_arg(2)));
	int count = atoi(case_arg(3)), bytes = atoi(case_arg(4));
	int fd = rds_bound(addr_parse(case_arg(0), 0));

	sock_set_int(fd, SOL_SOCKET, SO_SNDBUFFORCE, 2 * count * bytes);
	for (int i = 0; i < count; i++) {
		numbered_fill(buf, bytes, i, 0);
		CHECK_EQ(send_to(fd, buf, bytes, MSG_DONTWAIT, to), bytes);
	}
	puts("sent");
	pause();
}

static void receive(bool hold)
{
	uint32_t first = 0, count = atoi(case_arg(2));
	sigset_t release;
	int fd;

	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &release, NULL));
	fd = rds_bound(addr_parse(case_arg(0), atoi(case_arg(1))));
	sock_set_timeout(fd, SO_RCVTIMEO, 3 * DEADLINE_MS);
	printf("limit=%d\nbound\n", sock_get_int(fd, SOL_SOCKET, SO_RCVBUF) / 2);
	if (hold)
		CHECK_SYS(sigwaitinfo(&release, NULL));

	for (uint32_t i = 0; i < count; i++) {
		ssize_t len = CHECK_SYS(recv(fd, buf, MAX_DATAGRAM, 0));

		/* The checksum covers the length. */
		CHECK(len >= NUMBERED_HEADER);
		if (!i)
			first = numbered_number(buf);
		numbered_check(buf, len, len, first + i, 0);
	}
	printf("first=%u last=%u\n", first, first + count - 1);
}

/*
 * receive LOCAL PORT COUNT
 * Takes COUNT datagrams with consecutive numbers, wherever they start.
 */
CASE(receive)
{
	receive(false);
}

/* The same, but reads nothing until SIGUSR1. */
CASE(receive_later)
{
	receive(true);
}

/*
 * echo LOCAL PORT
 * Returns each datagram to its sender, or its cookie if it has one, until killed.
 */
CASE(echo)
{
	int fd = rds_bound(addr_parse(case_arg(0), atoi(case_arg(1))));

	sock_set_int(fd, SOL_SOCKET, SO_SNDBUFFORCE, 2 * MAX_DATAGRAM);
	puts("bound");
	for (;;) {
		uint64_t space[CMSG_SPACE(sizeof(uint64_t)) / sizeof(uint64_t)];
		struct iovec iov = { buf, MAX_DATAGRAM };
		struct addr from;
		struct msghdr msg = {
			.msg_name = &from.sa, .msg_namelen = sizeof(from.in6),
			.msg_iov = &iov, .msg_iovlen = 1,
			.msg_control = space, .msg_controllen = sizeof(space),
		};
		ssize_t len = CHECK_SYS(recvmsg(fd, &msg, 0));
		struct cmsghdr *cmsg = CMSG_FIRSTHDR(&msg);

		CHECK_EQ(msg.msg_flags & (MSG_TRUNC | MSG_CTRUNC), 0);
		if (cmsg) {
			CHECK_EQ(cmsg->cmsg_type, RDS_CMSG_RDMA_DEST);
			len = sizeof(*buf);
			memcpy(buf, CMSG_DATA(cmsg), len);
			*buf = htobe64(*buf);
		}
		from.len = msg.msg_namelen;
		CHECK_EQ(send_to(fd, buf, len, 0, from), len);
	}
}

/* Prints the number of datagrams on this node that are unsent or unacknowledged. */
CASE(unacknowledged)
{
	size_t unsent, sent;

	free(info_read(RDS_INFO_SEND_MESSAGES, sizeof(struct rds_info_message), &unsent));
	free(info_read(RDS_INFO_RETRANS_MESSAGES, sizeof(struct rds_info_message), &sent));
	printf("%zu\n", unsent + sent);
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
