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

/* Returns the name in a word of FIELD_PROCESSES. */
static const char *table_process(const struct word *word, u64 *pid)
{
	char *space;

	*pid = strtoull(word->value, &space, 10);
	return space + 1;
}

static char *table_processes(const struct record *record, const char *key)
{
	char *all = alloc_string("");

	for (size_t i = 0; i < record->count; i++) {
		char *before = all;
		const char *name;
		u64 pid;

		if (strcmp(record->words[i].key, key))
			continue;
		name = table_process(&record->words[i], &pid);
		all = alloc_printf("%s%s%s(%llu)", before, *before ? " " : "", name, pid);
		free(before);
	}
	return all;
}

/* The caller frees it. */
static char *table_cell(const struct record *record, const struct field *field)
{
	const char *value = record_get(record, field->key);
	char *text, *safe;

	if (!value)
		return alloc_string("-");
	switch (field->kind) {
	case FIELD_RATE:
		return alloc_printf("%.1f", strtod(value, NULL));
	case FIELD_FLAG:
		return alloc_string(record_number(record, field->key) ? "yes" : "no");
	case FIELD_PROCESSES:
		text = table_processes(record, field->key);
		safe = text_for_terminal(text);
		free(text);
		return safe;
	default:
		return text_for_terminal(value);
	}
}

/* Returns 0 for a field that gets no column. */
static int table_width(const struct records *list, const struct field *field)
{
	size_t width = 0;

	for (size_t i = 0; field->heading && i < list->count; i++) {
		char *cell;

		if (!record_get(&list->rows[i], field->key))
			continue;
		cell = table_cell(&list->rows[i], field);
		width = MAX(width, MAX(strlen(cell), strlen(field->heading)));
		free(cell);
	}
	return width;
}

/* With no @record, the headings. Padding is put off, so that no line ends in it. */
static void table_row(const struct record *record, const struct field *fields, const int *widths)
{
	int gap = 0;

	for (size_t i = 0; fields[i].key; i++) {
		bool right = fields[i].kind == FIELD_NUMBER || fields[i].kind == FIELD_RATE;
		char *cell;
		int spare;

		if (!widths[i])
			continue;
		cell = record ? table_cell(record, &fields[i]) : alloc_string(fields[i].heading);
		spare = widths[i] - strlen(cell);
		printf("%*s%s", gap + (right ? spare : 0), "", cell);
		gap = 2 + (right ? 0 : spare);
		free(cell);
	}
	putchar('\n');
}

static void table_details(const struct record *record, const struct field *field)
{
	size_t column = 0;

	for (; field->key; field++) {
		char *cell;

		if (field->heading || !record_get(record, field->key))
			continue;
		cell = table_cell(record, field);
		if (column && column + strlen(field->key) + strlen(cell) + 2 > TABLE_LINE) {
			putchar('\n');
			column = 0;
		}
		column += printf("%s%s=%s", column ? " " : "    ", field->key, cell);
		free(cell);
	}
	if (column)
		putchar('\n');
}

void table_print(const struct records *list, const struct field *fields, bool details)
{
	int *widths = NULL;

	if (!list->count) {
		puts("(none)");
		return;
	}
	for (size_t i = 0; fields[i].key; i++) {
		widths = alloc_array(widths, i + 1, sizeof(*widths));
		widths[i] = table_width(list, &fields[i]);
	}
	table_row(NULL, fields, widths);
	for (size_t i = 0; i < list->count; i++) {
		table_row(&list->rows[i], fields, widths);
		if (details)
			table_details(&list->rows[i], fields);
	}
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

static void table_json_processes(const char *key, const struct record *record)
{
	json_open_array(key);
	for (size_t i = 0; i < record->count; i++) {
		u64 pid;

		if (strcmp(record->words[i].key, key))
			continue;
		json_open(NULL);
		json_string("name", table_process(&record->words[i], &pid));
		json_uint("pid", pid);
		json_close();
	}
	json_close_array();
}

static void table_json_field(const struct record *record, const struct field *field)
{
	const char *key = field->key, *value = record_get(record, key);

	if (field->kind == FIELD_PROCESSES)
		table_json_processes(key, record);
	else if (!value)
		json_null(key);
	else if (field->kind == FIELD_NUMBER)
		json_uint(key, record_number(record, key));
	else if (field->kind == FIELD_RATE)
		json_float(key, strtod(value, NULL));
	else if (field->kind == FIELD_FLAG)
		json_bool(key, record_number(record, key));
	else if (field->kind == FIELD_LIST)
		table_json_list(key, value);
	else
		json_string(key, value);
}

void table_json(const char *key, const struct records *list, const struct field *fields)
{
	json_open_array(key);
	for (size_t i = 0; i < list->count; i++) {
		json_open(NULL);
		for (const struct field *field = fields; field->key; field++)
			table_json_field(&list->rows[i], field);
		json_close();
	}
	json_close_array();
}
