/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_RECORD_H
#define RDSX_RECORD_H

#include "rdsx.h"

/* A text, or a number whose text is made when it is first asked for. */
struct word {
	const char *key;
	char *text;
	u64 number;
	bool is_number;
};

/*
 * One object, such as a connection. What is not known has no word. A key may repeat. Keys are not
 * copied, and must be constant strings.
 */
struct record {
	struct word *words;
	u32 count;
	u32 room;
};

/* All zeros is an empty list. */
struct records {
	struct record *rows;
	size_t count;
	size_t room;
};

/* The keys that identify or order records. */
#define KEYS(...)	((const char *const[]){ __VA_ARGS__, NULL })

/* The number in @word, or 0 if that is NULL. */
u64 word_number(const struct word *word);

/* The first word of @key, or NULL. */
const struct word *record_find(const struct record *record, const char *key);
/* Its value, or NULL. */
const char *record_get(const struct record *record, const char *key);
/* The same, or "". */
const char *record_text(const struct record *record, const char *key);
/* The same as a number, or 0. */
u64 record_number(const struct record *record, const char *key);
bool record_is(const struct record *record, const char *key, const char *value);
/* Orders by the values of @keys, with numbers in them by size. */
int record_compare(const struct record *a, const struct record *b, const char *const *keys);

/* These copy the value. A NULL @value adds nothing. */
void record_add(struct record *record, const char *key, const char *value);
void record_add_number(struct record *record, const char *key, u64 value);
void record_set(struct record *record, const char *key, const char *value);
void record_set_number(struct record *record, const char *key, u64 value);
/* Adds @amount to the number at @key. */
void record_count(struct record *record, const char *key, u64 amount);
/* Copies the words whose keys @record lacks. */
void record_merge(struct record *record, const struct record *from);

/* Makes room for @count words in all, which saves time if they are many. */
void record_reserve(struct record *record, size_t count);

/* Appends an empty record. It moves when the list next changes. */
struct record *records_add(struct records *list);
void records_remove_if(struct records *list,
		       bool (*unwanted)(const struct record *record, const void *arg),
		       const void *arg);
/* Equal records keep their order. */
void records_sort(struct records *list, const char *const *keys);
/* The first record that equals @like in @keys, by which @list is sorted; or NULL. */
struct record *records_find(const struct records *list, const struct record *like,
			    const char *const *keys);
/* The first record in which @key has @value, or NULL. */
struct record *records_with(const struct records *list, const char *key, const char *value);
/* Leaves the list empty. */
void records_free(struct records *list);

#endif
