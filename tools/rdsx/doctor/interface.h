/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_INTERFACE_H
#define RDSX_DOCTOR_INTERFACE_H

#include "record.h"

/* All zeros if the interface does not exist. */
struct interface {
	bool switched_off;
	bool no_carrier;	/* though it is switched on */
	bool ethernet;
	unsigned int mtu;
};

struct interface interface_read(const char *name);
/* Appends the "name" and "value" of each counter that "ethtool -S" shows. */
void interface_statistics(const char *name, struct records *list);

#endif
