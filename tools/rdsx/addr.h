/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_ADDR_H
#define RDSX_ADDR_H

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "rdsx.h"

/* An IPv4 or IPv6 address and port. All zeros means "none". */
union addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct addr_list {
	union addr addrs[32];
	size_t count;
};

struct addr_text {
	char text[INET6_ADDRSTRLEN + IF_NAMESIZE];
};

socklen_t addr_len(const union addr *addr);
u16 addr_port(const union addr *addr);
union addr addr_with_port(const union addr *addr, u16 port);
bool addr_same_host(const union addr *a, const union addr *b);
bool addr_is_link_local(const union addr *addr);
/* From and to the form that the kernel reports, in which IPv4 is mapped. */
union addr addr_from_ip(struct in6_addr ip);
struct in6_addr addr_to_ip(const union addr *addr);
/* Turns a v4-mapped address into plain IPv4. */
void addr_unmap(union addr *addr);
struct addr_text addr_format(const union addr *addr);

/* The numeric address, valid until the end of the statement. */
#define addr_str(addr)	(addr_format(addr).text)

/* Reads a literal. It sets no error. */
bool addr_parse(const char *text, union addr *addr);
/* Every address of a name, in both families. A link-local one may lack its interface. */
int addr_resolve_all(const char *name, struct addr_list *list);
/* Resolves a name or a literal. @family may be AF_UNSPEC. */
int addr_resolve(const char *name, int family, union addr *addr);
/* Resolves both ends in one family. With no @local_name, the route picks the source. */
int addr_resolve_pair(const char *local_name, const char *peer_name,
		      union addr *local, union addr *peer);

#endif
