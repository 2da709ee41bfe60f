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
#include "conn/table.h"
#include "flow/queue.h"

/* Tombstones for each conn that max_connections allows. */
#define RDSX_TOMBSTONES_PER_CONN	16
/* For how long idle links close early after a new conn has found no room. */
#define RDSX_CROWDED_TIME		(3 * HZ)

/* Guards the lists of linkless conns, of all namespaces and users. Innermost; process context. */
static DEFINE_SPINLOCK(rdsx_linkless_lock);

struct rdsx_tombstone {
	struct rb_node by_name;
	struct list_head by_age;
	struct rdsx_conn_name name;
	struct rdsx_identity identity;
	struct rdsx_rx_mark received;
	u64 next_seq;
	u32 hello_flags;
	enum rdsx_peer_state reported_state;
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

/* Takes over @tombstone, and fills it in if @conn, which has no poller, needs one. */
static void rdsx_conn_leave_tombstone(struct rdsx_conn *conn, struct rdsx_tombstone *tombstone)
{
	struct rdsx_net *net = conn->laddr->net;

	if (!conn->identity.peer_known) {
		kfree(tombstone);
		return;
	}
	tombstone->name = conn->name;
	tombstone->identity = conn->identity;
	tombstone->received = conn->flow.rx.kept;
	tombstone->next_seq = conn->flow.tx.next_seq;
	tombstone->hello_flags = conn->flow.rx.hello_flags;
	tombstone->reported_state = conn->reported_state;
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

/* Has a new @conn go on from where an evicted one stood. Under the namespace's mutex. */
void rdsx_conn_recall_tombstone(struct rdsx_conn *conn)
{
	const struct rdsx_tombstone *tombstone = rdsx_tombstone_of(conn);

	if (!tombstone)
		return;
	conn->identity = tombstone->identity;
	conn->flow.rx.kept = tombstone->received;
	conn->flow.tx.next_seq = tombstone->next_seq;
	conn->flow.rx.hello_flags = tombstone->hello_flags;
	conn->reported_state = tombstone->reported_state;
	conn->reached = true;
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

/* Without the flow's lock, the answer is only a hint. */
static bool rdsx_conn_unused(const struct rdsx_conn *conn)
{
	return READ_ONCE(conn->dialer.state) <= RDSX_CONN_WAITING &&
	       !READ_ONCE(conn->dialer.offer) && rdsx_queue_empty(&conn->flow) &&
	       !READ_ONCE(conn->flow.congested_words);
}

/*
 * Takes @conn out of the tables, if it is unused and has no references but the table's and the
 * one that the caller has @held, which is dropped. Its work item then frees it. Under the
 * namespace's mutex.
 */
static bool rdsx_conn_unpublish(struct rdsx_conn *conn, bool held)
{
	bool unused;

	spin_lock_bh(&conn->flow.lock);
	unused = rdsx_conn_unused(conn);
	if (held)
		refcount_dec(&conn->users);
	unused = unused && refcount_dec_if_one(&conn->users);
	WRITE_ONCE(conn->evicted, conn->evicted || unused);
	spin_unlock_bh(&conn->flow.lock);
	if (!unused)
		return false;

	rdsx_conn_remove(conn);
	rdsx_conn_set_linkless(conn, false);
	rdsx_user_uncharge(conn->user, RDSX_SHARE_CONNS, 1);
	return true;
}

/*
 * For the work item of an idle conn that has nothing worth keeping: frees it, unless somebody uses
 * it. Returns whether it did.
 */
bool rdsx_conn_expire(struct rdsx_conn *conn)
{
	struct rdsx_laddr *laddr = conn->laddr;
	struct rdsx_net *net = laddr->net;
	bool gone;

	/* The mutex also waits for whoever is evicting it. */
	mutex_lock(&net->mutex);
	if (!conn->evicted && rdsx_conn_unpublish(conn, false))
		rdsx_count(conn_expired);
	spin_lock_bh(&conn->flow.lock);
	gone = conn->evicted && !conn->dialer.abandoned;
	spin_unlock_bh(&conn->flow.lock);
	mutex_unlock(&net->mutex);
	if (!gone)
		return false;

	/* Whoever could start the work held a reference, a link, a ticket or the mutex. */
	cancel_delayed_work(&conn->dialer.work);
	rdsx_flow_destroy(&conn->flow);
	rdsx_user_put(conn->user);
	kfree_rcu(conn, rcu);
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
static void rdsx_conn_evict(struct rdsx_conn *conn, struct rdsx_tombstone *tombstone)
{
	struct rdsx_net *net = conn->laddr->net;

	/* The namespace may be another's, and dying. */
	atomic_inc(&net->nr_alive);
	mutex_lock(&net->mutex);
	if (rdsx_conn_unpublish(conn, true)) {
		rdsx_conn_leave_tombstone(conn, tombstone);
		rdsx_count(conn_evicted);
	} else {
		kfree(tombstone);
	}
	rdsx_flow_kick(&conn->flow);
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
	struct rdsx_tombstone *tombstone = kmalloc(sizeof(*tombstone), GFP_KERNEL);
	struct rdsx_conn *victim;

	if (!tombstone)
		return false;
	if (rdsx_user_has_room(user, RDSX_SHARE_CONNS, 1, rdsx_setting(max_connections)))
		victim = rdsx_pick_victim(&net->linkless, offsetof(struct rdsx_conn, linkless));
	else
		victim = rdsx_pick_victim(&user->linkless,
					  offsetof(struct rdsx_conn, user_linkless));
	if (victim) {
		rdsx_conn_evict(victim, tombstone);
		return true;
	}
	kfree(tombstone);
	WRITE_ONCE(net->crowded_until, jiffies + RDSX_CROWDED_TIME);
	return false;
}
