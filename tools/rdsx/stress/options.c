// SPDX-License-Identifier: GPL-2.0-only
/* The options of rdsx stress. One table serves parsing, help, the hand-over and JSON. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "error.h"
#include "json.h"
#include "message.h"
#include "options.h"
#include "parse.h"

#define DATAGRAM_MAX	(1024 * 1024)
#define LONG_ONLY	256	/* getopt value of the first row, if it has no letter */

enum kind { FLAG, SWITCH, NUMBER, SIZE, MODE, HOST };

static const char *const kind_names[] = {
	[FLAG] = "", [SWITCH] = "0|1", [NUMBER] = "N", [SIZE] = "SIZE", [MODE] = "MODE",
	[HOST] = "HOST",
};

static const char *const mode_names[] = {
	[MODE_BOTH] = "both", [MODE_READ] = "read", [MODE_WRITE] = "write",
};

#define AT(member)	offsetof(struct options, member)

static const struct row {
	char letter;
	const char *name;
	enum kind kind;
	size_t offset;
	u64 min, max, initial;
	const char *help;
} rows[] = {
	{ 'r', "recv-addr", HOST, AT(local_name), 0, 0, 0, "local address" },
	{ 's', "send-addr", HOST, AT(peer_name), 0, 0, 0, "be the active side, against HOST" },
	{ 'p', "port", NUMBER, AT(port), 2, UINT16_MAX, 4000, "control port; RDS ports follow it" },
	{ 0, "connect-retries", NUMBER, AT(connect_retries), 0, 86400, 10,
	  "seconds to retry for the passive side" },
	{ 'z', "report-summary", FLAG, AT(summary_only), 0, 1, 0, "print only the summary" },
	{ 'c', "report-cpu", FLAG, AT(report_cpu), 0, 1, 0, "no effect: cpu % is always shown" },
	{ 'j', "json", FLAG, AT(json), 0, 1, 0, "print only the summary, as JSON" },
	{ 0, "ring", FLAG, AT(ring), 0, 1, 0, "use rdsx's shared ring on this side" },
	{ 0, "reset", FLAG, AT(reset), 0, 1, 0, "reset the connection to -s, and exit" },
	{ 'h', "help", FLAG, AT(help), 0, 1, 0, "print this text" },

	{ 't', "tasks", NUMBER, AT(tasks), 1, 256, 1, "tasks on each side" },
	{ 'd', "depth", NUMBER, AT(depth), 1, 4096, 1, "requests in flight per pair of tasks" },
	{ 'q', "req-bytes", SIZE, AT(req_bytes), sizeof(struct header), DATAGRAM_MAX, 1024,
	  "size of a request" },
	{ 'a', "ack-bytes", SIZE, AT(ack_bytes), sizeof(struct header), DATAGRAM_MAX,
	  sizeof(struct header), "size of an ack" },
	{ 'T', "time", NUMBER, AT(seconds), 0, UINT32_MAX, 0, "seconds to run; 0 is until Ctrl-C" },
	{ 0, "timeout", NUMBER, AT(timeout), 2, 86400, 30, "seconds of silence that fail a run" },
	{ 'Q', "tos", NUMBER, AT(tos), 0, UINT8_MAX, 0, "type of service" },
	{ 'o', "one-way", FLAG, AT(one_way), 0, 1, 0, "only the active side makes requests" },
	{ 'v', "verify", FLAG, AT(verify), 0, 1, 0, "check every byte, RDMA included" },
	{ 0, "async", FLAG, AT(async), 0, 1, 0, "ask for a status for every send" },
	{ 'D', "rdma-bytes", SIZE, AT(rdma_bytes), 0, 1 << 30, 0, "RDMA transfer per request" },
	{ 'M', "rdma-mode", MODE, AT(rdma_mode), 0, MODE_WRITE, 0,
	  "both (0, the default), read (1), write (2)" },
	{ 'I', "rdma-buffers", NUMBER, AT(rdma_buffers), 1, 1024, 1, "local ranges per transfer" },
	{ 0, "rdma-alignment", SIZE, AT(rdma_alignment), 0, 65535, 0,
	  "offset of buffers from a page boundary" },
	{ 0, "rdma-use-once", SWITCH, AT(use_once), 0, 1, 0, "the kernel frees a used region" },
	{ 0, "rdma-use-get-mr", SWITCH, AT(use_get_mr), 0, 1, 0, "register with RDS_GET_MR" },
	{ 0, "rdma-cache-mrs", SWITCH, AT(cache_mrs), 0, 1, 0, "keep regions for the whole run" },
	{ 0, "rdma-use-fence", SWITCH, AT(use_fence), 0, 1, 1, "fence the ack behind a READ" },
	{ 0, "rdma-use-notifier", SWITCH, AT(use_notifier), 0, 1, 1,
	  "ask for a status for every transfer" },
};

#define ROWS_END	(rows + ARRAY_SIZE(rows))

static bool row_is_shared(const struct row *row)
{
	return row->offset >= AT(tasks);
}

static int row_getopt_value(const struct row *row)
{
	return row->letter ?: LONG_ONLY + (row - rows);
}

static u64 row_get(const struct row *row, const struct options *opts)
{
	return *(const u64 *)((const char *)opts + row->offset);
}

static int parse_mode(const struct row *row, const char *text, u64 *mode)
{
	for (*mode = 0; *mode < ARRAY_SIZE(mode_names); ++*mode)
		if (!strcmp(text, mode_names[*mode]) || (text[0] == '0' + (int)*mode && !text[1]))
			return 0;
	return error_set(STATUS_USAGE, "--%s takes both, read, write, 0, 1 or 2, not \"%s\"",
			 row->name, text);
}

static int row_set(const struct row *row, struct options *opts, const char *text)
{
	void *member = (char *)opts + row->offset;

	switch (row->kind) {
	case HOST:
		*(const char **)member = text;
		return 0;
	case SIZE:
		return parse_size(row->name, text, row->min, row->max, member);
	case MODE:
		return parse_mode(row, text, member);
	default:
		return parse_number(row->name, text, row->min, row->max, member);
	}
}

static int options_check(struct options *opts)
{
	if (opts->cache_mrs)
		opts->use_get_mr = 1;
	if (opts->cache_mrs && opts->use_once)
		return error_set(STATUS_USAGE, "a region cannot be both cached and used once");
	if (opts->rdma_bytes && opts->rdma_buffers > opts->rdma_bytes)
		return error_set(STATUS_USAGE, "--rdma-buffers is more than --rdma-bytes");
	if (!opts->use_fence && !opts->use_notifier && opts->rdma_mode != MODE_WRITE)
		return error_set(STATUS_USAGE, "a READ needs the fence or the notifier");
	if (opts->port + 2 * opts->tasks + 1 > UINT16_MAX)
		return error_set(STATUS_USAGE, "--port leaves no room for the tasks' ports");
	if (opts->reset && !opts->peer_name)
		return error_set(STATUS_USAGE, "--reset needs -s HOST");
	return 0;
}

static void options_for_getopt(struct option *longs, char *letters)
{
	*letters++ = ':';
	for (const struct row *row = rows; row < ROWS_END; row++) {
		*longs++ = (struct option){
			.name = row->name,
			.has_arg = row->kind == FLAG ? no_argument : required_argument,
			.val = row_getopt_value(row),
		};
		if (row->letter)
			*letters++ = row->letter;
		if (row->letter && row->kind != FLAG)
			*letters++ = ':';
	}
}

int options_parse(struct options *opts, int argc, char **argv)
{
	struct option longs[ARRAY_SIZE(rows) + 1] = {};
	char letters[2 * ARRAY_SIZE(rows) + 2] = {};
	const struct row *row, *shared = NULL;
	int opt;

	for (row = rows; row < ROWS_END; row++)
		if (row->initial)
			*(u64 *)((char *)opts + row->offset) = row->initial;

	options_for_getopt(longs, letters);
	while ((opt = getopt_long(argc, argv, letters, longs, NULL)) > 0) {
		for (row = rows; row < ROWS_END && row_getopt_value(row) != opt; row++)
			;
		if (row == ROWS_END)
			return parse_bad_option(opt, argv);
		if (row_set(row, opts, row->kind == FLAG ? "1" : optarg))
			return -1;
		if (row_is_shared(row))
			shared = row;
	}
	if (optind < argc)
		return error_set(STATUS_USAGE, "unexpected \"%s\": name the peer with -s",
				 argv[optind]);
	if (shared && !opts->peer_name)
		return error_set(STATUS_USAGE, "--%s belongs on the active side, which has -s HOST",
				 shared->name);
	return options_check(opts);
}

void options_usage(void)
{
	puts("Usage: rdsx stress [-r HOST]                    the passive side\n"
	     "       rdsx stress [-r HOST] -s HOST [OPTIONS]  the active side\n\n"
	     "Each side's own options:");
	for (const struct row *row = rows; row < ROWS_END; row++) {
		int width;

		if (row->offset == AT(tasks))
			puts("\nOptions that the active side chooses for both:");
		width = row->letter ? printf("  -%c, ", row->letter) : printf("%6s", "");
		width += printf("--%s %s", row->name, kind_names[row->kind]);
		printf("%*s%s", 31 - width, "", row->help);
		if (row->initial)
			printf(" (default %llu)", row->initial);
		putchar('\n');
	}
	puts("\nA SIZE is in bytes, or ends in K, M or G.");
}

void options_encode(const struct options *opts, char *text, size_t size)
{
	size_t used = 0;

	for (const struct row *row = rows; row < ROWS_END && used < size; row++)
		if (row_is_shared(row))
			used += snprintf(text + used, size - used, "%s%s=%llu",
					 used ? " " : "", row->name, row_get(row, opts));
}

int options_decode(struct options *opts, char *text)
{
	while (text) {
		char *value = strsep(&text, " "), *name = strsep(&value, "=");
		const struct row *row = rows;

		while (row < ROWS_END && strcmp(row->name, name))
			row++;
		if (row == ROWS_END || !row_is_shared(row) || !value)
			return error_set(STATUS_PEER, "the passive side has no option \"%s\"",
					 name);
		if (row_set(row, opts, value))
			return -1;
	}
	return options_check(opts);
}

void options_json(const struct options *opts)
{
	json_open("options");
	for (const struct row *row = rows; row < ROWS_END; row++) {
		if (!row_is_shared(row))
			continue;
		if (row->kind == MODE)
			json_string(row->name, mode_names[row_get(row, opts)]);
		else if (row->kind == FLAG || row->kind == SWITCH)
			json_bool(row->name, row_get(row, opts));
		else
			json_uint(row->name, row_get(row, opts));
	}
	json_close();
}
