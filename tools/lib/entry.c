// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The parts of a ring's entry that take more than copying. An entry cannot be taken back, so a bad
 * argument leaves one that the kernel refuses.
 */
#include "private.h"

void rdsx_prep_offer(struct rdsx_sqe *sqe, uint32_t destination, struct rdsx_slice region,
		     unsigned int flags, uint64_t token)
{
	rdsx_prep(sqe, RDSX_OP_OFFER, region, token);
	sqe->destination = destination;
	sqe->access = flags & ~REGION_FLAGS ? 0 : region_access(flags);
	sqe->mr_flags = region_flags(flags);
}

/* The address takes the place of the remote offset, which moves to the cookie. */
static void set_address(struct rdsx_sqe *sqe, const void *ip, __be16 port, uint32_t scope)
{
	uint64_t offset = sqe->flags & RDSX_SQE_ADDRESS ? 0 : sqe->remote_offset;

	if (offset > UINT32_MAX - (sqe->cookie >> 32))
		sqe->len = 0;
	sqe->cookie += offset << 32;
	sqe->flags |= RDSX_SQE_ADDRESS;
	sqe->port = port;
	sqe->scope = scope;
	memcpy(sqe->addr, ip, sizeof(sqe->addr));
}

void rdsx_sqe_set_peer(struct rdsx_sqe *sqe, const struct rdsx_addr *peer)
{
	uint8_t mapped[16] = { [10] = 0xff, [11] = 0xff };

	if (peer->sa.sa_family == AF_INET6) {
		set_address(sqe, &peer->in6.sin6_addr, peer->in6.sin6_port,
			    peer->in6.sin6_scope_id);
		return;
	}
	if (peer->sa.sa_family == AF_INET)
		memcpy(&mapped[12], &peer->in.sin_addr, sizeof(peer->in.sin_addr));
	set_address(sqe, mapped, peer->in.sin_port, 0);
}

void rdsx_sqe_set_reply(struct rdsx_sqe *sqe, const struct rdsx_cqe *received)
{
	set_address(sqe, received->addr, received->port, received->scope);
}
