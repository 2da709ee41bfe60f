/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Dumps. Each call fills one buffer, and nothing is held between calls but the position of the
 * first object that did not fit: the number of its conn or socket, and its index within that.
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
 * @id: of the conn or socket that is being visited; else 0
 * @count: how many objects rdsx_nl_dump_next() has been given
 * @full: an object did not fit
 */
struct rdsx_nl_dump {
	struct sk_buff *skb;
	struct netlink_callback *cb;
	unsigned long id;
	unsigned long count;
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
void rdsx_nl_dump_put(struct rdsx_nl_dump *dump, unsigned long index, rdsx_nl_fill_fn fill,
		      const void *object);
void rdsx_nl_dump_next(struct rdsx_nl_dump *dump, rdsx_nl_fill_fn fill, const void *object);
int rdsx_nl_dump_end(const struct rdsx_nl_dump *dump);
int rdsx_nl_dump_table(struct sk_buff *skb, struct netlink_callback *cb, struct xarray *table,
		       struct mutex *mutex, void (*visit)(struct rdsx_nl_dump *dump, void *entry));

/* The &genl_ops.dumpit methods. They sleep. */
int rdsx_nl_dump_conns(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_flows(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_failures(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_sockets(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_ports(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_addresses(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_pools(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_paths(struct sk_buff *skb, struct netlink_callback *cb);
int rdsx_nl_dump_counters(struct sk_buff *skb, struct netlink_callback *cb);

#endif
