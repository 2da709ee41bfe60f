// SPDX-License-Identifier: GPL-2.0-only
/*
 * Feeds the module's own codec. The first byte of an input picks the parser. Whatever
 * is accepted must be within the limits that the module relies on, and must read the
 * same after it has been encoded again.
 *
 * With REPLAY it needs no libFuzzer: it runs the files named, and each prefix of them.
 */
#include <stdio.h>
#include <stdlib.h>

#include <net/ipv6.h>

#include "proto/wire.h"

enum parser { CM_DATA_IPV4, CM_DATA_IPV6, LEGACY, TUNED, TUNED_RESUMMED, PARSERS };

static bool parse_cm_data(const u8 *in, u32 len, bool ipv4)
{
	struct rdsx_cm_data raw = { .len = smaller(len, RDSX_CM_DATA_MAX) };
	struct rdsx_cm_params first, second;
	u16 answer;

	memcpy(raw.bytes, in, raw.len);
	if (!rdsx_cm_data_decode(&first, &raw, ipv4))
		return false;
	answer = rdsx_cm_version_to_accept(&first);
	assert(!answer || answer == RDSX_VERSION(3, 1) || answer >> 1 == RDSX_VERSION(4, 0) >> 1 ||
	       (answer == RDSX_VERSION_JOIN && first.marked));

	rdsx_cm_data_encode(&raw, &first);
	assert(raw.len <= RDSX_CM_DATA_MAX);
	assert(rdsx_cm_data_decode(&second, &raw, ipv6_addr_v4mapped(&first.from)));
	assert(!memcmp(&first.from, &second.from, sizeof(first.from)));
	assert(first.version == second.version && first.tos == second.tos);
	assert(first.marked == second.marked && first.fails_over == second.fails_over);
	assert(first.token == second.token && first.probes == second.probes);
	return true;
}

static void assert_same(const struct rdsx_envelope *a, const struct rdsx_envelope *b)
{
	assert(a->len == b->len && a->from_port == b->from_port && a->to_port == b->to_port);
	assert(a->options == b->options && a->rdma_key == b->rdma_key && a->cookie == b->cookie);
	assert(a->tag == b->tag);
}

static bool parse_legacy(const u8 *in, u32 len)
{
	struct rdsx_legacy_header first, second;
	u8 raw[RDSX_LEGACY_HEADER_LEN];

	if (rdsx_legacy_decode(&first, in, len))
		return false;
	assert(len >= RDSX_LEGACY_HEADER_LEN && len <= RDSX_LEGACY_FRAME_MAX);
	rdsx_legacy_encode(raw, &first);
	assert(!rdsx_legacy_decode(&second, raw, sizeof(raw)));
	assert_same(&first.envelope, &second.envelope);
	assert(first.envelope.seq == second.envelope.seq && first.ack == second.ack);
	return true;
}

static bool parse_records(const u8 *in, u32 len)
{
	struct rdsx_envelope first, second;
	u8 raw[RDSX_TUNED_RECORD_LEN + 13];

	for (u32 at = 0; at < len; at += rdsx_record_len(&first) + first.len) {
		if (rdsx_record_decode(&first, in + at, len - at))
			return false;
		assert(rdsx_record_len(&first) <= len - at && first.len <= RDSX_MAX_DATAGRAM);
		rdsx_record_encode(raw, &first);
		assert(!rdsx_record_decode(&second, raw, rdsx_record_len(&first)));
		assert_same(&first, &second);
	}
	return true;
}

static bool parse_map(const u8 *in, u32 len)
{
	struct rdsx_map_range range;

	if (rdsx_map_range_decode(&range, in, len))
		return false;
	assert(range.first <= range.end && range.end <= RDSX_MAP_WORDS);
	for (u16 index = range.first; index < range.end; index++)
		rdsx_map_range_next(&range, index);
	assert(!range.count && range.listed == in + len);
	return true;
}

static bool parse_no_socket(const u8 *in, u32 len)
{
	u8 raw[RDSX_TUNED_REPORT_LEN];
	struct rdsx_no_socket report;
	u32 at = 0;

	do {
		if (rdsx_no_socket_decode(&report, in + at, len - at))
			return false;
		rdsx_no_socket_encode(raw, &report);
		assert(report.count && !memcmp(raw, in + at, sizeof(raw)));
		at += sizeof(raw);
	} while (at < len);
	return true;
}

static bool parse_addresses(const u8 *in, u32 len)
{
	u8 raw[RDSX_TUNED_ADDRESSES_LEN + RDSX_RAILS_MAX * RDSX_TUNED_RAIL_LEN];
	struct rdsx_addresses first, second;

	if (rdsx_addresses_decode(&first, in, len))
		return false;
	assert(first.token && first.rails.count && first.rails.count <= RDSX_RAILS_MAX);
	rdsx_addresses_encode(raw, &first);
	assert(!rdsx_addresses_decode(&second, raw, rdsx_addresses_len(&first)));
	assert(first.token == second.token && first.version == second.version);
	assert(!memcmp(&first.rails, &second.rails, sizeof(first.rails)));
	return true;
}

static bool parse_request(const u8 *in, u32 len)
{
	u8 raw[RDSX_TUNED_REQUEST_LEN + RDSX_TUNED_OPERANDS_LEN];
	struct rdsx_wire_request request;
	u32 head;

	if (rdsx_request_decode(&request, in, len))
		return false;
	head = rdsx_wire_request_len(&request);
	assert(head <= len && request.len && request.len <= RDSX_TUNED_REQUEST_BYTES);
	assert((u64)request.offset + len - head <= request.len);
	assert((len > head) == (request.kind == RDSX_REQUEST_WRITE));
	assert(request.kind < RDSX_REQUEST_FETCH_ADD || request.len == 8);
	rdsx_request_encode(raw, &request);
	/* The first four bytes have bits that are ignored. */
	assert(raw[0] == in[0] && !memcmp(raw + 4, in + 4, head - 4));
	return true;
}

static bool parse_response(const u8 *in, u32 len)
{
	u8 status;

	if (rdsx_response_decode(&status, in, len))
		return false;
	assert(status <= RDSX_RESPONSE_USE_ADAPTER && len >= RDSX_TUNED_RESPONSE_LEN);
	assert(!status || len == RDSX_TUNED_RESPONSE_LEN);
	return true;
}

static bool parse_tuned(const u8 *in, u32 len)
{
	struct rdsx_tuned_header header;
	struct rdsx_hello hello;

	if (rdsx_tuned_decode(&header, in, len))
		return false;
	in += RDSX_TUNED_HEADER_LEN;
	len -= RDSX_TUNED_HEADER_LEN;
	switch (header.type) {
	case RDSX_TUNED_HELLO:
		if (rdsx_hello_decode(&hello, in, len))
			return false;
		assert(hello.incarnation && hello.max_frame >= RDSX_TUNED_FRAME_MIN);
		return true;
	case RDSX_TUNED_DATA:
		return parse_records(in, len);
	case RDSX_TUNED_CONGESTION:
		return parse_map(in, len);
	case RDSX_TUNED_NO_SOCKET:
		return parse_no_socket(in, len);
	case RDSX_TUNED_ADDRESSES:
		return parse_addresses(in, len);
	case RDSX_TUNED_REQUEST:
		return parse_request(in, len);
	case RDSX_TUNED_RESPONSE:
	case RDSX_TUNED_CONTROL_RESPONSE:
		return parse_response(in, len);
	default:
		assert(header.type == RDSX_TUNED_ACK || header.type == RDSX_TUNED_MOVE ||
		       (header.type >= RDSX_TUNED_RETURN && header.type <= RDSX_TUNED_STAY));
		return true;
	}
}

/* A fuzzer rarely guesses a checksum. */
static void resum(u8 *frame, u32 len)
{
	u32 sum = 0;

	if (len < RDSX_TUNED_HEADER_LEN)
		return;
	for (int i = 0; i < RDSX_TUNED_HEADER_LEN; i += 2)
		sum += i == 2 ? 0 : get_unaligned_be16(frame + i);
	put_unaligned_be16(~(sum % 0xffff), frame + 2);
}

/* The copy is exactly as long as the input, so the sanitizer sees any read beyond it. */
static bool parse(const u8 *data, size_t size)
{
	enum parser parser = data[0] % PARSERS;
	u32 len = size - 1;
	u8 *in = memcpy(malloc(len), data + 1, len);
	bool accepted;

	if (parser == TUNED_RESUMMED)
		resum(in, len);
	if (parser <= CM_DATA_IPV6)
		accepted = parse_cm_data(in, len, parser == CM_DATA_IPV4);
	else
		accepted = parser == LEGACY ? parse_legacy(in, len) : parse_tuned(in, len);
	free(in);
	return accepted;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	if (size)
		parse(data, size);
	return 0;
}

#ifdef REPLAY
int main(int argc, char **argv)
{
	static u8 data[1 << 16];

	for (int i = 1; i < argc; i++) {
		FILE *file = fopen(argv[i], "rb");
		size_t size;

		assert(file);
		size = fread(data, 1, sizeof(data), file);
		fclose(file);
		for (size_t prefix = 0; prefix < size; prefix++)
			LLVMFuzzerTestOneInput(data, prefix);
		puts(size && parse(data, size) ? "accepted" : "refused");
	}
	return 0;
}
#endif
