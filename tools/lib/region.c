// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Registering and freeing regions.
 *
 * The kernel ignores a flag that it does not know, and these calls refuse one. So a program that
 * asks an older library to limit a peer's rights gets an error, and not a region without the limit.
 */
#include "private.h"

#define REGION_FLAGS	(RDSX_USE_ONCE | RDSX_INVALIDATE)

static uint64_t kernel_flags(unsigned int flags)
{
	return (flags & RDSX_USE_ONCE ? RDS_RDMA_USE_ONCE : 0) |
	       (flags & RDSX_INVALIDATE ? RDS_RDMA_INVALIDATE : 0);
}

static struct rds_get_mr_args map_args(void *region, size_t len, unsigned int flags,
				       uint64_t *cookie)
{
	return (struct rds_get_mr_args){
		.vec = { (uintptr_t)region, len },
		.cookie_addr = (uintptr_t)cookie,
		.flags = kernel_flags(flags),
	};
}

int rdsx_register_region(int fd, void *region, size_t len, unsigned int flags, uint64_t *cookie)
{
	struct rds_get_mr_args args = map_args(region, len, flags, cookie);

	if ((flags & ~REGION_FLAGS) || !cookie)
		return -EINVAL;
	return set_rds_option(fd, RDS_GET_MR, &args, sizeof(args));
}

int rdsx_send_region(int fd, const struct rdsx_addr *to, const void *buf, size_t len,
		     void *region, size_t region_len, unsigned int flags, uint64_t *cookie)
{
	struct rds_get_mr_args args = map_args(region, region_len, flags, cookie);

	if (flags & ~(REGION_FLAGS | RDSX_DONTWAIT))
		return -EINVAL;
	return send_with(fd, to, buf, len, flags, RDS_CMSG_RDMA_MAP, &args, sizeof(args));
}

int rdsx_free_region(int fd, uint64_t cookie, unsigned int flags)
{
	struct rds_free_mr_args args = { .cookie = cookie, .flags = kernel_flags(flags) };

	if (flags & ~RDSX_INVALIDATE)
		return -EINVAL;
	return set_rds_option(fd, RDS_FREE_MR, &args, sizeof(args));
}
