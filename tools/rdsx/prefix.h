/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_PREFIX_H
#define RDSX_PREFIX_H

#include "addr.h"

/* The most that net.rds.rails and net.rds.drained_rails take. */
#define PREFIXES_MAX	16

/* A network. IPv4 is mapped, so its lengths start at 96. The host's bits are 0. */
struct prefix {
	struct in6_addr ip;
	unsigned int len;
};

struct prefix_list {
	struct prefix prefixes[PREFIXES_MAX];
	size_t count;
};

/* The network of @addr. @len is as it is written for that family. */
struct prefix prefix_of(const union addr *addr, unsigned int len);
bool prefix_has(const struct prefix *prefix, const union addr *addr);
/* As in "192.0.2.0/24". */
struct addr_text prefix_format(const struct prefix *prefix);

/* Reads the sysctl net.rds.@name. Returns false, and leaves @list empty, if there is none. */
bool prefixes_read(const char *name, struct prefix_list *list);
bool prefixes_have(const struct prefix_list *list, const union addr *addr);
/* Appends @prefix. Returns false if @list is full. */
bool prefixes_add(struct prefix_list *list, struct prefix prefix);
/* With spaces between. The caller frees it. */
char *prefixes_format(const struct prefix_list *list);

#endif
