/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_RECORD_H
#define RDSX_RECORD_H

#include "rdsx.h"

struct word {
	char *key;
	char *value;
};

/* One object, such as a connection. What is not known has no word. A key may repeat. */
struct record {
	struct word *words;
	size_t count;
	size_t serial;	/* keeps sorting stable */
};

/* All zeros is an empty list. */
struct records {
	struct record *rows;
	size_t count;
	size_t room;
};

/* The keys that identify or order records. */
#define KEYS(...)	((const char *const[]){ __VA_ARGS__, NULL })

/* The first value of @key, or NULL. */
const char *record_get(const struct record *record, const char *key);
/* The same, or "". */
const char *record_text(const struct record *record, const char *key);
/* The same as a number, or 0. */
u64 record_number(const struct record *record, const char *key);
bool record_is(const struct record *record, const char *key, const char *value);
/* Orders by the values of @keys, with numbers in them by size. */
int record_compare(const struct record *a, const struct record *b, const char *const *keys);

/* These copy their arguments. A NULL @value adds nothing. */
void record_add(struct record *record, const char *key, const char *value);
void record_set(struct record *record, const char *key, const char *value);
void record_set_number(struct record *record, const char *key, u64 value);
/* Adds @amount to the number at @key. */
void record_count(struct record *record, const char *key, u64 amount);
/* Copies the words whose keys @record lacks. */
void record_merge(struct record *record, const struct record *from);

/* Appends an empty record. It moves when the list next changes. */
struct record *records_add(struct records *list);
void records_remove_if(struct records *list,
		       bool (*unwanted)(const struct record *record, const void *arg),
		       const void *arg);
void records_sort(struct records *list, const char *const *keys);
/* The first record that equals @like in @keys, by which @list is sorted; or NULL. */
struct record *records_find(const struct records *list, const struct record *like,
			    const char *const *keys);
/* The first record in which @key has @value, or NULL. */
struct record *records_with(const struct records *list, const char *key, const char *value);
/* Leaves the list empty. */
void records_free(struct records *list);

#endif
