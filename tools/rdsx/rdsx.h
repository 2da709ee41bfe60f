/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_H
#define RDSX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef unsigned long long u64;

#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))
#define PRINTF(f, a)	__attribute((format(printf, f, a)))

#define NSEC_PER_USEC	1000ULL
#define NSEC_PER_MSEC	1000000ULL
#define NSEC_PER_SEC	1000000000ULL

static inline u64 now_ns(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

/* Subcommands return 0, or -1 after error_set(). */
int doctor_main(int argc, char **argv);
int fence_main(int argc, char **argv);
int info_main(int argc, char **argv);
int metrics_main(int argc, char **argv);
int monitor_main(int argc, char **argv);
int ping_main(int argc, char **argv);
int reset_main(int argc, char **argv);
int stress_main(int argc, char **argv);
int top_main(int argc, char **argv);

#endif
