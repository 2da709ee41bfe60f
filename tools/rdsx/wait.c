// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting that Ctrl-C can end. The signals stay blocked except inside ppoll(), so none can
 * slip in between a check of wait_interrupts() and the sleep that follows it.
 */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

#include "error.h"
#include "wait.h"

static atomic_uint interrupts;
static sigset_t open_mask;

static void wait_on_signal(int number)
{
	(void)number;
	interrupts++;
}

void wait_catch_signals(void)
{
	struct sigaction action = { .sa_handler = wait_on_signal };

	sigemptyset(&action.sa_mask);
	sigaddset(&action.sa_mask, SIGINT);
	sigaddset(&action.sa_mask, SIGTERM);
	sigprocmask(SIG_BLOCK, &action.sa_mask, &open_mask);
	sigdelset(&open_mask, SIGINT);
	sigdelset(&open_mask, SIGTERM);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

unsigned int wait_interrupts(void)
{
	return interrupts;
}

int wait_until(struct pollfd *fds, size_t count, u64 deadline)
{
	u64 now = now_ns(), left = deadline > now ? deadline - now : 0;
	struct timespec timeout = { left / NSEC_PER_SEC, left % NSEC_PER_SEC };
	int ready = ppoll(fds, count, deadline == WAIT_FOR_EVER ? NULL : &timeout, &open_mask);

	if (ready >= 0)
		return ready;
	return errno == EINTR ? 0 : error_set(STATUS_LOCAL, "poll: %m");
}
