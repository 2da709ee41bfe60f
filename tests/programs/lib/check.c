// SPDX-License-Identifier: GPL-2.0-only
/* Checks, deadlines and the table of cases. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "testlib.h"

static struct test_case *cases;
static struct test_case **cases_end = &cases;
static char **args;
static int nr_args;

void fail_at(const char *file, int line, const char *fmt, ...)
{
	va_list ap;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(ap, fmt);
	vfprintf(stderr, fmt, ap);
	va_end(ap);
	fputc('\n', stderr);
	exit(1);
}

long long check_sys_at(const char *file, int line, const char *what, long long ret)
{
	if (ret < 0)
		fail_at(file, line, "%s: %s", what, strerror(errno));
	return ret;
}

void check_errno_at(const char *file, int line, const char *what, long long ret, int want)
{
	if (ret != -1)
		fail_at(file, line, "%s returned %lld, expected \"%s\"", what, ret, strerror(want));
	if (errno != want)
		fail_at(file, line, "%s: \"%m\", expected \"%s\"", what, strerror(want));
}

void check_eq_at(const char *file, int line, const char *what, long long got, long long want)
{
	if (got == want)
		return;
	if (got == -1)
		fail_at(file, line, "%s is -1 (%m), expected %lld", what, want);
	fail_at(file, line, "%s is %lld, expected %lld", what, got, want);
}

void wait_step_at(const char *file, int line, const char *what, long long deadline)
{
	if (now_ms() > deadline)
		fail_at(file, line, "timed out waiting for %s", what);
	sleep_ms(5);
}

long long now_ms(void)
{
	struct timespec now;

	CHECK_SYS(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

void sleep_ms(long ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000 };

	while (nanosleep(&left, &left))
		CHECK_EQ(errno, EINTR);
}

void case_register(struct test_case *test)
{
	*cases_end = test;
	cases_end = &test->next;
}

int case_main(int argc, char **argv)
{
	struct test_case *test;

	if (argc < 2) {
		fprintf(stderr, "usage: %s CASE [ARG...] | --list\n", argv[0]);
		return 2;
	}
	if (!strcmp(argv[1], "--list")) {
		for (test = cases; test; test = test->next)
			puts(test->name);
		return 0;
	}

	/* A test may be waiting for a line of output. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	args = argv + 2;
	nr_args = argc - 2;
	for (test = cases; test; test = test->next) {
		if (!strcmp(test->name, argv[1])) {
			test->run();
			return 0;
		}
	}
	fprintf(stderr, "%s: no case \"%s\"; try --list\n", argv[0], argv[1]);
	return 2;
}

int case_arg_count(void)
{
	return nr_args;
}

const char *case_arg(int index)
{
	if (index >= nr_args)
		FAIL("this case needs at least %d arguments", index + 1);
	return args[index];
}
