// SPDX-License-Identifier: GPL-2.0-only
/* JSON output: nested objects, indented, in plain ASCII. */
#include <stdio.h>

#include "error.h"
#include "json.h"

static int depth;
static bool has_members;

/* Bytes outside ASCII are escaped one by one, so any input gives a valid document. */
static void json_quote(const char *text)
{
	putchar('"');
	for (const u8 *c = (const u8 *)text; *c; c++) {
		if (*c == '"' || *c == '\\')
			printf("\\%c", *c);
		else if (*c < ' ' || *c > '~')
			printf("\\u%04x", *c);
		else
			putchar(*c);
	}
	putchar('"');
}

static void json_key(const char *key)
{
	printf("%s\n%*s", has_members ? "," : "", 2 * depth, "");
	json_quote(key);
	fputs(": ", stdout);
	has_members = true;
}

static void json_descend(void)
{
	putchar('{');
	depth++;
	has_members = false;
}

void json_open(const char *key)
{
	json_key(key);
	json_descend();
}

void json_close(void)
{
	depth--;
	printf("\n%*s}", 2 * depth, "");
	has_members = true;
}

void json_null(const char *key)
{
	json_key(key);
	fputs("null", stdout);
}

void json_bool(const char *key, bool value)
{
	json_key(key);
	fputs(value ? "true" : "false", stdout);
}

void json_uint(const char *key, u64 value)
{
	json_key(key);
	printf("%llu", value);
}

void json_float(const char *key, double value)
{
	json_key(key);
	printf("%.3f", value);
}

void json_string(const char *key, const char *value)
{
	json_key(key);
	json_quote(value);
}

void json_begin(const char *format, unsigned int version)
{
	json_descend();
	json_string("format", format);
	json_uint("version", version);
}

void json_end(void)
{
	json_bool("ok", !error_status());
	if (error_status())
		json_string("error", error_text());
	else
		json_null("error");
	json_close();
	putchar('\n');
}
