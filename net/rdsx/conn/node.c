// SPDX-License-Identifier: GPL-2.0-only
/* The tables of local addresses and conns, and the lifetime of both. */
#include <linux/random.h>
#include <linux/rhashtable.h>
#include <linux/wait_bit.h>

#include "conn/conn.h"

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

static int rdsx_node_retime(struct notifier_block *block, unsigned long event, void *unused)
{
	struct rdsx_node *node = container_of(block, struct rdsx_node, times_changed);
	struct rdsx_conn *conn;

	mutex_lock(&node->mutex);
	list_for_each_entry(conn, &node->conn_list, node_entry) {
		spin_lock_bh(&conn->lock);
		conn->retime = true;
		spin_unlock_bh(&conn->lock);
		rdsx_conn_kick(conn);
	}
	mutex_unlock(&node->mutex);
	return NOTIFY_OK;
}

int rdsx_node_init(struct rdsx_node *node, const struct rdsx_node_upcalls *upcalls,
		   struct rdsx_transport *transport)
{
	int err;

	*node = (struct rdsx_node){ .upcalls = upcalls, .transport = transport };
	mutex_init(&node->mutex);
	INIT_LIST_HEAD(&node->conn_list);
	xa_init_flags(&node->conns_by_id, XA_FLAGS_ALLOC1);

	err = rhashtable_init(&node->laddrs, &rdsx_laddr_params);
	if (err)
		return err;
	err = rhashtable_init(&node->conns, &rdsx_conn_params);
	if (err) {
		rhashtable_destroy(&node->laddrs);
		return err;
	}
	node->times_changed.notifier_call = rdsx_node_retime;
	blocking_notifier_chain_register(&rdsx_times_changed, &node->times_changed);
	return 0;
}

/* The sockets must be closed, and no more requests may come. Drops what is still queued. */
void rdsx_node_destroy(struct rdsx_node *node)
{
	struct rdsx_conn *conn;

	blocking_notifier_chain_unregister(&rdsx_times_changed, &node->times_changed);
	mutex_lock(&node->mutex);
	WRITE_ONCE(node->closing, true);
	list_for_each_entry(conn, &node->conn_list, node_entry)
		rdsx_conn_kick(conn);
	mutex_unlock(&node->mutex);

	wait_var_event(&node->nr_conns, !atomic_read_acquire(&node->nr_conns));
	rhashtable_destroy(&node->conns);
	rhashtable_destroy(&node->laddrs);
}

struct rdsx_laddr *rdsx_laddr_find_rcu(struct rdsx_node *node, const struct rdsx_addr *addr)
{
	return rhashtable_lookup(&node->laddrs, addr, rdsx_laddr_params);
}

static void rdsx_laddr_free(struct rcu_head *rcu)
{
	struct rdsx_laddr *laddr = container_of(rcu, struct rdsx_laddr, rcu);

	kvfree(laddr->map);
	kfree(laddr);
}

static struct rdsx_laddr *rdsx_laddr_create(struct rdsx_node *node, const struct rdsx_addr *addr)
{
	struct rdsx_laddr *laddr = kzalloc(sizeof(*laddr), GFP_KERNEL_ACCOUNT);

	if (!laddr)
		return NULL;

	laddr->addr = *addr;
	laddr->node = node;
	refcount_set(&laddr->users, 1);
	xa_init_flags(&laddr->ports, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&laddr->conns);
	spin_lock_init(&laddr->map_lock);
	laddr->map = kvzalloc(sizeof(*laddr->map), GFP_KERNEL_ACCOUNT);
	if (laddr->map &&
	    !rhashtable_insert_fast(&node->laddrs, &laddr->hash_node, rdsx_laddr_params))
		return laddr;

	rdsx_laddr_free(&laddr->rcu);
	return NULL;
}

/* Finds or makes the local for @addr. NULL if out of memory. */
struct rdsx_laddr *rdsx_laddr_get(struct rdsx_node *node, const struct rdsx_addr *addr)
{
	struct rdsx_laddr *laddr;

	mutex_lock(&node->mutex);
	laddr = rhashtable_lookup_fast(&node->laddrs, addr, rdsx_laddr_params);
	if (laddr)
		refcount_inc(&laddr->users);
	else
		laddr = rdsx_laddr_create(node, addr);
	mutex_unlock(&node->mutex);
	return laddr;
}

static void rdsx_laddr_put_locked(struct rdsx_laddr *laddr)
{
	lockdep_assert_held(&laddr->node->mutex);

	if (!refcount_dec_and_test(&laddr->users))
		return;
	rhashtable_remove_fast(&laddr->node->laddrs, &laddr->hash_node, rdsx_laddr_params);
	xa_destroy(&laddr->ports);
	call_rcu(&laddr->rcu, rdsx_laddr_free);
}

void rdsx_laddr_put(struct rdsx_laddr *laddr)
{
	struct rdsx_node *node = laddr->node;

	mutex_lock(&node->mutex);
	rdsx_laddr_put_locked(laddr);
	mutex_unlock(&node->mutex);
}

/* Adds or removes a watcher. While there is one, conns keep trying for their peers. */
void rdsx_laddr_watch(struct rdsx_laddr *laddr, bool on)
{
	struct rdsx_conn *conn;

	if (atomic_add_return(on ? 1 : -1, &laddr->watchers) != 1 || !on)
		return;
	mutex_lock(&laddr->node->mutex);
	list_for_each_entry(conn, &laddr->conns, laddr_entry)
		rdsx_conn_kick(conn);
	mutex_unlock(&laddr->node->mutex);
}

static struct rdsx_conn *rdsx_conn_create(struct rdsx_laddr *laddr,
					  const struct rdsx_conn_name *name, struct rdsx_user *user)
{
	u32 limit = rdsx_setting(max_connections);
	struct rdsx_node *node = laddr->node;
	struct rdsx_conn *conn;

	if (atomic_read(&node->nr_conns) >= limit ||
	    !rdsx_user_charge(user, RDSX_SHARE_CONNS, 1, limit)) {
		rdsx_count(conn_limit_reached);
		return ERR_PTR(-ENOSPC);
	}
	conn = kzalloc(sizeof(*conn), GFP_KERNEL_ACCOUNT);
	if (!conn)
		goto uncharge;

	conn->name = *name;
	conn->laddr = laddr;
	conn->user = user;
	conn->loopback = rdsx_ip_is_loopback(&name->local) || rdsx_ip_is_loopback(&name->peer) ||
			 ipv6_addr_equal(&name->local, &name->peer);
	conn->incarnation = get_random_u64() | 1;
	refcount_set(&conn->users, 2);
	spin_lock_init(&conn->lock);
	rdsx_send_pool_init(&conn->pool);
	rdsx_queue_init(conn);
	rdsx_tx_init(conn);
	INIT_LIST_HEAD(&conn->rx.batch);
	rdsx_conn_init_state(conn);

	if (xa_alloc_cyclic(&node->conns_by_id, &conn->id, NULL, xa_limit_31b, &node->next_id,
			    GFP_KERNEL) < 0)
		goto free_conn;
	if (rhashtable_insert_fast(&node->conns, &conn->hash_node, rdsx_conn_params))
		goto free_id;
	xa_store(&node->conns_by_id, conn->id, conn, GFP_KERNEL);
	refcount_inc(&laddr->users);
	list_add_tail_rcu(&conn->laddr_entry, &laddr->conns);
	list_add_tail(&conn->node_entry, &node->conn_list);
	atomic_inc(&node->nr_conns);
	return conn;

free_id:
	xa_erase(&node->conns_by_id, conn->id);
free_conn:
	kfree(conn);
uncharge:
	rdsx_user_uncharge(user, RDSX_SHARE_CONNS, 1);
	return ERR_PTR(-ENOMEM);
}

/* Returns a conn, referenced, or NULL. */
struct rdsx_conn *rdsx_conn_find(struct rdsx_node *node, const struct rdsx_conn_name *name)
{
	struct rdsx_conn *conn;

	rcu_read_lock();
	conn = rhashtable_lookup(&node->conns, name, rdsx_conn_params);
	if (conn && !refcount_inc_not_zero(&conn->users))
		conn = NULL;
	rcu_read_unlock();
	return conn;
}

/* Returns the conn that has @id, referenced, or NULL. Any context. */
struct rdsx_conn *rdsx_conn_find_id(struct rdsx_node *node, u32 id)
{
	struct rdsx_conn *conn;

	rcu_read_lock();
	conn = xa_load(&node->conns_by_id, id);
	if (conn && !refcount_inc_not_zero(&conn->users))
		conn = NULL;
	rcu_read_unlock();
	return conn;
}

/* Finds a conn of @laddr, or makes it for @user. Fails with -ENOSPC, at a limit, or -ENOMEM. */
struct rdsx_conn *rdsx_conn_get(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
				struct rdsx_user *user)
{
	struct rdsx_node *node = laddr->node;
	struct rdsx_conn *conn = rdsx_conn_find(node, name);

	if (conn)
		return conn;

	mutex_lock(&node->mutex);
	conn = rhashtable_lookup_fast(&node->conns, name, rdsx_conn_params);
	if (conn)
		refcount_inc(&conn->users);
	else
		conn = rdsx_conn_create(laddr, name, user);
	mutex_unlock(&node->mutex);
	return conn;
}

/* For a caller that has a reference. */
struct rdsx_conn *rdsx_conn_hold(struct rdsx_conn *conn)
{
	refcount_inc(&conn->users);
	return conn;
}

/* Never the last reference: that is the table's. */
void rdsx_conn_put(struct rdsx_conn *conn)
{
	if (likely(READ_ONCE(conn->reached))) {
		refcount_dec(&conn->users);
		return;
	}
	/* It may be free to go. The lock keeps rdsx_conn_expire() out until the work is queued. */
	spin_lock_bh(&conn->lock);
	refcount_dec(&conn->users);
	if (refcount_read(&conn->users) == 1)
		queue_delayed_work(rdsx_wq, &conn->work, HZ);
	spin_unlock_bh(&conn->lock);
}

/* Frees a conn that has no link, unless somebody uses it or has work for it. For its work. */
bool rdsx_conn_expire(struct rdsx_conn *conn)
{
	struct rdsx_node *node = conn->laddr->node;
	bool unused;

	mutex_lock(&node->mutex);
	spin_lock_bh(&conn->lock);
	unused = !conn->offer && !conn->abandoned && rdsx_queue_empty(conn) &&
		 refcount_dec_if_one(&conn->users);
	spin_unlock_bh(&conn->lock);

	if (unused) {
		rhashtable_remove_fast(&node->conns, &conn->hash_node, rdsx_conn_params);
		xa_erase(&node->conns_by_id, conn->id);
		list_del_rcu(&conn->laddr_entry);
		list_del(&conn->node_entry);
		rdsx_laddr_put_locked(conn->laddr);

		/* Whoever could start either of these held a reference, a link or the mutex. */
		timer_delete_sync(&conn->timer);
		cancel_delayed_work(&conn->work);
		rdsx_send_pool_empty(&conn->pool);
		rdsx_user_uncharge(conn->user, RDSX_SHARE_CONNS, 1);
		rdsx_keys_forget(&conn->keys);
		kvfree(conn->peer_map);
		kfree_rcu(conn, rcu);
		rdsx_count(conn_expired);
	}
	mutex_unlock(&node->mutex);

	/* Last, since it lets the node be freed. wake_up_var() uses only the address. */
	if (unused && atomic_dec_and_test(&node->nr_conns))
		wake_up_var(&node->nr_conns);
	return unused;
}

/* Whether @link's request is one that we can accept. Fills in the TOS of @name, and who asks. */
static bool rdsx_request_valid(struct rdsx_conn_name *name, struct rdsx_link *link)
{
	struct rdsx_cm_params request;

	if (!rdsx_cm_data_decode(&request, &link->cm_data, ipv6_addr_v4mapped(&name->local)))
		return false;

	name->tos = request.tos;
	link->from_in_tree = !request.marked;
	return rdsx_cm_version_to_accept(&request) &&
	       (request.marked || !rdsx_link_has(link, RDSX_LINK_NEEDS_CREDITS)) &&
	       ipv6_addr_equal(&request.from, &name->peer) &&
	       ipv6_addr_equal(&request.to, &name->local) &&
	       !ipv6_addr_equal(&name->peer, &name->local) && !rdsx_ip_is_loopback(&name->peer);
}

/* An rdsx_request_fn. */
int rdsx_node_take_request(void *node, struct rdsx_conn_name *name, struct rdsx_link *link)
{
	struct rdsx_addr addr = rdsx_addr_make(&name->local, name->scope);
	struct rdsx_laddr *laddr;
	struct rdsx_conn *conn;
	int err;

	if (!rdsx_request_valid(name, link)) {
		rdsx_count(conn_bad_request);
		return -EPROTO;
	}

	laddr = rdsx_laddr_get(node, &addr);
	if (!laddr)
		return -ENOMEM;
	conn = rdsx_conn_get(laddr, name, &rdsx_peers);
	rdsx_laddr_put(laddr);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	err = rdsx_conn_offer(conn, link);
	rdsx_conn_put(conn);
	return err;
}

static bool rdsx_conn_matches(const struct rdsx_conn *conn, const struct rdsx_conn_filter *filter)
{
	return (!filter->local || ipv6_addr_equal(&conn->name.local, filter->local)) &&
	       (!filter->peer || ipv6_addr_equal(&conn->name.peer, filter->peer)) &&
	       (!filter->tos || conn->name.tos == *filter->tos);
}

/* Breaks the links of the conns that match. Returns whether any does, with a link or without. */
bool rdsx_node_reset(struct rdsx_node *node, const struct rdsx_conn_filter *filter)
{
	struct rdsx_conn *conn;
	bool found = false;

	mutex_lock(&node->mutex);
	list_for_each_entry(conn, &node->conn_list, node_entry) {
		if (!rdsx_conn_matches(conn, filter))
			continue;
		found = true;
		spin_lock_bh(&conn->lock);
		if (conn->tx.session.link)
			rdsx_link_fail(conn->tx.session.link, RDSX_FAIL_RESET);
		spin_unlock_bh(&conn->lock);
	}
	mutex_unlock(&node->mutex);
	return found;
}
