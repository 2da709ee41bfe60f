/* SPDX-License-Identifier: GPL-2.0-only */
/* What the RDMA cases share. See main.c for usage. */
#ifndef CASES_H
#define CASES_H

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testlib.h"

/*
 * RDMA_CASE(name, routes) defines a case. tests/system/test_rdma.py reads the
 * routes from the source, and runs the cases of one file in one program.
 *
 *   RXE, SIW   the peer is on the other guest, over that fabric. RXE stands for softib too
 *   FABRICS    all of these
 *   IPV6       once more over IPv6, on each fabric
 *   OWN        both ends on this guest's address
 *   INTREE     between rdsx and the in-tree module, once from each side
 *   TO_INTREE  the same, only from rdsx
 *   TO_RELEASE the peer has the last release
 *   TIMED      as OWN, in a guest whose clock counts instructions
 */
#define RDMA_CASE(id, ...) CASE(id)

#define PAGE		4096UL
#define MIB		(1024 * 1024UL)
#define BLOCK		(2 * PAGE)
#define MAX_RANGES	1024
#define QUIET_MS	50	/* how long to watch for something that must not happen */

#define OP_READ		0
#define OP_WRITE	RDS_RDMA_READWRITE

/* An addition of Oracle's kernels, which linux/rds.h lacks. */
#define RDS_CMSG_ASYNC_SEND	10
#define RDS_SEND_NOTIFY_ME	0x100

struct async_send {
	uint64_t user_token;
	uint64_t flags;
};

/* The two ends under test, the same guests by other addresses, and an unused address. */
extern struct addr here, there, other_here, other_there, absent;
extern bool iwarp;

/* How many pages one fast registration of the adapter holds. */
extern unsigned long max_pages;

/* A MiB, if a region can be that large. */
#define LARGE	(max_pages * PAGE < MIB ? max_pages * PAGE : MIB)

/* message.c: buffers, and the calls of one socket. */

struct buffer {
	unsigned char *data;
	size_t len;
};

/* Starts @offset bytes into a page, holds the pattern of @seed, and has guard bytes around it. */
struct buffer buffer_new(size_t len, size_t offset, unsigned int seed);
/* It must hold the pattern of @seed, and its guard bytes must be intact. */
void buffer_check(struct buffer buf, unsigned int seed);
void buffer_free(struct buffer buf);
struct rds_iovec range_of(struct buffer buf);

/* A socket, and the one that it talks to. */
struct channel {
	int fd, peer_fd;
	struct addr addr, peer;
};

struct cmsgs {
	size_t len;
	union {
		char bytes[512];
		size_t align;
	};
};

/* A datagram is a "note" of eight bytes that holds a number, or is empty. */
#define EMPTY	0

void cmsgs_add(struct cmsgs *cmsgs, int type, const void *data, size_t len);
/* These return 0, or -1 with errno. They do not wait for room. */
int send_iov(struct channel ch, struct iovec iov, struct cmsgs *cmsgs);
int send_cmsgs(struct channel ch, uint64_t note, struct cmsgs *cmsgs);
int send_cmsg(struct channel ch, uint64_t note, int type, const void *data, size_t len);
int send_op(struct channel ch, uint64_t note, struct rds_rdma_args op);
void send_note(struct channel ch, uint64_t note);

/* A status, or a datagram with the cookie that it carried. */
struct event {
	bool is_status;
	uint64_t number;	/* the token or the note */
	int status;
	uint64_t cookie;
};

struct event next_event(struct channel ch);
/* The next event must be this note. Returns its cookie, or 0. */
uint64_t expect_note(struct channel ch, uint64_t note);
/* The next event must be a status with this token. Returns the status. */
int expect_status(struct channel ch, uint64_t token);
void expect_nothing(struct channel ch);
/* With SO_LINGER 0, which gives up what has not been sent. */
void close_abruptly(struct channel ch);

enum method { BY_GET_MR, BY_GET_MR_FOR_DEST, BY_MAP, NR_METHODS };

#define OFFER_NOTE	0x0ffe4

/* Registers memory, and returns 0 or -1 with errno. BY_MAP sends OFFER_NOTE. */
int try_register(struct channel ch, enum method how, struct rds_iovec range, uint64_t flags,
		 uint64_t *cookie);
uint64_t get_mr(struct channel ch, struct buffer buf, uint64_t flags);
int free_mr(struct channel ch, uint64_t cookie, uint64_t flags);

/* An operation on one local range, which asks for a status. */
struct rds_rdma_args op_on(uint64_t cookie, const struct rds_iovec *range, uint64_t flags,
			   uint64_t token);

#define TRANSFER_NOTE	0x7a45f

/*
 * Writes the pattern of @seed, or reads and checks it, with TRANSFER_NOTE
 * behind. Returns the status.
 */
int transfer(struct channel ch, uint64_t cookie, uint64_t flags, int64_t offset, size_t len,
	     unsigned int seed);
/* An iWARP adapter may end the connection without saying which operation it refused. */
bool is_refusal(int status);
#define CHECK_REFUSAL(status) do {						\
	int status_ = (status);							\
										\
	if (!is_refusal(status_))						\
		FAIL("status %d is no refusal", status_);			\
} while (0)

/* state.c: what the module shows, and the means to disturb it. */

#define INVALIDATE_TIMEOUT	"/proc/sys/net/rds/ib/mr_invalidate_timeout_ms"
#define REGISTER_TIMEOUT	"/proc/sys/net/rds/ib/mr_register_timeout_ms"
#define CLOSE_LINGER		"/proc/sys/net/rds/close_linger_ms"
#define CONNECT_TIMEOUT		"/proc/sys/net/rds/connect_timeout_ms"
#define HEARTBEAT_TIMEOUT	"/proc/sys/net/rds/heartbeat_timeout_ms"
#define FLOWS			"/proc/sys/net/rds/flows"
#define MR_MODE			"/proc/sys/net/rds/ib/mr_mode"
#define MR_GRACE		"/proc/sys/net/rds/ib/mr_grace_ms"
#define MR_MAX			"/proc/sys/net/rds/ib/mr_max"
#define HOLD_US			"/sys/kernel/debug/rdsx/test/hold_invalidation_us"

/* Returns a static buffer. */
const char *file_read(const char *path);
/* Returns 0, or -1 with errno if the kernel refuses the text. */
int file_write(const char *path, const char *text);
/* The settings above are put back after each case. */
void set_number(const char *path, unsigned long value);
void settings_save(void);
void settings_restore(void);

/* A figure of the adapter's line in debugfs. */
long pool(const char *key);
/* Whether no region is registered and no page is pinned. */
bool pool_is_idle(void);
/* VmPin of a process, in pages. */
long charged_pages(pid_t pid);

/* counted() is how far a counter has risen since counters_mark(). */
void counters_mark(void);
long counted(const char *name);

/* Whether the strict adapter is on, which gives every mapping a bounce buffer. */
bool dma_bounces(void);

void break_links(void);
bool link_is_up(void);
/* Puts all sockets on one flow, until the end of the case. Call it before opening any. */
void use_one_flow(void);
/* Waits until the peer of @ch has had all that was sent, so that a link takes registrations. */
void await_idle_link(struct channel ch);
/*
 * Loses all that this guest sends to "there", which must be IPv4, or stops doing so. On
 * InfiniBand that is all of the default partition.
 */
void path_cut(void);
void path_mend(void);

/* peer.c: sockets and buffers of another process, on the address "there". */

int peer_serve(void);
/* A channel whose connection is up. */
struct channel channel_open(void);
/* The same, for each of @count. */
void channels_open(struct channel *chs, int count);
/* The same, on the flow of @ch. */
struct channel channel_beside(struct channel ch);
/* The same between other_here and other_there, and so on another connection. */
struct channel other_channel_open(void);
/* A channel with no socket at the other end. */
struct channel channel_to(struct addr from, struct addr to);
/* Passes a note each way. Nothing else may be on its way to either socket. */
void channel_sync(struct channel ch);

void peer_close(struct channel ch);
void peer_send_note(struct channel ch, uint64_t note);
uint64_t peer_expect_note(struct channel ch, uint64_t note);
void peer_expect_nothing(struct channel ch);
void peer_break_links(void);
void peer_path_cut(void);
void peer_path_mend(void);

/* Registers a buffer and passes its cookie to the peer. Returns the cookie. */
uint64_t offer(struct channel ch, enum method how, struct buffer buf, uint64_t flags);
/* transfer() by the peer. If it succeeds, its note is received here. */
int peer_transfer(struct channel ch, uint64_t cookie, uint64_t flags, int64_t offset, size_t len,
		  unsigned int seed);
/* The peer must be able to write all of the buffer, and to read it back. */
void check_usable(struct channel ch, uint64_t cookie, struct buffer buf, unsigned int seed);
/* The peer's operation must be refused, and its note must not arrive. */
void check_refused(struct channel ch, uint64_t cookie, uint64_t flags, int64_t offset, size_t len);

/* A buffer of the peer, which it has mapped and offered. */
struct remote {
	struct buffer buf;
	uint64_t cookie;
};

struct remote peer_offer(struct channel ch, size_t len, size_t offset, unsigned int seed);
struct remote peer_offer_once(struct channel ch, size_t len, unsigned int seed);
void peer_check(struct remote remote, unsigned int seed);
/* After a silent WRITE, where DMA bounces, only freeing the region shows its bytes to the CPU. */
void peer_free_and_check(struct channel ch, struct remote region, unsigned int seed);
/* Frees the region with RDS_RDMA_INVALIDATE, and the buffer. */
void peer_withdraw(struct channel ch, struct remote remote);

#endif /* CASES_H */
