// SPDX-License-Identifier: GPL-2.0-only
/* The codec, against bytes that are written out from Documentation/wire-protocol.md. */
#include <kunit/test.h>

#include "proto/wire.h"
#include "rdsx.h"

#define KEY		RDSX_ENVELOPE_RDMA_KEY
#define COOKIE		RDSX_ENVELOPE_COOKIE

/* A copy that ends where its allocation does, at an odd address, for KASAN to watch. */
static u8 *exactly(struct kunit *test, const u8 *bytes, u32 len)
{
	u8 *copy = kunit_kmalloc(test, len + 1, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, copy);
	return memcpy(copy + 1, bytes, len);
}

static bool same_envelope(const struct rdsx_envelope *a, const struct rdsx_envelope *b)
{
	return a->seq == b->seq && a->cookie == b->cookie && a->rdma_key == b->rdma_key &&
	       a->len == b->len && a->from_port == b->from_port && a->to_port == b->to_port &&
	       a->options == b->options && a->tag == b->tag;
}

static const struct {
	struct rdsx_cm_params cm_data;
	struct rdsx_cm_data raw;
} cm_data_vectors[] = {
	{ { .from.s6_addr = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
	    .to.s6_addr = { [10] = 0xff, 0xff, 192, 0, 2, 2 },
	    .version = 0x0301, .tos = 7, .marked = true },
	  { 32, { 192, 0, 2, 1, 192, 0, 2, 2, 3, 1, 0, 3, 7, [28] = 0xd5, 0x78, 1, 0 } } },
	{ { .from.s6_addr = { 0xfd, [15] = 1 }, .to.s6_addr = { 0xfd, [15] = 2 },
	    .version = 0x0401, .tos = 255, .marked = true },
	  { 56, { 0xfd, [15] = 1, 0xfd, [31] = 2, 4, 1, 0, 3, 255, [52] = 0xd5, 0x78, 1, 0 } } },
	{ { .from.s6_addr = { 0xfd, [15] = 1 }, .to.s6_addr = { 0xfd, [15] = 2 },
	    .version = 0x0400 },
	  { 56, { 0xfd, [15] = 1, 0xfd, [31] = 2, 4, 0, 0, 3 } } },
};

static void cm_data_is_coded(struct kunit *test)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(cm_data_vectors); i++) {
		const struct rdsx_cm_params *want = &cm_data_vectors[i].cm_data;
		struct rdsx_cm_params got;
		struct rdsx_cm_data raw;

		rdsx_cm_data_encode(&raw, want);
		KUNIT_ASSERT_EQ(test, raw.len, cm_data_vectors[i].raw.len);
		KUNIT_EXPECT_EQ(test, memcmp(raw.bytes, cm_data_vectors[i].raw.bytes, raw.len), 0);

		KUNIT_ASSERT_TRUE(test, rdsx_cm_data_decode(&got, &cm_data_vectors[i].raw,
							    raw.len == 32));
		KUNIT_EXPECT_TRUE(test, ipv6_addr_equal(&got.from, &want->from) &&
				  ipv6_addr_equal(&got.to, &want->to));
		KUNIT_EXPECT_TRUE(test, got.version == want->version && got.minor_mask == 3 &&
				  got.tos == want->tos && got.marked == want->marked);
	}
}

static void cm_data_lengths_and_marks(struct kunit *test)
{
	static const struct {
		const char *name;
		u8 len;
		bool ipv4;
		u8 mark[4];
		bool valid;
		bool marked;
	} rows[] = {
		{ "empty", 0, true },
		{ "short", 27, true },
		{ "short for IPv6", 51, false },
		{ "ends before the mark", 28, true, { 0xd5, 0x78, 1 }, true, false },
		{ "ends in the mark", 30, true, { 0xd5, 0x78, 1 }, true, false },
		{ "padded by the fabric", 56, true, { 0xd5, 0x78, 1 }, true, true },
		{ "revision 0", 32, true, { 0xd5, 0x78, 0 }, true, false },
		{ "a later revision", 32, true, { 0xd5, 0x78, 9, 9 }, true, true },
		{ "another magic", 32, true, { 0x78, 0xd5, 1 }, true, false },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		struct rdsx_cm_data raw = { .len = rows[i].len };
		struct rdsx_cm_params got = {};

		memcpy(raw.bytes + 28, rows[i].mark, 4);
		KUNIT_EXPECT_EQ_MSG(test, rdsx_cm_data_decode(&got, &raw, rows[i].ipv4),
				    rows[i].valid, "%s", rows[i].name);
		KUNIT_EXPECT_EQ_MSG(test, got.marked, rows[i].marked, "%s", rows[i].name);
	}
}

static void versions(struct kunit *test)
{
	static const struct {
		u16 version, mask, answer;
	} rows[] = {
		{ 0x0301, 3, 0x0301 }, { 0x0301, 0, 0x0301 }, { 0x0401, 3, 0x0401 },
		{ 0x0400, 2, 0x0401 }, { 0x0401, 1, 0x0400 }, { 0x0409, 0xffff, 0x0401 },
		{ 0x0000, 0, 0x0400 }, { 0x0007, 2, 0x0400 }, { 0x0401, 0, 0 }, { 0x0402, 4, 0 },
		{ 0x0300, 3, 0 }, { 0x0302, 3, 0 }, { 0x0201, 3, 0 }, { 0x0501, 3, 0 },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		struct rdsx_cm_params in = {
			.version = rows[i].version,
			.minor_mask = rows[i].mask,
		};

		KUNIT_EXPECT_EQ_MSG(test, rdsx_cm_version_to_accept(&in), rows[i].answer,
				    "version %#x, mask %#x", rows[i].version, rows[i].mask);
	}
}

static const struct {
	struct rdsx_legacy_header header;
	u8 raw[RDSX_LEGACY_HEADER_LEN];
} headers[] = {
	{ { .envelope = { .seq = 1, .len = 5, .from_port = 4000, .to_port = 4001 }, .flags = 2 },
	  { [7] = 1, [19] = 5, 0x0f, 0xa0, 0x0f, 0xa1, 2, [30] = 0xde, 0xb8 } },
	{ { .ack = 7 }, { [15] = 7, [30] = 0xff, 0xf8 } },
	/* The sum carries. */
	{ { .envelope.seq = U64_MAX, .ack = 0x0100000000000002 },
	  { [0 ... 7] = 0xff, 1, [15] = 2, [30] = 0xfe, 0xfd } },
	{ { .envelope = { .options = KEY, .rdma_key = 0x01020304 } },
	  { [30] = 0xf7, 0xfb, 2, 1, 2, 3, 4 } },
	{ { .envelope = { .options = COOKIE, .cookie = 0x0506070801020304 } },
	  { [30] = 0xe8, 0xef, 3, 1, 2, 3, 4, 5, 6, 7, 8 } },
	{ { .envelope = { .options = KEY | COOKIE, .rdma_key = 1, .cookie = 0x300000002 } },
	  { [30] = 0xfc, 0xf7, 2, 0, 0, 0, 1, 3, 0, 0, 0, 2, 0, 0, 0, 3 } },
};

static void legacy_vectors(struct kunit *test)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(headers); i++) {
		const u8 *in = exactly(test, headers[i].raw, sizeof(headers[i].raw));
		u8 out[RDSX_LEGACY_HEADER_LEN];
		struct rdsx_legacy_header got;

		memset(out, 0xaa, sizeof(out));
		rdsx_legacy_encode(out, &headers[i].header);
		KUNIT_EXPECT_EQ_MSG(test, memcmp(out, in, sizeof(out)), 0, "%48ph", out);
		KUNIT_ASSERT_EQ(test, rdsx_legacy_decode(&got, in, sizeof(out)), RDSX_WIRE_OK);
		KUNIT_EXPECT_TRUE(test, same_envelope(&got.envelope, &headers[i].header.envelope));
		KUNIT_EXPECT_EQ(test, got.ack, headers[i].header.ack);
		KUNIT_EXPECT_EQ(test, got.flags, headers[i].header.flags);
	}
}

/* These headers have a checksum of zero, which is not checked. */
static void legacy_extensions(struct kunit *test)
{
	static const struct {
		const char *name;
		u8 bytes[16];
		struct rdsx_envelope want;
	} rows[] = {
		{ "type 0 ends the list", { 0, 2, 0, 0, 0, 9 } },
		{ "so does type 16", { 16, 2, 0, 0, 0, 9 } },
		{ "version", { 1, 3, 3, 3, 3, 2, 0, 0, 0, 9 }, { .options = KEY, .rdma_key = 9 } },
		{ "key, then byte count", { 2, 0, 0, 0, 9, 4, 3, 3, 3, 3, 1 },
		  { .options = KEY, .rdma_key = 9 } },
		{ "byte count, then key", { 4, 3, 3, 3, 3, 1, 0, 0, 0, 2, 0, 0, 0, 9 },
		  { .options = KEY, .rdma_key = 9 } },
		{ "those of TCP", { 5, 3, 3, 6, 3, 3, 3, 3, 8, 3, 2, 0, 0, 0, 9 },
		  { .options = KEY, .rdma_key = 9 } },
		{ "an unknown type has no body", { 7, 15, 2, 0, 0, 0, 9 },
		  { .options = KEY, .rdma_key = 9 } },
		{ "a body that just fits", { [0 ... 6] = 7, 3, 0, 0, 0, 1, 0, 0, 0, 2 },
		  { .options = COOKIE, .cookie = 0x200000001 } },
		{ "a body that overruns", { [0 ... 7] = 7, 3, 0, 0, 0, 1, 0, 0, 2 } },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		u8 raw[RDSX_LEGACY_HEADER_LEN] = {};
		struct rdsx_legacy_header got;

		memcpy(raw + 32, rows[i].bytes, 16);
		KUNIT_ASSERT_EQ(test, rdsx_legacy_decode(&got, exactly(test, raw, 48), 48),
				RDSX_WIRE_OK);
		KUNIT_EXPECT_TRUE_MSG(test, same_envelope(&got.envelope, &rows[i].want), "%s",
				      rows[i].name);
	}
}

static void legacy_faults(struct kunit *test)
{
	u8 *raw = kunit_kzalloc(test, 4145, GFP_KERNEL);
	struct rdsx_legacy_header got;
	int bit;

	KUNIT_ASSERT_NOT_NULL(test, raw);
	memcpy(raw, headers[0].raw, 48);
	KUNIT_EXPECT_EQ(test, rdsx_legacy_decode(&got, exactly(test, raw, 0), 0), RDSX_WIRE_SHORT);
	KUNIT_EXPECT_EQ(test, rdsx_legacy_decode(&got, raw, 47), RDSX_WIRE_SHORT);
	KUNIT_EXPECT_EQ(test, rdsx_legacy_decode(&got, raw, 4144), RDSX_WIRE_OK);
	KUNIT_EXPECT_EQ(test, rdsx_legacy_decode(&got, raw, 4145), RDSX_WIRE_TOO_LONG);
	for (bit = 0; bit < 48 * 8; bit++) {
		raw[bit / 8] ^= BIT(bit % 8);
		KUNIT_EXPECT_EQ_MSG(test, rdsx_legacy_decode(&got, raw, 48), RDSX_WIRE_BAD_CHECKSUM,
				    "bit %d", bit);
		raw[bit / 8] ^= BIT(bit % 8);
	}
}

static const u8 tuned_raw[24] = { 2, 1, 0xf8, 0xeb, 1, 3, 2, 0, 2, [15] = 7, [23] = 9 };

static void tuned_vector(struct kunit *test)
{
	static const struct rdsx_tuned_header want = {
		.type = RDSX_TUNED_DATA, .flags = RDSX_TUNED_ACK_NOW, .data_credits = 0x103,
		.control_credits = 2, .ack = 0x0200000000000007, .seq = 9,
	};
	struct rdsx_tuned_header got;
	u8 out[24];

	memset(out, 0xaa, sizeof(out));
	rdsx_tuned_encode(out, &want);
	KUNIT_EXPECT_EQ_MSG(test, memcmp(out, tuned_raw, 24), 0, "%24ph", out);
	KUNIT_ASSERT_EQ(test, rdsx_tuned_decode(&got, exactly(test, tuned_raw, 24), 24),
			RDSX_WIRE_OK);
	KUNIT_EXPECT_TRUE(test, got.type == want.type && got.flags == want.flags);
	KUNIT_EXPECT_TRUE(test, got.ack == want.ack && got.seq == want.seq);
	KUNIT_EXPECT_TRUE(test, got.data_credits == 0x103 && got.control_credits == 2);
}

static void tuned_faults(struct kunit *test)
{
	u8 *raw = exactly(test, tuned_raw, 24);
	struct rdsx_tuned_header got;
	int i;

	KUNIT_EXPECT_EQ(test, rdsx_tuned_decode(&got, exactly(test, raw, 23), 23), RDSX_WIRE_SHORT);
	for (i = 0; i < 24 * 8; i++) {
		raw[i / 8] ^= BIT(i % 8);
		KUNIT_EXPECT_EQ_MSG(test, rdsx_tuned_decode(&got, raw, 24), RDSX_WIRE_BAD_CHECKSUM,
				    "bit %d", i);
		raw[i / 8] ^= BIT(i % 8);
	}
	memset(raw + 2, 0, 2);
	KUNIT_EXPECT_EQ(test, rdsx_tuned_decode(&got, raw, 24), RDSX_WIRE_BAD_CHECKSUM);

	/* Unknown flags are ignored; unknown types are not. */
	for (i = 0; i <= U8_MAX; i++) {
		rdsx_tuned_encode(raw, &(struct rdsx_tuned_header){ .type = i, .flags = 0xff });
		KUNIT_EXPECT_EQ_MSG(test, rdsx_tuned_decode(&got, raw, 24),
				    (i >= 1 && i <= 12) || i == 16 ? RDSX_WIRE_OK :
								    RDSX_WIRE_BAD_FRAME,
				    "type %d", i);
	}
}

static void hello_vector(struct kunit *test)
{
	static const u8 raw[48] = {
		1, [7] = 2, 3, [15] = 4, [18] = 0x40, [23] = 0x30, [27] = 1, [31] = 5, 6,
		[39] = 7, 8
	};
	static const struct rdsx_hello want = {
		.incarnation = 0x0100000000000002, .seen = 0x0300000000000004, .max_frame = 16384,
		.features = RDSX_FEATURE_CLOSE | RDSX_FEATURE_FLOWS,
		.flags = RDSX_HELLO_BAD_ACCESS, .epoch = 5, .boot_id = 0x0600000000000007,
		.flows = 8,
	};
	u8 out[RDSX_TUNED_HELLO_LEN];
	struct rdsx_hello got;

	memset(out, 0xaa, sizeof(out));
	rdsx_hello_encode(out, &want);
	KUNIT_EXPECT_EQ_MSG(test, memcmp(out, raw, 48), 0, "%48ph", out);
	KUNIT_ASSERT_EQ(test, rdsx_hello_decode(&got, exactly(test, raw, 48), 48), RDSX_WIRE_OK);
	KUNIT_EXPECT_TRUE(test, got.incarnation == want.incarnation && got.seen == want.seen);
	KUNIT_EXPECT_TRUE(test, got.max_frame == want.max_frame && got.flags == want.flags);
	KUNIT_EXPECT_TRUE(test, got.epoch == want.epoch && got.boot_id == want.boot_id);
	KUNIT_EXPECT_EQ(test, got.flows, want.flows);
}

struct body_row {
	const char *name;
	u32 len;
	u8 bytes[48];
	enum rdsx_wire_fault fault;
};

static void hello_faults(struct kunit *test)
{
	static const struct body_row rows[] = {
		{ "the least frame size", 32, { 1, [18] = 0x10 }, RDSX_WIRE_OK },
		{ "from a later revision", 48, { 1, [18] = 0x20, [20 ... 47] = 9 }, RDSX_WIRE_OK },
		{ "no tag", 40, { 1, [18] = 0x20, [22] = 1 }, RDSX_WIRE_SHORT },
		{ "short", 31, { 1, [18] = 0x20 }, RDSX_WIRE_SHORT },
		{ "no boot id", 39, { 1, [18] = 0x20, [23] = 0x10 }, RDSX_WIRE_SHORT },
		{ "no count of flows", 47, { 1, [18] = 0x20, [23] = 0x30, [39] = 1, 1 },
		  RDSX_WIRE_SHORT },
		{ "no flows", 48, { 1, [18] = 0x20, [23] = 0x30, [39] = 1 }, RDSX_WIRE_BAD_FRAME },
		{ "flows of no life", 48, { 1, [18] = 0x20, [23] = 0x30, [40] = 1 },
		  RDSX_WIRE_BAD_FRAME },
		{ "no incarnation", 32, { [18] = 0x20 }, RDSX_WIRE_BAD_FRAME },
		{ "small frames", 32, { 1, [18] = 0x0f, 0xff }, RDSX_WIRE_BAD_FRAME },
	};
	struct rdsx_hello got;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		const u8 *in = exactly(test, rows[i].bytes, rows[i].len);

		KUNIT_EXPECT_EQ_MSG(test, rdsx_hello_decode(&got, in, rows[i].len), rows[i].fault,
				    "%s", rows[i].name);
	}
}

static void record_vectors(struct kunit *test)
{
	static const struct {
		struct rdsx_envelope want;
		u32 len;
		u8 raw[20];
	} rows[] = {
		{ { .from_port = 0x102, .to_port = 0x304, .len = 0x50607 },
		  8, { 1, 2, 3, 4, 0, 5, 6, 7 } },
		{ { .len = SZ_1M, .options = RDSX_ENVELOPE_SILENT }, 8, { [4] = 4, 0x10 } },
		{ { .options = KEY, .rdma_key = 0x01020304 }, 12, { [4] = 1, [8] = 1, 2, 3, 4 } },
		{ { .options = COOKIE, .cookie = 0x200000001 },
		  16, { [4] = 2, [11] = 1, [15] = 2 } },
		{ { .options = KEY | COOKIE, .rdma_key = 9, .cookie = 0x200000001 },
		  20, { [4] = 3, [11] = 9, [15] = 1, [19] = 2 } },
		{ { .options = KEY | RDSX_ENVELOPE_TAG, .rdma_key = 9, .tag = 5 },
		  13, { [4] = 0x11, [11] = 9, 5 } },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		struct rdsx_envelope got = { .cookie = 5, .rdma_key = 5 };
		u8 *raw = exactly(test, rows[i].raw, rows[i].len);

		KUNIT_ASSERT_EQ(test, rdsx_record_len(&rows[i].want), rows[i].len);
		KUNIT_EXPECT_EQ(test, rdsx_record_decode(&got, raw, rows[i].len), RDSX_WIRE_OK);
		KUNIT_EXPECT_TRUE(test, same_envelope(&got, &rows[i].want));
		KUNIT_EXPECT_EQ(test, rdsx_record_decode(&got, raw, rows[i].len - 1),
				RDSX_WIRE_SHORT);

		memset(raw, 0xaa, rows[i].len);
		rdsx_record_encode(raw, &rows[i].want);
		KUNIT_EXPECT_EQ(test, memcmp(raw, rows[i].raw, rows[i].len), 0);
	}
}

static void record_faults(struct kunit *test)
{
	static const struct body_row rows[] = {
		{ "empty", 0, {}, RDSX_WIRE_SHORT },
		{ "a byte too long", 8, { [5] = 0x10, 0, 1 }, RDSX_WIRE_TOO_LONG },
		{ "the longest", 8, { [5] = 0xff, 0xff, 0xff }, RDSX_WIRE_TOO_LONG },
		{ "the next flag", 20, { [4] = 0x20 }, RDSX_WIRE_BAD_FRAME },
		{ "the last flag", 20, { [4] = 0x81 }, RDSX_WIRE_BAD_FRAME },
	};
	struct rdsx_envelope got;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		const u8 *in = exactly(test, rows[i].bytes, rows[i].len);

		KUNIT_EXPECT_EQ_MSG(test, rdsx_record_decode(&got, in, rows[i].len), rows[i].fault,
				    "%s", rows[i].name);
	}
}

static void map_vector(struct kunit *test)
{
	static const u8 raw[24] = { 1, 0, 1, 4, 1, 1, 0x80, [13] = 1, 1, 2, [23] = 5 };
	static const u64 words[] = { 0, 0x8000000000000001, 5, 0 };
	struct rdsx_map_range range;
	u8 out[24];
	int i;

	rdsx_map_range_encode(out, 256, 260);
	rdsx_map_word_encode(out + 4, 257, words[1]);
	rdsx_map_word_encode(out + 14, 258, words[2]);
	KUNIT_EXPECT_EQ_MSG(test, memcmp(out, raw, 24), 0, "%24ph", out);

	KUNIT_ASSERT_EQ(test, rdsx_map_range_decode(&range, exactly(test, raw, 24), 24),
			RDSX_WIRE_OK);
	KUNIT_EXPECT_TRUE(test, range.first == 256 && range.end == 260);
	for (i = 0; i < ARRAY_SIZE(words); i++)
		KUNIT_EXPECT_EQ(test, rdsx_map_range_next(&range, 256 + i), words[i]);
}

static void map_faults(struct kunit *test)
{
	static const struct body_row rows[] = {
		{ "all clear", 4, { 0, 0, 4, 0 }, RDSX_WIRE_OK },
		{ "the last word", 14, { 0, 0, 4, 0, 3, 0xff, 1 }, RDSX_WIRE_OK },
		{ "short", 3, {}, RDSX_WIRE_BAD_FRAME },
		{ "part of a word", 13, { 0, 0, 4, 0 }, RDSX_WIRE_BAD_FRAME },
		{ "backwards", 4, { 0, 2, 0, 1 }, RDSX_WIRE_BAD_FRAME },
		{ "past the map", 4, { 0, 0, 4, 1 }, RDSX_WIRE_BAD_FRAME },
		{ "a word before the range", 14, { 0, 2, 0, 4, 0, 1 }, RDSX_WIRE_BAD_FRAME },
		{ "a word after it", 14, { 0, 2, 0, 4, 0, 4 }, RDSX_WIRE_BAD_FRAME },
		{ "a word twice", 24, { 0, 2, 0, 4, 0, 2, [15] = 2 }, RDSX_WIRE_BAD_FRAME },
		{ "falling order", 24, { 0, 2, 0, 4, 0, 3, [15] = 2 }, RDSX_WIRE_BAD_FRAME },
	};
	struct rdsx_map_range got;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		const u8 *in = exactly(test, rows[i].bytes, rows[i].len);

		KUNIT_EXPECT_EQ_MSG(test, rdsx_map_range_decode(&got, in, rows[i].len),
				    rows[i].fault, "%s", rows[i].name);
	}
}

static struct kunit_case wire_cases[] = {
	KUNIT_CASE(cm_data_is_coded),
	KUNIT_CASE(cm_data_lengths_and_marks),
	KUNIT_CASE(versions),
	KUNIT_CASE(legacy_vectors),
	KUNIT_CASE(legacy_extensions),
	KUNIT_CASE(legacy_faults),
	KUNIT_CASE(tuned_vector),
	KUNIT_CASE(tuned_faults),
	KUNIT_CASE(hello_vector),
	KUNIT_CASE(hello_faults),
	KUNIT_CASE(record_vectors),
	KUNIT_CASE(record_faults),
	KUNIT_CASE(map_vector),
	KUNIT_CASE(map_faults),
	{}
};

static struct kunit_suite wire_suite = {
	.name		= "rdsx_wire",
	.test_cases	= wire_cases,
};

kunit_test_suite(wire_suite);
