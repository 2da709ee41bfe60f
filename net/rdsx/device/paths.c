// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subnet administrator (SA) may be dead or swamped just when every host must reconnect. So
 * an attempt waits for it only if there is no record at all. Records also come with the peers'
 * connect requests, and one is replaced only by another.
 *
 * An unanswered request does not show that its record is stale: an outage looks the same. The
 * SA is asked again, beside the attempts and not before them, only with more evidence:
 *
 *   trusted --no answer--> doubted --no answer, though the peer has answered ARP--> ask
 *
 * Half a minute in doubt, or of nothing but refusals, is evidence too. An answer from the peer
 * makes a record trusted again. The pause between two queries for one path doubles until then.
 */
#include <linux/jhash.h>
#include <linux/random.h>

#include "device/paths.h"
#include "rdsx.h"

#define RDSX_QUERY_PAUSE_MIN	(HZ / 2)
/* The longest pause while an attempt waits for a first record, and while it has one to try. */
#define RDSX_QUERY_PAUSE_WAITED	(8 * HZ)
#define RDSX_QUERY_PAUSE_MAX	(32 * HZ)
/* After this long in doubt the SA is asked without evidence, which may never come. */
#define RDSX_DOUBT_MAX		(30 * HZ)
/* Queries per second after a change of subnet manager, which first gets a second to settle. */
#define RDSX_REFRESH_RATE	50
/* How often a query is repeated that is only to confirm a record's service level. */
#define RDSX_LEVEL_RETRIES	3

enum rdsx_path_state {
	RDSX_PATH_UNKNOWN,	/* it has no record */
	RDSX_PATH_TRUSTED,
	RDSX_PATH_REFUSING,	/* trusted, though the last requests were refused */
	RDSX_PATH_DOUBTED,
};

/**
 * struct rdsx_path - what is known of the way to one port, for one TOS
 * @paths: its cache
 * @hash_node: in the table
 * @node: in the cache's list of all paths
 * @serial: from rdsx_new_serial(); it rises along that list
 * @unused_node: in its list of unused ones, while it has no user
 * @users: the attempts that use it
 * @key: its name
 * @state: whether it has a record, and whether that is trusted
 * @doubted_at: when it became refusing or doubted
 * @silent: while it is doubted, whether the last request went unanswered
 * @silent_at: when requests began to go unanswered
 * @record: the path record, unless @state is RDSX_PATH_UNKNOWN
 * @work: starts a query, if one is @wanted and none is running
 * @wanted: a query is to be started
 * @querying: @query is running
 * @query: the running or the last SA query
 * @offered: the last record that the SA gave, which may be kept back for a second query
 * @retries: queries that may yet follow a failed one, though no attempt needs them
 * @asked_at: when the last query began
 * @pause: the least time from then to the next
 * @solicited_at: when rdsx_path_may_solicit() last agreed
 */
struct rdsx_path {
	struct rdsx_paths *paths;
	struct hlist_node hash_node;
	struct list_head node;
	u64 serial;
	struct list_head unused_node;
	struct list_head users;
	struct rdsx_path_key key;
	enum rdsx_path_state state;
	unsigned long doubted_at;
	bool silent;
	unsigned long silent_at;
	struct sa_path_rec record;
	struct delayed_work work;
	bool wanted;
	bool querying;
	struct rdsx_sa_query query;
	struct sa_path_rec offered;
	u8 retries;
	unsigned long asked_at;
	unsigned long pause;
	unsigned long solicited_at;
};

static void rdsx_path_query_in(struct rdsx_path *path, unsigned long delay)
{
	lockdep_assert_held(&path->paths->mutex);

	path->wanted = true;
	if (!path->paths->closing)
		mod_delayed_work(rdsx_wq, &path->work, delay);
}

/* Schedules an SA query for when the path's pause is over, unless one is running. */
static void rdsx_path_query(struct rdsx_path *path)
{
	if (!path->querying)
		rdsx_path_query_in(path, path->pause - min(jiffies - path->asked_at, path->pause));
}

static void rdsx_path_tell_users(struct rdsx_path *path, bool readers_too, int err)
{
	struct rdsx_path_user *user;

	list_for_each_entry(user, &path->users, node) {
		if (readers_too || !user->has_record)
			user->changed(user, err);
	}
}

static void rdsx_path_take_answer(struct rdsx_path *path, struct sa_path_rec record)
{
	bool differs = record.sl != path->record.sl ||
		       sa_path_get_dlid(&record) != sa_path_get_dlid(&path->record);

	path->record = record;
	path->state = RDSX_PATH_TRUSTED;
	rdsx_path_tell_users(path, differs, 0);
}

/*
 * The service level is the SA's. Level 0 may only mean that the fabric has no QoS policy, and
 * there the TOS picks the level, as in the in-tree module. So the SA is then asked for that
 * level, which it refuses if a policy says otherwise or the fabric does not carry it.
 */
static void rdsx_path_query_done(struct rdsx_path *path, int err, const struct sa_path_rec *record)
{
	bool second = path->query.sl != RDSX_ANY_SL;
	u8 tos_level = path->key.tos & 0xf;

	path->querying = false;
	path->query.sl = RDSX_ANY_SL;
	if (!err)
		path->offered = *record;
	if (!err && !record->sl && tos_level) {
		if (!second) {
			path->query.sl = tos_level;
			rdsx_path_query_in(path, 0);
			return;
		}
		/* The core does not pass a level on to ibacm. */
		path->offered.sl = tos_level;
	}

	if (!err || (second && err == -EINVAL)) {
		path->retries = 0;
		rdsx_path_take_answer(path, path->offered);
	} else if (path->state == RDSX_PATH_UNKNOWN && second) {
		path->retries = RDSX_LEVEL_RETRIES;
		rdsx_path_take_answer(path, path->offered);
	} else if (path->state == RDSX_PATH_UNKNOWN) {
		rdsx_path_tell_users(path, false, err);
	}

	/* If it was wanted again meanwhile, that was for an event that the answer may predate. */
	if (path->wanted) {
		rdsx_path_query_in(path, HZ);
	} else if (path->retries) {
		path->retries--;
		rdsx_path_query(path);
	}
}

static void rdsx_path_answered(struct rdsx_sa_query *query, int err,
			       const struct sa_path_rec *record)
{
	struct rdsx_path *path = container_of(query, struct rdsx_path, query);
	struct rdsx_paths *paths = path->paths;

	mutex_lock(&paths->mutex);
	rdsx_path_query_done(path, err, record);
	mutex_unlock(&paths->mutex);
}

static void rdsx_path_start_query(struct rdsx_path *path)
{
	unsigned long most = path->state == RDSX_PATH_UNKNOWN ? RDSX_QUERY_PAUSE_WAITED :
								RDSX_QUERY_PAUSE_MAX;
	struct rdsx_sa *sa = &path->paths->sa;

	if (path->query.sl == RDSX_ANY_SL) {
		path->asked_at = jiffies;
		path->pause = clamp_t(unsigned long, 2 * path->pause, RDSX_QUERY_PAUSE_MIN, most);
	}
	path->wanted = false;
	path->querying = true;
	rdsx_count(path_queries);
	if (sa->ask(sa, &path->query))
		rdsx_path_query_done(path, -EIO, NULL);
}

static void rdsx_path_work(struct work_struct *work)
{
	struct rdsx_path *path = container_of(to_delayed_work(work), struct rdsx_path, work);
	struct rdsx_paths *paths = path->paths;

	mutex_lock(&paths->mutex);
	if (path->wanted && !path->querying && !paths->closing)
		rdsx_path_start_query(path);
	mutex_unlock(&paths->mutex);
}

/* For a path that is out of the table and has no query. Not under the mutex. @path may be NULL. */
static void rdsx_path_free(struct rdsx_path *path)
{
	if (path)
		cancel_delayed_work_sync(&path->work);
	kfree(path);
}

/* At the limit, takes the least recently used path out of the table, for rdsx_path_free(). */
static struct rdsx_path *rdsx_paths_evict(struct rdsx_paths *paths)
{
	struct rdsx_path *path;

	if (paths->count < rdsx_setting(max_connections))
		return NULL;
	list_for_each_entry(path, &paths->unused, unused_node) {
		if (path->querying)
			continue;
		if (path->state != RDSX_PATH_UNKNOWN)
			rdsx_count(path_cache_dropped);
		path->wanted = false;
		hash_del(&path->hash_node);
		list_del(&path->node);
		list_del(&path->unused_node);
		paths->count--;
		return path;
	}
	return NULL;
}

/* Finds or makes a path; NULL if out of memory. Sets @evicted to one that made room for it. */
static struct rdsx_path *rdsx_paths_get(struct rdsx_paths *paths, const struct rdsx_path_key *key,
					struct rdsx_path **evicted)
{
	u32 hash = jhash(key, sizeof(*key), 0);
	struct rdsx_path *path;

	hash_for_each_possible(paths->table, path, hash_node, hash) {
		if (memcmp(&path->key, key, sizeof(*key)))
			continue;
		if (list_empty(&path->users))
			list_move_tail(&path->unused_node, &paths->unused);
		return path;
	}

	path = kzalloc(sizeof(*path), GFP_KERNEL);
	if (!path)
		return NULL;
	*evicted = rdsx_paths_evict(paths);
	path->paths = paths;
	path->key = *key;
	path->query.key = &path->key;
	path->query.sl = RDSX_ANY_SL;
	path->query.done = rdsx_path_answered;
	INIT_LIST_HEAD(&path->users);
	INIT_DELAYED_WORK(&path->work, rdsx_path_work);
	path->serial = rdsx_new_serial();
	hash_add(paths->table, &path->hash_node, hash);
	list_add_tail(&path->node, &paths->all);
	list_add_tail(&path->unused_node, &paths->unused);
	paths->count++;
	return path;
}

/*
 * Attaches @user, whose changed method is set, to the path for @key, which is created if need be.
 * The path stays cached until rdsx_path_detach(). Takes the cache's mutex. Returns 0 or -ENOMEM.
 */
int rdsx_path_attach(struct rdsx_path_user *user, struct rdsx_paths *paths,
		     const struct rdsx_path_key *key)
{
	struct rdsx_path *path, *evicted = NULL;

	mutex_lock(&paths->mutex);
	path = rdsx_paths_get(paths, key, &evicted);
	if (path) {
		user->path = path;
		list_add(&user->node, &path->users);
		list_del_init(&path->unused_node);
		if (path->state == RDSX_PATH_UNKNOWN)
			rdsx_count(path_cache_miss);
		else
			rdsx_count(path_cache_hit);
	}
	mutex_unlock(&paths->mutex);
	rdsx_path_free(evicted);
	return path ? 0 : -ENOMEM;
}

/**
 * rdsx_path_read - get the record to connect with
 * @user: a user that is attached to the path
 * @record: gets the path record. Its SLID may be one that the port had before
 * @peer_seen: when the peer last answered ARP or neighbour discovery, in jiffies
 *
 * Context: process; takes the cache's mutex.
 * Return: false if there is none yet. The SA is then asked, and the user's method will be called.
 */
bool rdsx_path_read(struct rdsx_path_user *user, struct sa_path_rec *record,
		    unsigned long peer_seen)
{
	struct rdsx_path *path = user->path;
	bool known;

	mutex_lock(&path->paths->mutex);
	known = path->state != RDSX_PATH_UNKNOWN;
	if (known) {
		*record = path->record;
		user->has_record = true;
		user->decides = path->state == RDSX_PATH_DOUBTED && path->silent &&
				time_in_range(peer_seen, path->silent_at, jiffies);
	} else {
		rdsx_path_query(path);
	}
	mutex_unlock(&path->paths->mutex);
	return known;
}

/*
 * Records the @outcome of the connect request that the attached @user sent: the record becomes
 * trusted or doubted, and the SA may be asked again. Takes the cache's mutex.
 */
void rdsx_path_report(struct rdsx_path_user *user, enum rdsx_path_outcome outcome)
{
	struct rdsx_path *path = user->path;
	enum rdsx_path_state state;

	mutex_lock(&path->paths->mutex);
	if (path->state == RDSX_PATH_UNKNOWN)
		goto unlock;
	if (outcome == RDSX_PATH_ANSWERED) {
		path->state = RDSX_PATH_TRUSTED;
		path->pause = 0;
		goto unlock;
	}

	state = outcome == RDSX_PATH_REFUSED ? RDSX_PATH_REFUSING : RDSX_PATH_DOUBTED;
	if (path->state != state)
		path->doubted_at = jiffies;
	if (path->state != state || !path->silent)
		path->silent_at = jiffies;
	path->silent = outcome == RDSX_PATH_UNANSWERED;
	path->state = state;
	if (outcome == RDSX_PATH_STALE || (outcome == RDSX_PATH_UNANSWERED && user->decides) ||
	    jiffies - path->doubted_at >= RDSX_DOUBT_MAX)
		rdsx_path_query(path);
unlock:
	mutex_unlock(&path->paths->mutex);
}

/*
 * Whether the attached @user may broadcast a neighbour solicitation: once a second for each path,
 * since rejects can come much faster. Takes the cache's mutex.
 */
bool rdsx_path_may_solicit(struct rdsx_path_user *user)
{
	struct rdsx_path *path = user->path;
	bool due;

	mutex_lock(&path->paths->mutex);
	due = jiffies - path->solicited_at >= HZ;
	if (due)
		path->solicited_at = jiffies;
	mutex_unlock(&path->paths->mutex);
	return due;
}

/* Detaches @user, if attached; its method is not called afterwards. Takes the cache's mutex. */
void rdsx_path_detach(struct rdsx_path_user *user)
{
	struct rdsx_path *path = user->path;
	struct rdsx_paths *paths;

	if (!path)
		return;
	paths = path->paths;
	mutex_lock(&paths->mutex);
	user->path = NULL;
	list_del(&user->node);
	if (list_empty(&path->users))
		list_add_tail(&path->unused_node, &paths->unused);
	mutex_unlock(&paths->mutex);
}

/**
 * rdsx_paths_learn - keep the path that a peer's connect request has come by
 * @paths: the cache
 * @key: the path's name
 * @record: as the request describes it, seen from here
 * @lmc: LIDs that differ in only so many low bits belong to one port
 * @follows_policy: the peer chose the service level as we would. An in-tree peer does not
 *
 * Context: process; takes the cache's mutex.
 */
void rdsx_paths_learn(struct rdsx_paths *paths, const struct rdsx_path_key *key,
		      const struct sa_path_rec *record, u8 lmc, bool follows_policy)
{
	struct rdsx_path *path, *evicted = NULL;
	struct sa_path_rec learnt = *record;
	bool known, moved;

	if (ib_mtu_enum_to_int(record->mtu) < 0)
		return;

	mutex_lock(&paths->mutex);
	path = rdsx_paths_get(paths, key, &evicted);
	if (!path)
		goto unlock;

	known = path->state != RDSX_PATH_UNKNOWN;
	moved = be32_to_cpu(sa_path_get_dlid(&learnt) ^ sa_path_get_dlid(&path->record)) >> lmc;
	/* The peer's level may be older than ours. */
	if (known)
		learnt.sl = path->record.sl;
	path->record = learnt;
	path->state = RDSX_PATH_TRUSTED;
	path->pause = 0;
	if (!known) {
		rdsx_count(path_cache_learned);
		path->wanted = false;
		path->query.sl = path->querying ? path->query.sl : RDSX_ANY_SL;
		if (!follows_policy) {
			path->retries = RDSX_LEVEL_RETRIES;
			rdsx_path_query(path);
		}
	}
	rdsx_path_tell_users(path, moved, 0);
unlock:
	mutex_unlock(&paths->mutex);
	rdsx_path_free(evicted);
}

/*
 * After an event on @port, resets its paths' query backoff and asks again for missing records. With
 * @refresh a new subnet manager, perhaps with another QoS policy, is asked for the known ones too.
 * Takes the cache's mutex.
 */
void rdsx_paths_event(struct rdsx_paths *paths, u32 port, bool refresh)
{
	struct rdsx_path *path;
	u32 spread;

	mutex_lock(&paths->mutex);
	spread = paths->count * HZ / RDSX_REFRESH_RATE + 1;
	list_for_each_entry(path, &paths->all, node) {
		if (path->key.port != port)
			continue;
		path->pause = 0;
		if (path->state == RDSX_PATH_UNKNOWN ? list_empty(&path->users) : !refresh)
			continue;
		if (path->state != RDSX_PATH_UNKNOWN)
			path->retries = RDSX_LEVEL_RETRIES;
		rdsx_path_query_in(path, HZ + get_random_u32_below(spread));
	}
	mutex_unlock(&paths->mutex);
}

/* Forgets every record. Links that are up are not affected. Takes the cache's mutex. */
void rdsx_paths_flush(struct rdsx_paths *paths)
{
	struct rdsx_path *path;

	mutex_lock(&paths->mutex);
	list_for_each_entry(path, &paths->all, node) {
		if (path->state != RDSX_PATH_UNKNOWN)
			rdsx_count(path_cache_dropped);
		path->state = RDSX_PATH_UNKNOWN;
		path->pause = 0;
	}
	mutex_unlock(&paths->mutex);
}

/* Calls @visit for each path that has a record, under the cache's mutex. Sleeps. */
void rdsx_paths_describe(struct rdsx_paths *paths, u64 device_serial,
			 void (*visit)(void *arg, const struct rdsx_path_report *path), void *arg)
{
	struct rdsx_path *path;

	mutex_lock(&paths->mutex);
	list_for_each_entry(path, &paths->all, node) {
		struct rdsx_path_report report = {
			.device_serial = device_serial,
			.serial = path->serial,
			.device = paths->sa.ib->name,
			.key = &path->key,
			.record = &path->record,
			.trusted = path->state != RDSX_PATH_DOUBTED,
		};

		if (path->state != RDSX_PATH_UNKNOWN)
			visit(arg, &report);
	}
	mutex_unlock(&paths->mutex);
}

/* Sets up an empty cache and its SA client for @ib, until rdsx_paths_destroy(). Process context. */
void rdsx_paths_init(struct rdsx_paths *paths, struct ib_device *ib)
{
	rdsx_sa_open(&paths->sa, ib);
	mutex_init(&paths->mutex);
	paths->closing = false;
	paths->count = 0;
	INIT_LIST_HEAD(&paths->all);
	INIT_LIST_HEAD(&paths->unused);
	hash_init(paths->table);
}

/*
 * Cancels the SA queries, sleeps until their callbacks have run, and frees all paths. The cache
 * must have no user, and no other caller.
 */
void rdsx_paths_destroy(struct rdsx_paths *paths)
{
	struct rdsx_path *path, *next;

	mutex_lock(&paths->mutex);
	paths->closing = true;
	list_for_each_entry(path, &paths->unused, unused_node) {
		if (path->querying)
			rdsx_sa_cancel(&path->query);
	}
	mutex_unlock(&paths->mutex);

	rdsx_sa_close(&paths->sa);
	list_for_each_entry_safe(path, next, &paths->unused, unused_node)
		rdsx_path_free(path);
}
