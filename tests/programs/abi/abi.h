/* SPDX-License-Identifier: GPL-2.0-only */
/* What the cases of the socket interface share. See main.c for usage. */
#ifndef ABI_H
#define ABI_H

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "testlib.h"

/*
 * ABI_CASE(name, routes) defines a case. tests/system/test_socket.py reads the
 * routes from the source. The first four mean IPv4 and then IPv6:
 *
 *   LOOPBACK     both ends on the loopback address
 *   OWN          both ends on this guest's RDMA address
 *   REMOTE       the peer is on the other guest
 *   FABRICS      the same, on each fabric
 *   LINK_LOCAL   the peer is on the other guest, by link-local addresses
 *   IPV4, IPV6   with that family only
 *   RELOAD       then the module is reloaded: the case has had absent peers judged down
 */
#define ABI_CASE(id, ...) CASE(id)

/* Additions of Oracle's kernels, which linux/rds.h lacks. */
#define RDS_CONN_RESET		8
#define RDS6_CONN_RESET		11
#define SO_RDS_INQ		12
#define RDS_CMSG_INQ		12
#define RDS_INFO_CONN_PATHS	10020
#define RDS6_INFO_CONN_PATHS	10021

/* A case that needs a connection of its own takes a TOS that no other uses. */
enum {
	TOS_IOCTL = 4,
	TOS_CLOSE_CONNECTING = 8,
	TOS_SEQUENCE = 12,
	TOS_INFO = 16,
	TOS_EXPIRY = 20,
	TOS_PARKED = 24,
	TOS_DEAD_PEER = 28,
	TOS_LINGER = 32,
	TOS_LEFTOVERS = 36,
	TOS_CROWD_FIRST = 60,
	TOS_LIMIT_FIRST = 100,
};

/* The buffer limit, and the datagram size, of cases that fill a buffer. */
#define SMALL_LIMIT	4096
#define CHUNK		1024

/* How long to watch for something that must not happen. */
#define QUIET_MS	50

/* This end, the peer's end, and a port on an unused address of the subnet. */
extern struct addr here, there, absent;

/* Room for any datagram, and one byte more. */
extern unsigned char payload[MAX_DATAGRAM + 1];

/* main.c */

/* Gives the case a fresh allowance of time before it counts as hung. */
void watchdog_feed(void);

/* util.c */

/* One result of recvmsg(). The data is in payload[]. */
struct received {
	ssize_t len;
	struct addr from;
	struct msghdr msg;
	struct iovec iov;
	union {
		char control[256];
		size_t align;
	};
};

bool is_ipv6(void);
/* Parses whichever of the two is of the family under test. */
struct addr family_addr(const char *ipv4, const char *ipv6, int port);
struct addr addr_mapped(struct addr ipv4);
struct in6_addr addr_as_ipv6(struct addr addr);
int bind_to(int fd, struct addr addr);
int connect_to(int fd, struct addr addr);
int cancel_to(int fd, struct addr addr);
int set_tos(int fd, rds_tos_t tos);
/* Sets the limit of SO_SNDBUF or SO_RCVBUF, beyond the system's maximum too. */
void set_limit(int fd, int option, int bytes);
/* A pointer to a page that can be neither read nor written. */
void *bad_pointer(void);
bool all_zero(const void *buf, size_t len);
void drop_privileges(void);
long pages_pinned(void);
/* Sets a sysctl until this process exits. */
void sysctl_override(const char *name, long value);
int epoll_watch(int fd, unsigned int events);
/* Returns the events of the one watched socket, or 0 after @ms. */
unsigned int epoll_next(int epoll, int ms);

ssize_t try_send(int fd, struct addr to, size_t len, unsigned int seed);
void send_pattern(int fd, struct addr to, size_t len, unsigned int seed);
void wait_readable(int fd);
/* Calls recvmsg(), which must succeed within the deadline. */
void receive(int fd, int flags, struct received *got);
/* The next datagram must be this one. Returns its sender. */
struct addr expect_pattern(int fd, size_t len, unsigned int seed);
void expect_nothing(int fd);
/* The data of the @index-th cmsg, which must be of this kind and size. */
void *expect_cmsg(struct received *got, int index, int level, int type, size_t len);
/* Counts the records of an RDS6_INFO_*_MESSAGES list that have this local port. */
size_t messages_listed(int option, int port);
/* Counts the messages from a local port that are unsent or unacknowledged. */
size_t messages_pending(int port);
/* A socket whose send buffer is full of messages to the absent peer. */
int full_socket(void);

/* A blocking call on a thread of its own. */
struct waiter {
	pthread_t thread;
	atomic_int tid;
	atomic_bool done;
	long (*call)(struct waiter *waiter);
	int fd;
	struct addr to;
	unsigned int seed;
	long result;
	int error;
};

/* These return once the call is asleep. A send is of CHUNK bytes. */
void start_send(struct waiter *waiter, int fd, struct addr to, unsigned int seed);
void start_recv(struct waiter *waiter, int fd);
void start_call(struct waiter *waiter, int fd, long (*call)(struct waiter *waiter));
/* Waits for the call to end, and returns its result and errno. */
long waiter_finish(struct waiter *waiter);
/* Delivers a handled signal, with these sigaction() flags, to the thread. */
void waiter_signal(struct waiter *waiter, int flags);
void waiter_wait_asleep(struct waiter *waiter);

/* peer.c: sockets on the address "there", held by another process. */

struct peer {
	int fd;
	struct addr addr;
};

int peer_serve(void);
struct peer peer_open(void);
void peer_close(struct peer peer);
void peer_set_limit(struct peer peer, int option, int bytes);
void peer_set_option(struct peer peer, int option, int value);
void peer_disable_ping(void);
/* Sends @count datagrams to our socket @fd, with seeds from @seed up. */
void peer_send(struct peer peer, int fd, size_t len, unsigned int seed, unsigned int count);
/* Likewise from seed 0, but stops at congestion. Returns how many it sent. */
int peer_flood(struct peer peer, int fd, size_t len, unsigned int most);
/* Receives and checks as many. Returns the port that the last came from. */
int peer_expect(struct peer peer, size_t len, unsigned int seed, unsigned int count);
void peer_expect_nothing(struct peer peer);
/* peer_expect() in two halves, so that the case can send meanwhile. */
void peer_start_expect(struct peer peer, size_t len, unsigned int seed, unsigned int count);
int peer_finish(void);

#endif /* ABI_H */
