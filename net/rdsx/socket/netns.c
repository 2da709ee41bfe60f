// SPDX-License-Identifier: GPL-2.0-only
/* Each network namespace has its own node. Only the initial one reaches adapters. */
#include "socket/socket.h"

unsigned int rdsx_net_id __read_mostly;

static const struct rdsx_node_upcalls rdsx_socket_upcalls = {
	.deliver	= rdsx_inbox_deliver,
	.finished	= rdsx_send_finished,
	.notify		= rdsx_notices_deliver,
	.peer_news	= rdsx_events_peer_news,
	.ports_cleared	= rdsx_ports_cleared,
};

static int __net_init rdsx_net_init(struct net *net)
{
	struct rdsx_net *rdsx = rdsx_net(net);

	mutex_init(&rdsx->sockets_mutex);
	INIT_LIST_HEAD(&rdsx->sockets);
	spin_lock_init(&rdsx->waiters_lock);
	INIT_LIST_HEAD(&rdsx->waiters);
	INIT_LIST_HEAD(&rdsx->watchers);
	return rdsx_node_init(&rdsx->node, &rdsx_socket_upcalls,
			      net_eq(net, &init_net) ? &rdsx_verbs_fabric : NULL);
}

static void __net_exit rdsx_net_exit(struct net *net)
{
	rdsx_node_destroy(&rdsx_net(net)->node);
}

static struct pernet_operations rdsx_net_ops = {
	.init	= rdsx_net_init,
	.exit	= rdsx_net_exit,
	.id	= &rdsx_net_id,
	.size	= sizeof(struct rdsx_net),
};

int __init rdsx_netns_init(void)
{
	return register_pernet_subsys(&rdsx_net_ops);
}

void rdsx_netns_exit(void)
{
	unregister_pernet_subsys(&rdsx_net_ops);
}
