/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A conn carries all datagrams between two addresses at one TOS, exactly once
 * and in order, over one link after another.
 *
 * Three parties touch it:
 *  - its work item (state.c), which alone changes the state and makes and closes links;
 *  - the link's poller (rx.c), which owns struct rdsx_rx while there is a link;
 *  - senders (tx.c), under the conn's lock, which the other two take as well.
 */
#ifndef _RDSX_CONN_H
#define _RDSX_CONN_H

#include "proto/credits.h"
#include "flow/keys.h"
#include "conn/node.h"

enum rdsx_conn_state {
	RDSX_CONN_IDLE,		/* no link, and no need of one */
	RDSX_CONN_WAITING,	/* until the next attempt */
	RDSX_CONN_CONNECTING,
	RDSX_CONN_ACCEPTING,
	RDSX_CONN_HELLO_WAIT,	/* the link is established; the peer's HELLO is awaited */
	RDSX_CONN_UP,
};

/* Sockets whose ports differ by a multiple of this share a lane. */
#define RDSX_LANES		32

/* Where a message waits, in the order in which they are numbered. */
enum rdsx_stage {
	RDSX_UNACKED,		/* begun on this link */
	RDSX_RESEND,		/* numbered: begun on an earlier link, or its RDMA has begun */
	RDSX_PARKED,		/* its port is congested */
	RDSX_QUEUED,
	RDSX_FIRST_LANE,	/* behind a backlog or a READ, until its socket's turn */
	RDSX_NR_STAGES = RDSX_FIRST_LANE + RDSX_LANES
};

/**
 * struct rdsx_tx_session - what a sender knows of the present link
 * @link: NULL unless frames may be posted
 * @open: datagrams may be posted
 * @hello_due: our HELLO is to be sent
 * @ack_due: the peer must hear our ack now
 * @map_due: our congestion map has changed
 * @probe_due: an in-tree peer must be made to acknowledge
 * @sync_due: an in-tree peer must be told where our numbers stand
 * @heard: a frame has come, or an operation has completed, since the last beat
 * @challenged: a request to replace the link was refused, and no frame has come since
 * @bulk: frames may be held up by a large RDMA operation of ours
 * @bulk_begun: one has been begun since the last beat
 * @bulk_told: our last frame told the peer of @bulk
 * @revoking: the ack stands still until no posted operation names a revoked key
 * @beat_due: the next frame must ask for an answer
 * @timing_due: the next message is to measure the round trip
 * @returning: we have been quiet for long, and give data credits back
 * @starved: data has waited for credits since our last frame
 * @signal: the frames being added want a completion
 * @legacy_flags: the header flags of @sending
 * @map_word: the next word of a congestion map that is partly sent
 * @max_frame: what the peer can receive
 * @features: those that both ends have
 * @silent_ms: how long the peer has said nothing, counted in beats
 * @quiet_ms: how long we have sent no data, likewise
 * @sending: the message that is partly sent
 * @offset: how much of it has gone
 * @span: the span that holds the next byte
 * @span_offset: and where
 * @sync_seq: no message is begun until an in-tree peer has acknowledged this number
 * @last_sent: the number of the last message that went whole
 * @last_asked: the last for which an ack was asked
 * @sent_at_timer: @last_sent when the timer last ran
 * @unasked_messages: sent since an ack was asked for
 * @unasked_bytes: likewise
 * @ack: what we can acknowledge
 * @ack_sent: what we have acknowledged
 * @ack_at_timer: @ack when the timer last ran
 * @timed_at: when the peer was asked for the answer that is being timed, or 0
 * @timed_seq: the ack that this answer must have
 * @credits: the tuned protocol's accounts
 * @frame: scratch for the one being made
 */
struct rdsx_tx_session {
	struct rdsx_link *link;
	bool open;
	bool hello_due;
	bool ack_due;
	bool map_due;
	bool probe_due;
	bool sync_due;
	bool heard;
	bool challenged;
	bool bulk;
	bool bulk_begun;
	bool bulk_told;
	bool revoking;
	bool beat_due;
	bool timing_due;
	bool returning;
	bool starved;
	bool signal;
	u8 legacy_flags;
	u16 map_word;
	u32 max_frame;
	u32 features;
	u32 silent_ms;
	u32 quiet_ms;
	struct rdsx_tx_msg *sending;
	u32 offset;
	u32 span;
	u32 span_offset;
	u64 sync_seq;
	u64 last_sent;
	u64 last_asked;
	u64 sent_at_timer;
	u32 unasked_messages;
	u32 unasked_bytes;
	u64 ack;
	u64 ack_sent;
	u64 ack_at_timer;
	ktime_t timed_at;
	u64 timed_seq;
	struct rdsx_credits credits;
	struct rdsx_frame frame;
};

struct rdsx_traffic {
	u64 messages;
	u64 bytes;
};

/**
 * struct rdsx_tx - the sending half, under the conn's lock
 * @messages: by stage
 * @busy_lanes: a bit for each lane that may have some
 * @next_lane: where the search for the next turn begins
 * @reqs: those with operations that have begun and are not over, in order
 * @notifiers: on their way to sockets
 * @nr_reqs: messages that have a tx_req
 * @next_seq: the next number to give out
 * @acked: the peer's highest ack
 * @backlog: the bytes that the messages in the queue and its lanes will take in frames
 * @unacked: the memory that the unacknowledged ones hold
 * @overrun: bytes sent to congested ports since nothing was parked
 * @pongs: messages from port 0, which are pongs and revocations
 * @peer_down: sockets have been told so, and their messages are deferred
 * @has_orphans: there may be messages of closed sockets
 * @progressed: a message has left the conn since the last link ended
 * @refusal_ambiguous: an operation that the peer may have refused was given up since its last HELLO
 * @flush_armed: the timer will end a batch
 * @sent: the datagrams that have been begun
 * @resends: how often one was begun again
 * @round_trip: the last that was measured
 * @session: starts afresh with each link
 */
struct rdsx_tx {
	struct list_head messages[RDSX_NR_STAGES];
	unsigned long busy_lanes;
	u32 next_lane;
	struct list_head reqs;
	struct list_head notifiers;
	u32 nr_reqs;
	u64 next_seq;
	u64 acked;
	size_t backlog;
	size_t unacked;
	size_t overrun;
	u32 pongs;
	bool peer_down;
	bool has_orphans;
	bool progressed;
	bool refusal_ambiguous;
	bool flush_armed;
	struct rdsx_traffic sent;
	u64 resends;
	ktime_t round_trip;
	struct rdsx_tx_session session;
};

/* How far the peer's messages have come. */
struct rdsx_rx_mark {
	u64 next;
	u64 ack;
};

/* What a batch of frames has said, until the sending half hears it. */
struct rdsx_rx_summary {
	u64 ack;
	struct rdsx_credit_pair spent;
	struct rdsx_credit_pair granted;
	u32 frames;
	bool ack_now;
	bool starved;
};

/**
 * struct rdsx_rx - the receiving half
 * @seen: includes the messages in @batch
 * @kept: only what sockets have taken, which is all that may be acknowledged
 * @batch: whole datagrams for one port, delivered together
 * @batch_port: that port
 * @receiving: a message is partly received
 * @duplicate: it has been delivered before
 * @legacy_flags: its header flags
 * @got_hello: the peer's HELLO has come
 * @broken: a frame was refused, and all later ones are ignored
 * @peer_bulk: the peer's last frame said that a large RDMA operation may hold up the next
 * @hello_flags: what the peer must hear about earlier links
 * @stalled: a socket is full
 * @stalled_at: the laddr's count of resumes just before
 * @envelope: the message being received
 * @offset: how much of it has come
 * @datagram: where it goes; NULL if it is not to be delivered
 * @frame_time: when the present frame was looked at, if latency is traced
 * @window: receives to keep posted, besides those for control frames
 * @spares: used datagrams, which sockets have given back
 * @trim: the work asks for memory back
 * @received: the datagrams that have come whole
 * @summary: see there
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
	struct rdsx_obj_cache spares;
	bool trim;
	struct rdsx_traffic received;
	struct rdsx_rx_summary summary;
};

/**
 * struct rdsx_conn - see above
 * @name: the key
 * @id: its number in the node, which is not soon given to another
 * @hash_node: in the node's table
 * @node_entry: in the node's list
 * @laddr_entry: in the laddr's list
 * @laddr: its address, which it holds
 * @users: one for the table, and one for each socket that last sent on it
 * @user: whose share it counts against
 * @loopback: served in software; it never has a link or a message
 * @incarnation: names our sequence state
 * @congested_sends: sends that found their port congested
 * @work: the state machine, which owns the fields from here to @link
 * @state: see there
 * @state_since: when it was entered
 * @links: how many have come up
 * @reached: a link was once established, so the sequence state must be kept
 * @outgoing: we asked for @link
 * @tuned: @link speaks the tuned protocol
 * @short_deadline_set: the peer's part of this attempt has had its deadline set
 * @connect_back: the peer's attempt failed, and we have not made one since
 * @moved: our port's LID has changed, which the peer learns only from a request of ours
 * @small_packets: the last link lost its first long packet
 * @told: the last of RDSX_PEER_UP and RDSX_PEER_DOWN that sockets heard
 * @last_failure: why the last link ended
 * @backoff_ms: the ceiling of the next delay
 * @deadline: of the present state
 * @attempt_began: when @link was begun
 * @long_timeout_until: the peer has shown itself, so until then it gets all the time it needs
 * @down_since: when it was last up or idle
 * @next_beat: when to see whether the peer lives
 * @next_tidy: when to give back memory and old messages
 * @traffic: the sum of both sequence numbers at the last tidying
 * @busy_tidies: how many have found traffic
 * @link: the present attempt
 * @lock: guards the fields from here to @tx
 * @offer: a request that the work has not yet seen
 * @abandoned: attempts that were given up, and that the driver has yet to end
 * @met: @peer_incarnation is known
 * @peer_incarnation: names the peer's sequence state; 0 for an in-tree peer
 * @epoch: how many peers our receive state has been begun for
 * @peer_epoch: the peer's, as of its receive state for us
 * @retime: a setting has changed, so the work's deadlines may be too late
 * @keys: what the peer has said about its rkeys
 * @peer_map: the peer's congested ports; NULL until there has been one
 * @congested_words: how many words of it are not zero
 * @tx: the sending half
 * @timer: ends batches, and sends acks and probes that nothing else has
 * @pool: buffers for its messages
 * @rx: the receiving half
 * @rcu: for freeing
 *
 * Its work frees it, when only the table holds it and nothing would be lost.
 */
struct rdsx_conn {
	struct rdsx_conn_name name;
	u32 id;
	struct rhash_head hash_node;
	struct list_head node_entry;
	struct list_head laddr_entry;
	struct rdsx_laddr *laddr;
	refcount_t users;
	struct rdsx_user *user;
	bool loopback;
	u64 incarnation;
	atomic_long_t congested_sends;

	struct delayed_work work;
	enum rdsx_conn_state state;
	unsigned long state_since;
	u32 links;
	bool reached;
	bool outgoing;
	bool tuned;
	bool short_deadline_set;
	bool connect_back;
	bool moved;
	bool small_packets;
	enum rdsx_peer_state told;
	enum rdsx_failure last_failure;
	u32 backoff_ms;
	unsigned long deadline;
	unsigned long attempt_began;
	unsigned long long_timeout_until;
	unsigned long down_since;
	unsigned long next_beat;
	unsigned long next_tidy;
	u64 traffic;
	u32 busy_tidies;
	struct rdsx_link *link;

	spinlock_t lock; /* bottom halves off */
	struct rdsx_link *offer;
	u8 abandoned;
	bool met;
	u64 peer_incarnation;
	u32 epoch;
	u32 peer_epoch;
	bool retime;
	struct rdsx_peer_keys keys;
	struct rdsx_port_map *peer_map;
	u32 congested_words;
	struct rdsx_tx tx;

	struct timer_list timer;
	struct rdsx_send_pool pool;
	struct rdsx_rx rx;
	struct rcu_head rcu;
};

static inline bool rdsx_port_map_test(const struct rdsx_port_map *map, u16 port)
{
	return READ_ONCE(map->words[port / 64]) & BIT_ULL(port % 64);
}

static inline void rdsx_traffic_add(struct rdsx_traffic *traffic, u32 len)
{
	traffic->messages++;
	traffic->bytes += len;
}

/* Runs the state machine. Any context. */
static inline void rdsx_conn_kick(struct rdsx_conn *conn)
{
	mod_delayed_work(rdsx_wq, &conn->work, 0);
}

/* For sockets. */
void rdsx_conn_send(struct rdsx_conn *conn, struct rdsx_tx_msg *message, bool more);
void rdsx_conn_send_batch(struct rdsx_conn *conn, struct list_head *messages);
void rdsx_conn_busy_poll(struct rdsx_conn *conn);
void rdsx_conn_flush(struct rdsx_conn *conn);
struct rdsx_mr_queue *rdsx_conn_mr_queue(struct rdsx_conn *conn);
struct rdsx_tx_msg *rdsx_conn_revocation(struct rdsx_conn *conn, u32 key);
void rdsx_loopback_send(struct rdsx_conn *conn, struct rdsx_rx_msg *datagram);
bool rdsx_loopback_congested(struct rdsx_conn *conn, u16 port);

static inline bool rdsx_conn_congested(struct rdsx_conn *conn, u16 port)
{
	/* Pairs with the release that publishes the map. */
	const struct rdsx_port_map *map = smp_load_acquire(&conn->peer_map);

	if (map)
		return rdsx_port_map_test(map, port);
	return conn->loopback && rdsx_loopback_congested(conn, port);
}

/* The rest is private to conn/. node.c: */
struct rdsx_laddr *rdsx_laddr_find_rcu(struct rdsx_node *node, const struct rdsx_addr *addr);
bool rdsx_conn_expire(struct rdsx_conn *conn);

/* state.c */
void rdsx_conn_init_state(struct rdsx_conn *conn);
int rdsx_conn_offer(struct rdsx_conn *conn, struct rdsx_link *link);
bool rdsx_conn_meet(struct rdsx_conn *conn, u64 incarnation, struct list_head *done);

/* inspect.c */
const char *rdsx_conn_state_name(enum rdsx_conn_state state);
const char *rdsx_failure_name(enum rdsx_failure failure);

/* liveness.c */
u32 rdsx_beat_ms(void);
unsigned long rdsx_conn_verdict_due(const struct rdsx_conn *conn);
void rdsx_conn_time_answer(struct rdsx_conn *conn, u64 seq);
void rdsx_conn_beat(struct rdsx_conn *conn);
void rdsx_conn_tell(struct rdsx_conn *conn, enum rdsx_peer_state summary);
void rdsx_conn_judge_peer(struct rdsx_conn *conn);

/* orphan.c */
void rdsx_conn_expire_orphans(struct rdsx_conn *conn, bool all);

/* queue.c */
void rdsx_queue_init(struct rdsx_conn *conn);
bool rdsx_queue_empty(const struct rdsx_conn *conn);
void rdsx_queue_add(struct rdsx_conn *conn, struct rdsx_tx_msg *message);
void rdsx_queue_add_batch(struct rdsx_conn *conn, struct list_head *messages);
struct rdsx_tx_msg *__rdsx_queue_head(struct rdsx_conn *conn);
void rdsx_queue_number(struct rdsx_conn *conn, struct rdsx_tx_msg *message);
bool rdsx_queue_step_aside(struct rdsx_conn *conn, struct rdsx_tx_msg *message);
void rdsx_queue_skip(struct rdsx_conn *conn, struct rdsx_tx_msg *message);
bool rdsx_queue_begin(struct rdsx_conn *conn, struct rdsx_tx_msg *message);
struct rdsx_tx_msg *rdsx_queue_begin_run(struct rdsx_conn *conn, u32 room, u32 *len);
void rdsx_queue_unpark(struct rdsx_conn *conn);
void rdsx_queue_release_acked(struct rdsx_conn *conn, struct list_head *done);
void rdsx_queue_drop_cancelled(struct rdsx_conn *conn, struct list_head *done);
void rdsx_queue_rewind(struct rdsx_conn *conn, struct list_head *done);
void rdsx_queue_drop_resend(struct rdsx_conn *conn, struct rdsx_tx_msg *message, int status,
			    struct list_head *done);
u32 rdsx_queue_drop_resends(struct rdsx_conn *conn, u64 up_to, int status, struct list_head *done);
void rdsx_queue_lose_begun(struct rdsx_conn *conn, bool keys_too, struct list_head *done);
void rdsx_queue_defer_all(struct rdsx_conn *conn);
void rdsx_queue_sift(struct rdsx_conn *conn,
		     bool (*give_up)(struct rdsx_tx_msg *message, void *arg), void *arg);
void rdsx_queue_drop_pongs(struct rdsx_conn *conn);
void rdsx_queue_finish(struct rdsx_conn *conn, struct list_head *done);

/* Bounds what cancelled messages hold when a peer takes frames and acknowledges none. */
#define RDSX_UNACKED_MAX	SZ_32M

static inline struct list_head *rdsx_stage(struct rdsx_conn *conn, enum rdsx_stage stage)
{
	lockdep_assert_held(&conn->lock);
	return &conn->tx.messages[stage];
}

static inline struct rdsx_tx_msg *rdsx_stage_first(struct rdsx_conn *conn, enum rdsx_stage stage)
{
	return list_first_entry_or_null(rdsx_stage(conn, stage), struct rdsx_tx_msg, node);
}

/* The message whose turn it is, if any. */
static inline struct rdsx_tx_msg *rdsx_queue_head(struct rdsx_conn *conn)
{
	struct rdsx_tx_msg *message = rdsx_stage_first(conn, RDSX_RESEND);

	if (unlikely(message || conn->tx.unacked >= RDSX_UNACKED_MAX))
		return message;
	if (unlikely(conn->tx.busy_lanes || conn->congested_words))
		return __rdsx_queue_head(conn);
	return rdsx_stage_first(conn, RDSX_QUEUED);
}

/* The next message whose datagram may go now, if any. */
static inline struct rdsx_tx_msg *rdsx_queue_peek(struct rdsx_conn *conn)
{
	struct rdsx_tx_msg *message = rdsx_queue_head(conn);

	return message && message->req && !message->req->ready ? NULL : message;
}

/* rdma.c */
bool rdsx_tx_req_busy(const struct rdsx_tx_req *req);
void rdsx_tx_req_end(struct rdsx_conn *conn, struct rdsx_tx_req *req, int status);
u32 rdsx_tx_req_await(struct rdsx_tx_req *req);
void __rdsx_rdma_run(struct rdsx_conn *conn);
void rdsx_rdma_report(struct rdsx_conn *conn);
void rdsx_rdma_link_down(struct rdsx_conn *conn, struct list_head *done);
void rdsx_rdma_resolve(struct rdsx_conn *conn, u64 received, bool refused,
		       struct list_head *done);
void rdsx_rdma_give_up(struct rdsx_conn *conn, struct list_head *done);
bool rdsx_rdma_use_revoked_key(struct rdsx_conn *conn);
bool rdsx_rdma_bulk(struct rdsx_conn *conn);

static inline void rdsx_rdma_run(struct rdsx_conn *conn)
{
	if (conn->tx.nr_reqs && !conn->tx.session.sending)
		__rdsx_rdma_run(conn);
}

/* tx.c */
void rdsx_tx_init(struct rdsx_conn *conn);
void rdsx_tx_run(struct rdsx_conn *conn);
bool rdsx_tx_begin(struct rdsx_conn *conn, struct rdsx_tx_msg *message);
bool rdsx_tx_emit(struct rdsx_conn *conn, struct rdsx_frame *frame, u32 most);
u64 rdsx_tx_take_ack(struct rdsx_conn *conn);
void rdsx_tx_pong(struct rdsx_conn *conn, u16 port);

/* rx.c */
void rdsx_rx_link_up(struct rdsx_conn *conn);
void rdsx_rx_link_down(struct rdsx_conn *conn, u32 epilogue);
void rdsx_rx_break(struct rdsx_conn *conn, enum rdsx_failure why);
void rdsx_rx_trim(struct rdsx_conn *conn);
void rdsx_rx_frame(struct rdsx_link *link, struct rdsx_recv_buf *buf, u32 len);
void rdsx_rx_polled(struct rdsx_link *link);
enum rdsx_wire_fault rdsx_rx_take_ack(struct rdsx_conn *conn, u64 ack);
void rdsx_rx_begin(struct rdsx_conn *conn, bool duplicate);
void rdsx_rx_payload(struct rdsx_conn *conn, struct rdsx_recv_span span);
bool rdsx_rx_take_whole(struct rdsx_conn *conn, const u8 *payload, u32 len);

/* legacy.c and tuned.c */
void rdsx_legacy_transmit(struct rdsx_conn *conn);
enum rdsx_wire_fault rdsx_legacy_receive(struct rdsx_conn *conn, struct rdsx_recv_span frame);
void rdsx_tuned_transmit(struct rdsx_conn *conn, bool hold);
enum rdsx_wire_fault rdsx_tuned_receive(struct rdsx_conn *conn, struct rdsx_recv_span frame);

/* congestion.c */
void rdsx_peer_map_replace(struct rdsx_conn *conn, u16 first, u16 end,
			   u64 (*word)(void *source, u16 index), void *source);
void rdsx_peer_map_provide(struct rdsx_conn *conn);
void rdsx_peer_map_clear(struct rdsx_conn *conn);

#endif
