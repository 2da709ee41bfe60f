/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_DOCTOR_H
#define RDSX_DOCTOR_DOCTOR_H

#include "addr.h"
#include "echo.h"
#include "finding.h"
#include "node/node.h"

/**
 * struct doctor - what the checks share. Each may use what those before it have filled in.
 * @peer: all zeros if none was named
 * @local: the address from which to reach it; all zeros if there is no route
 * @tos: of the connection to try
 * @timeout: for each kind of probe
 * @node: has no socket if no module serves AF_RDS
 * @adapters: as node_adapters() gives them
 * @addresses: this node's, with "address", "prefix_len", "interface", "usable" and perhaps "device"
 * @blamed: each "interface" for which a problem has been reported that can silence a peer
 * @lossy: packet loss has been reported as a problem
 * @echo: what doctor_echo() found
 * @fd: the socket of doctor_ping(), or -1
 * @rtt: the round trip that it measured, in nanoseconds; 0 if no answer came
 */
struct doctor {
	union addr peer, local;
	u64 tos, timeout;
	struct node node;
	struct records adapters;
	struct records addresses;
	struct records blamed;
	bool lossy;
	enum echo_result echo;
	int fd;
	u64 rtt;
};

/* Each reports through finding.h. The caller turns an error that one leaves into a finding. */
void doctor_module(struct doctor *doctor);
void doctor_adapters(struct doctor *doctor);
void doctor_partitions(struct doctor *doctor);
void doctor_addresses(struct doctor *doctor);
void doctor_rails(struct doctor *doctor);
void doctor_subnet(struct doctor *doctor);
void doctor_routes(struct doctor *doctor);
void doctor_management(struct doctor *doctor);
void doctor_mtu(struct doctor *doctor);
void doctor_memlock(struct doctor *doctor);
void doctor_limits(struct doctor *doctor);
void doctor_sockets(struct doctor *doctor);
void doctor_conns(struct doctor *doctor);
void doctor_loss(struct doctor *doctor);
void doctor_peer(struct doctor *doctor);
void doctor_path_mtu(struct doctor *doctor);

/* The adapter's port that serves one of @addresses, or NULL. */
const struct record *doctor_adapter_of(const struct doctor *doctor, const struct record *address);
/* The one of @addresses that is @local, or NULL. */
const struct record *doctor_source(const struct doctor *doctor);
/* Whether the peer answers a small ICMP echo. It is asked only once. */
enum echo_result doctor_echo(struct doctor *doctor);
/* Pings the peer over RDS, if that can be done: once, and if it answers, some hundred times. */
void doctor_ping(struct doctor *doctor);
/* Sends some hundred more pings to a peer that has answered, for the counters of loss. */
void doctor_flood(struct doctor *doctor);

static inline void doctor_blame(struct doctor *doctor, const char *interface)
{
	record_add(records_add(&doctor->blamed), "interface", interface);
}

static inline bool doctor_blames(const struct doctor *doctor, const char *interface)
{
	return records_with(&doctor->blamed, "interface", interface);
}

static inline bool doctor_has_peer(const struct doctor *doctor)
{
	return doctor->peer.sa.sa_family;
}

static inline bool doctor_has_rds(const struct doctor *doctor)
{
	return doctor->node.fd >= 0;
}

#endif
