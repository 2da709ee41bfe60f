/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The shared ring. Documentation/ring.md has the program's side of it.
 *
 * All of its work is done inside RDSX_RING_ENTER, under the socket's mutex. Each
 * entry is copied into a request, and only the copy is looked at:
 *
 *            +--> posted (a receive, an event) ------+
 *   free --> +--> held --+                           +--> done --> free
 *            +-----------+--> [on a conn] -----------+
 *
 * A request is free again only once its completion is in the ring. There are as
 * many as that ring has entries, so a full one loses nothing: entries just stay
 * unread.
 *
 * The kernel keeps its own indices and masks, and never reads back what it wrote.
 *
 *   program                             kernel
 *   write entry; release SQ tail  (A)   acquire SQ tail; copy entry
 *   acquire SQ head; reuse slot   (B)   copy entry; release SQ head
 *   acquire CQ tail; read entry   (C)   write entry and payload; release CQ tail
 *   read entry; release CQ head   (D)   acquire CQ head; reuse slot
 */
#ifndef _RDSX_RING_H
#define _RDSX_RING_H

#include "socket/event.h"

struct rdsx_shared_sq {
	struct rdsx_ring_indices indices;
	struct rdsx_sqe entries[];
};

struct rdsx_shared_cq {
	struct rdsx_ring_indices indices;
	struct rdsx_cqe entries[];
};

/**
 * struct rdsx_user_buffer - registered memory
 * @node: in the ring's list, for as long as it exists
 * @users: the table, and each request that names it
 * @len: in bytes
 * @bytes: where the kernel sees it
 * @umem: its pages
 */
struct rdsx_user_buffer {
	struct list_head node;
	u32 users;
	u32 len;
	u8 *bytes;
	struct rdsx_umem *umem;
};

/**
 * struct rdsx_destination - a resolved address and port; no two in the table are alike
 * @conn: which it holds; NULL in a vacant entry
 * @port: the peer's
 * @temporary: it is not in the table, and lasts only while it holds requests
 * @held: requests that wait for the port to clear or for room, in order
 * @node: in the ring's list, while there are any
 * @tree_node: and in its tree
 */
struct rdsx_destination {
	struct rdsx_conn *conn;
	u16 port;
	bool temporary;
	struct list_head held;
	struct list_head node;
	struct rb_node tree_node;
};

/**
 * struct rdsx_request - an entry, from when it is read until its completion is written
 * @node: in a list of the ring or of a destination, unless a flow has @notifier
 * @sqe: the kernel's copy of the submission entry
 * @cqe: what will be written
 * @buffer: the registered buffer with its data, which it holds; or NULL
 * @note: the registered buffer with its note or header, held; or NULL
 * @slice: the local side of its RDMA, or NULL
 * @notifier: comes back when the flow is done with @buffer
 */
struct rdsx_request {
	struct list_head node;
	struct rdsx_sqe sqe;
	struct rdsx_cqe cqe;
	struct rdsx_user_buffer *buffer;
	struct rdsx_user_buffer *note;
	struct rdsx_pin *slice;
	struct rdsx_notifier notifier;
};

/**
 * struct rdsx_ring - a socket's submission and completion rings, and the requests between them
 * @rs: its socket, which it holds
 * @params: as set up
 * @users: the open socket, and each notifier that has not been collected
 * @destroy: for a last user who cannot sleep
 * @mm: who is charged for it
 * @pages: how many pages are charged to @mm
 * @sq: the submission ring, shared with the program
 * @cq: the completion ring, shared with the program
 * @requests: one for each entry of @cq
 * @sq_head: the next entry to read. From here on the socket's mutex guards all,
 *	though poll peeks
 * @cq_tail: the next to write
 * @free: unused requests
 * @done: requests that wait for room in the completion ring
 * @receives: requests that wait for a datagram
 * @nr_receives: the length of @receives
 * @events: requests that wait for an event
 * @holding: destinations that hold requests, in the order of their turns
 * @holders: the same, by conn and port
 * @awaits_room: one of them met a full send buffer, or a signal
 * @wakes: the socket's count of cleared ports, from before they were last tried
 * @batch: messages for @batch_conn that it has not been given yet
 * @batch_conn: the conn whose flow gets @batch
 * @batch_bytes: the charge of @batch
 * @objs: an object cache of umem slices
 * @buffers: by index
 * @all_buffers: those, and removed ones that requests still hold
 * @destinations: by index
 * @addressed: where the present entry goes, if it has an address. The socket holds the conn
 */
struct rdsx_ring {
	struct rdsx_sock *rs;
	struct rdsx_ring_params params;
	refcount_t users;
	struct work_struct destroy;
	struct mm_struct *mm;
	u32 pages;
	struct rdsx_shared_sq *sq;
	struct rdsx_shared_cq *cq;
	struct rdsx_request *requests;

	u32 sq_head;
	u32 cq_tail;
	struct list_head free;
	struct list_head done;
	struct list_head receives;
	u32 nr_receives;
	struct list_head events;
	struct list_head holding;
	struct rb_root holders;
	bool awaits_room;
	u32 wakes;
	struct list_head batch;
	struct rdsx_conn *batch_conn;
	u32 batch_bytes;
	struct rdsx_obj_cache objs;

	struct rdsx_user_buffer **buffers;
	struct list_head all_buffers;
	struct rdsx_destination *destinations;
	struct rdsx_destination addressed;
};

/* For the rest of socket/. setup.c: */
int rdsx_ring_setup(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_ring_describe(struct rdsx_sock *rs, char __user *value, int __user *len);
int rdsx_ring_mmap(struct file *file, struct socket *sock, struct vm_area_struct *vma);
void rdsx_ring_close(struct rdsx_ring *ring);
void rdsx_ring_abandon(struct rdsx_notifier *notifier);

/* table.c */
int rdsx_ring_set_buffer(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_ring_set_destination(struct rdsx_sock *rs, sockptr_t value, unsigned int len);
int rdsx_ring_cancel(struct rdsx_ring *ring, const struct rdsx_cancel *which);
int rdsx_ring_cancel_entry(struct rdsx_sock *rs, sockptr_t value, unsigned int len);

/* enter.c */
int rdsx_ring_enter(struct rdsx_sock *rs, const struct rdsx_ring_enter __user *arg);

/* status.c */
bool rdsx_ring_readable(const struct rdsx_ring *ring);
bool rdsx_ring_has_work(const struct rdsx_ring *ring);
bool rdsx_ring_leaves_unread(const struct rdsx_ring *ring);
u32 rdsx_ring_unread(const struct rdsx_ring *ring);

/* send.c */
bool rdsx_ring_is_ahead(struct rdsx_ring *ring, struct rdsx_conn *conn, u16 port);

static inline bool rdsx_ring_takes_events(const struct rdsx_ring *ring)
{
	return ring->params.features & RDSX_RING_FEATURE_EVENTS;
}

/* The rest is private to socket/ring/, and needs the socket's mutex. */
void rdsx_user_buffer_destroy(struct rdsx_user_buffer *buffer);

bool rdsx_request_start(struct rdsx_ring *ring, struct rdsx_request *request);
void rdsx_request_complete(struct rdsx_ring *ring, struct rdsx_request *request, int result);
void rdsx_requests_collect(struct rdsx_ring *ring);

void rdsx_ring_send(struct rdsx_ring *ring, struct rdsx_request *request);
void rdsx_ring_resume(struct rdsx_ring *ring);
void rdsx_ring_flush(struct rdsx_ring *ring);

struct rdsx_destination *rdsx_ring_find_holder(struct rdsx_ring *ring, struct rdsx_conn *conn,
					       u16 port);
void rdsx_ring_hold(struct rdsx_ring *ring, struct rdsx_request *request,
		    struct rdsx_destination *to);
void rdsx_ring_remove_holder(struct rdsx_ring *ring, struct rdsx_destination *holder);

int rdsx_offer_register(struct rdsx_ring *ring, struct rdsx_request *request,
			struct rdsx_conn *conn, struct rdsx_envelope *envelope);
void rdsx_offer_undo(struct rdsx_ring *ring, struct rdsx_request *request);

int rdsx_ring_receive(struct rdsx_ring *ring);
int rdsx_ring_take_events(struct rdsx_ring *ring);

/* Whether a request waits for an event, and there is one. Needs no lock. */
static inline bool rdsx_ring_has_events(const struct rdsx_ring *ring)
{
	return !list_empty(&ring->events) && rdsx_sock_has_events(ring->rs);
}

/* Moves the first @most requests of @from, or all, to the empty list @to. */
static inline void rdsx_requests_take(struct list_head *from, u32 most, struct list_head *to)
{
	struct list_head *end;

	for (end = from->next; end != from && most; most--)
		end = end->next;
	list_cut_before(to, from, end);
}

static inline u8 *rdsx_request_bytes(const struct rdsx_request *request)
{
	return request->buffer->bytes + request->sqe.offset;
}

static inline u8 *rdsx_request_note_bytes(const struct rdsx_request *request)
{
	return request->note->bytes + request->sqe.note_offset;
}

/* Its result, if it succeeds. */
static inline u32 rdsx_request_len(const struct rdsx_request *request)
{
	const struct rdsx_sqe *sqe = &request->sqe;

	return sqe->len + (sqe->opcode == RDSX_OP_SEND ? sqe->note_len : 0);
}

static inline u32 rdsx_request_slice_size(const struct rdsx_request *request)
{
	return rdsx_obj_size(rdsx_umem_slice_size(request->sqe.len));
}

/* The pages are lost if an adapter would not let go of them. */
static inline void rdsx_request_note_unfenced(struct rdsx_request *request)
{
	if (request->slice && request->slice->unfenced)
		request->buffer->umem->pin->unfenced = true;
}

#endif
