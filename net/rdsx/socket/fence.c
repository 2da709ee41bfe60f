// SPDX-License-Identifier: GPL-2.0-only
/* The options that fence peers. They act on the namespace, through any of its sockets. */
#include "socket/fence.h"
#include "socket/name.h"

/* setsockopt RDSX_PEER_FENCE, or without @on RDSX_PEER_UNFENCE. Sleeps. */
int rdsx_set_fence(struct rdsx_sock *rs, sockptr_t value, unsigned int len, bool on)
{
	struct net *net = sock_net(&rs->sk);
	union rdsx_sockaddr sa;
	struct rdsx_addr peer;
	u16 port;

	if (!ns_capable(net->user_ns, CAP_NET_ADMIN))
		return -EPERM;
	len = min_t(unsigned int, len, sizeof(sa));
	if (copy_from_sockptr(&sa, value, len))
		return -EFAULT;
	if (rdsx_name_parse(&sa, len, &peer, &port) || !rdsx_addr_is_unicast(&peer))
		return -EINVAL;
	if (!on)
		return rdsx_net_unfence(rdsx_sock_net(rs), &peer.ip);
	/* Local delivery needs no link, so a fence would not stop it. */
	if (rdsx_addr_is_local(net, &peer))
		return -EADDRINUSE;
	return rdsx_net_fence(rdsx_sock_net(rs), &peer.ip);
}

/* getsockopt RDSX_FENCED_PEERS. With -ENOSPC it sets @len to what is needed. Sleeps. */
int rdsx_get_fenced(struct rdsx_sock *rs, char __user *value, int __user *len)
{
	struct in6_addr *peers;
	int room, err = 0;
	u32 fit, count;

	if (get_user(room, len))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;
	fit = min_t(u32, room / sizeof(*peers), RDSX_MAX_FENCED_PEERS);
	peers = kvmalloc_array(fit, sizeof(*peers), GFP_KERNEL_ACCOUNT);
	if (!peers)
		return -ENOMEM;

	count = rdsx_net_list_fenced(rdsx_sock_net(rs), peers, fit);
	if (count > fit)
		err = -ENOSPC;
	else if (copy_to_user(value, peers, count * sizeof(*peers)))
		err = -EFAULT;
	kvfree(peers);
	return put_user(count * sizeof(*peers), len) ?: err;
}
