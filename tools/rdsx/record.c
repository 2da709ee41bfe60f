// SPDX-License-Identifier: GPL-2.0-only
/*
 * Lists of key=value records. Whatever a fact comes from (netlink, RDS_INFO, sysfs or /proc),
 * it is put in this form, so the reports need not know which sources they have.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "record.h"
#include "text.h"

#define KEY_CACHE	1021

/* A record while it is sorted, with its words for the keys. */
struct sorted {
	struct record record;
	struct word **words;
};

static int key_order(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* The one address that stands for all strings that equal @key, so that lookups compare no text. */
static const char *key_intern(const char *key)
{
	static struct { const char *key, *interned; } cache[KEY_CACHE];
	size_t slot = (uintptr_t)key % KEY_CACHE;
	static void *keys;

	if (cache[slot].key != key) {
		cache[slot].key = key;
		cache[slot].interned = *(const char **)alloc_check(tsearch(key, &keys, key_order));
	}
	return cache[slot].interned;
}

static char *word_text(struct word *word)
{
	if (!word->text)
		word->text = alloc_string(text_number(word->number).text);
	return word->text;
}

/* A word that is missing counts as "". */
static int word_compare(struct word *a, struct word *b)
{
	const char *one, *other;

	if (a && b && a->is_number && b->is_number)
		return (a->number > b->number) - (a->number < b->number);
	one = a ? word_text(a) : "";
	other = b ? word_text(b) : "";
	for (size_t i = 0; one[i] == other[i]; i++)
		if (!one[i])
			return 0;
	return strverscmp(one, other);
}

static struct word *record_word(const struct record *record, const char *key)
{
	struct word *word = record->words;

	key = key_intern(key);
	for (u32 left = record->count; left; left--, word++)
		if (word->key == key)
			return word;
	return NULL;
}

const struct word *record_find(const struct record *record, const char *key)
{
	return record_word(record, key);
}

const char *record_get(const struct record *record, const char *key)
{
	struct word *word = record_word(record, key);

	return word ? word_text(word) : NULL;
}

const char *record_text(const struct record *record, const char *key)
{
	return record_get(record, key) ?: "";
}

u64 word_number(const struct word *word)
{
	if (!word)
		return 0;
	return word->is_number ? word->number : strtoull(word->text, NULL, 0);
}

u64 record_number(const struct record *record, const char *key)
{
	return word_number(record_word(record, key));
}

bool record_is(const struct record *record, const char *key, const char *value)
{
	return !strcmp(record_text(record, key), value);
}

int record_compare(const struct record *a, const struct record *b, const char *const *keys)
{
	int order = 0;

	for (; *keys && !order; keys++)
		order = word_compare(record_word(a, *keys), record_word(b, *keys));
	return order;
}

void record_reserve(struct record *record, size_t count)
{
	if (count <= record->room)
		return;
	record->words = alloc_array(record->words, count, sizeof(*record->words));
	record->room = count;
}

static void record_append(struct record *record, struct word word)
{
	if (record->count == record->room)
		record_reserve(record, record->room + record->room / 2 + 8);
	word.key = key_intern(word.key);
	record->words[record->count++] = word;
}

void record_add(struct record *record, const char *key, const char *value)
{
	if (value)
		record_append(record, (struct word){ key, .text = alloc_string(value) });
}

void record_add_number(struct record *record, const char *key, u64 value)
{
	record_append(record, (struct word){ key, .number = value, .is_number = true });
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
	free(word->text);
	*word = record->words[--record->count];
}

void record_set_number(struct record *record, const char *key, u64 value)
{
	struct word *word = record_word(record, key);

	if (!word) {
		record_add_number(record, key, value);
		return;
	}
	free(word->text);
	*word = (struct word){ word->key, .number = value, .is_number = true };
}

void record_count(struct record *record, const char *key, u64 amount)
{
	record_set_number(record, key, record_number(record, key) + amount);
}

void record_merge(struct record *record, const struct record *from)
{
	for (size_t i = 0; i < from->count; i++) {
		struct word word = from->words[i];

		if (record_word(record, word.key))
			continue;
		word.text = word.is_number ? NULL : alloc_string(word.text);
		record_append(record, word);
	}
}

static void record_free(struct record *record)
{
	for (size_t i = 0; i < record->count; i++)
		free(record->words[i].text);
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

static int records_order(const void *one, const void *other, void *nr_keys)
{
	const struct sorted *a = one, *b = other;
	int order = 0;

	for (size_t i = 0; i < *(size_t *)nr_keys && !order; i++)
		order = word_compare(a->words[i], b->words[i]);
	return order ?: (a->words > b->words) - (a->words < b->words);
}

void records_sort(struct records *list, const char *const *keys)
{
	size_t nr_keys = 0, in_order = 1;
	struct sorted *rows;
	struct word **words;

	while (in_order < list->count &&
	       record_compare(&list->rows[in_order - 1], &list->rows[in_order], keys) <= 0)
		in_order++;
	if (in_order >= list->count)
		return;

	while (keys[nr_keys])
		nr_keys++;
	rows = alloc_array(NULL, list->count, sizeof(*rows));
	words = alloc_array(NULL, list->count * nr_keys, sizeof(*words));
	for (size_t i = 0; i < list->count; i++) {
		rows[i] = (struct sorted){ list->rows[i], words + i * nr_keys };
		for (size_t key = 0; key < nr_keys; key++)
			rows[i].words[key] = record_word(&list->rows[i], keys[key]);
	}
	qsort_r(rows, list->count, sizeof(*rows), records_order, &nr_keys);
	for (size_t i = 0; i < list->count; i++)
		list->rows[i] = rows[i].record;
	free(words);
	free(rows);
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
