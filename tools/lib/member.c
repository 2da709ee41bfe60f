// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Membership: choosing and reading events, and watching and fencing peers. */
#include <stdlib.h>

#include "private.h"

int rdsx_set_event_mask(int fd, uint32_t mask)
{
	return set_rds_option(fd, RDSX_EVENT_MASK, &mask, sizeof(mask));
}

int rdsx_get_event_mask(int fd, uint32_t *mask)
{
	socklen_t len = sizeof(*mask);

	return getsockopt(fd, SOL_RDS, RDSX_EVENT_MASK, mask, &len) ? -errno : 0;
}

static int set_peer_option(int fd, int name, const struct rdsx_addr *peer)
{
	return peer ? set_rds_option(fd, name, peer, addr_len(peer)) : -EINVAL;
}

int rdsx_watch_peer(int fd, const struct rdsx_addr *peer)
{
	return set_peer_option(fd, RDSX_PEER_WATCH, peer);
}

int rdsx_unwatch_peer(int fd, const struct rdsx_addr *peer)
{
	return set_peer_option(fd, RDSX_PEER_UNWATCH, peer);
}

int rdsx_fence_peer(int fd, const struct rdsx_addr *peer)
{
	return set_peer_option(fd, RDSX_PEER_FENCE, peer);
}

int rdsx_unfence_peer(int fd, const struct rdsx_addr *peer)
{
	return set_peer_option(fd, RDSX_PEER_UNFENCE, peer);
}

int rdsx_fenced_peers(int fd, struct rdsx_addr *peers, size_t room)
{
	socklen_t len = RDSX_MAX_FENCED_PEERS * sizeof(struct in6_addr);
	struct in6_addr *all = malloc(len);
	int count;

	if (!all)
		return -ENOMEM;
	if (getsockopt(fd, SOL_RDS, RDSX_FENCED_PEERS, all, &len))
		count = -errno;
	else
		count = len / sizeof(*all);
	for (int i = 0; i < count && (size_t)i < room; i++)
		peers[i] = addr_make(&all[i], 0, 0);
	free(all);
	return count;
}

void rdsx_rail_addrs(const struct rdsx_rail_event *rail, struct rdsx_addr *local,
		     struct rdsx_addr *peer)
{
	*local = addr_make(rail->local, 0, 0);
	*peer = addr_make(rail->peer, 0, 0);
}

void rdsx_cqe_event(const struct rdsx_cqe *cqe, struct rdsx_msg *msg)
{
	memset(msg, 0, sizeof(*msg));
	msg->event = (struct rdsx_peer_event){
		.event = cqe->len,
		.tos = cqe->tos,
		.port = cqe->port,
		.scope = cqe->scope,
		.first = cqe->cookie,
		.count = cqe->cookie >> 32,
	};
	memcpy(msg->event.addr, cqe->addr, sizeof(msg->event.addr));
	msg_finish_event(msg);
}
