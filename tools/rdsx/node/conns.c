// SPDX-License-Identifier: GPL-2.0-only
/* Connections and their flows. A module without netlink has only RDS_INFO, in two lists. */
#include <arpa/inet.h>
#include <stdlib.h>

#include "addr.h"
#include "node.h"
#include "rdsinfo.h"

#define END_KEYS	KEYS("peer", "local")

static const char *conns_state(u8 flags)
{
	if (flags & RDS_INFO_CONNECTION_FLAG_CONNECTED)
		return "up";
	return flags & RDS_INFO_CONNECTION_FLAG_CONNECTING ? "connecting" : "idle";
}

static int conns_from_rdsinfo(struct node *node, struct records *list)
{
	struct rdsinfo info = {};
	int err = rdsinfo_conns(node->fd, &info);
	const struct rdsinfo_conn *conns = info.items;

	for (size_t i = 0; i < info.count; i++) {
		const struct rds6_info_connection *from = &conns[i].info;
		struct record *conn = records_add(list);

		node_set_ip(conn, "local", from->laddr);
		node_set_ip(conn, "peer", from->faddr);
		if (conns[i].tos >= 0)
			record_set_number(conn, "tos", conns[i].tos);
		record_add(conn, "transport", (const char *)from->transport);
		record_add(conn, "state", conns_state(from->flags));
		record_set_number(conn, "next_tx", from->next_tx_seq);
		record_set_number(conn, "next_rx", from->next_rx_seq);
	}
	free(info.items);
	return err;
}

static void conns_add_gid(struct record *link, const char *key, const u8 *gid)
{
	char text[INET6_ADDRSTRLEN];

	record_add(link, key, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

static int conns_read_links(struct node *node, struct records *list)
{
	struct rdsinfo info = {};
	int err = rdsinfo_links(node->fd, &info);
	const struct rds6_info_rdma_connection *from = info.items;

	for (size_t i = 0; i < info.count; i++, from++) {
		struct record *link = records_add(list);

		node_set_ip(link, "local", from->src_addr);
		node_set_ip(link, "peer", from->dst_addr);
		record_set_number(link, "tos", from->tos);
		/* The rest is set only while there is a QP. */
		if (!from->max_send_wr)
			continue;
		record_set_number(link, "sl", from->sl);
		conns_add_gid(link, "local_gid", from->src_gid);
		conns_add_gid(link, "peer_gid", from->dst_gid);
		record_set_number(link, "send_wr", from->max_send_wr);
		record_set_number(link, "recv_wr", from->max_recv_wr);
		record_set_number(link, "send_sge", from->max_send_sge);
		record_set_number(link, "mr_max", from->rdma_mr_max);
		record_set_number(link, "mr_pages", from->rdma_mr_size);
	}
	free(info.items);
	records_sort(list, END_KEYS);
	return err;
}

/* The kernel lists both in one order, so a conn whose TOS is unknown takes the next link. */
static void conns_take_link(struct record *conn, struct records *links)
{
	struct record *link = records_find(links, conn, END_KEYS);

	if (!link || !record_is(conn, "transport", "infiniband"))
		return;
	for (; link < links->rows + links->count && !record_compare(link, conn, END_KEYS); link++) {
		if (record_get(link, "taken") ||
		    (record_get(conn, "tos") && record_compare(link, conn, KEYS("tos"))))
			continue;
		record_merge(conn, link);
		record_add(link, "taken", "1");
		return;
	}
}

static int conns_without_netlink(struct node *node, struct records *list)
{
	struct records links = {};
	int err = conns_from_rdsinfo(node, list) ?: conns_read_links(node, &links);

	for (size_t i = 0; i < list->count; i++)
		conns_take_link(&list->rows[i], &links);
	records_free(&links);
	return err;
}

static int conns_dump(struct node *node, u8 command, const char *what, struct records *list)
{
	int result = node_dump(node, command, what, list);

	for (size_t i = 0; i < list->count; i++) {
		struct record *conn = &list->rows[i];

		record_add(conn, "transport",
			   record_is(conn, "protocol", "loopback") ? "loopback" : "infiniband");
		if (!record_find(conn, "device"))
			record_add(conn, "device", "none");
	}
	return result;
}

int node_conns(struct node *node, struct records *list)
{
	int result = conns_dump(node, RDSX_CMD_CONN_GET, "traffic and latency of connections",
				list);

	if (result == NODE_HIDDEN)
		result = conns_without_netlink(node, list);
	records_sort(list, CONN_KEYS);
	return result;
}

int node_flows(struct node *node, struct records *list)
{
	int result = conns_dump(node, RDSX_CMD_FLOW_GET, "flows", list);

	records_sort(list, FLOW_KEYS);
	return result;
}
