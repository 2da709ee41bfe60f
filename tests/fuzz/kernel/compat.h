/* SPDX-License-Identifier: GPL-2.0-only */
/* What the wire codec needs of the kernel, for building it in user space. */
#ifndef FUZZ_COMPAT_H
#define FUZZ_COMPAT_H

#include <assert.h>
#include <endian.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define u8	__u8
#define u16	__u16
#define u32	__u32
#define u64	__u64

#undef static_assert
#define static_assert(x)	extern char holds[(x) ? 1 : -1]
#define __force
#define offsetofend(type, member)	(offsetof(type, member) + sizeof(((type *)0)->member))
#define likely(x)	(x)
#define unlikely(x)	(x)
#define BIT(n)		(1UL << (n))
#define min_t(type, a, b)	smaller(a, b)
#define lower_32_bits(x)	((u32)(x))
#define upper_32_bits(x)	((u32)((x) >> 32))

#define htons		htobe16
#define ntohs		be16toh
#define htonl		htobe32
#define ntohl		be32toh
#define cpu_to_be64	htobe64
#define be64_to_cpu	be64toh

#define get_unaligned(at)		get_native(at)
#define get_unaligned_be16(at)		((u16)get_big(at, 2))
#define get_unaligned_be32(at)		((u32)get_big(at, 4))
#define get_unaligned_be64(at)		get_big(at, 8)
#define put_unaligned_be16(value, at)	put_big(value, at, 2)
#define put_unaligned_be32(value, at)	put_big(value, at, 4)
#define put_unaligned_be64(value, at)	put_big(value, at, 8)

static inline u32 smaller(u32 a, u32 b)
{
	return a < b ? a : b;
}

static inline u64 rol64(u64 value, int bits)
{
	return value << bits | value >> (64 - bits);
}

static inline u32 get_native(const void *at)
{
	u32 value;

	memcpy(&value, at, sizeof(value));
	return value;
}

static inline u64 get_big(const u8 *at, int bytes)
{
	u64 value = 0;

	while (bytes--)
		value = value << 8 | *at++;
	return value;
}

static inline void put_big(u64 value, u8 *at, int bytes)
{
	for (; bytes--; value >>= 8)
		at[bytes] = value;
}

#endif
