/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_CONTROL_H
#define RDSX_STRESS_CONTROL_H

#include "addr.h"

/* Covers the control lines, the datagrams and their patterns. */
#define CONTROL_VERSION		1
#define CONTROL_LINE_MAX	1024

struct control {
	int fd;
	u64 heard_at;
	size_t buffered;
	char buffer[CONTROL_LINE_MAX];
	char line[CONTROL_LINE_MAX];
};

int control_connect(struct control *ctl, const union addr *local, const union addr *peer,
		    u16 port, u64 retry_seconds);
/* Waits for the active side on @local, or on all addresses if unset. Fills in both ends. */
int control_accept(struct control *ctl, union addr *local, union addr *peer, u16 port);
/* Tells the peer the command's error, if there is one, and hangs up. */
void control_close(struct control *ctl);

PRINTF(2, 3) void control_send(struct control *ctl, const char *fmt, ...);
/*
 * Returns 1 with the next line in ctl->line, 0 if none has come, or -1 if the peer has
 * failed or gone. It never sleeps.
 */
int control_read(struct control *ctl);
/* Waits for a line that starts with @word and returns the rest of it, or NULL. */
char *control_expect(struct control *ctl, const char *word, u64 seconds);

#endif
