// SPDX-License-Identifier: GPL-2.0-only
/* Host names and addresses of both families. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "addr.h"
#include "error.h"

static bool addr_is_v4(const union addr *addr)
{
	return addr->sa.sa_family == AF_INET;
}

socklen_t addr_len(const union addr *addr)
{
	return addr_is_v4(addr) ? sizeof(addr->in) : sizeof(addr->in6);
}

u16 addr_port(const union addr *addr)
{
	return ntohs(addr_is_v4(addr) ? addr->in.sin_port : addr->in6.sin6_port);
}

union addr addr_with_port(const union addr *addr, u16 port)
{
	union addr copy = *addr;

	if (addr_is_v4(addr))
		copy.in.sin_port = htons(port);
	else
		copy.in6.sin6_port = htons(port);
	return copy;
}

bool addr_same_host(const union addr *a, const union addr *b)
{
	if (a->sa.sa_family != b->sa.sa_family)
		return false;
	if (addr_is_v4(a))
		return a->in.sin_addr.s_addr == b->in.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&a->in6.sin6_addr, &b->in6.sin6_addr);
}

void addr_unmap(union addr *addr)
{
	struct sockaddr_in in = { .sin_family = AF_INET };

	if (addr_is_v4(addr) || !IN6_IS_ADDR_V4MAPPED(&addr->in6.sin6_addr))
		return;
	in.sin_port = addr->in6.sin6_port;
	in.sin_addr.s_addr = addr->in6.sin6_addr.s6_addr32[3];
	addr->in = in;
}

struct addr_text addr_format(const union addr *addr)
{
	struct addr_text out;

	if (getnameinfo(&addr->sa, addr_len(addr), out.text, sizeof(out.text), NULL, 0,
			NI_NUMERICHOST))
		snprintf(out.text, sizeof(out.text), "?");
	return out;
}

/* Takes the first answer of @family, or else the first of any. */
static int addr_lookup(const char *name, int family, union addr *addr)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM }, *list;
	int err = getaddrinfo(name, NULL, &hints, &list);

	if (err)
		return error_set(STATUS_USAGE, "cannot resolve \"%s\": %s", name,
				 gai_strerror(err));
	for (struct addrinfo *ai = list; ai; ai = ai->ai_next) {
		union addr found = {};

		memcpy(&found, ai->ai_addr, ai->ai_addrlen);
		addr_unmap(&found);
		if (ai == list || found.sa.sa_family == family)
			*addr = found;
		if (found.sa.sa_family == family)
			break;
	}
	freeaddrinfo(list);
	return 0;
}

int addr_resolve(const char *name, int family, union addr *addr)
{
	if (addr_lookup(name, family, addr))
		return -1;
	if (family != AF_UNSPEC && addr->sa.sa_family != family)
		return error_set(STATUS_USAGE,
				 "\"%s\" has no IPv%d address, and both ends need the same family",
				 name, family == AF_INET ? 4 : 6);
	if (!addr_is_v4(addr) && IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr) &&
	    !addr->in6.sin6_scope_id)
		return error_set(STATUS_USAGE, "%s is link-local: add the interface: %s%%eth0",
				 name, name);
	return 0;
}

/* Connecting a UDP socket consults the routing table and sends nothing. */
static int addr_route_source(const union addr *peer, union addr *local)
{
	union addr target = addr_with_port(peer, IPPORT_DISCARD);
	int fd = socket(peer->sa.sa_family, SOCK_DGRAM, 0);
	socklen_t len = sizeof(*local);
	int err = 0;

	if (fd < 0)
		return error_set(STATUS_LOCAL, "cannot look up a route: %m");
	if (connect(fd, &target.sa, addr_len(&target)) || getsockname(fd, &local->sa, &len))
		err = errno;
	close(fd);
	if (err)
		return error_set(STATUS_PEER, "no route to %s: %s", addr_str(peer), strerror(err));
	*local = addr_with_port(local, 0);
	return 0;
}

int addr_resolve_pair(const char *local_name, const char *peer_name,
		      union addr *local, union addr *peer)
{
	if (!local_name)
		return addr_resolve(peer_name, AF_UNSPEC, peer) ?: addr_route_source(peer, local);

	/* The peer follows the local family if it can; otherwise the local name must follow. */
	return addr_lookup(local_name, AF_UNSPEC, local) ?:
	       addr_lookup(peer_name, local->sa.sa_family, peer) ?:
	       addr_resolve(peer_name, peer->sa.sa_family, peer) ?:
	       addr_resolve(local_name, peer->sa.sa_family, local);
}
