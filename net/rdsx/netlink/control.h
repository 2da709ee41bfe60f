/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _RDSX_NETLINK_CONTROL_H
#define _RDSX_NETLINK_CONTROL_H

#include <net/genetlink.h>

/* The &genl_ops.doit methods. The family has checked the attributes and the caller. They sleep. */
int rdsx_nl_reset_conns(struct sk_buff *skb, struct genl_info *info);
int rdsx_nl_flush_pools(struct sk_buff *skb, struct genl_info *info);
int rdsx_nl_flush_paths(struct sk_buff *skb, struct genl_info *info);

#endif
