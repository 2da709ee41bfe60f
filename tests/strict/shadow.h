/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the strict adapter knows of each mapping, MR, CQ and QP. Private to it.
 *
 * rdsx_strict_lock guards all of this, with bottom halves off. It is never held
 * while bytes are copied, or across a call to rxe, siw or the module.
 */
#ifndef _RDSX_STRICT_SHADOW_H
#define _RDSX_STRICT_SHADOW_H

#include "device/verbs.h"

/* The most that rxe takes. */
#define RDSX_STRICT_MAX_SGES	32

enum rdsx_rule {
#define RDSX_RULE(name) RDSX_RULE_##name,
#include "rule_list.h"
#undef RDSX_RULE
	RDSX_NR_RULES
};

/**
 * struct rdsx_profile - an adapter to imitate
 * @name: its driver's
 * @driver: that driver's number
 * @iwarp: it is imitated on siw, and otherwise on rxe
 * @queue_depth: its limits. One that is 0 comes from firmware, and is left alone
 * @send_sges: see @queue_depth
 * @recv_sges: see @queue_depth
 * @read_sges: see @queue_depth
 * @read_depth: see @queue_depth
 * @mr_pages: see @queue_depth. rxe takes more than it advertises, so there it may be higher
 * @sound_mr_pages: a larger MR may be registered onto the wrong pages
 * @wqe_sges: the most gather entries that a QP can really have, if fewer than @send_sges
 * @atomics: it advertises them
 * @masked_atomics: likewise
 * @refused: a bit for each opcode that it does not take
 * @no_inline: it grants no inline data
 * @request_lacks_ord: a connect request's responder_resources reads as 0
 * @spoils_page_list: posting a REG_MR uses up what ib_map_mr_sg() prepared
 * @contiguous_page_list: an MR's page list is one allocation
 * @no_solicited: it cannot receive a solicited SEND
 * @flush_drops_completions: once a QP is broken, whatever is polled has been flushed
 * @repeats_failures: a request that has failed may complete again
 * @blames_oldest: an error goes to the oldest request that has not retired
 * @loose_access_event: a QP that is broken raises IB_EVENT_QP_ACCESS_ERR
 * @no_remote_atomic: its regions never allow atomics
 * @slow_close: a graceful close waits for the peer, and an abort drops completions
 */
struct rdsx_profile {
	const char *name;
	enum rdma_driver_id driver;
	bool iwarp;
	int queue_depth;
	int send_sges;
	int recv_sges;
	int read_sges;
	int read_depth;
	u32 mr_pages;
	u32 sound_mr_pages;
	u32 wqe_sges;
	bool atomics;
	bool masked_atomics;
	u64 refused;
	bool no_inline;
	bool request_lacks_ord;
	bool spoils_page_list;
	bool contiguous_page_list;
	bool no_solicited;
	bool flush_drops_completions;
	bool repeats_failures;
	bool blames_oldest;
	bool loose_access_event;
	bool no_remote_atomic;
	bool slow_close;
};

enum rdsx_shadow_kind {
	RDSX_SHADOW_MAPPING,
	RDSX_SHADOW_MR,
	RDSX_SHADOW_CQ,
	RDSX_SHADOW_QP,
};

/* The first member of each kind. @free, if set, is called without the lock. */
struct rdsx_shadow {
	struct hlist_node node;
	const struct ib_pd *pd;
	enum rdsx_shadow_kind kind;
	unsigned long key;
	void (*free)(struct rdsx_shadow *shadow);
};

/* Names a work request, or the pages that an MR was given, and may outlive either. */
struct rdsx_use {
	unsigned long key;
	u64 serial;
};

/* One entry of a mapping. The adapter sees it at @seen: a bounce buffer, if there was memory. */
struct rdsx_segment {
	u8 *seen;
	u32 len;
	bool bounced;
};

/**
 * struct rdsx_mapping - a DMA mapping
 * @shadow: keyed by a number that is part of its addresses
 * @dir: as it was mapped
 * @sg: the caller's list, or @single
 * @nr_sg: its length
 * @first_offset: that of its first entry, when it was mapped
 * @single: the list of a mapping that was made from a page
 * @request: the last work request that named it
 * @mr: the last MR that was given it
 * @nr_segments: entries of @segments
 * @segments: @sg, with neighbours merged
 */
struct rdsx_mapping {
	struct rdsx_shadow shadow;
	enum dma_data_direction dir;
	struct scatterlist *sg;
	int nr_sg;
	u32 first_offset;
	struct scatterlist single;
	struct rdsx_use request;
	struct rdsx_use mr;
	u32 nr_segments;
	struct rdsx_segment segments[];
};

/**
 * struct rdsx_shadow_mr - a fast-registration MR
 * @shadow: keyed by the part of its key that does not roll
 * @profile: of its adapter
 * @serial: of its page list
 * @dma: the address of that list's first byte
 * @length: its bytes
 * @writable: all of it is mapped for the adapter to write
 * @prepared: a REG_MR can take the list
 * @key: the last that was registered, if @registered
 * @registered: see @key
 * @access: the rights of @key
 * @iova: the address of its first byte
 * @valid: @key will work once all that is posted has run
 * @live: registrations that are not known to have ended
 * @pending: work requests that name it and have not retired
 * @queue: where those are
 * @probe: for ib_sg_to_pages()
 * @nr_pages: used entries of @pages
 * @max_pages: its size
 * @pages: scratch for the list as rxe or siw gets it
 */
struct rdsx_shadow_mr {
	struct rdsx_shadow shadow;
	const struct rdsx_profile *profile;
	u64 serial;
	u64 dma;
	u64 length;
	bool writable;
	bool prepared;
	u32 key;
	bool registered;
	int access;
	u64 iova;
	bool valid;
	u32 live;
	u32 pending;
	const struct rdsx_queue *queue;
	struct ib_mr probe;
	u32 nr_pages;
	u32 max_pages;
	struct scatterlist pages[];
};

/**
 * struct rdsx_slot - a work request
 * @cqe: stands in for @theirs, so that its completion comes here first
 * @theirs: the poster's
 * @node: in one of its queue's lists
 * @queue: see @node
 * @serial: unique
 * @position: counts the requests of its queue, from 1
 * @mr: the MR that it names, or NULL
 * @invalidates: it ends a registration of @mr
 * @reads: it is a READ, of the @len bytes at @remote_addr of @rkey
 * @rkey: see @reads
 * @remote_addr: likewise
 * @len: likewise
 * @signalled: it retires only by its own completion, since siw reorders them
 * @pending: it has not retired
 */
struct rdsx_slot {
	struct ib_cqe cqe;
	struct ib_cqe *theirs;
	struct list_head node;
	struct rdsx_queue *queue;
	u64 serial;
	u64 position;
	struct rdsx_shadow_mr *mr;
	bool invalidates;
	bool reads;
	u32 rkey;
	u64 remote_addr;
	u32 len;
	bool signalled;
	bool pending;
};

/**
 * struct rdsx_queue - a send or receive queue
 * @qp: whose it is
 * @depth: what was asked for, however much was granted
 * @max_sges: likewise
 * @posted: requests so far
 * @polled: the position of the last that is known to be over. Hardware frees no others
 * @pending: slots, the oldest first
 * @free: the rest, the longest unused first
 * @slots: the memory of both
 */
struct rdsx_queue {
	struct rdsx_shadow_qp *qp;
	u32 depth;
	u32 max_sges;
	u64 posted;
	u64 polled;
	struct list_head pending;
	struct list_head free;
	struct rdsx_slot *slots;
};

/**
 * struct rdsx_shadow_qp - a QP. It lasts as long as its CQ, whose entries point into it
 * @shadow: keyed by its address, until it is destroyed
 * @node: in its CQ's list
 * @device: its adapter
 * @post_lock: keeps requests in the same order here as in the adapter, and guards @sges
 * @send: see there
 * @recv: likewise
 * @max_inline: bytes
 * @must_listen: it has accepted on iWARP, and has received nothing yet
 * @dialled: it has asked a peer for a connection
 * @closing: the module has disconnected it before breaking it
 * @broken: the module has moved it to the error state
 * @sges: scratch for a gather list as rxe or siw gets it
 */
struct rdsx_shadow_qp {
	struct rdsx_shadow shadow;
	struct list_head node;
	const struct rdsx_device *device;
	spinlock_t post_lock; /* outside rdsx_strict_lock */
	struct rdsx_queue send;
	struct rdsx_queue recv;
	u32 max_inline;
	bool must_listen;
	bool dialled;
	bool closing;
	bool broken;
	struct ib_sge sges[RDSX_STRICT_MAX_SGES];
};

static inline bool rdsx_strict_is_iwarp(const struct rdsx_device *device)
{
	return device->ib->node_type == RDMA_NODE_RNIC;
}

/* rule.c */
extern const char * const rdsx_rule_names[RDSX_NR_RULES];
extern atomic_t rdsx_violations[RDSX_NR_RULES];

__printf(2, 3) int __rdsx_violation(enum rdsx_rule rule, const char *format, ...);
#define rdsx_violation(rule, ...) __rdsx_violation(RDSX_RULE_##rule, __VA_ARGS__)

/* object.c */
extern spinlock_t rdsx_strict_lock;
extern u64 rdsx_strict_serial;

void rdsx_shadow_add(struct rdsx_shadow *shadow);
void rdsx_shadow_remove(struct rdsx_shadow *shadow);
void *rdsx_shadow_find(const struct ib_pd *pd, enum rdsx_shadow_kind kind, unsigned long key);
u32 rdsx_shadows_free(const struct ib_pd *pd);

/* profile.c */
void rdsx_profile_apply(struct rdsx_device *device, const char *name);

/* dma.c */
extern bool rdsx_strict_refuse_user_pages;

bool rdsx_is_dma_address(u64 address);
struct rdsx_mapping *rdsx_mapping_reach(const struct ib_pd *pd, u64 *address, u32 len);

/* mr.c */
void rdsx_strict_track_mr(const struct rdsx_device *device, struct ib_mr *mr, u32 pages);
bool rdsx_mr_is_live(const struct ib_pd *pd, struct rdsx_use use);
int rdsx_mr_check_register(struct rdsx_slot *slot, const struct ib_reg_wr *wr);
int rdsx_mr_check_invalidate(struct rdsx_slot *slot, u32 key);
int rdsx_mr_check_sge(struct rdsx_slot *slot, const struct ib_sge *sge, int access);

/* connect.c */
extern bool rdsx_strict_drop_loopback;
extern bool rdsx_strict_hold_attempts;

/* queue.c */
extern bool rdsx_strict_hold_completions;
extern bool rdsx_strict_keep_qps;
extern bool rdsx_strict_slow_interrupts;
extern bool rdsx_strict_fail_poll;
extern bool rdsx_strict_fatal;

int rdsx_strict_admit_qp(const struct rdsx_device *device, const struct ib_qp_init_attr *attr);
void rdsx_strict_track_qp(const struct rdsx_device *device, struct ib_qp *qp,
			  const struct ib_qp_cap *cap);
struct rdsx_shadow_qp *rdsx_shadow_qp(const struct ib_qp *qp);
bool rdsx_request_is_pending(const struct ib_pd *pd, struct rdsx_use use);
struct rdsx_slot *rdsx_slot_open(struct rdsx_queue *queue, struct ib_cqe *cqe, bool signalled);
void rdsx_slot_commit(struct rdsx_slot *slot);
void rdsx_slot_withdraw(struct rdsx_slot *slot);

/* post.c */
extern bool rdsx_strict_refuse_remote_atomic;

/* mistakes.c */
int rdsx_mistake_commit(const char *name);

/* Zeroed memory for kvfree(). On older kernels, __GFP_NOFAIL warns for more than two pages. */
static inline void *rdsx_shadow_alloc(size_t size)
{
	void *memory;

	do {
		memory = kvzalloc(size, GFP_KERNEL | __GFP_NOWARN);
	} while (!memory);
	return memory;
}

#endif
