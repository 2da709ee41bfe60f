// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "flow/rx_msg.h"

/*
 * Adds @span to the payload at byte @at. A small datagram copies it; a large one takes a reference
 * to the receive buffer. For the poller.
 */
void rdsx_rx_msg_append(struct rdsx_rx_msg *datagram, u32 at, struct rdsx_recv_span span)
{
	if (datagram->envelope.len <= RDSX_COPY_MAX) {
		memcpy(datagram->bytes + at, rdsx_buf_data(&span.from->buf) + span.offset,
		       span.len);
		rdsx_count_add(copy_in_kernel, span.len);
	} else if (span.len) {
		rdsx_recv_buf_lend(span.from);
		datagram->spans[datagram->nr_spans++] = span;
		datagram->footprint += span.from->buf.size;
	}
}

/*
 * Copies a payload into a new rx_msg, which the caller owns, for loopback delivery. Sleeps.
 * Returns -ENOMEM or -EFAULT as a pointer.
 */
struct rdsx_rx_msg *rdsx_rx_msg_from_iter(const struct rdsx_envelope *envelope,
					  struct iov_iter *from)
{
	struct rdsx_rx_msg *datagram;
	size_t size = sizeof(*datagram) + envelope->len;

	datagram = kvmalloc(size, GFP_KERNEL_ACCOUNT);
	if (!datagram)
		return ERR_PTR(-ENOMEM);

	rdsx_rx_msg_init(datagram, envelope, size);
	if (envelope->len && !copy_from_iter_full(datagram->bytes, envelope->len, from)) {
		kvfree(datagram);
		return ERR_PTR(-EFAULT);
	}
	return datagram;
}

/* Copies the first @len bytes of a payload in spans to @to. May sleep. Returns 0 or -EFAULT. */
int rdsx_rx_msg_spans_to_iter(const struct rdsx_rx_msg *datagram, struct iov_iter *to, u32 len)
{
	const struct rdsx_recv_span *span = datagram->spans;

	for (; len; span++) {
		u32 part = min_t(u32, len, span->len);

		if (copy_to_iter(rdsx_buf_data(&span->from->buf) + span->offset, part, to) != part)
			return -EFAULT;
		len -= part;
	}
	return 0;
}

/* Copies the first @len bytes of a payload in spans to kernel memory. Does not sleep. */
void rdsx_rx_msg_copy_spans(const struct rdsx_rx_msg *datagram, void *to, u32 len)
{
	const struct rdsx_recv_span *span = datagram->spans;

	for (; len; span++) {
		u32 part = min_t(u32, len, span->len);

		memcpy(to, rdsx_buf_data(&span->from->buf) + span->offset, part);
		to += part;
		len -= part;
	}
}

/* Drops the references of @datagram to its receive buffers. Does not sleep. */
void rdsx_rx_msg_put_spans(struct rdsx_rx_msg *datagram)
{
	while (datagram->nr_spans)
		rdsx_recv_buf_put(datagram->spans[--datagram->nr_spans].from);
}

/* Frees @datagram and puts its receive buffers. Sleeps only if it is a vmalloc()ed loopback one. */
void rdsx_rx_msg_free(struct rdsx_rx_msg *datagram)
{
	rdsx_rx_msg_put_spans(datagram);
	kvfree(datagram);
}

/* rdsx_rx_msg_free() for each of @datagrams. Leaves the list empty. */
void rdsx_rx_msg_free_list(struct list_head *datagrams)
{
	struct rdsx_rx_msg *datagram, *next;

	list_for_each_entry_safe(datagram, next, datagrams, node)
		rdsx_rx_msg_free(datagram);
	INIT_LIST_HEAD(datagrams);
}
