/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a socket address, which every send does. */
#ifndef _RDSX_NAME_H
#define _RDSX_NAME_H

#include "rdsx.h"

/* Returns 0, -EINVAL if @name is short, or -EAFNOSUPPORT. */
static inline int rdsx_name_parse(const void *name, int len, struct rdsx_addr *addr, u16 *port)
{
	const union rdsx_sockaddr *sa = name;

	if (len < (int)sizeof(sa->any.sa_family))
		return -EINVAL;

	switch (sa->any.sa_family) {
	case AF_INET:
		if (len < sizeof(sa->v4))
			return -EINVAL;
		ipv6_addr_set_v4mapped(sa->v4.sin_addr.s_addr, &addr->ip);
		addr->scope = 0;
		*port = ntohs(sa->v4.sin_port);
		return 0;
	case AF_INET6:
		if (len < sizeof(sa->v6))
			return -EINVAL;
		*addr = rdsx_addr_make(&sa->v6.sin6_addr, sa->v6.sin6_scope_id);
		*port = ntohs(sa->v6.sin6_port);
		return 0;
	default:
		return -EAFNOSUPPORT;
	}
}

static inline bool rdsx_addr_is_unicast(const struct rdsx_addr *addr)
{
	__be32 v4 = addr->ip.s6_addr32[3];

	if (ipv6_addr_v4mapped(&addr->ip))
		return v4 && !ipv4_is_lbcast(v4) && !ipv4_is_multicast(v4);
	return !ipv6_addr_any(&addr->ip) && !ipv6_addr_is_multicast(&addr->ip);
}

/* Whether @addr names one host. */
static inline bool rdsx_addr_usable(const struct rdsx_addr *addr)
{
	return rdsx_addr_is_unicast(addr) && (addr->scope || !rdsx_ip_is_link_local(&addr->ip));
}

struct rdsx_sock;

bool rdsx_addr_is_local(struct net *net, const struct rdsx_addr *addr);
int rdsx_bind(struct socket *sock, struct sockaddr_unsized *name, int len);
void rdsx_unbind(struct rdsx_sock *rs);
int rdsx_connect(struct socket *sock, struct sockaddr_unsized *name, int len, int flags);
int rdsx_getname(struct socket *sock, struct sockaddr *name, int peer);

#endif
