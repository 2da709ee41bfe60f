/* SPDX-License-Identifier: GPL-2.0-only */
/* Asking InfiniBand's subnet administrator for a path record. */
#ifndef _RDSX_SA_H
#define _RDSX_SA_H

#include <rdma/ib_sa.h>

#define RDSX_ANY_SL	(-1)

/* All that a path depends on. A hash key: it has no holes. */
struct rdsx_path_key {
	union ib_gid local;
	union ib_gid peer;
	u32 port;
	u16 pkey;
	u16 service;	/* the rdma_cm port, which differs by IP version */
	u32 tos;
	u32 zero;
};

/**
 * struct rdsx_sa_query - one path record query
 * @key: the path that is asked for
 * @sl: the service level that it must have, or RDSX_ANY_SL
 * @done: gets the record, or else -EINVAL if the administrator has no such path, and another
 *	error if it did not answer. Process context; may take a mutex. See also rdsx_sa_cancel()
 * @id: the RDMA core's id of the query, for ib_sa_cancel_query()
 * @pending: the RDMA core's query object, for ib_sa_cancel_query()
 */
struct rdsx_sa_query {
	const struct rdsx_path_key *key;
	int sl;
	void (*done)(struct rdsx_sa_query *query, int err, const struct sa_path_rec *record);
	int id;
	struct ib_sa_query *pending;
};

/**
 * struct rdsx_sa - an adapter's client of the subnet administrator
 * @ib: the adapter
 * @client: counts the queries that are not done
 * @ask: starts a query, or fails without calling its method. Sleeps. A test replaces it
 */
struct rdsx_sa {
	struct ib_device *ib;
	struct ib_sa_client client;
	int (*ask)(struct rdsx_sa *sa, struct rdsx_sa_query *query);
};

void rdsx_sa_open(struct rdsx_sa *sa, struct ib_device *ib);
void rdsx_sa_cancel(struct rdsx_sa_query *query);
void rdsx_sa_close(struct rdsx_sa *sa);

#endif
