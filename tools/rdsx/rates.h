/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_RATES_H
#define RDSX_RATES_H

#include "record.h"

/*
 * Fills @peers with a record for each peer, busiest first, from two lists of node_conns()
 * that are @seconds apart.
 */
void rates_by_peer(const struct records *before, const struct records *now, double seconds,
		   struct records *peers);
/* The same with a record for each flow, from two lists of node_flows(). */
void rates_by_flow(const struct records *before, const struct records *now, double seconds,
		   struct records *flows);

#endif
