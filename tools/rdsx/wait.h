/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_WAIT_H
#define RDSX_WAIT_H

#include <poll.h>

#include "rdsx.h"

#define WAIT_FOR_EVER	UINT64_MAX

/* Makes SIGINT and SIGTERM end a wait, not the process. Call before starting threads. */
void wait_catch_signals(void);
/* How many of those signals have come. */
unsigned int wait_interrupts(void);
/*
 * Polls until an event, a signal or @deadline on the now_ns() clock. Returns the number of
 * ready descriptors, or -1. Only the main thread may call it.
 */
int wait_until(struct pollfd *fds, size_t count, u64 deadline);

#endif
