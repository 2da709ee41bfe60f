// SPDX-License-Identifier: GPL-2.0-only
/* Test data. Each 64-bit word depends on the seed and its place, so misplaced data shows. */
#include <endian.h>
#include <string.h>

#include "pattern.h"

#define GOLDEN_RATIO	0x9e3779b97f4a7c15ULL

u64 pattern_seed(u64 seed, u64 value)
{
	seed = (seed ^ value) * GOLDEN_RATIO;
	return seed ^ seed >> 29;
}

static u64 pattern_word(u64 seed, size_t offset)
{
	return htole64(pattern_seed(seed, offset));
}

static void pattern_write(u8 *buf, size_t len, u64 seed, u64 flip)
{
	size_t at;
	u64 word;

	for (at = 0; at + sizeof(word) <= len; at += sizeof(word)) {
		word = pattern_word(seed, at) ^ flip;
		memcpy(buf + at, &word, sizeof(word));
	}
	word = pattern_word(seed, at) ^ flip;
	memcpy(buf + at, &word, len - at);
}

void pattern_fill(u8 *buf, size_t len, u64 seed)
{
	pattern_write(buf, len, seed, 0);
}

void pattern_spoil(u8 *buf, size_t len, u64 seed)
{
	pattern_write(buf, len, seed, UINT64_MAX);
}

size_t pattern_check(const u8 *buf, size_t len, u64 seed)
{
	size_t at = 0;
	u64 word = pattern_word(seed, 0);

	while (at + sizeof(word) <= len && !memcmp(buf + at, &word, sizeof(word))) {
		at += sizeof(word);
		word = pattern_word(seed, at);
	}
	for (const u8 *byte = (const u8 *)&word; at < len && buf[at] == *byte; byte++)
		at++;
	return at;
}
