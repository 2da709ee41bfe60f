// SPDX-License-Identifier: GPL-2.0-only
/* Is anything holding traffic up: a program that does not read, or a connection in trouble? */
#include <stdlib.h>

#include "alloc.h"
#include "doctor.h"
#include "filter.h"

/* A connection that failed this recently has not shown that it is stable. */
#define SETTLED_MS	60000

void doctor_sockets(struct doctor *doctor)
{
	struct records sockets = {};
	size_t full = 0;

	node_sockets(&doctor->node, &sockets);
	for (size_t i = 0; i < sockets.count; i++) {
		const struct record *sock = &sockets.rows[i];

		/* A port that is congested stays so until its queue is below half the limit. */
		if (record_number(sock, "recv_queue") <= record_number(sock, "rcvbuf") / 2)
			continue;
		finding_warning("socket-full",
				"%s (pid %s) has %s bytes unread on %s port %s, whose limit is %s",
				record_get(sock, "process") ?: "a program",
				record_get(sock, "pid") ?: "unknown",
				record_text(sock, "recv_queue"), record_text(sock, "local"),
				record_text(sock, "port"), record_text(sock, "rcvbuf"));
		finding_fix("make that program read, or raise its SO_RCVBUF and net.core.rmem_max");
		full++;
	}
	if (!full)
		finding_ok("%zu open, none falling behind", sockets.count);
	records_free(&sockets);
}

/* Only a connection's link-local address is shown with its interface. */
static bool traffic_same_local(const struct record *sock, const struct record *conn)
{
	union addr one, other;

	return addr_parse(record_text(sock, "local"), &one) &&
	       addr_parse(record_text(conn, "local"), &other) && addr_same_host(&one, &other);
}

static bool traffic_broke_lately(const struct record *conn)
{
	static const char *const faults[] = {
		"peer-silent", "qp-error", "bad-frame", "overrun", "no-resources", "port-down",
	};

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		if (record_is(conn, "last_failure", faults[i]))
			return record_number(conn, "state_ms") < SETTLED_MS;
	return false;
}

/* Returns whether a program's bad key has lately broken the connection, called @name. */
static bool traffic_check_keys(struct doctor *doctor, const struct record *conn, const char *name)
{
	const char *port = record_get(conn, "bad_key_port");
	const struct record *sock = NULL;
	struct records sockets = {};

	if (!port || record_number(conn, "bad_key_ms") >= SETTLED_MS)
		return false;
	node_sockets(&doctor->node, &sockets);
	for (size_t i = 0; i < sockets.count; i++)
		if (record_is(&sockets.rows[i], "port", port) &&
		    traffic_same_local(&sockets.rows[i], conn))
			sock = &sockets.rows[i];
	if (sock)
		finding_warning("bad-key", "%s (pid %s), on port %s, broke %s by a bad RDMA key",
				record_get(sock, "process") ?: "a program",
				record_get(sock, "pid") ?: "unknown", port, name);
	else
		finding_warning("bad-key",
				"a program that has since closed port %s broke %s by a bad RDMA key",
				port, name);
	finding_fix("make it stop using cookies that the peer has freed, %s",
		    "and going beyond their range or rights");
	records_free(&sockets);
	return true;
}

/* Returns whether the connection, called @name, is in trouble. */
static bool traffic_check_conn(const struct record *conn, const char *name)
{
	const char *failure = record_get(conn, "last_failure") ?: "unknown";
	const char *peer = record_text(conn, "peer");

	if (record_is(conn, "state", "idle"))
		return false;
	if (!record_is(conn, "state", "up")) {
		finding_warning("connection-down", "%s is not up (last failure: %s)", name,
				failure);
		finding_fix("run \"rdsx doctor -I %s -Q %llu %s\"", record_text(conn, "local"),
			    record_number(conn, "tos"), peer);
	} else if (record_number(conn, "stalled")) {
		finding_warning("stalled", "%s is held up by an overfull local socket", name);
		finding_fix("make the program with the largest RECV-Q in \"rdsx info\" read");
	} else if (record_number(conn, "peer_congested")) {
		finding_warning("peer-congested", "%s is slowed by a congested port there", name);
		finding_fix("run \"rdsx doctor\" on %s, which names the program", peer);
	} else if (traffic_broke_lately(conn)) {
		finding_warning("connection-broke", "%s broke in the last minute (%s)", name,
				failure);
		finding_fix("if that recurs, look for loss in \"rdma statistic\", and at dmesg");
	} else {
		return false;
	}
	return true;
}

/* That the connection to the named peer is down, doctor_peer() has said, and why. */
static bool traffic_was_probed(const struct doctor *doctor, const struct record *conn)
{
	return doctor_has_peer(doctor) && !record_is(conn, "state", "up") &&
	       record_is(conn, "local", addr_str(&doctor->local)) &&
	       record_number(conn, "tos") == doctor->tos;
}

void doctor_conns(struct doctor *doctor)
{
	struct filter filter = { .peer = { { doctor->peer }, doctor_has_peer(doctor) } };
	size_t up = 0, troubled = 0;
	struct records conns = {};

	node_conns(&doctor->node, &conns);
	filter_apply(&filter, &conns);
	for (size_t i = 0; i < conns.count; i++) {
		const struct record *conn = &conns.rows[i];
		char *name = alloc_printf("the connection to %s with TOS %llu",
					  record_text(conn, "peer"), record_number(conn, "tos"));

		up += record_is(conn, "state", "up");
		troubled += traffic_check_keys(doctor, conn, name) ||
			    traffic_was_probed(doctor, conn) || traffic_check_conn(conn, name);
		free(name);
	}
	if (!troubled)
		finding_ok("%zu up, %zu idle", up, conns.count - up);
	records_free(&conns);
}
