// SPDX-License-Identifier: GPL-2.0-only
/*
 * RDMA traffic passes the IP stack by, so the kernel never checks the neighbour entries that
 * only rdma_cm reads. Its own check would not do: when that fails it discards the entry, and
 * IPoIB may need the subnet administrator to make another.
 */
#include <net/addrconf.h>
#include <net/arp.h>
#include <net/ip6_route.h>
#include <net/ndisc.h>
#include <net/route.h>

#include "link/neighbour.h"
#include "rdsx.h"

/* The neighbour entry for the next hop to @addr, referenced, or NULL. */
static struct neighbour *rdsx_neighbour_get(const struct rdma_addr *addr)
{
	const union rdsx_sockaddr *from = (const union rdsx_sockaddr *)&addr->src_addr;
	const union rdsx_sockaddr *to = (const union rdsx_sockaddr *)&addr->dst_addr;
	const struct rdma_dev_addr *dev_addr = &addr->dev_addr;
	struct neighbour *neighbour = NULL;
	struct dst_entry *dst;
	const void *peer;

	if (IS_ENABLED(CONFIG_IPV6) && to->any.sa_family == AF_INET6) {
		struct flowi6 flow = {
			.flowi6_oif = dev_addr->bound_dev_if,
			.saddr = from->v6.sin6_addr,
			.daddr = to->v6.sin6_addr,
		};

		dst = ip6_route_output(dev_addr->net, NULL, &flow);
		peer = &to->v6.sin6_addr;
	} else {
		struct flowi4 flow = {
			.flowi4_oif = dev_addr->bound_dev_if,
			.saddr = from->v4.sin_addr.s_addr,
			.daddr = to->v4.sin_addr.s_addr,
		};
		struct rtable *route = ip_route_output_key(dev_addr->net, &flow);

		if (IS_ERR(route))
			return NULL;
		dst = &route->dst;
		peer = &to->v4.sin_addr;
	}
	if (!dst->error)
		neighbour = dst_neigh_lookup(dst, peer);
	dst_release(dst);
	return neighbour;
}

/*
 * When the neighbour of @addr was last confirmed, in jiffies; now, if it cannot be checked.
 * Process context.
 */
unsigned long rdsx_neighbour_seen(const struct rdma_addr *addr)
{
	struct neighbour *neighbour = rdsx_neighbour_get(addr);
	unsigned long seen = jiffies;

	if (!neighbour)
		return seen;
	if (!(READ_ONCE(neighbour->nud_state) & (NUD_PERMANENT | NUD_NOARP)))
		seen = READ_ONCE(neighbour->confirmed);
	neigh_release(neighbour);
	return seen;
}

/*
 * Sends one ARP request or neighbour solicitation for the neighbour of @addr. An answer confirms
 * or corrects the entry; silence leaves it. Process context.
 */
void rdsx_neighbour_solicit(const struct rdma_addr *addr)
{
	const union rdsx_sockaddr *from = (const union rdsx_sockaddr *)&addr->src_addr;
	struct neighbour *neighbour = rdsx_neighbour_get(addr);
	struct net_device *dev;
	struct in6_addr group;

	if (!neighbour)
		return;
	dev = neighbour->dev;
	if (READ_ONCE(neighbour->nud_state) & (NUD_PERMANENT | NUD_NOARP))
		goto release;

	rcu_read_lock();
	if (neighbour->tbl->family == AF_INET) {
		arp_send(ARPOP_REQUEST, ETH_P_ARP, *(__be32 *)neighbour->primary_key, dev,
			 from->v4.sin_addr.s_addr, NULL, dev->dev_addr, NULL);
	} else if (IS_ENABLED(CONFIG_IPV6)) {
		const struct in6_addr *target = (const struct in6_addr *)neighbour->primary_key;
		struct sk_buff *skb = ndisc_ns_create(dev, target, &from->v6.sin6_addr, 0);

		addrconf_addr_solict_mult(target, &group);
		if (skb)
			ndisc_send_skb(skb, &group, &from->v6.sin6_addr);
	}
	rcu_read_unlock();
release:
	neigh_release(neighbour);
}

/* Drops the packets that wait for the neighbour of @addr to be resolved. Process context. */
void rdsx_neighbour_purge(const struct rdma_addr *addr)
{
	struct neighbour *neighbour = rdsx_neighbour_get(addr);

	if (!neighbour)
		return;
	write_lock_bh(&neighbour->lock);
	__skb_queue_purge(&neighbour->arp_queue);
	neighbour->arp_queue_len_bytes = 0;
	write_unlock_bh(&neighbour->lock);
	neigh_release(neighbour);
}
