/* SPDX-License-Identifier: GPL-2.0-only */
/* A datagram that has come in. It points at no conn, link or device, and may outlive them. */
#ifndef _RDSX_RX_MSG_H
#define _RDSX_RX_MSG_H

#include <linux/ktime.h>
#include <linux/uio.h>

#include "proto/wire.h"
#include "link/link.h"

#define RDSX_SPAN_MIN	(RDSX_TUNED_FRAME_MIN - RDSX_TUNED_HEADER_LEN)

/* Packed, so that one page holds all the spans of the largest datagram. */
struct rdsx_recv_span {
	struct rdsx_recv_buf *from;
	u16 offset;
	u16 len;
} __packed __aligned(4);

/**
 * struct rdsx_rx_msg - a received datagram, from reassembly until it is read
 * @node: in a batch, then in a socket's queue
 * @envelope: as it came
 * @from: the sender's address
 * @footprint: the memory that it holds
 * @obj_size: its own size, or 0 if no object cache can take it
 * @nr_spans: 0 if the payload is in @bytes
 * @tos: of the conn that brought it
 * @from_in_tree: that conn spoke the legacy protocol
 * @seen: when its first frame was looked at, if a socket traces latency
 * @begun: when its reassembly began, if a socket traces latency
 * @queued: when it reached a socket that traces latency
 * @wall: when it reached a socket that wants timestamps
 * @bytes: a payload that was copied
 * @spans: a payload in borrowed receive buffers
 */
struct rdsx_rx_msg {
	struct list_head node;
	struct rdsx_envelope envelope;
	struct rdsx_addr from;
	u32 footprint;
	u16 obj_size;
	u16 nr_spans;
	u8 tos;
	bool from_in_tree;
	ktime_t seen;
	ktime_t begun;
	ktime_t queued;
	ktime_t wall;
	union {
		DECLARE_FLEX_ARRAY(u8, bytes);
		DECLARE_FLEX_ARRAY(struct rdsx_recv_span, spans);
	};
};

static inline void rdsx_rx_msg_init(struct rdsx_rx_msg *datagram,
				    const struct rdsx_envelope *envelope, size_t size)
{
	datagram->envelope = *envelope;
	datagram->footprint = size;
	datagram->obj_size = 0;
	datagram->nr_spans = 0;
	datagram->from_in_tree = false;
	datagram->seen = 0;
	datagram->begun = 0;
	datagram->queued = 0;
	datagram->wall = 0;
}

/*
 * Returns a datagram to be filled by rdsx_rx_msg_append(), or NULL. All but
 * its first and last span must hold RDSX_SPAN_MIN bytes. Does not sleep.
 */
static __always_inline struct rdsx_rx_msg *
rdsx_rx_msg_begin(const struct rdsx_envelope *envelope, struct rdsx_obj_cache *spares)
{
	struct rdsx_rx_msg *datagram;
	size_t size = sizeof(*datagram);

	BUILD_BUG_ON(RDSX_LEGACY_FRAGMENT < RDSX_SPAN_MIN);
	BUILD_BUG_ON(sizeof(*datagram) + (RDSX_MAX_DATAGRAM / RDSX_SPAN_MIN + 2) *
		     sizeof(datagram->spans[0]) > PAGE_SIZE);
	if (envelope->len <= RDSX_COPY_MAX)
		size += envelope->len;
	else
		size += (envelope->len / RDSX_SPAN_MIN + 2) * sizeof(datagram->spans[0]);

	size = rdsx_obj_size(size);
	datagram = rdsx_obj_cache_get(spares, size, GFP_ATOMIC | __GFP_NOWARN);
	if (datagram) {
		rdsx_rx_msg_init(datagram, envelope, size);
		datagram->obj_size = size;
	}
	return datagram;
}

void rdsx_rx_msg_append(struct rdsx_rx_msg *datagram, u32 at, struct rdsx_recv_span span);
struct rdsx_rx_msg *rdsx_rx_msg_from_iter(const struct rdsx_envelope *envelope,
					  struct iov_iter *from);
int rdsx_rx_msg_spans_to_iter(const struct rdsx_rx_msg *datagram, struct iov_iter *to, u32 len);
void rdsx_rx_msg_copy_spans(const struct rdsx_rx_msg *datagram, void *to, u32 len);
void rdsx_rx_msg_put_spans(struct rdsx_rx_msg *datagram);
void rdsx_rx_msg_free(struct rdsx_rx_msg *datagram);
void rdsx_rx_msg_free_list(struct list_head *datagrams);

/* Copies out the first @len bytes. */
static inline int rdsx_rx_msg_to_iter(const struct rdsx_rx_msg *datagram, struct iov_iter *to,
				      u32 len)
{
	if (datagram->nr_spans)
		return rdsx_rx_msg_spans_to_iter(datagram, to, len);
	/* The check of hardened usercopy, without its search for the size of the object. */
	if (WARN_ON_ONCE(struct_size(datagram, bytes, len) > datagram->footprint))
		return -EFAULT;
	return _copy_to_iter(datagram->bytes, len, to) == len ? 0 : -EFAULT;
}

/* Copies the first @len bytes to kernel memory. */
static inline void rdsx_rx_msg_copy(const struct rdsx_rx_msg *datagram, void *to, u32 len)
{
	if (datagram->nr_spans)
		rdsx_rx_msg_copy_spans(datagram, to, len);
	else
		memcpy(to, datagram->bytes, len);
}

static inline u32 rdsx_rx_msg_charge(const struct rdsx_rx_msg *datagram)
{
	return rdsx_charge(datagram->envelope.len, datagram->footprint);
}

#endif
