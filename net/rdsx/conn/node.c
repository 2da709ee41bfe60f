// SPDX-License-Identifier: GPL-2.0-only
/* The tables of local addresses and conns, and the lifetime of both. */
#include <linux/random.h>
#include <linux/rhashtable.h>
#include <linux/wait_bit.h>

#include "conn/conn.h"

static const struct rhashtable_params rdsx_local_params = {
	.key_len		= sizeof(struct rdsx_addr),
	.key_offset		= offsetof(struct rdsx_local, addr),
	.head_offset		= offsetof(struct rdsx_local, hash_node),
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
		   struct rdsx_fabric *fabric)
{
	int err;

	*node = (struct rdsx_node){ .upcalls = upcalls, .fabric = fabric };
	mutex_init(&node->mutex);
	INIT_LIST_HEAD(&node->conn_list);
	xa_init_flags(&node->conns_by_id, XA_FLAGS_ALLOC1);

	err = rhashtable_init(&node->locals, &rdsx_local_params);
	if (err)
		return err;
	err = rhashtable_init(&node->conns, &rdsx_conn_params);
	if (err) {
		rhashtable_destroy(&node->locals);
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
	rhashtable_destroy(&node->locals);
}

struct rdsx_local *rdsx_local_find_rcu(struct rdsx_node *node, const struct rdsx_addr *addr)
{
	return rhashtable_lookup(&node->locals, addr, rdsx_local_params);
}

static void rdsx_local_free(struct rcu_head *rcu)
{
	struct rdsx_local *local = container_of(rcu, struct rdsx_local, rcu);

	kvfree(local->map);
	kfree(local);
}

static struct rdsx_local *rdsx_local_create(struct rdsx_node *node, const struct rdsx_addr *addr)
{
	struct rdsx_local *local = kzalloc(sizeof(*local), GFP_KERNEL_ACCOUNT);

	if (!local)
		return NULL;

	local->addr = *addr;
	local->node = node;
	refcount_set(&local->users, 1);
	xa_init_flags(&local->ports, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&local->conns);
	spin_lock_init(&local->map_lock);
	local->map = kvzalloc(sizeof(*local->map), GFP_KERNEL_ACCOUNT);
	if (local->map &&
	    !rhashtable_insert_fast(&node->locals, &local->hash_node, rdsx_local_params))
		return local;

	rdsx_local_free(&local->rcu);
	return NULL;
}

/* Finds or makes the local for @addr. NULL if out of memory. */
struct rdsx_local *rdsx_local_get(struct rdsx_node *node, const struct rdsx_addr *addr)
{
	struct rdsx_local *local;

	mutex_lock(&node->mutex);
	local = rhashtable_lookup_fast(&node->locals, addr, rdsx_local_params);
	if (local)
		refcount_inc(&local->users);
	else
		local = rdsx_local_create(node, addr);
	mutex_unlock(&node->mutex);
	return local;
}

static void rdsx_local_put_locked(struct rdsx_local *local)
{
	lockdep_assert_held(&local->node->mutex);

	if (!refcount_dec_and_test(&local->users))
		return;
	rhashtable_remove_fast(&local->node->locals, &local->hash_node, rdsx_local_params);
	xa_destroy(&local->ports);
	call_rcu(&local->rcu, rdsx_local_free);
}

void rdsx_local_put(struct rdsx_local *local)
{
	struct rdsx_node *node = local->node;

	mutex_lock(&node->mutex);
	rdsx_local_put_locked(local);
	mutex_unlock(&node->mutex);
}

/* Adds or removes a watcher. While there is one, conns keep trying for their peers. */
void rdsx_local_watch(struct rdsx_local *local, bool on)
{
	struct rdsx_conn *conn;

	if (atomic_add_return(on ? 1 : -1, &local->watchers) != 1 || !on)
		return;
	mutex_lock(&local->node->mutex);
	list_for_each_entry(conn, &local->conns, local_entry)
		rdsx_conn_kick(conn);
	mutex_unlock(&local->node->mutex);
}

static struct rdsx_conn *rdsx_conn_create(struct rdsx_local *local,
					  const struct rdsx_conn_name *name, struct rdsx_user *user)
{
	u32 limit = rdsx_setting(max_connections);
	struct rdsx_node *node = local->node;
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
	conn->local = local;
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
	refcount_inc(&local->users);
	list_add_tail_rcu(&conn->local_entry, &local->conns);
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

/* Finds a conn of @local, or makes it for @user. Fails with -ENOSPC, at a limit, or -ENOMEM. */
struct rdsx_conn *rdsx_conn_get(struct rdsx_local *local, const struct rdsx_conn_name *name,
				struct rdsx_user *user)
{
	struct rdsx_node *node = local->node;
	struct rdsx_conn *conn = rdsx_conn_find(node, name);

	if (conn)
		return conn;

	mutex_lock(&node->mutex);
	conn = rhashtable_lookup_fast(&node->conns, name, rdsx_conn_params);
	if (conn)
		refcount_inc(&conn->users);
	else
		conn = rdsx_conn_create(local, name, user);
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
	struct rdsx_node *node = conn->local->node;
	bool unused;

	mutex_lock(&node->mutex);
	spin_lock_bh(&conn->lock);
	unused = !conn->offer && !conn->abandoned && rdsx_queue_empty(conn) &&
		 refcount_dec_if_one(&conn->users);
	spin_unlock_bh(&conn->lock);

	if (unused) {
		rhashtable_remove_fast(&node->conns, &conn->hash_node, rdsx_conn_params);
		xa_erase(&node->conns_by_id, conn->id);
		list_del_rcu(&conn->local_entry);
		list_del(&conn->node_entry);
		rdsx_local_put_locked(conn->local);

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
	struct rdsx_wire_greeting request;

	if (!rdsx_greeting_decode(&request, &link->greeting, ipv6_addr_v4mapped(&name->local)))
		return false;

	name->tos = request.tos;
	link->from_in_tree = !request.marked;
	return rdsx_greeting_answer(&request) &&
	       (request.marked || !rdsx_link_has(link, RDSX_LINK_NEEDS_CREDITS)) &&
	       ipv6_addr_equal(&request.from, &name->peer) &&
	       ipv6_addr_equal(&request.to, &name->local) &&
	       !ipv6_addr_equal(&name->peer, &name->local) && !rdsx_ip_is_loopback(&name->peer);
}

/* An rdsx_request_fn. */
int rdsx_node_take_request(void *node, struct rdsx_conn_name *name, struct rdsx_link *link)
{
	struct rdsx_addr addr = rdsx_addr_make(&name->local, name->scope);
	struct rdsx_local *local;
	struct rdsx_conn *conn;
	int err;

	if (!rdsx_request_valid(name, link)) {
		rdsx_count(conn_bad_request);
		return -EPROTO;
	}

	local = rdsx_local_get(node, &addr);
	if (!local)
		return -ENOMEM;
	conn = rdsx_conn_get(local, name, &rdsx_peers);
	rdsx_local_put(local);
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
