// SPDX-License-Identifier: GPL-2.0-only
/* The dump of counters. Any user may read it, as any may read the host's through RDS_INFO. */
#include "netlink/dump.h"

static int rdsx_nl_fill_counter(struct sk_buff *skb, const void *object)
{
	struct rdsx_net *net = rdsx_net(rdsx_nl_net(skb));
	const enum rdsx_counter *counter = object;
	u64 own;

	/* The host's is read last, so that it is never the smaller. */
	return nla_put_string(skb, RDSX_A_COUNTER_NAME, rdsx_counter_name(*counter)) ||
	       (rdsx_net_counter_read(net->counters, *counter, &own) &&
		rdsx_nl_put_u64(skb, RDSX_A_COUNTER_NAMESPACE, own)) ||
	       rdsx_nl_put_u64(skb, RDSX_A_COUNTER_VALUE, rdsx_counter_read(*counter));
}

int rdsx_nl_dump_counters(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdsx_nl_dump dump = { skb, cb };
	enum rdsx_counter counter;

	for (counter = 0; counter < RDSX_NR_COUNTERS; counter++)
		rdsx_nl_dump_put(&dump, counter, 0, rdsx_nl_fill_counter, &counter);
	return rdsx_nl_dump_end(&dump);
}
