// SPDX-License-Identifier: GPL-2.0-only
/*
 * The destinations that hold requests. An address and port has at most one, whether its entries
 * name it by index or by address, so they keep their order. All is under the socket's mutex.
 */
#include "socket/ring/ring.h"

static int rdsx_holder_compare(const void *key, const struct rb_node *node)
{
	const struct rdsx_destination *a = key, *b = rb_entry(node, typeof(*b), tree_node);

	if (a->conn != b->conn)
		return a->conn < b->conn ? -1 : 1;
	return a->port - b->port;
}

static bool rdsx_holder_less(struct rb_node *a, const struct rb_node *b)
{
	return rdsx_holder_compare(rb_entry(a, struct rdsx_destination, tree_node), b) < 0;
}

/* The destination that holds requests for @port of @conn's peer, or NULL. */
struct rdsx_destination *rdsx_ring_find_holder(struct rdsx_ring *ring, struct rdsx_conn *conn,
					       u16 port)
{
	const struct rdsx_destination key = { conn, port };

	return rb_entry_safe(rb_find(&key, &ring->holders, rdsx_holder_compare),
			     struct rdsx_destination, tree_node);
}

/* Makes a holder of @to, or of a copy if it is not in the table. NULL if out of memory. */
static struct rdsx_destination *rdsx_ring_add_holder(struct rdsx_ring *ring,
						     struct rdsx_destination *to)
{
	struct rdsx_destination *holder = to;

	if (to == &ring->addressed) {
		holder = kmalloc(sizeof(*holder), GFP_KERNEL_ACCOUNT);
		if (!holder)
			return NULL;
		*holder = (struct rdsx_destination){
			.conn = rdsx_conn_hold(to->conn),
			.port = to->port,
			.temporary = true,
		};
	}
	INIT_LIST_HEAD(&holder->held);
	list_add_tail(&holder->node, &ring->holding);
	rb_add(&holder->tree_node, &ring->holders, rdsx_holder_less);
	return holder;
}

/* Puts @request, which is in no list, behind those that are held for @to, or fails it. Sleeps. */
void rdsx_ring_hold(struct rdsx_ring *ring, struct rdsx_request *request,
		    struct rdsx_destination *to)
{
	struct rdsx_destination *holder = rdsx_ring_find_holder(ring, to->conn, to->port) ?:
					  rdsx_ring_add_holder(ring, to);

	if (!holder) {
		rdsx_request_complete(ring, request, -ENOMEM);
		return;
	}
	list_add_tail(&request->node, &holder->held);
	rdsx_net_count(rdsx_sock_net(ring->rs), ring_entries_held);
}

/*
 * For a @holder that is empty, or whose ring is closing. A temporary one is freed and puts its
 * conn, so the ring's batch must have been flushed.
 */
void rdsx_ring_remove_holder(struct rdsx_ring *ring, struct rdsx_destination *holder)
{
	list_del(&holder->node);
	rb_erase(&holder->tree_node, &ring->holders);
	if (holder->temporary) {
		rdsx_conn_put(holder->conn);
		kfree(holder);
	}
}
