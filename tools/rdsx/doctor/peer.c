// SPDX-License-Identifier: GPL-2.0-only
/* Does the peer answer over RDS, and if not, how far does the path go? */
#include <sys/param.h>
#include <unistd.h>

#include "abi.h"
#include "doctor.h"
#include "filter.h"
#include "interface.h"
#include "sock.h"
#include "wait.h"

/* Answered pings: enough for the adapter to count a loss of 1%. */
#define PEER_PINGS	600
/* The next ping does not wait longer, since only a later packet shows that one was lost. */
#define PEER_PING_GAP	(5 * NSEC_PER_MSEC)
/* Without a QoS policy, every TOS that is a multiple of this has service level 0. */
#define PEER_LEVELS	16

enum echo_result doctor_echo(struct doctor *doctor)
{
	unsigned int fragment;

	if (doctor->echo == ECHO_NOT_TRIED)
		doctor->echo = echo_probe(&doctor->local, &doctor->peer, 0, doctor->timeout,
					  &fragment);
	return doctor->echo;
}

/* Returns the round trip in nanoseconds, or 0 if no answer came. */
static u64 peer_ping(const struct doctor *doctor, int fd, u64 timeout)
{
	struct pollfd ready = { .fd = fd, .events = POLLIN };
	u64 sent_at = now_ns(), deadline = sent_at + timeout;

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

/* Or rdsx would go on dialling for a ping that nobody awaits. */
static void peer_close(int fd)
{
	setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0);
	close(fd);
}

void doctor_flood(struct doctor *doctor)
{
	u64 deadline = now_ns() + doctor->timeout;

	for (int left = PEER_PINGS; left && now_ns() < deadline && !error_status();) {
		/* Each late answer would release a ping at once, and those would share a packet. */
		if (recv(doctor->fd, NULL, 0, MSG_DONTWAIT) < 0)
			left -= !!peer_ping(doctor, doctor->fd, PEER_PING_GAP);
	}
	/* A slow peer may have left the send buffer full. */
	error_clear();
}

void doctor_ping(struct doctor *doctor)
{
	/* doctor_peer() says why. */
	if (!doctor->local.sa.sa_family || sock_probe(&doctor->local, 0)) {
		error_clear();
		return;
	}
	doctor->fd = sock_open(&doctor->local, 0, doctor->tos);
	if (doctor->fd < 0)
		return;

	/* The first ping includes making the connection. */
	doctor->rtt = peer_ping(doctor, doctor->fd, doctor->timeout);
	if (!doctor->rtt)
		return;
	doctor->rtt = peer_ping(doctor, doctor->fd, doctor->timeout) ?: doctor->rtt;
	doctor_flood(doctor);
}

/* The service level that the cached paths have for the TOS; 0 if there are none. */
static u64 peer_level(struct doctor *doctor)
{
	struct records paths = {};
	u64 level = 0;

	node_paths(&doctor->node, &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (record_number(&paths.rows[i], "tos") == doctor->tos)
			level = MAX(level, record_number(&paths.rows[i], "sl"));
	records_free(&paths);
	return level;
}

/* Whether a new connection with a TOS of the default level comes up. An old one shows nothing. */
static bool peer_answers_at_default_level(struct doctor *doctor, const struct records *conns)
{
	for (u64 tos = 0; tos <= UINT8_MAX; tos += PEER_LEVELS) {
		bool taken = tos == doctor->tos, answered;
		int fd;

		for (size_t i = 0; i < conns->count; i++)
			taken |= record_number(&conns->rows[i], "tos") == tos &&
				 record_is(&conns->rows[i], "state", "up");
		if (taken)
			continue;
		fd = sock_open(&doctor->local, 0, tos);
		if (fd < 0)
			return false;
		answered = peer_ping(doctor, fd, doctor->timeout);
		peer_close(fd);
		return answered;
	}
	return false;
}

/* Returns whether this node's link or the fabric is why @conn, one of @conns, gets no answer. */
static bool peer_explain_path(struct doctor *doctor, const struct records *conns,
			      const struct record *conn, const char *peer)
{
	const struct record *source = doctor_source(doctor);
	const char *name = source ? record_text(source, "interface") : "";
	struct interface interface = interface_read(name);
	u64 level = record_is(conn, "state", "up") ? 0 : peer_level(doctor);

	if (doctor_blames(doctor, name) || doctor->lossy) {
		finding_skipped("%s does not answer, which the problem above explains", peer);
	} else if (interface.no_carrier) {
		finding_problem(STATUS_LOCAL, "port-down",
				"the route to %s leaves by %s, which has no link", peer, name);
		finding_fix("check this node's cable, and its switch port");
	} else if (!record_is(conn, "state", "up") && record_is(conn, "last_failure", "no-path")) {
		finding_problem(STATUS_PEER, "no-path",
				"the subnet manager gives no path to %s for TOS %llu", peer,
				doctor->tos);
		finding_fix("check that both ports are in the partition, one as a full member, %s",
			    "and that the fabric carries the service level of its QoS policy");
	} else if (level && peer_answers_at_default_level(doctor, conns)) {
		finding_problem(STATUS_PEER, "service-level-dropped",
				"%s answers, but not at service level %llu, which TOS %llu has",
				peer, level, doctor->tos);
		finding_fix("give that level a virtual lane on every port (%s), or use another TOS",
			    "\"smpquery sl2vl\" shows a port's table");
	} else {
		return false;
	}
	return true;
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
	};
	struct addr_text peer = addr_format(&doctor->peer);
	const struct record unknown = {}, *conn = &unknown;
	struct records conns = {};

	node_conns(&doctor->node, &conns);
	filter_apply(&filter, &conns);
	for (size_t i = conns.count; i--;)
		if (record_number(&conns.rows[i], "tos") == doctor->tos)
			conn = &conns.rows[i];
	if (rtt)
		finding_ok("%s answers %s in %.0f us%s", peer.text, addr_str(&doctor->local),
			   rtt / 1e3,
			   record_is(conn, "protocol", "legacy") ? " (in-tree protocol)" : "");
	else if (!peer_explain_path(doctor, &conns, conn, peer.text))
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
	if (!doctor->local.sa.sa_family) {
		finding_problem(STATUS_PEER, "no-route", "there is no route to %s",
				addr_str(&doctor->peer));
		finding_fix("give the RDMA interface an address in that network, or add a route");
		return;
	}
	if (doctor->fd < 0) {
		if (sock_probe(&doctor->local, 0))
			peer_explain_source(doctor);
		return;
	}
	peer_report(doctor, doctor->rtt);
	peer_close(doctor->fd);
}
