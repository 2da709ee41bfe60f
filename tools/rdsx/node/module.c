// SPDX-License-Identifier: GPL-2.0-only
/* Which RDS module is loaded. */
#include <stdbool.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "module.h"

/* For a container that has no sysfs. */
static bool module_may_be_loaded(void)
{
	FILE *file = fopen("/proc/net/protocols", "r");
	bool found = false;
	char line[256];

	if (!file)
		return true;
	while (!found && fgets(line, sizeof(line), file))
		found = !strncasecmp(line, "RDS", 3);
	fclose(file);
	return found;
}

enum module module_loaded(void)
{
	if (!access("/sys/module/rdsx", F_OK))
		return MODULE_RDSX;
	if (!access("/sys/module/rds", F_OK))
		return MODULE_IN_TREE;
	return module_may_be_loaded() ? MODULE_UNKNOWN : MODULE_NONE;
}

const char *module_name(enum module module)
{
	static const char *const names[] = {
		[MODULE_NONE] = "none", [MODULE_RDSX] = "rdsx", [MODULE_IN_TREE] = "rds",
		[MODULE_UNKNOWN] = "unknown",
	};

	return names[module];
}
