// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* READ, WRITE and atomics. */
#include <stdlib.h>

#include "private.h"

#define MAX_RANGES	1024
#define RANGES_ON_STACK	8

/*
 * The in-tree module holds back the status of a silent operation until other traffic follows it.
 * So there, one without a note is followed by an empty datagram that no program gets.
 */
static int post_to_discard(int fd, const struct rdsx_addr *to, const struct rdsx_op *op, int type,
			   const void *args, size_t len)
{
	struct rdsx_addr discard;
	socklen_t name_len = sizeof(discard);

	if (to)
		memcpy(&discard, to, addr_len(to));
	else if (getpeername(fd, &discard.sa, &name_len))
		return -errno;
	addr_set_port(&discard, DISCARD_PORT);
	return send_with(fd, &discard, NULL, 0, op->flags, type, args, len);
}

/* Sends @args, after adding what @op asks for to @flags, which is a field of @args. */
static int post(int fd, const struct rdsx_addr *to, const struct rdsx_op *op, int type,
		const void *args, size_t len, __u64 *flags)
{
	unsigned int known = RDSX_DONTWAIT | RDSX_UNSIGNALED;

	if (*flags & RDS_RDMA_READWRITE)
		known |= RDSX_REPEATABLE;
	if ((op->flags & ~known) || (op->note_len && !op->note))
		return -EINVAL;
	if (op->flags & RDSX_REPEATABLE)
		*flags |= RDSX_RDMA_REPEATABLE;
	if (!(op->flags & RDSX_UNSIGNALED))
		*flags |= RDS_RDMA_NOTIFY_ME;
	if (!op->note) {
		if (on_intree_module(fd))
			return post_to_discard(fd, to, op, type, args, len);
		*flags |= RDS_RDMA_SILENT;
	}
	return send_with(fd, to, op->note, op->note_len, op->flags, type, args, len);
}

static int transfer(int fd, const struct rdsx_addr *to, const struct iovec *iov, size_t count,
		    const struct rdsx_op *op, uint64_t flags)
{
	struct rds_iovec few[RANGES_ON_STACK], *ranges = few;
	struct rds_rdma_args args = {
		.cookie = op->cookie,
		.remote_vec.addr = op->offset,
		.nr_local = count,
		.flags = flags,
		.user_token = op->token,
	};
	int err;

	if (count > MAX_RANGES)
		return -EMSGSIZE;
	if (count > RANGES_ON_STACK)
		ranges = malloc(count * sizeof(*ranges));
	if (!ranges)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++) {
		ranges[i] = (struct rds_iovec){ (uintptr_t)iov[i].iov_base, iov[i].iov_len };
		args.remote_vec.bytes += iov[i].iov_len;
	}
	args.local_vec_addr = (uintptr_t)ranges;
	err = post(fd, to, op, RDS_CMSG_RDMA_ARGS, &args, sizeof(args), &args.flags);
	if (ranges != few)
		free(ranges);
	return err;
}

int rdsx_readv(int fd, const struct rdsx_addr *peer, const struct iovec *into, size_t count,
	       const struct rdsx_op *op)
{
	/* Without the fence, the in-tree module can report a READ before its data has come. */
	return transfer(fd, peer, into, count, op, RDS_RDMA_FENCE);
}

int rdsx_writev(int fd, const struct rdsx_addr *peer, const struct iovec *from, size_t count,
		const struct rdsx_op *op)
{
	return transfer(fd, peer, from, count, op, RDS_RDMA_READWRITE);
}

int rdsx_read(int fd, const struct rdsx_addr *peer, void *into, size_t len,
	      const struct rdsx_op *op)
{
	return rdsx_readv(fd, peer, &(struct iovec){ into, len }, 1, op);
}

int rdsx_write(int fd, const struct rdsx_addr *peer, const void *from, size_t len,
	       const struct rdsx_op *op)
{
	return rdsx_writev(fd, peer, &(struct iovec){ (void *)from, len }, 1, op);
}

/* @args has the operands. */
static int atomic(int fd, const struct rdsx_addr *peer, int type, struct rds_atomic_args *args,
		  uint64_t *old, const struct rdsx_op *op)
{
	args->cookie = op->cookie;
	args->local_addr = (uintptr_t)old;
	args->remote_addr = op->offset;
	args->flags = RDS_RDMA_FENCE;
	args->user_token = op->token;
	return post(fd, peer, op, type, args, sizeof(*args), &args->flags);
}

int rdsx_fetch_add(int fd, const struct rdsx_addr *peer, uint64_t add, uint64_t *old,
		   const struct rdsx_op *op)
{
	struct rds_atomic_args args = { .fadd = { add } };

	return atomic(fd, peer, RDS_CMSG_ATOMIC_FADD, &args, old, op);
}

int rdsx_compare_swap(int fd, const struct rdsx_addr *peer, uint64_t compare, uint64_t swap,
		      uint64_t *old, const struct rdsx_op *op)
{
	struct rds_atomic_args args = { .cswp = { compare, swap } };

	return atomic(fd, peer, RDS_CMSG_ATOMIC_CSWP, &args, old, op);
}

int rdsx_masked_fetch_add(int fd, const struct rdsx_addr *peer, uint64_t add,
			  uint64_t nocarry_mask, uint64_t *old, const struct rdsx_op *op)
{
	struct rds_atomic_args args = { .m_fadd = { add, nocarry_mask } };

	return atomic(fd, peer, RDS_CMSG_MASKED_ATOMIC_FADD, &args, old, op);
}

int rdsx_masked_compare_swap(int fd, const struct rdsx_addr *peer, uint64_t compare,
			     uint64_t compare_mask, uint64_t swap, uint64_t swap_mask,
			     uint64_t *old, const struct rdsx_op *op)
{
	struct rds_atomic_args args = { .m_cswp = { compare, swap, compare_mask, swap_mask } };

	return atomic(fd, peer, RDS_CMSG_MASKED_ATOMIC_CSWP, &args, old, op);
}
