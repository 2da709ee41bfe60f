/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_ECHO_H
#define RDSX_DOCTOR_ECHO_H

#include "addr.h"

enum echo_result {
	ECHO_NOT_TRIED,
	ECHO_ANSWERED,
	ECHO_SILENT,
	ECHO_TOO_BIG,		/* the route, or a router, refuses that size */
	ECHO_NOT_ALLOWED,	/* this user may not send ICMP */
};

/*
 * Asks @peer for an ICMP echo in an IP packet of @size, which may not be fragmented; with 0,
 * in a small one. Sets @fragment to the largest piece of the answer, or 0 if it came whole.
 */
enum echo_result echo_probe(const union addr *local, const union addr *peer, size_t size,
			    u64 timeout, unsigned int *fragment);

#endif
