// SPDX-License-Identifier: GPL-2.0-only
/* The command's one error. Later ones are usually its consequences. */
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int first_status;
static char first_text[512];

int error_set(enum status status, const char *fmt, ...)
{
	va_list args;

	pthread_mutex_lock(&lock);
	if (!first_status) {
		va_start(args, fmt);
		vsnprintf(first_text, sizeof(first_text), fmt, args);
		va_end(args);
		first_status = status;
	}
	pthread_mutex_unlock(&lock);
	return -1;
}

void error_clear(void)
{
	first_status = STATUS_OK;
}

enum status error_status(void)
{
	return first_status;
}

const char *error_text(void)
{
	return first_text;
}
