// SPDX-License-Identifier: GPL-2.0-only
/* Choosing records by peer, local address and type of service. */
#include <getopt.h>

#include "filter.h"
#include "parse.h"

int filter_option(struct filter *filter, int opt, char **argv)
{
	switch (opt) {
	case 'I':
		return addr_resolve_all(optarg, &filter->local);
	case 'Q':
		filter->has_tos = true;
		return parse_number("tos", optarg, 0, UINT8_MAX, &filter->tos);
	default:
		return parse_bad_option(opt, argv);
	}
}

int filter_peer_argument(struct filter *filter, int argc, char **argv)
{
	if (parse_at_most(1, argc, argv))
		return -1;
	return optind < argc ? addr_resolve_all(argv[optind], &filter->peer) : 0;
}

bool filter_is_set(const struct filter *filter)
{
	return filter->local.count || filter->peer.count || filter->has_tos;
}

/* Interfaces count only if both are known. */
static bool filter_same_scope(const union addr *a, const union addr *b)
{
	return !addr_is_link_local(a) || !a->in6.sin6_scope_id || !b->in6.sin6_scope_id ||
	       a->in6.sin6_scope_id == b->in6.sin6_scope_id;
}

static bool filter_allows(const struct addr_list *list, const char *text)
{
	union addr addr;

	if (!list->count)
		return true;
	if (!addr_parse(text, &addr))
		return false;
	for (const union addr *each = list->addrs; each < list->addrs + list->count; each++)
		if (addr_same_host(each, &addr) && filter_same_scope(each, &addr))
			return true;
	return false;
}

static bool filter_rejects(const struct record *record, const void *arg)
{
	const char *peer = record_get(record, "peer");
	const struct filter *filter = arg;

	return !filter_allows(&filter->local, record_text(record, "local")) ||
	       (peer && !filter_allows(&filter->peer, peer)) ||
	       (filter->has_tos && record_get(record, "tos") &&
		record_number(record, "tos") != filter->tos);
}

void filter_apply(const struct filter *filter, struct records *list)
{
	records_remove_if(list, filter_rejects, filter);
}
