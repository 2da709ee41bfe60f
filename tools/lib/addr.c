// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Addresses: to and from text, and comparing them. */
#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "private.h"

/* An interface's name or index. Returns 0 if it is neither. */
static uint32_t parse_scope(const char *text)
{
	unsigned long long index;

	if (text[strspn(text, "0123456789")])
		return if_nametoindex(text);
	index = strtoull(text, NULL, 10);
	return index > UINT32_MAX ? 0 : index;
}

int rdsx_addr_parse(const char *host, uint16_t port, struct rdsx_addr *addr)
{
	uint8_t ip[16] = { [10] = 0xff, [11] = 0xff };
	size_t len = strcspn(host, "%");
	char text[INET6_ADDRSTRLEN] = "";
	uint32_t scope = 0;

	if (inet_pton(AF_INET, host, &ip[12]) != 1) {
		if (len >= sizeof(text))
			return -EINVAL;
		memcpy(text, host, len);
		if (inet_pton(AF_INET6, text, ip) != 1)
			return -EINVAL;
	}
	if (host[len]) {
		scope = parse_scope(host + len + 1);
		if (!scope)
			return -ENODEV;
	}
	*addr = addr_make(ip, htons(port), scope);
	return 0;
}

/* Only a link-local address has one. */
static uint32_t scope_of(const struct rdsx_addr *addr)
{
	if (addr->sa.sa_family != AF_INET6 || !IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr))
		return 0;
	return addr->in6.sin6_scope_id;
}

const char *rdsx_addr_format(const struct rdsx_addr *addr, char text[RDSX_ADDR_STRLEN])
{
	bool v4 = addr->sa.sa_family == AF_INET;
	const void *ip = v4 ? (const void *)&addr->in.sin_addr : &addr->in6.sin6_addr;
	char host[INET6_ADDRSTRLEN + sizeof("%4294967295")];
	unsigned int port = rdsx_addr_port(addr);

	if (!inet_ntop(addr->sa.sa_family, ip, host, INET6_ADDRSTRLEN))
		strcpy(host, "none");
	if (scope_of(addr))
		sprintf(host + strlen(host), "%%%u", scope_of(addr));
	if (port)
		snprintf(text, RDSX_ADDR_STRLEN, v4 ? "%s:%u" : "[%s]:%u", host, port);
	else
		strcpy(text, host);
	return text;
}

uint16_t rdsx_addr_port(const struct rdsx_addr *addr)
{
	return ntohs(addr->sa.sa_family == AF_INET ? addr->in.sin_port : addr->in6.sin6_port);
}

bool rdsx_addr_same_host(const struct rdsx_addr *a, const struct rdsx_addr *b)
{
	if (a->sa.sa_family != b->sa.sa_family)
		return false;
	if (a->sa.sa_family == AF_INET)
		return a->in.sin_addr.s_addr == b->in.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&a->in6.sin6_addr, &b->in6.sin6_addr) &&
	       scope_of(a) == scope_of(b);
}

bool rdsx_addr_equal(const struct rdsx_addr *a, const struct rdsx_addr *b)
{
	return rdsx_addr_same_host(a, b) && rdsx_addr_port(a) == rdsx_addr_port(b);
}
