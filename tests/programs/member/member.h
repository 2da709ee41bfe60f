/* SPDX-License-Identifier: GPL-2.0-only */
/* Cases of events, watching and fencing. The peer runs "member serve". */
#ifndef MEMBER_H
#define MEMBER_H

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <librdsx.h>

#include "testlib.h"

#define SERVER_PORT	4700
#define UNBOUND_PORT	4701
#define QUIET_MS	200	/* how long to wait for something that must not happen */

#define EVENT(name)	RDSX_EVENT_BIT(RDSX_EVENT_##name)

/*
 * The server echoes each datagram. If that brings a cookie it first WRITEs a counter there, and if
 * it is also HAMMER it goes on doing so, with a note each time, until a datagram is STOP.
 */
#define HAMMER		"hammer"
#define STOP		"stop"
/* The same with atomic adds, and with READs. The server ends if a READ finds SECRET. */
#define HAMMER_ADD	"hammer add"
#define HAMMER_READ	"hammer read"
#define SECRET		0x5ec2e7
/* In place of the echo, a child of the server sends a datagram, and is killed when it gets one. */
#define VICTIM		"victim"

/* @here has port 0. Nobody has the address @absent. */
extern struct rdsx_addr here, server, absent;

struct rdsx_addr with_port(struct rdsx_addr addr, uint16_t port);
int open_with_tos(unsigned int flags, uint8_t tos);
struct rdsx_msg expect_kind(int fd, uint32_t kind);
/* The next message must be @event, about the host @peer. */
struct rdsx_msg expect_event(int fd, int event, const struct rdsx_addr *peer);
void expect_quiet(int fd);
void round_trip(int fd);

#endif
