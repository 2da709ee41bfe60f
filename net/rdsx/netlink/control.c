// SPDX-License-Identifier: GPL-2.0-only
/* The commands that change something, each in the caller's namespace alone. */
#include <linux/rdsx_netlink.h>

#include "device/inspect.h"
#include "netlink/control.h"
#include "socket/sock.h"

int rdsx_nl_reset_conns(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr *local = info->attrs[RDSX_A_CONN_LOCAL];
	struct nlattr *peer = info->attrs[RDSX_A_CONN_PEER];
	struct nlattr *tos = info->attrs[RDSX_A_CONN_TOS];
	struct rdsx_conn_filter filter = {
		.local = local ? nla_data(local) : NULL,
		.peer = peer ? nla_data(peer) : NULL,
		.tos = tos ? nla_data(tos) : NULL,
	};
	struct net *net = genl_info_net(info);
	bool found = rdsx_net_reset(rdsx_net(net), &filter);

	if (!local && !peer && !tos) {
		rdsx_mr_pools_reset(net);
	} else if (!found) {
		GENL_SET_ERR_MSG(info, "no connection matches");
		return -ENOENT;
	}
	return 0;
}

int rdsx_nl_flush_pools(struct sk_buff *skb, struct genl_info *info)
{
	rdsx_mr_pools_flush(genl_info_net(info));
	return 0;
}

int rdsx_nl_flush_paths(struct sk_buff *skb, struct genl_info *info)
{
	rdsx_paths_flush_all(genl_info_net(info));
	return 0;
}
