// SPDX-License-Identifier: GPL-2.0-only
/* Sockets, with the bytes that each has queued. */
#include <stdlib.h>
#include <sys/stat.h>

#include "node.h"
#include "rdsinfo.h"

#define NAME_KEYS	KEYS("local", "port")

/* An end that is not set has the address 0 of either family. */
static void sockets_set_end(struct record *sock, const char *ip_key, struct in6_addr ip,
			    const char *port_key, u16 port)
{
	if (IN6_IS_ADDR_UNSPECIFIED(&ip) || (IN6_IS_ADDR_V4MAPPED(&ip) && !ip.s6_addr32[3]))
		return;
	node_set_ip(sock, ip_key, ip);
	record_set_number(sock, port_key, ntohs(port));
}

static void sockets_add(struct records *list, const struct rds6_info_socket *from)
{
	struct record *sock = records_add(list);

	sockets_set_end(sock, "local", from->bound_addr, "port", from->bound_port);
	sockets_set_end(sock, "peer", from->connected_addr, "peer_port", from->connected_port);
	record_set_number(sock, "sndbuf", from->sndbuf);
	record_set_number(sock, "rcvbuf", from->rcvbuf);
	record_set_number(sock, "inode", from->inum);
	record_set_number(sock, "recv_queue", 0);
}

static int sockets_from_rdsinfo(struct node *node, struct records *list)
{
	struct rdsinfo info = {};
	int err = rdsinfo_sockets(node->fd, &info);
	const struct rds6_info_socket *sockets = info.items;

	for (size_t i = 0; i < info.count; i++)
		sockets_add(list, &sockets[i]);
	free(info.items);
	return err;
}

/* Adds the bytes of the queues that @read lists. */
static int sockets_add_queues(struct node *node, struct records *list,
			      int (*read)(struct node *node, struct records *list))
{
	struct records queues = {};
	int err = read(node, &queues);

	for (size_t i = 0; i < queues.count; i++) {
		const struct record *queue = &queues.rows[i];
		struct record *sock = records_find(list, queue, NAME_KEYS);
		bool unread = record_is(queue, "queue", "unread");

		if (sock)
			record_count(sock, unread ? "recv_queue" : "send_queue",
				     record_number(queue, "bytes"));
	}
	records_free(&queues);
	return err;
}

static bool sockets_is_file(const struct record *sock, const void *file)
{
	return record_number(sock, "inode") == ((const struct stat *)file)->st_ino;
}

int node_sockets(struct node *node, struct records *list)
{
	int err = node->netlink_error ? sockets_from_rdsinfo(node, list) :
					node_dump(node, RDSX_CMD_SOCKET_GET, "sockets", list);
	struct stat ours = {};
	bool sending = false;

	fstat(node->fd, &ours);
	records_remove_if(list, sockets_is_file, &ours);
	if (err || !list->count)
		return err;
	for (size_t i = 0; i < list->count; i++) {
		record_add_number(&list->rows[i], "send_queue", 0);
		sending |= record_number(&list->rows[i], "send_charge") > 0;
	}
	node_find_processes(node, list);
	records_sort(list, NAME_KEYS);
	if (node->netlink_error)
		return sockets_add_queues(node, list, node_queues);
	/* A charge is not a length, so the datagrams have to be summed. */
	return sending ? sockets_add_queues(node, list, node_send_queues) : 0;
}
