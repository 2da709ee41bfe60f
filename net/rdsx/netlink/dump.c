// SPDX-License-Identifier: GPL-2.0-only
/* What all dumps share: making a message of an object, and resuming. */
#include "netlink/dump.h"

/**
 * struct rdsx_nl_cursor - what a dump keeps between its calls, in &netlink_callback.ctx
 * @last_serial: the last serial number that was given out before it began
 * @id: with @index, the position of the first object that is yet to be listed
 * @index: see @id
 */
struct rdsx_nl_cursor {
	u64 last_serial;
	u64 id;
	u64 index;
};

static struct rdsx_nl_cursor *rdsx_nl_cursor(struct netlink_callback *cb)
{
	BUILD_BUG_ON(sizeof(struct rdsx_nl_cursor) > sizeof(cb->ctx));
	return (struct rdsx_nl_cursor *)cb->ctx;
}

/* Any set that names a conn does so with these numbers. Returns non-zero if there is no room. */
int rdsx_nl_put_name(struct sk_buff *skb, const struct rdsx_conn_name *name)
{
	return nla_put_in6_addr(skb, RDSX_A_CONN_LOCAL, &name->local) ||
	       nla_put_in6_addr(skb, RDSX_A_CONN_PEER, &name->peer) ||
	       nla_put_u32(skb, RDSX_A_CONN_TOS, name->tos) ||
	       (name->scope && nla_put_u32(skb, RDSX_A_CONN_SCOPE, name->scope));
}

/* For a &genl_ops.start method. Any context. */
void rdsx_nl_dump_begin(struct netlink_callback *cb)
{
	rdsx_nl_cursor(cb)->last_serial = atomic64_read(&rdsx_last_serial);
}

/*
 * Adds a message for @object, unless an earlier call did, the buffer is full or its @serial is too
 * new. @serial is 0 for an object that has none. Objects come in the order of &rdsx_nl_dump.id,
 * and then of @index. Sleeps only if @fill does.
 */
void rdsx_nl_dump_put(struct rdsx_nl_dump *dump, u64 index, u64 serial, rdsx_nl_fill_fn fill,
		      const void *object)
{
	struct rdsx_nl_cursor *next = rdsx_nl_cursor(dump->cb);
	struct netlink_callback *cb = dump->cb;
	struct nlmsghdr *header;

	if (dump->full || serial > next->last_serial || dump->id < next->id ||
	    (dump->id == next->id && index < next->index))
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
	next->id = dump->id;
	next->index = index;
	dump->full = true;
}

/* What a dumpit method returns. */
int rdsx_nl_dump_end(const struct rdsx_nl_dump *dump)
{
	if (!dump->full)
		return 0;
	return dump->skb->len ? (int)dump->skb->len : -EMSGSIZE;
}

/*
 * A dumpit method for the entries of @table, which it gives to @visit under @mutex. The messages of
 * one entry share a buffer, unless none holds them all. Only then must an index mean the same
 * object in the next call.
 */
int rdsx_nl_dump_table(struct sk_buff *skb, struct netlink_callback *cb, struct xarray *table,
		       struct mutex *mutex, void (*visit)(struct rdsx_nl_dump *dump, void *entry))
{
	struct rdsx_nl_cursor *next = rdsx_nl_cursor(cb);
	struct rdsx_nl_dump dump = { skb, cb };
	unsigned int whole = 0;
	unsigned long id;
	void *entry;

	mutex_lock(mutex);
	xa_for_each_start(table, id, entry, next->id) {
		dump.id = id;
		visit(&dump, entry);
		if (dump.full)
			break;
		whole = skb->len;
		cond_resched();
	}
	mutex_unlock(mutex);
	if (dump.full && whole) {
		skb_trim(skb, whole);
		next->index = 0;
	}
	return rdsx_nl_dump_end(&dump);
}
