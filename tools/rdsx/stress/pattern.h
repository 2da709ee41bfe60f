/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_PATTERN_H
#define RDSX_STRESS_PATTERN_H

#include "rdsx.h"

/* Folds @value into @seed. */
u64 pattern_seed(u64 seed, u64 value);
void pattern_fill(u8 *buf, size_t len, u64 seed);
/* Makes every byte differ from the pattern, so that one that is never written shows. */
void pattern_spoil(u8 *buf, size_t len, u64 seed);
/* Returns the offset of the first wrong byte, or @len. */
size_t pattern_check(const u8 *buf, size_t len, u64 seed);

#endif
