/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_RAILS_H
#define RDSX_DOCTOR_RAILS_H

#include "doctor.h"
#include "prefix.h"

/* An address that an adapter serves, and that is not link-local. */
struct rail {
	union addr addr;
	struct prefix subnet;
	const char *name, *interface;
	const struct record *port;	/* one of the doctor's adapters */
};

/* This node's, ending with one that has no name. The caller frees the array. */
struct rail *rails_list(const struct doctor *doctor);

#endif
