/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_JSON_H
#define RDSX_JSON_H

#include "rdsx.h"

/* Starts a document on standard output, with its "format" and "version". */
void json_begin(const char *format, unsigned int version);
/* Ends it with "ok" and "error", taken from the command's error. */
void json_end(void);
/* Puts each document on one line, for a command that prints a series. */
void json_use_one_line(void);

/* A @key needs no escaping. Inside an array it is NULL. */
void json_open(const char *key);
void json_close(void);
void json_open_array(const char *key);
void json_close_array(void);
void json_null(const char *key);
void json_bool(const char *key, bool value);
void json_uint(const char *key, u64 value);
void json_float(const char *key, double value);
void json_string(const char *key, const char *value);

#endif
