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
	record_set_number(sock, "send_queue", 0);
	record_set_number(sock, "recv_queue", 0);
}

static int sockets_add_queues(struct node *node, struct records *list)
{
	struct records queues = {};
	int err = node_queues(node, &queues);

	records_sort(list, NAME_KEYS);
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

int node_sockets(struct node *node, struct records *list)
{
	struct rdsinfo info = {};
	int err = rdsinfo_sockets(node->fd, &info);
	const struct rds6_info_socket *sockets = info.items;
	struct stat ours = {};

	fstat(node->fd, &ours);
	for (size_t i = 0; i < info.count; i++)
		if (sockets[i].inum != ours.st_ino)
			sockets_add(list, &sockets[i]);
	free(info.items);
	if (err || !list->count)
		return err;
	node_find_processes(node, list);
	return sockets_add_queues(node, list);
}
