// SPDX-License-Identifier: GPL-2.0-only
#include <net/ipv6.h>

#include "compat.h"
#include "proto/wire.h"

#define RDSX_MARK_MAGIC		0xd578
#define RDSX_MARK_REVISION	1
#define RDSX_MARK_CALLS_BACK	0x01
#define RDSX_MARK_FAILS_OVER	0x02
#define RDSX_MARK_PROBES	0x04
#define RDSX_REQUEST_IF_USE_ONCE 0x01
#define RDSX_REQUEST_CAN_POST	0x02
#define RDSX_MINOR_MASK		0x0003

/* What follows the two addresses in private data. */
struct rdsx_raw_cm_data {
	__be16 version;
	__be16 minor_mask;
	u8 tos;
	u8 flow;
	__be64 token;
	u8 unused[6];
	__be16 magic;
	u8 revision;
	u8 flags;
} __packed;

struct rdsx_raw_legacy {
	__be64 seq;
	__be64 ack;
	__be32 len;
	__be16 from_port;
	__be16 to_port;
	u8 flags;
	u8 unused[5];
	__sum16 checksum;
	u8 extensions[16];
} __packed;

struct rdsx_raw_tuned {
	u8 type;
	u8 flags;
	__sum16 checksum;
	__be16 data_credits;
	u8 control_credits;
	u8 reserved;
	__be64 ack;
	__be64 seq;
} __packed;

struct rdsx_raw_hello {
	__be64 incarnation;
	__be64 seen;
	__be32 max_frame;
	__be32 features;
	__be32 flags;
	__be32 epoch;
	__be64 boot_id;
	u8 flows;
	u8 tag;
	u8 unused[6];
} __packed;

struct rdsx_raw_request {
	u8 kind;
	u8 flags;
	u8 tag;
	u8 unused;
	__be32 key;
	__be64 remote;
	__be32 len;
	__be32 offset;
} __packed;

static_assert(sizeof(struct rdsx_raw_request) == RDSX_TUNED_REQUEST_LEN);
static_assert(sizeof(struct rdsx_raw_legacy) == RDSX_LEGACY_HEADER_LEN);
static_assert(sizeof(struct rdsx_raw_tuned) == RDSX_TUNED_HEADER_LEN);
static_assert(sizeof(struct rdsx_raw_hello) == RDSX_TUNED_HELLO_LEN);
static_assert(sizeof(struct rdsx_raw_cm_data) + 2 * 16 == RDSX_CM_DATA_MAX);

enum {
	RDSX_EXTENSION_END,
	RDSX_EXTENSION_RDMA_KEY = 2,
	RDSX_EXTENSION_COOKIE,
	RDSX_EXTENSION_TYPES = 16,
};

static const u8 rdsx_extension_len[RDSX_EXTENSION_TYPES] = {
	[1] = 4, [RDSX_EXTENSION_RDMA_KEY] = 4, [RDSX_EXTENSION_COOKIE] = 8,
	[4] = 8, [5] = 2, [6] = 4, [8] = 1,
};

/*
 * The Internet checksum of a header, which is 0 if its own is right. Frames lie
 * at any alignment, which ip_fast_csum() does not allow. @len is a multiple of 24.
 */
static __always_inline __sum16 rdsx_checksum(const u8 *header, u32 len)
{
	u64 sum = 0;
	u32 i;

	for (i = 0; i < len; i += 24) {
		sum += (u64)get_unaligned((u32 *)(header + i)) +
		       get_unaligned((u32 *)(header + i + 4)) +
		       get_unaligned((u32 *)(header + i + 8)) +
		       get_unaligned((u32 *)(header + i + 12)) +
		       get_unaligned((u32 *)(header + i + 16)) +
		       get_unaligned((u32 *)(header + i + 20));
	}
	return csum_fold((__force __wsum)upper_32_bits(sum + rol64(sum, 32)));
}

static void rdsx_cookie_encode(u8 *out, u64 cookie)
{
	put_unaligned_be32(lower_32_bits(cookie), out);
	put_unaligned_be32(upper_32_bits(cookie), out + 4);
}

static u64 rdsx_cookie_decode(const u8 *in)
{
	return (u64)get_unaligned_be32(in + 4) << 32 | get_unaligned_be32(in);
}

/* Builds the rdma_cm private data of a request or accept. Any context, like all of this file. */
void rdsx_cm_data_encode(struct rdsx_cm_data *out, const struct rdsx_cm_params *in)
{
	u32 addr_len = ipv6_addr_v4mapped(&in->from) ? 4 : 16;
	struct rdsx_raw_cm_data raw = {
		.version = htons(in->version),
		.minor_mask = htons(RDSX_MINOR_MASK),
		.tos = in->tos,
		.flow = in->flow,
		.token = cpu_to_be64(in->token),
		.magic = in->marked ? htons(RDSX_MARK_MAGIC) : 0,
		.revision = in->marked ? RDSX_MARK_REVISION : 0,
		.flags = (in->connects_back ? RDSX_MARK_CALLS_BACK : 0) |
			 (in->fails_over ? RDSX_MARK_FAILS_OVER : 0) |
			 (in->probes ? RDSX_MARK_PROBES : 0),
	};

	memcpy(out->bytes, in->from.s6_addr + 16 - addr_len, addr_len);
	memcpy(out->bytes + addr_len, in->to.s6_addr + 16 - addr_len, addr_len);
	memcpy(out->bytes + 2 * addr_len, &raw, sizeof(raw));
	out->len = 2 * addr_len + sizeof(raw);
}

/* Parses private data; false if it is short. A 32-bit in-tree peer omits the mark's bytes. */
bool rdsx_cm_data_decode(struct rdsx_cm_params *out, const struct rdsx_cm_data *in,
			 bool ipv4)
{
	u32 addr_len = ipv4 ? 4 : 16;
	struct rdsx_raw_cm_data raw = {};
	bool joins;

	if (in->len < 2 * addr_len + offsetof(struct rdsx_raw_cm_data, magic))
		return false;

	ipv6_addr_set_v4mapped(0, &out->from);
	ipv6_addr_set_v4mapped(0, &out->to);
	memcpy(out->from.s6_addr + 16 - addr_len, in->bytes, addr_len);
	memcpy(out->to.s6_addr + 16 - addr_len, in->bytes + addr_len, addr_len);
	memcpy(&raw, in->bytes + 2 * addr_len, min_t(u32, in->len - 2 * addr_len, sizeof(raw)));
	out->version = ntohs(raw.version);
	out->minor_mask = ntohs(raw.minor_mask);
	out->tos = raw.tos;
	out->marked = raw.magic == htons(RDSX_MARK_MAGIC) && raw.revision;
	out->connects_back = out->marked && (raw.flags & RDSX_MARK_CALLS_BACK);
	out->fails_over = out->marked && (raw.flags & RDSX_MARK_FAILS_OVER);
	joins = out->marked && out->version == RDSX_VERSION_JOIN;
	out->flow = joins ? raw.flow : 0;
	out->probes = joins && (raw.flags & RDSX_MARK_PROBES);
	out->token = joins ? be64_to_cpu(raw.token) : 0;
	return true;
}

/* The version with which to accept @request, or 0 to reject it. */
u16 rdsx_cm_version_to_accept(const struct rdsx_cm_params *request)
{
	u8 major = request->version >> 8;

	if (request->version == RDSX_VERSION_PROPOSED)
		return request->version;
	if (request->version == RDSX_VERSION_JOIN)
		return request->flow || request->token ? request->version : 0;
	if (major == 4 && (request->minor_mask & BIT(1)))
		return RDSX_VERSION(4, 1);
	if (major == 0 || (major == 4 && (request->minor_mask & BIT(0))))
		return RDSX_VERSION(4, 0);
	return 0;
}

/* Writes a legacy header of RDSX_LEGACY_HEADER_LEN bytes, with extensions and checksum. */
void rdsx_legacy_encode(u8 *out, const struct rdsx_legacy_header *in)
{
	const struct rdsx_envelope *envelope = &in->envelope;
	struct rdsx_raw_legacy *raw = (void *)out;
	u8 *extension = raw->extensions;

	*raw = (struct rdsx_raw_legacy){
		.seq = cpu_to_be64(envelope->seq),
		.ack = cpu_to_be64(in->ack),
		.len = htonl(envelope->len),
		.from_port = htons(envelope->from_port),
		.to_port = htons(envelope->to_port),
		.flags = in->flags,
	};
	if (envelope->options & RDSX_ENVELOPE_RDMA_KEY) {
		*extension++ = RDSX_EXTENSION_RDMA_KEY;
		put_unaligned_be32(envelope->rdma_key, extension);
		extension += 4;
	}
	if (envelope->options & RDSX_ENVELOPE_COOKIE) {
		*extension++ = RDSX_EXTENSION_COOKIE;
		rdsx_cookie_encode(extension, envelope->cookie);
	}
	raw->checksum = rdsx_checksum(out, sizeof(*raw));
}

static void rdsx_extensions_decode(struct rdsx_envelope *out, const u8 *in, const u8 *end)
{
	while (in < end) {
		u8 type = *in++;

		if (type == RDSX_EXTENSION_END || type >= RDSX_EXTENSION_TYPES ||
		    rdsx_extension_len[type] > end - in)
			return;

		if (type == RDSX_EXTENSION_RDMA_KEY) {
			out->options |= RDSX_ENVELOPE_RDMA_KEY;
			out->rdma_key = get_unaligned_be32(in);
		} else if (type == RDSX_EXTENSION_COOKIE) {
			out->options |= RDSX_ENVELOPE_COOKIE;
			out->cookie = rdsx_cookie_decode(in);
		}
		in += rdsx_extension_len[type];
	}
}

/*
 * Checks and parses the header of a legacy frame of @len bytes. Leaves the message's length
 * unchecked: in an ack-only frame it means nothing.
 */
enum rdsx_wire_fault rdsx_legacy_decode(struct rdsx_legacy_header *out, const u8 *in, u32 len)
{
	const struct rdsx_raw_legacy *raw = (const void *)in;

	if (len < sizeof(*raw))
		return RDSX_WIRE_SHORT;
	if (len > RDSX_LEGACY_FRAME_MAX)
		return RDSX_WIRE_TOO_LONG;
	if (raw->checksum && rdsx_checksum(in, sizeof(*raw)))
		return RDSX_WIRE_BAD_CHECKSUM;

	*out = (struct rdsx_legacy_header){
		.envelope.seq = be64_to_cpu(raw->seq),
		.envelope.len = ntohl(raw->len),
		.envelope.from_port = ntohs(raw->from_port),
		.envelope.to_port = ntohs(raw->to_port),
		.ack = be64_to_cpu(raw->ack),
		.flags = raw->flags,
	};
	rdsx_extensions_decode(&out->envelope, raw->extensions, in + sizeof(*raw));
	return RDSX_WIRE_OK;
}

/* Writes a tuned header of RDSX_TUNED_HEADER_LEN bytes, with its checksum. */
void rdsx_tuned_encode(u8 *out, const struct rdsx_tuned_header *in)
{
	struct rdsx_raw_tuned *raw = (void *)out;

	*raw = (struct rdsx_raw_tuned){
		.type = in->type,
		.flags = in->flags,
		.data_credits = htons(in->data_credits),
		.control_credits = in->control_credits,
		.ack = cpu_to_be64(in->ack),
		.seq = cpu_to_be64(in->seq),
	};
	raw->checksum = rdsx_checksum(out, sizeof(*raw));
}

/* Parses the header of a tuned frame of @len bytes, checking length, checksum and type. */
enum rdsx_wire_fault rdsx_tuned_decode(struct rdsx_tuned_header *out, const u8 *in, u32 len)
{
	const struct rdsx_raw_tuned *raw = (const void *)in;

	if (len < sizeof(*raw))
		return RDSX_WIRE_SHORT;
	if (rdsx_checksum(in, sizeof(*raw)))
		return RDSX_WIRE_BAD_CHECKSUM;
	if ((raw->type < RDSX_TUNED_HELLO || raw->type > RDSX_TUNED_CONTROL_RESPONSE) &&
	    raw->type != RDSX_TUNED_NO_SOCKET)
		return RDSX_WIRE_BAD_FRAME;

	*out = (struct rdsx_tuned_header){
		.type = raw->type,
		.flags = raw->flags,
		.data_credits = ntohs(raw->data_credits),
		.control_credits = raw->control_credits,
		.ack = be64_to_cpu(raw->ack),
		.seq = be64_to_cpu(raw->seq),
	};
	return RDSX_WIRE_OK;
}

/* Writes a HELLO body of RDSX_TUNED_HELLO_LEN bytes. */
void rdsx_hello_encode(u8 *out, const struct rdsx_hello *in)
{
	*(struct rdsx_raw_hello *)out = (struct rdsx_raw_hello){
		.incarnation = cpu_to_be64(in->incarnation),
		.seen = cpu_to_be64(in->seen),
		.max_frame = htonl(in->max_frame),
		.features = htonl(in->features),
		.flags = htonl(in->flags),
		.epoch = htonl(in->epoch),
		.boot_id = cpu_to_be64(in->boot_id),
		.flows = in->flows,
		.tag = in->tag,
	};
}

/* Checks and parses a HELLO body of @len bytes. Its features say how long it must be. */
enum rdsx_wire_fault rdsx_hello_decode(struct rdsx_hello *out, const u8 *in, u32 len)
{
	const struct rdsx_raw_hello *raw = (const void *)in;

	if (len < offsetof(struct rdsx_raw_hello, boot_id))
		return RDSX_WIRE_SHORT;

	out->incarnation = be64_to_cpu(raw->incarnation);
	out->seen = be64_to_cpu(raw->seen);
	out->max_frame = ntohl(raw->max_frame);
	out->features = ntohl(raw->features);
	out->flags = ntohl(raw->flags);
	out->epoch = ntohl(raw->epoch);
	out->boot_id = 0;
	if (out->features & RDSX_FEATURE_CLOSE) {
		if (len < offsetofend(struct rdsx_raw_hello, boot_id))
			return RDSX_WIRE_SHORT;
		out->boot_id = be64_to_cpu(raw->boot_id);
	}
	out->flows = 0;
	if (out->features & RDSX_FEATURE_FLOWS) {
		if (len < sizeof(*raw))
			return RDSX_WIRE_SHORT;
		out->flows = raw->flows;
		/* Without a boot id, each flow would seem to be of another life. */
		if (!out->flows || !out->boot_id)
			return RDSX_WIRE_BAD_FRAME;
	}
	if ((out->features & RDSX_FEATURE_FRAMED) && len < sizeof(*raw))
		return RDSX_WIRE_SHORT;
	out->tag = out->features & RDSX_FEATURE_FRAMED ? raw->tag : 0;
	if (!out->incarnation || out->max_frame < RDSX_TUNED_FRAME_MIN)
		return RDSX_WIRE_BAD_FRAME;
	return RDSX_WIRE_OK;
}

/* Writes the rkey, cookie and tag, where present, that follow a record's fixed part. */
void rdsx_record_encode_options(u8 *out, const struct rdsx_envelope *in)
{
	if (in->options & RDSX_ENVELOPE_RDMA_KEY) {
		put_unaligned_be32(in->rdma_key, out);
		out += 4;
	}
	if (in->options & RDSX_ENVELOPE_COOKIE) {
		rdsx_cookie_encode(out, in->cookie);
		out += 8;
	}
	if (in->options & RDSX_ENVELOPE_TAG)
		*out = in->tag;
}

/* Checks out->options, and reads the rkey, cookie and tag of the record that starts at @in. */
enum rdsx_wire_fault rdsx_record_decode_options(struct rdsx_envelope *out, const u8 *in, u32 len)
{
	if (out->options & ~(RDSX_ENVELOPE_RDMA_KEY | RDSX_ENVELOPE_COOKIE | RDSX_ENVELOPE_SILENT |
			     RDSX_ENVELOPE_USE_ONCE | RDSX_ENVELOPE_TAG))
		return RDSX_WIRE_BAD_FRAME;
	if (len < rdsx_record_len(out))
		return RDSX_WIRE_SHORT;

	in += RDSX_TUNED_RECORD_LEN;
	if (out->options & RDSX_ENVELOPE_RDMA_KEY) {
		out->rdma_key = get_unaligned_be32(in);
		in += 4;
	}
	if (out->options & RDSX_ENVELOPE_COOKIE) {
		out->cookie = rdsx_cookie_decode(in);
		in += 8;
	}
	if (out->options & RDSX_ENVELOPE_TAG)
		out->tag = *in;
	return RDSX_WIRE_OK;
}

/* Starts a CONGESTION body that covers the map's words @first to @end - 1. */
void rdsx_map_range_encode(u8 *out, u16 first, u16 end)
{
	put_unaligned_be16(first, out);
	put_unaligned_be16(end, out + 2);
}

/* Writes one entry of a CONGESTION body: a non-zero @word of the map, and its @index. */
void rdsx_map_word_encode(u8 *out, u16 index, u64 word)
{
	put_unaligned_be16(index, out);
	put_unaligned_be64(word, out + 2);
}

/* Checks a CONGESTION body of @len bytes, for rdsx_map_range_next(). @out points into @in. */
enum rdsx_wire_fault rdsx_map_range_decode(struct rdsx_map_range *out, const u8 *in, u32 len)
{
	u32 i, least;

	if (len < RDSX_TUNED_RANGE_LEN || (len - RDSX_TUNED_RANGE_LEN) % RDSX_TUNED_WORD_LEN)
		return RDSX_WIRE_BAD_FRAME;

	out->first = get_unaligned_be16(in);
	out->end = get_unaligned_be16(in + 2);
	out->count = (len - RDSX_TUNED_RANGE_LEN) / RDSX_TUNED_WORD_LEN;
	out->listed = in + RDSX_TUNED_RANGE_LEN;
	if (out->first > out->end || out->end > RDSX_MAP_WORDS)
		return RDSX_WIRE_BAD_FRAME;

	for (i = 0, least = out->first; i < out->count; i++) {
		u16 index = get_unaligned_be16(out->listed + i * RDSX_TUNED_WORD_LEN);

		if (index < least || index >= out->end)
			return RDSX_WIRE_BAD_FRAME;
		least = index + 1;
	}
	return RDSX_WIRE_OK;
}

/* Returns word @index of the map. Ask for each word of the range in turn. */
u64 rdsx_map_range_next(struct rdsx_map_range *range, u16 index)
{
	const u8 *entry = range->listed;

	if (!range->count || get_unaligned_be16(entry) != index)
		return 0;
	range->listed += RDSX_TUNED_WORD_LEN;
	range->count--;
	return get_unaligned_be64(entry + 2);
}

/* Writes an ADDRESSES body of rdsx_addresses_len() bytes. */
void rdsx_addresses_encode(u8 *out, const struct rdsx_addresses *in)
{
	const struct rdsx_rail *rail = in->rails.rails;

	put_unaligned_be64(in->token, out);
	put_unaligned_be32(in->version, out + 8);
	out[12] = in->rails.count;
	for (out += RDSX_TUNED_ADDRESSES_LEN; rail < in->rails.rails + in->rails.count; rail++) {
		memcpy(out, &rail->ip, sizeof(rail->ip));
		out[16] = rail->flags;
		out += RDSX_TUNED_RAIL_LEN;
	}
}

/* Checks and parses an ADDRESSES body of @len bytes. Rails beyond RDSX_RAILS_MAX are left out. */
enum rdsx_wire_fault rdsx_addresses_decode(struct rdsx_addresses *out, const u8 *in, u32 len)
{
	u32 count;

	if (len < RDSX_TUNED_ADDRESSES_LEN ||
	    len - RDSX_TUNED_ADDRESSES_LEN < (u32)in[12] * RDSX_TUNED_RAIL_LEN)
		return RDSX_WIRE_SHORT;

	memset(out, 0, sizeof(*out));
	out->token = get_unaligned_be64(in);
	out->version = get_unaligned_be32(in + 8);
	count = min_t(u32, in[12], RDSX_RAILS_MAX);
	for (in += RDSX_TUNED_ADDRESSES_LEN; out->rails.count < count; in += RDSX_TUNED_RAIL_LEN) {
		struct rdsx_rail *rail = &out->rails.rails[out->rails.count];

		memcpy(&rail->ip, in, sizeof(rail->ip));
		rail->flags = in[16] & (RDSX_RAIL_DOWN | RDSX_RAIL_DRAINED);
		if (rdsx_rails_find(&out->rails, &rail->ip) >= 0)
			return RDSX_WIRE_BAD_FRAME;
		out->rails.count++;
	}
	return out->token && count ? RDSX_WIRE_OK : RDSX_WIRE_BAD_FRAME;
}

/* Writes the first rdsx_wire_request_len() bytes of a REQUEST body. */
void rdsx_request_encode(u8 *out, const struct rdsx_wire_request *in)
{
	int i;

	*(struct rdsx_raw_request *)out = (struct rdsx_raw_request){
		.kind = in->kind,
		.flags = (in->if_use_once ? RDSX_REQUEST_IF_USE_ONCE : 0) |
			 (in->can_post ? RDSX_REQUEST_CAN_POST : 0),
		.tag = in->tag,
		.key = htonl(in->key),
		.remote = cpu_to_be64(in->remote),
		.len = htonl(in->len),
		.offset = htonl(in->offset),
	};
	for (i = 0; i < 4 && in->kind >= RDSX_REQUEST_FETCH_ADD; i++)
		put_unaligned_be64(in->operands[i], out + RDSX_TUNED_REQUEST_LEN + 8 * i);
}

/* Checks and parses a REQUEST body of @len bytes. Those of a WRITE lie within its length. */
enum rdsx_wire_fault rdsx_request_decode(struct rdsx_wire_request *out, const u8 *in, u32 len)
{
	const struct rdsx_raw_request *raw = (const void *)in;
	bool atomic;
	int i;

	if (len < sizeof(*raw))
		return RDSX_WIRE_SHORT;
	*out = (struct rdsx_wire_request){
		.kind = raw->kind,
		.if_use_once = raw->flags & RDSX_REQUEST_IF_USE_ONCE,
		.can_post = raw->flags & RDSX_REQUEST_CAN_POST,
		.tag = raw->tag,
		.key = ntohl(raw->key),
		.remote = be64_to_cpu(raw->remote),
		.len = ntohl(raw->len),
		.offset = ntohl(raw->offset),
	};
	if (out->kind > RDSX_REQUEST_COMPARE_SWAP)
		return RDSX_WIRE_BAD_FRAME;
	if (len < rdsx_wire_request_len(out) + (out->kind == RDSX_REQUEST_WRITE ? 1 : 0))
		return RDSX_WIRE_SHORT;
	if (out->len > RDSX_TUNED_REQUEST_BYTES)
		return RDSX_WIRE_TOO_LONG;

	len -= rdsx_wire_request_len(out);
	atomic = out->kind >= RDSX_REQUEST_FETCH_ADD;
	if (out->offset >= out->len || len > out->len - out->offset || (atomic && out->len != 8) ||
	    (out->kind != RDSX_REQUEST_WRITE && (out->offset || len)))
		return RDSX_WIRE_BAD_FRAME;
	for (i = 0; i < 4 && atomic; i++)
		out->operands[i] = get_unaligned_be64(in + RDSX_TUNED_REQUEST_LEN + 8 * i);
	return RDSX_WIRE_OK;
}

/* Writes the first RDSX_TUNED_RESPONSE_LEN bytes of a RESPONSE body. */
void rdsx_response_encode(u8 *out, u8 status)
{
	put_unaligned_be32(status << 24, out);
}

/* Checks a RESPONSE body of @len bytes, and gives its @status. Only a success has more bytes. */
enum rdsx_wire_fault rdsx_response_decode(u8 *status, const u8 *in, u32 len)
{
	if (len < RDSX_TUNED_RESPONSE_LEN)
		return RDSX_WIRE_SHORT;
	*status = in[0];
	if (*status > RDSX_RESPONSE_USE_ADAPTER || (*status && len > RDSX_TUNED_RESPONSE_LEN))
		return RDSX_WIRE_BAD_FRAME;
	return RDSX_WIRE_OK;
}

/* Writes one report of a NO_SOCKET body, of RDSX_TUNED_REPORT_LEN bytes. */
void rdsx_no_socket_encode(u8 *out, const struct rdsx_no_socket *in)
{
	put_unaligned_be16(in->from_port, out);
	put_unaligned_be16(in->to_port, out + 2);
	put_unaligned_be32(in->count, out + 4);
}

/* Checks and parses the first report in the @len bytes that are left of a NO_SOCKET body. */
enum rdsx_wire_fault rdsx_no_socket_decode(struct rdsx_no_socket *out, const u8 *in, u32 len)
{
	if (!len || len % RDSX_TUNED_REPORT_LEN ||
	    len > RDSX_TUNED_REPORTS_MAX * RDSX_TUNED_REPORT_LEN)
		return RDSX_WIRE_BAD_FRAME;
	out->from_port = get_unaligned_be16(in);
	out->to_port = get_unaligned_be16(in + 2);
	out->count = get_unaligned_be32(in + 4);
	return out->from_port && out->to_port && out->count ? RDSX_WIRE_OK : RDSX_WIRE_BAD_FRAME;
}
