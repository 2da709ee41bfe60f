// SPDX-License-Identifier: GPL-2.0-only
/* Turns a send's control messages into a tx_req and the options of an envelope. */
#include "socket/cmsg.h"
#include "socket/memlock.h"
#include "socket/notifier.h"
#include "socket/region.h"

#define RDSX_RANGES_MAX		1024
#define RDSX_RANGES_ON_STACK	8

/* Returns the body of @cmsg, or NULL if it is short or @seen before. */
static const void *rdsx_cmsg_body(const struct cmsghdr *cmsg, size_t size, const void *seen)
{
	return seen || cmsg->cmsg_len < CMSG_LEN(size) ? NULL : CMSG_DATA(cmsg);
}

static bool rdsx_cmsg_note_map(struct rdsx_cmsgs *cmsgs, const struct cmsghdr *cmsg)
{
	const struct rdsx_get_mr_args *args = rdsx_cmsg_body(cmsg, sizeof(*args), cmsgs->map);

	if (!args || !rdsx_get_mr_args_valid(args))
		return false;
	cmsgs->map = &args->mr;
	cmsgs->access = args->access;
	return true;
}

static bool rdsx_cmsg_note(struct rdsx_cmsgs *cmsgs, const struct cmsghdr *cmsg)
{
	switch (cmsg->cmsg_type) {
	case RDS_CMSG_RDMA_ARGS:
		cmsgs->rdma = rdsx_cmsg_body(cmsg, sizeof(*cmsgs->rdma), cmsgs->rdma);
		return cmsgs->rdma;
	case RDS_CMSG_RDMA_DEST:
		cmsgs->dest = rdsx_cmsg_body(cmsg, sizeof(*cmsgs->dest), cmsgs->dest);
		return cmsgs->dest;
	case RDS_CMSG_RDMA_MAP:
		cmsgs->map = rdsx_cmsg_body(cmsg, sizeof(*cmsgs->map), cmsgs->map);
		cmsgs->access = RDSX_ACCESS_ALL;
		return cmsgs->map;
	case RDSX_CMSG_RDMA_MAP:
		return rdsx_cmsg_note_map(cmsgs, cmsg);
	case RDS_CMSG_ATOMIC_FADD:
	case RDS_CMSG_ATOMIC_CSWP:
	case RDS_CMSG_MASKED_ATOMIC_FADD:
	case RDS_CMSG_MASKED_ATOMIC_CSWP:
		cmsgs->atomic = rdsx_cmsg_body(cmsg, sizeof(*cmsgs->atomic), cmsgs->atomic);
		cmsgs->atomic_type = cmsg->cmsg_type;
		return cmsgs->atomic;
	case RDSX_CMSG_ASYNC_SEND:
		cmsgs->async = rdsx_cmsg_body(cmsg, sizeof(*cmsgs->async), cmsgs->async);
		return cmsgs->async;
	case RDS_CMSG_ZCOPY_COOKIE:
		cmsgs->zerocopy = rdsx_cmsg_body(cmsg, sizeof(*cmsgs->zerocopy), cmsgs->zerocopy);
		return cmsgs->zerocopy;
	default:
		return false;
	}
}

/*
 * Checks the control buffer of @msg, and points @cmsgs into it. Touches no user memory, and takes
 * no references. Under the socket's mutex.
 */
int rdsx_cmsgs_parse(struct rdsx_sock *rs, struct msghdr *msg, struct rdsx_cmsgs *cmsgs)
{
	struct cmsghdr *cmsg;
	int kinds;

	*cmsgs = (struct rdsx_cmsgs){};
	for_each_cmsghdr(cmsg, msg) {
		if (!CMSG_OK(msg, cmsg))
			return -EINVAL;
		if (cmsg->cmsg_level != SOL_RDS)
			continue;
		if (!rdsx_cmsg_note(cmsgs, cmsg))
			return -EINVAL;
		cmsgs->any = true;
	}

	if (!cmsgs->zerocopy != !(msg->msg_flags & MSG_ZEROCOPY) ||
	    (cmsgs->zerocopy && (!sock_flag(&rs->sk, SOCK_ZEROCOPY) || !msg_data_left(msg))))
		return -EINVAL;
	kinds = (cmsgs->rdma || cmsgs->atomic) + !!cmsgs->map + !!cmsgs->dest;
	return kinds > 1 ? -EINVAL : 0;
}

/* Pins @ranges for the tx_req's next operation, whose transfer the caller has described. */
static int rdsx_tx_req_add_op(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
			      const struct rds_iovec *ranges, u32 count, u64 flags, u64 token)
{
	struct rdsx_op *op = &cmsgs->req->ops[cmsgs->req->nr_ops];
	struct rdsx_pin *pin;
	int err;

	pin = rdsx_pin_create(ranges, count, op->transfer.kind != RDSX_WRITE);
	if (IS_ERR(pin))
		return PTR_ERR(pin);

	err = rdsx_regions_charge(sock_net(&rs->sk), pin);
	op->notifier = err ? NULL : rdsx_notifier_create(rs, token, flags & RDS_RDMA_NOTIFY_ME);
	if (!op->notifier) {
		rdsx_pin_destroy(pin, false);
		return err ?: -ENOMEM;
	}
	rdsx_memlock_pin_begun(rs, op->notifier);
	op->transfer.pin = pin;
	cmsgs->req->nr_ops++;
	return 0;
}

static int rdsx_ranges_copy(struct rds_iovec *ranges, const struct rds_rdma_args *args)
{
	u64 left = args->remote_vec.bytes;
	u32 i;

	if (copy_from_user(ranges, u64_to_user_ptr(args->local_vec_addr),
			   args->nr_local * sizeof(*ranges)))
		return -EFAULT;

	for (i = 0; i < args->nr_local; i++) {
		if (!ranges[i].bytes || ranges[i].bytes > left || rdsx_range_wraps(&ranges[i]))
			return -EINVAL;
		left -= ranges[i].bytes;
	}
	return 0;
}

static int rdsx_cmsgs_add_rdma(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs)
{
	struct rds_iovec few[RDSX_RANGES_ON_STACK], *ranges = few;
	const struct rds_rdma_args *args = cmsgs->rdma;
	int err;

	if (args->remote_vec.bytes > cmsgs->limits.max_bytes || args->nr_local > RDSX_RANGES_MAX)
		return -EMSGSIZE;
	if (!args->nr_local)
		return -EINVAL;
	if (args->nr_local > ARRAY_SIZE(few))
		ranges = kvmalloc_array(args->nr_local, sizeof(*ranges), GFP_KERNEL);
	if (!ranges)
		return -ENOMEM;

	cmsgs->req->ops[0].transfer = (struct rdsx_transfer){
		.kind = args->flags & RDS_RDMA_READWRITE ? RDSX_WRITE : RDSX_READ,
		.fenced = args->flags & RDS_RDMA_FENCE,
		.repeatable = args->flags & RDSX_RDMA_REPEATABLE,
	};
	rdsx_transfer_aim(&cmsgs->req->ops[0].transfer, args->cookie, args->remote_vec.addr);
	err = rdsx_ranges_copy(ranges, args) ?:
	      rdsx_tx_req_add_op(rs, cmsgs, ranges, args->nr_local, args->flags, args->user_token);
	if (ranges != few)
		kvfree(ranges);
	return err;
}

/* A masked atomic whose masks change nothing is a plain one, which more adapters serve. */
static struct rdsx_transfer rdsx_atomic_transfer(int type, const struct rds_atomic_args *args)
{
	struct rdsx_transfer transfer = { .fenced = args->flags & RDS_RDMA_FENCE };

	rdsx_transfer_aim(&transfer, args->cookie, args->remote_addr);
	if (type == RDS_CMSG_ATOMIC_FADD || type == RDS_CMSG_MASKED_ATOMIC_FADD) {
		transfer.kind = RDSX_FETCH_ADD;
		transfer.compare_add = args->fadd.add;
		if (type == RDS_CMSG_MASKED_ATOMIC_FADD)
			transfer.compare_add_mask = args->m_fadd.nocarry_mask;
		transfer.masked = transfer.compare_add_mask;
	} else {
		bool masks = type == RDS_CMSG_MASKED_ATOMIC_CSWP;

		transfer.kind = RDSX_COMPARE_SWAP;
		transfer.compare_add = args->cswp.compare;
		transfer.swap = args->cswp.swap;
		transfer.compare_add_mask = masks ? args->m_cswp.compare_mask : U64_MAX;
		transfer.swap_mask = masks ? args->m_cswp.swap_mask : U64_MAX;
		transfer.masked = (transfer.compare_add_mask & transfer.swap_mask) != U64_MAX;
	}
	return transfer;
}

static int rdsx_cmsgs_add_atomic(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs)
{
	struct rdsx_op *op = &cmsgs->req->ops[cmsgs->req->nr_ops];
	const struct rds_atomic_args *args = cmsgs->atomic;
	struct rds_iovec result = { args->local_addr, sizeof(u64) };

	op->transfer = rdsx_atomic_transfer(cmsgs->atomic_type, args);
	if (!(op->transfer.masked ? cmsgs->limits.masked_atomics : cmsgs->limits.atomics))
		return -EOPNOTSUPP;
	if (!IS_ALIGNED(result.addr, sizeof(u64)) || rdsx_range_wraps(&result))
		return -EFAULT;
	return rdsx_tx_req_add_op(rs, cmsgs, &result, 1, args->flags, args->user_token);
}

/* Allocates an empty cmsgs->req, unless there is one. Under the socket's mutex; sleeps. */
int rdsx_cmsgs_need_req(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs)
{
	if (!cmsgs->req)
		cmsgs->req = rdsx_tx_req_alloc(&rdsx_sock_flow(rs, rs->conn)->pool);
	return cmsgs->req ? 0 : -ENOMEM;
}

static int rdsx_cmsgs_make_req(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
			       struct rdsx_envelope *envelope)
{
	bool notify = cmsgs->async && (cmsgs->async->flags & RDSX_SEND_NOTIFY_ME);
	bool silent = !envelope->len && !notify;
	struct rdsx_tx_req *req;
	int err = 0;

	if (!cmsgs->rdma && !cmsgs->atomic && !notify)
		return 0;

	if (rdsx_cmsgs_need_req(rs, cmsgs))
		return -ENOMEM;
	req = cmsgs->req;

	if (cmsgs->rdma) {
		err = rdsx_cmsgs_add_rdma(rs, cmsgs);
		silent &= !!(cmsgs->rdma->flags & RDS_RDMA_SILENT);
		rdsx_envelope_name_region(envelope, cmsgs->rdma->cookie);
	}
	if (cmsgs->atomic) {
		err = err ?: rdsx_cmsgs_add_atomic(rs, cmsgs);
		silent &= !!(cmsgs->atomic->flags & RDS_RDMA_SILENT);
	}
	if (notify && !err) {
		req->sent = rdsx_notifier_create(rs, cmsgs->async->user_token, true);
		err = req->sent ? 0 : -ENOMEM;
	}
	if (silent)
		envelope->options = RDSX_ENVELOPE_SILENT;
	req->issued = !req->nr_ops;
	return err;
}

static int rdsx_cmsgs_add_cookie(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
				 struct rdsx_envelope *envelope)
{
	int err;

	if (cmsgs->dest)
		return rdsx_sock_pass_cookie(rs, rs->conn, *cmsgs->dest, envelope);
	if (!cmsgs->map)
		return 0;

	err = rdsx_sock_map(rs, rs->conn, &(struct rdsx_map_args){
				*cmsgs->map, cmsgs->access, .port = envelope->to_port
			    }, &envelope->cookie);
	cmsgs->mapped = err ? 0 : envelope->cookie;
	envelope->options = RDSX_ENVELOPE_COOKIE;
	if (cmsgs->map->flags & RDS_RDMA_USE_ONCE)
		envelope->options |= RDSX_ENVELOPE_USE_ONCE;
	return err;
}

/*
 * Pins and registers the memory that @cmsgs name, for a send on rs->conn. Under the socket's
 * mutex; sleeps. Whatever it returns, call rdsx_cmsgs_finish().
 */
int rdsx_cmsgs_prepare(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
		       struct rdsx_envelope *envelope)
{
	int err = cmsgs->rdma || cmsgs->atomic ? rdsx_sock_limits(rs, rs->conn, &cmsgs->limits) : 0;

	return err ?: rdsx_cmsgs_make_req(rs, cmsgs, envelope) ?:
	       rdsx_cmsgs_add_cookie(rs, cmsgs, envelope);
}

/* For a tx_req that no flow has seen. */
static void rdsx_tx_req_discard(struct rdsx_tx_req *req)
{
	struct rdsx_op *op;

	for (op = req->ops; op < req->ops + req->nr_ops; op++) {
		rdsx_pin_destroy(op->transfer.pin, op->transfer.state != RDSX_TRANSFER_NEW);
		if (op->notifier)
			op->notifier->free(op->notifier);
	}
	if (req->umem)
		rdsx_umem_destroy(req->umem);
	if (req->sent)
		req->sent->free(req->sent);
	if (req->returned)
		req->returned->free(req->returned);
	kfree(req);
}

/*
 * Lets go of what rdsx_cmsgs_prepare() took, and undoes it unless the message was @sent. Under the
 * socket's mutex; sleeps.
 */
void rdsx_cmsgs_finish(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs, bool sent)
{
	if (cmsgs->req)
		rdsx_tx_req_discard(cmsgs->req);
	if (cmsgs->cookie && sent)
		rdsx_notifier_deliver_now(&cmsgs->cookie, RDS_RDMA_SUCCESS);
	else if (cmsgs->cookie)
		cmsgs->cookie->free(cmsgs->cookie);
	if (cmsgs->mapped && !sent)
		rdsx_region_free(&rs->regions.owner, cmsgs->mapped);
}
