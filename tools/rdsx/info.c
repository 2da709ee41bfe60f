// SPDX-License-Identifier: GPL-2.0-only
/* rdsx info: the state of this node, section by section. */
#include <ctype.h>
#include <getopt.h>

#include "error.h"
#include "filter.h"
#include "json.h"
#include "sections.h"

#define INFO_JSON_VERSION	1

struct info {
	struct node node;
	struct filter filter;
	u32 named;	/* a bit for each section on the command line */
	bool details, json, help;
	bool printed;
};

static const struct option info_options[] = {
	{ "peer", required_argument, NULL, 'p' },
	{ "local", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "details", no_argument, NULL, 'd' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static void info_usage(void)
{
	puts("Usage: rdsx info [OPTIONS] [SECTION...]\n\n"
	     "  -p, --peer HOST      only with this peer\n"
	     FILTER_USAGE
	     "  -d, --details        every field, and counters that are 0\n"
	     "  -j, --json           print JSON, which has the details\n\n"
	     "Sections, whose names may be cut short:");
	for (const struct section *section = sections; section->name; section++)
		printf("  %-12s %s%s\n", section->name, section->summary,
		       section->on_request ? " (only if named)" : "");
}

static u32 info_bit(const struct section *section)
{
	return 1U << (section - sections);
}

static int info_parse(struct info *info, int argc, char **argv)
{
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":p:I:Q:djh", info_options, NULL)) > 0) {
		switch (opt) {
		case 'p':
			err = addr_resolve_all(optarg, &info->filter.peer);
			break;
		case 'd':
			info->details = true;
			break;
		case 'j':
			info->json = true;
			break;
		case 'h':
			info->help = true;
			return 0;
		default:
			err = filter_option(&info->filter, opt, argv);
		}
	}
	for (; !err && optind < argc; optind++) {
		const struct section *section = section_find(argv[optind]);

		if (!section)
			return -1;
		info->named |= info_bit(section);
	}
	return err;
}

static bool info_wants(const struct info *info, const struct section *section)
{
	if (info->named)
		return info->named & info_bit(section);
	return !section->on_request && (section->filtered || !filter_is_set(&info->filter));
}

static bool info_is_zero(const struct record *counter, const void *unused)
{
	(void)unused;
	return !record_number(counter, "value");
}

static void info_print(struct info *info, const struct section *section, struct records *list)
{
	if (section->read == node_counters && !info->details)
		records_remove_if(list, info_is_zero, NULL);
	if (info->named != info_bit(section))
		printf("%s%c%s:\n", info->printed ? "\n" : "", toupper(section->name[0]),
		       section->name + 1);
	table_print(list, section->fields, info->details);
	info->printed = true;
}

static int info_show(struct info *info, const struct section *section)
{
	struct records list = {};
	int result = section->read(&info->node, &list);

	if (section->filtered)
		filter_apply(&info->filter, &list);
	if (result && info->json)
		json_null(section->name);
	else if (info->json)
		table_json(section->name, &list, section->fields);
	else if (!result)
		info_print(info, section, &list);
	records_free(&list);

	if (result == NODE_HIDDEN && info->named)
		error_set(STATUS_LOCAL, "cannot show the %s", section->name);
	return result < 0 ? -1 : 0;
}

int info_main(int argc, char **argv)
{
	struct info info = {};
	int err;

	if (info_parse(&info, argc, argv))
		return -1;
	if (info.help) {
		info_usage();
		return 0;
	}

	err = node_open(&info.node);
	if (info.json) {
		json_begin("rdsx-info", INFO_JSON_VERSION);
		json_string("module", module_name(info.node.module));
	}
	for (const struct section *section = sections; !err && section->name; section++)
		if (info_wants(&info, section))
			err = info_show(&info, section);
	if (info.json) {
		node_json_missing(&info.node);
		json_end();
	} else {
		fflush(stdout);
		node_print_missing(&info.node, stderr);
	}
	node_close(&info.node);
	return error_status() ? -1 : 0;
}
