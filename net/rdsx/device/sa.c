// SPDX-License-Identifier: GPL-2.0-only
/*
 * Path record queries to the subnet administrator (SA). rdma_resolve_route() would ask too, but
 * only while a connection attempt waits, with no service level, and over IPv6 with no QoS class.
 */
#include "device/sa.h"
#include "device/verbs.h"
#include "rdsx.h"

#define RDSX_SA_FIELDS	(IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_PKEY | \
			 IB_SA_PATH_REC_NUMB_PATH | IB_SA_PATH_REC_REVERSIBLE | \
			 IB_SA_PATH_REC_SERVICE_ID | IB_SA_PATH_REC_QOS_CLASS)

/* A resolver in user space may add records for one direction only. */
static void rdsx_sa_take(int err, struct sa_path_rec *records, u32 count,
			 struct rdsx_sa_query *query)
{
	for (; !err && count; count--, records++) {
		u32 flags = rdsx_sa_record_flags(records);

		if (!flags || (flags & IB_PATH_GMP)) {
			query->done(query, 0, records);
			return;
		}
	}
	query->done(query, err ?: -EINVAL, NULL);
}

RDSX_DEFINE_SA_CALLBACK(rdsx_sa_answered, rdsx_sa_take)

static int rdsx_sa_ask(struct rdsx_sa *sa, struct rdsx_sa_query *query)
{
	const struct rdsx_path_key *key = query->key;
	ib_sa_comp_mask fields = RDSX_SA_FIELDS;
	struct sa_path_rec wanted = {
		.rec_type = rdma_cap_opa_ah(sa->ib, key->port) ? SA_PATH_REC_TYPE_OPA :
								 SA_PATH_REC_TYPE_IB,
		.service_id = cpu_to_be64((u64)RDMA_PS_TCP << 16 | key->service),
		.sgid = key->local,
		.dgid = key->peer,
		.pkey = cpu_to_be16(key->pkey),
		.qos_class = cpu_to_be16(key->tos),
		.numb_path = 1,
		.reversible = 1,
	};

	if (query->sl != RDSX_ANY_SL) {
		wanted.sl = query->sl;
		fields |= IB_SA_PATH_REC_SL;
	}
	query->id = rdsx_verbs_try(ib_sa_path_rec_get(&sa->client, sa->ib, key->port, &wanted,
						      fields, rdsx_setting(connect_timeout_ms),
						      GFP_KERNEL, rdsx_sa_answered, query,
						      &query->pending));
	return min(query->id, 0);
}

/* Registers @sa as an SA client for @ib, until rdsx_sa_close(). Process context. */
void rdsx_sa_open(struct rdsx_sa *sa, struct ib_device *ib)
{
	sa->ib = ib;
	sa->ask = rdsx_sa_ask;
	ib_sa_register_client(&sa->client);
}

/*
 * Cancels a running @query. Its done method is still called, twice if the answer has just come, so
 * keep @query until rdsx_sa_close(). The caller must keep that method from returning meanwhile, or
 * the core may reuse the id for another query. Does not sleep.
 */
void rdsx_sa_cancel(struct rdsx_sa_query *query)
{
	if (query->pending)
		ib_sa_cancel_query(query->id, query->pending);
}

/* Unregisters the SA client. Sleeps until the done method of every query has returned. */
void rdsx_sa_close(struct rdsx_sa *sa)
{
	ib_sa_unregister_client(&sa->client);
}
