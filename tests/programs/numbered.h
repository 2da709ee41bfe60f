/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The numbered datagram: a 32-bit number, a 32-bit checksum of the body, and a
 * body that depends on the number and on a key. Short ones hold what fits.
 */
#ifndef NUMBERED_H
#define NUMBERED_H

#include <string.h>

#include "testlib.h"

#define NUMBERED_HEADER	8
/* Words in a buffer for @len bytes, which numbered_fill() rounds up. */
#define NUMBERED_WORDS(len)	((len) / 8 + 1)

/* The SplitMix64 finalizer. */
static inline uint64_t numbered_mix(uint64_t x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

static inline void numbered_fill(uint64_t *buf, size_t len, uint32_t number, uint32_t key)
{
	uint64_t word = numbered_mix(((uint64_t)key << 32 | number) + 1), sum = len;
	uint32_t header[2] = { number };

	for (size_t i = 1; i < NUMBERED_WORDS(len); i++) {
		word = word * 6364136223846793005ULL + 1442695040888963407ULL;
		buf[i] = word ^ word >> 32;
		sum = sum * 31 + buf[i];
	}
	header[1] = numbered_mix(sum);
	memcpy(buf, header, sizeof(header));
}

static inline uint32_t numbered_number(const void *buf)
{
	uint32_t number;

	memcpy(&number, buf, sizeof(number));
	return number;
}

/* Ends the program unless @buf is datagram @number of @want bytes, intact. */
static inline void numbered_check(const void *buf, size_t len, size_t want, uint32_t number,
				  uint32_t key)
{
	static uint64_t good[NUMBERED_WORDS(MAX_DATAGRAM)];

	if (len >= sizeof(number) && numbered_number(buf) != number)
		FAIL("key %#x: datagram %u (%zu bytes) came in place of %u: %s or reordered",
		     key, numbered_number(buf), len, number,
		     numbered_number(buf) < number ? "repeated" : "lost");
	if (len != want)
		FAIL("key %#x: datagram %u has %zu bytes, not %zu", key, number, len, want);
	numbered_fill(good, len, number, key);
	if (memcmp(buf, good, len))
		FAIL("key %#x: datagram %u (%zu bytes) is damaged", key, number, len);
}

#endif /* NUMBERED_H */
