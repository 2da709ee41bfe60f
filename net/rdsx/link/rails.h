/* SPDX-License-Identifier: GPL-2.0-only */
/* A node's addresses on its rails. The wire codec includes this, so it needs nothing else. */
#ifndef _RDSX_LINK_RAILS_H
#define _RDSX_LINK_RAILS_H

#include <linux/in6.h>

#define RDSX_RAILS_MAX		4

/* These are the tuned protocol's own values. */
#define RDSX_RAIL_DOWN		0x01	/* it has no carrier, or no adapter */
#define RDSX_RAIL_DRAINED	0x02

struct rdsx_rail {
	struct in6_addr ip;
	u8 flags;
};

/**
 * struct rdsx_rails - an address, and those of other interfaces that may stand in for it
 * @count: entries of @rails; 0 if the node does not have the address
 * @subnet_len: the prefix length of the address, as in &struct rdsx_prefix. Known only for our own
 * @rails: the address itself comes first
 */
struct rdsx_rails {
	u8 count;
	u8 subnet_len;
	struct rdsx_rail rails[RDSX_RAILS_MAX];
};

/* The index of @ip in @rails, or -1. */
static inline int rdsx_rails_find(const struct rdsx_rails *rails, const struct in6_addr *ip)
{
	int i = rails->count;

	while (i-- && memcmp(&rails->rails[i].ip, ip, sizeof(*ip)))
		;
	return i;
}

int rdsx_rails_network(const struct rdsx_rails *ours, const struct in6_addr *ip);

#endif
