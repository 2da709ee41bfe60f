// SPDX-License-Identifier: GPL-2.0-only
/* Opening the view of a node, what it lacks, and the lists that have a single source. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "error.h"
#include "node.h"
#include "objects.h"
#include "rdsinfo.h"
#include "sock.h"
#include "table.h"
#include "text.h"

int node_open(struct node *node)
{
	*node = (struct node){ .module = module_loaded(), .fd = sock_create() };
	/* Asking for a family that is not there makes the kernel run modprobe. */
	if (node->fd < 0 || node->module == MODULE_IN_TREE)
		node->netlink_error = ENOENT;
	else
		node->netlink_error = netlink_open(&node->netlink, RDSX_FAMILY_NAME);
	return node->fd < 0 ? -1 : 0;
}

void node_let_go(struct node *node)
{
	if (node->fd >= 0)
		close(node->fd);
	node->fd = -1;
	netlink_close(&node->netlink);
	node->netlink_error = EBADF;
}

void node_close(struct node *node)
{
	node_let_go(node);
	records_free(&node->missing);
}

void node_note_missing(struct node *node, const char *what, const char *why)
{
	struct record *note;

	if (records_with(&node->missing, "what", what))
		return;
	note = records_add(&node->missing);
	record_add(note, "what", what);
	record_add(note, "why", why);
}

/* A line for each run of notes with the same reason. */
void node_print_missing(const struct node *node, FILE *out)
{
	const struct record *notes = node->missing.rows;
	bool first = true;

	for (size_t i = 0; i < node->missing.count; i++) {
		fprintf(out, "%s%s", first ? "Not shown: " : ", ", record_text(&notes[i], "what"));
		first = i + 1 == node->missing.count ||
			record_compare(&notes[i], &notes[i + 1], KEYS("why"));
		if (first)
			text_line(out, " (%s)", record_text(&notes[i], "why"));
	}
}

void node_json_missing(const struct node *node)
{
	static const struct field fields[] = { { .key = "what" }, { .key = "why" }, {} };

	table_json("missing", &node->missing, fields);
}

const char *node_explain(const struct node *node, int err)
{
	if (node->module == MODULE_IN_TREE)
		return "the in-tree module is loaded, and only rdsx has this";
	if (err == EPERM && node->netlink.socket)
		return "that needs CAP_NET_ADMIN";
	if (err != ENOENT && err != EOPNOTSUPP)
		return strerror(err);
	if (node->module == MODULE_RDSX)
		return "the rdsx module is older than this command";
	return "the module is not rdsx, or is older than this command";
}

static void node_add_object(const struct nlmsghdr *message, void *list)
{
	object_read(message, records_add(list));
}

int node_dump(struct node *node, u8 command, const char *what, struct records *list)
{
	struct netlink_request request;
	int err = node->netlink_error;

	if (!err) {
		netlink_begin(&node->netlink, &request, command, NLM_F_DUMP);
		err = netlink_ask(&node->netlink, &request, node_add_object, list);
		if (err && err != EOPNOTSUPP) {
			records_free(list);
			return error_set(STATUS_LOCAL, "cannot read the %s: %s", what,
					 strerror(err));
		}
	}
	if (!err)
		return 0;
	node_note_missing(node, what, node_explain(node, err));
	return NODE_HIDDEN;
}

void node_set_ip(struct record *record, const char *key, struct in6_addr ip)
{
	union addr addr = addr_from_ip(ip);

	record_set(record, key, addr_str(&addr));
}

int node_addresses(struct node *node, struct records *list)
{
	int result = node_dump(node, RDSX_CMD_ADDRESS_GET, "addresses", list);

	for (size_t i = 0; i < list->count; i++) {
		struct record *address = &list->rows[i];
		char name[IF_NAMESIZE];

		record_add(address, "interface",
			   if_indextoname(record_number(address, "ifindex"), name) ?: "none");
		if (!record_find(address, "device"))
			record_add(address, "device", "none");
	}
	return result;
}

int node_failures(struct node *node, struct records *list)
{
	int result = node_dump(node, RDSX_CMD_FAILURE_GET, "failures", list);

	records_sort(list, KEYS("first_ms"));
	return result;
}

int node_paths(struct node *node, struct records *list)
{
	return node_dump(node, RDSX_CMD_PATH_GET, "paths", list);
}

int node_pools(struct node *node, struct records *list)
{
	return node_dump(node, RDSX_CMD_POOL_GET, "pools", list);
}

static int node_counters_from_rdsinfo(struct node *node, struct records *list)
{
	struct rdsinfo info = {};
	int err = rdsinfo_counters(node->fd, &info);
	const struct rds_info_counter *counters = info.items;

	for (size_t i = 0; i < info.count; i++) {
		struct record *record = records_add(list);

		record_add(record, "name", (const char *)counters[i].name);
		record_set_number(record, "value", counters[i].value);
	}
	free(info.items);
	return err;
}

int node_counters(struct node *node, struct records *list)
{
	if (node->netlink_error)
		return node_counters_from_rdsinfo(node, list);
	return node_dump(node, RDSX_CMD_COUNTER_GET, "counters", list);
}
