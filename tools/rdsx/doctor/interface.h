/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_INTERFACE_H
#define RDSX_DOCTOR_INTERFACE_H

#include "rdsx.h"

/* All zeros if the interface does not exist. */
struct interface {
	bool switched_off;
	bool ethernet;
	unsigned int mtu;
};

struct interface interface_read(const char *name);

#endif
