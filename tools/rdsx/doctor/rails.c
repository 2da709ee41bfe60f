// SPDX-License-Identifier: GPL-2.0-only
/* Can each port stand in for the one that programs use, and has an operator drained any? */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "alloc.h"
#include "rails.h"

struct rail *rails_list(const struct doctor *doctor)
{
	struct rail *all = alloc_array(NULL, doctor->addresses.count + 1, sizeof(*all));
	struct rail *next = all;

	for (size_t i = 0; i < doctor->addresses.count; i++) {
		const struct record *address = &doctor->addresses.rows[i];

		next->name = record_text(address, "address");
		next->interface = record_text(address, "interface");
		next->port = doctor_adapter_of(doctor, address);
		if (!next->port || record_number(address, "link_local") ||
		    !addr_parse(next->name, &next->addr))
			continue;
		next->subnet = prefix_of(&next->addr, record_number(address, "prefix_len"));
		next++;
	}
	*next = (struct rail){};
	return all;
}

static const struct rail *rails_find(const struct rail *rail, const char *name)
{
	while (rail->name && strcmp(rail->name, name))
		rail++;
	return rail->name ? rail : NULL;
}

/* The address that programs are taken to use: the one for the peer, a connection's, or any. */
static const struct rail *rails_in_use(struct doctor *doctor, const struct rail *all)
{
	const struct rail *found = NULL;
	struct records conns = {};

	if (doctor_source(doctor))
		found = rails_find(all, addr_str(&doctor->local));
	if (!found)
		node_conns(&doctor->node, &conns);
	for (size_t i = 0; !found && i < conns.count; i++)
		if (!record_is(&conns.rows[i], "transport", "loopback"))
			found = rails_find(all, record_text(&conns.rows[i], "local"));
	records_free(&conns);
	return found ?: all;
}

/* The module's rule, where @listed is net.rds.rails. */
static bool rails_stands_in(const struct rail *rail, const struct rail *own,
			    const struct prefix_list *listed)
{
	return prefix_has(&own->subnet, &rail->addr) ||
	       (prefixes_have(listed, &own->addr) && prefixes_have(listed, &rail->addr));
}

/* An address of @port in the family of @own: one that stands in for that, if any does. Or NULL. */
static const struct rail *rails_best(const struct rail *rail, const struct record *port,
				     const struct rail *own, const struct prefix_list *listed)
{
	const struct rail *first = NULL;

	for (; rail->name; rail++) {
		if (rail->port != port || rail->addr.sa.sa_family != own->addr.sa.sa_family)
			continue;
		if (rails_stands_in(rail, own, listed))
			return rail;
		first = first ?: rail;
	}
	return first;
}

/* Adds the networks of both to @wanted, so each value that is named includes those before it. */
static void rails_note_unlisted(const struct rail *rail, const struct rail *own,
				struct prefix_list *wanted)
{
	bool fits = (prefixes_have(wanted, &own->addr) || prefixes_add(wanted, own->subnet)) &&
		    (prefixes_have(wanted, &rail->addr) || prefixes_add(wanted, rail->subnet));
	char *value = prefixes_format(wanted);

	finding_note("rail-unused", "%s (%s, %s) is not used for %s, which is in another network",
		     record_text(rail->port, "device"), rail->interface, rail->name, own->name);
	if (fits)
		finding_fix("if it may be, run \"sysctl -w net.rds.rails='%s'\" on every node",
			    value);
	else
		finding_fix("if it may be, make room in net.rds.rails, which takes %d networks, %s",
			    PREFIXES_MAX, "and list those of both addresses on every node");
	free(value);
}

/* The addresses of a bond or a VLAN may be served by a port without being on its interface. */
static void rails_note_no_address(const struct record *port, const struct rail *own)
{
	const char *interface = record_get(port, "interface");
	char *master = alloc_printf("/sys/class/net/%s/master", interface ?: "");

	if (interface && access(master, F_OK)) {
		finding_note("rail-unused", "%s (%s) is not used for %s, having no IPv%d address",
			     record_text(port, "device"), interface, own->name,
			     own->addr.sa.sa_family == AF_INET ? 4 : 6);
		finding_fix("if it may be, run \"ip address add ADDRESS/PREFIX dev %s\"",
			    interface);
	}
	free(master);
}

/* Returns how many ports can serve @own, its own included. */
static size_t rails_check_ports(const struct doctor *doctor, const struct rail *all,
				const struct rail *own, const struct prefix_list *listed)
{
	struct prefix_list wanted = *listed;
	size_t count = 1;

	for (size_t i = 0; i < doctor->adapters.count; i++) {
		const struct record *port = &doctor->adapters.rows[i];
		const struct rail *rail = rails_best(all, port, own, listed);

		if (port == own->port || !record_is(port, "state", "active") ||
		    record_is(port, "used", "0"))
			continue;
		if (!rail)
			rails_note_no_address(port, own);
		else if (!rails_stands_in(rail, own, listed))
			rails_note_unlisted(rail, own, &wanted);
		else
			count++;
	}
	return count;
}

static void rails_check_drained(const struct rail *all)
{
	struct prefix_list drained;

	prefixes_read("drained_rails", &drained);
	for (const struct rail *rail = all; rail->name; rail++) {
		if (!prefixes_have(&drained, &rail->addr))
			continue;
		finding_note("rail-drained",
			     "%s (%s) is drained, and used only if no other rail works",
			     rail->name, rail->interface);
		finding_fix("when its maintenance is over, take it out of net.rds.drained_rails");
	}
}

void doctor_rails(struct doctor *doctor)
{
	struct rail *all = rails_list(doctor);
	struct prefix_list listed;

	if (!prefixes_read("rails", &listed)) {
		finding_skipped("needs the sysctl net.rds.rails");
	} else if (!all->name) {
		finding_skipped("needs an adapter's address that is not link-local");
	} else {
		const struct rail *own = rails_in_use(doctor, all);
		size_t count = rails_check_ports(doctor, all, own, &listed);

		rails_check_drained(all);
		finding_ok("%s has %zu rail%s here", own->name, count, count == 1 ? "" : "s");
	}
	free(all);
}
