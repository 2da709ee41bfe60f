// SPDX-License-Identifier: GPL-2.0-only
/* JSON output: nested objects and arrays, in plain ASCII. */
#include <stdio.h>

#include "error.h"
#include "json.h"
#include "text.h"

static int depth;
static bool has_members, one_line;

/* A byte that is not UTF-8 becomes U+FFFD, so any input gives a valid document. */
static void json_quote(const char *text)
{
	putchar_unlocked('"');
	while (*text) {
		int c = (u8)*text < 0x80 ? *text++ : text_next(&text);

		if (c < 0)
			fputs("\\ufffd", stdout);
		else if (c == '"' || c == '\\')
			printf("\\%c", c);
		else if (c > 0xffff)
			printf("\\u%04x\\u%04x", 0xd800 + ((c - 0x10000) >> 10),
			       0xdc00 + (c & 0x3ff));
		else if (c < ' ' || c > '~')
			printf("\\u%04x", c);
		else
			putchar_unlocked(c);
	}
	putchar_unlocked('"');
}

static void json_indent(void)
{
	if (one_line)
		return;
	putchar_unlocked('\n');
	for (int i = 0; i < 2 * depth; i++)
		putchar_unlocked(' ');
}

static void json_key(const char *key)
{
	if (has_members)
		putchar_unlocked(',');
	json_indent();
	if (key) {
		putchar_unlocked('"');
		text_put(key);
		text_put("\": ");
	}
	has_members = true;
}

static void json_descend(char bracket)
{
	putchar_unlocked(bracket);
	depth++;
	has_members = false;
}

static void json_ascend(char bracket)
{
	depth--;
	if (has_members)
		json_indent();
	putchar_unlocked(bracket);
	has_members = true;
}

void json_use_one_line(void)
{
	one_line = true;
}

void json_open(const char *key)
{
	json_key(key);
	json_descend('{');
}

void json_close(void)
{
	json_ascend('}');
}

void json_open_array(const char *key)
{
	json_key(key);
	json_descend('[');
}

void json_close_array(void)
{
	json_ascend(']');
}

void json_null(const char *key)
{
	json_key(key);
	text_put("null");
}

void json_bool(const char *key, bool value)
{
	json_key(key);
	text_put(value ? "true" : "false");
}

void json_uint(const char *key, u64 value)
{
	json_key(key);
	text_put(text_number(value).text);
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
	json_descend('{');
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
	putchar_unlocked('\n');
}
