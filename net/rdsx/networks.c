// SPDX-License-Identifier: GPL-2.0-only
/* The settings that are lists of IP prefixes. All of this is for process context. */
#include <linux/inet.h>
#include <net/ipv6.h>

#include "networks.h"

struct rdsx_networks rdsx_rail_networks, rdsx_drained_networks;

static DEFINE_SPINLOCK(rdsx_networks_lock); /* bottom halves off; innermost */

/* Whether @ip is in @prefix, and of its family. */
bool rdsx_prefix_has(const struct rdsx_prefix *prefix, const struct in6_addr *ip)
{
	return ipv6_addr_v4mapped(ip) == ipv6_addr_v4mapped(&prefix->ip) &&
	       ipv6_prefix_equal(ip, &prefix->ip, prefix->len);
}

/* The index of the first prefix in @networks that has @ip, or -ENOENT. */
int rdsx_networks_find(const struct rdsx_networks *networks, const struct in6_addr *ip)
{
	int found = -ENOENT, i;

	spin_lock_bh(&rdsx_networks_lock);
	for (i = networks->count - 1; i >= 0; i--) {
		if (rdsx_prefix_has(&networks->prefixes[i], ip))
			found = i;
	}
	spin_unlock_bh(&rdsx_networks_lock);
	return found;
}

static bool rdsx_prefix_parse(struct rdsx_prefix *prefix, char *len)
{
	const char *address = strsep(&len, "/");
	struct in6_addr network;
	__be32 v4;

	if (!len || kstrtou8(len, 10, &prefix->len))
		return false;
	if (prefix->len <= 32 && in4_pton(address, -1, (u8 *)&v4, '\0', NULL)) {
		ipv6_addr_set_v4mapped(v4, &prefix->ip);
		prefix->len += RDSX_MAPPED_BITS;
	} else if (prefix->len > 128 || !in6_pton(address, -1, prefix->ip.s6_addr, '\0', NULL) ||
		   ipv6_addr_v4mapped(&prefix->ip)) {
		return false;
	}
	ipv6_addr_prefix(&network, &prefix->ip, prefix->len);
	return ipv6_addr_equal(&network, &prefix->ip);
}

/* Replaces @networks with the prefixes in @text, which it spoils. After -EINVAL nothing changes. */
int rdsx_networks_parse(struct rdsx_networks *networks, char *text)
{
	struct rdsx_networks parsed = {};
	char *word;

	while ((word = strsep(&text, " \t\n"))) {
		if (*word && (parsed.count == RDSX_NETWORKS_MAX ||
			      !rdsx_prefix_parse(&parsed.prefixes[parsed.count++], word)))
			return -EINVAL;
	}
	spin_lock_bh(&rdsx_networks_lock);
	*networks = parsed;
	spin_unlock_bh(&rdsx_networks_lock);
	return 0;
}

/* Writes @networks to @text, which has RDSX_NETWORKS_TEXT bytes. */
void rdsx_networks_print(const struct rdsx_networks *networks, char *text)
{
	const struct rdsx_prefix *prefix = networks->prefixes;
	char *end = text + RDSX_NETWORKS_TEXT;

	*text = '\0';
	spin_lock_bh(&rdsx_networks_lock);
	for (; prefix < networks->prefixes + networks->count; prefix++) {
		const char *space = prefix == networks->prefixes ? "" : " ";

		if (ipv6_addr_v4mapped(&prefix->ip))
			text += scnprintf(text, end - text, "%s%pI4/%u", space,
					  &prefix->ip.s6_addr32[3], prefix->len - RDSX_MAPPED_BITS);
		else
			text += scnprintf(text, end - text, "%s%pI6c/%u", space, &prefix->ip,
					  prefix->len);
	}
	spin_unlock_bh(&rdsx_networks_lock);
}
