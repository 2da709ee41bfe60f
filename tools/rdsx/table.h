/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_TABLE_H
#define RDSX_TABLE_H

#include "record.h"

enum field_kind {
	FIELD_TEXT,
	FIELD_NUMBER,
	FIELD_RATE,	/* a number with a fraction */
	FIELD_FLAG,	/* 0 or 1 */
	FIELD_TIME,	/* milliseconds since 1970; on a terminal, the local time */
	FIELD_LIST,	/* names with commas between, or "none" */
	FIELD_PROCESSES,	/* a word "PID NAME" for each */
};

/* How a key is shown. An array of these ends with an empty one. */
struct field {
	const char *key;
	enum field_kind kind;
	const char *heading;	/* NULL for a detail, which has no column */
};

/* Aligned columns, without those that no record has. @details go under each row. */
void table_print(const struct records *list, const struct field *fields, bool details);
/* Every field of one record, as members of the object that is open. */
void table_json_members(const struct record *record, const struct field *fields);
/* The member @key: an array of objects with every field, and null for what is not known. */
void table_json(const char *key, const struct records *list, const struct field *fields);

#endif
