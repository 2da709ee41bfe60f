// SPDX-License-Identifier: GPL-2.0-only
/* Connections: from debugfs, or else from RDS_INFO, with what RDS_INFO says of their QPs. */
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

/* Spells an address of debugfs as the C library does, if link-local with the interface @scope. */
static void conns_respell(struct record *conn, const char *key, u32 scope)
{
	union addr addr;

	if (!addr_parse(record_text(conn, key), &addr))
		return;
	if (addr_is_link_local(&addr))
		addr.in6.sin6_scope_id = scope;
	record_set(conn, key, addr_str(&addr));
}

static void conns_tidy_debugfs(struct record *conn)
{
	conns_respell(conn, "local", 0);
	conns_respell(conn, "peer", 0);
	record_set(conn, "transport",
		   record_is(conn, "protocol", "loopback") ? "loopback" : "infiniband");
	if (!record_number(conn, "rtt_us"))
		record_set(conn, "rtt_us", NULL);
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

int node_conns(struct node *node, struct records *list)
{
	bool hidden = node_debugfs(node, "conns", "traffic and latency of connections", list);
	struct records links = {};
	int err = (hidden ? conns_from_rdsinfo(node, list) : 0) ?: conns_read_links(node, &links);

	for (size_t i = 0; i < list->count; i++) {
		struct record *conn = &list->rows[i];
		u32 scope = record_number(conn, "scope");

		if (!hidden)
			conns_tidy_debugfs(conn);
		conns_take_link(conn, &links);
		if (scope) {
			conns_respell(conn, "local", scope);
			conns_respell(conn, "peer", scope);
		}
	}
	records_free(&links);
	records_sort(list, CONN_KEYS);
	return err;
}
