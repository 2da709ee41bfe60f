// SPDX-License-Identifier: GPL-2.0-only
/*
 * Forgetting conns.
 *
 * One that never reached its peer is freed as soon as nobody uses it. Any other stays, at no cost
 * but memory, until a limit is met: then the one that has been without a link for longest makes
 * room. It leaves a tombstone with its numbers, from which the next conn of its name goes on, so
 * the peer notices nothing.
 *
 * Tombstones are bounded too. Once the oldest has gone, an rdsx peer sees a new incarnation, and
 * fails what it had sent and not seen acknowledged. An in-tree peer sends that again.
 */
#include <linux/wait_bit.h>

#include "conn/forget.h"
#include "conn/routes.h"
#include "conn/spread.h"
#include "conn/table.h"
#include "flow/queue.h"

/* Tombstones for each conn that max_connections allows. */
#define RDSX_TOMBSTONES_PER_CONN	16
/* For how long idle links close early after a new conn has found no room. */
#define RDSX_CROWDED_TIME		(3 * HZ)

/* Guards the lists of linkless conns, of all namespaces and users. Innermost; process context. */
static DEFINE_SPINLOCK(rdsx_linkless_lock);

struct rdsx_flow_numbers {
	struct rdsx_identity identity;
	struct rdsx_rx_mark received;
	u64 next_seq;
	u32 hello_flags;
	u8 index;
};

struct rdsx_tombstone {
	struct rb_node by_name;
	struct list_head by_age;
	struct rdsx_conn_name name;
	struct rdsx_peer_identity peer;
	enum rdsx_peer_state reported_state;
	u32 nr_flows;
	struct rdsx_flow_numbers flows[];
};

static int rdsx_tombstone_compare(const void *name, const struct rb_node *node)
{
	return memcmp(name, &rb_entry(node, struct rdsx_tombstone, by_name)->name,
		      sizeof(struct rdsx_conn_name));
}

static bool rdsx_tombstone_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_tombstone_compare(&rb_entry(a, struct rdsx_tombstone, by_name)->name, b) < 0;
}

static void rdsx_tombstone_free(struct rdsx_tombstones *all, struct rdsx_tombstone *tombstone)
{
	rb_erase(&tombstone->by_name, &all->by_name);
	list_del(&tombstone->by_age);
	all->count--;
	kfree(tombstone);
}

/* Frees the oldest tombstones until at @most are left. Under the namespace's mutex. */
void rdsx_tombstones_trim(struct rdsx_net *net, u32 most)
{
	struct rdsx_tombstones *all = &net->tombstones;

	while (all->count > most)
		rdsx_tombstone_free(all,
				    list_first_entry(&all->by_age, struct rdsx_tombstone, by_age));
}

/* Has room for all flows of @conn. Under its mutex. */
static struct rdsx_tombstone *rdsx_tombstone_alloc(struct rdsx_conn *conn)
{
	struct rdsx_tombstone *tombstone;
	struct rdsx_flow *flow;
	u32 count = 0;

	rdsx_for_each_flow(flow, index, &conn->flows)
		count++;
	return kzalloc(struct_size(tombstone, flows, count), GFP_KERNEL);
}

/* Takes over @tombstone, and fills it in if @conn, which has no poller, needs one. */
static void rdsx_conn_leave_tombstone(struct rdsx_conn *conn, struct rdsx_tombstone *tombstone)
{
	struct rdsx_net *net = conn->laddr->net;
	struct rdsx_flow *flow;

	if (!conn->flows.peer.known) {
		kfree(tombstone);
		return;
	}
	tombstone->name = conn->name;
	tombstone->peer = conn->flows.peer;
	tombstone->reported_state = conn->reported_state;
	rdsx_for_each_flow(flow, index, &conn->flows)
		tombstone->flows[tombstone->nr_flows++] = (struct rdsx_flow_numbers){
			flow->identity, flow->rx.kept, flow->tx.next_seq, flow->rx.hello_flags,
			index
		};
	rb_add(&tombstone->by_name, &net->tombstones.by_name, rdsx_tombstone_less);
	list_add_tail(&tombstone->by_age, &net->tombstones.by_age);
	net->tombstones.count++;
	rdsx_tombstones_trim(net, rdsx_setting(max_connections) * RDSX_TOMBSTONES_PER_CONN);
}

static struct rdsx_tombstone *rdsx_tombstone_of(const struct rdsx_conn *conn)
{
	struct rb_root *all = &conn->laddr->net->tombstones.by_name;

	return rb_entry_safe(rb_find(&conn->name, all, rdsx_tombstone_compare),
			     struct rdsx_tombstone, by_name);
}

/*
 * Has a new @conn go on from where an evicted one stood. Under the namespace's mutex. After -ENOMEM
 * the caller frees its flows.
 */
int rdsx_conn_recall_tombstone(struct rdsx_conn *conn)
{
	const struct rdsx_tombstone *tombstone = rdsx_tombstone_of(conn);
	u32 i;

	if (!tombstone)
		return 0;
	for (i = 0; i < tombstone->nr_flows; i++) {
		const struct rdsx_flow_numbers *numbers = &tombstone->flows[i];
		struct rdsx_dialer *dialer = rdsx_conn_add_flow(conn, numbers->index, U32_MAX);

		if (!dialer)
			return -ENOMEM;
		dialer->flow.identity = numbers->identity;
		dialer->flow.rx.kept = numbers->received;
		dialer->flow.tx.next_seq = numbers->next_seq;
		dialer->flow.rx.hello_flags = numbers->hello_flags;
	}
	conn->flows.peer = tombstone->peer;
	/* A watcher that came after the eviction has had no verdict, and needs a new one. */
	if (!atomic_read(&conn->laddr->watchers))
		conn->reported_state = tombstone->reported_state;
	conn->reached = true;
	return 0;
}

/* The new @conn has been published, and takes its tombstone's place. Under the same mutex. */
void rdsx_conn_drop_tombstone(struct rdsx_conn *conn)
{
	struct rdsx_tombstone *tombstone = rdsx_tombstone_of(conn);

	if (tombstone)
		rdsx_tombstone_free(&conn->laddr->net->tombstones, tombstone);
}

/* Says whether @conn may be evicted, as far as its link goes. Process context; does not sleep. */
void rdsx_conn_set_linkless(struct rdsx_conn *conn, bool linkless)
{
	spin_lock(&rdsx_linkless_lock);
	list_del_init(&conn->linkless);
	list_del_init(&conn->user_linkless);
	if (linkless && refcount_read(&conn->users)) {
		list_add_tail(&conn->linkless, &conn->laddr->net->linkless);
		if (conn->user)
			list_add_tail(&conn->user_linkless, &conn->user->linkless);
	}
	spin_unlock(&rdsx_linkless_lock);
}

/* Without the flows' locks, the answer is only a hint. */
static bool rdsx_conn_unused(const struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;

	rdsx_for_each_flow(flow, index, &conn->flows) {
		const struct rdsx_dialer *dialer = rdsx_dialer_of(flow);

		if (READ_ONCE(dialer->state) > RDSX_CONN_WAITING || READ_ONCE(dialer->offer) ||
		    !rdsx_queue_empty(flow) || READ_ONCE(flow->congested_words))
			return false;
	}
	return true;
}

/* Whether no flow of @conn has a link or wants one. That is only a hint. Needs no lock. */
bool rdsx_conn_is_idle(struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;

	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (READ_ONCE(rdsx_dialer_of(flow)->state) != RDSX_CONN_IDLE)
			return false;
	}
	return true;
}

/* Under the conn's mutex. */
static void rdsx_conn_lock_flows(struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;

	local_bh_disable();
	rdsx_for_each_flow(flow, index, &conn->flows) {
		spin_lock_nest_lock(&flow->lock, &conn->mutex);
		__release(&flow->lock); /* sparse cannot count locks in a loop */
	}
}

static void rdsx_conn_unlock_flows(struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;

	rdsx_for_each_flow(flow, index, &conn->flows) {
		__acquire(&flow->lock);
		spin_unlock(&flow->lock);
	}
	local_bh_enable();
}

/*
 * Takes @conn out of the tables, if it is unused and has no references but the table's and the
 * one that the caller has @held, which is dropped. The work item of its first flow then frees it.
 * Under the mutexes of the namespace and of @conn.
 */
static bool rdsx_conn_unpublish(struct rdsx_conn *conn, bool held)
{
	struct rdsx_flow *flow;
	bool unused;

	rdsx_conn_lock_flows(conn);
	unused = rdsx_conn_unused(conn);
	if (held)
		refcount_dec(&conn->users);
	unused = unused && refcount_dec_if_one(&conn->users);
	WRITE_ONCE(conn->evicted, conn->evicted || unused);
	rdsx_conn_unlock_flows(conn);
	if (!unused)
		return false;

	rdsx_conn_remove(conn);
	list_del_init(&conn->routes_entry);
	rdsx_conn_set_linkless(conn, false);
	rdsx_user_uncharge(conn->user, RDSX_SHARE_CONNS, 1);
	rdsx_for_each_flow(flow, index, &conn->flows) {
		if (index)
			rdsx_flow_kick(flow);
	}
	return true;
}

/* Whether an evicted conn has nothing left that needs a work item. Under its mutex. */
static bool rdsx_conn_finished(struct rdsx_conn *conn)
{
	struct rdsx_flow *flow;
	bool finished;

	rdsx_conn_lock_flows(conn);
	finished = conn->evicted && rdsx_conn_is_idle(conn);
	rdsx_for_each_flow(flow, index, &conn->flows) {
		const struct rdsx_dialer *dialer = rdsx_dialer_of(flow);

		finished &= !dialer->abandoned && !(index && dialer->running);
	}
	rdsx_conn_unlock_flows(conn);
	return finished;
}

/*
 * For the work item of the first flow, which is idle, of a conn that has nothing worth keeping:
 * frees the conn, unless somebody uses it. Returns whether it did.
 */
bool rdsx_conn_expire(struct rdsx_conn *conn)
{
	struct rdsx_laddr *laddr = conn->laddr;
	struct rdsx_net *net = laddr->net;
	bool gone;

	/* The mutex also waits for whoever is evicting it. */
	mutex_lock(&net->mutex);
	mutex_lock(&conn->mutex);
	if (!conn->evicted && rdsx_conn_unpublish(conn, false))
		rdsx_net_count(net, conn_expired);
	gone = rdsx_conn_finished(conn);
	mutex_unlock(&conn->mutex);
	mutex_unlock(&net->mutex);
	if (!gone)
		return false;

	/* Whoever could start a work item held a reference, a link, a ticket or the mutex. */
	rdsx_conn_free_flows(conn);
	cancel_delayed_work(&conn->first.work);
	rdsx_routes_detach(conn);
	rdsx_user_put(conn->user);
	rdsx_conn_free(conn);
	rdsx_laddr_put(laddr);
	/* Last, since it lets the namespace be freed. wake_up_var() uses only the address. */
	if (atomic_dec_and_test(&net->nr_alive))
		wake_up_var(&net->nr_alive);
	return true;
}

/* The oldest conn in @list that seems unused, referenced, or NULL. @offset is of its list entry. */
static struct rdsx_conn *rdsx_pick_victim(struct list_head *list, size_t offset)
{
	struct rdsx_conn *victim = NULL;
	struct list_head *entry;

	spin_lock(&rdsx_linkless_lock);
	list_for_each(entry, list) {
		struct rdsx_conn *conn = (void *)entry - offset;

		if (refcount_read(&conn->users) == 1 && rdsx_conn_unused(conn) &&
		    refcount_inc_not_zero(&conn->users)) {
			/* Those that were passed over are not looked at first again. */
			list_rotate_to_front(entry, list);
			victim = conn;
			break;
		}
	}
	spin_unlock(&rdsx_linkless_lock);
	return victim;
}

/* Consumes the caller's reference. */
static void rdsx_conn_evict(struct rdsx_conn *conn)
{
	struct rdsx_net *net = conn->laddr->net;
	struct rdsx_tombstone *tombstone;

	/* The namespace may be another's, and dying. */
	atomic_inc(&net->nr_alive);
	mutex_lock(&net->mutex);
	mutex_lock(&conn->mutex);
	tombstone = rdsx_tombstone_alloc(conn);
	if (!tombstone) {
		refcount_dec(&conn->users);
	} else if (rdsx_conn_unpublish(conn, true)) {
		rdsx_conn_leave_tombstone(conn, tombstone);
		rdsx_net_count(net, conn_evicted);
	} else {
		kfree(tombstone);
	}
	mutex_unlock(&conn->mutex);
	rdsx_flow_kick(&conn->first.flow);
	mutex_unlock(&net->mutex);
	if (atomic_dec_and_test(&net->nr_alive))
		wake_up_var(&net->nr_alive);
}

/**
 * rdsx_net_evict_for - try to make room for a new conn
 * @net: its namespace
 * @user: whose share it will count against
 *
 * A user that has its share gives up one of its own conns, in any namespace.
 *
 * Context: process, without the mutex of any namespace.
 * Return: false if no conn could go. Idle links then close early for a while.
 */
bool rdsx_net_evict_for(struct rdsx_net *net, struct rdsx_user *user)
{
	struct rdsx_conn *victim;

	if (rdsx_user_has_room(user, RDSX_SHARE_CONNS, 1, rdsx_setting(max_connections)))
		victim = rdsx_pick_victim(&net->linkless, offsetof(struct rdsx_conn, linkless));
	else
		victim = rdsx_pick_victim(&user->linkless,
					  offsetof(struct rdsx_conn, user_linkless));
	if (victim) {
		rdsx_conn_evict(victim);
		return true;
	}
	WRITE_ONCE(net->crowded_until, jiffies + RDSX_CROWDED_TIME);
	return false;
}
