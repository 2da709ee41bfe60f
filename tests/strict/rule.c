// SPDX-License-Identifier: GPL-2.0-only
/* Counting and logging the rules that are broken. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ratelimit.h>

#include "shadow.h"

const char * const rdsx_rule_names[RDSX_NR_RULES] = {
#define RDSX_RULE(name) __stringify(name),
#include "rule_list.h"
#undef RDSX_RULE
};

atomic_t rdsx_violations[RDSX_NR_RULES];

/* The word BUG fails the running test. Returns -EINVAL, for the call that is refused. */
int __rdsx_violation(enum rdsx_rule rule, const char *format, ...)
{
	static DEFINE_RATELIMIT_STATE(limit, 5 * HZ, 100);
	struct va_format detail = { .fmt = format };
	static atomic_t dumped;
	va_list args;

	atomic_inc(&rdsx_violations[rule]);
	if (!__ratelimit(&limit))
		return -EINVAL;

	va_start(args, format);
	detail.va = &args;
	pr_err("BUG: strict adapter: %s: %pV\n", rdsx_rule_names[rule], &detail);
	va_end(args);
	if (!atomic_xchg(&dumped, 1))
		dump_stack();
	return -EINVAL;
}
