/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An adapter's cache of path records, so that a reconnect does not ask the subnet
 * administrator. A record is kept whole: no field of it can be guessed from another path.
 */
#ifndef _RDSX_PATHS_H
#define _RDSX_PATHS_H

#include <linux/hashtable.h>
#include <rdma/ib_sa.h>

/* All that the query depends on. A hash key: it has no holes. */
struct rdsx_path_key {
	union ib_gid local;
	union ib_gid peer;
	u32 port;
	u16 pkey;
	u8 tos;
	bool ipv4;
};

/**
 * struct rdsx_paths - see above
 * @lock: guards the rest
 * @epoch: counts the events that may have changed paths
 * @count: entries of @table
 * @table: by key
 */
struct rdsx_paths {
	spinlock_t lock; /* never from an interrupt */
	u32 epoch;
	u32 count;
	DECLARE_HASHTABLE(table, 10);
};

void rdsx_paths_init(struct rdsx_paths *paths);
bool rdsx_paths_lookup(struct rdsx_paths *paths, const struct rdsx_path_key *key,
		       struct sa_path_rec *record, u32 *epoch);
void rdsx_paths_store(struct rdsx_paths *paths, const struct rdsx_path_key *key,
		      const struct sa_path_rec *record, u32 epoch);
void rdsx_paths_forget(struct rdsx_paths *paths, const struct rdsx_path_key *key);
void rdsx_paths_flush(struct rdsx_paths *paths, u32 port);
void rdsx_paths_event(struct rdsx_paths *paths, const struct ib_event *event);
void rdsx_paths_show(struct rdsx_paths *paths, const char *device, struct seq_file *file);

#ifdef RDSX_TEST
/* Use the cache on RoCE too, which has records but no administrator. */
extern bool rdsx_cache_all_paths;
#else
#define rdsx_cache_all_paths false
#endif

#endif
