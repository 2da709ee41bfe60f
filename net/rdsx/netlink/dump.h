/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Dumps. Each call fills one buffer, and nothing is held between calls but the position of the
 * first object that did not fit. A position is two numbers, an id and an index within that, which
 * other objects do not change by coming or going. So no object is missed or repeated.
 *
 * An object that is made anew has a new position under its old name. So those whose serial number
 * is later than the beginning of the dump are left out.
 */
#ifndef _RDSX_NETLINK_DUMP_H
#define _RDSX_NETLINK_DUMP_H

#include <linux/rdsx_netlink.h>
#include <net/genetlink.h>

#include "socket/sock.h"

/* Every set of attributes begins with its padding. */
#define RDSX_NL_PAD	RDSX_A_CONN_PAD

/**
 * struct rdsx_nl_dump - one call of a dump
 * @skb: the buffer
 * @cb: the dump
 * @id: of the table's entry or the device that is being visited; else 0
 * @full: an object did not fit
 */
struct rdsx_nl_dump {
	struct sk_buff *skb;
	struct netlink_callback *cb;
	u64 id;
	bool full;
};

/* Puts the attributes of @object. Returns non-zero if they do not fit. */
typedef int (*rdsx_nl_fill_fn)(struct sk_buff *skb, const void *object);

static inline struct net *rdsx_nl_net(const struct sk_buff *skb)
{
	return sock_net(skb->sk);
}

static inline int rdsx_nl_put_u64(struct sk_buff *skb, int type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, RDSX_NL_PAD);
}

/* dump.c */
int rdsx_nl_put_name(struct sk_buff *skb, const struct rdsx_conn_name *name);
void rdsx_nl_dump_begin(struct netlink_callback *cb);
void rdsx_nl_dump_put(struct rdsx_nl_dump *dump, u64 index, u64 serial, rdsx_nl_fill_fn fill,
		      const void *object);
int rdsx_nl_dump_end(const struct rdsx_nl_dump *dump);
int rdsx_nl_dump_table(struct sk_buff *skb, struct netlink_callback *cb, struct xarray *table,
		       struct mutex *mutex, void (*visit)(struct rdsx_nl_dump *dump, void *entry));

/* The &genl_ops.dumpit methods. They sleep. */
int rdsx_nl_dump_conns(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_flows(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_failures(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_routes(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_sockets(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_ports(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_addresses(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_pools(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_paths(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_counters(struct sk_buff *skb, struct netlink_callback *cb);

#endif
