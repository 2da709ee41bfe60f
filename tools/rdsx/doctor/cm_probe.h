/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_CM_PROBE_H
#define RDSX_DOCTOR_CM_PROBE_H

#include "addr.h"

enum cm_step {
	CM_ROUTE,	/* on InfiniBand, a path query to the subnet administrator */
	CM_CONNECT,	/* a request through the management QP, to a port with no listener */
};

/*
 * Takes an rdma_cm id from @local to itself, as far as @last. Returns 0 if that step was answered,
 * even by a refusal; ETIMEDOUT if it was not; or another errno if it could not be tried.
 */
int cm_probe(const union addr *local, enum cm_step last, u64 timeout);

#endif
