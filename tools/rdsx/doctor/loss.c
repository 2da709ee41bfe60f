// SPDX-License-Identifier: GPL-2.0-only
/*
 * Does the fabric lose packets, or hold them back? The adapter hides that from RDS, but counts it.
 * Only what its counters gain during the check is judged, since they may be years old.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "alloc.h"
#include "doctor.h"
#include "port_counters.h"
#include "wait.h"

#define COUNTER_KEYS	KEYS("sysfs", "name")
/* How long the programs' own traffic is watched, if there is no peer to ping. */
#define LOSS_WATCH	(500 * NSEC_PER_MSEC)
/* Fewer retries can come of one pause at a peer, and fewer lost packets of chance. */
#define LOSS_FEW	3
/* One loss in this many packets is a problem. */
#define LOSS_ONE_IN	1000
/* How often the pings are repeated, while too few losses have been seen to tell. */
#define LOSS_REPEATS	4

/* What a port's counters have gained. */
struct loss_rise {
	bool counted;
	u64 events[PORT_EVENTS];
	char *names[PORT_EVENTS];	/* "name +N" for each that rose, or NULL */
};

static void loss_read(const struct doctor *doctor, struct records *list)
{
	for (size_t i = 0; i < doctor->adapters.count; i++)
		if (record_is(&doctor->adapters.rows[i], "state", "active"))
			port_counters_read(&doctor->adapters.rows[i], list);
	records_sort(list, COUNTER_KEYS);
}

static struct loss_rise loss_compare(const struct record *port, const struct records *before,
				     const struct records *after)
{
	struct loss_rise rise = {};

	for (size_t i = 0; i < after->count; i++) {
		const struct record *now = &after->rows[i];
		const struct record *old = records_find(before, now, COUNTER_KEYS);
		enum port_event event = record_number(now, "event");
		char *names = rise.names[event];
		u64 gain;

		if (!old || record_compare(now, port, KEYS("sysfs")))
			continue;
		rise.counted |= event <= PORT_RETRY;
		if (record_number(now, "value") <= record_number(old, "value"))
			continue;
		gain = record_number(now, "value") - record_number(old, "value");
		rise.events[event] += gain;
		rise.names[event] = alloc_printf("%s%s%s +%llu", names ?: "", names ? ", " : "",
						 record_text(now, "name"), gain);
		free(names);
	}
	return rise;
}

/* Returns whether it made a finding. Retries alone may be for a dead peer, unless it answers. */
static bool loss_report_loss(struct doctor *doctor, const char *name, const struct loss_rise *rise)
{
	u64 gaps = rise->events[PORT_GAP], retries = rise->events[PORT_RETRY];
	enum port_event event = gaps >= LOSS_FEW || (gaps && retries < LOSS_FEW) ? PORT_GAP :
										   PORT_RETRY;
	u64 lost = rise->events[event], packets = rise->events[PORT_PACKET];

	if (event == PORT_RETRY && (lost < LOSS_FEW || (doctor_has_peer(doctor) && !doctor->rtt)))
		return false;
	if ((event == PORT_GAP || doctor->rtt) && lost >= LOSS_FEW && packets &&
	    lost * LOSS_ONE_IN >= packets) {
		finding_problem(STATUS_PEER, "packet-loss",
				"packets to or from %s are being lost: %s, in %llu packets", name,
				rise->names[event], packets);
		doctor->lossy = true;
	} else {
		finding_warning("packet-loss", "packets to or from %s were sent again: %s", name,
				rise->names[event]);
	}
	finding_fix("look for errors and discards on the switch ports of the path; %s",
		    "on RoCE, check that PFC or ECN covers this traffic's priority");
	return true;
}

static void loss_free(struct loss_rise *rise)
{
	for (int event = 0; event < PORT_EVENTS; event++)
		free(rise->names[event]);
}

static void loss_report(struct doctor *doctor, const struct record *port, struct loss_rise rise)
{
	char *name = alloc_printf("%s port %s", record_text(port, "device"),
				  record_text(port, "port"));
	bool found = loss_report_loss(doctor, name, &rise);

	if (rise.events[PORT_CONGESTION]) {
		finding_warning("fabric-congested", "switches signal congestion to %s: %s",
				name, rise.names[PORT_CONGESTION]);
		finding_fix("look for a link or a receiver that many nodes send to at once");
		found = true;
	}
	if (rise.events[PORT_PAUSE]) {
		finding_warning("port-paused", "the switch makes %s wait to send: %s", name,
				rise.names[PORT_PAUSE]);
		finding_fix("if the port is not at its full rate, follow the switches' %s",
			    "pause counters to the slow link or receiver");
		found = true;
	}
	if (!found && rise.counted)
		finding_ok("%s counts no loss or congestion", name);
	else if (!found)
		finding_skipped("the driver of %s has no counter of loss that is known", name);
	loss_free(&rise);
	free(name);
}

static bool loss_is_unclear(const struct doctor *doctor, const struct records *before,
			    const struct records *after)
{
	u64 most = 0;

	for (size_t i = 0; i < doctor->adapters.count; i++) {
		struct loss_rise rise = loss_compare(&doctor->adapters.rows[i], before, after);

		most = MAX(most, MAX(rise.events[PORT_GAP], rise.events[PORT_RETRY]));
		loss_free(&rise);
	}
	return most && most < LOSS_FEW;
}

static bool loss_may_have_traffic(struct doctor *doctor)
{
	struct records conns = {};
	bool any;

	node_conns(&doctor->node, &conns);
	any = records_with(&conns, "state", "up");
	records_free(&conns);
	return any;
}

void doctor_loss(struct doctor *doctor)
{
	struct records before = {}, after = {};

	loss_read(doctor, &before);
	if (doctor_has_peer(doctor))
		doctor_ping(doctor);
	else if (before.count && loss_may_have_traffic(doctor))
		wait_until(NULL, 0, now_ns() + LOSS_WATCH);
	loss_read(doctor, &after);
	for (int left = LOSS_REPEATS; left && doctor->rtt; left--) {
		if (!loss_is_unclear(doctor, &before, &after))
			break;
		doctor_flood(doctor);
		records_free(&after);
		loss_read(doctor, &after);
	}

	for (size_t i = 0; i < doctor->adapters.count; i++) {
		const struct record *port = &doctor->adapters.rows[i];

		if (record_is(port, "state", "active"))
			loss_report(doctor, port, loss_compare(port, &before, &after));
	}
	records_free(&before);
	records_free(&after);
}
