/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The shared ring of an AF_RDS socket: see librdsx(3).
 *
 * A function that returns int gives 0 or a negative errno. One thread at a time may use a ring.
 */
#ifndef LIBRDSX_H
#define LIBRDSX_H

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include <linux/rdsx.h>

#ifdef __cplusplus
extern "C" {
#endif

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

/* The oldest unseen completion, or NULL. It is valid until rdsx_ring_cqe_seen(). */
const struct rdsx_cqe *rdsx_ring_peek_cqe(struct rdsx_ring *ring);
void rdsx_ring_cqe_seen(struct rdsx_ring *ring);
/* Stores the sender of a received datagram, and returns the length of that name. */
socklen_t rdsx_cqe_sender(const struct rdsx_cqe *cqe, struct sockaddr_storage *name);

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

/* After rdsx_prep_read() or rdsx_prep_write(): a datagram follows if the operation succeeds. */
static inline void rdsx_sqe_set_note(struct rdsx_sqe *sqe, struct rdsx_slice note)
{
	sqe->flags |= RDSX_SQE_NOTE;
	sqe->note_buffer = note.buffer;
	sqe->note_offset = note.offset;
	sqe->note_len = note.len;
}

#ifdef __cplusplus
}
#endif

#endif
