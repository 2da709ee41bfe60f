// SPDX-License-Identifier: GPL-2.0-only
/* Host names and addresses of both families. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "addr.h"
#include "error.h"
#include "text.h"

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

	/* Long lists are mostly of these, and the C library takes ten times as long. */
	if (addr_is_v4(addr)) {
		const u8 *bytes = (const u8 *)&addr->in.sin_addr;
		char *end = out.text;

		for (int i = 0; i < 4; i++) {
			end = stpcpy(end, text_number(bytes[i]).text);
			*end++ = i < 3 ? '.' : '\0';
		}
	} else if (getnameinfo(&addr->sa, addr_len(addr), out.text, sizeof(out.text), NULL, 0,
			       NI_NUMERICHOST)) {
		snprintf(out.text, sizeof(out.text), "?");
	}
	return out;
}

bool addr_is_link_local(const union addr *addr)
{
	return !addr_is_v4(addr) && IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr);
}

union addr addr_from_ip(struct in6_addr ip)
{
	union addr addr = { .in6 = { .sin6_family = AF_INET6, .sin6_addr = ip } };

	addr_unmap(&addr);
	return addr;
}

struct in6_addr addr_to_ip(const union addr *addr)
{
	if (!addr_is_v4(addr))
		return addr->in6.sin6_addr;
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), addr->in.sin_addr.s_addr } };
}

/* Returns 0 or an error of getaddrinfo(). A literal may be in brackets, as in a URL. */
static int addr_query(const char *name, int flags, struct addr_list *list)
{
	struct addrinfo hints = { .ai_flags = flags, .ai_socktype = SOCK_DGRAM }, *answers, *ai;
	char bare[sizeof(struct addr_text)];
	size_t len = strlen(name);
	int err;

	if (len > 2 && len - 2 < sizeof(bare) && name[0] == '[' && name[len - 1] == ']') {
		snprintf(bare, sizeof(bare), "%.*s", (int)len - 2, name + 1);
		name = bare;
		hints.ai_flags |= AI_NUMERICHOST;
	}
	*list = (struct addr_list){};
	err = getaddrinfo(name, NULL, &hints, &answers);
	if (err)
		return err;
	for (ai = answers; ai && list->count < ARRAY_SIZE(list->addrs); ai = ai->ai_next) {
		union addr *addr = &list->addrs[list->count++];

		memcpy(addr, ai->ai_addr, ai->ai_addrlen);
		addr_unmap(addr);
	}
	freeaddrinfo(answers);
	return 0;
}

bool addr_parse(const char *text, union addr *addr)
{
	struct addr_list list;
	int err = addr_query(text, AI_NUMERICHOST, &list);

	*addr = list.addrs[0];
	return !err;
}

int addr_resolve_all(const char *name, struct addr_list *list)
{
	int err = addr_query(name, 0, list);

	if (err)
		return error_set(STATUS_USAGE, "cannot resolve \"%s\": %s", name,
				 gai_strerror(err));
	return 0;
}

/* Takes the first answer of @family, or else the first of any. */
static int addr_lookup(const char *name, int family, union addr *addr)
{
	struct addr_list list;
	size_t i = 0;

	if (addr_resolve_all(name, &list))
		return -1;
	while (i < list.count && list.addrs[i].sa.sa_family != family)
		i++;
	*addr = list.addrs[i < list.count ? i : 0];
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
	if (addr_is_link_local(addr) && !addr->in6.sin6_scope_id)
		return error_set(STATUS_USAGE, "%s is link-local: add the interface: %s%%eth0",
				 name, addr_str(addr));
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
