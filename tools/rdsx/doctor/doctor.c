// SPDX-License-Identifier: GPL-2.0-only
/* rdsx doctor: runs the checks, from the module outwards, so a cause comes before its effects. */
#include <getopt.h>

#include "doctor.h"
#include "json.h"
#include "parse.h"

#define DOCTOR_JSON_VERSION	1

static const struct check {
	const char *name;
	void (*run)(struct doctor *doctor);
	bool needs_rds, needs_peer;
} checks[] = {
	{ "module", .run = doctor_module },
	{ "adapters", .run = doctor_adapters },
	{ "partitions", .run = doctor_partitions },
	{ "addresses", doctor_addresses, .needs_rds = true },
	{ "rails", doctor_rails, .needs_rds = true },
	{ "subnet", doctor_subnet, .needs_rds = true },
	{ "management", doctor_management, .needs_rds = true },
	{ "mtu", doctor_mtu, .needs_rds = true },
	{ "limits", doctor_limits, .needs_rds = true },
	{ "sockets", doctor_sockets, .needs_rds = true },
	{ "path-mtu", doctor_path_mtu, .needs_rds = true, .needs_peer = true },
	{ "loss", doctor_loss, .needs_rds = true },
	{ "peer", doctor_peer, .needs_rds = true, .needs_peer = true },
	{ "routes", doctor_routes, .needs_rds = true },
	{ "connections", doctor_conns, .needs_rds = true },
	{ "memlock", .run = doctor_memlock },
};

struct doctor_options {
	const char *source;
	bool json, help;
};

static const char doctor_usage[] =
	"Usage: rdsx doctor [OPTIONS] [PEER]\n\n"
	"Checks this node and, with a PEER, the path to it. Names the fix for what it finds.\n\n"
	"  -I, --local HOST     reach the peer from this address (default: from the route)\n"
	"  -Q, --tos N          type of service (default 0)\n"
	"  -W, --timeout TIME   how long to wait for each answer (default 5 s)\n"
	"  -j, --json           print JSON\n";

static const struct option doctor_long_options[] = {
	{ "local", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "timeout", required_argument, NULL, 'W' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

/* A peer without a route is a finding, not a mistake on the command line. */
static int doctor_resolve(struct doctor *doctor, const char *source, const char *peer)
{
	if (!addr_resolve_pair(source, peer, &doctor->local, &doctor->peer))
		return 0;
	if (error_status() == STATUS_USAGE)
		return -1;
	error_clear();
	doctor->local = (union addr){};
	return 0;
}

static int doctor_parse(struct doctor *doctor, struct doctor_options *opts, int argc, char **argv)
{
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":I:Q:W:jh", doctor_long_options, 0)) > 0) {
		switch (opt) {
		case 'I':
			opts->source = optarg;
			break;
		case 'Q':
			err = parse_number("tos", optarg, 0, UINT8_MAX, &doctor->tos);
			break;
		case 'W':
			err = parse_duration("timeout", optarg, &doctor->timeout);
			break;
		case 'j':
			opts->json = true;
			break;
		case 'h':
			opts->help = true;
			return 0;
		default:
			err = parse_bad_option(opt, argv);
		}
	}
	if (err || parse_at_most(1, argc, argv))
		return -1;
	if (!doctor->timeout)
		return error_set(STATUS_USAGE, "--timeout must be more than 0");
	if (optind < argc)
		return doctor_resolve(doctor, opts->source, argv[optind]);
	if (opts->source || doctor->tos)
		return error_set(STATUS_USAGE, "--local and --tos need a peer");
	return 0;
}

static void doctor_run(struct doctor *doctor, const struct check *check)
{
	if (check->needs_peer && !doctor_has_peer(doctor))
		return;
	findings_check(check->name);
	if (check->needs_rds && !doctor_has_rds(doctor))
		finding_skipped("needs an RDS module");
	else
		check->run(doctor);
	if (!error_status())
		return;
	finding_problem(error_status(), "check-failed", "%s", error_text());
	finding_fix("put that right, and run \"rdsx doctor\" again");
	error_clear();
}

int doctor_main(int argc, char **argv)
{
	struct doctor doctor = { .timeout = 5 * NSEC_PER_SEC, .fd = -1 };
	struct doctor_options opts = {};
	int err;

	if (doctor_parse(&doctor, &opts, argc, argv))
		return -1;
	if (opts.help) {
		fputs(doctor_usage, stdout);
		return 0;
	}

	findings_start(opts.json);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		doctor_run(&doctor, &checks[i]);
	if (opts.json)
		json_begin("rdsx-doctor", DOCTOR_JSON_VERSION);
	err = findings_finish();
	if (opts.json)
		json_end();

	records_free(&doctor.blamed);
	records_free(&doctor.addresses);
	records_free(&doctor.adapters);
	node_close(&doctor.node);
	return err;
}
