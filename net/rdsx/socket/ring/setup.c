// SPDX-License-Identifier: GPL-2.0-only
/* A ring's life: setting it up, mapping it, and ending it once no conn has its memory. */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>

#include "socket/ring/ring.h"

static_assert(sizeof(struct rdsx_ring_params) == 64);
static_assert(sizeof(struct rdsx_ring_indices) == 256);
static_assert(sizeof(struct rdsx_sqe) == 64 && sizeof(struct rdsx_cqe) == 64);
static_assert(RDSX_RING_COPY_BYTES == RDSX_COPY_MAX);

static size_t rdsx_shared_size(u32 entries)
{
	return PAGE_ALIGN(sizeof(struct rdsx_ring_indices) + entries * sizeof(struct rdsx_sqe));
}

static u32 rdsx_ring_features(const struct rdsx_sock *rs)
{
	u32 features = RDSX_RING_FEATURE_ADDRESS | RDSX_RING_FEATURE_HEADER |
		       RDSX_RING_FEATURE_CANCEL | RDSX_RING_FEATURE_EVENTS;

	if (READ_ONCE(rs->transport) == RDS_TRANS_IB)
		features |= RDSX_RING_FEATURE_RDMA | RDSX_RING_FEATURE_OFFER |
			    RDSX_RING_FEATURE_UNFENCED;
	return features;
}

static bool rdsx_ring_size_valid(u32 entries)
{
	return is_power_of_2(entries) && entries <= RDSX_RING_MAX_ENTRIES;
}

static int rdsx_ring_params_check(const struct rdsx_sock *rs, const struct rdsx_ring_params *params)
{
	if (!rdsx_sock_laddr(rs))
		return -ENOTCONN;
	if (params->version != RDSX_RING_VERSION || (params->features & ~rdsx_ring_features(rs)))
		return -EOPNOTSUPP;
	if (!rdsx_ring_size_valid(params->sq_entries) ||
	    !rdsx_ring_size_valid(params->cq_entries) || params->buffers > RDSX_RING_MAX_BUFFERS ||
	    params->destinations > RDSX_RING_MAX_DESTINATIONS ||
	    memchr_inv(params->reserved, 0, sizeof(params->reserved)))
		return -EINVAL;
	return 0;
}

/* The one destructor. It sleeps. */
static void rdsx_ring_destroy(struct rdsx_ring *ring)
{
	struct rdsx_user_buffer *buffer, *next;
	u32 i;

	list_for_each_entry_safe(buffer, next, &ring->all_buffers, node) {
		rdsx_user_buffer_destroy(buffer);
		cond_resched();
	}
	for (i = 0; ring->requests && i < ring->params.cq_entries; i++)
		kvfree(ring->requests[i].slice);
	rdsx_obj_cache_empty(&ring->objs);
	kvfree(ring->destinations);
	kvfree(ring->buffers);
	kvfree(ring->requests);
	vfree(ring->cq);
	vfree(ring->sq);
	rdsx_memlock_uncharge(ring->mm, ring->pages);
	mmdrop(ring->mm);
	sock_put(&ring->rs->sk);
	kfree(ring);
}

static void rdsx_ring_destroy_work(struct work_struct *work)
{
	rdsx_ring_destroy(container_of(work, struct rdsx_ring, destroy));
}

static u32 rdsx_ring_pages(const struct rdsx_ring_params *params)
{
	return PFN_UP(rdsx_shared_size(params->sq_entries) + rdsx_shared_size(params->cq_entries) +
		      params->cq_entries * sizeof(struct rdsx_request) +
		      params->buffers * sizeof(struct rdsx_user_buffer *) +
		      params->destinations * sizeof(struct rdsx_destination));
}

static int rdsx_ring_fill(struct rdsx_ring *ring)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
	const struct rdsx_ring_params *params = &ring->params;
	u32 i;

	ring->sq = __vmalloc(rdsx_shared_size(params->sq_entries), gfp);
	ring->cq = __vmalloc(rdsx_shared_size(params->cq_entries), gfp);
	ring->requests = kvcalloc(params->cq_entries, sizeof(*ring->requests), gfp);
	ring->buffers = kvcalloc(params->buffers, sizeof(*ring->buffers), gfp);
	ring->destinations = kvcalloc(params->destinations, sizeof(*ring->destinations), gfp);
	if (!ring->sq || !ring->cq || !ring->requests || !ring->buffers || !ring->destinations)
		return -ENOMEM;
	for (i = 0; i < params->cq_entries; i++)
		list_add_tail(&ring->requests[i].node, &ring->free);
	return 0;
}

static struct rdsx_ring *rdsx_ring_create(struct rdsx_sock *rs,
					  const struct rdsx_ring_params *params)
{
	struct rdsx_ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	int err;

	if (!ring)
		return ERR_PTR(-ENOMEM);
	ring->pages = rdsx_ring_pages(params);
	err = rdsx_memlock_charge(ring->pages);
	if (err) {
		kfree(ring);
		return ERR_PTR(err);
	}
	ring->mm = current->mm;
	mmgrab(ring->mm);
	ring->rs = rs;
	sock_hold(&rs->sk);
	ring->params = *params;
	refcount_set(&ring->users, 1);
	INIT_WORK(&ring->destroy, rdsx_ring_destroy_work);
	INIT_LIST_HEAD(&ring->free);
	INIT_LIST_HEAD(&ring->done);
	INIT_LIST_HEAD(&ring->receives);
	INIT_LIST_HEAD(&ring->events);
	INIT_LIST_HEAD(&ring->holding);
	INIT_LIST_HEAD(&ring->batch);
	INIT_LIST_HEAD(&ring->all_buffers);

	err = rdsx_ring_fill(ring);
	if (err)
		rdsx_ring_destroy(ring);
	return err ? ERR_PTR(err) : ring;
}

/* setsockopt RDSX_RING_SETUP: creates the socket's one ring. Sleeps; takes the socket's mutex. */
int rdsx_ring_setup(struct rdsx_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdsx_ring_params params;
	struct rdsx_ring *ring;
	int err;

	err = rdsx_copy_exactly(&params, sizeof(params), value, len) ?:
	      rdsx_ring_params_check(rs, &params);
	if (err)
		return err;
	if (mutex_lock_interruptible(&rs->mutex))
		return -ERESTARTSYS;
	ring = rs->ring ? ERR_PTR(-EEXIST) : rdsx_ring_create(rs, &params);
	if (!IS_ERR(ring))
		smp_store_release(&rs->ring, ring); /* pairs with rdsx_sock_ring() */
	mutex_unlock(&rs->mutex);
	return PTR_ERR_OR_ZERO(ring);
}

/* getsockopt RDSX_RING_SETUP. The sizes are 0 until there is a ring. May sleep. */
int rdsx_ring_describe(struct rdsx_sock *rs, char __user *value, int __user *len)
{
	const struct rdsx_ring *ring = rdsx_sock_ring(rs);
	struct rdsx_ring_params params = { .version = RDSX_RING_VERSION };
	int room;

	if (get_user(room, len))
		return -EFAULT;
	if (room < (int)sizeof(params))
		return -EINVAL;
	if (ring)
		params = ring->params;
	/* A program may pass this back to set up its ring, and is then to get no change to poll. */
	params.features |= rdsx_ring_features(rs) & ~RDSX_RING_FEATURE_EVENTS;
	if (copy_to_user(value, &params, sizeof(params)) || put_user(sizeof(params), len))
		return -EFAULT;
	return 0;
}

/*
 * &proto_ops.mmap. Takes no mutex, since those are held over page faults. The mapping keeps the
 * socket open.
 */
int rdsx_ring_mmap(struct file *file, struct socket *sock, struct vm_area_struct *vma)
{
	const struct rdsx_ring *ring = rdsx_sock_ring(rdsx_sk(sock->sk));
	bool sq = vma->vm_pgoff == PFN_DOWN(RDSX_RING_OFF_SQ);
	unsigned long len = vma->vm_end - vma->vm_start, at;
	void *shared;
	int err = 0;

	if (!ring)
		return -ENODEV;
	if ((!sq && vma->vm_pgoff != PFN_DOWN(RDSX_RING_OFF_CQ)) || !(vma->vm_flags & VM_SHARED) ||
	    len > rdsx_shared_size(sq ? ring->params.sq_entries : ring->params.cq_entries))
		return -EINVAL;

	shared = sq ? (void *)ring->sq : (void *)ring->cq;
	for (at = 0; at < len && !err; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at, vmalloc_to_page(shared + at));
	return err;
}

/*
 * For release, once the inbox is closed: puts the ring's conns and the socket's reference to it.
 * Requests that flows still have keep the ring until they come back. Sleeps.
 */
void rdsx_ring_close(struct rdsx_ring *ring)
{
	struct rdsx_destination *holder, *next;
	u32 i;

	list_for_each_entry_safe(holder, next, &ring->holding, node)
		rdsx_ring_remove_holder(ring, holder);
	for (i = 0; i < ring->params.destinations; i++) {
		if (ring->destinations[i].conn)
			rdsx_conn_put(ring->destinations[i].conn);
	}
	if (refcount_dec_and_test(&ring->users))
		rdsx_ring_destroy(ring);
}

/* &rdsx_notifier.free of a request whose socket has closed: puts the ring. Does not sleep. */
void rdsx_ring_abandon(struct rdsx_notifier *notifier)
{
	struct rdsx_sock *rs = notifier->sender;
	struct rdsx_ring *ring = rs->ring;

	rdsx_request_note_unfenced(container_of(notifier, struct rdsx_request, notifier));
	if (refcount_dec_and_test(&ring->users))
		queue_work(rdsx_wq, &ring->destroy);
}
