// SPDX-License-Identifier: GPL-2.0-only
/* Numbers, sizes and durations as people type them. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "error.h"
#include "parse.h"

#define DURATION_MAX_NS	(365 * 86400 * NSEC_PER_SEC)

struct unit {
	const char *suffix;
	u64 scale;
};

static const struct unit no_units[] = { { "", 1 }, {} };

static const struct unit size_units[] = {
	{ "", 1 }, { "k", 1 << 10 }, { "m", 1 << 20 }, { "g", 1 << 30 }, {}
};

static const struct unit time_units[] = {
	{ "", NSEC_PER_SEC }, { "s", NSEC_PER_SEC },
	{ "ms", NSEC_PER_MSEC }, { "msec", NSEC_PER_MSEC },
	{ "us", NSEC_PER_USEC }, { "usec", NSEC_PER_USEC }, {}
};

/* Returns 0 for an unknown suffix. */
static u64 unit_scale(const struct unit *unit, const char *suffix)
{
	while (unit->suffix && strcasecmp(unit->suffix, suffix))
		unit++;
	return unit->scale;
}

static bool parse_scaled(const char *text, const struct unit *units, u64 *value)
{
	u64 number, scale;
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	number = strtoull(text, &end, 10);
	scale = unit_scale(units, end);
	return !errno && scale && !__builtin_mul_overflow(number, scale, value);
}

int parse_number(const char *what, const char *text, u64 min, u64 max, u64 *value)
{
	if (parse_scaled(text, no_units, value) && *value >= min && *value <= max)
		return 0;
	return error_set(STATUS_USAGE,
			 "--%s takes a number from %llu to %llu, not \"%s\"",
			 what, min, max, text);
}

int parse_size(const char *what, const char *text, u64 min, u64 max, u64 *bytes)
{
	if (parse_scaled(text, size_units, bytes) && *bytes >= min && *bytes <= max)
		return 0;
	return error_set(STATUS_USAGE,
			 "--%s takes %llu to %llu bytes (64, 8K, 1M), not \"%s\"",
			 what, min, max, text);
}

int parse_duration(const char *what, const char *text, u64 *ns)
{
	char *end;
	double number = strtod(text, &end);
	u64 scale = unit_scale(time_units, end);

	if (end == text || !scale || !(number >= 0 && number * scale <= DURATION_MAX_NS))
		return error_set(STATUS_USAGE, "--%s takes a time (2, 0.5, 10ms), not \"%s\"",
				 what, text);
	*ns = number * scale;
	return 0;
}

int parse_bad_option(int result, char **argv)
{
	const char *word = argv[optind - 1];

	if (result == ':')
		return error_set(STATUS_USAGE, "%s needs a value", word);
	if (optopt && strncmp(word, "--", 2))
		return error_set(STATUS_USAGE, "unknown option -%c", optopt);
	return error_set(STATUS_USAGE, "unknown option %s", word);
}

int parse_at_most(int most, int argc, char **argv)
{
	if (argc - optind > most)
		return error_set(STATUS_USAGE, "unexpected \"%s\"", argv[optind + most]);
	return 0;
}
