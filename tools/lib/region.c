// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Registering and freeing regions.
 *
 * The calls of linux/rds.h ignore a flag that they do not know, so a limit on a peer's rights has
 * calls of its own. A module that cannot enforce it then gives an error, and not an open region.
 */
#include <unistd.h>

#include "private.h"

#define CONNECT_MS	10000

static struct rdsx_get_mr_args map_args(void *region, size_t len, unsigned int flags,
					uint64_t *cookie)
{
	return (struct rdsx_get_mr_args){
		.mr.vec = { (uintptr_t)region, len },
		.mr.cookie_addr = (uintptr_t)cookie,
		.mr.flags = region_flags(flags),
		.access = region_access(flags),
	};
}

/* Brings a connection up. The pong goes to a socket of its own, which the program never sees. */
static int ping(struct rdsx_addr local, struct rdsx_addr peer)
{
	struct rdsx_msg pong;
	int fd, err;

	addr_set_port(&local, 0);
	addr_set_port(&peer, 0);
	fd = rdsx_open(&local, 0);
	if (fd < 0)
		return fd;
	err = rdsx_send(fd, &peer, NULL, 0, 0) ?: rdsx_recv(fd, NULL, 0, &pong, CONNECT_MS);
	close(fd);
	return err;
}

/*
 * The in-tree module registers only with a send, on a connection that is up. The key then works for
 * any peer. So the region goes with an empty datagram that no program gets, to this very address.
 */
static int register_by_send(int fd, const struct rds_get_mr_args *args)
{
	struct rdsx_addr self;
	int err;

	err = rdsx_local_addr(fd, &self) ?: ping(self, self);
	if (err)
		return err;
	addr_set_port(&self, DISCARD_PORT);
	return send_with(fd, &self, NULL, 0, 0, RDS_CMSG_RDMA_MAP, args, sizeof(*args));
}

int rdsx_register_region(int fd, void *region, size_t len, unsigned int flags, uint64_t *cookie)
{
	struct rdsx_get_mr_args args = map_args(region, len, flags, cookie);
	int err;

	if ((flags & ~REGION_FLAGS) || !cookie)
		return -EINVAL;
	if (flags & ACCESS_FLAGS)
		return set_rds_option(fd, RDSX_GET_MR, &args, sizeof(args));
	err = set_rds_option(fd, RDS_GET_MR, &args.mr, sizeof(args.mr));
	return err == -EOPNOTSUPP && on_intree_module(fd) ? register_by_send(fd, &args.mr) : err;
}

int rdsx_send_region(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		     void *region, size_t region_len, unsigned int flags, uint64_t *cookie)
{
	struct rdsx_get_mr_args args = map_args(region, region_len, flags, cookie);

	if (flags & ~(REGION_FLAGS | RDSX_DONTWAIT))
		return -EINVAL;
	if (flags & ACCESS_FLAGS)
		return send_with(fd, to, buf, len, flags, RDSX_CMSG_RDMA_MAP, &args, sizeof(args));
	return send_with(fd, to, buf, len, flags, RDS_CMSG_RDMA_MAP, &args.mr, sizeof(args.mr));
}

int rdsx_free_region(int fd, uint64_t cookie, unsigned int flags)
{
	struct rds_free_mr_args args = { .cookie = cookie, .flags = region_flags(flags) };

	if (flags & ~RDSX_INVALIDATE)
		return -EINVAL;
	return set_rds_option(fd, RDS_FREE_MR, &args, sizeof(args));
}
