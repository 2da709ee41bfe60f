// SPDX-License-Identifier: GPL-2.0-only
/* rdsx top: samples the connections, and shows each peer's rates. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "error.h"
#include "filter.h"
#include "json.h"
#include "node/node.h"
#include "parse.h"
#include "rates.h"
#include "table.h"
#include "wait.h"

#define TOP_JSON_VERSION	1
#define TOP_MIN_INTERVAL	(10 * NSEC_PER_MSEC)
#define TOP_SPARE_LINES		5	/* the title, the headings, a note and the cursor */
#define CLEAR_SCREEN		"\033[H\033[J"

enum top_view { TOP_PEERS, TOP_FLOWS, TOP_ROUTES };

struct top {
	struct filter filter;
	u64 count, interval;
	enum top_view view;
	bool batch, json, help;

	struct node node;
	struct records conns;	/* or flows */
	struct records routes;
	u64 sampled_at;
};

static const struct field top_fields[] = {
	{ "peer", FIELD_TEXT, "PEER" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "connections", FIELD_NUMBER, NULL },
	{ "tx_per_s", FIELD_RATE, "TX/s" },
	{ "rx_per_s", FIELD_RATE, "RX/s" },
	{ "tx_kib_per_s", FIELD_RATE, "TX-K/s" },
	{ "rx_kib_per_s", FIELD_RATE, "RX-K/s" },
	{ "rtt_us", FIELD_NUMBER, "RTT-US" },
	{ "queued_bytes", FIELD_NUMBER, "QUEUED" },
	{ "resends_per_s", FIELD_RATE, "RESENT/s" },
	{ "congested_sends_per_s", FIELD_RATE, "CONG/s" },
	{ "peer_congested", FIELD_FLAG, "CONG" },
	{ "stalled", FIELD_FLAG, "STALL" },
	{ "flows", FIELD_NUMBER, "FLOWS" },
	{ "routes_up", FIELD_NUMBER, "ROUTES" },
	{ "routes_down", FIELD_NUMBER, "DOWN" },
	{ "rdma_per_s", FIELD_RATE, NULL },
	{ "rdma_read_kib_per_s", FIELD_RATE, "READ-K/s" },
	{ "rdma_write_kib_per_s", FIELD_RATE, "WRITE-K/s" },
	{ "rdma_failures_per_s", FIELD_RATE, "FAILED/s" },
	{}
};

static const struct field top_flow_fields[] = {
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "tos", FIELD_NUMBER, "TOS" },
	{ "flow", FIELD_NUMBER, "FLOW" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "route_local", FIELD_TEXT, "FROM" },
	{ "route_peer", FIELD_TEXT, "TO" },
	{ "tx_per_s", FIELD_RATE, "TX/s" },
	{ "rx_per_s", FIELD_RATE, "RX/s" },
	{ "tx_kib_per_s", FIELD_RATE, "TX-K/s" },
	{ "rx_kib_per_s", FIELD_RATE, "RX-K/s" },
	{ "rtt_us", FIELD_NUMBER, "RTT-US" },
	{ "queued_bytes", FIELD_NUMBER, "QUEUED" },
	{ "resends_per_s", FIELD_RATE, NULL },
	{ "peer_congested", FIELD_FLAG, NULL },
	{ "stalled", FIELD_FLAG, NULL },
	{ "rdma_per_s", FIELD_RATE, NULL },
	{ "rdma_read_kib_per_s", FIELD_RATE, "READ-K/s" },
	{ "rdma_write_kib_per_s", FIELD_RATE, "WRITE-K/s" },
	{ "rdma_failures_per_s", FIELD_RATE, "FAILED/s" },
	{}
};

static const struct field top_route_fields[] = {
	{ "local", FIELD_TEXT, "LOCAL" },
	{ "peer", FIELD_TEXT, "PEER" },
	{ "route_local", FIELD_TEXT, "FROM" },
	{ "route_peer", FIELD_TEXT, "TO" },
	{ "interface", FIELD_TEXT, NULL },
	{ "state", FIELD_TEXT, "STATE" },
	{ "cause", FIELD_TEXT, NULL },
	{ "flows", FIELD_NUMBER, "FLOWS" },
	{ "tx_per_s", FIELD_RATE, "TX/s" },
	{ "rx_per_s", FIELD_RATE, "RX/s" },
	{ "tx_kib_per_s", FIELD_RATE, "TX-K/s" },
	{ "rx_kib_per_s", FIELD_RATE, "RX-K/s" },
	{ "rtt_us", FIELD_NUMBER, "RTT-US" },
	{ "queued_bytes", FIELD_NUMBER, NULL },
	{ "rdma_per_s", FIELD_RATE, NULL },
	{ "rdma_read_kib_per_s", FIELD_RATE, "READ-K/s" },
	{ "rdma_write_kib_per_s", FIELD_RATE, "WRITE-K/s" },
	{ "rdma_failures_per_s", FIELD_RATE, NULL },
	{}
};

static const struct {
	const char *name;
	const struct field *fields;
} top_views[] = {
	[TOP_PEERS] = { "peers", top_fields },
	[TOP_FLOWS] = { "flows", top_flow_fields },
	[TOP_ROUTES] = { "routes", top_route_fields },
};

static const char top_usage[] =
	"Usage: rdsx top [OPTIONS] [PEER]\n\n"
	"  -c, --count N        stop after N reports (default: at Ctrl-C)\n"
	"  -i, --interval TIME  between reports, such as 5 or 200ms (default 1 s)\n"
	FILTER_USAGE
	"  -f, --flows          a row for each flow, and not for each peer\n"
	"  -r, --routes         a row for each route\n"
	"  -b, --batch          do not clear the screen, as when not on a terminal\n"
	"  -j, --json           print each report as one line of JSON\n";

static const struct option top_options[] = {
	{ "count", required_argument, NULL, 'c' },
	{ "interval", required_argument, NULL, 'i' },
	{ "local", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "flows", no_argument, NULL, 'f' },
	{ "routes", no_argument, NULL, 'r' },
	{ "batch", no_argument, NULL, 'b' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static int top_choose(struct top *top, enum top_view view)
{
	if (top->view != TOP_PEERS && top->view != view)
		return error_set(STATUS_USAGE, "choose one of --flows and --routes");
	top->view = view;
	return 0;
}

static int top_parse(struct top *top, int argc, char **argv)
{
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":c:i:I:Q:frbjh", top_options, NULL)) > 0) {
		switch (opt) {
		case 'c':
			err = parse_number("count", optarg, 1, UINT32_MAX, &top->count);
			break;
		case 'i':
			err = parse_duration("interval", optarg, &top->interval);
			break;
		case 'f':
			err = top_choose(top, TOP_FLOWS);
			break;
		case 'r':
			err = top_choose(top, TOP_ROUTES);
			break;
		case 'b':
			top->batch = true;
			break;
		case 'j':
			top->json = true;
			break;
		case 'h':
			top->help = true;
			return 0;
		default:
			err = filter_option(&top->filter, opt, argv);
		}
	}
	if (!err && top->interval < TOP_MIN_INTERVAL)
		return error_set(STATUS_USAGE, "--interval must be at least 10ms");
	return err ?: filter_peer_argument(&top->filter, argc, argv);
}

static int top_read(struct top *top)
{
	int result;

	if (top->view == TOP_FLOWS)
		return node_flows(&top->node, &top->conns);
	result = node_routes(&top->node, &top->routes);
	if (top->view == TOP_ROUTES)
		return result ?: node_flows(&top->node, &top->conns);
	return result < 0 ? -1 : node_conns(&top->node, &top->conns);
}

/* No socket stays open between samples, since that would keep the module from unloading. */
static int top_sample(struct top *top)
{
	int err;

	node_close(&top->node);
	records_free(&top->routes);
	err = node_open(&top->node) ?: top_read(top);
	if (err == NODE_HIDDEN)
		err = error_set(STATUS_LOCAL, "cannot show the %s: %s", top_views[top->view].name,
				record_text(top->node.missing.rows, "why"));
	node_let_go(&top->node);
	top->sampled_at = now_ns();
	filter_apply(&top->filter, &top->conns);
	filter_apply(&top->filter, &top->routes);
	return err;
}

static size_t top_screen_rows(void)
{
	struct winsize size = {};

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_row)
		return SIZE_MAX;
	return MAX(size.ws_row - TOP_SPARE_LINES, 1);
}

static void top_print(const struct top *top, const struct records *peers, bool first)
{
	struct records shown = *peers;
	time_t now = time(NULL);
	char clock[16];

	if (!top->batch) {
		fputs(CLEAR_SCREEN, stdout);
		shown.count = MIN(shown.count, top_screen_rows());
	} else if (!first) {
		putchar('\n');
	}
	strftime(clock, sizeof(clock), "%T", localtime(&now));
	printf("%s  %s: %zu", clock, top_views[top->view].name, peers->count);
	if (top->view == TOP_PEERS)
		printf("  connections: %zu", top->conns.count);
	if (shown.count < peers->count)
		printf("  (the %zu busiest %s fit)", shown.count, top_views[top->view].name);
	putchar('\n');
	table_print(&shown, top_views[top->view].fields, false);
	fflush(stdout);
	if (first || !top->batch)
		node_print_missing(&top->node, stderr);
}

static void top_json(const struct top *top, const struct records *peers, double seconds)
{
	json_begin("rdsx-top", TOP_JSON_VERSION);
	json_uint("time", time(NULL));
	json_float("seconds", seconds);
	table_json(top_views[top->view].name, peers, top_views[top->view].fields);
	node_json_missing(&top->node);
	json_end();
	fflush(stdout);
}

static int top_report(struct top *top, bool first)
{
	struct records before = top->conns, peers = {};
	u64 since = top->sampled_at;
	double seconds;
	int err;

	top->conns = (struct records){};
	err = top_sample(top);
	seconds = (double)(top->sampled_at - since) / NSEC_PER_SEC;
	if (top->view == TOP_ROUTES) {
		peers = top->routes;
		top->routes = (struct records){};
		rates_by_route(&before, &top->conns, seconds, &peers);
	} else if (top->view == TOP_FLOWS) {
		rates_by_flow(&before, &top->conns, seconds, &peers);
	} else {
		rates_by_peer(&before, &top->conns, seconds, &peers);
		rates_count_routes(&top->routes, &peers);
	}
	if (!err && top->json)
		top_json(top, &peers, seconds);
	else if (!err)
		top_print(top, &peers, first);
	records_free(&peers);
	records_free(&before);
	return err;
}

static int top_run(struct top *top)
{
	int err = top_sample(top);

	for (u64 done = 0; !err && done < top->count && !ferror(stdout); done++) {
		u64 due = top->sampled_at + top->interval;

		do {
			err = wait_until(NULL, 0, due);
		} while (!err && !wait_interrupts() && now_ns() < due);
		if (wait_interrupts())
			break;
		err = err ?: top_report(top, !done);
	}
	return err;
}

int top_main(int argc, char **argv)
{
	const char *terminal = getenv("TERM") ?: "dumb";
	struct top top = {
		.count = UINT64_MAX,
		.interval = NSEC_PER_SEC,
		.batch = !isatty(STDOUT_FILENO) || !strcmp(terminal, "dumb"),
		.node.fd = -1,
	};
	int err;

	if (top_parse(&top, argc, argv))
		return -1;
	if (top.help) {
		fputs(top_usage, stdout);
		return 0;
	}
	json_use_one_line();
	wait_catch_signals();
	err = top_run(&top);
	if (err && top.json) {
		json_begin("rdsx-top", TOP_JSON_VERSION);
		json_end();
	}
	records_free(&top.conns);
	records_free(&top.routes);
	node_close(&top.node);
	return err;
}
