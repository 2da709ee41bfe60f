// SPDX-License-Identifier: GPL-2.0-only
/* What all dumps share: making a message of an object, and resuming. */
#include "netlink/dump.h"

/* Indexes of &netlink_callback.args. */
enum { RDSX_NL_NEXT_ID, RDSX_NL_NEXT_INDEX };

/* Any set that names a conn does so with these numbers. Returns non-zero if there is no room. */
int rdsx_nl_put_name(struct sk_buff *skb, const struct rdsx_conn_name *name)
{
	return nla_put_in6_addr(skb, RDSX_A_CONN_LOCAL, &name->local) ||
	       nla_put_in6_addr(skb, RDSX_A_CONN_PEER, &name->peer) ||
	       nla_put_u32(skb, RDSX_A_CONN_TOS, name->tos) ||
	       (name->scope && nla_put_u32(skb, RDSX_A_CONN_SCOPE, name->scope));
}

/*
 * Adds a message for @object, unless an earlier call did or the buffer is full. @index must rise
 * within one &rdsx_nl_dump.id. Sleeps only if @fill does.
 */
void rdsx_nl_dump_put(struct rdsx_nl_dump *dump, unsigned long index, rdsx_nl_fill_fn fill,
		      const void *object)
{
	struct netlink_callback *cb = dump->cb;
	struct nlmsghdr *header;

	if (dump->full ||
	    (dump->id == cb->args[RDSX_NL_NEXT_ID] && index < cb->args[RDSX_NL_NEXT_INDEX]))
		return;

	/* A reply has the family and the command of its request. */
	header = nlmsg_put_answer(dump->skb, cb, cb->nlh->nlmsg_type, GENL_HDRLEN, NLM_F_MULTI);
	if (header) {
		*(struct genlmsghdr *)nlmsg_data(header) = (struct genlmsghdr){
			.cmd = ((struct genlmsghdr *)nlmsg_data(cb->nlh))->cmd,
			.version = RDSX_FAMILY_VERSION,
		};
		if (!fill(dump->skb, object)) {
			nlmsg_end(dump->skb, header);
			return;
		}
		nlmsg_cancel(dump->skb, header);
	}
	cb->args[RDSX_NL_NEXT_ID] = dump->id;
	cb->args[RDSX_NL_NEXT_INDEX] = index;
	dump->full = true;
}

/* The same for a list whose objects have no numbers, and which each call walks from its start. */
void rdsx_nl_dump_next(struct rdsx_nl_dump *dump, rdsx_nl_fill_fn fill, const void *object)
{
	rdsx_nl_dump_put(dump, dump->count++, fill, object);
}

/* What a dumpit method returns. */
int rdsx_nl_dump_end(const struct rdsx_nl_dump *dump)
{
	if (!dump->full)
		return 0;
	return dump->skb->len ? (int)dump->skb->len : -EMSGSIZE;
}

/* A dumpit method for the entries of @table, which it gives to @visit under @mutex. */
int rdsx_nl_dump_table(struct sk_buff *skb, struct netlink_callback *cb, struct xarray *table,
		       struct mutex *mutex, void (*visit)(struct rdsx_nl_dump *dump, void *entry))
{
	struct rdsx_nl_dump dump = { skb, cb };
	void *entry;

	mutex_lock(mutex);
	xa_for_each_start(table, dump.id, entry, cb->args[RDSX_NL_NEXT_ID]) {
		visit(&dump, entry);
		if (dump.full)
			break;
		cond_resched();
	}
	mutex_unlock(mutex);
	return rdsx_nl_dump_end(&dump);
}
