// SPDX-License-Identifier: GPL-2.0-only
/*
 * Are two ports in one subnet kept apart? By default Linux answers ARP for any address on any
 * interface, and sends by the subnet's first route, so both rails depend on one cable.
 */
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>

#include "node/file.h"
#include "rails.h"

/* Added to an interface's index, it names a routing table that is unlikely to be taken. */
#define SUBNET_TABLES	1000

/* One on another port that is in the subnet of @rail, or NULL. */
static const struct rail *subnet_shared_with(const struct rail *other, const struct rail *rail)
{
	for (; other->name; other++)
		if (other->port != rail->port && prefix_has(&rail->subnet, &other->addr))
			return other;
	return NULL;
}

/* The kernel takes the larger of an interface's value and that for all. */
static int subnet_setting(const char *interface, const char *name)
{
	int own = atoi(file_read("/proc/sys/net/ipv4/conf/%s/%s", interface, name).text);
	int all = atoi(file_read("/proc/sys/net/ipv4/conf/all/%s", name).text);

	return own > all ? own : all;
}

/* With routing by source, arp_filter does the work of arp_ignore. Returns whether all is well. */
static bool subnet_check_arp(const struct rail *rail, const struct rail *other)
{
	int ignore = subnet_setting(rail->interface, "arp_ignore");
	int announce = subnet_setting(rail->interface, "arp_announce");
	bool answers = ignore != 1 && ignore != 2 && !subnet_setting(rail->interface, "arp_filter");

	if (rail->addr.sa.sa_family != AF_INET || (!answers && announce == 2))
		return true;
	finding_warning("shared-subnet-arp",
			"ARP on %s can claim %s of %s (arp_ignore %d, arp_announce %d)",
			rail->interface, other->name, other->interface, ignore, announce);
	finding_fix("run \"sysctl -w%s%s\", and flush the neighbour tables of the peers",
		    answers ? " net.ipv4.conf.all.arp_ignore=1" : "",
		    announce != 2 ? " net.ipv4.conf.all.arp_announce=2" : "");
	return false;
}

static void subnet_take_route(const struct nlmsghdr *message, void *ifindex)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attr;

	if (route->rtm_type != RTN_UNICAST)
		return;
	mnl_attr_for_each(attr, message, sizeof(*route))
		if (mnl_attr_get_type(attr) == RTA_OIF)
			*(u32 *)ifindex = mnl_attr_get_u32(attr);
}

/* The interface by which the routing tables send from @from to @to; or 0. Nothing is sent. */
static u32 subnet_route(const union addr *from, struct in6_addr to)
{
	size_t len = from->sa.sa_family == AF_INET ? sizeof(struct in_addr) : sizeof(to);
	struct netlink netlink = { .socket = mnl_socket_open(NETLINK_ROUTE) };
	struct in6_addr source = addr_to_ip(from);
	struct netlink_request request = {};
	struct nlmsghdr *header = mnl_nlmsg_put_header(&request);
	struct rtmsg *route = mnl_nlmsg_put_extra_header(header, sizeof(*route));
	u32 ifindex = 0;

	if (!netlink.socket)
		return 0;
	header->nlmsg_type = RTM_GETROUTE;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	*route = (struct rtmsg){
		.rtm_family = from->sa.sa_family, .rtm_dst_len = 8 * len, .rtm_src_len = 8 * len,
	};
	mnl_attr_put(header, RTA_SRC, len, source.s6_addr + sizeof(source) - len);
	mnl_attr_put(header, RTA_DST, len, to.s6_addr + sizeof(to) - len);
	netlink_ask(&netlink, &request, subnet_take_route, &ifindex);
	netlink_close(&netlink);
	return ifindex;
}

/* The same, to the first address in the subnet of @rail that is not this node's. */
static u32 subnet_exit(const struct rail *rail)
{
	struct in6_addr to = rail->subnet.ip;
	u32 ifindex = 0;

	while (!ifindex && ++to.s6_addr[sizeof(to) - 1]) {
		union addr addr = addr_from_ip(to);

		if (!prefix_has(&rail->subnet, &addr))
			break;
		ifindex = subnet_route(&rail->addr, to);
	}
	return ifindex;
}

/* A strict rp_filter does no harm once the routes are right. Returns whether they are. */
static bool subnet_check_routing(const struct rail *rail)
{
	u32 own = if_nametoindex(rail->interface), taken = subnet_exit(rail);
	bool ipv4 = rail->addr.sa.sa_family == AF_INET;
	bool strict = ipv4 && subnet_setting(rail->interface, "rp_filter") == 1;
	const char *ip = ipv4 ? "ip" : "ip -6";
	char name[IF_NAMESIZE];

	if (taken == own || !if_indextoname(taken, name))
		return true;
	finding_warning("shared-subnet-routing", "packets from %s leave by %s, and not by %s%s",
			rail->name, name, rail->interface,
			strict ? ", where rp_filter 1 therefore drops those that come for it" : "");
	finding_fix("run \"%s route replace %s dev %s table %u; %s rule add from %s table %u\"",
		    ip, prefix_format(&rail->subnet).text, rail->interface, SUBNET_TABLES + own,
		    ip, rail->name, SUBNET_TABLES + own);
	return false;
}

void doctor_subnet(struct doctor *doctor)
{
	bool shared = false, arp_right = true, routes_right = true;
	struct rail *all = rails_list(doctor);

	for (const struct rail *rail = all; rail->name; rail++) {
		const struct rail *other = subnet_shared_with(all, rail);

		if (!other)
			continue;
		shared = true;
		arp_right = arp_right && subnet_check_arp(rail, other);
		/* An interface that is switched off has no routes. */
		if (record_is(rail->port, "state", "active"))
			routes_right &= subnet_check_routing(rail);
	}
	if (!shared)
		finding_ok("no two ports share one");
	else if (arp_right && routes_right)
		finding_ok("ports that share one each keep to their own address");
	free(all);
}
