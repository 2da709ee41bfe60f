// SPDX-License-Identifier: GPL-2.0-only
/* A ring's buffers and destinations, and cancelling requests. */
#include <linux/nospec.h>
#include <linux/vmalloc.h>

#include "socket/charge.h"
#include "socket/ring/ring.h"
#include "socket/route.h"

/* Returns the ring with the socket's mutex held, or an error. */
static struct rdsx_ring *rdsx_ring_lock(struct rdsx_sock *rs)
{
	if (!rdsx_sock_ring(rs))
		return ERR_PTR(-ENODEV);
	return mutex_lock_interruptible(&rs->mutex) ? ERR_PTR(-ERESTARTSYS) : rs->ring;
}

static void rdsx_ring_unlock(struct rdsx_ring *ring)
{
	if (!list_empty(&ring->done))
		ring->rs->sk.sk_data_ready(&ring->rs->sk);
	mutex_unlock(&ring->rs->mutex);
}

/* Cancels those of @requests that name @buffer, or with none all. Returns how many. */
static u32 rdsx_requests_cancel(struct rdsx_ring *ring, struct list_head *requests,
				const struct rdsx_user_buffer *buffer)
{
	struct rdsx_request *request, *next;
	u32 count = 0;

	list_for_each_entry_safe(request, next, requests, node) {
		if (buffer && request->buffer != buffer && request->note != buffer)
			continue;
		list_del(&request->node);
		rdsx_request_complete(ring, request, -ECANCELED);
		count++;
	}
	return count;
}

static void rdsx_destination_cancel(struct rdsx_ring *ring, struct rdsx_destination *destination,
				    const struct rdsx_user_buffer *buffer)
{
	rdsx_requests_cancel(ring, &destination->held, buffer);
	if (list_empty(&destination->held))
		rdsx_ring_remove_holder(ring, destination);
}

/*
 * The ring's part of RDS_CANCEL_SENT_TO: cancels held requests. Takes the socket's mutex, and
 * fails only on a signal.
 */
int rdsx_ring_cancel(struct rdsx_ring *ring, const struct rdsx_cancel *which)
{
	struct rdsx_destination *destination, *next;

	if (IS_ERR(rdsx_ring_lock(ring->rs)))
		return -ERESTARTSYS;
	list_for_each_entry_safe(destination, next, &ring->holding, node) {
		if (!which->peer || (destination->port == which->port &&
				     ipv6_addr_equal(which->peer, &destination->conn->name.peer)))
			rdsx_destination_cancel(ring, destination, NULL);
	}
	rdsx_ring_unlock(ring);
	return 0;
}

/* Cancels the first of @requests that has @token. Returns whether there was one. */
static bool rdsx_requests_cancel_one(struct rdsx_ring *ring, struct list_head *requests, u64 token)
{
	struct rdsx_request *request;

	list_for_each_entry(request, requests, node) {
		if (request->sqe.token == token) {
			list_del(&request->node);
			rdsx_request_complete(ring, request, -ECANCELED);
			return true;
		}
	}
	return false;
}

static int rdsx_ring_cancel_token(struct rdsx_ring *ring, u64 token)
{
	struct rdsx_destination *holder;
	u32 charge;
	int err;

	if (rdsx_requests_cancel_one(ring, &ring->receives, token)) {
		ring->nr_receives--;
		return 0;
	}
	if (rdsx_requests_cancel_one(ring, &ring->events, token))
		return 0;
	list_for_each_entry(holder, &ring->holding, node) {
		if (!rdsx_requests_cancel_one(ring, &holder->held, token))
			continue;
		if (list_empty(&holder->held))
			rdsx_ring_remove_holder(ring, holder);
		return 0;
	}
	err = rdsx_sender_cancel_entry(&ring->rs->sender, token, &charge);
	rdsx_send_uncharge(ring->rs, charge);
	return err;
}

/*
 * setsockopt RDSX_RING_CANCEL. It is no entry, so that it works when all requests are in use.
 * Sleeps; takes the socket's mutex.
 */
int rdsx_ring_cancel_entry(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_ring_cancel args;
	struct rdsx_ring *ring;
	int err;

	err = rdsx_copy_exactly(&args, sizeof(args), value, len);
	if (err)
		return err;
	if (memchr_inv(args.reserved, 0, sizeof(args.reserved)))
		return -EINVAL;
	ring = rdsx_ring_lock(rs);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	err = rdsx_ring_cancel_token(ring, args.token);
	rdsx_ring_unlock(ring);
	return err;
}

static int rdsx_ring_add_buffer(struct rdsx_ring *ring, struct rdsx_user_buffer **slot,
				const struct rds_iovec *range)
{
	struct rdsx_user_buffer *buffer;
	int err = -ENOMEM;

	if (range->bytes > RDSX_RING_MAX_BUFFER_BYTES)
		return -EMSGSIZE;
	if (!range->bytes || rdsx_range_wraps(range))
		return -EINVAL;
	if (*slot)
		return -EEXIST;
	/* Each child would bring a fresh memlock limit, and could leave its buffer behind. */
	if (current->mm != ring->mm)
		return -EPERM;

	buffer = kmalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT);
	if (!buffer)
		return -ENOMEM;
	buffer->umem = rdsx_umem_create(range, true);
	if (IS_ERR(buffer->umem)) {
		err = PTR_ERR(buffer->umem);
		goto free_buffer;
	}
	buffer->bytes = vmap(buffer->umem->pin->pages, buffer->umem->pin->nr_pages, VM_MAP,
			     PAGE_KERNEL);
	if (!buffer->bytes)
		goto destroy_umem;

	buffer->bytes += offset_in_page(range->addr);
	buffer->len = range->bytes;
	buffer->users = 1;
	list_add(&buffer->node, &ring->all_buffers);
	*slot = buffer;
	return 0;

destroy_umem:
	rdsx_umem_destroy(buffer->umem);
free_buffer:
	kfree(buffer);
	return err;
}

/* Requests that a conn has keep the buffer until they complete. */
static int rdsx_ring_remove_buffer(struct rdsx_ring *ring, struct rdsx_user_buffer **slot)
{
	struct rdsx_destination *destination, *next;
	struct rdsx_user_buffer *buffer = *slot;

	if (!buffer)
		return -ENOENT;
	*slot = NULL;
	ring->nr_receives -= rdsx_requests_cancel(ring, &ring->receives, buffer);
	rdsx_requests_cancel(ring, &ring->events, buffer);
	list_for_each_entry_safe(destination, next, &ring->holding, node)
		rdsx_destination_cancel(ring, destination, buffer);
	if (!--buffer->users)
		rdsx_user_buffer_destroy(buffer);
	return 0;
}

/* setsockopt RDSX_RING_BUFFER: pins or removes a buffer. Sleeps; takes the socket's mutex. */
int rdsx_ring_set_buffer(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_ring_buffer args;
	struct rdsx_ring *ring;
	u32 index;
	int err;

	err = rdsx_copy_exactly(&args, sizeof(args), value, len);
	if (err)
		return err;
	ring = rdsx_ring_lock(rs);
	if (IS_ERR(ring))
		return PTR_ERR(ring);

	index = array_index_nospec(args.index, ring->params.buffers);
	if (args.index >= ring->params.buffers ||
	    memchr_inv(args.reserved, 0, sizeof(args.reserved)))
		err = -EINVAL;
	else if (args.addr || args.len)
		err = rdsx_ring_add_buffer(ring, &ring->buffers[index],
					   &(struct rds_iovec){ args.addr, args.len });
	else
		err = rdsx_ring_remove_buffer(ring, &ring->buffers[index]);
	rdsx_ring_unlock(ring);
	return err;
}

static int rdsx_ring_add_destination(struct rdsx_ring *ring, struct rdsx_destination *destination,
				     struct rdsx_ring_destination *args)
{
	struct rdsx_conn *conn;
	u16 port;
	u32 i;

	if (destination->conn)
		return -EEXIST;
	conn = rdsx_send_resolve(ring->rs, args->name, args->name_len, &port);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	/* Removing either of two would cancel the entries of both. */
	for (i = 0; i < ring->params.destinations; i++) {
		if (ring->destinations[i].conn == conn && ring->destinations[i].port == port) {
			rdsx_conn_put(conn);
			return -EADDRINUSE;
		}
	}
	destination->conn = conn;
	destination->port = port;
	return 0;
}

static int rdsx_ring_remove_destination(struct rdsx_ring *ring,
					struct rdsx_destination *destination)
{
	struct rdsx_destination *holder;

	if (!destination->conn)
		return -ENOENT;
	holder = rdsx_ring_find_holder(ring, destination->conn, destination->port);
	if (holder)
		rdsx_destination_cancel(ring, holder, NULL);
	rdsx_conn_put(destination->conn);
	destination->conn = NULL;
	return 0;
}

/* setsockopt RDSX_RING_DESTINATION: adds or removes one. Sleeps; takes the socket's mutex. */
int rdsx_ring_set_destination(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_ring_destination args;
	struct rdsx_ring *ring;
	u32 index;
	int err;

	err = rdsx_copy_exactly(&args, sizeof(args), value, len);
	if (err)
		return err;
	ring = rdsx_ring_lock(rs);
	if (IS_ERR(ring))
		return PTR_ERR(ring);

	index = array_index_nospec(args.index, ring->params.destinations);
	if (args.index >= ring->params.destinations || args.name_len > sizeof(args.name) ||
	    memchr_inv(args.reserved, 0, sizeof(args.reserved)))
		err = -EINVAL;
	else if (args.name_len)
		err = rdsx_ring_add_destination(ring, &ring->destinations[index], &args);
	else
		err = rdsx_ring_remove_destination(ring, &ring->destinations[index]);
	rdsx_ring_unlock(ring);
	return err;
}
