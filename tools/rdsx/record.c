// SPDX-License-Identifier: GPL-2.0-only
/*
 * Lists of key=value records. Whatever a fact comes from (debugfs, RDS_INFO, sysfs or /proc),
 * it is put in this form, so the reports need not know which sources they have.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "record.h"

static struct word *record_word(const struct record *record, const char *key)
{
	for (size_t i = 0; i < record->count; i++)
		if (!strcmp(record->words[i].key, key))
			return &record->words[i];
	return NULL;
}

const char *record_get(const struct record *record, const char *key)
{
	const struct word *word = record_word(record, key);

	return word ? word->value : NULL;
}

const char *record_text(const struct record *record, const char *key)
{
	return record_get(record, key) ?: "";
}

u64 record_number(const struct record *record, const char *key)
{
	return strtoull(record_text(record, key), NULL, 0);
}

bool record_is(const struct record *record, const char *key, const char *value)
{
	return !strcmp(record_text(record, key), value);
}

int record_compare(const struct record *a, const struct record *b, const char *const *keys)
{
	int order = 0;

	for (; *keys && !order; keys++)
		order = strverscmp(record_text(a, *keys), record_text(b, *keys));
	return order;
}

void record_add(struct record *record, const char *key, const char *value)
{
	if (!value)
		return;
	record->words = alloc_array(record->words, record->count + 1, sizeof(*record->words));
	record->words[record->count++] = (struct word){ alloc_string(key), alloc_string(value) };
}

void record_set(struct record *record, const char *key, const char *value)
{
	struct word *word = record_word(record, key);
	size_t at = word ? word - record->words : 0;

	/* First, since @value may be the old one. */
	record_add(record, key, value);
	if (!word)
		return;
	word = &record->words[at];
	free(word->key);
	free(word->value);
	*word = record->words[--record->count];
}

void record_set_number(struct record *record, const char *key, u64 value)
{
	char text[24];

	snprintf(text, sizeof(text), "%llu", value);
	record_set(record, key, text);
}

void record_count(struct record *record, const char *key, u64 amount)
{
	record_set_number(record, key, record_number(record, key) + amount);
}

void record_merge(struct record *record, const struct record *from)
{
	for (size_t i = 0; i < from->count; i++)
		if (!record_word(record, from->words[i].key))
			record_add(record, from->words[i].key, from->words[i].value);
}

static void record_free(struct record *record)
{
	for (size_t i = 0; i < record->count; i++) {
		free(record->words[i].key);
		free(record->words[i].value);
	}
	free(record->words);
}

struct record *records_add(struct records *list)
{
	if (list->count == list->room) {
		list->room = 2 * list->room + 8;
		list->rows = alloc_array(list->rows, list->room, sizeof(*list->rows));
	}
	list->rows[list->count] = (struct record){};
	return &list->rows[list->count++];
}

void records_remove_if(struct records *list,
		       bool (*unwanted)(const struct record *record, const void *arg),
		       const void *arg)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		if (unwanted(&list->rows[i], arg))
			record_free(&list->rows[i]);
		else
			list->rows[kept++] = list->rows[i];
	}
	list->count = kept;
}

static int records_order(const void *one, const void *other, void *keys)
{
	const struct record *a = one, *b = other;

	return record_compare(a, b, keys) ?: (a->serial > b->serial) - (a->serial < b->serial);
}

void records_sort(struct records *list, const char *const *keys)
{
	for (size_t i = 0; i < list->count; i++)
		list->rows[i].serial = i;
	if (list->count)
		qsort_r(list->rows, list->count, sizeof(*list->rows), records_order, (void *)keys);
}

struct record *records_find(const struct records *list, const struct record *like,
			    const char *const *keys)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (record_compare(&list->rows[middle], like, keys) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == list->count || record_compare(&list->rows[low], like, keys))
		return NULL;
	return &list->rows[low];
}

struct record *records_with(const struct records *list, const char *key, const char *value)
{
	for (size_t i = 0; i < list->count; i++)
		if (record_get(&list->rows[i], key) && record_is(&list->rows[i], key, value))
			return &list->rows[i];
	return NULL;
}

void records_free(struct records *list)
{
	for (size_t i = 0; i < list->count; i++)
		record_free(&list->rows[i]);
	free(list->rows);
	*list = (struct records){};
}
