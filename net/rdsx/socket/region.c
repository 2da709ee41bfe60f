// SPDX-License-Identifier: GPL-2.0-only
/* A socket's memory regions: the options that make and free them, and finding its pool. */
#include "socket/event.h"
#include "socket/memlock.h"
#include "socket/name.h"
#include "socket/region.h"

/* The pool that @rs has found for its own address since the last change, referenced; or NULL. */
static struct rdsx_mr_pool *rdsx_sock_cached_pool(struct rdsx_sock *rs, int changes)
{
	struct rdsx_mr_pool *pool = NULL;

	rcu_read_lock();
	/* Pairs with rdsx_sock_cache_pool(). */
	if (changes == smp_load_acquire(&rs->regions.pool_changes))
		pool = rcu_dereference(rs->regions.pool);
	if (pool && (rdsx_mr_pool_gone(pool) || !rdsx_mr_pool_tryget(pool)))
		pool = NULL;
	rcu_read_unlock();
	return pool;
}

static void rdsx_sock_cache_pool(struct rdsx_sock *rs, struct rdsx_mr_pool *pool, int changes)
{
	if (pool && !rdsx_mr_pool_tryget(pool))
		return;
	mutex_lock(&rs->regions.mutex);
	pool = unrcu_pointer(xchg(&rs->regions.pool, RCU_INITIALIZER(pool)));
	smp_store_release(&rs->regions.pool_changes, changes); /* after the pool that it is for */
	mutex_unlock(&rs->regions.mutex);
	if (pool)
		rdsx_mr_pool_put(pool);
}

static bool rdsx_conn_needs_adapter(const struct rdsx_conn *conn)
{
	return conn && rdsx_set_needs_adapter(&conn->flows);
}

/* Whether the CPU can serve the peer of @conn a region that has no adapter. */
static bool rdsx_conn_takes_software(const struct rdsx_conn *conn)
{
	return conn && (conn->loopback || READ_ONCE(conn->flows.peer.frames_rdma));
}

/*
 * The pool of the adapter of a bound @rs: referenced, or an error. Sets @down if that adapter or
 * its port is, and another rail could stand in.
 */
static struct rdsx_mr_pool *rdsx_sock_pool(struct rdsx_sock *rs, bool *down)
{
	struct rdsx_transport *transport = rdsx_sock_net(rs)->transport;
	const struct rdsx_addr *addr = &rs->laddr->addr;
	int changes = atomic_read(&transport->changes);
	struct rdsx_mr_pool *pool;
	struct rdsx_addr via;

	*down = false;
	if (unlikely(rs->transport != RDS_TRANS_IB))
		return rdsx_software_pool_get();
	pool = rdsx_sock_cached_pool(rs, changes);
	if (likely(pool))
		return pool;

	pool = transport->pool(transport, addr, &via);
	if (IS_ERR(pool))
		return pool;
	*down = !ipv6_addr_equal(&via.ip, &addr->ip);
	if (!*down) {
		rdsx_sock_cache_pool(rs, pool, changes);
		return pool;
	}
	rdsx_mr_pool_put(pool);
	return transport->pool(transport, addr, NULL);
}

/* Sets @limits to what a bound @rs may ask of the peer of @conn, or fails. Sleeps. */
int rdsx_sock_limits(struct rdsx_sock *rs, const struct rdsx_conn *conn,
		     struct rdsx_mr_limits *limits)
{
	struct rdsx_mr_pool *pool;
	bool down;

	/* The link's adapter may change, and frames carry anything. */
	if (!rdsx_conn_needs_adapter(conn)) {
		*limits = (struct rdsx_mr_limits){
			.max_bytes = RDSX_PIN_MAX_BYTES, .atomics = true, .masked_atomics = true,
		};
		return 0;
	}
	pool = rdsx_sock_pool(rs, &down);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	*limits = *rdsx_mr_pool_limits(pool);
	rdsx_mr_pool_put(pool);
	return 0;
}

/* Records that the peer of @conn may have an rkey of @rs. May sleep. Returns 0 or -ENOMEM. */
int rdsx_sock_note_key_holder(struct rdsx_sock *rs, const struct rdsx_conn *conn)
{
	if (likely(rdsx_id_set_has(&rs->regions.key_holders, conn->peer_id)))
		return 0;
	return rdsx_id_set_add(&rs->regions.key_holders, conn->peer_id, NULL, NULL);
}

/*
 * The flow on whose adapter to register for @port at the peer of @conn. With several rails, that is
 * the one by which its RDMA last came.
 */
static struct rdsx_flow *rdsx_sock_map_flow(struct rdsx_sock *rs, struct rdsx_conn *conn, u16 port)
{
	u32 index = READ_ONCE(conn->flows.rdma_from[rdsx_port_slot(port)]);

	if (!READ_ONCE(conn->routes) || !index--)
		return rdsx_sock_flow(rs, conn);
	return rdsx_set_next(&conn->flows, &index);
}

/* Registers in @pool, which it puts, unless that is an error. */
static int rdsx_register_in(struct rdsx_mr_pool *pool, const struct rdsx_map_request *request,
			    u64 *cookie)
{
	int err;

	if (IS_ERR(pool))
		return PTR_ERR(pool);
	err = rdsx_region_map(pool, request, cookie);
	rdsx_mr_pool_put(pool);
	return err;
}

/*
 * A use-once region is registered on the link's adapter, whose address is @link_addr. Any other
 * may be passed on to a peer that can reach only the socket's own. If an adapter fails, the region
 * does without one, unless its peer cannot.
 */
static int rdsx_sock_register(struct rdsx_sock *rs, struct rdsx_conn *conn,
			      struct rdsx_map_request *request, const struct rdsx_addr *link_addr,
			      u64 *cookie)
{
	bool routed = rdsx_conn_takes_software(conn) && READ_ONCE(conn->routes), down = false;
	unsigned long hurry = rdsx_setting_jiffies(rail_timeout_ms) / 4;
	struct rdsx_mr_pool *pool;
	int err;

	if (routed && request->queue && (request->flags & RDS_RDMA_USE_ONCE)) {
		request->addr = link_addr;
		request->patience = hurry;
		err = rdsx_region_map(rdsx_mr_queue_pool(request->queue), request, cookie);
	} else {
		pool = rdsx_sock_pool(rs, &down);
		if (down && !rdsx_conn_needs_adapter(conn))
			request->patience = hurry;
		err = rdsx_register_in(pool, request, cookie);
	}
	if (likely(err != -ENODEV && err != -ETIMEDOUT) || rdsx_conn_needs_adapter(conn))
		return err;

	/* The adapter may have gone only just now. */
	if (!down && !rdsx_conn_takes_software(conn)) {
		pool = rdsx_sock_pool(rs, &down);
		if (!IS_ERR(pool))
			rdsx_mr_pool_put(pool);
		if (!down)
			return err;
	}
	return rdsx_register_in(rdsx_software_pool_get(), request, cookie);
}

/*
 * Registers a region that the bound @rs then owns, on the QP of @conn if that is given and up.
 * Stores the cookie in @cookie and at args->mr.cookie_addr, if set. Sleeps.
 */
int rdsx_sock_map(struct rdsx_sock *rs, struct rdsx_conn *conn, const struct rdsx_map_args *args,
		  u64 *cookie)
{
	struct rdsx_addr via;
	struct rdsx_map_request request = {
		.owner = &rs->regions.owner,
		.user = rs->sender.user,
		.range = args->mr.vec,
		.flags = args->mr.flags,
		.access = args->access,
		.parent = args->parent,
		.addr = &rs->laddr->addr,
		.peer = conn ? conn->peer_id : RDSX_NO_PEER,
		.to_adapter = conn && !rdsx_conn_takes_software(conn),
		.spread = rs->sender.port,
		.patience = rdsx_setting_jiffies(connect_timeout_ms),
	};
	int err;

	if (conn && rdsx_sock_note_key_holder(rs, conn))
		return -ENOMEM;
	if (conn)
		request.queue = rdsx_flow_mr_queue(rdsx_sock_map_flow(rs, conn, args->port),
						   &request.link_idle, &via);
	err = rdsx_sock_register(rs, conn, &request, &via, cookie);
	rdsx_mr_queue_put(request.queue);
	if (err)
		return err;

	if (unlikely(rdsx_sock_wants(rs, RDSX_EVENT_REGION_ENDED)))
		err = rdsx_events_follow_region(rs, *cookie);
	if (!err && args->mr.cookie_addr &&
	    copy_to_user(u64_to_user_ptr(args->mr.cookie_addr), cookie, sizeof(*cookie)))
		err = -EFAULT;
	if (err)
		rdsx_region_free(&rs->regions.owner, *cookie);
	return err;
}

/*
 * Puts a @cookie of @rs in @envelope, for @conn's peer. Returns -EINVAL if it has no such region,
 * or none that this peer can reach. May sleep.
 */
int rdsx_sock_pass_cookie(struct rdsx_sock *rs, struct rdsx_conn *conn, u64 cookie,
			  struct rdsx_envelope *envelope)
{
	struct rdsx_mr_pool *only = NULL;
	int use_once;
	bool down;

	if (rdsx_conn_needs_adapter(conn))
		only = rdsx_sock_pool(rs, &down);
	if (IS_ERR(only))
		return PTR_ERR(only);
	use_once = rdsx_region_pass(&rs->regions.owner, cookie, conn->peer_id,
				    !rdsx_conn_takes_software(conn), only);
	if (only)
		rdsx_mr_pool_put(only);
	if (use_once < 0)
		return use_once;
	if (rdsx_sock_note_key_holder(rs, conn))
		return -ENOMEM;
	envelope->cookie = cookie;
	envelope->options = RDSX_ENVELOPE_COOKIE | (use_once ? RDSX_ENVELOPE_USE_ONCE : 0);
	return 0;
}

/* rdsx_sock_map(), waiting while the process's own operations use up RLIMIT_MEMLOCK. */
static int rdsx_sock_map_patiently(struct rdsx_sock *rs, struct rdsx_conn *conn,
				   const struct rdsx_map_args *args)
{
	u64 cookie;
	int err = rdsx_sock_map(rs, conn, args, &cookie);

	while (err == -ENOMEM) {
		bool expected = rdsx_memlock_watch(rs);

		err = rdsx_sock_map(rs, conn, args, &cookie);
		if (err != -ENOMEM || !expected) {
			rdsx_memlock_unwatch(rs);
			break;
		}
		if (wait_event_interruptible(*sk_sleep(&rs->sk), list_empty(&rs->pin_waiter)))
			return -ERESTARTSYS;
	}
	return err;
}

/* The destination only picks a QP and a rail. */
static struct rdsx_conn *rdsx_conn_for_dest(struct rdsx_sock *rs, const void *dest, u16 *port)
{
	struct rdsx_conn_name name = { .local = rs->laddr->addr.ip, .tos = READ_ONCE(rs->tos) };
	struct rdsx_addr addr;

	if (rdsx_name_parse(dest, sizeof(union rdsx_sockaddr), &addr, port))
		return NULL;
	name.peer = addr.ip;
	name.scope = addr.scope ?: rs->laddr->addr.scope;
	return rdsx_conn_find(rs->laddr->net, &name);
}

static int rdsx_get_mr_on(struct rdsx_sock *rs, struct rdsx_map_args *args, const void *dest)
{
	struct rdsx_conn *conn;
	int err;

	if (!rdsx_sock_laddr(rs))
		return -ENOTCONN;
	conn = dest ? rdsx_conn_for_dest(rs, dest, &args->port) : NULL;
	err = rdsx_sock_map_patiently(rs, conn, args);
	if (conn)
		rdsx_conn_put(conn);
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

/* setsockopt RDS_FREE_MR: frees one region, or with a cookie of 0 flushes the pools. Sleeps. */
int rdsx_free_mr(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rds_free_mr_args args;
	bool invalidate;
	int err;

	err = rdsx_copy_exactly(&args, sizeof(args), value, len);
	if (err)
		return err;
	if (READ_ONCE(rs->transport) == RDS_TRANS_NONE)
		return -EINVAL;

	invalidate = args.flags & RDS_RDMA_INVALIDATE;
	if (!args.cookie)
		return rdsx_sock_laddr(rs) ? rdsx_regions_flush(sock_net(&rs->sk), invalidate) : 0;
	if (invalidate)
		return rdsx_region_invalidate(&rs->regions.owner, args.cookie,
					      &rs->regions.key_holders);
	return rdsx_region_free(&rs->regions.owner, args.cookie);
}

/* Calls rdsx_region_used() for each rkey that @datagrams name, before they are queued. */
void rdsx_sock_regions_used(struct rdsx_sock *rs, struct list_head *datagrams)
{
	const struct rdsx_rx_msg *datagram;

	if (xa_empty(&rs->regions.owner.mrs.ids))
		return;
	list_for_each_entry(datagram, datagrams, node) {
		const struct rdsx_envelope *envelope = &datagram->envelope;

		if (envelope->options & RDSX_ENVELOPE_RDMA_KEY)
			rdsx_region_used(&rs->regions.owner,
					 rdsx_cookie_make(envelope->rdma_key, envelope->tag),
					 datagram->from_in_tree);
	}
}

/*
 * For close: frees all regions, and waits for their keys to die and for up to @patience jiffies
 * for READs that outlast those. Peers have been told of the keys if they are @revoked. Sleeps.
 */
void rdsx_sock_regions_close(struct rdsx_sock *rs, bool revoked, long patience)
{
	rdsx_regions_close(&rs->regions.owner, revoked, &rs->regions.key_holders, patience);
	rdsx_sock_cache_pool(rs, NULL, 0);
	rdsx_id_set_destroy(&rs->regions.owner.mrs);
	rdsx_id_set_destroy(&rs->regions.key_holders);
}
