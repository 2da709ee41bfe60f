/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_PARSE_H
#define RDSX_PARSE_H

#include "rdsx.h"

/* Each returns 0, or -1 after setting a usage error that names the option @what. */
int parse_number(const char *what, const char *text, u64 min, u64 max, u64 *value);
/* Bytes, or K, M or G of them in powers of 1024, in either case. */
int parse_size(const char *what, const char *text, u64 min, u64 max, u64 *bytes);
/* Seconds with an optional fraction, or a number with s, ms, msec, us or usec. */
int parse_duration(const char *what, const char *text, u64 *ns);
/* Explains a ':' or '?' from getopt_long(), whose option string must start with ':'. */
int parse_bad_option(int result, char **argv);
/* Fails if getopt_long() has left more than @most words. */
int parse_at_most(int most, int argc, char **argv);

#endif
