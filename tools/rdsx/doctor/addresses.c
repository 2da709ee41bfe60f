// SPDX-License-Identifier: GPL-2.0-only
/* Which of this node's addresses can RDS use, and what keeps it from the others? */
#include <ifaddrs.h>
#include <string.h>

#include "doctor.h"
#include "sock.h"

/* The rdma_cm ports of RDS. */
#define RDS_PORT4	18634
#define RDS_PORT6	16385

static void addresses_add(struct records *list, const struct ifaddrs *from)
{
	struct record *address = records_add(list);
	char interface[IF_NAMESIZE];
	union addr addr = {};

	addr.sa.sa_family = from->ifa_addr->sa_family;
	memcpy(&addr, from->ifa_addr, addr_len(&addr));
	/* An IPv4 address may have a label, as in eth0:1. */
	snprintf(interface, sizeof(interface), "%.*s", (int)strcspn(from->ifa_name, ":"),
		 from->ifa_name);
	record_add(address, "address", addr_str(&addr));
	record_add(address, "interface", interface);
	record_set_number(address, "link_local", addr_is_link_local(&addr));
	record_set_number(address, "cm_port", addr.sa.sa_family == AF_INET ? RDS_PORT4 : RDS_PORT6);
	record_set_number(address, "usable", !sock_probe(&addr, 0));
	error_clear();
}

static int addresses_list(struct records *list)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return error_set(STATUS_LOCAL, "cannot list this node's addresses: %m");
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;

		if ((family == AF_INET || family == AF_INET6) && !(each->ifa_flags & IFF_LOOPBACK))
			addresses_add(list, each);
	}
	freeifaddrs(all);
	return 0;
}

static bool addresses_equal(const struct record *a, const struct record *b)
{
	union addr one, other;

	return !record_compare(a, b, KEYS("interface")) &&
	       addr_parse(record_text(a, "address"), &one) &&
	       addr_parse(record_text(b, "address"), &other) && addr_same_host(&one, &other);
}

/* After the binds above, each of which made rdsx try once more to listen. */
static void addresses_add_status(struct node *node, struct records *list)
{
	struct records known = {};

	node_addresses(node, &known);
	for (size_t i = 0; i < list->count; i++)
		for (size_t j = 0; j < known.count; j++)
			if (addresses_equal(&list->rows[i], &known.rows[j]))
				record_merge(&list->rows[i], &known.rows[j]);
	records_free(&known);
}

/* Returns whether it found a reason. An address of a plain interface needs none. */
static bool addresses_explain(const struct doctor *doctor, const struct record *address)
{
	const struct record *adapter = doctor_adapter_of(doctor, address);
	const char *name = record_text(address, "address"), *port = record_text(address, "cm_port");

	if (record_is(address, "status", "port-in-use")) {
		finding_problem(STATUS_LOCAL, "port-in-use",
				"another program has RDS's port %s on %s", port, name);
		finding_fix("stop it (%s names it), then run \"rdsx doctor\" to make rdsx listen",
			    "\"rdma resource show cm_id\", or on iWARP \"ss -ltnp\",");
		return true;
	}
	if (record_is(address, "status", "no-namespaces") &&
	    !record_number(address, "link_local")) {
		finding_problem(STATUS_LOCAL, "no-namespaces",
				"the adapter of %s does not serve this network namespace", name);
		finding_fix("use the initial namespace, or a newer kernel");
		return true;
	}
	if (!adapter || !record_is(adapter, "state", "active") ||
	    record_number(address, "link_local"))
		return false;
	finding_warning("not-listening", "RDS does not listen on %s, though %s serves %s", name,
			record_text(adapter, "device"), record_text(address, "interface"));
	finding_fix("look for port %s in \"rdma resource show cm_id\", %s", port,
		    "and for a tentative or duplicate address in \"ip address\"");
	return false;
}

static void addresses_fix_none(const struct doctor *doctor)
{
	const struct record *port = records_with(&doctor->adapters, "state", "active");

	finding_fix("run \"ip address add ADDRESS/PREFIX dev %s\"%s",
		    record_get(port, "interface") ?: "INTERFACE",
		    record_is(port, "fabric", "infiniband") ? ", after \"modprobe ib_ipoib\"" : "");
}

void doctor_addresses(struct doctor *doctor)
{
	size_t usable = 0, routable = 0;
	bool explained = false;

	if (addresses_list(&doctor->addresses))
		return;
	addresses_add_status(&doctor->node, &doctor->addresses);
	for (size_t i = 0; i < doctor->addresses.count; i++) {
		const struct record *address = &doctor->addresses.rows[i];

		if (!record_number(address, "usable")) {
			explained |= addresses_explain(doctor, address);
			continue;
		}
		finding_ok("RDS listens on %s (%s)", record_text(address, "address"),
			   record_text(address, "interface"));
		usable++;
		routable += !record_number(address, "link_local");
	}

	if (routable || explained)
		return;
	if (!records_with(&doctor->adapters, "state", "active")) {
		finding_skipped("needs an active port");
		return;
	}
	if (usable)
		finding_warning("no-address", "RDS has only link-local addresses");
	else
		finding_problem(STATUS_LOCAL, "no-address", "RDS can use no address of this node");
	addresses_fix_none(doctor);
}

const struct record *doctor_source(const struct doctor *doctor)
{
	if (!doctor->local.sa.sa_family)
		return NULL;
	return records_with(&doctor->addresses, "address", addr_str(&doctor->local));
}
