/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_PORT_COUNTERS_H
#define RDSX_DOCTOR_PORT_COUNTERS_H

#include "record.h"

enum port_event {
	PORT_GAP,		/* a packet came out of sequence, here or at a peer */
	PORT_RETRY,		/* one was sent again, as it also is to a peer that has died */
	PORT_CONGESTION,	/* an ECN mark, or a congestion notification */
	PORT_PAUSE,		/* a pause frame, or a wait for InfiniBand credits */
	PORT_PACKET,
	PORT_EVENTS
};

/*
 * Appends the counters that the driver has for @port, one of node_adapters(). Each gets the port's
 * "sysfs", and its own "name", "event" and "value".
 */
void port_counters_read(const struct record *port, struct records *list);

#endif
