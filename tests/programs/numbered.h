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
static inline __u64 numbered_mix(__u64 x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

static inline void numbered_fill(__u64 *buf, size_t len, __u32 number, __u32 key)
{
	__u64 word = numbered_mix(((__u64)key << 32 | number) + 1), sum = len;
	__u32 header[2] = { number };

	for (size_t i = 1; i < NUMBERED_WORDS(len); i++) {
		word = word * 6364136223846793005ULL + 1442695040888963407ULL;
		buf[i] = word ^ word >> 32;
		sum = sum * 31 + buf[i];
	}
	header[1] = numbered_mix(sum);
	memcpy(buf, header, sizeof(header));
}

static inline __u32 numbered_number(const void *buf)
{
	__u32 number;

	memcpy(&number, buf, sizeof(number));
	return number;
}

/* Ends the program unless @buf is datagram @number of @want bytes, intact. */
static inline void numbered_check(const void *buf, size_t len, size_t want, __u32 number,
				  __u32 key)
{
	static __u64 good[NUMBERED_WORDS(MAX_DATAGRAM)];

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
