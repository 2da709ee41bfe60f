// SPDX-License-Identifier: GPL-2.0-only
/* The routes to peers, each with the interface that it leaves by. */
#include "node.h"

static int routes_add_interfaces(struct node *node, struct records *list)
{
	struct records addresses = {};
	int result = node_addresses(node, &addresses);

	for (size_t i = 0; i < addresses.count; i++)
		record_add(&addresses.rows[i], "route_local",
			   record_get(&addresses.rows[i], "address"));
	records_sort(&addresses, KEYS("route_local"));
	for (struct record *route = list->rows; route < list->rows + list->count; route++) {
		const struct record *address = records_find(&addresses, route, KEYS("route_local"));

		record_add(route, "interface",
			   address ? record_text(address, "interface") : "none");
	}
	records_free(&addresses);
	return result < 0 ? -1 : 0;
}

int node_routes(struct node *node, struct records *list)
{
	int result = node_dump(node, RDSX_CMD_ROUTE_GET, "routes", list);

	records_sort(list, ROUTE_KEYS);
	return list->count ? routes_add_interfaces(node, list) : result;
}

bool node_route_works(const struct record *route)
{
	return record_is(route, "state", "up") || record_is(route, "state", "recovering");
}
