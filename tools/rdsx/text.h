/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_TEXT_H
#define RDSX_TEXT_H

#include <stdio.h>

#include "rdsx.h"

struct number_text {
	char text[24];
};

/* In decimal, many times faster than printf(). */
struct number_text text_number(u64 number);
/* Writes to standard output, which no other thread may be using. Faster than fputs(). */
void text_put(const char *text);
/* Whether @text is all visible ASCII or spaces, with no backslash or double quote. */
bool text_is_plain(const char *text);
/* Steps over one character and returns it, or over one byte that is not UTF-8 and returns -1. */
int text_next(const char **text);
/*
 * A copy, to be freed, with backslashes doubled and \xNN for the bytes of all that is not
 * visible text. Unless @utf8, that includes everything outside ASCII.
 */
char *text_escape(const char *text, bool utf8);
/* The same, as the user's locale allows. */
char *text_for_terminal(const char *text);
/* Prints a line that has been through text_for_terminal(). */
PRINTF(2, 3) void text_line(FILE *out, const char *fmt, ...);

#endif
