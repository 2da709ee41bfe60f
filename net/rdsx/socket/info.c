// SPDX-License-Identifier: GPL-2.0-only
/*
 * The RDS_INFO options. A walk runs once to count the records, and again to
 * fill a kernel buffer of that size, so no lock is held over user memory.
 */
#include "conn/inspect.h"
#include "socket/info.h"

/**
 * struct rdsx_info - one walk
 * @ipv6: the IPv6 form, which lists both families
 * @size: of a record
 * @records: zeroed, so padding and unused fields leak nothing
 * @room: how many fit
 * @count: how many there are
 */
struct rdsx_info {
	bool ipv6;
	size_t size;
	void *records;
	size_t room;
	size_t count;
};

/* The next record to fill, for an object with the address @ip; NULL to skip it. */
static void *rdsx_info_next(struct rdsx_info *info, const struct in6_addr *ip)
{
	if (ip && !info->ipv6 && !ipv6_addr_v4mapped(ip))
		return NULL;
	return info->count++ < info->room ? info->records + (info->count - 1) * info->size : NULL;
}

static void rdsx_info_counters(struct rdsx_net *net, struct rdsx_info *info)
{
	struct rds_info_counter *record;
	int i;

	for (i = 0; i < RDSX_NR_COUNTERS; i++) {
		record = rdsx_info_next(info, NULL);
		if (!record)
			continue;
		strscpy(record->name, rdsx_counter_name(i), sizeof(record->name));
		record->value = rdsx_counter_read(i);
	}
}

static void rdsx_info_conn(void *arg, const struct rdsx_conn_report *conn)
{
	struct rdsx_info *info = arg;
	void *record = rdsx_info_next(info, &conn->name.local);
	struct rds6_info_connection v6 = {
		.next_tx_seq = conn->next_tx,
		.next_rx_seq = conn->next_rx,
		.laddr = conn->name.local,
		.faddr = conn->name.peer,
		.flags = (conn->up && conn->backlog ? RDS_INFO_CONNECTION_FLAG_SENDING : 0) |
			 (conn->connecting ? RDS_INFO_CONNECTION_FLAG_CONNECTING : 0) |
			 (conn->up ? RDS_INFO_CONNECTION_FLAG_CONNECTED : 0),
	};
	struct rds_info_connection *v4 = record;

	if (!record)
		return;

	strscpy(v6.transport, rdsx_ip_is_loopback(&conn->name.local) ||
		rdsx_ip_is_loopback(&conn->name.peer) ? "loopback" : "infiniband",
		sizeof(v6.transport));
	if (info->ipv6) {
		memcpy(record, &v6, sizeof(v6));
		return;
	}
	v4->next_tx_seq = v6.next_tx_seq;
	v4->next_rx_seq = v6.next_rx_seq;
	v4->laddr = conn->name.local.s6_addr32[3];
	v4->faddr = conn->name.peer.s6_addr32[3];
	memcpy(v4->transport, v6.transport, sizeof(v4->transport));
	v4->flags = v6.flags;
	v4->tos = conn->name.tos;
}

static void rdsx_info_conns(struct rdsx_net *net, struct rdsx_info *info)
{
	rdsx_net_report_conns(net, rdsx_info_conn, info);
}

/* The two forms differ only in their addresses, which come first. */
static void rdsx_info_rdma_conn(void *arg, const struct rdsx_conn_report *conn)
{
	const size_t tail = offsetof(struct rds6_info_rdma_connection, src_gid);
	const struct rdsx_link_report *link = &conn->link;
	struct rds6_info_rdma_connection v6;
	struct rds_info_rdma_connection *v4;
	struct rdsx_info *info = arg;
	void *record;

	BUILD_BUG_ON(sizeof(v6) - tail != sizeof(*v4) - offsetof(typeof(*v4), src_gid));
	record = conn->loopback ? NULL : rdsx_info_next(info, &conn->name.local);
	if (!record)
		return;

	memset(&v6, 0, sizeof(v6));
	v6.src_addr = conn->name.local;
	v6.dst_addr = conn->name.peer;
	memcpy(v6.src_gid, link->local_gid, sizeof(v6.src_gid));
	memcpy(v6.dst_gid, link->peer_gid, sizeof(v6.dst_gid));
	v6.max_send_wr = link->send_depth;
	v6.max_recv_wr = link->recv_depth;
	v6.max_send_sge = link->send_sges;
	v6.rdma_mr_max = link->region_pages ? rdsx_setting(mr_max) : 0;
	v6.rdma_mr_size = link->region_pages;
	v6.tos = conn->name.tos;
	v6.sl = link->service_level;
	if (info->ipv6) {
		memcpy(record, &v6, sizeof(v6));
		return;
	}
	v4 = record;
	v4->src_addr = v6.src_addr.s6_addr32[3];
	v4->dst_addr = v6.dst_addr.s6_addr32[3];
	memcpy(record + offsetof(typeof(*v4), src_gid), (void *)&v6 + tail, sizeof(v6) - tail);
}

static void rdsx_info_rdma_conns(struct rdsx_net *net, struct rdsx_info *info)
{
	rdsx_net_report_conns(net, rdsx_info_rdma_conn, info);
}

/* @envelope is as if this host had sent it. */
static void rdsx_info_message(void *arg, const struct rdsx_conn_name *name,
			      const struct rdsx_envelope *envelope)
{
	struct rdsx_info *info = arg;
	void *record = rdsx_info_next(info, &name->local);

	if (record && info->ipv6)
		*(struct rds6_info_message *)record = (struct rds6_info_message){
			.seq = envelope->seq,
			.len = envelope->len,
			.laddr = name->local,
			.faddr = name->peer,
			.lport = htons(envelope->from_port),
			.fport = htons(envelope->to_port),
			.tos = name->tos,
		};
	else if (record)
		*(struct rds_info_message *)record = (struct rds_info_message){
			.seq = envelope->seq,
			.len = envelope->len,
			.laddr = name->local.s6_addr32[3],
			.faddr = name->peer.s6_addr32[3],
			.lport = htons(envelope->from_port),
			.fport = htons(envelope->to_port),
			.tos = name->tos,
		};
}

static void rdsx_info_unsent(struct rdsx_net *net, struct rdsx_info *info)
{
	rdsx_net_report_messages(net, false, rdsx_info_message, info);
}

static void rdsx_info_unacked(struct rdsx_net *net, struct rdsx_info *info)
{
	rdsx_net_report_messages(net, true, rdsx_info_message, info);
}

static void rdsx_info_each_socket(struct rdsx_net *net, struct rdsx_info *info,
				  void (*visit)(struct rdsx_info *info, struct rdsx_sock *rs))
{
	struct rdsx_sock *rs;

	mutex_lock(&net->sockets.mutex);
	list_for_each_entry(rs, &net->sockets.all, net_entry) {
		visit(info, rs);
		cond_resched();
	}
	mutex_unlock(&net->sockets.mutex);
}

static void rdsx_info_inbox(struct rdsx_info *info, struct rdsx_sock *rs)
{
	const struct rdsx_rx_msg *datagram;

	spin_lock_bh(&rs->inbox.lock);
	list_for_each_entry(datagram, &rs->inbox.datagrams, node) {
		struct rdsx_conn_name name = {
			.local = rs->laddr->addr.ip,
			.peer = datagram->from.ip,
			.tos = datagram->tos,
		};
		struct rdsx_envelope envelope = datagram->envelope;

		swap(envelope.from_port, envelope.to_port);
		rdsx_info_message(info, &name, &envelope);
	}
	spin_unlock_bh(&rs->inbox.lock);
}

static void rdsx_info_unread(struct rdsx_net *net, struct rdsx_info *info)
{
	rdsx_info_each_socket(net, info, rdsx_info_inbox);
}

static void rdsx_info_socket(struct rdsx_info *info, struct rdsx_sock *rs)
{
	const struct rdsx_laddr *laddr = rdsx_sock_laddr(rs);
	const struct in6_addr bound = laddr ? laddr->addr.ip : (struct in6_addr){};
	/* Without the socket's mutex, which its owner can hold for ever: this may be torn. */
	const struct in6_addr peer = data_race(rs->peer.ip);
	__be16 peer_port = htons(data_race(rs->peer_port)); /* may not match @peer */
	__be16 port = laddr ? htons(rs->sender.port) : 0;
	void *record = rdsx_info_next(info, &bound);

	if (record && info->ipv6)
		*(struct rds6_info_socket *)record = (struct rds6_info_socket){
			rdsx_send_limit(rs), bound, peer, port, peer_port, rdsx_recv_limit(rs),
			sock_i_ino(&rs->sk),
		};
	else if (record)
		*(struct rds_info_socket *)record = (struct rds_info_socket){
			rdsx_send_limit(rs), bound.s6_addr32[3], peer.s6_addr32[3], port, peer_port,
			rdsx_recv_limit(rs), sock_i_ino(&rs->sk),
		};
}

static void rdsx_info_sockets(struct rdsx_net *net, struct rdsx_info *info)
{
	rdsx_info_each_socket(net, info, rdsx_info_socket);
}

static void rdsx_info_nothing(struct rdsx_net *net, struct rdsx_info *info)
{
}

#define RDSX_INFO(name, type, walk) {						\
	{ RDS_INFO_##name, RDS6_INFO_##name },					\
	{ sizeof(struct rds_info_##type), sizeof(struct rds6_info_##type) }, walk	\
}

static const struct rdsx_info_source {
	int name[2];
	u8 size[2];
	void (*walk)(struct rdsx_net *net, struct rdsx_info *info);
} rdsx_info_sources[] = {
	{
		{ RDS_INFO_COUNTERS, RDS_INFO_COUNTERS },
		{ sizeof(struct rds_info_counter), sizeof(struct rds_info_counter) },
		rdsx_info_counters,
	},
	RDSX_INFO(CONNECTIONS, connection, rdsx_info_conns),
	RDSX_INFO(SEND_MESSAGES, message, rdsx_info_unsent),
	RDSX_INFO(RETRANS_MESSAGES, message, rdsx_info_unacked),
	RDSX_INFO(RECV_MESSAGES, message, rdsx_info_unread),
	RDSX_INFO(SOCKETS, socket, rdsx_info_sockets),
	RDSX_INFO(TCP_SOCKETS, tcp_socket, rdsx_info_nothing),
	RDSX_INFO(IB_CONNECTIONS, rdma_connection, rdsx_info_rdma_conns),
	/* Oracle's path records start with those of a connection. */
	{
		{ RDSX_INFO_CONN_PATHS, RDSX_INFO_CONN_PATHS6 },
		{ sizeof(struct rds_info_connection), sizeof(struct rds6_info_connection) },
		rdsx_info_nothing,
	},
};

/* Leaves in @info all the records, or if they need more than @len bytes just their count. */
static int rdsx_info_collect(struct rdsx_net *net, const struct rdsx_info_source *source,
			     struct rdsx_info *info, size_t len)
{
	size_t most = len / info->size;

	for (;;) {
		info->count = 0;
		source->walk(net, info);
		if (info->count <= info->room)
			return 0;
		if (info->count > most)
			return -ENOSPC;

		/* Each round has more room than the last, and @most ends it. */
		kvfree(info->records);
		info->room = min(most, info->count + info->count / 2);
		info->records = kvcalloc(info->room, info->size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
		if (!info->records)
			return -ENOMEM;
	}
}

/*
 * getsockopt for the RDS_INFO options. Returns the size of a record, or an error; on -ENOSPC, @len
 * is set to what is needed. Sleeps.
 */
int rdsx_info_get(struct rdsx_net *net, int name, char __user *value, int __user *len)
{
	const struct rdsx_info_source *source = rdsx_info_sources;
	struct rdsx_info info = {};
	size_t bytes;
	int room, err;

	while (name != source->name[0] && name != source->name[1]) {
		if (++source == rdsx_info_sources + ARRAY_SIZE(rdsx_info_sources))
			return -ENOPROTOOPT;
	}
	if (get_user(room, len))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;

	info.ipv6 = name == source->name[1];
	info.size = source->size[info.ipv6];
	err = rdsx_info_collect(net, source, &info, room);
	bytes = min_t(size_t, info.count * info.size, INT_MAX);
	if (!err && copy_to_user(value, info.records, bytes))
		err = -EFAULT;
	if ((!err || err == -ENOSPC) && put_user(bytes, len))
		err = -EFAULT;
	kvfree(info.records);
	return err ?: info.size;
}
