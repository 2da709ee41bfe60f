// SPDX-License-Identifier: GPL-2.0-only
/* rdsx reset: breaks connections' QPs. RDS makes them again, and loses no datagram. */
#include <errno.h>
#include <getopt.h>

#include "error.h"
#include "filter.h"
#include "json.h"
#include "node/node.h"
#include "sock.h"
#include "table.h"
#include "text.h"

#define RESET_JSON_VERSION	1

enum { OPTION_POOLS = 256, OPTION_PATHS };

struct reset {
	struct filter filter;
	bool all, pools, paths, json, help;

	struct node node;
	struct records conns;
};

static const struct field reset_fields[] = {
	{ "local", FIELD_TEXT, NULL },
	{ "peer", FIELD_TEXT, NULL },
	{ "tos", FIELD_NUMBER, NULL },
	{ "state", FIELD_TEXT, NULL },
	{}
};

static const char reset_usage[] =
	"Usage: rdsx reset [OPTIONS] [PEER]\n\n"
	"Say what to reset: a PEER, or any of these.\n"
	"  -a, --all            every connection\n"
	FILTER_USAGE
	"      --flush-pools    destroy the memory regions that are not in use\n"
	"      --flush-paths    empty the path cache\n\n"
	"  -j, --json           print JSON\n";

static const struct option reset_options[] = {
	{ "all", no_argument, NULL, 'a' },
	{ "local", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "flush-pools", no_argument, NULL, OPTION_POOLS },
	{ "flush-paths", no_argument, NULL, OPTION_PATHS },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static int reset_parse(struct reset *reset, int argc, char **argv)
{
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":aI:Q:jh", reset_options, NULL)) > 0) {
		switch (opt) {
		case 'a':
			reset->all = true;
			break;
		case OPTION_POOLS:
			reset->pools = true;
			break;
		case OPTION_PATHS:
			reset->paths = true;
			break;
		case 'j':
			reset->json = true;
			break;
		case 'h':
			reset->help = true;
			return 0;
		default:
			err = filter_option(&reset->filter, opt, argv);
		}
	}
	if (err || filter_peer_argument(&reset->filter, argc, argv))
		return -1;
	if (reset->all && filter_is_set(&reset->filter))
		return error_set(STATUS_USAGE, "--all takes no peer, --local or --tos");
	if (!reset->all && !filter_is_set(&reset->filter) && !reset->pools && !reset->paths)
		return error_set(STATUS_USAGE, "name a peer, or give --all for every connection");
	return 0;
}

/* Gives a command that has no attributes. Returns 0 or an errno. */
static int reset_command(struct node *node, u8 command)
{
	struct netlink_request request;

	if (node->netlink_error)
		return node->netlink_error;
	netlink_begin(&node->netlink, &request, command, NLM_F_ACK);
	return netlink_ask(&node->netlink, &request, NULL, NULL);
}

static int reset_flush(struct reset *reset, u8 command, const char *what)
{
	int err = reset_command(&reset->node, command);

	if (err)
		return error_set(STATUS_LOCAL, "cannot flush the %s: %s", what,
				 node_explain(&reset->node, err));
	if (!reset->json)
		printf("flushed the %s\n", what);
	return 0;
}

static bool reset_has_no_qp(const struct record *conn, const void *unused)
{
	(void)unused;
	return record_is(conn, "transport", "loopback") ||
	       record_is(conn, "local", record_text(conn, "peer"));
}

static int reset_failed(const struct reset *reset, int err)
{
	return error_set(STATUS_LOCAL, "cannot reset a connection: %s",
			 node_explain(&reset->node, err));
}

static void reset_put_ip(struct netlink_request *request, u16 type, const union addr *addr)
{
	struct in6_addr ip = addr_to_ip(addr);

	mnl_attr_put(&request->header, type, sizeof(ip), &ip);
}

static int reset_one(struct reset *reset, const struct record *conn)
{
	struct netlink *netlink = &reset->node.netlink;
	u8 tos = record_number(conn, "tos");
	struct netlink_request request;
	union addr local, peer;
	int err;

	if (!addr_parse(record_text(conn, "local"), &local) ||
	    !addr_parse(record_text(conn, "peer"), &peer))
		return error_set(STATUS_LOCAL, "cannot read the addresses of a connection");
	if (reset->node.netlink_error)
		return sock_reset(reset->node.fd, &local, &peer, tos);

	netlink_begin(netlink, &request, RDSX_CMD_CONN_RESET, NLM_F_ACK);
	reset_put_ip(&request, RDSX_A_CONN_LOCAL, &local);
	reset_put_ip(&request, RDSX_A_CONN_PEER, &peer);
	mnl_attr_put_u32(&request.header, RDSX_A_CONN_TOS, tos);
	err = netlink_ask(netlink, &request, NULL, NULL);
	/* It may have been forgotten since it was listed. */
	return err && err != ENOENT ? reset_failed(reset, err) : 0;
}

static void reset_print(const struct record *conn)
{
	bool up = record_is(conn, "state", "up");

	text_line(stdout, "%s the connection from %s to %s, TOS %llu%s%s", up ? "reset" : "left",
		  record_text(conn, "local"), record_text(conn, "peer"), record_number(conn, "tos"),
		  up ? "" : ", which is ", up ? "" : record_text(conn, "state"));
}

static int reset_conns(struct reset *reset)
{
	bool at_once = reset->all && !reset->node.netlink_error;
	int err;

	if (node_conns(&reset->node, &reset->conns))
		return -1;
	filter_apply(&reset->filter, &reset->conns);
	records_remove_if(&reset->conns, reset_has_no_qp, NULL);
	if (!reset->conns.count && !reset->all)
		return error_set(STATUS_PEER, "no connection matches: \"rdsx info\" lists them");

	/* This also breaks the pools' private QPs. */
	err = at_once ? reset_command(&reset->node, RDSX_CMD_CONN_RESET) : 0;
	if (err)
		return reset_failed(reset, err);
	for (size_t i = 0; i < reset->conns.count; i++) {
		if (!at_once && reset_one(reset, &reset->conns.rows[i]))
			return -1;
		if (!reset->json)
			reset_print(&reset->conns.rows[i]);
	}
	if (!reset->conns.count && !reset->json)
		puts("there is no connection to reset");
	return 0;
}

static int reset_run(struct reset *reset)
{
	if (node_open(&reset->node))
		return -1;
	if (reset->node.module == MODULE_IN_TREE)
		return error_set(STATUS_LOCAL, "the in-tree module is loaded, and it cannot reset");
	/* The paths go first, so that the new connections ask for theirs. */
	if (reset->paths && reset_flush(reset, RDSX_CMD_PATH_FLUSH, "path cache"))
		return -1;
	if (reset->pools && reset_flush(reset, RDSX_CMD_POOL_FLUSH, "pools"))
		return -1;
	return reset->all || filter_is_set(&reset->filter) ? reset_conns(reset) : 0;
}

int reset_main(int argc, char **argv)
{
	struct reset reset = {};
	int err;

	if (reset_parse(&reset, argc, argv))
		return -1;
	if (reset.help) {
		fputs(reset_usage, stdout);
		return 0;
	}
	err = reset_run(&reset);
	if (reset.json) {
		json_begin("rdsx-reset", RESET_JSON_VERSION);
		if (!err)
			table_json("connections", &reset.conns, reset_fields);
		json_end();
	}
	records_free(&reset.conns);
	node_close(&reset.node);
	return err;
}
