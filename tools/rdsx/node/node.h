/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_NODE_H
#define RDSX_NODE_NODE_H

#include <netinet/in.h>
#include <stdio.h>

#include "module.h"
#include "netlink.h"
#include "record.h"

/* A view of this node's RDS, in the caller's network namespace. */
struct node {
	enum module module;
	int fd;			/* for RDS_INFO */
	struct netlink netlink;
	int netlink_error;	/* why that is not open */
	struct records missing;	/* "what" could not be read, and "why" */
};

/* What identifies a connection, and orders a list of them. */
#define CONN_KEYS	KEYS("peer", "local", "tos", "transport")
#define FLOW_KEYS	KEYS("peer", "local", "tos", "flow")

/* Fails if no module is loaded. Call node_close() even then. */
int node_open(struct node *node);
/* Closes the sockets, which hold the module, and keeps the notes of what is missing. */
void node_let_go(struct node *node);
void node_close(struct node *node);

/*
 * Each fills an empty @list with what the user may see, and notes the rest as missing. It
 * returns 0, NODE_HIDDEN if the whole list is missing, or -1 after setting an error.
 */
#define NODE_HIDDEN	1
int node_adapters(struct node *node, struct records *list);
int node_addresses(struct node *node, struct records *list);
int node_conns(struct node *node, struct records *list);
int node_counters(struct node *node, struct records *list);
int node_failures(struct node *node, struct records *list);
int node_flows(struct node *node, struct records *list);
int node_messages(struct node *node, struct records *list);
int node_paths(struct node *node, struct records *list);
int node_pools(struct node *node, struct records *list);
int node_queues(struct node *node, struct records *list);
int node_sockets(struct node *node, struct records *list);

/* What an errno from the module's netlink family means, and what to do about it. */
const char *node_explain(const struct node *node, int err);

/* Says what is missing: in words, or as the member "missing". */
void node_print_missing(const struct node *node, FILE *out);
void node_json_missing(const struct node *node);

/* For the files that make the lists. */
void node_note_missing(struct node *node, const char *what, const char *why);
/* As the lists above, from the dump @command. Without it, @what is noted as missing. */
int node_dump(struct node *node, u8 command, const char *what, struct records *list);
int node_send_queues(struct node *node, struct records *list);
void node_set_ip(struct record *record, const char *key, struct in6_addr ip);
void node_find_processes(struct node *node, struct records *sockets);

#endif
