/* SPDX-License-Identifier: GPL-2.0-only */
/* Cases of librdsx's calls for the socket interface, and the server that they talk to. */
#ifndef TYPED_H
#define TYPED_H

#include <string.h>
#include <unistd.h>

#include <librdsx.h>

#include "testlib.h"

#define SERVER_PORT	4600
#define SINK_PORT	4601	/* a socket of the server's that is soon congested */
#define REGION_BYTES	8192
#define SERVER_SEED	1
#define ECHO_BYTES	65536
#define TRY_BYTES	5000

/*
 * The server has one region. It serves these requests, and echoes any other datagram: after a
 * WRITE of SERVER_SEED's pattern, if the datagram brings a cookie.
 */
#define LEND		"lend"	/* fills the region with that pattern, and sends its cookie */
#define DUMP		"dump"	/* sends what the region holds */
#define DRAIN		"drain"	/* ends the sink's congestion, and sends nothing */
/* An operation on the region whose cookie they bring, with an empty note; then a struct outcome. */
#define TRY_READ	"try read"
#define TRY_WRITE	"try write"
#define TRY_ADD		"try add"

struct outcome {
	int code;		/* the status */
	char bytes[TRY_BYTES];	/* what was read */
};

/* @here has port 0. */
extern struct rdsx_addr here, server, server_sink;

void serve(void);

int open_at(const struct rdsx_addr *local, unsigned int flags);
/* The next message, which must be of @kind. */
struct rdsx_msg expect(int fd, uint32_t kind, void *buf, size_t size);
void expect_status(int fd, uint64_t token, int code);
/* A datagram from the server that holds just @text. Returns its cookie. */
uint64_t expect_text(int fd, const char *text);
/* The server echoes a datagram, and nothing else comes. */
void round_trip(int fd);
/* The cookie of the server's region. */
uint64_t borrow(int fd);
/* Fetches the server's region in a datagram. */
void dump(int fd, uint64_t cookie, void *into);
/* The answer to a TRY_ request. */
const struct outcome *expect_outcome(int fd);
/* The same, for one that the region's access flags forbid. */
void expect_refusal(int fd);

#endif
