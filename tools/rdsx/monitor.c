// SPDX-License-Identifier: GPL-2.0-only
/* rdsx monitor: prints the module's events as they come. It does not keep the module loaded. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "error.h"
#include "filter.h"
#include "json.h"
#include "node/node.h"
#include "node/objects.h"
#include "parse.h"
#include "table.h"
#include "text.h"
#include "wait.h"

#define MONITOR_JSON_VERSION	1
/* Asked for. The kernel gives no more than net.core.rmem_max. */
#define MONITOR_BUFFER		(8 << 20)

struct monitor {
	struct filter filter;
	u64 left;
	bool json, help;

	/* Of the controller, which tells when rdsx comes and goes. It hears rdsx's group too. */
	struct netlink netlink;
	bool loaded;
};

/* A line begins with those that have a heading, and has the others as key=value. */
static const struct field monitor_fields[] = {
	{ "time_ms", FIELD_TIME, "TIME" },
	{ "event", FIELD_TEXT, "EVENT" },
	{ "state", FIELD_TEXT, "STATE" },
	{ "local", FIELD_TEXT, NULL },
	{ "peer", FIELD_TEXT, NULL },
	{ "tos", FIELD_NUMBER, NULL },
	{ "flow", FIELD_NUMBER, NULL },
	{ "reason", FIELD_TEXT, NULL },
	{}
};

/* By command. */
static const char *const monitor_events[] = {
	[RDSX_CMD_FLOW_NTF] = "flow",
	[RDSX_CMD_PEER_NTF] = "peer",
};

static const char monitor_usage[] =
	"Usage: rdsx monitor [OPTIONS] [PEER]\n\n"
	"  -c, --count N        stop after N events of connections (default: at Ctrl-C)\n"
	FILTER_USAGE
	"  -j, --json           print each event as one line of JSON\n";

static const struct option monitor_options[] = {
	{ "count", required_argument, NULL, 'c' },
	{ "local", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static int monitor_parse(struct monitor *monitor, int argc, char **argv)
{
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":c:I:Q:jh", monitor_options, NULL)) > 0) {
		switch (opt) {
		case 'c':
			err = parse_number("count", optarg, 1, UINT32_MAX, &monitor->left);
			break;
		case 'j':
			monitor->json = true;
			break;
		case 'h':
			monitor->help = true;
			return 0;
		default:
			err = filter_option(&monitor->filter, opt, argv);
		}
	}
	return err ?: filter_peer_argument(&monitor->filter, argc, argv);
}

static void monitor_print(const struct monitor *monitor, const struct record *event)
{
	u64 ms = record_number(event, "time_ms");
	time_t seconds = ms / 1000;
	char clock[32];

	if (monitor->json) {
		json_begin("rdsx-monitor", MONITOR_JSON_VERSION);
		table_json_members(event, monitor_fields);
		json_end();
		return;
	}
	strftime(clock, sizeof(clock), "%FT%T", localtime(&seconds));
	printf("%s.%03llu %s %s", clock, ms % 1000, record_text(event, "event"),
	       record_text(event, "state"));
	for (const struct field *field = monitor_fields; field->key; field++) {
		char *safe;

		if (field->heading || !record_find(event, field->key))
			continue;
		safe = text_for_terminal(record_get(event, field->key));
		printf(" %s=%s", field->key, safe);
		free(safe);
	}
	putchar('\n');
}

/* An event that the command has noticed by itself. */
static void monitor_say(const struct monitor *monitor, const char *what, const char *state)
{
	struct records list = {};
	struct record *event = records_add(&list);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	record_add_number(event, "time_ms", now.tv_sec * 1000ULL + now.tv_nsec / NSEC_PER_MSEC);
	record_add(event, "event", what);
	record_add(event, "state", state);
	monitor_print(monitor, event);
	records_free(&list);
}

static void monitor_set_loaded(struct monitor *monitor, bool loaded)
{
	if (monitor->loaded != loaded)
		monitor_say(monitor, "module", loaded ? "loaded" : "unloaded");
	monitor->loaded = loaded;
}

/* The group has another number each time that rdsx is loaded. Returns 0 or an errno. */
static int monitor_join(struct monitor *monitor)
{
	enum module module = module_loaded();
	struct netlink rdsx = {};
	int err = ENOENT;

	if (module != MODULE_NONE && module != MODULE_IN_TREE)
		err = netlink_open(&rdsx, RDSX_FAMILY_NAME) ?:
		      netlink_join(&monitor->netlink, rdsx.group);
	netlink_close(&rdsx);
	monitor_set_loaded(monitor, !err);
	return err;
}

static void monitor_take(const struct nlmsghdr *message, void *arg)
{
	u8 command = netlink_command(message);
	struct monitor *monitor = arg;
	struct records list = {};

	if (message->nlmsg_type == GENL_ID_CTRL) {
		if (!netlink_names_family(message, RDSX_FAMILY_NAME))
			return;
		if (command == CTRL_CMD_DELFAMILY)
			monitor_set_loaded(monitor, false);
		else if (command == CTRL_CMD_NEWFAMILY)
			monitor_join(monitor);
		return;
	}
	if (!monitor->left || command >= ARRAY_SIZE(monitor_events) || !monitor_events[command])
		return;

	object_read(message, records_add(&list));
	record_add(list.rows, "event", monitor_events[command]);
	filter_apply(&monitor->filter, &list);
	if (list.count) {
		monitor_print(monitor, list.rows);
		monitor->left--;
	}
	records_free(&list);
}

static int monitor_open(struct monitor *monitor)
{
	struct node node = { .module = module_loaded() };
	int size = MONITOR_BUFFER, err;

	if (node.module == MODULE_NONE)
		return error_set(STATUS_LOCAL, "no RDS module is loaded: run \"modprobe rdsx\"");
	err = netlink_open(&monitor->netlink, "nlctrl") ?:
	      netlink_join(&monitor->netlink, monitor->netlink.group) ?: monitor_join(monitor);
	if (err)
		return error_set(STATUS_LOCAL, "cannot follow events: %s",
				 node_explain(&node, err));
	setsockopt(mnl_socket_get_fd(monitor->netlink.socket), SOL_SOCKET, SO_RCVBUF, &size,
		   sizeof(size));
	return 0;
}

static int monitor_run(struct monitor *monitor)
{
	struct pollfd fd = { mnl_socket_get_fd(monitor->netlink.socket), .events = POLLIN };

	while (monitor->left && !fflush(stdout) && !wait_interrupts()) {
		int err, ready = wait_until(&fd, 1, WAIT_FOR_EVER);

		if (ready < 0)
			return -1;
		err = ready ? netlink_receive(&monitor->netlink, monitor_take, monitor) : 0;
		if (err == ENOBUFS) {
			monitor_say(monitor, "events", "lost");
			/* The controller's may be among them. */
			monitor_join(monitor);
		} else if (err) {
			return error_set(STATUS_LOCAL, "cannot read events: %s", strerror(err));
		}
	}
	return 0;
}

int monitor_main(int argc, char **argv)
{
	struct monitor monitor = { .left = UINT64_MAX };
	int err;

	if (monitor_parse(&monitor, argc, argv))
		return -1;
	if (monitor.help) {
		fputs(monitor_usage, stdout);
		return 0;
	}
	json_use_one_line();
	wait_catch_signals();
	err = monitor_open(&monitor) ?: monitor_run(&monitor);
	if (err && monitor.json) {
		json_begin("rdsx-monitor", MONITOR_JSON_VERSION);
		json_end();
	}
	netlink_close(&monitor.netlink);
	return err;
}
