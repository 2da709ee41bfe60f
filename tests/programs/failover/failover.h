/* SPDX-License-Identifier: GPL-2.0-only */
/* What the client and the server of failover have in common. */
#ifndef FAILOVER_H
#define FAILOVER_H

#include <librdsx.h>
#include <pthread.h>

#include "testlib.h"

#define SERVICE_HOST	"192.0.2.200"	/* moves between nodes, which looks like a restart */
#define FIRST_PORT	4700
#define SOCKETS_MAX	16
#define DEPTH		4
#define BLOCK_BYTES	20000

/* What a request has the server do. */
enum kind {
	ECHO,
	WRITE_ONCE,
	READ_ONCE,
	WRITE_LASTING,
	READ_LASTING,
	ADD,
	ECHO_SERVICE,	/* to an address that moves between nodes, so that some are lost */
};

/* Starts each datagram. An echo has its block behind it. */
struct header {
	uint32_t client;	/* random */
	uint32_t number;
	uint32_t kind;
	uint32_t dropped;	/* in a reply: the atomic may or may not have run */
};

struct datagram {
	struct header header;
	uint8_t block[BLOCK_BYTES];
};

#define TRY(call)							\
	({								\
		int ret_ = (call);					\
									\
		if (ret_ < 0)						\
			FAIL("%s: %s", #call, strerror(-ret_));		\
		ret_;							\
	})

uint32_t block_len(const struct header *header);
void block_fill(uint8_t *block, const struct header *header);
void block_check(const uint8_t *block, const struct header *header);
int open_watching(const char *host, uint16_t port, bool watch);
void check_event(const struct rdsx_msg *msg);

int serve(const char *local, int sockets);
int ask(const char *local, const char *peer, char *loads, int pace_ms);

#endif
