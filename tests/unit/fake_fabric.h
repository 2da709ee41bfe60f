/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A fabric in memory between two nodes, sides 0 and 1. Nothing happens on it
 * but in fake_fabric_step(), where a seeded generator picks which of the
 * possible events take place. There is one at a time, since the operations of
 * a &struct rdsx_transport have no context.
 */
#ifndef _RDSX_FAKE_FABRIC_H
#define _RDSX_FAKE_FABRIC_H

#include <linux/prandom.h>

#include "conn/forget.h"
#include "conn/orphan.h"
#include "flow/heartbeat.h"
#include "flow/queue.h"
#include "link/copybuf.h"

#define FAKE_DEPTH_MAX		32
#define FAKE_RECEIVES_MAX	128
#define FAKE_RAILS		2

/**
 * struct fake_config - what kind of fabric it is
 * @seed: of the schedule
 * @legacy: strip the mark from requests
 * @ipv6: the family of both addresses
 * @no_flows: both sides pass for a release that knows of only one flow
 * @short_refills: post fewer receives than asked for, and the rest later
 * @flows: the setting of both sides; 0 for 1
 * @two_rails: each side has a second address in the same subnet
 * @depth: of a send ring, at least 2
 * @receives: the depth of a receive queue
 * @max_spans: gather entries
 * @delay: a possible event is put off for this many steps, on average
 * @completion_delay: the same for send completions
 * @cut_odds: a link that is up is cut at one frame in so many; 0 for never
 * @handshake_cut_odds: the same for each move of a handshake
 */
struct fake_config {
	u32 seed;
	bool legacy;
	bool ipv6;
	bool no_flows;
	bool short_refills;
	u32 flows;
	bool two_rails;
	u32 depth;
	u32 receives;
	u32 max_spans;
	u32 delay;
	u32 completion_delay;
	u32 cut_odds;
	u32 handshake_cut_odds;
};

struct fake_send {
	struct rdsx_frame frame;
	bool signalled;
};

struct fake_receive {
	struct rdsx_recv_buf *buf;
	u32 size;
	u32 len;
};

/**
 * struct fake_link - one end of a pipe
 * @link: what the conn sees
 * @node: in the fabric's list
 * @side: whose it is
 * @peer: the other end, once it has been offered and until it is closed
 * @request: its length is 0 unless it is on its way
 * @answer_due: the enum rdsx_cm_answer that is on its way
 * @accepted: the link will be established
 * @cut: nothing passes any more; the owner hears so later
 * @started: the poller may run
 * @kicked: the poller must run
 * @copybuf: for its frames
 * @sends: by frame number
 * @posted: the last frame that was posted
 * @sent: the last that reached the peer
 * @completed: the last whose completion waits for the poller
 * @pool: of receive buffers
 * @receives: those posted, from @oldest on
 * @oldest: runs freely
 * @landed: how many of them hold a frame
 */
struct fake_link {
	struct rdsx_link link;
	struct list_head node;
	int side;
	struct fake_link *peer;
	struct rdsx_cm_data request;
	u8 answer_due;
	bool accepted;
	bool cut;
	bool started;
	bool kicked;

	struct rdsx_copybuf copybuf;
	struct fake_send sends[FAKE_DEPTH_MAX];
	unsigned long posted;
	unsigned long sent;
	unsigned long completed;

	struct rdsx_recv_pool *pool;
	struct fake_receive receives[FAKE_RECEIVES_MAX];
	u32 oldest;
	u32 landed;
};

/**
 * struct fake_side - one node's place on the fabric
 * @net: has the address. Any other finds no route
 * @live: its links that have started, by flow; guarded by the fabric's lock
 * @no_route: its attempts wait for a route, and send no request
 * @connect_error: if not 0, its attempts cannot begin, for this reason
 * @connects_failed: how many could not
 * @small_frames: an attempt has asked for those; under the fabric's mutex
 * @port_down: by rail: nothing passes there, and the node knows
 * @deaf: by rail: nothing arrives there, and nobody is told
 * @muted: its frames stay in flight
 * @completions_held: its sends do not complete
 * @posted: how many frames it has posted
 * @data_frames: how many tuned DATA frames of its have arrived
 * @large_frames: how many of those needed a large receive
 * @map_frames: and how many CONGESTION frames
 */
struct fake_side {
	struct rdsx_net *net;
	struct fake_link *live[RDSX_FLOWS_MAX];
	bool no_route;
	int connect_error;
	atomic_t connects_failed;
	bool small_frames;
	bool port_down[FAKE_RAILS];
	bool deaf[FAKE_RAILS];
	bool muted;
	bool completions_held;
	atomic_t posted;
	u32 data_frames;
	u32 large_frames;
	u32 map_frames;
};

/**
 * struct fake_fabric - see above
 * @config: a test may change it between steps
 * @mutex: guards the links, but for what their conn's lock does. Pollers run under it
 * @lock: for what is read where the mutex cannot be taken
 * @links: all that are open
 * @random: the schedule
 * @sides: see there
 * @cuts: of links that were up
 * @handshake_cuts: of links that were not
 * @fault: the first rule that was broken, or empty
 */
struct fake_fabric {
	struct fake_config config;
	struct mutex mutex;	/* taken first */
	spinlock_t lock;	/* taken last */
	struct list_head links;
	struct rnd_state random;
	struct fake_side sides[2];
	u32 cuts;
	u32 handshake_cuts;
	char fault[128];
};

extern struct fake_fabric fake_fabric;
extern struct rdsx_transport fake_fabric_ops;

static inline struct fake_link *fake_link_of(struct rdsx_link *link)
{
	return container_of(link, struct fake_link, link);
}

/* The last byte of an address has its rail, and its side plus 1. */
static inline int fake_side_of(const struct in6_addr *ip)
{
	return ip->s6_addr[15] % 16 - 1;
}

static inline int fake_rail_of(const struct in6_addr *ip)
{
	return ip->s6_addr[15] / 16;
}

static inline u32 fake_below(struct rnd_state *random, u32 limit)
{
	return prandom_u32_state(random) % limit;
}

/* fake_fabric.c */
void fake_fabric_init(const struct fake_config *config);
struct in6_addr fake_fabric_ip(int side, int rail);
struct rdsx_conn_name fake_fabric_name(int side);
void fake_fabric_set_port(int side, int rail, bool up);
int fake_fabric_request(int side, const struct rdsx_conn_name *route,
			const struct rdsx_cm_params *params);
bool fake_fabric_step(void);
void fake_fabric_break(void);
bool fake_fabric_reads(int side, const struct rdsx_send_buf *buf);
__printf(1, 2) void fake_fault(const char *format, ...);

/* fake_rings.c */
int fake_rings_init(struct fake_link *fake);
void fake_rings_free(struct fake_link *fake);
bool fake_rings_open_frame(struct rdsx_link *link, struct rdsx_frame *frame);
void fake_rings_add_frame(struct rdsx_link *link, const struct rdsx_frame *frame);
void fake_rings_post(struct rdsx_link *link, bool signal);
void fake_rings_refill(struct rdsx_link *link, u32 count, u32 size);
bool fake_rings_can_carry(struct fake_link *fake);
void fake_rings_carry(struct fake_link *fake);
unsigned long fake_rings_next_completion(struct fake_link *fake);
void fake_rings_poll(struct fake_link *fake, u32 count);
bool fake_rings_read(struct fake_link *fake, const struct rdsx_send_buf *buf);

#endif
