// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The shared ring. The letters on the barriers are those of Documentation/ring.md. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "librdsx.h"

/*
 * One mapping. @ours is the index that we move, and @limit how far it may go
 * before the kernel's index must be read again.
 */
struct half {
	struct rdsx_ring_indices *indices;
	void *entries;
	uint32_t size;
	uint32_t ours;
	uint32_t limit;
};

struct rdsx_ring {
	int fd;
	struct half sq, cq;
};

static size_t half_bytes(const struct half *half)
{
	return sizeof(*half->indices) + half->size * sizeof(struct rdsx_sqe);
}

static int half_map(struct half *half, int fd, off_t offset, uint32_t size)
{
	void *shared;

	half->size = size;
	shared = mmap(NULL, half_bytes(half), PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	if (shared == MAP_FAILED)
		return -errno;
	half->indices = shared;
	half->entries = half->indices + 1;
	return 0;
}

static int set_option(const struct rdsx_ring *ring, int name, const void *value, socklen_t len)
{
	return setsockopt(ring->fd, SOL_RDS, name, value, len) ? -errno : 0;
}

int rdsx_ring_open(int fd, const struct rdsx_ring_params *params, struct rdsx_ring **ring)
{
	struct rdsx_ring *new = calloc(1, sizeof(*new));
	struct rdsx_ring_params wanted = *params;
	int err;

	if (!new)
		return -ENOMEM;
	new->fd = fd;
	wanted.version = wanted.version ?: RDSX_RING_VERSION;
	err = set_option(new, RDSX_RING_SETUP, &wanted, sizeof(wanted)) ?:
	      half_map(&new->sq, fd, RDSX_RING_OFF_SQ, wanted.sq_entries) ?:
	      half_map(&new->cq, fd, RDSX_RING_OFF_CQ, wanted.cq_entries);
	if (err)
		rdsx_ring_close(new);
	else
		*ring = new;
	return err;
}

void rdsx_ring_close(struct rdsx_ring *ring)
{
	if (!ring)
		return;
	if (ring->sq.indices)
		munmap(ring->sq.indices, half_bytes(&ring->sq));
	if (ring->cq.indices)
		munmap(ring->cq.indices, half_bytes(&ring->cq));
	free(ring);
}

int rdsx_ring_add_buffer(struct rdsx_ring *ring, uint32_t index, void *addr, size_t len)
{
	struct rdsx_ring_buffer buffer = { .addr = (uintptr_t)addr, .len = len, .index = index };

	return len ? set_option(ring, RDSX_RING_BUFFER, &buffer, sizeof(buffer)) : -EINVAL;
}

int rdsx_ring_remove_buffer(struct rdsx_ring *ring, uint32_t index)
{
	struct rdsx_ring_buffer buffer = { .index = index };

	return set_option(ring, RDSX_RING_BUFFER, &buffer, sizeof(buffer));
}

int rdsx_ring_add_destination(struct rdsx_ring *ring, uint32_t index, const struct sockaddr *name,
			      socklen_t len)
{
	struct rdsx_ring_destination destination = { .index = index };

	if (!len)
		return -EINVAL;
	/* The length may be that of a whole struct sockaddr_storage. */
	destination.name_len = len < sizeof(destination.name) ? len : sizeof(destination.name);
	memcpy(destination.name, name, destination.name_len);
	return set_option(ring, RDSX_RING_DESTINATION, &destination, sizeof(destination));
}

int rdsx_ring_remove_destination(struct rdsx_ring *ring, uint32_t index)
{
	struct rdsx_ring_destination destination = { .index = index };

	return set_option(ring, RDSX_RING_DESTINATION, &destination, sizeof(destination));
}

struct rdsx_sqe *rdsx_ring_get_sqe(struct rdsx_ring *ring)
{
	struct half *sq = &ring->sq;

	if (sq->ours == sq->limit) /* B */
		sq->limit = __atomic_load_n(&sq->indices->head, __ATOMIC_ACQUIRE) + sq->size;
	if (sq->ours == sq->limit)
		return NULL;
	return (struct rdsx_sqe *)sq->entries + (sq->ours++ & (sq->size - 1));
}

int rdsx_ring_submit_and_wait(struct rdsx_ring *ring, uint32_t count, int timeout_ms)
{
	struct rdsx_ring_enter enter = {
		.timeout_ns = timeout_ms < 0 ? UINT64_MAX : (uint64_t)timeout_ms * 1000000,
		.min_complete = count,
	};

	__atomic_store_n(&ring->sq.indices->tail, ring->sq.ours, __ATOMIC_RELEASE); /* A */
	return ioctl(ring->fd, RDSX_RING_ENTER, &enter) ? -errno : 0;
}

int rdsx_ring_submit(struct rdsx_ring *ring)
{
	return rdsx_ring_submit_and_wait(ring, 0, 0);
}

int rdsx_ring_cancel(struct rdsx_ring *ring, uint64_t token)
{
	struct rdsx_ring_cancel cancel = { .token = token };

	return set_option(ring, RDSX_RING_CANCEL, &cancel, sizeof(cancel));
}

const struct rdsx_cqe *rdsx_ring_peek_cqe(struct rdsx_ring *ring)
{
	struct half *cq = &ring->cq;

	if (cq->ours == cq->limit)
		cq->limit = __atomic_load_n(&cq->indices->tail, __ATOMIC_ACQUIRE); /* C */
	if (cq->ours == cq->limit)
		return NULL;
	return (struct rdsx_cqe *)cq->entries + (cq->ours & (cq->size - 1));
}

void rdsx_ring_cqe_seen(struct rdsx_ring *ring)
{
	struct half *cq = &ring->cq;

	if (cq->ours != cq->limit)
		__atomic_store_n(&cq->indices->head, ++cq->ours, __ATOMIC_RELEASE); /* D */
}

socklen_t rdsx_cqe_sender(const struct rdsx_cqe *cqe, struct sockaddr_storage *name)
{
	struct sockaddr_in6 v6 = {
		.sin6_family = AF_INET6,
		.sin6_port = cqe->port,
		.sin6_scope_id = cqe->scope,
	};
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = cqe->port };

	memcpy(&v6.sin6_addr, cqe->addr, sizeof(v6.sin6_addr));
	if (!IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
		memcpy(name, &v6, sizeof(v6));
		return sizeof(v6);
	}
	memcpy(&v4.sin_addr, &cqe->addr[12], sizeof(v4.sin_addr));
	memcpy(name, &v4, sizeof(v4));
	return sizeof(v4);
}
