// SPDX-License-Identifier: GPL-2.0-only
/*
 * Congestion maps: our own, one for each local address, and each peer's.
 *
 * A map is read when its frame is built, not when it changes, so changes merge
 * and the last word is always the truth.
 */
#include <linux/rculist.h>
#include <trace/events/rdsx.h>

#include "conn/conn.h"

/* For a socket, under its queue lock. Call rdsx_laddr_announce() once that is dropped. */
void rdsx_laddr_mark_port(struct rdsx_laddr *laddr, u16 port, bool congested)
{
	u64 *word = &laddr->map->words[port / 64];
	u64 bit = BIT_ULL(port % 64);

	spin_lock(&laddr->map_lock);
	WRITE_ONCE(*word, congested ? *word | bit : *word & ~bit);
	spin_unlock(&laddr->map_lock);
	trace_rdsx_port_congestion(&laddr->addr, port, congested);
}

static void rdsx_laddr_tell_conns(struct rdsx_laddr *laddr,
				  void (*action)(struct rdsx_conn *conn))
{
	struct rdsx_conn *conn;

	/* A link that we miss here will see the change. Pairs with rdsx_conn_use_link(). */
	smp_mb();
	rcu_read_lock();
	list_for_each_entry_rcu(conn, &laddr->conns, laddr_entry) {
		if (!READ_ONCE(conn->tx.session.link))
			continue;
		spin_lock_bh(&conn->lock);
		if (conn->tx.session.link)
			action(conn);
		spin_unlock_bh(&conn->lock);
	}
	rcu_read_unlock();
}

static void rdsx_conn_send_map(struct rdsx_conn *conn)
{
	conn->tx.session.map_due = true;
	rdsx_count(cong_update_queued);
	rdsx_tx_run(conn);
}

/* Tells every peer, and the senders on this host, that @port has changed. */
void rdsx_laddr_announce(struct rdsx_laddr *laddr, u16 port, bool congested)
{
	rdsx_laddr_tell_conns(laddr, rdsx_conn_send_map);
	if (!congested)
		laddr->node->upcalls->ports_cleared(laddr->node, BIT_ULL(port % 64));
}

static void rdsx_conn_poll_soon(struct rdsx_conn *conn)
{
	struct rdsx_link *link = conn->tx.session.link;

	link->ops->poll_soon(link);
}

/*
 * A socket that gave RDSX_TAKEN_FULL has room again. A poller reads the count
 * before it delivers, so it cannot miss this however the two interleave.
 */
void rdsx_laddr_resume(struct rdsx_laddr *laddr)
{
	atomic_inc(&laddr->resumes);
	rdsx_laddr_tell_conns(laddr, rdsx_conn_poll_soon);
}

/* For the poller. Most peers never congest a port, so the map is made at the first. */
static bool rdsx_peer_map_create(struct rdsx_conn *conn)
{
	struct rdsx_port_map *map = kzalloc(sizeof(*map), GFP_ATOMIC | __GFP_NOWARN);

	/* Pairs with rdsx_conn_congested(). */
	smp_store_release(&conn->peer_map, map);
	if (!map)
		rdsx_rx_break(conn, RDSX_FAIL_NO_RESOURCES);
	return map;
}

/* For the work, after a link has ended for want of memory: the poller needs two adjacent pages. */
void rdsx_peer_map_provide(struct rdsx_conn *conn)
{
	if (!conn->peer_map) {
		/* Pairs with rdsx_conn_congested(). */
		smp_store_release(&conn->peer_map, kvzalloc(sizeof(*conn->peer_map), GFP_KERNEL));
	}
}

/* Takes the words @first to @end - 1 of the peer's map from @word, in rising order. */
void rdsx_peer_map_replace(struct rdsx_conn *conn, u16 first, u16 end,
			   u64 (*word)(void *source, u16 index), void *source)
{
	u64 cleared = 0;
	u16 index;

	spin_lock_bh(&conn->lock);
	for (index = first; index < end; index++) {
		u64 old = conn->peer_map ? conn->peer_map->words[index] : 0;
		u64 new = word(source, index);

		if (old == new)
			continue;
		if (!conn->peer_map && !rdsx_peer_map_create(conn))
			break;
		cleared |= old & ~new;
		WRITE_ONCE(conn->congested_words, conn->congested_words + !old - !new);
		WRITE_ONCE(conn->peer_map->words[index], new);
	}
	if (cleared)
		rdsx_queue_unpark(conn);
	spin_unlock_bh(&conn->lock);

	if (cleared)
		conn->laddr->node->upcalls->ports_cleared(conn->laddr->node, cleared);
}

static u64 rdsx_zero_word(void *source, u16 index)
{
	return 0;
}

void rdsx_peer_map_clear(struct rdsx_conn *conn)
{
	rdsx_peer_map_replace(conn, 0, RDSX_MAP_WORDS, rdsx_zero_word, NULL);
}
