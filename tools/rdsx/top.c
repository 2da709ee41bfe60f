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

struct top {
	struct filter filter;
	u64 count, interval;
	bool batch, flows, json, help;

	struct node node;
	struct records conns;	/* or flows */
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

static const char top_usage[] =
	"Usage: rdsx top [OPTIONS] [PEER]\n\n"
	"  -c, --count N        stop after N reports (default: at Ctrl-C)\n"
	"  -i, --interval TIME  between reports, such as 5 or 200ms (default 1 s)\n"
	FILTER_USAGE
	"  -f, --flows          a row for each flow, and not for each peer\n"
	"  -b, --batch          do not clear the screen, as when not on a terminal\n"
	"  -j, --json           print each report as one line of JSON\n";

static const struct option top_options[] = {
	{ "count", required_argument, NULL, 'c' },
	{ "interval", required_argument, NULL, 'i' },
	{ "local", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "flows", no_argument, NULL, 'f' },
	{ "batch", no_argument, NULL, 'b' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static int top_parse(struct top *top, int argc, char **argv)
{
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":c:i:I:Q:fbjh", top_options, NULL)) > 0) {
		switch (opt) {
		case 'c':
			err = parse_number("count", optarg, 1, UINT32_MAX, &top->count);
			break;
		case 'i':
			err = parse_duration("interval", optarg, &top->interval);
			break;
		case 'f':
			top->flows = true;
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

/* No socket stays open between samples, since that would keep the module from unloading. */
static int top_sample(struct top *top)
{
	int err;

	node_close(&top->node);
	err = node_open(&top->node) ?:
	      (top->flows ? node_flows : node_conns)(&top->node, &top->conns);
	if (err == NODE_HIDDEN)
		err = error_set(STATUS_LOCAL, "cannot show the flows: %s",
				record_text(top->node.missing.rows, "why"));
	node_let_go(&top->node);
	top->sampled_at = now_ns();
	filter_apply(&top->filter, &top->conns);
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
	if (top->flows)
		printf("%s  flows: %zu", clock, peers->count);
	else
		printf("%s  peers: %zu  connections: %zu", clock, peers->count, top->conns.count);
	if (shown.count < peers->count)
		printf("  (the %zu busiest %s fit)", shown.count, top->flows ? "flows" : "peers");
	putchar('\n');
	table_print(&shown, top->flows ? top_flow_fields : top_fields, false);
	fflush(stdout);
	if (first || !top->batch)
		node_print_missing(&top->node, stderr);
}

static void top_json(const struct top *top, const struct records *peers, double seconds)
{
	json_begin("rdsx-top", TOP_JSON_VERSION);
	json_uint("time", time(NULL));
	json_float("seconds", seconds);
	if (top->flows)
		table_json("flows", peers, top_flow_fields);
	else
		table_json("peers", peers, top_fields);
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
	(top->flows ? rates_by_flow : rates_by_peer)(&before, &top->conns, seconds, &peers);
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
	node_close(&top.node);
	return err;
}
