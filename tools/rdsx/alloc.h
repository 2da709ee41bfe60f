/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_ALLOC_H
#define RDSX_ALLOC_H

#include <stdarg.h>

#include "rdsx.h"

/* These end the command if memory runs out. The caller frees the result. */
void *alloc_check(void *memory);
void *alloc_array(void *old, size_t count, size_t size);
char *alloc_string(const char *text);
PRINTF(1, 2) char *alloc_printf(const char *fmt, ...);
PRINTF(1, 0) char *alloc_vprintf(const char *fmt, va_list args);

#endif
