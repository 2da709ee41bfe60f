/* SPDX-License-Identifier: GPL-2.0-only */
/* What an AF_RDS socket is made of. */
#ifndef _RDSX_SOCKET_SOCK_H
#define _RDSX_SOCKET_SOCK_H

#include <linux/rdsx.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>
#include <net/compat.h>
#include <net/sock.h>

#include "conn/orphan.h"

/* What SO_RDS_TRANSPORT reads on a socket that is bound to a loopback address. */
#define RDSX_TRANS_LOOPBACK	RDS_TRANS_COUNT

/* With this many operations unfinished or their notifiers unread, a socket is not writable. */
#define RDSX_NOTIFIERS_MAX	65536

/**
 * struct rdsx_port_wait - a socket's interest in congested ports, by port mod 64
 * @node: in the namespace's waiters, while @refused or @blocked is not zero
 * @refused: a send got ENOBUFS, and the program is to be told when to retry
 * @blocked: a send is asleep
 * @wakes: counts the clearings that concerned it; a sleeper waits for this to move
 * @cleared: for the next RDS_CMSG_CONG_UPDATE
 * @monitor: RDS_CONG_MONITOR is on
 * @retry: without the monitor, poll is to report that a port has cleared
 * @retry_polled: poll has reported @retry, so the next send or receive clears it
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
	spinlock_t lock; /* bottom halves off; inside a flow's */
	struct rb_root conns;
	u64 charge;
};

/* What a program is told. Only the events of a rail have @rail, which is their data. */
struct rdsx_news {
	struct rdsx_peer_event body;
	struct rdsx_rail_event rail;
};

struct rdsx_event {
	struct rdsx_notifier notifier;
	struct rdsx_news news;
};

/**
 * struct rdsx_watch - what a socket wants to hear of. Changed under its mutex, and read without
 * @node: in the namespace's watchers, while it has @all or @conns
 * @mask: for RDSX_EVENT_MASK, which needs no mutex
 * @all: RDSX_PEER_EVENTS is on
 * @conns: those of RDSX_PEER_WATCH, which it holds
 * @ignored: with @all, those of RDSX_PEER_UNWATCH
 */
struct rdsx_watch {
	struct list_head node;
	u32 mask;
	bool all;
	struct rdsx_id_set conns;
	struct rdsx_id_set ignored;
};

/**
 * struct rdsx_inbox - a socket's unread datagrams
 * @lock: guards the rest
 * @datagrams: in order. Only a holder of the socket's read mutex removes one
 * @notifiers: by kind. The read mutex is needed too, but for a ring's the socket's mutex
 * @nr_events: how many of those are events
 * @nr_region_events: and how many of these are REGION_ENDED, which is never dropped
 * @events_lost: there was no room for one; none is added until the reader has heard so
 * @used_datagrams: an object cache of rx_msgs that have been read, for flows to reuse
 * @trim: empties @used_datagrams
 * @last_heard: names the conn to busy-poll, if its peer is set
 * @heard_on: the flow that last brought a datagram
 * @has_read: a datagram has been read since the last send, which clears this without the lock
 * @overruns: what each flow has brought since the inbox became overfull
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
	u32 nr_events;
	u32 nr_region_events;
	bool events_lost;
	struct rdsx_obj_cache used_datagrams;
	struct rdsx_trim trim;
	struct rdsx_conn_name last_heard;
	u8 heard_on;
	bool has_read;
	struct list_head overruns;
	size_t charge;
	size_t bytes;
	size_t footprint;
	bool congested;
	bool full;
	bool closed;
};

/**
 * struct rdsx_sock_regions - a socket's memory regions
 * @mutex: serialises changes of the next two
 * @pool: that of its address's own adapter, which it holds; or NULL. RCU
 * @pool_changes: the transport's count of changes when @pool was looked up
 * @owner: stands for the socket in the pools
 * @key_holders: the &rdsx_conn.peer_id of each peer that may have been sent a key
 */
struct rdsx_sock_regions {
	struct mutex mutex; /* inside the socket's */
	struct rdsx_mr_pool __rcu *pool;
	int pool_changes;
	struct rdsx_mr_owner owner;
	struct rdsx_id_set key_holders;
};

/**
 * struct rdsx_sock - one socket
 * @sk: the generic part
 * @net_entry: in the namespace's list
 * @id: its number in the namespace
 * @sender: its port and user, and where its messages are
 * @mutex: serialises senders, and guards the fields from here to @batching.
 *	Not held while waiting for room
 * @laddr: the bound address; set once, with release, after the port in @sender
 * @peer: the default destination, if @connected
 * @peer_port: the port of that destination
 * @connected: connect() has succeeded
 * @transport: for SO_RDS_TRANSPORT
 * @tos: picks the conn
 * @conn: the one last sent on, which it holds
 * @serial: counts the sends that were accepted
 * @batching: @conn may be holding our messages for more to come
 * @ring: its shared ring; set once, with release
 * @send_charge: what its messages count against the send limit. While that is
 *	not zero it holds a reference to @sk
 * @deferred: what they count against another budget instead
 * @nr_notifiers: how many notifiers it has, whether pending or unread
 * @nr_pins: its operations and zero-copy sends that have pages pinned
 * @pinner: the process that began the last of them; only ever compared
 * @pin_waiter: in the namespace's list, while it waits for RLIMIT_MEMLOCK
 * @regions: the memory that it has registered
 * @read_mutex: serialises readers, and guards @trace
 * @inbox: what it has not read
 * @wait: the congested ports that it waits for
 * @watch: the events that it wants
 * @trace: for SO_RDS_MSG_RXPATH_LATENCY
 * @recverr: for RDS_RECVERR
 * @inq: for RDSX_INQ
 *
 * The port table finds it under RCU, so it is freed after a grace period.
 */
struct rdsx_sock {
	struct sock sk;
	struct list_head net_entry;
	u32 id;
	struct rdsx_sender sender;

	struct mutex mutex; /* held over page faults: take it interruptibly */
	struct rdsx_laddr *laddr;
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
	atomic_t nr_pins;
	const struct mm_struct *pinner;
	struct list_head pin_waiter;
	struct rdsx_sock_regions regions;

	struct mutex read_mutex; /* held over page faults too */
	struct rdsx_inbox inbox;
	struct rdsx_port_wait wait;
	struct rdsx_watch watch;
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
	return rs->sender.net;
}

/* The flow that @rs has on @conn; see rdsx_conn_flow(). */
static inline struct rdsx_flow *rdsx_sock_flow(const struct rdsx_sock *rs,
					       const struct rdsx_conn *conn)
{
	return rdsx_conn_flow(conn, rs->sender.slot);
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

#endif
