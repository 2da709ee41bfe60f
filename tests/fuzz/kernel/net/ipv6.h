/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FUZZ_IPV6_H
#define FUZZ_IPV6_H

#include <linux/in6.h>

#include "compat.h"

static inline void ipv6_addr_set_v4mapped(__be32 ipv4, struct in6_addr *ip)
{
	*ip = (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), ipv4 } };
}

static inline bool ipv6_addr_v4mapped(const struct in6_addr *ip)
{
	return !ip->s6_addr32[0] && !ip->s6_addr32[1] && ip->s6_addr32[2] == htonl(0xffff);
}

static inline __sum16 csum_fold(__wsum sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

#endif
