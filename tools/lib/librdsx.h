/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Datagrams, RDMA, events and the shared ring of an AF_RDS socket: see librdsx(3).
 *
 * A function that returns int gives 0 or a negative errno, unless it says otherwise.
 */
#ifndef LIBRDSX_H
#define LIBRDSX_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <linux/rdsx.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Addresses */

/* An IPv4 or IPv6 address and a port. */
struct rdsx_addr {
	union {
		struct sockaddr sa;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	};
};

#define RDSX_ADDR_STRLEN	72

/* @host is numeric: "192.0.2.1", "2001:db8::1" or "fe80::1%ib0". Ports are in host order. */
int rdsx_addr_parse(const char *host, uint16_t port, struct rdsx_addr *addr);
/* Returns @text: "192.0.2.1:4000" or "[2001:db8::1]:4000", or for port 0 the host alone. */
const char *rdsx_addr_format(const struct rdsx_addr *addr, char text[RDSX_ADDR_STRLEN]);
uint16_t rdsx_addr_port(const struct rdsx_addr *addr);
bool rdsx_addr_equal(const struct rdsx_addr *a, const struct rdsx_addr *b);
bool rdsx_addr_same_host(const struct rdsx_addr *a, const struct rdsx_addr *b);

/* Flags. A call fails with -EINVAL if it is given one that is not its own. */

#define RDSX_WATCH_PEERS	0x01	/* open: receive events */
#define RDSX_WATCH_CONGESTION	0x02	/* open: receive congestion updates */
#define RDSX_DONTWAIT		0x04	/* sends and operations: fail rather than wait for room */
#define RDSX_UNSIGNALED		0x08	/* operations: no status on success */
#define RDSX_USE_ONCE		0x10	/* regions: freed when the note of an operation arrives */
#define RDSX_INVALIDATE		0x20	/* regions: the key dies as soon as it is freed */
#define RDSX_REPEATABLE		0x40	/* WRITEs: repeat after a broken link, not fail */
#define RDSX_READ_ONLY		0x100	/* regions: peers may only READ */
#define RDSX_WRITE_ONLY		0x200	/* regions: peers may only WRITE */

/* Sockets. These calls keep no state, so threads may share a socket. */

/* Returns a socket that is bound to @local, or a negative errno. End it with close(). */
int rdsx_open(const struct rdsx_addr *local, unsigned int flags);
int rdsx_local_addr(int fd, struct rdsx_addr *local);
/* These return bytes: of all unread datagrams, and the charge of all unacknowledged ones. */
int rdsx_unread_bytes(int fd);
int rdsx_unacked_bytes(int fd);

/* Sending. The datagram is copied, whole or not at all. */

int rdsx_send(int fd, const struct rdsx_addr *to, const void *buf, size_t len, unsigned int flags);
/* A status with @token follows, when the peer has acknowledged the datagram or it has failed. */
int rdsx_send_acked(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		    uint64_t token, unsigned int flags);
/* The datagram brings @cookie, of one of the socket's regions. */
int rdsx_send_cookie(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		     uint64_t cookie, unsigned int flags);

/* Regions */

int rdsx_register_region(int fd, void *region, size_t len, unsigned int flags, uint64_t *cookie);
/* Registers @region, and sends a datagram that brings its cookie. @cookie may be NULL. */
int rdsx_send_region(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		     void *region, size_t region_len, unsigned int flags, uint64_t *cookie);
int rdsx_free_region(int fd, uint64_t cookie, unsigned int flags);

/* Operations. The local memory is the adapter's until the status comes. */

/* What all operations take. A field that is added later is read only under a new flag. */
struct rdsx_op {
	uint64_t cookie;	/* of the peer's region */
	uint64_t offset;	/* in that region */
	uint64_t token;		/* comes back in the status */
	const void *note;	/* unless NULL, a datagram that the peer gets after the operation */
	size_t note_len;
	unsigned int flags;
};

int rdsx_read(int fd, const struct rdsx_addr *peer, void *into, size_t len,
	      const struct rdsx_op *op);
int rdsx_write(int fd, const struct rdsx_addr *peer, const void *from, size_t len,
	       const struct rdsx_op *op);
int rdsx_readv(int fd, const struct rdsx_addr *peer, const struct iovec *into, size_t count,
	       const struct rdsx_op *op);
int rdsx_writev(int fd, const struct rdsx_addr *peer, const struct iovec *from, size_t count,
		const struct rdsx_op *op);

/* The former value lands in @old. Both it and the remote word must be aligned to 8 bytes. */
int rdsx_fetch_add(int fd, const struct rdsx_addr *peer, uint64_t add, uint64_t *old,
		   const struct rdsx_op *op);
int rdsx_compare_swap(int fd, const struct rdsx_addr *peer, uint64_t compare, uint64_t swap,
		      uint64_t *old, const struct rdsx_op *op);
int rdsx_masked_fetch_add(int fd, const struct rdsx_addr *peer, uint64_t add,
			  uint64_t nocarry_mask, uint64_t *old, const struct rdsx_op *op);
int rdsx_masked_compare_swap(int fd, const struct rdsx_addr *peer, uint64_t compare,
			     uint64_t compare_mask, uint64_t swap, uint64_t swap_mask,
			     uint64_t *old, const struct rdsx_op *op);

/* Receiving */

/* Pass over a kind, or an event, that you do not know. */
#define RDSX_MSG_DATAGRAM	1
#define RDSX_MSG_STATUS		2
#define RDSX_MSG_CONGESTION	3
#define RDSX_MSG_EVENT		4

struct rdsx_datagram {
	size_t len;		/* the bytes in the buffer */
	size_t sent_len;	/* more than @len if the buffer was short */
	uint64_t cookie;	/* 0 if it brought none */
};

struct rdsx_status {
	uint64_t token;
	int code;		/* RDS_RDMA_SUCCESS, which is 0, or another RDS_RDMA_ status */
};

/* Its size never changes. What a kind does not use is zero. */
struct rdsx_msg {
	uint32_t kind;
	struct rdsx_addr peer;	/* a datagram's sender, or whom an event is about */
	union {
		struct rdsx_datagram datagram;
		struct rdsx_status status;
		uint64_t uncongested;	/* RDS_CONG_MONITOR_MASK() of each port to try again */
		struct rdsx_peer_event event;
		uint64_t reserved[12];
	};
};

/* Takes one message. A datagram's bytes go to @buf. A negative @timeout_ms is for ever. */
int rdsx_recv(int fd, void *buf, size_t size, struct rdsx_msg *msg, int timeout_ms);

/* Words for a log, such as "remote error" and "peer down". Never NULL. */
const char *rdsx_status_name(int code);
const char *rdsx_event_name(int event);

/* Membership. A peer's port is ignored. */

#define RDSX_EVENT_BIT(event)	(1U << (event))

/* Chooses the kinds of event, by RDSX_EVENT_BIT(). The module drops bits that it does not know. */
int rdsx_set_event_mask(int fd, uint32_t mask);
int rdsx_get_event_mask(int fd, uint32_t *mask);

/* Events give the peer's present state and each change. Nothing need be sent to it. */
int rdsx_watch_peer(int fd, const struct rdsx_addr *peer);
int rdsx_unwatch_peer(int fd, const struct rdsx_addr *peer);

/* For the whole network namespace, with CAP_NET_ADMIN. On success nothing more comes from @peer. */
int rdsx_fence_peer(int fd, const struct rdsx_addr *peer);
int rdsx_unfence_peer(int fd, const struct rdsx_addr *peer);
/* Stores up to @room fenced peers, and returns how many there are or a negative errno. */
int rdsx_fenced_peers(int fd, struct rdsx_addr *peers, size_t room);

/* The cookie of RDSX_EVENT_REGION_ENDED. */
static inline uint64_t rdsx_event_cookie(const struct rdsx_peer_event *event)
{
	return (uint64_t)event->count << 32 | event->first;
}

/* Reads the data of RDSX_EVENT_RAIL_DOWN or RDSX_EVENT_RAIL_UP. */
void rdsx_rail_addrs(const struct rdsx_rail_event *rail, struct rdsx_addr *local,
		     struct rdsx_addr *peer);

/* The shared ring. One thread at a time may use it. */

struct rdsx_ring;

/* Gives the bound socket @fd its ring. The version in @params may be left 0. */
int rdsx_ring_open(int fd, const struct rdsx_ring_params *params, struct rdsx_ring **ring);
/* Unmaps and frees @ring. The kernel's part, with the buffers, ends with the socket. */
void rdsx_ring_close(struct rdsx_ring *ring);

int rdsx_ring_add_buffer(struct rdsx_ring *ring, uint32_t index, void *addr, size_t len);
int rdsx_ring_remove_buffer(struct rdsx_ring *ring, uint32_t index);
int rdsx_ring_add_destination(struct rdsx_ring *ring, uint32_t index, const struct sockaddr *name,
			      socklen_t len);
int rdsx_ring_remove_destination(struct rdsx_ring *ring, uint32_t index);

/* The next entry, to fill before the next submit. NULL if the ring is full. */
struct rdsx_sqe *rdsx_ring_get_sqe(struct rdsx_ring *ring);
/* One system call: starts the new entries, and gathers the completions that are ready. */
int rdsx_ring_submit(struct rdsx_ring *ring);
/* The same, and waits until @count completions are unseen. A negative @timeout_ms is for ever. */
int rdsx_ring_submit_and_wait(struct rdsx_ring *ring, uint32_t count, int timeout_ms);
/* Cancels the submitted entry with @token. -EALREADY if it had begun, and may still take effect. */
int rdsx_ring_cancel(struct rdsx_ring *ring, uint64_t token);

/* The oldest unseen completion, or NULL. It is valid until rdsx_ring_cqe_seen(). */
const struct rdsx_cqe *rdsx_ring_peek_cqe(struct rdsx_ring *ring);
void rdsx_ring_cqe_seen(struct rdsx_ring *ring);
/* Stores the sender of a received datagram, and returns the length of that name. */
socklen_t rdsx_cqe_sender(const struct rdsx_cqe *cqe, struct sockaddr_storage *name);
/* Describes a completion of RDSX_OP_EVENT that has succeeded, as rdsx_recv() would. */
void rdsx_cqe_event(const struct rdsx_cqe *cqe, struct rdsx_msg *msg);

/* @len bytes at @offset in the registered buffer number @buffer. */
struct rdsx_slice {
	uint32_t buffer;
	uint32_t offset;
	uint32_t len;
};

static inline void rdsx_prep(struct rdsx_sqe *sqe, uint8_t opcode, struct rdsx_slice slice,
			     uint64_t token)
{
	__builtin_memset(sqe, 0, sizeof(*sqe));
	sqe->token = token;
	sqe->opcode = opcode;
	sqe->buffer = slice.buffer;
	sqe->offset = slice.offset;
	sqe->len = slice.len;
}

static inline void rdsx_prep_recv(struct rdsx_sqe *sqe, struct rdsx_slice into, uint64_t token)
{
	rdsx_prep(sqe, RDSX_OP_RECV, into, token);
}

/* Needs RDSX_RING_FEATURE_EVENTS. @into takes the data of a rail's event, and may be empty. */
static inline void rdsx_prep_event(struct rdsx_sqe *sqe, struct rdsx_slice into, uint64_t token)
{
	rdsx_prep(sqe, RDSX_OP_EVENT, into, token);
}

static inline void rdsx_prep_send(struct rdsx_sqe *sqe, uint32_t destination,
				  struct rdsx_slice from, uint64_t token)
{
	rdsx_prep(sqe, RDSX_OP_SEND, from, token);
	sqe->destination = destination;
}

static inline void rdsx_prep_read(struct rdsx_sqe *sqe, uint32_t destination,
				  struct rdsx_slice into, uint64_t cookie, uint64_t remote_offset,
				  uint64_t token)
{
	rdsx_prep(sqe, RDSX_OP_READ, into, token);
	sqe->destination = destination;
	sqe->cookie = cookie;
	sqe->remote_offset = remote_offset;
}

static inline void rdsx_prep_write(struct rdsx_sqe *sqe, uint32_t destination,
				   struct rdsx_slice from, uint64_t cookie, uint64_t remote_offset,
				   uint64_t token)
{
	rdsx_prep_read(sqe, destination, from, cookie, remote_offset, token);
	sqe->opcode = RDSX_OP_WRITE;
}

/* After rdsx_prep_send(): the datagram brings the cookie of one of the socket's regions. */
static inline void rdsx_sqe_set_cookie(struct rdsx_sqe *sqe, uint64_t cookie)
{
	sqe->flags |= RDSX_SQE_COOKIE;
	sqe->cookie = cookie;
}

/* The datagram of an offer, or one that follows a READ or WRITE if that succeeds. */
static inline void rdsx_sqe_set_note(struct rdsx_sqe *sqe, struct rdsx_slice note)
{
	sqe->flags |= RDSX_SQE_NOTE;
	sqe->note_buffer = note.buffer;
	sqe->note_offset = note.offset;
	sqe->note_len = note.len;
}

/* After rdsx_prep_send(): the datagram starts with @header. */
static inline void rdsx_sqe_set_header(struct rdsx_sqe *sqe, struct rdsx_slice header)
{
	sqe->flags |= RDSX_SQE_HEADER;
	sqe->note_buffer = header.buffer;
	sqe->note_offset = header.offset;
	sqe->note_len = header.len;
}

/* A bad argument to one of these three makes the entry complete with -EINVAL. */

/* Makes a region of @region, with the @flags of regions, and sends its cookie. */
void rdsx_prep_offer(struct rdsx_sqe *sqe, uint32_t destination, struct rdsx_slice region,
		     unsigned int flags, uint64_t token);
/* In place of its destination, the entry goes to @peer, or to the sender of a received datagram. */
void rdsx_sqe_set_peer(struct rdsx_sqe *sqe, const struct rdsx_addr *peer);
void rdsx_sqe_set_reply(struct rdsx_sqe *sqe, const struct rdsx_cqe *received);

#ifdef __cplusplus
}
#endif

#endif
