// SPDX-License-Identifier: GPL-2.0-only
/* A socket's memory regions: the options that make and free them, and finding its pool. */
#include "socket/event.h"
#include "socket/memlock.h"
#include "socket/name.h"
#include "socket/region.h"

/* The pool that @rs last used, referenced, or NULL. Its adapter may have gone. */
static struct rdsx_mr_pool *rdsx_sock_last_pool(struct rdsx_sock *rs)
{
	struct rdsx_mr_pool *pool;

	rcu_read_lock();
	pool = rcu_dereference(rs->regions.pool);
	if (pool && !rdsx_mr_pool_tryget(pool))
		pool = NULL;
	rcu_read_unlock();
	return pool;
}

/* Ends the regions that @rs has in @pool, and remembers their keys. Under the pool mutex. */
static void rdsx_sock_lose_regions(struct rdsx_sock *rs, struct rdsx_mr_pool *pool)
{
	const struct rdsx_region_key *key;
	LIST_HEAD(keys);
	bool dead;

	rdsx_regions_list(pool, &rs->regions.owner, &keys);
	dead = rdsx_regions_free_all(pool, &rs->regions.owner, false) &&
	       !rdsx_mr_pool_await_reads(pool, RDSX_ANY_READER);
	list_for_each_entry(key, &keys, node)
		xa_store(&rs->regions.lost_keys, key->key, xa_mk_value(dead ? 0 : ETIMEDOUT),
			 GFP_KERNEL_ACCOUNT);
	rdsx_region_keys_free(&keys);
}

static void rdsx_sock_set_pool(struct rdsx_sock *rs, struct rdsx_mr_pool *pool)
{
	struct rdsx_mr_pool *old;

	mutex_lock(&rs->regions.mutex);
	/* Neither pool's numbers may be dropped from the owner's set meanwhile. */
	WRITE_ONCE(rs->regions.owner.pool, NULL);
	old = unrcu_pointer(xchg(&rs->regions.pool, RCU_INITIALIZER(pool)));
	if (old && old != pool)
		rdsx_sock_lose_regions(rs, old);
	WRITE_ONCE(rs->regions.owner.pool, pool);
	mutex_unlock(&rs->regions.mutex);
	if (old)
		rdsx_mr_pool_put(old);
}

/*
 * The MR pool of the bound address's adapter, referenced, or an error. If the adapter has changed,
 * the socket's regions in the old pool are freed. Sleeps.
 */
struct rdsx_mr_pool *rdsx_sock_pool(struct rdsx_sock *rs)
{
	struct rdsx_laddr *laddr = rdsx_sock_laddr(rs);
	struct rdsx_mr_pool *pool;
	int changes;

	if (!laddr)
		return ERR_PTR(-ENOTCONN);
	if (rs->transport != RDS_TRANS_IB)
		return ERR_PTR(-EOPNOTSUPP);

	/* A key of the adapter that the address has left could name another's region here. */
	changes = atomic_read(&laddr->net->transport->changes);
	pool = changes == READ_ONCE(rs->regions.pool_changes) ? rdsx_sock_last_pool(rs) : NULL;
	if (likely(pool && !rdsx_mr_pool_gone(pool)))
		return pool;
	if (pool)
		rdsx_mr_pool_put(pool);

	pool = laddr->net->transport->pool(laddr->net->transport, &laddr->addr);
	if (!IS_ERR(pool) && rdsx_mr_pool_tryget(pool)) {
		rdsx_sock_set_pool(rs, pool);
		WRITE_ONCE(rs->regions.pool_changes, changes);
	}
	return pool;
}

/* Records that the peer of @conn may have an rkey of @rs. May sleep. Returns 0 or -ENOMEM. */
int rdsx_sock_note_key_holder(struct rdsx_sock *rs, const struct rdsx_conn *conn)
{
	if (likely(rdsx_id_set_has(&rs->regions.key_holders, conn->peer_id)))
		return 0;
	return rdsx_id_set_add(&rs->regions.key_holders, conn->peer_id, NULL, NULL);
}

/*
 * Registers a region that @rs then owns, on the QP of @conn if that is given and up. Stores the
 * cookie in @cookie and at args->mr.cookie_addr, if set. Sleeps.
 */
int rdsx_sock_map(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, struct rdsx_conn *conn,
		  const struct rdsx_map_args *args, u64 *cookie)
{
	struct rdsx_map_request request = {
		.owner = &rs->regions.owner,
		.user = rs->sender.user,
		.range = args->mr.vec,
		.flags = args->mr.flags,
		.access = args->access,
		.parent = args->parent,
		.addr = &rs->laddr->addr,
		.peer = conn ? conn->peer_id : RDSX_NO_PEER,
		.spread = rs->sender.port,
	};
	int err;

	if (conn)
		request.queue = rdsx_flow_mr_queue(rdsx_sock_flow(rs, conn), &request.link_idle);
	err = conn ? rdsx_sock_note_key_holder(rs, conn) : 0;
	if (!err)
		err = rdsx_region_map(pool, &request, cookie);
	rdsx_mr_queue_put(request.queue);
	if (err)
		return err;

	/* If another thread has found the address on another adapter, close would miss this. */
	if (rcu_access_pointer(rs->regions.pool) != pool)
		err = -ENODEV;
	else if (unlikely(rdsx_sock_wants(rs, RDSX_EVENT_REGION_ENDED)))
		err = rdsx_events_follow_region(rs, pool, *cookie);
	if (!err && args->mr.cookie_addr &&
	    copy_to_user(u64_to_user_ptr(args->mr.cookie_addr), cookie, sizeof(*cookie)))
		err = -EFAULT;
	if (err)
		rdsx_region_free(pool, &rs->regions.owner, *cookie, false, NULL);
	return err;
}

/*
 * Puts a @cookie of @rs in @envelope, for @conn's peer. Returns -EINVAL if it has no such key. May
 * sleep.
 */
int rdsx_sock_pass_cookie(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, struct rdsx_conn *conn,
			  u64 cookie, struct rdsx_envelope *envelope)
{
	int use_once = rdsx_region_pass(pool, &rs->regions.owner, cookie, conn->peer_id);

	if (use_once < 0)
		return use_once;
	if (rdsx_sock_note_key_holder(rs, conn))
		return -ENOMEM;
	envelope->cookie = cookie;
	envelope->options = RDSX_ENVELOPE_COOKIE | (use_once ? RDSX_ENVELOPE_USE_ONCE : 0);
	return 0;
}

/* rdsx_sock_map(), waiting while the process's own operations use up RLIMIT_MEMLOCK. */
static int rdsx_sock_map_patiently(struct rdsx_sock *rs, struct rdsx_mr_pool *pool,
				   struct rdsx_conn *conn, const struct rdsx_map_args *args)
{
	u64 cookie;
	int err = rdsx_sock_map(rs, pool, conn, args, &cookie);

	while (err == -ENOMEM) {
		bool expected = rdsx_memlock_watch(rs);

		err = rdsx_sock_map(rs, pool, conn, args, &cookie);
		if (err != -ENOMEM || !expected) {
			rdsx_memlock_unwatch(rs);
			break;
		}
		if (wait_event_interruptible(*sk_sleep(&rs->sk), list_empty(&rs->pin_waiter)))
			return -ERESTARTSYS;
	}
	return err;
}

/* The destination only picks a QP: the key works for any peer. */
static struct rdsx_conn *rdsx_conn_for_dest(struct rdsx_sock *rs, const void *dest)
{
	struct rdsx_conn_name name = { .local = rs->laddr->addr.ip, .tos = READ_ONCE(rs->tos) };
	struct rdsx_addr addr;
	u16 port;

	if (rdsx_name_parse(dest, sizeof(union rdsx_sockaddr), &addr, &port))
		return NULL;
	name.peer = addr.ip;
	name.scope = addr.scope ?: rs->laddr->addr.scope;
	return rdsx_conn_find(rs->laddr->net, &name);
}

static int rdsx_get_mr_on(struct rdsx_sock *rs, const struct rdsx_map_args *args, const void *dest)
{
	struct rdsx_mr_pool *pool = rdsx_sock_pool(rs);
	struct rdsx_conn *conn;
	int err;

	if (IS_ERR(pool))
		return PTR_ERR(pool);

	conn = dest ? rdsx_conn_for_dest(rs, dest) : NULL;
	err = rdsx_sock_map_patiently(rs, pool, conn, args);
	if (conn)
		rdsx_conn_put(conn);
	rdsx_mr_pool_put(pool);
	return err;
}

/* setsockopt RDS_GET_MR: registers a region, which @rs owns. Sleeps. */
int rdsx_get_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_map_args args = { .access = RDSX_ACCESS_ALL };

	return rdsx_copy_exactly(&args.mr, sizeof(args.mr), value, len) ?:
	       rdsx_get_mr_on(rs, &args, NULL);
}

/* setsockopt RDS_GET_MR_FOR_DEST: RDS_GET_MR, on the destination's QP if that is up. Sleeps. */
int rdsx_get_mr_for_dest(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_map_args args = { .access = RDSX_ACCESS_ALL };
	struct rds_get_mr_for_dest_args full;
	int err;

	err = rdsx_copy_exactly(&full, sizeof(full), value, len);
	if (err)
		return err;
	args.mr = (struct rds_get_mr_args){ full.vec, full.cookie_addr, full.flags };
	return rdsx_get_mr_on(rs, &args, &full.dest_addr);
}

/* setsockopt RDSX_GET_MR: RDS_GET_MR, with a limit on what peers may do. Sleeps. */
int rdsx_get_mr_with_access(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_get_mr_args args;
	int err;

	err = rdsx_copy_exactly(&args, sizeof(args), value, len);
	if (err)
		return err;
	if (!rdsx_get_mr_args_valid(&args))
		return -EINVAL;
	return rdsx_get_mr_on(rs, &(struct rdsx_map_args){ args.mr, args.access }, NULL);
}

/* Frees what is left of a region that ended with its adapter or address: only its key. */
static int rdsx_free_lost_mr(struct rdsx_sock *rs, u32 key, bool invalidate)
{
	void *entry = xa_empty(&rs->regions.lost_keys) ? NULL :
		      xa_erase(&rs->regions.lost_keys, key);

	if (!entry)
		return -EINVAL;
	return invalidate ? -(int)xa_to_value(entry) : 0;
}

/* RDS_FREE_MR for the region of @rs that has @key. Sleeps. */
int rdsx_free_one_mr(struct rdsx_sock *rs, u32 key, bool invalidate)
{
	/* Lost keys come first: if a new region has the same one, it must not die early. */
	int err = rdsx_free_lost_mr(rs, key, invalidate);
	struct rdsx_mr_pool *pool;
	u32 peer;

	if (unlikely(err != -EINVAL))
		return err;
	pool = rdsx_sock_last_pool(rs);
	if (!pool)
		return -EINVAL;

	err = rdsx_region_free(pool, &rs->regions.owner, key, invalidate, &peer);
	if (unlikely(err == -EINVAL)) {
		mutex_lock(&rs->regions.mutex);
		if (rdsx_mr_pool_gone(pool))
			rdsx_sock_lose_regions(rs, pool);
		mutex_unlock(&rs->regions.mutex);
		err = rdsx_free_lost_mr(rs, key, invalidate);
	} else if (!err && invalidate) {
		struct rdsx_readers readers = { .peer = peer };

		if (peer == RDSX_SEVERAL_PEERS)
			readers = (struct rdsx_readers){ .peers = &rs->regions.key_holders };
		err = rdsx_mr_pool_await_reads(pool, readers);
	}
	rdsx_mr_pool_put(pool);
	return err;
}

/* setsockopt RDS_FREE_MR: frees one region, or with a cookie of 0 flushes the pool. Sleeps. */
int rdsx_free_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rds_free_mr_args args;
	struct rdsx_mr_pool *pool;
	bool invalidate;
	int err;

	err = rdsx_copy_exactly(&args, sizeof(args), value, len);
	if (err)
		return err;
	if (READ_ONCE(rs->transport) != RDS_TRANS_IB)
		return -EINVAL;

	invalidate = args.flags & RDS_RDMA_INVALIDATE;
	if (args.cookie)
		return rdsx_free_one_mr(rs, args.cookie, invalidate);

	pool = rdsx_sock_pool(rs);
	if (IS_ERR(pool))
		return 0;
	err = rdsx_regions_flush(pool, invalidate);
	/* This covers the keys of the process's other sockets too. */
	if (!err && invalidate)
		err = rdsx_mr_pool_await_reads(pool, RDSX_ANY_READER);
	rdsx_mr_pool_put(pool);
	return err;
}

/*
 * Calls rdsx_region_used() for each rkey that @datagrams name, before they are queued. Under RCU.
 */
void rdsx_sock_regions_used(struct rdsx_sock *rs, struct list_head *datagrams)
{
	struct rdsx_mr_pool *pool = rcu_dereference(rs->regions.pool);
	const struct rdsx_rx_msg *datagram;

	if (!pool)
		return;
	list_for_each_entry(datagram, datagrams, node) {
		if (datagram->envelope.options & RDSX_ENVELOPE_RDMA_KEY)
			rdsx_region_used(pool, &rs->regions.owner, datagram->envelope.rdma_key,
					 datagram->from_in_tree);
	}
}

/*
 * For close: frees all regions, and waits for their keys to die and for up to @patience jiffies
 * for READs that outlast those. Peers have been told of the keys if they are @revoked. Sleeps.
 */
void rdsx_sock_regions_close(struct rdsx_sock *rs, bool revoked, long patience)
{
	struct rdsx_mr_pool *pool = unrcu_pointer(xchg(&rs->regions.pool, NULL));

	if (pool) {
		rdsx_regions_free_all(pool, &rs->regions.owner, revoked);
		rdsx_mr_pool_end_reads(pool, &rs->regions.key_holders,
				       rs->regions.owner.keys_at_large,
				       patience);
		rdsx_mr_pool_put(pool);
	}
	rdsx_id_set_destroy(&rs->regions.owner.mrs);
	rdsx_id_set_destroy(&rs->regions.key_holders);
	xa_destroy(&rs->regions.lost_keys);
}
