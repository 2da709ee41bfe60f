/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A flow carries datagrams, and the RDMA between them, exactly once and in order over one link
 * after another. It has one sequence space in each direction.
 *
 * Three parties touch it:
 *  - the work item of its dialer (conn/dial.c), which alone makes and closes links;
 *  - the link's poller (rx.c), which owns struct rdsx_rx while there is a session;
 *  - senders (tx.c), under the flow's lock, which the other two take as well.
 */
#ifndef _RDSX_FLOW_FLOW_H
#define _RDSX_FLOW_FLOW_H

#include "events.h"
#include "flow/cork.h"
#include "flow/session.h"
#include "flow/set.h"
#include "flow/stats.h"
#include "flow/tx_msg.h"
#include "net.h"
#include "trim.h"

/* Where a message waits, in the order in which messages are numbered. */
enum rdsx_stage {
	RDSX_UNACKED,		/* begun on this link */
	RDSX_RESEND,		/* begun on an earlier link */
	RDSX_HELD,		/* its RDMA has begun, or that of an earlier one of its socket */
	RDSX_PARKED,		/* its port is congested */
	RDSX_QUEUED,		/* next to go, or behind those in its socket's bucket */
	RDSX_NR_STAGES
};

/* Held messages are counted by their slot modulo this, so that most sockets need not look. */
#define RDSX_HELD_CLASSES	16

struct rdsx_traffic {
	u64 messages;
	u64 bytes;
};

static inline void rdsx_traffic_add(struct rdsx_traffic *traffic, u32 len)
{
	traffic->messages++;
	traffic->bytes += len;
}

/**
 * struct rdsx_tx - the sending half, under the flow's lock
 * @messages: by stage
 * @buckets: one for each socket that has messages waiting for a turn, by port
 * @turns: the same buckets, in the order of their turns
 * @blocked: but for those whose first message waits for other RDMA
 * @spare_bucket: an unused one, or NULL
 * @reqs: tx_reqs with operations that have begun and are not over, in order
 * @issuing: the last of those, while it is only partly posted
 * @fetches: how many of those have a READ or an atomic
 * @held: how many messages are in RDSX_HELD, by the class of their slot
 * @notifiers: on their way to sockets
 * @dropped: messages that the send path has given up, for the next rdsx_queue_finish()
 * @nr_reqs: how many messages have a tx_req
 * @next_seq: the next number to give out
 * @acked: the peer's highest ack
 * @backlog: the bytes that held and queued messages, with those in buckets, will take in frames
 * @unacked: the memory that the unacknowledged ones hold
 * @overrun: bytes sent to congested ports since nothing was parked
 * @pongs: messages from port 0, which are pongs, revocations and requests for an ack
 * @bulk_slot: of the last large RDMA operation, or 0
 * @draining: an operation waits for those of other sockets, so no new one may begin
 * @peer_down: sockets have been told so, and their messages are deferred
 * @has_orphans: there may be messages of closed sockets
 * @progressed: a message has left the flow since the last link ended
 * @refusal_ambiguous: an operation that the peer may have refused was given up since its last HELLO
 * @flush_armed: the timer will end a batch
 * @sent: the datagrams that have been begun
 * @resends: how many datagrams were retransmitted
 * @round_trip: the last measured round-trip time
 */
struct rdsx_tx {
	struct list_head messages[RDSX_NR_STAGES];
	struct rb_root buckets;
	struct list_head turns;
	struct list_head blocked;
	struct rdsx_bucket *spare_bucket;
	struct list_head reqs;
	struct rdsx_tx_req *issuing;
	u32 fetches;
	u32 held[RDSX_HELD_CLASSES];
	struct list_head notifiers;
	struct list_head dropped;
	u32 nr_reqs;
	u64 next_seq;
	u64 acked;
	size_t backlog;
	size_t unacked;
	size_t overrun;
	u32 pongs;
	u8 bulk_slot;
	bool draining;
	bool peer_down;
	bool has_orphans;
	bool progressed;
	bool refusal_ambiguous;
	bool flush_armed;
	struct rdsx_traffic sent;
	u64 resends;
	ktime_t round_trip;
};

/* A position in the receive stream: the next sequence number expected, and the ack to send. */
struct rdsx_rx_mark {
	u64 next;
	u64 ack;
};

/* Acks and credits from one poll batch, which rdsx_rx_polled() applies under the flow's lock. */
struct rdsx_rx_summary {
	u64 ack;
	struct rdsx_credit_pair spent;
	struct rdsx_credit_pair granted;
	u32 frames;
	bool ack_now;
	bool starved;
	bool large;
	bool revocation;
};

/**
 * struct rdsx_rx - the receiving half. The poller owns it, or between sessions the work item
 * @seen: includes the messages in @batch
 * @kept: only what sockets have taken, which is all that may be acknowledged
 * @batch: whole datagrams for one port, delivered together
 * @batch_port: the destination port of @batch
 * @receiving: a message is partly received
 * @duplicate: the message being received has been delivered before
 * @legacy_flags: the header flags of the message being received
 * @got_hello: the peer's HELLO has come
 * @broken: a frame was refused, and all later ones are ignored
 * @peer_bulk: the peer's last frame said that a large RDMA operation may hold up the next
 * @hello_flags: what the peer must hear about earlier links
 * @stalled: a socket is full
 * @stalled_at: the laddr's count of resumes just before the stall
 * @envelope: of the message being received
 * @offset: how much of that message has come
 * @datagram: the rx_msg being filled; NULL if it is not to be delivered
 * @frame_time: when the present frame was looked at, if latency is traced
 * @window: receives to keep posted, besides those for control frames
 * @window_since: when that was last set, in jiffies
 * @window_used: the data frames that have come since, while it was deep
 * @deep_charge: what its receives count against the limit on deep windows
 * @source: what sockets are told with each delivery, and the used rx_msgs that they give back
 * @trim: the poller is asked to free those
 * @received: the datagrams that have come whole
 * @fence_seq: an ack of this number is awaited by the link's MR queue; 0 if none is
 * @revoked_at: when the last revocation came, in jiffies
 * @summary: of the present batch
 */
struct rdsx_rx {
	struct rdsx_rx_mark seen;
	struct rdsx_rx_mark kept;
	struct list_head batch;
	u16 batch_port;
	bool receiving;
	bool duplicate;
	u8 legacy_flags;
	bool got_hello;
	bool broken;
	bool peer_bulk;
	u32 hello_flags;
	bool stalled;
	int stalled_at;
	struct rdsx_envelope envelope;
	u32 offset;
	struct rdsx_rx_msg *datagram;
	ktime_t frame_time;
	u32 window;
	unsigned long window_since;
	u32 window_used;
	u32 deep_charge;
	struct rdsx_source source;
	bool trim;
	struct rdsx_traffic received;
	u64 fence_seq;
	unsigned long revoked_at;
	struct rdsx_rx_summary summary;
};

/**
 * struct rdsx_identity - whose sequence states the two ends of a flow hold; under the flow's lock
 * @incarnation: identifies our sequence state
 * @peer_known: @peer_incarnation and @peer_epoch are valid
 * @peer_incarnation: identifies the peer's sequence state; 0 for an in-tree peer
 * @peer_epoch: the peer's @epoch, as of its receive state for us
 * @epoch: how many peers our receive state has been begun for
 */
struct rdsx_identity {
	u64 incarnation;
	bool peer_known;
	u64 peer_incarnation;
	u32 peer_epoch;
	u32 epoch;
};

/**
 * struct rdsx_flow - one ordered stream of datagrams in each direction
 * @name: of its conn
 * @index: its place in @set
 * @laddr: its address, which its conn holds
 * @counters: of its namespace
 * @set: the flows of its conn
 * @work: the work item of its dialer
 * @link: the current link. The work item owns it; others may use it while the session is live
 * @proto: spoken on the last link that was established
 * @lock: guards the fields from here to @tx
 * @device: the adapter of @link while the session is live, else NULL; RCU for senders
 * @identity: the incarnations of both ends
 * @peer_map: the peer's congested ports; may be NULL while there are none. RCU for readers
 * @congested_words: how many words of @peer_map are not zero
 * @session: starts afresh with each link
 * @cork: sends data that has waited to share a frame
 * @tx: the sending half
 * @timer: ends batches, and sends acks and probes that nothing else has
 * @pool: buffers for its messages
 * @rx: the receiving half
 * @trim: enlisted while it has a session
 * @trim_traffic: rdsx_flow_traffic() at the last trim
 * @busy_trims: how many trims have found traffic
 * @stats: under @lock
 */
struct rdsx_flow {
	const struct rdsx_conn_name *name;
	u8 index;
	struct rdsx_laddr *laddr;
	struct rdsx_net_counters __percpu *counters;
	struct rdsx_flow_set *set;
	struct delayed_work *work;
	struct rdsx_link *link;
	const struct rdsx_proto *proto;

	spinlock_t lock; /* bottom halves off */
	struct rdsx_device *device;
	struct rdsx_identity identity;
	struct rdsx_port_map *peer_map;
	u32 congested_words;
	struct rdsx_session session;
	struct rdsx_cork cork;
	struct rdsx_tx tx;

	struct timer_list timer;
	struct rdsx_send_pool pool;
	struct rdsx_rx rx;
	struct rdsx_trim trim;
	u64 trim_traffic;
	u32 busy_trims;
	struct rdsx_flow_stats stats;
};

/* Has the dialer's work item look at the flow. Any context. */
static inline void rdsx_flow_kick(struct rdsx_flow *flow)
{
	mod_delayed_work(rdsx_wq, flow->work, 0);
}

/* Locks the flow that @slot has, of which @flow is the caller's guess, and returns it. */
static __always_inline struct rdsx_flow *rdsx_flow_lock_slot(struct rdsx_flow *flow, u8 slot)
{
	spin_lock_bh(&flow->lock);
	while (unlikely(READ_ONCE(flow->set->table[slot]) != flow->index)) {
		spin_unlock_bh(&flow->lock);
		flow = rdsx_set_flow(flow->set, slot);
		spin_lock_bh(&flow->lock);
	}
	return flow;
}

/* A figure that changes whenever a message is sent or received. Needs no lock. */
static inline u64 rdsx_flow_traffic(const struct rdsx_flow *flow)
{
	return READ_ONCE(flow->tx.next_seq) + data_race(flow->rx.kept.next); /* the poller's */
}

/* Reports the peer's @state to watching sockets, and as an event. Not under a flow's lock. */
static inline void rdsx_flow_tell(struct rdsx_flow *flow, enum rdsx_peer_state state)
{
	struct rdsx_laddr *laddr = flow->laddr;

	if (state == RDSX_PEER_RESTARTED)
		rdsx_net_count(flow, conn_peer_restarted);
	rdsx_event_peer(laddr->net, flow->name, state);
	if (atomic_read(&laddr->watchers) || atomic_read(&flow->set->watchers))
		laddr->net->upcalls->peer_changed(laddr, flow->name, state);
}

/* Whether sockets watch the peer through @flow, which then has to keep its link. */
static inline bool rdsx_flow_watched(const struct rdsx_flow *flow)
{
	return !flow->index &&
	       (atomic_read(&flow->set->watchers) ||
		atomic_read(&flow->laddr->watchers) > atomic_read(&flow->set->ignorers));
}

extern const struct rdsx_link_upcalls rdsx_flow_upcalls;

void rdsx_flow_init(struct rdsx_flow *flow);
void rdsx_flow_shrink(struct rdsx_flow *flow, bool keep_map);
void rdsx_flow_destroy(struct rdsx_flow *flow);
int rdsx_flow_begin_session(struct rdsx_flow *flow, const struct rdsx_proto *proto, bool outgoing);
void rdsx_flow_stop_session(struct rdsx_flow *flow);
bool rdsx_flow_end_session(struct rdsx_flow *flow, u32 epilogue);
void rdsx_flow_meet(struct rdsx_flow *flow, u64 incarnation, struct list_head *done);
void rdsx_flow_resume(struct rdsx_flow *flow);
void rdsx_flow_abandon(struct rdsx_flow *flow);
bool rdsx_flow_needs_link(struct rdsx_flow *flow);
void rdsx_flow_give_up(struct rdsx_flow *flow);
void rdsx_flow_set_peer_down(struct rdsx_flow *flow, bool down);
void rdsx_flow_break_link(struct rdsx_flow *flow, enum rdsx_failure why);

#endif
