/* SPDX-License-Identifier: GPL-2.0-only */
/* The settings that are lists of IP prefixes. */
#ifndef _RDSX_NETWORKS_H
#define _RDSX_NETWORKS_H

#include <linux/in6.h>

#define RDSX_NETWORKS_MAX	16
/* Room for that many prefixes as text. */
#define RDSX_NETWORKS_TEXT	1024
#define RDSX_MAPPED_BITS	96

/* IPv4 is mapped, so its lengths start at RDSX_MAPPED_BITS. */
struct rdsx_prefix {
	struct in6_addr ip;
	u8 len;
};

struct rdsx_networks {
	u32 count;
	struct rdsx_prefix prefixes[RDSX_NETWORKS_MAX];
};

/* net.rds.rails and net.rds.drained_rails. */
extern struct rdsx_networks rdsx_rail_networks, rdsx_drained_networks;

bool rdsx_prefix_has(const struct rdsx_prefix *prefix, const struct in6_addr *ip);
int rdsx_networks_find(const struct rdsx_networks *networks, const struct in6_addr *ip);
int rdsx_networks_parse(struct rdsx_networks *networks, char *text);
void rdsx_networks_print(const struct rdsx_networks *networks, char *text);

#endif
