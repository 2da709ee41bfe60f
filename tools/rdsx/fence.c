// SPDX-License-Identifier: GPL-2.0-only
/* rdsx fence: blocks peers, unblocks them, and lists those that are blocked. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <librdsx.h>

#include "alloc.h"
#include "error.h"
#include "json.h"
#include "parse.h"
#include "sock.h"

#define FENCE_JSON_VERSION	1

struct fence {
	bool unblock, list, json, help;
	char **names;
	int nr_names;
	struct addr_list *peers;	/* for each name */

	int fd;
	struct rdsx_addr *fenced;
	int nr_fenced;
};

static const char fence_usage[] =
	"Usage: rdsx fence [OPTIONS] [PEER...]\n\n"
	"Blocks each PEER: nothing more from it reaches a socket or a region of this node.\n"
	"  -u, --unblock        unblock them instead\n"
	"  -l, --list           list the peers that are blocked, as with no PEER\n"
	"  -j, --json           print JSON\n";

static const struct option fence_options[] = {
	{ "unblock", no_argument, NULL, 'u' },
	{ "list", no_argument, NULL, 'l' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static int fence_parse(struct fence *fence, int argc, char **argv)
{
	int opt;

	while ((opt = getopt_long(argc, argv, ":uljh", fence_options, NULL)) > 0) {
		switch (opt) {
		case 'u':
			fence->unblock = true;
			break;
		case 'l':
			fence->list = true;
			break;
		case 'j':
			fence->json = true;
			break;
		case 'h':
			fence->help = true;
			return 0;
		default:
			return parse_bad_option(opt, argv);
		}
	}
	fence->names = argv + optind;
	fence->nr_names = argc - optind;
	if (fence->list && (fence->nr_names || fence->unblock))
		return error_set(STATUS_USAGE, "--list takes no peer and no --unblock");
	if (fence->unblock && !fence->nr_names)
		return error_set(STATUS_USAGE, "name the peers to unblock");

	/* A name that is mistyped changes nothing. */
	fence->peers = alloc_array(NULL, fence->nr_names + 1, sizeof(*fence->peers));
	for (int i = 0; i < fence->nr_names; i++) {
		if (addr_resolve_all(fence->names[i], &fence->peers[i]))
			return -1;
	}
	return 0;
}

static int fence_explain(int err, const char *what)
{
	switch (-err) {
	case ENOPROTOOPT:
		return error_set(STATUS_LOCAL,
				 "the loaded module cannot fence: it is in-tree, or an older rdsx");
	case EPERM:
		return error_set(STATUS_LOCAL, "fencing needs CAP_NET_ADMIN");
	case EINVAL:
		return error_set(STATUS_USAGE, "%s is not the address of one host", what);
	case EADDRINUSE:
		return error_set(STATUS_USAGE, "%s is an address of this node", what);
	case ENOSPC:
		return error_set(STATUS_LOCAL, "cannot block %s: %d peers are, which is the limit",
				 what, RDSX_MAX_FENCED_PEERS);
	case ETIMEDOUT:
		return error_set(STATUS_LOCAL,
				 "a QP to %s has yet to end, so it is not blocked: try again",
				 what);
	default:
		return error_set(STATUS_LOCAL, "%s: %s", what, strerror(-err));
	}
}

/* Goes on after a failure, so that one bad address leaves no other unblocked. */
static void fence_host(const struct fence *fence, const char *name, const struct addr_list *list)
{
	size_t absent = 0;

	for (const union addr *addr = list->addrs; addr < list->addrs + list->count; addr++) {
		struct rdsx_addr peer = { .in6 = addr->in6 };
		int err = fence->unblock ? rdsx_unfence_peer(fence->fd, &peer) :
					   rdsx_fence_peer(fence->fd, &peer);

		if (err == -ENOENT)
			absent++;
		else if (err)
			fence_explain(err, addr_str(addr));
		else if (!fence->json)
			printf("%s %s\n", fence->unblock ? "unblocked" : "blocked", addr_str(addr));
	}
	if (absent == list->count)
		error_set(STATUS_PEER, "%s is not blocked: \"rdsx fence\" lists the peers that are",
			  name);
}

static int fence_run(struct fence *fence)
{
	fence->fd = sock_create();
	if (fence->fd < 0)
		return -1;
	for (int i = 0; i < fence->nr_names; i++)
		fence_host(fence, fence->names[i], &fence->peers[i]);

	fence->fenced = alloc_array(NULL, RDSX_MAX_FENCED_PEERS, sizeof(*fence->fenced));
	fence->nr_fenced = rdsx_fenced_peers(fence->fd, fence->fenced, RDSX_MAX_FENCED_PEERS);
	close(fence->fd);
	if (fence->nr_fenced < 0)
		return fence_explain(fence->nr_fenced, "cannot list the blocked peers");
	return error_status() ? -1 : 0;
}

static void fence_print(const struct fence *fence)
{
	char text[RDSX_ADDR_STRLEN];

	for (int i = 0; i < fence->nr_fenced; i++) {
		rdsx_addr_format(&fence->fenced[i], text);
		if (fence->json)
			json_string(NULL, text);
		else
			puts(text);
	}
}

static void fence_print_json(const struct fence *fence)
{
	json_begin("rdsx-fence", FENCE_JSON_VERSION);
	if (fence->nr_fenced >= 0) {
		json_open_array("fenced");
		fence_print(fence);
		json_close_array();
	}
	json_end();
}

int fence_main(int argc, char **argv)
{
	struct fence fence = { .nr_fenced = -1 };
	int err = fence_parse(&fence, argc, argv);

	if (fence.help) {
		fputs(fence_usage, stdout);
	} else if (!err) {
		err = fence_run(&fence);
		if (fence.json)
			fence_print_json(&fence);
		else if (!fence.nr_names)
			fence_print(&fence);
	}
	free(fence.fenced);
	free(fence.peers);
	return err;
}
