// SPDX-License-Identifier: GPL-2.0-only
/* Are the packets of RDMA as large as they can be, and do they fit the path to the peer? */
#include <sys/param.h>

#include "doctor.h"
#include "filter.h"
#include "interface.h"

/* RoCE carries a power of two in each packet, and leaves this much room for headers. */
#define ROCE_HEADERS	96
#define ROCE_MTU_MIN	256
#define ROCE_MTU_MAX	4096
#define JUMBO_MTU	4200

static unsigned int mtu_of_roce(unsigned int interface_mtu)
{
	unsigned int mtu = ROCE_MTU_MAX;

	while (mtu > ROCE_MTU_MIN && mtu + ROCE_HEADERS > interface_mtu)
		mtu /= 2;
	return mtu;
}

/* InfiniBand has an MTU of its own, and iWARP leaves the matter to TCP. */
static bool mtu_is_roce(const struct doctor *doctor, const struct record *address)
{
	const struct record *adapter = doctor_adapter_of(doctor, address);

	return interface_read(record_text(address, "interface")).ethernet &&
	       (!adapter || record_is(adapter, "fabric", "roce"));
}

static void mtu_check_interface(const char *name)
{
	unsigned int mtu = interface_read(name).mtu;

	if (mtu_of_roce(mtu) == ROCE_MTU_MAX) {
		finding_ok("%s has MTU %u, enough for RoCE's largest packets", name, mtu);
		return;
	}
	finding_warning("small-mtu", "%s has MTU %u, so a RoCE packet carries %u bytes, not %u",
			name, mtu, mtu_of_roce(mtu), ROCE_MTU_MAX);
	finding_fix("if the switches allow it, run \"ip link set %s mtu %u\" on every node", name,
		    JUMBO_MTU);
}

void doctor_mtu(struct doctor *doctor)
{
	struct records seen = {};

	for (size_t i = 0; i < doctor->addresses.count; i++) {
		const struct record *address = &doctor->addresses.rows[i];
		const char *name = record_text(address, "interface");

		if (!record_number(address, "usable") || records_with(&seen, "name", name) ||
		    !mtu_is_roce(doctor, address))
			continue;
		record_add(records_add(&seen), "name", name);
		mtu_check_interface(name);
	}
	if (!seen.count)
		finding_skipped("no RoCE interface is in use");
	records_free(&seen);
}

static void mtu_probe_path(struct doctor *doctor, const char *name, unsigned int size)
{
	struct addr_text peer = addr_format(&doctor->peer);
	unsigned int fragment;

	switch (echo_probe(&doctor->local, &doctor->peer, size, doctor->timeout, &fragment)) {
	case ECHO_ANSWERED:
		if (!fragment || fragment >= size) {
			finding_ok("packets of %u bytes pass to %s and back", size, peer.text);
			return;
		}
		finding_problem(STATUS_PEER, "mtu-mismatch",
				"RoCE here sends packets of %u bytes, but the MTU at %s is about %u",
				size, peer.text, fragment);
		break;
	case ECHO_TOO_BIG:
		finding_problem(STATUS_PEER, "mtu-mismatch",
				"RoCE here sends packets of %u bytes, too large for the route to %s",
				size, peer.text);
		break;
	default:
		finding_problem(STATUS_PEER, "mtu-mismatch",
				"small packets reach %s, but those of %u bytes are lost",
				peer.text, size);
	}
	finding_fix("give the peer and every switch between the MTU of %s, %u; or lower that one",
		    name, interface_read(name).mtu);
	doctor_blame(doctor, name);
}

/* A QP keeps the MTU with which it was made. Returns whether one is too large for @name now. */
static bool mtu_check_conns(struct doctor *doctor, const char *name, unsigned int mtu)
{
	struct filter filter = {
		.local = { { doctor->local }, 1 }, .peer = { { doctor->peer }, 1 },
	};
	struct records conns = {};
	u64 largest = 0;

	node_conns(&doctor->node, &conns);
	filter_apply(&filter, &conns);
	for (size_t i = 0; i < conns.count; i++)
		largest = MAX(largest, record_number(&conns.rows[i], "mtu"));
	records_free(&conns);
	if (largest <= mtu)
		return false;
	finding_problem(STATUS_LOCAL, "mtu-mismatch",
			"a connection to %s has packets of %llu bytes, but %s now carries %u",
			addr_str(&doctor->peer), largest, name, mtu);
	finding_fix("raise the MTU of %s again, or run \"rdsx reset %s\"", name,
		    addr_str(&doctor->peer));
	doctor_blame(doctor, name);
	return true;
}

void doctor_path_mtu(struct doctor *doctor)
{
	const struct record *source = doctor_source(doctor);
	const char *name;

	if (!source || !record_number(source, "usable") || !mtu_is_roce(doctor, source) ||
	    records_with(&doctor->addresses, "address", addr_str(&doctor->peer))) {
		finding_skipped("no RoCE interface leads to the peer");
		return;
	}
	name = record_text(source, "interface");
	if (mtu_check_conns(doctor, name, mtu_of_roce(interface_read(name).mtu)))
		return;
	switch (doctor_echo(doctor)) {
	case ECHO_ANSWERED:
		mtu_probe_path(doctor, name, mtu_of_roce(interface_read(name).mtu) + ROCE_HEADERS);
		break;
	case ECHO_NOT_ALLOWED:
		finding_skipped("sending ICMP echo needs root");
		break;
	default:
		finding_skipped("the peer does not answer ICMP echo");
	}
}
