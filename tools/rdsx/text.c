// SPDX-License-Identifier: GPL-2.0-only
/* Text that others chose, such as a process's name, made safe to print. */
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "text.h"

/* Characters that command a terminal, end a line, hide, or reorder their neighbours. */
static const struct {
	int first, last;
} unsafe[] = {
	{ 0x00, 0x1f }, { 0x7f, 0x9f }, { 0x61c, 0x61c }, { 0x200b, 0x200f },
	{ 0x2028, 0x202e }, { 0x2060, 0x206f }, { 0xfeff, 0xfeff },
};

struct number_text text_number(u64 number)
{
	struct number_text out;
	size_t len = 1;

	for (u64 rest = number / 10; rest; rest /= 10)
		len++;
	out.text[len] = '\0';
	for (; len; number /= 10)
		out.text[--len] = '0' + number % 10;
	return out;
}

void text_put(const char *text)
{
	for (FILE *out = stdout; *text; text++)
		putc_unlocked(*text, out);
}

bool text_is_plain(const char *text)
{
	while (*text >= ' ' && *text <= '~' && *text != '\\' && *text != '"')
		text++;
	return !*text;
}

int text_next(const char **text)
{
	static const int smallest[] = { 0, 0x80, 0x800, 0x10000 };
	const u8 *bytes = (const u8 *)(*text)++;
	int more, c = bytes[0];

	if (c < 0x80)
		return c;
	if (c < 0xc0 || c >= 0xf8)
		return -1;
	more = 1 + (c >= 0xe0) + (c >= 0xf0);
	c &= 0x3f >> more;
	for (int i = 1; i <= more; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return -1;
		c = c << 6 | (bytes[i] & 0x3f);
	}
	if (c < smallest[more] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
		return -1;
	*text += more;
	return c;
}

static bool text_is_safe(int c, bool utf8)
{
	for (size_t i = 0; i < ARRAY_SIZE(unsafe); i++)
		if (c >= unsafe[i].first && c <= unsafe[i].last)
			return false;
	return c >= 0 && (utf8 || c < 0x80);
}

char *text_escape(const char *text, bool utf8)
{
	char *copy = alloc_array(NULL, strlen(text) + 1, strlen("\\xNN")), *out = copy;

	while (*text) {
		const char *byte = text;
		bool safe = text_is_safe(text_next(&text), utf8);

		if (*byte == '\\')
			*out++ = '\\';
		for (; byte < text; byte++) {
			if (safe)
				*out++ = *byte;
			else
				out += sprintf(out, "\\x%02x", (u8)*byte);
		}
	}
	*out = '\0';
	return copy;
}

char *text_for_terminal(const char *text)
{
	static locale_t locale;

	if (!locale)
		locale = newlocale(LC_CTYPE_MASK, "", NULL) ?: newlocale(LC_CTYPE_MASK, "C", NULL);
	return text_escape(text, locale && !strcmp(nl_langinfo_l(CODESET, locale), "UTF-8"));
}

void text_line(FILE *out, const char *fmt, ...)
{
	char *text, *safe;
	va_list args;

	va_start(args, fmt);
	text = alloc_vprintf(fmt, args);
	va_end(args);
	safe = text_for_terminal(text);
	fprintf(out, "%s\n", safe);
	free(safe);
	free(text);
}
