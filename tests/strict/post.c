// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checking work requests. rxe or siw gets a copy of each, with pointers in place
 * of DMA addresses. A chain goes one request at a time, so it can fail part way.
 */
#include "shadow.h"

bool rdsx_strict_refuse_remote_atomic;

union rdsx_any_wr {
	struct ib_send_wr wr;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_reg_wr reg;
};

/* @access is what the adapter needs to write there, or 0 if it reads. */
static int rdsx_check_sge(struct rdsx_slot *slot, struct ib_sge *sge, int access)
{
	const struct rdsx_shadow_qp *qp = slot->queue->qp;
	struct rdsx_mapping *mapping;

	/* To InfiniBand hardware, 0 means 2 GiB. */
	if (!sge->length)
		return rdsx_violation(wild_address, "an empty entry");
	if (sge->lkey != qp->device->pd->local_dma_lkey)
		return rdsx_mr_check_sge(slot, sge, access);
	if (access & IB_ACCESS_REMOTE_WRITE)
		return rdsx_violation(sink_rights, "an iWARP READ needs an MR to land in");

	mapping = rdsx_mapping_reach(qp->shadow.pd, &sge->addr, sge->length);
	if (!mapping)
		return rdsx_violation(wild_address, "%u bytes at %#llx are not mapped",
				      sge->length, sge->addr);
	if (mapping->dir == (access ? DMA_TO_DEVICE : DMA_FROM_DEVICE))
		return rdsx_violation(wrong_direction, "mapped for direction %d", mapping->dir);
	mapping->request = (struct rdsx_use){ qp->shadow.key, slot->serial };
	return 0;
}

/* Leaves the list for the adapter in the QP's scratch. */
static int rdsx_check_sges(struct rdsx_slot *slot, const struct ib_sge *list, u32 count, u32 most,
			   int access)
{
	struct ib_sge *sges = slot->queue->qp->sges;
	int err = 0;
	u32 i;

	if (count > min(most, slot->queue->max_sges))
		return rdsx_violation(over_limit, "a request with %u entries", count);
	for (i = 0; i < count && !err; i++) {
		sges[i] = list[i];
		err = rdsx_check_sge(slot, &sges[i], access);
	}
	return err;
}

static int rdsx_check_inline(const struct rdsx_shadow_qp *qp, const struct ib_send_wr *wr)
{
	u64 len = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++) {
		if (rdsx_is_dma_address(wr->sg_list[i].addr))
			return rdsx_violation(bad_inline, "a DMA address is taken for a pointer");
		len += wr->sg_list[i].length;
	}
	if (len > qp->max_inline)
		return rdsx_violation(bad_inline, "%llu bytes, of %u granted", len, qp->max_inline);
	return 0;
}

/* For a request that goes on the wire. */
static int rdsx_check_data(struct rdsx_slot *slot, struct ib_send_wr *copy, u32 most, int access)
{
	struct rdsx_shadow_qp *qp = slot->queue->qp;
	const struct ib_sge *list = copy->sg_list;

	if (qp->must_listen)
		return rdsx_violation(acceptor_first, "opcode %d before a receive", copy->opcode);
	if (copy->send_flags & IB_SEND_INLINE)
		return rdsx_check_inline(qp, copy);
	copy->sg_list = qp->sges;
	return rdsx_check_sges(slot, list, copy->num_sge, most, access);
}

static u32 rdsx_wr_len(const struct ib_send_wr *wr)
{
	u32 len = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++)
		len += wr->sg_list[i].length;
	return len;
}

/* A responder may run a WRITE or an atomic before an earlier READ has read its data. */
static int rdsx_check_order(const struct rdsx_slot *slot, const struct ib_send_wr *wr, u32 rkey,
			    u64 remote_addr)
{
	const struct rdsx_slot *earlier;

	if (!wr->num_sge || (wr->send_flags & IB_SEND_FENCE))
		return 0;
	list_for_each_entry(earlier, &slot->queue->pending, node) {
		if (earlier->reads && earlier->rkey == rkey &&
		    earlier->remote_addr < remote_addr + rdsx_wr_len(wr) &&
		    remote_addr < earlier->remote_addr + earlier->len)
			return rdsx_violation(overtakes_read, "opcode %d has no fence", wr->opcode);
	}
	return 0;
}

static int rdsx_check_read(struct rdsx_slot *slot, struct ib_send_wr *copy)
{
	const struct rdsx_device *device = slot->queue->qp->device;
	int access = IB_ACCESS_LOCAL_WRITE;

	slot->reads = true;
	slot->rkey = rdma_wr(copy)->rkey;
	slot->remote_addr = rdma_wr(copy)->remote_addr;
	slot->len = rdsx_wr_len(copy);
	if (rdsx_strict_is_iwarp(device))
		access |= IB_ACCESS_REMOTE_WRITE;
	return rdsx_check_data(slot, copy, device->attr.max_sge_rd, access);
}

static int rdsx_check_send(struct rdsx_slot *slot, const struct ib_send_wr *wr,
			   union rdsx_any_wr *copy)
{
	const struct rdsx_device *device = slot->queue->qp->device;

	if (device->profile->refused & BIT_ULL(wr->opcode))
		return rdsx_violation(refused_opcode, "%s has no opcode %d", device->profile->name,
				      wr->opcode);

	switch (wr->opcode) {
	case IB_WR_SEND:
		if (device->profile->no_solicited && (wr->send_flags & IB_SEND_SOLICITED))
			return rdsx_violation(solicited, "%s fails to poll it",
					      device->profile->name);
		copy->wr = *wr;
		return rdsx_check_data(slot, &copy->wr, U32_MAX, 0);
	case IB_WR_RDMA_WRITE:
		copy->rdma = *rdma_wr(wr);
		return rdsx_check_order(slot, wr, copy->rdma.rkey, copy->rdma.remote_addr) ?:
		       rdsx_check_data(slot, &copy->wr, U32_MAX, 0);
	case IB_WR_RDMA_READ:
		copy->rdma = *rdma_wr(wr);
		return rdsx_check_read(slot, &copy->wr);
	case IB_WR_RDMA_READ_WITH_INV:
		if (!rdsx_strict_is_iwarp(device))
			break;
		copy->rdma = *rdma_wr(wr);
		return rdsx_check_read(slot, &copy->wr) ?:
		       rdsx_mr_check_invalidate(slot, wr->ex.invalidate_rkey);
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		if (device->attr.atomic_cap == IB_ATOMIC_NONE)
			break;
		copy->atomic = *atomic_wr(wr);
		return rdsx_check_order(slot, wr, copy->atomic.rkey, copy->atomic.remote_addr) ?:
		       rdsx_check_data(slot, &copy->wr, 1, IB_ACCESS_LOCAL_WRITE);
	case IB_WR_REG_MR:
		copy->reg = *reg_wr(wr);
		if (device->profile->no_remote_atomic)
			copy->reg.access &= ~IB_ACCESS_REMOTE_ATOMIC;
		if ((copy->reg.access & IB_ACCESS_REMOTE_ATOMIC) &&
		    READ_ONCE(rdsx_strict_refuse_remote_atomic))
			return -EINVAL;
		return rdsx_mr_check_register(slot, &copy->reg);
	case IB_WR_LOCAL_INV:
		copy->wr = *wr;
		return rdsx_mr_check_invalidate(slot, wr->ex.invalidate_rkey);
	default:
		break;
	}
	return rdsx_violation(refused_opcode, "opcode %d is not served here", wr->opcode);
}

static int rdsx_post_one_send(struct rdsx_shadow_qp *qp, struct ib_qp *ib_qp,
			      const struct ib_send_wr *wr)
{
	union rdsx_any_wr copy;
	struct rdsx_slot *slot;
	int err;

	spin_lock(&rdsx_strict_lock);
	slot = rdsx_slot_open(&qp->send, wr->wr_cqe, wr->send_flags & IB_SEND_SIGNALED);
	err = slot ? rdsx_check_send(slot, wr, &copy) : -ENOMEM;
	if (!err)
		rdsx_slot_commit(slot);
	spin_unlock(&rdsx_strict_lock);
	if (err)
		return err;

	copy.wr.next = NULL;
	copy.wr.wr_cqe = &slot->cqe;
	err = ib_post_send(ib_qp, &copy.wr, NULL);
	if (err)
		rdsx_slot_withdraw(slot);
	return err;
}

static int rdsx_post_one_recv(struct rdsx_shadow_qp *qp, struct ib_qp *ib_qp,
			      const struct ib_recv_wr *wr)
{
	struct ib_recv_wr copy = { .sg_list = qp->sges, .num_sge = wr->num_sge };
	struct rdsx_slot *slot;
	int err;

	spin_lock(&rdsx_strict_lock);
	slot = rdsx_slot_open(&qp->recv, wr->wr_cqe, true);
	err = slot ? rdsx_check_sges(slot, wr->sg_list, wr->num_sge, U32_MAX,
				     IB_ACCESS_LOCAL_WRITE) : -ENOMEM;
	if (!err)
		rdsx_slot_commit(slot);
	spin_unlock(&rdsx_strict_lock);
	if (err)
		return err;

	copy.wr_cqe = &slot->cqe;
	err = ib_post_recv(ib_qp, &copy, NULL);
	if (err)
		rdsx_slot_withdraw(slot);
	return err;
}

static struct rdsx_shadow_qp *rdsx_find_qp(const struct ib_qp *ib_qp)
{
	struct rdsx_shadow_qp *qp;

	spin_lock_bh(&rdsx_strict_lock);
	qp = rdsx_shadow_qp(ib_qp);
	spin_unlock_bh(&rdsx_strict_lock);
	return qp;
}

int rdsx_strict_post_send(struct ib_qp *ib_qp, const struct ib_send_wr *wr)
{
	struct rdsx_shadow_qp *qp = rdsx_find_qp(ib_qp);
	int err;

	spin_lock_bh(&qp->post_lock);
	err = rdsx_post_one_send(qp, ib_qp, wr);
	while (!err && (wr = wr->next))
		err = rdsx_verbs_try(rdsx_post_one_send(qp, ib_qp, wr));
	spin_unlock_bh(&qp->post_lock);
	return err;
}

int rdsx_strict_post_recv(struct ib_qp *ib_qp, const struct ib_recv_wr *wr)
{
	struct rdsx_shadow_qp *qp = rdsx_find_qp(ib_qp);
	int err;

	if (!wr)
		return READ_ONCE(rdsx_strict_fatal) ? -EIO : 0;
	spin_lock_bh(&qp->post_lock);
	err = rdsx_post_one_recv(qp, ib_qp, wr);
	while (!err && (wr = wr->next))
		err = rdsx_verbs_try(rdsx_post_one_recv(qp, ib_qp, wr));
	spin_unlock_bh(&qp->post_lock);
	return err;
}
