// SPDX-License-Identifier: GPL-2.0-only
/*
 * Traffic that must not notice a fault. Either end exits with status 1 on a datagram that is lost,
 * repeated, late or wrong, on an operation that fails, and on a peer that is reported down.
 *
 *   failover serve LOCAL SOCKETS
 *   failover ask LOCAL PEER LOAD,... PACE_MS
 *
 * Each LOAD has a socket: echo, once, lasting, atomic, ring or service. Each time that all of them
 * have moved on, a line says how often, and the longest time in milliseconds that one had no reply.
 * SIGUSR1 sets that to 0. SIGTERM makes the client wait for its replies and exit.
 */
#include <stdlib.h>
#include <string.h>

#include "failover.h"

uint32_t block_len(const struct header *header)
{
	static const uint32_t lens[] = { 8, 1500, BLOCK_BYTES, 64, 8192, 4104, 512 };

	return lens[header->number % ARRAY_SIZE(lens)];
}

static uint64_t block_word(const struct header *header, uint32_t at)
{
	return ((uint64_t)header->client << 32 | header->number) * 0x9e3779b97f4a7c15 + at;
}

void block_fill(uint8_t *block, const struct header *header)
{
	for (uint32_t at = 0, len = block_len(header); at < len; at += 8) {
		uint64_t word = block_word(header, at);

		memcpy(block + at, &word, len - at < 8 ? len - at : 8);
	}
}

void block_check(const uint8_t *block, const struct header *header)
{
	uint8_t wanted[BLOCK_BYTES];

	block_fill(wanted, header);
	if (memcmp(block, wanted, block_len(header)))
		FAIL("block %u of kind %u is wrong", header->number, header->kind);
}

/* The in-tree module has no events. */
int open_watching(const char *host, uint16_t port, bool watch)
{
	struct rdsx_addr addr;
	int fd, on = watch;

	TRY(rdsx_addr_parse(host, port, &addr));
	fd = TRY(rdsx_open(&addr, 0));
	if (setsockopt(fd, SOL_RDS, RDSX_PEER_EVENTS, &on, sizeof(on)))
		CHECK_EQ(errno, ENOPROTOOPT);
	return fd;
}

void check_event(const struct rdsx_msg *msg)
{
	char peer[RDSX_ADDR_STRLEN];

	rdsx_addr_format(&msg->peer, peer);
	if (msg->event.event != RDSX_EVENT_PEER_UP &&
	    (msg->event.event != RDSX_EVENT_PEER_RESTARTED || strcmp(peer, SERVICE_HOST)))
		FAIL("%s: %s", peer, rdsx_event_name(msg->event.event));
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "serve"))
		return serve(argv[2], atoi(argv[3]));
	if (argc == 6 && !strcmp(argv[1], "ask"))
		return ask(argv[2], argv[3], argv[4], atoi(argv[5]));
	FAIL("usage: failover serve LOCAL SOCKETS | ask LOCAL PEER LOAD,... PACE_MS");
}
