// SPDX-License-Identifier: GPL-2.0-only
/* Has a rail to a peer failed or been drained, or does a peer lack one that this node has? */
#include <errno.h>
#include <stdlib.h>

#include "alloc.h"
#include "doctor.h"
#include "filter.h"

#define PAIR_KEYS	KEYS("peer", "local")

/* Where the run of routes ends that equal @first in @keys. */
static struct record *routes_run_end(const struct records *list, struct record *first,
				     const char *const *keys)
{
	struct record *end = first + 1;

	while (end < list->rows + list->count && !record_compare(first, end, keys))
		end++;
	return end;
}

/*
 * Gives each of the routes between two addresses the "culprit" that its cause points to, if it has
 * one. If all are down, that is the peer's doing, which other checks tell.
 */
static void routes_blame(struct record *first, struct record *end)
{
	bool alive = false, probed = false;

	for (const struct record *route = first; route < end; route++) {
		alive |= !record_is(route, "state", "down");
		probed |= record_number(route, "flows");
	}
	for (struct record *route = first; route < end; route++) {
		bool remote = record_is(route, "cause", "peer-port") ||
			      record_is(route, "cause", "peer-setting");

		record_set_number(route, "stale", !probed);
		if (record_is(route, "cause", "local-port") ||
		    (alive && (remote || record_is(route, "cause", "no-answer"))))
			record_add(route, "culprit",
				   record_text(route, remote ? "route_peer" : "route_local"));
	}
}

static void routes_report_silence(const struct record *route, size_t more, const char *when)
{
	char *others = more ? alloc_printf(", nor do %zu more routes from there", more) : NULL;

	finding_warning("rail-down", "the rail from %s (%s) to %s of peer %s gets no answer%s%s",
			record_text(route, "route_local"), record_text(route, "interface"),
			record_text(route, "route_peer"), record_text(route, "peer"), others ?: "",
			when);
	finding_fix("check the switches and firewalls between the two ports, and run %s",
		    "\"rdsx doctor\" on the peer");
	free(others);
}

/* One finding for @route and the @more that have its cause and culprit. */
static void routes_report(const struct record *route, size_t more)
{
	const char *when = record_number(route, "stale") ? " (as of the last connection)" : "";
	const char *culprit = record_text(route, "culprit"), *peer = record_text(route, "peer");
	const char *interface = record_text(route, "interface");

	if (record_is(route, "cause", "local-port")) {
		finding_warning("rail-down",
				"the rail of %s (%s) is down: it has no link, or no adapter",
				culprit, interface);
		finding_fix("check the cable of %s, and that \"rdma link\" shows an adapter on it",
			    interface);
	} else if (record_is(route, "cause", "peer-port")) {
		finding_warning("rail-down", "the rail to %s is down: peer %s has lost that port%s",
				culprit, peer, when);
		finding_fix("run \"rdsx doctor\" on %s", peer);
	} else if (record_is(route, "cause", "peer-setting")) {
		finding_note("rail-drained", "peer %s has drained %s%s", peer, culprit, when);
		finding_fix("when its maintenance is over, take it out of %s there",
			    "net.rds.drained_rails");
	} else {
		routes_report_silence(route, more, when);
	}
}

static bool routes_is_blameless(const struct record *route, const void *unused)
{
	(void)unused;
	return !record_find(route, "culprit");
}

/* Names the first of the @count peers that have no route but the first. */
static void routes_note_lone(const struct record *route, size_t count)
{
	char *others = count > 1 ? alloc_printf(", and so have %zu more peers", count - 1) : NULL;

	finding_note("one-route", "peer %s has only one route from %s%s",
		     record_text(route, "peer"), record_text(route, "local"), others ?: "");
	finding_fix("for a second, both nodes need an address in the other network, %s",
		    "and that network in net.rds.rails: run \"rdsx doctor\" on each");
	free(others);
}

static void routes_check(struct records *list)
{
	size_t total = list->count, working = 0, lone = 0;
	struct record *first, *end, *first_lone = NULL;

	for (first = list->rows; first < list->rows + list->count; first = end) {
		end = routes_run_end(list, first, PAIR_KEYS);
		routes_blame(first, end);
		if (end == first + 1 && record_number(first, "flows") && !lone++)
			first_lone = first;
	}
	if (lone)
		routes_note_lone(first_lone, lone);
	for (size_t i = 0; i < total; i++)
		working += node_route_works(&list->rows[i]);

	records_remove_if(list, routes_is_blameless, NULL);
	records_sort(list, KEYS("cause", "culprit"));
	for (first = list->rows; first < list->rows + list->count; first = end) {
		end = routes_run_end(list, first, KEYS("cause", "culprit"));
		routes_report(first, end - first - 1);
	}
	if (!list->count)
		finding_ok("%zu of %zu can carry flows", working, total);
}

void doctor_routes(struct doctor *doctor)
{
	struct filter filter = { .peer = { { doctor->peer }, doctor_has_peer(doctor) } };
	struct records routes = {};
	int result = node_routes(&doctor->node, &routes);

	filter_apply(&filter, &routes);
	if (result == NODE_HIDDEN)
		finding_skipped("%s", node_explain(&doctor->node, EOPNOTSUPP));
	else if (routes.count)
		routes_check(&routes);
	else if (!result)
		finding_ok("no connection has a second");
	records_free(&routes);
}
