// SPDX-License-Identifier: GPL-2.0-only
/* Can programs pin memory, and have they met any of the module's limits? */
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "doctor.h"

/* Less than this is soon used up by a program that does RDMA. */
#define MEMLOCK_ENOUGH	(64ULL << 20)
#define MEMLOCK_FIX \
	"raise \"memlock\" in /etc/security/limits.conf, or LimitMEMLOCK= in the program's unit"

static const struct limit {
	const char *counter;
	const char *cause;
	const char *what;
	const char *fix;
} limits[] = {
	{ "memlock_limit_reached", "memlock-reached", "a program's memlock limit", MEMLOCK_FIX },
	{ "conn_limit_reached", "limit-reached", "the limit on connections",
	  "raise the sysctl net.rds.max_connections" },
	{ "mr_limit_reached", "limit-reached", "the limit on memory regions",
	  "raise the sysctl net.rds.ib.mr_max" },
	{ "user_share_reached", "limit-reached", "one user's share of a limit",
	  "raise the sysctl net.rds.user_share_percent" },
};

static bool limits_may_lock_any(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

void doctor_memlock(struct doctor *doctor)
{
	struct rlimit limit = {};
	u64 kib;

	(void)doctor;
	getrlimit(RLIMIT_MEMLOCK, &limit);
	kib = limit.rlim_cur >> 10;
	if (limit.rlim_cur == RLIM_INFINITY) {
		finding_ok("programs may pin any amount of memory");
	} else if (limit.rlim_cur >= MEMLOCK_ENOUGH) {
		finding_ok("programs may pin %llu KiB", kib);
	} else if (limits_may_lock_any()) {
		finding_ok("this user is exempt from the limit, %llu KiB; check as others too",
			   kib);
	} else if (limit.rlim_cur) {
		finding_warning("memlock", "programs may pin only %llu KiB for RDMA", kib);
		finding_fix(MEMLOCK_FIX);
	} else {
		finding_problem(STATUS_LOCAL, "memlock",
				"the memlock limit is 0, so RDMA and rings fail");
		finding_fix(MEMLOCK_FIX);
	}
}

void doctor_limits(struct doctor *doctor)
{
	struct records counters = {};
	size_t known = 0, met = 0;

	node_counters(&doctor->node, &counters);
	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		const struct record *counter = records_with(&counters, "name", limit->counter);

		known += !!counter;
		if (!counter || !record_number(counter, "value"))
			continue;
		finding_warning(limit->cause, "%s has been met since the module loaded (%s is %s)",
				limit->what, limit->counter, record_text(counter, "value"));
		finding_fix("%s", limit->fix);
		met++;
	}
	if (!known)
		finding_skipped("this module does not count the limits that are met");
	else if (!met)
		finding_ok("none has been met");
	records_free(&counters);
}
