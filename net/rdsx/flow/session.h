/* SPDX-License-Identifier: GPL-2.0-only */
/* What a flow knows of its present link, and the methods of the protocol that it speaks there. */
#ifndef _RDSX_FLOW_SESSION_H
#define _RDSX_FLOW_SESSION_H

#include "flow/rx_msg.h"
#include "proto/credits.h"

struct rdsx_flow;
struct rdsx_no_socket_reports;
struct rdsx_tx_msg;

/**
 * struct rdsx_proto - a wire protocol
 * @name: as users see it
 * @in_tree: it is the in-tree module's, whose acks do not show exactly what has arrived
 * @start: begin a session on a new link. Messages that are given up go to @done
 * @end: the session's link has been closed
 * @transmit: add to the link all the frames that can go. With @hold, data may wait to fill one.
 *	Returns whether it needs @timer called
 * @send_lone: add @message to the link as a frame of its own, if it can go at once. It is
 *	short, has no tx_req, and nothing is queued before it. Returns false if it has done nothing
 * @timer: some milliseconds have passed since @transmit asked for that
 * @receive: take a frame. Poller only, without the lock
 * @no_socket: these @datagrams have found no socket. Poller only, without the lock
 * @refill: a batch of frames is over, so post receives. Poller only, without the lock
 * @settle: after @refill, book the credits that the batch has spent and granted. Poller only
 * @can_probe: whether a live peer would answer a heartbeat now
 * @beat: @ms have passed since the last beat. Returns whether it has something to send
 * @ask_to_close: offer the peer to end the idle link. Returns false if it would not understand
 *
 * Unless said otherwise, each is called under the flow's lock. @end, @send_lone, @timer,
 * @no_socket, @settle and @ask_to_close may be NULL.
 */
struct rdsx_proto {
	const char *name;
	bool in_tree;
	void (*start)(struct rdsx_flow *flow, struct list_head *done);
	void (*end)(struct rdsx_flow *flow);
	bool (*transmit)(struct rdsx_flow *flow, bool hold);
	bool (*send_lone)(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
	void (*timer)(struct rdsx_flow *flow);
	enum rdsx_wire_fault (*receive)(struct rdsx_flow *flow, struct rdsx_recv_span frame);
	void (*no_socket)(struct rdsx_flow *flow, const struct list_head *datagrams);
	void (*refill)(struct rdsx_flow *flow);
	void (*settle)(struct rdsx_flow *flow);
	bool (*can_probe)(struct rdsx_flow *flow);
	bool (*beat)(struct rdsx_flow *flow, u32 ms);
	bool (*ask_to_close)(struct rdsx_flow *flow);
};

/**
 * struct rdsx_heartbeat - the signs that the peer lives
 * @heard: a frame has come, or an RDMA operation has completed, since the last beat
 * @answer_wanted: the next frame must ask for an answer
 * @overdue: the link has been idle for so long that even an in-tree peer is probed
 * @challenged: a request to replace the link was refused, and no frame has come since
 * @bulk: frames may be held up by a large RDMA operation of ours
 * @bulk_begun: such an operation has been begun since the last beat
 * @bulk_told: our last frame told the peer of @bulk
 * @timing_due: the next message is to measure the round trip
 * @alarm: the timer has found silence, and the work item has yet to hear
 * @watch_ms: if there are other routes, how much silence raises @alarm; else 0
 * @owed_ms: for how long the timer has seen us wait for the peer, with no sign of life
 * @lag_ms: the longest such wait that has ended, since the work item last looked
 * @answered_at: when the last one ended, in jiffies
 * @silent_ms: how long the peer has said nothing, counted in beats
 * @timed_at: when the peer was asked for the answer that is being timed, or 0
 * @timed_seq: the ack that this answer must have
 */
struct rdsx_heartbeat {
	bool heard;
	bool answer_wanted;
	bool overdue;
	bool challenged;
	bool bulk;
	bool bulk_begun;
	bool bulk_told;
	bool timing_due;
	bool alarm;
	u32 watch_ms;
	u32 owed_ms;
	u32 lag_ms;
	unsigned long answered_at;
	u32 silent_ms;
	ktime_t timed_at;
	u64 timed_seq;
};

/* How far two ends have agreed to end their link. */
enum rdsx_close_state {
	RDSX_CLOSE_NONE,
	RDSX_CLOSE_ASK_DUE,
	RDSX_CLOSE_ASKED,
	RDSX_CLOSE_AGREE_DUE,
	RDSX_CLOSE_AGREED,
};

/**
 * struct rdsx_tuned_session - the tuned protocol's own state
 * @hello_due: our HELLO is to be sent
 * @stay_due: the peer must hear that the link is not to be closed
 * @returning: we have been quiet for long, and give data credits back
 * @starved: data has waited for credits since our last frame
 * @large: all the receives that we have posted are large
 * @peer_frame: the longest frame that the peer can receive while not all of its are
 * @quiet_ms: how long we have sent no data, counted in beats
 * @credits: the accounts of both directions
 * @no_socket: what the peer has yet to hear of unbound ports, or NULL
 */
struct rdsx_tuned_session {
	bool hello_due;
	bool stay_due;
	bool returning;
	bool starved;
	bool large;
	u32 peer_frame;
	u32 quiet_ms;
	struct rdsx_credits credits;
	struct rdsx_no_socket_reports *no_socket;
};

/**
 * struct rdsx_framed - operations that travel in frames, for the CPU of the region's owner
 * @sending: ours that is partly sent, or NULL
 * @answers: the peer's that we have yet to answer; NULL until the first
 * @nr_answers: how many those are
 * @out: how many of ours have been begun, and not answered
 * @turn: shares the link between datagrams, requests and responses
 * @peer_tag: of the cookies that the adapter at the other end has issued
 * @bounced: the peer has sent atomics back, which have yet to be posted to the adapter
 */
struct rdsx_framed {
	struct rdsx_transfer *sending;
	struct rdsx_answers *answers;
	u8 nr_answers;
	u8 out;
	u8 turn;
	u8 peer_tag;
	bool bounced;
};

/**
 * struct rdsx_legacy_session - the legacy protocol's own state
 * @probe_due: the peer must be made to acknowledge
 * @sync_due: the peer must be told where our numbers stand
 * @flags: the header flags of the message that is partly sent
 * @unasked_messages: messages sent since an ack was asked for
 * @unasked_bytes: their payload
 * @sync_seq: no message is begun until the peer has acknowledged this number
 * @last_asked: the number of the last message for which an ack was asked
 * @sent_at_timer: the number of the last message that had gone when the timer last ran
 */
struct rdsx_legacy_session {
	bool probe_due;
	bool sync_due;
	u8 flags;
	u32 unasked_messages;
	u32 unasked_bytes;
	u64 sync_seq;
	u64 last_asked;
	u64 sent_at_timer;
};

/**
 * struct rdsx_session - a flow's sending state that lasts for one link; under the flow's lock
 * @live: frames may be posted on the flow's link
 * @open: datagrams may be sent, since the peer's incarnation is known
 * @paused: but not yet, since the sockets are to be spread over the flows anew
 * @outgoing: we asked for the link
 * @packs: data may wait for a completion that is on its way, to share a frame
 * @corked: some does
 * @peer_discards: the peer's ack after this link will not be exact
 * @separator_due: some datagram must go, even an empty one, before the next operation
 * @ack_due: the peer must hear our ack now
 * @map_due: our congestion map has changed
 * @revoking: the ack stands still until no posted operation names a revoked key
 * @signal: the frames being added want a completion
 * @close: how far the closing of an idle link has come. From ASKED on, no data is sent
 * @move: and that of a link that is to take another route. Meanwhile no operation begins
 * @map_word: the next word of a congestion map that is partly sent
 * @max_frame: the longest frame that the peer can receive
 * @features: those that both ends have
 * @sending: the message that is partly sent
 * @offset: how much of it has gone
 * @span: the span that holds its next byte
 * @span_offset: where in that span
 * @last_sent: the number of the last message that went whole
 * @control_at: when a frame last went that no ack will cover, in jiffies; else 0
 * @shared_until: until then, if not 0, the link has the window RDSX_SHARED_WINDOW
 * @ack: what we can acknowledge
 * @ack_sent: what we have acknowledged
 * @ack_at_timer: @ack when the timer last ran
 * @our_addresses: to be sent, or NULL
 * @their_addresses: for the work item to take, or NULL
 * @framed: for operations that travel in frames
 * @hb: for heartbeats
 * @tuned: private to the tuned protocol
 * @legacy: private to proto/legacy.c
 * @frame: the frame being built
 */
struct rdsx_session {
	bool live;
	bool open;
	bool paused;
	bool outgoing;
	bool packs;
	bool corked;
	bool peer_discards;
	bool separator_due;
	bool ack_due;
	bool map_due;
	bool revoking;
	bool signal;
	enum rdsx_close_state close;
	enum rdsx_close_state move;
	u16 map_word;
	u32 max_frame;
	u32 features;
	struct rdsx_tx_msg *sending;
	u32 offset;
	u32 span;
	u32 span_offset;
	u64 last_sent;
	unsigned long control_at;
	unsigned long shared_until;
	u64 ack;
	u64 ack_sent;
	u64 ack_at_timer;
	struct rdsx_addresses *our_addresses;
	struct rdsx_addresses *their_addresses;
	struct rdsx_framed framed;
	struct rdsx_heartbeat hb;
	union {
		struct rdsx_tuned_session tuned;
		struct rdsx_legacy_session legacy;
	};
	struct rdsx_frame frame;
};

#endif
