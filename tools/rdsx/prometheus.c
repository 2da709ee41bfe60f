// SPDX-License-Identifier: GPL-2.0-only
/* Records in the Prometheus text format, version 0.0.4. */
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "prometheus.h"
#include "text.h"

/* Records that have the same labels, and those as they are printed. */
struct series {
	const struct record *first, *end;
	char *labels;
};

/* Appends to @text, which moves. Spelling out what is not UTF-8 keeps different values apart. */
static char *prometheus_add_label(char *text, const char *name, const char *value)
{
	char *safe = text_is_plain(value) ? NULL : text_escape(value, true), *end;
	size_t len = strlen(text);

	value = safe ?: value;
	text = alloc_array(text, len + strlen(name) + 2 * strlen(value) + sizeof(",=\"\""), 1);
	end = stpcpy(stpcpy(stpcpy(text + len, len ? "," : ""), name), "=\"");
	for (; *value; value++) {
		if (*value == '\\' || *value == '"')
			*end++ = '\\';
		*end++ = *value;
	}
	strcpy(end, "\"");
	free(safe);
	return text;
}

/* Sorts @list, and returns its series, ending with an empty one. */
static struct series *prometheus_group(struct records *list, const char *const *labels)
{
	struct series *all = alloc_array(NULL, list->count + 1, sizeof(*all)), *next = all;

	records_sort(list, labels);
	for (size_t i = 0; i < list->count; i++) {
		const struct record *record = &list->rows[i];

		if (!i || record_compare(record - 1, record, labels)) {
			*next = (struct series){ record, .labels = alloc_string("") };
			for (const char *const *label = labels; *label; label++)
				next->labels = prometheus_add_label(next->labels, *label,
								    record_text(record, *label));
			next++;
		}
		next[-1].end = record + 1;
	}
	*next = (struct series){};
	return all;
}

static void prometheus_free(struct series *all)
{
	for (struct series *series = all; series->first; series++)
		free(series->labels);
	free(all);
}

/* Returns false if no record of @series has the key of @metric. */
static bool prometheus_sum(const struct metric *metric, const struct series *series, u64 *sum)
{
	bool known = !metric->key;

	*sum = known ? series->end - series->first : 0;
	for (const struct record *record = series->first; metric->key && record < series->end;
	     record++) {
		const struct word *word = record_find(record, metric->key);

		known |= !!word;
		*sum += metric->equals ? record_is(record, metric->key, metric->equals) :
					 word_number(word);
	}
	return known;
}

static void prometheus_value(u64 value, u32 divisor)
{
	if (!divisor) {
		text_put(text_number(value).text);
		return;
	}
	text_put(text_number(value / divisor).text);
	putchar_unlocked('.');
	/* Six places, behind a 1 that keeps their zeros. */
	text_put(text_number(1000000 + value % divisor * 1000000 / divisor).text + 1);
}

static void prometheus_sample(const struct metric *metric, const char *suffix,
			      const struct series *series, u64 value)
{
	bool braces = *series->labels || metric->label;

	text_put("rdsx_");
	text_put(metric->name);
	text_put(suffix);
	text_put(braces ? "{" : "");
	text_put(series->labels);
	if (metric->label) {
		text_put(*series->labels ? "," : "");
		text_put(metric->label);
	}
	text_put(braces ? "} " : " ");
	prometheus_value(value, metric->divisor);
	putchar_unlocked('\n');
}

static void prometheus_heading(const struct metric *metric, const char *type)
{
	printf("# HELP rdsx_%s %s\n", metric->name, metric->help);
	printf("# TYPE rdsx_%s %s\n", metric->name, type);
}

static void prometheus_metric(const struct series *series, const struct metric *metric)
{
	const char *suffix = strrchr(metric->name, '_') ?: "";
	bool introduced = !metric->help;
	u64 sum;

	for (; series->first; series++) {
		if (!prometheus_sum(metric, series, &sum))
			continue;
		if (!introduced)
			prometheus_heading(metric, strcmp(suffix, "_total") ? "gauge" : "counter");
		introduced = true;
		prometheus_sample(metric, "", series, sum);
	}
}

static void prometheus_histogram(const struct series *series, const struct metric *metric)
{
	bool introduced = false;

	for (; series->first; series++) {
		struct metric part = { .name = metric->name };
		u64 sum, count = 0, in_bucket;

		if (!prometheus_sum(metric, series, &sum))
			continue;
		if (!introduced)
			prometheus_heading(metric, "histogram");
		introduced = true;
		for (const struct bucket *bucket = metric->buckets; bucket->key; bucket++) {
			part.key = bucket->key;
			part.label = bucket->label;
			prometheus_sum(&part, series, &in_bucket);
			count += in_bucket;
			prometheus_sample(&part, "_bucket", series, count);
		}
		part.label = NULL;
		prometheus_sample(metric, "_sum", series, sum);
		prometheus_sample(&part, "_count", series, count);
	}
}

void prometheus_print(struct records *list, const char *const *labels,
		      const struct metric *metrics)
{
	struct series *all = prometheus_group(list, labels);

	for (; metrics->name; metrics++) {
		if (metrics->buckets)
			prometheus_histogram(all, metrics);
		else
			prometheus_metric(all, metrics);
	}
	prometheus_free(all);
}
