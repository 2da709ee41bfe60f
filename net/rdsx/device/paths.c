// SPDX-License-Identifier: GPL-2.0-only
#include <linux/jhash.h>
#include <linux/seq_file.h>

#include "device/paths.h"
#include "rdsx.h"

#ifdef RDSX_TEST
bool rdsx_cache_all_paths;
#endif

struct rdsx_path {
	struct hlist_node node;
	struct rdsx_path_key key;
	struct sa_path_rec record;
};

void rdsx_paths_init(struct rdsx_paths *paths)
{
	spin_lock_init(&paths->lock);
	paths->epoch = 0;
	paths->count = 0;
	hash_init(paths->table);
}

static u32 rdsx_path_hash(const struct rdsx_path_key *key)
{
	return jhash(key, sizeof(*key), 0);
}

static struct rdsx_path *rdsx_paths_find(struct rdsx_paths *paths, const struct rdsx_path_key *key)
{
	struct rdsx_path *path;

	hash_for_each_possible(paths->table, path, node, rdsx_path_hash(key)) {
		if (!memcmp(&path->key, key, sizeof(*key)))
			break;
	}
	return path;
}

/* Returns whether it filled @record. If not, query, and store the answer with @epoch. */
bool rdsx_paths_lookup(struct rdsx_paths *paths, const struct rdsx_path_key *key,
		       struct sa_path_rec *record, u32 *epoch)
{
	struct rdsx_path *path;

	spin_lock(&paths->lock);
	*epoch = paths->epoch;
	path = rdsx_paths_find(paths, key);
	if (path) {
		*record = path->record;
		rdsx_count(path_cache_hit);
	} else {
		rdsx_count(path_cache_miss);
	}
	spin_unlock(&paths->lock);
	return path;
}

/* Does nothing if the fabric has changed since @epoch, or there is no room. May sleep. */
void rdsx_paths_store(struct rdsx_paths *paths, const struct rdsx_path_key *key,
		      const struct sa_path_rec *record, u32 epoch)
{
	struct rdsx_path *path = kmalloc(sizeof(*path), GFP_KERNEL);

	if (!path)
		return;
	path->key = *key;
	path->record = *record;

	spin_lock(&paths->lock);
	if (epoch == paths->epoch && paths->count < rdsx_setting(max_connections) &&
	    !rdsx_paths_find(paths, key)) {
		hash_add(paths->table, &path->node, rdsx_path_hash(key));
		paths->count++;
		path = NULL;
	}
	spin_unlock(&paths->lock);
	kfree(path);
}

static void rdsx_paths_drop(struct rdsx_paths *paths, struct rdsx_path *path)
{
	hash_del(&path->node);
	paths->count--;
	kfree(path);
	rdsx_count(path_cache_dropped);
}

void rdsx_paths_forget(struct rdsx_paths *paths, const struct rdsx_path_key *key)
{
	struct rdsx_path *path;

	spin_lock(&paths->lock);
	path = rdsx_paths_find(paths, key);
	if (path)
		rdsx_paths_drop(paths, path);
	spin_unlock(&paths->lock);
}

/* Forgets the paths from @port, or with 0 all, and the answers that are on their way. */
void rdsx_paths_flush(struct rdsx_paths *paths, u32 port)
{
	struct hlist_node *next;
	struct rdsx_path *path;
	int bucket;

	spin_lock(&paths->lock);
	paths->epoch++;
	hash_for_each_safe(paths->table, bucket, next, path, node) {
		if (!port || path->key.port == port)
			rdsx_paths_drop(paths, path);
	}
	spin_unlock(&paths->lock);
}

void rdsx_paths_event(struct rdsx_paths *paths, const struct ib_event *event)
{
	switch (event->event) {
	case IB_EVENT_PORT_ERR:
	case IB_EVENT_PORT_ACTIVE:
	case IB_EVENT_LID_CHANGE:
	case IB_EVENT_PKEY_CHANGE:
	case IB_EVENT_SM_CHANGE:
	case IB_EVENT_CLIENT_REREGISTER:
	case IB_EVENT_GID_CHANGE:
		rdsx_paths_flush(paths, event->element.port_num);
		break;
	default:
		break;
	}
}

void rdsx_paths_show(struct rdsx_paths *paths, const char *device, struct seq_file *file)
{
	const struct rdsx_path *path;
	int bucket;

	spin_lock(&paths->lock);
	hash_for_each(paths->table, bucket, path, node) {
		const struct sa_path_rec *record = &path->record;

		seq_printf(file, "device=%s port=%u local=%pI6c peer=%pI6c pkey=%#x tos=%u ",
			   device, path->key.port, &path->key.local, &path->key.peer,
			   path->key.pkey, path->key.tos);
		seq_printf(file, "sl=%u rate=%u mtu=%d hop_limit=%u class=%u flow_label=%#x\n",
			   record->sl, record->rate, ib_mtu_enum_to_int(record->mtu),
			   record->hop_limit, record->traffic_class, ntohl(record->flow_label));
	}
	spin_unlock(&paths->lock);
}
