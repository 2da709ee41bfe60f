/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_ERROR_H
#define RDSX_ERROR_H

#include "rdsx.h"

/* The exit codes. Scripts rely on these numbers. */
enum status {
	STATUS_OK = 0,
	STATUS_PEER = 1,	/* the peer is unreachable, silent or failed */
	STATUS_USAGE = 2,	/* bad command line */
	STATUS_LOCAL = 3,	/* this node cannot do what was asked */
	STATUS_DATA = 4,	/* data was wrong, lost or repeated */
};

/* Records why the command fails, from any thread, and returns -1. The first call wins. */
PRINTF(2, 3) int error_set(enum status status, const char *fmt, ...);
/* Forgets the error, for a caller that has dealt with it and has no other thread. */
void error_clear(void);
enum status error_status(void);
/* Valid once error_status() has returned a failure. */
const char *error_text(void);

#endif
