// SPDX-License-Identifier: GPL-2.0-only
/* The rdsx command: picks a subcommand and turns its error into an exit code. */
#include <stdio.h>
#include <string.h>

#include "error.h"
#include "text.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
	bool buffered;	/* it can print much, and flushes when it has to */
} commands[] = {
	{ "info", info_main, "show connections, sockets, queues, adapters and counters", true },
	{ "top", top_main, "watch rates, latency and congestion for each peer", true },
	{ "monitor", monitor_main, "print each change of state as it happens", true },
	{ "doctor", doctor_main, "find what is wrong with this node or the path to a peer", false },
	{ "reset", reset_main, "break connections, so that they are made again", false },
	{ "fence", fence_main, "block a peer, unblock it, or list those that are blocked", false },
	{ "metrics", metrics_main, "print this node's state for Prometheus", true },
	{ "ping", ping_main, "check that a node answers over RDS", false },
	{ "stress", stress_main, "load two nodes, verify the data and measure", false },
};

static void usage(FILE *out)
{
	fputs("Usage: rdsx COMMAND [OPTIONS]\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\n\"rdsx COMMAND --help\" lists a command's options.\n", out);
}

static int run(const struct command *cmd, int argc, char **argv)
{
	static char buffer[1 << 16];

	if (cmd->buffered)
		setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	else
		setvbuf(stdout, NULL, _IOLBF, 0);
	cmd->run(argc, argv);
	if (fflush(stdout) || ferror(stdout))
		error_set(STATUS_LOCAL, "cannot write to standard output");
	if (error_status())
		text_line(stderr, "rdsx %s: %s", cmd->name, error_text());
	if (error_status() == STATUS_USAGE)
		fprintf(stderr, "Try \"rdsx %s --help\".\n", cmd->name);
	return error_status();
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		usage(stderr);
		return STATUS_USAGE;
	}
	if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		usage(stdout);
		return STATUS_OK;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i].name))
			return run(&commands[i], argc - 1, argv + 1);

	text_line(stderr, "rdsx: unknown command \"%s\"", argv[1]);
	usage(stderr);
	return STATUS_USAGE;
}
