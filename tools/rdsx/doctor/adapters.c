// SPDX-License-Identifier: GPL-2.0-only
/* Is there an adapter, and are its ports active? */
#include <stdlib.h>

#include "alloc.h"
#include "doctor.h"
#include "interface.h"

static void adapters_fix_port(const struct record *port)
{
	const char *interface = record_text(port, "interface");

	if (record_is(port, "fabric", "infiniband") && record_is(port, "state", "init"))
		finding_fix("start a subnet manager, such as opensm, on this fabric");
	else if (interface_read(interface).switched_off)
		finding_fix("run \"ip link set %s up\"", interface);
	else
		finding_fix("check its cable and its switch port");
}

/* A spare port is often left unplugged, so one that is down matters if it is the last. */
static void adapters_check_port(struct doctor *doctor, const struct record *port)
{
	bool any_active = records_with(&doctor->adapters, "state", "active");
	const char *interface = record_get(port, "interface"), *state = record_text(port, "state");
	char *name = alloc_printf("%s port %s (%s%s%s)", record_text(port, "device"),
				  record_text(port, "port"), record_text(port, "fabric"),
				  interface ? ", " : "", interface ?: "");

	if (!record_is(port, "state", "active")) {
		if (any_active) {
			finding_warning("port-down", "%s is not active: %s", name, state);
		} else {
			finding_problem(STATUS_LOCAL, "port-down", "%s is not active: %s", name,
					state);
			doctor_blame(doctor, interface);
		}
		adapters_fix_port(port);
	} else if (record_is(port, "used", "0")) {
		finding_warning("adapter-unused", "%s is active, but rdsx does not use it", name);
		finding_fix("\"dmesg | grep rdsx\" says what the adapter lacks");
	} else {
		finding_ok("%s is active", name);
	}
	free(name);
}

void doctor_adapters(struct doctor *doctor)
{
	struct records *ports = &doctor->adapters;

	node_adapters(&doctor->node, ports);
	if (!ports->count) {
		finding_problem(STATUS_LOCAL, "no-adapter", "this node has no RDMA adapter");
		finding_fix("load the adapter's driver, or add soft RoCE: %s",
			    "\"rdma link add rxe0 type rxe netdev INTERFACE\"");
	}
	/* An iWARP port may stay active without a link. IPoIB may have none on a sound port. */
	for (size_t i = 0; i < ports->count; i++)
		if (!record_is(&ports->rows[i], "fabric", "infiniband") &&
		    interface_read(record_text(&ports->rows[i], "interface")).no_carrier)
			record_set(&ports->rows[i], "state", "down");
	for (size_t i = 0; i < ports->count; i++)
		adapters_check_port(doctor, &ports->rows[i]);
}

const struct record *doctor_adapter_of(const struct doctor *doctor, const struct record *address)
{
	return records_with(&doctor->adapters, "interface", record_text(address, "interface")) ?:
	       records_with(&doctor->adapters, "device", record_text(address, "device"));
}
