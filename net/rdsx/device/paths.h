/* SPDX-License-Identifier: GPL-2.0-only */
/* An adapter's cache of InfiniBand path records. paths.c says how it works. */
#ifndef _RDSX_PATHS_H
#define _RDSX_PATHS_H

#include <linux/hashtable.h>

#include "device/sa.h"

/**
 * struct rdsx_paths - an adapter's cache of path records
 * @sa: the SA client that queries go through
 * @mutex: guards the rest, and every path and user
 * @closing: no query starts any more
 * @count: entries of @table
 * @all: the same, the oldest first
 * @unused: the paths that have no user, the least recently used first
 * @table: by key
 */
struct rdsx_paths {
	struct rdsx_sa sa;
	struct mutex mutex; /* inside an rdma_cm id's handler lock */
	bool closing;
	u32 count;
	struct list_head all;
	struct list_head unused;
	DECLARE_HASHTABLE(table, 10);
};

/**
 * struct rdsx_path_user - an attempt to connect
 * @path: NULL unless attached
 * @node: in its list of users
 * @has_record: it has read the record
 * @decides: if this attempt goes unanswered, the record is to blame and not an outage
 * @changed: the path has a record that differs from any that the user has read, or with an
 *	@err still has none. Called under the cache's mutex, and must not block
 */
struct rdsx_path_user {
	struct rdsx_path *path;
	struct list_head node;
	bool has_record;
	bool decides;
	void (*changed)(struct rdsx_path_user *user, int err);
};

/* What became of a connect request that was sent with a record. */
enum rdsx_path_outcome {
	RDSX_PATH_ANSWERED,	/* accepted or rejected, by the port that was meant */
	RDSX_PATH_REFUSED,	/* rejected by that port, or by another of the same host */
	RDSX_PATH_NO_LISTENER,	/* rejected by a port that did not look at whom it was for */
	RDSX_PATH_STALE,	/* rejected for its GID, LID, MTU or service level */
	RDSX_PATH_UNANSWERED,
};

struct rdsx_path_report {
	u64 device_serial;
	u64 serial;
	const char *device;
	const struct rdsx_path_key *key;
	struct sa_path_rec *record;
	bool trusted;
};

/* All of these sleep. */
void rdsx_paths_init(struct rdsx_paths *paths, struct ib_device *ib);
void rdsx_paths_destroy(struct rdsx_paths *paths);
void rdsx_paths_learn(struct rdsx_paths *paths, const struct rdsx_path_key *key,
		      const struct sa_path_rec *record, u8 lmc, bool follows_policy);
void rdsx_paths_event(struct rdsx_paths *paths, u32 port, bool refresh);
void rdsx_paths_flush(struct rdsx_paths *paths);
void rdsx_paths_describe(struct rdsx_paths *paths, u64 device_serial,
			 void (*visit)(void *arg, const struct rdsx_path_report *path), void *arg);
int rdsx_path_attach(struct rdsx_path_user *user, struct rdsx_paths *paths,
		     const struct rdsx_path_key *key);
bool rdsx_path_read(struct rdsx_path_user *user, struct sa_path_rec *record,
		    unsigned long peer_seen);
void rdsx_path_report(struct rdsx_path_user *user, enum rdsx_path_outcome outcome);
bool rdsx_path_may_solicit(struct rdsx_path_user *user);
void rdsx_path_detach(struct rdsx_path_user *user);

#endif
