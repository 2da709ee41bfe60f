// SPDX-License-Identifier: GPL-2.0-only
/* Records in the Prometheus text format, version 0.0.4. */
#include <stdlib.h>
#include <string.h>

#include "prometheus.h"
#include "text.h"

/* A value must be UTF-8. Spelling other bytes out keeps different values apart. */
static void prometheus_label(const char *name, const char *value)
{
	char *safe = text_escape(value, true);

	printf("%s=\"", name);
	for (const char *c = safe; *c; c++) {
		if (*c == '\\' || *c == '"')
			putchar('\\');
		putchar(*c);
	}
	putchar('"');
	free(safe);
}

static void prometheus_sample(const struct metric *metric, const struct record *record,
			      const char *const *labels, u64 value)
{
	char before = '{';

	printf("rdsx_%s", metric->name);
	for (; *labels; labels++, before = ',') {
		putchar(before);
		prometheus_label(*labels, record_text(record, *labels));
	}
	if (metric->label)
		printf("%c%s", before, metric->label);
	if (metric->label || before == ',')
		putchar('}');
	if (metric->divisor)
		printf(" %.6f\n", value / metric->divisor);
	else
		printf(" %llu\n", value);
}

static void prometheus_heading(const struct metric *metric)
{
	const char *suffix = strrchr(metric->name, '_') ?: "";

	printf("# HELP rdsx_%s %s\n", metric->name, metric->help);
	printf("# TYPE rdsx_%s %s\n", metric->name, strcmp(suffix, "_total") ? "gauge" : "counter");
}

static u64 prometheus_value(const struct metric *metric, const struct record *record)
{
	if (!metric->key)
		return 1;
	if (metric->equals)
		return record_is(record, metric->key, metric->equals);
	return record_number(record, metric->key);
}

static void prometheus_metric(const struct records *list, const char *const *labels,
			      const struct metric *metric)
{
	bool introduced = !metric->help, known = false;
	u64 sum = 0;

	for (size_t i = 0; i < list->count; i++) {
		const struct record *record = &list->rows[i];

		known |= !metric->key || record_get(record, metric->key);
		sum += prometheus_value(metric, record);
		if (!known || (i + 1 < list->count && !record_compare(record, record + 1, labels)))
			continue;
		if (!introduced)
			prometheus_heading(metric);
		prometheus_sample(metric, record, labels, sum);
		introduced = true;
		known = false;
		sum = 0;
	}
}

void prometheus_print(struct records *list, const char *const *labels,
		      const struct metric *metrics)
{
	records_sort(list, labels);
	for (; metrics->name; metrics++)
		prometheus_metric(list, labels, metrics);
}
