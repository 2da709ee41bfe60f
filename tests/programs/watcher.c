// SPDX-License-Identifier: GPL-2.0-only
/*
 * watcher LOCAL PEER PORT
 *
 * Prints the peer events of a socket, and "sent" after its datagrams: one at the
 * start, and three more for each SIGUSR1.
 */
#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "testlib.h"

static const char *const names[] = {
	[RDSX_EVENT_PEER_UP] = "up",
	[RDSX_EVENT_PEER_DOWN] = "down",
	[RDSX_EVENT_PEER_RESTARTED] = "restarted",
	[RDSX_EVENT_SENDS_FAILED] = "failed",
};

static void print_event(const struct rdsx_peer_event *event, struct addr peer)
{
	CHECK(event->event < ARRAY_SIZE(names) && names[event->event]);
	CHECK(!memcmp(event->addr + 12, &peer.in.sin_addr, sizeof(peer.in.sin_addr)));
	CHECK_EQ(ntohs(event->port), event->count ? addr_port(peer) : 0);
	if (event->count)
		printf("%s:%u+%u\n", names[event->event], event->first, event->count);
	else
		puts(names[event->event]);
}

int main(int argc, char **argv)
{
	struct addr peer;
	sigset_t more;
	int fd, due = 1;

	CHECK_EQ(argc, 4);
	setvbuf(stdout, NULL, _IOLBF, 0);
	sigemptyset(&more);
	sigaddset(&more, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &more, NULL));
	CHECK_ERRNO(setsockopt(rds_socket(), SOL_RDS, RDSX_PEER_EVENTS, &due, sizeof(due)),
		    ENOTCONN);
	fd = rds_bound(addr_parse(argv[1], 0));
	peer = addr_parse(argv[2], atoi(argv[3]));
	sock_set_int(fd, SOL_RDS, RDSX_PEER_EVENTS, 1);

	for (;; due = sigtimedwait(&more, NULL, &(struct timespec){}) > 0 ? 3 : 0) {
		struct arrival arrival;

		for (int i = 0; i < due; i++)
			CHECK_SYS(send_to(fd, "x", 1, 0, peer));
		if (due)
			puts("sent");
		if (!sock_poll(fd, POLLIN, 50))
			continue;
		arrival = receive_with_cmsg(fd, NULL, 0);
		CHECK(!arrival.len && !arrival.from.len);
		CHECK_EQ(arrival.cmsg_type, RDSX_CMSG_PEER_EVENT);
		print_event(&arrival.event, peer);
	}
}
