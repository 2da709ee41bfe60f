// SPDX-License-Identifier: GPL-2.0-only
/* Does the peer answer over RDS, and if not, how far does the path go? */
#include <unistd.h>

#include "abi.h"
#include "doctor.h"
#include "filter.h"
#include "sock.h"
#include "wait.h"

enum echo_result doctor_echo(struct doctor *doctor)
{
	unsigned int fragment;

	if (doctor->echo == ECHO_NOT_TRIED)
		doctor->echo = echo_probe(&doctor->local, &doctor->peer, 0, doctor->timeout,
					  &fragment);
	return doctor->echo;
}

/* Returns the round trip in nanoseconds, or 0 if no answer came. */
static u64 peer_ping(const struct doctor *doctor, int fd)
{
	struct pollfd ready = { .fd = fd, .events = POLLIN };
	u64 sent_at = now_ns(), deadline = sent_at + doctor->timeout;

	if (sendto(fd, NULL, 0, 0, &doctor->peer.sa, addr_len(&doctor->peer)) < 0) {
		error_set(STATUS_LOCAL, "cannot send to %s: %m", addr_str(&doctor->peer));
		return 0;
	}
	do {
		union addr from = {};
		socklen_t len = sizeof(from);

		if (wait_until(&ready, 1, deadline) > 0 &&
		    recvfrom(fd, NULL, 0, 0, &from.sa, &len) >= 0 &&
		    addr_same_host(&from, &doctor->peer) && !addr_port(&from))
			return now_ns() - sent_at;
	} while (now_ns() < deadline);
	return 0;
}

static void peer_explain_silence(struct doctor *doctor, const struct record *conn, const char *peer)
{
	if (record_is(conn, "state", "up")) {
		finding_problem(STATUS_PEER, "peer-silent",
				"the connection to %s is up, but a ping gets no answer", peer);
		finding_fix("there, set the sysctl net.rds.ping_enable to 1, and run %s",
			    "\"rdsx doctor\": a program that does not read can stall it");
	} else if (record_is(conn, "last_failure", "rejected")) {
		finding_problem(STATUS_PEER, "peer-not-listening",
				"%s refuses the connection: no RDS is listening there", peer);
		finding_fix("there, run \"modprobe rdsx\", then \"rdsx doctor\"");
	} else if (record_is(conn, "last_failure", "no-resources")) {
		finding_problem(STATUS_LOCAL, "no-resources", "this node cannot make a QP for %s",
				peer);
		finding_fix("free memory or QPs (\"rdma resource\"), or lower net.rds.ib.max_*_wr");
	} else if (doctor_echo(doctor) == ECHO_ANSWERED) {
		finding_problem(STATUS_PEER, "peer-no-rds", "%s answers over IP, but not over RDS",
				peer);
		finding_fix("there, run \"modprobe rdsx\" and \"rdsx doctor\"; let RDMA through %s",
			    "firewalls (RoCE: UDP 4791; iWARP: TCP 18634 and 16385)");
	} else if (doctor_echo(doctor) == ECHO_NOT_ALLOWED) {
		finding_problem(STATUS_PEER, "peer-no-answer", "%s does not answer over RDS", peer);
		finding_fix("run this as root to learn why, or run \"rdsx doctor\" there");
	} else {
		finding_problem(STATUS_PEER, "peer-unreachable",
				"%s answers neither RDS nor ICMP echo", peer);
		finding_fix("check the address, that the peer is running, and the cables between");
	}
}

static void peer_report(struct doctor *doctor, u64 rtt)
{
	struct filter filter = {
		.local = { { doctor->local }, 1 }, .peer = { { doctor->peer }, 1 },
		.has_tos = true, .tos = doctor->tos,
	};
	struct addr_text peer = addr_format(&doctor->peer);
	const struct record unknown = {}, *conn;
	struct records conns = {};

	node_conns(&doctor->node, &conns);
	filter_apply(&filter, &conns);
	conn = conns.count ? conns.rows : &unknown;
	if (rtt)
		finding_ok("%s answers %s in %.0f us%s", peer.text, addr_str(&doctor->local),
			   rtt / 1e3,
			   record_is(conn, "protocol", "legacy") ? " (in-tree protocol)" : "");
	else
		peer_explain_silence(doctor, conn, peer.text);
	records_free(&conns);
}

static void peer_explain_source(const struct doctor *doctor)
{
	const struct record *source = doctor_source(doctor);

	if (!source) {
		finding_problem(STATUS_LOCAL, "bad-source", "%s", error_text());
		finding_fix("choose one of the addresses above with -I");
	} else if (doctor_adapter_of(doctor, source)) {
		finding_problem(STATUS_LOCAL, "bad-source",
				"the route to the peer starts at %s, on which RDS does not listen",
				addr_str(&doctor->local));
		finding_fix("mend what is said of that address above");
	} else {
		finding_problem(STATUS_LOCAL, "not-rdma-route",
				"the route to %s leaves by %s, which has no RDMA adapter",
				addr_str(&doctor->peer), record_text(source, "interface"));
		finding_fix("use the peer's address on the RDMA network, or route it that way");
	}
	error_clear();
}

void doctor_peer(struct doctor *doctor)
{
	u64 rtt;
	int fd;

	if (!doctor->local.sa.sa_family) {
		finding_problem(STATUS_PEER, "no-route", "there is no route to %s",
				addr_str(&doctor->peer));
		finding_fix("give the RDMA interface an address in that network, or add a route");
		return;
	}
	if (sock_probe(&doctor->local, 0)) {
		peer_explain_source(doctor);
		return;
	}
	fd = sock_open(&doctor->local, 0, doctor->tos);
	if (fd < 0)
		return;

	/* The first ping includes making the connection. */
	rtt = peer_ping(doctor, fd);
	if (rtt)
		rtt = peer_ping(doctor, fd) ?: rtt;
	if (!error_status())
		peer_report(doctor, rtt);
	/* Or rdsx would go on dialling for a ping that nobody awaits. */
	setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0);
	close(fd);
}
