/* SPDX-License-Identifier: GPL-2.0-only */
/* A datagram that has come in. It points at no conn, link or device, and may outlive them. */
#ifndef _RDSX_DATAGRAM_H
#define _RDSX_DATAGRAM_H

#include <linux/ktime.h>
#include <linux/uio.h>

#include "conn/wire.h"
#include "link/link.h"

#define RDSX_SPAN_MIN	(RDSX_TUNED_FRAME_MIN - RDSX_TUNED_HEADER_LEN)

/* Packed, so that a page holds those of the largest datagram. */
struct rdsx_recv_span {
	struct rdsx_recv_buf *from;
	u16 offset;
	u16 len;
} __packed __aligned(4);

/**
 * struct rdsx_datagram - see above
 * @node: in a batch, then in a socket's queue
 * @envelope: as it came
 * @from: the sender's address
 * @footprint: the memory that it holds
 * @stock_size: its own size, or 0 if no stock can take it
 * @nr_spans: 0 if the payload is in @bytes
 * @tos: of the conn that brought it
 * @from_in_tree: that conn spoke the legacy protocol
 * @seen: when its first frame was looked at, if a socket traces latency
 * @begun: when its reassembly began, likewise
 * @queued: when it reached a socket that traces latency
 * @wall: when it reached a socket that wants timestamps
 * @bytes: a payload that was copied
 * @spans: a payload in borrowed receive buffers
 */
struct rdsx_datagram {
	struct list_head node;
	struct rdsx_envelope envelope;
	struct rdsx_addr from;
	u32 footprint;
	u16 stock_size;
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

static inline void rdsx_datagram_init(struct rdsx_datagram *datagram,
				      const struct rdsx_envelope *envelope, size_t size)
{
	datagram->envelope = *envelope;
	datagram->footprint = size;
	datagram->stock_size = 0;
	datagram->nr_spans = 0;
	datagram->from_in_tree = false;
	datagram->seen = 0;
	datagram->begun = 0;
	datagram->queued = 0;
	datagram->wall = 0;
}

/*
 * Returns a datagram to be filled by rdsx_datagram_append(), or NULL. All but
 * its first and last span must hold RDSX_SPAN_MIN bytes. Does not sleep.
 */
static __always_inline struct rdsx_datagram *
rdsx_datagram_begin(const struct rdsx_envelope *envelope, struct rdsx_stock *spares)
{
	struct rdsx_datagram *datagram;
	size_t size = sizeof(*datagram);

	BUILD_BUG_ON(RDSX_LEGACY_FRAGMENT < RDSX_SPAN_MIN);
	BUILD_BUG_ON(sizeof(*datagram) + (RDSX_MAX_DATAGRAM / RDSX_SPAN_MIN + 2) *
		     sizeof(datagram->spans[0]) > PAGE_SIZE);
	if (envelope->len <= RDSX_COPY_MAX)
		size += envelope->len;
	else
		size += (envelope->len / RDSX_SPAN_MIN + 2) * sizeof(datagram->spans[0]);

	size = rdsx_stock_size(size);
	datagram = rdsx_stock_get(spares, size, GFP_ATOMIC | __GFP_NOWARN);
	if (datagram) {
		rdsx_datagram_init(datagram, envelope, size);
		datagram->stock_size = size;
	}
	return datagram;
}

void rdsx_datagram_append(struct rdsx_datagram *datagram, u32 at, struct rdsx_recv_span span);
struct rdsx_datagram *rdsx_datagram_from_iter(const struct rdsx_envelope *envelope,
					      struct iov_iter *from);
int rdsx_datagram_spans_to_iter(const struct rdsx_datagram *datagram, struct iov_iter *to, u32 len);
void rdsx_datagram_copy_spans(const struct rdsx_datagram *datagram, void *to, u32 len);
void rdsx_datagram_put_spans(struct rdsx_datagram *datagram);
void rdsx_datagram_free(struct rdsx_datagram *datagram);
void rdsx_datagram_free_list(struct list_head *datagrams);

/* Copies out the first @len bytes. */
static inline int rdsx_datagram_to_iter(const struct rdsx_datagram *datagram, struct iov_iter *to,
					u32 len)
{
	if (datagram->nr_spans)
		return rdsx_datagram_spans_to_iter(datagram, to, len);
	return copy_to_iter(datagram->bytes, len, to) == len ? 0 : -EFAULT;
}

/* The same, into kernel memory. */
static inline void rdsx_datagram_copy(const struct rdsx_datagram *datagram, void *to, u32 len)
{
	if (datagram->nr_spans)
		rdsx_datagram_copy_spans(datagram, to, len);
	else
		memcpy(to, datagram->bytes, len);
}

static inline u32 rdsx_datagram_charge(const struct rdsx_datagram *datagram)
{
	return rdsx_charge(datagram->envelope.len, datagram->footprint);
}

#endif
