/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A link is one attempt of a conn to reach its peer: a reliable, ordered pipe
 * for frames. This is all that a conn knows of it, so a test can stand in for
 * the adapter.
 *
 * A link keeps its own state, @established and @failure, and only tells its
 * owner that something changed. An old link's event can therefore never be
 * taken for a new one's.
 */
#ifndef _RDSX_LINK_H
#define _RDSX_LINK_H

#include <linux/rcupdate.h>

#include "link/frame.h"
#include "link/cm_data.h"
#include "link/rails.h"
#include "mr/mr.h"
#include "mr/transfer.h"

/* Receives, each for the largest frame, that are posted before a link connects or accepts. */
#define RDSX_FIRST_RECEIVES	8

/* The most completions that the poller takes before it ends a batch. */
#define RDSX_POLL_BUDGET	64

/* The window of a link whose bulk traffic shares it with requests that wait for an answer. */
#define RDSX_SHARED_WINDOW	SZ_512K

/* What a link can do, and how its fabric differs from InfiniBand. iWARP has the first four. */
enum rdsx_link_cap {
	/* A frame that finds no receive posted ends the link. */
	RDSX_LINK_NEEDS_CREDITS		= BIT(0),
	/* A WRITE completes when it has left, so only the peer's ack shows that it landed. */
	RDSX_LINK_EARLY_COMPLETION	= BIT(1),
	/* The refusal of a request may end earlier ones, and may not be reported as such. */
	RDSX_LINK_VAGUE_ERRORS		= BIT(2),
	/* An attempt cannot be cancelled: closing it waits for the peer or the driver. */
	RDSX_LINK_NO_CANCEL		= BIT(3),
	/* Only siw: a READ goes on after its key has died, so the MR queue asks for acks. */
	RDSX_LINK_READS_OUTLAST_KEYS	= BIT(4),
	/* Its adapter posts atomics, and masked ones. */
	RDSX_LINK_ATOMICS		= BIT(5),
	RDSX_LINK_MASKED_ATOMICS	= BIT(6),
	/* However it ends, closing it gives RDSX_LINK_LOST_FRAMES. */
	RDSX_LINK_LOSES_FRAMES		= BIT(7),
};

/* What closing a link has shown. */
enum rdsx_link_epilogue {
	/* The adapter refused a key or range that the peer named. */
	RDSX_LINK_REFUSED_KEY		= BIT(0),
	/* The adapter may have taken frames that were not passed up. */
	RDSX_LINK_LOST_FRAMES		= BIT(1),
};

/* Why a link ended. */
enum rdsx_failure {
	RDSX_FAIL_NONE,
	RDSX_FAIL_UNREACHABLE,
	RDSX_FAIL_REJECTED,
	RDSX_FAIL_TIMEOUT,
	RDSX_FAIL_SILENT,
	RDSX_FAIL_DISCONNECTED,
	RDSX_FAIL_QP_ERROR,
	RDSX_FAIL_DEVICE_GONE,
	RDSX_FAIL_ADDRESS_CHANGED,
	RDSX_FAIL_PORT_DOWN,
	RDSX_FAIL_NO_PATH,
	RDSX_FAIL_PATH_CHANGED,
	RDSX_FAIL_NO_RESOURCES,
	RDSX_FAIL_BAD_FRAME,
	RDSX_FAIL_OVERRUN,
	RDSX_FAIL_REPLACED,
	RDSX_FAIL_RESET,
	RDSX_FAIL_CLOSED,
	RDSX_FAIL_IDLE,
	RDSX_FAIL_FENCED,
	RDSX_FAIL_ROUTE_DOWN,
	RDSX_FAIL_MOVED,
};

struct rdsx_link_report {
	struct rdsx_conn_name route;
	u8 local_gid[16];
	u8 peer_gid[16];
	u32 send_depth;
	u32 recv_depth;
	u32 send_sges;
	u32 region_pages;
	u32 vector;
	u8 service_level;
	u32 mtu;		/* of the path; 0 on iWARP */
	char device[64];
};

/* What a reject says of a request that had a token. The values are on the wire. */
enum rdsx_cm_answer {
	RDSX_ANSWER_NONE	= 0,
	RDSX_ANSWER_PROBE	= 2,	/* it was a probe, and the route works */
	RDSX_ANSWER_STRANGER	= 3,	/* this node did not give that token */
};

/* The answer for what &rdsx_rdma_upcalls.take_request has returned. */
static inline enum rdsx_cm_answer rdsx_cm_answer_of(int err)
{
	if (err == -EALREADY)
		return RDSX_ANSWER_PROBE;
	return err == -ENOKEY ? RDSX_ANSWER_STRANGER : RDSX_ANSWER_NONE;
}

struct rdsx_link;

/**
 * struct rdsx_link_upcalls - from a link to its owner, with no lock of the link held
 * @changed: the link has sent its request, was established or has failed. Any context, and under
 *	the locks of whoever fails the link
 * @received: a frame of @len bytes came. To keep @buf, call rdsx_recv_buf_lend()
 * @polled: a batch of completions is over. Returns true if the peer is sure to send more, and
 *	nothing needs the poller until the end of its burst
 *
 * The last two come from the link's poller: one thread at a time, with bottom
 * halves off, between &rdsx_link_ops.start and the end of &rdsx_link_ops.close.
 */
struct rdsx_link_upcalls {
	void (*changed)(struct rdsx_link *link);
	void (*received)(struct rdsx_link *link, struct rdsx_recv_buf *buf, u32 len);
	bool (*polled)(struct rdsx_link *link);
};

/**
 * struct rdsx_link_ops - what an owner can do with a link
 * @accept: answer the request that made this link. Sleeps
 * @start: start the poller of an established link, and run it once
 * @close: end the link, rejecting it if it was not accepted, and free it. The
 *	frames that had come are still passed up. Afterwards there are no upcalls
 *	and the adapter touches none of the owner's buffers. Sleeps, and returns bits
 *	of enum rdsx_link_epilogue
 * @trim: give back idle memory
 * @report: describe an established link
 * @poll_soon: run the poller, whether or not anything completed
 * @poll_now: run it in the caller's context, unless it is running. Needs only RCU,
 *	from before the owner began to close the link
 * @refill: have @count receives of @size bytes posted, as far as memory allows.
 *	The poller runs again when there is more. If @size is above @max_frame they
 *	may have only that. Poller only
 * @open_frame: start a frame; false if the ring is full until a completion
 * @add_frame: queue the frame, which takes the number ++@frames
 * @post: hand the queued frames to the adapter. With @signal the poller will
 *	run when they have retired
 * @transfer: post as much of a transfer as there is room for. Call again, when
 *	the poller has run, until it is no longer POSTING. No frame may be queued
 *
 * The owner serialises the last four, which do not sleep. An operation that
 * goes wrong fails the link, and what was queued on it is lost.
 */
struct rdsx_link_ops {
	void (*accept)(struct rdsx_link *link, const struct rdsx_cm_data *answer);
	void (*start)(struct rdsx_link *link);
	u32 (*close)(struct rdsx_link *link);
	void (*trim)(struct rdsx_link *link);
	void (*report)(struct rdsx_link *link, struct rdsx_link_report *report);
	void (*poll_soon)(struct rdsx_link *link);
	void (*poll_now)(struct rdsx_link *link);
	void (*refill)(struct rdsx_link *link, u32 count, u32 size);
	bool (*open_frame)(struct rdsx_link *link, struct rdsx_frame *frame);
	void (*add_frame)(struct rdsx_link *link, const struct rdsx_frame *frame);
	void (*post)(struct rdsx_link *link, bool signal);
	void (*transfer)(struct rdsx_link *link, struct rdsx_transfer *transfer);
};

/**
 * struct rdsx_link - one connection attempt, as its owner sees it
 * @ops: its methods
 * @upcalls: its owner's; NULL before it has one
 * @owner: for the upcalls
 * @route: the addresses that it runs between, which need not be those of its conn
 * @conn_peer: the address by which its conn knows the peer. The owner sets it before closing
 * @failure: the first thing that went wrong
 * @established: frames can flow. Set, with release, after @cm_data
 * @asked: address and route are resolved, and our connect request is being sent
 * @from_in_tree: an in-tree peer asked for it. Set by whoever takes the request
 * @answer: the enum rdsx_cm_answer in the peer's reject of our request. Set before @failure
 * @probed: the first frame has reached the peer's adapter, if @probe_len is set
 * @caps: bits of enum rdsx_link_cap; known once a request has been sent or received
 * @tag: of the cookies of its adapter. Valid from when it is established
 * @probe_len: if the path may lose long packets, how long a first frame finds that out; else 0
 * @max_frame: the longest frame that it can receive
 * @qp_began: when making the QP for our request began, in jiffies; else 0. The owner clears it
 * @device: its adapter, if it has one. Valid from when it is established
 * @mr_queue: for registering regions on this link, if it can
 * @cm_data: what the peer said in its request or accept
 * @max_receives: the depth of the receive queue
 * @receives: receives posted and not yet passed up. Poller only
 * @large_receives: how many of the last that were posted hold RDSX_LARGE_BUF_SIZE. Poller only
 * @window: the bytes that it may have in flight in frames, and again in RDMA. The owner sets it
 * @counters: of its namespace. The owner sets it before it starts the link
 * @frames: frames added so far
 * @awaited: the number of the last frame whose retirement will run the poller
 * @retired: the adapter is done with frames up to this number. The poller writes it
 */
struct rdsx_link {
	const struct rdsx_link_ops *ops;
	const struct rdsx_link_upcalls *upcalls;
	void *owner;
	struct rdsx_conn_name route;
	struct in6_addr conn_peer;
	enum rdsx_failure failure;
	bool established;
	bool asked;
	bool from_in_tree;
	u8 answer;
	bool probed;
	u8 caps;
	u8 tag;
	u16 probe_len;
	u32 max_frame;
	unsigned long qp_began;
	struct rdsx_device *device;
	struct rdsx_mr_queue *mr_queue;
	struct rdsx_cm_data cm_data;
	u32 max_receives;
	u32 receives;
	u32 large_receives;
	u32 window;
	struct rdsx_net_counters __percpu *counters;
	unsigned long frames;
	unsigned long awaited;
	unsigned long retired;
};

/**
 * struct rdsx_transport - where links come from
 * @connect: start a link by the route @name, owned from the outset. Fails with -ENOMEM, or with
 *	-ESHUTDOWN once the namespace has stopped using RDMA
 * @pool: the region pool of the adapter that serves @addr, or while that is down of one on another
 *	rail; referenced. Sets @via to an address on that adapter; without @via no other rail stands
 *	in. Fails with -ENODEV if there is none, and -EOPNOTSUPP if it cannot serve this namespace
 * @rails: replace @rails, which is zero or an earlier result, with the present rails of @own
 * @changes: goes up whenever an address may have left its adapter, or a port has gone up or down
 * @interfaces: how many network interfaces have an adapter
 *
 * The methods are for process context, and all but @rails sleep.
 */
struct rdsx_transport {
	struct rdsx_link *(*connect)(struct rdsx_transport *transport,
				     const struct rdsx_conn_name *name,
				     const struct rdsx_cm_data *request,
				     const struct rdsx_link_upcalls *upcalls, void *owner);
	struct rdsx_mr_pool *(*pool)(struct rdsx_transport *transport,
				     const struct rdsx_addr *addr, struct rdsx_addr *via);
	void (*rails)(struct rdsx_transport *transport, const struct in6_addr *own,
		      struct rdsx_rails *rails);
	atomic_t changes;
	u32 interfaces;
};

static inline bool rdsx_link_has(const struct rdsx_link *link, enum rdsx_link_cap cap)
{
	return READ_ONCE(link->caps) & cap;
}

static inline void rdsx_link_adopt(struct rdsx_link *link, const struct rdsx_link_upcalls *upcalls,
				   void *owner)
{
	link->owner = owner;
	/* Pairs with rdsx_link_changed(). */
	smp_store_release(&link->upcalls, upcalls);
}

static inline void rdsx_link_changed(struct rdsx_link *link)
{
	/* Pairs with rdsx_link_adopt(). */
	const struct rdsx_link_upcalls *upcalls = smp_load_acquire(&link->upcalls);

	if (upcalls)
		upcalls->changed(link);
}

static inline void rdsx_link_establish(struct rdsx_link *link)
{
	/* Pairs with rdsx_link_established(). */
	smp_store_release(&link->established, true);
	rdsx_link_changed(link);
}

static inline bool rdsx_link_established(const struct rdsx_link *link)
{
	/* Pairs with rdsx_link_establish(). */
	return smp_load_acquire(&link->established);
}

/* Any context, and any number of times: the first reason stands. */
static inline void rdsx_link_fail(struct rdsx_link *link, enum rdsx_failure why)
{
	if (cmpxchg(&link->failure, RDSX_FAIL_NONE, why) == RDSX_FAIL_NONE)
		rdsx_link_changed(link);
}

static inline enum rdsx_failure rdsx_link_failure(const struct rdsx_link *link)
{
	return READ_ONCE(link->failure);
}

static inline bool rdsx_link_retired(const struct rdsx_link *link, unsigned long frame)
{
	return (long)(READ_ONCE(link->retired) - frame) >= 0;
}

bool rdsx_link_outlives_close(const struct in6_addr *peer);

/* Whether a completion is on its way, which will run the poller. */
static inline bool rdsx_link_busy(const struct rdsx_link *link)
{
	return !rdsx_link_retired(link, link->awaited);
}

#endif
