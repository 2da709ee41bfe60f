// SPDX-License-Identifier: GPL-2.0-only
/* Opening the view of a node, what it lacks, and the lists that have a single source. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "debugfs.h"
#include "node.h"
#include "rdsinfo.h"
#include "sock.h"
#include "table.h"
#include "text.h"

int node_open(struct node *node)
{
	*node = (struct node){ .module = module_loaded(), .fd = sock_create() };
	return node->fd < 0 ? -1 : 0;
}

void node_let_go(struct node *node)
{
	if (node->fd >= 0)
		close(node->fd);
	node->fd = -1;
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

int node_debugfs(struct node *node, const char *name, const char *what, struct records *list)
{
	if (debugfs_read(name, list))
		return 0;
	node_note_missing(node, what, debugfs_explain(errno));
	return NODE_HIDDEN;
}

void node_set_ip(struct record *record, const char *key, struct in6_addr ip)
{
	union addr addr = addr_from_ip(ip);

	record_set(record, key, addr_str(&addr));
}

int node_addresses(struct node *node, struct records *list)
{
	return node_debugfs(node, "addresses", "addresses", list);
}

int node_paths(struct node *node, struct records *list)
{
	return node_debugfs(node, "paths", "paths", list);
}

int node_pools(struct node *node, struct records *list)
{
	return node_debugfs(node, "pools", "pools", list);
}

int node_counters(struct node *node, struct records *list)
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
