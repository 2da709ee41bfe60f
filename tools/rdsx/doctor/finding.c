// SPDX-License-Identifier: GPL-2.0-only
/* What rdsx doctor has found, and how it says so. */
#include <stdlib.h>

#include "alloc.h"
#include "finding.h"
#include "json.h"
#include "table.h"
#include "text.h"

static struct records findings;
static unsigned int problems, warnings;
static enum status first_status;
static const char *check;
static bool for_json;

static PRINTF(3, 0) void finding_add(const char *level, const char *cause, const char *fmt,
				     va_list args)
{
	char *message = alloc_vprintf(fmt, args);
	struct record *finding = records_add(&findings);

	record_add(finding, "check", check);
	record_add(finding, "level", level);
	record_add(finding, "cause", cause);
	record_add(finding, "message", message);
	if (!for_json)
		text_line(stdout, "%-8s %-12s %s", level, check, message);
	free(message);
}

void finding_ok(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	finding_add("ok", NULL, fmt, args);
	va_end(args);
}

void finding_skipped(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	finding_add("skipped", NULL, fmt, args);
	va_end(args);
}

void finding_note(const char *cause, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	finding_add("note", cause, fmt, args);
	va_end(args);
}

void finding_warning(const char *cause, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	finding_add("warning", cause, fmt, args);
	va_end(args);
	warnings++;
}

void finding_problem(enum status status, const char *cause, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	finding_add("problem", cause, fmt, args);
	va_end(args);
	if (!problems++)
		first_status = status;
}

void finding_fix(const char *fmt, ...)
{
	va_list args;
	char *fix;

	va_start(args, fmt);
	fix = alloc_vprintf(fmt, args);
	va_end(args);
	record_add(&findings.rows[findings.count - 1], "fix", fix);
	if (!for_json)
		text_line(stdout, "%21s %s", "fix:", fix);
	free(fix);
}

void findings_start(bool json)
{
	for_json = json;
}

void findings_check(const char *name)
{
	check = name;
}

int findings_finish(void)
{
	static const struct field fields[] = {
		{ .key = "check" }, { .key = "level" }, { .key = "cause" }, { .key = "message" },
		{ .key = "fix" }, {}
	};
	const struct record *first = records_with(&findings, "level", "problem");

	if (for_json) {
		table_json("findings", &findings, fields);
		json_uint("problems", problems);
		json_uint("warnings", warnings);
	} else {
		printf("\n%u problem%s, %u warning%s\n", problems, problems == 1 ? "" : "s",
		       warnings, warnings == 1 ? "" : "s");
	}
	if (first)
		error_set(first_status, "%s", record_text(first, "message"));
	records_free(&findings);
	return problems ? -1 : 0;
}
