// SPDX-License-Identifier: GPL-2.0-only
/* IP prefixes, and the sysctls that list them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "prefix.h"

#define MAPPED_BITS	96

static struct in6_addr prefix_mask(struct in6_addr ip, unsigned int len)
{
	for (; len < 8 * sizeof(ip); len++)
		ip.s6_addr[len / 8] &= ~(0x80 >> len % 8);
	return ip;
}

struct prefix prefix_of(const union addr *addr, unsigned int len)
{
	if (addr->sa.sa_family == AF_INET)
		len += MAPPED_BITS;
	return (struct prefix){ prefix_mask(addr_to_ip(addr), len), len };
}

bool prefix_has(const struct prefix *prefix, const union addr *addr)
{
	struct in6_addr network = prefix_mask(addr_to_ip(addr), prefix->len);

	return addr_from_ip(prefix->ip).sa.sa_family == addr->sa.sa_family &&
	       IN6_ARE_ADDR_EQUAL(&network, &prefix->ip);
}

struct addr_text prefix_format(const struct prefix *prefix)
{
	union addr addr = addr_from_ip(prefix->ip);
	struct addr_text out = addr_format(&addr);
	size_t len = strlen(out.text);

	snprintf(out.text + len, sizeof(out.text) - len, "/%u",
		 prefix->len - (addr.sa.sa_family == AF_INET ? MAPPED_BITS : 0));
	return out;
}

bool prefixes_add(struct prefix_list *list, struct prefix prefix)
{
	if (list->count == ARRAY_SIZE(list->prefixes))
		return false;
	list->prefixes[list->count++] = prefix;
	return true;
}

bool prefixes_read(const char *name, struct prefix_list *list)
{
	char *path = alloc_printf("/proc/sys/net/rds/%s", name), word[64];
	FILE *file = fopen(path, "r");

	free(path);
	*list = (struct prefix_list){};
	if (!file)
		return false;
	while (fscanf(file, "%63s", word) == 1) {
		char *len = word;
		union addr addr;

		if (addr_parse(strsep(&len, "/"), &addr) && len)
			prefixes_add(list, prefix_of(&addr, strtoul(len, NULL, 10)));
	}
	fclose(file);
	return true;
}

bool prefixes_have(const struct prefix_list *list, const union addr *addr)
{
	for (size_t i = 0; i < list->count; i++)
		if (prefix_has(&list->prefixes[i], addr))
			return true;
	return false;
}

char *prefixes_format(const struct prefix_list *list)
{
	char *text = alloc_array(NULL, list->count + 1, sizeof(struct addr_text)), *end = text;

	*text = '\0';
	for (size_t i = 0; i < list->count; i++)
		end = stpcpy(stpcpy(end, i ? " " : ""), prefix_format(&list->prefixes[i]).text);
	return text;
}
