/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_DOCTOR_FINDING_H
#define RDSX_DOCTOR_FINDING_H

#include "error.h"

/*
 * Each records what one check saw. @cause is a name that scripts rely on. The first problem
 * gives the command its exit code, @status.
 */
PRINTF(1, 2) void finding_ok(const char *fmt, ...);
PRINTF(1, 2) void finding_skipped(const char *fmt, ...);
/* What may well be meant, but is worth knowing. */
PRINTF(2, 3) void finding_note(const char *cause, const char *fmt, ...);
PRINTF(2, 3) void finding_warning(const char *cause, const char *fmt, ...);
PRINTF(3, 4) void finding_problem(enum status status, const char *cause, const char *fmt, ...);
/* Follows every note, warning and problem. */
PRINTF(1, 2) void finding_fix(const char *fmt, ...);

/* Findings are printed as they come, unless they are for JSON. */
void findings_start(bool json);
/* Names the check that the next findings belong to. */
void findings_check(const char *name);
/* Prints the summary or the member "findings". Returns -1 if there was a problem. */
int findings_finish(void);

#endif
