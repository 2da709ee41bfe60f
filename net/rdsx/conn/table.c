// SPDX-License-Identifier: GPL-2.0-only
/* The tables of a namespace's addresses and conns: finding, adding and removing. */
#include <linux/jhash.h>
#include <linux/rhashtable.h>

#include "conn/table.h"

static const struct rhashtable_params rdsx_laddr_params = {
	.key_len		= sizeof(struct rdsx_addr),
	.key_offset		= offsetof(struct rdsx_laddr, addr),
	.head_offset		= offsetof(struct rdsx_laddr, hash_node),
	.nelem_hint		= 3,
	.automatic_shrinking	= true,
};

static const struct rhashtable_params rdsx_conn_params = {
	.key_len		= sizeof(struct rdsx_conn_name),
	.key_offset		= offsetof(struct rdsx_conn, name),
	.head_offset		= offsetof(struct rdsx_conn, hash_node),
	.nelem_hint		= 3,
	.automatic_shrinking	= true,
};

/* These leave room to number each flow. */
#define RDSX_CONN_IDS	XA_LIMIT(1, S32_MAX / RDSX_FLOWS_MAX)

/* A socket keeps the set of its peers' ids for good, so there must be few. */
#define RDSX_PEER_IDS	BIT(18)

static const struct rhashtable_params rdsx_peer_params = {
	.key_len		= sizeof(u32),
	.key_offset		= offsetof(struct rdsx_conn, peer_id),
	.head_offset		= offsetof(struct rdsx_conn, peer_node),
	.nelem_hint		= 3,
	.automatic_shrinking	= true,
};

static struct kmem_cache *rdsx_conn_cache __ro_after_init;

/* At module load. Returns 0 or -ENOMEM. */
int __init rdsx_conns_init(void)
{
	/* An idle peer is to cost less than a page, with its entries in the tables. */
	BUILD_BUG_ON(!IS_ENABLED(CONFIG_DEBUG_SPINLOCK) && sizeof(struct rdsx_conn) > 3 * SZ_1K);

	rdsx_conn_cache = KMEM_CACHE(rdsx_conn, SLAB_ACCOUNT);
	return rdsx_conn_cache ? 0 : -ENOMEM;
}

/* Undoes rdsx_conns_init(), once every namespace has been destroyed. Sleeps. */
void rdsx_conns_exit(void)
{
	rcu_barrier();
	kmem_cache_destroy(rdsx_conn_cache);
}

/* Returns a zeroed conn, or NULL. Sleeps. */
struct rdsx_conn *rdsx_conn_alloc(void)
{
	return kmem_cache_zalloc(rdsx_conn_cache, GFP_KERNEL);
}

static void rdsx_conn_free_rcu(struct rcu_head *rcu)
{
	struct rdsx_conn *conn = container_of(rcu, struct rdsx_conn, rcu);

	kfree(conn->history.failures);
	kmem_cache_free(rdsx_conn_cache, conn);
}

/* Frees the memory of @conn, once no lookup can still see it. Any context. */
void rdsx_conn_free(struct rdsx_conn *conn)
{
	call_rcu(&conn->rcu, rdsx_conn_free_rcu);
}

/* For rdsx_net_init(). Returns 0 or -ENOMEM. */
int rdsx_tables_init(struct rdsx_net *net)
{
	int err;

	xa_init_flags(&net->conns_by_id, XA_FLAGS_ALLOC1);
	xa_init_flags(&net->routes_by_id, XA_FLAGS_ALLOC1);
	err = rhashtable_init(&net->laddrs, &rdsx_laddr_params);
	if (err)
		return err;
	err = rhashtable_init(&net->conns, &rdsx_conn_params);
	if (err)
		goto destroy_laddrs;
	err = rhltable_init(&net->conns_by_peer, &rdsx_peer_params);
	if (!err)
		return 0;

	rhashtable_destroy(&net->conns);
destroy_laddrs:
	rhashtable_destroy(&net->laddrs);
	return err;
}

/* For tables that are empty. Sleeps. */
void rdsx_tables_destroy(struct rdsx_net *net)
{
	rhltable_destroy(&net->conns_by_peer);
	rhashtable_destroy(&net->conns);
	rhashtable_destroy(&net->laddrs);
}

/* Under RCU, which is all that keeps the result. NULL if @addr has no socket or conn. */
struct rdsx_laddr *rdsx_laddr_find_rcu(struct rdsx_net *net, const struct rdsx_addr *addr)
{
	return rhashtable_lookup(&net->laddrs, addr, rdsx_laddr_params);
}

static void rdsx_laddr_free(struct rcu_head *rcu)
{
	struct rdsx_laddr *laddr = container_of(rcu, struct rdsx_laddr, rcu);

	kvfree(laddr->map);
	kfree(laddr);
}

static struct rdsx_laddr *rdsx_laddr_create(struct rdsx_net *net, const struct rdsx_addr *addr)
{
	struct rdsx_laddr *laddr = kzalloc(sizeof(*laddr), GFP_KERNEL_ACCOUNT);

	if (!laddr)
		return NULL;

	laddr->addr = *addr;
	laddr->net = net;
	refcount_set(&laddr->users, 1);
	xa_init_flags(&laddr->ports, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&laddr->conns);
	xa_init(&laddr->flows);
	INIT_WORK(&laddr->announce, rdsx_laddr_announce_work);
	spin_lock_init(&laddr->map_lock);
	laddr->map = kvzalloc(sizeof(*laddr->map), GFP_KERNEL_ACCOUNT);
	if (laddr->map &&
	    !rhashtable_insert_fast(&net->laddrs, &laddr->hash_node, rdsx_laddr_params))
		return laddr;

	rdsx_laddr_free(&laddr->rcu);
	return NULL;
}

/* Finds or makes the laddr for @addr, and returns it referenced. NULL if out of memory. Sleeps. */
struct rdsx_laddr *rdsx_laddr_get(struct rdsx_net *net, const struct rdsx_addr *addr)
{
	struct rdsx_laddr *laddr;

	mutex_lock(&net->mutex);
	laddr = rhashtable_lookup_fast(&net->laddrs, addr, rdsx_laddr_params);
	if (laddr)
		refcount_inc(&laddr->users);
	else
		laddr = rdsx_laddr_create(net, addr);
	mutex_unlock(&net->mutex);
	return laddr;
}

/* Sleeps. */
void rdsx_laddr_put(struct rdsx_laddr *laddr)
{
	struct rdsx_net *net = laddr->net;

	if (!refcount_dec_and_mutex_lock(&laddr->users, &net->mutex))
		return;
	rhashtable_remove_fast(&net->laddrs, &laddr->hash_node, rdsx_laddr_params);
	mutex_unlock(&net->mutex);

	/* Only a socket of its own queues this, and none that is closed. */
	cancel_work_sync(&laddr->announce);
	xa_destroy(&laddr->ports);
	call_rcu(&laddr->rcu, rdsx_laddr_free);
}

/*
 * Gives a new conn its numbers, and puts it in the tables. No lookup succeeds until the caller
 * gives it users. Under the namespace's mutex. After -ENOMEM it may be freed only through RCU.
 */
int rdsx_conn_insert(struct rdsx_conn *conn)
{
	struct rdsx_net *net = conn->laddr->net;
	u32 hash = jhash(&conn->name, offsetof(struct rdsx_conn_name, tos), net->boot_id);
	int err;

	lockdep_assert_held(&net->mutex);
	conn->serial = rdsx_new_serial();
	conn->peer_id = 1 + hash % RDSX_PEER_IDS;
	err = xa_alloc_cyclic(&net->conns_by_id, &conn->id, conn, RDSX_CONN_IDS, &net->next_id,
			      GFP_KERNEL);
	if (err < 0)
		return err;
	conn->flows.id = conn->id;
	err = rhltable_insert(&net->conns_by_peer, &conn->peer_node, rdsx_peer_params);
	if (err)
		goto erase_id;
	err = rhashtable_insert_fast(&net->conns, &conn->hash_node, rdsx_conn_params);
	if (err)
		goto remove_peer;
	list_add_tail(&conn->laddr_entry, &conn->laddr->conns);
	WRITE_ONCE(net->nr_conns, net->nr_conns + 1);
	return 0;

remove_peer:
	rhltable_remove(&net->conns_by_peer, &conn->peer_node, rdsx_peer_params);
erase_id:
	xa_erase(&net->conns_by_id, conn->id);
	return err;
}

/* Undoes rdsx_conn_insert(), for a conn that has no users left. Under the namespace's mutex. */
void rdsx_conn_remove(struct rdsx_conn *conn)
{
	struct rdsx_net *net = conn->laddr->net;

	lockdep_assert_held(&net->mutex);
	rhashtable_remove_fast(&net->conns, &conn->hash_node, rdsx_conn_params);
	rhltable_remove(&net->conns_by_peer, &conn->peer_node, rdsx_peer_params);
	xa_erase(&net->conns_by_id, conn->id);
	list_del(&conn->laddr_entry);
	WRITE_ONCE(net->nr_conns, net->nr_conns - 1);
}

/* Returns the conn that has @name, referenced, or NULL. Any context. */
struct rdsx_conn *rdsx_conn_find(struct rdsx_net *net, const struct rdsx_conn_name *name)
{
	struct rdsx_conn *conn;

	rcu_read_lock();
	conn = rhashtable_lookup(&net->conns, name, rdsx_conn_params);
	if (conn && !refcount_inc_not_zero(&conn->users))
		conn = NULL;
	rcu_read_unlock();
	return conn;
}

/* Returns the conn that has @id, referenced, or NULL. Any context. */
struct rdsx_conn *rdsx_conn_find_id(struct rdsx_net *net, u32 id)
{
	struct rdsx_conn *conn;

	rcu_read_lock();
	conn = xa_load(&net->conns_by_id, id);
	if (conn && !refcount_inc_not_zero(&conn->users))
		conn = NULL;
	rcu_read_unlock();
	return conn;
}

/*
 * Walks the conns that have @peer_id. Pass NULL to get the first, and then the last result, whose
 * reference is dropped. Returns a conn, referenced, or NULL. Not under the lock of a flow.
 */
struct rdsx_conn *rdsx_peer_next_conn(struct rdsx_net *net, u32 peer_id, struct rdsx_conn *last)
{
	u32 after = last ? last->id : 0;
	struct rdsx_conn *conn, *next;
	struct rhlist_head *list, *pos;

	if (last)
		rdsx_conn_put(last);
	rcu_read_lock();
	list = rhltable_lookup(&net->conns_by_peer, &peer_id, rdsx_peer_params);
	do {
		next = NULL;
		rhl_for_each_entry_rcu(conn, pos, list, peer_node) {
			if (conn->id > after && (!next || conn->id < next->id))
				next = conn;
		}
		after = next ? next->id : 0;
	} while (next && !refcount_inc_not_zero(&next->users));
	rcu_read_unlock();
	return next;
}

/* Whether a conn of @net has the number @id. For rdsx_id_set_add(). */
bool rdsx_conn_id_in_use(void *net, unsigned long id)
{
	return xa_load(&((struct rdsx_net *)net)->conns_by_id, id);
}

/* Drops a reference, which is never the last: that is the table's. Not under the flow's lock. */
void rdsx_conn_put(struct rdsx_conn *conn)
{
	if (likely(READ_ONCE(conn->reached))) {
		refcount_dec(&conn->users);
		return;
	}
	/* It may be free to go. The lock keeps it from going until the work is queued. */
	spin_lock_bh(&conn->first.flow.lock);
	refcount_dec(&conn->users);
	if (refcount_read(&conn->users) == 1)
		queue_delayed_work(rdsx_wq, &conn->first.work, HZ);
	spin_unlock_bh(&conn->first.flow.lock);
}
