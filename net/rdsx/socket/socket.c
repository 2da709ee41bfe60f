// SPDX-License-Identifier: GPL-2.0-only
/* The AF_RDS family: making, polling and closing sockets. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/compat.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "socket/charge.h"
#include "socket/close.h"
#include "socket/congestion.h"
#include "socket/deferred.h"
#include "socket/inbox.h"
#include "socket/memlock.h"
#include "socket/name.h"
#include "socket/option.h"
#include "socket/recv.h"
#include "socket/ring/ring.h"
#include "socket/send.h"
#include "socket/socket.h"
#include "socket/watch.h"

/* The kernel's accounts of socket memory, which inbox.c uses to charge cgroups. No limit here. */
static atomic_long_t rdsx_memory_allocated;
static DEFINE_PER_CPU(int, rdsx_memory_per_cpu);
static long rdsx_memory_limits[3] = { LONG_MAX, LONG_MAX, LONG_MAX };
static int rdsx_memory_minimum;

/*
 * No owner: an open socket holds the module through its proto_ops. A closed one
 * must not, or unloading would fail until its grace period had passed;
 * rdsx_sockets_exit() waits for those instead.
 */
static struct proto rdsx_proto = {
	.name			= "RDS",
	.obj_size		= sizeof(struct rdsx_sock),
	.memory_allocated	= &rdsx_memory_allocated,
	.sysctl_mem		= rdsx_memory_limits,
	.sysctl_rmem		= &rdsx_memory_minimum,
	.sysctl_wmem		= &rdsx_memory_minimum,
};

static int rdsx_release(struct socket *sock)
{
	struct rdsx_sock *rs;
	struct rdsx_net *net;

	if (!sock->sk)
		return 0;
	rs = rdsx_sk(sock->sk);
	net = rdsx_sock_net(rs);

	sock_orphan(&rs->sk);
	rdsx_port_wait_close(rs);
	rdsx_memlock_unwatch(rs);
	if (rs->laddr) {
		rdsx_inbox_close(rs);
		rdsx_watch_close(rs);
		rdsx_close_traffic(rs);
		rdsx_sender_leave_conns(&rs->sender);
	}

	mutex_lock(&net->sockets.mutex);
	list_del(&rs->net_entry);
	xa_erase(&net->sockets.by_id, rs->id);
	mutex_unlock(&net->sockets.mutex);
	if (rs->laddr) {
		if (rs->ring)
			rdsx_ring_close(rs->ring);
		rdsx_unbind(rs);
	}
	if (rs->trace.rx_traces)
		atomic_dec(&net->tracers);

	if (rs->sk.sk_forward_alloc)
		__sk_mem_reclaim(&rs->sk, rs->sk.sk_forward_alloc);
	rdsx_user_put(rs->sender.user);
	sock->sk = NULL;
	sock_put(&rs->sk);
	return 0;
}

static __poll_t rdsx_poll(struct file *file, struct socket *sock, poll_table *wait)
{
	struct rdsx_sock *rs = rdsx_sk(sock->sk);
	__poll_t mask = 0, for_recvmsg = EPOLLIN | EPOLLRDNORM;
	struct rdsx_ring *ring;

	sock_poll_wait(file, sock, wait);

	ring = rdsx_sock_ring(rs);
	if (ring && rdsx_ring_takes_events(ring))
		for_recvmsg = EPOLLPRI;
	if ((for_recvmsg == EPOLLPRI ? rdsx_ring_leaves_unread(ring) : rdsx_sock_readable(rs)) ||
	    rdsx_sock_has_notifiers(rs, RDSX_NOTIFIER_COOKIE))
		mask |= for_recvmsg;
	if (ring && rdsx_ring_readable(ring))
		mask |= EPOLLIN | EPOLLRDNORM;
	if (rdsx_sock_takes_any_send(rs))
		mask |= EPOLLOUT | EPOLLWRNORM;
	/* Not ended here: epoll_ctl() polls too, and the program would never hear. */
	if (unlikely(READ_ONCE(rs->wait.retry))) {
		WRITE_ONCE(rs->wait.retry_polled, true);
		mask |= for_recvmsg | EPOLLWRBAND;
	}
	return mask;
}

#ifdef CONFIG_COMPAT
static int rdsx_compat_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg)
{
	return rdsx_ioctl(sock, cmd, (unsigned long)compat_ptr(arg));
}
#endif

static const struct proto_ops rdsx_proto_ops = {
	.family		= AF_RDS,
	.owner		= THIS_MODULE,
	.release	= rdsx_release,
	.bind		= rdsx_bind,
	.connect	= rdsx_connect,
	.getname	= rdsx_getname,
	.poll		= rdsx_poll,
	.ioctl		= rdsx_ioctl,
#ifdef CONFIG_COMPAT
	.compat_ioctl	= rdsx_compat_ioctl,
#endif
	.setsockopt	= rdsx_setsockopt,
	.getsockopt	= rdsx_getsockopt,
	.sendmsg	= rdsx_sendmsg,
	.recvmsg	= rdsx_recvmsg,
	.socketpair	= sock_no_socketpair,
	.accept		= sock_no_accept,
	.listen		= sock_no_listen,
	.shutdown	= sock_no_shutdown,
	.mmap		= rdsx_ring_mmap,
};

static int rdsx_create(struct net *net, struct socket *sock, int protocol, int kern)
{
	struct rdsx_net *rdsx = rdsx_net(net);
	struct rdsx_user *user;
	struct rdsx_sock *rs;
	struct sock *sk;
	u32 id;

	if (sock->type != SOCK_SEQPACKET || protocol)
		return -ESOCKTNOSUPPORT;

	user = rdsx_user_get_current();
	if (IS_ERR(user))
		return PTR_ERR(user);
	if (xa_alloc(&rdsx->sockets.by_id, &id, NULL, xa_limit_31b, GFP_KERNEL))
		goto put_user;
	sk = sk_alloc(net, AF_RDS, GFP_KERNEL_ACCOUNT, &rdsx_proto, kern);
	if (!sk)
		goto release_id;

	sock->ops = &rdsx_proto_ops;
	sock_init_data(sock, sk);
	sock_set_flag(sk, SOCK_RCU_FREE);
	sk->sk_write_space = rdsx_send_write_space;

	rs = rdsx_sk(sk);
	rs->id = id;
	rs->transport = RDS_TRANS_NONE;
	mutex_init(&rs->mutex);
	mutex_init(&rs->read_mutex);
	mutex_init(&rs->regions.mutex);
	rs->regions.owner.net = net;
	rdsx_id_set_init(&rs->regions.key_holders);
	rdsx_id_set_init(&rs->regions.owner.mrs);
	rdsx_id_set_init(&rs->sender.conns);
	rs->sender.sock = rs;
	rs->sender.net = rdsx;
	rdsx_inbox_init(&rs->inbox);
	rdsx_deferred_init(&rs->deferred);
	INIT_LIST_HEAD(&rs->pin_waiter);
	INIT_LIST_HEAD(&rs->wait.node);
	rdsx_watch_init(&rs->watch);
	rs->sender.user = user;

	mutex_lock(&rdsx->sockets.mutex);
	list_add_tail(&rs->net_entry, &rdsx->sockets.all);
	xa_store(&rdsx->sockets.by_id, id, rs, GFP_KERNEL); /* reserved, so it cannot fail */
	mutex_unlock(&rdsx->sockets.mutex);
	return 0;

release_id:
	xa_erase(&rdsx->sockets.by_id, id);
put_user:
	rdsx_user_put(user);
	return -ENOMEM;
}

static const struct net_proto_family rdsx_family = {
	.family	= AF_RDS,
	.create	= rdsx_create,
	.owner	= THIS_MODULE,
};

static int rdsx_create_too_early(struct net *net, struct socket *sock, int protocol, int kern)
{
	return -EAFNOSUPPORT;
}

static const struct net_proto_family rdsx_placeholder = {
	.family	= AF_RDS,
	.create	= rdsx_create_too_early,
	.owner	= THIS_MODULE,
};

static int __init rdsx_family_claim(const struct net_proto_family *family)
{
	int err = sock_register(family);

	if (err == -EEXIST)
		pr_err("another module serves AF_RDS: stop its users and run 'modprobe -r rds_rdma rds_tcp rds'\n");
	/* modprobe would take -EEXIST to mean that we are loaded. */
	return err == -EEXIST ? -EBUSY : err;
}

/* Registers AF_RDS, after which sockets can be made. -EBUSY if another module has it. Sleeps. */
int __init rdsx_family_register(void)
{
	return rdsx_family_claim(&rdsx_family);
}

/* Unregisters AF_RDS. Sleeps. */
void rdsx_family_unregister(void)
{
	sock_unregister(AF_RDS);
}

/*
 * Checks that AF_RDS is free, and registers the proto. This is the first step of loading, since
 * beside another RDS module the later steps would fail with no hint of why. Sleeps.
 */
int __init rdsx_sockets_init(void)
{
	int err = rdsx_family_claim(&rdsx_placeholder);

	if (err)
		return err;
	rdsx_family_unregister();
	rdsx_proto_set_fw_alloc(&rdsx_proto, &rdsx_memory_per_cpu);
	return proto_register(&rdsx_proto, 1);
}

/* The last step of unloading: it waits for every RCU callback of the module. */
void rdsx_sockets_exit(void)
{
	rcu_barrier();
	proto_unregister(&rdsx_proto);
}
