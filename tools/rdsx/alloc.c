// SPDX-License-Identifier: GPL-2.0-only
/* Memory for reports, which have nothing to undo if there is none. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "error.h"

void *alloc_check(void *memory)
{
	if (memory)
		return memory;
	fputs("rdsx: out of memory\n", stderr);
	exit(STATUS_LOCAL);
}

void *alloc_array(void *old, size_t count, size_t size)
{
	return alloc_check(reallocarray(old, count ?: 1, size));
}

char *alloc_string(const char *text)
{
	return alloc_check(strdup(text));
}

char *alloc_vprintf(const char *fmt, va_list args)
{
	char *text;

	return alloc_check(vasprintf(&text, fmt, args) < 0 ? NULL : text);
}

char *alloc_printf(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	text = alloc_vprintf(fmt, args);
	va_end(args);
	return text;
}
