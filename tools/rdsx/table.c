// SPDX-License-Identifier: GPL-2.0-only
/* Records as columns on a terminal, or as JSON. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "alloc.h"
#include "json.h"
#include "table.h"
#include "text.h"

#define TABLE_LINE	100	/* where details wrap */

/* Holds the text of one cell after another. */
struct cell {
	struct number_text buffer;
	char *allocated;
};

/* Returns the name in a word of FIELD_PROCESSES. */
static const char *table_process(const struct word *word)
{
	return strchr(word->text, ' ') + 1;
}

static char *table_processes(const struct record *record, const struct word *first)
{
	char *all = NULL, *end;
	size_t len = 0;

	for (const struct word *word = first; word < record->words + record->count; word++) {
		const char *name = table_process(word);

		if (word->key != first->key)
			continue;
		all = alloc_array(all, len + strlen(word->text) + sizeof(" ()"), 1);
		end = stpcpy(stpcpy(all + len, len ? " " : ""), name);
		*end++ = '(';
		end = mempcpy(end, word->text, name - 1 - word->text);
		len = stpcpy(end, ")") - all;
	}
	return all;
}

static const char *table_time(struct cell *cell, u64 ms)
{
	time_t seconds = ms / 1000;
	size_t len = strftime(cell->buffer.text, sizeof(cell->buffer.text), "%FT%T",
			      localtime(&seconds));

	snprintf(cell->buffer.text + len, sizeof(cell->buffer.text) - len, ".%03llu", ms % 1000);
	return cell->buffer.text;
}

/* Returns NULL if @record has no such word. The text lasts until @cell is used again. */
static const char *table_cell(struct cell *cell, const struct record *record,
			      const struct field *field)
{
	const struct word *word = record_find(record, field->key);
	const char *text;
	char *safe;

	if (!word)
		return NULL;
	if (field->kind == FIELD_FLAG)
		return word_number(word) ? "yes" : "no";
	if (field->kind == FIELD_TIME)
		return table_time(cell, word_number(word));
	if (word->is_number) {
		cell->buffer = text_number(word->number);
		return strcat(cell->buffer.text, field->kind == FIELD_RATE ? ".0" : "");
	}

	free(cell->allocated);
	cell->allocated = NULL;
	if (field->kind == FIELD_RATE)
		cell->allocated = alloc_printf("%.1f", strtod(word->text, NULL));
	else if (field->kind == FIELD_PROCESSES)
		cell->allocated = table_processes(record, word);
	text = cell->allocated ?: word->text;
	if (text_is_plain(text))
		return text;
	safe = text_for_terminal(text);
	free(cell->allocated);
	cell->allocated = safe;
	return safe;
}

/* Returns 0 for a field that gets no column. */
static int table_width(struct cell *cell, const struct records *list, const struct field *field)
{
	size_t width = 0;

	for (size_t i = 0; field->heading && i < list->count; i++) {
		const char *text = table_cell(cell, &list->rows[i], field);

		if (text)
			width = MAX(width, MAX(strlen(text), 1));
	}
	return width ? MAX(width, strlen(field->heading)) : 0;
}

/* With no @record, the headings. Padding is put off, so that no line ends in it. */
static void table_row(struct cell *cell, const struct record *record, const struct field *fields,
		      const int *widths)
{
	int gap = 0;

	for (size_t i = 0; fields[i].key; i++) {
		bool right = fields[i].kind == FIELD_NUMBER || fields[i].kind == FIELD_RATE;
		const char *text;
		int spare;

		if (!widths[i])
			continue;
		text = record ? table_cell(cell, record, &fields[i]) ?: "-" : fields[i].heading;
		spare = widths[i] - strlen(text);
		for (gap += right ? spare : 0; gap > 0; gap--)
			putchar_unlocked(' ');
		text_put(text);
		gap = 2 + (right ? 0 : spare);
	}
	putchar_unlocked('\n');
}

static void table_details(struct cell *cell, const struct record *record, const struct field *field)
{
	size_t column = 0;

	for (; field->key; field++) {
		const char *text = field->heading ? NULL : table_cell(cell, record, field);

		if (!text)
			continue;
		if (column && column + strlen(field->key) + strlen(text) + 2 > TABLE_LINE) {
			putchar('\n');
			column = 0;
		}
		column += printf("%s%s=%s", column ? " " : "    ", field->key, text);
	}
	if (column)
		putchar('\n');
}

void table_print(const struct records *list, const struct field *fields, bool details)
{
	struct cell cell = {};
	int *widths = NULL;

	if (!list->count) {
		puts("(none)");
		return;
	}
	for (size_t i = 0; fields[i].key; i++) {
		widths = alloc_array(widths, i + 1, sizeof(*widths));
		widths[i] = table_width(&cell, list, &fields[i]);
	}
	table_row(&cell, NULL, fields, widths);
	for (size_t i = 0; i < list->count; i++) {
		table_row(&cell, &list->rows[i], fields, widths);
		if (details)
			table_details(&cell, &list->rows[i], fields);
	}
	free(cell.allocated);
	free(widths);
}

static void table_json_list(const char *key, const char *value)
{
	char *copy = alloc_string(value), *rest = strcmp(value, "none") ? copy : NULL;

	json_open_array(key);
	while (rest)
		json_string(NULL, strsep(&rest, ","));
	json_close_array();
	free(copy);
}

static void table_json_processes(const char *key, const struct record *record,
				 const struct word *first)
{
	json_open_array(key);
	for (const struct word *word = first; word && word < record->words + record->count;
	     word++) {
		if (word->key != first->key)
			continue;
		json_open(NULL);
		json_string("name", table_process(word));
		json_uint("pid", strtoull(word->text, NULL, 10));
		json_close();
	}
	json_close_array();
}

static void table_json_field(const struct record *record, const struct field *field)
{
	const char *key = field->key;
	const struct word *word = record_find(record, key);

	if (field->kind == FIELD_PROCESSES)
		table_json_processes(key, record, word);
	else if (!word)
		json_null(key);
	else if (field->kind == FIELD_NUMBER || field->kind == FIELD_TIME)
		json_uint(key, word_number(word));
	else if (field->kind == FIELD_RATE)
		json_float(key, strtod(record_get(record, key), NULL));
	else if (field->kind == FIELD_FLAG)
		json_bool(key, word_number(word));
	else if (field->kind == FIELD_LIST)
		table_json_list(key, record_get(record, key));
	else
		json_string(key, record_get(record, key));
}

void table_json_members(const struct record *record, const struct field *fields)
{
	for (; fields->key; fields++)
		table_json_field(record, fields);
}

void table_json(const char *key, const struct records *list, const struct field *fields)
{
	json_open_array(key);
	for (size_t i = 0; i < list->count; i++) {
		json_open(NULL);
		table_json_members(&list->rows[i], fields);
		json_close();
	}
	json_close_array();
}
