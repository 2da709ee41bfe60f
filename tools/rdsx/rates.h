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
/* Adds to each of @routes, from node_routes(), the rates of the flows that it carries @now. */
void rates_by_route(const struct records *before, const struct records *now, double seconds,
		    struct records *routes);
/* Adds to each of @peers that has some of @routes how many are up and down. */
void rates_count_routes(const struct records *routes, struct records *peers);

#endif
