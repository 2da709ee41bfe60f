/* SPDX-License-Identifier: GPL-2.0-only */
/* A link made of an rdma_cm id and a reliable queue pair. Private to link/. */
#ifndef _RDSX_QP_H
#define _RDSX_QP_H

#include <linux/types.h>

#include "device/verbs.h"
#include "link/copybuf.h"
#include "link/link.h"

/* Work requests behind one doorbell. */
#define RDSX_CHAIN_MAX		8

/* The largest path MTU that fits an Ethernet frame of 1500 bytes. */
#define RDSX_SAFE_MTU		IB_MTU_1024

/* Receive buffers that go straight back to the ring, without a visit to the pool. */
#define RDSX_SPARE_MAX		16

/* The most READs in flight, each way. */
#define RDSX_MAX_READ_DEPTH	64

/* The most work requests in one chain of RDMA, their gather entries, and about their bytes. */
#define RDSX_RDMA_CTX_WRS	4
#define RDSX_RDMA_CTX_SGES	16
#define RDSX_RDMA_CTX_BYTES	SZ_256K

/* Entries of the send queue that RDMA leaves to frames. */
#define RDSX_FRAME_RESERVE	16

/**
 * struct rdsx_rdma_ctx - one posted chain of work requests
 * @cqe: of the last
 * @node: among the free ones
 * @transfer: what it is part of; NULL while it is free
 * @bytes: what it moves
 * @wrs: the entries of the send queue that it takes
 * @sink: the index of its sink, or -1
 */
struct rdsx_rdma_ctx {
	struct ib_cqe cqe;
	struct llist_node node;
	struct rdsx_transfer *transfer;
	u32 bytes;
	u16 wrs;
	s16 sink;
};

/**
 * struct rdsx_sinks - the MRs that the READs of an iWARP link land in
 * @qp: the link
 * @pages: the size of each
 * @count: how many there are. Only @resize changes it
 * @needed: a READ has needed more than the least number since the last trim
 * @taken: a bit for each that is in use, or does not exist
 * @resize: makes and frees them
 * @mrs: the sinks
 */
struct rdsx_sinks {
	struct rdsx_qp *qp;
	u32 pages;
	u32 count;
	bool needed;
	DECLARE_BITMAP(taken, RDSX_MAX_READ_DEPTH);
	struct work_struct resize;
	struct ib_mr *mrs[RDSX_MAX_READ_DEPTH];
};

/* Work requests and their bytes, counted from the start of a link. Both wrap. */
struct rdsx_rdma_count {
	u32 wrs;
	u32 bytes;
};

/**
 * struct rdsx_transfers - RDMA that the adapter has
 * @ctxs: one for each entry of the send queue that RDMA may take
 * @free: those that are not posted. The sender takes them, and the poller adds them
 * @posted: by the sender
 * @completed: by the poller
 * @sinks: on iWARP; else NULL
 * @failed: a context has completed with an error
 * @next_is_refused: a SEND was given the error of the next context that fails
 * @posting: the transfer that is partly posted
 * @write_sges: gather entries in a WRITE
 * @read_sges: scatter entries in a READ
 * @sure_read_len: the longest READ whose own completion can be believed
 * @rdma: scratch READ or WRITE work requests, for the chain being built
 * @atomic: scratch atomic work request
 * @sink: scratch REG_MR work request, for the sink of an iWARP READ
 * @sges: scratch scatter/gather entries for @rdma and @atomic
 */
struct rdsx_transfers {
	struct rdsx_rdma_ctx *ctxs;
	struct llist_head free;
	struct rdsx_rdma_count posted;
	struct rdsx_rdma_count completed;
	struct rdsx_sinks *sinks;
	bool failed;
	bool next_is_refused;
	struct rdsx_transfer *posting;
	u32 write_sges;
	u32 read_sges;
	u32 sure_read_len;
	struct ib_rdma_wr rdma[RDSX_RDMA_CTX_WRS];
	struct ib_atomic_wr atomic;
	struct ib_reg_wr sink;
	struct ib_sge sges[RDSX_RDMA_CTX_WRS * RDSX_RDMA_CTX_SGES];
};

/* @frame is the low half of a frame's number, and @bytes counts all frames up to it. */
struct rdsx_send_slot {
	struct ib_cqe cqe;
	u32 frame;
	u32 bytes;
};

/**
 * struct rdsx_send_ring - frames that the adapter has or is about to get
 * @slots: one for each, by frame number
 * @depth: how many may be out; a power of two
 * @max_spans: gather entries in a frame
 * @max_inline: the longest frame that the adapter takes inside its work request
 * @bytes: of all frames so far. It wraps
 * @signalled_bytes: @bytes at the last signalled frame
 * @retired_bytes: and at the last that has retired. The poller writes it
 * @unsignalled_copied: what frames have taken of @copybuf since the last signalled one
 * @copybuf: the room for copied bytes
 * @grow: adds segments to it
 * @segments_wanted: how many
 * @chained: frames in @wrs that are not posted yet
 * @wrs: their work requests
 * @sges: the gather lists of @wrs
 */
struct rdsx_send_ring {
	struct rdsx_send_slot *slots;
	u32 depth;
	u8 max_spans;
	u32 max_inline;
	u32 bytes;
	u32 signalled_bytes;
	u32 retired_bytes;
	u32 unsignalled_copied;
	struct rdsx_copybuf copybuf;
	struct work_struct grow;
	u32 segments_wanted;
	u32 chained;
	struct ib_send_wr wrs[RDSX_CHAIN_MAX];
	struct ib_sge sges[RDSX_CHAIN_MAX][RDSX_FRAME_MAX_SPANS];
};

/**
 * struct rdsx_recv_ring - posted receives, which complete in order
 * @cqe: shared by all of them
 * @bufs: a circle, of which link.receives are posted
 * @mask: its size, less one
 * @oldest: the next to complete
 * @broken: a receive has failed, so later completions are not to be trusted
 * @max_sges: scatter entries in a receive
 * @size: the size of buffer that @replenish must find
 * @no_large: it has found no large ones since the last trim
 * @pool: where buffers come from
 * @nr_spare: entries of @spare
 * @spare: completed buffers that nobody borrowed
 * @replenish: finds memory when the poller could not
 * @wrs: scratch work requests for a refill
 * @sges: the scatter lists of @wrs
 *
 * The poller owns all of it.
 */
struct rdsx_recv_ring {
	struct ib_cqe cqe;
	struct rdsx_recv_buf **bufs;
	u32 mask;
	u32 oldest;
	bool broken;
	u32 max_sges;
	u32 size;
	bool no_large;
	struct rdsx_recv_pool *pool;
	u32 nr_spare;
	struct rdsx_recv_buf *spare[RDSX_SPARE_MAX];
	struct work_struct replenish;
	struct ib_recv_wr wrs[RDSX_CHAIN_MAX];
	struct ib_sge sges[RDSX_CHAIN_MAX][RDSX_BUF_PIECES];
};

/**
 * struct rdsx_qp - a link made of an rdma_cm id and an RC queue pair
 * @link: the part that its owner sees
 * @rcu: pollers find @cq under RCU
 * @id: the rdma_cm id
 * @user: its claim on the adapter
 * @port: its claim on the adapter's port
 * @ib_qp: NULL until made
 * @cq: for both queues
 * @iwarp: the port is an iWARP one
 * @incoming: the peer asked for it
 * @rdma: if @incoming, the rdma_net whose listener got the request
 * @quiesce: waits until the listeners of @rdma have finished handing over requests
 * @answered: we have accepted
 * @started: @cq has been started
 * @must_listen: it has accepted on iWARP, and may send nothing before it has received
 * @refused_key: the adapter has refused a key or range that the peer named
 * @lost_completions: the CQ may not have shown all that the adapter did
 * @undestroyed: in the list of closed links whose QP the adapter has yet to destroy
 * @send_entries: of the send queue, which frames and RDMA share
 * @read_depth: READs in flight, each way
 * @path: its entry in the path cache, if we connect over InfiniBand
 * @request: the private data of our connect request
 * @connect: makes the QP of an outgoing link, and connects
 * @dialler: on iWARP, the thread that connects
 * @dialled_at: when it was started
 * @replied: the connect has had an outcome, even if the link failed before
 * @send: the send ring
 * @recv: the receive ring
 * @transfers: its RDMA
 */
struct rdsx_qp {
	struct rdsx_link link;
	struct rcu_head rcu;
	struct rdma_cm_id *id;
	struct rdsx_device_user user;
	struct rdsx_port_user port;
	struct ib_qp *ib_qp;
	struct rdsx_cq cq;
	bool iwarp;
	bool incoming;
	struct rdsx_rdma_net *rdma;
	void (*quiesce)(struct rdsx_rdma_net *rdma);
	bool answered;
	bool started;
	bool must_listen;
	bool refused_key;
	bool lost_completions;
	struct list_head undestroyed;
	u32 send_entries;
	u8 read_depth;
	struct rdsx_path_user path;
	struct rdsx_cm_data request;
	struct work_struct connect;
	struct task_struct *dialler;
	unsigned long dialled_at;
	struct completion replied;
	struct rdsx_send_ring send;
	struct rdsx_recv_ring recv;
	struct rdsx_transfers transfers;
};

static inline struct rdsx_qp *rdsx_qp_of(struct rdsx_link *link)
{
	return container_of(link, struct rdsx_qp, link);
}

/* For the handler of a completion. */
static inline struct rdsx_qp *rdsx_qp_of_cq(struct ib_cq *ib_cq)
{
	return container_of(ib_cq->cq_context, struct rdsx_qp, cq);
}

/* The entries of the send queue that frames have. For the link's owner. */
static inline u32 rdsx_qp_frames_out(const struct rdsx_qp *qp)
{
	/* Pairs with rdsx_send_done(). */
	return qp->link.frames - smp_load_acquire(&qp->link.retired);
}

/* And those that RDMA has. */
static inline u32 rdsx_qp_rdma_out(const struct rdsx_qp *qp)
{
	/* Pairs with rdsx_rdma_ctx_done(). */
	return qp->transfers.posted.wrs - smp_load_acquire(&qp->transfers.completed.wrs);
}

/* For the poller, once the READ that had the sink @index has ended. */
static inline void rdsx_sink_put(struct rdsx_sinks *sinks, int index)
{
	clear_bit_unlock(index, sinks->taken);
}

static inline u16 rdsx_cm_port(const struct in6_addr *ip)
{
	return ipv6_addr_v4mapped(ip) ? 18634 : 16385;
}

/* qp.c */
struct rdsx_qp *rdsx_qp_alloc(const struct rdsx_link_ops *ops);
void rdsx_qp_report(struct rdsx_link *link, struct rdsx_link_report *report);
void rdsx_qp_start(struct rdsx_link *link);
void rdsx_qp_trim(struct rdsx_link *link);
void rdsx_qp_poll_soon(struct rdsx_link *link);
void rdsx_qp_poll_now(struct rdsx_link *link);
int rdsx_qp_attach(struct rdsx_qp *qp);
int rdsx_qp_create(struct rdsx_qp *qp, const struct rdsx_cm_data *ours);
u32 rdsx_qp_free(struct rdsx_qp *qp);

/* connect.c */
struct rdsx_link *rdsx_qp_connect(struct net *net, const struct rdsx_conn_name *name,
				  const struct rdsx_cm_data *request,
				  const struct rdsx_link_upcalls *upcalls, void *owner);
struct rdsx_qp *rdsx_qp_from_request(struct rdma_cm_id *id, const struct rdma_conn_param *param);
void rdsx_cm_reject(struct rdma_cm_id *id, enum rdsx_cm_answer answer);

/* route.c */
enum rdsx_failure rdsx_route_resolve(struct rdsx_qp *qp);
bool rdsx_route_ready(struct rdsx_qp *qp);
void rdsx_route_answered(struct rdsx_qp *qp, int reason);
void rdsx_route_release(struct rdsx_qp *qp);
bool rdsx_route_fits(struct rdsx_qp *qp, bool small_packets);
void rdsx_route_learn(struct rdsx_qp *qp, const struct rdsx_conn_name *name);

/* send_ring.c */
int rdsx_send_ring_init(struct rdsx_qp *qp);
void rdsx_send_ring_stop(struct rdsx_qp *qp);
void rdsx_send_ring_free(struct rdsx_qp *qp);
bool rdsx_send_ring_open_frame(struct rdsx_link *link, struct rdsx_frame *frame);
void rdsx_send_ring_add_frame(struct rdsx_link *link, const struct rdsx_frame *frame);
void rdsx_send_ring_post(struct rdsx_link *link, bool signal);

/* transfer.c */
int rdsx_transfers_init(struct rdsx_qp *qp, u32 send_sges);
void rdsx_transfers_await_status(struct rdsx_qp *qp);
void rdsx_transfers_free(struct rdsx_qp *qp, bool fenced);
void rdsx_transfers_post(struct rdsx_link *link, struct rdsx_transfer *transfer);

/* sink.c */
int rdsx_sinks_init(struct rdsx_qp *qp);
int rdsx_sink_get(struct rdsx_sinks *sinks);
void rdsx_sinks_trim(struct rdsx_sinks *sinks);
void rdsx_sinks_free(struct rdsx_sinks *sinks, unsigned long *stuck);

/* recv_ring.c */
int rdsx_recv_ring_init(struct rdsx_qp *qp);
void rdsx_recv_ring_free(struct rdsx_qp *qp);
void rdsx_recv_ring_refill(struct rdsx_link *link, u32 count, u32 size);
void rdsx_recv_ring_trim(struct rdsx_qp *qp);

#endif
