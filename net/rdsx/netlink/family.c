// SPDX-License-Identifier: GPL-2.0-only
/* The generic netlink family: its commands, who may give them, and its multicast group. */
#include <linux/module.h>

#include "events.h"
#include "netlink/control.h"
#include "netlink/dump.h"
#include "netlink/family.h"

/* Room for the attributes of any event. */
#define RDSX_NL_EVENT_SIZE	256

enum { RDSX_NL_MONITOR };

static const struct nla_policy rdsx_nl_reset_policy[RDSX_A_CONN_TOS + 1] = {
	[RDSX_A_CONN_LOCAL]	= NLA_POLICY_EXACT_LEN(sizeof(struct in6_addr)),
	[RDSX_A_CONN_PEER]	= NLA_POLICY_EXACT_LEN(sizeof(struct in6_addr)),
	[RDSX_A_CONN_TOS]	= NLA_POLICY_MAX(NLA_U32, U8_MAX),
};

/* For the commands that have no policy of their own. Older kernels would ignore attributes. */
static const struct nla_policy rdsx_nl_no_attributes[] = { [1] = { .type = NLA_REJECT } };

static DECLARE_COMPLETION(rdsx_nl_load_ended);
static bool rdsx_nl_loaded __ro_after_init;

/* A dump outlives its request, so none may begin while the load can still fail. */
static int rdsx_nl_start_dump(struct netlink_callback *cb)
{
	if (wait_for_completion_killable(&rdsx_nl_load_ended))
		return -EINTR;
	if (!rdsx_nl_loaded)
		return -ENODEV;
	rdsx_nl_dump_begin(cb);
	return 0;
}

#define RDSX_NL_DUMP(command, fn) { .cmd = command, .start = rdsx_nl_start_dump, .dumpit = fn }

static const struct genl_ops rdsx_nl_ops[] = {
	RDSX_NL_DUMP(RDSX_CMD_CONN_GET, rdsx_nl_dump_conns),
	RDSX_NL_DUMP(RDSX_CMD_FLOW_GET, rdsx_nl_dump_flows),
	RDSX_NL_DUMP(RDSX_CMD_FAILURE_GET, rdsx_nl_dump_failures),
	RDSX_NL_DUMP(RDSX_CMD_ROUTE_GET, rdsx_nl_dump_routes),
	RDSX_NL_DUMP(RDSX_CMD_SOCKET_GET, rdsx_nl_dump_sockets),
	RDSX_NL_DUMP(RDSX_CMD_PORT_GET, rdsx_nl_dump_ports),
	RDSX_NL_DUMP(RDSX_CMD_ADDRESS_GET, rdsx_nl_dump_addresses),
	RDSX_NL_DUMP(RDSX_CMD_POOL_GET, rdsx_nl_dump_pools),
	RDSX_NL_DUMP(RDSX_CMD_PATH_GET, rdsx_nl_dump_paths),
	RDSX_NL_DUMP(RDSX_CMD_COUNTER_GET, rdsx_nl_dump_counters),
	{
		.cmd		= RDSX_CMD_CONN_RESET,
		.doit		= rdsx_nl_reset_conns,
		.policy		= rdsx_nl_reset_policy,
		.maxattr	= ARRAY_SIZE(rdsx_nl_reset_policy) - 1,
		.flags		= GENL_UNS_ADMIN_PERM,
	},
	{ .cmd = RDSX_CMD_POOL_FLUSH, .doit = rdsx_nl_flush_pools, .flags = GENL_UNS_ADMIN_PERM },
	{ .cmd = RDSX_CMD_PATH_FLUSH, .doit = rdsx_nl_flush_paths, .flags = GENL_UNS_ADMIN_PERM },
};

static const struct genl_multicast_group rdsx_nl_groups[] = {
	[RDSX_NL_MONITOR] = { .name = RDSX_MCGRP_MONITOR },
};

static struct genl_family rdsx_nl_family __ro_after_init = {
	.name		= RDSX_FAMILY_NAME,
	.version	= RDSX_FAMILY_VERSION,
	.module		= THIS_MODULE,
	.policy		= rdsx_nl_no_attributes,
	.maxattr	= ARRAY_SIZE(rdsx_nl_no_attributes) - 1,
	.netnsok	= true,
	.parallel_ops	= true,
	.ops		= rdsx_nl_ops,
	.n_ops		= ARRAY_SIZE(rdsx_nl_ops),
	.mcgrps		= rdsx_nl_groups,
	.n_mcgrps	= ARRAY_SIZE(rdsx_nl_groups),
};

static int rdsx_nl_fill_event(struct sk_buff *skb, const struct rdsx_conn_event *event)
{
	void *header = genlmsg_put(skb, 0, 0, &rdsx_nl_family, 0, event->command);

	if (!header || rdsx_nl_put_name(skb, event->name) ||
	    rdsx_nl_put_u64(skb, RDSX_A_EVENT_TIME_MS, ktime_to_ms(ktime_get_real())) ||
	    nla_put_string(skb, RDSX_A_EVENT_STATE, event->state) ||
	    (event->reason && nla_put_string(skb, RDSX_A_EVENT_REASON, event->reason)) ||
	    (event->flow && nla_put_u32(skb, RDSX_A_EVENT_FLOW, *event->flow)))
		return -EMSGSIZE;
	genlmsg_end(skb, header);
	return 0;
}

static int rdsx_nl_notify(struct notifier_block *block, unsigned long unused, void *arg)
{
	const struct rdsx_conn_event *event = arg;
	struct net *net = event->net->rdma.net;
	struct sk_buff *skb;

	/* The nets of unit tests have no namespace. */
	if (!net || !genl_has_listeners(&rdsx_nl_family, net, RDSX_NL_MONITOR))
		return NOTIFY_DONE;

	skb = genlmsg_new(RDSX_NL_EVENT_SIZE, GFP_ATOMIC | __GFP_NOWARN);
	if (skb && !rdsx_nl_fill_event(skb, event)) {
		genlmsg_multicast_netns(&rdsx_nl_family, net, skb, 0, RDSX_NL_MONITOR, GFP_ATOMIC);
	} else {
		nlmsg_free(skb);
		genl_set_err(&rdsx_nl_family, net, 0, RDSX_NL_MONITOR, -ENOBUFS);
	}
	return NOTIFY_OK;
}

static struct notifier_block rdsx_nl_notifier = { .notifier_call = rdsx_nl_notify };

/* Registers the family, at module load, once every namespace has its rdsx_net. Sleeps. */
int __init rdsx_nl_init(void)
{
	int err = genl_register_family(&rdsx_nl_family);

	if (!err)
		atomic_notifier_chain_register(&rdsx_conn_events, &rdsx_nl_notifier);
	return err;
}

/* Must follow rdsx_nl_init(). Lets dumps begin, or fails them if the load ends with @err. */
void __init rdsx_nl_end_load(int err)
{
	rdsx_nl_loaded = !err;
	complete_all(&rdsx_nl_load_ended);
}

/* Undoes rdsx_nl_init(), and waits for commands that are running. Sleeps. */
void rdsx_nl_exit(void)
{
	atomic_notifier_chain_unregister(&rdsx_conn_events, &rdsx_nl_notifier);
	genl_unregister_family(&rdsx_nl_family);
}
