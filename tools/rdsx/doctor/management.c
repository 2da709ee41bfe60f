// SPDX-License-Identifier: GPL-2.0-only
/* Does an active port have what a new connection needs: its partition, an SA, a management QP? */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "alloc.h"
#include "cm_probe.h"
#include "doctor.h"
#include "interface.h"
#include "node/file.h"

#define NET		"/sys/class/net/"
#define PKEY_BASE	0x7fff	/* the other bit is for full membership */
#define GUID_DIGITS	16
/* A busy subnet administrator can take seconds, whatever time a peer is given. */
#define PROBE_TIME_MIN	(5 * NSEC_PER_SEC)

/* The last eight bytes of a GID, or of an IPoIB hardware address. */
static u64 management_guid(const char *text)
{
	char digits[sizeof(struct file_text)], *end = digits;

	for (; *text; text++)
		if (*text != ':')
			*end++ = *text;
	*end = '\0';
	return end - digits < GUID_DIGITS ? 0 : strtoull(end - GUID_DIGITS, NULL, 16);
}

/* The active port under the IPoIB interface @name, or NULL. */
static const struct record *management_ib_port(const struct doctor *doctor, const char *name)
{
	u64 guid = management_guid(file_read(NET "%s/address", name).text);

	for (size_t i = 0; guid && i < doctor->adapters.count; i++) {
		const struct record *port = &doctor->adapters.rows[i];
		struct file_text gid = file_read("%s/gids/0", record_text(port, "sysfs"));

		if (record_is(port, "fabric", "infiniband") && record_is(port, "state", "active") &&
		    management_guid(gid.text) == guid)
			return port;
	}
	return NULL;
}

static bool management_has_pkey(const struct record *port, unsigned long pkey)
{
	for (int i = 0;; i++) {
		struct file_text entry = file_read("%s/pkeys/%d", record_text(port, "sysfs"), i);

		if (!*entry.text)
			return false;
		if (!((strtoul(entry.text, NULL, 0) ^ pkey) & PKEY_BASE))
			return true;
	}
}

/* An IPoIB interface that "ip link add" made has no file for it, but its broadcast address does. */
static unsigned long management_pkey(const char *name)
{
	unsigned int high, low;

	if (sscanf(file_read(NET "%s/broadcast", name).text, "%*24c%x:%x", &high, &low) != 2)
		return 0;
	return high << 8 | low;
}

static void management_check_partition(struct doctor *doctor, const char *name)
{
	unsigned long pkey = management_pkey(name);
	const struct record *port = management_ib_port(doctor, name);

	if (!port || interface_read(name).switched_off)
		return;
	if (management_has_pkey(port, pkey)) {
		finding_ok("the port of %s is in its partition, %#06lx", name, pkey & PKEY_BASE);
		return;
	}
	finding_problem(STATUS_LOCAL, "partition-lost",
			"%s port %s is not in partition %#06lx, which %s uses",
			record_text(port, "device"), record_text(port, "port"), pkey & PKEY_BASE,
			name);
	finding_fix("add the port to that partition at the subnet manager (OpenSM: %s)",
		    "partitions.conf");
	doctor_blame(doctor, name);
}

void doctor_partitions(struct doctor *doctor)
{
	glob_t files = {};

	glob(NET "*/broadcast", 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *start = files.gl_pathv[i] + strlen(NET);
		char *name = alloc_printf("%.*s", (int)strcspn(start, "/"), start);

		management_check_partition(doctor, name);
		free(name);
	}
	globfree(&files);
}

/* Returns whether the probe went unanswered. Any other outcome is reported here. */
static bool management_is_silent(struct doctor *doctor, const struct record *address,
				 enum cm_step step, const char *whom)
{
	const char *name = record_text(address, "interface");
	union addr local;
	int err;

	if (!addr_parse(record_text(address, "address"), &local))
		return false;
	err = cm_probe(&local, step, MAX(doctor->timeout, PROBE_TIME_MIN));
	if (!err)
		finding_ok("the %s of %s answers", whom, name);
	else if (err == ETIMEDOUT)
		doctor_blame(doctor, name);
	else
		finding_skipped("cannot try the %s of %s: %s", whom, name,
				err == ENOENT ? "run \"modprobe rdma_ucm\"" : strerror(err));
	return err == ETIMEDOUT;
}

/* A port stays active when its subnet manager dies. */
static void management_check_sa(struct doctor *doctor, const struct record *address,
				const struct record *port)
{
	if (!management_is_silent(doctor, address, CM_ROUTE, "subnet manager"))
		return;
	finding_problem(STATUS_PEER, "no-subnet-manager",
			"the subnet manager of %s, at LID %s, does not answer a path query",
			record_text(address, "interface"),
			file_read("%s/sm_lid", record_text(port, "sysfs")).text);
	finding_fix("restart it, or start another (\"sminfo\" asks it); %s",
		    "until then only paths that are known work");
}

/* One packet that the interface refuses can leave rxe's QP 1 without receives, for good. */
static void management_check_rxe(struct doctor *doctor, const struct record *address,
				 const struct record *port)
{
	const char *device = record_text(port, "device");

	if (strcmp(file_read("/sys/class/infiniband/%s/node_desc", device).text, "rxe") ||
	    !management_is_silent(doctor, address, CM_CONNECT, "management QP"))
		return;
	finding_problem(STATUS_LOCAL, "management-qp-dead",
			"the management QP of %s is dead, so no connection can be made", device);
	finding_fix("run \"rdma link delete %s; rdma link add %s type rxe netdev %s\"", device,
		    device, record_text(port, "interface"));
}

void doctor_management(struct doctor *doctor)
{
	struct records seen = {};

	for (size_t i = 0; i < doctor->addresses.count; i++) {
		const struct record *address = &doctor->addresses.rows[i], *port;
		const char *name = record_text(address, "interface");

		if (!record_number(address, "usable") || record_number(address, "link_local") ||
		    doctor_blames(doctor, name) || records_with(&seen, "name", name))
			continue;
		record_add(records_add(&seen), "name", name);
		port = management_ib_port(doctor, name);
		if (port) {
			management_check_sa(doctor, address, port);
			continue;
		}
		port = doctor_adapter_of(doctor, address);
		if (port && record_is(port, "fabric", "roce") && record_is(port, "state", "active"))
			management_check_rxe(doctor, address, port);
	}
	records_free(&seen);
}
