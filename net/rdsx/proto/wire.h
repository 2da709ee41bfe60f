/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The bytes on the wire, as in Documentation/wire-protocol.md, and nothing
 * else: no state, no locks, no counters. A decoder trusts only the length that
 * it is given.
 */
#ifndef _RDSX_WIRE_H
#define _RDSX_WIRE_H

#include <linux/in6.h>

#include "compat.h"
#include "link/cm_data.h"
#include "link/rails.h"

#define RDSX_MAX_DATAGRAM	0x100000

enum rdsx_wire_fault {
	RDSX_WIRE_OK,
	RDSX_WIRE_SHORT,
	RDSX_WIRE_BAD_CHECKSUM,
	RDSX_WIRE_TOO_LONG,
	RDSX_WIRE_BAD_FRAGMENT,
	RDSX_WIRE_BAD_ACK,
	RDSX_WIRE_BAD_FRAME,
};

#define RDSX_VERSION(major, minor)	((major) << 8 | (minor))
#define RDSX_VERSION_PROPOSED		RDSX_VERSION(3, 1)
/* For any flow or route but the first. A node that knows of neither rejects it. */
#define RDSX_VERSION_JOIN		RDSX_VERSION(0x80, 1)

/* Private data. The family of @from picks the layout. */
struct rdsx_cm_params {
	struct in6_addr from;
	struct in6_addr to;
	u16 version;
	u16 minor_mask;
	u8 tos;
	bool marked;
	bool connects_back;
	bool fails_over;
	/* These are zero unless @version is RDSX_VERSION_JOIN. */
	u8 flow;
	bool probes;
	u64 token;
};

/* The options of a datagram. These are the tuned protocol's own values. */
#define RDSX_ENVELOPE_RDMA_KEY	0x01
#define RDSX_ENVELOPE_COOKIE	0x02
#define RDSX_ENVELOPE_SILENT	0x04
#define RDSX_ENVELOPE_USE_ONCE	0x08
#define RDSX_ENVELOPE_TAG	0x10

/* All that travels with a datagram's payload, in either protocol. */
struct rdsx_envelope {
	u64 seq;
	u64 cookie;
	u32 rdma_key;
	u32 len;
	u16 from_port;
	u16 to_port;
	u8 options;
	u8 tag;		/* of the cookie that had @rdma_key */
};

/* A congestion map, in words of 64 ports. */
#define RDSX_MAP_WORDS		1024

#define RDSX_LEGACY_HEADER_LEN	48
#define RDSX_LEGACY_FRAGMENT	4096
#define RDSX_LEGACY_FRAME_MAX	(RDSX_LEGACY_HEADER_LEN + RDSX_LEGACY_FRAGMENT)
#define RDSX_LEGACY_MAP_LEN	(RDSX_MAP_WORDS * 8)

#define RDSX_LEGACY_MAP		0x01
#define RDSX_LEGACY_ACK_NOW	0x02
#define RDSX_LEGACY_RESENT	0x04

struct rdsx_legacy_header {
	struct rdsx_envelope envelope;
	u64 ack;
	u8 flags;
};

#define RDSX_TUNED_HEADER_LEN	24
#define RDSX_TUNED_HELLO_LEN	48
#define RDSX_TUNED_FRAME_MIN	4096
/* A frame in the middle of a datagram holds at least this much of it, or is full. */
#define RDSX_TUNED_PIECE_MIN	4096U
#define RDSX_TUNED_RECORD_LEN	8
#define RDSX_TUNED_RANGE_LEN	4
#define RDSX_TUNED_WORD_LEN	10
#define RDSX_TUNED_REPORT_LEN	8
#define RDSX_TUNED_REPORTS_MAX	256

enum rdsx_tuned_type {
	RDSX_TUNED_HELLO = 1,
	RDSX_TUNED_DATA,
	RDSX_TUNED_ACK,
	RDSX_TUNED_CONGESTION,
	RDSX_TUNED_RETURN,
	RDSX_TUNED_CLOSE,
	RDSX_TUNED_STAY,
	RDSX_TUNED_ADDRESSES,
	RDSX_TUNED_MOVE,
	RDSX_TUNED_REQUEST,
	RDSX_TUNED_RESPONSE,
	RDSX_TUNED_CONTROL_RESPONSE,
	RDSX_TUNED_NO_SOCKET = 16,
};

#define RDSX_TUNED_ACK_NOW	0x01
#define RDSX_TUNED_CONTINUES	0x02
#define RDSX_TUNED_STARVED	0x04
#define RDSX_TUNED_BULK		0x08
#define RDSX_TUNED_LARGE	0x10

struct rdsx_tuned_header {
	u64 ack;
	u64 seq;
	u16 data_credits;
	u8 control_credits;
	u8 type;
	u8 flags;
};

#define RDSX_FEATURE_HEARTBEAT	0x01
#define RDSX_FEATURE_RETURN	0x02
#define RDSX_FEATURE_EPOCH	0x04
#define RDSX_FEATURE_KEYS	0x08
#define RDSX_FEATURE_CLOSE	0x10
#define RDSX_FEATURE_FLOWS	0x20
#define RDSX_FEATURE_LARGE	0x40
#define RDSX_FEATURE_ROUTES	0x80
#define RDSX_FEATURE_FRAMED	0x100
#define RDSX_FEATURE_NO_SOCKET	0x400
#define RDSX_FEATURES		0x5ff

#define RDSX_HELLO_BAD_ACCESS	0x01
#define RDSX_HELLO_DISCARDED	0x02
#define RDSX_HELLO_WILL_DISCARD	0x04

struct rdsx_hello {
	u64 incarnation;
	u64 seen;
	u32 max_frame;
	u32 features;
	u32 flags;
	u32 epoch;
	u64 boot_id;	/* 0 without RDSX_FEATURE_CLOSE */
	u8 flows;	/* 0 without RDSX_FEATURE_FLOWS */
	u8 tag;		/* 0 without RDSX_FEATURE_FRAMED */
};

/* A checked CONGESTION body: words @first to @end - 1, of which @count are listed. */
struct rdsx_map_range {
	u16 first;
	u16 end;
	u32 count;
	const u8 *listed;
};

/* An ADDRESSES body. @token lets the receiver use the routes; a later one has a higher @version. */
struct rdsx_addresses {
	u64 token;
	u32 version;
	struct rdsx_rails rails;
};

#define RDSX_TUNED_ADDRESSES_LEN 13
#define RDSX_TUNED_RAIL_LEN	17

#define RDSX_TUNED_REQUEST_LEN	24
#define RDSX_TUNED_OPERANDS_LEN	32
#define RDSX_TUNED_RESPONSE_LEN	4
/* The most that a request may name, and how many may be unanswered. */
#define RDSX_TUNED_REQUEST_BYTES 0x1000000
#define RDSX_TUNED_REQUESTS_MAX	64

enum rdsx_request_kind {
	RDSX_REQUEST_READ,
	RDSX_REQUEST_WRITE,
	RDSX_REQUEST_FETCH_ADD,
	RDSX_REQUEST_COMPARE_SWAP,
};

/* A REQUEST body, but for the bytes of a WRITE, which are those from @offset on. */
struct rdsx_wire_request {
	u8 kind;
	bool if_use_once;
	bool can_post;		/* an atomic that its sender could give to the adapters instead */
	u8 tag;
	u32 key;
	u64 remote;
	u32 len;
	u32 offset;
	u64 operands[4];	/* of an atomic: compare or add, its mask, swap, and its mask */
};

/* The first byte of a RESPONSE body. */
enum rdsx_response_status {
	RDSX_RESPONSE_OK,
	RDSX_RESPONSE_REFUSED,
	RDSX_RESPONSE_NOT_USE_ONCE,
	RDSX_RESPONSE_USE_ADAPTER,
};

/* One report of a NO_SOCKET body: @count datagrams from @from_port found nobody at @to_port. */
struct rdsx_no_socket {
	u16 from_port;
	u16 to_port;
	u32 count;
};

void rdsx_cm_data_encode(struct rdsx_cm_data *out, const struct rdsx_cm_params *in);
bool rdsx_cm_data_decode(struct rdsx_cm_params *out, const struct rdsx_cm_data *in,
			 bool ipv4);
u16 rdsx_cm_version_to_accept(const struct rdsx_cm_params *request);

void rdsx_legacy_encode(u8 *out, const struct rdsx_legacy_header *in);
enum rdsx_wire_fault rdsx_legacy_decode(struct rdsx_legacy_header *out, const u8 *in, u32 len);

void rdsx_tuned_encode(u8 *out, const struct rdsx_tuned_header *in);
enum rdsx_wire_fault rdsx_tuned_decode(struct rdsx_tuned_header *out, const u8 *in, u32 len);
void rdsx_hello_encode(u8 *out, const struct rdsx_hello *in);
enum rdsx_wire_fault rdsx_hello_decode(struct rdsx_hello *out, const u8 *in, u32 len);
void rdsx_record_encode_options(u8 *out, const struct rdsx_envelope *in);
enum rdsx_wire_fault rdsx_record_decode_options(struct rdsx_envelope *out, const u8 *in, u32 len);
void rdsx_map_range_encode(u8 *out, u16 first, u16 end);
void rdsx_map_word_encode(u8 *out, u16 index, u64 word);
enum rdsx_wire_fault rdsx_map_range_decode(struct rdsx_map_range *out, const u8 *in, u32 len);
u64 rdsx_map_range_next(struct rdsx_map_range *range, u16 index);
void rdsx_addresses_encode(u8 *out, const struct rdsx_addresses *in);
enum rdsx_wire_fault rdsx_addresses_decode(struct rdsx_addresses *out, const u8 *in, u32 len);
void rdsx_request_encode(u8 *out, const struct rdsx_wire_request *in);
enum rdsx_wire_fault rdsx_request_decode(struct rdsx_wire_request *out, const u8 *in, u32 len);
void rdsx_response_encode(u8 *out, u8 status);
enum rdsx_wire_fault rdsx_response_decode(u8 *status, const u8 *in, u32 len);
void rdsx_no_socket_encode(u8 *out, const struct rdsx_no_socket *in);
enum rdsx_wire_fault rdsx_no_socket_decode(struct rdsx_no_socket *out, const u8 *in, u32 len);

static inline u32 rdsx_addresses_len(const struct rdsx_addresses *addresses)
{
	return RDSX_TUNED_ADDRESSES_LEN + addresses->rails.count * RDSX_TUNED_RAIL_LEN;
}

static inline u32 rdsx_wire_request_len(const struct rdsx_wire_request *request)
{
	return RDSX_TUNED_REQUEST_LEN +
	       (request->kind >= RDSX_REQUEST_FETCH_ADD ? RDSX_TUNED_OPERANDS_LEN : 0);
}

static inline u32 rdsx_record_len(const struct rdsx_envelope *envelope)
{
	if (likely(!envelope->options))
		return RDSX_TUNED_RECORD_LEN;
	return RDSX_TUNED_RECORD_LEN + (envelope->options & RDSX_ENVELOPE_RDMA_KEY ? 4 : 0) +
	       (envelope->options & RDSX_ENVELOPE_COOKIE ? 8 : 0) +
	       (envelope->options & RDSX_ENVELOPE_TAG ? 1 : 0);
}

/* Writes rdsx_record_len() bytes. */
static inline void rdsx_record_encode(u8 *out, const struct rdsx_envelope *in)
{
	put_unaligned_be16(in->from_port, out);
	put_unaligned_be16(in->to_port, out + 2);
	put_unaligned_be32(in->options << 24 | in->len, out + 4);
	if (unlikely(in->options))
		rdsx_record_encode_options(out + RDSX_TUNED_RECORD_LEN, in);
}

/* Fills all of @out but its number, from rdsx_record_len() bytes. */
static inline enum rdsx_wire_fault rdsx_record_decode(struct rdsx_envelope *out, const u8 *in,
						      u32 len)
{
	if (len < RDSX_TUNED_RECORD_LEN)
		return RDSX_WIRE_SHORT;

	out->from_port = get_unaligned_be16(in);
	out->to_port = get_unaligned_be16(in + 2);
	out->options = in[4];
	out->len = get_unaligned_be32(in + 4) & 0xffffff;
	out->rdma_key = 0;
	out->cookie = 0;
	out->tag = 0;
	if (out->len > RDSX_MAX_DATAGRAM)
		return RDSX_WIRE_TOO_LONG;
	return likely(!out->options) ? RDSX_WIRE_OK : rdsx_record_decode_options(out, in, len);
}

#endif
