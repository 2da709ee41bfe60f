// SPDX-License-Identifier: GPL-2.0-only
/*
 * The RDS_INFO socket options, which both modules serve to any user. IPv4 objects are taken
 * from the IPv4 lists: those exist without IPv6, and tell the type of service.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "alloc.h"
#include "error.h"
#include "rdsinfo.h"

/* Converts one of the kernel's items into the zeroed @item. Returns false to skip it. */
typedef bool (*rdsinfo_convert)(void *item, const void *raw);

struct rdsinfo_form {
	int option;
	size_t size;
	rdsinfo_convert convert;
};

/* Returns the size of an item, which a later kernel may have grown; or -1 with errno set. */
static int rdsinfo_ask(int fd, int option, char **buffer, socklen_t *len)
{
	for (*len = 0;;) {
		int size = getsockopt(fd, SOL_RDS, option, *buffer, len);

		if (size >= 0 || errno != ENOSPC || *len >= INT_MAX)
			return size;
		/* The list may grow before the next call. */
		*len = MIN(*len + *len / 4 + 4096, INT_MAX);
		*buffer = alloc_array(*buffer, *len, 1);
	}
}

static int rdsinfo_append(int fd, struct rdsinfo_form form, size_t item_size, struct rdsinfo *list)
{
	char *buffer = NULL;
	socklen_t len;
	int size = rdsinfo_ask(fd, form.option, &buffer, &len), err = 0;
	size_t count = size > 0 ? len / size : 0;

	if (size < 0 && errno != ENOPROTOOPT)
		err = error_set(STATUS_LOCAL, "cannot read RDS_INFO list %d: %m", form.option);
	else if (count && (size_t)size < form.size)
		err = error_set(STATUS_LOCAL, "RDS_INFO list %d has an unknown form", form.option);

	list->items = alloc_array(list->items, list->count + count, item_size);
	for (size_t i = 0; !err && i < count; i++) {
		void *item = memset(list->items + list->count * item_size, 0, item_size);

		list->count += form.convert(item, buffer + i * size);
	}
	free(buffer);
	return err;
}

static int rdsinfo_both(int fd, struct rdsinfo_form v4, struct rdsinfo_form v6, size_t item_size,
			struct rdsinfo *list)
{
	return rdsinfo_append(fd, v4, item_size, list) ?: rdsinfo_append(fd, v6, item_size, list);
}

static struct in6_addr rdsinfo_map(u32 ip)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), ip } };
}

static bool rdsinfo_is_v6(struct in6_addr ip)
{
	return !IN6_IS_ADDR_V4MAPPED(&ip);
}

static bool rdsinfo_counter(void *item, const void *raw)
{
	struct rds_info_counter *counter = memcpy(item, raw, sizeof(*counter));

	counter->name[sizeof(counter->name) - 1] = '\0';
	return true;
}

int rdsinfo_counters(int fd, struct rdsinfo *list)
{
	struct rdsinfo_form form = {
		RDS_INFO_COUNTERS, sizeof(struct rds_info_counter), rdsinfo_counter
	};

	return rdsinfo_append(fd, form, form.size, list);
}

static bool rdsinfo_conn4(void *item, const void *raw)
{
	const struct rds_info_connection *v4 = raw;
	struct rdsinfo_conn *conn = item;

	conn->info.next_tx_seq = v4->next_tx_seq;
	conn->info.next_rx_seq = v4->next_rx_seq;
	conn->info.laddr = rdsinfo_map(v4->laddr);
	conn->info.faddr = rdsinfo_map(v4->faddr);
	memcpy(conn->info.transport, v4->transport, TRANSNAMSIZ - 1);
	conn->info.flags = v4->flags;
	conn->tos = v4->tos;
	return true;
}

static bool rdsinfo_conn6(void *item, const void *raw)
{
	struct rdsinfo_conn *conn = item;

	memcpy(&conn->info, raw, sizeof(conn->info));
	conn->info.transport[TRANSNAMSIZ - 1] = '\0';
	conn->tos = -1;
	return rdsinfo_is_v6(conn->info.laddr);
}

int rdsinfo_conns(int fd, struct rdsinfo *list)
{
	struct rdsinfo_form v4 = {
		RDS_INFO_CONNECTIONS, sizeof(struct rds_info_connection), rdsinfo_conn4
	}, v6 = {
		RDS6_INFO_CONNECTIONS, sizeof(struct rds6_info_connection), rdsinfo_conn6
	};

	return rdsinfo_both(fd, v4, v6, sizeof(struct rdsinfo_conn), list);
}

/* The two forms differ only in their addresses, which come first. */
static bool rdsinfo_link4(void *item, const void *raw)
{
	struct rds6_info_rdma_connection *link = item;
	const struct rds_info_rdma_connection *v4 = raw;
	size_t tail = offsetof(struct rds_info_rdma_connection, src_gid);

	link->src_addr = rdsinfo_map(v4->src_addr);
	link->dst_addr = rdsinfo_map(v4->dst_addr);
	memcpy(item + offsetof(struct rds6_info_rdma_connection, src_gid), raw + tail,
	       sizeof(*v4) - tail);
	return true;
}

static bool rdsinfo_link6(void *item, const void *raw)
{
	struct rds6_info_rdma_connection *link = memcpy(item, raw, sizeof(*link));

	return rdsinfo_is_v6(link->src_addr);
}

int rdsinfo_links(int fd, struct rdsinfo *list)
{
	struct rdsinfo_form v4 = {
		RDS_INFO_IB_CONNECTIONS, sizeof(struct rds_info_rdma_connection), rdsinfo_link4
	}, v6 = {
		RDS6_INFO_IB_CONNECTIONS, sizeof(struct rds6_info_rdma_connection), rdsinfo_link6
	};

	return rdsinfo_both(fd, v4, v6, v6.size, list);
}

static bool rdsinfo_socket4(void *item, const void *raw)
{
	const struct rds_info_socket *v4 = raw;

	*(struct rds6_info_socket *)item = (struct rds6_info_socket){
		v4->sndbuf, rdsinfo_map(v4->bound_addr), rdsinfo_map(v4->connected_addr),
		v4->bound_port, v4->connected_port, v4->rcvbuf, v4->inum,
	};
	return v4->bound_addr;
}

static bool rdsinfo_socket6(void *item, const void *raw)
{
	struct rds6_info_socket *sock = memcpy(item, raw, sizeof(*sock));

	return rdsinfo_is_v6(sock->bound_addr);
}

int rdsinfo_sockets(int fd, struct rdsinfo *list)
{
	struct rdsinfo_form v4 = {
		RDS_INFO_SOCKETS, sizeof(struct rds_info_socket), rdsinfo_socket4
	}, v6 = {
		RDS6_INFO_SOCKETS, sizeof(struct rds6_info_socket), rdsinfo_socket6
	};

	return rdsinfo_both(fd, v4, v6, v6.size, list);
}

static bool rdsinfo_message4(void *item, const void *raw)
{
	const struct rds_info_message *v4 = raw;

	*(struct rds6_info_message *)item = (struct rds6_info_message){
		v4->seq, v4->len, rdsinfo_map(v4->laddr), rdsinfo_map(v4->faddr),
		v4->lport, v4->fport, v4->flags, v4->tos,
	};
	return true;
}

static bool rdsinfo_message6(void *item, const void *raw)
{
	struct rds6_info_message *message = memcpy(item, raw, sizeof(*message));

	return rdsinfo_is_v6(message->laddr);
}

int rdsinfo_messages(int fd, int option4, int option6, struct rdsinfo *list)
{
	struct rdsinfo_form v4 = { option4, sizeof(struct rds_info_message), rdsinfo_message4 };
	struct rdsinfo_form v6 = { option6, sizeof(struct rds6_info_message), rdsinfo_message6 };

	return rdsinfo_both(fd, v4, v6, v6.size, list);
}
