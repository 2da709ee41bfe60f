/* SPDX-License-Identifier: GPL-2.0-only */
/* AF_RDS sockets. */
#ifndef _RDSX_SOCKET_H
#define _RDSX_SOCKET_H

#include <linux/rdsx.h>
#include <net/netns/generic.h>
#include <net/compat.h>
#include <net/sock.h>

#include "conn/conn.h"
#include "conn/orphan.h"
#include "link/rdma_net.h"
#include "socket/name.h"

/* What SO_RDS_TRANSPORT reads on a socket that is bound to a loopback address. */
#define RDSX_TRANS_LOOPBACK	RDS_TRANS_COUNT

/* With this many operations unfinished or their notifiers unread, a socket is not writable. */
#define RDSX_NOTIFIERS_MAX	65536

/**
 * struct rdsx_net - a network namespace
 * @node: its protocol state
 * @rdma: its presence on the adapters
 * @rdma_mutex: guards the next two, and the opening and closing of @rdma
 * @rdma_users: sockets that are bound to an adapter's address, or are trying to be
 * @rdma_deadline: without users, when to close @rdma even if datagrams are draining
 * @rdma_work: closes @rdma when it is no longer needed
 * @sockets_mutex: guards @sockets
 * @sockets: every open socket, for RDS_INFO
 * @waiters_lock: guards @waiters and their struct rdsx_port_wait, and the next two
 * @waiters: sockets that wait for a congested port
 * @watchers: sockets that want news of peers
 * @pin_waiters: sockets that wait for RLIMIT_MEMLOCK
 */
struct rdsx_net {
	struct rdsx_node node;
	struct rdsx_rdma_net rdma;
	struct mutex rdma_mutex; /* outside the rdma_net's own */
	unsigned int rdma_users;
	unsigned long rdma_deadline;
	struct delayed_work rdma_work;
	struct mutex sockets_mutex; /* outside the lock of any inbox */
	struct list_head sockets;
	spinlock_t waiters_lock; /* bottom halves off */
	struct list_head waiters;
	struct list_head watchers;
	struct list_head pin_waiters;
};

/**
 * struct rdsx_port_wait - a socket's interest in congested ports, by port mod 64
 * @node: in the namespace's waiters, while @refused or @blocked is not zero
 * @refused: a send got ENOBUFS, and the program is to be told when to retry
 * @blocked: a send is asleep
 * @wakes: counts the clearings that concerned it; a sleeper waits for this to move
 * @cleared: for the next RDS_CMSG_CONG_UPDATE
 * @monitor: RDS_CONG_MONITOR is on
 * @retry: without the monitor, poll is to report that a port has cleared
 * @retry_polled: and it has, so the next send or receive ends that
 */
struct rdsx_port_wait {
	struct list_head node;
	u64 refused;
	u64 blocked;
	u32 wakes;
	u64 cleared;
	bool monitor;
	bool retry;
	bool retry_polled;
};

/**
 * struct rdsx_deferred - a socket's messages that have left its send buffer: see deferred.c
 * @lock: guards the rest
 * @conns: how much each conn has
 * @charge: the sum
 */
struct rdsx_deferred {
	spinlock_t lock; /* bottom halves off; inside a conn's */
	struct list_head conns;
	u64 charge;
};

struct rdsx_event {
	struct list_head node;
	struct rdsx_peer_event body;
};

/**
 * struct rdsx_inbox - a socket's unread datagrams
 * @lock: guards the rest
 * @datagrams: in order. Only a holder of the socket's read mutex removes one
 * @notifiers: by kind, likewise; but a ring's are taken under the socket's mutex
 * @events: news of peers, likewise
 * @nr_events: how many
 * @events_lost: there was no room for one; none is added until the reader has heard so
 * @used_datagrams: what has been read, for conns to use again
 * @trim: frees those
 * @last_heard: names the conn to busy-poll, if its peer is set
 * @overruns: what each conn has brought since the inbox became overfull
 * @charge: what the datagrams count against the receive limit
 * @bytes: their payload
 * @footprint: their memory
 * @congested: the port's bit is set
 * @full: a conn has been told to stop
 * @closed: take no more
 */
struct rdsx_inbox {
	spinlock_t lock; /* bottom halves off */
	struct list_head datagrams;
	struct list_head notifiers[RDSX_NOTIFIER_KINDS];
	struct list_head events;
	u32 nr_events;
	bool events_lost;
	struct rdsx_obj_cache used_datagrams;
	struct timer_list trim;
	struct rdsx_conn_name last_heard;
	struct list_head overruns;
	size_t charge;
	size_t bytes;
	size_t footprint;
	bool congested;
	bool full;
	bool closed;
};

/**
 * struct rdsx_sock - one socket
 * @sk: the generic part
 * @net_entry: in the namespace's list
 * @watcher: in the namespace's list, with RDSX_PEER_EVENTS on
 * @user: whose shares it uses, which it holds
 * @mutex: serialises senders, and guards the fields from here to @batching.
 *	Not held while waiting for room
 * @laddr: the bound address; set once, with release, after @port
 * @port: the bound port
 * @peer: the default destination, if @connected
 * @peer_port: and its port
 * @connected: see there
 * @transport: for SO_RDS_TRANSPORT
 * @tos: picks the conn
 * @conn: the one last sent on, which it holds
 * @serial: counts the sends that were accepted
 * @batching: @conn may be holding our messages for more to come
 * @ring: its shared ring; set once, with release
 * @send_charge: what its messages count against the send limit. While that is
 *	not zero it holds a reference to @sk
 * @deferred: what they count against another budget instead
 * @nr_notifiers: those that exist, read or not ready
 * @cancelling: notifiers that a cancel or close is waiting for
 * @nr_pins: its operations and zero-copy sends that have pages pinned
 * @pinner: the process that began the last of them; only ever compared
 * @pin_waiter: in the namespace's list, while it waits for RLIMIT_MEMLOCK
 * @pool_mutex: serialises changes of @pool, and additions to @lost_keys
 * @pool: where its regions are, which it holds; RCU
 * @pool_changes: the fabric's count of changes when @pool was looked up
 * @lost_keys: of regions that ended with an earlier pool and that the program has yet to free,
 *	each with the errno that RDS_RDMA_INVALIDATE gives for it
 * @key_holders: has an entry at the number of each conn whose peer may have been sent a key
 * @keys_at_large: the program has had keys without sending them, so any peer may have one
 * @read_mutex: serialises readers, and guards @trace
 * @inbox: see there
 * @wait: see there
 * @trace: for SO_RDS_MSG_RXPATH_LATENCY
 * @recverr: for RDS_RECVERR
 * @inq: for RDSX_INQ
 *
 * The port table finds it under RCU, so it is freed after a grace period.
 */
struct rdsx_sock {
	struct sock sk;
	struct list_head net_entry;
	struct list_head watcher;
	struct rdsx_user *user;

	struct mutex mutex; /* held over page faults: take it interruptibly */
	struct rdsx_laddr *laddr;
	u16 port;
	struct rdsx_addr peer;
	u16 peer_port;
	bool connected;
	int transport;
	u8 tos;
	struct rdsx_conn *conn;
	u32 serial;
	bool batching;
	struct rdsx_ring *ring;
	atomic_t send_charge;
	struct rdsx_deferred deferred;
	atomic_t nr_notifiers;
	atomic_t cancelling;
	atomic_t nr_pins;
	const struct mm_struct *pinner;
	struct list_head pin_waiter;
	struct mutex pool_mutex; /* inside @mutex */
	struct rdsx_mr_pool __rcu *pool;
	int pool_changes;
	struct xarray lost_keys;
	struct xarray key_holders;
	bool keys_at_large;

	struct mutex read_mutex; /* likewise */
	struct rdsx_inbox inbox;
	struct rdsx_port_wait wait;
	struct rds_rx_trace_so trace;
	bool recverr;
	bool inq;
};

extern unsigned int rdsx_net_id;

static inline struct rdsx_net *rdsx_net(const struct net *net)
{
	return net_generic(net, rdsx_net_id);
}

static inline struct rdsx_sock *rdsx_sk(struct sock *sk)
{
	return container_of(sk, struct rdsx_sock, sk);
}

static inline struct rdsx_net *rdsx_sock_net(const struct rdsx_sock *rs)
{
	return rdsx_net(sock_net(&rs->sk));
}

/* The bound address, or NULL. Needs no lock. */
static inline struct rdsx_laddr *rdsx_sock_laddr(const struct rdsx_sock *rs)
{
	/* Pairs with rdsx_bind(). */
	return smp_load_acquire(&rs->laddr);
}

/* The shared ring, or NULL. Needs no lock. */
static inline struct rdsx_ring *rdsx_sock_ring(const struct rdsx_sock *rs)
{
	/* Pairs with rdsx_ring_setup(). */
	return smp_load_acquire(&rs->ring);
}

static inline bool rdsx_sock_has_notifiers(const struct rdsx_sock *rs, enum rdsx_notifier_kind kind)
{
	return !list_empty(&rs->inbox.notifiers[kind]);
}

/* The generic code stores twice what the program asked for. */
static inline u32 rdsx_send_limit(const struct rdsx_sock *rs)
{
	return READ_ONCE(rs->sk.sk_sndbuf) / 2;
}

static inline u32 rdsx_recv_limit(const struct rdsx_sock *rs)
{
	return READ_ONCE(rs->sk.sk_rcvbuf) / 2;
}

static inline u32 rdsx_busy_poll_us(const struct rdsx_sock *rs)
{
#ifdef CONFIG_NET_RX_BUSY_POLL
	return READ_ONCE(rs->sk.sk_ll_usec);
#else
	return 0;
#endif
}

static inline bool rdsx_sock_writable(const struct rdsx_sock *rs)
{
	return atomic_read(&rs->send_charge) < rdsx_send_limit(rs) &&
	       atomic_read(&rs->nr_notifiers) < RDSX_NOTIFIERS_MAX;
}

/* For poll. A send that pins nothing need not wait for RLIMIT_MEMLOCK, and so does not ask. */
static inline bool rdsx_sock_takes_any_send(const struct rdsx_sock *rs)
{
	return rdsx_sock_writable(rs) && list_empty(&rs->pin_waiter);
}

/* Books @message to @rs. Once that fills half of the buffer, it asks for an ack. */
static inline void rdsx_send_charge(struct rdsx_sock *rs, struct rdsx_tx_msg *message)
{
	u32 total = atomic_add_return(message->charge, &rs->send_charge);

	message->sender = rs;
	message->serial = rs->serial;
	if (total == message->charge)
		sock_hold(&rs->sk);
	if (total >= rdsx_send_limit(rs) / 2)
		message->ack_now = true;
}

/* For an option whose argument has one size. */
static inline int rdsx_copy_exactly(void *to, size_t size, sockptr_t value, unsigned int len)
{
	if (len != size)
		return -EINVAL;
	return copy_from_sockptr(to, value, size) ? -EFAULT : 0;
}

/* Whether the receiver is a 32-bit program on a 64-bit kernel. */
static inline bool rdsx_msg_is_compat(const struct msghdr *msg)
{
	return msg->msg_flags & MSG_CMSG_COMPAT;
}

/* How many control messages with a body of @len bytes the receiver has room for. */
static inline size_t rdsx_cmsg_room(const struct msghdr *msg, size_t len)
{
	if (rdsx_msg_is_compat(msg))
		return msg->msg_controllen / (sizeof(struct compat_cmsghdr) + ALIGN(len, 4));
	return msg->msg_controllen / CMSG_SPACE(len);
}

/* socket.c */
int rdsx_sockets_init(void);
void rdsx_sockets_exit(void);
int rdsx_family_register(void);
void rdsx_family_unregister(void);

/* netns.c */
int rdsx_netns_init(void);
void rdsx_netns_exit(void);
int rdsx_net_use_rdma(struct rdsx_net *net, const struct rdsx_addr *addr);
void rdsx_net_unuse_rdma(struct rdsx_net *net);

/* name.c */
bool rdsx_addr_is_local(struct net *net, const struct rdsx_addr *addr);
int rdsx_bind(struct socket *sock, struct sockaddr_unsized *name, int len);
void rdsx_unbind(struct rdsx_sock *rs);
int rdsx_connect(struct socket *sock, struct sockaddr_unsized *name, int len, int flags);
int rdsx_getname(struct socket *sock, struct sockaddr *name, int peer);

/* send.c */
int rdsx_sendmsg(struct socket *sock, struct msghdr *msg, size_t len);
struct rdsx_conn *rdsx_send_resolve(struct rdsx_sock *rs, void *name, int len, u16 *port);
int rdsx_send_local(struct rdsx_conn *conn, const struct rdsx_envelope *envelope,
		    struct iov_iter *from, struct rdsx_tx_req *req, struct rdsx_mr_pool *pool);
void rdsx_send_finished(const struct rdsx_conn_name *name, struct list_head *messages);
void rdsx_send_uncharge(struct rdsx_sock *rs, u32 charge);
void rdsx_send_write_space(struct sock *sk);
void rdsx_send_drop_conn(struct rdsx_sock *rs);

/* close.c */
void rdsx_close_traffic(struct rdsx_sock *rs);

/* deferred.c */
void rdsx_deferred_init(struct rdsx_deferred *deferred);
void rdsx_send_defer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
void rdsx_send_undefer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message);
bool rdsx_deferred_full(struct rdsx_sock *rs, const struct rdsx_conn *conn);

/* Whether a send of @rs to @port of @conn's peer has to wait for that destination. */
static inline bool rdsx_send_congested(struct rdsx_sock *rs, struct rdsx_conn *conn, u16 port)
{
	return rdsx_conn_congested(conn, port) ||
	       (unlikely(READ_ONCE(conn->tx.peer_down)) && rdsx_deferred_full(rs, conn));
}

/* memlock.c */
bool rdsx_memlock_watch(struct rdsx_sock *rs);
void rdsx_memlock_unwatch(struct rdsx_sock *rs);
void rdsx_memlock_pin_begun(struct rdsx_sock *rs, struct rdsx_notifier *notifier);
void rdsx_memlock_pin_ended(struct rdsx_notifier *notifier);
void rdsx_memlock_expect_nothing(struct rdsx_tx_req *req);

/* inbox.c */
void rdsx_inbox_init(struct rdsx_inbox *inbox);
enum rdsx_verdict rdsx_inbox_deliver(struct rdsx_laddr *laddr, u16 port,
				     struct list_head *datagrams, struct rdsx_obj_cache *spares);
void rdsx_inbox_consume(struct rdsx_sock *rs, struct rdsx_rx_msg *datagram);
void rdsx_inbox_account(struct rdsx_sock *rs);
u32 rdsx_inbox_take(struct rdsx_sock *rs, struct list_head *datagrams, u32 most);
void rdsx_inbox_recycle(struct rdsx_sock *rs, struct list_head *datagrams);
void rdsx_inbox_close(struct rdsx_sock *rs);

/* The oldest datagram, which stays for as long as the caller holds the read mutex. */
static inline struct rdsx_rx_msg *rdsx_inbox_peek(struct rdsx_sock *rs)
{
	lockdep_assert_held(&rs->read_mutex);

	/* Pairs with rdsx_inbox_add(), by the dependency on the address. */
	return list_first_entry_or_null(&rs->inbox.datagrams, struct rdsx_rx_msg, node);
}

/* recv.c */
bool rdsx_sock_readable(const struct rdsx_sock *rs);
bool rdsx_busy_poll(struct rdsx_sock *rs, u64 most_ns, bool (*ready)(const void *arg),
		    const void *arg);
int rdsx_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags);

/* congestion.c */
bool rdsx_port_watch(struct rdsx_sock *rs, struct rdsx_conn *conn, u16 port, bool sleep);
void rdsx_ports_cleared(struct rdsx_node *node, u64 groups);
void rdsx_port_wait_wake_all(struct rdsx_sock *rs);
void rdsx_port_wait_set_monitor(struct rdsx_sock *rs, bool on);
int rdsx_port_wait_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);
void rdsx_port_wait_end_retry(struct rdsx_sock *rs);
void rdsx_port_wait_close(struct rdsx_sock *rs);

/* event.c */
int rdsx_events_enable(struct rdsx_sock *rs, bool on);
void rdsx_events_peer_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      enum rdsx_peer_state news);
void rdsx_events_send_failed(struct rdsx_sock *rs, const struct rdsx_conn_name *name,
			     const struct rdsx_tx_msg *message);
int rdsx_events_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);
void rdsx_events_close(struct rdsx_sock *rs);

static inline bool rdsx_sock_has_events(const struct rdsx_sock *rs)
{
	return !list_empty(&rs->inbox.events) || READ_ONCE(rs->inbox.events_lost);
}

/* notifier.c */
struct rdsx_notifier *rdsx_notifier_create(struct rdsx_sock *rs, u64 token, bool wanted);
void rdsx_notifier_free(struct rdsx_notifier *notifier);
void rdsx_notifier_deliver_now(struct rdsx_notifier **notifier, int status);
void rdsx_notifiers_deliver(struct list_head *notifiers);
void rdsx_notifiers_free(struct list_head *notifiers);
int rdsx_cookies_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);
int rdsx_notifiers_report(struct rdsx_sock *rs, struct msghdr *msg, bool peek);

/* region.c */
struct rdsx_mr_pool *rdsx_sock_pool(struct rdsx_sock *rs);
int rdsx_sock_map(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, struct rdsx_conn *conn,
		  const struct rds_get_mr_args *args, u64 *cookie);
int rdsx_get_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_get_mr_for_dest(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_free_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
void rdsx_sock_regions_used(struct rdsx_sock *rs, struct list_head *datagrams);
int rdsx_sock_pass_cookie(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, struct rdsx_conn *conn,
			  u64 cookie, struct rdsx_envelope *envelope);
void rdsx_sock_note_key_holder(struct rdsx_sock *rs, const struct rdsx_conn *conn);
void rdsx_sock_regions_close(struct rdsx_sock *rs, bool revoked, long patience);

/* option.c */
int rdsx_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len);
int rdsx_getsockopt(struct socket *sock, int level, int name, char __user *value,
		    int __user *len);
int rdsx_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);

/* info.c */
int rdsx_info_get(struct rdsx_net *net, int name, char __user *value, int __user *len);

#endif
