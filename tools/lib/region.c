// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Registering and freeing regions.
 *
 * The calls of linux/rds.h ignore a flag that they do not know, so a limit on a peer's rights has
 * calls of its own. A module that cannot enforce it then gives an error, and not an open region.
 */
#include "private.h"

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

int rdsx_register_region(int fd, void *region, size_t len, unsigned int flags, uint64_t *cookie)
{
	struct rdsx_get_mr_args args = map_args(region, len, flags, cookie);

	if ((flags & ~REGION_FLAGS) || !cookie)
		return -EINVAL;
	if (flags & ACCESS_FLAGS)
		return set_rds_option(fd, RDSX_GET_MR, &args, sizeof(args));
	return set_rds_option(fd, RDS_GET_MR, &args.mr, sizeof(args.mr));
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
