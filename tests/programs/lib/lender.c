// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>
#include <string.h>

#include <librdsx.h>

#include "lender.h"

/* The last slot takes any datagram. The sizes are odd, so that slots lie at every alignment. */
#define SLOTS		64
#define SLOT_BYTES	17001
#define SEND_BYTES	((SLOTS - 1) * SLOT_BYTES + MAX_DATAGRAM)
#define RECEIVES	8

enum { SEND_BUFFER, RECEIVE_BUFFER };

struct lender {
	int fd;
	struct addr to;
	struct rdsx_ring *ring;
	char *send_memory, *receive_memory;
	uint64_t lent;		/* a bit for each slot */
	size_t lens[SLOTS];
	unsigned int sent;
	bool peer_restarts;
};

static void post(struct lender *lender, uint32_t offset)
{
	rdsx_prep_recv(rdsx_ring_get_sqe(lender->ring),
		       (struct rdsx_slice){ RECEIVE_BUFFER, offset, MAX_DATAGRAM }, 0);
}

static void open_ring(struct lender *lender)
{
	struct rdsx_ring_params params = {
		.sq_entries = 2 * SLOTS, .cq_entries = 2 * SLOTS, .buffers = 2, .destinations = 1,
	};

	lender->receive_memory = malloc(RECEIVES * MAX_DATAGRAM);
	CHECK_EQ(rdsx_ring_open(lender->fd, &params, &lender->ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(lender->ring, SEND_BUFFER, lender->send_memory,
				      SEND_BYTES), 0);
	CHECK_EQ(rdsx_ring_add_buffer(lender->ring, RECEIVE_BUFFER, lender->receive_memory,
				      RECEIVES * MAX_DATAGRAM), 0);
	CHECK_EQ(rdsx_ring_add_destination(lender->ring, 0, &lender->to.sa, lender->to.len), 0);
	for (int i = 0; i < RECEIVES; i++)
		post(lender, i * MAX_DATAGRAM);
	lender_flush(lender);
}

struct lender *lender_open(int fd, struct addr to, bool ring)
{
	struct lender *lender = malloc(sizeof(*lender));

	CHECK(lender);
	*lender = (struct lender){ .fd = fd, .to = to, .send_memory = malloc(SEND_BYTES) };
	CHECK(lender->send_memory);
	if (ring)
		open_ring(lender);
	else
		sock_set_int(fd, SOL_SOCKET, SO_ZEROCOPY, 1);
	return lender;
}

void lender_allow_restarts(struct lender *lender)
{
	lender->peer_restarts = true;
}

/* Every other datagram has a short segment before its long one, and one after. */
static ssize_t send_lent(struct lender *lender, char *bytes, size_t len, uint32_t slot)
{
	size_t head = lender->sent % 2 ? len / 7 : 0, tail = head / 2;
	struct iovec iov[] = {
		{ bytes, head }, { bytes + head, len - head - tail }, { bytes + len - tail, tail },
	};

	return send_zerocopy(lender->fd, iov, ARRAY_SIZE(iov), lender->to, slot);
}

ssize_t lender_send(struct lender *lender, const void *data, size_t len)
{
	uint64_t last = 1ULL << (SLOTS - 1);
	uint64_t usable = ~lender->lent & (len > SLOT_BYTES ? last : ~last);
	uint32_t slot;
	char *bytes;

	if (!len && !lender->ring)
		return send_to(lender->fd, data, 0, MSG_DONTWAIT, lender->to);
	if (!usable) {
		errno = EBUSY;
		return -1;
	}
	slot = __builtin_ctzll(usable);
	bytes = memcpy(lender->send_memory + slot * SLOT_BYTES, data, len);
	if (lender->ring)
		rdsx_prep_send(rdsx_ring_get_sqe(lender->ring), 0,
			       (struct rdsx_slice){ SEND_BUFFER, slot * SLOT_BYTES, len }, slot);
	else if (send_lent(lender, bytes, len, slot) < 0)
		return -1;
	lender->lent |= 1ULL << slot;
	lender->lens[slot] = len;
	lender->sent++;
	return len;
}

void lender_flush(struct lender *lender)
{
	if (lender->ring)
		CHECK_EQ(rdsx_ring_submit(lender->ring), 0);
}

static void take_back(struct lender *lender, uint64_t slot)
{
	CHECK(slot < SLOTS && (lender->lent & 1ULL << slot));
	memset(lender->send_memory + slot * SLOT_BYTES, 0xdd, lender->lens[slot]);
	lender->lent &= ~(1ULL << slot);
}

static ssize_t receive_by_ring(struct lender *lender, void *buf, struct addr *from)
{
	const struct rdsx_cqe *next;
	struct sockaddr_storage name;

	if (!rdsx_ring_peek_cqe(lender->ring))
		lender_flush(lender);
	while ((next = rdsx_ring_peek_cqe(lender->ring))) {
		struct rdsx_cqe cqe = *next;

		rdsx_ring_cqe_seen(lender->ring);
		if (cqe.opcode == RDSX_OP_SEND) {
			take_back(lender, cqe.token);
			if (cqe.result != -ECONNRESET || !lender->peer_restarts)
				CHECK_EQ(cqe.result, lender->lens[cqe.token]);
			continue;
		}
		CHECK_EQ(cqe.result, cqe.len);
		memcpy(buf, lender->receive_memory + cqe.offset, cqe.len);
		from->len = rdsx_cqe_sender(&cqe, &name);
		memcpy(&from->sa, &name, from->len);
		post(lender, cqe.offset);
		return cqe.len;
	}
	errno = EAGAIN;
	return -1;
}

static ssize_t receive_with_cookies(struct lender *lender, void *buf, struct addr *from)
{
	for (;;) {
		struct rds_zcopy_cookies done;
		ssize_t len = receive_cookies(lender->fd, buf, MAX_DATAGRAM, from, &done);

		for (uint32_t i = 0; i < done.num; i++)
			take_back(lender, done.cookies[i]);
		if (len < 0 || from->len)
			return len;
	}
}

ssize_t lender_receive(struct lender *lender, void *buf, struct addr *from)
{
	return lender->ring ? receive_by_ring(lender, buf, from) :
			      receive_with_cookies(lender, buf, from);
}

bool lender_idle(const struct lender *lender)
{
	return !lender->lent;
}
